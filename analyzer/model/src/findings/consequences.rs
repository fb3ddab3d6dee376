//! One cause gives one finding.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::Cond;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::report::{Finding, Note, Report, Restriction};
use tensorproof_ir::{Rule, Status};

use super::roots::Root;
use crate::graph::Analysis;
use crate::passes::{self, Effort};
use crate::restrictions::{combined, plain_text, restricted};

pub fn skipped(analysis: &Analysis) -> Option<String> {
    let count = analysis.log.skipped.len();
    (count > 0).then(|| format!("Not analysed, for want of an operand: {}.", nodes(count)))
}

/// Leaves one finding for each cause. The summary still counts the others.
pub fn fold_consequences(cases: &[Analysis], report: &mut Report) {
    fold_followers(cases, report);
    cases.iter().for_each(|case| fold_inexact_sizes(case, report));
    // Limits from different cases of the contract may exclude one another.
    for finding in &mut report.findings {
        let is_empty = |limit: &Restriction| matches!(limit, Restriction::Dim { low: Some(low), high: Some(high), .. } if low > high);
        if finding.restrictions.iter().any(is_empty) {
            (finding.safe_when, finding.restrictions) = (None, Vec::new());
        }
    }
    fold_weaker_limits(cases[0].contract, report);
    fold_repeats(cases, report);
    fold_repaired(&cases[0], report);
    if report.timed_out && cases[0].contract.waivers.is_empty() {
        // Layers that there was no time for all say the same.
        let mut seen = FxHashSet::default();
        report
            .findings
            .retain(|found| found.status != Status::Unknown || seen.insert((found.rule, found.message.clone())));
    }
}

/// Shapes that are in doubt only because a computed size was not followed all have that one cause.
fn fold_inexact_sizes(case: &Analysis, report: &mut Report) {
    let on_dims = |(_, exact_if): &&(usize, Cond)| exact_if.symbols().iter().all(|symbol| case.dims.contains(symbol));
    let mut is_first = true;
    for open in case
        .unwaived()
        .filter(|open| open.rule == Rule::Shape && case.log.inexact.iter().any(|exact_if| on_dims(&exact_if)))
    {
        let site = case.site(open.node);
        let is_own =
            |found: &Finding| found.rule == Rule::Shape && found.status == Status::Unknown && found.site == site;
        let cause = case.inexact_behind(std::iter::once(open)).find(on_dims);
        let Some((position, (node, exact_if))) = report.findings.iter().position(is_own).zip(cause) else { continue };
        if !std::mem::take(&mut is_first) {
            report.findings.remove(position);
            continue;
        }
        let finding = &mut report.findings[position];
        finding.message =
            "the sizes from here on rest on arithmetic that may round or wrap, so they are not known".into();
        finding.details.clear();
        let message = format!("its result is exact only if {}", plain_text(exact_if, &case.entry));
        finding.causes = vec![Note { site: case.site(Some(*node)), message }];
        finding.repair = Some("give the dims an upper bound in the contract".into());
    }
}

/// An input that is too small fails layer after layer. Where the contract says nothing of a dim,
/// only the strictest of those limits is news.
fn fold_weaker_limits(contract: &Contract, report: &mut Report) {
    let is_limit = |finding: &Finding| {
        let on_free_dim =
            |limit: &Restriction| matches!(limit, Restriction::Dim { name, .. } if !contract.dims.contains_key(name));
        finding.rule == Rule::Shape && !finding.restrictions.is_empty() && finding.restrictions.iter().all(on_free_dim)
    };
    let covers = |strict: &Finding, weak: &Finding| {
        let implied = |limit| strict.restrictions.iter().any(|other| combined(limit, other).as_ref() == Some(other));
        is_limit(strict) && strict.status >= weak.status && weak.restrictions.iter().all(implied)
    };
    let mut position = 0;
    while contract.waivers.is_empty() && position < report.findings.len() {
        let (weak, later) = (&report.findings[position], &report.findings[position + 1..]);
        if is_limit(weak) && later.iter().any(|strict| covers(strict, weak)) {
            report.findings.remove(position);
        } else {
            position += 1;
        }
    }
}

/// One mistake of an exporter shows in each layer, in the same words.
fn fold_repeats(cases: &[Analysis], report: &mut Report) {
    let operators: FxHashMap<_, _> =
        cases.iter().flat_map(|case| &case.plan.nodes).map(|node| (&node.label, &node.op_type)).collect();
    let (mut firsts, mut repeats) = (FxHashMap::default(), BTreeMap::<usize, Vec<String>>::new());
    for finding in std::mem::take(&mut report.findings) {
        let node =
            finding.site.node.clone().filter(|_| finding.rule == Rule::Shape && cases[0].contract.waivers.is_empty());
        let likeness =
            |node| (finding.status, operators.get(node).copied(), finding.message.clone(), finding.safe_when.clone());
        match node.as_ref().map(|node| *firsts.entry(likeness(node)).or_insert(report.findings.len())) {
            Some(first) if first < report.findings.len() => repeats.entry(first).or_default().extend(node),
            _ => report.findings.push(finding),
        }
    }
    for (first, others) in repeats {
        let more = if others.len() > 1 { format!(" and {} more", others.len() - 1) } else { String::new() };
        report.findings[first].details.push(format!("The same goes for {}{more}.", others[0]));
    }
}

