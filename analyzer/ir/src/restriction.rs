//! A limit on the inputs, as contracts state it and reports advise it.

use std::fmt;

use tensorproof_domains::size::{Cond, Symbol};

use crate::{Array, Scalar};

/// One entry of a contract. `None` leaves that end as it is.
#[derive(Clone, PartialEq, Debug)]
pub enum Restriction {
    Dim {
        name: String,
        low: Option<i128>,
        high: Option<i128>,
    },
    Input {
        name: String,
        low: Scalar,
        high: Scalar,
    },
    /// A vector of the values that an input may hold.
    OneOf {
        name: String,
        values: Array,
    },
    Require(Cond),
    /// How far a normal random number may be from its mean.
    Noise {
        deviations: u32,
    },
}

/// As a condition in Python's syntax, such as `28 <= height <= 31`.
impl fmt::Display for Restriction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let finite = |end: &Scalar| end.to_f64().is_finite().then_some(*end);
        let (name, low, high) = match self {
            Self::Dim { name, low, high } => (name, low.map(Scalar::Int), high.map(Scalar::Int)),
            Self::Input { name, low, high } => (name, finite(low), finite(high)),
            Self::OneOf { name, values } => {
                return write!(f, "{} in [{}]", Symbol::named(name), values.literals().join(", "));
            }
            Self::Require(condition) => return condition.fmt(f),
            Self::Noise { deviations } => return write!(f, "random.max_deviations <= {deviations}"),
        };
        let name = Symbol::named(name);
        match (low, high) {
            (Some(low), Some(high)) if low == high => write!(f, "{name} == {low}"),
            (Some(low), Some(high)) => write!(f, "{low} <= {name} <= {high}"),
            (Some(low), None) => write!(f, "{name} >= {low}"),
            (None, Some(high)) => write!(f, "{name} <= {high}"),
            (None, None) => write!(f, "any {name}"),
        }
    }
}
