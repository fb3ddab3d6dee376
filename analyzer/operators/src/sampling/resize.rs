//! Resize, one axis at a time.

use tensorproof_ir::stage::Kind;

use crate::optimiser::transposes;
use crate::parts::build::loosened;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD; "Resize" 10 => resize, "Upsample" 1 => resize];

/// The type in which runtimes compute coordinates.
const REAL: DType = DType::F32;

/// ONNX Runtime multiplies a cubic weight out into terms of up to `8a` that cancel, so it errs by this much however
/// small it is.
pub const WEIGHT_ERROR: f64 = 32.0 * f32::EPSILON as f64;

/// How one axis changes.
struct Stretch {
    axis: usize,
    input: Size,
    output: Size,
    /// Positive.
    scale: Expr,
    /// The start and end of the region of interest, as shares of the axis.
    region: Option<(Expr, Expr)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TensorflowHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

fn resize(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 1, "the input")?;
    let modes =
        [("nearest", Mode::Nearest), ("linear", Mode::Linear), ("bilinear", Mode::Linear), ("cubic", Mode::Cubic)];
    let (mode, transform) = (cx.choice("mode", &modes)?, transform(cx)?);
    let stretches = stretches(cx, &x, transform)?;
    require_kernel(cx, &x, mode, &stretches)?;
    // ONNX Runtime copies a tensor that keeps its shape, whatever the scales.
    if transform != Transform::Crop && stretches.iter().all(|stretch| cx.proves(&stretch.output.equals(&stretch.input)))
    {
        return Ok(x);
    }
    let mut result = match mode {
        Mode::Nearest => x.clone(),
        // The kernels take the axes in other orders, so an execution may overflow only where the whole result does.
        Mode::Cubic if x.dtype.is_float() && cx.on_onnxruntime() && !cx.is_analysis() => cx.cast(&x, DType::F64)?,
        _ if x.dtype.is_float() => x.clone(),
        _ => cx.cast(&x, REAL)?,
    };
    for stretch in &stretches {
        let Stretch { axis, input, output, .. } = stretch;
        cx.require(output.at_least(0) & (input.at_least(1) | output.equals(0)), || {
            format!("axis {axis} cannot be resized from {input} to {output}")
        })?;
        result = match mode {
            Mode::Nearest => nearest(cx, &result, stretch, transform)?,
            _ => {
                let interpolated = interpolate(cx, &result, stretch, transform, mode)?;
                or_copied(cx, interpolated, &result, stretch)?
            }
        };
    }
    if mode == Mode::Linear {
        cx.kernel_counts_in_int32(&x.count(), "the input's elements")?;
        cx.kernel_counts_in_int32(&result.count(), "the result's elements")?;
    }
    if mode != Mode::Nearest {
        // ONNX Runtime also weighs the neighbours along an axis that keeps its size.
        result = cx.or_nan_after_infinity(result, &x)?;
    }
    if transform == Transform::Crop {
        let outside: f64 = cx.attribute_or("extrapolation_value", 0.0)?;
        let fits = x.dtype.limits().is_none_or(|limits| outside.is_finite() && limits.contains(outside as i128));
        cx.kernel_agrees_if(fits.into(), || format!("ONNX Runtime wraps an `extrapolation_value` beyond {}", x.dtype))?;
        let outside = cx.fill_value("extrapolation_value", result.dtype)?;
        let is_inside = |i: &Index, stretch: &Stretch| {
            let source = stretch.source(&i[stretch.axis], transform);
            source.greater_equal(0.0).and(source.less_equal(number(&stretch.input - 1, REAL)))
        };
        result = cx.map(&result.shape, |i| {
            stretches.iter().fold(result.at(i), |value, stretch| is_inside(i, stretch).select(value, &outside))
        })?;
    }
    match x.dtype {
        dtype if dtype.is_float() || dtype == result.dtype => cx.cast(&result, dtype),
        // The greatest `int32` rounds up in `float32`, and ONNX Runtime does not saturate it.
        DType::I32 if cx.on_onnxruntime() => cx.cast(&result, DType::I32),
        dtype => cx.apply(&result, |value| value.convert(dtype, CastMode::Saturate)),
    }
}

