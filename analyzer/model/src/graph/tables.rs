//! What the walk remembers of small tensors' elements, and of the symbols that it has made for data.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::Array;
use tensorproof_ir::stage::{Expr, TensorId};

use super::element::Element;

#[derive(Default)]
pub struct Contents {
    pub elements: Vec<Option<Arc<[Element]>>>,
    /// Tensors that got their elements after they were defined, under facts that may hold only in a branch.
    pub late: Vec<TensorId>,
    pub folded: FxHashMap<TensorId, Option<Array>>,
}

impl Contents {
    pub fn late_count(&self) -> usize {
        self.late.len()
    }

    pub fn truncate(&mut self, steps: usize) {
        self.elements.truncate(steps);
        self.late.retain(|id| id.0 < steps);
        self.folded.retain(|id, _| id.0 < steps);
    }

    pub fn of(&self, id: TensorId) -> Option<&Arc<[Element]>> {
        self.elements.get(id.0)?.as_ref()
    }

    pub fn fractions(&self, id: TensorId) -> Option<Vec<(Size, Size)>> {
        self.of(id)?.iter().map(|element| element.dyadic().map(|(numerator, by)| (numerator, by.into()))).collect()
    }
}

#[derive(Default)]
pub struct Symbols {
    pub by_meaning: FxHashMap<(String, Vec<TensorId>), Symbol>,
    /// The first stage of the outermost loop body that is running with a symbolic trip.
    pub loop_start: usize,
    /// The elements that got symbols in this branch or trip, or before it, each as its symbol and its load.
    pub elements: Vec<(Size, Expr)>,
    /// The next suffix to try for each stem.
    pub suffixes: FxHashMap<String, usize>,
}
