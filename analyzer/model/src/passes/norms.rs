//! Tightens ranges by norm balls, where an open obligation depends on them.

use rustc_hash::FxHashSet;
use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Definition, TensorId};

use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::pass::{Outcome, Pass};
use crate::restrictions::draws;

pub const PASS: Pass = Pass { name: "norm balls", rules: &[Rule::NonFinite, Rule::Range], run };

fn run(analysis: &mut Analysis) -> Outcome {
    let goals = (!analysis.options.tight && !analysis.wants_rounding()).then(|| tensors_in_doubt(analysis));
    Outcome::tightened(
        goals.as_ref().is_none_or(|goals| !goals.is_empty())
            && analysis.values.tighten(&analysis.plan, &analysis.entry, goals, &analysis.options.deadline),
    )
}

/// The tensors whose ranges decide the open obligations on floats. Past a node that overflows because an input or a
/// random number has no range, the model cannot be proved, and tighter ranges would change no finding.
fn tensors_in_doubt(analysis: &Analysis) -> Vec<TensorId> {
    let plan = &analysis.plan;
    let is_huge = |id: TensorId| {
        let range = analysis.values.range(id);
        plan[id].tensor.dtype.format().is_some_and(|format| range.magnitude() > format.largest.sqrt())
    };
    let is_free = |name: &String| !analysis.contract.inputs.contains_key(name);
    let noise = draws(analysis).filter(|_| analysis.contract.noise.is_none());
    let noise: FxHashSet<_> = noise.map(|step| step.tensor.id).collect();
    let overflows = analysis.unwaived().filter(|open| open.rule == Rule::NonFinite);
    let overflowing: FxHashSet<_> = overflows.filter_map(|open| open.node).collect();
    let (mut unbounded, mut hopeless) = (Vec::new(), Vec::new());
    for step in &plan.steps {
        let operands = step.definition.operands();
        let inherits = |flags: &[bool]| operands.iter().any(|operand| flags[operand.id.0]);
        let is_source = matches!(&step.definition, Definition::Input(name) if is_free(name));
        let is_source = is_source || noise.contains(&step.tensor.id);
        hopeless.push(
            inherits(&hopeless) || inherits(&unbounded) && step.node.is_some_and(|node| overflowing.contains(&node)),
        );
        unbounded.push((is_source || inherits(&unbounded)) && is_huge(step.tensor.id));
    }
    let open = analysis.ledger.open().filter(|open| matches!(open.rule, Rule::NonFinite | Rule::Range));
    let steps = |open: &Obligation| open.node.map_or(0..0, |node| plan.nodes[node].steps.clone());
    open.flat_map(|open| steps(open).map(TensorId).chain(open.tensor)).filter(|id| !hopeless[id.0]).collect()
}
