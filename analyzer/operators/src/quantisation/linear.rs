//! Linear quantisation, and the products that accumulate in `int32`.

use super::pairs;
use crate::elementwise::cast::narrowing;
use crate::parts::broadcast::Spread;
use crate::prelude::*;
use crate::products::matrix::matmul;
use crate::reduction::reduce::{Kept, Over};
use crate::windows::convolution::convolve;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "QuantizeLinear" 10 => quantize_linear,
    "DequantizeLinear" 10 => dequantize_linear,
    "DynamicQuantizeLinear" 11 => |cx| quantise_dynamically(cx, &cx.input(0)?).map(Vec::from),
    "MatMulInteger" 10 => |cx| integer_matmul(cx, &cx.input(0)?, cx.optional(2)?, &cx.input(1)?, cx.optional(3)?),
    "ConvInteger" 10 => |cx| {
        let is_shared = cx.optional(3)?.map_or(Cond::TRUE, |zero| zero.count().equals(1));
        cx.kernel_needs(is_shared, || "a zero point for each filter".into())?;
        integer_convolution(cx, [0, 2, 1, 3], None)
    },
    "QLinearMatMul" 10 => quantised_matmul,
    "QLinearConv" 10 => quantised_convolution,
];

/// A scale or a zero point, read at the positions of the tensor that it applies to.
pub struct Parameter(Tensor, Granularity);

enum Granularity {
    Whole,
    Axis(usize),
    Blocks(usize, Size),
    Spread(Spread),
}

impl Parameter {
    /// One element, one for each position along the axis, or one for each block along it.
    pub fn along(cx: &mut Cx, tensor: Tensor, shape: &[Size], axis: i64, block: i64) -> Result<Self> {
        if block <= 0 && tensor.rank() <= 1 && cx.proves(&tensor.count().equals(1)) {
            return Ok(Self(tensor, Granularity::Whole));
        }
        let axis = axis_of(axis, shape.len())?;
        let (needed, granularity) = match block {
            ..=0 => (vec![shape[axis].clone()], Granularity::Axis(axis)),
            _ => (replaced(shape, axis, &shape[axis].div_ceil(block)), Granularity::Blocks(axis, block.into())),
        };
        cx.require_shape(&tensor, &needed, "a scale or zero point")?;
        Ok(Self(tensor, granularity))
    }

    /// For the rows (axis -2) or the columns (-1) of a stack of matrices.
    pub fn of_matrices(cx: &mut Cx, tensor: Tensor, shape: &[Size], axis: i64) -> Result<Self> {
        if tensor.rank() <= 1 {
            return Self::along(cx, tensor, shape, axis, 0);
        }
        cx.stretch(&tensor, shape, "a scale or zero point")?;
        let spread = cx.spread(&tensor.shape, shape);
        Ok(Self(tensor, Granularity::Spread(spread)))
    }

    pub fn at(&self, position: &[Size]) -> Expr {
        self.0.at(&match &self.1 {
            Granularity::Whole => vec![Size::ZERO; self.0.rank()],
            Granularity::Axis(axis) => vec![position[*axis].clone()],
            Granularity::Blocks(axis, block) => replaced(position, *axis, &position[*axis].div_floor(block)),
            Granularity::Spread(spread) => spread.index(position),
        })
    }
}

/// Rounds a value that has been divided by its scale, adds the zero point, and saturates.
pub fn quantised(scaled: Expr, zero: Option<Expr>, to: DType, saturate: bool) -> Expr {
    let (value, mode) =
        if to.is_float() { (scaled, narrowing(to, saturate)) } else { (scaled.round(), CastMode::Saturate) };
    zero.map_or(value.clone(), |zero| &value + zero.cast(value.dtype)).convert(to, mode)
}

pub fn dequantised(x: Expr, scale: Expr, zero: Option<Expr>) -> Expr {
    let real = scale.dtype.widened();
    zero.map_or(x.cast(real), |zero| x.cast(real) - zero.cast(real)) * scale.cast(real)
}

fn scale_and_zero(cx: &mut Cx, x: &Tensor) -> Result<(Parameter, Option<Parameter>)> {
    let (axis, block) = (cx.attribute_or("axis", 1)?, cx.attribute_or("block_size", 0)?);
    cx.kernel_needs((block >= 0).into(), || "a negative `block_size`".into())?;
    let (scale, zero) = (cx.input(1)?, cx.optional(2)?);
    if block > 0 {
        cx.kernel_needs(!is_single(&scale), || "a `block_size` for a vector of one block".into())?;
    }
    if let Some(zero) = &zero {
        cx.require(zero.count().equals(scale.count()), || {
            format!("the scale has shape {:?}, but the zero point has shape {:?}", scale.shape, zero.shape)
        })?;
    }
    let zero = zero.map(|zero| Parameter::along(cx, zero, &x.shape, axis, block)).transpose()?;
    Ok((Parameter::along(cx, scale, &x.shape, axis, block)?, zero))
}

