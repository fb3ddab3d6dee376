//! The graph as text, for `show`.

use tensorproof_ir::Status;
use tensorproof_ir::report::{Layer, Report, Role};

use super::page::{BOLD, DIM, FRAME, PLAIN, Page, status_style};
use crate::overview::Index;
use crate::text::{counted, tensor_summary, tensor_type};

/// Every input, node and output with its proved shape and range. A weight shows as its type.
pub fn listing(report: &Report, color: bool) -> String {
    let mut page = Page::new(color);
    let Some(model) = &report.model else { return page.finish() };
    let index = Index::new(report);
    let interface = |page: &mut Page, title: &str, role: Role| {
        let tensors = model.tensors.iter().filter(|tensor| tensor.role == role);
        page.heading(title, "");
        page.table(
            [BOLD, PLAIN],
            &tensors.map(|tensor| [tensor.name.clone(), tensor_summary(tensor)]).collect::<Vec<_>>(),
        );
    };
    page.heading(&report.path.display().to_string(), &format!(": {}", counted(model.layers.len(), "node")));
    interface(&mut page, "Inputs", Role::Input);
    page.heading("Nodes", "");
    model.layers.iter().for_each(|layer| node(&mut page, &index, layer));
    interface(&mut page, "Outputs", Role::Output);
    report.notes.iter().for_each(|note| page.note(FRAME, "note", note));
    page.finish()
}

fn node(page: &mut Page, index: &Index, layer: &Layer) {
    let operand = |name: &String| match index.tensor(name) {
        Some(weight) if weight.role == Role::Weight => format!("{name}: {}", tensor_type(weight)),
        _ if name.is_empty() => "_".to_owned(),
        _ => name.clone(),
    };
    let operands = format!("({})", layer.inputs.iter().map(operand).collect::<Vec<_>>().join(", "));
    let name = if layer.outputs.first() == Some(&layer.node) { String::new() } else { format!("  # {}", layer.node) };
    page.line(&[(PLAIN, "  "), (BOLD, &layer.operator), (PLAIN, &operands), (DIM, &name)]);
    for tensor in layer.outputs.iter().filter_map(|name| index.tensor(name)) {
        page.line(&[(PLAIN, &format!("    -> {}: {}", tensor.name, tensor_summary(tensor)))]);
    }
    for (rule, status) in layer.obligations.iter().filter(|(_, status)| *status != Status::Proved) {
        page.line(&[(PLAIN, "    "), (status_style(*status), &format!("not proved: {rule}"))]);
    }
}
