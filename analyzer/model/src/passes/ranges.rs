//! Judges the obligations of stages and nodes again, by ranges that are tighter than the walk's.

use tensorproof_domains::Interval;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::Rule;
use tensorproof_ledger::Evidence;

use crate::graph::Analysis;
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::Pass;

pub const PASS: Pass = Pass {
    name: "ranges",
    rules: &[Rule::NonFinite, Rule::Index, Rule::IntOverflow, Rule::DivZero],
    run: |analysis| analysis.judge_each(|open| judge(analysis, open).or_else(|| judge_on_elements(analysis, open))),
};

/// A condition on sizes that are elements of tensors, such as that no element fails a kernel's test.
fn judge_on_elements(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let bounds = open.safe.symbols().into_iter().filter_map(|symbol| {
        let size = analysis.data_sizes.get(&symbol).filter(|size| size.element.is_some())?;
        let (low, high) = analysis.values.hull(&analysis.plan, *size.of.first()?).range?;
        Some(Size::from(symbol).within(Interval::new(low.to_i128(), high.to_i128())))
    });
    let known = Some(Cond::all(bounds)).filter(|known| *known != Cond::TRUE && open.claim.is_none())?;
    let facts = open.facts.with(&known);
    facts.proves(&open.safe).then(|| Judgement::Proved(Evidence::Implied { condition: open.safe.clone(), facts }))
}

fn judge(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let (Analysis { plan, values, options, .. }, facts, tensor) = (analysis, &open.facts, open.tensor?);
    let proved = || Judgement::Proved(Evidence::Ranges { tensor, facts: facts.clone() });
    match open.claim.as_ref()? {
        Claim::Integers if open.rule != Rule::Alias && !options.deadline.has_passed() => {
            let mut checks = values.checks(plan, tensor, facts);
            checks.retain(|check| check.rule == open.rule);
            (!checks.is_empty() && checks.iter().all(|check| facts.proves(&check.safe))).then(proved)
        }
        Claim::Finite => {
            let check = values.non_finite(plan, open.node?, facts)?;
            Some(if check.safe == Cond::TRUE { proved() } else { open.restated(check.message) })
        }
        _ => None,
    }
}
