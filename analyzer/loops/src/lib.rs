//! The loop nests of layers and the memory that they work in.
//!
//! A stage is lowered to a [`nest::Nest`], whose integer skeleton is a loop program, whose invariants
//! [`fixpoint`] infers. [`prove_layers`] does this for a whole model. [`arena`] places the buffers.

pub mod arena;
pub mod fixpoint;
mod layers;
pub mod nest;
pub mod stages;

pub use layers::{Check, LayerJob, LayerProof, ProofCache, prove_layers};
