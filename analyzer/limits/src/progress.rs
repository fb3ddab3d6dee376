//! How far a check is, for another thread to show.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Clones share what they are told.
#[derive(Clone, Default, Debug)]
pub struct Progress(Arc<Mutex<State>>);

#[derive(Default, Debug)]
struct State {
    share: Option<f64>,
    news: Vec<String>,
}

impl Progress {
    /// The share of its cases that a search has ruled out. `None` while no search runs.
    pub fn share(&self) -> Option<f64> {
        self.state().share
    }

    pub fn set_share(&self, share: Option<f64>) {
        self.state().share = share.map(|share| share.clamp(0.0, 1.0));
    }

    /// Tells of a result that need not wait for the report.
    pub fn announce(&self, line: String) {
        self.state().news.push(line);
    }

    /// What was announced since the last call.
    pub fn take_news(&self) -> Vec<String> {
        mem::take(&mut self.state().news)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
