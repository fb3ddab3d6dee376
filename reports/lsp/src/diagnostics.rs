//! Findings and errors as the editor shows them.

use serde_json::{Value, json};
use tensorproof_ir::report::{Finding, Note};
use tensorproof_ir::{InputError, Place, Status};
use tensorproof_render::finding_text;

use crate::check::Checked;
use crate::document::{Document, Range};

const ERROR: u8 = 1;
const WARNING: u8 = 2;
const INFORMATION: u8 = 3;
/// Beyond this many, findings bury the text that they are about.
const MOST_FINDINGS: usize = 200;

pub fn of_document(checked: &Checked, document: &Document) -> Vec<Value> {
    let mut diagnostics = Vec::from_iter(checked.error.iter().map(|error| of_error(error, document)));
    let Some(report) = &checked.report else { return diagnostics };
    diagnostics
        .extend(report.findings.iter().take(MOST_FINDINGS).map(|finding| of_finding(checked, finding, document)));
    let note = |note: &Note, severity| {
        Some(diagnostic(range_in(document, note.site.place.as_ref())?, severity, &note.message))
    };
    diagnostics.extend(report.warnings.iter().filter_map(|warning| note(warning, WARNING)));
    diagnostics.extend(report.notes.iter().filter_map(|each| note(each, INFORMATION)));
    if report.findings.len() > MOST_FINDINGS {
        let message = format!("`tensorproof check` shows {} more findings", report.findings.len() - MOST_FINDINGS);
        diagnostics.push(diagnostic(first_line(document), INFORMATION, &message));
    }
    if report.timed_out {
        diagnostics.push(diagnostic(first_line(document), INFORMATION, "the editor's time limit cut this check short"));
    }
    diagnostics
}

pub fn of_finding(checked: &Checked, finding: &Finding, document: &Document) -> Value {
    let severity = if finding.status == Status::Violated { ERROR } else { WARNING };
    let causes = finding.causes.iter().map(|cause| (&cause.site.place, cause.message.as_str()));
    let others = [(&finding.site.place, "it fails here"), (&finding.contract_place, "the contract's entry")];
    let elsewhere = others.into_iter().filter(|(place, _)| range_in(document, place.as_ref()).is_none());
    let related = causes.chain(elsewhere).filter_map(|(place, message)| {
        let place = place.as_ref()?;
        let other = checked.documents.get(&place.path)?;
        Some(json!({"location": {"uri": other.uri, "range": other.range(place.span)}, "message": message}))
    });
    let mut diagnostic = diagnostic(finding_range(checked, finding, document), severity, &finding_text(finding));
    diagnostic["code"] = json!(finding.rule.name());
    diagnostic["relatedInformation"] = related.collect();
    diagnostic
}

/// The site, or else the entry at fault in a contract. A finding that has neither here stands on the first line.
pub fn finding_range(checked: &Checked, finding: &Finding, document: &Document) -> Range {
    let entry = |restriction| checked.contract.as_ref()?.place_of(restriction);
    let in_contract = || finding.contract_place.as_ref().or_else(|| finding.restrictions.iter().find_map(entry));
    let range = range_in(document, finding.site.place.as_ref());
    range.or_else(|| range_in(document, in_contract())).unwrap_or_else(|| first_line(document))
}

fn of_error(error: &InputError, document: &Document) -> Value {
    let range = range_in(document, error.place.as_deref()).unwrap_or_else(|| first_line(document));
    let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
    let message = if error.path == document.path() { format!("{}{help}", error.cause) } else { error.to_string() };
    diagnostic(range, ERROR, &message)
}

fn diagnostic(range: Range, severity: u8, message: &str) -> Value {
    json!({"range": range, "severity": severity, "source": "tensorproof", "message": message})
}

fn range_in(document: &Document, place: Option<&Place>) -> Option<Range> {
    place.filter(|place| place.path == document.path()).map(|place| document.range(place.span))
}

fn first_line(document: &Document) -> Range {
    document.range(document.line(0))
}
