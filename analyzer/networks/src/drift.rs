//! Bounds how far each computed neuron lies from its real value, on one box.
//!
//! The differences of the two runs form a network with the same weights, no biases and inputs of zero. A neuron's
//! difference is that of its sum times a slope of its activation: the middle slope, and a rest that is bounded
//! like a rounding error. So errors that cancel on their way through stable neurons cancel in the bound too.

use std::mem;

use crate::Limits;
use crate::backward::{Links, Relaxed};
use crate::bounds::Relaxation;
use crate::curve::Line;
use crate::ends::{Ends, middle_and_radius};
use crate::kernels::{LANES, Neuron};
use crate::network::{Activation, Layer, Weights};

/// The errors of the values of the neurons that a relaxation covers.
pub struct Drift<'a> {
    pub relaxation: Relaxation<'a>,
    pub errors: Vec<f64>,
}

impl<'a> Drift<'a> {
    /// The relaxation must be thorough for the errors to be small. Its lines are replaced by those of differences.
    pub fn new(mut relaxation: Relaxation<'a>, limits: &Limits) -> Self {
        let network = relaxation.backward.network;
        let layers = mem::take(&mut relaxation.backward.layers);
        let mut this = Self { errors: vec![0.0; relaxation.values.len()], relaxation };
        let mut is_output = vec![false; network.neurons()];
        network.outputs.iter().for_each(|output| is_output[*output] = true);
        for (layer, Relaxed { mut neurons, links }) in network.layers.iter().zip(layers) {
            for neuron in &mut neurons {
                this.by_intervals(layer, &links, neuron);
            }
            let is_wanted =
                |number: &usize| is_output[*number] || layer.is_factor || layer.bends(this.relaxation.sums[*number]);
            let wanted: Vec<_> = neurons.iter().map(|neuron| neuron.number).filter(is_wanted).collect();
            for group in wanted.chunks(LANES) {
                if this.relaxation.backward.is_within(limits) {
                    this.by_substitution(layer, group);
                }
            }
            neurons.iter_mut().for_each(|neuron| this.activate(layer, neuron));
            this.relaxation.backward.layers.push(Relaxed { neurons, links });
        }
        this
    }

    /// How much of a neuron's bound each input answers for, by making the slopes on the way uncertain.
    pub fn blame(&mut self, neuron: usize) -> Vec<f64> {
        let Relaxation { backward, shares, .. } = &mut self.relaxation;
        let mut blame = vec![0.0; backward.network.inputs];
        backward.clear();
        backward.add_value(0, neuron, 1.0);
        backward.substitute(|neuron, slopes| {
            shares.blame(neuron.number, slopes[0].abs() * neuron.above.offset, &mut blame)
        });
        blame
    }

    /// Sets the neuron's own error, and a first bound on the error of its sum.
    fn by_intervals(&mut self, layer: &Layer, links: &Links, neuron: &mut Neuron) {
        let (own, errors) = (neuron.number - layer.neurons.start, &self.errors);
        let weighed =
            |terms: &[(usize, f64)]| terms.iter().map(|(source, weight)| weight.abs() * errors[*source]).sum();
        let carried: f64 = match (links, &layer.weights) {
            (Links::Planes(planes), _) => {
                // x'y' - xy = y'(x' - x) + x(y' - y), and the plane holds the middles of y' and x.
                let [(a, _), (b, _)] = planes[own];
                let radius = |factor: usize| middle_and_radius(self.relaxation.values[factor]).1;
                neuron.error += radius(b) * errors[a] + radius(a) * errors[b];
                weighed(&planes[own])
            }
            (Links::Tiles(live, _), Weights::Dense(dense)) => {
                self.relaxation.backward.steps += (LANES * live.len()) as u64;
                live.iter().map(|source| dense.row(own)[source - dense.span.start].abs() * errors[*source]).sum()
            }
            (_, Weights::Sparse(rows)) => weighed(&rows[own]),
            _ => f64::INFINITY,
        };
        self.errors[neuron.number] = (carried + neuron.error).min(self.width(self.relaxation.sums[neuron.number]));
    }

    fn by_substitution(&mut self, layer: &Layer, group: &[usize]) {
        let Relaxation { backward, errors: own, .. } = &mut self.relaxation;
        backward.clear();
        for (lane, number) in group.iter().enumerate() {
            backward.add_terms(lane, number - layer.neurons.start, [1.0]);
        }
        backward.substitute(|_, _| {});
        // The lines are symmetric, so the lower bound of a difference is its upper bound negated.
        for (number, least) in group.iter().zip(backward.constants) {
            self.errors[*number] = self.errors[*number].min(own[*number] - least);
        }
    }

    /// Turns the error of its sum into that of its value, and its lines into those of the difference.
    fn activate(&mut self, layer: &Layer, neuron: &mut Neuron) {
        let (sums, error) = (self.relaxation.sums[neuron.number], self.errors[neuron.number]);
        let (middle, radius) = middle_and_radius(match layer.activation {
            Activation::Curve(curve) => curve.slopes(sums),
            _ if layer.bends(sums) => (0.0, 1.0),
            _ => (1.0, 1.0),
        });
        let upward = 1.0 + self.relaxation.backward.network.slack;
        let (rest, width) = (radius * error * upward, self.width(self.relaxation.values[neuron.number]));
        let (slope, offset) = if rest < width { (middle, rest) } else { (0.0, width) };
        (neuron.below, neuron.above, neuron.bias) = (Line { slope, offset: -offset }, Line { slope, offset }, 0.0);
        self.errors[neuron.number] = (slope.abs() * error * upward + offset).min(width);
    }

    /// Both runs lie between the ends.
    fn width(&self, (low, high): Ends) -> f64 {
        (high - low) * (1.0 + self.relaxation.backward.network.slack)
    }
}
