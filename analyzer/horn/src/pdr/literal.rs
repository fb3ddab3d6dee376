//! The literals of a cube, with those of linear integer arithmetic in a normal form.

use tensorproof_domains::{div_floor, gcd};
use tensorproof_horn_ir::{Kind, Op, Sort, Term};

use crate::polynomial::{Polynomial, normalize};

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub(super) enum Literal {
    Other(Term),
    /// The polynomial is a multiple of this positive number.
    Multiple(Polynomial, i128),
    Zero(Polynomial),
    AtMostZero(Polynomial),
}

impl Literal {
    pub fn of(term: &Term) -> Self {
        let Kind::Apply(op @ (Op::Eq | Op::Le | Op::Lt), sides) = term.kind() else {
            return Self::Other(normalize(term));
        };
        let (a, b) = (&sides[0], &sides[1]);
        let residue = |(remainder, value): (&Term, &Term)| {
            let [dividend, modulus] = remainder.operands_of(&Op::Mod)? else { return None };
            let modulus =
                modulus.as_int().filter(|&modulus| value.as_int().is_some_and(|n| (0..modulus).contains(&n)))?;
            Some(Self::Multiple(Polynomial::difference(dividend, value), modulus))
        };
        match op {
            _ if *a.sort() != Sort::Int => Self::Other(normalize(term)),
            Op::Eq => [(a, b), (b, a)]
                .into_iter()
                .find_map(residue)
                .unwrap_or_else(|| Self::Zero(Polynomial::difference(a, b))),
            Op::Le => Self::AtMostZero(Polynomial::difference(a, b)),
            _ => Self::AtMostZero(Polynomial::difference(&(a.clone() + Term::int(1)), b)),
        }
        .reduced()
    }

    pub fn term(&self) -> Term {
        let relate = |sum: &Polynomial, relation: fn(&Term, &Term) -> Term| {
            let (left, right) = sum.sides();
            relation(&left, &right)
        };
        match self {
            Self::Other(term) => term.clone(),
            Self::Multiple(sum, modulus) => {
                let residue = Term::int((-sum.constant_term()).rem_euclid(*modulus));
                sum.clone().with_constant(0).to_term().rem_euclid(&Term::int(*modulus)).equals(&residue)
            }
            Self::Zero(sum) => relate(sum, Term::equals),
            Self::AtMostZero(sum) => relate(sum, Term::at_most),
        }
    }

    pub fn sum(&self) -> Option<&Polynomial> {
        match self {
            Self::Other(_) => None,
            Self::Multiple(sum, _) | Self::Zero(sum) | Self::AtMostZero(sum) => Some(sum),
        }
    }

    pub fn mentions(&self, variable: &Term) -> bool {
        let inside = |term: &Term| term.any(|part| part == variable);
        match self {
            Self::Other(term) => inside(term),
            _ => self.sum().is_some_and(|sum| sum.monomials().any(|(product, _)| product.iter().any(inside))),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Other(term) => term.as_bool() == Some(true),
            _ => self.sum().is_some_and(|sum| sum.monomials().next().is_none()) && self.term().as_bool() == Some(true),
        }
    }

    /// The same literal with the smallest coefficients.
    pub fn reduced(self) -> Self {
        let Some(sum) = self.sum() else { return self };
        let constant = sum.constant_term();
        let mapped = |change: &dyn Fn(i128) -> i128, constant: i128| {
            let monomials = sum.monomials().map(|(product, factor)| (product.to_vec(), change(factor)));
            Polynomial::from_monomials(monomials).map(|smaller| smaller.with_constant(constant))
        };
        let divisor = sum.monomials().fold(0, |all, (_, factor)| gcd(all, factor));
        let smaller = match self {
            Self::Multiple(_, modulus) => {
                let common = gcd(gcd(divisor, constant), modulus);
                let residue = |factor: i128| factor.rem_euclid(modulus) / common;
                mapped(&residue, residue(constant)).map(|sum| Self::Multiple(sum, modulus / common))
            }
            Self::Zero(_) if divisor > 1 && constant % divisor == 0 => {
                mapped(&|factor| factor / divisor, constant / divisor).map(Self::Zero)
            }
            Self::AtMostZero(_) if divisor > 1 => {
                mapped(&|factor| factor / divisor, -div_floor(-constant, divisor)).map(Self::AtMostZero)
            }
            _ => None,
        };
        smaller.unwrap_or(self)
    }

    /// Whether it plainly implies the other.
    pub fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AtMostZero(a), Self::AtMostZero(b)) => {
                self.is_parallel(other) && a.constant_term() >= b.constant_term()
            }
            _ => self == other,
        }
    }

    /// Whether the two differ at most in the constant of a bound.
    pub fn is_parallel(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::AtMostZero(a), Self::AtMostZero(b)) => a.monomials().eq(b.monomials()),
            _ => self == other,
        }
    }
}

/// The literals in order, each equation as two bounds, and without those that another implies.
pub(super) fn cube(literals: Vec<Literal>) -> Vec<Literal> {
    let halves = |literal| match literal {
        Literal::Zero(sum) => vec![Literal::AtMostZero(sum.negated()), Literal::AtMostZero(sum)],
        other => vec![other],
    };
    let mut all: Vec<_> = literals.into_iter().filter(|literal| !literal.is_true()).flat_map(halves).collect();
    all.sort_unstable();
    all.dedup();
    let is_needed = |literal: &&Literal| !all.iter().any(|other| other != *literal && other.implies(literal));
    all.iter().filter(is_needed).cloned().collect()
}

pub(super) fn conjunction(cube: &[Literal]) -> Term {
    Term::and(cube.iter().map(Literal::term))
}
