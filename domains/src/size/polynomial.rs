//! The normal form of sizes, and arithmetic on it. Every rewrite here holds for all integers.

use std::collections::BTreeSet;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use super::Symbol;
use super::periodic::Periodic;
pub(super) use crate::gcd;
use crate::{Interval, div_floor};

/// The most terms and atoms, counted through nesting, that one size may have.
const MOST_PARTS: u32 = 4096;

/// A sum of terms. A size that outgrows `i128` or [`MOST_PARTS`] is *lost*: it stands for some
/// integer, absorbs every operation, and nothing can be proved of it.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size(Form);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Constant(i128),
    Sum(Arc<Sum>),
    Lost,
}

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Sum {
    parts: u32,
    /// Not empty, sorted by their factors, which differ.
    terms: Vec<Term>,
    constant: i128,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    /// Sorted; a power repeats its atom.
    pub factors: Vec<Atom>,
    pub coefficient: i128,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Atom {
    Symbol(Symbol),
    /// The quotient rounded down. Whoever builds one must know that the divisor is not zero where it is used.
    Floor(Size, Size),
    Min(Size, Size),
    Max(Size, Size),
}

impl Size {
    pub const ZERO: Self = Self(Form::Constant(0));
    pub const ONE: Self = Self(Form::Constant(1));
    pub const LOST: Self = Self(Form::Lost);

    pub fn constant(value: i128) -> Self {
        // The two extremes are left out, so that negation is exact and an interval can hold the value.
        if value.unsigned_abs() >= i128::MAX.unsigned_abs() { Self::LOST } else { Self(Form::Constant(value)) }
    }

    pub fn named(name: &str) -> Self {
        Symbol::named(name).into()
    }

    /// The sum of any terms and a constant.
    pub fn from_terms(mut terms: Vec<Term>, mut constant: i128) -> Self {
        terms.sort_unstable();
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            let total = match merged.last_mut() {
                _ if term.factors.is_empty() => &mut constant,
                Some(last) if last.factors == term.factors => &mut last.coefficient,
                _ => {
                    merged.push(term);
                    continue;
                }
            };
            let Some(sum) = total.checked_add(term.coefficient) else { return Self::LOST };
            *total = sum;
        }
        merged.retain(|term| term.coefficient != 0);
        let parts = merged.iter().flat_map(|term| &term.factors).map(Atom::parts).fold(0, u32::saturating_add);
        let extreme = |value: i128| Self::constant(value).is_lost();
        if parts > MOST_PARTS || extreme(constant) || merged.iter().any(|term| extreme(term.coefficient)) {
            Self::LOST
        } else if merged.is_empty() {
            Self::constant(constant)
        } else {
            Self(Form::Sum(Arc::new(Sum { parts, terms: merged, constant })))
        }
    }

    pub fn is_lost(&self) -> bool {
        self.0 == Form::Lost
    }

    pub fn as_constant(&self) -> Option<i128> {
        if let Form::Constant(value) = self.0 { Some(value) } else { None }
    }

    pub fn as_usize(&self) -> Option<usize> {
        self.as_constant()?.try_into().ok()
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 && self.constant_term() == 0 => factors.first(),
            _ => None,
        }
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let Atom::Symbol(symbol) = self.as_atom()? { Some(symbol) } else { None }
    }

    /// The terms that are not constant. A lost size has none, so ask `is_lost` first.
    pub fn terms(&self) -> &[Term] {
        if let Form::Sum(sum) = &self.0 { &sum.terms } else { &[] }
    }

    pub fn constant_term(&self) -> i128 {
        match &self.0 {
            Form::Constant(value) => *value,
            Form::Sum(sum) => sum.constant,
            Form::Lost => 0,
        }
    }

    /// How many atoms it takes to write the size, through nesting.
    pub fn parts(&self) -> u32 {
        if let Form::Sum(sum) = &self.0 { sum.parts } else { 0 }
    }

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
                term.factors.remove(term.factors.iter().position(|own| own == factor)?);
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

    /// Named apart from `Ord::min`, which compares syntax.
    pub fn minimum(&self, other: impl Into<Size>) -> Self {
        self.extreme(other.into(), false)
    }

    pub fn maximum(&self, other: impl Into<Size>) -> Self {
        self.extreme(other.into(), true)
    }

    fn extreme(&self, other: Size, greatest: bool) -> Self {
        if let Some(difference) = (self - &other).as_constant() {
            return if (difference > 0) == greatest { self.clone() } else { other };
        }
        let (a, b) = if *self > other { (self.clone(), other) } else { (other, self.clone()) };
        match (a.as_atom(), greatest) {
            (Some(Atom::Max(x, y)), true) | (Some(Atom::Min(x, y)), false) if *x == b || *y == b => a,
            (_, true) => Atom::Max(a, b).into(),
            (_, false) => Atom::Min(a, b).into(),
        }
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Size>) -> Self {
        factors.into_iter().fold(Self::ONE, |product, factor| product * factor)
    }

    /// Replaces each outermost atom for which `replace` gives a size, and goes into the others.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Self {
        self.rewritten(replace).unwrap_or_else(|| self.clone())
    }

    fn rewritten(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Option<Self> {
        self.with_factors(&mut |atom| {
            replace(atom).or_else(|| {
                let (a, b) = atom.operands()?;
                match (a.rewritten(replace), b.rewritten(replace)) {
                    (None, None) => None,
                    (x, y) => Some(atom.with_operands(x.as_ref().unwrap_or(a), y.as_ref().unwrap_or(b))),
                }
            })
        })
    }

    /// Replaces the factors of the terms, without going into them. `None` if none is replaced.
    pub(super) fn with_factors(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Option<Self> {
        let mut changed: Option<Self> = None;
        for (position, term) in self.terms().iter().enumerate() {
            let mut product: Option<Self> = None;
            for (index, atom) in term.factors.iter().enumerate() {
                product = match (product, replace(atom)) {
                    (None, None) => None,
                    (None, Some(new)) => Some(Self::monomial(&term.factors[..index], term.coefficient) * new),
                    (Some(product), new) => Some(product * new.unwrap_or_else(|| atom.clone().into())),
                };
            }
            changed = match (changed, product) {
                (None, None) => None,
                (None, Some(new)) => {
                    Some(Self::from_terms(self.terms()[..position].to_vec(), self.constant_term()) + new)
                }
                (Some(sum), new) => Some(sum + new.unwrap_or_else(|| Self::monomial(&term.factors, term.coefficient))),
            };
        }
        changed
    }

    /// The factors must be sorted.
    pub(super) fn monomial(factors: &[Atom], coefficient: i128) -> Self {
        match factors {
            [] => Self::constant(coefficient),
            _ => Self::from_terms(vec![Term { factors: factors.to_vec(), coefficient }], 0),
        }
    }

    /// The `c` of `self == c * factors + rest`, where the factors divide no term of the rest.
    pub(super) fn cofactor(&self, factors: &[Atom]) -> Self {
        let divided = self.terms().iter().filter(|term| factors.iter().all(|atom| term.factors.contains(atom)));
        let quotients = divided.filter_map(|term| {
            let mut term = term.clone();
            for factor in factors {
                term.factors.remove(term.factors.iter().position(|own| own == factor)?);
            }
            Some(term)
        });
        Self::from_terms(quotients.collect(), 0)
    }

    /// Whether no term multiplies atoms.
    pub fn is_linear(&self) -> bool {
        self.terms().iter().all(|term| term.factors.len() == 1)
    }

    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>) -> Self {
        self.rewrite(&mut |atom| if let Atom::Symbol(symbol) = atom { value_of(symbol) } else { None })
    }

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

    /// Visits every atom, inner ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Atom)) {
        for atom in self.terms().iter().flat_map(|term| &term.factors) {
            if let Some((a, b)) = atom.operands() {
                a.visit(visitor);
                b.visit(visitor);
            }
            visitor(atom);
        }
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.visit(&mut |atom| {
            symbols.extend(if let Atom::Symbol(symbol) = atom { Some(symbol.clone()) } else { None })
        });
        symbols
    }

    pub fn mentions(&self, symbol: &Symbol) -> bool {
        self.terms().iter().flat_map(|term| &term.factors).any(|atom| atom.mentions(symbol))
    }

    fn plus(&self, other: &Self) -> Self {
        match self.constant_term().checked_add(other.constant_term()) {
            _ if self.is_lost() || other.is_lost() => Self::LOST,
            _ if *other == Self::ZERO => self.clone(),
            _ if *self == Self::ZERO => other.clone(),
            Some(constant) if self.terms().is_empty() && other.terms().is_empty() => Self::constant(constant),
            Some(constant) => Self::from_terms([self.terms(), other.terms()].concat(), constant),
            None => Self::LOST,
        }
    }

    fn minus(&self, other: &Self) -> Self {
        if self == other && !self.is_lost() { Self::ZERO } else { self.plus(&-other) }
    }

    fn times(&self, other: &Self) -> Self {
        if *self == Self::ONE || *other == Self::ONE {
            return if *self == Self::ONE { other.clone() } else { self.clone() };
        }
        if self.is_lost() || other.is_lost() || self.parts() * other.parts() > 16 * MOST_PARTS {
            return Self::LOST;
        }
        if let (Some(a), Some(b)) = (self.as_constant(), other.as_constant()) {
            return a.checked_mul(b).map_or(Self::LOST, Self::constant);
        }
        let mut terms = Vec::new();
        for (a, x) in self.summands() {
            for (b, y) in other.summands() {
                let Some(coefficient) = x.checked_mul(y) else { return Self::LOST };
                let mut factors = [a, b].concat();
                factors.sort_unstable();
                terms.push(Term { factors, coefficient });
            }
        }
        Self::from_terms(terms, 0)
    }

    fn summands(&self) -> impl Iterator<Item = (&[Atom], i128)> {
        let constant = (self.constant_term() != 0).then(|| (&[][..], self.constant_term()));
        self.terms().iter().map(|term| (&term.factors[..], term.coefficient)).chain(constant)
    }
}