/// With `antialias`, ONNX Runtime copies along an axis that keeps its size, whatever its scale.
fn or_copied(cx: &mut Cx, interpolated: Tensor, x: &Tensor, Stretch { input, output, .. }: &Stretch) -> Result<Tensor> {
    if !cx.flag("antialias", false)? || cx.proves(&output.differs(input)) {
        return Ok(interpolated);
    }
    cx.or_kernel(&interpolated, |i| Expr::guard(output.equals(input), x.at(i).widened(), interpolated.at(i)))
}

/// ONNX Runtime interpolates only images and volumes, and crops only the axes whose size changes.
fn require_kernel(cx: &mut Cx, x: &Tensor, mode: Mode, stretches: &[Stretch]) -> Result<()> {
    if !cx.on_onnxruntime() {
        return Ok(());
    }
    let (rank, antialias) = (x.rank(), cx.flag("antialias", false)?);
    cx.kernel_needs((mode != Mode::Nearest || !antialias).into(), || "`antialias` with `nearest`".into())?;
    cx.kernel_needs((cx.attribute("mode")? != Some("bilinear")).into(), || "`bilinear` for `linear`".into())?;
    let may_exclude = mode == Mode::Cubic || antialias || !cx.flag("exclude_outside", false)?;
    cx.kernel_needs(may_exclude.into(), || "`exclude_outside` without `cubic` or `antialias`".into())?;

    let has_kernel = |order: &[usize]| {
        let along = |axes: [usize; 2]| stretches.iter().filter(move |stretch| axes.contains(&order[stretch.axis]));
        let keeps = |axes| Cond::all(along(axes).map(Stretch::is_unscaled));
        let grows = Cond::all(along([1, 2]).map(|stretch| stretch.output.at_least(&stretch.input)));
        match (mode, rank) {
            (Mode::Nearest, _) | (_, 2) | (Mode::Linear, 3) => Cond::TRUE,
            (_, 4) => keeps([0, 1]) | keeps([0, 3]) & (grows | (mode == Mode::Linear || antialias).into()),
            (Mode::Linear, 5) => keeps([0, 1]),
            _ => Cond::FALSE,
        }
    };
    cx.kernel_needs(has_kernel(&Vec::from_iter(0..rank)), || {
        format!("this interpolation along these axes of a tensor of rank {rank}")
    })?;
    for order in transposes::LAYOUTS.iter().filter(|_| rank == 4 && mode != Mode::Nearest) {
        if transposes::may_cross(cx, x, Some(order)) {
            cx.kernel_agrees_if(has_kernel(order), || {
                "ONNX Runtime's optimiser may move a change of layout past this node, and then has no kernel for this \
                 interpolation along the new axes"
                    .into()
            })?;
        }
    }
    let is_clipped = antialias && x.dtype == DType::I8 && (mode == Mode::Cubic || cx.kernel_range(x).low() < 0.0);
    cx.kernel_agrees_if((!is_clipped).into(), || {
        "with `antialias`, ONNX Runtime clips int8 to the range of uint8".into()
    })?;
    let is_copy = Cond::all(stretches.iter().map(|stretch| stretch.output.equals(&stretch.input)));
    let is_idle = is_copy | x.count().equals(0) | Cond::any(stretches.iter().map(|stretch| stretch.output.equals(0)));
    let takes_type = mode != Mode::Cubic || antialias || x.dtype.is_float();
    let has_channels_last = rank == 4 && stretches.iter().any(|stretch| stretch.axis == 1);
    let (agrees, integers) = (Cond::from(takes_type) | is_idle, "cubic interpolation of integers without `antialias`");
    match has_channels_last {
        true => cx.kernel_agrees_if(agrees, || format!("ONNX Runtime may refuse {integers}"))?,
        false => cx.kernel_needs(agrees, || integers.into())?,
    }

    for stretch in stretches {
        let Some((start, end)) = &stretch.region else { continue };
        let is_whole = cx.map(&[], |_| start.equal(0.0).and(end.equal(1.0)))?;
        let is_whole = cx.known(&is_whole).is_some_and(|truth| truth.get(0).to_f64() != 0.0);
        cx.kernel_agrees_if(Cond::from(is_whole) | !stretch.is_unscaled(), || {
            format!("ONNX Runtime ignores `roi` along axis {} if its size stays the same", stretch.axis)
        })?;
    }
    Ok(())
}

