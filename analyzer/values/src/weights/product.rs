//! Sums of `factor * weight`, as in MatMul, Gemm, Conv and Einsum, bounded with each weight's own sign.
//!
//! With each factor written as `middle ± radius`, the exact sum lies in `Σ middle·w ± Σ radius·|w|`,
//! and both ends are reached. The sums are taken in `f64`, so they are exact for 8-bit integers.

use rayon::prelude::*;
use tensorproof_domains::Lattice;
use tensorproof_domains::float::{Arithmetic, FloatRange, Format};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind};

use super::TASK;
use super::kernel::{self, Sums, Weight, vectorised};
use super::source::Source;
use crate::evaluate::{Evaluator, MOST_CHANNELS, binds, unless_overflowed};
use crate::grid::{Axis, Grid, Table, offsets, volume};
use crate::inline::{contains, number};

/// Weights are read once for each row of factors only while that takes at most so many products.
const MOST_PRODUCTS: usize = 1 << 20;
/// The columns of a task, whose sums then stay in the first cache.
const COLUMNS: usize = 1024;

impl Evaluator<'_> {
    /// The fold's table, if it sums products with weights.
    pub fn weighted_sum(&mut self, fold: &Fold) -> Option<Table> {
        let (factor, mut source) = self.split_weights(fold)?;
        let dtype = fold.body.dtype;
        let summed = |axis: &Axis| binds(fold, axis.0);
        let (sum_axes, filters): (Vec<Axis>, Vec<Axis>) = source.axes.iter().partition(|axis| summed(axis));
        let mut factors = self.within_tracking(&fold.loops, &sum_axes, |this| this.factors(fold, factor, &source.axes));
        if factors.hull().is_bottom() {
            return None;
        }
        let specials = factors.hull().non_finite_part();
        factors = factors.map(|cell| if cell.finite().is_some() { cell.finite_part() } else { FloatRange::ZERO });
        let rows: Vec<Axis> = factors.axes().iter().filter(|axis| !source.axes.contains(axis)).copied().collect();
        let (sums, weights) = Pass::new(&mut source, &factors, &rows, &summed).run();
        if !sums.cells().iter().flatten().all(|sum| sum.is_finite()) {
            return None;
        }
        if let Some((id, elements, _)) = source.as_stored().filter(|_| source.is_permutation()) {
            debug_assert_eq!(elements.len(), volume(&source.axes));
            self.values.entries[id.0].hull.get_or_init(|| weights);
        }
        let terms = volume(&sum_axes) as f64;
        let bound = Bound::new(self, dtype, terms, source.error, factors.hull(), weights);
        let mut spoilt = specials * weights;
        spoilt.nan |= spoilt.minus_infinity && spoilt.plus_infinity;
        let table = sums.map(|sums| bound.of(sums).join(&spoilt.non_finite_part()));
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
    fn new(
        evaluator: &Evaluator,
        dtype: DType,
        terms: f64,
        of_weights: (f64, f64),
        factors: FloatRange,
        weights: FloatRange,
    ) -> Self {
        let own = Arithmetic::from(Format::F64).sum_error(2.0 * terms + 8.0);
        let arithmetic = dtype.is_float().then(|| evaluator.accumulator(dtype));
        let error = arithmetic.map_or((own, 0.0), |arithmetic| {
            let flushed = if arithmetic.flush_subnormals { evaluator.storage(dtype).underflow_error() } else { 0.0 };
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

/// One reading of the weights for each row of factors.
struct Pass<'a> {
    source: &'a Source,
    /// The axes of the results, those of a row of weights last if it is not summed.
    axes: Vec<Axis>,
    /// The length of a row of weights, and whether it is summed.
    width: usize,
    row_is_summed: bool,
    /// For each point of the outer axes that are kept, and of those that are summed: where the factors lie.
    factor_offsets: [Vec<usize>; 2],
    /// The same for each array of weights.
    weight_offsets: [Vec<Vec<i64>>; 2],
    middles: Vec<f64>,
    radii: Vec<f64>,
}

/// Some outer points, some summed outer points and some columns.
type Task = [std::ops::Range<usize>; 3];

impl<'a> Pass<'a> {
    fn new(source: &'a mut Source, factors: &Table, rows: &[Axis], summed: &dyn Fn(&Axis) -> bool) -> Self {
        let row_is_summed = source.axes.last().is_none_or(summed);
        let joins_row =
            |axis: &&Axis| if row_is_summed { summed(axis) } else { !summed(axis) && !factors.varies_with(axis.0) };
        let count = source.axes.iter().rev().take_while(joins_row).count();
        source.arrange(count);
        let (outer, row) = source.axes.split_at(source.axes.len() - count);
        let (inner, kept): (Vec<Axis>, Vec<Axis>) = rows.iter().chain(outer).partition(|axis| summed(axis));
        let mut layout: Vec<_> = factors.axes().iter().filter(|axis| !row.contains(axis)).copied().collect();
        layout.extend(if row_is_summed { row } else { &[] });
        let halves = factors.spread(&layout).into_iter().map(|factor| {
            let middle = factor.low() / 2.0 + factor.high() / 2.0;
            (middle, (factor - FloatRange::point(middle)).magnitude())
        });
        let (middles, radii) = halves.unzip();
        Self {
            source,
            axes: [&kept[..], if row_is_summed { &[] } else { row }].concat(),
            width: volume(row),
            row_is_summed,
            factor_offsets: [&kept, &inner].map(|axes| offsets(&layout, axes)),
            weight_offsets: [&kept, &inner].map(|axes| source.shares(axes)),
            middles,
            radii,
        }
    }

    /// The sums for each result, and the hull of the weights.
    fn run(&self) -> (Grid<Sums<f64>>, FloatRange) {
        let [points, terms] = self.factor_offsets.each_ref().map(Vec::len);
        let split =
            |count: usize, each: usize| (0..count).step_by(each).map(move |first| first..count.min(first + each));
        let columns = if self.row_is_summed { self.width } else { self.width.div_ceil(self.width.div_ceil(COLUMNS)) };
        let terms_each = (2 * TASK).div_ceil(columns).max(terms.div_ceil(8)).min(terms);
        let mut tasks: Vec<Task> = Vec::new();
        for points in split(points, TASK.div_ceil(columns * terms_each)) {
            for columns in split(self.width, columns) {
                tasks.extend(split(terms, terms_each).map(|terms| [points.clone(), terms, columns.clone()]));
            }
        }
        let parts: Vec<_> = match &tasks[..] {
            [task] => vec![self.task(task)],
            _ => tasks.par_iter().map(|task| self.task(task)).collect(),
        };
        let (mut sums, mut weights) = (vec![[0.0; 3]; volume(&self.axes)], FloatRange::EMPTY);
        for ([points, _, columns], (part, hull)) in tasks.into_iter().zip(parts) {
            let (width, columns) = if self.row_is_summed { (1, 0..1) } else { (self.width, columns) };
            let results = points.flat_map(|point| columns.clone().map(move |column| point * width + column));
            for (at, result) in results.enumerate() {
                sums[result] = std::array::from_fn(|sum| sums[result][sum] + part[sum][at]);
            }
            weights = weights.join(&hull);
        }
        (Grid::new(self.axes.clone(), sums), weights)
    }

    fn task(&self, task: &Task) -> (Sums<Vec<f64>>, FloatRange) {
        let [points, terms, columns] = task.clone();
        let each = if self.row_is_summed { 1 } else { columns.len() };
        let mut sums = [(); 3].map(|()| vec![0.0; points.len() * each]);
        let [by_point, by_term] = &self.weight_offsets;
        let (mut keys, mut hull, mut buffer) = ((i32::MAX, i32::MIN), FloatRange::EMPTY, Vec::new());
        vectorised(
            #[inline(always)]
            || {
                for (at, point) in points.enumerate() {
                    let mut sums = sums.each_mut().map(|sums| &mut sums[at * each..][..each]);
                    let Some((_, elements, first)) = self.source.as_stored() else {
                        buffer.resize(columns.len(), 0.0);
                        for term in terms.clone() {
                            self.source.fill(
                                &|read| by_point[read][point] + by_term[read][term],
                                columns.start,
                                &mut buffer,
                            );
                            self.add([&buffer[..]], point, term, &mut sums);
                            hull = hull.join(&signs_of(&buffer));
                        }
                        continue;
                    };
                    let row = |term: usize| {
                        &elements[(first + by_point[0][point] + by_term[0][term]) as usize..][columns.clone()]
                    };
                    let mut term = terms.start;
                    while term < terms.end {
                        let count = if terms.end - term >= 4 { 4 } else { 1 };
                        if count == 4 {
                            self.add([row(term), row(term + 1), row(term + 2), row(term + 3)], point, term, &mut sums);
                        } else {
                            self.add([row(term)], point, term, &mut sums);
                        }
                        for term in term..term + count {
                            keys = kernel::widen_ends(row(term), |raw| kernel::ordered(i32::from_le_bytes(raw)), keys);
                        }
                        term += count;
                    }
                }
            },
        );
        let value = |key: i32| f32::from_bits(kernel::ordered(key) as u32).into();
        (sums, if keys.0 <= keys.1 { FloatRange::new(value(keys.0), value(keys.1)) } else { hull })
    }

    /// Adds the rows of the terms from `term` on.
    #[inline(always)]
    fn add<W: Weight, const ROWS: usize>(
        &self,
        rows: [&[W]; ROWS],
        point: usize,
        term: usize,
        sums: &mut Sums<&mut [f64]>,
    ) {
        let factor = |row: usize| self.factor_offsets[0][point] + self.factor_offsets[1][term + row];
        if self.row_is_summed {
            for (at, row) in rows.into_iter().enumerate() {
                let own = kernel::dot(row, &self.middles[factor(at)..], &self.radii[factor(at)..]);
                sums.iter_mut().zip(own).for_each(|(sum, own)| sum[0] += own);
            }
        } else {
            let factors = std::array::from_fn(|row| (self.middles[factor(row)], self.radii[factor(row)]));
            let [centres, spreads, sizes] = sums;
            kernel::add_rows(rows, factors, [centres, spreads, sizes]);
        }
    }
}

/// A range that holds the weights, and is only sharp about their signs.
#[inline(always)]
fn signs_of(weights: &[f64]) -> FloatRange {
    let (negative, positive) =
        weights.iter().fold((false, false), |(below, above), w| (below | (*w < 0.0), above | (*w > 0.0)));
    FloatRange::new(if negative { f64::MIN } else { 0.0 }, if positive { f64::MAX } else { 0.0 })
}
