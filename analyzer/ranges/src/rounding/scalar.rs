//! The error of each scalar primitive, from the ranges and the errors of its operands.

use std::f64::consts::FRAC_2_SQRT_PI;

use tensorproof_domains::float::{Arithmetic, FloatRange, Format, Function};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, Unary};

use crate::primitive::{anything, function};

const INF: f64 = f64::INFINITY;

/// Covers the rounding of the bounds' own `f64` arithmetic, sums of 2³⁰ terms included.
pub const UPWARD: f64 = 1.0 + 1e-6;

/// Bounds on the distance between a computed and a real value.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Error {
    pub total: f64,
    /// If the operands of the top-level node were exact.
    pub local: f64,
}

impl Error {
    pub const NONE: Self = Self { total: 0.0, local: 0.0 };
    pub const UNKNOWN: Self = Self { total: INF, local: INF };

    pub fn with(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        Self { total: f(self.total, other.total), local: f(self.local, other.local) }
    }

    pub fn max(self, other: Self) -> Self {
        self.with(other, f64::max)
    }

    pub fn plus(self, amount: f64) -> Self {
        self.with(self, |error, _| error + amount)
    }

    pub fn unknown_unless_exact(self) -> Self {
        self.with(self, |error, _| jump(error))
    }

    /// The error of a result, by a rule on this operand's. Where the rule has no bound, `width` is one.
    pub fn through(self, width: f64, rule: impl Fn(f64) -> f64) -> Self {
        self.both_through(self, width, |error, _| rule(error))
    }

    pub fn both_through(self, other: Self, width: f64, rule: impl Fn(f64, f64) -> f64) -> Self {
        self.with(other, |a, b| match rule(a, b) {
            0.0 if a.max(b) < INF => 0.0,
            _ if a.max(b) == INF || width == INF => INF,
            error => (error * UPWARD).min(width),
        })
    }
}

/// How far apart a computed and a real value can be, since both lie in the range.
pub fn width(range: FloatRange) -> f64 {
    if range.is_finite() { (range.high() - range.low()).max(0.0) * UPWARD } else { INF }
}

/// The rule of an exact operation that is not continuous.
pub fn jump(error: f64) -> f64 {
    if error == 0.0 { 0.0 } else { INF }
}

/// A product in which zero wins over infinity.
pub fn times(a: f64, b: f64) -> f64 {
    if a == 0.0 || b == 0.0 { 0.0 } else { (a * b).max(f64::MIN_POSITIVE) }
}

/// The error of rounding a number of at most this size: half a spacing, with room for rounding twice.
pub fn rounding(arithmetic: Arithmetic, size: f64) -> f64 {
    match size {
        0.0 => 0.0,
        _ if size.is_finite() => (0.501 * arithmetic.format.spacing_at(size)).max(arithmetic.underflow_error()),
        _ => INF,
    }
}

pub fn unary(op: Unary, arithmetic: Arithmetic, a: FloatRange, error: f64, result: FloatRange) -> f64 {
    let Some(function) = function(op) else {
        return match op {
            Unary::Neg | Unary::Abs => error,
            Unary::Floor | Unary::Ceil | Unary::Round if error > 0.0 => error + 1.0,
            _ => jump(error),
        };
    };
    let (low, size) = (a.low(), a.magnitude());
    let slope = match function {
        Function::Sqrt => 0.5 / low.abs().sqrt(),
        Function::Exp | Function::Expm1 => Function::Exp.at(a.high()).max(f64::MIN_POSITIVE),
        Function::Log => 1.0 / low.abs(),
        Function::Log1p => 1.0 / (1.0 + low),
        Function::Sin | Function::Cos | Function::Atan | Function::Tanh | Function::Asinh | Function::Softplus => 1.0,
        // A range with a pole is so wide that its width is the lesser bound.
        Function::Tan => 1.0 + result.magnitude().powi(2),
        Function::Asin | Function::Acos => 1.0 / ((1.0 - size) * (1.0 + size)).sqrt(),
        Function::Atanh => 1.0 / ((1.0 - size) * (1.0 + size)),
        Function::Acosh => 1.0 / ((low - 1.0).sqrt() * (low + 1.0).sqrt()),
        Function::Sinh | Function::Cosh => Function::Cosh.at(size),
        Function::Erf => FRAC_2_SQRT_PI,
        Function::Sigmoid => 0.25,
    };
    let carried = times(if slope >= 0.0 { slope } else { INF }, error);
    let carried = if function == Function::Sqrt { carried.min(error.sqrt()) } else { carried };
    // These four share an absolute tolerance, which is all that a sine of zero may be off by.
    let is_coarse = matches!(function, Function::Sin | Function::Cos | Function::Sigmoid | Function::Softplus);
    let absolute = if is_coarse { arithmetic.apply(Function::Sin, FloatRange::ZERO).magnitude() } else { 0.0 };
    carried + absolute + approximation(arithmetic, result)
}

