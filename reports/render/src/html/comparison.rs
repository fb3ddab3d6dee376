//! The outputs of two models side by side, and the nodes that take them apart.

use maud::{Markup, html};

use super::{View, badge};
use crate::comparison::{outcome, percent, rounding};
use crate::text::escaped;

/// Further nodes add too little to matter.
const MOST_NODES: usize = 50;

pub fn section(view: &View) -> Option<Markup> {
    let compared = view.report.comparison.as_ref()?;
    let largest = compared.added_errors.first().map_or(1.0, |error| error.added);
    Some(html! {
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
        @if let Some(sentence) = rounding(compared) { p.muted { (sentence) } }
        @if !compared.added_errors.is_empty() {
            h3 { "Nodes that add the most error, on one ordinary input" }
            table {
                thead { tr { th { "node" } th { "operator" } th.number { "adds" } th { "share" } th.number { "so far" } } }
                tbody {
                    @for error in compared.added_errors.iter().take(MOST_NODES) {
                        tr {
                            td { (view.node_link(&error.node)) }
                            td { (escaped(&error.operator)) }
                            td.number { (percent(error.added)) }
                            td { meter value=(format!("{:.3}", error.added / largest)) {} }
                            td.number { (percent(error.total)) }
                        }
                    }
                }
            }
        }
    })
}
