//! `f64` arithmetic rounded upward; negation gives the other direction.
//!
//! Exact results stay exact, so sizes computed in floats and sums with zero lose nothing. A result
//! is infinite only if rounding to nearest makes it so.

#[inline]
pub fn add_up(a: f64, b: f64) -> f64 {
    let sum = a + b;
    // Knuth's two-sum gives the rounding error exactly.
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    step_up_unless(error <= 0.0, sum)
}

#[inline]
pub fn mul_up(a: f64, b: f64) -> f64 {
    step_up_unless(is_exact_product(a, b), a * b)
}

/// The divisor must not be zero.
#[inline]
pub fn div_up(a: f64, b: f64) -> f64 {
    let quotient = a / b;
    step_up_unless((a == 0.0) | is_exact_product(quotient, b) & (quotient * b == a), quotient)
}

#[inline]
fn is_exact_product(a: f64, b: f64) -> bool {
    let spare_bits = |x: f64| (x.to_bits() | 1 << 52).trailing_zeros();
    let is_normal = |x: f64| (f64::MIN_POSITIVE..=f64::MAX).contains(&x.abs());
    let fits = (spare_bits(a) + spare_bits(b) > 52) | (spare_bits(a) == 52) | (spare_bits(b) == 52);
    (a == 0.0) | (b == 0.0) | fits & is_normal(a) & is_normal(b) & is_normal(a * b)
}

/// Whether a result is exact cannot be predicted, so this has no branch. A negative result that underflows stays zero.
#[inline]
fn step_up_unless(is_enough: bool, value: f64) -> f64 {
    let may_step = (f64::MIN..f64::MAX).contains(&value) & (value.to_bits() != (-0f64).to_bits());
    let toward_positive = 1 | (value.to_bits() as i64 >> 63);
    f64::from_bits(value.to_bits().wrapping_add_signed(toward_positive * i64::from(may_step & !is_enough)))
}
