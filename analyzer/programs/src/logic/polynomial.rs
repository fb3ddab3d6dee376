//! Polynomials whose unknowns are terms.

use super::{Number, Term};

/// Monomials are sorted lists of atoms, and stand in order of degree and then of their atoms. No coefficient is zero.
#[derive(Clone, PartialEq, Eq, Hash, Default)]
pub struct Polynomial(Vec<(Vec<Term>, Number)>);

impl Polynomial {
    pub fn new(mut parts: Vec<(Vec<Term>, Number)>) -> Self {
        // Newer atoms weigh more, in an order that multiplication keeps, as long division needs.
        parts.sort_by(|(a, _), (b, _)| a.len().cmp(&b.len()).then_with(|| a.iter().rev().cmp(b.iter().rev())));
        parts.dedup_by(|(next, added), (kept, total)| {
            next == kept && {
                *total = &*total + added;
                true
            }
        });
        parts.retain(|(_, coefficient)| !coefficient.is_zero());
        Self(parts)
    }

    pub fn parts(&self) -> &[(Vec<Term>, Number)] {
        &self.0
    }

    pub fn constant(&self) -> Number {
        self.0.first().filter(|(atoms, _)| atoms.is_empty()).map_or(Number::ZERO, |(_, value)| value.clone())
    }

    /// The parts but for the constant.
    pub fn varying(&self) -> &[(Vec<Term>, Number)] {
        &self.0[usize::from(self.0.first().is_some_and(|(atoms, _)| atoms.is_empty()))..]
    }

    pub fn degree(&self) -> usize {
        self.0.last().map_or(0, |(atoms, _)| atoms.len())
    }

    pub fn atoms(&self) -> impl Iterator<Item = Term> {
        self.0.iter().flat_map(|(atoms, _)| atoms).copied()
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::new([&self.0[..], &other.0].concat())
    }

    pub fn scaled(&self, by: &Number) -> Self {
        Self::new(self.0.iter().map(|(atoms, coefficient)| (atoms.clone(), coefficient * by)).collect())
    }

    pub fn times(&self, other: &Self) -> Self {
        let product = |(a, x): &(Vec<Term>, Number), (b, y): &(Vec<Term>, Number)| {
            let mut atoms = [&a[..], b].concat();
            atoms.sort_unstable();
            (atoms, x * y)
        };
        Self::new(self.0.iter().flat_map(|left| other.0.iter().map(move |right| product(left, right))).collect())
    }

    /// What multiplies the atom.
    pub fn cofactor(&self, atom: Term) -> Self {
        let without = |(atoms, coefficient): &(Vec<Term>, Number)| {
            let at = atoms.iter().position(|factor| *factor == atom)?;
            Some(([&atoms[..at], &atoms[at + 1..]].concat(), coefficient.clone()))
        };
        Self::new(self.0.iter().filter_map(without).collect())
    }

    /// The greatest number that divides every coefficient a whole number of times.
    pub fn content(&self) -> Number {
        self.0.iter().fold(Number::ZERO, |common, (_, coefficient)| common.gcd(coefficient))
    }

    /// A quotient with whole coefficients, and the remainder.
    pub fn divide(&self, divisor: &Self) -> (Self, Self) {
        let (mut rest, mut quotient, mut remainder) = (self.clone(), Vec::new(), Vec::new());
        let Some((lead, by)) = divisor.0.last() else { return (Self::default(), rest) };
        while let Some((atoms, coefficient)) = rest.0.last().cloned() {
            let mut left = atoms.clone();
            let divides = lead
                .iter()
                .all(|atom| left.iter().position(|factor| factor == atom).map(|at| left.remove(at)).is_some());
            let ratio = &coefficient / by;
            let ratio = if atoms.is_empty() { ratio.floor() } else { ratio };
            if divides && ratio.is_whole() && !ratio.is_zero() {
                rest = rest.plus(&Self(vec![(left.clone(), -&ratio)]).times(divisor));
                quotient.push((left, ratio));
            } else {
                remainder.extend(rest.0.pop());
            }
        }
        (Self::new(quotient), Self::new(remainder))
    }
}
