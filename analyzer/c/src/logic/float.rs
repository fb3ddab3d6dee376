//! Floats as real numbers: an infinity is a number beyond all finite floats, and NaN lies beyond that.

use tensorproof_c_ir::{Arithmetic, Comparison, FloatType, Math};

use super::{Domain, Number, Op, Term};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FloatOp {
    Arithmetic(Arithmetic),
    Math(Math),
    /// Rounds an integer, or a float of a wider type.
    Round,
}

pub fn infinity() -> Number {
    thread_local! {
        static INFINITY: Number = &Number::from_float(f64::MAX).expect("it is finite") * &2.into();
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
    let value = |term: &Term| term.as_number().filter(|n| encode(n.float_above()) == *n).map(|n| n.float_above());
    match (operation, &operands.iter().map(value).collect::<Vec<_>>()[..]) {
        // The sign of a zero divisor is not kept.
        (FloatOp::Arithmetic(Arithmetic::Divide), [_, Some(0.0)]) => {}
        (FloatOp::Arithmetic(own), [Some(a), Some(b)]) => return constant(ty.round(own.on_floats(*a, *b))),
        (FloatOp::Round, [Some(a)]) => return constant(ty.round(*a)),
        _ => {}
    }
    Term::raw(Op::Float(operation, ty), operands)
}
