//! The inner loops. Each is also compiled for wide vectors, which give the same bits.

use crate::Ends;
use crate::curve::Line;
use crate::linear::lowest;

/// One number for each of the objectives that are bounded together.
pub type Lanes = [f64; LANES];
pub const LANES: usize = 8;

/// The sources of a layer that one pass over its neurons serves.
pub const TILE: usize = 4;

/// A neuron that may not be zero, as lines in its sum and an error of that sum.
#[derive(Clone, Copy)]
pub struct Neuron {
    pub number: usize,
    pub below: Line,
    pub above: Line,
    pub bias: f64,
    pub error: f64,
}

/// For each tile of sources, their slopes: the weights times the slopes on the neurons' sums.
pub fn multiply(tiles: &[[f64; TILE]], slopes: &[Lanes], products: &mut [[Lanes; TILE]]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, as was just checked.
        return unsafe { multiply_wide(tiles, slopes, products) };
    }
    multiply_plainly(tiles, slopes, products);
}

fn multiply_plainly(tiles: &[[f64; TILE]], slopes: &[Lanes], products: &mut [[Lanes; TILE]]) {
    for (product, tile) in products.iter_mut().zip(tiles.chunks_exact(slopes.len().max(1))) {
        *product = [[0.0; LANES]; TILE];
        for (weights, slope) in tile.iter().zip(slopes) {
            product.iter_mut().zip(weights).for_each(|(sum, weight)| add_lanes(sum, *weight, slope));
        }
    }
}

/// Written out, because the compiler does not reliably keep all the sums in vector registers.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn multiply_wide(tiles: &[[f64; TILE]], slopes: &[Lanes], products: &mut [[Lanes; TILE]]) {
    use std::arch::x86_64::{__m256d, _mm256_add_pd, _mm256_mul_pd, _mm256_set1_pd};
    for (product, tile) in products.iter_mut().zip(tiles.chunks_exact(slopes.len().max(1))) {
        let mut sums = [[_mm256_set1_pd(0.0); 2]; TILE];
        for (weights, slope) in tile.iter().zip(slopes) {
            let [first, second]: [__m256d; 2] = bytemuck::cast(*slope);
            for (sum, weight) in sums.iter_mut().zip(weights) {
                let weight = _mm256_set1_pd(*weight);
                sum[0] = _mm256_add_pd(sum[0], _mm256_mul_pd(weight, first));
                sum[1] = _mm256_add_pd(sum[1], _mm256_mul_pd(weight, second));
            }
        }
        *product = bytemuck::cast(sums);
    }
}

macro_rules! kernels {
    ($($(#[$doc:meta])* pub fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: $type),*) {
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx2") {
                #[target_feature(enable = "avx2")]
                fn wide($($argument: $type),*) $body
                // SAFETY: the processor has AVX2, as was just checked.
                return unsafe { wide($($argument),*) };
            }
            $body
        }
    )*};
}

kernels! {
    /// Takes the slopes off the neurons' values, and gives those on their sums.
    pub fn pass_all(neurons: &[Neuron], slopes: &mut [Lanes], through: &mut [Lanes], constants: &mut Lanes) {
        let mut sums = *constants;
        for (neuron, through) in neurons.iter().zip(through) {
            *through = pass(neuron, &slopes[neuron.number], &mut sums);
            slopes[neuron.number] = [0.0; LANES];
        }
        *constants = sums;
    }

    pub fn add_to(slopes: &mut [Lanes], sources: &[usize], more: &[Lanes]) {
        sources.iter().zip(more).for_each(|(source, more)| add_lanes(&mut slopes[*source], 1.0, more));
    }

    /// Moves the slopes on a neuron's value to the sources of its terms.
    pub fn pass_on(neuron: &Neuron, terms: &[(usize, f64)], slopes: &mut [Lanes], constants: &mut Lanes) {
        let through = pass(neuron, &slopes[neuron.number], constants);
        slopes[neuron.number] = [0.0; LANES];
        terms.iter().for_each(|&(source, weight)| add_lanes(&mut slopes[source], weight, &through));
    }

    /// Adds the least that the slopes give on the box.
    pub fn add_least(least: &mut Lanes, slopes: &[Lanes], region: &[Ends]) {
        for (slope, ends) in slopes.iter().zip(region) {
            for lane in 0..LANES {
                least[lane] += slope[lane] * lowest(slope[lane], *ends);
            }
        }
    }

    pub fn add_products(sums: &mut Lanes, a: &[Lanes], b: &[Lanes]) {
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                sums[lane] += a[lane] * b[lane];
            }
        }
    }

    pub fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
    }

    /// Adds one term to each of some neurons: its ends, its positive and negative parts, and whether there is one.
    pub fn add_ends(
        weights: &[f64],
        ends: Ends,
        lows: &mut [f64],
        highs: &mut [f64],
        positive: &mut [f64],
        negative: &mut [f64],
        counts: &mut [f64],
    ) {
        let totals = lows.iter_mut().zip(highs).zip(positive).zip(negative).zip(counts);
        for (weight, ((((low, high), positive), negative), count)) in weights.iter().zip(totals) {
            let (a, b) = (weight * ends.0, weight * ends.1);
            let (least, most) = (if a < b { a } else { b }, if a > b { a } else { b });
            *low += least;
            *high += most;
            *positive += if most > 0.0 { most } else { 0.0 };
            *negative -= if least < 0.0 { least } else { 0.0 };
            *count += if *weight == 0.0 { 0.0 } else { 1.0 };
        }
    }
}

/// In lanes, so that the additions need not wait for each other.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    add_products(&mut sums, a, b);
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// Turns slopes on a neuron's value into slopes on its sum, and adds what that leaves to the constants.
#[inline(always)]
fn pass(neuron: &Neuron, slope: &Lanes, constants: &mut Lanes) -> Lanes {
    let mut slopes = [0.0; LANES];
    let Neuron { below, above, bias, error, .. } = *neuron;
    for lane in 0..LANES {
        let negative = if slope[lane] < 0.0 { slope[lane] } else { 0.0 };
        let positive = slope[lane] - negative;
        let through = positive * below.slope + negative * above.slope;
        constants[lane] +=
            (positive * below.offset + negative * above.offset) + (through * bias - through.abs() * error);
        slopes[lane] = through;
    }
    slopes
}

#[inline(always)]
fn add_lanes(sum: &mut Lanes, weight: f64, slope: &Lanes) {
    for lane in 0..LANES {
        sum[lane] += weight * slope[lane];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_products_have_the_same_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        let tiles: Vec<_> = (0..21).map(|_| std::array::from_fn(|_| rng.f64() - 0.5)).collect();
        let slopes: Vec<_> = (0..7).map(|_| std::array::from_fn(|_| rng.f64() - 0.5)).collect();
        let [mut wide, mut plain] = [[[[1.0; LANES]; TILE]; 3]; 2];
        multiply(&tiles, &slopes, &mut wide);
        multiply_plainly(&tiles, &slopes, &mut plain);
        assert_eq!(wide, plain);
    }
}
