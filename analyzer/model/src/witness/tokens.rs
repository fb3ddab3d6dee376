//! Ranks the tokens that could stand in place of those of a candidate.
//!
//! The gradient by a looked-up row gives a gain for every other row of its table. Most models normalise the row next,
//! and then only its direction counts, so there is a second ranking in which every row is as long as the one held.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use tensorproof_interpreter::{Gradient, Swaps, Trace, floats};
use tensorproof_ir::Scalar;

use super::falsifier::Falsifier;
use super::pattern::usable;
use super::space::{Candidate, Space};

/// The tokens that are offered for each element.
const OFFERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Swap {
    input: usize,
    element: usize,
    token: usize,
}

/// A token of an input, wherever it stands.
pub type Token = (usize, usize);

/// What a climb has learned about swaps.
pub struct Ranker {
    /// Which of the two rankings is in use.
    pub by_direction: bool,
    pub banned: Vec<Token>,
    /// The swaps that did not help.
    refused: FxHashSet<Swap>,
    /// The token on which the goal depended most.
    pub anchor: Option<Token>,
    /// How many swaps are tried together.
    width: f64,
    rng: Rng,
}

/// The swaps that are left to try for one gradient.
pub struct Offers(Vec<Queue>);

/// Those for one element, the best last.
struct Queue {
    swaps: Vec<Swap>,
    tried: usize,
    /// A small table has nothing else to offer, and what is best there changes with the other tokens.
    is_small: bool,
}

impl Ranker {
    pub fn new(seed: u8) -> Self {
        let (refused, rng) = (FxHashSet::default(), Rng::with_seed(seed.into()));
        Self { by_direction: true, banned: Vec::new(), refused, anchor: None, width: 1.0, rng }
    }

    /// `None` once the steps have run out.
    pub fn offers(
        &mut self,
        falsifier: &mut Falsifier,
        candidate: &Candidate,
        trace: &Trace,
        gradient: &Gradient,
    ) -> Option<Offers> {
        let (space, mut queues, mut strongest) = (falsifier.space, Vec::new(), 0.0);
        for (input, declared) in space.inputs.iter().enumerate() {
            let Some(swaps @ Swaps { choices: 1.., .. }) = gradient.swaps.get(&declared.name) else { continue };
            falsifier.spend(swaps.scores.len() as u64)?;
            let (tokens, is_small) = (floats(&candidate.arrays[input]), swaps.choices <= OFFERS);
            if self.by_direction && !is_small && declared.row_norms.get().is_none() {
                let (norms, steps) = trace.row_norms(swaps.stage, &falsifier.settings()).unwrap_or_default();
                declared.row_norms.get_or_init(|| norms);
                falsifier.spend(steps)?;
            }
            let norms = declared.row_norms.get().filter(|norms| self.by_direction && norms.len() == swaps.choices);
            let allowed = usable(declared, declared.ends());
            for (element, scores) in swaps.scores.chunks_exact(swaps.choices).enumerate() {
                let held = tokens[element] as usize;
                let strength: f64 = if is_small { 0.0 } else { scores.iter().map(|score| score * score).sum() };
                if strength > strongest {
                    (strongest, self.anchor) = (strength, Some((input, held)));
                }
                let merit = |token: usize| {
                    norms.map_or(scores[token], |norms| scores[token] / norms[token].max(f64::MIN_POSITIVE))
                };
                let swap = |token| Swap { input, element, token };
                let is_open = |token: usize| {
                    allowed.contains(Scalar::Int(token as i128))
                        && !self.refused.contains(&swap(token))
                        && !self.banned.contains(&(input, token))
                };
                let best = better(swaps.choices, held.min(swaps.choices - 1), merit, is_open);
                queues.push(Queue { swaps: best.into_iter().rev().map(swap).collect(), tried: 0, is_small });
            }
        }
        queues.retain(|queue| !queue.swaps.is_empty());
        Some(Offers(queues))
    }

    /// The next swaps to try together. The gains are too rough to choose between elements by, so those take turns.
    pub fn draw(&mut self, Offers(queues): &mut Offers) -> Vec<Swap> {
        queues.retain(|queue| !queue.swaps.is_empty());
        self.rng.shuffle(queues);
        queues.sort_by_key(|queue| queue.tried);
        let next = |queue: &mut Queue| {
            queue.tried += 1;
            queue.swaps.pop()
        };
        queues.iter_mut().take(self.width as usize).filter_map(next).collect()
    }

    /// Takes note of how the last draw went.
    pub fn learn(&mut self, Offers(queues): &mut Offers, drawn: &[Swap], helped: bool) {
        if helped {
            self.width = (self.width * 1.5).min(queues.len() as f64 / 2.0).max(1.0);
            // Once an element has changed, the gradient no longer speaks for it.
            queues.drain(..drawn.len());
        } else {
            self.width = (self.width / 1.5).max(1.0);
            self.refused.extend(drawn.iter().filter(|_| drawn.len() == 1 && !queues[0].is_small));
        }
    }
}

impl Offers {
    /// The elements for which there are some.
    pub fn elements(&self) -> usize {
        self.0.len()
    }
}

pub fn swapped(space: &Space, candidate: &Candidate, swaps: &[Swap]) -> Option<Candidate> {
    (0..space.inputs.len()).try_fold(candidate.clone(), |new, input| {
        let of_input = || swaps.iter().filter(|swap| swap.input == input);
        let element = |offset, _| match of_input().find(|swap| swap.element == offset) {
            Some(swap) => Scalar::Int(swap.token as i128),
            None => candidate.arrays[input].get(offset),
        };
        if of_input().next().is_some() { space.changed(&new, input, element) } else { Some(new) }
    })
}

/// The best few tokens that have more merit than the one held, the best first.
fn better(choices: usize, held: usize, merit: impl Fn(usize) -> f64, is_open: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut best, mut bar): (Vec<(f64, usize)>, _) = (Vec::new(), merit(held));
    for (token, score) in (0..choices).map(|token| (token, merit(token))) {
        if score > bar && is_open(token) {
            best.insert(best.partition_point(|(other, _)| *other >= score), (score, token));
            best.truncate(OFFERS);
            bar = best.get(OFFERS - 1).map_or(bar, |(last, _)| *last);
        }
    }
    best.into_iter().map(|(_, token)| token).collect()
}
