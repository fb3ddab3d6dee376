//! Sets of floats: an interval of finite numbers, with NaN and each infinity kept apart.
//!
//! A zero may have either sign. Ends round outward, and a result beyond `f64` counts as infinite.

use std::fmt;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::directed::{add_up, div_up, mul_up};
use crate::{Interval, Lattice};

const INF: f64 = f64::INFINITY;
/// Every integer up to this is an `f64`, and every `f64` from here on is an integer.
const EXACT_INTEGERS: i128 = 1 << 53;

#[derive(Clone, Copy, PartialEq)]
pub struct FloatRange {
    /// Both ends are finite, or they are `INF` and `-INF` when there is no finite member.
    low: f64,
    high: f64,
    pub nan: bool,
    pub minus_infinity: bool,
    pub plus_infinity: bool,
}

impl FloatRange {
    pub const EMPTY: Self = Self { low: INF, high: -INF, nan: false, minus_infinity: false, plus_infinity: false };
    pub const ZERO: Self = Self { low: 0.0, high: 0.0, ..Self::EMPTY };
    pub const NAN: Self = Self { nan: true, ..Self::EMPTY };
    pub const FINITE: Self = Self { low: f64::MIN, high: f64::MAX, ..Self::EMPTY };
    pub const ALL: Self = Self { nan: true, minus_infinity: true, plus_infinity: true, ..Self::FINITE };

    /// Everything from `low` to `high`, an infinite end included. An end that is NaN bounds nothing.
    #[inline]
    pub fn new(low: f64, high: f64) -> Self {
        if f64::MIN <= low && low <= high && high <= f64::MAX {
            return Self { low, high, ..Self::EMPTY };
        }
        let (low, high) = (low.max(-INF), high.min(INF));
        if low > high {
            return Self::EMPTY;
        }
        let infinities = Self { minus_infinity: low == -INF, plus_infinity: high == INF, ..Self::EMPTY };
        infinities.with_finite(low.max(f64::MIN), high.min(f64::MAX))
    }

    #[inline]
    pub fn point(value: f64) -> Self {
        if value.is_nan() { Self::NAN } else { Self::new(value, value) }
    }

    /// From `-radius` to `radius`.
    #[inline]
    pub fn within(radius: f64) -> Self {
        Self::new(-radius, radius)
    }

    /// From the least to the greatest of some finite numbers.
    #[inline(always)]
    pub(super) fn spanning([a, b, c, d]: [f64; 4]) -> Self {
        Self { low: lesser(lesser(a, b), lesser(c, d)), high: greater(greater(a, b), greater(c, d)), ..Self::EMPTY }
    }

    /// The ends of the finite members.
    #[inline]
    pub fn finite(self) -> Option<(f64, f64)> {
        (self.low <= self.high).then_some((self.low, self.high))
    }

    /// The least member that is not NaN, or infinity if there is none.
    #[inline]
    pub fn low(self) -> f64 {
        if self.minus_infinity { -INF } else { self.low }
    }

    /// The greatest member that is not NaN, or minus infinity if there is none.
    #[inline]
    pub fn high(self) -> f64 {
        if self.plus_infinity { INF } else { self.high }
    }

    /// The greatest absolute value of a member that is not NaN, or 0.
    #[inline]
    pub fn magnitude(self) -> f64 {
        self.high().max(-self.low()).max(0.0)
    }

    /// The only member, if it is finite.
    pub fn as_point(self) -> Option<f64> {
        (self.low == self.high && self.is_finite()).then_some(self.low)
    }

    #[inline]
    pub fn contains(self, value: f64) -> bool {
        Self::point(value).leq(&self)
    }

    /// Whether it holds neither NaN nor an infinity.
    #[inline]
    pub fn is_finite(self) -> bool {
        !(self.nan | self.minus_infinity | self.plus_infinity)
    }

    pub fn may_be_infinite(self) -> bool {
        self.minus_infinity | self.plus_infinity
    }

    pub fn finite_part(self) -> Self {
        Self { low: self.low, high: self.high, ..Self::EMPTY }
    }

    /// Only NaN and the infinities.
    pub fn non_finite_part(self) -> Self {
        Self { low: INF, high: -INF, ..self }
    }

    pub fn without_nan(self) -> Self {
        Self { nan: false, ..self }
    }

    /// NaN, if it is a member, and the members from `low` to `high`.
    #[inline]
    pub fn restricted(self, low: f64, high: f64) -> Self {
        self.meet(&Self { nan: true, ..Self::new(low, high) })
    }

    /// The integers among the finite members. Beyond `i128` the interval is open.
    #[inline]
    pub fn integers(self) -> Interval {
        // These casts saturate, and are exact otherwise. Those to `i64` are far quicker.
        let floor = |end: f64| match end as i64 {
            whole if end.abs() < EXACT_INTEGERS as f64 => i128::from(whole - i64::from(whole as f64 > end)),
            _ => (end as i128).max(-i128::MAX),
        };
        self.finite().map_or(Interval::EMPTY, |(low, high)| Interval::new(-floor(-low), floor(high)))
    }

