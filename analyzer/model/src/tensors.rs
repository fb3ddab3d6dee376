//! What the report says of each tensor of the top-level graph, over all cases of the contract.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_domains::size::Size;
use tensorproof_ir::Span;
use tensorproof_ir::report::{Role, TensorFacts};

use crate::graph::Analysis;

pub fn describe(cases: &[Analysis]) -> Vec<TensorFacts> {
    let graph = &cases[0].model.graph;
    let outputs: FxHashSet<_> = graph.outputs.iter().map(|output| output.name.as_str()).collect();
    let mut depths = FxHashMap::default();
    let mut tensors = Vec::new();
    let mut add = |name: &str, role: Role, depth: Option<usize>, span: Option<Span>| {
        let blank = TensorFacts {
            name: name.to_owned(),
            role,
            dtype: None,
            shape: None,
            range: None,
            may_be_nan: true,
            error: None,
            depth,
            span,
        };
        // A case that stops before the tensor says nothing of it, but one that could not analyse it leaves it unknown.
        let reaching = cases.iter().filter(|case| case.plan.names.contains_key(name) || !case.is_complete());
        let merged = reaching.map(|case| in_case(case, &blank)).reduce(merge);
        tensors.push(merged.unwrap_or(blank));
    };
    for input in graph.required_inputs() {
        depths.insert(input.name.as_str(), 0);
        add(&input.name, Role::Input, Some(0), input.span);
    }
    for (name, _) in &graph.initializers {
        add(name, Role::Weight, None, None);
    }
    for node in &graph.nodes {
        let depth = node.reads().iter().filter_map(|name| depths.get(name)).max().map(|depth| depth + 1);
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            depths.extend(depth.map(|depth| (name.as_str(), depth)));
            add(
                name,
                if outputs.contains(name.as_str()) { Role::Output } else { Role::Intermediate },
                depth,
                node.span,
            );
        }
    }
    tensors
}

fn in_case(case: &Analysis, blank: &TensorFacts) -> TensorFacts {
    let Some(id) = case.plan.names.get(&blank.name) else { return blank.clone() };
    let (tensor, hull) = (&case.plan[*id].tensor, case.values.hull(&case.plan, *id));
    TensorFacts {
        dtype: Some(tensor.dtype),
        shape: Some(tensor.shape.to_vec()),
        range: hull.range,
        may_be_nan: hull.may_be_nan,
        ..blank.clone()
    }
}

fn merge(a: TensorFacts, b: TensorFacts) -> TensorFacts {
    let shapes = a.shape.as_ref().zip(b.shape.as_ref()).filter(|(a, b)| a.len() == b.len());
    let shape =
        shapes.map(|(a, b)| a.iter().zip(b).map(|(a, b)| if a == b { a.clone() } else { Size::LOST }).collect());
    let range = a
        .range
        .zip(b.range)
        .map(|(a, b)| (if a.0.at_most(b.0) { a.0 } else { b.0 }, if a.1.at_most(b.1) { b.1 } else { a.1 }));
    TensorFacts {
        dtype: a.dtype.filter(|_| a.dtype == b.dtype),
        shape,
        range,
        may_be_nan: a.may_be_nan || b.may_be_nan,
        ..a
    }
}

impl Analysis<'_> {
    /// Whether every node that a run can reach was analysed.
    pub fn is_complete(&self) -> bool {
        !self.timed_out && self.ledger.open().all(|open| open.rule != tensorproof_ir::Rule::Unsupported)
    }
}
