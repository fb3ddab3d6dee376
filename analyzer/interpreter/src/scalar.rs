//! What each primitive gives for one element. Everything else in this crate agrees with these.

use std::f64::consts::LN_2;

use tensorproof_ir::encoding::{decode, encode};
use tensorproof_ir::stage::{Binary, CastMode, Unary};
use tensorproof_ir::{Class, DType, Scalar};

/// Around this number, `f64` has the spacing of the subnormal `float16`.
const SUBNORMAL_HALF_GRID: f64 = (1 << 28) as f64;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Outcome {
    pub value: Scalar,
    /// An integer result did not fit its type. A float that overflows just becomes infinite.
    pub overflowed: bool,
    /// An integer was divided by zero, and the value is 0.
    pub divided_by_zero: bool,
}

/// `dtype` is the operand's type.
pub fn unary(op: Unary, dtype: DType, a: Scalar) -> Outcome {
    match (op, a) {
        (Unary::IsNan, _) => truth(a.to_f64().is_nan()),
        (_, Scalar::Float(a)) => rounded(dtype, real_unary(op, a)),
        (Unary::Neg, Scalar::Int(a)) => fitted(dtype, -a),
        (Unary::Abs, Scalar::Int(a)) => fitted(dtype, a.abs()),
        (Unary::Sign, Scalar::Int(a)) => fitted(dtype, a.signum()),
        (Unary::Not, Scalar::Int(a)) if dtype == DType::Bool => truth(a == 0),
        (Unary::Not, Scalar::Int(a)) => exact(Scalar::Int(wrap(dtype, !a))),
        (_, Scalar::Int(a)) => truncated(dtype, real_unary(op, a as f64)),
    }
}

/// `dtype` is the first operand's type.
#[inline]
pub fn binary(op: Binary, dtype: DType, a: Scalar, b: Scalar) -> Outcome {
    match (op, a, b) {
        (_, Scalar::Int(a), Scalar::Int(b)) => integer_binary(op, dtype, a, b),
        (Binary::Equal | Binary::Less | Binary::LessEqual, ..) => truth(real_binary(op, a.to_f64(), b.to_f64()) != 0.0),
        (_, Scalar::Int(a), Scalar::Float(b)) => truncated(dtype, real_binary(op, a as f64, b)),
        (_, Scalar::Float(a), b) => rounded(dtype, real_binary(op, a, b.to_f64())),
    }
}

#[inline]
pub fn cast(mode: CastMode, from: DType, to: DType, a: Scalar) -> Outcome {
    match (mode, to.class(), a) {
        (CastMode::Bits, ..) => exact(decode(to, encode(from, a))),
        (_, Class::Opaque, _) => exact(a),
        (_, Class::Bool, _) => truth(a.to_f64() != 0.0),
        (CastMode::Saturate, Class::Float(format), _) => rounded(to, a.to_f64().clamp(-format.largest, format.largest)),
        // Going through `f64` would round twice.
        (_, _, Scalar::Int(a)) if to == DType::F32 && a.unsigned_abs() >> 53 != 0 => rounded(to, (a as f32).into()),
        (_, Class::Float(_), Scalar::Int(a)) => rounded(to, i64::try_from(a).map_or_else(|_| a as f64, |a| a as f64)),
        (_, Class::Float(_), Scalar::Float(a)) => rounded(to, a),
        (CastMode::Saturate, ..) => {
            let (least, most) = limits(to);
            exact(Scalar::Int(a.to_i128().clamp(least, most)))
        }
        (CastMode::Wrap, ..) => exact(Scalar::Int(wrap(to, a.to_i128()))),
        (CastMode::Plain, _, Scalar::Int(a)) => fitted(to, a),
        (CastMode::Plain, _, Scalar::Float(a)) => truncated(to, a),
    }
}

