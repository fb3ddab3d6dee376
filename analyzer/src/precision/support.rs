//! Which nodes the standard lets compute in a 16-bit float.

use tensorproof_ir::DType;
use tensorproof_ir::graph::{Model, Node};

use super::rewrite::{Types, is_constant};

const NEVER: i64 = i64::MAX;

/// The first opset with float16, for the operators that did not start with it.
const FLOAT16_SINCE: &[(i64, &str)] =
    &[(14, "CumSum"), (20, "IsInf"), (27, "Range"), (28, "Celu"), (NEVER, "NonMaxSuppression TfIdfVectorizer")];

/// The first opset with bfloat16, for the operators that did not get it with opset 22.
const BFLOAT16_SINCE: &[(i64, &str)] = &[
    (
        13,
        "Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf Exp Expand Flatten \
         Floor Gather GatherElements GatherND Gemm Greater Hardmax Identity IsNaN LRN Less Log LogSoftmax MatMul Max \
         Mean Min Mod Mul Neg NonZero Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax \
         ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ScatterElements ScatterND Shape \
         Sigmoid Sign Size Slice Softmax SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Unsqueeze",
    ),
    (14, "BatchNormalization CumSum Trilu"),
    (16, "GreaterOrEqual LeakyRelu LessOrEqual PRelu Where"),
    (17, "LayerNormalization"),
    (20, "ConstantOfShape Gelu IsInf"),
    (24, "TopK"),
    (27, "Range"),
    (28, "Celu Compress Einsum ReverseSequence Unique"),
    (NEVER, "NonMaxSuppression OneHot Scatter Shrink TfIdfVectorizer Upsample"),
];

/// Why no converter changes the node.
pub fn always_wide(node: &Node, types: &Types) -> Option<&'static str> {
    let names = || node.inputs.iter().chain(&node.outputs).filter(|name| !name.is_empty());
    let takes_floats = node.inputs.iter().any(|name| types.get(name) == Some(&DType::F32));
    let is_cast = node.op_type == "Cast";
    let sets_type = ["dtype", "output_dtype", "to"].iter().any(|name| node.attribute(name).is_some());
    if names().any(|name| !types.contains_key(name)) {
        Some("it works on something other than tensors")
    } else if !is_cast && names().any(|name| types[name].bits() <= 8 && types[name] != DType::Bool) {
        Some("it is part of a quantised computation")
    } else if node.domain == "ai.onnx.ml" || listed(FLOAT16_SINCE, node) == Some(NEVER) {
        Some("the operator takes only float32")
    } else if is_cast || is_constant(node) || node.op_type == "ConstantOfShape" || node.subgraphs().next().is_some() {
        None
    } else {
        (sets_type || !takes_floats).then_some("it sets its own result type")
    }
}

/// Why a file in which the node is narrow would not be valid ONNX.
pub fn refusal(model: &Model, node: &Node, types: &Types, to: DType) -> Option<String> {
    if let Some(reason) = always_wide(node, types) {
        return Some(reason.to_owned());
    }
    if node.subgraphs().next().is_some()
        || model.functions.iter().any(|f| f.name == node.op_type && f.domain == node.domain)
    {
        return Some("subgraphs and functions are not converted".into());
    }
    let since = match (node.domain.is_empty(), to) {
        (true, DType::BF16) => listed(BFLOAT16_SINCE, node).unwrap_or(22),
        (true, _) => listed(FLOAT16_SINCE, node).unwrap_or(1),
        (false, DType::BF16) => NEVER,
        (false, _) => 1,
    };
    let opset = model.opsets.get(&node.domain).copied().unwrap_or(0);
    (opset < since).then(|| format!("{} does not take {to} in opset {opset}", node.op_type))
}

/// Whether an operand is float32 whatever type the node computes in.
pub fn input_stays_wide(model: &Model, node: &Node, position: usize) -> bool {
    let scales = if model.opsets.get("").is_some_and(|opset| *opset >= 11) && node.op_type == "Resize" { 2 } else { 1 };
    matches!(node.op_type.as_str(), "Resize" | "Upsample") && position == scales
}

/// The statistics of a normalisation are float32 whatever type the node computes in.
pub fn output_stays_wide(node: &Node, position: usize) -> bool {
    match node.op_type.as_str() {
        "LayerNormalization" | "SimplifiedLayerNormalization" => position > 0,
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => matches!(position, 1 | 2),
        _ => false,
    }
}

fn listed(table: &[(i64, &str)], node: &Node) -> Option<i64> {
    table.iter().find(|(_, names)| names.split_whitespace().any(|name| name == node.op_type)).map(|(since, _)| *since)
}
