//! The values of a row of points, with the faults of arithmetic that went into each.

use std::fmt;

use tensorproof_ir::stage::{Binary, Unary};
use tensorproof_ir::{DType, Scalar};

use crate::lanes::Lanes;
use crate::scalar::Outcome;

/// Faults travel with their lanes, because one counts only if no selection drops it.
pub struct Row {
    pub values: Lanes,
    /// Empty if there is none, and otherwise as long as the values.
    pub mishaps: Vec<Option<Mishap>>,
}

impl From<Lanes> for Row {
    fn from(values: Lanes) -> Self {
        Self { values, mishaps: Vec::new() }
    }
}

impl Row {
    /// Applies a primitive to each lane of the operands, whose faults it inherits.
    #[inline]
    pub fn apply(
        dtype: DType,
        operands: &[&Row],
        outcome: impl Fn(usize) -> Outcome,
        cause: impl Fn(usize) -> Cause,
    ) -> Self {
        let lanes = operands.iter().map(|operand| operand.values.len()).max().unwrap_or(1);
        let mut faulty = false;
        let value = |lane| {
            let outcome = outcome(lane);
            faulty |= outcome.overflowed | outcome.divided_by_zero;
            outcome.value
        };
        let mut row = Self::from(Lanes::collect(dtype, (0..lanes).map(value)));
        operands.iter().for_each(|operand| row.inherit(&operand.mishaps));
        if faulty {
            (0..lanes).for_each(|lane| row.record(lane, Mishap::of(outcome(lane), dtype, cause(lane))));
        }
        row
    }

    #[inline]
    pub fn mishap(&self, lane: usize) -> Option<Mishap> {
        *self.mishaps.get(lane).or(self.mishaps.first())?
    }

    /// Keeps a lane's first fault, unless the new one stops a run and the old one does not.
    #[inline]
    pub fn record(&mut self, lane: usize, mishap: Option<Mishap>) {
        let Some(new) = mishap else { return };
        self.mishaps.resize(self.values.len(), None);
        if self.mishaps[lane].is_none_or(|old| new.divided_by_zero && !old.divided_by_zero) {
            self.mishaps[lane] = mishap;
        }
    }

    /// Sets the chosen lanes to those of a shorter row.
    pub fn take(&mut self, chosen: impl Iterator<Item = usize> + Clone, part: &Self) {
        self.values.place(chosen.clone(), &part.values);
        if !part.mishaps.is_empty() {
            chosen.enumerate().for_each(|(from, to)| self.record(to, part.mishap(from)));
        }
    }

    pub fn inherit(&mut self, mishaps: &[Option<Mishap>]) {
        if mishaps.len() > self.values.len() {
            self.values = Lanes::filled(self.values.at(0), mishaps.len());
            self.mishaps = vec![self.mishap(0); mishaps.len()];
        }
        if let Some(last) = mishaps.len().checked_sub(1) {
            (0..self.values.len()).for_each(|lane| self.record(lane, mishaps[lane.min(last)]));
        }
    }
}

/// An integer overflow or a division by zero.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    pub divided_by_zero: bool,
    dtype: DType,
    cause: Cause,
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Unary(Unary, Scalar),
    Binary(Binary, Scalar, Scalar),
    Cast(Scalar),
}

impl Mishap {
    #[inline]
    pub fn of(outcome: Outcome, dtype: DType, cause: Cause) -> Option<Self> {
        let Outcome { overflowed, divided_by_zero, .. } = outcome;
        (overflowed || divided_by_zero).then_some(Self { divided_by_zero, dtype, cause })
    }
}

impl fmt::Display for Mishap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.cause {
            Cause::Binary(_, a, _) if self.divided_by_zero => return write!(f, "{a} is divided by zero"),
            Cause::Unary(Unary::Neg, a) => write!(f, "-({a})"),
            Cause::Unary(_, a) => write!(f, "the magnitude of {a}"),
            Cause::Binary(Binary::Add, a, b) => write!(f, "{a} + {b}"),
            Cause::Binary(Binary::Sub, a, b) => write!(f, "{a} - {b}"),
            Cause::Binary(Binary::Mul, a, b) => write!(f, "{a} * {b}"),
            Cause::Binary(Binary::Pow, a, b) => write!(f, "{a} to the power {b}"),
            Cause::Binary(_, a, b) => write!(f, "{a} / {b}"),
            Cause::Cast(a) => write!(f, "{a}"),
        }?;
        write!(f, " does not fit in {}", self.dtype)
    }
}
