//! The transfer function of each scalar primitive, on ranges. Integers are held as real numbers.

use tensorproof_domains::float::{Arithmetic, FloatRange, Function};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{Binary, CastMode, Unary};
use tensorproof_ir::{Class, DType, Scalar, encoding};

/// Every value of the type.
pub fn anything(dtype: DType) -> FloatRange {
    match (dtype.limits(), dtype.format()) {
        (Some(limits), _) => limits.into(),
        (_, Some(format)) => {
            let mut range = FloatRange::within(if format.has_infinity { f64::INFINITY } else { format.largest });
            range.nan = format.has_nan;
            range.finite_part().restricted(-format.largest, format.largest).join(&range.non_finite_part())
        }
        _ => FloatRange::ALL,
    }
}

pub fn of_scalar(dtype: DType, value: Scalar) -> FloatRange {
    match value {
        _ if dtype.class() == Class::Opaque => FloatRange::ALL,
        Scalar::Int(value) => Interval::point(value).into(),
        Scalar::Float(value) => FloatRange::point(value),
    }
}

pub fn truth(may_fail: bool, may_hold: bool) -> FloatRange {
    FloatRange::new(f64::from(!may_fail), f64::from(may_hold))
}

/// The values that a choice by a `bool` may give.
pub fn select(cond: FloatRange, then: FloatRange, otherwise: FloatRange) -> FloatRange {
    let taken = |side: FloatRange, truth: f64| if cond.contains(truth) { side } else { FloatRange::EMPTY };
    taken(then, 1.0).join(&taken(otherwise, 0.0))
}

/// An exact result, as an integer type stores it. What does not fit may become anything.
pub fn wrap(limits: Interval, exact: FloatRange) -> FloatRange {
    if exact.leq(&limits.into()) && exact.integers().leq(&limits) { exact } else { limits.into() }
}

/// An integer result, unless a step toward it may leave the type.
pub fn unless_overflowed(dtype: DType, total: FloatRange, partial: FloatRange) -> FloatRange {
    if partial.leq(&anything(dtype)) { total } else { partial }
}

/// What a format without infinities makes of them.
pub fn stored(dtype: DType, rounded: FloatRange) -> FloatRange {
    match dtype.format() {
        Some(format) if !format.has_infinity && !rounded.is_finite() || dtype == DType::F8E8M0 => anything(dtype),
        _ => rounded,
    }
}

pub fn compare(op: Binary, a: FloatRange, b: FloatRange) -> FloatRange {
    let ordered = !a.without_nan().is_bottom() && !b.without_nan().is_bottom();
    let (may_fail, may_hold) = match op {
        Binary::Less => (a.high() >= b.low(), a.low() < b.high()),
        Binary::LessEqual => (a.high() > b.low(), a.low() <= b.high()),
        _ => (a.low() < b.high() || b.low() < a.high(), !a.meet(&b).without_nan().is_bottom()),
    };
    truth(a.nan || b.nan || ordered && may_fail, ordered && may_hold)
}

pub fn float_unary(op: Unary, arithmetic: Arithmetic, a: FloatRange) -> FloatRange {
    match op {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Floor => a.map_monotone(f64::floor),
        Unary::Ceil => a.map_monotone(f64::ceil),
        Unary::Round => a.map_monotone(f64::round_ties_even),
        Unary::Sign => {
            let sign = |end: f64| f64::from(end > 0.0) - f64::from(end < 0.0);
            let of_nan = if a.nan { FloatRange::ZERO.join(&FloatRange::NAN) } else { FloatRange::EMPTY };
            FloatRange::new(sign(a.low()), sign(a.high())).join(&of_nan)
        }
        Unary::IsNan => truth(!a.without_nan().is_bottom(), a.nan),
        _ => function(op).map_or(FloatRange::ALL, |function| arithmetic.apply(function, a)),
    }
}

pub fn function(op: Unary) -> Option<Function> {
    macro_rules! same_name {
        ($($name:ident)*) => { match op { $(Unary::$name => Some(Function::$name),)* _ => None } };
    }
    same_name!(Sqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Sigmoid Softplus)
}

/// `whole` says that the second operand is an integer.
#[inline(always)]
pub fn float_binary(op: Binary, arithmetic: Arithmetic, a: FloatRange, b: FloatRange, whole: bool) -> FloatRange {
    match op {
        Binary::Add => arithmetic.round(a + b),
        Binary::Sub => arithmetic.round(a - b),
        Binary::Mul => arithmetic.product(a, b),
        Binary::Div => arithmetic.quotient(a, b),
        Binary::Rem => a.rem_trunc(b),
        Binary::Mod => arithmetic.round(a.rem_floor(b)),
        Binary::Pow => arithmetic.pow(a, b, whole),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        _ => FloatRange::ALL,
    }
}

/// The result before it wraps.
pub fn integer_unary(op: Unary, limits: Interval, a: Interval) -> Interval {
    match op {
        Unary::Neg => -a,
        Unary::Abs => a.abs(),
        Unary::Sign => a.max(Interval::point(-1)).min(Interval::point(1)),
        Unary::Floor | Unary::Ceil | Unary::Round => a,
        // Complementing mirrors the type's range.
        Unary::Not => Interval::point(limits.low().unwrap_or(0) + limits.high().unwrap_or(0)) - a,
        Unary::IsNan => Interval::point(0),
        _ => limits,
    }
}

