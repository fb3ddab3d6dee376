//! What a row of points holds: a value or a position for each lane.

use std::rc::Rc;

use tensorproof_ir::{DType, Scalar};

/// A value for each lane, or one that stands for all.
#[derive(Clone, Debug)]
pub enum Lanes {
    Float(Vec<f64>),
    Int(Vec<i128>),
}

impl Lanes {
    pub fn collect(dtype: DType, values: impl Iterator<Item = Scalar>) -> Self {
        if dtype.is_float() {
            Self::Float(values.map(Scalar::to_f64).collect())
        } else {
            Self::Int(values.map(Scalar::to_i128).collect())
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Float(values) => values.len(),
            Self::Int(values) => values.len(),
        }
    }

    #[inline]
    pub fn at(&self, lane: usize) -> Scalar {
        match self {
            Self::Float(values) => Scalar::Float(values[lane.min(values.len() - 1)]),
            Self::Int(values) => Scalar::Int(values[lane.min(values.len() - 1)]),
        }
    }

    #[inline]
    pub fn set(&mut self, lane: usize, value: Scalar) {
        match self {
            Self::Float(values) => values[lane] = value.to_f64(),
            Self::Int(values) => values[lane] = value.to_i128(),
        }
    }

    /// Sets the chosen lanes to those of a shorter row.
    pub fn place(&mut self, chosen: impl Iterator<Item = usize>, part: &Self) {
        match (&mut *self, part) {
            (Self::Float(values), Self::Float(part)) if part.len() > 1 => {
                chosen.zip(part).for_each(|(lane, value)| values[lane] = *value);
            }
            _ => chosen.enumerate().for_each(|(from, to)| self.set(to, part.at(from))),
        }
    }

    pub fn filled(value: Scalar, lanes: usize) -> Self {
        match value {
            Scalar::Float(value) => Self::Float(vec![value; lanes]),
            Scalar::Int(value) => Self::Int(vec![value; lanes]),
        }
    }

    pub fn zeros(dtype: DType, lanes: usize) -> Self {
        Self::filled(if dtype.is_float() { Scalar::Float(0.0) } else { Scalar::Int(0) }, lanes)
    }
}

/// An integer for each lane. Affine indices stay ramps, so they cost nothing for each element.
#[derive(Clone, Debug)]
pub enum Positions {
    Ramp { start: i64, step: i64 },
    Each(Rc<[i64]>),
}

impl Positions {
    pub fn uniform(value: i64) -> Self {
        Self::Ramp { start: value, step: 0 }
    }

    pub fn ramp(start: i64) -> Self {
        Self::Ramp { start, step: 1 }
    }

    #[inline]
    pub fn at(&self, lane: usize) -> i64 {
        match self {
            Self::Ramp { start, step } => start.wrapping_add(step.wrapping_mul(lane as i64)),
            Self::Each(each) => each[lane],
        }
    }

    pub fn as_uniform(&self) -> Option<i64> {
        if let Self::Ramp { start, step: 0 } = self { Some(*start) } else { None }
    }

    /// How many lanes it takes to hold it: one stands for all if they agree.
    pub fn distinct(&self, lanes: usize) -> usize {
        if self.as_uniform().is_some() { 1 } else { lanes }
    }

    pub fn extremes(&self, lanes: usize) -> (i64, i64) {
        match self {
            Self::Ramp { start, .. } => (self.at(lanes - 1).min(*start), self.at(lanes - 1).max(*start)),
            Self::Each(each) => each.iter().fold((i64::MAX, i64::MIN), |(low, high), at| (low.min(*at), high.max(*at))),
        }
    }
}
