//! Which nodes the standard lets compute in a 16-bit float.

use rustc_hash::FxHashMap;
use tensorproof_ir::DType;
use tensorproof_ir::graph::{Model, Node};
use tensorproof_operators::{Role, accepts};

pub type Types = FxHashMap<String, DType>;

/// Why no converter changes the node.
pub fn always_wide(model: &Model, node: &Node, types: &Types) -> Option<&'static str> {
    let names = || node.inputs.iter().chain(&node.outputs).filter(|name| !name.is_empty());
    let takes_floats = float_inputs(node, types).next().is_some();
    let takes_halves = float_inputs(node, types).any(|position| !input_stays_wide(model, node, position, DType::F16));
    let is_cast = Role::of(node) == Role::Conversion;
    let sets_type = ["dtype", "output_dtype", "to"].iter().any(|name| node.attribute(name).is_some());
    if names().any(|name| !types.contains_key(name)) {
        Some("it works on something other than tensors")
    } else if !is_cast && names().any(|name| types[name].bits() <= 8 && types[name] != DType::Bool) {
        Some("it is part of a quantised computation")
    } else if node.domain == "ai.onnx.ml" || takes_floats && !takes_halves {
        Some("the operator has no 16-bit form in this opset")
    } else if is_cast || matches!(Role::of(node), Role::Literal | Role::Fill) || node.subgraphs().next().is_some() {
        None
    } else {
        (sets_type || !takes_floats).then_some("it sets its own result type")
    }
}

/// Why a file in which the node is narrow would not be valid ONNX.
pub fn refusal(model: &Model, node: &Node, types: &Types, to: DType) -> Option<String> {
    if let Some(reason) = always_wide(model, node, types) {
        return Some(reason.to_owned());
    }
    if node.subgraphs().next().is_some()
        || model.functions.iter().any(|f| f.name == node.op_type && f.domain == node.domain)
    {
        return Some("subgraphs and functions are not converted".into());
    }
    let opset = opset_of(model, node);
    let mut narrowed = float_inputs(node, types).filter(|position| !input_stays_wide(model, node, *position, to));
    let is_taken = narrowed.all(|position| accepts(node, opset, position, to).unwrap_or(to == DType::F16));
    let is_made = to == DType::F16 || opset >= Role::of(node).makes_bfloat16_since();
    (!is_taken || !is_made).then(|| format!("{} does not take {to} in opset {opset}", node.op_type))
}

/// Whether an operand is float32 in a node that computes in the narrow type, as the scales of a Resize are.
pub fn input_stays_wide(model: &Model, node: &Node, position: usize, to: DType) -> bool {
    let takes = |position, dtype| accepts(node, opset_of(model, node), position, dtype) != Some(false);
    !takes(position, DType::F16) || !takes(position, to) && takes(0, to)
}

fn float_inputs(node: &Node, types: &Types) -> impl Iterator<Item = usize> {
    (0..node.inputs.len()).filter(|position| types.get(&node.inputs[*position]) == Some(&DType::F32))
}

fn opset_of(model: &Model, node: &Node) -> i64 {
    model.opsets.get(&node.domain).copied().unwrap_or(0)
}
