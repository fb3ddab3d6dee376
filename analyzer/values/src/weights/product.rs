//! Sums of `factor * weight`, as in MatMul, Gemm, Conv and Einsum, bounded with each weight's own sign.
//!
//! With each factor written as `middle ± radius`, the exact sum lies in `Σ middle·w ± Σ radius·|w|`,
//! and both ends are reached. The sums are taken in `f64`, so they are exact for 8-bit integers.

use std::hash::{Hash, Hasher};

use tensorproof_domains::Lattice;
use tensorproof_domains::float::{Arithmetic, FloatRange, Format};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind};

use super::kernel::Sums;
use super::pass;
use super::source::Source;
use crate::cache::hash_sample;
use crate::evaluate::{Evaluator, MOST_CHANNELS, binds, unless_overflowed};
use crate::grid::{Axis, Grid, Table, volume};
use crate::inline::{contains, number};

/// Weights are read once for each row of factors only while that takes at most so many products.
const MOST_PRODUCTS: usize = 1 << 20;

impl Evaluator<'_> {
    /// The fold's table, if it sums products with weights.
    pub fn weighted_sum(&mut self, fold: &Fold) -> Option<Table> {
        let (factor, source) = self.split_weights(fold)?;
        let dtype = fold.body.dtype;
        let summed = |axis: &Axis| binds(fold, axis.0);
        let (sum_axes, filters): (Vec<Axis>, Vec<Axis>) = source.axes.iter().partition(|axis| summed(axis));
        let factors = self.within_tracking(&fold.loops, &sum_axes, |this| this.factors(fold, factor, &source.axes));
        let (first, bound) = (source.first_tensor(), fold.loops.iter().map(|(variable, _)| number(variable)).collect());
        let arithmetic = dtype.is_float().then(|| [self.accumulator(dtype), self.storage(dtype)]);
        let Totals { table, hull } =
            self.values.cache.totals(Question { source, factors, bound, dtype, arithmetic })?;
        if let Some((id, hull)) = first.zip(hull) {
            self.values.entries[id.0].hull.get_or_init(|| hull);
        }
        let is_untracked = |variable: u32| !self.variable(variable).is_some_and(|own| own.is_tracked());
        Some(table.without(|variable| filters.iter().any(|axis| axis.0 == variable) && is_untracked(variable)))
    }

    /// The two sides of a sum of products, one of which is weights that depend on every loop.
    pub fn split_weights<'e>(&self, fold: &'e Fold) -> Option<(&'e Expr, Source)> {
        let (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) = (fold.op, fold.body.kind()) else { return None };
        let extent_of = |variable: u32| match fold.loops.iter().find(|(own, _)| number(own) == variable) {
            Some((_, extent)) => self.fixed(extent),
            None => self.fixed(&self.variable(variable).filter(|own| own.is_loop)?.extent),
        };
        let is_variable =
            |part: &Expr| matches!(part.kind(), Kind::Load(of, _) if !self.values.entries[of.id.0].constant);
        let usable = |source: &Source| {
            let covered = |(variable, extent): &_| {
                source.axes.iter().any(|axis| axis.0 == number(variable)) || self.fixed(extent) == Some(1)
            };
            let filters = source.axes.iter().filter(|axis| !binds(fold, axis.0));
            fold.loops.iter().all(covered) && volume(&filters.copied().collect::<Vec<_>>()) <= MOST_CHANNELS
        };
        [(a, b), (b, a)]
            .into_iter()
            .filter(|(_, weights)| !contains(weights, is_variable))
            .find_map(|(factor, weights)| Some((factor, Source::new(self, weights, &extent_of).filter(usable)?)))
    }

    /// The factor's table, with zero where the guard may leave a term out.
    fn factors(&mut self, fold: &Fold, factor: &Expr, weights: &[Axis]) -> Table {
        let saved = self.scope.clone();
        let mut products = volume(weights);
        for variable in self.scope.iter_mut().filter(|own| !own.values.axes().iter().all(|axis| weights.contains(axis)))
        {
            products = products.saturating_mul(variable.values.cells().len());
            if products > MOST_PRODUCTS || !variable.is_loop {
                variable.values = Grid::uniform(variable.values.hull());
            }
        }
        let table = self.table(factor);
        let guard = self.truth(&fold.guard).compacted();
        self.scope = saved;
        table.zip(&guard, |factor, guard| crate::primitive::select(guard, factor, FloatRange::ZERO))
    }
}

