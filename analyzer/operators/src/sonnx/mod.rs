//! The restrictions of SONNX, the draft of ONNX's safety-related profile, as of onnx/working-groups 652b76b8.
//!
//! Each node is one obligation, and the graph's interface one more. Restrictions on shapes and values are decided from
//! what the analysis proved.

mod inspection;
mod operators;

use std::collections::HashSet;

use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::{Constant, Graph, Model};
use tensorproof_ir::report::{Finding, Report, Site};
use tensorproof_ir::{Rule, Status};

use self::inspection::{Breach, Inspection, Knowledge};

/// Adds the profile's obligations to the finished analysis of the model.
pub fn check(model: &Model, contract: &Contract, report: &mut Report) {
    let graph = &model.graph;
    let knowledge = Knowledge::new(model, contract, report);
    let outputs = graph.outputs.iter().map(|output| output.name.as_str());
    let used: HashSet<&str> = graph.nodes.iter().flat_map(|node| node.reads()).chain(outputs).collect();
    let of_nodes: Vec<Vec<Breach>> = (graph.nodes.iter())
        .map(|node| {
            let mut inspection = Inspection::new(node, &knowledge);
            operators::inspect(&mut inspection);
            let is_used = node.outputs.iter().any(|output| used.contains(output.as_str()));
            inspection.require(is_used, "some output must be used (R2)");
            inspection.finish()
        })
        .collect();

    record(report, Site::default(), "the graph", interface(graph));
    for (position, (node, breaches)) in graph.nodes.iter().zip(of_nodes).enumerate() {
        let status = record(report, model.site(node), &node.op_type, breaches);
        if let Some(layer) = report.model.as_mut().and_then(|facts| facts.layers.get_mut(position)) {
            layer.obligations.push((Rule::Profile, status));
        }
    }
}

fn interface(graph: &Graph) -> Vec<Breach> {
    let sparse = graph.initializers.iter().filter(|(_, value)| matches!(value, Constant::Sparse { .. }));
    let untyped = graph.inputs.iter().chain(&graph.outputs).filter(|tensor| tensor.dtype().is_none());
    let unshaped = graph.inputs.iter().filter(|input| input.input_shape().is_none());
    (sparse.map(|(name, _)| format!("`{name}` must not be sparse (GR1)")))
        .chain(untyped.map(|tensor| format!("`{}` must declare its element type (GR2)", tensor.name)))
        .chain(unshaped.map(|input| format!("`{}` must declare its shape", input.name)))
        .map(|restriction| (Status::Violated, restriction))
        .collect()
}

fn record(report: &mut Report, site: Site, subject: &str, mut breaches: Vec<Breach>) -> Status {
    breaches.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
    let Some(((status, worst), others)) = breaches.split_first() else {
        report.count(Rule::Profile, Status::Proved, 1);
        return Status::Proved;
    };
    let verb = if *status == Status::Violated { "is" } else { "may be" };
    let mut finding = Finding::new(Rule::Profile, *status, site, format!("{subject} {verb} outside SONNX: {worst}"));
    let detail = |(status, restriction): &Breach| match status {
        Status::Violated => format!("also, {restriction}"),
        _ => format!("also not proved: {restriction}"),
    };
    finding.details = others.iter().map(detail).collect();
    report.add(finding);
    *status
}
