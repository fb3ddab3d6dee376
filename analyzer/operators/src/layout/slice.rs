//! Operators that cut, join and pad along axes.

use crate::parts::build::piecewise;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Slice" 1 => slice,
    "Concat" 1 => |cx| {
        let axis = if cx.opset < 4 { cx.attribute_or("axis", 1)? } else { cx.required("axis")? };
        concat(cx, &cx.inputs()?, axis_of(axis, cx.input(0)?.rank())?)
    },
    "Split" 1 => split,
    "Pad" 1 => pad,
    "CenterCropPad" 18 => center_crop_pad,
];

fn slice(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 1, "the input")?;
    let (starts, ends) = (cx.required_list("starts", 10, 1)?, cx.required_list("ends", 10, 2)?);
    let axes = axes_of(&cx.moved_axes(10, 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), x.rank())?;
    let steps = cx.list(4)?.unwrap_or_else(|| vec![Size::ONE; starts.len()]);
    let lengths = [starts.len(), ends.len(), axes.len(), steps.len()];
    ensure(lengths == [starts.len(); 4], || format!("starts, ends, axes and steps have lengths {lengths:?}"))?;

    let (mut shape, mut strides) = (x.shape.to_vec(), vec![(Size::ZERO, Size::ONE); x.rank()]);
    for (k, axis) in axes.into_iter().enumerate() {
        let (dim, step) = (&x.shape[axis], &steps[k]);
        cx.require(step.differs(0), || format!("the step along axis {axis} is {step}, and must not be 0"))?;
        let (first, length) = if cx.holds(step.above(0))? {
            let (first, end) = (clamped(cx, &starts[k], dim, 0, dim), clamped(cx, &ends[k], dim, 0, dim));
            if !is_far(&ends[k]) && !cx.proves(&ends[k].at_most(dim)) {
                cx.remark(Remark::Clamped { asked: ends[k].clone(), limit: dim.clone() });
            }
            (first.clone(), (end - first).div_ceil(step))
        } else {
            let last = dim - 1;
            let first = clamped(cx, &starts[k], dim, 0, &last);
            // ONNX Runtime reads the greatest integer as "to the end" in either direction.
            let is_open = cx.settle(ends[k].equals(i32::MAX) | ends[k].equals(i64::MAX));
            let end = is_open.select(&Size::from(-1), &clamped(cx, &ends[k], dim, -1, &last));
            (first.clone(), (first - end).div_ceil(-step))
        };
        shape[axis] = cx.simplify(&cx.greatest(&length, 0));
        strides[axis] = (first, if shape[axis] == Size::ONE { Size::ONE } else { step.clone() });
    }
    cx.map(&shape, |i| x.at(&i.iter().zip(&strides).map(|(i, (first, step))| first + step * i).collect::<Vec<_>>()))
}

/// Whether exporters write the position to mean "beyond any size".
fn is_far(position: &Size) -> bool {
    position.as_constant().is_some_and(|value| value.abs() >= 1 << 62 || value == i32::MAX.into())
}

/// A position that may count from the end, brought into `low..=high`.
fn clamped(cx: &Cx, position: &Size, dim: &Size, low: i32, high: &Size) -> Size {
    match position.as_constant() {
        Some(1..) if is_far(position) => high.clone(),
        Some(_) if is_far(position) => cx.least(high, low),
        _ => cx.least(&cx.greatest(&cx.wrapped(position, dim), low), high),
    }
}

/// Joins at least one tensor along an axis of the first.
pub fn concat(cx: &mut Cx, parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let first = &parts[0];
    let (mut shape, mut ends) = (first.shape.to_vec(), vec![Size::ZERO]);
    let mut filled = Vec::new();
    for part in parts {
        let message = || format!("shapes {:?} and {:?} cannot be joined along axis {axis}", first.shape, part.shape);
        ensure(part.rank() == first.rank(), || format!("{}: their ranks differ", message()))?;
        ensure(part.dtype == first.dtype, || format!("{} cannot be joined with {}", first.dtype, part.dtype))?;
        for other in (0..first.rank()).filter(|other| *other != axis) {
            let (a, b) = (&first.shape[other], &part.shape[other]);
            // ONNX Runtime does not compare the shape of an empty part.
            if a != b {
                let tolerated = is_empty(first) | is_empty(part);
                cx.standard_needs(Rule::Shape, a.equals(b), tolerated, || {
                    format!("{}: axis {other} has sizes {a} and {b}", message())
                })?;
            }
            if b.parts() < shape[other].parts() {
                shape[other] = b.clone();
            }
        }
        if part.shape[axis] != Size::ZERO {
            ends.push(&ends[filled.len()] + &part.shape[axis]);
            filled.push(part);
        }
    }
    if filled.len() <= 1 {
        return Ok(filled.pop().unwrap_or(first).clone());
    }
    shape[axis] = cx.simplify(&ends[filled.len()]);
    cx.map(&shape, |i| {
        let pieces = filled.iter().zip(&ends).map(|(part, start)| part.at(&i.with(axis, &(&i[axis] - start))));
        piecewise(&i[axis], &ends[1..], &pieces.collect::<Vec<_>>())
    })
}

