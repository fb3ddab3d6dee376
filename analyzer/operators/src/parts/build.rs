//! Small stages and sizes that many operators share.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::stage::{Binary, Definition, Expr, Index, Lookup, Scatter, Tensor};
use tensorproof_ir::{DType, Scalar};

use crate::context::Cx;
use crate::machine::Result;

/// The factor on a bound that holds in real numbers. It covers 16,000 roundings of `float32`, in the kernel and in the bound.
pub const ROOM: f64 = 1.001;

/// More than the rounding of a short weighted sum in `float32`, relative to its result.
const SLACK: f64 = 1.0 / 65536.0;

impl Cx<'_> {
    /// A function of each element.
    pub fn apply(&mut self, x: &Tensor, f: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
        self.map(&x.shape, |i| f(x.at(i)))
    }

    pub fn cast(&mut self, x: &Tensor, to: DType) -> Result<Tensor> {
        if x.dtype == to { Ok(x.clone()) } else { self.apply(x, |x| x.cast(to)) }
    }

    pub fn widen(&mut self, x: &Tensor) -> Result<Tensor> {
        self.cast(x, x.dtype.widened())
    }

    pub fn fill(&mut self, shape: &[Size], dtype: DType, value: f64) -> Result<Tensor> {
        self.map(shape, |_| Expr::number(dtype, value))
    }

    /// Axis `k` of the result is axis `order[k]` of the operand.
    pub fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Result<Tensor> {
        if order.is_sorted() {
            return Ok(x.clone());
        }
        let shape: Vec<_> = order.iter().map(|axis| x.shape[*axis].clone()).collect();
        self.map(&shape, |i| {
            let mut at = i.to_vec();
            order.iter().zip(i.iter()).for_each(|(axis, position)| at[*axis] = position.clone());
            x.at(&at)
        })
    }

    /// A stretch of one axis, which the caller knows to be inside it.
    pub fn narrow(&mut self, x: &Tensor, axis: usize, start: &Size, length: &Size) -> Result<Tensor> {
        if *start == Size::ZERO && *length == x.shape[axis] {
            return Ok(x.clone());
        }
        self.map(&replaced(&x.shape, axis, length), |i| x.at(&i.with(axis, &(&i[axis] + start))))
    }

    /// A copy of `base`, written once for each point of `extents`.
    pub fn scatter(
        &mut self,
        base: &Tensor,
        extents: &[Size],
        order: Writes,
        write: impl FnOnce(&Index) -> (Vec<Lookup>, Vec<Size>, Expr),
    ) -> Result<Tensor> {
        let (lookups, at, value) = write(&Index::new(extents.len()));
        let (combine, unordered) = match order {
            Writes::Ordered => (None, false),
            Writes::Unordered => (None, true),
            Writes::Combined(op) => (Some(op), false),
        };
        let (extents, guard) = (extents.to_vec(), Cond::TRUE);
        let scatter = Scatter { base: base.clone(), extents, lookups, guard, at, value, combine, unordered };
        self.define(base.dtype, &base.shape, Definition::Scatter(Box::new(scatter)))
    }

    /// States a lemma: the bounds of each element that is not NaN.
    pub fn bounded(&mut self, x: &Tensor, bounds: impl FnOnce(&Index) -> (Expr, Expr)) -> Result<Tensor> {
        let (low, high) = bounds(&Index::new(x.rank()));
        self.define(x.dtype, &x.shape, Definition::Lemma { of: x.clone(), low, high })
    }

    /// Describes a tensor that no stage computes by the bounds of its elements. If both start from another tensor's
    /// element at the same position, as `x - e` and `x + e` do, each element may depend only on what its bounds read.
    pub fn between(&mut self, shape: &[Size], bounds: impl FnOnce(&Index) -> (Expr, Expr)) -> Result<Tensor> {
        let (low, high) = bounds(&Index::new(shape.len()));
        self.define(low.dtype, shape, Definition::Between(low, high))
    }

    /// Describes a tensor of which nothing is known but its shape, and what it is made of.
    pub fn unknown(&mut self, dtype: DType, shape: &[Size], sources: &[&Tensor]) -> Result<Tensor> {
        self.observe(sources);
        self.define(dtype, shape, Definition::Unknown)
    }

    /// Describes a tensor of valid indices of an axis.
    pub fn indices_below(&mut self, shape: &[Size], extent: &Size) -> Result<Tensor> {
        self.between(shape, |_| (Expr::size(0), Expr::size((extent - 1).maximum(0))))
    }

    /// The minimum, without a `min` where the order is known.
    pub fn least(&self, a: &Size, b: impl Into<Size>) -> Size {
        let b = b.into();
        match () {
            () if self.proves(&a.at_most(&b)) => a.clone(),
            () if self.proves(&b.at_most(a)) => b,
            () => a.minimum(b),
        }
    }

    pub fn greatest(&self, a: &Size, b: impl Into<Size>) -> Size {
        let b = b.into();
        match () {
            () if self.proves(&a.at_least(&b)) => a.clone(),
            () if self.proves(&b.at_least(a)) => b,
            () => a.maximum(b),
        }
    }

    /// The condition, or its truth where that is known.
    pub fn settle(&self, cond: Cond) -> Cond {
        match () {
            () if self.proves(&cond) => Cond::TRUE,
            () if self.proves(&!cond.clone()) => Cond::FALSE,
            () => cond,
        }
    }

    /// The truth of a condition on which the form of the operator depends.
    pub fn holds(&mut self, cond: Cond) -> Result<bool> {
        match self.settle(cond) {
            Cond::Constant(truth) => Ok(truth),
            open => self.decide(&open),
        }
    }

    /// A position that counts from the end if it is negative.
    pub fn wrapped(&self, position: &Size, extent: &Size) -> Size {
        position + extent * self.settle(position.below(0)).indicator()
    }
}

