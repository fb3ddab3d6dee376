//! What a format does to exact results.
//!
//! A runtime rounds to nearest, in the format or in a wider one, and need not round at all between
//! two operations. So a rounded range holds the exact results too. Once a result may overflow, its
//! finite members stop at the format's largest number, and the infinity stands for the rest.

use super::directed::{add_up, mul_up};
use super::{FloatRange, Format};
use crate::{Interval, Lattice};

/// No smaller number is near the end of `float32`.
const BELOW_OVERFLOW: f64 = 3e38;

/// The factor on a bound of first order. Rounding to `float32` or `float64` first adds at most 2^-13 of a narrower
/// format's roundoff, and the `f64` arithmetic on the bound itself adds far less.
const ROOM: f64 = 1.001;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Arithmetic {
    pub format: Format,
    /// Whether subnormal numbers may be replaced by zero.
    pub flush_subnormals: bool,
}

impl From<Format> for Arithmetic {
    fn from(format: Format) -> Self {
        Self { format, flush_subnormals: false }
    }
}

impl Arithmetic {
    /// Every value that a runtime may give for these exact results. Overflow gives an infinity even
    /// in a format that has none.
    #[inline(always)]
    pub fn round(self, exact: FloatRange) -> FloatRange {
        match exact.finite() {
            Some((low, high)) if self.is_plain_f32() && -BELOW_OVERFLOW < low && high < BELOW_OVERFLOW => {
                exact.with_finite(-f32_above(-low), f32_above(high))
            }
            _ if self.format.fraction_bits > Format::F32.fraction_bits && !self.flush_subnormals => exact,
            _ => self.round_anything(exact),
        }
    }

    /// `self.round(a * b)`, but quicker.
    #[inline(always)]
    pub fn product(self, a: FloatRange, b: FloatRange) -> FloatRange {
        match (self.f32_ends(a), self.f32_ends(b)) {
            // These are exact in `f64`.
            (Some((a, b)), Some((c, d))) => self.round(FloatRange::spanning([a * c, a * d, b * c, b * d])),
            _ => self.round(a * b),
        }
    }

    /// `self.round(a / b)`, but quicker.
    #[inline(always)]
    pub fn quotient(self, a: FloatRange, b: FloatRange) -> FloatRange {
        match (self.f32_ends(a), self.f32_ends(b)) {
            // A quotient of 24-bit numbers is such a number or is 2^-48 of itself from any, so its `f64` passes none.
            (Some((a, b)), Some((c, d))) if c * d > 0.0 => {
                self.round(FloatRange::spanning([a / c, a / d, b / c, b / d]))
            }
            _ => self.round(a / b),
        }
    }

    #[inline(always)]
    fn is_plain_f32(self) -> bool {
        self.format.fraction_bits == Format::F32.fraction_bits && !self.flush_subnormals
    }

    /// The ends of a finite range, if the format is `float32` and holds them.
    #[inline(always)]
    fn f32_ends(self, range: FloatRange) -> Option<(f64, f64)> {
        let is_held = |end: f64| f64::from(end as f32) == end;
        range.finite().filter(|(low, high)| self.is_plain_f32() & range.is_finite() & is_held(*low) & is_held(*high))
    }

    #[inline(never)]
    pub(super) fn round_anything(self, exact: FloatRange) -> FloatRange {
        let Some((low, high)) = exact.finite() else { return exact };
        let (low, high) = (-self.upper(-low), self.upper(high));
        if low.is_finite() && high.is_finite() {
            return self.flush(exact.with_finite(low, high));
        }
        let largest = self.format.largest;
        let clamp = |end: f64| if end.is_finite() { end } else { largest.copysign(end) };
        let mut rounded = exact.with_finite(clamp(low).min(largest), clamp(high).max(-largest));
        rounded.minus_infinity |= low == f64::NEG_INFINITY;
        rounded.plus_infinity |= high == f64::INFINITY;
        self.flush(rounded)
    }

    /// The members as an operation may read them.
    #[inline]
    pub fn flush(self, range: FloatRange) -> FloatRange {
        let flushes = self.flush_subnormals && range.abs().low() < self.format.smallest_normal();
        if flushes { range.join(&FloatRange::ZERO) } else { range }
    }

    /// The largest absolute error of rounding a result that is too small to be normal.
    pub fn underflow_error(self) -> f64 {
        if self.flush_subnormals { self.format.smallest_normal() } else { self.format.spacing_at(0.0) }
    }