fn split(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let x = cx.input(0)?;
    let (axis, count) = (cx.axis(0, x.rank())?, cx.node.outputs.len());
    cx.kernel_needs((0..count).all(|part| cx.wants(part)).into(), || "a part without a name".into())?;
    ensure(count > 0, || "there must be an output".into())?;
    let dim = &x.shape[axis];
    let lengths = cx.moved_list("split", 13, 1)?;
    cx.loader_needs(!lengths.as_ref().is_some_and(Vec::is_empty), || "an empty `split`: leave it out".into())?;
    let lengths = match (lengths.filter(|lengths| !lengths.is_empty()), cx.attribute("num_outputs")?) {
        (Some(_), Some(_)) => return invalid("only one of `split` and `num_outputs` may be given"),
        (Some(lengths), None) => lengths,
        (None, Some::<i64>(parts)) => {
            ensure(parts == count as i64, || format!("`num_outputs` is {parts}, but there are {count} outputs"))?;
            let length = cx.simplify(&dim.div_ceil(count));
            let last = dim - &length * (count - 1);
            cx.require(last.at_least(0), || format!("a size of {dim} runs out before the last of {count} parts"))?;
            inserted(&vec![length; count - 1], count - 1, &last)
        }
        (None, None) if cx.opset >= 18 => return invalid("one of `split` and `num_outputs` must be given"),
        (None, None) => vec![cx.divide(dim, &count.into(), &format!("the size of axis {axis}"))?; count],
    };
    ensure(lengths.len() == count, || format!("there are {} lengths for {count} outputs", lengths.len()))?;
    cut(cx, &x, axis, &lengths)
}