/// The result before it wraps, over the runs that do not divide by zero.
pub fn integer_binary(op: Binary, limits: Interval, a: Interval, b: Interval) -> Interval {
    let (Some(a_high), Some(b_high)) = (a.high(), b.high()) else { return limits };
    if a.is_bottom() || b.is_bottom() {
        return Interval::EMPTY;
    }
    let is_natural = |range: Interval| range.leq(&Interval::at_least(0));
    let powers_of_two = || {
        let shifts = b.low().filter(|low| *low >= 0 && 1 << b_high.min(100) <= limits.high().unwrap_or(0))?;
        Some(Interval::new(1 << shifts, 1 << b_high))
    };
    match (op, a.as_point().zip(b.as_point())) {
        (Binary::Add, _) => a + b,
        (Binary::Sub, _) => a - b,
        (Binary::Mul, _) => a * b,
        (Binary::Div, _) => a.div_trunc(b),
        (Binary::Rem, Some((x, y))) if y != 0 => Interval::point(x % y),
        (Binary::Mod, Some((x, y))) if y != 0 => Interval::point(x - y * tensorproof_domains::div_floor(x, y)),
        (Binary::Rem, _) => a.rem_trunc(b),
        (Binary::Mod, _) => a.rem_floor(b),
        (Binary::Min, _) => a.min(b),
        (Binary::Max, _) => a.max(b),
        (Binary::Pow, _) => integer_power(a, b),
        (Binary::And, Some((x, y))) => Interval::point(x & y),
        (Binary::Or, Some((x, y))) => Interval::point(x | y),
        (Binary::Xor, Some((x, y))) => Interval::point(x ^ y),
        (Binary::And, _) if is_natural(a) || is_natural(b) => {
            let cap = |range: Interval, high| if is_natural(range) { high } else { i128::MAX };
            Interval::new(0, cap(a, a_high).min(cap(b, b_high)))
        }
        (Binary::Or | Binary::Xor, _) if is_natural(a) && is_natural(b) => {
            let all_ones = (1 << (128 - (a_high | b_high).leading_zeros())) - 1;
            Interval::between(if op == Binary::Or { a.max(b).low() } else { Some(0) }, Some(all_ones))
        }
        (Binary::ShiftLeft, _) => powers_of_two().map(|by| a * by).filter(|it| it.leq(&limits)).unwrap_or(limits),
        (Binary::ShiftRight, _) => powers_of_two().map_or(limits, |by| a.div_floor(by)),
        _ => limits,
    }
}

fn integer_power(base: Interval, exponent: Interval) -> Interval {
    let capped = |power: i128| power.clamp(0, 200) as u32;
    match exponent.as_point() {
        Some(power @ 0..200) => base.pow(capped(power)),
        _ => {
            let largest = base.abs().max(Interval::point(1)).pow(capped(exponent.high().unwrap_or(i128::MAX)));
            let natural = largest.join(&Interval::point(0));
            match base.leq(&Interval::at_least(0)) {
                _ if base.contains(0) && !exponent.leq(&Interval::at_least(0)) => Interval::ALL,
                true => natural,
                false => natural.join(&-natural),
            }
        }
    }
}

/// A cast to an integer gives its result before it wraps, NaN and the infinities included.
pub fn cast(mode: CastMode, from: DType, to: DType, flush_subnormals: bool) -> impl Fn(FloatRange) -> FloatRange {
    let (is_opaque, class, limits, all) = (from.class() == Class::Opaque, to.class(), to.limits(), anything(to));
    move |a| match (class, limits) {
        _ if mode == CastMode::Bits => {
            let bits = |value| encoding::decode(to, encoding::encode(from, Scalar::Float(value)));
            a.as_point().filter(|value| *value != 0.0).map_or(all, |value| of_scalar(to, bits(value)))
        }
        _ if is_opaque => all,
        (Class::Bool, _) => truth(a.contains(0.0), !a.leq(&FloatRange::ZERO)),
        (Class::Float(format), _) => {
            let largest = FloatRange::point(format.largest);
            let mut kept = if mode == CastMode::Saturate { a.min(largest).max(-largest) } else { a };
            kept.nan = a.nan;
            let rounded = Arithmetic { format, flush_subnormals }.round(kept);
            if format.has_infinity { rounded } else { stored(to, rounded) }
        }
        (_, Some(limits)) => {
            let whole = a.map_monotone(f64::trunc);
            match mode {
                // Kernels differ on what NaN becomes.
                CastMode::Saturate if a.nan => all,
                CastMode::Saturate if a.is_finite() => whole.map_monotone(|end| end.clamp(all.low(), all.high())),
                CastMode::Saturate => whole.max(FloatRange::point(all.low())).min(FloatRange::point(all.high())),
                CastMode::Wrap => wrap(limits, whole),
                _ => whole,
            }
        }
        _ => all,
    }
}
