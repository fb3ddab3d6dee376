//! Holds a run to its limits on steps, memory and time.

use std::cell::Cell;

use rayon::prelude::*;
use tensorproof_ir::{Array, DType};

use crate::{Fault, Settings, storage};

/// What is left of the limits.
pub struct Meter<'a> {
    pub settings: &'a Settings,
    /// The bytes that one more tensor may take.
    pub room: usize,
    /// Tells apart the random numbers of different stages.
    pub draw: u64,
    steps: u64,
    spent: Cell<u64>,
}

impl<'a> Meter<'a> {
    /// The clock is read once in 2 to this many steps.
    const CLOCK_BITS: u32 = 18;

    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, room: settings.memory, draw: 0, steps: settings.steps, spent: Cell::new(0) }
    }

    /// Does the parts of a job on all threads. Each gets an equal share of the steps that are left, so that no result
    /// depends on which runs first.
    pub fn share<P: Send, T: Send>(
        &self,
        parts: Vec<P>,
        work: impl Fn(P, &Meter) -> Result<T, Fault> + Sync,
    ) -> Result<Vec<T>, Fault> {
        let Self { settings, room, draw, .. } = *self;
        let steps = (self.steps - self.spent()) / parts.len() as u64;
        let part = |part| {
            let meter = Meter { room, draw, steps, ..Meter::new(settings) };
            (work(part, &meter), meter.spent())
        };
        let (results, spent): (Vec<_>, Vec<_>) = parts.into_par_iter().map(part).unzip();
        self.spend(spent.iter().sum::<u64>() as usize)?;
        results.into_iter().collect()
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    pub fn spend(&self, steps: usize) -> Result<(), Fault> {
        self.afford(steps)?;
        let before = self.spent.replace(self.spent.get() + steps as u64);
        if (before ^ self.spent.get()) >> Self::CLOCK_BITS != 0 && self.settings.deadline.has_passed() {
            return Err(Fault::limit("the time limit has passed"));
        }
        Ok(())
    }

    /// Fails before work starts that could not be finished.
    pub fn afford(&self, steps: usize) -> Result<(), Fault> {
        if steps as u64 > self.steps - self.spent.get() {
            return Err(Fault::limit(format!("the run takes more than {} steps", self.settings.steps)));
        }
        Ok(())
    }

    /// The number of elements of a tensor that may be allocated.
    pub fn admit(&self, dtype: DType, shape: &[usize]) -> Result<usize, Fault> {
        let width = storage::width(dtype);
        Array::count(shape).filter(|count| *count <= self.room / width).ok_or_else(|| {
            let limit = self.settings.memory >> 20;
            Fault::limit(format!("a {dtype} tensor of shape {shape:?} does not fit in the memory limit of {limit} MiB"))
        })
    }
}
