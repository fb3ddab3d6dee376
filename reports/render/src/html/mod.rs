//! The audit report: one HTML file that needs no network. Names reach the page only through maud, which escapes them,
//! and never stand in a script, a style or an id.

mod comparison;
mod findings;
mod neighbourhood;
mod plots;
mod summary;
mod tables;

use std::collections::HashMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tensorproof_ir::report::{Report, Site};
use tensorproof_ir::{InputError, Status};

use crate::overview::Index;
use crate::text::{escaped, site_name};
use crate::{TOOL, VERSION};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// One page, with the reports below each other, after the errors of the files that could not be checked.
pub fn render(reports: &[Report], errors: &[InputError]) -> String {
    let titles: Vec<_> =
        reports.iter().map(|report| format!("{}: {}", report.verdict(), report.path.display())).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="generator" content={ (TOOL) " " (VERSION) };
                link rel="icon" href="data:,";
                title { (titles.join(", ")) }
                style { (PreEscaped(include_str!("report.css"))) }
                noscript { style { ".entry[hidden] { display: revert } .controls { display: none }" } }
            }
            body {
                @for error in errors { article { p { (badge(Status::Violated, "not checked")) " " (prose(&error.to_string())) } } }
                @for (number, report) in reports.iter().enumerate() { (article(&View::new(report, number))) }
                script { (PreEscaped(include_str!("report.js"))) }
            }
        }
    };
    page.into_string() + "\n"
}

/// A part of the page. One without content is left out.
struct Section {
    key: &'static str,
    title: &'static str,
    content: Option<Markup>,
}

fn article(view: &View) -> Markup {
    let section = |key, title, content| Section { key, title, content };
    let mut sections = vec![
        section("findings", "Findings", findings::open(view)),
        section("comparison", "Comparison", comparison::section(view)),
        section("waived", "Waived", findings::waived(view)),
        section("notes", "Notes", findings::notes(view)),
        section("invariants", "Invariants", tables::invariants(view)),
        section("ranges", "Ranges", plots::ranges(view)),
        section("rounding", "Rounding", plots::rounding(view)),
        section("memory", "Memory", plots::arena(view)),
        section("tensors", "Tensors", tables::tensors(view)),
        section("layers", "Layers", tables::layers(view)),
        section("assumptions", "Assumptions", summary::assumptions(view.report)),
        section("audit", "Audit", Some(summary::audit(view.report))),
    ];
    sections.retain(|section| section.content.is_some());
    html! {
        article {
            (summary::header(view.report))
            nav { @for section in &sections { a href={ "#" (view.id(section.key)) } { (section.title) } } }
            (summary::overview(view))
            @for Section { key, title, content } in sections {
                section id=(view.id(key)) { h2 { (title) } (content.unwrap_or_default()) }
            }
        }
    }
}

/// A report, with what it takes to link its parts.
struct View<'a> {
    report: &'a Report,
    index: Index<'a>,
    /// Keeps the ids of several reports apart.
    prefix: String,
    layer_numbers: HashMap<&'a str, usize>,
    tensor_numbers: HashMap<&'a str, usize>,
}

impl<'a> View<'a> {
    fn new(report: &'a Report, number: usize) -> Self {
        let model = report.model.as_ref();
        let layers = model.iter().flat_map(|model| model.layers.iter().enumerate().rev());
        let tensors = model.iter().flat_map(|model| model.tensors.iter().enumerate());
        Self {
            report,
            index: Index::new(report),
            prefix: if number == 0 { String::new() } else { format!("file-{number}-") },
            layer_numbers: layers.map(|(number, layer)| (layer.node.as_str(), number)).collect(),
            tensor_numbers: tensors.map(|(number, tensor)| (tensor.name.as_str(), number)).collect(),
        }
    }

    fn id(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn numbered_id(&self, kind: &str, number: usize) -> String {
        format!("{}{kind}-{number}", self.prefix)
    }

    fn layer_href(&self, node: &str) -> Option<String> {
        Some(format!("#{}", self.numbered_id("layer", *self.layer_numbers.get(node)?)))
    }

    fn tensor_href(&self, name: &str) -> Option<String> {
        Some(format!("#{}", self.numbered_id("tensor", *self.tensor_numbers.get(name)?)))
    }

    fn node_link(&self, node: &str) -> Markup {
        html! { a.name href=[self.layer_href(node)] { (escaped(node)) } }
    }

    fn tensor_link(&self, name: &str) -> Markup {
        html! { a.name href=[self.tensor_href(name)] { (escaped(name)) } }
    }

    /// A message after a link to its site.
    fn located(&self, site: &Site, message: &str) -> Markup {
        html! { @if let Some(name) = site_name(site) { (self.node_link(&name)) ": " } (prose(message)) }
    }
}

/// A sentence whose `backticks` mark code.
fn prose(text: &str) -> Markup {
    let text = escaped(text);
    if !text.matches('`').count().is_multiple_of(2) {
        return html! { (text) };
    }
    html! { @for (position, part) in text.split('`').enumerate() { @if position % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn badge(status: Status, text: &str) -> Markup {
    html! { span class={ "badge " (status) } { (text) } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn a_name_never_becomes_markup() {
        let name = "</script><img src=x onerror=alert(1)>\"";
        let mut report = fixtures::model();
        let facts = report.model.as_mut().unwrap();
        facts.layers[1] = fixtures::layer(name, name, name, name);
        facts.tensors[1].name = name.into();
        report.findings[0].site = fixtures::node(name);
        report.findings[0].message = format!("`{name}`");
        report.path = name.into();
        let page = render(&[report], &[]);
        assert!(!page.contains("<img") && page.contains("&lt;img"));
        assert_eq!(page.matches("</script>").count(), 1);
    }

    #[test]
    fn every_link_has_one_target() {
        let page = render(&[fixtures::model(), fixtures::program(), fixtures::model()], &[]);
        let targets: Vec<_> = page.split("href=\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(targets.contains(&"file-2-layer-1"));
        for target in targets {
            assert_eq!(page.matches(&format!(" id=\"{target}\"")).count(), 1, "{target}");
        }
    }
}
