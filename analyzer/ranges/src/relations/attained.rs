//! Folds of which one term is known: a row of `x - max x` holds a zero, a mask may be promised to
//! hold a one, and a causal mask leaves the first position open.

use std::cell::Cell;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_domains::{Budget, Lattice};
use tensorproof_ir::stage::{Binary, Definition, Expr, Fold, FoldOp, Kind, Tensor};

use crate::evaluate::Evaluator;
use crate::syntax::mentions;

const OPENED: Budget = Budget::new(32, "definitions opened in search of a known term");

impl Evaluator<'_> {
    /// Raises the low end of a maximum, or of a sum of natural terms, to that of a term that it surely has.
    pub fn with_attained_term(&mut self, fold: &Fold, total: Table) -> Table {
        let is_filled = || fold.guard == Cond::TRUE && (fold.inhabited || !self.points(fold).contains(0));
        if !matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Max) || !is_filled() {
            return total;
        }
        // A maximum may forget terms at a NaN, and a sum cannot.
        if fold.op == FoldOp::Max && total.hull().nan {
            return total;
        }
        let mut floor = f64::NEG_INFINITY;
        for term in [self.attained_term(fold), self.first_term(fold, &total)].into_iter().flatten() {
            if !term.without_nan().is_bottom() {
                floor = floor.max(term.low());
            }
        }
        if fold.op != FoldOp::Max {
            let dtype = fold.body.dtype;
            if floor <= 0.0 || self.within_tracking(&fold.loops, &[], |this| this.range_of(&fold.body)).low() < 0.0 {
                return total;
            }
            let share =
                if fold.op == FoldOp::Mean { 1.0 / self.most_terms(fold) / self.rounding_of(dtype).0 } else { 1.0 };
            let exact = FloatRange::point(floor) * FloatRange::point(share);
            floor = if dtype.is_float() { self.accumulator(dtype).round(exact).low() } else { exact.low().floor() };
        }
        total.map(|cell| cell.restricted(floor, f64::INFINITY))
    }

    /// A range that holds some term.
    fn attained_term(&mut self, fold: &Fold) -> Option<FloatRange> {
        let leads_there = |tensor: &Tensor| self.values.entries[tensor.id.0].links.attained.is_some();
        let is_promising = |part: &Expr| match part.kind() {
            Kind::Load(tensor, _) => leads_there(tensor),
            Kind::Binary(Binary::Sub, _, b) => self.reads_statistic(b),
            _ => false,
        };
        // Behind `x - max x` nothing is opened, since `x` must stay as the maximum spells it.
        let shift = Cell::new(None);
        let is_on_the_way = |tensor: &Tensor| {
            let is_opened = leads_there(tensor) && shift.get().is_none_or(|shift| tensor.id >= shift);
            let is_computed = matches!(self.plan[tensor.id].definition, Definition::Map(_));
            if is_opened && is_computed && self.values.entries[tensor.id.0].links.attained == Some(0) {
                shift.set(Some(tensor.id));
            }
            is_opened
        };
        let body =
            fold.body.contains(is_promising).then(|| self.inline(&fold.body, &is_on_the_way, &mut OPENED.fuel()))?;
        self.within_tracking(&fold.loops, &[], |this| {
            let (part, value) = this.find_attained(&body, fold)?;
            Some(this.with_pin(part, Table::uniform(value), |this| this.table(&body).hull()))
        })
    }

    /// The first part of which some value is known. Under a lookup that moves with the fold, or under another fold,
    /// each term may come from another row.
    fn find_attained<'e>(&mut self, part: &'e Expr, fold: &Fold) -> Option<(&'e Expr, FloatRange)> {
        match part.kind() {
            Kind::Fold(_) => None,
            Kind::Lookup(lookup, _) if fold.loops.iter().any(|(variable, _)| mentions(&lookup.index, variable)) => None,
            _ => match self.attained_by(part, fold) {
                Some(value) => Some((part, value)),
                None => part.children().find_map(|child| self.find_attained(child, fold)),
            },
        }
    }

    /// A range that holds the part's value at some point of the fold's loops.
    fn attained_by(&mut self, part: &Expr, fold: &Fold) -> Option<FloatRange> {
        let runs_over = |position: &Size, extent: &Size| {
            let runs_along = |(variable, length): &&(Symbol, Size)| {
                position.as_symbol() == Some(variable) && self.equal_sizes(length, extent)
            };
            fold.loops.iter().find(runs_along).map(|(variable, _)| variable)
        };
        match part.kind() {
            Kind::Binary(Binary::Sub, x, greatest) => {
                let row = self.statistic(greatest, FoldOp::Max)?;
                let position = self.term_of(x, &row, &row.body)?;
                let covers = |(axis, (_, extent)): (usize, &(Symbol, Size))| {
                    let is_free =
                        |variable| !mentions(greatest, variable) && !position[..axis].contains(&position[axis]);
                    *extent == Size::ONE || runs_over(&position[axis], extent).is_some_and(is_free)
                };
                let (is_whole, zero) =
                    (row.loops.iter().enumerate().all(covers), FloatRange::within(self.reading_error(x, greatest)));
                is_whole.then(|| zero.join(&self.range_of(part).meet(&FloatRange::NAN)))
            }
            Kind::Load(tensor, index) => {
                let Definition::Input(name) = &self.plan[tensor.id].definition else { return None };
                let axis = self.values.contract.inputs.get(name)?.value.nonzero_along?;
                let variable = runs_over(index.get(axis)?, &tensor.shape[axis])?;
                let range = self.hull_of(tensor);
                let least =
                    if tensor.dtype.is_float() { self.storage(tensor.dtype).format.spacing_at(0.0) } else { 1.0 };
                let is_row = index.iter().filter(|at| at.mentions(variable)).count() == 1;
                let nonzero = self.storage(tensor.dtype).flush(range.restricted(least, f64::INFINITY));
                (is_row && range.low() >= 0.0).then_some(nonzero)
            }
            _ => None,
        }
    }

    /// The first term of a maximum that may be minus infinity.
    fn first_term(&mut self, fold: &Fold, total: &Table) -> Option<FloatRange> {
        if fold.op != FoldOp::Max || !total.hull().minus_infinity {
            return None;
        }
        let may_mask = |tensor: &Tensor| !tensor.dtype.is_float() || self.hull_of(tensor).minus_infinity;
        let first =
            fold.body.substitute(&|symbol| fold.loops.iter().any(|(bound, _)| bound == symbol).then_some(Size::ZERO));
        let inlined = self.inline(&first, &may_mask, &mut OPENED.fuel());
        Some(self.range_of(&inlined).meet(&self.range_of(&first)))
    }
}
