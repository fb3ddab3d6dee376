//! Branch and bound over boxes of inputs, in rounds whose results do not depend on the number of threads.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::network::Network;
use crate::region::splittable;
use crate::split::{Outcome, Part};
use crate::{BOX_STEPS, Limits, Query, attack, branch};

/// With more inputs that vary, ReLUs are split first.
const MOST_HALVED_INPUTS: usize = 12;

/// A round examines as many boxes as hold this many weights together, within these ends.
const ROUND_WEIGHTS: usize = 1 << 22;
const ROUND_BOXES: (usize, usize) = (2, 256);

/// The boxes of a round for each attempt at a counterexample.
const BOXES_PER_ATTEMPT: usize = 64;

/// Once the waiting boxes hold this many pairs of ends, new ones are finished depth first.
const MOST_WAITING_ENDS: usize = 1 << 24;

/// The rounds that are spent on a counterexample once no proof is possible.
const ROUNDS_WHEN_STUCK: usize = 200;

#[derive(Clone, PartialEq, Debug)]
pub enum Verdict {
    Proved,
    Violated,
    /// On some inputs the model may overflow, or comes nearer to a forbidden output than its rounding error.
    TooClose,
    /// A limit was reached after this many boxes.
    Unfinished(usize),
}

/// `confirm` runs the model itself near a point, and tells whether that breaks the property.
/// Nothing here is generic, so that the inner loops are compiled with this crate's optimisation.
pub fn decide(
    network: &Network,
    query: &Query,
    limits: &mut Limits,
    confirm: &mut dyn FnMut(&[f64]) -> bool,
) -> Verdict {
    // From here on, inequalities name neurons.
    let mut forbidden = query.forbidden.to_vec();
    let terms = forbidden.iter_mut().flatten().flat_map(|inequality| &mut inequality.terms);
    terms.for_each(|(output, _)| *output = network.outputs[*output]);
    let query = &Query { forbidden: &forbidden, ..*query };
    let mut open: Vec<_> = (0..forbidden.len()).collect();
    if splittable(query.region).count() > MOST_HALVED_INPUTS {
        let kept = limits.steps / 4;
        let mut share = Limits { steps: limits.steps - kept, deadline: limits.deadline.share(0.75) };
        let Some(remaining) = branch::remaining(network, query, &mut share, confirm) else { return Verdict::Violated };
        (open, limits.steps) = (remaining, kept + share.steps);
    }
    if open.is_empty() {
        return Verdict::Proved;
    }
    let weights = network.weights();
    let batch = (ROUND_WEIGHTS / weights.max(1)).clamp(ROUND_BOXES.0, ROUND_BOXES.1);
    let room = MOST_WAITING_ENDS / (network.neurons() + query.region.len() + query.forbidden.len()).max(1);
    let mut waiting = Waiting { nearest: BTreeMap::new(), newest: vec![Part::whole(query, open)], room, count: 0 };
    let (mut examined, mut stuck_since) = (0, None);
    for round in 0.. {
        let parts: Vec<_> = std::iter::from_fn(|| waiting.pop()).take(batch).collect();
        if parts.is_empty() || stuck_since.is_some_and(|since| round > since + ROUNDS_WHEN_STUCK) {
            break;
        }
        if limits.are_reached() {
            return Verdict::Unfinished(examined);
        }
        let outcomes: Vec<_> = parts.par_iter().map(|part| part.examine(network, query, limits)).collect();
        let seeds = (0..parts.len().div_ceil(BOXES_PER_ATTEMPT)).into_par_iter().map(|own| (examined + own) as u64);
        let mut guesses: Vec<_> = seeds.map(|seed| attack::attempt(network, query, seed, &limits.deadline)).collect();
        let mut spent = (guesses.len() * attack::RUNS * weights) as u64;
        examined += parts.len();
        for (outcome, steps) in outcomes {
            spent += steps + BOX_STEPS;
            match outcome {
                Outcome::Safe => {}
                Outcome::Halves(halves, guess) => {
                    halves.into_iter().for_each(|half| waiting.push(half, guess.0));
                    guesses.push(guess);
                }
                Outcome::Stuck(guess) => {
                    stuck_since.get_or_insert(round);
                    guesses.push(guess);
                }
            }
        }
        limits.steps = limits.steps.saturating_sub(spent);
        if let Some((_, point)) = guesses.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)) {
            // The deeper a witness lies, the less it depends on how a runtime rounds.
            let (margin, point) = attack::descend(network, query, point, &limits.deadline);
            if margin <= 0.0 && confirm(&point) {
                return Verdict::Violated;
            }
        }
    }
    if stuck_since.is_some() { Verdict::TooClose } else { Verdict::Proved }
}

struct Waiting {
    /// By the margin that was seen near them, and then newest first.
    nearest: BTreeMap<(u64, usize), Part>,
    newest: Vec<Part>,
    room: usize,
    count: usize,
}

impl Waiting {
    fn push(&mut self, part: Part, margin: f64) {
        self.count += 1;
        if self.nearest.len() < self.room {
            // The bits of floats that are not negative are in their order.
            self.nearest.insert((margin.max(0.0).abs().to_bits(), usize::MAX - self.count), part);
        } else {
            self.newest.push(part);
        }
    }

    fn pop(&mut self) -> Option<Part> {
        self.newest.pop().or_else(|| Some(self.nearest.pop_first()?.1))
    }
}
