//! The constructors of terms, which keep them in normal form.

use std::ops::{Add, BitAnd, BitOr, Mul, Neg, Not, Sub};

use tensorproof_c_ir::{Arithmetic, Comparison};

use super::term::Construction;
use super::{Number, Op, Polynomial, Sort, Term, TermSet};

/// A product with more parts than this is left unexpanded, and so opaque.
const MOST_PARTS: usize = 2000;
const HIGHEST_DEGREE: usize = 16;

impl Term {
    pub fn int(value: i128) -> Self {
        let compute = || Self::constant(value.into());
        i64::try_from(value).map_or_else(|_| compute(), |small| Self::remembered(Construction::Int(small), compute))
    }

    pub fn constant(value: Number) -> Self {
        Self::monomial(&[], value)
    }

    pub fn monomial(atoms: &[Term], coefficient: Number) -> Self {
        Self::from_polynomial(Polynomial::new(vec![(atoms.to_vec(), coefficient)]))
    }

    pub fn bool(value: bool) -> Self {
        if value { Self::TRUE } else { Self::FALSE }
    }

    pub fn is(self, value: bool) -> bool {
        self == Self::bool(value)
    }

    pub fn scaled(self, by: &Number) -> Self {
        Self::from_polynomial(self.polynomial().scaled(by))
    }

    pub fn divide(self, divisor: Term) -> (Self, Self) {
        let (quotient, remainder) = self.polynomial().divide(&divisor.polynomial());
        (Self::from_polynomial(quotient), Self::from_polynomial(remainder))
    }

    /// Whether its form shows that it is.
    pub fn is_multiple_of(self, factor: i128) -> bool {
        self.divide(factor.into()).1.as_int() == Some(0)
    }

    /// Toward zero.
    pub fn quotient(self, divisor: impl Into<Term>) -> Self {
        let divisor = divisor.into();
        if let Some(by) = divisor.as_int().filter(|by| *by != 0) {
            let (exact, remainder) = self.divide(divisor);
            match self.as_int().and_then(|value| value.checked_div(by)) {
                Some(value) => return Self::int(value),
                None if remainder.as_int() == Some(0) => return exact,
                None => {}
            }
        }
        let quotient = Self::raw(Op::Quotient, vec![self, divisor]);
        quotient.range().as_point().map_or(quotient, Self::int)
    }

    /// Rounded down, for a positive divisor.
    pub fn quotient_down(self, divisor: impl Into<Term>) -> Self {
        let divisor = divisor.into();
        self.at_least(0).ite(self.quotient(divisor), (self + 1).quotient(divisor) - 1)
    }

    pub fn ratio(self, divisor: Term) -> Self {
        match divisor.as_number().filter(|by| !by.is_zero()) {
            Some(by) => self.scaled(&(&Number::ONE / &by)),
            // So that `a / b` and `a * (1 / b)` are one term.
            None => self * Self::raw(Op::Ratio, vec![divisor]),
        }
    }

    pub fn floor(self) -> Self {
        match self.as_number() {
            Some(value) => Self::constant(value.floor()),
            None if self.sort() == Sort::Int => self,
            None => Self::raw(Op::Floor, vec![self]),
        }
    }

    pub fn truncated(self) -> Self {
        self.at_least(0).ite(self.floor(), -(-self).floor())
    }

    pub fn bitwise(self, operation: Arithmetic, other: Term) -> Self {
        let is_mask = |mask: &i128| *mask >= 0 && mask & mask.wrapping_add(1) == 0;
        let (a, b) = if self.as_int().is_some() && !operation.is_shift() { (other, self) } else { (self, other) };
        match (operation, a.as_int().zip(b.as_int()).and_then(|(a, b)| operation.exact(a, b)), b.as_int()) {
            (_, Some(value), _) => Self::int(value),
            (Arithmetic::ShiftLeft, _, Some(by @ 0..100)) => a * (1 << by),
            (Arithmetic::ShiftRight, _, Some(by @ 0..100)) => a.quotient_down(1 << by),
            (Arithmetic::BitXor, _, Some(-1)) => -a - 1,
            (Arithmetic::BitAnd, _, Some(mask)) if is_mask(&mask) => a - a.quotient_down(b + 1) * (b + 1),
            (Arithmetic::BitAnd, _, Some(mask)) if is_mask(&!mask) => a.quotient_down(-b) * -b,
            _ => Self::raw(Op::Bitwise(operation), vec![a, b]),
        }
    }

    pub fn maximum(self, other: impl Into<Term>) -> Self {
        let other = other.into();
        self.at_least(other).ite(self, other)
    }

    pub fn minimum(self, other: impl Into<Term>) -> Self {
        let other = other.into();
        self.at_most(other).ite(self, other)
    }

