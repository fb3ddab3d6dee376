//! The work on loops inside loops, which would otherwise multiply with each level.

use rustc_hash::FxHashMap;
use tensorproof_domains::Budget;
use tensorproof_domains::float::FloatRange;

const INNER_STAGES: Budget = Budget::new(30_000, "stages for following the loops inside a loop");

/// The loops that are running.
#[derive(Default)]
pub struct Nest {
    depth: usize,
    /// The machine's work when the outermost one began.
    start: usize,
    /// The ranges of each inner loop's last invariant, by its depth and label. They are only guesses at its next one.
    invariants: FxHashMap<(usize, String), Vec<FloatRange>>,
}

impl Nest {
    pub fn enter(&mut self, work: usize) {
        if self.depth == 0 {
            *self = Self { start: work, ..Self::default() };
        }
        self.depth += 1;
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Whether the innermost loop must make do with as few runs of its body as give an invariant.
    pub fn is_spent(&self, work: usize) -> bool {
        self.depth > 1 && !INNER_STAGES.covers(work - self.start)
    }

    pub fn last_invariant(&mut self, label: String) -> &mut Vec<FloatRange> {
        self.invariants.entry((self.depth, label)).or_default()
    }
}
