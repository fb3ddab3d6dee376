//! Softmax and the normalisations, as the same plain stages that exporters write out, so that the range
//! analysis needs each lemma once.

use tensorproof_domains::float::Format;

use crate::prelude::*;
use crate::reduction::reduce::{Kept, Over, raised, root};

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Softmax" 1 => |cx| along_rows(cx, softmax),
    "LogSoftmax" 1 => |cx| along_rows(cx, log_softmax),
    "LayerNormalization" 1 => layer_normalization,
    "RMSNormalization" 23 => |cx| rms_normalization(cx).map(|outputs| outputs[0].clone()),
    // ONNX Runtime's optimizer writes this one into the default domain.
    "SimplifiedLayerNormalization" 1 => rms_normalization,
    "InstanceNormalization" 1 => instance_normalization,
    "GroupNormalization" 18 => group_normalization,
    "BatchNormalization" 1 => batch_normalization,
    "MeanVarianceNormalization" 9 => mean_variance_normalization,
    "LpNormalization" 1 => lp_normalization,
];

/// Before opset 13, a row was everything from the axis on.
pub fn along_rows(cx: &mut Cx, f: fn(&mut Cx, &Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = cx.input(0)?;
    floats_only(&x)?;
    let axis = cx.axis(if cx.opset < 13 { 1 } else { -1 }, x.rank())?;
    if x.dtype == DType::F64 || cx.node.op_type == "Hardmax" {
        cx.kernel_counts_in_int32(&x.count(), "the input's elements")?;
    }
    if cx.opset >= 13 { f(cx, &x, axis) } else { rows_from(cx, &x, axis, f) }
}

pub fn rows_from(
    cx: &mut Cx,
    x: &Tensor,
    axis: usize,
    f: fn(&mut Cx, &Tensor, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    if axis + 1 == x.rank() {
        return f(cx, x, axis);
    }
    let rows = cx.reshape(x, &inserted(&x.shape[..axis], axis, &Size::product(&x.shape[axis..])))?;
    let result = f(cx, &rows, axis)?;
    cx.reshape(&result, &x.shape)
}

/// `x - max`, its `exp`, and the sum of that.
fn exponentials(cx: &mut Cx, x: &Tensor, rows: Over) -> Result<[Tensor; 3]> {
    let x = cx.widen(x)?;
    let greatest = rows.fold(cx, &x, FoldOp::Max, |x| x)?;
    let shifted = cx.map(&x.shape, |i| x.at(i) - greatest.at(&rows.row(i)))?;
    let powers = cx.apply(&shifted, |x| x.exp())?;
    let sum = rows.fold(cx, &powers, FoldOp::Sum, |x| x)?;
    Ok([shifted, powers, sum])
}

pub fn softmax(cx: &mut Cx, x: &Tensor, axis: usize) -> Result<Tensor> {
    let rows = Over(&[axis], Kept::IfFilled);
    let [_, powers, sum] = exponentials(cx, x, rows)?;
    let shares = cx.map(&x.shape, |i| powers.at(i) / sum.at(&rows.row(i)))?;
    cx.cast(&shares, x.dtype)
}

pub fn log_softmax(cx: &mut Cx, x: &Tensor, axis: usize) -> Result<Tensor> {
    let rows = Over(&[axis], Kept::IfFilled);
    let [shifted, _, sum] = exponentials(cx, x, rows)?;
    let logarithm = cx.apply(&sum, |sum| sum.log())?;
    cx.map(&x.shape, |i| (shifted.at(i) - logarithm.at(&rows.row(i))).cast(x.dtype))
}

/// A tensor divided by the root of its mean square, in widened floats.
pub struct Normalised {
    pub values: Tensor,
    pub mean_square: Tensor,
    /// The root of the mean square and epsilon.
    pub deviation: Tensor,
}

pub fn by_root_mean_square(cx: &mut Cx, x: &Tensor, axes: &[usize], epsilon: f64) -> Result<Normalised> {
    floats_only(x)?;
    let (x, rows) = (cx.widen(x)?, Over(axes, Kept::IfFilled));
    let mean_square = rows.fold(cx, &x, FoldOp::Mean, |x| &x * &x)?;
    let deviation = cx.apply(&mean_square, |mean_square| (mean_square + epsilon).sqrt())?;
    let values = cx.map(&x.shape, |i| x.at(i) / deviation.at(&rows.row(i)))?;
    Ok(Normalised { values, mean_square, deviation })
}

/// `x - mean`, and the mean.
fn centred(cx: &mut Cx, x: &Tensor, axes: &[usize]) -> Result<(Tensor, Tensor)> {
    floats_only(x)?;
    let (x, rows) = (cx.widen(x)?, Over(axes, Kept::IfFilled));
    let mean = rows.fold(cx, &x, FoldOp::Mean, |x| x)?;
    Ok((cx.map(&x.shape, |i| x.at(i) - mean.at(&rows.row(i)))?, mean))
}

/// Also gives the mean.
pub fn standardise(cx: &mut Cx, x: &Tensor, axes: &[usize], epsilon: f64) -> Result<(Normalised, Tensor)> {
    let (centred, mean) = centred(cx, x, axes)?;
    Ok((by_root_mean_square(cx, &centred, axes, epsilon)?, mean))
}

/// As [`standardise`], where ONNX Runtime keeps a running mean, which does not overflow as a sum does.
pub fn standardise_by_steps(cx: &mut Cx, x: &Tensor, axes: &[usize], epsilon: f64) -> Result<(Normalised, Tensor)> {
    let (normalised, mean) = standardise(cx, x, axes, epsilon)?;
    let overflows = |cx: &mut Cx| Ok(!cx.kernel_range(&mean).is_finite() && cx.kernel_range(x).is_finite());
    cx.kernel_may_differ(overflows, "ONNX Runtime keeps a running mean, which may not overflow")?;
    Ok((normalised, mean))
}

/// With a mean of so many deviations, a variance that is taken in one pass loses half of its digits.
const FARTHEST_MEAN: f64 = 64.0;

/// As [`standardise`], where ONNX Runtime takes the variance as `E[x²] - E[x]²`. On a nearly constant row that is
/// rounding noise, and may be negative.
fn standardise_in_one_pass(cx: &mut Cx, x: &Tensor, axes: &[usize], epsilon: f64) -> Result<Tensor> {
    if cx.analysed_for_onnxruntime().is_none() {
        let (normalised, mean) = standardise(cx, x, axes, epsilon)?;
        let is_noise = |cx: &mut Cx| {
            let offsets = cx.zip([&mean, &normalised.deviation], |[mean, deviation]| mean / deviation)?;
            Ok(cx.kernel_range(&offsets).magnitude() > FARTHEST_MEAN)
        };
        let why = "ONNX Runtime takes this variance as E[x^2] - E[x]^2, which loses it on a nearly constant row";
        cx.kernel_may_differ(is_noise, why)?;
        return Ok(normalised.values);
    }
    let count = cx.bounds(&Size::product(axes.iter().map(|axis| &x.shape[*axis]))).high();
    let count = count.map_or(f64::INFINITY, |count| count as f64);
    // The partial sums of a mean err by (count + 1) / 2 roundoffs of the reach at most: once in E[x²], and twice in E[x]².
    // The statistics are kept in `float32` by default, whatever the input's type.
    let share = (1.5 * count + 8.5) * Format::F32.unit_roundoff();
    let share = if share < 0.01 { 1.02 * share } else { 8.0 * (1.0 + share) };

    let ((centred, _), rows) = (centred(cx, x, axes)?, Over(axes, Kept::IfFilled));
    let exact = rows.fold(cx, &centred, FoldOp::Mean, |x| &x * &x)?;
    let squares = rows.fold(cx, x, FoldOp::Max, |x| x.cast(DType::F32) * x.cast(DType::F32))?;
    // It goes by way of the sum of squares, which may overflow.
    let noise = |row: &[Size]| (squares.at(row) * count.min(1e18) * (share / count).min(1.0)).cast(exact.dtype);
    let variance = cx.give_or_take(&exact, |i| noise(i))?;
    let deviation = cx.apply(&variance, |variance| (variance + epsilon).sqrt())?;
    let values = cx.map(&x.shape, |i| centred.at(i) / deviation.at(&rows.row(i)))?;
    if cx.range_of(&deviation).nan {
        cx.remark(Remark::Note(format!(
            "ONNX Runtime takes this variance as E[x^2] - E[x]^2, which may be negative on a nearly constant row, by more than \
             epsilon ({:e}): narrow the input's range, raise epsilon, or use InstanceNormalization on the reshaped groups",
            epsilon as f32
        )));
    }
    cx.bounded(&values, |i| {
        // The true variance is at most `deviation² - epsilon + noise`.
        let (excess, deviation) = ((noise(&rows.row(i)) - epsilon).max(0.0), deviation.at(&rows.row(i)));
        let most = ((excess / (&deviation * &deviation) + 1.0) * (count * (1.0 + share))).sqrt() * ROOM;
        (-most.clone(), most)
    })
}

/// Scales and shifts standardised values, by the two parameters at each position.
///
/// ONNX Runtime folds the statistics into one gain and one shift for each channel, so it rounds terms of the input's size.
fn rescale_in_one_step(
    cx: &mut Cx,
    x: &Tensor,
    axes: &[usize],
    (normalised, mean): &(Normalised, Tensor),
    parameters: impl Fn(&Index) -> [Expr; 2],
) -> Result<Tensor> {
    let result = |i: &Index| {
        let [scale, bias] = parameters(i);
        normalised.values.at(i) * scale + bias
    };
    if cx.analysed_for_onnxruntime().is_none() {
        let overflows = |cx: &mut Cx| {
            let is_infinite = cx.kernel_range(&normalised.deviation).plus_infinity && cx.kernel_range(mean).is_finite();
            Ok(is_infinite && cx.kernel_range(&normalised.values).nan)
        };
        cx.kernel_may_differ(overflows, "where a variance overflows, ONNX Runtime gives the bias")?;
        return cx.map(&x.shape, |i| result(i).cast(x.dtype));
    }
    let (written, rows) = (cx.map(&x.shape, result)?, Over(axes, Kept::IfFilled));
    let share = written.dtype.format().map_or(0.0, |format| 8.0 * format.unit_roundoff());
    let either = cx.give_or_take(&written, |i| {
        let ([scale, bias], row) = (parameters(i), rows.row(i));
        let gain = scale.abs() / normalised.deviation.at(&row);
        ((x.at(i).widened().abs() + mean.at(&row).abs()) * gain + bias.abs()) * share
    })?;
    cx.cast(&either, x.dtype)
}

/// `x * scale + bias`, rounded to a type.
pub fn rescale(cx: &mut Cx, x: &Tensor, scale: &Tensor, bias: Option<&Tensor>, to: DType) -> Result<Tensor> {
    let scale = cx.stretch(scale, &x.shape, "the scale")?;
    let mut result = cx.map(&x.shape, |i| x.at(i) * scale.at(i).cast(x.dtype))?;
    if let Some(bias) = bias {
        let bias = cx.stretch(bias, &x.shape, "the bias")?;
        result = cx.map(&x.shape, |i| result.at(i) + bias.at(i).cast(x.dtype))?;
    }
    cx.cast(&result, to)
}

fn epsilon(cx: &Cx) -> Result<f64> {
    cx.attribute_or("epsilon", 1e-5)
}

/// The axes from `axis` on, which must hold an element.
fn trailing_axes(cx: &mut Cx, x: &Tensor) -> Result<Vec<usize>> {
    let axis = cx.axis(-1, x.rank())?;
    let filled = Cond::all(x.shape[axis..].iter().map(|dim| dim.at_least(1)));
    cx.require(filled, || format!("shape {:?} has nothing to normalise from axis {axis} on", x.shape))?;
    Ok((axis..x.rank()).collect())
}

fn inverse_deviation(cx: &mut Cx, normalised: &Normalised) -> Result<Tensor> {
    let stash = cx.attribute_or("stash_type", DType::F32)?;
    cx.apply(&normalised.deviation, |deviation| (deviation.like(1.0) / deviation).cast(stash))
}

fn layer_normalization(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let x = cx.input(0)?;
    let axes = trailing_axes(cx, &x)?;
    let (normalised, mean) = standardise_by_steps(cx, &x, &axes, epsilon(cx)?)?;
    let (scale, bias) = (cx.input(1)?, cx.optional(2)?);
    // ONNX Runtime takes an empty constant for no bias.
    let is_left_out = bias.as_ref().map_or(Cond::FALSE, is_empty);
    let mut outputs =
        vec![cx.unchecked_if(is_left_out, |cx| rescale(cx, &normalised.values, &scale, bias.as_ref(), x.dtype))?];
    if cx.wants(1) || cx.wants(2) {
        let stash = cx.attribute_or("stash_type", DType::F32)?;
        cx.loader_needs(stash.bits() >= 32, || format!("statistics of {stash}: use float32"))?;
        outputs.push(cx.cast(&mean, stash)?);
    }
    outputs.extend(cx.wants(2).then(|| inverse_deviation(cx, &normalised)).transpose()?);
    Ok(outputs)
}

fn rms_normalization(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (x, scale) = (cx.input(0)?, cx.input(1)?);
    let axes = trailing_axes(cx, &x)?;
    let normalised = by_root_mean_square(cx, &x, &axes, epsilon(cx)?)?;
    let mut outputs = vec![rescale(cx, &normalised.values, &scale, None, scale.dtype)?];
    outputs.extend(cx.wants(1).then(|| inverse_deviation(cx, &normalised)).transpose()?);
    Ok(outputs)
}

/// The scale and the bias of the channel at a position, which are inputs 1 and 2.
fn of_channels(cx: &mut Cx, x: &Tensor) -> Result<impl Fn(&Index) -> [Expr; 2] + use<>> {
    let both = [cx.shaped(1, &x.shape[1..2], "the scale")?, cx.shaped(2, &x.shape[1..2], "the bias")?];
    let real = x.dtype.widened();
    Ok(move |i: &Index| both.each_ref().map(|parameter| parameter.at(&i[1..2]).cast(real)))
}

fn instance_normalization(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 3, "the input")?;
    cx.kernel_agrees_if(filled(&x.shape[2..]), || "ONNX Runtime may crash on an image without pixels".into())?;
    let axes: Vec<_> = (2..x.rank()).collect();
    let (statistics, parameters) = (standardise(cx, &x, &axes, epsilon(cx)?)?, of_channels(cx, &x)?);
    rescale_in_one_step(cx, &x, &axes, &statistics, parameters)
}

fn group_normalization(cx: &mut Cx) -> Result<Tensor> {
    let (x, groups) = (cx.input(0)?, cx.positive("num_groups", None)?);
    min_rank(&x, 2, "the input")?;
    cx.kernel_needs_filled(&x.shape, "an empty input")?;
    let stash = cx.attribute_or("stash_type", DType::F32)?;
    cx.kernel_agrees_if(matches!(stash, DType::F32 | DType::F64).into(), || {
        "ONNX Runtime keeps the statistics in the `stash_type`, or has no kernel for it: use float32".into()
    })?;
    let members = cx.divide(&x.shape[1], &groups, "the number of channels")?;
    let grouped = cx.reshape(&x, &joined(&[&sizes![&x.shape[0], groups, members], &x.shape[2..]]))?;
    let is_narrowed = cx.opset >= 21 && (x.dtype, stash) == (DType::F64, DType::F32);
    let grouped = cx.cast(&grouped, if is_narrowed { stash } else { x.dtype })?;
    let result = standardise_in_one_pass(cx, &grouped, &(2..grouped.rank()).collect::<Vec<_>>(), epsilon(cx)?)?;
    let mut result = cx.cast(&result, x.dtype.widened())?;
    // Before opset 21, scale and bias had one element for each group.
    if cx.opset >= 21 {
        result = cx.reshape(&result, &x.shape)?;
    }
    // ONNX Runtime runs the standard's function, which reshapes the parameters and lets them broadcast.
    let fits = |parameter: Tensor| parameter.count().equals(1) | parameter.count().equals(&result.shape[1]);
    let parameters = cx.unchecked_if(fits(cx.input(1)?) & fits(cx.input(2)?), |cx| of_channels(cx, &result))?;
    let result = cx.map(&result.shape, |i| {
        let [scale, bias] = parameters(i);
        (result.at(i) * scale + bias).cast(x.dtype)
    })?;
    cx.reshape(&result, &x.shape)
}

fn batch_normalization(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (x, epsilon) = (cx.input(0)?, epsilon(cx)?);
    floats_only(&x)?;
    min_rank(&x, 1, "the input")?;
    let channel_axes = if cx.flag("spatial", true)? { 1..x.rank().min(2) } else { 1..x.rank() };
    let (shape, real) =
        (if channel_axes.is_empty() { &[Size::ONE] } else { &x.shape[channel_axes.clone()] }, x.dtype.widened());
    let (scale, bias) = (cx.shaped(1, shape, "the scale")?, cx.shaped(2, shape, "the bias")?);
    let (mean, variance) = (cx.shaped(3, shape, "the mean")?, cx.shaped(4, shape, "the variance")?);
    let of = |parameter: &Tensor, i: &Index| {
        parameter.at(if channel_axes.is_empty() { &[Size::ZERO] } else { &i[channel_axes.clone()] }).cast(real)
    };

    if !cx.flag("training_mode", cx.opset < 14 && cx.wants(1))? {
        let gain = cx.map(shape, |i| scale.at(i).cast(real) / (variance.at(i).cast(real) + epsilon).sqrt())?;
        let result = |i: &Index| ((x.at(i).widened() - of(&mean, i)) * of(&gain, i) + of(&bias, i)).cast(x.dtype);
        return Ok(vec![cx.map(&x.shape, result)?]);
    }
    let needed = if cx.opset < 14 { 5 } else { 3 };
    ensure(cx.node.outputs.len() == needed, || format!("in training mode there must be {needed} outputs"))?;
    cx.kernel_needs(cx.flag("spatial", true)?.into(), || "training without `spatial`".into())?;
    let axes: Vec<_> = (0..x.rank()).filter(|axis| !channel_axes.contains(axis)).collect();
    cx.require(x.count().at_least(1), || format!("a batch of shape {:?} has no statistics", x.shape))?;
    let statistics = standardise(cx, &x, &axes, epsilon)?;
    let result = rescale_in_one_step(cx, &x, &axes, &statistics, |i| [of(&scale, i), of(&bias, i)])?;
    let (normalised, batch_mean) = statistics;
    let (mut outputs, mut saved, momentum) = (vec![result], Vec::new(), cx.attribute_or("momentum", 0.9)?);
    for (running, current) in [(mean, batch_mean), (variance, normalised.mean_square)] {
        let current = cx.reshape(&current, shape)?;
        let updated = |[old, new]: [Expr; 2]| (old.cast(real) * momentum + new * (1.0 - momentum)).cast(running.dtype);
        let once = cx.zip([&running, &current], updated)?;
        outputs.push(after_many_runs(cx, once, &current, momentum)?);
        saved.push(cx.cast(&current, running.dtype)?);
    }
    if cx.wants(4) {
        // ONNX Runtime saves the inverse of the deviation in place of the variance.
        let (deviation, dtype) = (cx.reshape(&normalised.deviation, shape)?, saved[1].dtype);
        saved[1] = cx.or_kernel(&saved[1], |i| (Expr::number(real, 1.0) / deviation.at(i)).cast(dtype))?;
    }
    Ok([outputs, saved].concat())
}

/// ONNX Runtime updates a running statistic in place, so from run to run it moves on toward those of the batches.
fn after_many_runs(cx: &mut Cx, once: Tensor, current: &Tensor, momentum: f64) -> Result<Tensor> {
    if cx.analysed_for_onnxruntime().is_none() {
        return Ok(once);
    }
    if !(0.0..1.0).contains(&momentum) {
        return if momentum == 1.0 { Ok(once) } else { cx.or_anything(&once) };
    }
    // Each run's roundings fade by the momentum.
    let share = once.dtype.format().map_or(0.0, |format| 4.0 * format.unit_roundoff()) / (1.0 - momentum);
    cx.between(&once.shape, |i| {
        let (first, last) = (once.at(i), current.at(i).cast(once.dtype));
        let (low, high) = (first.min(&last), first.max(last));
        let outward = |end: &Expr| [end * (1.0 - share), end * (1.0 + share)];
        let ([a, b], [c, d]) = (outward(&low), outward(&high));
        (a.min(b), c.max(d))
    })
}

fn mean_variance_normalization(cx: &mut Cx) -> Result<Tensor> {
    // Until it became an attribute, ONNX Runtime added no epsilon.
    let (x, epsilon) = (cx.input(0)?, cx.attribute_or("epsilon", if cx.opset < 29 { 0.0 } else { 1e-9 })?);
    let axes = axes_of(cx.attribute_or("axes", &[0i64, 2, 3][..])?, x.rank())?;
    let axes = if axes.is_empty() { (0..x.rank()).collect() } else { axes };
    let ((centred, _), rows) = (centred(cx, &x, &axes)?, Over(&axes, Kept::IfFilled));
    let variance = rows.fold(cx, &centred, FoldOp::Mean, |x| &x * &x)?;
    cx.map(&x.shape, |i| (centred.at(i) / (variance.at(&rows.row(i)).sqrt() + epsilon)).cast(x.dtype))
}

fn lp_normalization(cx: &mut Cx) -> Result<Tensor> {
    let (x, p) = (cx.input(0)?, cx.attribute_or("p", 2i64)?);
    floats_only(&x)?;
    ensure(p == 1 || p == 2, || format!("`p` must be 1 or 2, but is {p}"))?;
    let rows = Over(&[cx.axis(-1, x.rank())?], Kept::IfFilled);
    let sum = rows.fold(cx, &x, FoldOp::Sum, |x| raised(x, p as f64))?;
    let norm = cx.apply(&sum, |sum| root(sum, p as f64))?;
    let unit = cx.map(&x.shape, |i| {
        let norm = norm.at(&rows.row(i));
        norm.equal(0.0).select(norm.like(0.0), within_norm(x.at(i).widened(), &norm))
    })?;
    cx.cast(&unit, x.dtype)
}

/// An element over a norm of its row that is not 0. The limits change no result, and show intervals that the
/// quotient is small: it passes 1 only where a square was rounded to a subnormal number.
pub fn within_norm(x: Expr, norm: &Expr) -> Expr {
    let least = if norm.dtype == DType::F64 { f64::from_bits(1) } else { f32::from_bits(1).into() };
    (x / norm.max(least)).max(-1.25).min(1.25)
}
