//! Tightens ranges by norm balls and by ellipsoids, where an open obligation depends on them.

use rustc_hash::FxHashSet;
use tensorproof_domains::size::Cond;
use tensorproof_ir::Rule;
use tensorproof_ir::stage::{Definition, TensorId};

use crate::graph::Analysis;
use crate::obligation::{Claim, Obligation};
use crate::pass::{Outcome, Pass};
use crate::restrictions::draws;

const RULES: &[Rule] = &[Rule::NonFinite, Rule::Range];

pub const BALLS: Pass = Pass { name: "norm balls", rules: RULES, run: by_balls };
pub const ELLIPSOIDS: Pass = Pass { name: "ellipsoids", rules: RULES, run: by_ellipsoids };

/// `None` stands for every tensor.
type Goals = Option<Vec<TensorId>>;

fn by_balls(analysis: &mut Analysis) -> Outcome {
    let goals = goals(analysis, &FxHashSet::default());
    let Analysis { values, plan, entry, options, .. } = analysis;
    Outcome::tightened(has_any(&goals) && values.tighten(plan, entry, goals, &options.deadline))
}

/// They take seconds on a large network. A node that fails on small operands, as a quotient does, is seldom helped by
/// them, and while it stays open the model has no proof. So what follows such nodes waits until they are proved.
fn by_ellipsoids(analysis: &mut Analysis) -> Outcome {
    let is_small = |id: &TensorId| !is_huge(analysis, *id);
    let in_doubt = analysis.unwaived().filter(|open| open.claim == Some(Claim::Finite)).filter_map(|open| open.node);
    let singular: FxHashSet<_> =
        in_doubt.filter(|node| analysis.plan.nodes[*node].inputs.iter().all(is_small)).collect();
    let (first, all) = (goals(analysis, &singular), goals(analysis, &FxHashSet::default()));
    let has_more = first != all;
    let Analysis { values, plan, entry, options, .. } = analysis;
    let tightened = has_any(&first) && values.enclose(plan, entry, first, &options.deadline);
    let is_proved = |node: &usize| values.non_finite(plan, *node, entry).is_none_or(|check| check.safe == Cond::TRUE);
    if tightened && has_more && singular.iter().all(is_proved) {
        values.enclose(plan, entry, all, &options.deadline);
    }
    Outcome::tightened(tightened)
}

fn has_any(goals: &Goals) -> bool {
    goals.as_ref().is_none_or(|goals| !goals.is_empty())
}

fn goals(analysis: &Analysis, barriers: &FxHashSet<usize>) -> Goals {
    (!analysis.options.tight && !analysis.wants_rounding()).then(|| tensors_in_doubt(analysis, barriers))
}

fn is_huge(analysis: &Analysis, id: TensorId) -> bool {
    let format = analysis.plan[id].tensor.dtype.format();
    format.is_some_and(|format| analysis.values.range(id).magnitude() > format.largest.sqrt())
}

/// The tensors whose ranges decide the open obligations on floats, but for those past the nodes that are barriers. So is a
/// node that overflows because an input or a random number has no range: tighter ranges past it would change no finding.
fn tensors_in_doubt(analysis: &Analysis, barriers: &FxHashSet<usize>) -> Vec<TensorId> {
    let (plan, open) = (&analysis.plan, analysis.ledger.open().filter(|open| RULES.contains(&open.rule)));
    let steps = |open: &Obligation| open.node.map_or(0..0, |node| plan.nodes[node].steps.clone());
    let mut tensors: Vec<_> = open.flat_map(|open| steps(open).map(TensorId).chain(open.tensor)).collect();
    if tensors.is_empty() {
        return tensors;
    }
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
        let mut makers = operands.iter().filter_map(|operand| plan[operand.id].node);
        let is_past_barrier = makers.any(|maker| Some(maker) != step.node && barriers.contains(&maker));
        let overflows = inherits(&unbounded) && step.node.is_some_and(|node| overflowing.contains(&node));
        hopeless.push(inherits(&hopeless) || is_past_barrier || overflows);
        unbounded.push((is_source || inherits(&unbounded)) && is_huge(analysis, step.tensor.id));
    }
    tensors.retain(|id| !hopeless[id.0]);
    tensors
}
