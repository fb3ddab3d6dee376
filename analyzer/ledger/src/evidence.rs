//! Why an obligation holds, as plain data: the rule of inference, and the facts that it used.

use std::sync::Arc;

use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::Scalar;
use tensorproof_ir::stage::TensorId;

#[derive(Clone, Debug)]
pub enum Evidence {
    /// The facts imply a condition on sizes that suffices for it.
    Implied { condition: Cond, facts: Facts },
    /// The ranges of this stage and of those that it reads, derived under the facts, leave no room for the fault.
    Ranges { tensor: TensorId, facts: Facts },
    /// A quantity is bounded by the first interval, and allowed anywhere in the second.
    Within { bounds: (Scalar, Scalar), allowed: (Scalar, Scalar) },
    /// The fault may arise in this stage, but for this reason it changes no output.
    Harmless { tensor: TensorId, reason: String },
    /// These formulas are inductive, and imply it.
    Invariants(Arc<[String]>),
    /// The buffer lies at these bytes of an arena that the checker accepted.
    Placed { offset: u64, bytes: u64 },
    /// A decision procedure, which this names, found that no run breaks it.
    Decided(&'static str),
    /// It can be read off the file: an operator has a definition, say.
    Inspected,
}

impl Evidence {
    /// Replays the evidence that speaks for itself. A pass that hands in false evidence is broken, and must not go on.
    pub(crate) fn checked(self) -> Self {
        let holds = match &self {
            Self::Implied { condition, facts } => facts.proves(condition),
            Self::Within { bounds, allowed } => allowed.0.at_most(bounds.0) && bounds.1.at_most(allowed.1),
            _ => true,
        };
        assert!(holds, "the evidence does not hold: {self:?}");
        self
    }
}
