//! Limits on work, counted in steps, so that a result is the same on every machine.
//!
//! A budget that runs out may only cost precision. It leaves a record on its thread, which [`watch`] collects, so that
//! an `unknown` can name it without a meter being handed through every transfer function.

use std::cell::RefCell;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Budget {
    pub steps: usize,
    /// What is counted, in the plural, such as "cases of the contract".
    pub unit: &'static str,
}

thread_local! {
    /// What has run out since the innermost watch began.
    static EXHAUSTED: RefCell<Vec<Budget>> = const { RefCell::new(Vec::new()) };
}

impl Budget {
    pub const fn new(steps: usize, unit: &'static str) -> Self {
        Self { steps, unit }
    }

    /// Whether that many steps are within the budget. If not, it has run out.
    pub fn covers(self, steps: usize) -> bool {
        if steps > self.steps {
            self.run_out();
        }
        steps <= self.steps
    }

    /// For work that counts its steps as it goes.
    pub fn fuel(self) -> Fuel {
        Fuel { budget: self, spent: 0 }
    }

    /// Records that work was given up for want of steps.
    #[cold]
    pub fn run_out(self) {
        EXHAUSTED.with_borrow_mut(|exhausted| {
            if !exhausted.contains(&self) {
                exhausted.push(self);
            }
        });
    }
}

/// What one piece of work has spent of a budget.
pub struct Fuel {
    budget: Budget,
    spent: usize,
}

impl Fuel {
    /// Whether the budget covers one more step.
    pub fn step(&mut self) -> bool {
        self.spent += 1;
        self.budget.covers(self.spent)
    }
}

/// Does the work, and gives the budgets that ran out in it on this thread. An outer watch does not hear of them.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Vec<Budget>) {
    let outer = EXHAUSTED.take();
    let result = work();
    (result, EXHAUSTED.replace(outer))
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.steps, self.unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CASES: Budget = Budget::new(2, "cases");
    const ROUNDS: Budget = Budget::new(3, "rounds");

    #[test]
    fn fuel_runs_out_one_step_past_its_budget() {
        let mut fuel = CASES.fuel();
        assert_eq!(watch(|| [fuel.step(), fuel.step()]), ([true; 2], vec![]));
        assert_eq!(watch(|| fuel.step()), (false, vec![CASES]));
    }

    #[test]
    fn only_the_innermost_watch_hears_of_a_budget_and_only_once() {
        let (inner, outer) = watch(|| {
            assert!(CASES.covers(2) && !ROUNDS.covers(4));
            watch(|| assert!(!CASES.covers(3) && !CASES.covers(9))).1
        });
        assert_eq!((inner, outer), (vec![CASES], vec![ROUNDS]));
    }
}
