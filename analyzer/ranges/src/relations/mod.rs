//! Facts that ranges alone cannot show, found by reading through definitions.
//!
//! Each narrows a range that plain evaluation gave. All of them assume that a tensor has one value
//! in a run, whichever node reads it.

mod attained;
mod harmless;
mod links;
mod matching;
mod pieces;
mod quotient;
mod selected;

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind, Unary};

pub use self::links::Links;
use crate::evaluate::Evaluator;

impl Evaluator<'_> {
    /// Narrows the table of a float operation that sets a tensor against its own reduction.
    pub fn relate(&mut self, expr: &Expr, table: Table) -> Table {
        let (low, high) = match expr.kind() {
            Kind::Binary(Binary::Sub, a, b) => {
                let ((low, high), error) = (self.difference(a, b), self.reading_error(a, b));
                (low - error, high + error)
            }
            Kind::Binary(Binary::Mul | Binary::Div, ..) => {
                let shared = self.share(expr).map(|share| FloatRange::within(share.largest));
                let Some(exact) = shared.or_else(|| self.mean_under_weights(expr)) else { return table };
                let rounded = self.storage(expr.dtype).round(exact);
                (rounded.low(), rounded.high())
            }
            _ => return table,
        };
        if low.is_infinite() && high.is_infinite() { table } else { table.map(|cell| cell.restricted(low, high)) }
    }

    /// The ends of `a - b`, as far as one is computed from the other.
    fn difference(&mut self, a: &Expr, b: &Expr) -> (f64, f64) {
        if self.is_floor_of(b, a) {
            return (0.0, 1.0);
        }
        let mut at_most = |a, b| self.is_bounded_by(a, b, FoldOp::Max) || self.is_bounded_by(b, a, FoldOp::Min);
        let (is_natural, high) = (at_most(b, a), if at_most(a, b) { 0.0 } else { f64::INFINITY });
        (if is_natural || self.is_spread(a, b) { 0.0 } else { f64::NEG_INFINITY }, high)
    }

    fn is_floor_of(&self, floor: &Expr, x: &Expr) -> bool {
        let rounds_down = |expr: &Expr| matches!(expr.kind(), Kind::Unary(Unary::Floor, _));
        let is_defined_so = matches!(floor.kind(), Kind::Load(of, _) if self.plan[of.id].definition.expressions().into_iter().any(rounds_down));
        (rounds_down(floor) || is_defined_so)
            && matches!(self.operation(floor).kind(), Kind::Unary(Unary::Floor, operand) if self.same(operand, x))
    }

    /// Whether the two are the maximum and the minimum of the same terms, of which there is one.
    fn is_spread(&mut self, greatest: &Expr, least: &Expr) -> bool {
        let Some(a) = self.statistic(greatest, FoldOp::Max) else { return false };
        let is_filled = a.inhabited || !self.points(&a).contains(0);
        is_filled
            && self.statistic(least, FoldOp::Min).is_some_and(|b| self.have_same_terms(&a, &b))
            && self.is_ordered(&a)
    }

    /// Whether `extreme` is a fold of that kind with `x` among its terms.
    fn is_bounded_by(&mut self, x: &Expr, extreme: &Expr, op: FoldOp) -> bool {
        self.statistic(extreme, op)
            .is_some_and(|fold| self.term_of(x, &fold, &fold.body).is_some() && self.is_ordered(&fold))
    }

    /// Whether no term is NaN. Vector kernels forget the terms before one, so an extreme then bounds nothing.
    fn is_ordered(&mut self, fold: &Fold) -> bool {
        !self.range_of(&fold.body).nan
    }

    /// The fold of that kind whose result the expression is.
    fn statistic(&self, expr: &Expr, op: FoldOp) -> Option<Fold> {
        let operation = self.reads_statistic(expr).then(|| self.operation(expr))?;
        if let Kind::Fold(fold) = operation.kind() { (fold.op == op).then(|| fold.clone()) } else { None }
    }

    /// A quick test that spares most expressions a closer look.
    pub fn reads_statistic(&self, expr: &Expr) -> bool {
        expr.contains(|part| match part.kind() {
            Kind::Load(tensor, _) => self.values.entries[tensor.id.0].links.statistic.is_some(),
            other => matches!(other, Kind::Fold(_)),
        })
    }
}
