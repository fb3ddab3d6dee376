//! The primitives of stages, on normal forms.

use tensorproof_domains::Budget;
use tensorproof_domains::size::Size;
use tensorproof_interpreter::scalar::Outcome;
use tensorproof_ir::stage::{Binary, Literal, Unary};
use tensorproof_ir::{DType, Scalar};

use super::coefficient::Coefficient;
use super::constants::roundoff;
use super::functions::{Functions, Head};
use super::sum::{Call, Monomial, Sum, Term};
use super::variables::SUMMED;
use crate::scope::{Scope, any_loop_in};

/// Integers up to this size, and sums of a few thousand of them, are exact in a coefficient.
pub const LARGEST_INTEGER: i128 = 1 << 40;
/// The largest whole power that is written as a product, and the most factors of one.
const LARGEST_POWER: f64 = 8.0;
const FACTORS: Budget = Budget::new(32, "factors of one product");

/// Arithmetic in one type, at the positions of one scope.
pub struct Algebra<'a> {
    pub functions: &'a mut Functions,
    pub scope: &'a Scope<'a>,
    pub dtype: DType,
}

/// The type, if it is one whose arithmetic is not that of real numbers.
pub fn unless_real(dtype: DType) -> Option<DType> {
    (!dtype.is_float()).then_some(dtype)
}

