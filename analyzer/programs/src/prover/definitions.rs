//! What is true of an atom, whatever the question.

use tensorproof_c_ir::{Arithmetic, FloatType, Math};

use crate::logic::float::{self, FloatOp, is_finite, is_nan};
use crate::logic::{Domain, Op, Sort, Term};

pub fn of(atom: Term) -> Term {
    let operands = atom.children();
    match (atom.op(), &operands[..]) {
        (Some(Op::Symbol(symbol)), _) => match symbol.domain() {
            Domain::Within(size) => atom.within(float::constant(-size), float::constant(size)),
            Domain::Float(_) => is_float(atom),
            _ => Term::bool(true),
        },
        (Some(Op::Ite), &[test, a, b]) if atom.as_choice().is_some() => {
            test.implies(atom.pinned_to(a)) & (test | atom.pinned_to(b))
        }
        (Some(Op::Ite), &[test, a, b]) => test.implies(atom.equals(a)) & (test | atom.equals(b)),
        (Some(Op::Quotient), &[a, b]) => quotient(atom, a, b),
        (Some(Op::Ratio), &[b]) => b.equals(0) | ((atom * b).equals(1) & atom.above(0).equals(b.above(0))),
        (Some(Op::Floor), &[a]) => atom.at_most(a) & a.below(atom + 1),
        (Some(Op::Bitwise(operation)), &[a, b]) => bitwise(atom, operation, a, b),
        (Some(Op::Math(math)), &[a, ..]) => real_function(atom, math, a),
        (Some(Op::Float(operation @ FloatOp::Arithmetic(_), ty)), _) => {
            float::known_result(operation, ty, &operands).map_or(is_float(atom), |result| atom.equals(result))
        }
        (Some(Op::Float(operation, ty)), _) => is_float(atom) & float_operation(atom, operation, ty, &operands),
        (Some(Op::Fold(_)), &[initial, count, _]) => count.above(0) | atom.equals(initial),
        (None, &[a, b]) if a == b => atom.at_least(0),
        _ => Term::bool(true),
    }
}

/// What is true of float arithmetic. It has many cases, so it waits until ranges have settled most of them.
pub fn deferred(atom: Term) -> Term {
    match atom.op() {
        Some(Op::Float(operation @ FloatOp::Arithmetic(_), ty)) => {
            float_operation(atom, operation, ty, &atom.children())
        }
        _ => Term::bool(true),
    }
}

fn is_float(atom: Term) -> Term {
    atom.within(float::constant(f64::NEG_INFINITY), float::constant(f64::NAN))
}

fn quotient(q: Term, a: Term, b: Term) -> Term {
    let remainder = a - q * b;
    let case = |a_sign: i128, b_sign: i128| {
        let (size, divisor, quotient) = (a * a_sign, b * b_sign, q * (a_sign * b_sign));
        let applies = if a_sign > 0 { a.at_least(0) } else { a.below(0) } & divisor.above(0);
        applies.implies((remainder * a_sign).indexes(divisor) & quotient.within(0, size))
    };
    Term::all([case(1, 1), case(-1, 1), case(1, -1), case(-1, -1)])
}

