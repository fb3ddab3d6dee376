//! An integer product that is scaled back by the scale that its factor was quantised with.
//!
//! Where that scale is computed from the tensor, ranges forget which channels are small: each code may be any, and the
//! scale as large as the largest channel makes it. But `(code - zero) * scale` lies between 0 and the element, give or
//! take half a step, so the product is bounded as one of floats is.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, Definition, Distribution, Expr, Fold, FoldOp, Kind, Unary};

use crate::evaluate::Evaluator;
use crate::syntax::mentions;

/// Covers the roundings of the quotient, of the product of the scales, and of the result.
const GROWTH: f64 = 1.0 + 1.0 / 1_048_576.0;

impl Evaluator<'_> {
    /// Narrows the table of `a * b`, if one side is such a product and the other holds its scale.
    pub fn scaled_back(&mut self, table: Table, a: &Expr, b: &Expr) -> Table {
        let sides = [(a, b), (b, a)].into_iter().find(|(sums, _)| sums.dtype == DType::F32 && self.is_integer(sums));
        let bound = sides.and_then(|(sums, scales)| self.speculate(|this| this.real_product(sums, scales)));
        bound.map_or(table.clone(), |bound| table.meet(&bound))
    }

    /// A quick test that spares most products a closer look.
    fn is_integer(&self, expr: &Expr) -> bool {
        let definition = match expr.kind() {
            Kind::Load(tensor, _) => self.plan[tensor.id].definition.expressions().first().copied(),
            _ => Some(expr),
        };
        matches!(definition.map(Expr::kind), Some(Kind::Cast(_, sums)) if sums.dtype == DType::I32)
    }

    fn real_product(&mut self, sums: &Expr, scales: &Expr) -> Option<Table> {
        let (converted, both) = (self.operation(sums), self.operation(scales));
        let (Kind::Cast(_, sums), Kind::Binary(Binary::Mul, first, second)) = (converted.kind(), both.kind()) else {
            return None;
        };
        let (sums, offset) = self.without_offset(sums);
        let product = self.operation(&sums);
        let Kind::Fold(fold @ Fold { op: FoldOp::Sum, .. }) = product.kind() else { return None };
        let Kind::Binary(Binary::Mul, codes, weights) = fold.body.kind() else { return None };
        let (x, scale) = self.quantised_from(codes)?;
        let (_, other) =
            [(first, second), (second, first)].into_iter().find(|(factor, _)| self.same(factor, &scale))?;
        let (step, others) = (self.range_of(&scale), self.table(other));
        let is_uniform = fold.loops.iter().all(|(variable, _)| !mentions(&scale, variable));
        // A sum that wraps is no sum of these terms.
        let is_exact = self.range_of(&sums).magnitude() < f64::from(i32::MAX);
        let is_finite =
            self.within_tracking(&fold.loops, &[], |this| this.range_of(&x)).is_finite() && step.is_finite();
        if !(is_uniform && is_exact && is_finite && self.range_of(scales).is_finite()) {
            return None;
        }
        let share = || Expr::random(DType::F64, Distribution::Uniform);
        let real = x.cast(DType::F64) * share() + (share() - 0.5) * step.magnitude();
        let body = real * weights.cast(DType::F64);
        let totals = self.weighted_sum(&Fold { body, ..fold.clone() })?;
        let storage = self.storage(DType::F32);
        let lost = FloatRange::within(f64::from(i32::MAX) * storage.underflow_error());
        let offset = offset * step;
        Some(totals.zip(&others, |total, other| {
            let exact = (total + offset).join(&FloatRange::ZERO) * other;
            if exact.is_finite() { storage.round(exact * FloatRange::point(GROWTH) + lost) } else { FloatRange::ALL }
        }))
    }

    /// Reads a tensor that lies within constants of another, as a product that may saturate does.
    fn without_offset(&mut self, sums: &Expr) -> (Expr, FloatRange) {
        let described = match sums.kind() {
            Kind::Load(tensor, index) => Some((&self.plan[tensor.id].definition, index)),
            _ => None,
        };
        if let Some((Definition::Between(low, high), index)) = described
            && let (Kind::Binary(Binary::Add, exact, down), Kind::Binary(Binary::Add, same, up)) =
                (low.kind(), high.kind())
            && let Some((down, up)) = down.as_literal().zip(up.as_literal()).filter(|_| exact == same)
        {
            return (self.at(exact, index), FloatRange::new(down.to_f64(), up.to_f64()));
        }
        (sums.clone(), FloatRange::ZERO)
    }

    /// Reads `saturate(round(x / scale) + zero) - zero` as `x` and the scale.
    fn quantised_from(&self, centred: &Expr) -> Option<(Expr, Expr)> {
        let uncast =
            |expr: &Expr| if let Kind::Cast(CastMode::Plain, a) = expr.kind() { Some(a.clone()) } else { None };
        let centred = self.operation(centred);
        let Kind::Binary(Binary::Sub, code, zero) = centred.kind() else { return None };
        let (code, zero) = (self.operation(&uncast(code)?), uncast(zero)?);
        let Kind::Cast(CastMode::Saturate, shifted) = code.kind() else { return None };
        let Kind::Binary(Binary::Add, rounded, added) = shifted.kind() else { return None };
        let Kind::Unary(Unary::Round, quotient) = rounded.kind() else { return None };
        let Kind::Binary(Binary::Div, x, scale) = quotient.kind() else { return None };
        let is_plain = x.dtype == DType::F32 && code.dtype.bits() <= 16 && code.dtype == zero.dtype;
        (is_plain && self.same(&uncast(added)?, &zero)).then(|| (x.clone(), scale.clone()))
    }
}
