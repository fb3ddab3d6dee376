//! The range of every tensor, derived from its stage, and the obligations that follow from ranges.
//!
//! A tensor's value is a table of ranges over the fixed-size axes on which it varies. An integer
//! tensor also has bounds over the dims. Nothing here knows an operator's name.

mod balls;
mod cache;
mod cellwise;
mod constants;
mod derive;
mod ellipsoids;
mod evaluate;
mod finite;
mod integers;
mod kink;
mod narrow;
pub mod primitive;
mod quantised;
mod relations;
mod rewrites;
mod rounding;
mod syntax;
#[cfg(test)]
mod tests;
mod weights;

use std::sync::OnceLock;

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_domains::size::{Bounds, Cond, Size};
use tensorproof_ir::contract::Contract;
use tensorproof_ir::stage::{Plan, TensorId};
use tensorproof_ir::{Array, Rule, Scalar};

pub use crate::cache::TableCache;
pub use crate::rounding::Rounding;

/// What is known of the values of a plan's tensors.
#[derive(Clone)]
pub struct Values {
    contract: Contract,
    cache: TableCache,
    /// One for each step.
    entries: Vec<Entry>,
}

/// An obligation of one step or node.
#[derive(Clone, Debug)]
pub struct Check {
    pub rule: Rule,
    /// A sufficient condition over dims: true when proved, false when none is known.
    pub safe: Cond,
    /// Empty when it is proved.
    pub message: String,
    /// The tensor whose values may break it.
    pub operand: Option<TensorId>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Hull {
    /// Holds every element that is not NaN. `None` if there is none, or the type has no order.
    pub range: Option<(Scalar, Scalar)>,
    pub may_be_nan: bool,
}

#[derive(Clone)]
struct Entry {
    content: Content,
    hull: OnceLock<FloatRange>,
    /// For an integer tensor, where they say more than the table.
    bounds: Option<Bounds>,
    /// Whether every run gives it the same elements, whatever its shape.
    constant: bool,
    /// Whether its range was given from outside, so that its definition says nothing of it.
    overridden: bool,
    links: relations::Links,
    affine: Option<rewrites::Affine>,
    distinct: Option<Distinct>,
    /// The mask at whose elements that are not zero its columns point.
    positions_in: Option<TensorId>,
    /// The steps that it reads, and those that read it.
    operands: Vec<TensorId>,
    readers: Vec<TensorId>,
}

#[derive(Clone, Copy)]
struct Distinct {
    along: usize,
    across: Option<usize>,
}

#[derive(Clone)]
enum Content {
    Table(Table),
    /// Weights, which are read where they are used.
    Stored(Array),
    /// A rearrangement of that tensor's weights. Its definition is inlined where it is used.
    View {
        of: TensorId,
        depth: usize,
    },
}

impl Values {
    pub fn new(contract: &Contract, cache: &TableCache) -> Self {
        Self { contract: contract.clone(), cache: cache.clone(), entries: Vec::new() }
    }

    pub fn hull(&self, plan: &Plan, id: TensorId) -> Hull {
        let (range, dtype) = (self.range(id), plan[id].tensor.dtype);
        let ends = match dtype.limits() {
            Some(limits) => {
                let mut integers = range.integers().meet(&limits);
                if let Some(Bounds { low, high }) = &self.entries[id.0].bounds {
                    integers =
                        integers.meet(&tensorproof_domains::Interval::between(low.as_constant(), high.as_constant()));
                }
                integers.low().zip(integers.high()).map(|(low, high)| (Scalar::Int(low), Scalar::Int(high)))
            }
            // Adding zero gives each zero one sign.
            None => dtype.is_float().then(|| (Scalar::Float(range.low() + 0.0), Scalar::Float(range.high() + 0.0))),
        };
        Hull { range: ends.filter(|(low, high)| low <= high), may_be_nan: range.nan && dtype.limits().is_none() }
    }

    /// The least and the greatest value that an element of an integer or `bool` tensor may have.
    pub fn size_bounds(&self, plan: &Plan, id: TensorId) -> (Size, Size) {
        let numeric = || integers::limits::of_range(self.range(id), plan[id].tensor.dtype);
        let Bounds { low, high } = self.entries[id.0].bounds.clone().unwrap_or_else(numeric);
        (low, high)
    }

    /// Whether every run gives the tensor the same elements.
    pub fn is_fixed(&self, id: TensorId) -> bool {
        self.entries[id.0].constant
    }

    /// Replaces what was derived for a step.
    pub fn set(&mut self, id: TensorId, range: FloatRange) {
        let Entry { operands, readers, .. } = self.entries[id.0].clone();
        let content = Content::Table(Table::uniform(range));
        self.entries[id.0] = Entry { overridden: true, operands, readers, ..Entry::new(content) };
    }

    /// Notes that a tensor of natural numbers has no two equal entries along an axis. An entry is one
    /// element or, with `across`, the tuple along that other axis.
    pub fn set_distinct(&mut self, id: TensorId, along: usize, across: Option<usize>) {
        self.entries[id.0].distinct = Some(Distinct { along, across });
    }

    /// Notes that each column of a matrix holds the coordinates of an element of the mask that is not zero.
    pub fn set_positions_in(&mut self, id: TensorId, mask: TensorId) {
        self.entries[id.0].positions_in = Some(mask);
    }

    /// Forgets all but the first steps.
    pub fn truncate(&mut self, steps: usize) {
        for entry in self.entries.split_off(steps.min(self.entries.len())) {
            for operand in entry.operands.iter().filter(|operand| operand.0 < steps) {
                self.entries[operand.0].readers.retain(|reader| reader.0 < steps);
            }
        }
    }

    /// Holds every element of the tensor. Integers are held as real numbers.
    pub fn range(&self, id: TensorId) -> FloatRange {
        let entry = &self.entries[id.0];
        if let Some(hull) = entry.hull.get() {
            return *hull;
        }
        // Computed outside the cell, since a thread that waits for rayon may be handed this same job.
        let hull = match &entry.content {
            Content::Table(table) => table.hull(),
            Content::Stored(array) => self.cache.hull(array),
            Content::View { of, .. } => self.range(*of),
        };
        *entry.hull.get_or_init(|| hull)
    }
}

impl Entry {
    fn new(content: Content) -> Self {
        let links = relations::Links::default();
        Self {
            content,
            hull: OnceLock::new(),
            bounds: None,
            constant: false,
            overridden: false,
            links,
            affine: None,
            distinct: None,
            positions_in: None,
            operands: Vec::new(),
            readers: Vec::new(),
        }
    }
}

impl Check {
    fn new(rule: Rule, safe: Cond, operand: Option<TensorId>, message: impl FnOnce() -> String) -> Self {
        Self { rule, message: if safe == Cond::TRUE { String::new() } else { message() }, safe, operand }
    }
}