fn transform(cx: &Cx) -> Result<Transform> {
    use Transform::*;
    let transforms = [
        ("half_pixel", HalfPixel),
        ("half_pixel_symmetric", HalfPixelSymmetric),
        ("pytorch_half_pixel", PytorchHalfPixel),
        ("tf_half_pixel_for_nn", TensorflowHalfPixel),
        ("align_corners", AlignCorners),
        ("asymmetric", Asymmetric),
        ("tf_crop_and_resize", Crop),
    ];
    if cx.opset < 11 { Ok(Asymmetric) } else { cx.choice("coordinate_transformation_mode", &transforms) }
}

/// The axes that change.
fn stretches(cx: &mut Cx, x: &Tensor, transform: Transform) -> Result<Vec<Stretch>> {
    let axes = cx.attribute("axes")?.map_or(Ok((0..x.rank()).collect()), |axes| axes_of(axes, x.rank()))?;
    let inputs: Vec<_> = axes.iter().map(|axis| x.shape[*axis].clone()).collect();
    let policies = [("stretch", None), ("not_larger", Some(true)), ("not_smaller", Some(false))];
    let shrinks = cx.choice("keep_aspect_ratio_policy", &policies)?;
    // ONNX Runtime counts the elements of `scales` and `sizes`, whatever their rank.
    let changes = match (scales(cx)?, cx.unchecked_if(Cond::TRUE, |cx| cx.list(3))?.filter(|sizes| !sizes.is_empty())) {
        (Some(scales), None) => {
            cx.loader_needs(shrinks.is_none(), || "`keep_aspect_ratio_policy` beside `scales`".into())?;
            by_scales(cx, &inputs, &scales)?
        }
        (None, Some(sizes)) => {
            let counts_back = cx.attribute_or::<&[i64]>("axes", &[])?.iter().any(|axis| *axis < 0);
            cx.kernel_agrees_if((shrinks.is_none() || !counts_back).into(), || {
                "to keep the aspect ratio, ONNX Runtime leaves out the `axes` that are negative".into()
            })?;
            by_sizes(cx, &inputs, sizes, shrinks)?
        }
        _ => return invalid("exactly one of `scales` and `sizes` must be given"),
    };
    let region = (transform == Transform::Crop).then(|| region(cx, axes.len())).transpose()?;
    let stretch = |(k, (output, scale)): (usize, (Size, Expr))| {
        let region = region.as_ref().map(|roi| [k, k + axes.len()].map(|k| roi.at(&sizes![k]).cast(REAL)).into());
        Stretch { axis: axes[k], input: inputs[k].clone(), output, scale, region }
    };
    let changes = changes.into_iter().enumerate().map(stretch);
    let is_copy = |stretch: &Stretch| {
        stretch.scale == Expr::number(REAL, 1.0) && cx.proves(&stretch.output.equals(&stretch.input))
    };
    Ok(changes.filter(|stretch| stretch.region.is_some() || !is_copy(stretch)).collect())
}

fn region(cx: &mut Cx, axes: usize) -> Result<Tensor> {
    // Without one, ONNX Runtime takes the whole input.
    let is_left_out = cx.optional(1)?.as_ref().map_or(Cond::TRUE, is_empty);
    let region = cx.unchecked_if(is_left_out, |cx| cx.shaped(1, &sizes![2 * axes], "`roi`"))?;
    cx.kernel_needs((region.dtype == REAL).into(), || format!("a `roi` of {}", region.dtype)).map(|()| region)
}

fn scales(cx: &mut Cx) -> Result<Option<Tensor>> {
    let listed = match cx.opset {
        ..7 => vec![1.0, 1.0, cx.required::<f64>("height_scale")? as f32, cx.required::<f64>("width_scale")? as f32],
        7..9 => cx.required::<&[f32]>("scales")?.to_vec(),
        _ => return Ok(cx.optional(if cx.opset < 11 { 1 } else { 2 })?.filter(|scales| scales.count() != Size::ZERO)),
    };
    cx.constant(Array::floats(&listed)).map(Some)
}

