//! Narrows constants as ONNX Runtime's converter does: nothing finite becomes infinite, and nothing becomes zero.

use rayon::prelude::*;
use tensorproof_ir::graph::{Attribute, Constant, Graph, Node, Type, ValueInfo};
use tensorproof_ir::{Array, DType};
use tensorproof_limits::Deadline;
use tensorproof_operators::Role;

/// The fewest elements that are worth a thread.
const TASK: usize = 1 << 16;

/// Once the deadline has passed the rest is left zero. No analysis takes a step after that.
pub fn narrow(constant: &Constant, to: DType, deadline: &Deadline) -> Constant {
    let array = |array: &Array| match to.format().filter(|_| array.dtype() == DType::F32 && to.bits() == 16) {
        Some(format) => {
            let (least, mut halves) = (format.spacing_at(0.0), vec![0u16; array.len()]);
            let narrow = |(half, bytes): (&mut u16, &[u8; 4])| {
                let value = f64::from(f32::from_le_bytes(*bytes));
                let clamped =
                    if value.is_normal() { value.abs().clamp(least, format.largest).copysign(value) } else { value };
                *half = tensorproof_interpreter::sixteen_bits(to, clamped);
            };
            let tasks = halves.par_chunks_mut(TASK).zip(array.bytes().as_chunks().0.par_chunks(TASK));
            tasks
                .filter(|_| !deadline.has_passed())
                .for_each(|(halves, bytes)| halves.iter_mut().zip(bytes).for_each(narrow));
            Array::from_vec(to, array.shape().to_vec(), halves).expect("it has as many elements as before")
        }
        None => array.clone(),
    };
    match constant {
        Constant::Dense(dense) => Constant::Dense(array(dense)),
        Constant::Sparse { shape, values, positions } => {
            Constant::Sparse { shape: shape.clone(), values: array(values), positions: positions.clone() }
        }
    }
}

/// What the narrow type makes of a guard or a mask: a constant of one element outside its range.
pub fn remark(constant: &Constant, to: DType) -> Option<String> {
    let (Constant::Dense(array), format) = (constant, to.format()?) else { return None };
    let value = (array.len() == 1).then(|| array.get(0).to_f64()).filter(|value| value.is_normal())?;
    match format.round(value) {
        0.0 => Some(format!(
            "the guard {:e} is too small for {to}: it is raised to {:.1e} here, and a plain Cast makes it vanish",
            value as f32,
            format.spacing_at(0.0)
        )),
        rounded if rounded.is_infinite() => Some(format!(
            "the constant {:e} is too large for {to}: it is clamped to {} here, and a plain Cast makes it infinite",
            value as f32,
            format.largest.copysign(value) as f32
        )),
        _ => None,
    }
}

/// The value of a Constant or ConstantOfShape node.
pub fn value_of(node: &Node) -> Option<Constant> {
    let found = node.attributes.iter().find_map(|(name, value)| match (name.as_str(), value) {
        ("value" | "sparse_value", Attribute::Tensor(constant)) => Some(constant.clone()),
        ("value_float", Attribute::Float(value)) => Array::floats(&[*value]).reshaped(Vec::new()).map(Constant::Dense),
        ("value_floats", Attribute::Floats(values)) => Some(Constant::Dense(Array::floats(values))),
        _ => None,
    });
    match Role::of(node) {
        Role::Fill if node.attributes.is_empty() => Some(Constant::Dense(Array::floats(&[0.0]))),
        Role::Literal | Role::Fill => found,
        _ => None,
    }
}

/// Makes the node's own float32 narrow: its value, its target type and everything in its subgraphs.
pub fn narrow_node(node: &mut Node, to: DType, deadline: &Deadline) {
    if let Some(constant) = value_of(node) {
        let name = if matches!(constant, Constant::Sparse { .. }) { "sparse_value" } else { "value" };
        node.attributes = vec![(name.into(), Attribute::Tensor(narrow(&constant, to, deadline)))];
    }
    for (name, value) in &mut node.attributes {
        match value {
            Attribute::Int(code) if matches!(name.as_str(), "to" | "dtype") && *code == DType::F32.code() => {
                *code = to.code()
            }
            Attribute::Graph(graph) => narrow_graph(graph, to, deadline),
            _ => {}
        }
    }
}

pub fn narrow_graph(graph: &mut Graph, to: DType, deadline: &Deadline) {
    graph.nodes.iter_mut().for_each(|node| narrow_node(node, to, deadline));
    graph.initializers.iter_mut().for_each(|(_, constant)| *constant = narrow(constant, to, deadline));
    for info in graph.inputs.iter_mut().chain(&mut graph.outputs).chain(&mut graph.value_info) {
        narrow_declaration(info, to);
    }
}

pub fn narrow_declaration(info: &mut ValueInfo, to: DType) {
    if let Some(Type::Tensor { dtype: dtype @ Some(DType::F32), .. }) = &mut info.declared {
        *dtype = Some(to);
    }
}
