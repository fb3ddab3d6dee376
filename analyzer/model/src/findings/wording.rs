//! Says what is wrong in the names that the model's author knows, where the analysis spoke of stages.

use std::sync::Arc;

use tensorproof_ir::graph::{Node, Origin};
use tensorproof_ir::stage::{Definition, TensorId};
use tensorproof_ir::{Array, Rule};

use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::restrictions::{categories, lookups, source_input};

const MOST_CATEGORIES: usize = 8;

/// A message in place of the obligation's own, and whether that one is still worth a note.
pub fn message(analysis: &Analysis, obligation: &Obligation) -> Option<(String, bool)> {
    match obligation.rule {
        Rule::Index => category(analysis, obligation).or_else(|| table(analysis, obligation)).map(|text| (text, false)),
        rule if rule.is_of_accesses() && obligation.node.is_some() => {
            Some(("the loops that compute this node are not proved to stay inside what was written".to_owned(), true))
        }
        _ => None,
    }
}

fn category(analysis: &Analysis, obligation: &Obligation) -> Option<String> {
    let (tensor, categories) = categories(analysis, obligation)?;
    Some(format!(
        "{} may hold a value that is none of the categories {}",
        subject(analysis, tensor),
        some_of(categories)
    ))
}

/// For a lookup in the rows of a weight.
fn table(analysis: &Analysis, obligation: &Obligation) -> Option<String> {
    let (index, [lookup]) = (obligation.operand?, lookups(&analysis.plan[obligation.tensor?]).try_into().ok()?);
    let table = &analysis.plan[*analysis.plan.nodes[obligation.node?].inputs.first()?];
    let is_table =
        matches!(table.definition, Definition::Constant(_)) && table.tensor.shape.first() == Some(&lookup.extent);
    let name = analysis
        .tensor_names
        .get(&table.tensor.id)
        .filter(|_| is_table && analysis.tensor_names.contains_key(&index))?;
    let (low, high) = analysis.values.size_bounds(&analysis.plan, index);
    let limits = analysis.plan[index].tensor.dtype.limits()?;
    let is_free = (low.as_constant(), high.as_constant()) == (limits.low(), limits.high());
    let values = if is_free || low.is_lost() || high.is_lost() {
        "any value".to_owned()
    } else {
        format!("values from {low} to {high}")
    };
    Some(format!("{} may hold {values}, but the table `{name}` has {} rows", subject(analysis, index), lookup.extent))
}

fn subject(analysis: &Analysis, tensor: TensorId) -> String {
    source_input(analysis, tensor)
        .map_or_else(|| format!("`{}`", analysis.name_of(tensor)), |input| format!("the input `{input}`"))
}

fn some_of(values: &Array) -> String {
    let shown = values.pick(&Vec::from_iter(0..values.len().min(MOST_CATEGORIES))).literals().join(", ");
    match values.len().saturating_sub(MOST_CATEGORIES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// That of the node itself, or else of the top-level node that holds it.
pub fn origin(analysis: &Analysis, obligation: &Obligation) -> Option<Arc<Origin>> {
    fn find<'a>(node: &'a Node, label: &str) -> Option<&'a Node> {
        let mut inner = node.subgraphs().flat_map(|graph| &graph.nodes);
        if node.label() == label { Some(node) } else { inner.find_map(|child| find(child, label)) }
    }
    let node = &analysis.plan.nodes[obligation.node?];
    let top = &analysis.model.graph.nodes[node.top];
    find(top, &node.label).and_then(|found| found.origin.clone()).or(top.origin.clone())
}
