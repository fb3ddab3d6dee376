//! Operators that make elements from attributes, sizes or chance.

use std::f64::consts::TAU;

use tensorproof_ir::graph::Attribute;
use tensorproof_ir::stage::Distribution;

use crate::parts::build::pick;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Constant" 1 => constant,
    "ConstantOfShape" 9 => constant_of_shape,
    "Shape" 1 => shape,
    "Size" 1 => |cx| cx.input(0).and_then(|x| cx.map(&[], |_| Expr::size(x.count()))),
    "Range" 11 => range,
    "EyeLike" 9 => eye_like,
    "OneHot" 9 => one_hot,
    "HannWindow" 17 => |cx| cosine_window(cx, &[0.5, -0.5]),
    "HammingWindow" 17 => hamming_window,
    "BlackmanWindow" 17 => blackman_window,
    "RandomNormal" 1 => |cx| random(cx, None, Distribution::Normal),
    "RandomNormalLike" 1 => |cx| random(cx, Some(cx.input(0)?), Distribution::Normal),
    "RandomUniform" 1 => |cx| random(cx, None, Distribution::Uniform),
    "RandomUniformLike" 1 => |cx| random(cx, Some(cx.input(0)?), Distribution::Uniform),
    "Bernoulli" 15 => bernoulli,
    "Dropout" 1 => dropout,
];

fn constant(cx: &mut Cx) -> Result<Tensor> {
    let [(name, _)] = &cx.node.attributes[..] else { return invalid("a constant must have exactly one attribute") };
    attribute_tensor(cx, cx.required(name)?)
}

/// An attribute's numbers or strings.
pub fn attribute_tensor(cx: &mut Cx, attribute: &Attribute) -> Result<Tensor> {
    let array = match attribute {
        Attribute::Tensor(value) => return crate::constant(cx.machine, value),
        Attribute::Int(value) => Array::ints(&[*value]).reshaped(Vec::new()),
        Attribute::Ints(values) => Some(Array::ints(values)),
        Attribute::Float(value) => Array::floats(&[*value]).reshaped(Vec::new()),
        Attribute::Floats(values) => Some(Array::floats(values)),
        Attribute::String(text) => Array::from_strings(Vec::new(), vec![text.clone()]),
        Attribute::Strings(texts) => Array::from_strings(vec![texts.len()], texts.clone()),
        _ => None,
    };
    array.map_or_else(|| invalid("the attribute must hold numbers or strings"), |array| cx.constant(array))
}

fn constant_of_shape(cx: &mut Cx) -> Result<Tensor> {
    // ONNX Runtime reads the elements of a shape of any higher rank.
    let shape = cx.unchecked_if((cx.input(0)?.rank() > 1).into(), |cx| cx.required_list("input", 0, 0))?;
    cx.require_extents(&shape)?;
    let Some(value) = cx.attribute("value")? else { return cx.fill(&shape, DType::F32, 0.0) };
    let value = attribute_tensor(cx, value)?;
    cx.kernel_needs((value.rank() > 0).into(), || "a `value` of rank 0".into())?;
    let value = cx.single(&value, "the value")?;
    cx.map(&shape, |_| value)
}

fn shape(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let rank = x.rank() as i64;
    let limit = |name, default| {
        cx.attribute_or(name, default)
            .map(|axis: i64| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize)
    };
    let dims = x.shape.get(limit("start", 0)?..limit("end", rank)?).unwrap_or_default();
    if dims.is_empty() {
        return cx.constant(Array::ints(&[]));
    }
    cx.map(&sizes![dims.len()], |i| pick(&i[0], &dims.iter().map(Expr::size).collect::<Vec<_>>()))
}

