//! Recognises the expressions that only rearrange, convert or scale weights.

use tensorproof_domains::Budget;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{Binary, CastMode, Expr, Kind, TensorId, Unary};
use tensorproof_ir::{Array, DType};

use super::Evaluator;
use crate::Content;
use crate::syntax::variables_in;
use crate::weights::{Read, Source, Term};

const PARTS: Budget = Budget::new(32, "operations on weights before their product");
const AXIS: Budget = Budget::new(1 << 22, "weights along one axis");

impl Evaluator<'_> {
    /// `extent_of` gives the extent of each variable that may be used.
    pub fn as_weights(&self, expr: &Expr, extent_of: &dyn Fn(u32) -> Option<usize>) -> Option<Source> {
        let mut builder = Builder { evaluator: self, extent_of, reads: Vec::new(), parts: 0, error: (0.0, 0.0) };
        let term = builder.term(expr)?;
        Source::new(builder.reads, term, builder.error)
    }
}

struct Builder<'a> {
    evaluator: &'a Evaluator<'a>,
    extent_of: &'a dyn Fn(u32) -> Option<usize>,
    reads: Vec<Read>,
    parts: usize,
    error: (f64, f64),
}

impl Builder<'_> {
    fn term(&mut self, expr: &Expr) -> Option<Term> {
        self.parts += 1;
        let dtype = expr.dtype;
        if !PARTS.covers(self.parts) || dtype.limits().is_none() && !dtype.is_float() {
            return None;
        }
        let term = match expr.kind() {
            Kind::Literal(value) => Term::Literal(value.0.to_f64()),
            Kind::Load(tensor, index) => match &self.evaluator.values.entries[tensor.id.0].content {
                Content::Stored(array) => self.read(tensor.id, array, index)?,
                _ => return self.term(&self.evaluator.open(expr)?),
            },
            Kind::Unary(Unary::Neg, a) => return self.term(&(a * -1.0)).filter(|_| dtype.is_float()),
            Kind::Cast(CastMode::Plain, a) if dtype.is_float() || dtype.is_integer() && !a.dtype.is_float() => {
                let inner = self.term(a)?;
                let holds_all = match (a.dtype.limits(), dtype.limits()) {
                    (Some(from), Some(to)) => tensorproof_domains::Lattice::leq(&from, &to),
                    _ => dtype.bits() >= 2 * a.dtype.bits() && dtype.bits() >= 16,
                };
                return Some(if holds_all { inner } else { self.rounded(dtype, inner, a.dtype.is_float()) });
            }
            Kind::Binary(op, a, b) => {
                let (x, y) = (self.term(a)?, self.term(b)?);
                let scales = dtype.is_float() && matches!(op, Binary::Mul | Binary::Div);
                let is_exact = match op {
                    Binary::Add | Binary::Sub => self.is_whole(a) && self.is_whole(b),
                    Binary::Mul | Binary::And | Binary::ShiftRight => dtype.is_integer(),
                    _ => false,
                };
                // An error made so far would be scaled, or cancel, in a way that `error` cannot say.
                let usable = (scales || is_exact) && self.error == (0.0, 0.0);
                return usable.then(|| self.rounded(dtype, Term::Binary(*op, x.into(), y.into()), scales));
            }
            _ => return None,
        };
        Some(if dtype.bits() == 64 && !dtype.is_float() { self.rounded(dtype, term, false) } else { term })
    }

    fn is_whole(&self, expr: &Expr) -> bool {
        match expr.kind() {
            Kind::Cast(_, a) => self.is_whole(a),
            _ => expr.dtype.is_integer() || expr.as_literal().is_some_and(|value| value.to_f64().fract() == 0.0),
        }
    }

    /// The term as the type holds it. One that is not `inexact` is an integer, which must stay exact.
    fn rounded(&mut self, dtype: DType, term: Term, inexact: bool) -> Term {
        let arithmetic = self.evaluator.storage(dtype);
        let mut largest = arithmetic.format.largest;
        if inexact {
            self.error = (self.error.0 + arithmetic.sum_error(0.0), self.error.1 + 2.0 * arithmetic.underflow_error());
        } else {
            largest = largest.min(0.5 / arithmetic.format.unit_roundoff());
        }
        let limits = crate::primitive::anything(dtype).restricted(-largest, largest);
        Term::Between(term.into(), limits.low(), limits.high())
    }

    fn read(&mut self, id: TensorId, array: &Array, index: &[Size]) -> Option<Term> {
        let offset = index.iter().zip(array.shape()).fold(Size::ZERO, |offset, (at, dim)| offset * *dim + at);
        let mut variables = variables_in(&offset);
        variables.sort_unstable();
        variables.dedup();
        let separable =
            offset.terms().iter().flat_map(|term| term.factors.iter().map(|atom| (term.factors.len(), atom)));
        let is_separable = separable.into_iter().all(|(factors, atom)| {
            let mentioned = variables_in(&atom.clone().into());
            factors == 1 && mentioned.iter().all(|variable| *variable == mentioned[0])
        });
        let at = |variable: u32, position: usize| {
            let value_of = |symbol: &Symbol| match symbol {
                Symbol::Loop(number) => Some(if *number == variable { position as i128 } else { 0 }),
                Symbol::Named(_) => self.evaluator.facts.bounds(&symbol.clone().into()).as_point(),
            };
            i64::try_from(offset.evaluate(&value_of)?).ok()
        };
        let first = at(u32::MAX, 0).filter(|_| is_separable)?;
        let (mut shares, mut least, mut most) = (Vec::new(), first, first);
        for variable in variables {
            let extent = (self.extent_of)(variable).filter(|extent| *extent > 0 && AXIS.covers(*extent))?;
            let steps: Vec<i64> = if offset.terms().iter().all(|term| term.factors[0].operands().is_none()) {
                let step = at(variable, 1)?.checked_sub(first)?;
                (0..extent as i64).map(|position| position.saturating_mul(step)).collect()
            } else {
                (0..extent).map(|position| at(variable, position)?.checked_sub(first)).collect::<Option<_>>()?
            };
            (least, most) = (least.checked_add(*steps.iter().min()?)?, most.checked_add(*steps.iter().max()?)?);
            if extent > 1 {
                shares.push((variable, steps));
            }
        }
        // Under a guard, an index may leave the array.
        (0 <= least && most < array.len() as i64).then(|| {
            self.reads.push(Read::new(id, array, first, shares));
            Term::Read(self.reads.len() - 1)
        })
    }
}
