//! The outputs of two models side by side, and the nodes that take them apart.

use maud::{Markup, html};
use tensorproof_ir::report::{AddedError, Comparison};

use super::tracks::log_plot;
use super::view::{View, badge};
use crate::comparison::{outcome, percent, rounding};
use crate::text::escaped;

/// The plot has the rest.
const MOST_NODES: usize = 15;

pub fn section(view: &View) -> Option<Markup> {
    Some(of(view, view.report.comparison.as_ref()?))
}

pub fn of(view: &View, compared: &Comparison) -> Markup {
    let (relative, absolute) = compared.tolerance;
    html! {
        table {
            thead { tr { th { "output" } th { "status" } th { "against the original" } } }
            tbody {
                @for output in &compared.outputs {
                    tr {
                        td { (view.tensor_link(&output.name)) }
                        td { (badge(output.status, output.status.name())) }
                        td { (outcome(output)) }
                    }
                }
            }
        }
        p.muted {
            "An element " code { "b" } " differs from the original's " code { "a" } " if "
            code { "|a - b| > " (absolute) " + " (relative) " * |a|" } ". " (rounding(compared).unwrap_or_default())
        }
        @if !compared.added_errors.is_empty() { (added_errors(view, &compared.added_errors)) }
    }
}

fn added_errors(view: &View, errors: &[AddedError]) -> Markup {
    let nodes = view.report.model.as_ref().map_or(0, |model| model.layers.len());
    let placed = errors.iter().filter_map(|error| Some((view.node_number(&error.node)?, error)));
    let dots = placed.flat_map(|(node, error)| [(node, "fits", error.total), (node, "wide", error.added)]);
    let dots: Vec<_> = dots.filter(|(.., share)| *share > 0.0).collect();
    html! {
        h3 { "Where the error comes from, on one ordinary input" }
        @if dots.len() > 2 {
            figure.dots {
                (log_plot("The distance from the original", nodes, &dots))
                figcaption {
                    span.key.wide { "added by the node" } " " span.key.fits { "so far" } br;
                    "The distance from the original's tensor, as a share of that tensor's length."
                }
            }
        }
        div.scroll { table {
            thead { tr { th { "node" } th { "operator" } th.number { "adds" } th {} th.number { "so far" } } }
            tbody {
                @for error in errors.iter().take(MOST_NODES) {
                    tr {
                        td { (view.node_link(&error.node)) }
                        td.whole { (escaped(&error.operator)) }
                        td.number { (percent(error.added)) }
                        td.share { div style=(format!("width:{:.0}%", 100.0 * error.added / errors[0].added)) {} }
                        td.number { (percent(error.total)) }
                    }
                }
            }
        } }
    }
}