pub fn range(cx: &mut Cx) -> Result<Tensor> {
    let (inputs, dtype) = ([cx.input(0)?, cx.input(1)?, cx.input(2)?], cx.input(0)?.dtype);
    ensure(inputs.iter().all(|input| input.dtype == dtype), || "start, limit and delta must have one type".into())?;
    let [start, limit, delta] =
        [cx.single(&inputs[0], "start")?, cx.single(&inputs[1], "limit")?, cx.single(&inputs[2], "delta")?];
    let has_vector = cx.node.domain.is_empty() && cx.is_analysis() && inputs.iter().any(|input| input.rank() > 0);
    let is_refused = has_vector && inputs.iter().all(|input| cx.known(input).is_some());
    cx.kernel_agrees_if((!is_refused).into(), || {
        "ONNX Runtime refuses a Range of constants unless all three have rank 0".into()
    })?;
    if !dtype.is_float() {
        let (start, limit, delta) = (cx.size_of(start)?, cx.size_of(limit)?, cx.size_of(delta)?);
        let count = steps(cx, &(limit - &start), &delta)?;
        return cx.map(&[count], |i| Expr::size(start + &i[0] * delta).cast(dtype));
    }
    let count = float_steps(cx, &inputs, &delta)?;
    if let Some(elements) = accumulated(cx, &inputs, &count) {
        return cx.constant(elements);
    }
    let [start, limit, delta] = [start, limit, delta].map(|value| value.widened());
    if !adds_exactly(cx, &inputs) {
        // Each addition errs by at most the step, and at most half a unit in the last place of the sum.
        let unit = start.dtype.format().map_or(1.0, |format| 4.0 * format.unit_roundoff());
        let drift = ((start.abs() + limit.abs()) * unit / delta.abs().max(f64::from(f32::MIN_POSITIVE))).min(1.0);
        let beyond = (&limit + (&limit - &start) * (drift + unit)).cast(dtype);
        return cx.between(&[count], |_| (beyond.min(start.cast(dtype)), beyond.max(start.cast(dtype))));
    }
    let range = cx.map(&[count], |i| (&start + number(&i[0], start.dtype) * &delta).cast(dtype))?;
    // Rounding may carry the last element past the limit, by far less than a step and a thousandth of the way.
    let beyond = (&limit + &delta + (&limit - &start) * 1e-3).cast(dtype);
    cx.bounded(&range, |_| (beyond.min(start.cast(dtype)), beyond.max(start.cast(dtype))))
}

/// The standard's function body and ONNX Runtime add the step again and again, which rounds unlike a product.
fn accumulated(cx: &mut Cx, [start, _, delta]: &[Tensor; 3], count: &Size) -> Option<Array> {
    let (count, real) = (count.as_usize().filter(|count| *count <= 1 << 20)?, start.dtype.widened().format()?);
    let (mut next, step) = (cx.known(start)?.get(0).to_f64(), cx.known(delta)?.get(0).to_f64());
    Some(Array::from_fn(start.dtype, vec![count], |_| {
        let element = next;
        next = real.round(next + step);
        Scalar::Float(element)
    }))
}

/// Whether no sum of steps is rounded, unless it has stopped growing: whole numbers, in steps of 1 or to a limit
/// that the type holds with every whole number below it.
fn adds_exactly(cx: &mut Cx, inputs: &[Tensor; 3]) -> bool {
    let exact = inputs[0].dtype.widened().format().map_or(0, |format| 2i128 << format.fraction_bits);
    let [start, limit, delta] = inputs.each_ref().map(|input| {
        let (whole, by) = match cx.known(input).map(|array| array.get(0).to_f64()) {
            Some(value) => (value.fract() == 0.0).then(|| sizes![value as i64, 1].into())?,
            None => cx.fractions(input)?.pop()?,
        };
        (by == Size::ONE && cx.proves(&(whole.at_least(-exact) & whole.at_most(exact)))).then_some(whole)
    });
    start.is_some() && delta.is_some_and(|delta| limit.is_some() || matches!(delta.as_constant(), Some(1 | -1)))
}

fn steps(cx: &mut Cx, distance: &Size, delta: &Size) -> Result<Size> {
    cx.require(delta.differs(0), || format!("delta is {delta}, and must not be 0"))?;
    Ok(cx.simplify(&cx.greatest(&distance.div_ceil(delta), 0)))
}

/// A count from here on is no `int64`.
const TOO_MANY_STEPS: f64 = (1u64 << 63) as f64;

