//! The long lists. Every entry is in the file, and all but the first are hidden until a search or a link asks for them.

use std::collections::HashMap;

use maud::{Markup, html};
use tensorproof_ir::report::Layer;
use tensorproof_ir::{Rule, Status};

use super::{View, badge};
use crate::text::{escaped, role_name, shape, tensor_range, upper_bound};

const LISTED: usize = 25;

/// Adds a search box to a list whose entries have the class `entry`.
pub fn searchable(what: &str, listed: usize, list: Markup) -> Markup {
    html! {
        div.searchable data-listed=(listed) {
            div.controls { input type="search" placeholder={ "Search " (what) } aria-label={ "Search " (what) }; }
            (list)
            p.more { output.muted {} " " button.controls type="button" { "Show more" } }
        }
    }
}

pub fn tensors(view: &View) -> Option<Markup> {
    let tensors = &view.report.model.as_ref()?.tensors;
    let has_errors = tensors.iter().any(|tensor| tensor.error.is_some());
    let mut rows: Vec<_> = tensors.iter().enumerate().collect();
    // Weights and other constants would otherwise fill the first page.
    rows.sort_by_key(|(_, tensor)| tensor.depth.is_none());
    let table = html! {
        div.scroll { table.tensors {
            thead { tr {
                th { "name" } th { "role" } th { "type" } th { "shape" } th { "proved range" } @if has_errors { th { "error" } }
            } }
            tbody { @for (row, (number, tensor)) in rows.into_iter().enumerate() {
                tr.entry id=(view.numbered_id("tensor", number)) hidden[row >= LISTED] {
                    td { (escaped(&tensor.name)) " " }
                    td { (role_name(tensor.role)) " " }
                    td { (tensor.dtype.map_or("?", |dtype| dtype.name())) " " }
                    td { (escaped(&shape(tensor))) " " }
                    td { (tensor_range(tensor).as_deref().unwrap_or("?")) }
                    @if has_errors { td { (tensor.error.map(upper_bound).unwrap_or_default()) } }
                }
            } }
        } }
    };
    Some(searchable("tensors", LISTED, table))
}

pub fn layers(view: &View) -> Option<Markup> {
    let layers = &view.report.model.as_ref()?.layers;
    // Equal layers have equal invariants, so the page holds each set once, and the script copies it into place.
    let mut first_with: HashMap<&[String], usize> = HashMap::new();
    let entries = html! {
        @for (number, layer) in layers.iter().enumerate() {
            @let first = *first_with.entry(&layer.invariants).or_insert(number);
            details.entry.layer id=(view.numbered_id("layer", number)) hidden[number >= LISTED] {
                (layer_summary(layer))
                dl {
                    dt { "reads" } dd { (links(view, &layer.inputs)) }
                    dt { "writes" } dd { (links(view, &layer.outputs)) }
                    @if !layer.invariants.is_empty() {
                        dt { "loop invariants" }
                        @if first == number {
                            dd { pre { @for invariant in layer.invariants.iter() { (escaped(invariant)) "\n" } } }
                        } @else {
                            dd { a.same href={ "#" (view.numbered_id("layer", first)) } { "as in an earlier layer" } }
                        }
                    }
                }
            }
        }
    };
    Some(html! {
        p.muted {
            "Each node's obligations, and the invariants inferred for its loop nest. The proofs of bounds, uninit and alias "
            "are about these loop nests, and say nothing of another runtime's kernels."
        }
        (searchable("layers", LISTED, entries))
    })
}

fn layer_summary(layer: &Layer) -> Markup {
    let (proved, open): (Vec<_>, Vec<_>) =
        layer.obligations.iter().copied().partition(|(_, status)| *status == Status::Proved);
    // A green "unsupported" would read as the opposite of what it means.
    let proved: Vec<_> =
        proved.iter().filter(|(rule, _)| *rule != Rule::Unsupported).map(|(rule, _)| rule.name()).collect();
    html! {
        summary {
            b { (escaped(&layer.operator)) } " " span.name { (escaped(&layer.node)) } " "
            span.badges {
                @for (rule, status) in open { (badge(status, &format!("{status} · {rule}"))) " " }
                @if !proved.is_empty() { (badge(Status::Proved, &format!("proved · {}", proved.join(", ")))) }
            }
        }
    }
}

fn links(view: &View, names: &[String]) -> Markup {
    let named = names.iter().filter(|name| !name.is_empty());
    html! { @for (position, name) in named.enumerate() { @if position > 0 { ", " } (view.tensor_link(name)) } }
}

pub fn invariants(view: &View) -> Option<Markup> {
    let invariants = &view.report.program.as_ref()?.invariants;
    (!invariants.is_empty()).then(|| {
        html! {
            dl { @for invariant in invariants {
                dt {
                    @if let Some(predicate) = &invariant.predicate { (escaped(predicate)) }
                    @else if let Some(place) = &invariant.place { "line " (place.line) }
                }
                dd { pre { @for line in invariant.formula.lines() { (escaped(line)) "\n" } } }
            } }
        }
    })
}