impl Algebra<'_> {
    pub fn apply(&mut self, head: Head, operands: &[Sum]) -> Sum {
        self.functions.apply(head, &[], operands, self.scope).into()
    }

    pub fn number(&mut self, value: Scalar, slack: f64) -> Sum {
        match value {
            Scalar::Int(whole) if whole.abs() <= LARGEST_INTEGER => Sum::number(whole as f64),
            Scalar::Float(scale) if scale.is_finite() => Sum::constant(Coefficient { scale, table: None, slack }),
            _ => self.functions.leaf(Head::Literal(Literal(value)), Vec::new()).into(),
        }
    }

    pub fn size(&mut self, size: &Size) -> Sum {
        match size.as_constant() {
            Some(value) => self.number(Scalar::Int(value), 0.0),
            None if size.is_lost() => self.functions.unique(self.scope).into(),
            None => self.functions.leaf(Head::Size, vec![size.clone()]).into(),
        }
    }

    /// The sum as one term without loops. What all its terms share stays outside the new function, where a later
    /// product may meet it: their guards, and the factors that a single sum does not run over.
    pub fn product(&mut self, sum: &Sum) -> Term {
        if let Some(term) = sum.as_product() {
            return term.clone();
        }
        let is_still = |size: &Size| !any_loop_in(size, &|number| number >= SUMMED);
        let mut shared = sum.terms().first().map(|term| term.monomial.clone()).unwrap_or_default();
        shared
            .guards
            .retain(|guard| is_still(guard) && sum.terms().iter().all(|term| term.monomial.guards.contains(guard)));
        shared.factors.retain(|call| sum.terms().len() == 1 && call.arguments.iter().all(is_still));
        let rest = sum.terms().iter().cloned().map(|mut term| {
            term.monomial.guards.retain(|guard| !shared.guards.contains(guard));
            term.monomial.factors.retain(|call| !shared.factors.contains(call));
            term
        });
        let mut term = self.functions.apply(Head::Identity, &[], &[Sum::new(rest, 0.0)], self.scope);
        term.monomial.guards = shared.guards;
        term.monomial.factors.extend(shared.factors);
        term.monomial.factors.sort();
        term
    }

    pub fn times(&mut self, a: &Sum, b: &Sum) -> Sum {
        let roundoff = roundoff(self.dtype);
        match (a.as_constant(), b.as_constant()) {
            (_, Some(factor)) => a.scaled(&factor, roundoff),
            (Some(factor), _) => b.scaled(&factor, roundoff),
            _ => {
                let (a, b) = (self.product(a), self.product(b));
                let product = Sum::new(a.times(&b, roundoff, self.scope), 0.0);
                if FACTORS.covers(a.monomial.factors.len() + b.monomial.factors.len()) {
                    product
                } else {
                    self.apply(Head::Identity, &[product])
                }
            }
        }
    }

    /// A reciprocal never cancels against its operand, which may be 0.
    pub fn reciprocal(&mut self, sum: &Sum) -> Sum {
        let Term { monomial, coefficient } = self.product(sum);
        if sum.terms().is_empty() || !monomial.guards.is_empty() || !coefficient.scale.is_normal() {
            return self.apply(Head::Reciprocal, std::slice::from_ref(sum));
        }
        let start = Sum::constant(coefficient.reciprocal(roundoff(self.dtype)));
        monomial.factors.into_iter().fold(start, |product, call| {
            let factor = self.apply(Head::Reciprocal, &[Term::from(call).into()]);
            self.times(&product, &factor)
        })
    }

    pub fn power(&mut self, base: Sum, exponent: Sum) -> Sum {
        match exponent.as_number() {
            Some(0.5) => self.unary(Unary::Sqrt, base),
            Some(exponent)
                if exponent == -0.5 || exponent.fract() == 0.0 && (-LARGEST_POWER..0.0).contains(&exponent) =>
            {
                let power = self.power(base, Sum::number(-exponent));
                self.reciprocal(&power)
            }
            Some(exponent) if exponent.fract() == 0.0 && (1.0..=LARGEST_POWER).contains(&exponent) => {
                (1..exponent as u32).fold(base.clone(), |product, _| self.times(&product, &base))
            }
            _ => self.apply(Head::Binary(Binary::Pow, None), &[base, exponent]),
        }
    }

    /// A function that stands for a short formula is written as that formula.
    pub fn unary(&mut self, op: Unary, a: Sum) -> Sum {
        let plus = |sum: Sum, number: f64| sum.plus(&Sum::number(number), 0.0);
        match op {
            _ if !self.dtype.is_float() && op != Unary::Not => self.apply(Head::Unary(op, Some(self.dtype)), &[a]),
            Unary::Not if self.dtype == DType::Bool => plus(a.negated(), 1.0),
            Unary::Neg => a.negated(),
            Unary::Expm1 => plus(self.unary(Unary::Exp, a), -1.0),
            Unary::Log1p => self.unary(Unary::Log, plus(a, 1.0)),
            Unary::Softplus => {
                let power = self.unary(Unary::Exp, a);
                self.unary(Unary::Log1p, power)
            }
            Unary::Sigmoid => {
                let power = self.unary(Unary::Exp, a.negated());
                self.reciprocal(&plus(power, 1.0))
            }
            _ => self.apply(Head::Unary(op, unless_real(self.dtype)), &[a]),
        }
    }

    pub fn select(&mut self, cond: Sum, then: Sum, otherwise: Sum) -> Sum {
        match (cond.as_number(), cond.terms()) {
            (Some(truth), _) => {
                if truth == 0.0 {
                    otherwise
                } else {
                    then
                }
            }
            (_, [one, _]) if one.monomial == Monomial::default() && one.coefficient.as_number() == Some(1.0) => {
                let opposite = self.with(DType::Bool).unary(Unary::Not, cond);
                self.apply(Head::Select, &[opposite, otherwise, then])
            }
            _ => self.apply(Head::Select, &[cond, then, otherwise]),
        }
    }

    fn with(&mut self, dtype: DType) -> Algebra<'_> {
        Algebra { functions: self.functions, scope: self.scope, dtype }
    }

    /// The result of a primitive whose operands are numbers, or depend on one element of an input of zeros and ones.
    /// Both cases are computed, so all spellings of a mask come to the same form.
    pub fn by_cases(&mut self, operands: &[(DType, &Sum)], f: impl Fn(&[Scalar]) -> Option<Outcome>) -> Option<Sum> {
        let mut bit: Option<(String, Vec<Size>)> = None;
        let mut cases = [Vec::new(), Vec::new()];
        for (dtype, sum) in operands {
            let mut values = [0.0; 2];
            for Term { monomial, coefficient } in sum.terms() {
                let number =
                    coefficient.as_number().filter(|_| monomial.guards.is_empty() && monomial.loops.is_empty())?;
                match &monomial.factors[..] {
                    [] if sum.terms().len() == 1 => values = [number; 2],
                    [Call { function, arguments }] => {
                        let Head::Bit(input, value) = self.functions.head(*function) else { return None };
                        let element = (input.clone(), arguments.clone());
                        (*bit.get_or_insert_with(|| element.clone()) == element).then_some(())?;
                        values[usize::from(*value)] = number;
                    }
                    _ => return None,
                }
            }
            for (case, value) in cases.iter_mut().zip(values) {
                case.push(if dtype.is_float() { Scalar::Float(value) } else { Scalar::Int(value as i128) });
            }
        }
        let [zero, one] = cases.map(|case| {
            let value = f(&case).filter(|outcome| !outcome.overflowed && !outcome.divided_by_zero)?.value;
            let is_plain = if let Scalar::Int(whole) = value {
                whole.abs() <= LARGEST_INTEGER
            } else {
                value.to_f64().is_finite()
            };
            is_plain.then_some(value.to_f64())
        });
        let values = [(false, zero?), (true, one?)];
        let Some((input, index)) = bit.filter(|_| zero != one) else { return Some(Sum::number(zero?)) };
        let terms = values.into_iter().filter(|(_, number)| *number != 0.0).map(|(value, number)| Term {
            coefficient: Coefficient::exact(number),
            ..self.functions.leaf(Head::Bit(input.clone(), value), index.clone())
        });
        Some(Sum::new(terms.collect::<Vec<_>>(), 0.0))
    }
}
