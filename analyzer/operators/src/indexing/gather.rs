//! Operators that take their indices from data.

use tensorproof_ir::stage::Lookup;

use crate::parts::build::Writes;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Gather" 1 => |cx| gather(cx, &cx.input(0)?, &cx.input(1)?, cx.axis(0, cx.input(0)?.rank())?, LookupMode::FromEnd),
    "GatherElements" 11 => gather_elements,
    "GatherND" 11 => gather_nd,
    "Scatter" 9 => scatter_elements,
    "ScatterElements" 11 => scatter_elements,
    "ScatterND" 11 => scatter_nd,
    "TensorScatter" 24 => tensor_scatter,
    "ReverseSequence" 10 => reverse_sequence,
];

pub fn gather(cx: &mut Cx, data: &Tensor, indices: &Tensor, axis: usize, mode: LookupMode) -> Result<Tensor> {
    let end = axis + indices.rank();
    look_up_if_idle(cx, &removed(&data.shape, axis), &indices.shape, |i| {
        vec![i.bind(indices.at(&i[..indices.rank()]), &data.shape[axis], mode).0]
    })?;
    cx.map(&joined(&[&data.shape[..axis], &indices.shape, &data.shape[axis + 1..]]), |i| {
        i.lookup(indices.at(&i[axis..end]), &data.shape[axis], mode, |at| {
            data.at(&joined(&[&i[..axis], &sizes![at], &i[end..]]))
        })
    })
}

/// An index must be in range even where the slice that it chooses is empty, and so no element looks it up.
pub fn look_up_if_idle(
    cx: &mut Cx,
    slice: &[Size],
    indices: &[Size],
    lookups: impl FnOnce(&Index) -> Vec<Lookup>,
) -> Result<()> {
    let is_idle = cx.settle(Cond::any(slice.iter().map(|dim| dim.equals(0))));
    if is_idle != Cond::FALSE {
        let shape = inserted(indices, indices.len(), &is_idle.indicator());
        cx.map(&shape, |i| lookups(i).into_iter().rfold(Expr::size(0), |body, lookup| lookup.around(body)))?;
    }
    Ok(())
}

/// The data, the indices and the axis of an operator that has one index for each element.
fn elements(cx: &mut Cx) -> Result<(Tensor, Tensor, usize)> {
    let (data, indices) = (cx.input(0)?, cx.input(1)?);
    let axis = cx.axis(0, data.rank())?;
    let message = || format!("indices of shape {:?} do not fit data of shape {:?}", indices.shape, data.shape);
    ensure(data.rank() == indices.rank(), message)?;
    let others = (0..data.rank()).filter(|other| *other != axis);
    cx.require(Cond::all(others.map(|other| indices.shape[other].at_most(&data.shape[other]))), message)?;
    Ok((data, indices, axis))
}

fn gather_elements(cx: &mut Cx) -> Result<Tensor> {
    let (data, indices, axis) = elements(cx)?;
    cx.map(&indices.shape, |i| {
        i.lookup(indices.at(i), &data.shape[axis], LookupMode::FromEnd, |at| data.at(&i.with(axis, at)))
    })
}

