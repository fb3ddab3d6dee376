//! Finds and checks the invariants of Horn clauses.
//!
//! The searches may guess. An answer is given only after `check` has confirmed it on the clauses as written.

mod bounded;
mod check;
mod conjecture;
mod data;
mod fixpoint;
mod implicant;
mod learn;
mod pdr;
mod polynomial;
mod portfolio;
mod report;
mod rules;
mod sample;
mod search;
mod spacer;
mod train;
mod unroll;

use std::collections::BTreeSet;

pub use report::report;
pub use search::solve;
use tensorproof_horn_ir::{Term, Value};
use tensorproof_limits::Deadline;
pub use tensorproof_solver::{Solver, SolverError};
pub use train::train;

#[derive(Clone, Debug)]
pub struct Options {
    pub deadline: Deadline,
    /// Whether the trained model orders the learner's candidates. Without it, shorter ones go first.
    pub ranking: bool,
    /// Whether Spacer is a member of the portfolio that `report` runs.
    pub spacer: bool,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// For each predicate, a formula over its `Predicate::variables`. Together they make every clause true
    /// but the queries that are not proved. One may call predicates that come before it in `order`, and folds of data.
    pub invariants: Vec<Term>,
    order: Vec<usize>,
    /// Each clause without a head, by its position.
    pub queries: Vec<(usize, Outcome)>,
    /// The searches that decided a query.
    finders: BTreeSet<Finder>,
    spacer_calls: usize,
    /// Whether the deadline cut the search short.
    pub timed_out: bool,
}

/// A member of the portfolio.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Finder {
    Simplification,
    Domains,
    Runs,
    Learner,
    Conjectures,
    Unrolling,
    Frames,
    Spacer,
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