    /// A sum of `count` terms or products, in any order, errs by at most this share of the sum of
    /// their magnitudes, underflow aside. Jeannerod and Rump (2013) prove `count * u` for every count;
    /// the rest is room for rounding twice, and for a factor applied to each term.
    #[inline]
    pub fn sum_error(self, count: f64) -> f64 {
        (count + 2.0) * self.format.unit_roundoff() * ROOM
    }

    /// The largest relative error of one result of normal size, though it be rounded to a wider format first.
    pub fn relative_error(self) -> f64 {
        self.format.unit_roundoff() * ROOM
    }

    /// Sums, in any order, of a number of terms in `count`, each of them in `term`.
    pub fn sum(self, term: FloatRange, count: Interval) -> FloatRange {
        self.sum_of_groups([(term, count)])
    }

    /// Sums, in any order, of the terms of all groups, each given as for [`Self::sum`].
    pub fn sum_of_groups(self, groups: impl IntoIterator<Item = (FloatRange, Interval)>) -> FloatRange {
        let (mut exact, mut reach, mut terms) = (FloatRange::ZERO, FloatRange::ZERO, 0.0);
        let (mut low_mass, mut high_mass, mut whole) = (0.0, 0.0, true);
        for (term, count) in groups {
            let count = FloatRange::from(count).restricted(0.0, f64::MAX);
            let most = count.magnitude();
            if most == 0.0 {
                continue;
            }
            let mut group = (term.finite_part() * count).join(&term.non_finite_part());
            group.nan |= most > 1.0 && term.minus_infinity && term.plus_infinity;
            exact = exact + if count.contains(0.0) { group.join(&FloatRange::ZERO) } else { group };
            reach = reach + group.join(&FloatRange::ZERO);
            terms = add_up(terms, most);
            if let Some((low, high)) = term.finite() {
                // An end is reached with the most terms if it points outward, and with the fewest otherwise.
                let mass = |end: f64| mul_up(end.abs(), if end > 0.0 { most } else { count.low() });
                (low_mass, high_mass) = (add_up(low_mass, mass(-low)), add_up(high_mass, mass(high)));
                whole &= low == high && low.fract() == 0.0;
            }
        }
        let is_exact = terms <= 1.0 || whole && reach.magnitude() * self.format.unit_roundoff() <= 1.0;
        let error = if is_exact { 0.0 } else { self.sum_error(terms) };
        let lost = if self.flush_subnormals { terms * self.underflow_error() } else { 0.0 };
        // A term plus its share of the error grows with the term only while that share is below 1.
        let (low_mass, high_mass) =
            if error < 1.0 { (low_mass, high_mass) } else { (reach.magnitude() * 2.0, reach.magnitude() * 2.0) };
        let errors = FloatRange::new(-add_up(mul_up(low_mass, error), lost), add_up(mul_up(high_mass, error), lost));
        self.accumulate(exact + errors, reach * FloatRange::new(1.0, add_up(1.0, error)))
    }

    /// Rounds a sum whose every partial sum, itself included, lies in `partial`. One that overflows
    /// makes the total infinite.
    #[inline]
    pub fn accumulate(self, total: FloatRange, partial: FloatRange) -> FloatRange {
        let total = self.round(total.restricted(partial.low(), partial.high()));
        let mut overflows = self.round(partial).non_finite_part();
        overflows.nan = overflows.minus_infinity && overflows.plus_infinity;
        total.join(&overflows)
    }

    /// An upper bound of the value and of its roundings, or an infinity where it overflows.
    #[inline]
    fn upper(self, value: f64) -> f64 {
        if self.format.fraction_bits > Format::F32.fraction_bits {
            return value;
        }
        // Rounding to nearest is what this cast does.
        let nearest = value as f32;
        let single = if nearest.abs() < f32::MAX {
            f32_above(value)
        } else {
            match f64::from(nearest) {
                above if above >= value || nearest.is_infinite() => above,
                _ if nearest == f32::MAX => value,
                _ => nearest.next_up().into(),
            }
        };
        if self.format.fraction_bits == Format::F32.fraction_bits {
            return single;
        }
        let narrow = self.format.round(single);
        if narrow.is_finite() { narrow.max(single) } else { narrow }
    }
}

/// The least `float32` that is no less than a value inside its range.
#[inline(always)]
fn f32_above(value: f64) -> f64 {
    let nearest = value as f32;
    // Without a branch, since the side to which it rounded cannot be predicted.
    let step = (1 | (nearest.to_bits() as i32 >> 31)) * i32::from(f64::from(nearest) < value);
    f32::from_bits(nearest.to_bits().wrapping_add_signed(step)).into()
}
