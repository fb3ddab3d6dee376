//! Folds. The terms fall into groups, one for each cell of the loops, each with a range and a count.

use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::Cond;
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind};

use super::Evaluator;
use super::scope::MOST_ELEMENTS;
use crate::cellwise::Cellwise;
use crate::primitive::{anything, stored, unless_overflowed};
use crate::syntax::number;

/// The most cells of a fold's body.
const MOST_TERMS: usize = 1 << 15;

/// Some terms of a fold: a range that holds each, and their number.
pub type Group = (FloatRange, Interval);

impl Evaluator<'_> {
    pub(super) fn fold(&mut self, fold: &Fold, dtype: DType) -> Table {
        let accumulates = matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Product);
        let carries = accumulates && !self.values.contract.target.native_accumulation;
        let outer = self.carried;
        self.carried |= carries;
        let weighted = match self.weighted_sum(fold) {
            Some(sum) => Some(self.as_mean_of_weights(fold, sum)),
            None => self.weighted_mean(fold),
        };
        let total = weighted.unwrap_or_else(|| {
            let groups = self.groups(fold);
            let total = groups.reduce(|variable| binds(fold, variable), |groups| self.combine(fold, dtype, groups));
            self.with_attained_term(fold, total)
        });
        self.carried = outer;
        let storage = self.arithmetic(dtype);
        let narrows = accumulates && dtype.is_float() && dtype.bits() < 32;
        if narrows { total.map(|cell| stored(dtype, storage.round(cell))) } else { total }
    }

    pub fn groups(&mut self, fold: &Fold) -> Grid<Group> {
        self.within(&fold.loops, &[&fold.body], MOST_TERMS, |this| {
            let terms = this.table(&fold.body);
            let guard = this.truth(&fold.guard);
            let is_spread = |variable| terms.varies_with(variable) || guard.varies_with(variable);
            let others = fold.loops.iter().filter(|(variable, _)| !is_spread(number(variable)));
            let counts =
                this.count(others.map(|(_, extent)| extent)).zip(&guard, |count, guard| count * guard.integers());
            terms.zip(&counts, |term, count| (term, count))
        })
    }

    /// The number of points of the fold's loops.
    pub fn points(&self, fold: &Fold) -> Interval {
        let points = self.count(fold.loops.iter().map(|(_, extent)| extent)).hull();
        // Attention's scores have their length twice in their shape, and fit in the address space.
        let is_square = |part: &Expr| match (part.kind(), &fold.loops[..]) {
            (Kind::Load(tensor, _), [(_, extent)]) => tensor.shape.iter().filter(|dim| *dim == extent).count() > 1,
            _ => false,
        };
        let longest = Interval::new(0, MOST_ELEMENTS.isqrt());
        let is_capped = !points.leq(&longest)
            && fold.guard == Cond::TRUE
            && (is_square(&fold.body) || fold.body.children().any(is_square));
        if is_capped && !matches!(fold.body.kind(), Kind::Guard(..)) { points.meet(&longest) } else { points }
    }

    pub fn most_terms(&self, fold: &Fold) -> f64 {
        FloatRange::from(self.points(fold)).magnitude()
    }

    /// An addend of a sum, as a kernel that starts the sum from it may leave it.
    pub fn as_first_term(&self, addend: Table, sum: &Expr) -> Table {
        let definition = match sum.kind() {
            Kind::Load(tensor, _) => self.plan[tensor.id].definition.expressions().first().copied(),
            _ => Some(sum),
        };
        // A kernel that adds its own bias may still start from a residual.
        let definition = match definition.map(Expr::kind) {
            Some(Kind::Binary(Binary::Add, biased, _)) => Some(biased.kind()),
            kind => kind,
        };
        let Some(Kind::Fold(fold @ Fold { op: FoldOp::Sum, .. })) = definition else { return addend };
        let error = self.accumulator(sum.dtype).sum_error(self.most_terms(fold)).min(1.0);
        self.values.cache.apply(Cellwise::Perturbed { dtype: sum.dtype, error }, &addend, &addend)
    }

    fn combine(&self, fold: &Fold, dtype: DType, groups: &[Group]) -> FloatRange {
        let arithmetic = self.accumulator(dtype);
        let fewest = Interval::at_least(fold.inhabited.into());
        let count = groups.iter().fold(Interval::point(0), |count, group| count + group.1).meet(&fewest);
        let present = groups.iter().filter(|(_, count)| count.as_point() != Some(0));
        let hull = present.clone().fold(FloatRange::EMPTY, |hull, (term, _)| hull.join(term));
        let of_none = |value: FloatRange| if count.contains(0) { value } else { FloatRange::EMPTY };
        let groups = if let [(term, _)] = groups { &[(*term, count)] } else { groups };
        match fold.op {
            FoldOp::Sum => sum(dtype, arithmetic, groups),
            FoldOp::Product => product(dtype, arithmetic, groups),
            FoldOp::Mean if !dtype.is_float() => match sum(dtype, arithmetic, groups) {
                sum if sum.leq(&anything(dtype)) => hull.join(&of_none(FloatRange::ZERO)),
                overflowed => overflowed,
            },
            FoldOp::Mean => {
                let sum = sum(dtype, arithmetic, groups);
                let terms = FloatRange::from(count).restricted(1.0, f64::MAX);
                let error = arithmetic.sum_error(terms.magnitude());
                let near = FloatRange::new(1.0 - error, 1.0 + error);
                // A kernel may multiply by the rounded reciprocal of the count.
                let scaled =
                    sum / terms * FloatRange::new(1.0 - arithmetic.sum_error(0.0), 1.0 + arithmetic.sum_error(0.0));
                let lost = FloatRange::within(arithmetic.underflow_error());
                let convex = if arithmetic.flush_subnormals { hull * near + lost } else { hull * near };
                let mean = if scaled.is_finite() { scaled.meet(&convex) } else { scaled };
                arithmetic.round(mean).join(&of_none(FloatRange::NAN.join(&FloatRange::ZERO)))
            }
            FoldOp::Max | FoldOp::Min => {
                let turned = |range: FloatRange| if fold.op == FoldOp::Max { range } else { -range };
                let all = turned(anything(dtype));
                // The end of a 64-bit type need not be an `f64`.
                let end =
                    dtype.limits().and_then(|limits| if fold.op == FoldOp::Max { limits.low() } else { limits.high() });
                let identity = end.map_or(FloatRange::point(all.low()), |end| turned(Interval::point(end).into()));
                // Pooling kernels start from the lowest finite number, and keep it if no term is greater.
                let start = FloatRange::point(all.finite_part().low());
                let hull = if hull.nan || turned(hull).minus_infinity { hull.join(&turned(start)) } else { hull };
                if hull.nan {
                    // A kernel may forget the terms before a NaN.
                    return hull.join(&turned(identity));
                }
                let certain = present.filter(|(term, count)| !term.is_bottom() && !count.contains(0));
                let floor = certain.map(|(term, _)| turned(*term).low()).fold(f64::NEG_INFINITY, f64::max);
                turned(turned(hull).restricted(floor, f64::INFINITY).join(&of_none(identity)))
            }
            FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. } => FloatRange::from(self.points(fold) - Interval::point(1))
                .join(&FloatRange::ZERO)
                .restricted(0.0, f64::MAX),
        }
    }
}

