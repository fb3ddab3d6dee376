//! Arithmetic, logic and comparisons of single elements.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;

use super::activation::plain_softplus;
use crate::onnxruntime::differences::WHOLE_IN_FLOAT64;
use crate::prelude::*;
use crate::text;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Abs" 1 => |cx| unary(cx, Unary::Abs),
    "Acos" 7 => |cx| unary(cx, Unary::Acos),
    "Acosh" 9 => |cx| unary(cx, Unary::Acosh),
    "Asin" 7 => |cx| unary(cx, Unary::Asin),
    "Asinh" 9 => |cx| unary(cx, Unary::Asinh),
    "Atan" 7 => |cx| unary(cx, Unary::Atan),
    "Atanh" 9 => |cx| unary(cx, Unary::Atanh),
    "Ceil" 1 => |cx| unary(cx, Unary::Ceil),
    "Cos" 7 => |cx| unary(cx, Unary::Cos),
    "Cosh" 9 => |cx| unary(cx, Unary::Cosh),
    "Erf" 9 => |cx| unary(cx, Unary::Erf),
    "Exp" 1 => |cx| unary(cx, Unary::Exp),
    "Expm1" 29 => |cx| unary(cx, Unary::Expm1),
    "Floor" 1 => |cx| unary(cx, Unary::Floor),
    "IsNaN" 9 => |cx| unary(cx, Unary::IsNan),
    "Log" 1 => |cx| unary(cx, Unary::Log),
    "Log1p" 29 => |cx| unary(cx, Unary::Log1p),
    "Neg" 1 => |cx| unary(cx, Unary::Neg),
    "Round" 11 => |cx| unary(cx, Unary::Round),
    "Sigmoid" 1 => |cx| unary(cx, Unary::Sigmoid),
    "Sign" 9 => |cx| unary(cx, Unary::Sign),
    "Sin" 7 => |cx| unary(cx, Unary::Sin),
    "Sinh" 9 => |cx| unary(cx, Unary::Sinh),
    "Softplus" 1 => softplus,
    "Sqrt" 1 => |cx| unary(cx, Unary::Sqrt),
    "Tan" 7 => |cx| unary(cx, Unary::Tan),
    "Tanh" 1 => |cx| unary(cx, Unary::Tanh),
    "Not" 1 => |cx| unary(cx, Unary::Not),
    "BitwiseNot" 18 => |cx| unary(cx, Unary::Not),
    "Reciprocal" 1 => reciprocal,
    "IsInf" 10 => is_infinite,
    "Add" 1 => |cx| binary(cx, Binary::Add),
    "Sub" 1 => |cx| binary(cx, Binary::Sub),
    "Mul" 1 => |cx| binary(cx, Binary::Mul),
    "Div" 1 => |cx| divide(cx, Binary::Div),
    "Pow" 1 => power,
    "Mod" 10 => remainder,
    "And" 1 => |cx| binary(cx, Binary::And),
    "Or" 1 => |cx| binary(cx, Binary::Or),
    "Xor" 1 => |cx| binary(cx, Binary::Xor),
    "BitwiseAnd" 18 => |cx| binary(cx, Binary::And),
    "BitwiseOr" 18 => |cx| binary(cx, Binary::Or),
    "BitwiseXor" 18 => |cx| binary(cx, Binary::Xor),
    "BitShift" 11 => shift,
    "Equal" 1 => |cx| if cx.input(0)?.dtype == DType::String { text::equal(cx) } else { binary(cx, Binary::Equal) },
    "Less" 1 => |cx| binary(cx, Binary::Less),
    "LessOrEqual" 12 => |cx| binary(cx, Binary::LessEqual),
    "Greater" 1 => |cx| pairwise(cx, |a, b| a.greater(b)),
    "GreaterOrEqual" 12 => |cx| pairwise(cx, |a, b| a.greater_equal(b)),
    "Max" 1 => |cx| variadic(cx, Binary::Max),
    "Min" 1 => |cx| variadic(cx, Binary::Min),
    "Sum" 1 => |cx| variadic(cx, Binary::Add),
    "Mean" 1 => mean,
    "Where" 9 => choose,
    "Clip" 1 => clip,
];

