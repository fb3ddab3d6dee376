//! Smooth functions of one neuron, and lines on either side of them.

use std::f64::consts::FRAC_2_SQRT_PI;

use tensorproof_domains::float::Function;
use tensorproof_ir::stage::Unary;

use crate::ends::{Ends, UNBOUNDED, join, magnitude, middle, middle_and_radius};
use crate::{LARGEST, LOST};

/// Far more than the relative error of a value or slope computed here.
const DOUBT: f64 = 1e-12;

/// The halvings in the search for the point at which a line touches the curve.
const HALVINGS: usize = 10;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Curve {
    Function(Function),
    /// With a whole exponent that is neither 0 nor 1.
    Power(i32),
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Line {
    pub slope: f64,
    pub offset: f64,
}

impl Curve {
    pub fn of(op: Unary) -> Option<Self> {
        macro_rules! same_name {
            ($($name:ident)*) => { match op { $(Unary::$name => Some(Self::Function(Function::$name)),)* _ => None } };
        }
        same_name!(Sqrt Exp Expm1 Log Log1p Sin Cos Atan Sinh Cosh Tanh Erf Sigmoid Softplus)
    }

    pub fn at(self, x: f64) -> f64 {
        match self {
            Self::Function(function) => function.at(x),
            Self::Power(exponent) => x.powi(exponent),
        }
    }

    pub fn slope_at(self, x: f64) -> f64 {
        use Function::*;
        match self {
            Self::Power(exponent) => f64::from(exponent) * x.powi(exponent - 1),
            Self::Function(Sqrt) => 0.5 / x.sqrt(),
            Self::Function(Exp | Expm1) => Exp.at(x),
            Self::Function(Log) => x.recip(),
            Self::Function(Log1p) => (1.0 + x).recip(),
            Self::Function(Sin) => Cos.at(x),
            Self::Function(Cos) => -Sin.at(x),
            Self::Function(Atan) => (1.0 + x * x).recip(),
            Self::Function(Sinh) => Cosh.at(x),
            Self::Function(Cosh) => Sinh.at(x),
            Self::Function(Tanh) => Cosh.at(x).powi(-2),
            Self::Function(Erf) => FRAC_2_SQRT_PI * Exp.at(-x * x),
            Self::Function(Sigmoid) => Sigmoid.at(x) * Sigmoid.at(-x),
            Self::Function(Softplus) => Sigmoid.at(x),
            Self::Function(_) => f64::NAN,
        }
    }

    /// The values between the ends. `None` where it may be undefined, or too large.
    pub fn image(self, (low, high): Ends) -> Option<Ends> {
        let is_defined = match self {
            Self::Function(Function::Sqrt) => low >= 0.0,
            Self::Function(Function::Log) => low > 0.0,
            Self::Function(Function::Log1p) => low > -1.0,
            Self::Power(exponent) => exponent > 0 || low > 0.0 || high < 0.0,
            Self::Function(_) => true,
        };
        let image = if self.is_wave() {
            within_unit(self.at(middle((low, high))), (low, high))
        } else {
            extremes(|x| self.at(x), (low, high))
        };
        let is_square = matches!(self, Self::Power(exponent) if exponent % 2 == 0);
        let image = if is_square { (image.0.max(0.0), image.1) } else { image };
        (is_defined && magnitude(image) <= LARGEST).then_some(image)
    }

    /// The slopes between ends that have an image.
    pub fn slopes(self, (low, high): Ends) -> Ends {
        if self.is_wave() {
            return within_unit(self.slope_at(middle((low, high))), (low, high));
        }
        extremes(|x| self.slope_at(x), (low, high))
    }

    /// A line below the curve and one above it, between the ends. Its image there is given.
    pub fn lines(self, ends: Ends, image: Ends) -> [Line; 2] {
        [(1.0, image.0), (-1.0, -image.1)].map(|(sign, least)| {
            let line = if self.is_wave() { self.below_wave(sign, ends) } else { self.below(sign, ends) };
            let at_middle = line.slope * middle(ends) + line.offset;
            let Line { slope, offset } =
                if at_middle.is_finite() && at_middle >= least { line } else { Line { slope: 0.0, offset: least } };
            Line { slope: sign * slope, offset: sign * offset }
        })
    }

    /// The line under the curve times the sign that is highest in the middle.
    fn below(self, sign: f64, (low, high): Ends) -> Line {
        let (value, slope_at) = (|x| sign * self.at(x), |x| sign * self.slope_at(x));
        let (at_low, at_high) = (value(low), value(high));
        let chord = if high > low { (at_high - at_low) / (high - low) } else { 0.0 };
        let through = |slope: f64, x: f64, y: f64| y - slope * x - DOUBT * (y.abs() + (slope * x).abs()) - LOST;
        // Where the curve is concave, it is nearest to a line at an end.
        let at_ends = |slope: f64| through(slope, low, at_low).min(through(slope, high, at_high));
        let (left, right) = self.bends();
        let (left, right) = (low < 0.0 && left * sign > 0.0, high > 0.0 && right * sign > 0.0);
        if !left && !right {
            return Line { slope: chord, offset: at_ends(chord) };
        }
        let convex = (if left { low } else { low.max(0.0) }, if right { high } else { high.min(0.0) });
        let clears = |x: f64| {
            let (y, slope) = (value(x), slope_at(x));
            if left { y + slope * (high - x) <= at_high } else { y + slope * (low - x) <= at_low }
        };
        let (mut touch, outer) = (middle((low, high)).clamp(convex.0, convex.1), if left { low } else { high });
        let mut slope = slope_at(touch);
        if convex != (low, high) && !clears(touch) {
            let mut inner = std::mem::replace(&mut touch, outer);
            slope = chord;
            for _ in 0..if clears(outer) { HALVINGS } else { 0 } {
                let between = middle((inner, touch));
                if clears(between) {
                    touch = between
                } else {
                    inner = between
                }
                slope = slope_at(touch);
            }
        }
        // Where it is convex, it lies above each tangent.
        let (tangent, room) = (slope_at(touch), (convex.0 - touch, convex.1 - touch));
        let dip = ((tangent - slope) * room.0).min((tangent - slope) * room.1);
        let doubt = DOUBT * (tangent.abs() + slope.abs()) * (room.1 - room.0);
        let at_touch = through(slope, touch, value(touch)) + dip - doubt;
        Line { slope, offset: if at_touch.is_nan() { at_touch } else { at_touch.min(at_ends(slope)) } }
    }

    /// The second derivative of a sine is at most 1.
    fn below_wave(self, sign: f64, ends: Ends) -> Line {
        let (middle, radius) = middle_and_radius(ends);
        let slope = sign * self.slope_at(middle);
        let doubt = DOUBT * (1.0 + middle.abs() + radius) * (1.0 + radius);
        Line { slope, offset: sign * self.at(middle) - slope * middle - radius * radius / 2.0 - doubt }
    }

    /// The sign of the second derivative below zero and above it.
    fn bends(self) -> (f64, f64) {
        use Function::*;
        match self {
            Self::Function(Sqrt | Log | Log1p) => (-1.0, -1.0),
            Self::Function(Atan | Tanh | Erf | Sigmoid) => (1.0, -1.0),
            Self::Function(Sinh) => (-1.0, 1.0),
            Self::Power(exponent) if exponent % 2 != 0 => (-1.0, 1.0),
            Self::Function(_) | Self::Power(_) => (1.0, 1.0),
        }
    }

    /// Whether it is increasing wherever it is defined.
    pub fn rises(self) -> bool {
        !self.is_wave() && matches!(self, Self::Function(function) if function != Function::Cosh)
    }

    fn is_wave(self) -> bool {
        matches!(self, Self::Function(Function::Sin | Function::Cos))
    }
}

/// The hull of a function that is monotone on either side of zero.
fn extremes(f: impl Fn(f64) -> f64, (low, high): Ends) -> Ends {
    let around = |y: f64| if y.is_finite() { (y - DOUBT * y.abs(), y + DOUBT * y.abs()) } else { UNBOUNDED };
    let (least, most) =
        [low, high, 0f64.max(low).min(high)].map(|x| around(f(x))).into_iter().fold((f64::MAX, f64::MIN), join);
    (least - LOST, most + LOST)
}

/// The hull of a sine or cosine that has this value in the middle.
fn within_unit(value: f64, (low, high): Ends) -> Ends {
    let reach = (high - low) / 2.0 + DOUBT * (1.0 + magnitude((low, high)));
    ((value - reach).max(-1.0), (value + reach).min(1.0))
}
