//! Quick fixes. For a model they narrow its contract or waive a finding, and for a program they write what was inferred.

use serde_json::{Value, json};
use tensorproof_contract::Editor;
use tensorproof_ir::Span;
use tensorproof_ir::contract::Waiver;
use tensorproof_ir::report::{Finding, Restriction};

use crate::check::Checked;
use crate::document::{Document, Range};
use crate::{diagnostics, inferred};

/// Many findings may share a line, and a menu of all their fixes would be of no use.
const MOST_FINDINGS: usize = 8;
const REASON: &str = "say here why this is acceptable";

/// `can_create` tells whether the editor lets a fix make a contract that does not exist yet.
pub fn at(checked: &Checked, document: &Document, range: Range, can_create: bool) -> Vec<Value> {
    match checked.model {
        Some(_) => for_model(checked, document, range, can_create),
        None => for_program(checked, document, range),
    }
}

/// A fix is offered on its hint's line, and on each finding that it closes.
fn for_program(checked: &Checked, document: &Document, range: Range) -> Vec<Value> {
    let all = checked.report.iter().flat_map(|report| inferred::in_document(report, document));
    let actions = all.filter_map(|inferred| {
        let fix = inferred.fix?;
        let is_here = |finding: &&Finding| diagnostics::finding_range(checked, finding, document).shares_a_line_with(range);
        let closed = fix.closes.iter().copied().filter(is_here).take(MOST_FINDINGS);
        let closed: Vec<_> = closed.map(|finding| diagnostics::of_finding(checked, finding, document)).collect();
        (!closed.is_empty() || (range.start.line..=range.end.line).contains(&inferred.line)).then(|| {
            let edit = json!({"changes": {&document.uri: [fix.edit]}});
            json!({"title": fix.title, "kind": "quickfix", "isPreferred": !closed.is_empty(), "diagnostics": closed, "edit": edit})
        })
    });
    actions.collect()
}

fn for_model(checked: &Checked, document: &Document, range: Range, can_create: bool) -> Vec<Value> {
    let Some(report) = checked.report.as_ref().filter(|_| can_create || checked.contract_document().is_some()) else {
        return Vec::new();
    };
    let is_here = |finding: &&Finding| diagnostics::finding_range(checked, finding, document).shares_a_line_with(range);
    let findings: Vec<_> = report.findings.iter().filter(is_here).take(MOST_FINDINGS).collect();
    let action = |title: String, finding: &Finding, is_preferred: bool, change: &dyn Fn(&mut Editor)| {
        let diagnostics = [diagnostics::of_finding(checked, finding, document)];
        let edit = edit(checked, change)?;
        Some(
            json!({"title": title, "kind": "quickfix", "isPreferred": is_preferred, "diagnostics": diagnostics, "edit": edit}),
        )
    };

    let mut actions = Vec::new();
    let mut offered: Vec<&[Restriction]> = Vec::new();
    for finding in &findings {
        let restrictions = &finding.restrictions[..];
        if !restrictions.is_empty() && !offered.contains(&restrictions) {
            offered.push(restrictions);
            let conditions: Vec<_> = restrictions.iter().map(ToString::to_string).collect();
            let title = format!("Restrict the contract to {}", conditions.join(" and "));
            actions.extend(action(title, finding, true, &|editor| restrict(editor, restrictions)));
        }
    }
    let limits = report.model.iter().flat_map(|model| &model.envelope).flat_map(|envelope| &envelope.limits);
    let limits: Vec<_> = limits.map(|limit| limit.restriction.clone()).collect();
    if let Some(finding) = findings.first().filter(|_| !limits.is_empty() && !offered.contains(&&limits[..])) {
        let title = "Restrict the contract to every limit that was found".to_owned();
        actions.extend(action(title, finding, false, &|editor| restrict(editor, &limits)));
    }
    for finding in &findings {
        let waiver = Waiver { rule: finding.rule, node: finding.site.node.clone(), reason: REASON.to_owned() };
        let title = format!("Waive {} at {}", waiver.rule, waiver.node.as_deref().unwrap_or("every node"));
        actions.extend(action(title, finding, false, &|editor| editor.waive(&waiver)));
    }
    actions
}

fn restrict(editor: &mut Editor, restrictions: &[Restriction]) {
    restrictions.iter().for_each(|restriction| editor.restrict(restriction, ""));
}

fn edit(checked: &Checked, change: &dyn Fn(&mut Editor)) -> Option<Value> {
    let (model, document) = (checked.model.as_ref()?, checked.contract_document());
    let mut editor = Editor::new(document.map(|document| &document.source), checked.contract.as_ref()?, model).ok()?;
    change(&mut editor);
    let text = editor.to_string();
    Some(match document {
        Some(document) => {
            let (span, new_text) = difference(document.text(), &text);
            json!({"changes": {&document.uri: [{"range": document.range(span), "newText": new_text}]}})
        }
        None => {
            let uri = tensorproof_render::text::uri(&tensorproof_contract::default_path(&model.path));
            json!({"documentChanges": [
                {"kind": "create", "uri": uri},
                {"textDocument": {"uri": uri, "version": null}, "edits": [{"range": Range::default(), "newText": text}]},
            ]})
        }
    })
}

/// The lines of `old` that differ, and what replaces them. The rest stays, and with it the editor's cursor and marks.
fn difference<'a>(old: &str, new: &'a str) -> (Span, &'a str) {
    let shared = |pairs: &mut dyn Iterator<Item = (&str, &str)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
    };
    let start = shared(&mut old.split_inclusive('\n').zip(new.split_inclusive('\n')));
    let tail = shared(&mut old[start..].split_inclusive('\n').rev().zip(new[start..].split_inclusive('\n').rev()));
    (Span { start, end: old.len() - tail }, &new[start..new.len() - tail])
}