/// Writes each update where `place` says, under the `reduction` attribute.
fn scatter(
    cx: &mut Cx,
    data: &Tensor,
    updates: &Tensor,
    place: impl Fn(&Index) -> (Vec<Lookup>, Vec<Size>),
) -> Result<Tensor> {
    let write = |cx: &mut Cx, base: &Tensor, order: Writes, value: &dyn Fn(Expr) -> Expr| {
        cx.scatter(base, &updates.shape, order, |i| {
            let (lookups, at) = place(i);
            (lookups, at, value(updates.at(i)))
        })
    };
    let (add, multiply) =
        if data.dtype == DType::Bool { (Binary::Or, Binary::And) } else { (Binary::Add, Binary::Mul) };
    let [add, multiply, max, min] = [add, multiply, Binary::Max, Binary::Min].map(Writes::Combined);
    let has_kernel = match (data.dtype, cx.attribute_or("reduction", "none")?) {
        (_, "none") | (DType::Bool, "add" | "mul") => true,
        (DType::F16, "max" | "min") => cx.node.op_type != "ScatterND",
        (dtype, _) => !matches!(dtype, DType::Bool | DType::F16 | DType::BF16),
    };
    cx.kernel_needs(Cond::from(has_kernel) | updates.count().equals(0), || {
        format!("this `reduction` of {}", data.dtype)
    })?;
    if cx.opset < 29 || cx.attribute("reduction")? != Some("mean") {
        let orders = [("none", Writes::Unordered), ("add", add), ("mul", multiply), ("max", max), ("min", min)];
        return write(cx, data, cx.choice("reduction", &orders)?, &|update| update);
    }
    // The element that was there counts as one term of the mean.
    let wide = if data.dtype.is_float() {
        DType::F64
    } else if data.dtype == DType::U64 {
        DType::U64
    } else {
        DType::I64
    };
    let (first, ones) = (cx.cast(data, wide)?, cx.fill(&data.shape, wide, 1.0)?);
    let sums = write(cx, &first, add, &|update| update.cast(wide))?;
    let counts = write(cx, &ones, add, &|_| Expr::number(wide, 1.0))?;
    cx.zip([&sums, &counts], |[sum, count]| {
        let floored = if wide.is_float() { sum } else { &sum - sum.binary(Binary::Mod, &count) };
        (floored / count).convert(data.dtype, CastMode::Saturate)
    })
}

fn scatter_elements(cx: &mut Cx) -> Result<Tensor> {
    let (data, indices, axis) = elements(cx)?;
    let updates = cx.shaped(2, &indices.shape, "the tensor of updates")?;
    scatter(cx, &data, &updates, |i| {
        let (lookup, at) = i.bind(indices.at(i), &data.shape[axis], LookupMode::FromEnd);
        (vec![lookup], i.with(axis, &at))
    })
}

/// Splits the data's axes after the batch into those that an index tuple covers and the rest.
fn tuple_axes<'d>(cx: &Cx, data: &'d Tensor, indices: &Tensor, batch: usize) -> Result<(&'d [Size], &'d [Size])> {
    min_rank(data, batch + 1, "the data")?;
    min_rank(indices, batch + 1, "the tensor of indices")?;
    let length: usize = cx.fixed(&indices.shape[indices.rank() - 1], "the length of an index tuple")?;
    let axes = data.shape[batch..].split_at_checked(length);
    axes.map_or_else(|| invalid(format!("tuples of {length} indices are too long for shape {:?}", data.shape)), Ok)
}

fn bind_tuple(i: &Index, indices: &Tensor, extents: &[Size]) -> (Vec<Lookup>, Vec<Size>) {
    let last = indices.rank() - 1;
    let bind = |(k, extent): (usize, _)| {
        i.bind(indices.at(&inserted(&i[..last], last, &k.into())), extent, LookupMode::FromEnd)
    };
    extents.iter().enumerate().map(bind).unzip()
}

pub fn gather_nd(cx: &mut Cx) -> Result<Tensor> {
    let (data, indices) = (cx.input(0)?, cx.input(1)?);
    let batch = Size::from(cx.attribute_or("batch_dims", 0i64)?);
    cx.standard_needs(Rule::Shape, batch.at_least(0), is_empty(&data), || format!("`batch_dims` cannot be {batch}"))?;
    let batch: usize = cx.fixed(&batch, "`batch_dims`")?;
    let ((indexed, rest), last) = (tuple_axes(cx, &data, &indices, batch)?, indices.rank() - 1);
    // ONNX Runtime asks only that the tuples can be shared out among the data's batches.
    let agree = Cond::all(data.shape[..batch].iter().zip(&*indices.shape).map(|(a, b)| a.equals(b)));
    cx.standard_needs(Rule::Shape, agree, Cond::TRUE, || {
        format!(
            "the data have shape {:?} and the indices {:?}, but the first {batch} axes must agree",
            data.shape, indices.shape
        )
    })?;
    cx.map(&joined(&[&indices.shape[..last], rest]), |i| {
        let (lookups, at) = bind_tuple(i, &indices, indexed);
        lookups.into_iter().rfold(data.at(&joined(&[&i[..batch], &at, &i[last..]])), |body, lookup| lookup.around(body))
    })
}

