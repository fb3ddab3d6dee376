//! Bounds how far each computed neuron lies from its real value, on one box.
//!
//! The differences of the two runs form a network with the same weights, no biases and inputs of zero. A neuron's
//! difference is that of its sum times a slope of its activation: the middle slope, and a rest that is bounded
//! like a rounding error. So errors that cancel on their way through stable neurons cancel in the bound too.

use tensorproof_domains::linear::LOST;
use tensorproof_domains::linear::curve::Line;
use tensorproof_domains::linear::ends::{Ends, middle_and_radius};

use super::backward::{Halves, Links, Neuron};
use super::{GROUPS_PER_LOOK, Relaxation};
use crate::Limits;
use crate::lanes::{LANES, Lanes};
use crate::network::{Activation, Block, Layer, Rows, Weights};

/// The errors of the values of the neurons that a relaxation covers.
pub struct Drift<'a> {
    pub relaxation: Relaxation<'a>,
    pub errors: Vec<f64>,
}

impl<'a> Drift<'a> {
    /// The relaxation must be thorough for the errors to be small. Its lines are replaced by those of differences.
    pub fn new(mut relaxation: Relaxation<'a>, limits: &Limits) -> Self {
        let network = relaxation.lines.network;
        let layers = std::mem::take(&mut relaxation.lines.layers);
        relaxation.lines.neurons.iter_mut().for_each(|neuron| neuron.bias = 0.0);
        let mut this = Self { errors: vec![0.0; relaxation.values.len()], relaxation };
        let mut is_output = vec![false; network.neurons()];
        network.outputs.iter().for_each(|output| is_output[*output] = true);
        for (layer, links) in network.layers.iter().zip(layers) {
            links.twins.iter().for_each(|([twin, _], _)| this.relaxation.lines.passing.insert(*twin));
            let live = layer.neurons.clone().filter(|neuron| this.relaxation.lines.passing.contains(*neuron));
            let mut live: Vec<_> = live.collect();
            match &layer.weights {
                Weights::Block(block) => this.block(layer, block),
                Weights::Products(factors) => {
                    let row = |neuron: usize| neuron - layer.neurons.start;
                    live.iter()
                        .for_each(|neuron| this.product(*neuron, factors[row(*neuron)], links.planes[row(*neuron)]));
                }
                Weights::Rows(rows) => {
                    live.iter().for_each(|neuron| this.by_intervals(layer, rows, *neuron));
                    this.relaxation.sort_by_patch(layer, &mut live);
                    let is_wanted = |neuron: &usize| {
                        is_output[*neuron] || layer.is_factor || rows.bends(this.relaxation.sums[*neuron])
                    };
                    this.by_substitution(
                        layer,
                        rows,
                        &live.iter().copied().filter(is_wanted).collect::<Vec<_>>(),
                        limits,
                    );
                    live.iter().for_each(|neuron| this.activate(rows, *neuron));
                }
            }
            this.relaxation.lines.layers.push(Links { twins: Vec::new(), ..links });
        }
        this
    }

    /// How much of a neuron's bound each input answers for, by making the slopes on the way uncertain.
    pub fn blame(&self, neuron: usize) -> Vec<f64> {
        let Relaxation { lines, shares, .. } = &self.relaxation;
        let mut blame = vec![0.0; lines.network.inputs];
        lines.network.with_workspace(|slopes| {
            slopes.clear();
            slopes.add(neuron, 0, 1.0);
            lines.substitute(slopes, &mut Lanes::default(), None);
            shares.blame(&mut blame, |neuron| slopes.lanes[neuron][0].abs() * lines.neurons[neuron].above.offset);
        });
        blame
    }