/// What happens when a scatter writes one element twice.
#[derive(Clone, Copy)]
pub enum Writes {
    Ordered,
    Unordered,
    Combined(Binary),
}

/// Bounds of a rounded convex combination of floats that lie between `low` and `high`.
pub fn loosened(low: &Expr, high: &Expr) -> (Expr, Expr) {
    ((low * (1.0 - SLACK)).min(low * (1.0 + SLACK)), (high * (1.0 - SLACK)).max(high * (1.0 + SLACK)))
}

/// A size as a number of another type.
pub fn number(size: impl Into<Size>, dtype: DType) -> Expr {
    let size = size.into();
    size.as_constant().map_or_else(|| Expr::size(size).cast(dtype), |value| Expr::literal(dtype, Scalar::Int(value)))
}

/// `pieces[k]` where the position is below `ends[k]` but no earlier end. The tree is balanced, to stay shallow.
pub fn piecewise(position: &Size, ends: &[Size], pieces: &[Expr]) -> Expr {
    if let [piece] = pieces {
        return piece.clone();
    }
    let half = pieces.len() / 2;
    let (front, back) =
        (piecewise(position, &ends[..half], &pieces[..half]), piecewise(position, &ends[half..], &pieces[half..]));
    Expr::guard(position.below(&ends[half - 1]), front, back)
}

/// The item at a position, of at least one.
pub fn pick(position: &Size, items: &[Expr]) -> Expr {
    piecewise(position, &(1..=items.len()).map(Size::from).collect::<Vec<_>>(), items)
}

/// The row-major position of an index.
pub fn flat(index: &[Size], shape: &[Size]) -> Size {
    index.iter().zip(shape).fold(Size::ZERO, |flat, (position, extent)| flat * extent + position)
}

pub fn joined(parts: &[&[Size]]) -> Vec<Size> {
    parts.concat()
}

pub fn replaced(sizes: &[Size], axis: usize, size: &Size) -> Vec<Size> {
    joined(&[&sizes[..axis], std::slice::from_ref(size), &sizes[axis + 1..]])
}

pub fn inserted(sizes: &[Size], axis: usize, size: &Size) -> Vec<Size> {
    joined(&[&sizes[..axis], std::slice::from_ref(size), &sizes[axis..]])
}

pub fn removed(sizes: &[Size], axis: usize) -> Vec<Size> {
    joined(&[&sizes[..axis], &sizes[axis + 1..]])
}

/// An index or a shape from anything that converts to sizes: `sizes![batch, &i[1], 0]`.
macro_rules! sizes {
    ($($size:expr),* $(,)?) => { [$(Size::from($size)),*] };
}
pub(crate) use sizes;
