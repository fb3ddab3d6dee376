//! Linear bounds: affine forms that account for a model's rounding, lines on either side of a curve, and bounds on a box.
//!
//! None of these is ever joined, so they are no [`Lattice`](crate::Lattice): the law that each keeps is containment.
//! Their own arithmetic is in `f64` and to nearest. Whoever sums them adds a share of the terms' sizes that covers it.

pub mod bound;
pub mod curve;
pub mod ends;
pub mod form;
#[cfg(test)]
mod tests;

/// No bounds are given for a run with a value above this.
pub const LARGEST: f64 = 1e100;

/// More than all operations on one bound lose by underflow in `f64`, even times [`LARGEST`].
pub const LOST: f64 = 1e-200;
