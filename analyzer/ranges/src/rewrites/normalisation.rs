//! Rows that are divided by their deviation, which ONNX Runtime runs, or fuses into, one kernel.
//!
//! That kernel may keep a running mean `m` (Welford, 1962). For `k` from 1 it takes `δ = x - m`, steps `m` by `δ / k`,
//! and adds `T = δ · (x - m)` to a sum that stands for `n` times the variance. No `T` is negative, so there is no NaN.
//! But where a row is nearly constant, the rounding of `m` is as large as the deviation. Two bounds hold:
//!
//! - Each step of `m` errs by a roundoff of the row's size `M`. So the mean, and the deviation, are off by less than
//!   `(2n + 16) · u · M`.
//! - `m` is a float, so rounding at worst doubles a step `s`. Then `s² ≤ c² · T`, with `c² = 4 / (k (k - 2))` from the
//!   third element on. An element less the last mean is `x - m` at its own turn, less the later steps, and Cauchy and
//!   Schwarz bound that by the sum of `T`. The second step has `c² = 9 / 4`, unless the first two elements are
//!   neighbouring floats: then `m` may jump to the second, `T` is 0, and the first element is one spacing further off.

use tensorproof_domains::float::{FloatRange, Format};
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Binary, Expr, Fold, FoldOp, Kind, Unary};

use super::Drift;
use crate::evaluate::Evaluator;

/// Below this, an epsilon may not cover the squares that underflow.
const LEAST_EPSILON: f64 = 1e-30;
/// Covers the roundings of the kernel's root and quotient, and those that the bounds on a step leave out.
const MARGIN: f64 = 1.0 + 1e-5;

/// An element of a row that is standardised with a running mean.
pub struct Running {
    /// The row's norm, if the mean were exact.
    pub norm: f64,
    /// How far the mean and the deviation are off, in deviations.
    pub error: f64,
    /// The element's place in the row.
    pub place: Size,
    count: f64,
    element: Expr,
    /// A spacing of the first element, in deviations, is at most its size times the first number, plus the second.
    spacing: (f64, f64),
}

/// `numerator / sqrt(mean square + epsilon)`.
struct Quotient {
    numerator: Expr,
    deviation: Expr,
    epsilon: FloatRange,
}

