//! Floats as real numbers: an infinity is a number beyond all finite floats, and NaN lies beyond that.
//!
//! Two things are not settled by these numbers: the sign of a zero, and whether a compiler rounds a product before
//! it adds it. An operation that depends on either has further operands, its *occasion*, which differ each time that
//! it is executed. So nothing makes it equal to the same operation elsewhere.

use tensorproof_c_ir::{Arithmetic, Comparison, FloatType, Math};

pub use super::term::FloatOp;
use super::{Domain, Number, Op, Term};

impl FloatOp {
    /// The number of operands before the occasion.
    pub fn arity(self) -> usize {
        match self {
            Self::Arithmetic(_) | Self::Fusable => 2,
            Self::Math(math) => math.arity(),
            Self::Round => 1,
        }
    }

    /// When the result depends on a sign that the operands' numbers do not show.
    pub fn reads_hidden_sign(self, operands: &[Term]) -> Term {
        match (self, operands) {
            (Self::Arithmetic(Arithmetic::Divide), [_, b, ..]) => b.equals(0),
            (Self::Math(Math::CopySign), [_, b, ..]) => b.equals(0) | is_nan(*b),
            (Self::Math(Math::Atan2), [a, b, ..]) => a.equals(0) | b.equals(0),
            (Self::Math(Math::Pow), [a, b, ..]) => a.equals(0) & b.below(0),
            _ => Term::bool(false),
        }
    }
}

/// Neither it nor its double is whole, so that a term of the integers' sort is always finite.
fn infinity() -> Number {
    thread_local! {
        static INFINITY: Number = {
            let [largest, quarter] = [f64::MAX, 0.25].map(|value| Number::from_float(value).expect("it is finite"));
            &(&largest + &largest) + &quarter
        };
    }
    INFINITY.with(Number::clone)
}

pub fn encode(value: f64) -> Number {
    Number::from_float(value).unwrap_or_else(|| match value {
        f64::INFINITY => infinity(),
        f64::NEG_INFINITY => -&infinity(),
        _ => &infinity() * &2.into(),
    })
}

pub fn constant(value: f64) -> Term {
    Term::constant(encode(value))
}

pub fn is_nan(value: Term) -> Term {
    match value.op() {
        _ if value.sort() == super::Sort::Int => Term::bool(false),
        Some(Op::Symbol(symbol)) if matches!(symbol.domain(), Domain::Within(_)) => Term::bool(false),
        _ => value.above(constant(f64::INFINITY)),
    }
}

pub fn is_finite(value: Term) -> Term {
    value.below(constant(f64::INFINITY)) & value.above(constant(f64::NEG_INFINITY))
}

/// As IEEE 754 has it: NaN is unequal to everything, and neither less nor greater.
pub fn compare(a: Term, comparison: Comparison, b: Term) -> Term {
    match comparison {
        Comparison::Unequal => !compare(a, Comparison::Equal, b),
        Comparison::AtLeast | Comparison::Greater => compare(b, comparison.mirrored(), a),
        Comparison::Equal if a.as_number().is_some() => a.equals(b) & !is_nan(a),
        _ => a.compare(comparison, b) & !is_nan(b),
    }
}

pub fn apply(operation: FloatOp, ty: FloatType, operands: Vec<Term>) -> Term {
    match known_result(operation, ty, &operands) {
        // A sum may yet see such a product unrounded.
        Some(result)
            if operation == FloatOp::Arithmetic(Arithmetic::Multiply) && result != operands[0] * operands[1] => {}
        Some(result) => return result,
        None => {}
    }
    Term::raw(Op::Float(operation, ty), operands)
}

/// The result for operands that are constants.
pub fn known_result(operation: FloatOp, ty: FloatType, operands: &[Term]) -> Option<Term> {
    let value = |term: &Term| term.as_number().filter(|n| encode(n.float_above()) == *n).map(|n| n.float_above());
    match (operation, &operands[..operation.arity()].iter().map(value).collect::<Option<Vec<_>>>()?[..]) {
        (FloatOp::Arithmetic(Arithmetic::Divide), [_, 0.0]) => None,
        (FloatOp::Arithmetic(operation), [a, b]) => Some(constant(ty.round(operation.on_floats(*a, *b)))),
        (FloatOp::Round, [a]) => Some(constant(ty.round(*a))),
        _ => None,
    }
}

/// An operand of a sum, with each product that it may be left open to fusing.
pub fn fusable(operand: Term, occasion: &[Term]) -> Term {
    match (operand.op(), &operand.children()[..]) {
        (Some(Op::Float(FloatOp::Arithmetic(Arithmetic::Multiply), ty)), factors) => {
            Term::raw(Op::Float(FloatOp::Fusable, ty), [factors, occasion].concat())
        }
        (Some(Op::Float(negation @ FloatOp::Arithmetic(Arithmetic::Subtract), ty)), &[zero, inner])
            if zero.as_int() == Some(0) =>
        {
            apply(negation, ty, vec![zero, fusable(inner, occasion)])
        }
        (Some(Op::Ite), &[test, a, b]) if [a, b].iter().any(|side| matches!(side.op(), Some(Op::Float(..)))) => {
            test.ite(fusable(a, occasion), fusable(b, occasion))
        }
        _ => operand,
    }
}

/// Whether [`fusable`] changed it.
pub fn may_be_unrounded(operand: Term) -> bool {
    match (operand.op(), &operand.children()[..]) {
        (Some(Op::Float(FloatOp::Fusable, _)), _) => true,
        (Some(Op::Float(FloatOp::Arithmetic(Arithmetic::Subtract), _)), &[zero, inner]) => {
            zero.as_int() == Some(0) && may_be_unrounded(inner)
        }
        (Some(Op::Ite), &[_, a, b]) if [a, b].iter().any(|side| matches!(side.op(), Some(Op::Float(..)))) => {
            may_be_unrounded(a) || may_be_unrounded(b)
        }
        _ => false,
    }
}
