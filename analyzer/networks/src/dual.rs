//! A lower bound on one conjunction where some ReLUs have a given sign, raised by gradient steps.
//!
//! Any slope from 0 to 1 gives a line under a ReLU. Where a sum has a given sign, any multiple of it that is not
//! positive may be added to the objective. Both are free to choose, as in α-CROWN and β-CROWN.

use tensorproof_ir::Deadline;
use tensorproof_ir::contract::Inequality;

use crate::LOST;
use crate::backward::Links;
use crate::bounds::Relaxation;
use crate::curve::Line;
use crate::ends::magnitude;
use crate::kernels::{Neuron, add_scaled, dot};
use crate::linear::Linear;
use crate::network::{Activation, Layer, Weights};

/// The first stride, as a share of a parameter's scale, and what each step leaves of it.
const STRIDE: f64 = 0.4;
const DECAY: f64 = 0.93;

/// What is chosen for one ReLU whose sign the box leaves open.
#[derive(Clone, Copy)]
pub struct Choice {
    /// The sign that its sum is given, or 0.
    pub sign: f32,
    /// The lower line's slope, or else the multiple of the sum.
    pub parameter: f32,
    pub scale: f32,
}

#[derive(Clone)]
pub struct Choices {
    pub relus: Vec<Choice>,
    /// The weight of each inequality.
    pub weights: Vec<f64>,
}

pub struct Dual<'a> {
    relaxation: &'a Relaxation<'a>,
    /// For each neuron, its position among the choices.
    places: Vec<Option<usize>>,
    /// The neuron of each choice.
    open: Vec<Neuron>,
}

/// A bound, and the relaxed run that reaches it.
pub struct Solution {
    pub least: f64,
    pub corner: Vec<f64>,
    /// For each neuron: the slope on its value, and its sum and value in that run.
    slopes: Vec<f64>,
    sums: Vec<f64>,
    values: Vec<f64>,
}

impl<'a> Dual<'a> {
    pub fn new(relaxation: &'a Relaxation<'a>) -> Self {
        let network = relaxation.backward.network;
        let (mut places, mut open) = (vec![None; network.neurons()], Vec::new());
        for (layer, relaxed) in network.layers.iter().zip(&relaxation.backward.layers) {
            let is_open =
                |own: &&Neuron| layer.activation == Activation::Relu && layer.bends(relaxation.sums[own.number]);
            for neuron in relaxed.neurons.iter().filter(is_open) {
                places[neuron.number] = Some(open.len());
                open.push(*neuron);
            }
        }
        Self { relaxation, places, open }
    }

    pub fn first_choices(&self, inequalities: usize) -> Choices {
        let free = |neuron: &Neuron| Choice { sign: 0.0, parameter: neuron.below.slope as f32, scale: 0.5 };
        Choices { relus: self.open.iter().map(free).collect(), weights: vec![1.0 / inequalities as f64; inequalities] }
    }

    /// Climbs by Adam's rule until the bound is positive, and leaves the best choices. Also gives the rounds taken.
    pub fn raise(
        &self,
        conjunction: &[Inequality],
        choices: &mut Choices,
        rounds: usize,
        deadline: &Deadline,
    ) -> (Solution, usize) {
        let (mut best, mut trial) = (self.solve(conjunction, choices), choices.clone());
        let (mut moments, mut latest) = (vec![(0.0, 0.0); trial.relus.len() + conjunction.len()], None);
        for round in 1..=rounds as i32 {
            if best.least > 0.0 || deadline.has_passed() {
                return (best, round as usize);
            }
            let solution = latest.as_ref().unwrap_or(&best);
            let stride = STRIDE * DECAY.powi(round) * (1.0 - 0.99f64.powi(round)).sqrt() / (1.0 - 0.7f64.powi(round));
            let mut step = |place: usize, slope: f64| {
                let (mean, square) = &mut moments[place];
                (*mean, *square) = (0.7 * *mean + 0.3 * slope, 0.99 * *square + 0.01 * slope * slope);
                Some(stride * *mean / square.sqrt()).filter(|step| step.is_finite()).unwrap_or(0.0)
            };
            for (place, (choice, neuron)) in trial.relus.iter_mut().zip(&self.open).enumerate() {
                let (slope, sum) = (solution.slopes[neuron.number], solution.sums[neuron.number]);
                let (factor, most) =
                    if choice.sign == 0.0 { (slope.max(0.0), 1.0) } else { (-f64::from(choice.sign), f32::MAX) };
                choice.parameter =
                    (choice.parameter + choice.scale * step(place, factor * sum) as f32).max(0.0).min(most);
            }
            let excess = |own: &Inequality| {
                own.terms.iter().fold(own.constant, |sum, (at, factor)| sum + factor * solution.values[*at])
            };
            for (place, (weight, inequality)) in (trial.relus.len()..).zip(trial.weights.iter_mut().zip(conjunction)) {
                *weight =
                    (*weight + step(place, excess(inequality) - solution.least) / conjunction.len() as f64).max(0.0);
            }
            let all = trial.weights.iter().sum::<f64>() + f64::MIN_POSITIVE;
            trial.weights.iter_mut().for_each(|weight| *weight /= all);
            let solution = self.solve(conjunction, &trial);
            if solution.least > best.least {
                (best, latest) = (solution, None);
                choices.clone_from(&trial);
            } else {
                latest = Some(solution);
            }
        }
        (best, rounds + 1)
    }

