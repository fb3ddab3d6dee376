//! Backward linear bounds on one box of inputs, for eight objectives at a time.
//!
//! Each neuron is its exact affine form plus an error of bounded size, which stands for the model's rounding.
//! Neurons that are zero on the whole box are left out of every product.

use std::array;

use tensorproof_ir::contract::Inequality;

use crate::Ends;
use crate::linear::{Linear, SLACK};
use crate::network::{Layer, Network};

pub const LANES: usize = 8;
type Lanes = [f64; LANES];

/// The inputs of a layer that one pass over its neurons serves.
const TILE: usize = 4;

/// Below this, `float32` does not overflow.
const LARGEST: f64 = 1e38;

/// Inequalities, each with a weight that is not negative.
pub type Objective<'a> = Vec<(f64, &'a Inequality)>;

/// A network between linear bounds, on one box.
pub struct Relaxation<'a> {
    region: &'a [Ends],
    layers: Vec<Relaxed>,
    /// Of every neuron before its ReLU, layer after layer.
    pub ends: Vec<Ends>,
    /// For each neuron whose sign is open, the part of its spread that is due to each input.
    shares: Vec<f64>,
    pub steps: u64,
}

struct Relaxed {
    neurons: Vec<Neuron>,
    /// The weights between live neurons: for each tile of inputs, one entry for each neuron.
    tiles: Vec<[f64; TILE]>,
    inputs: usize,
}

/// A neuron that may not be zero. Its value lies between `below * sum` and `above * sum + gap`.
struct Neuron {
    position: usize,
    below: f64,
    above: f64,
    gap: f64,
    bias: f64,
    error: f64,
    /// Where its shares start, if its sign is open.
    shares: Option<usize>,
}

/// What lowers a bound.
pub struct Losses {
    /// The relaxation of ReLUs, put down to each input.
    pub relaxation: Vec<f64>,
    pub rounding: f64,
}

impl<'a> Relaxation<'a> {
    /// `known` holds on a box around this one. Neurons that it shows to be active are bounded again only
    /// if `thorough`, since their size matters to rounding alone. Gives `None` where the model may overflow.
    #[inline(always)]
    pub fn new(network: &Network, region: &'a [Ends], known: &[Ends], thorough: bool) -> Option<Self> {
        let mut this = Self { region, layers: Vec::new(), ends: Vec::new(), shares: Vec::new(), steps: 0 };
        this.ends.reserve(known.len());
        let mut live: Vec<_> = region.iter().copied().enumerate().collect();
        for layer in &network.layers {
            let (mut ends, errors) = intervals(layer, &live, &known[this.ends.len()..])?;
            let is_open = |(low, high): Ends| layer.rectified && low < 0.0 && high > 0.0;
            let is_dead = |(_, high): Ends| layer.rectified && high <= 0.0;
            let wanted: Vec<_> =
                (0..ends.len()).filter(|own| is_open(ends[*own]) || thorough && !is_dead(ends[*own])).collect();
            let mut shares = vec![None; ends.len()];
            for group in wanted.chunks(LANES / 2) {
                let (slopes, least) = this.bound_neurons(layer, group, &live, &errors);
                for (pair, &own) in group.iter().enumerate() {
                    ends[own] = (ends[own].0.max(least[2 * pair]), ends[own].1.min(-least[2 * pair + 1]));
                    shares[own] = is_open(ends[own]).then(|| this.push_shares(&slopes, 2 * pair));
                }
            }
            let mut neurons = Vec::with_capacity(ends.len());
            for (position, &(low, high)) in ends.iter().enumerate().filter(|(_, ends)| !is_dead(**ends)) {
                let (bias, error, shares) = (layer.bias[position], errors[position], shares[position]);
                let mut neuron = Neuron { position, below: 1.0, above: 1.0, gap: 0.0, bias, error, shares };
                if is_open((low, high)) {
                    neuron.below = if high > -low { 1.0 } else { 0.0 };
                    neuron.above = high / (high - low) * (1.0 + SLACK);
                    neuron.gap = -low * neuron.above;
                }
                neurons.push(neuron);
            }
            this.layers.push(Relaxed { tiles: tiles(layer, &neurons, &live), inputs: live.len(), neurons });
            this.steps += (LANES * live.len() * ends.len()) as u64;
            let floor = if layer.rectified { 0.0 } else { f64::NEG_INFINITY };
            live.clear();
            let kept = ends.iter().enumerate().filter(|(_, ends)| !is_dead(**ends));
            live.extend(kept.map(|(position, (low, high))| (position, (low.max(floor), *high))));
            this.ends.extend(ends);
        }
        Some(this)
    }

