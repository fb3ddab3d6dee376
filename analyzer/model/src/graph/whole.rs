//! The obligations of the model as a whole, which are entered when the walk has passed its last node.

use tensorproof_ir::{Place, Rule};

use super::{Analysis, Purpose};
use crate::obligation::{Claim, Obligation};

/// Enters the contract's promises and, for a report, the claims about our own kernels.
pub fn enter(analysis: &mut Analysis) {
    let contract = analysis.contract;
    for (name, entry) in &contract.outputs {
        let promise = &entry.value;
        let claims = [
            promise.range.map(|range| (Rule::Range, Claim::Range(name.clone(), range))),
            promise.feeds.clone().map(|input| (Rule::Range, Claim::Feeds { output: name.clone(), input })),
            promise.max_error.map(|most| (Rule::Rounding, Claim::MaxError(name.clone(), most))),
        ];
        let claims = claims.into_iter().flatten().map(|(rule, claim)| (rule, claim, &entry.place));
        let depends = promise.depends.iter();
        let depends =
            depends.map(|stated| (Rule::Depends, Claim::Depends(name.clone(), stated.value.clone()), &stated.place));
        for (rule, claim, place) in claims.chain(depends) {
            let message = format!("the promise on `{name}` may not hold");
            let promise = analysis.claim(rule, claim, message, place.clone());
            let (node, tensor) = (analysis.producer(name), analysis.plan.names.get(name).copied());
            analysis.ledger.enter(Obligation { node, tensor, ..promise });
        }
    }
    enter_no_nan(analysis);
    for (position, entry) in contract.properties.iter().enumerate() {
        let message = "the property may not hold".into();
        let property = analysis.claim(Rule::Assert, Claim::Property(position), message, entry.place.clone());
        let node = entry.value.tensors.first().and_then(|name| analysis.producer(name));
        analysis.ledger.enter(Obligation { node, ..property });
    }
    for (name, id) in analysis.plan.outputs.clone() {
        if let Some(check) = analysis.values.constant_in_output(&analysis.plan, id) {
            let finite = analysis.claim(check.rule, Claim::Finite, check.message, None);
            let (node, tensor, operand) = (analysis.producer(&name), Some(id), check.operand);
            analysis.ledger.enter(Obligation { node, tensor, operand, ..finite });
        }
    }
    // In a search, the loop nests add nothing unless the target sets a limit of its own.
    if analysis.purpose == Purpose::Report || contract.target.index_bits < 64 {
        let message = "a layer's loop nest may leave its buffers".into();
        analysis.ledger.enter(analysis.claim(Rule::Bounds, Claim::LoopNests, message, None));
    }
}

/// Once an input may hold NaN, no output may, unless the contract excuses it.
fn enter_no_nan(analysis: &mut Analysis) {
    let contract = analysis.contract;
    let Some(admitting) = contract.inputs.values().find(|entry| entry.value.may_be_nan) else { return };
    for output in &analysis.model.graph.outputs {
        if contract.outputs.get(&output.name).is_some_and(|entry| entry.value.may_be_nan) {
            continue;
        }
        let (plan, node) = (&analysis.plan, analysis.producer(&output.name));
        let tensors: Vec<_> = plan.outputs.iter().filter(|(name, _)| *name == output.name).map(|(_, id)| *id).collect();
        // A map holds what its node was given.
        let held =
            if tensors.is_empty() { node.map_or(tensors, |node| plan.nodes[node].inputs.clone()) } else { tensors };
        for tensor in Vec::from_iter(held.into_iter().filter(|id| plan[*id].tensor.dtype.is_float())) {
            let is_output = analysis.plan.names.get(&output.name) == Some(&tensor);
            let name = if is_output { &output.name } else { analysis.name_of(tensor) }.to_owned();
            let message = format!("the output `{}` may hold a NaN, since an input may", output.name);
            let claim = analysis.claim(Rule::NonFinite, Claim::NoNan(name), message, admitting.place.clone());
            analysis.ledger.enter(Obligation { node, tensor: Some(tensor), ..claim });
        }
    }
}

/// One arena serves every case of the contract, so the first case holds its obligations.
pub fn enter_arena(first: &mut Analysis) {
    let limit = first.contract.target.memory.as_ref();
    if first.purpose == Purpose::Report || limit.is_some() {
        first.ledger.enter(first.claim(Rule::Alias, Claim::Arena, "no arena could be planned".into(), None));
    }
    if let Some(limit) = limit {
        let message = format!("the activations have no bound, and the target has {} bytes", limit.value);
        first.ledger.enter(first.claim(Rule::Range, Claim::Memory(limit.value), message, limit.place.clone()));
    }
}

impl Analysis<'_> {
    fn claim(&self, rule: Rule, claim: Claim, message: String, promise: Option<Place>) -> Obligation {
        Obligation { claim: Some(claim), promise, ..Obligation::new(rule, None, message, &self.facts) }
    }

    /// The position in the plan of the top-level node that has this output.
    pub fn producer(&self, name: &str) -> Option<usize> {
        let top = self.model.graph.nodes.iter().position(|node| node.outputs.iter().any(|output| output == name))?;
        self.top_node(top)
    }

    pub fn top_node(&self, top: usize) -> Option<usize> {
        Some(self.plan.nodes.partition_point(|node| node.top < top))
            .filter(|position| *position < self.plan.nodes.len())
    }
}
