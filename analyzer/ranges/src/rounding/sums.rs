//! The errors of folds, in any order of their terms.
//!
//! A partial sum is no larger than the positive terms together, or the negative ones. Each addition of two
//! numbers that are not zero errs by at most half the spacing of floats at that size.

use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::grid::{Axis, Grid, Table, offsets, union, volume};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Expr, Fold, FoldOp};

use super::Pass;
use super::scalar::{Error, UPWARD, jump, rounding, times, width};
use crate::evaluate::{MOST_CELLS, binds};
use crate::syntax::number;
use crate::weights::Source;

/// Weights are read once for each row of factors only while that takes at most so many products.
const MOST_PRODUCTS: usize = 1 << 22;

/// How large the partial sums of a fold get.
#[derive(Clone)]
pub struct Reach {
    /// Each holds the sizes that the errors of the sums in that cell were worked out for.
    pub sizes: Table,
    pub terms: f64,
    pub arithmetic: Arithmetic,
}

impl Reach {
    /// What the additions lose beyond their own bound if a kernel starts the sum from the addend.
    pub fn started_from(&self, addends: &Table) -> Grid<f64> {
        let growth = 1.0 + self.arithmetic.sum_error(self.terms);
        self.sizes.zip(addends, |sizes, addend| {
            let raised = rounding(self.arithmetic, (sizes.magnitude() + addend.magnitude() * growth) * UPWARD);
            let plain = rounding(self.arithmetic, sizes.low().clamp(0.0, f64::MAX));
            times(self.terms, (raised - plain).max(0.0))
        })
    }

    /// The same sum with one more term.
    pub fn raised(&self, addends: &Table) -> Self {
        let growth = 1.0 + self.arithmetic.sum_error(self.terms);
        let raise = |sizes: FloatRange, addend: FloatRange| sizes + FloatRange::new(0.0, addend.magnitude() * growth);
        Self { sizes: self.sizes.zip(addends, raise), terms: self.terms + 1.0, arithmetic: self.arithmetic }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { sizes: self.sizes.map(|sizes| sizes * FloatRange::point(factor.abs())), ..self }
    }

    /// The error of a kernel that applies a factor to each term, and then adds them.
    pub fn whole_error(&self) -> Grid<f64> {
        self.sizes.map(|sizes| times(self.terms + 4.0, rounding(self.arithmetic, sizes.magnitude())))
    }
}

/// What the terms of one sum come to, at most.
#[derive(Clone, Copy)]
struct Tally {
    positive: f64,
    negative: f64,
    /// The sum of their sizes, and the number of those that may not be zero.
    mass: f64,
    count: f64,
    /// The sum of their errors, and the largest.
    errors: Error,
    worst: Error,
}

impl Tally {
    const EMPTY: Self =
        Self { positive: 0.0, negative: 0.0, mass: 0.0, count: 0.0, errors: Error::NONE, worst: Error::NONE };

    #[inline]
    fn add(&mut self, count: f64, (low, high): (f64, f64), error: Error) {
        let (above, below) = (high.max(0.0), (-low).max(0.0));
        self.positive += count * above;
        self.negative += count * below;
        self.mass += count * above.max(below);
        self.count += if above.max(below) > 0.0 { count } else { 0.0 };
        self.errors = self.errors.with(error, |sum, error| sum + count * error);
        self.worst = self.worst.max(error);
    }

    /// No computed partial sum is larger.
    fn reach(&self, arithmetic: Arithmetic) -> f64 {
        let lost = self.count * arithmetic.underflow_error();
        (self.positive.max(self.negative) + arithmetic.sum_error(self.count) * self.mass + 2.0 * lost) * UPWARD
    }
}

