//! Fourier transforms as plain sums, and the mel filter bank.

use std::f64::consts::TAU;

use crate::prelude::*;

pub const OPERATORS: &[Operator] =
    table![STANDARD; "DFT" 17 => dft, "STFT" 17 => stft, "MelWeightMatrix" 17 => mel_weights];

/// What part `from` of sample `n` adds to part `to` of frequency `k`, where part 0 is real and 1 imaginary.
fn twiddle([k, to]: [&Size; 2], [n, from]: [&Size; 2], length: &Size, inverse: bool) -> Expr {
    let real = |size: &Size| number(size, DType::F64);
    let angle = real(k) * real(n) * if inverse { TAU } else { -TAU } / real(&length.maximum(1));
    let sine = angle.unary(Unary::Sin);
    Expr::guard(to.equals(from), angle.unary(Unary::Cos), Expr::guard(to.above(from), sine.clone(), -sine))
}

fn require_parts(cx: &mut Cx, x: &Tensor, onesided: bool) -> Result<Size> {
    floats_only(x)?;
    let parts = &x.shape[x.rank() - 1];
    cx.require(parts.equals(1) | parts.equals(2), || format!("the last axis must have size 1 or 2, not {parts}"))?;
    let is_unchecked = cx.node.op_type == "STFT";
    cx.standard_needs(Rule::Shape, parts.equals(1) | (!onesided).into(), is_unchecked.into(), || {
        "a one-sided transform needs a real signal".into()
    })?;
    Ok(parts.clone())
}

fn dft(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 2, "the input")?;
    let (inverse, onesided, last) = (cx.flag("inverse", false)?, cx.flag("onesided", false)?, x.rank() - 1);
    let parts = require_parts(cx, &x, onesided && !inverse)?;
    let axis = match cx.optional_size(2, "the axis")? {
        Some(axis) => cx.fixed(&axis, "the axis")?,
        None => cx.attribute_or("axis", if cx.opset < 20 { 1 } else { -2 })?,
    };
    let axis = axis_of(axis, x.rank())?;
    ensure(axis < last, || "the last axis holds real and imaginary parts, and cannot be transformed".into())?;

    // A one-sided spectrum stands for its mirror image too, and gives a real signal.
    let (samples, mirrored) = (&x.shape[axis], inverse && onesided);
    let length =
        cx.optional_size(1, "`dft_length`")?.unwrap_or(if mirrored { (samples - 1) * 2 } else { samples.clone() });
    cx.loader_needs_scalar_constants(&[1, 2])?;
    // ONNX Runtime checks only a length that is given.
    let is_implied = cx.optional(1)?.is_none();
    cx.standard_needs(Rule::Shape, length.at_least(1), is_implied.into(), || {
        format!("the transform has length {length}, which must be positive")
    })?;
    cx.require(parts.equals(2) | (!mirrored).into(), || "a one-sided spectrum must be complex".into())?;
    let is_idle = !filled(&removed(&x.shape, axis));
    cx.kernel_needs(samples.at_least(1) | is_idle, || "a signal without samples".into())?;
    let half = length.div_floor(2) + 1;
    let (terms, results) =
        (cx.least(samples, if mirrored { &half } else { &length }), if onesided && !inverse { &half } else { &length });
    let shape = replaced(&replaced(&x.shape, axis, results), last, &(if mirrored { 1 } else { 2 }).into());
    let result = cx.map(&shape, |i| {
        let sum = i.fold(FoldOp::Sum, &[terms, parts], |r| {
            let mut factor = twiddle([&i[axis], &i[last]], [&r[0], &r[1]], &length, inverse);
            if mirrored {
                factor = Expr::guard(r[0].at_least(1) & (&r[0] * 2).below(&length), &factor * 2.0, factor);
            }
            x.at(&replaced(&i.with(axis, &r[0]), last, &r[1])).widened() * factor.cast(x.dtype.widened())
        });
        if inverse { &sum / number(&length, sum.dtype) } else { sum }.cast(x.dtype)
    })?;
    let largest = cx.kernel_range(&x).finite_part().magnitude();
    by_fast_transform(cx, &result, largest, &length, inverse)
}

/// ONNX Runtime takes Bluestein's algorithm for a length that is no power of two. Its chirp's angles are rounded at
/// up to `π length`, and its convolution has terms up to `6 length² largest`.
fn by_fast_transform(cx: &mut Cx, result: &Tensor, largest: f64, length: &Size, inverse: bool) -> Result<Tensor> {
    let Some(format) = result.dtype.widened().format() else { return Ok(result.clone()) };
    let n = cx.bounds(length).high().map_or(f64::from(i32::MAX), |most| most.min(i32::MAX.into()) as f64);
    let is_radix_two = length.as_usize().is_some_and(usize::is_power_of_two);
    // A complex sample has two parts, and a one-sided spectrum counts each twice.
    let (total, roundings) = (4.0 * largest * n, if is_radix_two { n.log2() + 1.0 } else { n });
    // For other lengths, even a `float64` result is only as good as `float32`.
    let roundoff = if is_radix_two { format.unit_roundoff() } else { f64::from(f32::EPSILON) / 2.0 };
    let error = total * (8.0 * roundings * roundoff).min(2.0) / if inverse { n } else { 1.0 };
    let greatest_term = if is_radix_two { total } else { 6.0 * n * total };
    cx.blurred(result, if greatest_term < format.largest { error } else { f64::INFINITY })
}