    pub fn ite(self, then: Term, otherwise: Term) -> Self {
        if self.is(true) || then == otherwise {
            return then;
        } else if self.is(false) {
            return otherwise;
        } else if then.sort() == Sort::Bool {
            return match () {
                () if then.is(true) || otherwise.is(true) => (!self | then) & (self | otherwise),
                () => (self & then) | (!self & otherwise),
            };
        }
        let opposite = !self;
        let branch = |value: Term, holds: Term, fails: Term| match value.operands_of(Op::Ite).as_deref() {
            Some([test, first, _]) if *test == holds => *first,
            Some([test, _, second]) if *test == fails => *second,
            _ => value,
        };
        let (then, otherwise) = (branch(then, self, opposite), branch(otherwise, opposite, self));
        // What both sides add is taken out, which shows a conditional update as an increment.
        let theirs = otherwise.polynomial();
        let shared = then.polynomial().varying().iter().filter(|part| theirs.parts().contains(part)).cloned().collect();
        let shared = Self::from_polynomial(Polynomial::new(shared));
        let (then, otherwise) = (then - shared, otherwise - shared);
        let operands = if self < opposite { [self, then, otherwise] } else { [opposite, otherwise, then] };
        shared + if then == otherwise { then } else { Self::raw(Op::Ite, operands.to_vec()) }
    }

    pub fn compare(self, comparison: Comparison, other: Term) -> Self {
        match comparison {
            Comparison::Less => self.below(other),
            Comparison::AtMost => self.at_most(other),
            Comparison::Equal => self.equals(other),
            Comparison::Unequal => !self.equals(other),
            Comparison::AtLeast => self.at_least(other),
            Comparison::Greater => other.below(self),
        }
    }

    pub fn at_least(self, other: impl Into<Term>) -> Self {
        (self - other).relation(Op::NonNegative)
    }

    pub fn at_most(self, other: impl Into<Term>) -> Self {
        other.into().at_least(self)
    }

    pub fn below(self, other: impl Into<Term>) -> Self {
        !self.at_least(other)
    }

    pub fn above(self, other: impl Into<Term>) -> Self {
        !self.at_most(other)
    }

    pub fn within(self, low: impl Into<Term>, high: impl Into<Term>) -> Self {
        self.at_least(low) & self.at_most(high)
    }

    pub fn indexes(self, count: Term) -> Self {
        self.at_least(0) & self.below(count)
    }

    pub fn equals(self, other: impl Into<Term>) -> Self {
        let other = other.into();
        if self.sort() == Sort::Bool { self.ite(other, !other) } else { (self - other).relation(Op::Zero) }
    }

    /// Compares with zero.
    fn relation(self, op: Op) -> Self {
        let construction = if op == Op::Zero { Construction::Zero(self) } else { Construction::NonNegative(self) };
        Self::remembered(construction, || self.normalized_relation(op))
    }

    /// The coefficients of an integer become coprime; the last of a real becomes 1 or -1.
    fn normalized_relation(self, op: Op) -> Self {
        let polynomial = self.polynomial();
        let constant = polynomial.constant();
        let Some((_, last)) = polynomial.varying().last() else {
            return Self::bool(constant.is_zero() || (op == Op::NonNegative && !constant.is_negative()));
        };
        // A choice among constants, such as a truth value or what `malloc` gave, is decided by its condition.
        if polynomial.degree() == 1
            && polynomial.varying().len() <= 3
            && let Some(choices) = polynomial.atoms().map(Self::as_choice).collect::<Option<Vec<_>>>()
        {
            let (atom, [test, a, b]) = (polynomial.varying()[0].0[0], choices[0]);
            let at = |value: Term| self.substitute(&[(atom, value)]).relation(op);
            return test.ite(at(a), at(b));
        }
        let is_integer = polynomial.atoms().all(|atom| atom.sort() == Sort::Int);
        let unit = match is_integer {
            true => polynomial.varying().iter().fold(Number::ZERO, |common, (_, coefficient)| common.gcd(coefficient)),
            false => last.abs(),
        };
        let unit = if op == Op::Zero && last.is_negative() { -&unit } else { unit };
        let (mut side, constant) = (self.scaled(&(&Number::ONE / &unit)), &constant / &unit);
        if is_integer {
            side = side - Self::constant(&constant - &constant.floor());
            let range = side.range();
            match op {
                Op::Zero if !constant.is_whole() || !range.contains(0) => return Self::bool(false),
                Op::NonNegative if range.low().is_some_and(|low| low >= 0) => return Self::bool(true),
                Op::NonNegative if range.high().is_some_and(|high| high < 0) => return Self::bool(false),
                _ => {}
            }
        }
        Self::raw(op, vec![side])
    }

    /// The condition and the two values of a choice between constants.
    pub fn as_choice(self) -> Option<[Term; 3]> {
        let parts: [Term; 3] = self.operands_of(Op::Ite)?.try_into().ok()?;
        parts[1..].iter().all(|side| side.as_number().is_some()).then_some(parts)
    }