fn unary(cx: &mut Cx, op: Unary) -> Result<Tensor> {
    cx.apply(&cx.input(0)?, |x| x.unary(op))
}

fn binary(cx: &mut Cx, op: Binary) -> Result<Tensor> {
    pairwise(cx, |a, b| a.binary(op, b))
}

fn pairwise(cx: &mut Cx, f: impl FnOnce(Expr, Expr) -> Expr) -> Result<Tensor> {
    let (a, mut b) = (cx.input(0)?, cx.input(1)?);
    // Before opset 7 the second operand could start at any axis of the first.
    if let Some(axis) = cx.attribute("axis")?.filter(|_| cx.opset < 7) {
        b = cx.align(&b, axis_of(axis, a.rank())?, a.rank())?;
    }
    cx.zip([&a, &b], |[a, b]| f(a, b))
}

/// ONNX Runtime refuses an integer divisor of 0 even where there is nothing to divide.
fn divide(cx: &mut Cx, op: Binary) -> Result<Tensor> {
    let (result, divisor) = (binary(cx, op)?, cx.input(1)?);
    if divisor.dtype.is_integer() {
        // It does so for a constant when it loads the model, in any branch.
        if !cx.is_analysis()
            && cx.known(&divisor).is_some_and(|array| array.iter().any(|value| value == Scalar::Int(0)))
        {
            cx.machine.require(Rule::DivZero, Cond::FALSE, &|| "an integer is divided by zero".into())?;
        }
        if op == Binary::Div {
            require_quotient_fits(cx, &divisor)?;
        }
        let is_idle = cx.settle(Cond::any(cx.input(0)?.shape.iter().map(|dim| dim.equals(0))));
        if is_idle != Cond::FALSE {
            let shape = inserted(&divisor.shape, 0, &is_idle.indicator());
            cx.map(&shape, |i| Expr::number(divisor.dtype, 0.0).binary(op, divisor.at(&i[1..])))?;
        }
    }
    Ok(result)
}

/// x86 traps on the one quotient that does not fit, even where a later node would drop it.
fn require_quotient_fits(cx: &mut Cx, divisor: &Tensor) -> Result<()> {
    let dividend = cx.input(0)?;
    if cx.analysed_for_onnxruntime().is_none() || !matches!(divisor.dtype, DType::I32 | DType::I64) {
        return Ok(());
    }
    let (least, divisors) = (-2f64.powi(divisor.dtype.bits() as i32 - 1), cx.range_of(divisor));
    if cx.range_of(&dividend).low() <= least && (divisors.low()..=divisors.high()).contains(&-1.0) {
        cx.may_break(Rule::Runtime, &dividend, &|| {
            format!("ONNX Runtime crashes where the least {} is divided by -1", divisor.dtype)
        });
    }
    Ok(())
}

fn softplus(cx: &mut Cx) -> Result<Tensor> {
    let (x, result) = (cx.input(0)?, unary(cx, Unary::Softplus)?);
    // ONNX Runtime has no kernel for `float64`, and runs the standard's function.
    if x.dtype == DType::F64 { cx.or_kernel(&result, |i| plain_softplus(x.at(i))) } else { Ok(result) }
}

/// ONNX Runtime raises integers in `float64`, but for one exponent of 2 or 3.
fn power(cx: &mut Cx) -> Result<Tensor> {
    let (result, exponent) = (binary(cx, Binary::Pow)?, cx.input(1)?);
    if result.dtype != DType::I64 || cx.holds_sizes(&result) || cx.kernel_range(&result).magnitude() < WHOLE_IN_FLOAT64
    {
        return Ok(result);
    }
    if exponent.count() == Size::ONE && matches!(cx.kernel_range(&exponent).as_point(), Some(2.0 | 3.0)) {
        return Ok(result);
    }
    let real = pairwise(cx, |a, b| a.cast(DType::F64).pow(b.cast(DType::F64)))?;
    cx.or_kernel(&result, |i| real.at(i).convert(DType::I64, CastMode::Saturate))
}