    #[inline]
    pub fn abs(self) -> Self {
        self.restricted(0.0, INF).join(&-self.restricted(-INF, 0.0))
    }

    /// The products of each member with itself.
    pub fn square(self) -> Self {
        let size = self.abs();
        Self { nan: self.nan, minus_infinity: false, ..size * size }
    }

    /// Where one operand is NaN, the result is NaN or the other operand: runtimes differ.
    pub fn max(self, other: Self) -> Self {
        let unbeaten = |a: Self, b: Self| match b.without_nan().is_bottom() {
            _ if b.nan => a,
            true => Self::EMPTY,
            false => a.restricted(b.low(), INF),
        };
        unbeaten(self, other).join(&unbeaten(other, self))
    }

    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }

    /// The image under a function that never decreases, is exact in `f64`, and keeps NaN and the infinities.
    #[inline]
    pub fn map_monotone(self, f: impl Fn(f64) -> f64) -> Self {
        self.finite().map_or(self, |(low, high)| self.with_finite(f(low), f(high)))
    }

    /// The remainders of a division that truncates, which have the dividend's sign.
    pub fn rem_trunc(self, divisor: Self) -> Self {
        let nan = self.nan || divisor.nan || self.may_be_infinite() || divisor.contains(0.0);
        let sizes = divisor.abs();
        let finite = match (self.as_point(), divisor.as_point(), self.finite()) {
            (Some(a), Some(b), _) => Self::point(a % b),
            _ if self.finite_part().magnitude() < sizes.low() => self.finite_part(),
            (.., Some((low, high))) => Self::new(low.max(-sizes.high()).min(0.0), high.min(sizes.high()).max(0.0)),
            _ => Self::EMPTY,
        };
        Self { nan, ..finite }
    }

    /// The remainders that have the divisor's sign.
    pub fn rem_floor(self, divisor: Self) -> Self {
        let remainder = self.rem_trunc(divisor);
        let by_positive = |remainder: Self, divisor: Self| {
            let divisor = divisor.restricted(0.0, INF);
            if divisor.high() <= 0.0 {
                return Self::EMPTY;
            }
            let wrapped = if remainder.low() < 0.0 { remainder + divisor } else { Self::EMPTY };
            remainder.join(&wrapped).restricted(0.0, divisor.high())
        };
        Self { nan: remainder.nan, ..by_positive(remainder, divisor).join(&-by_positive(-remainder, -divisor)) }
    }

    #[inline]
    pub(super) fn with_finite(self, low: f64, high: f64) -> Self {
        if low <= high { Self { low, high, ..self } } else { self.non_finite_part() }
    }

    /// The ends of an operation on finite numbers. One that overflowed leaves the largest number as a member.
    #[inline]
    pub(super) fn from_ends(low: f64, high: f64) -> Self {
        Self::new(if low == INF { f64::MAX } else { low }, if high == -INF { f64::MIN } else { high })
    }

    /// The infinite products of `self`'s infinities with the other's members.
    fn scaled_infinities(self, other: Self) -> Self {
        let (positive, negative) = (other.high() > 0.0, other.low() < 0.0);
        Self {
            plus_infinity: self.plus_infinity && positive || self.minus_infinity && negative,
            minus_infinity: self.plus_infinity && negative || self.minus_infinity && positive,
            ..Self::EMPTY
        }
    }

    /// Encloses the products of the finite members.
    #[inline]
    fn products(self, other: Self) -> Self {
        let (Some((a, b)), Some(factors)) = (self.finite(), other.finite()) else { return Self::EMPTY };
        let greatest = |a: f64, b: f64| match factors {
            (c, d) if c >= 0.0 => mul_up(b, if b >= 0.0 { d } else { c }),
            (c, d) if d <= 0.0 => mul_up(a, if a <= 0.0 { c } else { d }),
            (c, d) => greater(mul_up(a, c), mul_up(b, d)),
        };
        Self::from_ends(-greatest(-b, -a), greatest(a, b))
    }

    /// Encloses the quotients of the finite members. The divisors must all have one sign.
    #[inline]
    fn quotients(self, other: Self) -> Self {
        let (Some((a, b)), Some((c, d))) = (self.finite(), other.finite()) else { return Self::EMPTY };
        let greatest = |a: f64, b: f64| match c > 0.0 {
            true => div_up(b, if b >= 0.0 { c } else { d }),
            false => div_up(a, if a <= 0.0 { d } else { c }),
        };
        Self::from_ends(-greatest(-b, -a), greatest(a, b))
    }
}

/// Quicker than `f64::max`, for operands that are not NaN.
#[inline]
fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline]
fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

impl From<Interval> for FloatRange {
    #[inline]
    fn from(integers: Interval) -> Self {
        if integers.is_bottom() {
            return Self::EMPTY;
        }
        let up = |end: i128| match end {
            _ if end.abs() <= EXACT_INTEGERS => end as i64 as f64,
            _ => rounded_up(end),
        };
        Self::new(integers.low().map_or(f64::MIN, |low| -up(-low)), integers.high().map_or(f64::MAX, up))
    }
}

