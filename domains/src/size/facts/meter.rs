//! The steps that one question may take.

use crate::Budget;
use crate::size::Size;

/// Each step takes about as long as combining two short rows.
pub(super) const QUESTION: Budget = Budget::new(60_000, "steps for one question on sizes");
const STEPS: usize = QUESTION.steps;

/// The steps that are left.
pub(super) struct Meter(usize);

impl Default for Meter {
    fn default() -> Self {
        Self(STEPS)
    }
}

impl Meter {
    /// For a search that goes on until its steps run out, having no goal to reach.
    pub fn small() -> Self {
        Self(STEPS / 20)
    }

    /// Whether steps are left afterwards.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.0 = self.0.saturating_sub(steps);
        self.0 > 0
    }

    pub fn spend_on(&mut self, size: &Size) -> bool {
        self.spend(usize::try_from(size.parts()).map_or(usize::MAX, |parts| 4 + parts))
    }

    pub fn hundredths_spent(&self) -> u32 {
        u32::try_from((STEPS - self.0) * 100 / STEPS).unwrap_or(u32::MAX)
    }

    /// Runs an attempt that may use up to a third of the steps left, so that others can follow it.
    pub fn share<T>(&mut self, attempt: impl FnOnce(&mut Meter) -> T) -> T {
        let mut part = Self(self.0 / 3);
        self.0 -= part.0;
        let result = attempt(&mut part);
        self.0 += part.0;
        result
    }
}
