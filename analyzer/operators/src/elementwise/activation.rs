//! Activation functions, which recurrent and fused operators also call by name.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Relu" 1 => |cx| cx.apply(&cx.input(0)?, |x| x.max(0.0)),
    "Celu" 12 => by_name,
    "Elu" 1 => by_name,
    "HardSigmoid" 1 => by_name,
    "HardSwish" 14 => by_name,
    "LeakyRelu" 1 => by_name,
    "Mish" 18 => by_name,
    "Softsign" 1 => softsign,
    "Swish" 24 => by_name,
    "ThresholdedRelu" 1 => by_name,
    "Selu" 1 => selu,
    "Gelu" 20 => gaussian,
    "GeGLU" 29 => |cx| approximation(cx).and_then(|gelu| gated(cx, gelu)),
    "SwiGLU" 28 => |cx| cx.attribute_or("alpha", 1.0).and_then(|alpha| gated(cx, |x| swish(x, alpha))),
    "PRelu" 1 => parametric_relu,
    "Shrink" 9 => shrink,
];

pub type Activation = Box<dyn Fn(Expr) -> Expr>;

/// The function of that name, in any case. It asks for `alpha`, then `beta`, as far as it has them.
pub fn named(name: &str, mut parameter: impl FnMut(&str, f64) -> Result<f64>) -> Result<Activation> {
    let mut one = |default: f64, f: fn(Expr, f64) -> Expr| -> Result<Activation> {
        let alpha = parameter("alpha", default)?;
        Ok(Box::new(move |x| f(x, alpha)))
    };
    let (defaults, f): (_, fn(Expr, f64, f64) -> Expr) = match name.to_ascii_lowercase().as_str() {
        "relu" => return Ok(Box::new(|x| x.max(0.0))),
        "tanh" => return Ok(Box::new(|x| x.tanh())),
        "sigmoid" => return Ok(Box::new(|x| x.sigmoid())),
        "softplus" => return Ok(Box::new(|x| x.unary(Unary::Softplus))),
        // The reciprocal is ONNX Runtime's. The limits show the range to intervals.
        "softsign" => return Ok(Box::new(|x| (&x * (x.like(1.0) / (x.abs() + 1.0))).max(-1.0).min(1.0))),
        "mish" => return Ok(Box::new(|x| &x * x.unary(Unary::Softplus).tanh())),
        "hardswish" => return Ok(Box::new(|x| &x * hard_sigmoid(x.clone(), 1.0 / 6.0, 0.5))),
        "elu" => return one(1.0, elu),
        "celu" => return one(1.0, |x, alpha| x.max(0.0) + ((x.min(0.0) / alpha).exp() - 1.0) * alpha),
        "leakyrelu" => return one(0.01, |x, alpha| x.less(0.0).select(&x * alpha, &x)),
        "swish" => return one(1.0, swish),
        "thresholdedrelu" => return one(1.0, |x, alpha| x.greater(alpha).select(x.clone(), 0.0)),
        "hardsigmoid" => ((0.2, 0.5), hard_sigmoid),
        "affine" => ((1.0, 0.0), |x, alpha, beta| x * alpha + beta),
        "scaledtanh" => ((1.0, 1.0), |x, alpha, beta| (x * beta).tanh() * alpha),
        "clip" => ((f64::NEG_INFINITY, f64::INFINITY), |x, low, high| x.max(low).min(high)),
        _ => return invalid(format!("there is no activation function {name}")),
    };
    let (alpha, beta) = (parameter("alpha", defaults.0)?, parameter("beta", defaults.1)?);
    Ok(Box::new(move |x| f(x, alpha, beta)))
}

/// Applies a function of floats, and rounds once.
pub fn activate(cx: &mut Cx, x: &Tensor, f: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
    floats_only(x)?;
    cx.apply(x, |element| f(element.widened()).cast(x.dtype))
}

pub fn gelu(x: Expr) -> Expr {
    &x * 0.5 * ((&x / SQRT_2).erf() + 1.0)
}

pub fn gelu_by_tanh(x: Expr) -> Expr {
    gelu_by_tanh_with(x, GELU_CONSTANTS)
}

/// The weight of the cube, and the square of the slope.
const GELU_CONSTANTS: [f64; 2] = [0.044715, FRAC_2_PI];

fn gelu_by_tanh_with(x: Expr, [weight, square]: [f64; 2]) -> Expr {
    &x * 0.5 * (((&x + x.pow(3.0) * weight) * square.sqrt()).tanh() + 1.0)
}

