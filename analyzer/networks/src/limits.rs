//! When a search must stop, and how far it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tensorproof_limits::Deadline;

#[derive(Default)]
pub struct Limits {
    /// The multiplications that are left.
    pub steps: u64,
    pub deadline: Deadline,
    pub progress: Progress,
}

/// The share of its cases that a search has ruled out, for another thread to show. Clones share it.
#[derive(Clone, Debug)]
pub struct Progress(Arc<AtomicU32>);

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

impl Progress {
    /// `None` while no search runs.
    pub fn get(&self) -> Option<f32> {
        Some(f32::from_bits(self.0.load(Ordering::Relaxed))).filter(|share| !share.is_nan())
    }

    pub fn clear(&self) {
        self.set(f64::NAN);
    }

    pub(crate) fn set(&self, share: f64) {
        self.0.store((share as f32).clamp(0.0, 1.0).to_bits(), Ordering::Relaxed);
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self(Arc::new(f32::NAN.to_bits().into()))
    }
}
