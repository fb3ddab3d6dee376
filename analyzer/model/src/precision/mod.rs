//! Models in 16-bit floats: `--precision`, and the conversion that comes with a proof.

mod constants;
mod flow;
mod rewrite;
mod support;
mod widen;

use std::borrow::Cow;

use flow::Flow;
use rewrite::Rewritten;
use rustc_hash::FxHashMap;
use support::Types;
use tensorproof_ir::contract::{Contract, Runtime};
use tensorproof_ir::graph::{Model, Node};
use tensorproof_ir::report::Note;
use tensorproof_ir::{DType, InputError};

pub use self::widen::{widened_array, widened_model};
use crate::Options;
use crate::graph::{self, Analysis, Purpose};
use crate::passes::{self, Effort};

/// The most analyses of candidates, after which the conversion gives up.
const MOST_ROUNDS: usize = 200;

/// ONNX Runtime has next to no CPU kernels for `bfloat16`, so a model in it is meant for another runtime.
pub fn contract_in(contract: &Contract, to: Option<DType>) -> Cow<'_, Contract> {
    let mut contract = Cow::Borrowed(contract);
    if to == Some(DType::BF16) {
        contract.to_mut().target.runtime = Runtime::Standard;
    }
    contract
}

/// The model as if wholly converted, and what that did to its constants.
pub fn wholly(
    model: &Model,
    contract: &Contract,
    options: &Options,
    to: DType,
) -> Result<(Model, Vec<Note>), InputError> {
    let types = types(&graph::analyse(model, contract, options, Purpose::Search)?);
    let wide: Vec<_> =
        model.graph.nodes.iter().map(|node| support::always_wide(model, node, &types).is_some()).collect();
    let Rewritten { model: mut narrow, notes, .. } = rewrite::rewrite(model, &types, &wide, to, &options.deadline);
    for function in &mut narrow.functions {
        constants::narrow_graph(&mut function.body, to, &options.deadline);
    }
    Ok((narrow, notes))
}

pub struct Conversion {
    pub model: Model,
    /// Each node of the old model that computes on float32, in order.
    pub choices: Vec<Choice>,
}

pub struct Choice {
    pub node: String,
    pub op_type: String,
    /// Why it stays in float32, if it does.
    pub kept: Option<String>,
}

/// Converts every node whose obligations stay proved. `None` if the model is not proved to begin with, or time is up.
pub fn convert(
    model: &Model,
    contract: &Contract,
    options: &Options,
    to: DType,
) -> Result<Option<Conversion>, InputError> {
    let contract = &*contract_in(contract, Some(to));
    // Bfloat16 has the range of float32, so bounds that prove the model need no tightening.
    let tight = Options { tight: to == DType::F16, ..options.clone() };
    let cases = passes::analyse(model, contract, &tight, Effort::Full)?;
    if cases.iter().any(|case| case.timed_out || case.unwaived().next().is_some()) || options.deadline.has_passed() {
        return Ok(None);
    }
    let (types, nodes) = (types(&cases), &model.graph.nodes);
    let flow = Flow::new(&cases, &types);
    let mut reasons: Vec<_> = nodes
        .iter()
        .map(|node| support::refusal(model, node, &types, to).or_else(|| too_large(&cases, node, to)))
        .collect();
    for top in flow.positional() {
        reasons[top] = Some("it turns positions or sizes into integers or angles, which rounding would move".into());
    }
    for _ in 0..MOST_ROUNDS {
        for top in flow.idle(&reasons) {
            reasons[top] = Some("it only moves elements between nodes in float32".into());
        }
        let wide: Vec<_> = reasons.iter().map(Option::is_some).collect();
        let candidate = rewrite::rewrite(model, &types, &wide, to, &options.deadline);
        let cases = passes::analyse(&candidate.model, contract, options, Effort::Full)?;
        if cases.iter().any(|case| case.timed_out) || options.deadline.has_passed() {
            break;
        }
        let failures: Vec<_> = cases.iter().flat_map(first_failures).collect();
        if cases.iter().all(|case| case.unwaived().next().is_none()) {
            let on_floats = nodes.iter().zip(reasons).filter(|(node, _)| rewrite::computes_floats(node, &types));
            let choice =
                |(node, kept): (&Node, _)| Choice { node: node.label().into(), op_type: node.op_type.clone(), kept };
            return Ok(Some(Conversion { choices: on_floats.map(choice).collect(), model: candidate.model }));
        }
        let mut changed = false;
        for (position, message) in failures {
            let (top, failed) = (candidate.origins[position], &candidate.model.graph.nodes[position]);
            let message = too_large_operand(&cases, failed, to).unwrap_or_else(|| format!("in {to}, {message}"));
            let reason = if wide[top] { format!("`{}` needs it: {message}", nodes[top].label()) } else { message };
            for culprit in flow.nearest_narrow(top, &wide) {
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
fn too_large(cases: &[Analysis], node: &Node, to: DType) -> Option<String> {
    let of_result = || bound_beyond(cases, &node.outputs, to).map(|bound| format!("its result may reach {bound:.2e}"));
    too_large_operand(cases, node, to).filter(|_| !rewrite::takes_any_type(node)).or_else(of_result)
}

fn too_large_operand(cases: &[Analysis], node: &Node, to: DType) -> Option<String> {
    bound_beyond(cases, &node.inputs, to).map(|bound| format!("an operand may reach {bound:.2e}"))
}

/// The largest finite bound of those tensors that are float32, if it lies beyond the narrow type.
fn bound_beyond(cases: &[Analysis], names: &[String], to: DType) -> Option<f64> {
    let bounds = cases.iter().flat_map(|case| {
        let ids = names.iter().filter_map(|name| case.plan.names.get(name));
        let wide = ids.filter(|id| case.plan[**id].tensor.dtype == DType::F32);
        let ranges = wide.map(|id| case.values.range(*id));
        ranges.flat_map(|range| [range.low().abs(), range.high().abs()]).filter(|end| end.is_finite())
    });
    bounds.reduce(f64::max).filter(|bound| to.format().is_some_and(|format| *bound > format.largest))
}

/// The top-level position and message of each open obligation that does not follow from another. A fault is
/// followed only as far as it may be an infinity: past a normalisation, it says nothing of what comes next.
fn first_failures(case: &Analysis) -> Vec<(usize, String)> {
    let open: FxHashMap<_, _> =
        case.unwaived().filter_map(|open| Some((case.plan.nodes[open.node?].top, &open.message))).collect();
    let may_be_infinite =
        |name: &str| case.plan.names.get(name).is_none_or(|id| case.values.range(*id).may_be_infinite());
    let (mut tainted, mut firsts) = (rustc_hash::FxHashSet::default(), Vec::new());
    for (top, node) in case.model.graph.nodes.iter().enumerate() {
        let inherited = node.reads().iter().any(|name| tainted.contains(name));
        firsts.extend(open.get(&top).filter(|_| !inherited).map(|message| (top, (*message).clone())));
        if inherited || open.contains_key(&top) {
            tainted.extend(node.outputs.iter().map(String::as_str).filter(|name| may_be_infinite(name)));
        }
    }
    firsts
}
