//! Branches, loops, sequences and optionals.

pub mod container;
pub mod flow;
