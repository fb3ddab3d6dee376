//! Models in 16-bit floats: `--precision`, and the conversion that comes with a proof.

mod constants;
mod rewrite;
mod support;
mod widen;

use rewrite::{Rewritten, Types};
use rustc_hash::FxHashMap;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::{Model, Node};
use tensorproof_ir::report::Note;
use tensorproof_ir::{DType, InputError};

pub use self::widen::{widened_array, widened_model};
use crate::Options;
use crate::graph::{self, Analysis};
use crate::settle::{self, Effort};

/// The most analyses of candidates, after which the conversion gives up.
const MOST_ROUNDS: usize = 200;

/// The model as if wholly converted, and what that did to its constants.
pub fn wholly(
    model: &Model,
    contract: &Contract,
    options: &Options,
    to: DType,
) -> Result<(Model, Vec<Note>), InputError> {
    let types = types(&graph::analyse(model, contract, options)?);
    let wide: Vec<_> = model.graph.nodes.iter().map(|node| support::always_wide(node, &types).is_some()).collect();
    let Rewritten { model: mut narrow, notes, .. } = rewrite::rewrite(model, &types, &wide, to);
    for function in &mut narrow.functions {
        constants::narrow_graph(&mut function.body, to);
    }
    Ok((narrow, notes))
}

pub struct Conversion {
    pub model: Model,
    /// The nodes that compute in the narrow type.
    pub converted: usize,
    /// The nodes that stay in float32, each with the reason.
    pub kept: Vec<Note>,
}

/// Converts every node whose obligations stay proved. `None` if the model is not proved to begin with, or time is up.
pub fn convert(
    model: &Model,
    contract: &Contract,
    options: &Options,
    to: DType,
) -> Result<Option<Conversion>, InputError> {
    let tight = Options { tight: true, ..options.clone() };
    let cases = settle::analyse(model, contract, &tight, Effort::Full)?;
    if cases.iter().any(|case| case.timed_out || case.unwaived().next().is_some()) {
        return Ok(None);
    }
    let (types, nodes) = (types(&cases), &model.graph.nodes);
    let mut reasons: Vec<_> = nodes
        .iter()
        .map(|node| support::refusal(model, node, &types, to).or_else(|| too_large(&cases, node, &types, to)))
        .collect();
    let producers: FxHashMap<_, _> = nodes
        .iter()
        .enumerate()
        .flat_map(|(top, node)| node.outputs.iter().map(move |name| (name.as_str(), top)))
        .collect();
    for _ in 0..MOST_ROUNDS {
        let wide: Vec<_> = reasons.iter().map(Option::is_some).collect();
        let candidate = rewrite::rewrite(model, &types, &wide, to);
        let cases = settle::analyse(&candidate.model, contract, options, Effort::Full)?;
        if cases.iter().any(|case| case.timed_out) {
            break;
        }
        let failures: Vec<_> = cases.iter().flat_map(first_failures).collect();
        if failures.is_empty() {
            let on_floats = nodes.iter().zip(reasons).filter(|(node, _)| rewrite::computes_floats(node, &types));
            let (kept, converted): (Vec<_>, Vec<_>) = on_floats.partition(|(_, reason)| reason.is_some());
            let kept = kept
                .into_iter()
                .filter_map(|(node, reason)| Some(Note { site: model.site(node), message: reason? }))
                .collect();
            return Ok(Some(Conversion { model: candidate.model, converted: converted.len(), kept }));
        }
        let mut changed = false;
        for (position, message) in failures {
            let top = candidate.origins[position];
            let reason = if wide[top] {
                format!("`{}` needs it: {message}", nodes[top].label())
            } else {
                format!("in {to}, {message}")
            };
            for culprit in nearest_narrow(top, &wide, nodes, &producers, &types) {
                changed |= reasons[culprit].replace(reason.clone()).is_none();
            }
        }
        if !changed {
            break;
        }
    }
    Ok(None)
}

fn types(cases: &[Analysis]) -> Types {
    let named = cases
        .iter()
        .flat_map(|case| case.plan.names.iter().map(|(name, id)| (name.clone(), case.plan[*id].tensor.dtype)));
    named.collect()
}

/// Why a node cannot be narrow, if the float32 model already shows that.
fn too_large(cases: &[Analysis], node: &Node, types: &Types, to: DType) -> Option<String> {
    let largest = to.format()?.largest;
    let operands = node.inputs.iter().filter(|_| !rewrite::takes_any_type(node));
    operands.chain(&node.outputs).filter(|name| types.get(*name) == Some(&DType::F32)).find_map(|name| {
        let ends = cases.iter().filter_map(|case| case.values.hull(&case.plan, *case.plan.names.get(name)?).range);
        let bound = ends
            .flat_map(|(low, high)| [low, high])
            .map(|end| end.to_f64().abs())
            .filter(|end| end.is_finite())
            .fold(0.0, f64::max);
        (bound > largest).then(|| format!("`{name}` is only bounded by {bound:.2e}, and {to} ends at {largest:.4e}"))
    })
}

/// The top-level position and message of each open obligation that does not follow from another.
fn first_failures(case: &Analysis) -> Vec<(usize, String)> {
    let open: FxHashMap<_, _> =
        case.unwaived().filter_map(|open| Some((case.plan.nodes[open.node?].top, &open.message))).collect();
    let (mut spoilt, mut firsts) = (rustc_hash::FxHashSet::default(), Vec::new());
    for (top, node) in case.model.graph.nodes.iter().enumerate() {
        let inherited = node.reads().iter().any(|name| spoilt.contains(name));
        firsts.extend(open.get(&top).filter(|_| !inherited).map(|message| (top, (*message).clone())));
        if inherited || open.contains_key(&top) {
            spoilt.extend(node.outputs.iter().map(String::as_str));
        }
    }
    firsts
}

/// The node itself if it is narrow, or else the closest narrow nodes before it.
fn nearest_narrow(
    top: usize,
    wide: &[bool],
    nodes: &[Node],
    producers: &FxHashMap<&str, usize>,
    types: &Types,
) -> Vec<usize> {
    let (mut layer, mut seen) = (vec![top], rustc_hash::FxHashSet::default());
    while !layer.is_empty() {
        let narrow: Vec<_> =
            layer.iter().copied().filter(|top| !wide[*top] && rewrite::computes_floats(&nodes[*top], types)).collect();
        if !narrow.is_empty() {
            return narrow;
        }
        let before = layer.iter().flat_map(|top| nodes[*top].reads()).filter_map(|name| producers.get(name).copied());
        layer = before.filter(|top| seen.insert(*top)).collect();
    }
    Vec::new()
}
