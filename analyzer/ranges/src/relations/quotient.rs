//! Quotients of an element by a norm of its own row: Softmax, LayerNorm, RMSNorm, `x / max(‖x‖, ε)`.
//!
//! Reading the divisor `D` from its fold outward gives an inequality `Σ|x|^k ≤ scale · D^k + slack`.
//! Each rounding on the way adds to the scale, each underflow to the slack, and an added epsilon
//! takes from the slack. So the quotients' `k`-th powers add up to at most `scale + slack / D^k`.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, Expr, Fold, FoldOp, Kind, Unary};

use crate::evaluate::Evaluator;
use crate::syntax::mentions;

/// How many operations may lie between a fold and the quotient.
const DEEPEST: usize = 10;
/// Covers the rounding of this file's own arithmetic, and a tolerance's second-order terms.
const MARGIN: f64 = 1.0 + 1e-9;

/// An element of a row of quotients.
pub struct Share {
    /// No element is larger, before it is rounded.
    pub largest: f64,
    /// 1 or 2.
    pub power: i32,
    /// Whether `largest` also bounds the row's norm of that power.
    pub is_norm: bool,
    /// The element's position in its row.
    pub position: Vec<Size>,
    pub divisor: Expr,
}

/// `Σ |term|^power ≤ scale · value^exponent + slack`, for a value that is not negative.
struct Cover {
    fold: Fold,
    term: Expr,
    power: i32,
    exponent: i32,
    scale: f64,
    slack: f64,
}

