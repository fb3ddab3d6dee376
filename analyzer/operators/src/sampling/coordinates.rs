//! Operators that read an image at coordinates taken from data.

use super::resize::{WEIGHT_ERROR, cubic_weight};
use crate::parts::build::{flat, loosened};
use crate::prelude::*;
use crate::windows::convolution::{Convolution, with_bias};
use crate::windows::pool::require_image;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "GridSample" 16 => grid_sample,
    "AffineGrid" 20 => affine_grid,
    "RoiAlign" 10 => roi_align,
    "MaxRoiPool" 1 => max_roi_pool,
    "DeformConv" 19 => deformable_convolution,
];

/// The most samples along one axis of a bin of a region.
const MOST_SAMPLES: i32 = 1 << 24;
/// Each bin takes the square of this many samples.
const MOST_SAMPLING_RATIO: i64 = 256;

/// ONNX Runtime keeps 32 bytes for each pixel of a region that it samples once a pixel, so this one takes 8 GiB.
const WIDEST_REGION: f64 = 16384.0;

/// `float32` holds each whole coordinate up to this.
const FARTHEST_POINT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// The pixel of an item and channel that is nearest to whole coordinates.
fn pixel(i: &Index, x: &Tensor, leading: [&Size; 2], coordinates: &[Expr]) -> Expr {
    let bind = |(coordinate, extent): (&Expr, _)| i.bind(whole(coordinate), extent, LookupMode::Clamp);
    let (lookups, at): (Vec<_>, Vec<_>) = coordinates.iter().zip(&x.shape[2..]).map(bind).unzip();
    lookups
        .into_iter()
        .rfold(x.at(&joined(&[&leading.map(Size::clone), &at])), |body, lookup| lookup.around(body))
        .widened()
}

fn whole(coordinate: &Expr) -> Expr {
    coordinate.convert(DType::I64, CastMode::Saturate)
}

/// As [`pixel`], but 0 outside the image.
fn pixel_or_zero(i: &Index, x: &Tensor, leading: [&Size; 2], coordinates: &[Expr]) -> Expr {
    coordinates.iter().zip(&x.shape[2..]).fold(pixel(i, x, leading, coordinates), |value, (at, extent)| {
        at.greater_equal(0.0).and(at.less(number(extent, at.dtype))).select(value, 0.0)
    })
}

fn linear_weight(distance: &Expr) -> Expr {
    (distance.like(1.0) - distance).max(0.0)
}

/// One of the `2 * radius` neighbours along each axis of a point: its coordinates, and the product of its weights.
fn neighbour(point: &[Expr], taps: &[Size], radius: i32, weight: impl Fn(&Expr) -> Expr) -> (Vec<Expr>, Expr) {
    let at: Vec<_> =
        point.iter().zip(taps).map(|(point, tap)| point.floor() + number(tap + 1 - radius, point.dtype)).collect();
    let along = |axis: usize| weight(&(&at[axis] - &point[axis]).abs());
    let weight = (1..at.len()).fold(along(0), |product, axis| product * along(axis));
    (at, weight)
}

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