    fn block(&mut self, layer: &Layer, block: &Block) {
        let (earlier, current) = self.errors.split_at_mut(layer.neurons.start);
        for (taps, errors) in block.taps.iter().zip(current.chunks_exact_mut(block.filters)) {
            for tap in taps.iter().filter(|tap| earlier[tap.neuron as usize] > 0.0) {
                let weights = &block.by_term[tap.index as usize * block.filters..];
                errors
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(sum, weight)| *sum += weight.abs() * earlier[tap.neuron as usize]);
            }
        }
        self.relaxation.steps += (block.taps.items().len() * block.filters * LANES / 4) as u64;
    }

    /// `x'y' - xy = y'(x' - x) + x(y' - y)`, and the plane holds the middles of `y'` and `x`.
    fn product(&mut self, neuron: usize, [a, b]: [usize; 2], [(x, x_radius), (y, y_radius)]: Halves) {
        let slack = &mut self.relaxation.lines.neurons[neuron].error;
        *slack += y_radius * self.errors[a] + x_radius * self.errors[b];
        let error = *slack + y.abs() * self.errors[a] + x.abs() * self.errors[b];
        self.errors[neuron] = error.min(self.width(self.relaxation.values[neuron]));
    }

    /// A first bound on the error of its sum.
    fn by_intervals(&mut self, layer: &Layer, rows: &Rows, neuron: usize) {
        let terms = rows.terms.get(neuron - layer.neurons.start).iter();
        let carried: f64 = terms.map(|(source, weight)| weight.abs() * self.errors[*source]).sum();
        let error = carried + self.relaxation.lines.neurons[neuron].error;
        self.errors[neuron] = error.min(self.width(self.relaxation.sums[neuron]));
    }

    fn by_substitution(&mut self, layer: &Layer, rows: &Rows, wanted: &[usize], limits: &Limits) {
        for batch in wanted.chunks(LANES * GROUPS_PER_LOOK).take_while(|_| !limits.deadline.has_passed()) {
            let Relaxation { lines, steps, .. } = &self.relaxation;
            if *steps >= limits.steps {
                break;
            }
            let bound = |group: &[usize]| {
                lines.network.with_workspace(|slopes| {
                    let mut least = Lanes::splat(-LOST);
                    slopes.clear();
                    for (lane, neuron) in group.iter().enumerate() {
                        let terms = rows.terms.get(neuron - layer.neurons.start);
                        terms.iter().for_each(|&(source, weight)| slopes.add(source, lane, weight));
                    }
                    let steps = lines.substitute(slopes, &mut least, None);
                    (least, steps)
                })
            };
            for (group, (least, steps)) in batch.chunks(LANES).zip(self.relaxation.each_group(batch, LANES, bound)) {
                // The lines are symmetric, so the lower bound of a difference is its upper bound negated.
                for (neuron, least) in group.iter().zip(least.0).filter(|(_, least)| least.is_finite()) {
                    self.errors[*neuron] =
                        self.errors[*neuron].min(self.relaxation.lines.neurons[*neuron].error - least);
                }
                self.relaxation.steps += steps;
            }
        }
    }

    /// Turns the error of its sum into that of its value, and its lines into those of the difference.
    fn activate(&mut self, rows: &Rows, neuron: usize) {
        let (sums, error) = (self.relaxation.sums[neuron], self.errors[neuron]);
        let (middle, radius) = middle_and_radius(match rows.activation {
            Activation::Curve(curve) => curve.slopes(sums),
            _ if rows.bends(sums) => (0.0, 1.0),
            _ => (1.0, 1.0),
        });
        let upward = 1.0 + self.relaxation.lines.network.slack;
        let (rest, width) = (radius * error * upward, self.width(self.relaxation.values[neuron]));
        let (slope, offset) = if rest < width { (middle, rest) } else { (0.0, width) };
        let lines = &mut self.relaxation.lines.neurons[neuron];
        *lines = Neuron { below: Line { slope, offset: -offset }, above: Line { slope, offset }, ..*lines };
        self.errors[neuron] = (slope.abs() * error * upward + offset).min(width);
    }

    /// Both runs lie between the ends.
    fn width(&self, (low, high): Ends) -> f64 {
        (high - low) * (1.0 + self.relaxation.lines.network.slack)
    }
}