/// All that the range of a sum of products depends on.
#[derive(Clone, PartialEq)]
pub struct Question {
    source: Source,
    factors: Table,
    /// The variables that are summed over.
    bound: Vec<u32>,
    dtype: DType,
    /// How floats round inside the sum, and outside it.
    arithmetic: Option<[Arithmetic; 2]>,
}

#[derive(Clone)]
pub struct Totals {
    pub table: Table,
    /// The hull of the one array that was read, if all of it was.
    hull: Option<FloatRange>,
}

impl Question {
    /// `None` where there is no factor, or the pass overflows.
    pub fn answer(mut self) -> Option<Totals> {
        let specials = Some(self.factors.hull()).filter(|hull| !hull.is_bottom())?.non_finite_part();
        self.factors =
            self.factors.map(|cell| if cell.finite().is_some() { cell.finite_part() } else { FloatRange::ZERO });
        let (sums, weights) = pass::sums(&mut self.source, &self.factors, &|axis| self.bound.contains(&axis.0));
        if !sums.cells().iter().flatten().all(|sum| sum.is_finite()) {
            return None;
        }
        let bound = Bound::new(&self, weights);
        let mut spoilt = specials * weights;
        spoilt.nan |= spoilt.minus_infinity && spoilt.plus_infinity;
        let is_hull = self.source.as_stored().is_some() && self.source.is_permutation();
        let table = sums.par_map(|sums| bound.of(sums).join(&spoilt.non_finite_part()));
        Some(Totals { table, hull: is_hull.then_some(weights) })
    }

    pub fn weights(&self) -> usize {
        volume(&self.source.axes)
    }

    /// A measure of the memory that it takes.
    pub fn cells(&self) -> usize {
        self.factors.cells().len() + self.source.axes.iter().map(|(_, extent)| extent).sum::<usize>()
    }
}

// A question with a NaN literal equals no other, so it is only never found again.
impl Eq for Question {}

impl Hash for Question {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.first_array().hash(state);
        hash_sample(&self.factors, state);
    }
}

/// Turns the sums of a pass into the range of what a runtime computes.
struct Bound {
    dtype: DType,
    /// `None` for integers.
    arithmetic: Option<Arithmetic>,
    /// The runtime's and the pass's error, as a share of the sum of the terms' sizes, and as an amount.
    error: (f64, f64),
    /// The signs that terms may have.
    signs: FloatRange,
}

impl Bound {
    fn new(question: &Question, weights: FloatRange) -> Self {
        let (dtype, of_weights, factors) = (question.dtype, question.source.error, question.factors.hull());
        let summed = question.source.axes.iter().filter(|axis| question.bound.contains(&axis.0));
        let terms = volume(&summed.copied().collect::<Vec<_>>()) as f64;
        let own = Arithmetic::from(Format::F64).sum_error(2.0 * terms + 8.0);
        let arithmetic = question.arithmetic.map(|[inside, _]| inside);
        let error = question.arithmetic.map_or((own, 0.0), |[arithmetic, storage]| {
            let flushed = if arithmetic.flush_subnormals { storage.underflow_error() } else { 0.0 };
            let lost = 2.0 * arithmetic.underflow_error() + 2.0 * (of_weights.1 + flushed) * factors.magnitude();
            let share = arithmetic.sum_error(terms) + own;
            (share + of_weights.0 * (1.0 + share), terms * lost * (1.0 + share))
        });
        let signs = (factors * weights * FloatRange::new(0.0, f64::MAX)).join(&FloatRange::ZERO);
        let end = |end: f64| if end == 0.0 { 0.0 } else { end * f64::INFINITY };
        Self { dtype, arithmetic, error, signs: FloatRange::new(end(signs.low()), end(signs.high())) }
    }

    fn of(&self, [centre, spread, size]: Sums<f64>) -> FloatRange {
        let error = (spread + size) * self.error.0 + self.error.1;
        let total = FloatRange::point(centre) + FloatRange::within(spread + error);
        let partial = FloatRange::within(spread + size + error).meet(&self.signs);
        match self.arithmetic {
            Some(arithmetic) => arithmetic.accumulate(total, partial),
            None => unless_overflowed(self.dtype, total.meet(&partial).integers().into(), partial.integers().into()),
        }
    }
}
