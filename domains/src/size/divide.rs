//! Quotients of sizes, in their normal form. Every rewrite here holds for all integers.

use super::periodic::Periodic;
use super::polynomial::MOST_PARTS;
use super::{Atom, Size, Term};
use crate::{div_floor, gcd};

impl Size {
    /// The quotient rounded down.
    pub fn div_floor(&self, divisor: impl Into<Size>) -> Self {
        let divisor = divisor.into();
        match divisor.as_constant() {
            _ if self.is_lost() || divisor.is_lost() => Self::LOST,
            Some(0) => Self::LOST,
            Some(by) if by < 0 => (-self).div_by_positive(-by),
            Some(by) => self.div_by_positive(by),
            None => self.div_exact(&divisor).unwrap_or_else(|| Atom::Floor(self.clone(), divisor).into()),
        }
    }

    /// The quotient rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Size>) -> Self {
        let divisor = divisor.into();
        match divisor.as_constant() {
            Some(by) if by > 0 => (self + (by - 1)).div_floor(by),
            _ => -(-self).div_floor(divisor),
        }
    }

    /// The remainder with the divisor's sign.
    pub fn rem_floor(&self, divisor: impl Into<Size>) -> Self {
        let divisor = divisor.into();
        self - &divisor * self.div_floor(&divisor)
    }

    /// The polynomial `q` with `self == q * divisor`, if there is one.
    pub fn div_exact(&self, divisor: &Size) -> Option<Self> {
        let leading = |size: &Size| {
            let term = size.terms().iter().max_by_key(|term| (term.factors.len(), &term.factors)).cloned();
            term.unwrap_or(Term { factors: Vec::new(), coefficient: size.constant_term() })
        };
        let (by, mut rest, mut quotient) = (leading(divisor), self.clone(), Self::ZERO);
        if by.coefficient == 0 {
            return None;
        }
        for _ in 0..MOST_PARTS {
            if rest.is_lost() || rest == Self::ZERO {
                break;
            }
            let mut term = leading(&rest);
            for factor in &by.factors {
                term.factors.remove(term.factors.iter().position(|atom| atom == factor)?);
            }
            term.coefficient = (term.coefficient % by.coefficient == 0).then(|| term.coefficient / by.coefficient)?;
            let step = Self::from_terms(vec![term], 0);
            rest = rest - &step * divisor;
            quotient = quotient + step;
        }
        (rest == Self::ZERO).then_some(quotient)
    }

    fn div_by_positive(&self, by: i128) -> Self {
        if !self.terms().is_empty() && self.terms().iter().all(|term| term.coefficient < 0) {
            return -(-self).div_ceil(by);
        }
        // Multiples of the divisor leave the floor exactly.
        let (whole, rest): (Vec<_>, Vec<_>) = self.terms().iter().cloned().partition(|t| t.coefficient % by == 0);
        let scaled = |terms: Vec<Term>, by: i128| {
            terms.into_iter().map(|term| Term { coefficient: term.coefficient / by, ..term }).collect()
        };
        let outside = Self::from_terms(scaled(whole, by), div_floor(self.constant_term(), by));
        if rest.is_empty() {
            return outside;
        }
        let common = rest.iter().fold(by, |common, term| gcd(common, term.coefficient));
        let inside = Self::from_terms(scaled(rest, common), self.constant_term().rem_euclid(by) / common);
        let by = by / common;
        // (a // m + b) // n == (a + m * b) // (m * n), which keeps a stack of convolutions one atom.
        let nested = inside.terms().iter().find_map(|term| match (&term.factors[..], term.coefficient) {
            ([atom @ Atom::Floor(a, m)], 1) if m.as_constant() > Some(0) => {
                Some((a + m * (&inside - Self::from(atom.clone()))).div_floor(m * by))
            }
            _ => None,
        });
        outside + nested.unwrap_or_else(|| Self::from(Atom::Floor(inside, by.into())).collapsed())
    }

    /// With fewer floors, where they are all of one symbol and that can be done.
    pub(super) fn collapsed(self) -> Self {
        Periodic::of(&self).and_then(|periodic| periodic.plainer()).unwrap_or(self)
    }
}
