//! Operations on the machine's floats.

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Arithmetic, Expr, ExprKind, FloatType};

use super::Executor;
use crate::logic::Term;
use crate::logic::float::{self, FloatOp};

/// Tells apart the times at which an operation is executed. The look at a loop names them as the loop's run does.
#[derive(Default)]
pub struct Occasions {
    /// The calls that are being followed into their bodies.
    pub calls: Vec<*const Expr>,
    /// The iterations so far of each loop around the current point.
    pub trips: Vec<Term>,
    /// Expressions are known by their addresses, since those of one macro share a place in the source.
    numbers: FxHashMap<Vec<*const Expr>, i128>,
}

impl Occasions {
    fn of(&mut self, expr: &Expr) -> Vec<Term> {
        let next = self.numbers.len() as i128;
        let number = *self.numbers.entry([&self.calls[..], &[expr]].concat()).or_insert(next);
        [&[Term::int(number)], &self.trips[..]].concat()
    }
}

impl Executor<'_> {
    pub fn float_operation(&mut self, operation: FloatOp, ty: FloatType, operands: &[Term], expr: &Expr) -> Term {
        let mut operands = operands.to_vec();
        if let ExprKind::Arithmetic(Arithmetic::Add | Arithmetic::Subtract, a, b) = &expr.kind {
            let is_negation = matches!(a.kind, ExprKind::Float(zero) if zero == 0.0 && zero.is_sign_negative());
            for (operand, source) in operands.iter_mut().zip([a, b]).filter(|_| !is_negation) {
                // What is stored in an array has been rounded.
                if !matches!(source.kind, ExprKind::Deref(_)) {
                    *operand = float::fusable(*operand, &self.occasions.of(source));
                }
            }
        }
        if !operation.reads_hidden_sign(&operands).is(false) {
            operands.extend(self.occasions.of(expr));
        }
        float::apply(operation, ty, operands)
    }
}
