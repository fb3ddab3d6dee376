//! Causes that several nodes share although none of them depends on another.

use tensorproof_ir::Rule;
use tensorproof_ir::stage::TensorId;

use super::repair;
use crate::graph::Analysis;
use crate::obligation::Obligation;

#[derive(PartialEq, Eq, Hash)]
pub enum Root {
    /// Float inputs without a range, whose size alone makes a node overflow.
    Unbounded(Vec<TensorId>),
    /// Operands whose proved ranges are too large for the nodes that read them.
    Large(Vec<TensorId>),
    /// One tensor of indices, and what is wrong with it.
    Index(TensorId, String),
}

impl Root {
    pub fn of(analysis: &Analysis, obligation: &Obligation) -> Option<Self> {
        match obligation.rule {
            Rule::Index => Some(Self::Index(obligation.operand?, obligation.message.clone())),
            Rule::NonFinite if repair::guard(analysis, obligation).is_none() => {
                let is_free = |(name, id): &&(String, TensorId)| {
                    analysis.plan[*id].tensor.dtype.is_float() && !analysis.contract.inputs.contains_key(name)
                };
                let mut free: Vec<_> = analysis.plan.inputs.iter().filter(is_free).map(|(_, id)| *id).collect();
                let cone = if free.is_empty() { Vec::new() } else { analysis.cone(obligation) };
                free.retain(|id| cone[id.0]);
                let is_computed = |id: &&TensorId| !analysis.values.is_fixed(**id);
                let operands = analysis.plan.nodes[obligation.node?].inputs.iter().filter(is_computed);
                let operands: Vec<_> = operands.copied().collect();
                match free.is_empty() {
                    true => (!operands.is_empty()).then_some(Self::Large(operands)),
                    false => Some(Self::Unbounded(free)),
                }
            }
            _ => None,
        }
    }
}
