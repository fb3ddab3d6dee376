//! Folds over whole axes, and over their prefixes.

use crate::onnxruntime::differences::WHOLE_IN_FLOAT64;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "ReduceSum" 1 => |cx| reduce(cx, 13, |cx, x, over| total(cx, x, over, FoldOp::Sum, |x| x)),
    "ReduceMean" 1 => |cx| reduce(cx, 18, mean),
    "ReduceProd" 1 => |cx| reduce(cx, 18, |cx, x, over| total(cx, x, over, FoldOp::Product, |x| x)),
    "ReduceMax" 1 => |cx| reduce(cx, 18, |cx, x, over| over.fold(cx, x, FoldOp::Max, |x| x)),
    "ReduceMin" 1 => |cx| reduce(cx, 18, |cx, x, over| over.fold(cx, x, FoldOp::Min, |x| x)),
    "ReduceL1" 1 => |cx| reduce(cx, 18, |cx, x, over| total(cx, x, over, FoldOp::Sum, |x| x.abs())),
    "ReduceSumSquare" 1 => |cx| reduce(cx, 18, |cx, x, over| total(cx, x, over, FoldOp::Sum, |x| &x * &x)),
    "ReduceL2" 1 => |cx| reduce(cx, 18, |cx, x, over| norm(cx, x, over, 2.0)),
    "ReduceLogSum" 1 => |cx| reduce(cx, 18, log_sum),
    "ReduceLogSumExp" 1 => |cx| reduce(cx, 18, log_sum_exp),
    "ArgMax" 1 => |cx| position(cx, |last| FoldOp::ArgMax { last }),
    "ArgMin" 1 => |cx| position(cx, |last| FoldOp::ArgMin { last }),
    "Hardmax" 1 => |cx| crate::normalisation::normalise::along_rows(cx, hardmax),
    "GlobalAveragePool" 1 => |cx| global(cx, mean),
    "GlobalMaxPool" 1 => global_maximum,
    "GlobalLpPool" 1 => |cx| exponent(cx).and_then(|p| global(cx, |cx, x, over| norm(cx, x, over, p))),
    "CumSum" 11 => |cx| cumulative(cx, FoldOp::Sum),
    "CumProd" 26 => |cx| cumulative(cx, FoldOp::Product),
    "LogCumSumExp" 29 => cumulative_log_sum_exp,
];

/// The axes of a fold, and what becomes of them.
#[derive(Clone, Copy)]
pub struct Over<'a>(pub &'a [usize], pub Kept);

#[derive(Clone, Copy, PartialEq)]
pub enum Kept {
    No,
    AsOne,
    /// As 1, but as 0 if empty: for a statistic that is only read beside the elements that it came from.
    IfFilled,
}

impl Over<'_> {
    pub fn fold(self, cx: &mut Cx, x: &Tensor, op: FoldOp, term: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
        self.fold_at(cx, &x.shape, op, |at| term(x.at(at)))
    }

    /// Folds an expression of the positions of a shape.
    pub fn fold_at(
        self,
        cx: &mut Cx,
        shape: &[Size],
        op: FoldOp,
        term: impl FnOnce(&[Size]) -> Expr,
    ) -> Result<Tensor> {
        let Self(axes, kept) = self;
        let (folded, free): (Vec<_>, Vec<_>) = (0..shape.len()).partition(|axis| axes.contains(axis));
        let extents: Vec<_> = folded.iter().map(|axis| shape[*axis].clone()).collect();
        let inhabited = kept == Kept::IfFilled || cx.proves(&Cond::all(extents.iter().map(|dim| dim.at_least(1))));
        let result = shape.iter().enumerate().filter_map(|(axis, dim)| match kept {
            _ if free.contains(&axis) => Some(dim.clone()),
            Kept::No => None,
            Kept::AsOne => Some(Size::ONE),
            Kept::IfFilled => Some(cx.least(dim, 1)),
        });
        cx.map(&result.collect::<Vec<_>>(), |i| {
            let at = |r: &[Size]| {
                let mut at = i.to_vec();
                for (axis, r) in folded.iter().zip(r) {
                    at = if kept == Kept::No { inserted(&at, *axis, r) } else { replaced(&at, *axis, r) };
                }
                at
            };
            if folded.is_empty() {
                term(i)
            } else {
                i.fold_where(op, &extents, inhabited, |r| (Cond::TRUE, term(&at(r))))
            }
        })
    }

    /// The position in a result with kept axes that belongs to a position of the operand.
    pub fn row(self, at: &[Size]) -> Vec<Size> {
        at.iter().enumerate().map(|(axis, i)| if self.0.contains(&axis) { Size::ZERO } else { i.clone() }).collect()
    }
}

fn kept(cx: &Cx) -> Result<Kept> {
    Ok(if cx.flag("keepdims", true)? { Kept::AsOne } else { Kept::No })
}

