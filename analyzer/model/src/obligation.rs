//! What the ledger holds of a model's obligation while it is open.

use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::contract::Dependence;
use tensorproof_ir::report::Witness;
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Place, Rule, Scalar};

pub type Ledger = tensorproof_ledger::Ledger<Obligation>;
pub type Judgement = tensorproof_ledger::Judgement<Obligation>;

#[derive(Clone, Debug)]
pub struct Obligation {
    pub rule: Rule,
    /// A position in the plan's nodes. A promise on an input or on memory has none.
    pub node: Option<usize>,
    /// What may go wrong, for as long as it is open.
    pub message: String,
    /// Over dims and data-dependent sizes, it suffices for the obligation. `FALSE` where nothing is known to.
    pub safe: Cond,
    /// Whether `safe` is also necessary, so that every run that gets here without it fails.
    pub exact: bool,
    /// Whether it is only that a declaration is true, so that the runs that break it go on.
    pub is_declared: bool,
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
    /// Without one, only a proof of `safe` closes it.
    pub claim: Option<Claim>,
    /// A confirmed witness that is known before the search, and what went wrong in its run.
    pub refuted: Option<(Witness, String)>,
}

/// What exactly is to be shown. A pass judges only the claims that it knows.
#[derive(Clone, PartialEq, Debug)]
pub enum Claim {
    /// The lookups and the integer arithmetic of the stage keep the rule.
    Integers,
    /// The node makes no NaN or infinity of its own.
    Finite,
    /// The tensor of this name stays in the range.
    Range(String, (Scalar, Scalar)),
    /// The output is a valid value of the input that takes it on the next step.
    Feeds { output: String, input: String },
    /// The tensor of this name holds no NaN, though an input may.
    NoNan(String),
    /// The tensor of this name is this near to the real-number result.
    MaxError(String, f64),
    /// The tensor of this name depends on no more than this allows.
    Depends(String, Dependence),
    /// A position in the contract's properties.
    Property(usize),
    /// Every layer's loop nest stays in bounds, and writes before it reads.
    LoopNests,
    /// No two live buffers share bytes.
    Arena,
    /// The arena fits in this many bytes.
    Memory(u64),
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
            is_declared: false,
            broken: Cond::FALSE,
            facts,
            tensor: None,
            operand: None,
            promise: None,
            claim: None,
            refuted: None,
        }
    }

    /// Whether an operator asked for more than it may need, so that no run can show a failure.
    pub fn is_presumed(&self) -> bool {
        self.rule.stops_a_run() && !self.exact && self.claim.is_none() && self.tensor.is_none()
    }

    /// The judgement that it stays open, for this reason.
    pub fn restated(&self, message: String) -> Judgement {
        Judgement::Restated(Self { message, ..self.clone() })
    }
}

impl tensorproof_ledger::Obligation for Obligation {
    type Site = Option<usize>;

    fn rule(&self) -> Rule {
        self.rule
    }

    fn site(&self) -> Option<usize> {
        self.node
    }
}