fn by_scales(cx: &mut Cx, inputs: &[Size], scales: &Tensor) -> Result<Vec<(Size, Expr)>> {
    cx.unchecked_if(scales.count().equals(inputs.len()), |cx| {
        cx.require_shape(scales, &sizes![inputs.len()], "`scales`")
    })?;
    ensure(scales.dtype == REAL, || format!("`scales` must be {REAL}, not {}", scales.dtype))?;
    let known = cx.known(scales);
    let fractions = if known.is_none() { cx.fractions(scales) } else { None };
    let mut changes = Vec::new();
    for (k, input) in inputs.iter().enumerate() {
        let mut scale = scales.at(&sizes![k]);
        let output = if let Some(value) = known.as_ref().map(|scales| scales.get(k).to_f64()) {
            cx.require((value > 0.0 && value.is_finite()).into(), || {
                format!("a scale is {value}, and must be positive")
            })?;
            scale = scale.like(value);
            scaled(cx, input, value as f32)?
        } else if let Some((numerator, denominator)) = fractions.as_ref().map(|fractions| &fractions[k]) {
            cx.require(numerator.at_least(1), || {
                format!("a scale is {numerator} / {denominator}, and must be positive")
            })?;
            if numerator == denominator {
                scale = scale.like(1.0);
            }
            Some(times_fraction(cx, input, numerator, denominator)?)
        } else {
            cx.require_true(scale.greater(0.0), || format!("scale {k} must be positive"))?;
            None
        };
        if cx.node.op_type == "Upsample" {
            cx.require_true(scale.greater_equal(1.0), || format!("scale {k} must be 1 or more"))?;
        }
        let output =
            output.unwrap_or_else(|| cx.data_size(&format!("{input} by scale {k}"), &[scales], Size::ZERO, None));
        changes.push((cx.simplify(&output), scale));
    }
    Ok(changes)
}

/// `floor(size * scale)` with the product rounded to `float32`, where a fraction gives the same.
fn scaled(cx: &mut Cx, size: &Size, scale: f32) -> Result<Option<Size>> {
    match size.as_constant() {
        _ if scale == 1.0 => return Ok(Some(size.clone())),
        Some(size) => return Ok(Some(((size as f32 * scale) as i128).into())),
        None => {}
    }
    // A scale a little above a fraction, or very little below, rounds each whole product back to itself.
    let scale = f64::from(scale);
    let fraction = (1..=4096).find_map(|denominator: i32| {
        let numerator = (scale * f64::from(denominator)).round();
        let excess = scale * f64::from(denominator) / numerator - 1.0;
        (-(0.5f64.powi(25)) < excess && excess < 0.5f64.powi(24)).then_some((numerator as i128, denominator))
    });
    fraction
        .map(|(numerator, denominator)| times_fraction(cx, size, &numerator.into(), &denominator.into()))
        .transpose()
}

/// ONNX Runtime multiplies in `float32`, which gives the same up to a limit.
fn times_fraction(cx: &mut Cx, size: &Size, numerator: &Size, denominator: &Size) -> Result<Size> {
    let product = size * numerator;
    let is_exact = match (numerator.as_constant(), denominator.as_constant()) {
        // The scale, the size and their product are all floats. A power of two only moves the exponent.
        (Some(top @ 1..), Some(1 | 2 | 4 | 8 | 16)) => (size * (top >> top.trailing_zeros())).at_most(1 << 24),
        // The size is a float, and the product is within a rounding of a whole number that it does not fall below.
        (_, Some(bottom @ 1..)) if cx.proves(&size.is_multiple_of(denominator)) => {
            size.at_most(1i128 << 24 << bottom.trailing_zeros().min(32)) & product.below(denominator * (1 << 22))
        }
        // The error is less than the distance of any other quotient from a whole number.
        _ => product.below(1 << 22),
    };
    cx.kernel_agrees_if(is_exact | numerator.equals(denominator), || too_large(size))?;
    Ok(product.div_floor(denominator))
}

fn too_large(size: &Size) -> String {
    format!("ONNX Runtime scales the size {size} in float32, which gives other results once it is in the millions")
}

