//! The inner loops. Each is also compiled for wide vectors, which give the same bits.

use crate::Ends;
use crate::backward::Neuron;
use crate::linear::lowest;

/// One number for each of the objectives that are bounded together.
pub type Lanes = [f64; LANES];
pub const LANES: usize = 8;

/// The sources of a layer that one pass over its neurons serves.
pub const TILE: usize = 4;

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
    /// For each tile of sources, their slopes: the weights times the slopes on the neurons' sums.
    pub fn multiply(tiles: &[[f64; TILE]], slopes: &[Lanes], products: &mut [[Lanes; TILE]]) {
        for (product, tile) in products.iter_mut().zip(tiles.chunks_exact(slopes.len().max(1))) {
            let mut sums = [[0.0; LANES]; TILE];
            for (weights, slope) in tile.iter().zip(slopes) {
                for (sum, weight) in sums.iter_mut().zip(weights) {
                    add_lanes(sum, *weight, slope);
                }
            }
            *product = sums;
        }
    }

    /// Takes the slopes off the neurons' values, and gives those on their sums.
    pub fn pass_all(neurons: &[Neuron], slopes: &mut [Lanes], through: &mut [Lanes], constants: &mut Lanes) {
        for (neuron, through) in neurons.iter().zip(through) {
            *through = std::mem::take(&mut slopes[neuron.number]);
            pass(neuron, through, constants);
        }
    }

    pub fn add_to(slopes: &mut [Lanes], sources: &[usize], more: &[Lanes]) {
        sources.iter().zip(more).for_each(|(source, more)| add_lanes(&mut slopes[*source], 1.0, more));
    }

    /// Moves the slopes on a neuron's value to the sources of its terms.
    pub fn pass_on(neuron: &Neuron, terms: &[(usize, f64)], slopes: &mut [Lanes], constants: &mut Lanes) {
        let mut through = std::mem::take(&mut slopes[neuron.number]);
        pass(neuron, &mut through, constants);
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

/// Turns slopes on a neuron's value into slopes on its sum, and adds what that leaves to the constants.
#[inline(always)]
fn pass(neuron: &Neuron, slope: &mut Lanes, constants: &mut Lanes) {
    let Neuron { below, above, bias, error, .. } = *neuron;
    for lane in 0..LANES {
        let negative = if slope[lane] < 0.0 { slope[lane] } else { 0.0 };
        let positive = slope[lane] - negative;
        let through = positive * below.slope + negative * above.slope;
        constants[lane] +=
            (positive * below.offset + negative * above.offset) + (through * bias - through.abs() * error);
        slope[lane] = through;
    }
}

#[inline(always)]
fn add_lanes(sum: &mut Lanes, weight: f64, slope: &Lanes) {
    for lane in 0..LANES {
        sum[lane] += weight * slope[lane];
    }
}
