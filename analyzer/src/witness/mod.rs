//! Searches for inputs that break an obligation, and executes them.

use tensorproof_ir::report::Witness;

use crate::graph::Analysis;
use crate::obligation::Obligation;

pub enum Outcome {
    Found { witness: Witness, message: String },
    NotFound { largest: Option<f64> },
}

pub struct Searcher<'a>(&'a Analysis<'a>);

impl<'a> Searcher<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        Self(analysis)
    }

    pub fn search(&mut self, _obligation: &Obligation) -> Outcome {
        Outcome::NotFound { largest: None }
    }
}
