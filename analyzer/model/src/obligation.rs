//! An obligation that the analysis could not prove.

use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::report::Witness;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Place, Rule, Scalar};

#[derive(Clone, Debug)]
pub struct Obligation {
    pub rule: Rule,
    /// A position in the plan's nodes. A promise on an input or on memory has none.
    pub node: Option<usize>,
    pub message: String,
    /// Over dims and data-dependent sizes, it suffices for the obligation. `FALSE` where nothing is known to.
    pub safe: Cond,
    /// Whether `safe` is also necessary, so that every run that gets here without it fails.
    pub exact: bool,
    /// For a promise on memory: every run with such sizes that gets to the node breaks it.
    pub broken: Cond,
    /// What holds in the runs that get here.
    pub facts: Facts,
    /// The stage at fault, or the tensor of a promise.
    pub tensor: Option<TensorId>,
    /// The index, divisor or other operand whose values are the trouble.
    pub operand: Option<TensorId>,
    /// Where the contract makes the promise.
    pub promise: Option<Place>,
    /// The promise, where linear relaxation may decide it.
    pub claim: Option<Claim>,
    /// A confirmed witness that is known before the search, and what went wrong in its run.
    pub refuted: Option<(Witness, String)>,
}

#[derive(Clone, Debug)]
pub enum Claim {
    Range(String, (Scalar, Scalar)),
    /// A position in the contract's properties.
    Property(usize),
}

impl Obligation {
    pub fn new(rule: Rule, node: Option<usize>, message: String, facts: &Facts) -> Self {
        let (safe, facts) = (Cond::FALSE, facts.clone());
        Self {
            rule,
            node,
            message,
            safe,
            exact: false,
            broken: Cond::FALSE,
            facts,
            tensor: None,
            operand: None,
            promise: None,
            claim: None,
            refuted: None,
        }
    }
}