fn remainder(cx: &mut Cx) -> Result<Tensor> {
    let truncates = cx.flag("fmod", false)?;
    ensure(truncates || cx.opset >= 28 || !cx.input(0)?.dtype.is_float(), || {
        "`fmod` must be 1 for floats before opset 28".into()
    })?;
    divide(cx, if truncates { Binary::Rem } else { Binary::Mod })
}

fn reciprocal(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    floats_only(&x)?;
    cx.apply(&x, |x| x.like(1.0) / x)
}

fn is_infinite(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    floats_only(&x)?;
    let signs = (cx.flag("detect_negative", true)?, cx.flag("detect_positive", true)?);
    cx.apply(&x, |x| match signs {
        (true, true) => x.widened().abs().equal(f64::INFINITY),
        (true, false) => x.widened().equal(f64::NEG_INFINITY),
        (false, true) => x.widened().equal(f64::INFINITY),
        (false, false) => Expr::number(DType::Bool, 0.0),
    })
}

fn shift(cx: &mut Cx) -> Result<Tensor> {
    cx.required::<&str>("direction")?;
    binary(cx, cx.choice("direction", &[("LEFT", Binary::ShiftLeft), ("RIGHT", Binary::ShiftRight)])?)
}

fn variadic(cx: &mut Cx, op: Binary) -> Result<Tensor> {
    let first = cx.input(0)?;
    if cx.opset < 8 {
        cx.inputs()?
            .iter()
            .try_for_each(|operand| cx.require_shape(operand, &first.shape, "before opset 8, each operand"))?;
    }
    cx.inputs()?[1..].iter().try_fold(first, |total, next| cx.zip([&total, next], |[a, b]| a.binary(op, b)))
}

fn mean(cx: &mut Cx) -> Result<Tensor> {
    let (total, count) = (variadic(cx, Binary::Add)?, cx.values.len() as f64);
    floats_only(&total)?;
    cx.apply(&total, |total| total / count)
}

fn choose(cx: &mut Cx) -> Result<Tensor> {
    cx.zip([&cx.input(0)?, &cx.input(1)?, &cx.input(2)?], |[cond, then, otherwise]| cond.select(then, otherwise))
}

fn clip(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let mut limit = |name: &str, position: usize| match cx.opset {
        ..11 => Ok(cx.attribute(name)?.map(|limit| Expr::number(x.dtype, limit))),
        _ => cx.optional_single(position, name),
    };
    let (low, high) = (limit("min", 1)?, limit("max", 2)?);
    let are_ordered = cx.attribute_or("min", f64::from(f32::MIN))? <= cx.attribute_or("max", f64::from(f32::MAX))?;
    cx.kernel_needs(are_ordered.into(), || "a `min` above the `max`".into())?;
    let result = cx.apply(&x, |x| {
        let raised = low.as_ref().map_or(x.clone(), |low| x.max(low));
        high.as_ref().map_or(raised.clone(), |high| raised.min(high))
    })?;
    let Some(format) = x.dtype.format() else { return Ok(result) };
    // For a limit that is left out, ONNX Runtime takes the largest finite number. It passes over one that is NaN.
    let limits = [cx.optional(1)?, cx.optional(2)?].into_iter().flatten();
    let limits = limits.fold(FloatRange::EMPTY, |hull, limit| hull.join(&cx.kernel_range(&limit)));
    let all = if low.is_some() && high.is_some() { limits } else { limits.join(&cx.kernel_range(&x)) };
    if !(limits.nan || low.is_none() && all.minus_infinity || high.is_none() && all.plus_infinity) {
        return Ok(result);
    }
    let or = |limit: Option<Expr>, default: f64| match limit {
        Some(limit) if limits.nan => limit.unary(Unary::IsNan).select(limit.like(default * f64::INFINITY), &limit),
        Some(limit) => limit,
        None => Expr::number(x.dtype, default),
    };
    cx.or_kernel(&result, |i| x.at(i).max(or(low, -format.largest)).min(or(high, format.largest)))
}
