//! A copy of a model in wider floats: `float64` stands in for real numbers, and `float32` for a search free of steps.

use tensorproof_ir::graph::{Attribute, Constant, Graph, Model, Type};
use tensorproof_ir::{Array, DType};

use super::constants;

pub fn widened_model(mut model: Model, to: DType) -> Model {
    widen_graph(&mut model.graph, to);
    model.functions.iter_mut().for_each(|function| widen_graph(&mut function.body, to));
    model
}

pub fn widened_array(array: &Array, to: DType) -> Array {
    if !is_narrower(array.dtype(), to) {
        return array.clone();
    }
    let (shape, values) = (array.shape().to_vec(), tensorproof_interpreter::floats(array));
    let wide = match to {
        DType::F64 => Array::from_vec(to, shape, values),
        _ => Array::from_vec(to, shape, values.into_iter().map(|value| value as f32).collect()),
    };
    wide.expect("it has as many elements as before")
}

fn is_narrower(dtype: DType, to: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16) && dtype != to
}

fn widen_graph(graph: &mut Graph, to: DType) {
    let widen_constant = |(Constant::Dense(values) | Constant::Sparse { values, .. }): &mut Constant| {
        *values = widened_array(values, to)
    };
    for node in &mut graph.nodes {
        if let Some(constant @ Constant::Dense(_)) = constants::value_of(node) {
            node.attributes = vec![("value".into(), Attribute::Tensor(constant))];
        }
        for (name, value) in &mut node.attributes {
            match value {
                Attribute::Int(code)
                    if matches!(name.as_str(), "to" | "dtype")
                        && DType::ALL.iter().any(|dtype| dtype.code() == *code && is_narrower(*dtype, to)) =>
                {
                    *code = to.code();
                }
                Attribute::Tensor(constant) => widen_constant(constant),
                Attribute::Graph(graph) => widen_graph(graph, to),
                _ => {}
            }
        }
    }
    graph.initializers.iter_mut().for_each(|(_, constant)| widen_constant(constant));
    for info in graph.inputs.iter_mut().chain(&mut graph.outputs).chain(&mut graph.value_info) {
        if let Some(Type::Tensor { dtype: Some(dtype), .. }) = &mut info.declared {
            *dtype = if is_narrower(*dtype, to) { to } else { *dtype };
        }
    }
}
