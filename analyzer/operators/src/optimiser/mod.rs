//! The rewrites by which ONNX Runtime's optimiser makes a graph compute something else.
//!
//! Each is noticed at the last node that it changes, by looking back at the nodes that made its operands. That node's
//! operand or result then becomes a stage that holds both forms. The patterns are wider than the optimiser's own, which
//! also count each tensor's readers. Rewrites that only round otherwise are in `tensorproof_ranges`.

mod arithmetic;
mod attention;
mod dequantised;
mod failures;
pub mod history;
mod normalisation;
mod quantisers;
mod sums;
pub mod transposes;

use crate::Value;
use crate::prelude::*;

/// Defines the node as its operator does, and allows for what the optimiser may put in its place.
pub fn define(cx: &mut Cx, operator: &Operator) -> Result<Vec<Value>> {
    if cx.analysed_for_onnxruntime().is_none() {
        return (operator.define)(cx);
    }
    let first = match operator.name {
        "QuantizeLinear" => quantisers::read_by_quantiser(cx)?,
        "MatMul" | "Gemm" => quantisers::read_by_product(cx)?,
        "Softmax" => attention::read_by_softmax(cx)?,
        _ => None,
    };
    let mut outputs = match first {
        Some(first) => {
            let values = [&[Value::Tensor(first)], &cx.values[1..]].concat();
            (operator.define)(&mut Cx { machine: cx.machine, values: &values, unchecked: Cond::FALSE, ..*cx })?
        }
        None => (operator.define)(cx)?,
    };
    failures::check(cx, operator)?;
    let Some(Value::Tensor(result)) = outputs.first_mut() else { return Ok(outputs) };
    for rewrite in rewrites(operator) {
        if let Some(either) = rewrite(cx, result)? {
            *result = either;
        }
    }
    Ok(outputs)
}

/// Given the node's first result, it gives one that holds the other form too, if that may differ.
type Rewrite = fn(&mut Cx, &Tensor) -> Result<Option<Tensor>>;

/// The rewrites that end at a node of the operator.
fn rewrites(operator: &Operator) -> &'static [Rewrite] {
    match operator.name {
        "Add" | "Mul" => &[arithmetic::rewritten, quantisers::rescaled_sums],
        "Sub" => &[arithmetic::rewritten],
        "Div" => &[arithmetic::rewritten, normalisation::quotient],
        "Clip" => &[arithmetic::fused_with_relu],
        "MatMul" => &[quantisers::integer_product, quantisers::packed_product, transposes::times_vector],
        "Gemm" => &[quantisers::integer_product, quantisers::packed_product],
        "Conv" => &[quantisers::integer_product],
        "DequantizeLinear" => &[quantisers::merged],
        "Pad" | "Resize" => &[transposes::with_axes],
        "LayerNormalization" => &[normalisation::after_sum],
        _ => &[],
    }
}
