//! How to execute, and the limits within which to do it.

use std::cell::Cell;
use std::sync::Arc;

use tensorproof_ir::contract::{Contract, Target};
use tensorproof_ir::{Array, DType, Deadline, Rule};

use crate::Weights;

#[derive(Clone, Debug)]
pub struct Settings {
    pub target: Target,
    /// How many standard deviations a normal random number may lie from its mean.
    pub noise: Option<f64>,
    pub draws: Draws,
    /// Carries sums in `float64`. A failure that shows both ways does not hang on the order of summation.
    pub wide_sums: bool,
    /// The most bytes that computed tensors may take at once.
    pub memory: usize,
    /// The most steps to take. A step is one primitive on one element, or its worth in other work.
    pub steps: u64,
    pub deadline: Deadline,
    pub weights: Arc<Weights>,
}

/// Where random numbers come from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Draws {
    Seeded(u64),
    /// Every draw is at the low or the high end of what is likely.
    Low,
    High,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            target: Target::default(),
            noise: None,
            draws: Draws::Seeded(0),
            wide_sums: false,
            memory: usize::try_from(4u64 << 30).unwrap_or(usize::MAX / 2),
            steps: 1 << 40,
            deadline: Deadline::default(),
            weights: Arc::default(),
        }
    }
}

impl Settings {
    pub fn under(contract: &Contract) -> Self {
        Self { target: contract.target.clone(), noise: contract.noise, ..Self::default() }
    }
}

/// Why a stage has no value. The rule is `unsupported` where the cause is a limit of ours.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Fault {
    pub rule: Rule,
    pub message: String,
}

impl Fault {
    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self { rule: Rule::Unsupported, message: message.into() }
    }
}

/// What is left of the limits.
pub(crate) struct Meter<'a> {
    pub settings: &'a Settings,
    /// The bytes that one more tensor may take.
    pub room: usize,
    /// Tells apart the random numbers of different stages.
    pub draw: u64,
    spent: Cell<u64>,
}

impl<'a> Meter<'a> {
    /// The clock is read once in 2 to this many steps.
    const CLOCK_BITS: u32 = 18;

    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, room: settings.memory, draw: 0, spent: Cell::new(0) }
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
        if steps as u64 > self.settings.steps - self.spent.get() {
            return Err(Fault::limit(format!("the run takes more than {} steps", self.settings.steps)));
        }
        Ok(())
    }

    /// The number of elements of a tensor that may be allocated.
    pub fn admit(&self, dtype: DType, shape: &[usize]) -> Result<usize, Fault> {
        let width = crate::storage::width(dtype);
        Array::count(shape).filter(|count| *count <= self.room / width).ok_or_else(|| {
            let limit = self.settings.memory >> 20;
            Fault::limit(format!("a {dtype} tensor of shape {shape:?} does not fit in the memory limit of {limit} MiB"))
        })
    }
}