/// The nearest value that a float type stores.
#[inline(always)]
pub fn round(dtype: DType, value: f64) -> f64 {
    // Ties to even on the bits themselves, for a number that stays normal.
    let shortened = |fraction_bits: u32| {
        let (bits, dropped) = (value.to_bits(), 52 - fraction_bits);
        f64::from_bits((bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped << dropped)
    };
    match dtype {
        DType::F64 => value,
        DType::F32 => (value as f32).into(),
        DType::F16 | DType::BF16 if value == 0.0 => value,
        DType::F16 if (6.11e-5..65504.0).contains(&value.abs()) => shortened(10),
        DType::F16 if value.abs() < 6.1e-5 => {
            ((value.abs() + SUBNORMAL_HALF_GRID) - SUBNORMAL_HALF_GRID).copysign(value)
        }
        DType::BF16 if (1e-37..1e38).contains(&value.abs()) => shortened(7),
        _ => recoded(dtype, value),
    }
}

#[cold]
fn recoded(dtype: DType, value: f64) -> f64 {
    decode(dtype, encode(dtype, Scalar::Float(value))).to_f64()
}

/// The result before it is rounded to its type.
#[inline(always)]
pub(crate) fn real_unary(op: Unary, a: f64) -> f64 {
    match op {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Sign if a == 0.0 => 0.0,
        Unary::Sign => a.signum(),
        Unary::Floor => a.floor(),
        Unary::Ceil => a.ceil(),
        Unary::Round => a.round_ties_even(),
        Unary::Sqrt => a.sqrt(),
        Unary::Exp => libm::exp(a),
        Unary::Expm1 => libm::expm1(a),
        Unary::Log => libm::log(a),
        Unary::Log1p => libm::log1p(a),
        Unary::Sin => libm::sin(a),
        Unary::Cos => libm::cos(a),
        Unary::Tan => libm::tan(a),
        Unary::Asin => libm::asin(a),
        Unary::Acos => libm::acos(a),
        Unary::Atan => libm::atan(a),
        Unary::Sinh => libm::sinh(a),
        Unary::Cosh => libm::cosh(a),
        Unary::Tanh => libm::tanh(a),
        Unary::Asinh => libm::asinh(a),
        Unary::Acosh if a < 1.0 => f64::NAN,
        Unary::Acosh => libm::acosh(a),
        Unary::Atanh => libm::atanh(a),
        Unary::Erf => libm::erf(a),
        Unary::Sigmoid if a < 0.0 => libm::exp(a) / (1.0 + libm::exp(a)),
        Unary::Sigmoid => 1.0 / (1.0 + libm::exp(-a)),
        Unary::Softplus if a == 0.0 => LN_2,
        Unary::Softplus => a.max(0.0) + libm::log1p(libm::exp(-a.abs())),
        Unary::Not => f64::from(a == 0.0),
        Unary::IsNan => f64::from(a.is_nan()),
    }
}

/// The result before it is rounded to its type. A comparison gives 0 or 1.
#[inline(always)]
pub(crate) fn real_binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::Mod => match a % b {
            0.0 => 0f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        },
        Binary::Pow if b == 2.0 => a * a,
        Binary::Pow => libm::pow(a, b),
        Binary::Min if a < b || a.is_nan() => a,
        Binary::Max if a > b || a.is_nan() => a,
        Binary::Min | Binary::Max => b,
        Binary::Equal => f64::from(a == b),
        Binary::Less => f64::from(a < b),
        Binary::LessEqual => f64::from(a <= b),
        Binary::And | Binary::Or | Binary::Xor | Binary::ShiftLeft | Binary::ShiftRight => f64::NAN,
    }
}

#[inline]
fn integer_binary(op: Binary, dtype: DType, a: i128, b: i128) -> Outcome {
    let shift = || u32::try_from(b).ok().filter(|by| (*by as usize) < dtype.bits());
    let value = match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        // Only two `uint64` can pass 127 bits, and then the product turns negative, which does not fit either.
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div | Binary::Rem | Binary::Mod if b == 0 => {
            return Outcome { divided_by_zero: true, ..exact(Scalar::Int(0)) };
        }
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::Mod => a - b * tensorproof_domains::div_floor(a, b),
        Binary::Pow => return integer_power(dtype, a, b),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => shift().map_or(0, |by| wrap(dtype, a << by)),
        Binary::ShiftRight => a >> shift().unwrap_or(127),
        Binary::Equal => return truth(a == b),
        Binary::Less => return truth(a < b),
        Binary::LessEqual => return truth(a <= b),
    };
    fitted(dtype, value)
}

fn integer_power(dtype: DType, base: i128, exponent: i128) -> Outcome {
    match base {
        0 if exponent < 0 => truncated(dtype, f64::INFINITY),
        0 => fitted(dtype, (exponent == 0).into()),
        1 | -1 => fitted(dtype, if exponent % 2 == 0 { 1 } else { base }),
        _ if exponent < 0 => fitted(dtype, 0),
        _ => {
            let (value, overflowed) = base.overflowing_pow(u32::try_from(exponent).unwrap_or(u32::MAX));
            let outcome = fitted(dtype, value);
            Outcome { overflowed: overflowed || outcome.overflowed, ..outcome }
        }
    }
}

