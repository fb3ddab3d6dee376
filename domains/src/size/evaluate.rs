//! The value of a size at a point, and its range over a box.

use std::ops::Mul;

use super::{Atom, Size, Symbol, Term};
use crate::{Interval, div_floor};

impl Size {
    /// `None` for a symbol without a value, a division by zero or an overflow.
    pub fn evaluate(&self, value_of: &dyn Fn(&Symbol) -> Option<i128>) -> Option<i128> {
        let atom_value = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => value_of(symbol),
            Atom::Floor(a, b) => {
                let (a, b) = (a.evaluate(value_of)?, b.evaluate(value_of)?);
                a.checked_div(b).map(|_| div_floor(a, b))
            }
            Atom::Min(a, b) => Some(a.evaluate(value_of)?.min(b.evaluate(value_of)?)),
            Atom::Max(a, b) => Some(a.evaluate(value_of)?.max(b.evaluate(value_of)?)),
        };
        let start = (!self.is_lost()).then(|| self.constant_term())?;
        self.terms().iter().try_fold(start, |sum, term| {
            sum.checked_add(term.factors.iter().try_fold(term.coefficient, |p, atom| p.checked_mul(atom_value(atom)?))?)
        })
    }

    /// Plain interval arithmetic, which treats each occurrence of a symbol as independent.
    pub fn enclose(&self, range_of: &dyn Fn(&Symbol) -> Interval) -> Interval {
        let start = if self.is_lost() { Interval::ALL } else { Interval::point(self.constant_term()) };
        self.terms().iter().fold(start, |sum, term| sum + term.enclose(range_of))
    }
}

impl Term {
    pub(super) fn enclose(&self, range_of: &dyn Fn(&Symbol) -> Interval) -> Interval {
        let product = enclose_product(&self.factors, range_of);
        match self.coefficient {
            1 => product,
            -1 => -product,
            other => product * Interval::point(other),
        }
    }
}

pub(super) fn enclose_product(factors: &[Atom], range_of: &dyn Fn(&Symbol) -> Interval) -> Interval {
    let powers = factors.chunk_by(PartialEq::eq).map(|equal| match u32::try_from(equal.len()) {
        Ok(1) => equal[0].enclose(range_of),
        Ok(exponent) => equal[0].enclose(range_of).pow(exponent),
        Err(_) => Interval::ALL,
    });
    powers.reduce(Mul::mul).unwrap_or(Interval::point(1))
}

impl Atom {
    pub(super) fn enclose(&self, range_of: &dyn Fn(&Symbol) -> Interval) -> Interval {
        match self {
            Self::Symbol(symbol) => range_of(symbol),
            Self::Floor(a, b) => match b.enclose(range_of) {
                divisor if divisor == Interval::point(0) => Interval::ALL,
                divisor => a.enclose(range_of).div_floor(divisor),
            },
            Self::Min(a, b) => a.enclose(range_of).min(b.enclose(range_of)),
            Self::Max(a, b) => a.enclose(range_of).max(b.enclose(range_of)),
        }
    }
}
