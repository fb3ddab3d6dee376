//! Constants that stand for another number: an operator's own, and those that the optimiser takes for a GELU's.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_ir::stage::{Binary, Expr, Kind, Unary};

use crate::evaluate::Evaluator;

const ROOT_OF_TWO_OVER_PI: f64 = FRAC_1_SQRT_2 * FRAC_2_SQRT_PI;
/// The factors in the formulas of GELU.
const FACTORS: [f64; 6] = [0.5, SQRT_2, FRAC_1_SQRT_2, 0.044_715, ROOT_OF_TWO_OVER_PI, 0.044_715 * ROOT_OF_TWO_OVER_PI];
/// The optimiser matches a constant within 1e-5 of its size and 1e-8, or as its type rounds it.
const TOLERANCE: f64 = 1.1e-5;

impl Evaluator<'_> {
    /// The table of one operand of `+ - * /` on floats, with the numbers that it may stand for.
    pub fn as_meant(&self, op: Binary, operand: &Expr, beside: &Expr, table: Table) -> Table {
        let is_arithmetic = matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div);
        let written = table.as_uniform().and_then(FloatRange::as_point).filter(|_| is_arithmetic);
        let Some((written, format)) = written.zip(operand.dtype.format()) else { return table };
        let meant = match operand.kind() {
            // It may be a number such as 1/√2. The bounds on rounding errors need the real result inside the range.
            Kind::Literal(_) if (4.0 * written).fract() != 0.0 && written.abs() >= format.smallest_normal() => {
                FloatRange::point(written) + FloatRange::within(format.spacing_at(written) / 2.0)
            }
            Kind::Load(..) if self.is_optimised() => {
                let known = if op == Binary::Add && self.is_gate(beside) { &[1.0] } else { &FACTORS[..] };
                let is_matched =
                    |known: &&f64| (written - **known).abs() <= TOLERANCE * **known || format.round(**known) == written;
                // The kernels hold these in `float32`.
                let meant = known.iter().find(is_matched).map(|known| f64::from(*known as f32));
                meant.map_or(FloatRange::EMPTY, FloatRange::point)
            }
            _ => return table,
        };
        Table::uniform(meant.join(&FloatRange::point(written)))
    }

    /// How far a result of at most that size moves if a constant operand is taken for the number that it is near.
    pub fn drift_of_constants(&mut self, expr: &Expr, size: f64) -> f64 {
        let Kind::Binary(op, a, b) = expr.kind() else { return 0.0 };
        let mut drift = |operand: &Expr, beside: &Expr| {
            let table = matches!(operand.kind(), Kind::Load(..)).then(|| self.table(operand))?;
            let written = table.as_uniform()?.as_point()?;
            let gap = (self.as_meant(*op, operand, beside, table).hull() - FloatRange::point(written)).magnitude();
            // The gap is a small share of the constant, so twice the first-order change covers a quotient too.
            let gain = if matches!(op, Binary::Add | Binary::Sub) { 1.0 } else { size / written.abs() };
            (gap > 0.0).then_some(2.0 * gap * gain)
        };
        drift(a, b).unwrap_or(0.0) + drift(b, a).unwrap_or(0.0)
    }

    fn is_gate(&self, expr: &Expr) -> bool {
        let definition = match expr.kind() {
            Kind::Load(tensor, _) => self.plan[tensor.id].definition.expressions().first().copied(),
            _ => Some(expr),
        };
        matches!(definition.map(Expr::kind), Some(Kind::Unary(Unary::Erf | Unary::Tanh, _)))
    }
}