fn bitwise(result: Term, operation: Arithmetic, a: Term, b: Term) -> Term {
    let natural = a.at_least(0) & b.at_least(0);
    // Two's complement numbers of some width give one of that width.
    let ends = [a.range().low(), a.range().high(), b.range().low(), b.range().high()];
    let widest =
        ends.into_iter().try_fold(0, |widest, end| end.map(|end| widest.max(if end < 0 { !end } else { end })));
    let fits = widest.filter(|widest| *widest < 1 << 100).map_or(Term::bool(true), |widest| {
        let limit = (widest.cast_unsigned() + 1).next_power_of_two().cast_signed();
        result.within(-limit, limit - 1)
    });
    match operation {
        Arithmetic::BitAnd => {
            fits & a.at_least(0).implies(result.within(0, a)) & b.at_least(0).implies(result.within(0, b))
        }
        Arithmetic::BitOr => fits & natural.implies(result.within(a, a + b) & result.at_least(b)),
        Arithmetic::BitXor => fits & natural.implies(result.within(0, a + b)),
        Arithmetic::ShiftLeft | Arithmetic::ShiftRight => {
            let power = Term::int(1).bitwise(Arithmetic::ShiftLeft, b);
            if result == power {
                let at = |by: i128| {
                    b.at_least(by).implies(power.at_least(1 << by)) & b.at_most(by).implies(power.at_most(1 << by))
                };
                return b.at_least(0).implies(Term::all((0..64).map(at)));
            }
            let is_left = operation == Arithmetic::ShiftLeft;
            b.at_least(0).implies(match is_left {
                true => result.equals(a * power),
                false => {
                    (a - result * power).indexes(power) & a.at_least(0).ite(result.within(0, a), result.within(a, -1))
                }
            })
        }
        _ => Term::bool(true),
    }
}

fn real_function(result: Term, math: Math, a: Term) -> Term {
    let signs = |pivot: i128, image: i128| {
        a.above(pivot).equals(result.above(image)) & a.below(pivot).equals(result.below(image))
    };
    match math {
        Math::Sqrt => {
            a.at_least(0).implies(result.at_least(0) & (result * result).equals(a) & signs(0, 0) & signs(1, 1))
        }
        Math::Exp | Math::Exp2 => result.above(0) & signs(0, 1),
        Math::Log | Math::Log2 | Math::Log10 => a.above(0).implies(signs(1, 0)),
        Math::Tanh | Math::Erf => result.above(-1) & result.below(1) & signs(0, 0),
        Math::Sin | Math::Cos => result.within(-1, 1),
        _ => Term::bool(true),
    }
}

/// Rounding is monotone and keeps what the type can hold, so a result stays on its side of each such number.
fn float_operation(result: Term, operation: FloatOp, ty: FloatType, operands: &[Term]) -> Term {
    let operands = &operands[..operation.arity()];
    let finite = Term::all(operands.iter().map(|operand| is_finite(*operand)));
    let sides = |exact: Term, mark: Term| {
        exact.at_least(mark).implies(result.at_least(mark)) & exact.at_most(mark).implies(result.at_most(mark))
    };
    let given_finite = |claim: Term| Term::all(claim.conjuncts().into_iter().map(|part| part | !finite));
    let zero = Term::int(0);
    match (operation, operands) {
        (FloatOp::Arithmetic(Arithmetic::Add), &[a, b]) => {
            let marks = [a, b].into_iter().filter(|mark| !float::may_be_unrounded(*mark));
            given_finite(Term::all(marks.map(|mark| sides(a + b, mark))))
        }
        (FloatOp::Arithmetic(Arithmetic::Subtract), &[a, b]) if a == zero => is_nan(b) | result.equals(-b),
        (FloatOp::Arithmetic(Arithmetic::Subtract), &[a, b]) => given_finite(sides(a - b, zero)),
        (FloatOp::Arithmetic(Arithmetic::Divide), &[a, b]) => (finite & b.above(0))
            .implies(a.at_most(b).implies(result.at_most(1)) & a.at_least(-b).implies(result.at_least(-1))),
        (FloatOp::Round, &[a]) if a.sort() == Sort::Int => {
            let exact = 1 << (ty.format().fraction_bits + 1);
            a.within(-exact, exact).implies(result.equals(a))
        }
        (FloatOp::Math(Math::Floor), &[a]) => finite.implies(result.equals(a.floor())),
        (FloatOp::Math(Math::Ceil), &[a]) => finite.implies(result.equals(-(-a).floor())),
        (FloatOp::Math(Math::Trunc), &[a]) => finite.implies(result.equals(a.truncated())),
        (FloatOp::Math(Math::Round | Math::Rint), &[a]) => {
            finite.implies(result.equals(result.floor()) & ((result - a) * 2).within(-1, 1))
        }
        _ => Term::bool(true),
    }
}
