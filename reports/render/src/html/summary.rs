//! The first screen, and the facts that close an audit.

use maud::{Markup, html};
use tensorproof_ir::report::{FunctionVerdict, ModelFacts, Report, Restriction, Role, TensorFacts};
use tensorproof_ir::{Rule, Status};

use super::lists::{items, listed};
use super::view::{View, badge, prose};
use crate::comparison::against;
use crate::overview::{baseline_tally, check_command, infer_command, limit_reason, tally};
use crate::text::{bytes, counted, escaped, grouped, tensor_summary};
use crate::{TOOL, VERSION, rules};

/// How many entries of a list the first screen shows.
const SHOWN: usize = 10;

pub fn header(report: &Report) -> Markup {
    html! {
        header class=(report.verdict()) {
            h1 { span.verdict { (report.verdict()) } " " span.name { (escaped(&report.path.to_string_lossy())) (escaped(&against(report))) } }
            @if let Some(guarding) = report.guarding.as_ref().filter(|guarding| guarding.refusal.is_none()) {
                p { span.name { (escaped(&guarding.original.to_string_lossy())) } " with " (counted(guarding.guards.len(), "guard")) "." }
            }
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
    let report = view.report;
    html! {
        div.overview {
            @if let Some(model) = &report.model { div.card { (envelope(view, model)) (outputs(view, model)) } }
            @if let Some(program) = report.program.as_ref().filter(|program| !program.functions.is_empty()) {
                div.card { (functions(view, &program.functions)) }
            }
            div.card { (counts(view)) }
        }
    }
}

fn outputs(view: &View, model: &ModelFacts) -> Markup {
    let outputs = model.tensors.iter().filter(|tensor| tensor.role == Role::Output);
    let entry = |tensor: &TensorFacts| html! { (view.tensor_link(&tensor.name)) " " code { (escaped(&tensor_summary(tensor))) } };
    html! { h3 { "Outputs" } (conditions("outputs", outputs.map(entry))) }
}

fn functions(view: &View, functions: &[FunctionVerdict]) -> Markup {
    let mut worst_first: Vec<_> = functions.iter().collect();
    worst_first.sort_by_key(|function| std::cmp::Reverse(function.verdict));
    let entries = worst_first.into_iter().map(|FunctionVerdict { name, place, verdict }| {
        html! {
            (badge(*verdict, verdict.name())) " " a.name href=[view.place_href(place)] { (escaped(name)) } " "
            span.muted { (escaped(&place.path.to_string_lossy())) ":" (place.line) }
        }
    });
    html! { h2 { "Functions" } (conditions("functions", entries)) }
}

fn envelope(view: &View, model: &ModelFacts) -> Markup {
    let is_proved = view.report.findings.is_empty();
    let envelope = model.envelope.as_ref().filter(|_| !is_proved);
    let (limits, obstacles) = envelope.map_or((&[][..], &[][..]), |envelope| (&envelope.limits, &envelope.obstacles));
    let given = |restriction: &Restriction| html! { code { (escaped(&restriction.to_string())) } };
    html! {
        @if !limits.is_empty() {
            h2 { @if obstacles.is_empty() { "Safe when" } @else { "Safe, but for what stays open, when" } }
            (conditions("limits", limits.iter().map(|limit| html! {
                code.limit { (escaped(&limit.restriction.to_string())) } " " span.muted { (escaped(&limit_reason(limit))) }
            })))
            pre { (escaped(&infer_command(view.report))) }
        }
        @if is_proved { h2 { @if view.report.comparison.is_some() { "Equal" } @else { "Safe" } @if !view.report.waived.is_empty() { ", but for what is waived," } " for" } } @else if limits.is_empty() { h2 { "Checked for" } } @else { h3 { "On top of the contract" } }
        @if model.contract.is_empty() { p { "Every input: the contract restricts nothing." } }
        (conditions("the contract", model.contract.iter().map(given)))
        p.muted {
            "Where nothing here or in the assumptions says otherwise, a dim is any size from 1 up, and an input holds any "
            "finite value."
        }
        @if !obstacles.is_empty() {
            h3 { "Open under every contract that was tried" }
            details { summary { (counted(obstacles.len(), "reason")) }
                (items("reasons", SHOWN, obstacles.iter().map(|obstacle| view.located(&obstacle.site, &obstacle.message))))
            }
        }
    }
}

fn conditions(what: &str, entries: impl Iterator<Item = Markup>) -> Markup {
    listed(what, SHOWN, entries.map(|entry| html! { p.entry.condition { (entry) } }))
}

fn counts(view: &View) -> Markup {
    let cell = |rule, status: Status, count: usize| {
        let first = view.report.findings.iter().position(|finding| finding.rule == rule && finding.status == status);
        let href = first.map(|number| format!("#{}", view.finding_id(number)));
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