impl Evaluator<'_> {
    /// Reads a product or a quotient as an element over its row's norm.
    pub fn share(&mut self, expr: &Expr) -> Option<Share> {
        let Kind::Binary(op, a, b) = expr.kind() else { return None };
        match op {
            Binary::Div if self.reads_statistic(b) => self.over(a, b, 1),
            Binary::Mul => [(a, b), (b, a)].into_iter().find_map(|(x, inverse)| self.times_inverse(x, inverse)),
            _ => None,
        }
    }

    /// Reads a quotient as `Σ weight · value` over a norm of the weights, as in a mean under a mask.
    /// Gives a range for it before it is rounded.
    pub fn mean_under_weights(&mut self, expr: &Expr) -> Option<FloatRange> {
        let Kind::Binary(Binary::Div, total, divisor) = expr.kind() else { return None };
        let total = self.reads_statistic(divisor).then(|| self.operation(total))?;
        let Kind::Fold(fold @ Fold { op: FoldOp::Sum, .. }) = total.kind() else { return None };
        let term = self.operation(&fold.body);
        let Kind::Binary(Binary::Mul, a, b) = term.kind() else { return None };
        let (share, values) = [(a, b), (b, a)].into_iter().find_map(|(weight, value)| {
            let share = self.over(weight, divisor, 1).filter(|share| share.power == 1 && share.runs_along(fold))?;
            Some((share, self.range_of(value)))
        })?;
        let ((growth, lost), count) = (self.rounding_of(term.dtype), self.most_terms(fold));
        let lost = 2.0 * (count + 1.0) * lost / self.range_of(divisor).low().max(0.0);
        let growth = growth.powi(3) * (1.0 + self.accumulator(term.dtype).sum_error(count));
        let is_finite = !self.range_of(&total).may_be_infinite() && !values.may_be_infinite();
        is_finite.then(|| FloatRange::within((share.largest * values.magnitude() + lost) * growth))
    }

    /// A sum of products in which one side is a row of shares, as Softmax's weights are.
    pub fn weighted_mean(&mut self, fold: &Fold) -> Option<Table> {
        let (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) = (fold.op, fold.body.kind()) else { return None };
        if !a.dtype.is_float() || a == b {
            return None;
        }
        let (weights, values, mass) = match (self.row_norm(a, fold), self.row_norm(b, fold)) {
            (Some((mass, 1)), _) => (a, b, mass),
            (_, Some((mass, 1))) => (b, a, mass),
            (Some((first, _)), Some((second, _))) => {
                return Some(self.scaled_sum(fold, a, b, |_, _| FloatRange::within(first * second)));
            }
            _ => return None,
        };
        Some(self.scaled_sum(fold, weights, values, |weights, values| {
            values * FloatRange::within(mass).restricted(if weights.low() >= 0.0 { 0.0 } else { -mass }, mass)
        }))
    }

    /// Narrows a product with weights where the other side is a row of shares: an expectation, such as a box's side.
    pub fn as_mean_of_weights(&mut self, fold: &Fold, sum: Table) -> Table {
        let is_share = |side: &Expr| match side.kind() {
            Kind::Load(of, _) if !self.values.entries[of.id.0].constant => {
                self.hull_of(of).leq(&FloatRange::new(0.0, 2.0))
            }
            _ => false,
        };
        let mean =
            fold.body.children().any(is_share).then(|| self.speculate(|this| this.weighted_mean(fold))).flatten();
        mean.map_or(sum.clone(), |mean| sum.meet(&mean))
    }

    /// `partial` gives, from the two sides' ranges, a range that holds the exact sum of any of the terms.
    fn scaled_sum(
        &mut self,
        fold: &Fold,
        a: &Expr,
        b: &Expr,
        partial: impl Fn(FloatRange, FloatRange) -> FloatRange,
    ) -> Table {
        let (x, y) = self.within_tracking(&fold.loops, &[], |this| (this.table(a), this.table(b)));
        let count = self.most_terms(fold);
        let arithmetic = self.accumulator(a.dtype);
        let growth = FloatRange::new(0.0, 1.0 + arithmetic.sum_error(count));
        let lost = FloatRange::new(0.0, 2.0 * count * arithmetic.underflow_error());
        x.zip(&y, |x, y| {
            let exact = partial(x.finite_part(), y.finite_part()).join(&FloatRange::ZERO);
            let signs = FloatRange::new(-f64::from(exact.low() < 0.0), f64::from(exact.high() > 0.0));
            let mut total = arithmetic.accumulate(FloatRange::FINITE, exact * growth + signs * lost);
            total = total.join(&(x * y).non_finite_part());
            total.nan |= total.minus_infinity && total.plus_infinity;
            total
        })
    }

    /// A bound of the norm of the expression's values over the fold's loops, and the norm's power.
    pub fn row_norm(&mut self, expr: &Expr, fold: &Fold) -> Option<(f64, i32)> {
        self.norm_within(expr, fold, DEEPEST)
    }

    fn norm_within(&mut self, expr: &Expr, fold: &Fold, depth: usize) -> Option<(f64, i32)> {
        let is_constant = matches!(expr.kind(), Kind::Load(of, _) if self.values.entries[of.id.0].constant);
        let operation = (depth > 0 && !is_constant).then(|| self.operation(expr))?;
        let (norm, power) = match operation.kind() {
            Kind::Cast(CastMode::Plain, inner) if inner.dtype.is_float() => self.norm_within(inner, fold, depth - 1)?,
            Kind::Load(..) if operation != *expr => return self.norm_within(&operation, fold, depth - 1),
            // Some elements are replaced by zero.
            Kind::Select(_, a, b) | Kind::Guard(_, a, b) => {
                let kept = [(a, b), (b, a)].into_iter().find(|(_, other)| self.range_of(other) == FloatRange::ZERO)?.0;
                return self.norm_within(kept, fold, depth - 1);
            }
            _ => {
                let share = self.share(&operation).filter(|share| share.runs_along(fold))?;
                (self.norm_in_either_form(&operation, share.largest), share.power)
            }
        };
        let count = self.most_terms(fold);
        let (growth, lost) = self.rounding_of(operation.dtype);
        Some((norm * growth + count * lost, power))
    }

    /// Holds the expression's value for every cell.
    pub fn range_of(&mut self, expr: &Expr) -> FloatRange {
        self.speculate(|this| this.table(expr).hull())
    }

    /// `x * (c / D)` or `x * D^-0.5`.
    fn times_inverse(&mut self, x: &Expr, inverse: &Expr) -> Option<Share> {
        let mut operation = self.reads_statistic(inverse).then(|| self.operation(inverse))?;
        let (mut growth, mut lost) = self.rounding_of(operation.dtype);
        if let Kind::Cast(CastMode::Plain, wide) = operation.kind() {
            (operation, growth, lost) = (self.operation(wide), growth * growth, 3.0 * lost);
        }
        let (share, factor) = match operation.kind() {
            Kind::Binary(Binary::Div, factor, divisor) => {
                (self.over(x, divisor, 1)?, self.range_of(factor).magnitude())
            }
            Kind::Binary(Binary::Pow, divisor, exponent) => match self.range_of(exponent).as_point()? {
                -0.5 => (self.over(x, divisor, 2)?, 1.0),
                -1.0 => (self.over(x, divisor, 1)?, 1.0),
                _ => return None,
            },
            _ => return None,
        };
        let inverses = self.range_of(inverse);
        // A subnormal inverse has lost digits, but each of two roundings at worst doubles it.
        let largest = share.largest * factor * growth * (1.0 + 4.0 * lost / inverses.abs().low()).min(4.0);
        (!inverses.may_be_infinite() && largest.is_finite()).then_some(Share { largest, ..share })
    }

    /// `x` over the `root`-th root of the divisor.
    fn over(&mut self, x: &Expr, divisor: &Expr, root: i32) -> Option<Share> {
        let Cover { fold, term, power, exponent, scale, slack } = self.cover(divisor, DEEPEST)?;
        let position = self.term_of(x, &fold, &term).filter(|_| exponent * root == power)?;
        let least = self.range_of(divisor).low().max(0.0);
        let total = if slack > 0.0 { scale + slack / least.powi(exponent) } else { scale };
        // A kernel may multiply by a rounded reciprocal.
        let largest = if power == 2 { total.sqrt() } else { total } * self.rounding_of(x.dtype.widened()).0;
        let (is_norm, divisor) = (fold.op != FoldOp::Max, divisor.clone());
        largest.is_finite().then_some(Share { largest, power, is_norm, position, divisor })
    }

    fn cover(&mut self, value: &Expr, depth: usize) -> Option<Cover> {
        let operation =
            (depth > 0 && value.dtype.is_float() && self.reads_statistic(value)).then(|| self.operation(value))?;
        let (mut cover, may_underflow) = match operation.kind() {
            Kind::Fold(fold) => (self.cover_fold(fold)?, fold.op == FoldOp::Mean),
            Kind::Load(..) if operation != *value => return self.cover(&operation, depth - 1),
            Kind::Cast(CastMode::Plain, a) => (self.cover(a, depth - 1)?, true),
            Kind::Unary(Unary::Sqrt, a) => (self.cover(a, depth - 1)?.root()?, false),
            Kind::Binary(Binary::Pow, a, b) if self.range_of(b).as_point() == Some(0.5) => {
                (self.cover(a, depth - 1)?.root()?, false)
            }
            Kind::Binary(op, a, b) => {
                let (inner, other, mut cover) = match self.cover(a, depth - 1) {
                    Some(cover) => (a, b, cover),
                    None if *op != Binary::Div => (b, a, self.cover(b, depth - 1)?),
                    None => return None,
                };
                let (inner, other) = (self.range_of(inner), self.range_of(other));
                match op {
                    Binary::Add if other.low() >= 0.0 => {
                        cover.slack = (cover.slack - cover.scale * other.low().powi(cover.exponent) / MARGIN).max(0.0);
                    }
                    Binary::Mul if other.low() > 0.0 => cover.scale /= other.low().powi(cover.exponent),
                    Binary::Div if other.low() > 0.0 => cover.scale *= other.high().powi(cover.exponent),
                    // A runtime may drop a NaN here, and the rest of its row would then be uncovered.
                    Binary::Max if !inner.nan => return Some(cover),
                    Binary::Min if !inner.nan && other.low() >= inner.high() => return Some(cover),
                    _ => return None,
                }
                (cover, *op != Binary::Add)
            }
            _ => return None,
        };
        let (growth, lost) = self.rounding_of(operation.dtype);
        let may_underflow =
            may_underflow || operation.dtype.bits() < 32 || self.storage(operation.dtype).flush_subnormals;
        // The square of a root magnifies what it loses, unless that is counted as a share of its least value.
        let least = if may_underflow && cover.exponent == 2 { self.range_of(value).low() } else { 0.0 };
        match may_underflow {
            true if least > lost => cover.allow(growth * (1.0 + lost / least), 0.0),
            true => cover.allow(growth, lost),
            false => cover.allow(growth, 0.0),
        }
        cover.scale.is_finite().then_some(cover)
    }

    fn cover_fold(&mut self, fold: &Fold) -> Option<Cover> {
        let body = self.operation(&fold.body);
        let (term, power) = match body.kind() {
            Kind::Binary(Binary::Mul, a, b) if self.same(a, b) => (a, 2),
            Kind::Binary(Binary::Pow, a, b) if self.range_of(b).as_point() == Some(2.0) => (a, 2),
            Kind::Unary(Unary::Abs, a) => (a, 1),
            _ if self.range_of(&fold.body).low() >= 0.0 => (&fold.body, 1),
            _ => return None,
        };
        let magnitude = self.operation(term);
        let term = if let (Kind::Unary(Unary::Abs, x), 2) = (magnitude.kind(), power) { x } else { term };
        let count = self.most_terms(fold);
        let accumulator = self.accumulator(fold.body.dtype);
        let (growth, lost) =
            if power == 2 || accumulator.flush_subnormals { self.rounding_of(body.dtype) } else { (1.0, 0.0) };
        let (growth, lost) = match self.has_two_readings(term).then(|| self.rounding_of(term.dtype)) {
            Some((reread, flushed)) => (growth * reread.powi(power), lost.max(flushed)),
            None => (growth, lost),
        };
        let lost = if lost > 0.0 { lost + accumulator.underflow_error() } else { 0.0 };
        // Each addition of natural terms errs by at most one roundoff of the final sum.
        let scale = match fold.op {
            FoldOp::Sum => growth * (1.0 + accumulator.sum_error(count)),
            FoldOp::Mean => growth * (1.0 + accumulator.sum_error(count)) * count,
            FoldOp::Max if !self.range_of(&fold.body).nan => growth,
            _ => return None,
        };
        Some(Cover { fold: fold.clone(), term: term.clone(), power, exponent: 1, scale, slack: count * lost * growth })
    }

    /// An exact result and its computed value `v` are each at most `growth * (other + lost)`.
    pub fn rounding_of(&self, dtype: DType) -> (f64, f64) {
        let arithmetic = self.storage(dtype);
        let error = arithmetic.function_error() + arithmetic.format.unit_roundoff();
        // A subnormal `float16` is normal in the wider type that it is rounded from, so it errs by half a step.
        let is_halved = dtype == DType::F16 && !arithmetic.flush_subnormals;
        (MARGIN / (1.0 - error), arithmetic.underflow_error() * if is_halved { 0.501 } else { 1.0 })
    }
}

impl Share {
    /// Whether the fold's points are distinct elements of one row, whose norm is bounded.
    fn runs_along(&self, fold: &Fold) -> bool {
        let is_along = |(variable, extent): &(Symbol, Size)| {
            let is_position = self.position.iter().any(|at| at.as_symbol() == Some(variable));
            *extent == Size::ONE || is_position && !mentions(&self.divisor, variable)
        };
        self.is_norm && fold.loops.iter().all(is_along)
    }
}

impl Cover {
    fn root(self) -> Option<Self> {
        (self.exponent == 1).then_some(Self { exponent: 2, ..self })
    }

    /// Restates it for a computed value `v`, where the exact one is at most `growth * (v + lost)`.
    fn allow(&mut self, growth: f64, lost: f64) {
        self.scale *= growth.powi(self.exponent);
        if self.exponent == 1 {
            self.slack += self.scale * lost;
        } else if lost > 0.0 {
            // (v + lost)² ≤ g·v² + g/(g − 1)·lost² for every g above 1.
            self.scale *= growth;
            self.slack += self.scale * (lost * lost).max(f64::MIN_POSITIVE) / (growth - 1.0);
        }
    }
}