    /// A lower bound of each objective's weighted sum. What lowers them is added to `losses`.
    #[inline(always)]
    pub fn bound(&mut self, objectives: &[Objective], mut losses: Option<&mut Losses>) -> Vec<Linear> {
        let outputs = self.layers.last().map_or(0, |layer| layer.neurons.len());
        let mut bounds = Vec::with_capacity(objectives.len());
        for group in objectives.chunks(LANES) {
            let (mut slopes, mut constants) = (vec![[0.0; LANES]; outputs], [0.0; LANES]);
            let ends = &self.ends[self.ends.len() - outputs..];
            for (lane, objective) in group.iter().enumerate() {
                for (weight, inequality) in objective {
                    let mut size = inequality.constant.abs();
                    for &(output, factor) in &inequality.terms {
                        slopes[output][lane] += weight * factor;
                        size += factor.abs() * ends[output].1.max(-ends[output].0);
                    }
                    constants[lane] += weight * (inequality.constant - SLACK * size);
                }
            }
            let slopes = self.substitute(slopes, &mut constants, losses.as_deref_mut());
            bounds.extend((0..group.len()).map(|lane| Linear {
                slopes: slopes.iter().map(|slope| slope[lane]).collect(),
                constant: constants[lane],
            }));
        }
        bounds
    }

    /// Lower bounds of each neuron's sum and of its negation, in neighbouring lanes: their slopes and least values.
    #[inline(always)]
    fn bound_neurons(
        &mut self,
        layer: &Layer,
        group: &[usize],
        live: &[(usize, Ends)],
        errors: &[f64],
    ) -> (Vec<Lanes>, Lanes) {
        let (mut slopes, mut least) = (vec![[0.0; LANES]; live.len()], [0.0; LANES]);
        for (pair, &own) in group.iter().enumerate() {
            let row = layer.row(own);
            for (slope, (input, _)) in slopes.iter_mut().zip(live) {
                (slope[2 * pair], slope[2 * pair + 1]) = (row[*input], -row[*input]);
            }
            (least[2 * pair], least[2 * pair + 1]) = (layer.bias[own] - errors[own], -layer.bias[own] - errors[own]);
        }
        let slopes = self.substitute(slopes, &mut least, None);
        for (slope, ends) in slopes.iter().zip(self.region) {
            least = array::from_fn(|lane| least[lane] + slope[lane] * crate::linear::lowest(slope[lane], *ends));
        }
        (slopes, least)
    }

    /// Turns slopes on the live neurons of the last layer so far into slopes on the inputs.
    #[inline(always)]
    fn substitute(
        &mut self,
        mut slopes: Vec<Lanes>,
        constants: &mut Lanes,
        mut losses: Option<&mut Losses>,
    ) -> Vec<Lanes> {
        let (mut earlier, mut sums) = (Vec::with_capacity(slopes.len() + 4 * TILE), *constants);
        for layer in self.layers.iter().rev() {
            if let Some(losses) = losses.as_deref_mut() {
                self.attribute(layer, &slopes, losses);
            }
            for (slope, neuron) in slopes.iter_mut().zip(&layer.neurons) {
                for lane in 0..LANES {
                    let negative = if slope[lane] < 0.0 { slope[lane] } else { 0.0 };
                    let through = (slope[lane] - negative) * neuron.below + negative * neuron.above;
                    sums[lane] += negative * neuron.gap + (through * neuron.bias - through.abs() * neuron.error);
                    slope[lane] = through;
                }
            }
            earlier.clear();
            for tile in layer.tiles.chunks_exact(slopes.len().max(1)) {
                earlier.extend_from_slice(&multiply(tile, &slopes));
            }
            earlier.resize(layer.inputs, [0.0; LANES]);
            self.steps += (layer.tiles.len() * TILE * LANES) as u64;
            std::mem::swap(&mut slopes, &mut earlier);
        }
        *constants = sums;
        slopes
    }

