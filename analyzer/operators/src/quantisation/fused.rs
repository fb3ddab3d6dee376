//! Quantised operators. Most dequantise, apply the float operator, and quantise again.

use super::kernels::{as_requantised, require_global_mean, require_pooled_mean};
use super::linear::{
    Parameter, are_applied_at_once, centred, dequantised, integer_matmul, quantise_dynamically, real_product,
    requantise, require_terms,
};
use super::pairs;
use crate::Value;
use crate::layout::slice::concat;
use crate::normalisation::normalise::{rows_from, softmax};
use crate::parts::microsoft::{channels_first, plus_bias};
use crate::prelude::*;
use crate::products::matrix::{matrix_product, scaled};
use crate::reduction::reduce::{Kept, Over};
use crate::windows::pool::{Pool, average_pool, require_image};

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "QLinearAdd" 1 => |cx| binary(cx, Binary::Add),
    "QLinearMul" 1 => |cx| binary(cx, Binary::Mul),
    "QLinearSigmoid" 1 => |cx| by_table(cx, |cx, x| cx.apply(x, |x| x.sigmoid())),
    "QLinearLeakyRelu" 1 => |cx| by_table(cx, leaky_relu),
    "QLinearSoftmax" 1 => |cx| unary(cx, quantised_softmax),
    "QLinearAveragePool" 1 => |cx| pooled(cx, windowed_average),
    "QLinearGlobalAveragePool" 1 => |cx| pooled(cx, global_average),
    "QLinearConcat" 1 => quantised_concat,
    "QLinearWhere" 1 => quantised_where,
    "NhwcMaxPool" 1 => |cx| channels_first(cx, &cx.input(0)?, true, |cx, x| Pool::new(cx, x)?.greatest(cx)),
    "QGemm" 1 => quantised_gemm,
    "MatMulIntegerToFloat" 1 => |cx| to_float(cx, [cx.input(0)?, cx.input(2)?], cx.optional(4)?, [3, 5, 6]),
    "DynamicQuantizeMatMul" 1 => |cx| {
        let [a, scale, zero] = quantise_dynamically(cx, &cx.input(0)?)?;
        to_float(cx, [a, scale], Some(zero), [2, 3, 4])
    },
];

/// The input at that position, by the scale and zero point that follow it.
fn real(cx: &mut Cx, position: usize) -> Result<Tensor> {
    let (scale, zero) =
        (cx.single(&cx.input(position + 1)?, "a scale")?, cx.optional_single(position + 2, "a zero point")?);
    let x = cx.input(position)?;
    let is_coded = matches!(x.dtype, DType::U8 | DType::I8) && zero.iter().all(|zero| zero.dtype == x.dtype);
    ensure(is_coded && scale.dtype == DType::F32, || {
        format!("input {position} and its zero point must both be uint8 or int8, and its scale float32")
    })?;
    cx.apply(&x, |x| dequantised(x, scale, zero))
}