    /// The free ReLU whose lines cost the bound most, and the scale of a multiple of its sum.
    pub fn loosest(&self, choices: &Choices, solution: &Solution) -> Option<(usize, f32)> {
        let slope = |place: usize| solution.slopes[self.open[place].number];
        // A lower line is tuned, and so costs little.
        let cost = |place: &usize| (-slope(*place)).max(0.01 * slope(*place)) * self.open[*place].above.offset;
        let free = (0..self.open.len()).filter(|place| choices.relus[*place].sign == 0.0 && cost(place) > 0.0);
        free.max_by(|a, b| cost(a).total_cmp(&cost(b)))
            .map(|place| (place, (2.0 * slope(place).abs() as f32).min(f32::MAX)))
    }

    fn solve(&self, conjunction: &[Inequality], choices: &Choices) -> Solution {
        let Relaxation { backward, region, .. } = self.relaxation;
        let (network, count) = (backward.network, backward.network.neurons());
        let (mut slopes, mut lines, mut constant) = (vec![0.0; count], vec![Line::default(); count], -LOST);
        let slack = self.relaxation.slack(conjunction.iter());
        for (weight, inequality) in choices.weights.iter().zip(conjunction) {
            inequality.terms.iter().for_each(|&(neuron, factor)| slopes[neuron] += weight * factor);
            constant += weight * (inequality.constant - slack * self.relaxation.size(inequality));
        }
        for (layer, relaxed) in network.layers.iter().zip(&backward.layers).rev() {
            for neuron in &relaxed.neurons {
                let (number, slope) = (neuron.number, slopes[neuron.number]);
                let (line, multiple) = match self.places[number].map(|place| choices.relus[place]) {
                    Some(Choice { sign, parameter, .. }) if sign != 0.0 => {
                        (Line { slope: sign.max(0.0).into(), offset: 0.0 }, f64::from(sign * parameter))
                    }
                    Some(choice) if slope >= 0.0 => (Line { slope: choice.parameter.into(), offset: 0.0 }, 0.0),
                    _ => (if slope >= 0.0 { neuron.below } else { neuron.above }, 0.0),
                };
                let through = slope * line.slope - multiple;
                lines[number] = line;
                constant += slope * line.offset + (through * neuron.bias - through.abs() * neuron.error);
                match terms(layer, &relaxed.links, number) {
                    _ if through == 0.0 => {}
                    Terms::Row(first, weights) => add_scaled(&mut slopes[first..], through, weights),
                    Terms::Listed(terms) => {
                        terms.iter().for_each(|&(source, weight)| slopes[source] += through * weight)
                    }
                }
            }
        }
        let bound = Linear { slopes: slopes[..network.inputs].to_vec(), constant };
        let (least, corner) = (bound.least(region), bound.corner(region));
        // A slope that has overflowed says nothing.
        let sizes = bound.slopes.iter().zip(*region).map(|(slope, ends)| slope.abs() * magnitude(*ends));
        let least = if (constant.abs() + sizes.sum::<f64>()).is_finite() { least } else { f64::NEG_INFINITY };

        let (mut sums, mut values) = (vec![0.0; count], corner.clone());
        values.resize(count, 0.0);
        for (layer, relaxed) in network.layers.iter().zip(&backward.layers) {
            for &Neuron { number, bias, .. } in &relaxed.neurons {
                sums[number] = bias
                    + match terms(layer, &relaxed.links, number) {
                        Terms::Row(first, weights) => dot(weights, &values[first..]),
                        Terms::Listed(terms) => terms.iter().map(|(source, weight)| weight * values[*source]).sum(),
                    };
                values[number] = lines[number].slope * sums[number] + lines[number].offset;
            }
        }
        Solution { least, corner, slopes, sums, values }
    }
}

enum Terms<'a> {
    /// The weights of the neurons from this one on.
    Row(usize, &'a [f64]),
    Listed(&'a [(usize, f64)]),
}

fn terms<'a>(layer: &'a Layer, links: &'a Links, number: usize) -> Terms<'a> {
    let own = number - layer.neurons.start;
    match &layer.weights {
        Weights::Dense(dense) => Terms::Row(dense.span.start, dense.row(own)),
        _ => Terms::Listed(links.listed(layer, own)),
    }
}
