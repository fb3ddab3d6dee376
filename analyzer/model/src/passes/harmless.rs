//! Closes the obligations of NaNs, infinities and wrapped integers that provably change no output.

use tensorproof_ledger::Evidence;

use crate::graph::Analysis;
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::Pass;

pub const PASS: Pass = Pass {
    name: "harmless faults",
    // Few faults are harmless, so a budget that runs out here is seldom why one stays open.
    rules: &[],
    run: |analysis| analysis.judge_each(|open| judge(analysis, open)),
};

fn judge(analysis: &Analysis, open: &Obligation) -> Option<Judgement> {
    let is_fault = open.rule.taints() && !matches!(open.claim, Some(Claim::NoNan(_)));
    let tensor = open.tensor.filter(|_| is_fault && !analysis.options.deadline.has_passed())?;
    let reason = analysis.values.harmless(&analysis.plan, tensor, open.rule, &analysis.facts)?;
    Some(Judgement::Proved(Evidence::Harmless { tensor, reason }))
}
