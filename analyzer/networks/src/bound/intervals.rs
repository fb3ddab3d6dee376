//! Interval arithmetic on one layer: the first ends of its sums, and the sizes that its rounding depends on.

use std::array;

use tensorproof_domains::linear::curve::Line;
use tensorproof_domains::linear::ends::{Ends, join, magnitude, meet, middle_and_radius};
use tensorproof_domains::linear::form::Tally;
use tensorproof_domains::linear::{LARGEST, LOST};

use super::Relaxation;
use super::backward::{Links, Neuron};
use crate::lanes::{LANES, Tap, kernels};
use crate::network::{Block, Layer};

impl Relaxation<'_> {
    /// The ends of some terms together, and their tally.
    pub(super) fn interval(&self, terms: &[(usize, f64)]) -> (Ends, Tally) {
        let (mut ends, mut tally) = ((0.0, 0.0), Tally::default());
        for &(source, weight) in terms {
            let ((low, high), Tally { count, positive, negative }) = (self.values[source], self.tallies[source]);
            let (low, high, up, down) =
                if weight > 0.0 { (low, high, positive, negative) } else { (high, low, negative, positive) };
            ends = (ends.0 + weight * low, ends.1 + weight * high);
            tally.count += count;
            tally.positive += weight.abs() * up;
            tally.negative += weight.abs() * down;
        }
        (ends, tally)
    }

    pub(super) fn block(&mut self, layer: &Layer, block: &Block) -> Links {
        let live = block.taps.filtered(|tap| self.tallies[tap.neuron as usize].count > 0.0);
        let mut totals = vec![Totals::default(); block.filters.div_ceil(WIDTH)];
        for taps in live.iter() {
            add_taps(block, taps, &self.values, &mut totals);
            for (Totals { low, high, positive, negative, count }, first) in totals.iter().zip((0..).step_by(WIDTH)) {
                let filters = 0..WIDTH.min(block.filters - first);
                self.values.extend(filters.clone().map(|at| (low[at], high[at])));
                self.tallies.extend(filters.map(|at| Tally {
                    count: count[at],
                    positive: positive[at],
                    negative: negative[at],
                }));
            }
        }
        self.sums.extend_from_slice(&self.values[layer.neurons.clone()]);
        self.lines.passing.insert_all(layer.neurons.clone());
        self.steps += (LANES * (live.items().len() * block.filters + layer.neurons.len())) as u64;
        let has_dead = live.items().len() < block.taps.items().len();
        Links { taps: has_dead.then_some(live), ..Links::default() }
    }

    /// A product is its tangent plane at the middle of its factors' ends, to within the product of their radii.
    pub(super) fn products(&mut self, layer: &Layer, factors: &[[usize; 2]]) -> Option<Links> {
        let mut planes = Vec::with_capacity(factors.len());
        for (number, factors) in layer.neurons.clone().zip(factors) {
            let [a, b] = factors.map(|factor| self.values[factor]);
            let size = Some(magnitude(a) * magnitude(b)).filter(|size| *size <= LARGEST)?;
            let error = 8.0 * self.lines.network.slack * size + LOST;
            let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1].into_iter();
            let ends = corners.map(|corner| (corner - error, corner + error)).fold((LARGEST, -LARGEST), join);
            let is_dead = a == (0.0, 0.0) || b == (0.0, 0.0);
            self.sums.push(ends);
            self.push_value(if is_dead { (0.0, 0.0) } else { meet(ends, self.lines.network.priors[number]) });
            planes.push([a, b].map(middle_and_radius));
            let above = Line {
                slope: 0.0,
                offset: 2.0 * planes[planes.len() - 1].iter().map(|plane| plane.1).product::<f64>(),
            };
            self.lines.neurons[number] = Neuron { below: Line::default(), above, bias: 1.0, error };
            if !is_dead {
                self.lines.passing.insert(number);
            }
            if self.care.shares && self.shares.has_room() {
                self.shares.push_mean(number, *factors, self.region.len());
            }
        }
        self.steps += (32 * LANES * factors.len()) as u64;
        Some(Links { planes, ..Links::default() })
    }

    /// Adds the ends of the next neuron, which counts as one term wherever it is read.
    pub(super) fn push_value(&mut self, (low, high): Ends) {
        self.values.push((low, high));
        let count = f64::from((low, high) != (0.0, 0.0));
        self.tallies.push(Tally { count, positive: high.max(0.0), negative: (-low).max(0.0) });
    }
}

/// The filters that are summed side by side.
const WIDTH: usize = Block::PADDING + 1;

#[derive(Clone, Copy, Default)]
struct Totals {
    low: [f64; WIDTH],
    high: [f64; WIDTH],
    positive: [f64; WIDTH],
    negative: [f64; WIDTH],
    count: [f64; WIDTH],
}

kernels! {
    fn add_taps(block: &Block, taps: &[Tap], values: &[Ends], totals: &mut [Totals]) {
        for (part, total) in totals.iter_mut().enumerate() {
            *total = Totals::default();
            for tap in taps {
                let (ends, first) = (values[tap.neuron as usize], tap.index as usize * block.filters + part * WIDTH);
                // Past the last filter lie other weights or the padding, whose sums are dropped.
                let weights = &block.by_term[first..first + WIDTH];
                let least: [_; WIDTH] = array::from_fn(|at| lesser(weights[at] * ends.0, weights[at] * ends.1));
                let most: [_; WIDTH] = array::from_fn(|at| greater(weights[at] * ends.0, weights[at] * ends.1));
                (0..WIDTH).for_each(|at| total.low[at] += least[at]);
                (0..WIDTH).for_each(|at| total.high[at] += most[at]);
                (0..WIDTH).for_each(|at| total.positive[at] += greater(most[at], 0.0));
                (0..WIDTH).for_each(|at| total.negative[at] -= lesser(least[at], 0.0));
                (0..WIDTH).for_each(|at| total.count[at] += if weights[at] == 0.0 { 0.0 } else { 1.0 });
            }
        }
    }
}

/// One instruction, which `f64::min` is not.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
