//! Folds over forms: products with weights, attention's scores and means, and a row's mean and variance.

use tensorproof_domains::balls::Form;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Table, offsets, volume};
use tensorproof_domains::matrix::{Matrix, norm, sum_error};
use tensorproof_domains::size::{Cond, Symbol};
use tensorproof_domains::{Budget, Lattice};
use tensorproof_ir::stage::{Binary, Definition, Expr, Fold, FoldOp, Kind, Step};

use super::read::{MOST_CHANNELS, Reader};
use crate::evaluate::binds;
use crate::syntax::{mentions, number};

const ENTRIES: Budget = Budget::new(1 << 22, "weights of one product under a norm ball");
const PRODUCTS: Budget = Budget::new(1 << 33, "multiplications of one product under a norm ball");
const HEADS: Budget = Budget::new(64, "heads of attention under a norm ball");

impl Reader<'_> {
    /// A range, NaN included, for a fold in the step's expression.
    pub fn fold_range(&mut self, step: &Step, expr: &Expr, fold: &Fold) -> Option<Table> {
        let total = match self.fold_form(fold) {
            Some(form) => {
                if matches!(&step.definition, Definition::Map(whole) if whole == expr) {
                    self.forms.insert(step.tensor.id, form.clone().rounded(self.evaluator.storage(expr.dtype)));
                }
                Table::new(form.axes.clone(), form.ranges())
            }
            None => self.within(&fold.loops, |reader| reader.inner_product(fold))?,
        };
        Some(total.map(|cell| crate::primitive::stored(expr.dtype, self.evaluator.storage(expr.dtype).round(cell))))
    }

    /// The form of a sum before it is rounded to its type.
    pub fn fold_form(&mut self, fold: &Fold) -> Option<Form> {
        if fold.guard != Cond::TRUE || !matches!(fold.op, FoldOp::Sum | FoldOp::Mean) {
            return None;
        }
        match (fold.op, fold.body.kind()) {
            (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) => {
                self.times_weights(fold).or_else(|| self.mixed(fold, a, b)).or_else(|| self.mixed(fold, b, a))
            }
            _ => self.within(&fold.loops, |reader| {
                let (form, summed) = (reader.form(&fold.body)?, reader.summed(fold)?);
                let mut ones = Matrix::zeros(form.centre.len(), 1);
                ones.cells_mut().fill(if fold.op == FoldOp::Mean { 1.0 / form.centre.len() as f64 } else { 1.0 });
                // A mean's sum is that many times larger.
                let form =
                    (form.axes == summed && reader.is_safe(fold, form.magnitudes().iter().sum())).then_some(form)?;
                reader.transformed(fold, &form, Vec::new(), &ones, (0.0, 0.0))
            }),
        }
    }

    fn times_weights(&mut self, fold: &Fold) -> Option<Form> {
        let Kind::Binary(_, a, b) = fold.body.kind() else { return None };
        let (x, y) = self.within(&fold.loops, |reader| (reader.form(a), reader.form(b)));
        let form = x.xor(y)?;
        let (factor, mut source) = self.evaluator.split_weights(fold)?;
        let (mut summed, mut filters): (Vec<Axis>, Vec<Axis>) =
            source.axes.iter().partition(|axis| binds(fold, axis.0));
        summed.sort_unstable();
        filters.sort_unstable();
        let is_one_row = filters.iter().all(|axis| !mentions(factor, &Symbol::Loop(axis.0)));
        let entries = volume(&filters).saturating_mul(volume(&summed).max(form.dimension()));
        let is_dear = !ENTRIES.covers(entries) || !PRODUCTS.covers(volume(&filters).saturating_mul(form.entries()));
        if form.axes != summed || !is_one_row || is_dear || volume(&filters) > MOST_CHANNELS {
            return None;
        }
        let mut weights = Matrix::zeros(volume(&summed), volume(&filters));
        let cells = offsets(&[&summed[..], &filters].concat(), &source.axes);
        cells.into_iter().zip(source.all()).for_each(|(cell, weight)| weights.cells_mut()[cell] = weight);
        let is_finite = weights.frobenius().is_finite();
        is_finite.then(|| self.transformed(fold, &form, filters, &weights, source.error))?
    }

    fn transformed(
        &self,
        fold: &Fold,
        form: &Form,
        axes: Vec<Axis>,
        weights: &Matrix,
        error: (f64, f64),
    ) -> Option<Form> {
        let (share, lost) = self.errors(fold);
        let (result, size) = form.transformed(axes, weights, share + error.0 * (1.0 + share));
        let flushed = self.evaluator.storage(fold.body.dtype).underflow_error();
        let of_weights = 2.0 * (error.1 + flushed) * form.magnitudes().iter().sum::<f64>() * (1.0 + share);
        self.is_safe(fold, size).then(|| result.widened(0.0, lost + of_weights))
    }

    /// Rows of values under Softmax's weights.
    fn mixed(&mut self, fold: &Fold, weights: &Expr, values: &Expr) -> Option<Form> {
        let (mass, _) = self.evaluator.row_norm(weights, fold).filter(|(_, power)| *power == 1)?;
        let (form, range) =
            self.within(&fold.loops, |reader| (reader.form(values), reader.evaluator.range_of(weights)));
        let form = form.filter(|form| range.low() >= 0.0 && form.axes.iter().all(|axis| !binds(fold, axis.0)))?;
        let heads: Vec<_> = form.axes.iter().filter(|axis| mentions(weights, &Symbol::Loop(axis.0))).copied().collect();
        let (share, lost) = self.errors(fold);
        let mixed = HEADS.covers(volume(&heads)).then(|| form.mixed(&offsets(&heads, &form.axes), mass))?;
        self.is_safe(fold, norm(&mixed.magnitudes())).then(|| mixed.widened(share, lost))
    }

    /// A sum of products of two rows, or of a row with itself.
    fn inner_product(&mut self, fold: &Fold) -> Option<Table> {
        let summed =
            self.summed(fold).filter(|_| fold.guard == Cond::TRUE && matches!(fold.op, FoldOp::Sum | FoldOp::Mean))?;
        let body = self.evaluator.operation(&fold.body);
        let (x, y) = match body.kind() {
            Kind::Binary(Binary::Mul, a, b) if !self.evaluator.same(a, b) => {
                // Keys that come from a cache have only a box.
                let (x, other) = self.form(a).map(|x| (x, b)).or_else(|| Some((self.form(b)?, a)))?;
                let y = self.form(other).or_else(|| self.boxed(other, &x.axes))?;
                (x, Some(y))
            }
            Kind::Binary(Binary::Mul, a, _) => (self.form(a)?, None),
            Kind::Binary(Binary::Pow, a, b) if self.evaluator.range_of(b).as_point() == Some(2.0) => {
                (self.form(a)?, None)
            }
            _ => return None,
        };
        let kept: Vec<_> = x.axes.iter().filter(|axis| !summed.contains(axis)).copied().collect();
        // A term that is stored may overflow, though the sum would not.
        let overflows = body != fold.body && self.evaluator.range_of(&fold.body).may_be_infinite();
        if overflows || x.axes.len() != kept.len() + summed.len() || y.as_ref().is_some_and(|y| y.axes != x.axes) {
            return None;
        }
        let (order, length) = ([&kept[..], &summed].concat(), volume(&summed));
        let ordered = |form: Form| form.picked(order.clone(), &offsets(&form.axes, &order));
        let (x, y) = (ordered(x), y.map(ordered));
        let ((share, lost), (growth, of_term)) = (self.errors(fold), self.evaluator.rounding_of(body.dtype));
        let count = FloatRange::point(if fold.op == FoldOp::Mean { length as f64 } else { 1.0 });
        let cell = |group: usize| {
            let part =
                |form: &Form| form.picked(summed.clone(), &(group * length..(group + 1) * length).collect::<Vec<_>>());
            if self.deadline.has_passed() {
                return None;
            }
            let (x, y) = (part(&x), y.as_ref().map(part));
            let (exact, size) = match y {
                Some(y) => (x.dot(&y), norm(&x.magnitudes()) * norm(&y.magnitudes())),
                None => [x.norm().powi(2).next_up()].map(|most| (FloatRange::new(0.0, most), most))[0],
            };
            let error = size * ((1.0 + share) * growth - 1.0) + lost + length as f64 * of_term * (1.0 + share);
            self.is_safe(fold, size).then(|| {
                ((exact + FloatRange::within(error)) / count + FloatRange::within(lost)).join(&FloatRange::NAN)
            })
        };
        let cells = (volume(&kept) <= HEADS.steps && length <= 1 << 12)
            .then(|| (0..volume(&kept)).map(cell).collect::<Option<Vec<_>>>())??;
        Some(Table::new(kept, cells))
    }

    fn summed(&self, fold: &Fold) -> Option<Vec<Axis>> {
        self.axes(fold.loops.iter().map(|(variable, _)| number(variable)).collect())
    }

    /// A fold's error, as a share of the sum of its terms' sizes, and as an amount.
    fn errors(&self, fold: &Fold) -> (f64, f64) {
        let (arithmetic, terms) = (self.evaluator.accumulator(fold.body.dtype), self.evaluator.most_terms(fold));
        let share = arithmetic.sum_error(terms);
        (share, 2.0 * terms * arithmetic.underflow_error() * (1.0 + share))
    }

    /// Whether no partial sum overflows, if the terms' sizes add up to at most `size`.
    fn is_safe(&self, fold: &Fold, size: f64) -> bool {
        size * (1.0 + self.errors(fold).0) * (1.0 + sum_error(MOST_CHANNELS))
            <= self.evaluator.accumulator(fold.body.dtype).format.largest
    }
}
