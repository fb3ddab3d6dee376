//! Intervals of `float64`. Nothing here rounds outward: see the module above.

/// The least and the greatest value of one element.
pub type Ends = (f64, f64);

pub const UNBOUNDED: Ends = (f64::NEG_INFINITY, f64::INFINITY);

#[inline]
pub fn magnitude((low, high): Ends) -> f64 {
    high.max(-low)
}

/// Halving each end first cannot overflow.
#[inline]
pub fn middle((low, high): Ends) -> f64 {
    low / 2.0 + high / 2.0
}

#[inline]
pub fn middle_and_radius(ends: Ends) -> (f64, f64) {
    let middle = middle(ends);
    (middle, (ends.1 - middle).max(middle - ends.0))
}

#[inline]
pub fn meet(a: Ends, b: Ends) -> Ends {
    (a.0.max(b.0), a.1.min(b.1))
}

#[inline]
pub fn join(a: Ends, b: Ends) -> Ends {
    (a.0.min(b.0), a.1.max(b.1))
}
