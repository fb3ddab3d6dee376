//! Operators that search or sort, which no stage expresses. Each is computed where its operands are known,
//! and otherwise described by bounds.

use std::cmp::Ordering;

use super::gather::gather;
use crate::parts::build::pick;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "NonZero" 9 => |cx| non_zero(cx, &cx.input(0)?),
    "Compress" 9 => compress,
    "TopK" 1 => top_k,
];

/// A constant of `int64`.
pub fn positions(cx: &mut Cx, shape: Vec<usize>, position: impl Fn(usize) -> usize) -> Result<Tensor> {
    cx.constant(Array::from_fn(DType::I64, shape, |k| Scalar::Int(position(k) as i128)))
}

/// A total order, with NaN above every number.
pub fn compare(a: Scalar, b: Scalar) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan()))
}

fn non_zero(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    // As in ONNX Runtime, a scalar counts as a vector.
    let rows = x.rank().max(1);
    if let Some(array) = cx.known(x) {
        let found: Vec<_> = (0..array.len()).filter(|k| array.get(*k).to_f64() != 0.0).collect();
        let shape = if x.rank() == 0 { &[1] } else { array.shape() };
        return positions(cx, vec![rows, found.len()], |k| {
            let axis = k / found.len();
            found[k % found.len()] / shape[axis + 1..].iter().product::<usize>() % shape[axis]
        });
    }
    let count = cx.data_size("nonzero", &[x], Size::ZERO, Some(x.count()));
    let lasts: Vec<_> = (0..rows)
        .map(|axis| Expr::size(x.shape.get(axis).map_or(Size::ZERO, |dim| cx.greatest(&(dim - 1), 0))))
        .collect();
    let found = cx.between(&sizes![rows, count], |i| (Expr::size(0), pick(&i[0], &lasts)))?;
    cx.machine.distinct(&found, 1, Some(0));
    cx.machine.positions_in(&found, x);
    Ok(found)
}

fn compress(cx: &mut Cx) -> Result<Tensor> {
    let (x, condition) = (cx.input(0)?, cx.input(1)?);
    cx.loader_needs(x.rank() > 0, || "a scalar to compress".into())?;
    let [length] = cx.unchecked_if(Cond::TRUE, |_| dims(&condition, "the condition"))?;
    ensure(condition.dtype == DType::Bool, || format!("the condition must be bool, not {}", condition.dtype))?;
    let (x, axis) = match cx.attribute("axis")? {
        Some(axis) => (x.clone(), axis_of(axis, x.rank())?),
        None => (cx.reshape(&x, &[x.count()])?, 0),
    };
    let condition = cx.narrow(&condition, 0, &Size::ZERO, &cx.least(&length, &x.shape[axis]))?;
    let found = non_zero(cx, &condition)?;
    let found = cx.reshape(&found, &found.shape[1..])?;
    gather(cx, &x, &found, axis, LookupMode::Clamp)
}

fn top_k(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let x = cx.input(0)?;
    let (axis, largest) = (cx.axis(-1, x.rank())?, cx.flag("largest", true)?);
    let k = if cx.opset < 10 {
        let k: i64 = cx.required("k")?;
        cx.kernel_needs((k != 0).into(), || "a `k` of 0".into())?;
        k.into()
    } else {
        cx.shaped(1, &sizes![1], "k")?;
        cx.size_input(1, "k")?
    };
    let dim = &x.shape[axis];
    cx.machine.require(Rule::Index, k.at_least(0) & k.at_most(dim), &|| {
        format!("k is {k}, but axis {axis} of shape {:?} has {dim} elements", x.shape)
    })?;
    let shape = replaced(&x.shape, axis, &k);
    let indices = match k.as_usize().and_then(|k| Some((k, cx.known(&x)?))) {
        Some((k, array)) => best_positions(cx, &array, axis, k, largest)?,
        None => {
            cx.observe(&[&x]);
            let indices = cx.indices_below(&shape, dim)?;
            cx.machine.ranks(&indices, &x, axis, largest);
            indices
        }
    };
    let mut values =
        cx.map(&shape, |i| i.lookup(indices.at(i), dim, LookupMode::Clamp, |at| x.at(&i.with(axis, at))))?;
    if largest && x.dtype.is_float() && cx.flag("sorted", true)? {
        // The first is the row's maximum, which keeps a sum of the best probabilities above zero.
        values = cx.bounded(&values, |i| {
            let greatest = i.fold_where(FoldOp::Max, &sizes![dim], true, |r| (Cond::TRUE, x.at(&i.with(axis, &r[0]))));
            (Expr::guard(i[axis].equals(0), greatest.clone(), f64::NEG_INFINITY), greatest.like(f64::INFINITY))
        })?;
    }
    Ok(vec![values, indices])
}

fn best_positions(cx: &mut Cx, array: &Array, axis: usize, k: usize, largest: bool) -> Result<Tensor> {
    let mut shape = array.shape().to_vec();
    let length = std::mem::replace(&mut shape[axis], k);
    let (inner, rows) = (Array::count(&shape[axis + 1..]).unwrap_or(0), array.len().checked_div(length).unwrap_or(0));
    let mut best = vec![0; rows * k];
    for (outer, offset) in (0..rows).map(|row| (row / inner, row % inner)) {
        let mut row: Vec<_> = (0..length).map(|at| (at, array.get((outer * length + at) * inner + offset))).collect();
        row.sort_by(|(_, a), (_, b)| if largest { compare(*b, *a) } else { compare(*a, *b) });
        for (rank, (at, _)) in row[..k].iter().enumerate() {
            best[(outer * k + rank) * inner + offset] = *at;
        }
    }
    positions(cx, shape, |at| best[at])
}
