//! Congruences: the integers `residue + modulus * n`. After Granger, "Static analysis of arithmetical congruences".
//!
//! A modulus of zero is one number. A result too large for `i128` becomes every integer.

use std::ops::{Add, Mul};

use crate::{Lattice, gcd};

/// A positive modulus has its residue in `0..modulus`. `None` is the empty set.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Congruence(Option<(i128, i128)>);

impl Congruence {
    pub const ALL: Self = Self(Some((1, 0)));
    pub const EMPTY: Self = Self(None);

    pub fn new(modulus: i128, residue: i128) -> Self {
        match modulus.checked_abs() {
            Some(0) if residue != i128::MIN => Self(Some((0, residue))),
            Some(modulus @ 1..) => Self(Some((modulus, residue.rem_euclid(modulus)))),
            _ => Self::ALL,
        }
    }

    pub fn point(value: i128) -> Self {
        Self::new(0, value)
    }

    /// The modulus and the residue, unless the set is empty.
    pub fn parts(self) -> Option<(i128, i128)> {
        self.0
    }

    pub fn contains(self, value: i128) -> bool {
        self.0.is_some_and(|(modulus, residue)| value.checked_rem_euclid(modulus).unwrap_or(value) == residue)
    }

    fn combine(self, other: Self, f: impl Fn((i128, i128), (i128, i128)) -> Option<(i128, i128)>) -> Self {
        let (Some(a), Some(b)) = (self.0, other.0) else { return Self::EMPTY };
        f(a, b).map_or(Self::ALL, |(modulus, residue)| Self::new(modulus, residue))
    }
}

impl Lattice for Congruence {
    fn is_bottom(&self) -> bool {
        self.0.is_none()
    }

    fn leq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Some((m, r)), Some((n, _))) => m.checked_rem(n).unwrap_or(m) == 0 && other.contains(r),
            (parts, _) => parts.is_none(),
        }
    }

    fn join(&self, other: &Self) -> Self {
        if self.is_bottom() || other.is_bottom() {
            return Self(self.0.or(other.0));
        }
        self.combine(*other, |(m, r), (n, s)| Some((gcd(gcd(m, n), r.checked_sub(s)?.checked_abs()?), r)))
    }

    /// Exact unless the moduli are too large to search, when it is one of the operands.
    fn meet(&self, other: &Self) -> Self {
        const MAX_SEARCH: i128 = 4096;
        let (Some((m, r)), Some((n, s))) = (self.0.max(other.0), self.0.min(other.0)) else { return Self::EMPTY };
        if n == 0 {
            return if Self::new(m, r).contains(s) { Self::point(s) } else { Self::EMPTY };
        }
        let steps = n / gcd(m, n);
        let Some(modulus) = m.checked_mul(steps).filter(|_| steps <= MAX_SEARCH) else { return Self::new(m, r) };
        let common = (0..steps).map(|step| r + step * m).find(|value| value % n == s);
        common.map_or(Self::EMPTY, |residue| Self::new(modulus, residue))
    }

    /// A modulus has finitely many divisors, so joins alone stop growing.
    fn widen(&self, next: &Self) -> Self {
        self.join(next)
    }
}

impl Add for Congruence {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combine(other, |(m, r), (n, s)| Some((gcd(m, n), r.checked_add(s)?)))
    }
}

impl Mul for Congruence {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let size = |a: i128, b: i128| a.checked_mul(b)?.checked_abs();
        self.combine(other, |(m, r), (n, s)| Some((gcd(size(m, n)?, gcd(size(m, s)?, size(n, r)?)), r.checked_mul(s)?)))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn any(rng: &mut Rng) -> Congruence {
        if rng.u8(..12) == 0 { Congruence::EMPTY } else { Congruence::new(rng.i128(0..=8), rng.i128(-6..=6)) }
    }

    #[test]
    fn keeps_the_lattice_laws() {
        crate::lattice::laws::check(any, |rng| rng.i128(-20..=20), |set, value| set.contains(*value));
    }

    #[test]
    fn operations_hold_every_concrete_result() {
        let rng = &mut Rng::with_seed(2);
        for _ in 0..50_000 {
            let (a, b, x, y) = (any(rng), any(rng), rng.i128(-12..=12), rng.i128(-12..=12));
            if a.contains(x) && b.contains(y) {
                assert!((a + b).contains(x + y) && (a * b).contains(x * y), "{x} in {a:?}, {y} in {b:?}");
            }
        }
        assert_eq!(Congruence::new(4, 1).meet(&Congruence::new(6, 3)), Congruence::new(12, 9));
        assert_eq!(Congruence::point(1 << 100) * Congruence::point(1 << 100), Congruence::ALL);
    }
}
