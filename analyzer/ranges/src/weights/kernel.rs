//! The inner loops of the passes over weights.
//!
//! Each is written once, over lanes that the compiler can map to vectors, and inlined into a job that is vectorised.

use std::array;
use std::hint::black_box;

const LANES: usize = 8;

/// A weight that may be unaligned.
pub trait Weight: Copy + Sync {
    fn value(self) -> f64;
}

impl Weight for [u8; 4] {
    #[inline(always)]
    fn value(self) -> f64 {
        f32::from_le_bytes(self).into()
    }
}

impl Weight for f64 {
    #[inline(always)]
    fn value(self) -> f64 {
        self
    }
}

impl Weight for i16 {
    #[inline(always)]
    fn value(self) -> f64 {
        self.into()
    }
}

/// For factors `middle ± radius` and weights `w`: the sums of `middle * w`, of `radius * |w|` and of `|middle| * |w|`.
pub type Sums<T> = [T; 3];

/// Adds rows of weights, each under one factor, to the sums of their columns.
#[inline(always)]
pub fn add_rows<W: Weight, const ROWS: usize>(rows: [&[W]; ROWS], factors: [(f64, f64); ROWS], sums: Sums<&mut [f64]>) {
    let [centres, spreads, sizes] = sums;
    let width = centres.len();
    let (rows, spreads, sizes) = (rows.map(|row| &row[..width]), &mut spreads[..width], &mut sizes[..width]);
    for column in 0..width {
        let (mut centre, mut spread, mut size) = (centres[column], spreads[column], sizes[column]);
        for row in 0..ROWS {
            let (weight, (middle, radius)) = (rows[row][column].value(), factors[row]);
            centre += middle * weight;
            spread += radius * weight.abs();
            size += middle.abs() * weight.abs();
        }
        (centres[column], spreads[column], sizes[column]) = (centre, spread, size);
    }
}

/// The sums of one row of weights, each under its own factor.
#[inline(always)]
pub fn dot<W: Weight>(row: &[W], middles: &[f64], radii: &[f64]) -> Sums<f64> {
    let terms = |weight: W, middle: f64, radius: f64| {
        let weight = weight.value();
        [middle * weight, radius * weight.abs(), (middle * weight).abs()]
    };
    let ((blocks, rest), mut lanes) = (row.as_chunks::<LANES>(), [[0.0; LANES]; 3]);
    for ((weights, middles), radii) in
        blocks.iter().zip(middles.as_chunks::<LANES>().0).zip(radii.as_chunks::<LANES>().0)
    {
        for lane in 0..LANES {
            let terms = terms(weights[lane], middles[lane], radii[lane]);
            (0..3).for_each(|sum| lanes[sum][lane] += terms[sum]);
        }
    }
    // A compiler that sees how the lanes are added up takes the three sums for the lanes, which is three times as slow.
    let mut lanes = black_box(lanes);
    for at in row.len() - rest.len()..row.len() {
        let terms = terms(row[at], middles[at], radii[at]);
        (0..3).for_each(|sum| lanes[sum][0] += terms[sum]);
    }
    array::from_fn(|sum| lanes[sum].iter().sum())
}

/// So many differences of two bytes can be added in 16 bits.
pub const BYTE_ROWS: usize = 128;

/// Adds a row of bytes, less their zero points, to the sums of their columns and to the sums of their sizes.
/// Each byte is first xored with `flip`, which makes a signed one 128 more than it is.
#[inline(always)]
pub fn add_bytes(row: &[u8], flip: u8, zeros: &[i16], [sums, sizes]: [&mut [i16]; 2]) {
    for (((byte, zero), sum), size) in row.iter().zip(zeros).zip(sums).zip(sizes) {
        let weight = i16::from(byte ^ flip) - zero;
        (*sum, *size) = (*sum + weight, *size + weight.abs());
    }
}

/// A row of bytes, less their zero points. `flip` is as for [`add_bytes`].
#[inline(always)]
pub fn centre_bytes(row: &[u8], flip: u8, zeros: &[i16], weights: &mut [i16]) {
    for ((weight, byte), zero) in weights.iter_mut().zip(row).zip(zeros) {
        *weight = i16::from(byte ^ flip) - zero;
    }
}

/// An integer that orders as the `float32` does, with NaNs beyond the infinities. It is its own inverse.
#[inline(always)]
pub fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

/// An integer that orders as a weight does. The narrower it is, the more a vector holds.
pub trait Key: Copy + Ord + Send + Sync {
    /// The least and the greatest of no keys.
    const NO_ENDS: (Self, Self);
}

macro_rules! keys {
    ($($key:ty)*) => { $(impl Key for $key { const NO_ENDS: (Self, Self) = (Self::MAX, Self::MIN); })* };
}

keys!(u8 i8 i16 i32);

/// Widens the least and the greatest key to hold those of the elements.
#[inline(always)]
pub fn widen_ends<T: Copy, K: Key>(elements: &[T], key: impl Fn(T) -> K, (mut least, mut most): (K, K)) -> (K, K) {
    for element in elements {
        (least, most) = (least.min(key(*element)), most.max(key(*element)));
    }
    (least, most)
}

#[cfg(test)]
mod tests {
    use tensorproof_domains::vectorised;

    use super::*;

    #[test]
    fn the_portable_and_the_vectorised_loops_give_the_same_bits() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for length in [0, 1, 7, 8, 29, 200] {
            let row: Vec<_> = (0..length).map(|_| (rng.f32() - 0.5).to_le_bytes()).collect();
            let factors: Vec<_> = (0..length).map(|_| rng.f64() - 0.3).collect();
            assert_eq!(
                dot(&row, &factors, &factors),
                vectorised(
                    #[inline(always)]
                    || dot(&row, &factors, &factors)
                )
            );
            let (mut portable, mut wide) = ([(); 3].map(|()| factors.clone()), [(); 3].map(|()| factors.clone()));
            let scales = [(0.3, 0.7), (-1.1, 0.2)];
            add_rows([&row, &row], scales, portable.each_mut().map(|sums| &mut sums[..]));
            vectorised(
                #[inline(always)]
                || add_rows([&row, &row], scales, wide.each_mut().map(|sums| &mut sums[..])),
            );
            assert_eq!(portable, wide);
        }
    }
}
