//! Decides properties of small networks by linear relaxation and input splitting.
//!
//! A [`Network`] is read off a model's stages. [`decide`] bounds it backward on a box of inputs, cuts off
//! what cannot give a forbidden output, and splits the rest. The bounds hold for the model's own floats.

mod attack;
mod bounds;
mod extract;
mod form;
mod linear;
mod network;
mod search;
mod split;
#[cfg(test)]
mod tests;

pub use attack::samples;
pub use extract::{Declined, extract};
pub use network::Network;
pub use search::{Limits, Query, Verdict, decide};

/// The least and the greatest value of one element.
pub type Ends = (f64, f64);
