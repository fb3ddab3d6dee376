//! When to stop: a time limit, and a switch with which an editor cancels stale work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Clones share the switch. The default never passes.
#[derive(Clone, Default, Debug)]
pub struct Deadline {
    end: Option<Instant>,
    cancelled: Arc<AtomicBool>,
    parent: Option<Arc<Deadline>>,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { end: Instant::now().checked_add(limit), ..Self::default() }
    }

    /// Passes when this fraction of the remaining time has, and has the same switch.
    pub fn share(&self, fraction: f64) -> Self {
        let now = Instant::now();
        let end = self.end.map(|end| now + end.saturating_duration_since(now).mul_f64(fraction.clamp(0.0, 1.0)));
        Self { end, ..self.clone() }
    }

    /// Passes when this one does, and has a switch of its own too.
    pub fn branch(&self) -> Self {
        Self { end: self.end, cancelled: Arc::default(), parent: Some(Arc::new(self.clone())) }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn has_passed(&self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// `None` when there is no limit.
    pub fn remaining(&self) -> Option<Duration> {
        if self.cancelled.load(Ordering::Relaxed) || self.parent.as_deref().is_some_and(Self::has_passed) {
            return Some(Duration::ZERO);
        }
        self.end.map(|end| end.saturating_duration_since(Instant::now()))
    }
}