fn scatter_nd(cx: &mut Cx) -> Result<Tensor> {
    let (data, indices) = (cx.input(0)?, cx.input(1)?);
    let ((indexed, rest), last) = (tuple_axes(cx, &data, &indices, 0)?, indices.rank() - 1);
    let extents = joined(&[&indices.shape[..last], rest]);
    let updates = cx.shaped(2, &extents, "the tensor of updates")?;
    look_up_if_idle(cx, rest, &indices.shape[..last], |i| bind_tuple(i, &indices, indexed).0)?;
    scatter(cx, &data, &updates, |i| {
        let (lookups, at) = bind_tuple(i, &indices, indexed);
        (lookups, joined(&[&at, &i[last..]]))
    })
}

fn tensor_scatter(cx: &mut Cx) -> Result<Tensor> {
    let (cache, update) = (cx.input(0)?, cx.input(1)?);
    let (axis, circular) = (cx.axis(-2, cache.rank())?, cx.choice("mode", &[("linear", false), ("circular", true)])?);
    ensure(axis > 0, || "the axis must not be the batch's".into())?;
    min_rank(&update, cache.rank(), "the update")?;
    let (length, capacity) = (&update.shape[axis], &cache.shape[axis]);
    cx.require_shape(&update, &replaced(&cache.shape, axis, length), "the update")?;
    cx.require(length.at_most(capacity), || format!("an update of {length} does not fit a cache of {capacity}"))?;
    let starts = cx.optional_shaped(2, &cache.shape[..1], "`write_indices`")?;
    if let Some(starts) = starts.as_ref().filter(|_| cx.on_onnxruntime()) {
        // ONNX Runtime checks each start, even in a ring, and where nothing is written.
        let room = capacity - length + 1;
        if circular && cx.kernel_range(starts).low() < 0.0 {
            let is_natural = cx.nowhere(starts, |start| start.less(0.0))?;
            cx.kernel_needs(is_natural | capacity.equals(0), || "a negative index in a circular cache".into())?;
        } else if !circular {
            look_up_if_idle(cx, &update.shape[1..], &starts.shape, |i| {
                vec![i.bind(starts.at(&i[..1]), &room, LookupMode::Strict).0]
            })?;
        }
    }
    cx.scatter(&cache, &update.shape, Writes::Ordered, |i| {
        let Some(starts) = starts else { return (Vec::new(), i.to_vec(), update.at(i)) };
        let position = starts.at(&i[..1]) + Expr::size(&i[axis]);
        let position = if circular { position.binary(Binary::Mod, Expr::size(capacity.maximum(1))) } else { position };
        let (lookup, at) = i.bind(position, capacity, LookupMode::Strict);
        (vec![lookup], i.with(axis, &at), update.at(i))
    })
}

fn reverse_sequence(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 2, "the input")?;
    let (batch, time) = (cx.attribute_or("batch_axis", 1i64)?, cx.attribute_or("time_axis", 0i64)?);
    let (batch, time) = cx.unchecked_if((batch.min(time) < 0).into(), |_| match (batch, time) {
        (0, 1) => Ok((0, 1)),
        (1, 0) => Ok((1, 0)),
        _ => invalid(format!("the batch and time axes must be 0 and 1, not {batch} and {time}")),
    })?;
    let lengths = cx.shaped(1, &x.shape[batch..=batch], "`sequence_lens`")?;
    let possible = &x.shape[time] + 1;
    look_up_if_idle(cx, &removed(&x.shape, batch), &lengths.shape, |i| {
        vec![i.bind(lengths.at(&i[..1]), &possible, LookupMode::Strict).0]
    })?;
    cx.map(&x.shape, |i| {
        i.lookup(lengths.at(&i[batch..=batch]), &possible, LookupMode::Strict, |length| {
            Expr::guard(i[time].below(length), x.at(&i.with(time, &(length - 1 - &i[time]))), x.at(i))
        })
    })
}