fn grid_sample(cx: &mut Cx) -> Result<Tensor> {
    let (x, grid) = (cx.input(0)?, cx.input(1)?);
    let has_no_channels = x.shape.get(1).map_or(Cond::FALSE, |channels| channels.equals(0));
    cx.unchecked_if(has_no_channels, |cx| require_image(cx, &x))?;
    floats_only(&grid)?;
    min_rank(&grid, x.rank(), "the grid")?;
    let (rank, points) = (x.rank() - 2, &grid.shape[1..x.rank() - 1]);
    cx.require_shape(&grid, &joined(&[&x.shape[..1], points, &sizes![rank]]), "the grid")?;
    let (linear, cubic) = if cx.opset < 20 { ("bilinear", "bicubic") } else { ("linear", "cubic") };
    let radius = cx.choice("mode", &[(linear, 1), ("nearest", 0), (cubic, 2)])?;
    cx.kernel_needs((rank == 2 || rank == 3 && radius < 2).into(), || format!("this `mode` along {rank} axes"))?;
    let outside = cx.choice(
        "padding_mode",
        &[("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)],
    )?;
    let margin = if cx.flag("align_corners", false)? { 0.0 } else { 0.5 };
    let real = if x.dtype.is_float() { x.dtype.widened() } else { DType::F64 };

    // The grid's -1 and 1 stand for the ends of a span that starts `margin` before the first pixel's centre.
    let span = |axis: usize| number(&x.shape[axis + 2] - 1, real) + 2.0 * margin;
    let reflected = |at: Expr, axis: usize| {
        let period = (span(axis) * 2.0).max(1.0);
        let phase = (at + margin).binary(Binary::Mod, &period);
        phase.min(period - &phase) - margin
    };
    let read = |i: &Index, at: Vec<Expr>| match outside {
        Outside::Zeros => pixel_or_zero(i, &x, [&i[0], &i[1]], &at),
        Outside::Border => pixel(i, &x, [&i[0], &i[1]], &at),
        Outside::Reflection => pixel(
            i,
            &x,
            [&i[0], &i[1]],
            &at.into_iter().enumerate().map(|(axis, at)| reflected(at, axis)).collect::<Vec<_>>(),
        ),
    };
    let mut result = cx.map(&joined(&[&x.shape[..2], points]), |i| {
        let along = |axis: usize| {
            (grid.at(&joined(&[&i[..1], &i[2..], &sizes![rank - 1 - axis]])).cast(real) + 1.0) * 0.5 * span(axis)
                - margin
        };
        let point: Vec<_> = (0..rank).map(along).collect();
        if radius == 0 {
            return read(i, point.iter().map(Expr::round).collect()).cast(x.dtype);
        }
        let sum = i.fold(FoldOp::Sum, &vec![Size::from(2 * radius); rank], |taps| {
            let (at, weight) = neighbour(&point, taps, radius, |distance| {
                if radius == 1 { linear_weight(distance) } else { cubic_weight(distance, -0.75) }
            });
            read(i, at).cast(real) * weight
        });
        sum.cast(x.dtype)
    })?;
    if radius == 2 && x.dtype.is_float() {
        // Along each of two axes, four weights meet sums that are less than twice the largest pixel.
        let error = 16.0 * WEIGHT_ERROR * cx.kernel_range(&x).finite_part().magnitude();
        result = cx.blurred(&result, error)?;
    }
    or_elsewhere(cx, &result, [&x, &grid], radius == 2)
}

/// Where `float32` does not tell a point's neighbours apart, ONNX Runtime may give both a weight of 0. It moves a point
/// that is not finite, or that is beyond `int64`, to the image's corner.
fn or_elsewhere(cx: &mut Cx, samples: &Tensor, [x, grid]: [&Tensor; 2], is_cubic: bool) -> Result<Tensor> {
    let sides = x.shape[2..].iter().map(|side| cx.bounds(side).high().map_or(FARTHEST_POINT, |most| most as f64));
    let (side, points) = (sides.fold(1.0, f64::max).min(FARTHEST_POINT), cx.kernel_range(grid));
    if !x.dtype.is_float() || !points.nan && points.magnitude() * side <= FARTHEST_POINT {
        return Ok(samples.clone());
    }
    let any = cx.between(&samples.shape, |i| {
        let extreme = |op| i.fold_where(op, &x.shape[2..], true, |at| (Cond::TRUE, x.at(&joined(&[&i[..2], at]))));
        let (low, high) = (extreme(FoldOp::Min).min(0.0), extreme(FoldOp::Max).max(0.0));
        // Cubic weights may be negative, and their sizes add up to less than 2.
        if is_cubic { ((&low - &high) * 2.0, (high - low) * 2.0) } else { loosened(&low, &high) }
    })?;
    cx.or_some_kernels(samples, "a point that is not finite, or is millions of pixels away", |i| any.at(i))
}

fn affine_grid(cx: &mut Cx) -> Result<Tensor> {
    let (size, aligned) = (cx.required_list("size", 0, 1)?, cx.flag("align_corners", false)?);
    ensure((4..=5).contains(&size.len()), || format!("the size must have 4 or 5 elements, but is {size:?}"))?;
    cx.require_extents(&size)?;
    let (rank, image) = (size.len() - 2, &size[2..]);
    cx.kernel_needs_filled(image, "an empty grid")?;
    cx.kernel_agrees_if(Cond::all(image.iter().map(|dim| dim.differs(1))) | (!aligned).into(), || {
        "with `align_corners`, ONNX Runtime puts an axis of size 1 at 1, and the standard at -1".into()
    })?;
    let theta = cx.shaped(0, &sizes![&size[0], rank, rank + 1], "theta")?;
    floats_only(&theta)?;
    let real = theta.dtype.widened();
    cx.map(&joined(&[&size[..1], image, &sizes![rank]]), |i| {
        let entry = |column: usize| theta.at(&sizes![&i[0], &i[rank + 1], column]).widened();
        let along = |axis: usize| match number(&i[axis + 1], real) * 2.0 {
            twice if aligned => twice / number((&image[axis] - 1).maximum(1), real) - 1.0,
            twice => (twice + 1.0) / number(image[axis].maximum(1), real) - 1.0,
        };
        (0..rank).fold(entry(rank), |sum, column| sum + entry(column) * along(rank - 1 - column)).cast(theta.dtype)
    })
}

/// The image, and the regions with that many columns.
fn regions(cx: &mut Cx, columns: usize) -> Result<(Tensor, Tensor)> {
    let (x, regions) = (cx.input(0)?, cx.input(1)?);
    floats_only(&x)?;
    dims::<4>(&x, "the input")?;
    cx.unchecked_if(Cond::TRUE, |cx| require_image(cx, &x))?;
    let [count, _] = dims(&regions, "`rois`")?;
    cx.require_shape(&regions, &sizes![count, columns], "`rois`")?;
    Ok((x, regions))
}

fn roi_align(cx: &mut Cx) -> Result<Tensor> {
    let (x, regions) = regions(cx, 4)?;
    let items = cx.shaped(2, &regions.shape[..1], "`batch_indices`")?;
    let mut bins = |name| cx.unchecked_if(Cond::TRUE, |cx| cx.positive(name, Some(1)));
    let bins = [bins("output_height")?, bins("output_width")?];
    let (op, combine) =
        cx.choice("mode", &[("avg", (FoldOp::Mean, Binary::Add)), ("max", (FoldOp::Max, Binary::Max))])?;
    let shifts = cx.opset >= 16
        && cx.choice("coordinate_transformation_mode", &[("half_pixel", true), ("output_half_pixel", false)])?;
    let (scale, ratio, real) =
        (cx.attribute_or("spatial_scale", 1.0)?, cx.attribute_or("sampling_ratio", 0i64)?, x.dtype.widened());
    ensure(ratio >= 0, || format!("`sampling_ratio` must not be negative, but is {ratio}"))?;
    if ratio > MOST_SAMPLING_RATIO {
        return unsupported(format!("`sampling_ratio` is {ratio}, and the limit is {MOST_SAMPLING_RATIO}"));
    }
    let corners = cx.kernel_range(&regions);
    if !corners.is_finite() {
        let are_finite = cx.nowhere(&regions, |corner| corner.widened().abs().less(f64::INFINITY).unary(Unary::Not))?;
        cx.kernel_needs(are_finite, || "a region that is not finite".into())?;
    }
    let side = 2.0 * corners.finite_part().magnitude() * f64::abs(scale);
    cx.kernel_agrees_if((side < f32::MAX.into()).into(), || {
        "ONNX Runtime gives NaN for a region whose scaled corners or sides are not finite".into()
    })?;
    cx.kernel_agrees_if((ratio > 0 || side <= WIDEST_REGION).into(), || {
        format!(
            "without a `sampling_ratio`, ONNX Runtime may run out of memory on regions up to {side:.0e} pixels wide"
        )
    })?;
    let corner_of = |region: &Size, column: usize| {
        regions.at(&sizes![region, column]).cast(real) * scale - if shifts { 0.5 } else { 0.0 }
    };
    let steps_of = |region: &Size| {
        [0, 1].map(|axis| {
            let length = corner_of(region, 3 - axis) - corner_of(region, 1 - axis);
            (if shifts { length } else { length.max(1.0) }) / number(&bins[axis], real)
        })
    };
    if shifts && ratio == 0 && cx.on_onnxruntime() {
        // The kernel allocates the product of the two numbers of samples, which must not be negative.
        let is_mirrored = cx.map(&regions.shape[..1], |i| {
            let [rows, columns] = steps_of(&i[0]).map(|step| step.ceil());
            rows.min(&columns).less(0.0).and(rows.max(&columns).greater(0.0))
        })?;
        let none_is = cx.nowhere(&is_mirrored, |is_mirrored| is_mirrored)?;
        cx.kernel_needs(none_is, || "a region whose corners are swapped along one axis".into())?;
    }

    cx.map(&sizes![&regions.shape[0], &x.shape[1], &bins[0], &bins[1]], |i| {
        let (corner, steps) = (|column: usize| corner_of(&i[0], column), steps_of(&i[0]));
        let counts = steps.each_ref().map(|step| if ratio > 0 { step.like(ratio as f64) } else { step.ceil() });
        let (item_lookup, item) = i.bind(items.at(&i[..1]), &x.shape[0], LookupMode::Strict);
        let [rows, columns] =
            counts.each_ref().map(|count| i.bind(whole(&(count - 1.0)), &MOST_SAMPLES.into(), LookupMode::Clamp));
        let pooled = i.fold_where(op, &[&rows.1 + 1, &columns.1 + 1], true, |r| {
            let point = [0, 1].map(|axis| {
                let within = (number(&r[axis], real) + 0.5) * &steps[axis] / counts[axis].max(1.0);
                corner(1 - axis) + number(&i[axis + 2], real) * &steps[axis] + within
            });
            let size = |axis: usize| number(&x.shape[axis + 2], real);
            let is_near = |axis: usize| point[axis].greater_equal(-1.0).and(point[axis].less_equal(size(axis)));
            let inside = [0, 1].map(|axis| point[axis].max(0.0).min(size(axis) - 1.0));
            let term = |corner: i32| {
                let (at, weight) = neighbour(&inside, &sizes![corner / 2, corner % 2], 1, linear_weight);
                pixel(i, &x, [&item, &i[1]], &at) * weight
            };
            (
                Cond::TRUE,
                is_near(0)
                    .and(is_near(1))
                    .select((1..4).fold(term(0), |all, corner| all.binary(combine, term(corner))), 0.0),
            )
        });
        let pooled = rows.0.around(columns.0.around(pooled));
        item_lookup.around(counts[0].min(&counts[1]).greater(0.0).select(pooled, 0.0).cast(x.dtype))
    })
}

fn max_roi_pool(cx: &mut Cx) -> Result<Tensor> {
    let ((x, regions), scale) = (regions(cx, 5)?, cx.attribute_or("spatial_scale", 1.0)?);
    cx.kernel_needs((scale > 0.0).into(), || "a `spatial_scale` that is not positive".into())?;
    let bins = crate::windows::window::setting(cx, "pooled_shape", 2, 1)?;
    cx.map(&sizes![&regions.shape[0], &x.shape[1], &bins[0], &bins[1]], |i| {
        let column = |column: usize| regions.at(&sizes![&i[0], column]).widened();
        // Halves round away from zero.
        let corner = |k: usize| ((column(k) * scale).abs() + 0.5).floor() * (column(k) * scale).unary(Unary::Sign);
        let (item_lookup, item) = i.bind(whole(&column(0)), &x.shape[0], LookupMode::Strict);
        let [rows, columns] = [0, 1].map(|axis| {
            let (first, extent) = (corner(2 - axis), &x.shape[axis + 2]);
            let step = (corner(4 - axis) - &first + 1.0).max(1.0) / number(&bins[axis], first.dtype);
            let edge = |bin: Size| number(bin, first.dtype) * &step;
            let [start, end] = [edge(i[axis + 2].clone()).floor(), edge(&i[axis + 2] + 1).ceil()]
                .map(|edge| (edge + &first).max(0.0).min(number(extent, first.dtype)));
            let (start_lookup, from) = i.bind(whole(&start), extent, LookupMode::Clamp);
            let (length_lookup, more) = i.bind(whole(&(&end - &start - 1.0)), &(extent - &from), LookupMode::Clamp);
            ([start_lookup, length_lookup], from, more + 1, start.less(end))
        });
        let greatest = i.fold_where(FoldOp::Max, &[rows.2, columns.2], true, |r| {
            (Cond::TRUE, x.at(&sizes![item, &i[1], rows.1 + &r[0], columns.1 + &r[1]]))
        });
        let greatest = rows.0.into_iter().chain(columns.0).rfold(greatest, |body, lookup| lookup.around(body));
        // The item must exist even where the region is empty.
        item_lookup.around(rows.3.and(columns.3).select(greatest, 0.0))
    })
}

fn deformable_convolution(cx: &mut Cx) -> Result<Tensor> {
    let (x, weights, bias, groups) =
        (cx.input(0)?, cx.input(1)?, cx.optional(3)?, cx.positive("offset_group", Some(1))?);
    floats_only(&x)?;
    require_image(cx, &x)?;
    let convolution = Convolution::new(cx, &x, &weights, bias.as_ref())?;
    let (rank, kernel, image) = (x.rank() - 2, &weights.shape[2..], &convolution.shape[2..]);
    cx.kernel_needs((rank == 2).into(), || format!("a deformable convolution along {rank} axes"))?;
    cx.kernel_counts_in_int32(
        &(Size::product(&x.shape[2..]) + &x.shape[rank + 1]),
        "an image's pixels and one more row",
    )?;
    cx.kernel_needs_filled(&weights.shape[..1], "a deformable convolution without filters")?;
    let (members, taps) = (cx.divide(&x.shape[1], &groups, "the number of channels")?, Size::product(kernel));
    let offsets = cx.shaped(2, &joined(&[&sizes![&x.shape[0], &groups * &taps * rank], image]), "`offset`")?;
    let mask = cx.optional_shaped(4, &joined(&[&sizes![&x.shape[0], groups * &taps], image]), "`mask`")?;

    // ONNX Runtime takes a point that is not finite to be outside the image. A range holds that 0 anyway.
    let skips_points = !cx.kernel_range(&offsets).is_finite() && !cx.is_analysis();
    let columns = cx.map(&joined(&[&x.shape[..2], kernel, image]), |i| {
        let (tap, position) = i[2..].split_at(rank);
        let row = i[1].div_floor(&members) * &taps + flat(tap, kernel);
        let read = |tensor: &Tensor, row: Size| tensor.at(&joined(&[&sizes![&i[0], row], position])).widened();
        let along = |axis: usize| {
            let source = convolution.slides[axis].source(&position[axis], &tap[axis]);
            number(source, x.dtype.widened()) + read(&offsets, &row * rank + axis)
        };
        let point: Vec<_> = (0..rank).map(along).collect();
        let sample = i.fold(FoldOp::Sum, &vec![Size::from(2); rank], |corner| {
            let (at, weight) = neighbour(&point, corner, 1, linear_weight);
            pixel_or_zero(i, &x, [&i[0], &i[1]], &at) * weight
        });
        let is_finite = |sample, at: &Expr| at.abs().less(f64::INFINITY).select(sample, 0.0);
        let sample = if skips_points { point.iter().fold(sample, is_finite) } else { sample };
        mask.iter().fold(sample, |sample, mask| sample * read(mask, row.clone())).cast(x.dtype)
    })?;
    cx.map(&convolution.shape, |i| {
        let sum = i.fold(FoldOp::Sum, &convolution.taps, |r| {
            columns.at(&joined(&[&sizes![&i[0], convolution.channel(&i[1], &r[0])], &r[1..], &i[2..]]))
                * weights.at(&inserted(r, 0, &i[1]))
        });
        with_bias(sum, bias.as_ref(), i)
    })
}
