//! Layers of neurons, each a function of a weighted sum of earlier ones.

pub mod build;
pub mod run;
mod twins;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use tensorproof_domains::linear::curve::Curve;
use tensorproof_domains::linear::form::Rounding;

use crate::Ends;
use crate::lanes::{Bits, LANES, Lanes, Tap, kernels};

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
    pub(crate) has_twins: bool,
    /// The multiplications of one run, with a few more for each neuron.
    pub(crate) cost: u64,
    /// Those that no thread is using.
    idle: Mutex<Vec<Workspace>>,
}

pub(crate) struct Layer {
    pub neurons: Range<usize>,
    pub weights: Weights,
    /// Whether a product reads it, whose bounds rest on its ends.
    pub is_factor: bool,
    /// Neurons that compute the same real function as one of an earlier layer, each with the first such.
    pub twins: Vec<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activation {
    Identity,
    Relu,
    Curve(Curve),
}

pub(crate) enum Weights {
    /// Exact sums. The neurons that read them answer for the model's rounding.
    Block(Block),
    Rows(Rows),
    /// Each neuron is the exact product of two others.
    Products(Vec<[usize; 2]>),
}

/// One matrix that is applied at many positions, as in a convolution or a product of matrices.
/// Its neurons are those of each filter at the first position, then at the second, and so on.
pub(crate) struct Block {
    pub filters: usize,
    pub terms: usize,
    /// The matrix with a row for each filter, and its transpose, which [`Self::PADDING`] zeros follow.
    pub by_filter: Vec<f64>,
    pub by_term: Vec<f64>,
    /// For each position, the terms that it has and the neurons that they read.
    pub taps: Lists<Tap>,
}

/// Neurons with a few terms each.
pub(crate) struct Rows {
    pub terms: Lists<(usize, f64)>,
    pub bias: Vec<f64>,
    pub rounding: Vec<Rounding>,
    pub activation: Activation,
}

/// Many short lists in one allocation.
#[derive(Clone)]
pub(crate) struct Lists<T> {
    items: Vec<T>,
    starts: Vec<usize>,
}

/// Lanes for each neuron. All but those of the touched neurons are zero.
pub(crate) struct Workspace {
    pub lanes: Vec<Lanes>,
    pub touched: Bits,
    /// Room for the touched neurons of one layer, and for the taps of one position.
    pub members: Vec<u32>,
    pub taps: Vec<Tap>,
}

impl Network {
    pub(crate) fn neurons(&self) -> usize {
        self.priors.len()
    }

    /// The steps of one pass over all lanes.
    pub(crate) fn pass_steps(&self) -> u64 {
        self.cost * LANES as u64
    }

    pub(crate) fn layer_of(&self, neuron: usize) -> Option<&Layer> {
        (neuron >= self.inputs).then(|| &self.layers[self.layers.partition_point(|layer| layer.neurons.end <= neuron)])
    }

    /// Lends a workspace in any state. They are kept, since a large one costs more to make than to use.
    pub(crate) fn with_workspace<T>(&self, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle().pop();
        let mut workspace = kept.unwrap_or_else(|| Workspace {
            lanes: vec![Lanes::ZERO; self.neurons()],
            touched: Bits::new(self.neurons()),
            members: Vec::new(),
            taps: Vec::new(),
        });
        let result = work(&mut workspace);
        idle().push(workspace);
        result
    }
}

impl Workspace {
    pub fn clear(&mut self) {
        zero(&self.touched, &mut self.lanes);
        self.touched.clear();
    }

    pub fn add(&mut self, neuron: usize, lane: usize, amount: f64) {
        self.lanes[neuron][lane] += amount;
        self.touched.insert(neuron);
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, neuron: usize, factor: f64, lanes: &Lanes) {
        self.lanes[neuron].add_scaled(factor, lanes);
        self.touched.insert(neuron);
    }
}

kernels! {
    fn zero(members: &Bits, lanes: &mut [Lanes]) {
        members.visit(0..lanes.len(), None, |neuron| lanes[neuron] = Lanes::ZERO);
    }
}

impl Block {
    /// So that any eight weights can be read as one vector.
    pub const PADDING: usize = 7;

    /// Visits each position that has some of the listed neurons, with their filters. The first neuron is given.
    pub fn positions(
        &self,
        first: usize,
        listed: &[u32],
        filters: &mut Vec<Tap>,
        mut visit: impl FnMut(usize, &[Tap]),
    ) {
        let mut rest = listed;
        while let Some(next) = rest.first() {
            let position = (*next as usize - first) / self.filters;
            let start = (first + position * self.filters) as u32;
            let at_position = rest.iter().take_while(|neuron| **neuron < start + self.filters as u32);
            filters.clear();
            filters.extend(at_position.map(|&neuron| Tap { index: neuron - start, neuron }));
            rest = &rest[filters.len()..];
            visit(position, filters);
        }
    }
}

impl Layer {
    pub fn rows(&self) -> Option<&Rows> {
        if let Weights::Rows(rows) = &self.weights { Some(rows) } else { None }
    }
}

impl Rows {
    /// The source of a neuron whose terms are that one alone. A curve's sum is nothing else.
    pub fn copied(&self, row: usize) -> Option<usize> {
        if let [(source, 1.0)] = self.terms.get(row) { Some(*source) } else { None }
    }
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { items: Vec::new(), starts: vec![0] }
    }
}

impl<T: Copy> Lists<T> {
    /// The same lists, with only the items that pass.
    pub fn filtered(&self, passes: impl Fn(&T) -> bool) -> Self {
        let (mut items, mut starts, mut count) = (self.items.clone(), self.starts.clone(), 0);
        for (list, end) in self.iter().zip(&mut starts[1..]) {
            // Without a branch, since which items pass cannot be predicted.
            for item in list {
                items[count] = *item;
                count += usize::from(passes(item));
            }
            *end = count;
        }
        items.truncate(count);
        Self { items, starts }
    }
}

impl<T> Lists<T> {
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.starts.push(self.items.len());
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> &[T] {
        &self.items[self.starts[at]..self.starts[at + 1]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        self.starts.windows(2).map(|ends| &self.items[ends[0]..ends[1]])
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}
