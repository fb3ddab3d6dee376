//! The nodes that keep a tensor between limits, for those who rewrite a model.

use tensorproof_ir::graph::{Attribute, Constant, Node};
use tensorproof_ir::{Array, DType};

/// Nodes that give `result` the elements of `tensor`, raised to `low` and lowered to `high`. A floor may be a vector.
/// `None` if the opset has no operator for that. What else they define has names that start with `result`.
pub fn limiter(opset: i64, tensor: &str, result: &str, low: &Array, high: Option<&Array>) -> Option<Vec<Node>> {
    let node = |op_type: &str, inputs: Vec<String>, output: String, attributes| Node {
        name: output.clone(),
        op_type: op_type.into(),
        inputs,
        outputs: vec![output],
        attributes,
        ..Node::default()
    };
    if opset < if low.dtype().is_float() { 8 } else { 12 } {
        let limit = |name: &str, limit: &Array| (name.into(), Attribute::Float(limit.get(0).to_f64() as f32));
        let limits = [limit("min", low)].into_iter().chain(high.map(|high| limit("max", high))).collect();
        return (low.dtype() == DType::F32).then(|| vec![node("Clip", vec![tensor.into()], result.into(), limits)]);
    }
    let constant = |part: &str, value: &Array| {
        let value = ("value".into(), Attribute::Tensor(Constant::Dense(value.clone())));
        node("Constant", Vec::new(), format!("{result}_{part}"), vec![value])
    };
    let mut nodes = Vec::from_iter([constant("low", low)].into_iter().chain(high.map(|high| constant("high", high))));
    let mut inputs = Vec::from_iter([tensor.to_owned()].into_iter().chain(nodes.iter().map(|node| node.name.clone())));
    match high {
        None => nodes.push(node("Max", inputs, result.into(), Vec::new())),
        Some(_) if opset >= 11 => nodes.push(node("Clip", inputs, result.into(), Vec::new())),
        Some(_) => {
            let (raised, high) = (format!("{result}_raised"), inputs.pop()?);
            nodes.push(node("Max", inputs, raised.clone(), Vec::new()));
            nodes.push(node("Min", vec![raised, high], result.into(), Vec::new()));
        }
    }
    Some(nodes)
}
