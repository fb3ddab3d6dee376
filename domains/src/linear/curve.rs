//! Functions of one neuron other than ReLU, and lines on either side of them.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::float::Function;

use super::ends::{Ends, UNBOUNDED, join, magnitude, middle};
use super::{LARGEST, LOST};

/// Far more than the relative error of a value or slope computed here.
const DOUBT: f64 = 1e-12;

/// The halvings in the search for the point at which a line touches the curve.
const HALVINGS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Curve {
    Function(Function),
    /// With a whole exponent that is neither 0 nor 1.
    Power(i32),
    /// A staircase, which a runtime computes exactly.
    Step(Step),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Step {
    Sign,
    Floor,
    Ceil,
    Round,
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Line {
    pub slope: f64,
    pub offset: f64,
}

/// Three lines on one side of a curve, which fit it best toward the low end, in the middle and toward the high end.
pub struct Fan([Line; 3]);

impl Line {
    #[inline(always)]
    pub fn at(self, x: f64) -> f64 {
        self.slope * x + self.offset
    }
}

impl Fan {
    /// The mixture of the middle line and one of the others, for a turn from -1 to 1.
    #[inline(always)]
    pub fn at(&self, turn: f64) -> Line {
        let (middle, change) = (self.0[1], self.change(turn));
        Line { slope: middle.slope + turn * change.slope, offset: middle.offset + turn * change.offset }
    }

    /// The derivative of that.
    #[inline(always)]
    pub fn change(&self, turn: f64) -> Line {
        let (from, to) = if turn < 0.0 { (self.0[0], self.0[1]) } else { (self.0[1], self.0[2]) };
        Line { slope: to.slope - from.slope, offset: to.offset - from.offset }
    }
}

impl Curve {
    pub fn at(self, x: f64) -> f64 {
        match self {
            Self::Function(function) => function.at(x),
            Self::Power(exponent) => x.powi(exponent),
            Self::Step(Step::Sign) => f64::from(x > 0.0) - f64::from(x < 0.0),
            Self::Step(Step::Floor) => x.floor(),
            Self::Step(Step::Ceil) => x.ceil(),
            Self::Step(Step::Round) => x.round_ties_even(),
        }
    }

    /// The slope for a search, which takes a sign as a smooth rise of that width and any other staircase as a ramp.
    pub fn smoothed_slope_at(self, x: f64, width: f64) -> f64 {
        match self {
            Self::Step(Step::Sign) => width / (width * width + x * x + LOST),
            Self::Step(_) => 1.0,
            _ => self.slope_at(x),
        }
    }

    fn slope_at(self, x: f64) -> f64 {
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
            Self::Function(_) | Self::Step(_) => f64::NAN,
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
            Self::Step(_) => return Some((self.at(low), self.at(high))),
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
        if matches!(self, Self::Step(_)) {
            return if self.at(low) == self.at(high) { (0.0, 0.0) } else { UNBOUNDED };
        }
        if self.is_wave() {
            return within_unit(self.slope_at(middle((low, high))), (low, high));
        }
        extremes(|x| self.slope_at(x), (low, high))
    }

    /// How much the value can change for each unit of the argument, between any ends.
    pub fn steepness(self, ends: Ends) -> f64 {
        self.image(ends).map_or(f64::INFINITY, |_| magnitude(self.slopes(ends)))
    }

    /// A line below the curve and one above it, between the ends. Its image there is given.
    pub fn lines(self, ends: Ends, image: Ends) -> [Line; 2] {
        self.lines_near(middle(ends), ends, image)
    }

    /// The fans below and above it, between ends that have an image. A share of their sizes covers mixing their lines.
    pub fn fans(self, (low, high): Ends, share: f64) -> [Fan; 2] {
        let image = self.image((low, high)).unwrap_or(UNBOUNDED);
        let lines = [0.15, 0.5, 0.85].map(|at| self.lines_near(low + at * (high - low), (low, high), image));
        [(0, -1.0), (1, 1.0)].map(|(side, outward)| {
            let lines = lines.map(|both| both[side]);
            let size: f64 =
                lines.iter().map(|line| line.slope.abs() * magnitude((low, high)) + line.offset.abs()).sum();
            Fan(lines.map(|line| Line { offset: line.offset + outward * share * size, ..line }))
        })
    }

    /// The lines that fit best at a point.
    fn lines_near(self, point: f64, ends: Ends, image: Ends) -> [Line; 2] {
        [(1.0, image.0), (-1.0, -image.1)].map(|(sign, least)| {
            let line = match self {
                Self::Step(step) => step.below(sign, ends),
                _ if self.is_wave() => self.below_wave(sign, point, ends),
                _ => self.below(sign, point, ends),
            };
            let Line { slope, offset } = if line.at(point).is_finite() && line.at(point) > least {
                line
            } else {
                Line { slope: 0.0, offset: least }
            };
            Line { slope: sign * slope, offset: sign * offset }
        })
    }

    /// The line under the curve times the sign that is highest at the point.
    fn below(self, sign: f64, point: f64, (low, high): Ends) -> Line {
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
        let (mut touch, outer) = (point.clamp(convex.0, convex.1), if left { low } else { high });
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
    fn below_wave(self, sign: f64, point: f64, (low, high): Ends) -> Line {
        let (slope, reach) = (sign * self.slope_at(point), (high - point).max(point - low));
        let doubt = DOUBT * (1.0 + point.abs() + reach) * (1.0 + reach);
        Line { slope, offset: sign * self.at(point) - slope * point - reach * reach / 2.0 - doubt }
    }

    /// The sign of the second derivative below zero and above it.
    fn bends(self) -> (f64, f64) {
        use Function::*;
        match self {
            Self::Function(Sqrt | Log | Log1p) => (-1.0, -1.0),
            Self::Function(Atan | Tanh | Erf | Sigmoid) => (1.0, -1.0),
            Self::Function(Sinh) => (-1.0, 1.0),
            Self::Power(exponent) if exponent % 2 != 0 => (-1.0, 1.0),
            Self::Function(_) | Self::Power(_) | Self::Step(_) => (1.0, 1.0),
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

impl Step {
    /// A line under the staircase times the sign.
    fn below(self, sign: f64, (low, high): Ends) -> Line {
        let (under, over) = match self {
            Self::Sign => {
                // From the foot of the jump to its top at the far end.
                let far = if sign > 0.0 { high } else { -low };
                return Line { slope: if far > 0.0 { sign * 2.0 / far * (1.0 - DOUBT) } else { 0.0 }, offset: -1.0 };
            }
            Self::Floor => (1.0, 0.0),
            Self::Ceil => (0.0, 1.0),
            Self::Round => (0.5, 0.5),
        };
        Line { slope: sign, offset: -if sign > 0.0 { under } else { over } }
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