/// The least and the greatest value of a type that is no float.
pub(crate) fn limits(dtype: DType) -> (i128, i128) {
    dtype.limits().and_then(|limits| limits.low().zip(limits.high())).unwrap_or((0, 0))
}

#[inline]
fn wrap(dtype: DType, value: i128) -> i128 {
    let spare = 64 - dtype.bits().min(64);
    match dtype.class() {
        Class::Signed => ((value as i64) << spare >> spare).into(),
        _ => ((value as u64) << spare >> spare).into(),
    }
}

#[inline]
pub(crate) fn fitted(dtype: DType, value: i128) -> Outcome {
    let wrapped = wrap(dtype, value);
    Outcome { overflowed: wrapped != value, ..exact(Scalar::Int(wrapped)) }
}

/// What does not fit is undefined in ONNX. This gives what x86 does.
fn truncated(dtype: DType, value: f64) -> Outcome {
    let outcome = fitted(dtype, value as i128);
    if value.is_nan() || (outcome.overflowed && value.abs() >= 2f64.powi(31)) {
        let least = if dtype.bits() >= 32 { limits(dtype).0 } else { 0 };
        return Outcome { overflowed: true, ..exact(Scalar::Int(least)) };
    }
    outcome
}

#[inline]
fn rounded(dtype: DType, value: f64) -> Outcome {
    exact(Scalar::Float(round(dtype, value)))
}

#[inline]
fn truth(value: bool) -> Outcome {
    exact(Scalar::Int(value.into()))
}

#[inline]
pub(crate) fn exact(value: Scalar) -> Outcome {
    Outcome { value, overflowed: false, divided_by_zero: false }
}

#[cfg(test)]
mod tests {
    use Scalar::{Float, Int};

    use super::*;

    #[test]
    fn rounding_agrees_with_the_encodings() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            // Few bits, so that ties are common.
            let value = f64::from(rng.i32(-5000..5000)) * libm::scalbn(1.0, rng.i32(-145..125));
            for dtype in [DType::F16, DType::BF16, DType::F32] {
                assert_eq!(Float(round(dtype, value)), decode(dtype, encode(dtype, Float(value))), "{dtype} {value}");
            }
        }
    }

    #[test]
    fn integers_wrap_and_say_so() {
        let outcome = |op, dtype, a, b| {
            let outcome = binary(op, dtype, Int(a), Int(b));
            (outcome.value.to_i128(), outcome.overflowed)
        };
        let most = i128::from(u64::MAX);
        assert_eq!(outcome(Binary::Add, DType::I8, 127, 1), (-128, true));
        assert_eq!(outcome(Binary::Sub, DType::U8, 0, 1), (255, true));
        assert_eq!(outcome(Binary::Mul, DType::U64, most, most), (1, true));
        assert_eq!(outcome(Binary::Div, DType::I8, -128, -1), (-128, true));
        assert_eq!(outcome(Binary::Div, DType::I32, -7, 2), (-3, false));
        assert_eq!(outcome(Binary::Rem, DType::I32, -7, 2), (-1, false));
        assert_eq!(outcome(Binary::Mod, DType::I32, -7, 2), (1, false));
        assert_eq!(outcome(Binary::Pow, DType::I64, 2, 200), (0, true));
        assert_eq!(outcome(Binary::ShiftLeft, DType::U8, 255, 4), (240, false));
        assert!(binary(Binary::Mod, DType::I32, Int(1), Int(0)).divided_by_zero);
    }

    #[test]
    fn casts_follow_their_mode() {
        let to = |mode, dtype, value| cast(mode, DType::F32, dtype, Float(value));
        assert!(!to(CastMode::Plain, DType::U8, -0.9).overflowed);
        assert!(to(CastMode::Plain, DType::U8, 256.0).overflowed);
        assert!(to(CastMode::Plain, DType::I64, f64::NAN).overflowed);
        assert_eq!(to(CastMode::Saturate, DType::I8, f64::INFINITY), exact(Int(127)));
        assert_eq!(to(CastMode::Plain, DType::F16, 65520.0).value, Float(f64::INFINITY));
        assert_eq!(to(CastMode::Saturate, DType::F8E4M3FN, 1e9).value, Float(448.0));
        assert!(to(CastMode::Plain, DType::F8E4M3FN, 1e9).value.to_f64().is_nan());
        assert_eq!(to(CastMode::Bits, DType::U32, 1.0).value, Int(0x3f80_0000));
    }
}