/// To keep the aspect ratio, `shrinks` says whether the result lies within the sizes, or covers them.
fn by_sizes(cx: &mut Cx, inputs: &[Size], sizes: Vec<Size>, shrinks: Option<bool>) -> Result<Vec<(Size, Expr)>> {
    ensure(sizes.len() == inputs.len(), || format!("there are {} sizes for {} axes", sizes.len(), inputs.len()))?;
    let is_kept = Cond::all(inputs.iter().zip(&sizes).map(|(a, b)| b.at_least(0) & (a.equals(0) | b.at_least(1))));
    cx.require(is_kept, || format!("sizes {inputs:?} cannot be resized to {sizes:?}"))?;
    let ratio = |cx: &Cx, output: &Size, input: &Size| match (output.as_constant(), input.as_constant()) {
        _ if cx.proves(&output.equals(input)) => Expr::number(REAL, 1.0),
        (Some(output), Some(input)) => Expr::number(REAL, output as f64 / input.max(1) as f64),
        _ => number(cx.greatest(output, 1), REAL) / number(cx.greatest(input, 1), REAL),
    };
    let Some(shrinks) = shrinks else {
        return Ok(sizes
            .iter()
            .zip(inputs)
            .map(|(output, input)| (output.clone(), ratio(cx, output, input)))
            .collect());
    };
    cx.require(Cond::all(inputs.iter().map(|dim| dim.at_least(1))), || {
        format!("sizes {inputs:?} have no aspect ratio")
    })?;
    let mut best = 0;
    for k in 1..inputs.len() {
        if cx.holds((&sizes[k] * &inputs[best]).below(&sizes[best] * &inputs[k]))? == shrinks {
            best = k;
        }
    }
    let (to, from) = (&sizes[best], &inputs[best]);
    inputs.iter().map(|input| Ok((in_proportion(cx, input, to, from)?, ratio(cx, to, from)))).collect()
}

/// `size * to / from`, rounded as in `float32`, where a tie may go either way.
fn in_proportion(cx: &mut Cx, size: &Size, to: &Size, from: &Size) -> Result<Size> {
    if let [Some(size), Some(to), Some(from)] = [size, to, from].map(Size::as_constant) {
        return Ok(((to as f32 / from as f32 * size as f32).round() as i64).into());
    }
    if size == from {
        return Ok(to.clone());
    }
    cx.kernel_agrees_if((size * to).below(1 << 21), || too_large(size))?;
    let twice = size * to * 2 + from;
    let [low, high] = [&twice - 1, twice].map(|twice| cx.simplify(&twice.div_floor(from * 2)));
    Ok(cx.data_size(&format!("resized {size} by {to} / {from}"), &[], low, Some(high)))
}

impl Stretch {
    /// Whether the scale is 1. A constant one may differ from 1 and still keep the size.
    fn is_unscaled(&self) -> Cond {
        let may_be_one = !matches!(self.scale.kind(), Kind::Literal(scale) if scale.0.to_f64() != 1.0);
        self.output.equals(&self.input) & may_be_one.into()
    }

    /// The coordinate in the input of a position in the output.
    fn source(&self, position: &Size, transform: Transform) -> Expr {
        let real = |size: &Size| number(size, REAL);
        let (at, last, gaps) = (real(position), real(&(&self.input - 1)), real(&(&self.output - 1).maximum(1)));
        let centred = (&at + 0.5) / &self.scale - 0.5;
        match (transform, &self.region) {
            (_, Some((start, end))) => {
                let spread = start * &last + at * (end - start) * &last / gaps;
                Expr::guard(self.output.above(1), spread, (start + end) * 0.5 * last)
            }
            (Transform::HalfPixelSymmetric, _) => {
                (real(&self.input) - real(&self.output) / &self.scale) * 0.5 + centred
            }
            (Transform::PytorchHalfPixel, _) => Expr::guard(self.output.above(1), centred, 0.0),
            (Transform::TensorflowHalfPixel, _) => (at + 0.5) / &self.scale,
            (Transform::AlignCorners, _) => at * last / gaps,
            (Transform::Asymmetric, _) => at / &self.scale,
            (Transform::HalfPixel | Transform::Crop, _) => centred,
        }
    }

    /// The element at a whole coordinate, or the nearest one.
    fn read(&self, x: &Tensor, i: &Index, coordinate: Expr) -> Expr {
        i.lookup(coordinate.convert(DType::I64, CastMode::Saturate), &self.input, LookupMode::Clamp, |at| {
            x.at(&i.with(self.axis, at))
        })
    }
}

