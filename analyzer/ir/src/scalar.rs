//! One element of a tensor.

use std::fmt;

/// One element. Integers and booleans are `Int`; every float type fits `Float` exactly.
#[derive(Clone, Copy, PartialEq, PartialOrd, Debug)]
pub enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Exact for any mix of integers and floats.
    pub fn at_most(self, other: Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a <= b,
            (Self::Float(a), Self::Int(b)) => a.ceil() as i128 <= b && !a.is_nan(),
            (Self::Int(a), Self::Float(b)) => a <= b.floor() as i128 && !b.is_nan(),
            (Self::Int(a), Self::Int(b)) => a <= b,
        }
    }

    /// A float is truncated and saturated, and NaN gives 0.
    pub fn to_i128(self) -> i128 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => {
                let (plain, scientific) = (format!("{value:?}"), format!("{value:e}"));
                f.write_str(if value.abs() >= 1e6 && scientific.len() < plain.len() { &scientific } else { &plain })
            }
        }
    }
}