impl Pass<'_> {
    pub(super) fn fold(&mut self, fold: &Fold, dtype: DType, result: &Table) -> (Grid<Error>, Option<Reach>) {
        let tallies = self.weighted(fold).unwrap_or_else(|| self.tallies(fold));
        let (arithmetic, storage) = (self.ranges.accumulator(dtype), self.ranges.storage(dtype));
        let errors = tallies.zip(result, |tally, result| {
            let (width, addition) = (width(result), rounding(arithmetic, tally.reach(arithmetic)));
            let stored = rounding(storage, result.magnitude());
            match fold.op {
                FoldOp::Max | FoldOp::Min if result.nan => Error::UNKNOWN,
                FoldOp::Max | FoldOp::Min => tally.worst,
                _ if !dtype.is_float() => tally.worst.through(width, jump),
                FoldOp::Sum => {
                    let narrowing = if storage == arithmetic { 0.0 } else { stored };
                    let added = times((tally.count - 1.0).max(0.0), addition) + narrowing;
                    tally.errors.through(width, |errors| errors + added)
                }
                // There are fewer additions than terms, and the division may be by a rounded reciprocal.
                FoldOp::Mean => {
                    let added = addition + arithmetic.sum_error(0.0) * result.magnitude() + stored;
                    tally.worst.through(width, |error| error + added)
                }
                _ => tally.worst.through(width, |_| f64::INFINITY),
            }
        });
        let reach = (fold.op == FoldOp::Sum && dtype.is_float()).then(|| Reach {
            sizes: tallies.map(|tally| FloatRange::point(tally.reach(arithmetic))),
            terms: tallies.cells().iter().fold(0.0, |most, tally| tally.count.max(most)),
            arithmetic,
        });
        // A pass over weights has a cell for each filter, whether or not the stage tracks it.
        let is_untracked = |variable| !self.ranges.variable(variable).is_some_and(|known| known.is_tracked());
        let errors = errors.reduce(is_untracked, |errors| errors.iter().copied().fold(Error::NONE, Error::max));
        (errors, reach.map(|reach| Reach { sizes: reach.sizes.without(is_untracked), ..reach }))
    }

    fn tallies(&mut self, fold: &Fold) -> Grid<Tally> {
        let groups = self.within(&fold.loops, &[&fold.body], MOST_CELLS, |this| {
            let terms = this.operand(&fold.body).0.zip(&this.ranges.truth(&fold.guard), |term, guard| (term, guard));
            let others = fold.loops.iter().filter(|(variable, _)| !terms.varies_with(number(variable)));
            let counts = this.ranges.count(others.map(|(_, extent)| extent)).hull();
            terms.map(|(term, guard)| (term, FloatRange::from(counts).magnitude() * guard.magnitude()))
        });
        groups.reduce(
            |variable| binds(fold, variable),
            |groups| {
                let mut tally = Tally::EMPTY;
                for &((range, error), count) in groups.iter().filter(|(_, count)| *count > 0.0) {
                    tally.add(count, (range.low(), range.high()), error);
                }
                tally
            },
        )
    }

    /// The tallies of a sum of products with weights, each taken with its own sign and size.
    fn weighted(&mut self, fold: &Fold) -> Option<Grid<Tally>> {
        let dtype = Some(fold.body.dtype).filter(|dtype| dtype.is_float())?;
        let (factor, mut source) = self.ranges.split_weights(fold)?;
        let factors = self.factors(fold, factor, &source);
        if !factors.cells().iter().all(|(range, _)| range.is_finite()) {
            return None;
        }
        let (arithmetic, storage) = (self.ranges.accumulator(dtype), self.ranges.storage(dtype));
        let (roundoff, lost) = (arithmetic.relative_error(), arithmetic.underflow_error());
        let (share, mut amount) = source.error;
        amount += if storage.flush_subnormals { storage.underflow_error() } else { 0.0 };

        let in_row = source.axes.len().min(1);
        source.arrange(in_row);
        let (outer, row) = source.axes.split_at(source.axes.len() - in_row);
        let outer: Vec<Axis> = union([outer, factors.axes()]).into_iter().filter(|axis| !row.contains(axis)).collect();
        let kept: Vec<Axis> = union([&outer[..], row]).into_iter().filter(|axis| !binds(fold, axis.0)).collect();
        let [factor_rows, tally_rows] = [factors.axes(), &kept[..]].map(|axes| offsets(axes, &outer));
        let [factor_columns, tally_columns] = [factors.axes(), &kept[..]].map(|axes| offsets(axes, row));
        let (shares, mut weights) = (source.shares(&outer), vec![0.0; volume(row)]);
        let mut tallies = vec![Tally::EMPTY; volume(&kept)];
        for point in 0..volume(&outer) {
            source.fill(&|read| shares[read][point], 0, &mut weights);
            if !weights.iter().all(|weight| weight.is_finite()) {
                return None;
            }
            for (column, weight) in weights.iter().enumerate() {
                let (range, error) = factors.cells()[factor_rows[point] + factor_columns[column]];
                let (low, high) = range.finite().unwrap_or((0.0, 0.0));
                let size = high.max(-low);
                let (product, off) = (times(size, weight.abs()), times(size, share * weight.abs() + amount));
                let added = if product + off > 0.0 { off + roundoff * (product + off) + lost } else { 0.0 };
                let ends = if *weight < 0.0 { (high * weight, low * weight) } else { (low * weight, high * weight) };
                let error = error.with(error, |error, _| times(error, weight.abs()) + jump_if_unknown(error) + added);
                tallies[tally_rows[point] + tally_columns[column]].add(1.0, (ends.0 - off, ends.1 + off), error);
            }
        }
        Some(Grid::new(kept, tallies))
    }

    /// The other side of the products, with a cell for each weight that is summed over.
    fn factors(&mut self, fold: &Fold, factor: &Expr, source: &Source) -> Grid<(FloatRange, Error)> {
        let summed: Vec<Axis> = source.axes.iter().copied().filter(|axis| binds(fold, axis.0)).collect();
        let mut scope = self.ranges.within_tracking(&fold.loops, &summed, |ranges| ranges.scope.clone());
        let mut products = volume(&source.axes);
        for variable in
            scope.iter_mut().filter(|outer| !outer.values.axes().iter().all(|axis| source.axes.contains(axis)))
        {
            products = products.saturating_mul(variable.values.cells().len());
            if products > MOST_PRODUCTS || !variable.is_loop {
                variable.values = Grid::uniform(variable.values.hull());
            }
        }
        self.in_scope(scope, |this| this.operand(factor).0)
    }
}

/// Not even a zero weight makes up for a factor that may be infinite in the real run.
fn jump_if_unknown(error: f64) -> f64 {
    if error.is_finite() { 0.0 } else { error }
}
