//! Findings in the manner of a compiler's diagnostics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use tensorproof_ir::report::{Finding, Layer, Report};
use tensorproof_ir::{Rule, Status};

use super::page::{DIM, FRAME, PLAIN, Page, status_style};
use crate::overview::{Index, origin, witness_description};
use crate::replay;
use crate::text::{clipped, grouped, located, site_name, some_of, tensor_summary, tensor_type};

/// How many findings are shown in full, and how many of one status, rule and operator among them.
const IN_FULL: usize = 5;
const ALIKE_IN_FULL: usize = 3;
const OPERANDS: usize = 4;
/// Sizes in a deep model can take pages to write out.
const LONGEST_SENTENCE: usize = 240;
const TRACE_STEPS: usize = 12;

/// Shows the findings that matter most, and counts the rest.
pub fn write(page: &mut Page, report: &Report, verbose: bool) {
    let index = Index::new(report);
    let mut findings: Vec<_> =
        report.findings.iter().filter(|finding| verbose || !finding.is_known() && !finding.needs_huge_input).collect();
    findings.sort_by_key(|finding| (finding.needs_huge_input, Reverse(finding.status)));
    let shows_all = verbose || findings.len() <= ALIKE_IN_FULL + 1;
    let (mut shown, mut alike) = (0, HashMap::new());
    let mut others: BTreeMap<(Reverse<Status>, Rule), Vec<String>> = BTreeMap::new();
    for finding in findings {
        let operator = index.layer(&finding.site).map(|layer| &layer.operator);
        let count: &mut usize = alike.entry((finding.status, finding.rule, operator)).or_default();
        *count += 1;
        if shows_all || (shown < IN_FULL && *count <= ALIKE_IN_FULL) {
            shown += 1;
            in_full(page, report, &index, finding, verbose);
        } else {
            let name = site_name(&finding.site).unwrap_or_else(|| finding.message.clone());
            others.entry((Reverse(finding.status), finding.rule)).or_default().push(name);
        }
    }
    if !others.is_empty() {
        page.gap();
        for ((Reverse(status), rule), names) in &others {
            let rest = format!(": {} more, at {}", grouped(names.len()), some_of(names, 2));
            page.line(&[(status_style(*status), &format!("{status}[{rule}]")), (PLAIN, &rest)]);
        }
        page.line(&[(DIM, "--verbose shows every finding.")]);
    }
}

/// A line for each finding that only an input without a range gives rise to.
pub fn of_huge_inputs(page: &mut Page, report: &Report) {
    let mut findings: Vec<_> =
        report.findings.iter().filter(|found| found.needs_huge_input && !found.is_known()).collect();
    findings.sort_by_key(|finding| Reverse(finding.status));
    if !findings.is_empty() {
        page.heading("Only for huge inputs", ", which a range in the contract rules out (--verbose shows more)");
    }
    for finding in findings.iter().take(ALIKE_IN_FULL) {
        let witness = finding.witness.as_ref().map_or(String::new(), |witness| {
            let saved = witness.path.as_ref().map(|path| format!(" (saved as {})", path.display()));
            format!(": {}{}", witness_description(witness), saved.unwrap_or_default())
        });
        let place = format!(" at {}{witness}", site_name(&finding.site).unwrap_or_default());
        let label = format!("{}[{}]", finding.status, finding.rule);
        page.line(&[(PLAIN, "  "), (status_style(finding.status), &label), (PLAIN, &place)]);
    }
    super::left_out(page, findings.len().saturating_sub(ALIKE_IN_FULL));
}

fn in_full(page: &mut Page, report: &Report, index: &Index, finding: &Finding, verbose: bool) {
    let Finding { status, rule, site, .. } = finding;
    let style = status_style(*status);
    let change = finding.change.map(|change| format!(" ({})", change.name())).unwrap_or_default();
    let brief = |text: &str| clipped(text, if verbose { usize::MAX } else { LONGEST_SENTENCE });
    let places = [site.place.as_ref(), finding.contract_place.as_ref()];
    page.diagnostic(style, &format!("{status}[{rule}]{change}"), &brief(&finding.message), &places);

    let layer = index.layer(site);
    let node = site.node.as_ref().map(|node| match layer {
        Some(layer) => format!("node {node} ({})", layer.operator),
        None => node.clone(),
    });
    match (&site.place, node) {
        (Some(place), node) => page.snippet("-->", place, style, &node.unwrap_or_default()),
        (None, Some(node)) => page.pointer("-->", &node),
        (None, None) => {}
    }
    for (label, text) in origin(finding) {
        page.framed("", DIM, &format!("{label} {text}"));
    }
    if let Some(layer) = layer.filter(|_| *rule != Rule::Unsupported) {
        operands(index, layer, *rule).for_each(|operand| page.framed("", PLAIN, &brief(&operand)));
    }
    if let Some(place) = &finding.contract_place {
        page.snippet(":::", place, FRAME, if rule.is_promise() { "promised here" } else { "allowed here" });
    }

    for detail in &finding.details {
        page.remark("note", &[brief(detail)]);
    }
    page.remark(
        "cause",
        &finding.causes.iter().map(|cause| brief(&located(&cause.site, &cause.message))).collect::<Vec<_>>(),
    );
    witness(page, report, finding, verbose);
    page.remark("safe when", finding.safe_when.as_slice());
    page.remark("help", finding.repair.as_slice());
}

/// What goes into the node: shapes where they are at fault, and otherwise the ranges too.
fn operands(index: &Index, layer: &Layer, rule: Rule) -> impl Iterator<Item = String> {
    let describe = if matches!(rule, Rule::Shape | Rule::Profile) { tensor_type } else { tensor_summary };
    let tensors = layer.inputs.iter().filter_map(|name| index.tensor(name));
    tensors.take(OPERANDS).map(move |tensor| format!("{}: {}", tensor.name, describe(tensor)))
}

fn witness(page: &mut Page, report: &Report, finding: &Finding, verbose: bool) {
    let Some(witness) = &finding.witness else { return };
    let python = replay::python(report, finding);
    let description = witness_description(witness);
    let saved = match &witness.path {
        Some(path) => {
            let other = witness.other_path.as_ref().map(|other| format!(" and {}", other.display()));
            format!(" (saved as {}{})", path.display(), other.unwrap_or_default())
        }
        None if python.is_none() && !witness.inputs.is_empty() => " (--witness-dir DIR saves it)".to_owned(),
        None => String::new(),
    };
    page.remark("fails with", &[format!("{description}{saved}")]);
    let mut steps = witness.trace.clone();
    if !verbose && steps.len() > TRACE_STEPS {
        let middle = TRACE_STEPS / 3..steps.len() - TRACE_STEPS / 2;
        steps.splice(middle.clone(), [format!("… {} more steps", grouped(middle.len()))]);
    }
    page.remark("run", &steps);
    if let Some(lines) = python {
        page.remark("replay", &lines);
    }
}
