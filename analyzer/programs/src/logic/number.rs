//! Exact rationals, with a fast path for small integers.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::rc::Rc;

use dashu_ratio::RBig;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Number(Form);

/// `Large` never holds what `Small` can.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Form {
    Small(i128),
    Large(Rc<RBig>),
}

impl Number {
    pub const ZERO: Self = Self(Form::Small(0));
    pub const ONE: Self = Self(Form::Small(1));

    /// `None` for NaN and the infinities.
    pub fn from_float(value: f64) -> Option<Self> {
        RBig::try_from(value).ok().map(Self::from_large)
    }

    fn from_large(value: RBig) -> Self {
        let small = value.denominator().is_one().then(|| i128::try_from(value.numerator()).ok()).flatten();
        Self(small.map_or_else(|| Form::Large(value.into()), Form::Small))
    }

    fn large(&self) -> Rc<RBig> {
        match &self.0 {
            Form::Small(value) => Rc::new(RBig::from(*value)),
            Form::Large(value) => value.clone(),
        }
    }

    pub fn as_int(&self) -> Option<i128> {
        if let Form::Small(value) = self.0 { Some(value) } else { None }
    }

    pub fn is_whole(&self) -> bool {
        match &self.0 {
            Form::Small(_) => true,
            Form::Large(value) => value.denominator().is_one(),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.0 == Form::Small(0)
    }

    pub fn is_negative(&self) -> bool {
        *self < Self::ZERO
    }

    pub fn abs(&self) -> Self {
        if self.is_negative() { -self } else { self.clone() }
    }

    pub fn floor(&self) -> Self {
        if self.is_whole() { self.clone() } else { Self::from_large(self.large().floor().into()) }
    }

    pub fn ceil(&self) -> Self {
        -&(-self).floor()
    }

    /// Rounded down, for a positive divisor.
    pub fn quotient_down(&self, divisor: &Self) -> Self {
        match self.as_int().zip(divisor.as_int()) {
            Some((a, b)) => a.div_euclid(b).into(),
            None => (self / divisor).floor(),
        }
    }

    /// The numerator and the denominator, where they are small.
    pub fn as_fraction(&self) -> Option<(i128, i128)> {
        let value = self.large();
        i128::try_from(value.numerator()).ok().zip(i128::try_from(value.denominator()).ok())
    }

    /// The greatest number that divides both a whole number of times.
    pub fn gcd(&self, other: &Self) -> Self {
        let (mut a, mut b) = (self.abs(), other.abs());
        while !b.is_zero() {
            let rest = match (a.as_int(), b.as_int()) {
                (Some(a), Some(b)) => (a % b).into(),
                _ => &a - &(&b * &(&a / &b).floor()),
            };
            (a, b) = (b, rest);
        }
        a
    }

    /// The least double that is not below it.
    pub fn float_above(&self) -> f64 {
        let near = self.large().to_f64().value().clamp(f64::MIN, f64::MAX);
        if Self::from_float(near).is_some_and(|near| near < *self) { near.next_up() } else { near }
    }

    /// A double on that side of it, so that numbers stay short however often a bound is passed on.
    pub fn shortened(&self, upward: bool) -> Self {
        let near = || if upward { self.float_above() } else { self.float_below() };
        let near = (!self.is_whole()).then(near).filter(|near| near.abs() < f64::MAX);
        near.and_then(Self::from_float).unwrap_or_else(|| self.clone())
    }

    pub fn float_below(&self) -> f64 {
        0.0 - (-self).float_above()
    }
}

impl Default for Number {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<i128> for Number {
    fn from(value: i128) -> Self {
        Self(Form::Small(value))
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Form::Small(a), Form::Small(b)) => a.cmp(b),
            (Form::Large(a), Form::Large(b)) if Rc::ptr_eq(a, b) => Ordering::Equal,
            (Form::Large(a), Form::Small(0)) => (**a).cmp(&RBig::ZERO),
            _ => self.large().cmp(&other.large()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $small:expr,)*) => {$(
        impl $trait for &Number {
            type Output = Number;
            fn $method(self, other: Self) -> Number {
                if let (Form::Small(a), Form::Small(b)) = (&self.0, &other.0)
                    && let Some(result) = $small(*a, *b)
                {
                    return result.into();
                }
                Number::from_large((&*self.large()).$method(&*other.large()))
            }
        }
    )*};
}

operators! {
    Add add i128::checked_add,
    Sub sub i128::checked_sub,
    Mul mul i128::checked_mul,
    Div div exact_quotient,
}

fn exact_quotient(a: i128, b: i128) -> Option<i128> {
    a.checked_div(b).filter(|quotient| quotient * b == a)
}

impl Neg for &Number {
    type Output = Number;
    fn neg(self) -> Number {
        &Number::ZERO - self
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Form::Small(value) if value.unsigned_abs() >> 70 == 0 => write!(f, "{value}"),
            _ => write!(f, "{:?}", self.float_above()),
        }
    }
}
