//! Closes what the walk over the graph left open, by the passes that need the whole plan.

use rustc_hash::FxHashSet;
use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Harmless;
use tensorproof_ir::stage::{Definition, TensorId};
use tensorproof_ir::{InputError, Rule};

use crate::graph::{self, Analysis, Purpose};
use crate::obligation::Obligation;
use crate::{Options, invariants, promises, relaxed, rounding};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Only the cheap passes, for a search that analyses many contracts.
    Quick,
    /// Every pass, for a candidate of a search.
    Full,
    /// Every pass, for the analysis that is reported.
    Final,
}

/// One analysis for each case of the contract, whose open obligations no pass could prove.
pub fn analyse<'a>(
    model: &'a Model,
    contract: &'a Contract,
    options: &'a Options,
    effort: Effort,
) -> Result<Vec<Analysis<'a>>, InputError> {
    let purpose = if effort == Effort::Final { Purpose::Report } else { Purpose::Trial };
    let is_thorough = effort != Effort::Quick;
    let mut cases = graph::analyse(model, contract, options, purpose)?;
    if is_thorough {
        cases = invariants::strengthen(cases)?;
    }
    for analysis in cases.iter_mut().filter(|analysis| !analysis.timed_out) {
        set_harmless_apart(analysis);
        let mut kept = (analysis.log.open.len(), analysis.log.proved.len());
        promises::check(analysis);
        let mut judge_again = |analysis: &mut Analysis| {
            analysis.log.open.truncate(kept.0);
            analysis.log.proved.truncate(kept.1);
            judge_by_ranges(analysis);
            set_harmless_apart(analysis);
            kept = (analysis.log.open.len(), analysis.log.proved.len());
            promises::check(analysis);
        };
        let goals = (!options.tight && !rounding::is_wanted(analysis)).then(|| tensors_in_doubt(analysis));
        if is_thorough
            && goals.as_ref().is_none_or(|goals| !goals.is_empty())
            && analysis.values.tighten(&analysis.plan, &analysis.entry, goals, &options.deadline)
        {
            judge_again(analysis);
        }
        if is_thorough && relaxed::narrow(analysis, rounding::is_wanted(analysis)) {
            judge_again(analysis);
        }
        rounding::check(analysis, is_thorough);
    }
    Ok(cases)
}

/// The tensors whose ranges decide the open obligations on floats. Past a node that overflows because an input has
/// no range, the model cannot be proved, and tighter ranges would change no finding.
fn tensors_in_doubt(analysis: &Analysis) -> Vec<TensorId> {
    let plan = &analysis.plan;
    let is_huge = |id: TensorId| {
        let range = analysis.values.range(id);
        plan[id].tensor.dtype.format().is_some_and(|format| range.magnitude() > format.largest.sqrt())
    };
    let is_free = |name: &String| !analysis.contract.inputs.contains_key(name);
    let overflows = analysis.unwaived().filter(|open| open.rule == Rule::NonFinite);
    let overflowing: FxHashSet<_> = overflows.filter_map(|open| open.node).collect();
    let (mut unbounded, mut hopeless) = (Vec::new(), Vec::new());
    for step in &plan.steps {
        let operands = step.definition.operands();
        let inherits = |flags: &[bool]| operands.iter().any(|operand| flags[operand.id.0]);
        let is_source = matches!(&step.definition, Definition::Input(name) if is_free(name));
        hopeless.push(
            inherits(&hopeless) || inherits(&unbounded) && step.node.is_some_and(|node| overflowing.contains(&node)),
        );
        unbounded.push((is_source || inherits(&unbounded)) && is_huge(step.tensor.id));
    }
    let open = analysis.log.open.iter().filter(|open| matches!(open.rule, Rule::NonFinite | Rule::Range));
    let steps = |open: &Obligation| open.node.map_or(0..0, |node| plan.nodes[node].steps.clone());
    open.flat_map(|open| steps(open).map(TensorId).chain(open.tensor)).filter(|id| !hopeless[id.0]).collect()
}

fn judge_by_ranges(analysis: &mut Analysis) {
    for obligation in std::mem::take(&mut analysis.log.open) {
        if integers_are_safe(analysis, &obligation) {
            analysis.log.proved.push((obligation.node, obligation.rule));
            continue;
        }
        let node = obligation.node.filter(|_| obligation.rule == Rule::NonFinite);
        match node.and_then(|node| analysis.values.non_finite(&analysis.plan, node, &obligation.facts)) {
            Some(check) if check.safe == Cond::TRUE => analysis.log.proved.push((node, check.rule)),
            Some(check) => analysis.log.open.push(Obligation { message: check.message, ..obligation }),
            None => analysis.log.open.push(obligation),
        }
    }
}

/// Whether it is an obligation of a stage's lookups or integer arithmetic, and all of those with its rule hold.
fn integers_are_safe(analysis: &Analysis, obligation: &Obligation) -> bool {
    let is_of_integers = matches!(obligation.rule, Rule::Index | Rule::IntOverflow | Rule::DivZero);
    obligation.tensor.filter(|_| is_of_integers && !analysis.options.deadline.has_passed()).is_some_and(|tensor| {
        let mut checks = analysis.values.checks(&analysis.plan, tensor, &obligation.facts);
        checks.retain(|check| check.rule == obligation.rule);
        !checks.is_empty() && checks.iter().all(|check| obligation.facts.proves(&check.safe))
    })
}

fn set_harmless_apart(analysis: &mut Analysis) {
    for obligation in std::mem::take(&mut analysis.log.open) {
        let may_be_harmless = matches!(obligation.rule, Rule::NonFinite | Rule::IntOverflow);
        let tensor = obligation.tensor.filter(|_| may_be_harmless && !analysis.options.deadline.has_passed());
        match tensor
            .and_then(|tensor| analysis.values.harmless(&analysis.plan, tensor, obligation.rule, &analysis.facts))
        {
            Some(message) => {
                let harmless = Harmless { rule: obligation.rule, site: analysis.site(obligation.node), message };
                analysis.log.proved.push((obligation.node, obligation.rule));
                analysis.log.harmless.push(harmless);
            }
            None => analysis.log.open.push(obligation),
        }
    }
}
