//! Ways to fill an input: the harmless one, and those at which models tend to break.

use fastrand::Rng;
use tensorproof_ir::stage::Literal;
use tensorproof_ir::{Array, Scalar};

use super::space::{Dims, Ends, Input};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Pattern {
    /// Unlikely to break anything: integers are 1, and floats vary a little below 1.
    Plain,
    /// The nearest allowed value to a number, everywhere.
    Constant(Literal),
    /// The ends of the contract's range.
    Least,
    Most,
    /// Each element at one end or the other.
    Corners(u8),
    /// Anywhere in the range, up to a magnitude of 2 to this power.
    Uniform(i16, u8),
    /// Equal but for the last few digits, so that differences cancel.
    NearlyConstant(u8),
    /// 0, 1, 2 and so on.
    Counting,
    /// NaN everywhere, in an input that may hold one.
    Missing,
}

impl Pattern {
    pub const ZERO: Self = Self::Constant(Literal(Scalar::Int(0)));
    /// Any value in the range.
    pub const ANYWHERE: i16 = 1024;

    pub fn number(value: f64) -> Self {
        Self::Constant(Literal(Scalar::Float(value)))
    }

    /// Inputs of one shape and range get the same elements, so that their differences are zero.
    pub fn fill(self, input: &Input, dims: &Dims) -> Option<Array> {
        let mut rng = Rng::with_seed(match self {
            Self::Corners(seed) | Self::Uniform(_, seed) | Self::NearlyConstant(seed) => seed.into(),
            _ => 0,
        });
        let (centre, spread) =
            (rng.f64(), input.dtype.format().map_or(0.0, |format| format.unit_roundoff().sqrt() / 4.0));
        let is_single = input.shape.iter().all(|dim| dim.as_usize().is_some_and(|size| size <= 4));
        input.build(dims, |offset, ends| match self {
            Self::Plain if !input.dtype.is_float() || is_single && input.shape.len() < 2 => Scalar::Int(1),
            Self::Missing if input.may_be_nan() => Scalar::Float(f64::NAN),
            Self::Plain | Self::Missing => ends.toward(0.25, 1.0).at(rng.f64()),
            Self::Constant(Literal(value)) => value,
            Self::Least => ends.0,
            Self::Most => ends.1,
            Self::Corners(_) if rng.bool() => usable(input, ends).0,
            Self::Corners(_) => usable(input, ends).1,
            Self::Uniform(power, _) => {
                let reach = 2f64.powi(power.into());
                usable(input, ends).toward(-reach, reach).at(rng.f64())
            }
            Self::NearlyConstant(_) => {
                let centre = usable(input, ends).toward(-1e3, 1e3).at(centre).to_f64();
                Scalar::Float(centre * (1.0 - spread * rng.f64()))
            }
            Self::Counting => usable(input, ends).clamp(Scalar::Int(offset as i128)),
        })
    }
}

/// The part of a range with which a run gets past the tables that the input indexes.
pub fn usable(input: &Input, ends: Ends) -> Ends {
    input.table.map_or(ends, |rows| ends.toward(0.0, (rows - 1) as f64))
}

/// An input, and the pattern that it must have for a run to get to the node.
pub type Key = (usize, Pattern);
