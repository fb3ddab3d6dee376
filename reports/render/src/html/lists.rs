//! Lists that may be long. Their first entries are plain markup, and a search or a click shows the rest.

use maud::{Markup, html};

use super::packed;
use crate::text::grouped;

/// Each entry is one element, which has the class `entry`.
pub fn listed(what: &str, shown: usize, entries: impl Iterator<Item = Markup>) -> Markup {
    let mut entries = entries.peekable();
    let first = html! { @for entry in entries.by_ref().take(shown) { (entry) } };
    if entries.peek().is_none() {
        return first;
    }
    let rest: Vec<_> = entries.collect();
    html! {
        div.searchable data-shown=(shown) {
            (search_box(what))
            (first)
            (packed::markup(html! { @for entry in &rest { (entry) } }))
            (footer(&format!("Showing {shown} of {}.", grouped(shown + rest.len()))))
        }
    }
}

/// Sentences, as the items of a list.
pub fn items(what: &str, shown: usize, sentences: impl Iterator<Item = Markup>) -> Markup {
    listed(what, shown, sentences.map(|sentence| html! { p.entry.item { (sentence) } }))
}

pub fn search_box(what: &str) -> Markup {
    html! { input.scripted type="search" placeholder={ "Search " (what) } aria-label={ "Search " (what) }; }
}

pub fn footer(count: &str) -> Markup {
    html! { p.more { output.muted { (count) } " " button.scripted type="button" { "Show more" } } }
}
