//! The graph to move through and the table of tensors. The script draws both from one packed copy of the model's facts.

use std::collections::HashMap;

use maud::{Markup, html};
use serde::Serialize;
use tensorproof_ir::report::{Layer, ModelFacts, TensorFacts};

use super::lists::{footer, search_box};
use super::view::View;
use super::{packed, plot};
use crate::text::{escaped, grouped, role_name, shape, tensor_range, upper_bound};

const VERDICTS: [&str; 4] = ["proved", "waived", "unknown", "violated"];

pub fn section(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref().filter(|model| !model.layers.is_empty())?;
    let verdicts: Vec<_> = model.layers.iter().map(|layer| view.verdict(layer)).collect();
    let having = |wanted| (0..verdicts.len()).filter(|node| verdicts[*node] == wanted).collect::<Vec<_>>();
    let groups: Vec<_> =
        VERDICTS.into_iter().map(|verdict| (verdict, having(verdict))).filter(|group| !group.1.is_empty()).collect();
    let is_open = groups.iter().any(|(verdict, _)| *verdict != "proved");
    Some(html! {
        p.legend {
            @for (verdict, nodes) in &groups { span class={ "key " (verdict) } { (grouped(nodes.len())) " " (verdict) } " " }
            span.muted { "Nodes, in the order in which they run. Those inside a subgraph or function count toward the node that holds them." }
        }
        (plot::strip(model.layers.len(), &groups))
        div.explorer.scripted data-model=(packed::json(&Facts::new(view, model))) {
            div.toolbar {
                (search_box("nodes"))
                @if is_open { button data-action="next" type="button" { "Next not proved" } }
                span.zoom {
                    button data-action="out" type="button" aria-label="Zoom out" { "−" }
                    button data-action="in" type="button" aria-label="Zoom in" { "+" }
                }
            }
            div.canvas tabindex="0" role="application" aria-label="The model's graph. The arrow keys move between its nodes." {}
            aside { div.matches hidden {} div.inspector aria-live="polite" {} }
            p.keys.muted {
                "Click the graph to scroll it, or drag it. " kbd { "↑" } kbd { "↓" } " follow the data, " kbd { "←" } kbd { "→" }
                " go sideways, " kbd { "n" } " goes to the next node that is not proved, and " kbd { "/" } " searches. "
                "A dotted end is an edge to a distant node."
            }
        }
    })
}

pub fn tensors(view: &View) -> Option<Markup> {
    let model = view.report.model.as_ref().filter(|model| !model.layers.is_empty())?;
    Some(html! {
        div.tensors {
            (search_box("tensors"))
            div.scroll { table {
                thead { tr {
                    th { "name" } th { "role" } th { "type" } th { "shape" } th { "proved range" }
                    @if model.tensors.iter().any(|tensor| tensor.error.is_some()) { th { "error" } }
                } }
                tbody {}
            } }
            (footer(""))
        }
    })
}

/// What the script reads. Nodes, tensors, findings and invariants are known by their positions.
#[derive(Serialize)]
struct Facts {
    nodes: Vec<Node>,
    tensors: Vec<Tensor>,
    /// Equal layers have equal invariants.
    invariants: Vec<String>,
    /// Their messages.
    findings: Vec<String>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    operator: String,
    verdict: &'static str,
    reads: Vec<usize>,
    writes: Vec<usize>,
    obligations: Vec<(&'static str, &'static str)>,
    invariants: usize,
    findings: Vec<usize>,
}

#[derive(Serialize)]
struct Tensor {
    name: String,
    role: &'static str,
    dtype: &'static str,
    shape: String,
    range: Option<String>,
    error: Option<String>,
    constant: bool,
}

impl Facts {
    fn new<'a>(view: &View<'a>, model: &'a ModelFacts) -> Self {
        let (mut invariants, mut known) = (Vec::new(), HashMap::<&[String], usize>::new());
        let numbers = |names: &[String]| names.iter().filter_map(|name| view.tensor_number(name)).collect();
        let node = |layer: &'a Layer| Node {
            name: escaped(&layer.node).into(),
            operator: escaped(&layer.operator).into(),
            verdict: view.verdict(layer),
            reads: numbers(&layer.inputs),
            writes: numbers(&layer.outputs),
            obligations: layer
                .obligations
                .iter()
                .map(|obligation| (obligation.0.name(), view.standing(layer, *obligation)))
                .collect(),
            invariants: *known.entry(&layer.invariants).or_insert_with(|| {
                invariants.push(layer.invariants.iter().map(|line| escaped(line)).collect::<Vec<_>>().join("\n"));
                invariants.len() - 1
            }),
            findings: Vec::new(),
        };
        let mut nodes: Vec<_> = model.layers.iter().map(node).collect();
        let mut findings = Vec::new();
        for (number, finding) in view.report.findings.iter().enumerate() {
            findings.push(escaped(&finding.message).into());
            if let Some(node) = finding.site.node.as_ref().and_then(|node| view.node_number(node)) {
                nodes[node].findings.push(number);
            }
        }
        Self { nodes, tensors: model.tensors.iter().map(Tensor::new).collect(), invariants, findings }
    }
}

impl Tensor {
    fn new(tensor: &TensorFacts) -> Self {
        Self {
            name: escaped(&tensor.name).into(),
            role: role_name(tensor.role),
            dtype: tensor.dtype.map_or("?", |dtype| dtype.name()),
            shape: escaped(&shape(tensor)).into(),
            range: tensor_range(tensor),
            error: tensor.error.map(upper_bound),
            constant: tensor.depth.is_none(),
        }
    }
}
