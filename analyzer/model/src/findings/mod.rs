//! Turns open obligations into findings that lead to the repair.

mod budgets;
mod causes;
mod consequences;
mod huge;
mod notes;
mod repair;
mod roots;
mod wording;

pub use consequences::fold_consequences;
pub use huge::set_huge_inputs_apart;
pub use repair::bound_inputs;
use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::Budget;
use tensorproof_domains::size::Cond;
use tensorproof_ir::report::{Finding, Harmless, Report, Restriction};
use tensorproof_ir::stage::TensorId;
use tensorproof_ir::{Rule, Status};
use tensorproof_ledger::Evidence;

use self::roots::Root;
use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::restrictions::{categories, direct, tidy};
use crate::witness;
use crate::witness::Outcome;

/// Each search goes over the graph however soon it ends, so without this, time would grow with the square of its size.
const SEARCHES: Budget = Budget::new(250_000, "nodes passed in searches under one rule");
const NOT_SOUGHT: Outcome = Outcome::NotFound { largest: None };

/// Everything but the facts about the model.
pub fn report(cases: &[Analysis]) -> Report {
    let first = &cases[0];
    let mut report = Report { path: first.model.path.clone(), ..Report::default() };
    for analysis in cases {
        analysis.ledger.credit(&mut report);
        for proof in analysis.ledger.proofs() {
            if let Evidence::Harmless { reason, .. } = proof.evidence {
                report.harmless.push(Harmless {
                    rule: proof.rule,
                    site: analysis.site(proof.site),
                    message: reason.clone(),
                });
            }
        }
        report.notes.extend(notes::list(analysis));
        report.timed_out |= analysis.timed_out;
    }
    let findings = findings(cases, |_| true);
    report.timed_out |= !findings.is_empty() && first.options.deadline.has_passed();
    findings.into_iter().for_each(|finding| report.add(finding));
    let mut seen = FxHashSet::default();
    report.harmless.retain(|entry| seen.insert((entry.site.node.clone(), entry.rule.to_string())));
    report.notes.retain(|note| seen.insert((note.site.node.clone(), note.message.clone())));
    report
}

/// One for each rule that is wanted and each node at which it is open.
fn findings(cases: &[Analysis], is_wanted: fn(Rule) -> bool) -> Vec<Finding> {
    let (mut findings, mut positions) = (Vec::<Finding>::new(), FxHashMap::default());
    for analysis in cases {
        let mut open: Vec<_> = analysis.ledger.open().filter(|open| is_wanted(open.rule)).collect();
        open.sort_by_key(|obligation| obligation.node);
        let mut searcher = Searcher {
            witnesses: witness::Searcher::new(analysis).among(cases.len()),
            tainted: Vec::new(),
            shown: Vec::new(),
            nodes_passed: FxHashMap::default(),
        };
        for obligation in open {
            let key =
                (obligation.rule, analysis.site(obligation.node).node.unwrap_or_else(|| obligation.message.clone()));
            match positions.get(&key).map(|position: &usize| &mut findings[*position]) {
                Some(known) if searcher.skips(obligation) => (known.safe_when, known.restrictions) = (None, Vec::new()),
                Some(known) => merge(known, analysis, obligation, &mut searcher),
                None => {
                    positions.insert(key, findings.len());
                    findings.push(match searcher.skips(obligation) {
                        true => unexamined(analysis, obligation),
                        false => describe(analysis, obligation, searcher.search(analysis, obligation)),
                    });
                }
            }
        }
    }
    findings
}

/// Seeks no witness for what follows from a failure that already has one.
struct Searcher<'a> {
    witnesses: witness::Searcher<'a>,
    /// The results that are known to be non-finite or wrapped in some run.
    tainted: Vec<(Rule, TensorId)>,
    /// The roots that have a witness.
    shown: Vec<Root>,
    nodes_passed: FxHashMap<Rule, usize>,
}

impl Searcher<'_> {
    fn skips(&self, obligation: &Obligation) -> bool {
        let passed = self.nodes_passed.get(&obligation.rule);
        obligation.refuted.is_none() && passed.is_some_and(|passed| *passed > SEARCHES.steps)
    }

    fn search(&mut self, analysis: &Analysis, obligation: &Obligation) -> Outcome {
        if let Some((witness, message)) = obligation.refuted.clone() {
            return Outcome::Found { witness, message };
        }
        let rule = obligation.rule;
        let mut tainted = self.tainted.iter().filter(|(broken, _)| *broken == rule).peekable();
        let cone = tainted.peek().map(|_| analysis.cone(obligation)).unwrap_or_default();
        if rule == Rule::Unsupported
            || analysis.options.ranges_only
            || analysis.options.deadline.has_passed()
            || tainted.any(|(_, tensor)| cone[tensor.0] && !may_fail_apart(analysis, obligation, *tensor))
        {
            return NOT_SOUGHT;
        }
        let root = Root::of(analysis, obligation).filter(|root| !matches!(root, Root::Large(_)));
        if root.as_ref().is_some_and(|root| self.shown.contains(root)) {
            return NOT_SOUGHT;
        }
        *self.nodes_passed.entry(rule).or_default() += analysis.model.graph.nodes.len();
        let outcome = self.witnesses.search(obligation);
        if let Outcome::Found { message, .. } = &outcome
            && !analysis.is_waived(obligation)
        {
            let at = analysis.site(obligation.node).node.map(|node| format!(" at {node}")).unwrap_or_default();
            analysis.options.progress.announce(format!("found a failing input for {rule}{at}: {message}"));
            self.tainted.extend(obligation.tensor.filter(|_| rule.taints()).map(|tensor| (rule, tensor)));
            self.shown.extend(root);
        }
        outcome
    }
}

