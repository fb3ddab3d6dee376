//! Rounding errors: the promises on them, and what the report says of them.

use rustc_hash::FxHashMap;
use tensorproof_ir::report::{LayerRounding, Note, Report, Site};
use tensorproof_ir::stage::{PlanNode, TensorId};
use tensorproof_ir::{Rule, Scalar};
use tensorproof_ledger::Evidence;

use crate::graph::Analysis;
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::{Outcome, Pass};
use crate::relaxed;

/// An error bound says little once it is this share of the tensor's largest value.
const USELESS_SHARE: f64 = 0.5;

/// Bounds the errors stage by stage, if the options or a promise ask for them.
pub const PASS: Pass = Pass {
    name: "rounding errors",
    rules: &[Rule::Rounding],
    run: |analysis| match analysis.wants_rounding() {
        true => bound(analysis, &FxHashMap::default()),
        false => Outcome::default(),
    },
};

/// Bounds them again, with what linear relaxation shows of the tensors that matter.
pub const RELAXED_PASS: Pass = Pass {
    name: "relaxed rounding errors",
    rules: &[Rule::Rounding],
    run: |analysis| match relaxed::errors(analysis, &worth_relaxing(analysis)) {
        proved if proved.is_empty() || analysis.options.deadline.has_passed() => Outcome::default(),
        proved => bound(analysis, &proved),
    },
};

fn bound(analysis: &mut Analysis, proved: &FxHashMap<TensorId, f64>) -> Outcome {
    analysis.errors = analysis.values.rounding(&analysis.plan, &analysis.entry, proved, &analysis.options.deadline);
    analysis.judge_each(|open| judge(analysis, open))
}

fn judge(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let Claim::MaxError(name, most) = open.claim.as_ref()? else { return None };
    let known = match analysis.error_of(name) {
        bound if bound <= *most => {
            let up_to = |end| (Scalar::Float(0.0), Scalar::Float(end));
            return Some(Judgement::Proved(Evidence::Within { bounds: up_to(bound), allowed: up_to(*most) }));
        }
        f64::INFINITY => "no bound on its error is known".to_owned(),
        bound => format!("its error is only bounded by {bound:.2e}"),
    };
    Some(open.restated(format!("`{name}` is promised to be within {most:e} of the real-number result, but {known}")))
}

/// The tensors whose promises are still open, with those promises. If there are none, the outputs to report on.
fn worth_relaxing(analysis: &Analysis) -> Vec<(TensorId, Option<f64>)> {
    let promised = analysis.contract.outputs.iter().filter_map(|(name, entry)| {
        let most = entry.value.max_error.filter(|most| analysis.error_of(name) > *most)?;
        Some((*analysis.plan.names.get(name)?, Some(most)))
    });
    let open: Vec<_> = promised.collect();
    let reported = analysis.plan.outputs.iter().filter(|_| analysis.options.rounding).map(|(_, id)| (*id, None));
    if open.is_empty() { reported.collect() } else { open }
}

/// Fills in the errors of the report's tensors and layers, over all cases of the contract.
pub fn describe(cases: &[Analysis], report: &mut Report) {
    let Some(model) = report.model.as_mut().filter(|_| cases[0].options.rounding) else { return };
    for tensor in &mut model.tensors {
        let reaching = cases.iter().filter(|case| case.plan.names.contains_key(&tensor.name) || !case.is_complete());
        let error = reaching.map(|case| case.error_of(&tensor.name)).reduce(f64::max).unwrap_or(f64::INFINITY);
        tensor.error = Some(error);
    }
    for (top, new) in cases.iter().flat_map(layers) {
        let known = &mut model.layers[top].rounding;
        *known = Some(known.map_or(new, |old| LayerRounding {
            local: old.local.max(new.local),
            contribution: old.contribution.zip(new.contribution).map(|(old, new)| old.max(new)),
            cancels: old.cancels || new.cancels,
        }));
    }
    let mut messages = Vec::new();
    let is_useless = |name: &&str| cases.iter().any(|case| case.has_useless_error(name));
    if let Some(name) = cases[0].model.graph.outputs.iter().map(|output| output.name.as_str()).find(is_useless) {
        let first = model.layers.iter().find(|layer| layer.outputs.iter().any(|name| is_useless(&name.as_str())));
        let from = first.map(|layer| format!(", as do those from `{}` on", layer.node)).unwrap_or_default();
        messages.push(format!(
            "the bound on the rounding error of `{name}` says no more than its range{from}: go by each node's local error"
        ));
        model
            .layers
            .iter_mut()
            .filter_map(|layer| layer.rounding.as_mut())
            .for_each(|errors| errors.contribution = None);
    }
    messages.extend(model.precision.map(|to| {
        format!("rounding errors are measured from the converted model, whose weights are already rounded to {to}")
    }));
    report.notes.extend(messages.into_iter().map(|message| Note { site: Site::default(), message }));
}

/// Each top-level node's own error, and its part of the largest bound on an output.
///
/// From the outputs back, a node keeps the share of its bound that is local, and hands the rest to its
/// operands in proportion to their bounds.
fn layers(analysis: &Analysis) -> Vec<(usize, LayerRounding)> {
    let Analysis { plan, errors, .. } = analysis;
    if errors.is_empty() {
        return Vec::new();
    }
    let total = |id: &TensorId| errors[id.0].total;
    let floats = plan.outputs.iter().map(|(_, id)| *id).filter(|id| plan[*id].tensor.dtype.is_float());
    let worst = floats.max_by(|a, b| total(a).total_cmp(&total(b))).filter(|id| total(id).is_finite());
    let mut owed: FxHashMap<TensorId, f64> = worst.map(|id| (id, total(&id))).into_iter().collect();
    let layer = |node: &PlanNode| {
        let made = || node.outputs.iter().filter(|id| node.steps.contains(&id.0));
        let (mut kept, mut handed) = (0.0, 0.0);
        for id in made().filter(|id| total(id) > 0.0) {
            let (amount, share) = (owed.remove(id).unwrap_or(0.0), (errors[id.0].local / total(id)).min(1.0));
            (kept, handed) = (kept + amount * share, handed + amount * (1.0 - share));
        }
        let operands = || node.inputs.iter().filter(|id| total(id).is_finite() && total(id) > 0.0);
        let all: f64 = operands().map(total).sum();
        operands().for_each(|id| *owed.entry(*id).or_default() += handed * total(id) / all);
        let rounding = LayerRounding {
            local: made().map(|id| errors[id.0].local).fold(0.0, f64::max),
            contribution: worst.map(|_| kept),
            cancels: errors[node.steps.clone()].iter().any(|step| step.cancels),
        };
        (node.top, rounding)
    };
    plan.nodes.iter().rev().filter(|node| node.holder.is_none()).map(layer).collect()
}

impl Analysis<'_> {
    fn error_of(&self, name: &str) -> f64 {
        self.plan.names.get(name).and_then(|id| self.errors.get(id.0)).map_or(f64::INFINITY, |error| error.total)
    }

    fn has_useless_error(&self, name: &str) -> bool {
        self.plan.names.get(name).is_some_and(|id| {
            let (error, size) = (self.error_of(name), self.values.range(*id).magnitude());
            error > 0.0 && error >= USELESS_SHARE * size
        })
    }
}
