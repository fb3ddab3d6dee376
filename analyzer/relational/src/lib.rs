//! Properties of two runs, proved on stages for all sizes and values. Nothing here knows an operator's name.
//!
//! [`equivalence`] is about two models on one input, and [`dependence`] about one model on two inputs.
//! Both only prove: a witness is for the caller to find.

pub mod dependence;
pub mod equivalence;
mod indices;
mod scope;
mod staged;

pub use crate::staged::Staged;