    /// That a choice has this value, as bounds on the choice itself rather than as its condition.
    pub fn pinned_to(self, value: Term) -> Self {
        Self::raw(Op::And, [self - value, value - self].map(|side| Self::raw(Op::NonNegative, vec![side])).to_vec())
    }

    pub fn all(parts: impl IntoIterator<Item = Term>) -> Self {
        Self::connect(parts, Op::And)
    }

    pub fn any(parts: impl IntoIterator<Item = Term>) -> Self {
        Self::connect(parts, Op::Or)
    }

    fn connect(parts: impl IntoIterator<Item = Term>, op: Op) -> Self {
        let (mut kept, mut seen, decisive) = (Vec::new(), TermSet::default(), Self::bool(op == Op::Or));
        for part in parts.into_iter().flat_map(|part| part.operands_of(op).unwrap_or_else(|| vec![part])) {
            if part == decisive || (!matches!(part.op(), Some(Op::And | Op::Or)) && seen.contains(&!part)) {
                return decisive;
            }
            kept.extend(seen.insert(part).then_some(part));
        }
        if let [only] = kept[..] { only } else { Self::raw(op, kept) }
    }

    pub fn implies(self, conclusion: Term) -> Self {
        !self | conclusion
    }

    pub fn conjuncts(self) -> Vec<Term> {
        self.operands_of(Op::And).unwrap_or_else(|| vec![self])
    }

    /// The same operation on other operands.
    pub fn apply(op: Op, operands: Vec<Term>) -> Self {
        match (op, &operands[..]) {
            (Op::And | Op::Or, _) => Self::connect(operands, op),
            (Op::Not, [a]) => !*a,
            (Op::NonNegative | Op::Zero, [a]) => a.relation(op),
            (Op::Ite, [test, a, b]) => test.ite(*a, *b),
            (Op::Quotient, [a, b]) => a.quotient(*b),
            (Op::Ratio, [a]) => Self::int(1).ratio(*a),
            (Op::Floor, [a]) => a.floor(),
            (Op::Bitwise(Arithmetic::Multiply), [a, b]) => *a * *b,
            (Op::Bitwise(operation), [a, b]) => a.bitwise(operation, *b),
            (Op::Float(operation, ty), _) => super::float::apply(operation, ty, operands),
            (Op::Fold(height), [initial, count, step]) => Self::fold_at(height, *initial, *count, *step),
            (Op::Forall(_), [body, ..]) if body.is(true) || body.is(false) => *body,
            _ => Self::raw(op, operands),
        }
    }
}

impl From<i128> for Term {
    fn from(value: i128) -> Self {
        Self::int(value)
    }
}

impl<T: Into<Term>> Add<T> for Term {
    type Output = Self;
    fn add(self, other: T) -> Self {
        let other = other.into();
        Self::remembered(Construction::Sum(self, other), || {
            Self::from_polynomial(self.polynomial().plus(&other.polynomial()))
        })
    }
}

impl<T: Into<Term>> Sub<T> for Term {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        let other = other.into();
        Self::remembered(Construction::Difference(self, other), || {
            Self::from_polynomial(self.polynomial().plus(&other.polynomial().scaled(&(-1).into())))
        })
    }
}

impl<T: Into<Term>> Mul<T> for Term {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        Self::remembered(Construction::Product(self, other), || {
            let (a, b) = (self.polynomial(), other.polynomial());
            let is_large = a.parts().len() * b.parts().len() > MOST_PARTS || a.degree() + b.degree() > HIGHEST_DEGREE;
            match (is_large && a.degree().min(b.degree()) > 0, self.sort(), other.sort()) {
                (false, ..) => Self::from_polynomial(a.times(&b)),
                (true, Sort::Int, Sort::Int) => Self::raw(Op::Bitwise(Arithmetic::Multiply), vec![self, other]),
                (true, ..) => Self::raw(Op::Math(tensorproof_c_ir::Math::Fma), vec![self, other, Self::int(0)]),
            }
        })
    }
}

impl Neg for Term {
    type Output = Self;
    fn neg(self) -> Self {
        self.scaled(&(-1).into())
    }
}

impl Not for Term {
    type Output = Self;
    fn not(self) -> Self {
        Self::remembered(Construction::Not(self), || match (self.op(), self.children()) {
            (Some(Op::And), parts) => Self::any(parts.into_iter().map(Not::not)),
            (Some(Op::Or), parts) => Self::all(parts.into_iter().map(Not::not)),
            (Some(Op::Not), inner) => inner[0],
            (Some(Op::NonNegative), side) if side[0].sort() == Sort::Int => side[0].at_most(-1),
            _ => Self::raw(Op::Not, vec![self]),
        })
    }
}

impl BitAnd for Term {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self::all([self, other])
    }
}

impl BitOr for Term {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self::any([self, other])
    }
}
