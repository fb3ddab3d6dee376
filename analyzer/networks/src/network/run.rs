//! Runs of a network in `float64` without the model's rounding, and their gradients. They only guide searches.

use std::array;

use tensorproof_domains::linear::curve::Curve;

use super::{Activation, Block, Layer, Network, Rows, Weights, Workspace};
use crate::lanes::{LANES, Lanes, Tap, kernels, multiply};

/// The value of every neuron, at one point in each lane.
pub struct Runs<'a> {
    network: &'a Network,
    pub values: Vec<Lanes>,
}

impl<'a> Runs<'a> {
    pub fn new(network: &'a Network) -> Self {
        Self { network, values: vec![Lanes::ZERO; network.neurons()] }
    }

    /// At up to [`LANES`] points, of which there must be one. They are repeated to fill the lanes.
    pub fn at(network: &'a Network, points: &[Vec<f64>]) -> Self {
        let mut this = Self::new(network);
        for (input, lanes) in this.values[..network.inputs].iter_mut().enumerate() {
            *lanes = Lanes(array::from_fn(|lane| points[lane % points.len()][input]));
        }
        this.update();
        this
    }

    pub fn point(&self, lane: usize) -> Vec<f64> {
        self.values[..self.network.inputs].iter().map(|lanes| lanes[lane]).collect()
    }

    /// Computes all other neurons from the inputs.
    pub fn update(&mut self) {
        for Layer { neurons, weights, .. } in &self.network.layers {
            match weights {
                Weights::Block(block) => {
                    self.values[neurons.clone()].fill(Lanes::ZERO);
                    for (taps, filters) in block.all_positions(neurons.start) {
                        multiply(&block.by_filter, block.terms, &filters, taps, &mut self.values);
                    }
                }
                Weights::Rows(rows) => run_rows(rows, neurons.start, &mut self.values),
                Weights::Products(factors) => {
                    for (neuron, [a, b]) in neurons.clone().zip(factors) {
                        self.values[neuron] =
                            Lanes(array::from_fn(|lane| self.values[*a][lane] * self.values[*b][lane]));
                    }
                }
            }
        }
    }

    /// Carries the slopes in the workspace back to the inputs. A jump has no slope, so it is taken as a smooth rise,
    /// whose width is each lane's share of the usual size of its layer's arguments.
    pub fn pull_back(&self, slopes: &mut Workspace, softness: &Lanes) {
        for Layer { neurons, weights, .. } in self.network.layers.iter().rev() {
            slopes.touched.list(neurons.clone(), None, &mut slopes.members);
            let members = std::mem::take(&mut slopes.members);
            match weights {
                Weights::Block(block) => _ = block.pull_back(neurons.start, &members, &block.taps, slopes),
                Weights::Rows(rows) => match rows.activation {
                    Activation::Curve(curve) => {
                        self.pull_curves(rows, curve, neurons.start, &members, slopes, softness)
                    }
                    _ => pull_rows(rows, neurons.start, &members, &self.values, slopes),
                },
                Weights::Products(factors) => {
                    for neuron in members.iter().map(|neuron| *neuron as usize) {
                        let ([a, b], of_product) = (factors[neuron - neurons.start], slopes.lanes[neuron]);
                        for (source, other) in [(a, b), (b, a)] {
                            slopes.add_scaled(
                                source,
                                1.0,
                                &Lanes(array::from_fn(|lane| of_product[lane] * self.values[other][lane])),
                            );
                        }
                    }
                }
            }
            slopes.members = members;
        }
    }

    fn pull_curves(
        &self,
        rows: &Rows,
        curve: Curve,
        first: usize,
        members: &[u32],
        slopes: &mut Workspace,
        softness: &Lanes,
    ) {
        let sources =
            || members.iter().filter_map(|member| Some((*member as usize, rows.copied(*member as usize - first)?)));
        let usual =
            sources().map(|(_, source)| self.values[source].size()).sum::<f64>() / (LANES * members.len()) as f64;
        for (neuron, source) in sources() {
            let (of_neuron, at) = (slopes.lanes[neuron], &self.values[source]);
            let slope = |lane: usize| of_neuron[lane] * curve.smoothed_slope_at(at[lane], softness[lane] * usual);
            slopes.add_scaled(source, 1.0, &Lanes(array::from_fn(slope)));
        }
    }
}

impl Block {
    fn all_positions(&self, first: usize) -> impl Iterator<Item = (&[Tap], Vec<Tap>)> {
        self.taps.iter().enumerate().map(move |(position, taps)| {
            let start = (first + position * self.filters) as u32;
            (taps, (0..self.filters as u32).map(|index| Tap { index, neuron: start + index }).collect())
        })
    }

    /// Carries the slopes of the listed neurons to the sources that `taps` has, and gives the multiplications.
    pub fn pull_back(&self, first: usize, listed: &[u32], taps: &super::Lists<Tap>, slopes: &mut Workspace) -> usize {
        let (Workspace { lanes, touched, taps: room, .. }, mut products) = (slopes, 0);
        self.positions(first, listed, room, |position, filters| {
            let taps = taps.get(position);
            multiply(&self.by_term, self.filters, taps, filters, lanes);
            taps.iter().for_each(|tap| touched.insert(tap.neuron as usize));
            products += taps.len() * (filters.len() + 2);
        });
        products
    }
}

kernels! {
    fn run_rows(rows: &Rows, first: usize, values: &mut [Lanes]) {
        for (row, bias) in rows.bias.iter().enumerate() {
            let mut sum = Lanes::splat(*bias);
            for &(source, weight) in rows.terms.get(row) {
                sum.add_scaled(weight, &values[source]);
            }
            match rows.activation {
                Activation::Identity => {}
                Activation::Relu => (0..LANES).for_each(|lane| sum[lane] = if sum[lane] > 0.0 { sum[lane] } else { 0.0 }),
                Activation::Curve(curve) => (0..LANES).for_each(|lane| sum[lane] = curve.at(sum[lane])),
            }
            values[first + row] = sum;
        }
    }

    fn pull_rows(rows: &Rows, first: usize, members: &[u32], values: &[Lanes], slopes: &mut Workspace) {
        for neuron in members.iter().map(|neuron| *neuron as usize) {
            let (mut slope, value) = (slopes.lanes[neuron], values[neuron]);
            if rows.activation == Activation::Relu {
                for lane in 0..LANES {
                    slope[lane] = if value[lane] > 0.0 { slope[lane] } else { 0.0 };
                }
                if slope == Lanes::ZERO {
                    continue;
                }
            }
            for &(source, weight) in rows.terms.get(neuron - first) {
                slopes.add_scaled(source, weight, &slope);
            }
        }
    }
}
