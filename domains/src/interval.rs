//! Intervals of integers.
//!
//! The extreme values of `i128` stand for the infinities. A result too large for `i128` becomes
//! unbounded on that side, so every operation encloses the mathematical result.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

use crate::Lattice;

const INF: i128 = i128::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    pub const ALL: Self = Self { low: -INF, high: INF };
    pub const EMPTY: Self = Self { low: INF, high: -INF };

    #[inline]
    pub fn new(low: i128, high: i128) -> Self {
        // An end that saturated toward the inside is pulled back, so that it still bounds the values.
        if low > high { Self::EMPTY } else { Self { low: low.clamp(-INF, INF - 1), high: high.max(1 - INF) } }
    }

    #[inline]
    pub fn between(low: Option<i128>, high: Option<i128>) -> Self {
        Self::new(low.unwrap_or(-INF), high.unwrap_or(INF))
    }

    #[inline]
    pub fn point(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn at_least(low: i128) -> Self {
        Self::new(low, INF)
    }

    pub fn at_most(high: i128) -> Self {
        Self::new(i128::MIN, high)
    }

    /// `None` when there is no lower bound.
    #[inline]
    pub fn low(self) -> Option<i128> {
        (self.low != -INF).then_some(self.low)
    }

    /// `None` when there is no upper bound.
    #[inline]
    pub fn high(self) -> Option<i128> {
        (self.high != INF).then_some(self.high)
    }

    #[inline]
    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn contains(self, value: i128) -> bool {
        self.low <= value.max(-INF) && value <= self.high
    }

    pub fn min(self, other: Self) -> Self {
        self.corners(other, i128::min)
    }

    pub fn max(self, other: Self) -> Self {
        self.corners(other, i128::max)
    }

    pub fn abs(self) -> Self {
        self.max(-self).meet(&Self::at_least(0))
    }

    pub fn pow(self, exponent: u32) -> Self {
        let power = |end: i128| end.saturating_pow(exponent);
        let base = if exponent.is_multiple_of(2) { self.abs() } else { self };
        if base.is_bottom() { base } else { Self::new(power(base.low), power(base.high)) }
    }

    /// Quotients rounded down, over the divisors that are not zero.
    pub fn div_floor(self, divisor: Self) -> Self {
        self.quotients(divisor, div_floor)
    }

    /// Quotients rounded toward zero, over the divisors that are not zero.
    pub fn div_trunc(self, divisor: Self) -> Self {
        self.quotients(divisor, |a, b| a / b)
    }

    /// Remainders with the divisor's sign, over the divisors that are not zero.
    pub fn rem_floor(self, divisor: Self) -> Self {
        let by_positive = |a: Self, b: Self| match b.meet(&Self::at_least(1)) {
            b if a.is_bottom() || b.is_bottom() => Self::EMPTY,
            b if a.low >= 0 && a.high < b.low => a,
            b => Self::new(0, (b - Self::point(1)).high.min(if a.low >= 0 { a.high } else { INF })),
        };
        by_positive(self, divisor).join(&-by_positive(-self, -divisor))
    }

    /// Remainders with the dividend's sign, over the divisors that are not zero.
    pub fn rem_trunc(self, divisor: Self) -> Self {
        let of_natural = |a: Self| a.meet(&Self::at_least(0)).rem_floor(divisor.abs());
        of_natural(self).join(&-of_natural(-self))
    }

    fn quotients(self, divisor: Self, divide: fn(i128, i128) -> i128) -> Self {
        let by_positive = |a: Self, b: Self| {
            a.corners(b.meet(&Self::at_least(1)), |x, y| if x.abs() == INF { x } else { divide(x, y) })
        };
        by_positive(self, divisor).join(&by_positive(-self, -divisor))
    }

    /// Sound for functions that are monotone in each operand while the other stays fixed.
    fn corners(self, other: Self, f: impl Fn(i128, i128) -> i128) -> Self {
        if self.is_bottom() || other.is_bottom() {
            return Self::EMPTY;
        }
        let [a, b, c, d] =
            [f(self.low, other.low), f(self.low, other.high), f(self.high, other.low), f(self.high, other.high)];
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }
}