pub fn binary(op: Binary, arithmetic: Arithmetic, [a, b, result]: [FloatRange; 3], [of_a, of_b]: [f64; 2]) -> f64 {
    let added = rounding(arithmetic, result.magnitude());
    match op {
        Binary::Add | Binary::Sub if a == FloatRange::ZERO || b == FloatRange::ZERO => of_a + of_b,
        Binary::Add | Binary::Sub => of_a + of_b + added,
        Binary::Mul => times(a.magnitude(), of_b) + times(b.magnitude(), of_a) + added,
        // A kernel may multiply by the rounded reciprocal.
        Binary::Div => {
            let (least, size) = (b.abs().low(), result.magnitude());
            let share = times(size, arithmetic.relative_error());
            let reciprocal = share.max(times(a.magnitude(), arithmetic.underflow_error()));
            times(of_a + times(size, of_b), 1.0 / least.abs()) + reciprocal + added
        }
        Binary::Min | Binary::Max if a.nan || b.nan => INF,
        Binary::Min | Binary::Max if a.low() >= b.high() || b.low() >= a.high() => {
            if (op == Binary::Max) == (a.low() >= b.high()) { of_a } else { of_b }
        }
        Binary::Min | Binary::Max => of_a.max(of_b),
        Binary::Pow => {
            let slope = b.as_point().map_or(INF, |power| {
                let at = |base: f64| base.powf(power - 1.0).max(f64::MIN_POSITIVE);
                times(power.abs(), at(a.abs().low()).max(at(a.magnitude())))
            });
            times(slope, of_a) + jump(of_b) + approximation(arithmetic, result)
        }
        Binary::Rem | Binary::Mod => jump(of_a + of_b) + added,
        _ => jump(of_a + of_b),
    }
}

/// Whether the cast gives a number near its operand, or its truth, in every runtime.
pub fn is_faithful(mode: CastMode, from: DType, to: DType, a: FloatRange) -> bool {
    let all = anything(to).finite_part();
    let fits = a.is_finite() && a.low() > all.low() - 1.0 && a.high() < all.high() + 1.0;
    match to.format() {
        _ if mode == CastMode::Bits || to == DType::F8E8M0 => false,
        Some(format) => format.has_infinity || mode == CastMode::Saturate || a.magnitude() <= format.largest,
        None => !from.is_float() || to == DType::Bool || fits || mode == CastMode::Saturate && !a.nan,
    }
}

pub fn cast(from: DType, to: DType, arithmetic: Arithmetic, a: FloatRange, error: f64) -> f64 {
    let Some(format) = to.format() else {
        return if from.is_float() && error > 0.0 && to != DType::Bool { error + 1.0 } else { jump(error) };
    };
    let is_exact = match from.format() {
        Some(narrow) => narrow.fraction_bits <= format.fraction_bits && narrow.least_exponent >= format.least_exponent,
        None => a.magnitude() * format.unit_roundoff() < 1.0,
    };
    let fits = a.finite_part().magnitude() <= format.largest;
    if is_exact && fits { error } else { error + rounding(arithmetic, a.magnitude()) }
}

/// The tolerance of an elementary function, and the rounding of its result.
fn approximation(arithmetic: Arithmetic, result: FloatRange) -> f64 {
    let tiny = if arithmetic.format == Format::F64 { Format::F64 } else { Format::F32 }.smallest_normal();
    arithmetic.function_error() * result.magnitude() + tiny + rounding(arithmetic, result.magnitude())
}
