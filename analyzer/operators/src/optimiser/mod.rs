//! The rewrites by which ONNX Runtime's optimiser makes a graph compute something else.
//!
//! Each is noticed at the last node that it changes, by looking back at the nodes that made its operands. That node's
//! operand or result then becomes a stage that holds both forms. The patterns are wider than the optimiser's own, which
//! also count each tensor's readers. Rewrites that only round otherwise are in `tensorproof_ranges`.

mod arithmetic;
mod failures;
pub mod history;
mod quantisers;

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
    let either = match operator.name {
        "Add" | "Sub" | "Mul" | "Div" => arithmetic::rewritten(cx, result)?,
        "MatMul" | "Gemm" | "Conv" => quantisers::integer_product(cx, result)?,
        "DequantizeLinear" => quantisers::merged(cx, result)?,
        _ => None,
    };
    if let Some(either) = either {
        *result = either;
    }
    Ok(outputs)
}