fn reduce(cx: &mut Cx, moved: i64, f: impl FnOnce(&mut Cx, &Tensor, Over) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axes) = (cx.input(0)?, cx.moved_axes(moved, 1)?.unwrap_or_default());
    let axes: Vec<_> = if axes.is_empty() && !cx.flag("noop_with_empty_axes", false)? {
        (0..x.rank()).collect()
    } else {
        axes.iter().map(|axis| axis_of(*axis, x.rank())).collect::<Result<_>>()?
    };
    if x.dtype == DType::Bool {
        let has_terms = Cond::all(axes.iter().map(|axis| x.shape[*axis].at_least(1)));
        cx.kernel_needs(has_terms | has_no_results(&x, &axes), || "reducing no elements of `bool`".into())?;
    }
    f(cx, &x, Over(&axes, kept(cx)?))
}

fn global(cx: &mut Cx, f: impl FnOnce(&mut Cx, &Tensor, Over) -> Result<Tensor>) -> Result<Tensor> {
    let x = cx.input(0)?;
    crate::windows::pool::require_image(cx, &x)?;
    crate::windows::pool::require_pooled_rank(cx, &x)?;
    f(cx, &x, Over(&(2..x.rank()).collect::<Vec<_>>(), Kept::AsOne))
}

fn global_maximum(cx: &mut Cx) -> Result<Tensor> {
    let greatest = global(cx, |cx, x, over| over.fold(cx, x, FoldOp::Max, |x| x))?;
    crate::windows::pool::or_lowest(cx, greatest)
}

fn has_no_results(x: &Tensor, axes: &[usize]) -> Cond {
    Cond::any((0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis].equals(0)))
}

/// A sum, mean or product. ONNX Runtime carries one of integers in `float64`.
fn total(cx: &mut Cx, x: &Tensor, over: Over, op: FoldOp, term: fn(Expr) -> Expr) -> Result<Tensor> {
    let exact = over.fold(cx, x, op, term)?;
    if x.dtype != DType::I64 || cx.holds_sizes(&exact) {
        return Ok(exact);
    }
    let terms = cx.bounds(&Size::product(over.0.iter().map(|axis| &x.shape[*axis]))).high();
    let terms = terms.map_or(f64::INFINITY, |most| most as f64);
    let largest = cx.kernel_range(x).magnitude();
    // A sum may cancel on the way. One of terms up to 1 is exact, since at most 2^53 `int64` fit in the address space.
    let partial = if op == FoldOp::Product { 0.0 } else { largest * terms };
    if largest <= 1.0 || partial.max(cx.kernel_range(&exact).magnitude()) < WHOLE_IN_FLOAT64 {
        return Ok(exact);
    }
    let real = over.fold(cx, x, op, |x| term(x.cast(DType::F64)))?;
    cx.or_kernel(&exact, |i| real.at(i).convert(DType::I64, CastMode::Saturate))
}

/// The standard leaves the mean of nothing open, and ONNX Runtime gives 0.
fn mean(cx: &mut Cx, x: &Tensor, over: Over) -> Result<Tensor> {
    let has_terms = Cond::all(over.0.iter().map(|axis| x.shape[*axis].at_least(1)));
    let is_defined = has_terms.clone() | has_no_results(x, over.0);
    if !x.dtype.is_float() {
        cx.standard_needs(Rule::DivZero, is_defined, Cond::TRUE, || {
            format!("a mean of integers of shape {:?} has no terms", x.shape)
        })?;
        return total(cx, x, over, FoldOp::Mean, |x| x);
    }
    let mean = over.fold(cx, x, FoldOp::Mean, |x| x)?;
    if cx.proves(&is_defined) { Ok(mean) } else { cx.or_kernel(&mean, |i| Expr::guard(has_terms, mean.at(i), 0.0)) }
}

/// The `p` of a norm, which the first opset gave as a float.
pub fn exponent(cx: &mut Cx) -> Result<f64> {
    let p = if cx.opset < 2 { cx.attribute_or("p", 2.0)? } else { cx.attribute_or("p", 2i64)? as f64 };
    cx.unchecked_if(Cond::TRUE, |_| ensure(p > 0.0, || format!("`p` must be positive, but is {p}"))).map(|()| p)
}

/// In a float type wide enough for intermediate results.
fn real(x: Expr) -> Expr {
    if x.dtype.is_float() { x.widened() } else { x.cast(DType::F64) }
}

/// A term of a p-norm.
pub fn raised(x: Expr, p: f64) -> Expr {
    match (real(x), p) {
        (x, 1.0) => x.abs(),
        (x, 2.0) => &x * &x,
        (x, _) => x.abs().pow(p),
    }
}

pub fn root(sum: Expr, p: f64) -> Expr {
    match p {
        1.0 => sum,
        2.0 => sum.sqrt(),
        _ => sum.pow(1.0 / p),
    }
}

fn norm(cx: &mut Cx, x: &Tensor, over: Over, p: f64) -> Result<Tensor> {
    let sum = over.fold(cx, x, FoldOp::Sum, |x| raised(x, p))?;
    cx.apply(&sum, |sum| root(sum, p).cast(x.dtype))
}

