//! How to execute, and the limits within which to do it.

use std::sync::Arc;

use tensorproof_ir::contract::{Contract, Target};
use tensorproof_limits::Deadline;

use crate::Weights;

#[derive(Clone, Debug)]
pub struct Settings {
    pub target: Target,
    /// Stops where the target may depart from what is computed here, so that every failure is one of the target's.
    /// Otherwise that is a warning, and the run goes on with the standard's meaning.
    pub keeps_to_target: bool,
    /// How many standard deviations a normal random number may lie from its mean.
    pub noise: Option<f64>,
    pub draws: Draws,
    /// Carries sums and their products in `float64`, and has elementary functions err by a few roundoffs. A failure that
    /// shows both ways does not hang on how one kernel rounds.
    pub rounds_otherwise: bool,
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
            keeps_to_target: false,
            noise: None,
            draws: Draws::Seeded(0),
            rounds_otherwise: false,
            memory: usize::try_from(4u64 << 30).unwrap_or(usize::MAX / 2),
            steps: 1 << 40,
            deadline: Deadline::default(),
            weights: Arc::default(),
        }
    }
}

impl Settings {
    pub fn under(contract: &Contract) -> Self {
        Self { target: contract.target.clone(), keeps_to_target: true, noise: contract.noise, ..Self::default() }
    }
}
