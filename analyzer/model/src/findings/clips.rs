//! Where bounds grow at every layer until they leave the type, finds the Clips with which the proof goes through.

use tensorproof_ir::graph::{Constant, Model, Node};
use tensorproof_ir::{Array, DType, Rule, Scalar};

use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::passes::{self, Effort};

/// The most analyses of clipped models.
const MOST_ROUNDS: usize = 8;
/// A Clip should never bite, so it lies at least this far out, and this many times beyond what search found.
const LEAST_LIMIT: f64 = 1e6;
const CLEARANCE: f64 = 1e3;

/// The repair for the first open overflow, given the largest magnitude that search found there. It has been tried:
/// with those Clips in the model, no `non-finite` obligation stays open.
pub fn repair(analysis: &Analysis, obligation: &Obligation, largest: f64) -> Option<String> {
    let first = first_overflow(std::slice::from_ref(analysis))?;
    if obligation.rule != Rule::NonFinite || first.1.node != obligation.node {
        return None;
    }
    let limit = 10f64.powi((largest * CLEARANCE).max(LEAST_LIMIT).log10().ceil() as i32);
    let options = analysis.options.for_search();
    let (mut model, mut clipped, mut next) = (analysis.model.clone(), Vec::new(), loose_operands(first, limit)?);
    for _ in 0..MOST_ROUNDS {
        for (name, dtype) in next {
            clip(&mut model, &name, dtype, limit)?;
            clipped.push(format!("`{name}`"));
        }
        let cases = passes::analyse(&model, analysis.contract, &options, Effort::Quick).ok()?;
        if cases.iter().any(|case| case.timed_out) {
            return None;
        }
        let Some(open) = first_overflow(&cases) else {
            let tensors = clipped.join(", ");
            return Some(format!(
                "Clip {tensors} to [-{limit:e}, {limit:e}]; with that, no NaN or infinity can appear"
            ));
        };
        next = loose_operands(open, limit)?;
    }
    None
}

fn first_overflow<'c, 'a>(cases: &'c [Analysis<'a>]) -> Option<(&'c Analysis<'a>, &'c Obligation)> {
    cases.iter().find_map(|case| {
        let open = case.unwaived().filter(|open| open.rule == Rule::NonFinite);
        Some((case, open.min_by_key(|open| open.node)?))
    })
}

/// The node's operands whose bounds are far beyond the limit, if there are any.
fn loose_operands((case, open): (&Analysis, &Obligation), limit: f64) -> Option<Vec<(String, DType)>> {
    let mut names = case.model.graph.nodes[case.plan.nodes[open.node?].top].reads();
    names.sort_unstable();
    names.dedup();
    let loose = |name: &str| {
        let id = *case.plan.names.get(name).filter(|id| !case.values.is_fixed(**id))?;
        let (dtype, range) = (case.plan[id].tensor.dtype, case.values.range(id));
        (dtype.is_float() && range.is_finite() && range.magnitude() > limit * CLEARANCE)
            .then(|| (name.to_owned(), dtype))
    };
    Some(names.into_iter().filter_map(loose).collect::<Vec<_>>()).filter(|found| !found.is_empty())
}

/// Writes the Clip as a Max and a Min, which are the same in every opset. `None` if no node makes the tensor.
fn clip(model: &mut Model, name: &str, dtype: DType, limit: f64) -> Option<()> {
    let graph = &mut model.graph;
    let top = graph.nodes.iter().position(|node| node.outputs.iter().any(|output| output == name))?;
    let [raw, raised, low, high] = ["raw", "raised", "low", "high"].map(|part| format!("{name} (clipped, {part})"));
    graph.nodes[top].outputs.iter_mut().filter(|output| *output == name).for_each(|output| output.clone_from(&raw));
    for (end, value) in [(&low, -limit), (&high, limit)] {
        graph.initializers.push((end.clone(), Constant::Dense(Array::scalar(dtype, Scalar::Float(value)))));
    }
    let node = |op_type: &str, inputs: [String; 2], output: &str| Node {
        op_type: op_type.into(),
        inputs: inputs.into(),
        outputs: vec![output.into()],
        ..Node::default()
    };
    graph.nodes.splice(top + 1..top + 1, [node("Max", [raw, low], &raised), node("Min", [raised.clone(), high], name)]);
    Some(())
}