/// Kept apart, or the compiler would make its slow casts for small integers too.
#[cold]
fn rounded_up(integer: i128) -> f64 {
    // The cast to `f64` rounds to nearest, and the cast back shows to which side.
    if (integer as f64) as i128 >= integer { integer as f64 } else { (integer as f64).next_up() }
}

impl Neg for FloatRange {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        let Self { low, high, nan, minus_infinity, plus_infinity } = self;
        Self { low: -high, high: -low, nan, minus_infinity: plus_infinity, plus_infinity: minus_infinity }
    }
}

impl Add for FloatRange {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let finite = match (self.finite(), other.finite()) {
            (Some((a, b)), Some((c, d))) => Self::from_ends(-add_up(-a, -c), add_up(b, d)),
            _ => Self::EMPTY,
        };
        if self.is_finite() && other.is_finite() {
            return finite;
        }
        let led_by = |a: Self, b: Self| Self {
            nan: a.nan || a.plus_infinity && b.minus_infinity,
            minus_infinity: a.minus_infinity && b.low() < INF,
            plus_infinity: a.plus_infinity && b.high() > -INF,
            ..finite
        };
        finite.join(&led_by(self, other)).join(&led_by(other, self))
    }
}

impl Sub for FloatRange {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for FloatRange {
    type Output = Self;
    #[inline]
    fn mul(self, other: Self) -> Self {
        let finite = self.products(other);
        if self.is_finite() && other.is_finite() {
            return finite;
        }
        let led_by =
            |a: Self, b: Self| Self { nan: a.nan || a.may_be_infinite() && b.contains(0.0), ..a.scaled_infinities(b) };
        finite.join(&led_by(self, other)).join(&led_by(other, self))
    }
}

impl Div for FloatRange {
    type Output = Self;
    #[inline]
    fn div(self, other: Self) -> Self {
        let by_zero = other.low <= 0.0 && 0.0 <= other.high;
        if self.is_finite() && other.is_finite() && !by_zero {
            return self.quotients(other);
        }
        let positive = Self::new(0f64.next_up(), f64::MAX);
        let by_sign = |sign: Self| self.quotients(other.meet(&sign));
        let poles = by_zero && self.magnitude() > 0.0;
        let nan = self.nan || other.nan || by_zero && self.contains(0.0);
        let singular = Self {
            nan: nan || self.may_be_infinite() && other.may_be_infinite(),
            minus_infinity: poles,
            plus_infinity: poles,
            ..if other.may_be_infinite() && self.finite().is_some() { Self::ZERO } else { Self::EMPTY }
        };
        by_sign(positive).join(&by_sign(-positive)).join(&singular).join(&self.scaled_infinities(other.finite_part()))
    }
}

/// Where a growing end stops: a little past powers of two, so that bounds such as Tanh's fit.
const THRESHOLDS: [f64; 7] = [0.0, 1.0, 1.001, 16.016, 4100.0, 4.3e9, f64::MAX];

impl Lattice for FloatRange {
    #[inline]
    fn is_bottom(&self) -> bool {
        self.low > self.high && self.is_finite()
    }

    #[inline]
    fn leq(&self, other: &Self) -> bool {
        self.join(other) == *other
    }

    #[inline]
    fn join(&self, other: &Self) -> Self {
        Self {
            low: lesser(self.low, other.low),
            high: greater(self.high, other.high),
            nan: self.nan | other.nan,
            minus_infinity: self.minus_infinity | other.minus_infinity,
            plus_infinity: self.plus_infinity | other.plus_infinity,
        }
    }

    #[inline]
    fn meet(&self, other: &Self) -> Self {
        let shared = Self {
            nan: self.nan & other.nan,
            minus_infinity: self.minus_infinity & other.minus_infinity,
            plus_infinity: self.plus_infinity & other.plus_infinity,
            ..Self::EMPTY
        };
        shared.with_finite(greater(self.low, other.low), lesser(self.high, other.high))
    }

    fn widen(&self, next: &Self) -> Self {
        let joined = self.join(next);
        let raised = |old: f64, new: f64| {
            if new <= old { old } else { THRESHOLDS.into_iter().find(|stop| new <= *stop).unwrap_or(f64::MAX) }
        };
        match self.finite() {
            Some((low, high)) => joined.with_finite(-raised(-low, -joined.low), raised(high, joined.high)),
            None => joined,
        }
    }

    /// Takes back the ends that widening may have set.
    fn narrow(&self, next: &Self) -> Self {
        let end = |old: f64, new: f64| if THRESHOLDS.contains(&old.abs()) { new } else { old };
        next.with_finite(end(self.low, next.low), end(self.high, next.high))
    }
}

impl fmt::Display for FloatRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let finite = self.finite().map(|(low, high)| format!("[{:?}, {:?}]", low + 0.0, high + 0.0));
        let named = [(self.minus_infinity, "-inf"), (self.plus_infinity, "inf"), (self.nan, "NaN")];
        let parts: Vec<_> = finite.as_deref().into_iter().chain(named.iter().filter(|n| n.0).map(|n| n.1)).collect();
        f.write_str(&if parts.is_empty() { "empty".to_owned() } else { parts.join(" or ") })
    }
}

impl fmt::Debug for FloatRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
