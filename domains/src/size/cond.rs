//! Conditions on sizes, with negations pushed to the comparisons.

use std::collections::BTreeSet;
use std::ops::{BitAnd, BitOr, Not};

use super::{Size, Symbol, Term};
use crate::gcd;
use crate::{Interval, Lattice, div_floor};

/// Build one with the comparisons of [`Size`] and with `&`, `|` and `!`, which keep it normal.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cond {
    Constant(bool),
    NonNegative(Size),
    Zero(Size),
    NonZero(Size),
    All(Vec<Cond>),
    Any(Vec<Cond>),
}

impl Size {
    pub fn at_least(&self, other: impl Into<Size>) -> Cond {
        let difference = self - other.into();
        match difference.as_constant() {
            Some(value) => Cond::Constant(value >= 0),
            None => Cond::NonNegative(difference.scaled_down(difference.content())),
        }
    }

    pub fn at_most(&self, other: impl Into<Size>) -> Cond {
        other.into().at_least(self)
    }

    pub fn below(&self, other: impl Into<Size>) -> Cond {
        (self + 1).at_most(other)
    }

    pub fn above(&self, other: impl Into<Size>) -> Cond {
        (self - 1).at_least(other)
    }

    pub fn equals(&self, other: impl Into<Size>) -> Cond {
        let difference = self - other.into();
        let sign = difference.terms().first().map_or(1, |term| term.coefficient.signum());
        match difference.as_constant() {
            Some(value) => Cond::Constant(value == 0),
            None if difference.constant_term() % difference.content() != 0 => Cond::FALSE,
            None => Cond::Zero(difference.scaled_down(difference.content() * sign)),
        }
    }

    pub fn differs(&self, other: impl Into<Size>) -> Cond {
        !self.equals(other)
    }

    /// Whether it is a valid index of an axis of that extent.
    pub fn indexes(&self, extent: impl Into<Size>) -> Cond {
        self.at_least(0) & self.below(extent)
    }

    pub fn within(&self, range: Interval) -> Cond {
        if range.is_bottom() {
            return Cond::FALSE;
        }
        Cond::all(
            range.low().map(|low| self.at_least(low)).into_iter().chain(range.high().map(|high| self.at_most(high))),
        )
    }

    pub fn is_multiple_of(&self, divisor: impl Into<Size>) -> Cond {
        self.rem_floor(divisor).equals(0)
    }

    /// The greatest common divisor of the terms' coefficients.
    fn content(&self) -> i128 {
        self.terms().iter().fold(0, |common, term| gcd(common, term.coefficient)).max(1)
    }

    fn scaled_down(&self, by: i128) -> Size {
        if by == 1 {
            return self.clone();
        }
        let terms = self.terms().iter().map(|term| Term { coefficient: term.coefficient / by, ..term.clone() });
        Size::from_terms(terms.collect(), div_floor(self.constant_term(), by))
    }
}

impl Cond {
    pub const TRUE: Self = Self::Constant(true);
    pub const FALSE: Self = Self::Constant(false);

    pub fn all(parts: impl IntoIterator<Item = Cond>) -> Self {
        Self::connect(parts, true)
    }

    pub fn any(parts: impl IntoIterator<Item = Cond>) -> Self {
        Self::connect(parts, false)
    }

    fn connect(parts: impl IntoIterator<Item = Cond>, all: bool) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            let inner = match (part, all) {
                (Self::Constant(value), _) if value == all => continue,
                (Self::Constant(value), _) => return Self::Constant(value),
                (Self::All(inner), true) | (Self::Any(inner), false) => inner,
                (part, _) => vec![part],
            };
            for part in inner {
                if !kept.contains(&part) {
                    kept.push(part);
                }
            }
        }
        match kept.len() {
            0 | 1 => kept.pop().unwrap_or(Self::Constant(all)),
            _ if all => Self::All(kept),
            _ => Self::Any(kept),
        }
    }

    pub fn implies(self, consequence: Cond) -> Self {
        !self | consequence
    }

    /// The conditions of which this one is the conjunction.
    pub fn conjuncts(&self) -> &[Cond] {
        match self {
            Self::All(parts) => parts,
            Self::Constant(true) => &[],
            other => std::slice::from_ref(other),
        }
    }

    /// 1 where the condition holds, 0 elsewhere.
    pub fn indicator(&self) -> Size {
        match self {
            Self::Constant(value) => i32::from(*value).into(),
            Self::NonNegative(size) => (size + 1).maximum(0).minimum(1),
            Self::NonZero(size) => size.maximum(-size).minimum(1),
            Self::Zero(size) => Size::ONE - Self::NonZero(size.clone()).indicator(),
            Self::All(parts) => parts.iter().map(Self::indicator).reduce(|a, b| a.minimum(b)).unwrap_or(Size::ONE),
            Self::Any(parts) => parts.iter().map(Self::indicator).reduce(|a, b| a.maximum(b)).unwrap_or(Size::ZERO),
        }
    }

    pub fn select(&self, then: &Size, otherwise: &Size) -> Size {
        otherwise + self.indicator() * (then - otherwise)
    }

    pub fn map_sizes(&self, f: &mut dyn FnMut(&Size) -> Size) -> Self {
        match self {
            Self::Constant(_) => self.clone(),
            Self::NonNegative(size) => f(size).at_least(0),
            Self::Zero(size) => f(size).equals(0),
            Self::NonZero(size) => f(size).differs(0),
            Self::All(parts) => Self::all(parts.iter().map(|part| part.map_sizes(f))),
            Self::Any(parts) => Self::any(parts.iter().map(|part| part.map_sizes(f))),
        }
    }

    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>) -> Self {
        self.map_sizes(&mut |size| size.substitute(value_of))
    }

    /// `None` where the answer depends on a size that has no value.
    pub fn evaluate(&self, value_of: &dyn Fn(&Symbol) -> Option<i128>) -> Option<bool> {
        let connect = |parts: &[Cond], all: bool| {
            let mut result = Some(all);
            for part in parts {
                match part.evaluate(value_of) {
                    Some(value) if value != all => return Some(value),
                    Some(_) => {}
                    None => result = None,
                }
            }
            result
        };
        match self {
            Self::Constant(value) => Some(*value),
            Self::NonNegative(size) => Some(size.evaluate(value_of)? >= 0),
            Self::Zero(size) => Some(size.evaluate(value_of)? == 0),
            Self::NonZero(size) => Some(size.evaluate(value_of)? != 0),
            Self::All(parts) => connect(parts, true),
            Self::Any(parts) => connect(parts, false),
        }
    }

    /// The sizes that the condition compares with zero.
    pub fn sizes(&self) -> Vec<&Size> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::NonNegative(size) | Self::Zero(size) | Self::NonZero(size) => vec![size],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::sizes).collect(),
        }
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        self.sizes().into_iter().flat_map(Size::symbols).collect()
    }
}

impl Not for Cond {
    type Output = Self;
    fn not(self) -> Self {
        match self {
            Self::Constant(value) => Self::Constant(!value),
            Self::NonNegative(size) => size.below(0),
            Self::Zero(size) => Self::NonZero(size),
            Self::NonZero(size) => Self::Zero(size),
            Self::All(parts) => Self::any(parts.into_iter().map(Not::not)),
            Self::Any(parts) => Self::all(parts.into_iter().map(Not::not)),
        }
    }
}

impl BitAnd for Cond {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self::all([self, other])
    }
}

impl BitOr for Cond {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self::any([self, other])
    }
}

impl From<bool> for Cond {
    fn from(value: bool) -> Self {
        Self::Constant(value)
    }
}