pub fn quantize_linear(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let (scale, zero) = scale_and_zero(cx, &x)?;
    let asked = cx.type_attribute("output_dtype")?;
    let to = zero.as_ref().map(|zero| zero.0.dtype).or(asked).unwrap_or(DType::U8);
    ensure(asked.is_none_or(|asked| asked == to), || format!("`output_dtype` must be {to}, as the zero point is"))?;
    let precision = cx.type_attribute("precision")?;
    let has_kernel = matches!(precision, None | Some(DType::F32 | DType::F16));
    cx.kernel_needs(has_kernel.into(), || "a `precision` other than float32 and float16".into())?;
    let real = precision.unwrap_or(if scale.0.dtype.is_float() { scale.0.dtype.widened() } else { DType::F64 });
    let saturate = cx.flag("saturate", true)?;
    cx.map(&x.shape, |i| {
        let scaled = x.at(i).cast(real) / scale.at(i).cast(real);
        quantised(scaled.widened(), zero.map(|zero| zero.at(i)), to, saturate)
    })
}

pub fn dequantize_linear(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let (scale, zero) = scale_and_zero(cx, &x)?;
    ensure(zero.iter().all(|zero| zero.0.dtype == x.dtype), || {
        format!("the zero point must be {}, as the input is", x.dtype)
    })?;
    if let Some(Parameter(zero, _)) = zero.as_ref().filter(|_| x.dtype.is_float() || x.dtype == DType::I32) {
        let (codes, offset) = (cx.kernel_range(&x).magnitude(), cx.kernel_range(zero).magnitude());
        let is_subtracted = x.dtype == DType::I32 && codes + offset <= f64::from(i32::MAX);
        cx.kernel_agrees_if((offset <= 0.0 || is_subtracted).into(), || {
            format!("the zero point of {} must be 0, or ONNX Runtime may refuse it or wrap the difference", x.dtype)
        })?;
    }
    let to = cx.type_attribute("output_dtype")?.unwrap_or(scale.0.dtype);
    cx.map(&x.shape, |i| dequantised(x.at(i), scale.at(i), zero.map(|zero| zero.at(i))).cast(to))
}

/// The `uint8` tensor, its scale and its zero point.
pub fn quantise_dynamically(cx: &mut Cx, x: &Tensor) -> Result<[Tensor; 3]> {
    floats_only(x)?;
    let axes: Vec<_> = (0..x.rank()).collect();
    let low = Over(&axes, Kept::No).fold(cx, x, FoldOp::Min, |x| x)?;
    let high = Over(&axes, Kept::No).fold(cx, x, FoldOp::Max, |x| x)?;
    let (low, high) = (low.at(&[]).min(0.0), high.at(&[]).max(0.0));
    let scale = cx.map(&[], |_| high.equal(&low).select(high.like(1.0), (&high - &low) / 255.0))?;
    let zero = cx.map(&[], |_| quantised(-low / scale.at(&[]), None, DType::U8, true))?;
    Ok([cx.apply(x, |x| quantised(x / scale.at(&[]), Some(zero.at(&[])), DType::U8, true))?, scale, zero])
}

/// The tensor less its zero point, in `int32`.
pub fn centred(cx: &mut Cx, x: &Tensor, zero: Option<Parameter>) -> Result<Tensor> {
    ensure(x.dtype.is_integer(), || format!("the operator takes integers, not {}", x.dtype))?;
    let Some(zero) = zero else { return cx.cast(x, DType::I32) };
    ensure(zero.0.dtype == x.dtype, || format!("the zero point of {} is {}", x.dtype, zero.0.dtype))?;
    cx.map(&x.shape, |i| x.at(i).cast(DType::I32) - zero.at(i).cast(DType::I32))
}

pub fn integer_matmul(
    cx: &mut Cx,
    a: &Tensor,
    a_zero: Option<Tensor>,
    b: &Tensor,
    b_zero: Option<Tensor>,
) -> Result<Tensor> {
    if let Some(zero) = &a_zero {
        cx.kernel_needs(is_single(zero), || "a zero point for each row".into())?;
    }
    if let Some(zero) = &b_zero {
        require_by_column(cx, zero, b)?;
    }
    let mut factor = |x: &Tensor, zero: Option<Tensor>, axis| {
        let zero = zero.map(|zero| Parameter::of_matrices(cx, zero, &x.shape, axis)).transpose()?;
        centred(cx, x, zero)
    };
    let (rows, columns) = (factor(a, a_zero, -2)?, factor(b, b_zero, -1)?);
    require_terms(cx, &a.shape[a.rank().saturating_sub(1)..])?;
    let sums = matmul(cx, &rows, &columns)?;
    pairs::in_matrices(cx, &sums, (a, 1), (b, 2))
}

