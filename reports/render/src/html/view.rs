//! A report with what it takes to link its parts, and the markup that every section uses.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};
use tensorproof_ir::report::{Layer, Report, Site};
use tensorproof_ir::{Place, Rule, Status};

use crate::overview::Index;
use crate::text::{escaped, site_name};

pub struct View<'a> {
    pub report: &'a Report,
    pub index: Index<'a>,
    /// Keeps the ids of several reports apart.
    prefix: String,
    node_numbers: HashMap<&'a str, usize>,
    tensor_numbers: HashMap<&'a str, usize>,
    /// For each tensor, the number of the node that writes it.
    writers: HashMap<&'a str, usize>,
    /// The worst finding at each node.
    found: HashMap<&'a str, Status>,
    waived: HashSet<(&'a str, Rule)>,
}

impl<'a> View<'a> {
    pub fn new(report: &'a Report, number: usize) -> Self {
        let layers = || report.model.iter().flat_map(|model| model.layers.iter().enumerate().rev());
        let tensors = report.model.iter().flat_map(|model| model.tensors.iter().enumerate());
        let mut found = HashMap::new();
        for finding in &report.findings {
            if let Some(node) = finding.site.node.as_deref() {
                let worst = found.entry(node).or_insert(finding.status);
                *worst = finding.status.max(*worst);
            }
        }
        let waived = report.waived.iter().map(|waived| &waived.finding);
        Self {
            report,
            index: Index::new(report),
            prefix: if number == 0 { String::new() } else { format!("file-{number}-") },
            node_numbers: layers().map(|(number, layer)| (layer.node.as_str(), number)).collect(),
            tensor_numbers: tensors.map(|(number, tensor)| (tensor.name.as_str(), number)).collect(),
            writers: layers()
                .flat_map(|(number, layer)| layer.outputs.iter().map(move |name| (name.as_str(), number)))
                .collect(),
            found,
            waived: waived.filter_map(|finding| Some((finding.site.node.as_deref()?, finding.rule))).collect(),
        }
    }

    pub fn id(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn finding_id(&self, number: usize) -> String {
        self.id(&format!("finding-{number}"))
    }

    pub fn line_id(&self, source: usize, line: usize) -> String {
        self.id(&format!("source-{source}-line-{line}"))
    }

    pub fn node_number(&self, node: &str) -> Option<usize> {
        self.node_numbers.get(node).copied()
    }

    pub fn tensor_number(&self, name: &str) -> Option<usize> {
        self.tensor_numbers.get(name).copied()
    }

    pub fn writer(&self, tensor: &str) -> Option<usize> {
        self.writers.get(tensor).copied()
    }

    pub fn source_number(&self, place: &Place) -> Option<usize> {
        self.report.program.as_ref()?.sources.iter().position(|source| source.path == place.path)
    }

    /// The name of a status, or "waived".
    pub fn standing(&self, layer: &Layer, (rule, status): (Rule, Status)) -> &'static str {
        if status != Status::Proved && self.waived.contains(&(&layer.node, rule)) { "waived" } else { status.name() }
    }

    /// The worst that is known of a node, which gives it its colour. In a comparison, nodes have no obligations.
    pub fn verdict(&self, layer: &Layer) -> &'static str {
        let standings = layer.obligations.iter().map(|obligation| self.standing(layer, *obligation));
        let standings: Vec<_> =
            standings.chain(self.found.get(layer.node.as_str()).map(|status| status.name())).collect();
        ["violated", "unknown", "waived", "proved"]
            .into_iter()
            .find(|standing| standings.contains(standing))
            .unwrap_or("plain")
    }

    pub fn node_href(&self, node: &str) -> Option<String> {
        Some(format!("#{}node-{}", self.prefix, self.node_number(node)?))
    }

    pub fn tensor_href(&self, name: &str) -> Option<String> {
        Some(format!("#{}tensor-{}", self.prefix, self.tensor_number(name)?))
    }

    pub fn place_href(&self, place: &Place) -> Option<String> {
        Some(format!("#{}", self.line_id(self.source_number(place)?, place.line)))
    }

    pub fn node_link(&self, node: &str) -> Markup {
        html! { a.name href=[self.node_href(node)] { (escaped(node)) } }
    }

    pub fn tensor_link(&self, name: &str) -> Markup {
        html! { a.name href=[self.tensor_href(name)] { (escaped(name)) } }
    }

    /// A message after a link to its site.
    pub fn located(&self, site: &Site, message: &str) -> Markup {
        let href =
            site.node.as_ref().map_or_else(|| self.place_href(site.place.as_ref()?), |node| self.node_href(node));
        html! { @if let Some(name) = site_name(site) { a.name href=[href] { (escaped(&name)) } ": " } (prose(message)) }
    }

    /// As [`prose`], with a link on each name of a tensor.
    pub fn linked_prose(&self, text: &str) -> Markup {
        with_code(text, |code| html! { a href=[self.tensor_href(code)] { code { (escaped(code)) } } })
    }
}

/// A sentence whose `backticks` mark code.
pub fn prose(text: &str) -> Markup {
    with_code(text, |code| html! { code { (escaped(code)) } })
}

fn with_code(text: &str, code: impl Fn(&str) -> Markup) -> Markup {
    if !text.matches('`').count().is_multiple_of(2) {
        return html! { (escaped(text)) };
    }
    html! { @for (position, part) in text.split('`').enumerate() { @if position % 2 == 1 { (code(part)) } @else { (escaped(part)) } } }
}

pub fn badge(status: Status, text: &str) -> Markup {
    html! { span class={ "badge " (status) } { (text) } }
}
