//! `f64` arithmetic rounded upward; negation gives the other direction.
//!
//! Exact results stay exact, so sizes computed in floats and sums with zero lose nothing. A result
//! is infinite only if rounding to nearest makes it so.

pub fn add_up(a: f64, b: f64) -> f64 {
    let sum = a + b;
    // Knuth's two-sum gives the rounding error exactly.
    let b_part = sum - a;
    let error = (a - (sum - b_part)) + (b - b_part);
    if error <= 0.0 { sum } else { step_up(sum) }
}

pub fn mul_up(a: f64, b: f64) -> f64 {
    let product = a * b;
    if is_exact_product(a, b) { product } else { step_up_signed(product) }
}

/// The divisor must not be zero.
pub fn div_up(a: f64, b: f64) -> f64 {
    let quotient = a / b;
    if a == 0.0 || is_exact_product(quotient, b) && quotient * b == a { quotient } else { step_up_signed(quotient) }
}

fn is_exact_product(a: f64, b: f64) -> bool {
    let spare_bits = |x: f64| (x.to_bits() | 1 << 52).trailing_zeros();
    let fits = spare_bits(a) + spare_bits(b) > 52 || spare_bits(a) == 52 || spare_bits(b) == 52;
    a == 0.0 || b == 0.0 || fits && a.is_normal() && b.is_normal() && (a * b).is_normal()
}

fn step_up(value: f64) -> f64 {
    if value.abs() < f64::MAX || value == f64::MIN { value.next_up() } else { value }
}

/// A product or quotient that underflows keeps its sign.
fn step_up_signed(value: f64) -> f64 {
    if value == 0.0 && value.is_sign_negative() { 0.0 } else { step_up(value) }
}