/// For integers, the sum before it wraps, or the partial sums if those may not fit.
pub fn sum(dtype: DType, arithmetic: Arithmetic, groups: &[Group]) -> FloatRange {
    if dtype.is_float() {
        return arithmetic.sum_of_groups(groups.iter().copied());
    }
    let total = |(term, count): &Group| {
        let terms = term.integers() * *count;
        if count.contains(0) { terms.join(&Interval::point(0)) } else { terms }
    };
    let add =
        |of: &dyn Fn(&Group) -> Interval| groups.iter().fold(Interval::point(0), |sum, group| sum + of(group)).into();
    unless_overflowed(dtype, add(&total), add(&|group| total(group).join(&Interval::point(0))))
}

/// For integers, the product before it wraps, or the partial products if those may not fit.
pub fn product(dtype: DType, arithmetic: Arithmetic, groups: &[Group]) -> FloatRange {
    let one = FloatRange::point(1.0);
    let (mut exact, mut reach, mut factors) = (one, one, 0.0);
    for (factor, count) in groups {
        let most = count.high().unwrap_or(i128::MAX).max(0) as u128;
        let is_fixed = count.as_point().is_some();
        exact = exact * power(if is_fixed { *factor } else { factor.join(&one) }, most);
        reach = reach * power(factor.join(&one), most);
        factors += most as f64;
    }
    if !dtype.is_float() {
        return unless_overflowed(dtype, exact, reach);
    }
    // Rounding is monotone, so it never takes a product of factors within 1 out of that range.
    let growth = if reach.magnitude() <= 1.0 { 1.0 } else { arithmetic.sum_error(factors).exp() };
    let reach = (reach * FloatRange::new(1.0, growth)).join(&FloatRange::ZERO);
    let relative = FloatRange::within(arithmetic.sum_error(factors).exp_m1()) + one;
    let lost = FloatRange::within(factors * arithmetic.underflow_error()) * reach.finite_part();
    let mut total = arithmetic.accumulate(exact * relative + lost, reach);
    // One part may overflow while another is zero.
    total.nan |= total.may_be_infinite();
    total
}

pub fn binds(fold: &Fold, variable: u32) -> bool {
    fold.loops.iter().any(|(bound, _)| number(bound) == variable)
}

/// The products of that many independent members.
fn power(factor: FloatRange, count: u128) -> FloatRange {
    match count {
        0 => FloatRange::point(1.0),
        1 => factor,
        _ => {
            let half = power(factor, count / 2);
            half * half * power(factor, count % 2)
        }
    }
}
