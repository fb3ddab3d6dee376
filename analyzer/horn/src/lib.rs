//! Finds and checks the invariants of Horn clauses.
//!
//! The searches may guess. An answer is given only after `check` has confirmed it on the clauses as written.

mod bounded;
mod check;
mod fixpoint;
mod learn;
mod polynomial;
mod report;
mod rules;
mod sample;
mod search;
mod solver;
mod spacer;
mod train;
mod unroll;

pub use report::report;
pub use search::solve;
pub use solver::{Solver, SolverError};
use tensorproof_horn_ir::{Term, Value};
use tensorproof_ir::Deadline;
pub use train::train;

#[derive(Clone, Debug)]
pub struct Options {
    pub deadline: Deadline,
    /// Whether the trained model orders the learner's candidates. Without it, shorter ones go first.
    pub ranking: bool,
    /// Whether Spacer is asked about clauses with arrays when all else has failed.
    pub spacer: bool,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// For each predicate, a formula over its `Predicate::variables`. Together they make every clause true
    /// but the queries that are not proved.
    pub invariants: Vec<Term>,
    /// Each clause without a head, by its position.
    pub queries: Vec<(usize, Outcome)>,
    /// Whether the invariants are Spacer's.
    pub used_spacer: bool,
    /// Whether the deadline cut the search short.
    pub timed_out: bool,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Proved,
    Violated(Trace),
    Unknown,
}

/// Each step's premises are derived by earlier steps, and the last step is a query.
#[derive(Clone, Debug)]
pub struct Trace {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub clause: usize,
    /// One for each variable of the clause.
    pub values: Vec<Value>,
}

impl Default for Options {
    fn default() -> Self {
        Self { deadline: Deadline::default(), ranking: true, spacer: true }
    }
}