fn log_sum(cx: &mut Cx, x: &Tensor, over: Over) -> Result<Tensor> {
    let sum = over.fold(cx, x, FoldOp::Sum, real)?;
    cx.apply(&sum, |sum| sum.log().cast(x.dtype))
}

/// What to subtract before `exp`: the greatest term, but finite, so that infinite terms give no NaN.
fn shift(greatest: Expr) -> Expr {
    let largest = greatest.dtype.format().map_or(0.0, |format| format.largest);
    greatest.max(-largest).min(largest)
}

/// The sum has a term of `exp(0)`, so the result is never below the greatest term; intervals cannot see that.
fn unshifted(sum: Expr, greatest: Expr) -> Expr {
    greatest + sum.max(1.0).log()
}

fn log_sum_exp(cx: &mut Cx, x: &Tensor, over: Over) -> Result<Tensor> {
    let rows = Over(over.0, Kept::AsOne);
    let greatest = rows.fold(cx, x, FoldOp::Max, real)?;
    let term = |at: &[Size]| (real(x.at(at)) - shift(greatest.at(&rows.row(at)))).min(0.0).exp();
    let sum = over.fold_at(cx, &x.shape, FoldOp::Sum, term)?;
    let offsets = cx.reshape(&greatest, &sum.shape)?;
    let result = cx.zip([&sum, &offsets], |[sum, offset]| unshifted(sum, offset).cast(x.dtype))?;
    if !cx.on_onnxruntime() || cx.opset != 28 && x.dtype.is_float() {
        return Ok(result);
    }
    if cx.opset != 28 {
        // ONNX Runtime truncates each power to an integer, so only the greatest terms count.
        let is_greatest = |at: &[Size]| real(x.at(at)).equal(greatest.at(&rows.row(at))).cast(DType::F64);
        let count = over.fold_at(cx, &x.shape, FoldOp::Sum, is_greatest)?;
        return cx.or_kernel(&result, |i| unshifted(count.at(i), offsets.at(i)).cast(x.dtype));
    }
    // ONNX Runtime has no kernel for this opset, and runs the standard's function, which subtracts nothing.
    let sum = over.fold(cx, x, FoldOp::Sum, |x| x.cast(DType::F64).exp())?;
    cx.or_kernel(&result, |i| sum.at(i).log().cast(x.dtype))
}

fn position(cx: &mut Cx, op: impl FnOnce(bool) -> FoldOp) -> Result<Tensor> {
    let x = cx.input(0)?;
    let (axis, op) = (cx.axis(0, x.rank())?, op(cx.flag("select_last_index", false)?));
    cx.standard_needs(Rule::Shape, x.shape[axis].at_least(1), has_no_results(&x, &[axis]), || {
        format!("axis {axis} of shape {:?} must not be empty", x.shape)
    })?;
    let over = Over(&[axis], kept(cx)?);
    over.fold(cx, &x, op, |x| x)
}

fn hardmax(cx: &mut Cx, x: &Tensor, axis: usize) -> Result<Tensor> {
    let rows = Over(&[axis], Kept::IfFilled);
    let best = rows.fold(cx, x, FoldOp::ArgMax { last: false }, |x| x)?;
    cx.map(&x.shape, |i| best.at(&rows.row(i)).equal(Expr::size(&i[axis])).cast(x.dtype))
}

fn cumulative(cx: &mut Cx, op: FoldOp) -> Result<Tensor> {
    let (x, axis) = (cx.input(0)?, cx.size_input(1, "the axis")?);
    let axis = axis_of(cx.fixed(&axis, "the axis")?, x.rank())?;
    let (inclusive, backward) = (!cx.flag("exclusive", false)?, cx.flag("reverse", false)?);
    let along = |position: &Size| if backward { &x.shape[axis] - 1 - position } else { position.clone() };
    cx.map(&x.shape, |i| {
        let terms = along(&i[axis]) + i32::from(inclusive);
        i.fold_where(op, &[terms], inclusive, |r| (Cond::TRUE, x.at(&i.with(axis, &along(&r[0])))))
    })
}

fn cumulative_log_sum_exp(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    floats_only(&x)?;
    let axis = cx.axis(0, x.rank())?;
    let prefix = |i: &Index, op, term: &dyn Fn(Expr) -> Expr| {
        i.fold_where(op, &[&i[axis] + 1], true, |r| (Cond::TRUE, term(x.at(&i.with(axis, &r[0])).widened())))
    };
    let greatest = cx.map(&x.shape, |i| prefix(i, FoldOp::Max, &|x| x))?;
    let sum = cx.map(&x.shape, |i| prefix(i, FoldOp::Sum, &|x| (x - shift(greatest.at(i))).min(0.0).exp()))?;
    cx.zip([&sum, &greatest], |[sum, greatest]| unshifted(sum, greatest).cast(x.dtype))
}
