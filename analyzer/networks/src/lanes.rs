//! Sixteen numbers side by side, and the product of a matrix with them, which is where the time goes.
//!
//! A neuron has one lane for each objective that is bounded, or each input that is run. Every kernel is compiled for
//! several widths of vector, and gives the same bits in all of them.

use std::ops::{Index, IndexMut, Range};

pub const LANES: usize = 16;

#[derive(Clone, Copy, PartialEq, Debug, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        let mut sum = *self;
        for lane in 0..LANES {
            sum[lane] += factor * other[lane];
        }
        *self = sum;
    }

    /// The sum of the lanes' magnitudes.
    pub fn size(&self) -> f64 {
        self.0.iter().map(|lane| lane.abs()).sum()
    }
}

impl Index<usize> for Lanes {
    type Output = f64;

    #[inline(always)]
    fn index(&self, lane: usize) -> &f64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut f64 {
        &mut self.0[lane]
    }
}

/// A set of neurons.
#[derive(Clone, Default)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn new(count: usize) -> Self {
        Self(vec![0; count.div_ceil(64)])
    }

    #[inline(always)]
    pub fn insert(&mut self, at: usize) {
        self.0[at / 64] |= 1 << (at % 64);
    }

    pub fn remove(&mut self, at: usize) {
        self.0[at / 64] &= !(1 << (at % 64));
    }

    #[inline(always)]
    pub fn contains(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 == 1
    }

    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    /// Lists the members in a range, in order. If there is a filter, they must be in that too.
    pub fn list(&self, range: Range<usize>, filter: Option<&Self>, members: &mut Vec<u32>) {
        members.clear();
        self.visit(range, filter, |member| members.push(member as u32));
    }

    #[inline(always)]
    pub fn visit(&self, range: Range<usize>, filter: Option<&Self>, mut visit: impl FnMut(usize)) {
        for at in range.start / 64..range.end.div_ceil(64) {
            let mut word = self.0[at] & filter.map_or(u64::MAX, |filter| filter.0[at]) & mask(at, &range);
            while word != 0 {
                visit(64 * at + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }

    pub fn insert_all(&mut self, range: Range<usize>) {
        (range.start / 64..range.end.div_ceil(64)).for_each(|at| self.0[at] |= mask(at, &range));
    }
}

/// The bits of a word that lie in a range which reaches it.
#[inline(always)]
fn mask(word: usize, range: &Range<usize>) -> u64 {
    u64::MAX << range.start.saturating_sub(64 * word) & u64::MAX >> (64 * word + 64).saturating_sub(range.end).min(63)
}

/// A row or column of a matrix, and the neuron that it stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Tap {
    pub index: u32,
    pub neuron: u32,
}

/// Defines functions whose bodies are vectorised.
macro_rules! kernels {
    ($($(#[$doc:meta])* $scope:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$doc])*
        $scope fn $name($($argument: $type),*) {
            // Only as a function's parameters are the references known not to alias.
            #[inline(always)]
            fn body($($argument: $type),*) $body
            tensorproof_domains::vectorised(#[inline(always)] move || body($($argument),*))
        }
    )*};
}
pub(crate) use kernels;

/// Adds to the neuron of each of the `rows` the weights of that row times the neurons of the `columns`.
///
/// The taps pick from the matrix as it lies, so that dead neurons cost nothing and a convolution needs no copy of its
/// patches. A library's product would have to pack both sides first.
pub fn multiply(weights: &[f64], width: usize, rows: &[Tap], columns: &[Tap], neurons: &mut [Lanes]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512.
        return unsafe { x86::widest::multiply(weights, width, rows, columns, neurons) };
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the processor has AVX2 and FMA.
        return unsafe { x86::wide::multiply(weights, width, rows, columns, neurons) };
    }
    multiply_plainly(weights, width, rows, columns, neurons);
}

fn multiply_plainly(weights: &[f64], width: usize, rows: &[Tap], columns: &[Tap], neurons: &mut [Lanes]) {
    for row in rows {
        let (weights, mut sum) = (&weights[row.index as usize * width..][..width], Lanes::ZERO);
        for column in columns {
            let (weight, factor) = (weights[column.index as usize], &neurons[column.neuron as usize]);
            (0..LANES).for_each(|lane| sum[lane] = weight.mul_add(factor[lane], sum[lane]));
        }
        neurons[row.neuron as usize].add_scaled(1.0, &sum);
    }
}

/// Written out, because the compiler does not reliably keep all the sums in registers.
#[cfg(target_arch = "x86_64")]
mod x86 {
    macro_rules! product {
        ($name:ident, $features:literal, [$vector:ident; $count:literal], $splat:ident, $fused:ident, $($tile:literal)*) => {
            pub mod $name {
                use std::arch::x86_64::{$fused, $splat, $vector};
                use std::mem::transmute;

                use crate::lanes::{Lanes, Tap};

                #[target_feature(enable = $features)]
                pub fn multiply(weights: &[f64], width: usize, rows: &[Tap], columns: &[Tap], neurons: &mut [Lanes]) {
                    let mut rest = rows;
                    $(while let Some((rows, others)) = rest.split_first_chunk::<$tile>() {
                        tile(weights, width, rows, columns, neurons);
                        rest = others;
                    })*
                }

                #[target_feature(enable = $features)]
                #[inline]
                fn tile<const N: usize>(weights: &[f64], width: usize, rows: &[Tap; N], columns: &[Tap], neurons: &mut [Lanes]) {
                    let (mut lines, mut sums) = ([&weights[..width]; N], [[$splat(0.0); $count]; N]);
                    for row in 0..N {
                        lines[row] = &weights[rows[row].index as usize * width..][..width];
                    }
                    for column in columns {
                        // SAFETY: both types are sixteen `f64`, and any bits are a value of each.
                        let factors = unsafe { transmute::<Lanes, [$vector; $count]>(neurons[column.neuron as usize]) };
                        for row in 0..N {
                            let weight = $splat(lines[row][column.index as usize]);
                            for part in 0..$count {
                                sums[row][part] = $fused(weight, factors[part], sums[row][part]);
                            }
                        }
                    }
                    for row in 0..N {
                        // SAFETY: as above.
                        let sum = unsafe { transmute::<[$vector; $count], Lanes>(sums[row]) };
                        neurons[rows[row].neuron as usize].add_scaled(1.0, &sum);
                    }
                }
            }
        };
    }

    product!(widest, "avx512f", [__m512d; 2], _mm512_set1_pd, _mm512_fmadd_pd, 8 4 2 1);
    product!(wide, "avx2,fma", [__m256d; 4], _mm256_set1_pd, _mm256_fmadd_pd, 3 2 1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_products_have_the_same_bits() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let weights: Vec<_> = (0..15 * 7).map(|_| rng.f64() - 0.5).collect();
        let neurons: Vec<_> = (0..22).map(|_| Lanes(std::array::from_fn(|_| rng.f64() - 0.5))).collect();
        // Two rows stand for one neuron.
        let rows: Vec<_> = (0..15).map(|index| Tap { index, neuron: 7 + index.max(1) }).collect();
        let columns = [6, 0, 2, 3].map(|index| Tap { index, neuron: 6 - index });
        let (mut wide, mut plain) = (neurons.clone(), neurons);
        multiply(&weights, 7, &rows, &columns, &mut wide);
        multiply_plainly(&weights, 7, &rows, &columns, &mut plain);
        assert_eq!(wide, plain);
    }

    #[test]
    fn members_are_listed_by_range() {
        let (mut bits, mut members) = (Bits::new(200), Vec::new());
        let all = [0, 5, 63, 64, 127, 128, 199];
        all.into_iter().for_each(|at| bits.insert(at as usize));
        for (start, end) in [(0, 200), (5, 64), (6, 63), (64, 128), (64, 64), (5, 5), (127, 129)] {
            bits.list(start as usize..end as usize, None, &mut members);
            assert!(members.iter().eq(all.iter().filter(|at| (start..end).contains(*at))), "{start}..{end}");
        }
    }
}