impl Term {
    /// The symbol of which it is a multiple, if it has no other factor.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        if let [Atom::Symbol(symbol)] = &self.factors[..] { Some(symbol) } else { None }
    }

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

    pub fn operands(&self) -> Option<(&Size, &Size)> {
        match self {
            Self::Symbol(_) => None,
            Self::Floor(a, b) | Self::Min(a, b) | Self::Max(a, b) => Some((a, b)),
        }
    }

    pub fn mentions(&self, symbol: &Symbol) -> bool {
        match self {
            Self::Symbol(own) => own == symbol,
            Self::Floor(a, b) | Self::Min(a, b) | Self::Max(a, b) => a.mentions(symbol) || b.mentions(symbol),
        }
    }

    /// The same operation on other operands.
    pub fn with_operands(&self, a: &Size, b: &Size) -> Size {
        match self {
            Self::Symbol(_) => self.clone().into(),
            Self::Floor(..) => a.div_floor(b),
            Self::Min(..) => a.minimum(b),
            Self::Max(..) => a.maximum(b),
        }
    }

    fn parts(&self) -> u32 {
        match self.operands() {
            Some((a, b)) if a.is_lost() || b.is_lost() => u32::MAX,
            Some((a, b)) => 1 + a.parts() + b.parts(),
            None => 1,
        }
    }
}

/// The greatest common divisor, which is not negative.
impl From<Atom> for Size {
    fn from(atom: Atom) -> Self {
        Self::from_terms(vec![Term { factors: vec![atom], coefficient: 1 }], 0)
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Size {
            fn from(value: $integer) -> Self {
                i128::try_from(value).map_or(Self::LOST, Self::constant)
            }
        }
    )*};
}
from_integers!(i32, i64, i128, usize);

macro_rules! operators {
    ($($trait:ident $method:ident $inner:ident),*) => {$(
        impl<T: Into<Size>> $trait<T> for Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                self.$inner(&other.into())
            }
        }

        impl<T: Into<Size>> $trait<T> for &Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                self.$inner(&other.into())
            }
        }
    )*};
}
operators!(Add add plus, Sub sub minus, Mul mul times);

impl Neg for &Size {
    type Output = Size;
    fn neg(self) -> Size {
        self.as_constant().map_or_else(|| self * -1, |value| Size::constant(-value))
    }
}

impl Neg for Size {
    type Output = Size;
    fn neg(self) -> Size {
        -&self
    }
}
