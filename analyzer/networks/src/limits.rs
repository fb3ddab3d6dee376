//! When a search must stop, and how far it is.

use tensorproof_limits::{Deadline, Progress};

#[derive(Default)]
pub struct Limits {
    /// The multiplications that are left.
    pub steps: u64,
    pub deadline: Deadline,
    pub progress: Progress,
}

impl Limits {
    pub(crate) fn are_reached(&self) -> bool {
        self.steps == 0 || self.deadline.has_passed()
    }

    pub(crate) fn spend(&mut self, steps: u64) {
        self.steps = self.steps.saturating_sub(steps);
    }

    /// Withholds a share of the steps and of the time, until they are restored.
    pub(crate) fn set_aside(&mut self, share: f64) -> (u64, Deadline) {
        let (steps, sooner) = ((self.steps as f64 * share) as u64, self.deadline.share(1.0 - share));
        self.spend(steps);
        (steps, std::mem::replace(&mut self.deadline, sooner))
    }

    pub(crate) fn restore(&mut self, (steps, deadline): (u64, Deadline)) {
        (self.steps, self.deadline) = (self.steps.saturating_add(steps), deadline);
    }
}
