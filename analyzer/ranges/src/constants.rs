//! NaNs and infinities among a model's constants, which no node makes, and the nodes that answer for them.
//!
//! A NaN is the fault of the first node whose result varies and holds it. An infinity may be meant, as in a mask or a
//! limit, and whatever makes a NaN of it is at fault anyway. So it is a fault only where it gets into an output.

use rustc_hash::FxHashSet;
use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::Cond;
use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Plan, PlanNode, TensorId};

use crate::{Check, Values};

impl Values {
    /// The open obligation of an output of the model that such a constant may get into.
    pub fn constant_in_output(&self, plan: &Plan, id: TensorId) -> Option<Check> {
        self.non_finite_output(plan, id).map(|(_, constant)| self.blame(plan, constant))
    }

    pub(crate) fn blame(&self, plan: &Plan, constant: TensorId) -> Check {
        let what = if self.range(constant).nan { "a NaN" } else { "an infinity" };
        let name = plan.names.iter().find(|(_, id)| **id == constant);
        let name = name.map_or_else(|| "a constant".to_owned(), |(name, _)| format!("the constant `{name}`"));
        Check::new(Rule::NonFinite, Cond::FALSE, Some(constant), || {
            format!("{name} holds {what}, which gets into the result")
        })
    }

    /// What the node's outputs may hold of such constants by its fault, and one of those constants.
    pub(crate) fn passed_on(&self, plan: &Plan, node: &PlanNode) -> Option<(FloatRange, TensorId)> {
        let floats = node.outputs.iter().filter(|id| plan[**id].tensor.dtype.is_float());
        // The hull of weights takes a pass over them, so those that are only moved are left alone.
        floats.filter(|id| !self.is_fixed(**id) || plan.outputs.iter().any(|(_, output)| output == *id)).find_map(
            |id| {
                let found = self.range(*id).non_finite_part();
                let nan = found.nan.then(|| self.nan_read_by(plan, node)).flatten();
                nan.map(|constant| (FloatRange::NAN, constant)).or_else(|| self.non_finite_output(plan, *id))
            },
        )
    }

    /// What an output of the model may hold of such constants against its contract, and one of those constants.
    fn non_finite_output(&self, plan: &Plan, id: TensorId) -> Option<(FloatRange, TensorId)> {
        let (name, _) = plan.outputs.iter().find(|(_, output)| *output == id && plan[id].tensor.dtype.is_float())?;
        let promised = self.contract.outputs.get(name).and_then(|entry| entry.value.range);
        let mut found = self.range(id).non_finite_part();
        found.nan &= self.is_fixed(id);
        found.minus_infinity &= promised.is_none_or(|(low, _)| low.to_f64() > f64::NEG_INFINITY);
        found.plus_infinity &= promised.is_none_or(|(_, high)| high.to_f64() < f64::INFINITY);
        let (mut waiting, mut seen) = (Vec::from_iter((!found.is_bottom()).then_some(id)), FxHashSet::default());
        while let Some(id) = waiting.pop() {
            let operands = &self.entries[id.0].operands;
            if self.is_fixed(id) && operands.is_empty() {
                return Some((found, id));
            }
            let carries = |operand: &&TensorId| {
                plan[**operand].tensor.dtype.is_float()
                    && (self.range(**operand).may_be_infinite() || found.nan && self.range(**operand).nan)
            };
            waiting.extend(operands.iter().filter(carries).filter(|operand| seen.insert(**operand)));
        }
        None
    }

    fn nan_read_by(&self, plan: &Plan, node: &PlanNode) -> Option<TensorId> {
        let holds_nan = |id: &TensorId| plan[*id].tensor.dtype.is_float() && self.range(*id).nan;
        let tainted = node.steps.clone().map(TensorId).filter(|id| !self.is_fixed(*id) && holds_nan(id));
        let mut read = tainted.flat_map(|id| self.entries[id.0].operands.iter().copied());
        read.find(|id| self.is_fixed(*id) && holds_nan(id))
    }
}