/// Under a contract, a 16-bit model may overflow for several reasons, such as a mask and a square, and each needs
/// its own repair. The same operator in a later layer is no news.
fn may_fail_apart(analysis: &Analysis, obligation: &Obligation, tainted: TensorId) -> bool {
    let (step, operator) = (&analysis.plan[tainted], |node: Option<usize>| Some(&analysis.plan.nodes[node?].op_type));
    let is_narrow = step.tensor.dtype != step.tensor.dtype.widened();
    is_narrow && !analysis.contract.inputs.is_empty() && operator(step.node) != operator(obligation.node)
}

fn unexamined(analysis: &Analysis, obligation: &Obligation) -> Finding {
    let details = vec![format!("The analysis used up its budget of {SEARCHES}. Repair the earlier findings first.")];
    let site = analysis.site(obligation.node);
    Finding { details, ..Finding::new(obligation.rule, Status::Unknown, site, &obligation.message) }
}

fn describe(analysis: &Analysis, obligation: &Obligation, outcome: Outcome) -> Finding {
    let mut finding =
        Finding::new(obligation.rule, Status::Unknown, analysis.site(obligation.node), &obligation.message);
    if analysis.options.deadline.has_passed() && matches!(outcome, Outcome::NotFound { .. }) {
        return finding;
    }
    finding.origin = wording::origin(analysis, obligation);
    if let Some((message, keeps_own)) = wording::message(analysis, obligation) {
        let plain = std::mem::replace(&mut finding.message, message);
        finding.details.extend(keeps_own.then(|| format!("What is left to show: {plain}.")));
    }
    let safe = worth_saying(analysis, obligation);
    let restrictions = direct(analysis, obligation);
    let is_long =
        safe.sizes().iter().map(|size| size.parts()).sum::<u32>() > if restrictions.is_some() { 4 } else { 16 };
    if !matches!(safe, Cond::Constant(_)) && !is_long {
        finding.details.push(format!("{} {safe}", if obligation.exact { "It needs" } else { "It is safe if" }));
    }
    if obligation.rule == Rule::Unsupported {
        finding.details.extend(consequences::skipped(analysis));
    }
    finding.causes = causes::trace(analysis, obligation, &safe);
    finding.contract_place = obligation.promise.clone();
    finding.repair = repair::suggest(analysis, obligation);
    match outcome {
        Outcome::Found { witness, message } => {
            let is_news = message != obligation.message && categories(analysis, obligation).is_none();
            finding.details.extend(is_news.then(|| format!("When it ran: {message}")));
            (finding.status, finding.witness) = (Status::Violated, Some(witness));
        }
        Outcome::NotFound { largest } => {
            finding.details.extend(budgets::exhausted(analysis, obligation));
            finding.repair = repair::for_unknown(analysis, obligation, largest).or(finding.repair);
            finding.details.extend(
                largest.map(|largest| format!("The largest magnitude that search found here is {largest:.3e}.")),
            );
        }
    }
    if let Some(restrictions) = restrictions {
        set_restrictions(analysis, &mut finding, restrictions);
        finding.details.retain(|detail| finding.safe_when.as_ref().is_none_or(|same| !detail.ends_with(same)));
    }
    finding
}

/// The obligation's condition, simplified. That a node is safe when it has nothing to compute is no help.
fn worth_saying(analysis: &Analysis, obligation: &Obligation) -> Cond {
    let safe = obligation.facts.simplify_cond(&obligation.safe);
    let is_empty =
        |tensor: TensorId| obligation.facts.with(&safe).proves(&analysis.plan[tensor].tensor.count().equals(0));
    if !matches!(safe, Cond::Constant(_)) && obligation.tensor.is_some_and(is_empty) { Cond::FALSE } else { safe }
}

/// Another obligation of the same rule at the same node, or the same one in another case or trip.
fn merge(known: &mut Finding, analysis: &Analysis, obligation: &Obligation, searcher: &mut Searcher) {
    let outcome = if known.status == Status::Violated { NOT_SOUGHT } else { searcher.search(analysis, obligation) };
    let mut other = describe(analysis, obligation, outcome);
    if other.status > known.status {
        std::mem::swap(known, &mut other);
    }
    let both = !known.restrictions.is_empty() && !other.restrictions.is_empty();
    let mut restrictions = std::mem::take(&mut known.restrictions);
    restrictions.extend(other.restrictions);
    known.safe_when = None;
    if both {
        set_restrictions(analysis, known, tidy(restrictions));
    }
}

pub fn set_restrictions(analysis: &Analysis, finding: &mut Finding, restrictions: Vec<Restriction>) {
    let place = restrictions.iter().find_map(|restriction| analysis.contract.place_of(restriction)).cloned();
    let text = |restriction: &Restriction| match restriction {
        Restriction::Require(Cond::Any(_)) if restrictions.len() > 1 => format!("({restriction})"),
        _ => restriction.to_string(),
    };
    finding.contract_place = finding.contract_place.take().or(place);
    finding.safe_when = Some(restrictions.iter().map(text).collect::<Vec<_>>().join(" and "));
    finding.restrictions = restrictions;
}

impl Analysis<'_> {
    /// The open obligations that count toward the verdict.
    pub fn unwaived(&self) -> impl Iterator<Item = &Obligation> {
        self.ledger.open().filter(|open| !self.is_waived(open))
    }

    pub fn is_waived(&self, obligation: &Obligation) -> bool {
        let label = obligation.node.map(|node| &self.plan.nodes[node].label);
        let waivers = self.contract.waivers.iter().map(|entry| &entry.value);
        waivers
            .into_iter()
            .any(|waiver| waiver.rule == obligation.rule && (waiver.node.is_none() || waiver.node.as_ref() == label))
    }
}
