//! The formulas that obligations are stated in: polynomials over exact numbers, uninterpreted functions,
//! quantifiers, and folds, which are the closed forms of loops.
//!
//! Terms are interned in a table of the current thread, so equal normal forms are equal handles, and a term
//! is always newer than its parts.

mod binder;
mod build;
pub mod float;
mod handle;
mod index;
mod number;
mod polynomial;
mod print;
mod term;

pub use handle::Term;
pub use index::for_indices;
pub use number::Number;
pub use polynomial::Polynomial;
pub use print::acsl;
pub use term::{Address, Domain, Node, Op, Sort, Symbol, TermMap, TermSet, count_terms, forget_terms};
