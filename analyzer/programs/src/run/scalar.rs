//! Concrete pointers and floats, and arithmetic on floats.

use tensorproof_c_ir::{Arithmetic, Comparison, FloatType, Math};
use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;

use super::{Ran, Stop};

/// The most bytes that a scalar has.
pub const WIDEST_CELL: i128 = 8;

/// Block 0 is null.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Pointer {
    pub block: usize,
    pub offset: i128,
    /// Which `restrict` parameter it is derived from, or 0.
    pub tag: usize,
}

/// What the machine computes, and a range around what real arithmetic gives on the same path.
#[derive(Clone, Copy, Debug)]
pub struct Float {
    pub machine: f64,
    pub real: FloatRange,
}

impl Pointer {
    pub fn plus(self, bytes: i128) -> Ran<Self> {
        Ok(Self {
            offset: self.offset.checked_add(bytes).filter(|sum| sum.abs() < 1 << 100).ok_or(Stop::Abandoned)?,
            ..self
        })
    }
}

impl Float {
    pub fn exactly(value: f64) -> Self {
        Self { machine: value, real: FloatRange::point(value) }
    }

    pub fn rounded(self, ty: FloatType) -> Self {
        Self { machine: ty.round(self.machine), ..self }
    }

    pub fn arithmetic(self, operation: Arithmetic, other: Self) -> Self {
        let machine = operation.on_floats(self.machine, other.machine);
        let is_short = |value: FloatRange| value.as_point().filter(|point| FloatType::Single.round(*point) == *point);
        let real = match (operation, is_short(self.real).zip(is_short(other.real))) {
            // A double holds the product of two floats exactly.
            (Arithmetic::Multiply, Some((a, b))) => FloatRange::point(a * b),
            (Arithmetic::Add, _) => self.real + other.real,
            (Arithmetic::Subtract, _) => self.real - other.real,
            (Arithmetic::Multiply, _) => self.real * other.real,
            _ => self.real / other.real,
        };
        Self { machine, real }
    }

    /// The answer among real numbers, where the ranges settle it.
    pub fn compare_reals(self, comparison: Comparison, other: Self) -> Option<bool> {
        let (a, b) = (self.real, other.real);
        if !a.is_finite() || !b.is_finite() {
            // An infinity that the source spells out, such as the start of a running maximum, is no rounding.
            let is_sharp = |range: FloatRange| range.is_finite() || (range.low() == range.high() && !range.nan);
            return (is_sharp(a) && is_sharp(b) && a.is_finite() != b.is_finite())
                .then(|| comparison.holds(a.low(), b.low()));
        }
        let overlap = a.low() <= b.high() && b.low() <= a.high();
        let (one, other) = (comparison.holds(a.low(), b.high()), comparison.holds(a.high(), b.low()));
        let is_equation = matches!(comparison, Comparison::Equal | Comparison::Unequal);
        (one == other && !(is_equation && overlap && a.as_point().zip(b.as_point()).is_none())).then_some(one)
    }

    pub fn apply(math: Math, operands: &[Float]) -> Self {
        let at = |pick: &dyn Fn(&Float) -> f64| {
            let [a, b, c] = [0, 1, 2].map(|position| operands.get(position).map_or(0.0, pick));
            compute(math, a, b, c)
        };
        let real = match (math, operands) {
            _ if operands.iter().any(|operand| operand.real.nan) => FloatRange::ALL,
            (Math::Abs, [a]) => a.real.abs(),
            (Math::Max, [a, b]) => a.real.max(b.real),
            (Math::Min, [a, b]) => a.real.min(b.real),
            (Math::Floor | Math::Ceil | Math::Trunc | Math::Round | Math::Rint, [a]) => {
                a.real.map_monotone(|x| compute(math, x, 0.0, 0.0))
            }
            _ => {
                // Over so short a range, the values at the ends are within the margin of all between, or far apart.
                let is_narrow = |operand: &Float| {
                    operand.real.is_finite()
                        && operand.real.high() - operand.real.low() <= 1e-9 * operand.real.magnitude().min(1.0)
                };
                let ends = FloatRange::point(at(&|operand| operand.real.low()))
                    .join(&FloatRange::point(at(&|operand| operand.real.high())));
                let is_smooth = ends.is_finite() && ends.high() - ends.low() <= 1e-6 * ends.magnitude();
                if operands.iter().all(is_narrow) && is_smooth {
                    ends + FloatRange::within(1e-6 * ends.magnitude() + 1e-12)
                } else {
                    FloatRange::ALL
                }
            }
        };
        Self { machine: at(&|operand| operand.machine), real }
    }
}

fn compute(math: Math, a: f64, b: f64, c: f64) -> f64 {
    match math {
        Math::Abs => a.abs(),
        Math::Max => a.max(b),
        Math::Min => a.min(b),
        Math::Sqrt => a.sqrt(),
        Math::Cbrt => libm::cbrt(a),
        Math::Exp => libm::exp(a),
        Math::Exp2 => libm::exp2(a),
        Math::Expm1 => libm::expm1(a),
        Math::Log => libm::log(a),
        Math::Log2 => libm::log2(a),
        Math::Log10 => libm::log10(a),
        Math::Log1p => libm::log1p(a),
        Math::Pow => libm::pow(a, b),
        Math::Hypot => libm::hypot(a, b),
        Math::Mod => a % b,
        Math::Remainder => libm::remainder(a, b),
        Math::CopySign => a.copysign(b),
        Math::Fma => libm::fma(a, b, c),
        Math::Sin => libm::sin(a),
        Math::Cos => libm::cos(a),
        Math::Tan => libm::tan(a),
        Math::Asin => libm::asin(a),
        Math::Acos => libm::acos(a),
        Math::Atan => libm::atan(a),
        Math::Atan2 => libm::atan2(a, b),
        Math::Sinh => libm::sinh(a),
        Math::Cosh => libm::cosh(a),
        Math::Tanh => libm::tanh(a),
        Math::Asinh => libm::asinh(a),
        Math::Acosh => libm::acosh(a),
        Math::Atanh => libm::atanh(a),
        Math::Erf => libm::erf(a),
        Math::Erfc => libm::erfc(a),
        Math::Floor => a.floor(),
        Math::Ceil => a.ceil(),
        Math::Trunc => a.trunc(),
        Math::Round => a.round(),
        Math::Rint => a.round_ties_even(),
        Math::IsNan => a.is_nan().into(),
        Math::IsInfinite => {
            if a.is_infinite() {
                a.signum()
            } else {
                0.0
            }
        }
        Math::IsFinite => a.is_finite().into(),
    }
}
