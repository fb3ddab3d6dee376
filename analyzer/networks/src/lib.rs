//! Bounds networks by linear relaxation, with branch and bound.
//!
//! A [`Network`] is read off a model's stages. [`decide`] bounds it backward on a box of inputs, and splits the box or
//! the signs of its ReLUs until no part can give a forbidden output. [`enclose`] gives ranges and rounding errors the
//! same way. All bounds hold for the model's own floats.

mod bound;
mod enclose;
mod extract;
mod lanes;
mod limits;
mod network;
mod region;
mod search;
#[cfg(test)]
mod tests;

pub use enclose::{Aim, Enclosure, enclose};
pub use extract::{Declined, Extracted, Source, extract};
pub use limits::Limits;
pub use network::Network;
pub use region::samples;
pub use search::{Standing, Verdict, decide};
pub use tensorproof_domains::linear::ends::Ends;
use tensorproof_ir::contract::Inequality;

/// What a box costs besides its multiplications.
const BOX_STEPS: u64 = 20_000;

/// Whether some input in the box meets every inequality of a forbidden conjunction.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// Finite ends for each input of the network.
    pub region: &'a [Ends],
    /// They name only outputs that the network has.
    pub forbidden: &'a [Vec<Inequality>],
}