fn stft(cx: &mut Cx) -> Result<Tensor> {
    let (mut x, onesided) = (cx.input(0)?, cx.flag("onesided", true)?);
    if x.rank() == 2 {
        cx.remark(Remark::Note(
            "the standard asks for a signal of rank 3, but ONNX Runtime takes rank 2 as real".into(),
        ));
        x = cx.reshape(&x, &inserted(&x.shape, 2, &Size::ONE))?;
    }
    let [batch, samples, _] = &dims(&x, "the signal")?;
    let (parts, step, window) = (require_parts(cx, &x, onesided)?, cx.size_input(1, "`frame_step`")?, cx.optional(2)?);
    cx.loader_needs_scalar_constants(&[3])?;
    let of_window = window.as_ref().and_then(|window| window.shape.first().cloned());
    let length = cx.optional_size(3, "`frame_length`")?.or(of_window);
    cx.kernel_needs(length.is_some().into(), || "leaving out both `window` and `frame_length`".into())?;
    let length = length.unwrap_or(samples.clone());
    cx.optional_shaped(2, &sizes![&length], "the window")?;
    cx.require(step.at_least(1) & length.at_least(1), || {
        format!("frames of {length} in steps of {step} must both be positive")
    })?;
    cx.require(length.at_most(samples), || {
        format!("a frame spans {length} samples, but the signal has only {samples}")
    })?;
    let frames = cx.simplify(&((samples - &length).div_floor(&step) + 1));
    let bins = if onesided { length.div_floor(2) + 1 } else { length.clone() };
    let result = cx.map(&sizes![batch, frames, bins, 2], |i| {
        let sum = i.fold(FoldOp::Sum, &sizes![&length, parts], |r| {
            let factor = twiddle([&i[2], &i[3]], [&r[0], &r[1]], &length, false).cast(x.dtype.widened());
            let factor = window.iter().fold(factor, |factor, window| factor * window.at(&r[..1]).widened());
            x.at(&sizes![&i[0], &i[1] * &step + &r[0], &r[1]]).widened() * factor
        });
        sum.cast(x.dtype)
    })?;
    let largest =
        [&x].into_iter().chain(&window).map(|factor| cx.kernel_range(factor).finite_part().magnitude()).product();
    by_fast_transform(cx, &result, largest, &length, false)
}

fn mel_weights(cx: &mut Cx) -> Result<Tensor> {
    let (bands, length, rate) =
        (cx.size_input(0, "`num_mel_bins`")?, cx.size_input(1, "`dft_length`")?, cx.size_input(2, "`sample_rate`")?);
    cx.loader_needs_scalar_constants(&[0, 1])?;
    cx.require(bands.at_least(0) & length.at_least(0) & rate.at_least(1), || {
        format!("there is no bank of {bands} bands for a length of {length} at a rate of {rate}")
    })?;
    let (real, bins) = (|size: &Size| number(size, DType::F64), length.div_floor(2) + 1);
    let bin_of = |hertz: Expr| (hertz * real(&(&length + 1)) / real(&rate)).floor();
    let mut edge = |position: usize| {
        let hertz = cx.single(&cx.input(position)?, "an edge")?.cast(DType::F64);
        let is_inside = hertz.greater_equal(0.0).and(bin_of(hertz.clone()).less(real(&bins)));
        cx.require_true(is_inside, || "an edge must lie between 0 and half the sample rate".into())?;
        // The mel scale, but for a constant factor.
        Ok((hertz / 700.0).unary(Unary::Log1p))
    };
    let (low, high) = (edge(3)?, edge(4)?);
    let corners = cx.map(&[&bands + 2], |i| {
        bin_of((real(&i[0]) * (high - &low) / real(&(&bands + 2)) + low).unary(Unary::Expm1) * 700.0)
    })?;
    let dtype = cx.attribute_or("output_datatype", DType::F32)?;
    cx.map(&[bins, bands], |i| {
        let (bin, [start, peak, end]) = (real(&i[0]), [0, 1, 2].map(|k| corners.at(&[&i[1] + k])));
        let (rising, falling) = ((&bin - &start) / (&peak - &start).max(1.0), (&end - &bin) / (&end - &peak).max(1.0));
        bin.equal(&peak).select(bin.like(1.0), bin.less(peak).select(rising, falling).max(0.0).min(1.0)).cast(dtype)
    })
}