/// Sizes that a violated finding rules out may leave later nodes in doubt. Those that are proved once the violated ones
/// are repaired become a sentence of the last of them.
fn fold_repaired(first: &Analysis, report: &mut Report) {
    let is_root = |found: &Finding| {
        found.status == Status::Violated && found.rule == Rule::Shape && !found.restrictions.is_empty()
    };
    let is_doubt = |found: &Finding| {
        found.status == Status::Unknown && matches!(found.rule, Rule::Shape | Rule::Bounds | Rule::Uninit)
    };
    let Some(root) = report.findings.iter().position(is_root) else { return };
    if !first.contract.waivers.is_empty() || !report.findings[root..].iter().any(is_doubt) {
        return;
    }
    let limits = report.findings.iter().filter(|found| is_root(found)).flat_map(|found| &found.restrictions);
    let Some(repaired) = restricted(first.model, first.contract, limits) else { return };
    let options = first.options.for_search();
    let Ok(cases) = passes::analyse(first.model, &repaired, &options, Effort::Final) else { return };
    if cases.iter().any(|case| case.timed_out || !case.log.skipped.is_empty()) {
        return;
    }
    let open: FxHashSet<_> =
        cases.iter().flat_map(|case| case.ledger.open().map(|open| (open.rule, case.site(open.node).node))).collect();
    let mut later = report.findings.split_off(root);
    let before = later.len();
    later.retain(|found| !is_doubt(found) || open.contains(&(found.rule, found.site.node.clone())));
    let folded = before - later.len();
    if let Some(last) = later.iter_mut().rfind(|found| is_root(found)).filter(|_| folded > 0) {
        let are = if folded == 1 { "is" } else { "are" };
        last.details.push(format!(
            "{} that {are} left open {are} proved within the limits of the violated findings.",
            nodes(folded)
        ));
    }
    report.findings.extend(later);
}

/// An unknown finding that follows from an earlier one of its rule becomes a sentence of that one.
fn fold_followers(cases: &[Analysis], report: &mut Report) {
    let position_of: FxHashMap<_, _> = (report.findings.iter().enumerate())
        .filter_map(|(position, finding)| Some(((finding.rule, finding.site.node.clone()?), position)))
        .collect();
    let mut root_of = FxHashMap::default();
    let mut independent = FxHashSet::default();
    for analysis in cases {
        // What goes wrong for ordinary inputs does not follow from what needs huge ones.
        let rules = Rule::ALL.iter().copied().filter(|rule| rule.taints());
        for (rule, is_huge) in rules.flat_map(|rule| [(rule, false), (rule, true)]) {
            let open = analysis.ledger.open().filter(|open| open.rule == rule && !analysis.is_waived(open));
            let finding_at: FxHashMap<_, _> = open
                .filter_map(|open| {
                    Some((open.node?, *position_of.get(&(rule, analysis.plan.nodes[open.node?].label.clone()))?))
                })
                .filter(|(_, position)| report.findings[*position].needs_huge_input == is_huge)
                .collect();
            if finding_at.len() < 2 {
                continue;
            }
            // The earliest finding upstream of each tensor.
            let mut upstream: Vec<Option<usize>> = Vec::with_capacity(analysis.plan.steps.len());
            for step in &analysis.plan.steps {
                let here = step.node.and_then(|node| finding_at.get(&node).copied());
                let inherited = step.definition.operands().iter().filter_map(|operand| upstream[operand.id.0]).min();
                upstream.push(here.into_iter().chain(inherited).min());
            }
            for (node, finding) in finding_at {
                let root = analysis.plan.nodes[node].inputs.iter().filter_map(|input| upstream[input.0]).min();
                match root.filter(|root| *root < finding && report.findings[finding].status == Status::Unknown) {
                    Some(root) => drop(root_of.entry(finding).or_insert(root)),
                    None => drop(independent.insert(finding)),
                }
            }
        }
    }
    root_of.retain(|finding, root| !independent.contains(finding) && independent.contains(root));
    let twins = twins(cases, report, &position_of, &root_of);
    root_of.values_mut().for_each(|root| *root = *twins.get(root).unwrap_or(root));
    root_of.extend(twins);
    let mut followers = vec![0; report.findings.len()];
    root_of.values().for_each(|root| followers[*root] += 1);
    let findings = std::mem::take(&mut report.findings).into_iter().zip(followers).enumerate();
    for (_, (mut finding, followers)) in findings.filter(|(position, _)| !root_of.contains_key(position)) {
        if followers > 0 {
            let (others, are) = (nodes(followers), if followers == 1 { "is" } else { "are" });
            let reach = if finding.status == Status::Unknown { "The proof gets this far. " } else { "" };
            finding.details.push(format!("{reach}For the same cause, {others} after this one {are} left open too."));
        }
        report.findings.push(finding);
    }
}

/// For each unknown finding that follows from no other but has the root of an earlier one, that earlier one.
fn twins(
    cases: &[Analysis],
    report: &Report,
    position_of: &FxHashMap<(Rule, String), usize>,
    followers: &FxHashMap<usize, usize>,
) -> FxHashMap<usize, usize> {
    let ([analysis], mut firsts, mut twins) = (cases, FxHashMap::default(), FxHashMap::default()) else {
        return FxHashMap::default();
    };
    for open in analysis.unwaived() {
        let position =
            open.node.and_then(|node| position_of.get(&(open.rule, analysis.plan.nodes[node].label.clone())));
        let Some(&position) = position.filter(|position| !followers.contains_key(position)) else { continue };
        let Some(root) = Root::of(analysis, open).filter(|_| !twins.contains_key(&position)) else { continue };
        let first = *firsts.entry((root, report.findings[position].needs_huge_input)).or_insert(position);
        let leads_others = || firsts.values().any(|first| *first == position);
        if first < position && report.findings[position].status == Status::Unknown && !leads_others() {
            twins.insert(position, first);
        }
    }
    twins
}

fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}
