//! Bounds small networks by linear relaxation and input splitting.
//!
//! A [`Network`] is read off a model's stages. [`decide`] bounds it backward on a box of inputs, cuts off what
//! cannot give a forbidden output, and splits the rest. [`enclose`] gives ranges and rounding errors the same way.
//! All bounds hold for the model's own floats.

mod attack;
mod backward;
mod bounds;
mod branch;
mod build;
mod curve;
mod drift;
mod dual;
mod enclose;
mod ends;
mod extract;
mod form;
mod kernels;
mod linear;
mod network;
mod order;
mod region;
mod search;
mod split;
#[cfg(test)]
mod tests;

pub use enclose::{Aim, Enclosure, enclose};
pub use ends::Ends;
pub use extract::{Declined, Extracted, Source, extract};
pub use network::Network;
pub use region::samples;
pub use search::{Verdict, decide};
use tensorproof_ir::Deadline;
use tensorproof_ir::contract::Inequality;

/// No bounds are given for a run with a value above this.
const LARGEST: f64 = 1e100;

/// More than all operations on one bound lose by underflow in `float64`, even times [`LARGEST`].
const LOST: f64 = 1e-200;

/// What a box costs besides its multiplications.
const BOX_STEPS: u64 = 20_000;

/// Whether some input in the box meets every inequality of a forbidden conjunction.
pub struct Query<'a> {
    /// Finite ends for each input of the network.
    pub region: &'a [Ends],
    /// They name only outputs that the network has.
    pub forbidden: &'a [Vec<Inequality>],
}

pub struct Limits {
    /// The multiplications that are left.
    pub steps: u64,
    pub deadline: Deadline,
}

impl Limits {
    fn are_reached(&self) -> bool {
        self.steps == 0 || self.deadline.has_passed()
    }
}