/// Softplus as the standard spells it, which overflows long before its result would.
pub fn plain_softplus(x: Expr) -> Expr {
    (x.exp() + 1.0).log()
}

pub fn swish(x: Expr, alpha: f64) -> Expr {
    &x * if alpha == 1.0 { x.sigmoid() } else { (&x * alpha).sigmoid() }
}

fn hard_sigmoid(x: Expr, alpha: f64, beta: f64) -> Expr {
    (x * alpha + beta).min(1.0).max(0.0)
}

fn elu(x: Expr, alpha: f64) -> Expr {
    x.less(0.0).select((x.min(0.0).exp() - 1.0) * alpha, &x)
}

fn by_name(cx: &mut Cx) -> Result<Tensor> {
    let f = named(&cx.node.op_type, |name, default| cx.attribute_or(name, default))?;
    activate(cx, &cx.input(0)?, f)
}

/// The reciprocal is subnormal for the largest numbers, and so ONNX Runtime's product may pass 1.
fn softsign(cx: &mut Cx) -> Result<Tensor> {
    let (x, result) = (cx.input(0)?, by_name(cx)?);
    match x.dtype.widened().format() {
        Some(format) if cx.kernel_range(&x).finite_part().magnitude() > format.largest / 8.0 => {
            cx.blurred(&result, 8.0 * format.unit_roundoff())
        }
        _ => Ok(result),
    }
}

fn selu(cx: &mut Cx) -> Result<Tensor> {
    let defaults = if cx.opset < 6 { (1.6732, 1.0507) } else { (1.673_263_192_176_818_8, 1.050_701_022_148_132_3) };
    let (alpha, gamma) = (cx.attribute_or("alpha", defaults.0)?, cx.attribute_or("gamma", defaults.1)?);
    activate(cx, &cx.input(0)?, |x| elu(x, alpha) * gamma)
}

fn gaussian(cx: &mut Cx) -> Result<Tensor> {
    let (x, gelu) = (cx.input(0)?, approximation(cx)?);
    let has_kernel = x.dtype != DType::F64 || cx.attribute("approximate")? == Some("tanh");
    cx.kernel_needs(has_kernel.into(), || "the exact Gelu of `float64`".into())?;
    let result = activate(cx, &x, gelu)?;
    if x.dtype != DType::F64 || !has_kernel {
        return Ok(result);
    }
    // ONNX Runtime runs the standard's function, whose constants are `float32`.
    cx.or_kernel(&result, |i| gelu_by_tanh_with(x.at(i), GELU_CONSTANTS.map(|constant| (constant as f32).into())))
}

fn approximation(cx: &Cx) -> Result<fn(Expr) -> Expr> {
    cx.choice("approximate", &[("none", gelu as fn(Expr) -> Expr), ("tanh", gelu_by_tanh)])
}

fn gated(cx: &mut Cx, f: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
    let gate = cx.input(0)?;
    floats_only(&gate)?;
    let value = cx.shaped(1, &gate.shape, "the gated input")?;
    cx.map(&gate.shape, |i| (f(gate.at(i).widened()) * value.at(i).widened()).cast(gate.dtype))
}

fn parametric_relu(cx: &mut Cx) -> Result<Tensor> {
    let (x, mut slope) = (cx.input(0)?, cx.input(1)?);
    // Before opset 7 a vector held one slope for each channel.
    if cx.opset < 7 && slope.rank() == 1 && x.rank() > 1 {
        slope = cx.align(&slope, 1, x.rank())?;
    }
    cx.zip([&x, &slope], |[x, slope]| x.less(0.0).select(&x * slope, &x))
}

fn shrink(cx: &mut Cx) -> Result<Tensor> {
    let (x, bias, limit): (_, f64, f64) = (cx.input(0)?, cx.attribute_or("bias", 0.0)?, cx.attribute_or("lambd", 0.5)?);
    let shrunk = |real: Expr| {
        real.less(-limit).select(&real + bias, real.greater(limit).select(&real - bias, 0.0)).cast(x.dtype)
    };
    let real = if x.dtype.is_float() { x.dtype.widened() } else { DType::F64 };
    let result = cx.apply(&x, |element| shrunk(element.cast(real)))?;
    // ONNX Runtime computes in `float32`, whatever the type.
    if real == DType::F32 { Ok(result) } else { cx.or_kernel(&result, |i| shrunk(x.at(i).cast(DType::F32))) }
}
