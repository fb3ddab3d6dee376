//! Symbolic integers: polynomials over symbols, floor divisions, minima and maxima.
//!
//! [`Size`] and [`Cond`] are syntax in a normal form, with structural `Eq` and `Hash`.
//! Questions about their meaning go to [`Facts`].

mod bounds;
mod cond;
mod divide;
mod evaluate;
mod facts;
mod periodic;
mod polynomial;
mod print;
mod rewrite;
mod symbol;

pub use bounds::{Bounds, ordered};
pub use cond::Cond;
pub use facts::Facts;
pub use polynomial::{Atom, Size, Term};
pub use symbol::Symbol;

#[cfg(test)]
mod tests;
