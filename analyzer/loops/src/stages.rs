//! A model's stages, with what code for them needs besides their loop nests.

use std::collections::BTreeMap;

use tensorproof_domains::size::{Facts, Symbol};
use tensorproof_ir::stage::{Plan, TensorId};

pub struct Stages {
    pub plan: Plan,
    /// What the contract says of the dims.
    pub entry: Facts,
    /// What holds in the runs that pass every node, of the sizes that depend on data too.
    pub passed: Facts,
    /// How to find the sizes that depend on data. Some have no entry.
    pub measures: BTreeMap<Symbol, Measure>,
    /// How to find the tensors that their stages only bound. Some have no entry.
    pub searches: BTreeMap<TensorId, Search>,
}

#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub of: TensorId,
    /// The size is the element at this flat position, or else the number of elements that are not zero.
    pub element: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Search {
    /// A column of coordinates for each element that is not zero, in row-major order.
    NonZero { of: TensorId },
    /// The positions of the largest or smallest elements along the axis, best first. NaN is above every number, and
    /// of equal elements the earlier wins.
    Best { of: TensorId, axis: usize, largest: bool },
}

impl Search {
    pub fn of(self) -> TensorId {
        let (Self::NonZero { of } | Self::Best { of, .. }) = self;
        of
    }
}
