//! Findings, waivers and notes.

use maud::{Markup, html};
use tensorproof_ir::report::Finding;
use tensorproof_ir::{Place, Status};

use super::lists::{items, listed};
use super::neighbourhood::Neighbours;
use super::source;
use super::view::{View, badge, prose};
use crate::overview::{origin, witness_description};
use crate::text::{escaped, excerpt, site_name};
use crate::{replay, rules};

/// How many findings start unfolded, and how many are shown, with a drawing, before a search or a click shows more.
const UNFOLDED: usize = 3;
const SHOWN: usize = 15;

pub fn open(view: &View) -> Option<Markup> {
    let findings = &view.report.findings;
    let neighbours = Neighbours::new(view);
    let entries = findings.iter().enumerate().map(|(number, finding)| {
        html! {
            details.entry.finding id=(view.finding_id(number)) open[number < UNFOLDED] {
                (heading(finding))
                (body(view, finding))
                @if number < SHOWN { (neighbours.draw(finding).unwrap_or_default()) }
            }
        }
    });
    (!findings.is_empty()).then(|| listed("findings", SHOWN, entries))
}

pub fn waived(view: &View) -> Option<Markup> {
    let entries = view.report.waived.iter().map(|waived| {
        html! {
            div.entry {
                details.finding { (heading(&waived.finding)) (body(view, &waived.finding)) }
                p.reason { "Reason: " (prose(&waived.reason)) }
            }
        }
    });
    (!view.report.waived.is_empty()).then(|| {
        html! {
            p.muted { "The contract accepts these findings, so they do not count toward the verdict." }
            (listed("waived findings", SHOWN, entries))
        }
    })
}

pub fn notes(view: &View) -> Option<Markup> {
    let report = view.report;
    let warnings = report.warnings.iter();
    let warnings =
        warnings.map(|warning| html! { b.unknown { "Warning. " } (view.located(&warning.site, &warning.message)) });
    let notes = report.notes.iter().map(|note| view.located(&note.site, &note.message));
    (report.warnings.len() + report.notes.len() + report.harmless.len() > 0).then(|| {
        html! {
            (items("notes", SHOWN, warnings.chain(notes)))
            @if !report.harmless.is_empty() {
                h3 { "Harmless" }
                p.muted { "These NaNs, infinities and wrapped casts provably change no output." }
                (items("harmless values", SHOWN, report.harmless.iter().map(|entry| view.located(&entry.site, &entry.message))))
            }
        }
    })
}

fn heading(finding: &Finding) -> Markup {
    html! {
        summary {
            (badge(finding.status, &format!("{} · {}", finding.status, finding.rule))) " "
            @if let Some(change) = finding.change { span.badge { (change.name()) } " " }
            b { (prose(&finding.message)) } " "
            span.name.muted { (escaped(&site_name(&finding.site).unwrap_or_default())) }
        }
    }
}

fn body(view: &View, finding: &Finding) -> Markup {
    html! {
        dl {
            dt { "obligation" } dd { (prose(rules::summary(finding.rule))) }
            @if let Some(node) = &finding.site.node { dt { "at" } dd { (view.node_link(node)) } }
            @for (label, text) in origin(finding) { dt { "exported " (label) } dd { code { (escaped(&text)) } } }
            @if let Some(place) = &finding.site.place { dt { "source" } dd { (in_context(view, place, finding.status)) } }
            @if let Some(place) = &finding.contract_place { dt { "contract" } dd { (source_line(place)) } }
            @if !finding.details.is_empty() {
                dt { "details" } dd { @for detail in &finding.details { div { (prose(detail)) } } }
            }
            @if !finding.causes.is_empty() {
                dt { "cause" } dd { @for cause in &finding.causes { div { (view.located(&cause.site, &cause.message)) } } }
            }
            @if let Some(witness) = &finding.witness {
                dt { "fails with" }
                dd {
                    (prose(witness_description(witness)))
                    @if !witness.trace.is_empty() { (lines(&witness.trace)) }
                    @if let Some(python) = replay::python(view.report, finding) { (lines(&python)) }
                }
            }
            @if let Some(condition) = &finding.safe_when { dt { "safe when" } dd { code.limit { (escaped(condition)) } } }
            @if let Some(repair) = &finding.repair { dt { "repair" } dd { (prose(repair)) } }
        }
    }
}

fn lines(lines: &[String]) -> Markup {
    html! { pre { @for line in lines { (escaped(line)) "\n" } } }
}

fn in_context(view: &View, place: &Place, status: Status) -> Markup {
    let Some(lines) = source::quoted(view, place, status) else { return source_line(place) };
    html! { a.name href=[view.place_href(place)] { (escaped(&place.path.to_string_lossy())) ":" (place.line) } (lines) }
}

fn source_line(place: &Place) -> Markup {
    let [before, marked, after] = excerpt(place);
    html! {
        pre {
            span.muted { (escaped(&place.path.to_string_lossy())) ":" (place.line) "  " }
            (before.trim_start()) mark { (marked) } (after)
        }
    }
}
