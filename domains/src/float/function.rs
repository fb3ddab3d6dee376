//! Elementary functions, with the tolerances within which a runtime must compute them.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::directed::{add_up, mul_up};
use super::{Arithmetic, FloatRange, Format};
use crate::Lattice;

const INF: f64 = f64::INFINITY;

/// The relative error allowed, in units of roundoff of `float32`, or of `float64` for that type.
const RELATIVE: f64 = 16.0;
/// The absolute error allowed as well, in the same units, where common kernels lose small results.
const ABSOLUTE: f64 = 8.0;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Function {
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    Softplus,
}

impl Function {
    /// The value in `f64`, good to a few units in the last place.
    pub fn at(self, x: f64) -> f64 {
        match self {
            Self::Sqrt => x.sqrt(),
            Self::Exp => libm::exp(x),
            Self::Expm1 => libm::expm1(x),
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::tan(x),
            Self::Asin => libm::asin(x),
            Self::Acos => libm::acos(x),
            Self::Atan => libm::atan(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Tanh => libm::tanh(x),
            Self::Asinh => libm::asinh(x),
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Erf => libm::erf(x),
            Self::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
            Self::Softplus => x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
        }
    }

    /// Outside it the result is NaN.
    fn domain(self) -> FloatRange {
        match self {
            Self::Sqrt | Self::Log => FloatRange::new(0.0, INF),
            Self::Log1p => FloatRange::new(-1.0, INF),
            Self::Acosh => FloatRange::new(1.0, INF),
            Self::Asin | Self::Acos | Self::Atanh => FloatRange::within(1.0),
            Self::Sin | Self::Cos | Self::Tan => FloatRange::FINITE,
            _ => FloatRange::within(INF),
        }
    }

    /// The results for the finite arguments from `low` to `high`, which are inside the domain.
    fn image(self, low: f64, high: f64) -> FloatRange {
        let (a, b) = (self.at(low), self.at(high));
        let ends = FloatRange::new(a.min(b), a.max(b));
        let passes = |phase: f64, period: f64| {
            // The margin is far above the error of these quotients.
            let margin = 1e-9 * (1.0 + low.abs().max(high.abs()));
            low < high && ((low - phase - margin) / period).ceil() <= ((high - phase + margin) / period).floor()
        };
        let extreme = |phase: f64, value: f64| if passes(phase, TAU) { FloatRange::point(value) } else { ends };
        match self {
            Self::Sin => ends.join(&extreme(FRAC_PI_2, 1.0)).join(&extreme(-FRAC_PI_2, -1.0)),
            Self::Cos => ends.join(&extreme(0.0, 1.0)).join(&extreme(PI, -1.0)),
            // No `f64` is nearer than 4.6e-19 to an odd multiple of π/2.
            Self::Tan if passes(FRAC_PI_2, PI) => FloatRange::within(1e19),
            Self::Cosh if low < 0.0 && 0.0 < high => FloatRange::new(1.0, a.max(b)),
            Self::Exp | Self::Expm1 | Self::Sinh | Self::Cosh => FloatRange::from_ends(a.min(b), a.max(b)),
            _ => ends,
        }
    }
}

impl Arithmetic {
    /// Every result that a runtime may give for an argument in the range.
    pub fn apply(self, function: Function, argument: FloatRange) -> FloatRange {
        use Function::*;
        let inside = argument.meet(&function.domain());
        let mut exact = inside.finite().map_or(FloatRange::EMPTY, |(low, high)| function.image(low, high));
        for (held, infinity) in [(inside.minus_infinity, -INF), (inside.plus_infinity, INF)] {
            if held {
                exact = exact.join(&FloatRange::point(function.at(infinity)));
            }
        }
        exact.nan = inside != argument;
        let absolute = match function {
            Sqrt | Log | Acos | Acosh => 0.0,
            Sin | Cos | Sigmoid | Softplus => ABSOLUTE * self.kernel_format().unit_roundoff(),
            _ => self.kernel_format().smallest_normal(),
        };
        let keeps_sign = matches!(function, Expm1 | Log1p | Asin | Atan | Sinh | Tanh | Asinh | Atanh | Erf);
        let is_natural = matches!(function, Exp | Sigmoid | Softplus) || keeps_sign && inside.low() >= 0.0;
        let is_negative = keeps_sign && inside.high() <= 0.0;
        let tolerated = self.tolerate(exact, absolute);
        self.round(tolerated.restricted(if is_natural { 0.0 } else { -INF }, if is_negative { 0.0 } else { INF }))
    }

    /// Every result of C's `pow`. `whole` says that the exponent is an integer.
    pub fn pow(self, base: FloatRange, exponent: FloatRange, whole: bool) -> FloatRange {
        let fixed = exponent.as_point();
        if fixed == Some(2.0) {
            return self.round(self.tolerate(base.square(), 0.0));
        }
        let whole = whole || fixed.is_some_and(|power| power.fract() == 0.0);
        // The power of a natural base is monotone in each operand, so corners hold its extremes.
        let sizes = |base: FloatRange| {
            if base.without_nan().is_bottom() || exponent.without_nan().is_bottom() {
                return FloatRange::EMPTY;
            }
            // GELU's cube is the commonest power after the square.
            let raised = |size: f64, power: f64| if power == 3.0 { size * size * size } else { libm::pow(size, power) };
            let at = |base: f64| [exponent.low(), exponent.high()].map(|power| raised(base.abs(), power));
            let corners = at(base.low()).into_iter().chain(at(base.high()));
            let (low, high) = corners.fold((INF, 0.0f64), |(low, high), size| (low.min(size), high.max(size)));
            self.tolerate(FloatRange::from_ends(low, high), self.kernel_format().smallest_normal()).restricted(0.0, INF)
        };
        // A zero counts as negative too, since an odd negative power shows its sign.
        let mirrored = sizes(if base.low() < 0.0 || exponent.low() < 0.0 {
            base.restricted(-INF, 0.0)
        } else {
            FloatRange::EMPTY
        });
        let of_negative = match fixed {
            Some(power) if power.abs() % 2.0 == 1.0 => -mirrored,
            Some(_) if whole || base.minus_infinity => mirrored,
            Some(_) => FloatRange::EMPTY,
            None => mirrored.join(&-mirrored),
        };
        let mut result = sizes(base.restricted(0.0, INF)).join(&of_negative);
        if base.nan && exponent.contains(0.0) || exponent.nan && base.contains(1.0) {
            result = result.join(&FloatRange::point(1.0));
        }
        result.nan = base.nan || exponent.nan || !whole && base.low() < 0.0;
        self.round(result)
    }

    /// The relative error allowed of an elementary function, before its result is rounded.
    #[inline]
    pub fn function_error(self) -> f64 {
        RELATIVE * self.kernel_format().unit_roundoff()
    }

    /// Functions of narrow floats are computed in `float32`, and then rounded.
    #[inline]
    fn kernel_format(self) -> Format {
        if self.format == Format::F64 { Format::F64 } else { Format::F32 }
    }

    fn tolerate(self, exact: FloatRange, absolute: f64) -> FloatRange {
        // The second term covers the error of `Function::at`.
        let error = self.function_error() + 4.0 * f64::EPSILON;
        if let Some((low, high)) = exact.finite().filter(|_| exact.is_finite() && exact.magnitude() < 1e300) {
            let above = |end: f64| add_up(mul_up(end, if end >= 0.0 { 1.0 + error } else { 1.0 - error }), absolute);
            return FloatRange::new(-above(-low), above(high));
        }
        exact * FloatRange::new(1.0 - error, 1.0 + error) + FloatRange::within(absolute)
    }
}
