//! The normal form of sizes, and arithmetic on it. Every rewrite here holds for all integers.

use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use super::Symbol;

/// The most terms and atoms, counted through nesting, that one size may have.
pub(super) const MOST_PARTS: u32 = 4096;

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
        let mut overflows = false;
        let mut add = |total: &mut i128, more: i128| match total.checked_add(more) {
            Some(sum) => *total = sum,
            None => overflows = true,
        };
        let constants = terms.iter().take_while(|term| term.factors.is_empty()).count();
        terms.drain(..constants).for_each(|term| add(&mut constant, term.coefficient));
        terms.dedup_by(|term, kept| {
            let is_alike = term.factors == kept.factors;
            if is_alike {
                add(&mut kept.coefficient, term.coefficient);
            }
            is_alike
        });
        terms.retain(|term| term.coefficient != 0);
        let parts = terms.iter().flat_map(|term| &term.factors).map(Atom::parts).fold(0, u32::saturating_add);
        let extreme = |value: i128| Self::constant(value).is_lost();
        if overflows || parts > MOST_PARTS || extreme(constant) || terms.iter().any(|term| extreme(term.coefficient)) {
            Self::LOST
        } else if terms.is_empty() {
            Self::constant(constant)
        } else {
            Self(Form::Sum(Arc::new(Sum { parts, terms, constant })))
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
        // max(max(x, c) + k, d) is max(x + k, max(c + k, d)), so a size that is clamped again and again stays short.
        if let ([Term { factors, coefficient: 1 }], Some(_)) = (a.terms(), b.as_constant())
            && let ([Atom::Max(x, c)], true) | ([Atom::Min(x, c)], false) = (&factors[..], greatest)
            && c.as_constant().is_some()
        {
            let shift = a.constant_term();
            return (x + shift).extreme((c + shift).extreme(b, greatest), greatest);
        }
        match (a.as_atom(), greatest) {
            (Some(Atom::Max(x, y)), true) | (Some(Atom::Min(x, y)), false) if *x == b || *y == b => a,
            (_, true) => Atom::Max(a, b).into(),
            (_, false) => Atom::Min(a, b).into(),
        }
    }

    pub fn product<'a>(factors: impl IntoIterator<Item = &'a Size>) -> Self {
        factors.into_iter().fold(Self::ONE, |product, factor| product * factor)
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
                term.factors.remove(term.factors.iter().position(|atom| atom == factor)?);
            }
            Some(term)
        });
        Self::from_terms(quotients.collect(), 0)
    }

    /// Whether no term multiplies atoms.
    pub fn is_linear(&self) -> bool {
        self.terms().iter().all(|term| term.factors.len() == 1)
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
}

impl Atom {
    pub fn operands(&self) -> Option<(&Size, &Size)> {
        match self {
            Self::Symbol(_) => None,
            Self::Floor(a, b) | Self::Min(a, b) | Self::Max(a, b) => Some((a, b)),
        }
    }

    pub fn mentions(&self, symbol: &Symbol) -> bool {
        match self {
            Self::Symbol(named) => named == symbol,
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

impl From<Atom> for Size {
    fn from(atom: Atom) -> Self {
        Self::from_terms(vec![Term { factors: vec![atom], coefficient: 1 }], 0)
    }
}

impl From<Symbol> for Size {
    fn from(symbol: Symbol) -> Self {
        thread_local! {
            /// Nearly every index is one of these. Each thread has its own, so that none contends for their counts.
            static FIRST_LOOPS: [Size; 16] = std::array::from_fn(|number| Atom::Symbol(Symbol::Loop(number as u32)).into());
        }
        match symbol {
            Symbol::Loop(number @ ..16) => FIRST_LOOPS.with(|loops| loops[number as usize].clone()),
            _ => Atom::Symbol(symbol).into(),
        }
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