impl Evaluator<'_> {
    pub(super) fn of_fused(&mut self, expr: &Expr, written: &Table) -> Option<Grid<Drift>> {
        let quotient = self.over_deviation(expr)?;
        let rounded = quotient.epsilon_error();
        let Some(running) = self.running_in(&quotient) else {
            let drift = |cell: FloatRange| Drift {
                distance: rounded * cell.magnitude(),
                lost: 0.0,
                largest: f64::INFINITY,
                keeps_sign: true,
            };
            return (rounded > 0.0).then(|| written.map(|cell| drift(cell.finite_part())));
        };
        let places = self.position(&running.place).map(|place| place.low().unwrap_or(0) as f64);
        let largest = places.zip(&self.table(&running.element), |place, element| running.largest(place, element));
        Some(written.zip(&largest, |cell, largest| {
            let size = cell.finite_part().magnitude();
            Drift { distance: running.error * (1.0 + size) + rounded * size, lost: 0.0, largest, keeps_sign: false }
        }))
    }

    pub fn running(&mut self, expr: &Expr) -> Option<Running> {
        self.over_deviation(expr).and_then(|quotient| self.running_in(&quotient))
    }

    /// A bound of the norm of a row of these quotients, given one for the stages as written.
    pub fn norm_in_either_form(&mut self, expr: &Expr, written: f64) -> f64 {
        let Some(running) = self.running(expr) else { return written };
        // The squares of all the `c` by which any element is moved add up to this.
        let steps = (2.25 + 4.0 * (1.0 + running.count.ln())).sqrt();
        let jump = running.jump(self.range_of(&running.element));
        written.max((running.norm * (1.0 + running.error)).min(running.norm * (1.0 + steps) + jump))
    }

    fn over_deviation(&mut self, expr: &Expr) -> Option<Quotient> {
        let (Kind::Binary(op @ (Binary::Div | Binary::Mul), a, b), true) = (expr.kind(), self.is_optimised()) else {
            return None;
        };
        // The optimiser turns `(1 / d) * x` into a quotient first.
        let is_statistic = |part: &Expr| self.reads_statistic(part);
        let (numerator, by) =
            if is_statistic(b) { (a, b) } else { (*op == Binary::Mul && is_statistic(a)).then_some((b, a))? };
        let deviation = match (op, self.operation(by).kind()) {
            (Binary::Div, _) => by.clone(),
            (_, Kind::Binary(Binary::Div, one, deviation)) if self.range_of(one).as_point() == Some(1.0) => {
                deviation.clone()
            }
            _ => return None,
        };
        let root = self.through_casts(&deviation);
        let Kind::Unary(Unary::Sqrt, sum) = root.kind() else { return None };
        let sum = self.through_casts(sum);
        let Kind::Binary(Binary::Add, a, b) = sum.kind() else { return None };
        let epsilon = self.range_of(if self.reads_statistic(a) { b } else { a });
        Some(Quotient { numerator: numerator.clone(), deviation, epsilon })
    }

    fn running_in(&mut self, quotient: &Quotient) -> Option<Running> {
        let centred = self.through_casts(&quotient.numerator);
        let Kind::Binary(Binary::Sub, element, mean) = centred.kind() else { return None };
        let mean = self.through_casts(mean);
        let Kind::Fold(row @ Fold { op: FoldOp::Mean, .. }) = mean.kind() else { return None };
        let position = self.term_of(element, row, &row.body)?;
        let place = position.iter().zip(&row.loops).fold(Size::ZERO, |place, (at, (_, extent))| place * extent + at);

        let (arithmetic, count) = (self.storage(element.dtype.widened()), self.most_terms(row));
        let (roundoff, size) = (arithmetic.format.unit_roundoff(), self.largest_addend(element, 2));
        let off = (2.0 * count + 16.0) * (roundoff * size + arithmetic.underflow_error());
        let epsilon = quotient.epsilon.low().min(Format::F32.round(quotient.epsilon.low()));
        let floor = if epsilon >= LEAST_EPSILON { epsilon.sqrt() } else { 0.0 };
        let least = floor.max(self.range_of(&quotient.deviation).low() - off);
        let norm = (count * (1.0 + arithmetic.sum_error(count))).sqrt() * MARGIN;
        // A sum that the kernel takes in another order moves the element by a few roundoffs of its addends.
        let unit = 2.0 * roundoff * MARGIN / floor;
        let spacing = (unit, unit * 4.0 * roundoff * size + arithmetic.underflow_error() / floor);
        Some(Running { norm, error: off / least * MARGIN, place, count, element: element.clone(), spacing })
    }

    /// The kernel adds a residual and a bias itself, in its own order.
    fn largest_addend(&mut self, expr: &Expr, depth: usize) -> f64 {
        let magnitude = self.range_of(expr).finite_part().magnitude();
        match (depth > 0).then(|| self.operation(expr)).as_ref().map(Expr::kind) {
            Some(Kind::Binary(Binary::Add, a, b))
                if [a, b].iter().all(|part| !matches!(part.kind(), Kind::Fold(_))) =>
            {
                magnitude.max(self.largest_addend(a, depth - 1)).max(self.largest_addend(b, depth - 1))
            }
            _ => magnitude,
        }
    }

    /// The operation that computes the value, whichever float types it passed through.
    fn through_casts(&self, expr: &Expr) -> Expr {
        let operation = self.operation(expr);
        match operation.kind() {
            Kind::Cast(_, inner) if inner.dtype.is_float() => self.through_casts(inner),
            _ => operation,
        }
    }
}

impl Running {
    /// How far step `k` of the mean, from 2 on, may go for each root of what it adds to the sum of squares.
    pub fn step(k: usize) -> f64 {
        if k == 2 { 1.5 } else { 2.0 / ((k * (k - 2)) as f64).sqrt() }
    }

    /// How much further off the first element may be.
    pub fn jump(&self, element: FloatRange) -> f64 {
        let jump = self.spacing.0 * element.finite_part().magnitude() + self.spacing.1;
        if jump.is_nan() { f64::INFINITY } else { jump }
    }

    pub fn element(&self) -> &Expr {
        &self.element
    }

    /// A bound of the elements from that place on. From place `i`, the later `c²` add up to less than `4 / i`.
    fn largest(&self, place: f64, element: FloatRange) -> f64 {
        let related = match place {
            _ if self.spacing.0.is_infinite() => f64::INFINITY,
            0.0 => self.norm * 5.25f64.sqrt() + self.jump(element),
            _ => self.norm * (1.0 + 4.0 / place).sqrt(),
        };
        related.min(self.norm + self.error)
    }
}

impl Quotient {
    /// The kernel holds its epsilon in `float32`, which moves a result by this share.
    fn epsilon_error(&self) -> f64 {
        let Some(written) = self.epsilon.as_point().filter(|epsilon| *epsilon > 0.0) else { return 0.0 };
        let held = Format::F32.round(written);
        (held - written).abs() / held.min(written)
    }
}
