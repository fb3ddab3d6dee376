//! Causes that several nodes share although none of them depends on another.

use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Tensor, TensorId};

use super::repair;
use crate::graph::Analysis;
use crate::obligation::{Claim, Obligation};

#[derive(PartialEq, Eq, Hash)]
pub enum Root {
    /// Float inputs without a range, whose size alone makes a node overflow.
    Unbounded(Vec<TensorId>),
    /// Operands whose proved ranges are too large for the nodes that read them, or the tensor at which those grew so.
    Large(Vec<TensorId>),
    /// One tensor of indices, and what is wrong with it.
    Index(TensorId, String),
}

impl Root {
    pub fn of(analysis: &Analysis, obligation: &Obligation) -> Option<Self> {
        match obligation.rule {
            Rule::Index => Some(Self::Index(obligation.operand?, obligation.message.clone())),
            Rule::NonFinite
                if obligation.claim == Some(Claim::Finite) && repair::guard(analysis, obligation).is_none() =>
            {
                let is_free = |(name, id): &&(String, TensorId)| {
                    analysis.plan[*id].tensor.dtype.is_float() && !analysis.contract.bounds(name)
                };
                let mut free: Vec<_> = analysis.plan.inputs.iter().filter(is_free).map(|(_, id)| *id).collect();
                let cone = if free.is_empty() { Vec::new() } else { analysis.cone(obligation) };
                free.retain(|id| cone[id.0]);
                let is_computed = |id: &&TensorId| !analysis.values.is_fixed(**id);
                let operands = analysis.plan.nodes[obligation.node?].inputs.iter().filter(is_computed);
                let operands: Vec<_> = operands.copied().collect();
                match free.is_empty() {
                    true => (!operands.is_empty())
                        .then(|| Self::Large(first_huge(analysis, &operands).map_or(operands, |id| vec![id]))),
                    false => Some(Self::Unbounded(free)),
                }
            }
            _ => None,
        }
    }
}

/// The earliest tensor before these whose bound has used up half of the digits of a wide type.
fn first_huge(analysis: &Analysis, operands: &[TensorId]) -> Option<TensorId> {
    let cone = analysis.ancestors(operands.iter().copied());
    let is_huge = |tensor: &&Tensor| {
        let format =
            tensor.dtype.format().filter(|_| tensor.dtype.bits() >= 32 && !analysis.values.is_fixed(tensor.id));
        format.is_some_and(|format| analysis.values.range(tensor.id).magnitude() > format.largest.sqrt())
    };
    analysis
        .plan
        .steps
        .iter()
        .map(|step| &step.tensor)
        .filter(|tensor| cone[tensor.id.0])
        .find(is_huge)
        .map(|tensor| tensor.id)
}
