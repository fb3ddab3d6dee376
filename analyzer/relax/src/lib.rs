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
mod extract;
mod form;
mod kernels;
mod linear;
mod network;
mod order;
mod search;
mod split;
#[cfg(test)]
mod tests;

pub use attack::samples;
pub use enclose::{Aim, Enclosure, enclose};
pub use extract::{Declined, Extracted, Source, extract};
pub use network::Network;
pub use search::{Query, Verdict, decide};
use tensorproof_ir::Deadline;

/// The least and the greatest value of one element.
pub type Ends = (f64, f64);

const UNBOUNDED: Ends = (f64::NEG_INFINITY, f64::INFINITY);

/// No bounds are given for a run with a value above this.
const LARGEST: f64 = 1e100;

/// More than all operations on one bound lose by underflow in `float64`, even times [`LARGEST`].
const LOST: f64 = 1e-200;

/// What a box costs besides its multiplications.
const BOX_STEPS: u64 = 20_000;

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

fn magnitude((low, high): Ends) -> f64 {
    high.max(-low)
}

fn meet(a: Ends, b: Ends) -> Ends {
    (a.0.max(b.0), a.1.min(b.1))
}

fn join(a: Ends, b: Ends) -> Ends {
    (a.0.min(b.0), a.1.max(b.1))
}