fn float_steps(cx: &mut Cx, inputs: &[Tensor; 3], delta: &Expr) -> Result<Size> {
    if let [Some(start), Some(limit), Some(delta)] = inputs.each_ref().map(|input| cx.known(input)) {
        let [start, limit, delta] = [start, limit, delta].map(|array| array.get(0).to_f64());
        let count = ((limit - start) / delta).ceil();
        cx.require((count.is_finite() && count < TOO_MANY_STEPS).into(), || {
            format!("steps of {delta} never get from {start} to {limit}")
        })?;
        return Ok((count.max(0.0) as i64).into());
    }
    if let [Some(start), Some(limit), Some(delta)] = inputs.each_ref().map(|input| cx.fractions(input)?.pop()) {
        let distance = &limit.0 * &start.1 - &start.0 * &limit.1;
        return steps(cx, &(distance * &delta.1), &(delta.0 * start.1 * limit.1));
    }
    cx.require_true(delta.abs().greater(0.0), || "delta must not be 0".into())?;
    let steps = cx.map(&[], |_| {
        let [start, limit, delta] =
            inputs.each_ref().map(|input| input.at(&vec![Size::ZERO; input.rank()]).cast(DType::F64));
        (limit - start) / delta
    })?;
    cx.require_true(steps.at(&[]).abs().less(f64::INFINITY).and(steps.at(&[]).less(TOO_MANY_STEPS)), || {
        "start, limit and delta must give a number of steps that fits int64".into()
    })?;
    Ok(cx.data_size("range", &inputs.each_ref(), Size::ZERO, None))
}

fn eye_like(cx: &mut Cx) -> Result<Tensor> {
    let (x, diagonal) = (cx.input(0)?, cx.attribute_or("k", 0i64)?);
    let dtype = cx.attribute_or("dtype", x.dtype)?;
    cx.map(&dims::<2>(&x, "the input")?, |i| Expr::guard(i[1].equals(&i[0] + diagonal), Expr::number(dtype, 1.0), 0.0))
}

fn one_hot(cx: &mut Cx) -> Result<Tensor> {
    let (indices, depth, values) =
        (cx.input(0)?, cx.size_input(1, "the depth")?, cx.shaped(2, &sizes![2], "`values`")?);
    min_rank(&indices, 1, "the tensor of indices")?;
    let is_refused = cx.opset < 11 && cx.is_fixed(&indices) && cx.range_of(&indices).low() < 0.0;
    cx.loader_needs(!is_refused, || "a negative constant index before opset 11".into())?;
    let axis = cx.axis(-1, indices.rank() + 1)?;
    cx.require(depth.at_least(1), || format!("the depth is {depth}, and must be positive"))?;
    cx.map(&inserted(&indices.shape, axis, &depth), |i| {
        let index = indices.at(&removed(i, axis)).cast(DType::I64);
        let is_hot = index.equal(Expr::size(&i[axis])).or(index.equal(Expr::size(&i[axis] - &depth)));
        is_hot.select(values.at(&sizes![1]), values.at(&sizes![0]))
    })
}

fn hamming_window(cx: &mut Cx) -> Result<Tensor> {
    let (alpha, beta) = if cx.opset < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(cx, &[cx.attribute_or("alpha", alpha)?, -cx.attribute_or("beta", beta)?])
}

fn blackman_window(cx: &mut Cx) -> Result<Tensor> {
    let window = cosine_window(cx, &[0.42, -0.5, 0.08])?;
    // ONNX Runtime's weights are `float32`.
    if window.dtype == DType::F64 { cx.blurred(&window, f32::EPSILON.into()) } else { Ok(window) }
}

