//! The first screen, and the facts that close an audit.

use maud::{Markup, html};
use tensorproof_ir::report::{ModelFacts, Report, Restriction};
use tensorproof_ir::{Rule, Status};

use super::{View, prose};
use crate::comparison::against;
use crate::overview::{baseline_tally, check_command, infer_command, limit_reason, tally};
use crate::text::{bytes, counted, escaped, grouped};
use crate::{TOOL, VERSION, rules};

/// How many conditions the first screen shows before the rest are folded.
const CONDITIONS: usize = 8;

pub fn header(report: &Report) -> Markup {
    html! {
        header class=(report.verdict()) {
            h1 { span.verdict { (report.verdict()) } " " span.name { (escaped(&report.path.to_string_lossy())) (escaped(&against(report))) } }
            p.tally { (tally(report)) "." }
            @if report.timed_out { p { "The time limit passed, and what was still open is unknown." } }
            @if let Some(comparison) = baseline_tally(report) { p { "Baseline: " (comparison) "." } }
            p.muted {
                @if let Some(model) = &report.model {
                    (counted(model.layers.len(), "node")) " · " (counted(model.tensors.len(), "tensor")) " · "
                    @if let Some(plan) = &model.memory { "arena of " (bytes(plan.arena_bytes)) " · " }
                    @if let Some(precision) = model.precision { "as if converted to " (precision) " · " }
                }
                (TOOL) " " (VERSION)
            }
        }
    }
}

pub fn overview(view: &View) -> Markup {
    html! {
        div.overview {
            @if let Some(model) = &view.report.model { div.card { (envelope(view, model)) } }
            div.card { (counts(view)) }
        }
    }
}

fn envelope(view: &View, model: &ModelFacts) -> Markup {
    let is_proved = view.report.findings.is_empty();
    let envelope = model.envelope.as_ref().filter(|_| !is_proved);
    let (limits, obstacles) = envelope.map_or((&[][..], &[][..]), |envelope| (&envelope.limits, &envelope.obstacles));
    let given = |restriction: &Restriction| html! { code { (escaped(&restriction.to_string())) } };
    html! {
        @if !limits.is_empty() {
            h2 { @if obstacles.is_empty() { "Safe when" } @else { "Safe, but for what stays open, when" } }
            (folded(limits.iter().map(|limit| html! {
                code.limit { (escaped(&limit.restriction.to_string())) } " " span.muted { (escaped(&limit_reason(limit))) }
            })))
            pre { (escaped(&infer_command(view.report))) }
        }
        @if is_proved { h2 { @if view.report.comparison.is_some() { "Equal" } @else { "Safe" } @if !view.report.waived.is_empty() { ", but for what is waived," } " for" } } @else if limits.is_empty() { h2 { "Checked for" } } @else { h3 { "On top of the contract" } }
        (folded(model.contract.iter().map(given)))
        p.muted {
            "Where nothing here or in the assumptions says otherwise, a dim is any size from 1 up, and an input holds any "
            "finite value."
        }
        @if !obstacles.is_empty() {
            h3 { "Open under every contract that was tried" }
            details { summary { (counted(obstacles.len(), "reason")) }
                ul { @for obstacle in obstacles { li { (view.located(&obstacle.site, &obstacle.message)) } } }
            }
        }
    }
}

fn folded(entries: impl Iterator<Item = Markup>) -> Markup {
    let entries: Vec<_> = entries.collect();
    let (first, rest) = entries.split_at(entries.len().min(CONDITIONS));
    let list = |entries: &[Markup]| html! { ul.conditions { @for entry in entries { li { (entry) } } } };
    html! { (list(first)) @if !rest.is_empty() { details { summary { (grouped(rest.len())) " more" } (list(rest)) } } }
}

fn counts(view: &View) -> Markup {
    let cell = |rule, status: Status, count: usize| {
        let first = view.report.findings.iter().position(|finding| finding.rule == rule && finding.status == status);
        let href = first.map(|number| format!("#{}", view.numbered_id("finding", number)));
        html! { td.number { @if count == 0 { span.muted { "–" } } @else { a class=(status) href=[href] { (grouped(count)) } } } }
    };
    html! {
        h2 { "Obligations" }
        table {
            thead { tr { th { "rule" } th.number { "proved" } th.number { "violated" } th.number { "unknown" } } }
            tbody {
                @for (rule, counts) in &view.report.summary {
                    tr {
                        td { abbr title=(rules::summary(*rule)) { (rule) } @if *rule == Rule::Unsupported { span.muted { " (proved: understood)" } } }
                        (cell(*rule, Status::Proved, counts.proved))
                        (cell(*rule, Status::Violated, counts.violated))
                        (cell(*rule, Status::Unknown, counts.unknown))
                    }
                }
            }
        }
    }
}

pub fn assumptions(report: &Report) -> Option<Markup> {
    (!report.assumptions.is_empty()).then(|| {
        html! {
            p.muted { "Every proof in this report rests on these." }
            ul { @for assumption in &report.assumptions { li { (prose(assumption)) } } }
        }
    })
}

pub fn audit(report: &Report) -> Markup {
    html! {
        dl {
            dt { "tool" } dd { (TOOL) " " (VERSION) }
            @for file in &report.audit.files {
                dt { (file.kind) }
                dd { span.name { (escaped(&file.path.to_string_lossy())) } br; span.muted { "SHA-256 " } code { (file.sha256) } }
            }
            @for entry in &report.audit.stated {
                dt { "from the folder" }
                dd { code { (escaped(&entry.restriction.to_string())) } " " span.muted { (escaped(&entry.source)) } }
            }
            dt { "reproduce" } dd { pre { (escaped(&check_command(report))) } }
        }
    }
}
