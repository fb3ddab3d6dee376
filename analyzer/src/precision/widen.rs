//! A copy of a model in `float64`, which stands in for real numbers.

use tensorproof_ir::graph::{Attribute, Constant, Graph, Model, Type};
use tensorproof_ir::{Array, DType};

use super::constants;

const NARROW: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

pub fn widened_model(model: &Model) -> Model {
    let mut wide = model.clone();
    widen_graph(&mut wide.graph);
    wide.functions.iter_mut().for_each(|function| widen_graph(&mut function.body));
    wide
}

pub fn widened_array(array: &Array) -> Array {
    if NARROW.contains(&array.dtype()) {
        Array::from_fn(DType::F64, array.shape().to_vec(), |index| array.get(index))
    } else {
        array.clone()
    }
}

fn widen_graph(graph: &mut Graph) {
    for node in &mut graph.nodes {
        if let Some(constant @ Constant::Dense(_)) = constants::value_of(node) {
            node.attributes = vec![("value".into(), Attribute::Tensor(constant))];
        }
        for (name, value) in &mut node.attributes {
            match value {
                Attribute::Int(code)
                    if matches!(name.as_str(), "to" | "dtype") && NARROW.iter().any(|own| own.code() == *code) =>
                {
                    *code = DType::F64.code();
                }
                Attribute::Tensor(constant) => widen_constant(constant),
                Attribute::Graph(graph) => widen_graph(graph),
                _ => {}
            }
        }
    }
    graph.initializers.iter_mut().for_each(|(_, constant)| widen_constant(constant));
    for info in graph.inputs.iter_mut().chain(&mut graph.outputs).chain(&mut graph.value_info) {
        if let Some(Type::Tensor { dtype: Some(dtype), .. }) = &mut info.declared {
            *dtype = if NARROW.contains(dtype) { DType::F64 } else { *dtype };
        }
    }
}

fn widen_constant(constant: &mut Constant) {
    let (Constant::Dense(values) | Constant::Sparse { values, .. }) = constant;
    *values = widened_array(values);
}
