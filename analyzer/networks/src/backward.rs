//! Substitutes linear bounds backward through a network, for eight objectives at a time.
//!
//! Each neuron lies between two lines in its sum, and its sum is the exact one plus an error of bounded size.
//! Neurons that are zero on the whole box are left out of every product.

use std::{array, mem};

use crate::kernels::{self, LANES, Lanes, Neuron, TILE};
use crate::network::{Dense, Layer, Network, Weights};
use crate::{LARGEST, LOST, Limits};

/// The steps between two looks at the clock.
const STEPS_PER_LOOK: u64 = 1 << 24;

/// The first layers of a network, as lines on one box, and the objectives that are being bounded.
pub struct Backward<'a> {
    pub network: &'a Network,
    pub layers: Vec<Relaxed>,
    /// The objectives are at least the constants plus the slopes times the neurons' values.
    slopes: Vec<Lanes>,
    pub constants: Lanes,
    /// Whether each layer has slopes.
    reached: Vec<bool>,
    /// The slopes on the sums of one layer, and what they give its sources.
    through: Vec<Lanes>,
    products: Vec<[Lanes; TILE]>,
    pub steps: u64,
    looked: u64,
}

pub struct Relaxed {
    pub neurons: Vec<Neuron>,
    pub links: Links,
}

pub enum Links {
    /// The live sources, and for each tile of them one entry for each neuron.
    Tiles(Vec<usize>, Vec<[f64; TILE]>),
    /// The network's own rows.
    Rows,
    /// The terms of the plane that stands for each product.
    Planes(Vec<[(usize, f64); 2]>),
}

impl Links {
    /// The terms of a neuron that is not in a matrix.
    pub fn listed<'a>(&'a self, layer: &'a Layer, own: usize) -> &'a [(usize, f64)] {
        match (self, &layer.weights) {
            (Self::Planes(planes), _) => &planes[own],
            (_, Weights::Sparse(rows)) => &rows[own],
            _ => unreachable!("a matrix has tiles, and products have planes"),
        }
    }

    pub fn tiles(dense: &Dense, first: usize, neurons: &[Neuron], live: Vec<usize>) -> Self {
        let mut tiles = Vec::with_capacity(neurons.len() * live.len().div_ceil(TILE));
        for sources in live.chunks(TILE) {
            // The sums of the columns that fill up the last tile are dropped.
            let columns: [_; TILE] = array::from_fn(|place| dense.column(sources[place.min(sources.len() - 1)]));
            for neuron in neurons {
                let own = neuron.number - first;
                tiles.push([columns[0][own], columns[1][own], columns[2][own], columns[3][own]]);
            }
        }
        Self::Tiles(live, tiles)
    }
}

impl<'a> Backward<'a> {
    pub fn new(network: &'a Network) -> Self {
        Self {
            network,
            layers: Vec::with_capacity(network.layers.len()),
            slopes: vec![[0.0; LANES]; network.neurons()],
            constants: [0.0; LANES],
            reached: vec![false; network.layers.len()],
            through: Vec::new(),
            products: Vec::new(),
            steps: 0,
            looked: 0,
        }
    }

    /// Whether there are steps and time left.
    pub fn is_within(&mut self, limits: &Limits) -> bool {
        if self.steps >= self.looked + STEPS_PER_LOOK {
            if limits.deadline.has_passed() {
                return false;
            }
            self.looked = self.steps;
        }
        self.steps < limits.steps
    }

    /// Starts anew with objectives that are all zero.
    pub fn clear(&mut self) {
        self.slopes[..self.network.inputs].fill([0.0; LANES]);
        self.constants = [-LOST; LANES];
    }

    /// Adds a multiple of a neuron's value to an objective.
    pub fn add_value(&mut self, lane: usize, neuron: usize, factor: f64) {
        self.slopes[neuron][lane] += factor;
        self.network.layer_of(neuron).into_iter().for_each(|layer| self.reached[layer] = true);
    }

    /// Adds the weighted terms of a neuron of the next layer to neighbouring objectives, each with its sign.
    pub fn add_terms<const N: usize>(&mut self, lane: usize, own: usize, signs: [f64; N]) {
        let layer = &self.network.layers[self.layers.len()];
        layer.sources.iter().for_each(|source| self.reached[*source] = true);
        let add = |slope: &mut Lanes, weight: f64| {
            slope[lane..lane + N].iter_mut().zip(signs).for_each(|(slope, sign)| *slope += sign * weight);
        };
        match &layer.weights {
            Weights::Dense(dense) => {
                let pairs = self.slopes[dense.span.clone()].iter_mut().zip(dense.row(own));
                pairs.for_each(|(slope, weight)| add(slope, *weight));
            }
            Weights::Sparse(rows) => {
                rows[own].iter().for_each(|&(source, weight)| add(&mut self.slopes[source], weight))
            }
            Weights::Products(_) => self.constants[lane..lane + N].fill(f64::NEG_INFINITY),
        }
    }

    /// Leaves slopes on the inputs alone. `watch` sees each neuron with the slopes on its value.
    pub fn substitute(&mut self, mut watch: impl FnMut(&Neuron, &Lanes)) {
        for (position, Relaxed { neurons, links }) in self.layers.iter().enumerate().rev() {
            if !mem::take(&mut self.reached[position]) {
                continue;
            }
            let (layer, slopes, constants) = (&self.network.layers[position], &mut self.slopes, &mut self.constants);
            layer.sources.iter().for_each(|source| self.reached[*source] = true);
            neurons.iter().for_each(|neuron| watch(neuron, &slopes[neuron.number]));
            self.steps += (4 * LANES * neurons.len()) as u64;
            if let Links::Tiles(live, tiles) = links {
                if !neurons.is_empty() {
                    self.through.resize(neurons.len(), [0.0; LANES]);
                    self.products.resize(live.len().div_ceil(TILE), [[0.0; LANES]; TILE]);
                    kernels::pass_all(neurons, slopes, &mut self.through, constants);
                    kernels::multiply(tiles, &self.through, &mut self.products);
                    kernels::add_to(slopes, live, self.products.as_flattened());
                }
                self.steps += (tiles.len() * TILE * LANES) as u64;
                continue;
            }
            for neuron in neurons {
                // Most neurons of a convolution have no say in one output.
                if slopes[neuron.number].iter().fold(0, |bits, lane| bits | lane.to_bits()) == 0 {
                    continue;
                }
                let terms = links.listed(layer, neuron.number - layer.neurons.start);
                kernels::pass_on(neuron, terms, slopes, constants);
                self.steps += (2 * LANES * (terms.len() + 4)) as u64;
            }
        }
        self.steps += (4 * LANES * self.network.inputs) as u64;
        // A slope that has overflowed makes its constant infinite or NaN, and then the bound says nothing.
        let (inputs, mut sizes) = (&mut self.slopes[..self.network.inputs], self.constants.map(f64::abs));
        inputs.iter().for_each(|slope| sizes = array::from_fn(|lane| sizes[lane] + LARGEST * slope[lane].abs()));
        for lane in (0..LANES).filter(|lane| !sizes[*lane].is_finite()) {
            inputs.iter_mut().for_each(|slope| slope[lane] = 0.0);
            self.constants[lane] = f64::NEG_INFINITY;
        }
    }

    pub fn inputs(&self) -> &[Lanes] {
        &self.slopes[..self.network.inputs]
    }
}
