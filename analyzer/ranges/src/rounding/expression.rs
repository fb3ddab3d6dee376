//! The errors of the parts of a stage's expression.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, Expr, Kind};

use super::scalar::{self, Error, jump, rounding, times, width};
use super::sums::Reach;
use super::{Pass, worst};

/// A difference cancels if its operands are so many times as large as it is.
const CANCELLATION: f64 = 64.0;

impl Pass<'_> {
    pub(super) fn error(&mut self, expr: &Expr) -> Grid<Error> {
        self.bounded(expr, None).0
    }

    /// The errors, and for a sum how far its partial sums reach. `result` is the part's table, if it is at hand.
    pub(super) fn bounded(&mut self, expr: &Expr, result: Option<Table>) -> (Grid<Error>, Option<Reach>) {
        let (dtype, arithmetic) = (expr.dtype, self.ranges.storage(expr.dtype));
        let table = |this: &mut Self| result.unwrap_or_else(|| this.ranges.table(expr));
        let errors = match expr.kind() {
            Kind::Size(_) => Grid::uniform(Error::NONE),
            Kind::Random(_) => Grid::uniform(Error::UNKNOWN),
            Kind::Literal(value) => {
                // An operator's constant may stand for a number that the type does not hold, such as 1/√2.
                let value = value.0.to_f64();
                let is_rounded = value.is_finite() && (4.0 * value).fract().abs() > 0.0;
                Grid::uniform(Error::NONE.plus(if is_rounded { rounding(arithmetic, value.abs()) } else { 0.0 }))
            }
            Kind::Load(tensor, _) => {
                let mut errors = self.load(tensor, expr);
                if arithmetic.flush_subnormals && dtype.is_float() {
                    errors = errors.map(|error| error.plus(arithmetic.underflow_error()));
                }
                let reach = self.sums.get(&tensor.id).cloned();
                let reach = reach.map(|reach| Reach { sizes: self.read(tensor, expr, reach.sizes.clone()), ..reach });
                return (errors, reach);
            }
            Kind::Fold(fold) => {
                let result = table(self);
                return self.fold(fold, dtype, &result);
            }
            Kind::Binary(op, a, b) => {
                let result = table(self);
                return self.binary(*op, a, b, &result);
            }
            Kind::Unary(op, a) => table(self).zip(&self.operand(a).0, |result, (range, error)| {
                error.through(width(result), |error| {
                    if dtype.is_float() { scalar::unary(*op, arithmetic, range, error, result) } else { jump(error) }
                })
            }),
            Kind::Cast(mode, a) => table(self).zip(&self.operand(a).0, |result, (range, error)| {
                if !scalar::is_faithful(*mode, a.dtype, dtype, range) {
                    return Error::UNKNOWN;
                }
                error.through(width(result), |error| scalar::cast(a.dtype, dtype, arithmetic, range, error))
            }),
            Kind::Select(cond, a, b) => {
                let (result, (truths, _)) = (table(self), self.operand(cond));
                let chosen = self.chosen(&truths.map(|(truth, _)| truth), a, b);
                let flips = truths.map(|(_, error)| error);
                if worst(&flips) == Error::NONE {
                    return (chosen, None);
                }
                let gaps = self.gap_at_flip(cond, a, b).zip(&result, |gap, result| (gap, width(result)));
                chosen.zip(&flips, |chosen, flip| (chosen, flip)).zip(&gaps, |(chosen, flip), (gap, most)| {
                    chosen.both_through(flip, most, |error, flip| if flip > 0.0 { error + gap } else { error })
                })
            }
            Kind::Guard(cond, a, b) => self.chosen(&self.ranges.truth(cond), a, b),
            Kind::Lookup(lookup, body) => {
                let misplaced = worst(&self.error(&lookup.index)).unknown_unless_exact();
                self.ranges.bind(lookup);
                let errors = self.error(body);
                self.ranges.scope.pop();
                errors.map(|error| error.max(misplaced))
            }
        };
        (errors, None)
    }

    pub(super) fn operand(&mut self, expr: &Expr) -> (Grid<(FloatRange, Error)>, Option<Reach>) {
        let table = self.ranges.table(expr);
        let (errors, reach) = self.bounded(expr, Some(table.clone()));
        (table.zip(&errors, |range, error| (range, error)), reach)
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr, result: &Table) -> (Grid<Error>, Option<Reach>) {
        let ((x, x_reach), (y, y_reach)) = (self.operand(a), self.operand(b));
        let compares = matches!(op, Binary::Equal | Binary::Less | Binary::LessEqual);
        let (dtype, arithmetic) = (if compares { DType::Bool } else { a.dtype }, self.ranges.storage(a.dtype));
        let (mut fused, mut reach) = (Grid::uniform(0.0), None);
        for (sum, other, term, operand) in [(x_reach, &y, a, b), (y_reach, &x, b, a)] {
            let Some(sum) = sum else { continue };
            let charged = match (op, operand.as_literal()) {
                (Binary::Add, _) => {
                    let addends = other.map(|(range, _)| range);
                    // A kernel that has its own bias may still start from the residual that is added next.
                    reach = matches!(term.kind(), Kind::Fold(_)).then(|| sum.raised(&addends));
                    sum.started_from(&addends)
                }
                (Binary::Mul, Some(factor)) => reach.insert(sum.scaled(factor.to_f64())).whole_error(),
                _ => continue,
            };
            fused = fused.zip(&charged, |a, b| a + b);
        }
        if let (Binary::Mul, Kind::Binary(Binary::Sub, _, mean)) = (op, a.kind()) {
            // A kernel may multiply `(x - mean) * gain` out, so that it rounds products of the mean's size.
            let share = self.ranges.storage(dtype.widened()).sum_error(2.0);
            let shifts = self.ranges.table(mean).zip(&y, |mean, (gain, _)| times(mean.magnitude(), gain.magnitude()));
            let charged = shifts.zip(result, |shift, result| share * (2.0 * shift + result.magnitude()));
            fused = fused.zip(&charged, |a, b| a + b);
        }
        let mut cancels = false;
        let results = result.zip(&fused, |result, fused| (result, fused));
        let errors = x.zip(&y, |x, y| (x, y)).zip(&results, |((x, of_x), (y, of_y)), (result, fused)| {
            cancels |= dtype.is_float()
                && matches!(op, Binary::Add | Binary::Sub)
                && of_x.max(of_y).total > 0.0
                && x.magnitude().min(y.magnitude()) > CANCELLATION * result.magnitude();
            of_x.both_through(of_y, width(result), |of_x, of_y| match () {
                () if dtype.is_float() => scalar::binary(op, arithmetic, [x, y, result], [of_x, of_y]) + fused,
                // An integer's power with a float exponent truncates an approximation.
                () if op == Binary::Pow && b.dtype.is_float() => f64::INFINITY,
                () => jump(of_x + of_y),
            })
        });
        self.cancels |= cancels;
        (errors, reach)
    }

    /// The errors of the sides that may be chosen.
    fn chosen(&mut self, truths: &Table, then: &Expr, otherwise: &Expr) -> Grid<Error> {
        let mut side = |expr: &Expr, truth: f64| {
            let errors = if truths.hull().contains(truth) { self.error(expr) } else { Grid::uniform(Error::NONE) };
            errors.zip(truths, |error, truths| if truths.contains(truth) { error } else { Error::NONE })
        };
        side(then, 1.0).zip(&side(otherwise, 0.0), Error::max)
    }

    /// How far apart the two sides can be where rounding flips the choice. A value that is compared with a
    /// constant is then within its own error of it, where the sides of a continuous function nearly meet.
    fn gap_at_flip(&mut self, cond: &Expr, then: &Expr, otherwise: &Expr) -> Grid<f64> {
        let compared = match cond.kind() {
            Kind::Binary(Binary::Less | Binary::LessEqual, a, b) if a.dtype.is_float() => {
                [(a, b), (b, a)].into_iter().find(|(_, limit)| limit.as_literal().is_some())
            }
            _ => None,
        };
        let depth = self.ranges.pins.len();
        if let Some((value, limit)) = compared {
            let near = self.operand(value).0.zip(&self.operand(limit).0, |(range, error), (limit, of_limit)| {
                range.meet(&(limit + FloatRange::within(error.total + of_limit.total)))
            });
            self.ranges.pins.push((value.clone(), near));
        }
        let gaps = self.ranges.table(then).zip(&self.ranges.table(otherwise), |then, otherwise| {
            let gap = then - otherwise;
            if gap.is_finite() { gap.magnitude() } else { f64::INFINITY }
        });
        self.ranges.pins.truncate(depth);
        gaps
    }
}
