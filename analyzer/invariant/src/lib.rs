//! Finds and checks the invariants of Horn clauses.

mod solver;

pub use solver::{Answer, Solver, SolverError};
