//! Branch and bound over the signs of ReLUs, for boxes with too many inputs to halve.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::bounds::Relaxation;
use crate::dual::{Choice, Choices, Dual};
use crate::network::Network;
use crate::region::samples;
use crate::split::restated;
use crate::{Limits, Query, attack};

/// The gradient steps on the whole box, on each part of it, and on a part with nothing left to split.
const FIRST_ROUNDS: usize = 40;
const LATER_ROUNDS: usize = 5;
const LAST_ROUNDS: usize = 200;

/// The parts that are examined together.
const BATCH: usize = 16;

/// The attempts at a counterexample before any bound.
const ATTEMPTS: usize = 4;

/// The positions of the forbidden conjunctions that it could not rule out. `None` if the property is violated.
pub fn remaining(
    network: &Network,
    query: &Query,
    limits: &mut Limits,
    confirm: &mut dyn FnMut(&[f64]) -> bool,
) -> Option<Vec<usize>> {
    let mut is_witness = |(margin, point): (f64, Vec<f64>)| margin <= 0.0 && confirm(&point);
    let starts: Vec<_> = samples(query.region, u64::MAX).take(ATTEMPTS).collect();
    let guesses: Vec<_> =
        starts.into_par_iter().map(|start| attack::descend(network, query, start, &limits.deadline)).collect();
    if guesses.into_iter().any(&mut is_witness) {
        return None;
    }
    let relaxation = Relaxation::new(network, query.region, &[], false, limits);
    limits.steps = limits.steps.saturating_sub(relaxation.backward.steps);
    if !relaxation.is_complete() {
        return Some((0..query.forbidden.len()).collect());
    }
    let (dual, mut left) = (Dual::new(&relaxation), Vec::new());
    // These loops work on one objective at a time, so a product costs what several do elsewhere.
    let round_steps = (8 * network.weights() + 128 * network.neurons()) as u64;
    let conjunctions = (0..query.forbidden.len()).map(|position| restated(&relaxation, &query.forbidden[position]));
    let conjunctions: Vec<Option<Vec<_>>> =
        conjunctions.map(|conjunction| Some(conjunction?.into_iter().map(Cow::into_owned).collect())).collect();
    // The whole box of each conjunction comes before any part, since one of them may give a witness at once.
    let mut waiting: Vec<_> = (0..conjunctions.len()).rev().map(|position| (position, None::<Choices>)).collect();
    let mut parts = Vec::new();
    while !limits.are_reached() {
        if waiting.is_empty() {
            // The conjunction with the lowest bound goes on top.
            parts.sort_by(|a: &(f64, _), b| b.0.total_cmp(&a.0));
            waiting.extend(parts.drain(..).map(|(_, part)| part));
        }
        let batch = waiting.split_off(waiting.len().saturating_sub(BATCH));
        if batch.is_empty() {
            break;
        }
        let examine = |(position, given): (usize, Option<Choices>)| {
            let conjunction = conjunctions[position].as_ref()?;
            let (is_whole, rounds) = if given.is_none() { (true, FIRST_ROUNDS) } else { (false, LATER_ROUNDS) };
            let mut choices = given.unwrap_or_else(|| dual.first_choices(conjunction.len()));
            let (mut solution, mut rounds) = dual.raise(conjunction, &mut choices, rounds, &limits.deadline);
            // A part that cannot be split again is worth more steps, since its conjunction is given up otherwise.
            while solution.least <= 0.0 && rounds < LAST_ROUNDS && dual.loosest(&choices, &solution).is_none() {
                let more;
                (solution, more) = dual.raise(conjunction, &mut choices, FIRST_ROUNDS, &limits.deadline);
                rounds += more;
            }
            Some((position, is_whole, choices, solution, rounds))
        };
        let examined: Vec<_> = batch.into_par_iter().filter_map(examine).collect();
        let rounds = examined.iter().map(|(.., rounds)| rounds).sum::<usize>() + attack::DESCENT_STEPS;
        limits.steps = limits.steps.saturating_sub(rounds as u64 * round_steps);
        let open: Vec<_> = examined.into_iter().filter(|(.., solution, _)| solution.least <= 0.0).collect();
        // The corners of the whole box, and that of one part, are where counterexamples are sought.
        let starts = open.iter().enumerate().filter(|(place, entry)| *place == 0 || entry.1).map(|(_, entry)| entry);
        let guesses = starts.collect::<Vec<_>>().into_par_iter().map(|(position, _, _, solution, _)| {
            let query = Query { forbidden: &query.forbidden[*position..=*position], ..*query };
            attack::descend(network, &query, solution.corner.clone(), &limits.deadline)
        });
        if guesses.collect::<Vec<_>>().into_iter().any(&mut is_witness) {
            return None;
        }
        for (position, is_whole, choices, solution, _) in open {
            let Some((place, scale)) = dual.loosest(&choices, &solution) else {
                left.push(position);
                continue;
            };
            for sign in [-1.0, 1.0] {
                let mut choices = choices.clone();
                choices.relus[place] = Choice { sign, parameter: 0.0, scale };
                let part = (position, Some(choices));
                if is_whole { parts.push((solution.least, part)) } else { waiting.push(part) }
            }
        }
        waiting.retain(|(position, _)| !left.contains(position));
    }
    left.extend(waiting.iter().chain(parts.iter().map(|(_, part)| part)).map(|(position, _)| *position));
    left.sort_unstable();
    left.dedup();
    Some(left)
}
