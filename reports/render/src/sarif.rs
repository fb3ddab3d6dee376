//! SARIF 2.1.0, for code-scanning services.

use std::path::Path;

use serde_json::{Value, json};
use tensorproof_ir::report::{Change, Finding, Note, Report, Site};
use tensorproof_ir::{InputError, Place, Rule, Status};

use crate::fingerprint::fingerprints;
use crate::overview::{check_command, finding_text};
use crate::text::{escaped, located, uri};
use crate::{TOOL, VERSION, rules};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// One log with one run, since services reject several runs of one tool in an upload.
pub fn render(reports: &[Report], errors: &[InputError]) -> String {
    let mut invocations: Vec<_> = reports.iter().map(invocation).collect();
    invocations.extend(errors.iter().map(failed_invocation));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": TOOL,
                "semanticVersion": VERSION,
                "rules": Rule::ALL.iter().copied().map(descriptor).collect::<Vec<_>>(),
            }},
            "columnKind": "unicodeCodePoints",
            "invocations": invocations,
            "results": reports.iter().flat_map(results).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

fn descriptor(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rules::summary(rule)},
        "fullDescription": {"text": rules::summary(rule)},
        "help": {"text": rules::explain(rule), "markdown": rules::section(rule)},
        "defaultConfiguration": {"level": "error"},
    })
}

fn invocation(report: &Report) -> Value {
    let notification = |level: &str, note: &Note| json!({"level": level, "message": message(&note.message), "locations": [location(&report.path, &note.site)]});
    let warnings = report.warnings.iter().map(|warning| notification("warning", warning));
    let notes = report.notes.iter().map(|note| notification("note", note));
    json!({
        "commandLine": check_command(report),
        "executionSuccessful": true,
        "toolExecutionNotifications": warnings.chain(notes).collect::<Vec<_>>(),
    })
}

fn failed_invocation(error: &InputError) -> Value {
    let site = Site { node: None, place: error.place.as_deref().cloned() };
    json!({
        "executionSuccessful": false,
        "toolExecutionNotifications": [
            {"level": "error", "message": message(&error.to_string()), "locations": [location(&error.path, &site)]},
        ],
    })
}

fn results(report: &Report) -> Vec<Value> {
    let open = report.findings.iter().map(|finding| (finding, None));
    let waived = report.waived.iter().map(|waived| (&waived.finding, Some(&waived.reason)));
    let entry = |((finding, reason), fingerprint): ((&Finding, Option<&String>), String)| {
        let mut result = result(&report.path, finding);
        result["partialFingerprints"] = json!({"tensorproof/v1": fingerprint});
        if report.model.is_some() && finding.site.place.is_none() {
            // GitHub matches by this key alone, and cannot compute it from a binary file.
            result["partialFingerprints"]["primaryLocationLineHash"] = json!(format!("{fingerprint}:1"));
        }
        result["suppressions"] =
            reason.iter().map(|reason| json!({"kind": "external", "justification": reason})).collect();
        result
    };
    open.chain(waived).zip(fingerprints(report)).map(entry).collect()
}

fn result(file: &Path, finding: &Finding) -> Value {
    let contract = finding.contract_place.iter().map(|place| Note {
        site: Site { node: None, place: Some(place.clone()) },
        message: "the contract's entry".to_owned(),
    });
    let related = finding.causes.iter().cloned().chain(contract).enumerate().map(|(id, note)| {
        let mut related = location(file, &note.site);
        related["id"] = json!(id);
        related["message"] = message(&located(&Site { place: None, ..note.site }, &note.message));
        related
    });
    let mut result = json!({
        "ruleId": finding.rule.name(),
        "ruleIndex": Rule::ALL.iter().position(|rule| *rule == finding.rule),
        "level": if finding.status == Status::Violated { "error" } else { "warning" },
        "message": message(&finding_text(finding)),
        "locations": [location(file, &finding.site)],
        "relatedLocations": related.collect::<Vec<_>>(),
        "properties": {"status": finding.status.name(), "safeWhen": finding.safe_when},
    });
    if let Some(change) = finding.change {
        result["baselineState"] = json!(match change {
            Change::New => "new",
            Change::Worse => "updated",
            Change::Known => "unchanged",
        });
    }
    result
}

/// In SARIF's plain text, `[text](target)` is a link, which no name from a model may become.
fn message(text: &str) -> Value {
    let lines: Vec<_> = text.lines().map(|line| escaped(line).replace("](", "] (")).collect();
    json!({"text": lines.join("\n")})
}

/// Services show only results that have a line, so a node of a binary model stands at line 1.
fn location(file: &Path, site: &Site) -> Value {
    let (file, region) =
        site.place.as_ref().map_or((file, json!({"startLine": 1})), |place| (&place.path, region(place)));
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": region}});
    if let Some(node) = &site.node {
        location["logicalLocations"] = json!([{"fullyQualifiedName": node, "kind": "element"}]);
    }
    location
}

fn region(place: &Place) -> Value {
    let mut left = place.span.end.saturating_sub(place.span.start);
    let is_inside = |c: &char| left.checked_sub(c.len_utf8()).map(|rest| left = rest).is_some();
    let length = place.line_text.chars().skip(place.column.saturating_sub(1)).take_while(is_inside).count();
    json!({"startLine": place.line, "startColumn": place.column, "endColumn": place.column + length})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn several_files_share_one_run_and_each_result_has_a_line() {
        let log: Value = serde_json::from_str(&render(&[fixtures::model(), fixtures::program()], &[])).unwrap();
        let [node, line] = [0, 1].map(|position| &log["runs"][0]["results"][position]["locations"][0]);
        assert_eq!(node["physicalLocation"]["region"], json!({"startLine": 1}));
        assert_eq!(node["logicalLocations"][0]["fullyQualifiedName"], "/embed/Add");
        assert_eq!(line["physicalLocation"]["region"], json!({"startLine": 2, "startColumn": 2, "endColumn": 6}));
    }

    #[test]
    fn paths_are_percent_encoded() {
        assert_eq!(uri(Path::new("./my models/é#1.onnx")), "my%20models/%C3%A9%231.onnx");
    }
}