pub fn require_terms(cx: &mut Cx, terms: &[Size]) -> Result<()> {
    cx.kernel_agrees_if(filled(terms), || "ONNX Runtime may leave a quantised product with no terms unwritten".into())
}

/// Whether ONNX Runtime takes the parameter for one number.
pub fn is_single(parameter: &Tensor) -> Cond {
    parameter.count().equals(1) & (parameter.rank() <= 1).into()
}

/// ONNX Runtime broadcasts a parameter of the second factor only if it is one number.
fn is_by_column(parameter: &Tensor, b: &Tensor) -> Cond {
    match parameter.rank() {
        0 | 1 => parameter.count().equals(1) | (b.rank() <= 2).into(),
        rank if rank == b.rank() => {
            Cond::all(parameter.shape.iter().zip(replaced(&b.shape, rank - 2, &Size::ONE)).map(|(a, b)| a.equals(b)))
        }
        _ => Cond::FALSE,
    }
}

/// Whether ONNX Runtime applies both scales of a product with `b` as it multiplies. It applies others after the bias.
pub fn are_applied_at_once([first, second]: [&Tensor; 2], b: &Tensor) -> Cond {
    is_single(first) & is_by_column(second, b) | is_single(second) & is_by_column(first, b)
}

fn require_by_column(cx: &mut Cx, parameter: &Tensor, b: &Tensor) -> Result<()> {
    cx.kernel_needs(is_by_column(parameter, b), || {
        format!("a scale or zero point of shape {:?} for matrices of shape {:?}", parameter.shape, b.shape)
    })
}

/// An `int32` product of matrices, times the scales of its rows and its columns.
pub fn real_product(cx: &mut Cx, sums: &Tensor, row_scale: Tensor, column_scale: Tensor) -> Result<Tensor> {
    let rows = Parameter::of_matrices(cx, row_scale, &sums.shape, -2)?;
    let columns = Parameter::of_matrices(cx, column_scale, &sums.shape, -1)?;
    cx.map(&sums.shape, |i| dequantised(sums.at(i), rows.at(i).widened() * columns.at(i).widened(), None))
}

/// Quantises by the scale at that input and the zero point at the next, which gives the type if it is there.
pub fn requantise(cx: &mut Cx, x: &Tensor, scale_at: usize, default: DType) -> Result<Tensor> {
    let (scale, zero) = (
        cx.single(&cx.input(scale_at)?, "the output's scale")?,
        cx.optional_single(scale_at + 1, "the output's zero point")?,
    );
    let to = zero.as_ref().map_or(default, |zero| zero.dtype);
    cx.apply(x, |x| quantised(&x / scale.cast(x.dtype), zero, to, true))
}

fn quantised_matmul(cx: &mut Cx) -> Result<Tensor> {
    let (a, b) = (cx.input(0)?, cx.input(3)?);
    if a.dtype.is_float() {
        return unsupported(format!("QLinearMatMul of {}", a.dtype));
    }
    let sums = integer_matmul(cx, &a, cx.optional(2)?, &b, cx.optional(5)?)?;
    cx.kernel_needs(is_single(&cx.input(1)?), || "a scale for each row".into())?;
    require_by_column(cx, &cx.input(4)?, &b)?;
    let product = real_product(cx, &sums, cx.input(1)?, cx.input(4)?)?;
    requantise(cx, &product, 6, a.dtype)
}

/// Takes the positions of the input, its zero point, the weights and their zero point.
fn integer_convolution(cx: &mut Cx, [x, x_zero, weights, zero]: [usize; 4], bias: Option<Tensor>) -> Result<Tensor> {
    cx.optional_single(x_zero, "the input's zero point")?;
    let mut factor = |x: usize, zero: usize| {
        let x = cx.input(x)?;
        let zero = cx.optional(zero)?.map(|zero| Parameter::along(cx, zero, &x.shape, 0, 0)).transpose()?;
        centred(cx, &x, zero)
    };
    let (image, filters) = (factor(x, x_zero)?, factor(weights, zero)?);
    require_terms(cx, filters.shape.get(1..).unwrap_or_default())?;
    let sums = convolve(cx, &image, &filters, bias)?;
    let channels_last = cx.node.op_type == "QLinearConv";
    pairs::in_convolution(cx, &sums, &cx.input(x)?, &cx.input(weights)?, channels_last)
}

fn quantised_convolution(cx: &mut Cx) -> Result<Tensor> {
    let sums = integer_convolution(cx, [0, 2, 3, 5], cx.optional(8)?)?;
    let input_scale = cx.single(&cx.input(1)?, "the input's scale")?;
    let filter_scale = Parameter::along(cx, cx.input(4)?, &sums.shape, 1, 0)?;
    let product = cx.map(&sums.shape, |i| dequantised(sums.at(i), input_scale * filter_scale.at(i), None))?;
    requantise(cx, &product, 6, cx.input(0)?.dtype)
}
