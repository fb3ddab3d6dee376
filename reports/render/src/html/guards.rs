//! What `guard` added to a model and what that changes, or why it gave up.

use maud::{Markup, html};

use super::view::{View, prose};
use super::{comparison, lists};

const SHOWN: usize = 20;

pub fn section(view: &View) -> Option<Markup> {
    let guarding = view.report.guarding.as_ref()?;
    let guards = guarding.guards.iter().map(|guard| {
        html! { div.entry.guard { b { (view.linked_prose(&guard.what)) } div.muted { "because " (prose(&guard.why)) } } }
    });
    Some(html! {
        @if let Some(refusal) = &guarding.refusal {
            p { b { "No model was written: " } (prose(refusal)) "." }
        } @else if guarding.guards.is_empty() {
            p { "The model needs no guard, and is written as it was." }
        } @else {
            p {
                "A run in which no value gets to one of these limits gives the same results as before, bit for bit. "
                "The rest of this report is about the guarded model."
            }
            (lists::listed("guards", SHOWN, guards))
            @if let Some(compared) = &guarding.comparison { h3 { "Against the original" } (comparison::of(view, compared)) }
        }
    })
}
