//! Transposes that move past other nodes, or into them.

use rustc_hash::FxHashSet;
use tensorproof_ir::graph::Attribute;

use super::history::Maker;
use crate::prelude::*;
use crate::products::matrix::is_row_or_column;

/// The orders that move past a Resize: to channels first, and to channels last.
pub const LAYOUTS: [[usize; 4]; 2] = [[0, 3, 1, 2], [0, 2, 3, 1]];

/// The common operators that no transpose moves past. Any other is taken to let one through.
const BARRIERS: &[&str] = &[
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "Einsum",
    "Expand",
    "Flatten",
    "Gemm",
    "GridSample",
    "GroupNormalization",
    "InstanceNormalization",
    "LayerNormalization",
    "MatMul",
    "Reshape",
    "Shape",
];

/// Whether a transpose before `x`, in that order or in any, may move past this node to meet one after it.
pub fn may_cross(cx: &Cx, x: &Tensor, order: Option<&[usize]>) -> bool {
    // A linear Resize of bytes is faster with its channels last, so there the transpose moves in any case.
    let is_eager = x.dtype.bits() == 8 && cx.node.op_type == "Resize";
    cx.analysed_for_onnxruntime().is_some() && comes_before(cx, x, order) && (is_eager || comes_after(cx))
}

fn comes_before(cx: &Cx, x: &Tensor, order: Option<&[usize]>) -> bool {
    let is_wanted = |given: &[usize]| order.is_none_or(|order| order == given);
    let (mut waiting, mut seen) = (vec![x.clone()], FxHashSet::default());
    while let Some(tensor) = waiting.pop() {
        let is_new = !cx.is_fixed(&tensor) && (order.is_none() || tensor.rank() == x.rank()) && seen.insert(tensor.id);
        let Some(maker) = is_new.then(|| cx.maker(&tensor)).flatten() else { continue };
        let is_found = match maker.operator.as_str() {
            "Transpose" => order_of(cx, &maker).is_none_or(|given| is_wanted(&given)),
            // A quantised convolution runs with its channels last, between two new transposes.
            "QLinearConv" => is_wanted(&LAYOUTS[0]),
            "Conv" => is_wanted(&LAYOUTS[0]) && cx.made_by(&maker.inputs[0], "DequantizeLinear").is_some(),
            name if BARRIERS.contains(&name) => false,
            _ => {
                waiting.extend(maker.inputs);
                false
            }
        };
        if is_found {
            return true;
        }
    }
    false
}

fn comes_after(cx: &Cx) -> bool {
    let (mut waiting, mut seen) = (vec![cx.node], FxHashSet::default());
    while let Some(node) = waiting.pop() {
        for reader in cx.readers_of(node).filter(|reader| seen.insert(&reader.outputs)) {
            match reader.op_type.as_str() {
                "Transpose" | "QLinearConv" => return true,
                "Conv" if node.op_type == "DequantizeLinear" => return true,
                name if BARRIERS.contains(&name) => {}
                _ => waiting.push(reader),
            }
        }
    }
    false
}

/// `None` where it is not known.
fn order_of(cx: &Cx, transpose: &Maker) -> Option<Vec<usize>> {
    match cx.attribute_of(transpose, "perm")? {
        Some(Attribute::Ints(order)) => order.iter().map(|axis| usize::try_from(*axis).ok()).collect(),
        _ => Some((0..transpose.inputs[0].rank()).rev().collect()),
    }
}

/// As a transpose moves past a Pad or a Resize, their amounts are reordered as if they were for all axes in turn.
pub fn with_axes(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let x = cx.input(0)?;
    let is_moved = match cx.node.op_type.as_str() {
        "Pad" => cx.optional(3)?.is_some() && may_cross(cx, &x, None),
        _ => cx.node.attribute("axes").is_some() && LAYOUTS.iter().any(|order| may_cross(cx, &x, Some(order))),
    };
    if !is_moved {
        return Ok(None);
    }
    cx.mistaken(
        result,
        "move a transpose past this node and overlook its `axes`: give an amount for every axis instead",
    )
}

/// A transpose joins the product after it in a FusedMatMul, which misreads the matrix if the other factor is a vector.
pub fn times_vector(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let a = cx.input(0)?;
    if cx.input(1)?.rank() != 1 || !a.dtype.is_float() || cx.is_fixed(&a) || cx.proves(&is_row_or_column(&a)) {
        return Ok(None);
    }
    let keeps_rank = |maker: &Maker| maker.outputs.iter().all(|output| output.rank() == a.rank());
    let transpose =
        cx.makers(&a, &["Cast", "Div", "Mul"]).take_while(keeps_rank).find(|maker| maker.operator == "Transpose");
    let moves_last =
        |transpose: Maker| order_of(cx, &transpose).is_none_or(|order| order.last() != Some(&(a.rank() - 1)));
    if !transpose.is_some_and(moves_last) {
        return Ok(None);
    }
    cx.mistaken(
        result,
        "fuse the Transpose before this node into a kernel that gives wrong products with a vector: make the vector a column",
    )
}