/// Consecutive stretches that cover an axis.
pub fn cut(cx: &mut Cx, x: &Tensor, axis: usize, lengths: &[Size]) -> Result<Vec<Tensor>> {
    let (dim, total) = (&x.shape[axis], lengths.iter().fold(Size::ZERO, |total, length| total + length));
    let covers = Cond::all(lengths.iter().map(|length| length.at_least(0))) & total.equals(dim);
    cx.require(covers, || format!("axis {axis} has size {dim}, which cannot be split into {lengths:?}"))?;
    let mut end = Size::ZERO;
    let part = |length| {
        end = &end + length;
        cx.narrow(x, axis, &(&end - length), length)
    };
    lengths.iter().map(part).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

fn pad(cx: &mut Cx) -> Result<Tensor> {
    use Padding::*;
    let x = cx.input(0)?;
    let mode = cx.choice("mode", &[("constant", Constant), ("reflect", Reflect), ("edge", Edge), ("wrap", Wrap)])?;
    // ONNX Runtime's kernel takes a matrix of one row too.
    let (name, is_matrix) =
        (if cx.opset < 2 { "paddings" } else { "pads" }, cx.optional(1)?.is_some_and(|pads| pads.rank() == 2));
    let pads = cx.unchecked_if(is_matrix.into(), |cx| cx.required_list(name, 11, 1))?;
    let value = cx.optional_single(2, "the padding value")?;
    let value = value.map_or_else(|| cx.fill_value("value", x.dtype), Ok)?;
    let axes = axes_of(&cx.moved_axes(11, 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect()), x.rank())?;
    let is_narrow = cx.optional(3)?.is_some_and(|axes| axes.dtype == DType::I32 && cx.is_fixed(&axes));
    cx.loader_needs(!is_narrow, || "constant `axes` of int32: make them int64".into())?;
    ensure(pads.len() == 2 * axes.len(), || format!("there are {} pads for {} axes", pads.len(), axes.len()))?;
    let mut margins = vec![(Size::ZERO, Size::ZERO); x.rank()];
    for (k, axis) in axes.iter().enumerate() {
        margins[*axis] = (pads[k].clone(), pads[k + axes.len()].clone());
    }
    cx.kernel_needs((x.rank() > 0).into(), || "padding a scalar".into())?;
    if mode == Wrap {
        cx.kernel_needs_filled(&x.shape, "wrapping an empty tensor")?;
    }
    if mode == Constant { pad_with(cx, &x, &margins, value) } else { pad_from_input(cx, &x, &margins, mode) }
}

fn padded_shape(cx: &mut Cx, x: &Tensor, margins: &[(Size, Size)]) -> Result<Vec<Size>> {
    let shape = x.shape.iter().zip(margins).map(|(dim, (before, after))| cx.simplify(&(dim + before + after)));
    let shape: Vec<_> = shape.collect();
    cx.require_extents(&shape).map(|()| shape)
}

/// Adds a margin before and after each axis. A negative one crops.
pub fn pad_with(cx: &mut Cx, x: &Tensor, margins: &[(Size, Size)], value: Expr) -> Result<Tensor> {
    let shape = padded_shape(cx, x, margins)?;
    let crops = |margin: &Size| Cond::from(cx.proves(&margin.at_most(0)));
    let crops: Vec<_> = margins.iter().map(|(before, after)| (crops(before), crops(after))).collect();
    cx.map(&shape, |i| {
        let at: Vec<_> = i.iter().zip(margins).map(|(i, (before, _))| i - before).collect();
        let inside = at.iter().zip(&*x.shape).zip(crops);
        let inside = inside.map(|((at, dim), (before, after))| (before | at.at_least(0)) & (after | at.below(dim)));
        Expr::guard(Cond::all(inside), x.at(&at), value)
    })
}

fn pad_from_input(cx: &mut Cx, x: &Tensor, margins: &[(Size, Size)], mode: Padding) -> Result<Tensor> {
    let shape = padded_shape(cx, x, margins)?;
    // Cropping comes first: each axis has its first kept index, their number, and what is added before them.
    let mut kept = Vec::new();
    for (axis, (dim, (before, after))) in x.shape.iter().zip(margins).enumerate() {
        let added = (cx.greatest(before, 0), cx.greatest(after, 0));
        let (first, length) = (&added.0 - before, dim + before + after - &added.0 - &added.1);
        let widest = cx.greatest(&added.0, &added.1);
        let needed = if mode == Padding::Reflect { &widest + 1 } else { Size::ONE };
        let stays_empty = !filled(&removed(&x.shape, axis)) | dim.equals(0) & shape[axis].equals(0);
        cx.standard_needs(
            Rule::Shape,
            (widest.equals(0) & dim.equals(0)) | length.at_least(&needed),
            stays_empty,
            || format!("axis {axis} has {length} elements, but padding it by {widest} in this mode takes {needed}"),
        )?;
        kept.push((first, length, added.0, widest == Size::ZERO));
    }
    let source = |(i, (first, length, before, unpadded)): (&Size, &(Size, Size, Size, bool))| {
        let (at, last) = (i - before, length - 1);
        first
            + match mode {
                _ if *unpadded => at,
                Padding::Reflect => at.maximum(-&at).minimum(last * 2 - &at),
                Padding::Wrap => at.rem_floor(length.maximum(1)),
                _ => at.maximum(0).minimum(last),
            }
    };
    cx.map(&shape, |i| x.at(&i.iter().zip(&kept).map(source).collect::<Vec<_>>()))
}

fn center_crop_pad(cx: &mut Cx) -> Result<Tensor> {
    let (x, is_scalar) = (cx.input(0)?, cx.input(1)?.rank() == 0);
    let target = cx.unchecked_if(is_scalar.into(), |cx| cx.required_list("shape", 0, 1))?;
    let axes = cx.attribute("axes")?.map_or(Ok((0..x.rank()).collect()), |axes| axes_of(axes, x.rank()))?;
    ensure(axes.len() == target.len(), || format!("there are {} sizes for {} axes", target.len(), axes.len()))?;
    let mut margins = vec![(Size::ZERO, Size::ZERO); x.rank()];
    for (axis, size) in axes.into_iter().zip(target) {
        let growth = size - &x.shape[axis];
        let before = cx.greatest(&growth, 0).div_floor(2) - cx.greatest(&-&growth, 0).div_floor(2);
        margins[axis] = (before.clone(), growth - before);
    }
    pad_with(cx, &x, &margins, Expr::number(x.dtype, 0.0))
}