    fn attribute(&self, layer: &Relaxed, slopes: &[Lanes], losses: &mut Losses) {
        for (slope, neuron) in slopes.iter().zip(&layer.neurons) {
            let weight: f64 = slope.iter().map(|slope| slope.abs()).sum();
            losses.rounding += weight * neuron.error;
            if let Some(start) = neuron.shares {
                let parts = losses.relaxation.iter_mut().zip(&self.shares[start..]);
                parts.for_each(|(loss, share)| *loss += weight * neuron.gap * share);
            }
        }
    }

    fn push_shares(&mut self, slopes: &[Lanes], lane: usize) -> usize {
        let start = self.shares.len();
        let spread = |(slope, (low, high)): (&Lanes, &Ends)| (slope[lane].abs() + slope[lane + 1].abs()) * (high - low);
        self.shares.extend(slopes.iter().zip(self.region).map(spread));
        let scale = (self.shares[start..].iter().sum::<f64>() + f64::MIN_POSITIVE).recip();
        self.shares[start..].iter_mut().for_each(|share| *share *= scale);
        start
    }
}

#[inline(always)]
fn multiply(tile: &[[f64; TILE]], slopes: &[Lanes]) -> [Lanes; TILE] {
    let mut sums = [[0.0; LANES]; TILE];
    for (weights, slope) in tile.iter().zip(slopes) {
        for (sum, weight) in sums.iter_mut().zip(weights) {
            for lane in 0..LANES {
                sum[lane] += weight * slope[lane];
            }
        }
    }
    sums
}

#[inline(always)]
fn tiles(layer: &Layer, neurons: &[Neuron], live: &[(usize, Ends)]) -> Vec<[f64; TILE]> {
    let mut tiles = Vec::with_capacity(neurons.len() * live.len().div_ceil(TILE));
    for inputs in live.chunks(TILE) {
        // The sums of the columns that fill up the last tile are dropped.
        let columns: [_; TILE] = array::from_fn(|place| layer.column(inputs[place.min(inputs.len() - 1)].0));
        for neuron in neurons {
            let own = neuron.position;
            tiles.push([columns[0][own], columns[1][own], columns[2][own], columns[3][own]]);
        }
    }
    tiles
}

/// The ends of each neuron's sum by interval arithmetic, within what is known, and its rounding error.
#[inline(always)]
fn intervals(layer: &Layer, live: &[(usize, Ends)], known: &[Ends]) -> Option<(Vec<Ends>, Vec<f64>)> {
    let width = layer.width();
    let mut sums = vec![0.0; 5 * width];
    let (lows, rest) = sums.split_at_mut(width);
    let (highs, rest) = rest.split_at_mut(width);
    let (positive, rest) = rest.split_at_mut(width);
    let (negative, counts) = rest.split_at_mut(width);
    for &(input, (low, high)) in live {
        if low.abs().max(high.abs()).max(1.0) * layer.gain > LARGEST {
            return None;
        }
        let column = layer.column(input);
        for own in 0..width {
            let (a, b) = (column[own] * low, column[own] * high);
            let (least, most) = (if a < b { a } else { b }, if a > b { a } else { b });
            lows[own] += least;
            highs[own] += most;
            positive[own] += if most > 0.0 { most } else { 0.0 };
            negative[own] -= if least < 0.0 { least } else { 0.0 };
            counts[own] += if column[own] == 0.0 { 0.0 } else { 1.0 };
        }
    }
    let errors: Vec<_> =
        (0..width).map(|own| layer.rounding[own].error(counts[own], positive[own], negative[own])).collect();
    let ends = (0..width).map(|own| {
        let (bias, error) = (layer.bias[own], errors[own]);
        (known[own].0.max(lows[own] + bias - error), known[own].1.min(highs[own] + bias + error))
    });
    (layer.gain <= LARGEST).then(|| ends.collect()).map(|ends| (ends, errors))
}