/// The quotient rounded down. The divisor must not be zero.
pub fn div_floor(a: i128, b: i128) -> i128 {
    a / b - i128::from(a % b != 0 && (a < 0) != (b < 0))
}

/// The quotient rounded up. The divisor must not be zero.
pub fn div_ceil(a: i128, b: i128) -> i128 {
    a / b + i128::from(a % b != 0 && (a < 0) == (b < 0))
}

/// The greatest common divisor, which is never negative. Neither operand may be `i128::MIN`.
pub fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl Lattice for Interval {
    #[inline]
    fn is_bottom(&self) -> bool {
        self.low > self.high
    }

    #[inline]
    fn leq(&self, other: &Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    #[inline]
    fn join(&self, other: &Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    #[inline]
    fn meet(&self, other: &Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    fn widen(&self, next: &Self) -> Self {
        if self.is_bottom() {
            return *next;
        }
        Self::between((self.low <= next.low).then_some(self.low), (next.high <= self.high).then_some(self.high))
    }

    fn narrow(&self, next: &Self) -> Self {
        Self::new(self.low().unwrap_or(next.low), self.high().unwrap_or(next.high))
    }
}

impl Neg for Interval {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }
}

impl Add for Interval {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        if self.is_bottom() || other.is_bottom() {
            return Self::EMPTY;
        }
        let sum = |a: Option<i128>, b: Option<i128>| Some(a?.saturating_add(b?));
        Self::between(sum(self.low(), other.low()), sum(self.high(), other.high()))
    }
}

impl Sub for Interval {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        // A product that may saturate takes a slow path, and most are far too small to.
        self.corners(other, |a, b| match (i64::try_from(a), i64::try_from(b)) {
            (Ok(a), Ok(b)) => i128::from(a) * i128::from(b),
            _ => a.saturating_mul(b),
        })
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_bottom() {
            return f.write_str("empty");
        }
        let end = |end: Option<i128>, infinite: &str| end.map_or(infinite.to_owned(), |end| end.to_string());
        write!(f, "[{}, {}]", end(self.low(), "-inf"), end(self.high(), "inf"))
    }
}

impl fmt::Debug for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn any(rng: &mut Rng) -> Interval {
        let mut end = || (rng.u8(..5) > 0).then(|| rng.i128(-12..=12));
        Interval::between(end(), end())
    }

    #[test]
    fn keeps_the_lattice_laws() {
        crate::lattice::laws::check(any, |rng| rng.i128(-20..=20), |interval, value| interval.contains(*value));
    }

    #[test]
    fn operations_hold_every_concrete_result() {
        let rng = &mut Rng::with_seed(2);
        for _ in 0..50_000 {
            let (a, b, x, y) = (any(rng), any(rng), rng.i128(-30..=30), rng.i128(-30..=30));
            if !a.contains(x) || !b.contains(y) {
                continue;
            }
            let mut cases = vec![(a + b, x + y), (a - b, x - y), (a * b, x * y), (a.abs(), x.abs())];
            cases.extend([(a.min(b), x.min(y)), (a.max(b), x.max(y)), (a.pow(2), x * x), (a.pow(3), x * x * x)]);
            if y != 0 {
                cases.extend([(a.div_floor(b), div_floor(x, y)), (a.div_trunc(b), x / y), (a.rem_trunc(b), x % y)]);
                cases.push((a.rem_floor(b), x - y * div_floor(x, y)));
            }
            for (number, (interval, value)) in cases.into_iter().enumerate() {
                assert!(interval.contains(value), "case {number}: {x} in {a}, {y} in {b}: {value} not in {interval}");
            }
        }
    }

    #[test]
    fn overflow_leaves_the_side_open() {
        let huge = Interval::point(1 << 100);
        assert_eq!((huge * huge).high(), None);
        assert_eq!((huge * huge).as_point(), None);
        assert_eq!((huge * -huge).low(), None);
        assert!((huge * huge - huge * huge).contains(0));
    }
}