fn unary(cx: &mut Cx, f: impl FnOnce(&mut Cx, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = real(cx, 0)?;
    let result = f(cx, &x)?;
    requantise_in_kernel(cx, &result, &[1], 3, cx.input(0)?.dtype)
}

/// The schemas let a zero point be left out, but ONNX Runtime reads those at these positions all the same.
fn require_zero_points(cx: &mut Cx, positions: impl IntoIterator<Item = usize>) -> Result<()> {
    let are_given = positions.into_iter().all(|position| cx.values.get(position).and_then(Value::as_tensor).is_some());
    cx.kernel_agrees_if(are_given.into(), || "ONNX Runtime may fail where a zero point is left out".into())
}

/// A function whose kernel looks each code up in a table.
fn by_table(cx: &mut Cx, f: fn(&mut Cx, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    require_zero_points(cx, [4])?;
    unary(cx, f)
}

/// As [`requantise`], in a kernel that folds in the operands' scales, which are at those positions.
fn requantise_in_kernel(cx: &mut Cx, x: &Tensor, scales: &[usize], scale_at: usize, default: DType) -> Result<Tensor> {
    let steps = scales.iter().map(|at| Ok(cx.kernel_range(&cx.input(*at)?).magnitude())).collect::<Result<Vec<_>>>()?;
    let x = as_requantised(cx, x, cx.node.op_type.trim_start_matches("QLinear"), &steps, &cx.input(scale_at)?)?;
    requantise(cx, &x, scale_at, default)
}

fn binary(cx: &mut Cx, op: Binary) -> Result<Tensor> {
    let (a, b) = (real(cx, 0)?, real(cx, 3)?);
    require_zero_points(cx, [2, 5])?;
    cx.loader_needs_scalars([1, 2, 4, 5, 6, 7])?;
    let result = cx.zip([&a, &b], |[a, b]| a.binary(op, b))?;
    requantise_in_kernel(cx, &result, &[1, 4], 6, cx.input(0)?.dtype)
}

fn leaky_relu(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let f = crate::elementwise::activation::named("LeakyRelu", |name, default| cx.attribute_or(name, default))?;
    cx.apply(x, f)
}

fn quantised_softmax(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let scale = cx.single(&cx.input(1)?, "x_scale")?;
    cx.unchecked_if(is_empty(x), |cx| cx.require_true(scale.greater(0.0), || "`x_scale` must be positive".into()))?;
    let axis = cx.axis(-1, x.rank())?;
    if cx.required::<i64>("opset")? < 13 { rows_from(cx, x, axis, softmax) } else { softmax(cx, x, axis) }
}

fn pooled(cx: &mut Cx, f: fn(&mut Cx, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    unary(cx, |cx, x| channels_first(cx, x, cx.flag("channels_last", false)?, f))
}

fn windowed_average(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let are_scalars = cx.values[1..].iter().flat_map(Value::tensors).all(|parameter| parameter.rank() == 0);
    ensure(are_scalars, || "each scale and zero point must have rank 0".into())?;
    require_zero_points(cx, [2])?;
    let means = average_pool(cx, x)?;
    require_pooled_mean(cx, x, &means, &cx.input(1)?, &cx.input(3)?)?;
    Ok(means)
}

fn global_average(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    cx.unchecked_if(is_empty(x), |cx| require_image(cx, x))?;
    require_global_mean(cx, &Size::product(&x.shape[2..]), &cx.input(1)?, &cx.input(3)?)?;
    Over(&(2..x.rank()).collect::<Vec<_>>(), Kept::AsOne).fold(cx, x, FoldOp::Mean, |x| x)
}

fn quantised_concat(cx: &mut Cx) -> Result<Tensor> {
    let first = cx.input(2)?;
    ensure(cx.values.len() % 3 == 2, || "each part must come with its scale and zero point".into())?;
    require_zero_points(cx, (1..cx.values.len()).step_by(3))?;
    let parts = (2..cx.values.len()).step_by(3).map(|position| real(cx, position)).collect::<Result<Vec<_>>>()?;
    let mut coded = cx.values.iter().flat_map(Value::tensors).filter(|input| input.dtype.is_integer());
    ensure(coded.all(|input| input.dtype == first.dtype), || {
        format!("each part and zero point must be {}, as the first part is", first.dtype)
    })?;
    let joined = concat(cx, &parts, axis_of(cx.required("axis")?, first.rank())?)?;
    requantise(cx, &joined, 0, first.dtype)
}

fn quantised_where(cx: &mut Cx) -> Result<Tensor> {
    let (then, otherwise) = (real(cx, 1)?, real(cx, 4)?);
    let chosen = cx.zip([&cx.input(0)?, &then, &otherwise], |[cond, then, otherwise]| cond.select(then, otherwise))?;
    requantise(cx, &chosen, 7, cx.input(1)?.dtype)
}

fn quantised_gemm(cx: &mut Cx) -> Result<Tensor> {
    let columns = if cx.flag("transB", false)? { 0 } else { 1 };
    cx.single(&cx.input(1)?, "the scale of A")?;
    cx.optional_single(2, "the zero point of A")?;
    let scale = cx.input(4)?;
    ensure(scale.rank() <= 1, || format!("the scale of B has shape {:?}, but must have rank 0 or 1", scale.shape))?;
    cx.optional_shaped(5, &scale.shape, "the zero point of B")?;
    let mut factor = |position: usize| {
        let x = cx.input(position)?;
        let zero =
            cx.optional(position + 2)?.map(|zero| Parameter::along(cx, zero, &x.shape, columns, 0)).transpose()?;
        centred(cx, &x, zero)
    };
    let (a, b) = (factor(0)?, factor(3)?);
    let sums = matrix_product(cx, &a, &b, DType::I32)?;
    require_terms(cx, &b.shape[1 - columns as usize..][..1])?;
    let along = (1 + usize::from(cx.flag("transA", false)?), 1 + columns as usize);
    let mut sums = pairs::in_matrices(cx, &sums, (&cx.input(0)?, along.0), (&cx.input(3)?, along.1))?;
    if let Some(addend) = cx.optional(6)? {
        let addend = cx.stretch(&addend, &sums.shape, "C")?;
        sums = cx.map(&sums.shape, |i| sums.at(i) + addend.at(i))?;
    }
    let (product, alpha) = (real_product(cx, &sums, cx.input(1)?, cx.input(4)?)?, cx.attribute_or("alpha", 1.0)?);
    let product = cx.apply(&product, |product| scaled(product, alpha))?;
    match (cx.optional(7)?, cx.optional(8)?) {
        (Some(_), Some(_)) => requantise(cx, &product, 7, cx.input(0)?.dtype),
        (None, None) => Ok(product),
        _ => unsupported("QGemm with only one of the output's scale and zero point"),
    }
}

/// Multiplies by input 1, given the positions of its scale, its zero point and the bias.
fn to_float(
    cx: &mut Cx,
    [a, a_scale]: [Tensor; 2],
    a_zero: Option<Tensor>,
    [scale, zero, bias]: [usize; 3],
) -> Result<Tensor> {
    let sums = integer_matmul(cx, &a, a_zero, &cx.input(1)?, cx.optional(zero)?)?;
    let (b_scale, is_biased) = (cx.input(scale)?, cx.optional(bias)?.is_some());
    cx.kernel_agrees_if(are_applied_at_once([&a_scale, &b_scale], &cx.input(1)?) | (!is_biased).into(), || {
        "ONNX Runtime scales the bias too, unless one scale is a number and the other is by column".into()
    })?;
    // It takes a vector for the columns' scale, whichever input it is.
    let is_swapped = Cond::from(a_scale.rank() == 1) & a_scale.count().above(1);
    let product = cx.unchecked_if(is_swapped, |cx| real_product(cx, &sums, a_scale, b_scale))?;
    // It counts the bias's elements, whatever its rank.
    let is_misranked = cx.optional(bias)?.is_some_and(|bias| bias.rank() != 1);
    let result = cx.unchecked_if(is_misranked.into(), |cx| plus_bias(cx, &product, bias))?;
    cx.cast(&result, cx.input(scale)?.dtype)
}