fn nearest(cx: &mut Cx, x: &Tensor, stretch: &Stretch, transform: Transform) -> Result<Tensor> {
    type Rounding = fn(Expr) -> Expr;
    let roundings: [(_, Rounding); 4] = [
        ("round_prefer_floor", |x| (x - 0.5).ceil()),
        ("round_prefer_ceil", |x| (x + 0.5).floor()),
        ("floor", |x| x.floor()),
        ("ceil", |x| x.ceil()),
    ];
    let round = cx.choice("nearest_mode", &roundings)?;
    let (axis, is_legacy) = (stretch.axis, cx.opset < 11);
    let sources = cx.map(&sizes![&stretch.output], |i| match stretch.source(&i[0], transform) {
        source if is_legacy => stretch.scale.less(1.0).select(source.ceil(), source.floor()),
        source => round(source),
    })?;
    cx.map(&replaced(&x.shape, axis, &stretch.output), |i| stretch.read(x, i, sources.at(&i[axis..=axis])))
}

/// The weight of a sample at a distance, for cubic interpolation with coefficient `a`.
pub fn cubic_weight(distance: &Expr, a: f64) -> Expr {
    let (near, far) = (distance.min(1.0), distance.min(2.0).max(1.0));
    distance
        .less_equal(1.0)
        .select((&near * (a + 2.0) - (a + 3.0)) * &near * &near + 1.0, (&far - 1.0) * (&far - 2.0) * (&far - 2.0) * a)
}

fn interpolate(cx: &mut Cx, x: &Tensor, stretch: &Stretch, transform: Transform, mode: Mode) -> Result<Tensor> {
    let Stretch { axis, input, output, scale, .. } = stretch;
    let (radius, a) = (if mode == Mode::Linear { 1.0 } else { 2.0 }, cx.attribute_or("cubic_coeff_a", -0.75)?);
    let (antialias, excludes) = (cx.flag("antialias", false)?, cx.flag("exclude_outside", false)?);
    // Against aliasing, the filter widens as the axis shrinks.
    let narrowing = if antialias { scale.min(1.0) } else { scale.like(1.0) };
    let reach = if antialias { cx.size_of((scale.like(radius) / &narrowing).ceil())? } else { (radius as i32).into() };
    let taps = sizes![cx.greatest(&reach, 1) * 2];

    let sources = cx.map(&sizes![output], |i| stretch.source(&i[0], transform))?;
    let coordinate = |at: &Size, tap: &Size| sources.at(&sizes![at]).floor() + number(tap + 1 - &reach, REAL);
    let mut weights = cx.map(&sizes![output, &taps[0]], |i| {
        let (source, coordinate) = (sources.at(&i[..1]), coordinate(&i[0], &i[1]));
        let distance = (&coordinate - source).abs() * &narrowing;
        let weight =
            if mode == Mode::Linear { (distance.like(1.0) - distance).max(0.0) } else { cubic_weight(&distance, a) };
        let is_inside = coordinate.greater_equal(0.0).and(coordinate.less(number(input, REAL)));
        if excludes { is_inside.select(weight, 0.0) } else { weight }
    })?;
    if antialias || excludes {
        let totals = cx.map(&sizes![output], |i| i.sum(&taps[0], |tap| weights.at(&sizes![&i[0], tap])))?;
        // A total is about 1/2 or more, which intervals cannot see.
        weights = cx.map(&weights.shape, |i| weights.at(i) / totals.at(&i[..1]).max(1e-3))?;
    }
    if antialias || mode == Mode::Cubic {
        // With `antialias`, the kernel also rounds each distance at the size of its coordinate.
        let side = if antialias { cx.bounds(input).high().map_or(f64::INFINITY, |most| most as f64) } else { 0.0 };
        let coordinates = (8.0 * side * f64::from(f32::EPSILON)).min(1.0);
        weights = cx.blurred(&weights, WEIGHT_ERROR * a.abs().max(1.0) + coordinates)?;
    }
    let sample = |i: &Index, tap: &Size| stretch.read(x, i, coordinate(&i[*axis], tap)).widened();
    let result = cx.map(&replaced(&x.shape, *axis, output), |i| {
        i.sum(&taps[0], |tap| sample(i, tap) * weights.at(&sizes![&i[*axis], tap]).cast(x.dtype.widened()))
    })?;
    if mode == Mode::Cubic || excludes {
        return Ok(result);
    }
    cx.bounded(&result, |i| {
        let extreme = |op| i.fold_where(op, &taps, true, |r| (Cond::TRUE, sample(i, &r[0])));
        loosened(&extreme(FoldOp::Min), &extreme(FoldOp::Max))
    })
}
