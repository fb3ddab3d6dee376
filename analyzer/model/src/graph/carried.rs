//! The guess at what a loop's trips do to one carried tensor.

use std::sync::Arc;

use tensorproof_domains::Interval;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Definition, Tensor};
use tensorproof_operators::{Machine, Result};

use super::LARGEST_SIZE;
use super::element::Element;
use super::machine::Symbolic;

#[derive(Clone)]
pub struct Carried {
    pub initial: Tensor,
    dims: Vec<Drift>,
    /// For an integer of one element.
    value: Option<Drift>,
    pub range: FloatRange,
}

/// Before trip `t`, a size lies between `start + t * low` and `start + t * high`.
#[derive(Clone)]
struct Drift {
    start: Size,
    /// `None` when nothing is known.
    step: Option<(Size, Size)>,
    guesses: usize,
}

impl Carried {
    pub fn new(machine: &mut Symbolic, initial: &Tensor) -> Result<Self> {
        let is_flag = initial.dtype == DType::Bool && machine.analysis.loops.headroom.is_some();
        let is_counter = (initial.dtype.is_integer() || is_flag) && initial.count() == Size::ONE;
        let value = if is_counter { machine.symbolise(initial)?.first().map(Drift::none) } else { None };
        let range = machine.analysis.values.range(initial.id);
        machine.analysis.plan.observed.push(initial.id);
        Ok(Self { initial: initial.clone(), dims: initial.shape.iter().map(Drift::none).collect(), value, range })
    }

    /// Whether it is an integer of one element on every trip.
    pub fn is_scalar(&self) -> bool {
        self.value.is_some() && self.dims.iter().all(|drift| drift.step == Some((Size::ZERO, Size::ZERO)))
    }

    /// Whether it is an integer whose value on a trip is not known exactly.
    pub fn is_vague(&self) -> bool {
        self.value.as_ref().is_some_and(|drift| !drift.is_exact())
    }

    /// The tensor before a trip; with `after`, the body's result, the tensor that the loop leaves.
    pub fn before(&self, machine: &mut Symbolic, trip: &Size, after: Option<&Tensor>) -> Result<Tensor> {
        let dtype = self.initial.dtype;
        let shape = self.dims.iter().map(|drift| drift.at(machine, trip, Interval::new(0, LARGEST_SIZE))).collect();
        let tensor = match after {
            Some(after) => machine.draw(shape, &[&self.initial, after])?,
            None => {
                let tensor = machine.define(dtype, shape, Definition::Unknown)?;
                machine.analysis.values.set(tensor.id, self.range);
                tensor
            }
        };
        let is_related = machine.analysis.loops.headroom.is_some() && self.is_scalar();
        let is_followed = |drift: &&Drift| is_related || drift.step.is_some() && tensor.count() == Size::ONE;
        let Some(drift) = self.value.as_ref().filter(is_followed) else { return Ok(tensor) };
        let limits =
            if is_related { machine.analysis.loops.limits(dtype) } else { dtype.limits().unwrap_or(Interval::ALL) };
        let value = drift.at(machine, trip, limits);
        machine.set_contents(&tensor, Arc::new([Element::from_size(dtype, value)]));
        // A copy, so that the range analysis takes the contents in.
        machine.define(dtype, tensor.shape.to_vec(), Definition::Reshape(tensor))
    }

    pub fn keeps(
        &mut self,
        machine: &mut Symbolic,
        start: usize,
        trip: &Size,
        before: &Tensor,
        after: &Tensor,
    ) -> Result<bool> {
        let mut kept = true;
        for ((drift, before), after) in self.dims.iter_mut().zip(&*before.shape).zip(&*after.shape) {
            kept &= drift.keeps(machine, start, trip, before, after);
        }
        if let Some(drift) = self.value.as_mut().filter(|drift| drift.step.is_some()) {
            if before.count() == Size::ONE && after.count() == Size::ONE {
                let (before, after) = (machine.symbolise(before)?, machine.symbolise(after)?);
                kept &= drift.keeps(machine, start, trip, &before[0], &after[0]);
            } else {
                (drift.step, kept) = (None, false);
            }
        }
        Ok(kept)
    }
}

impl Drift {
    fn none(start: &Size) -> Self {
        Self { start: start.clone(), step: Some((Size::ZERO, Size::ZERO)), guesses: 0 }
    }

    fn is_exact(&self) -> bool {
        self.step.as_ref().is_some_and(|(low, high)| low == high)
    }

    fn holds(&self, size: &Size, trip: &Size) -> Cond {
        let Some((low, high)) = &self.step else { return Cond::TRUE };
        size.at_least(&self.start + trip * low) & size.at_most(&self.start + trip * high)
    }

    fn at(&self, machine: &mut Symbolic, trip: &Size, limits: Interval) -> Size {
        match &self.step {
            Some((low, high)) if low == high => &self.start + trip * low,
            _ => {
                let size = machine.free_size("carried", limits);
                machine.assume(self.holds(&size, trip));
                size
            }
        }
    }

    fn keeps(&mut self, machine: &Symbolic, start: usize, trip: &Size, before: &Size, after: &Size) -> bool {
        if machine.proves(&self.holds(after, &(trip + 1))) {
            return true;
        }
        let change = machine.simplify(&(after - before));
        let range = machine.bounds(&change);
        self.guesses += 1;
        self.step = match (self.guesses, range.low().zip(range.high())) {
            (1, _) if !machine.varies_since(start, &change.symbols()) => Some((change.clone(), change)),
            (1..=3, Some((low, high))) => Some((low.into(), high.into())),
            _ => None,
        };
        false
    }
}
