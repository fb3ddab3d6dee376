//! Finds the folds that sum products with weights, and has the pass over the weights bound them.

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Grid, Table, volume};
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind};

use super::{Evaluator, MOST_CHANNELS, binds};
use crate::syntax::number;
use crate::weights::{Question, Source, Totals};

/// Weights are read once for each row of factors only while that takes at most so many products.
const MOST_PRODUCTS: usize = 1 << 20;

impl Evaluator<'_> {
    /// The fold's table, if it sums products with weights.
    pub fn weighted_sum(&mut self, fold: &Fold) -> Option<Table> {
        // The squares of weights, as in their norm, are weights themselves.
        let is_square = matches!(fold.body.kind(), Kind::Binary(Binary::Mul, a, b) if a == b);
        let squares = is_square.then(|| Fold { body: Expr::number(fold.body.dtype, 1.0) * &fold.body, ..fold.clone() });
        let (factor, source) = self.split_weights(squares.as_ref().unwrap_or(fold))?;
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
        let is_untracked = |variable: u32| !self.variable(variable).is_some_and(|known| known.is_tracked());
        Some(table.without(|variable| filters.iter().any(|axis| axis.0 == variable) && is_untracked(variable)))
    }

    /// The two sides of a sum of products, one of which is weights that depend on every loop.
    pub fn split_weights<'e>(&self, fold: &'e Fold) -> Option<(&'e Expr, Source)> {
        let (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) = (fold.op, fold.body.kind()) else { return None };
        let extent_of = |variable: u32| match fold.loops.iter().find(|(bound, _)| number(bound) == variable) {
            Some((_, extent)) => self.fixed(extent),
            None => self.fixed(&self.variable(variable).filter(|known| known.is_loop)?.extent),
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
            .filter(|(_, weights)| !weights.contains(is_variable))
            .find_map(|(factor, weights)| Some((factor, self.as_weights(weights, &extent_of).filter(usable)?)))
    }

    /// The factor's table, with zero where the guard may leave a term out.
    fn factors(&mut self, fold: &Fold, factor: &Expr, weights: &[Axis]) -> Table {
        let saved = self.scope.clone();
        let mut products = volume(weights);
        for variable in
            self.scope.iter_mut().filter(|outer| !outer.values.axes().iter().all(|axis| weights.contains(axis)))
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
