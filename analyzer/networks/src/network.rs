//! Layers of neurons, each a function of a weighted sum of earlier ones.

use std::ops::Range;

use crate::Ends;
use crate::curve::Curve;
use crate::form::Rounding;
use crate::kernels::add_scaled;

/// Neurons are numbered from the inputs on, layer after layer. A layer may read any before it.
pub struct Network {
    pub(crate) inputs: usize,
    pub(crate) layers: Vec<Layer>,
    /// The neuron of each output.
    pub(crate) outputs: Vec<usize>,
    /// For each neuron, ends that its value is known to keep.
    pub(crate) priors: Vec<Ends>,
    /// The share of a neuron's mass that covers this crate's own `float64` arithmetic.
    pub(crate) slack: f64,
}

pub(crate) struct Layer {
    pub neurons: Range<usize>,
    /// The layers that it reads.
    pub sources: Vec<usize>,
    pub weights: Weights,
    pub bias: Vec<f64>,
    pub rounding: Vec<Rounding>,
    pub activation: Activation,
    /// Whether a product reads it, whose bounds rest on its ends.
    pub is_factor: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activation {
    Identity,
    Relu,
    Curve(Curve),
}

pub(crate) enum Weights {
    Dense(Dense),
    /// The terms of each neuron.
    Sparse(Vec<Vec<(usize, f64)>>),
    /// In place of a sum, each neuron has the exact product of two others.
    Products(Vec<[usize; 2]>),
}

pub(crate) struct Dense {
    /// The neurons that it reads.
    pub span: Range<usize>,
    width: usize,
    rows: Vec<f64>,
    columns: Vec<f64>,
}

impl Dense {
    /// No neuron may have two terms of one source.
    pub fn new(span: Range<usize>, terms: &[Vec<(usize, f64)>]) -> Self {
        let width = terms.len();
        let (mut rows, mut columns) = (vec![0.0; span.len() * width], vec![0.0; span.len() * width]);
        for (own, terms) in terms.iter().enumerate() {
            for &(source, weight) in terms {
                rows[own * span.len() + source - span.start] = weight;
                columns[(source - span.start) * width + own] = weight;
            }
        }
        Self { span, width, rows, columns }
    }

    pub fn row(&self, own: usize) -> &[f64] {
        &self.rows[own * self.span.len()..][..self.span.len()]
    }

    pub fn column(&self, source: usize) -> &[f64] {
        &self.columns[(source - self.span.start) * self.width..][..self.width]
    }
}

/// The sums and the values of all neurons at one point, without the model's rounding.
pub(crate) struct Run {
    sums: Vec<f64>,
    pub values: Vec<f64>,
}

impl Network {
    pub(crate) fn neurons(&self) -> usize {
        self.priors.len()
    }

    pub(crate) fn weights(&self) -> usize {
        let count = |layer: &Layer| match &layer.weights {
            Weights::Dense(dense) => dense.rows.len(),
            Weights::Sparse(rows) => rows.iter().map(Vec::len).sum(),
            Weights::Products(factors) => 2 * factors.len(),
        };
        self.layers.iter().map(count).sum()
    }

    /// The position of its layer, unless it is an input.
    pub(crate) fn layer_of(&self, neuron: usize) -> Option<usize> {
        (neuron >= self.inputs).then(|| self.layers.partition_point(|layer| layer.neurons.end <= neuron))
    }

    pub(crate) fn run(&self, point: &[f64]) -> Run {
        let (mut sums, mut values) = (Vec::with_capacity(self.neurons()), Vec::with_capacity(self.neurons()));
        sums.extend_from_slice(point);
        values.extend_from_slice(point);
        for layer in &self.layers {
            sums.extend_from_slice(&layer.bias);
            let own = &mut sums[layer.neurons.start..];
            match &layer.weights {
                Weights::Dense(dense) => {
                    for source in dense.span.clone().filter(|source| values[*source] != 0.0) {
                        add_scaled(own, values[source], dense.column(source));
                    }
                }
                Weights::Sparse(rows) => {
                    for (sum, row) in own.iter_mut().zip(rows) {
                        *sum += row.iter().map(|(source, weight)| weight * values[*source]).sum::<f64>();
                    }
                }
                Weights::Products(factors) => {
                    own.iter_mut().zip(factors).for_each(|(sum, [a, b])| *sum = values[*a] * values[*b]);
                }
            }
            match layer.activation {
                Activation::Identity => values.extend_from_slice(own),
                Activation::Relu => values.extend(own.iter().map(|sum| sum.max(0.0))),
                Activation::Curve(curve) => values.extend(own.iter().map(|sum| curve.at(*sum))),
            }
        }
        Run { sums, values }
    }

    /// The gradient of a weighted sum of neurons.
    pub(crate) fn gradient(&self, run: &Run, terms: &[(usize, f64)]) -> Vec<f64> {
        let mut slopes = vec![0.0; self.neurons()];
        terms.iter().for_each(|&(neuron, weight)| slopes[neuron] += weight);
        for layer in self.layers.iter().rev() {
            for (own, neuron) in layer.neurons.clone().enumerate() {
                let slope = match layer.activation {
                    Activation::Relu if run.sums[neuron] <= 0.0 => continue,
                    _ if slopes[neuron] == 0.0 => continue,
                    Activation::Curve(curve) => slopes[neuron] * curve.slope_at(run.sums[neuron]),
                    _ => slopes[neuron],
                };
                match &layer.weights {
                    Weights::Dense(dense) => add_scaled(&mut slopes[dense.span.clone()], slope, dense.row(own)),
                    Weights::Sparse(rows) => {
                        rows[own].iter().for_each(|&(source, weight)| slopes[source] += slope * weight);
                    }
                    Weights::Products(factors) => {
                        let [a, b] = factors[own];
                        slopes[a] += slope * run.values[b];
                        slopes[b] += slope * run.values[a];
                    }
                }
            }
        }
        slopes.truncate(self.inputs);
        slopes
    }
}