/// The sum over `k` of `weights[k] * cos(2πkn / period)`.
fn cosine_window(cx: &mut Cx, weights: &[f64]) -> Result<Tensor> {
    let (length, dtype) = (cx.size_input(0, "the size")?, cx.attribute_or("output_datatype", DType::F32)?);
    cx.loader_needs_scalar_constants(&[0])?;
    cx.require_extents(&sizes![&length])?;
    cx.kernel_agrees_if((length != Size::ZERO).into(), || {
        "ONNX Runtime refuses a size of 0 that it knows ahead".into()
    })?;
    let period = &length - i32::from(!cx.flag("periodic", true)?);
    let real = if dtype == DType::F64 { dtype } else { DType::F32 };
    cx.map(&[length], |i| {
        let angle = number(&i[0], real) * TAU / number(period, real);
        let term = |k: usize| (&angle * k as f64).unary(Unary::Cos) * weights[k];
        (1..weights.len()).fold(angle.like(weights[0]), |sum, k| sum + term(k)).cast(dtype)
    })
}

fn random(cx: &mut Cx, like: Option<Tensor>, distribution: Distribution) -> Result<Tensor> {
    let (shape, dtype) = match like {
        Some(like) => (like.shape.to_vec(), like.dtype),
        None => (cx.required_list("shape", i64::MAX, 0)?, DType::F32),
    };
    cx.require_extents(&shape)?;
    let dtype = cx.attribute_or("dtype", dtype)?;
    let (offset, scale): (f64, f64) = match distribution {
        Distribution::Normal => (cx.attribute_or("mean", 0.0)?, cx.attribute_or("scale", 1.0)?),
        Distribution::Uniform => {
            let low = cx.attribute_or("low", 0.0)?;
            (low, cx.attribute_or("high", 1.0)? - low)
        }
    };
    let is_ordered = scale > 0.0 || scale == 0.0 && distribution == Distribution::Uniform;
    cx.kernel_agrees_if(is_ordered.into(), || {
        "ONNX Runtime may abort unless `scale` is positive and `low` at most `high`".into()
    })?;
    cx.map(&shape, |_| (Expr::random(dtype.widened(), distribution) * scale + offset).cast(dtype))
}

fn bernoulli(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let dtype = cx.attribute_or("dtype", x.dtype)?;
    cx.apply(&x, |chance| Expr::random(x.dtype.widened(), Distribution::Uniform).less(chance.widened()).cast(dtype))
}

fn dropout(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let x = cx.input(0)?;
    let training = cx.optional_size(2, "the training mode")?.unwrap_or(Size::ZERO);
    let real = x.dtype.widened();
    let ratio = cx.optional_single(1, "the ratio")?.map_or(Expr::number(real, 0.5), |ratio| ratio.cast(real));
    cx.loader_needs_scalars([1, 2])?;
    let is_share = ratio.greater_equal(0.0).and(ratio.less(1.0));
    if !cx.holds(training.differs(0))? {
        if cx.optional(1)?.is_some() && cx.on_onnxruntime() {
            let truth = cx.size_of(is_share)?;
            cx.kernel_needs(truth.at_least(1), || "an unused ratio that is not from 0 to below 1".into())?;
        }
        let mask_type = if cx.opset < 10 { x.dtype } else { DType::Bool };
        // Before opset 12 the standard leaves this mask open, and ONNX Runtime clears it.
        let mask = cx.wants(1).then(|| cx.fill(&x.shape, mask_type, f64::from(cx.opset >= 12))).transpose()?;
        return Ok([x].into_iter().chain(mask).collect());
    }
    cx.require_true(is_share, || "the ratio must be from 0 to below 1".into())?;
    let mask = cx.map(&x.shape, |_| Expr::random(real, Distribution::Uniform).greater_equal(&ratio))?;
    let kept = |i: &Index| (x.at(i).widened() / (ratio.like(1.0) - &ratio)).cast(x.dtype);
    let mut result = cx.map(&x.shape, |i| mask.at(i).select(kept(i), 0.0))?;
    // ONNX Runtime multiplies by the mask, and keeps the ratio in `float32`.
    if real == DType::F64 || !cx.kernel_range(&x).is_finite() {
        let share = (Expr::number(DType::F32, 1.0) - ratio.cast(DType::F32)).cast(real);
        result = cx.or_kernel(&result, |i| (mask.at(i).cast(real) * x.at(i).widened() / share).cast(x.dtype))?;
    }
    Ok(vec![result, mask])
}
