//! Follows gradients toward a failure: signed steps for numbers, and ranked swaps for tokens.

use fastrand::Rng;
use rustc_hash::FxHashSet;
use tensorproof_exec::{Gradient, Swaps, Trace, floats};
use tensorproof_ir::{Rule, Scalar};

use super::firm::largest_finite;
use super::goal::{Aim, Reading, goals};
use super::pattern::{Pattern, usable};
use super::probe::build;
use super::sizes::Scale;
use super::space::{Candidate, Dims, Input};
use super::trial::{Confirmed, Trial};

/// The length at which tokens are searched: enough for them to act on each other.
const TOKENS: i128 = 12;
/// How often the length is doubled when tokens nearly get there. Longer inputs allow finer mixtures.
const DOUBLINGS: u32 = 2;
const MOST_ROUNDS: usize = 200;
/// A climb ends when its last few rounds, kept up for this many times as long, would not get there.
const PATIENCE: usize = 2;
const HORIZON: f64 = 6.0;
/// A goal is started again from elsewhere, up to so many times, if a climb closed this share of the gap.
const MOST_STARTS: u8 = 16;
const PROMISING: f64 = 0.5;
/// The gap, as a logarithm, at which an overflow is worth more starts and a longer input.
const NEAR: f64 = 0.35;
/// The swaps that are tried for each gradient, drawn from the best few for each element.
const SWAPS_IN_A_ROUND: usize = 32;
const SWAPS_FOR_AN_ELEMENT: usize = 8;
/// How often a step is halved before the round gives up.
const MOST_HALVINGS: usize = 5;

/// A candidate with its run.
struct Point {
    candidate: Candidate,
    trace: Trace,
    reading: Reading,
}

/// Ends a search early, with a witness or for want of steps.
type Ended = Option<Box<Confirmed>>;

/// A goal that tokens came near to, and the sizes at which they did.
pub struct Lead(usize, Dims);

/// Without a witness, there may be a lead for [`persist`].
pub fn search(trial: &mut Trial) -> Result<Confirmed, Option<Lead>> {
    if trial.is_decided_by_sizes() || trial.obligation.rule == Rule::Alias || trial.relevant.is_empty() {
        return Err(None);
    }
    let has_tokens = trial.relevant.iter().any(|input| trial.space.inputs[*input].table.is_some());
    let scales = [Scale::All(0), Scale::Inner(TOKENS)];
    let mut sizes: Vec<_> = scales[usize::from(has_tokens)..].iter().filter_map(|scale| trial.sizes(*scale)).collect();
    sizes.dedup();
    for dims in sizes {
        match search_at(trial, &dims, has_tokens) {
            Ok(None) => {}
            Ok(Some(goal)) => return Err(Some(Lead(goal, dims))),
            Err(ended) => return ended.map(|found| *found).ok_or(None),
        }
    }
    Err(None)
}

/// Gives the first goal that tokens come near to.
fn search_at(trial: &mut Trial, dims: &Dims, has_tokens: bool) -> Result<Option<usize>, Ended> {
    let (mut goal, mut seed) = (0, 0);
    loop {
        let mut climb = Climb::new(trial, goal);
        let Some(start) = climb.start(dims, seed)? else { return Ok(None) };
        let first = start.reading.gap();
        let last = climb.climb(start, has_tokens.then_some(NEAR))?.reading;
        if has_tokens && last.is_within(NEAR) {
            return Ok(Some(goal));
        }
        let again = last.gap() < first * (1.0 - PROMISING) && seed + 1 < MOST_STARTS / 4;
        (goal, seed) = if again { (goal, seed + 1) } else { (goal + 1, 0) };
    }
}

/// Starts again and again, and lengthens what ends near.
pub fn persist(trial: &mut Trial, Lead(goal, dims): &Lead) -> Option<Confirmed> {
    let attempt = |seed| {
        let (mut next, mut doublings) = (Climb::new(trial, *goal).start(dims, seed)?, 0);
        while let Some(start) = next {
            let mut climb = Climb { persists: true, ..Climb::new(trial, *goal) };
            let end = climb.climb(start, None)?;
            doublings += 1;
            if doublings > DOUBLINGS || !end.reading.is_within(NEAR / f64::from(doublings).powi(2)) {
                break;
            }
            let longer =
                climb.trial.sizes(Scale::Inner(TOKENS << doublings)).filter(|dims| *dims != end.candidate.dims);
            // The first token often has a part of its own, so it is not repeated.
            let repeated =
                |at: usize, _, old: usize| if at < old { at } else { old - 1 - (at - old) % (old - 1).max(1) };
            next = climb.measure(longer.and_then(|dims| climb.trial.space.resized(&end.candidate, &dims, repeated)))?;
        }
        Ok::<_, Ended>(())
    };
    (0..MOST_STARTS).try_for_each(attempt).err().flatten().map(|found| *found)
}

struct Climb<'t, 'a> {
    trial: &'t mut Trial<'a>,
    /// The goal's position among those of the obligation.
    goal: usize,
    /// The share of each element's range that the next signed step covers.
    stride: f64,
    /// The swaps that did not help.
    refused: FxHashSet<Swap>,
    rng: Rng,
    /// Whether it waits out a slow first round, and leaves masks alone: a masked token has no gradient to come back by.
    persists: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Swap {
    input: usize,
    element: usize,
    token: usize,
}

impl<'t, 'a> Climb<'t, 'a> {
    fn new(trial: &'t mut Trial<'a>, goal: usize) -> Self {
        Self { trial, goal, stride: 1.0, refused: FxHashSet::default(), rng: Rng::with_seed(0), persists: false }
    }

    /// `None` if there is no such goal.
    fn start(&mut self, dims: &Dims, seed: u8) -> Result<Option<Point>, Ended> {
        let pattern = |input: &Input| match input.table {
            Some(_) => Pattern::Uniform(Pattern::ANYWHERE, seed),
            None if input.dtype.is_float() && seed > 0 => Pattern::Uniform(1, seed),
            None => Pattern::Plain,
        };
        let recipe: Vec<_> = self.trial.space.inputs.iter().map(pattern).collect();
        self.measure(build(self.trial, dims, &recipe))
    }

    /// Goes on until progress is too slow, or a magnitude is within the gap that is enough.
    fn climb(&mut self, mut point: Point, enough: Option<f64>) -> Result<Point, Ended> {
        let mut gaps = vec![point.reading.gap()];
        for round in 1..=MOST_ROUNDS {
            let mut weights = vec![0.0; point.trace.array(point.reading.tensor).len()];
            weights[point.reading.offset] = point.reading.direction();
            let gradient = point.trace.gradient(point.reading.tensor, weights, &self.trial.settings());
            let gradient = gradient.map_err(|_| self.trial.steps = 0).map_err(|()| None)?;
            self.trial.spend(gradient.steps).ok_or(None)?;
            self.step(&mut point, &gradient)?;
            self.swap(&mut point, &gradient)?;
            let gap = point.reading.gap();
            gaps.push(gap);
            let progress = gaps[round.saturating_sub(PATIENCE)] - gap;
            let is_enough = enough.is_some_and(|enough| point.reading.is_within(enough));
            let is_slow = progress <= 0.0 || progress * HORIZON < gap;
            if is_enough || is_slow && (round >= PATIENCE || !self.persists) {
                break;
            }
        }
        Ok(point)
    }

    /// Moves the inputs that are numbers, if some step along the gradient gets nearer.
    fn step(&mut self, point: &mut Point, gradient: &Gradient) -> Result<(), Ended> {
        let space = self.trial.space;
        let persists = self.persists;
        let moves = move |input: &Input| input.dtype.is_float() || input.table.is_none() && !persists;
        let slope =
            |input: usize| gradient.slopes.get(&space.inputs[input].name).filter(|_| moves(&space.inputs[input]));
        let total: f64 = (0..space.inputs.len()).filter_map(slope).flatten().map(|slope| slope.abs()).sum();
        if !(total > 0.0 && total.is_finite()) {
            return Ok(());
        }
        let moved = |from: &Candidate, distance: &dyn Fn(f64) -> f64| {
            (0..space.inputs.len()).try_fold(from.clone(), |candidate, input| {
                let Some(slopes) = slope(input) else { return Some(candidate) };
                let (old, values) = (&from.arrays[input], floats(&from.arrays[input]));
                space.changed(&candidate, input, |offset, ends| match slopes[offset] {
                    0.0 => old.get(offset),
                    slope => Scalar::Float(
                        values[offset] + distance(ends.1.to_f64() / 2.0 - ends.0.to_f64() / 2.0).copysign(slope),
                    ),
                })
            })
        };
        // Where the model is linear this lands on the aim, or a little past it, however wide the ranges are.
        let overshoot = if point.reading.aim == Aim::Zero { 1.0 } else { 1.25 };
        let newton = point.reading.shortfall().abs() / total * overshoot;
        let from = point.candidate.clone();
        let mut improved = self.try_instead(point, moved(&from, &|_| newton))?;
        for _ in 0..MOST_HALVINGS {
            let stride = self.stride;
            improved |= self.try_instead(point, moved(&from, &|radius| 2.0 * stride * radius.min(newton * 64.0)))?;
            if improved {
                self.stride = (stride * 1.5).min(1.0);
                break;
            }
            self.stride /= 3.0;
        }
        Ok(())
    }

    /// Tries the tokens that promise most, and keeps each that helps.
    fn swap(&mut self, point: &mut Point, gradient: &Gradient) -> Result<(), Ended> {
        let (space, mut offers) = (self.trial.space, Vec::new());
        for (input, swaps) in
            space.inputs.iter().enumerate().filter_map(|(at, input)| Some((at, gradient.swaps.get(&input.name)?)))
        {
            self.trial.spend(swaps.scores.len() as u64).ok_or(None)?;
            offers.extend(self.offers(&point.candidate, input, swaps));
        }
        // The gains are too rough to go by alone, unless there are few enough swaps to try them all.
        offers.sort_by(|a, b| b.0.total_cmp(&a.0));
        if offers.len() > SWAPS_IN_A_ROUND {
            self.rng.shuffle(&mut offers);
        }
        let (mut changed, mut tries) = (Vec::new(), 0);
        for (_, swap @ Swap { input, element, token }) in offers {
            // Once an element has changed, the gradient no longer speaks for it.
            if tries == SWAPS_IN_A_ROUND || changed.contains(&(input, element)) {
                continue;
            }
            let old = &point.candidate.arrays[input];
            let swapped = |offset, _| if offset == element { Scalar::Int(token as i128) } else { old.get(offset) };
            let candidate = space.changed(&point.candidate, input, swapped);
            if self.try_instead(point, candidate)? {
                changed.push((input, element));
            } else if gradient.swaps[&space.inputs[input].name].choices > SWAPS_FOR_AN_ELEMENT {
                // A small table has nothing else to offer, and what is best there changes with the other tokens.
                self.refused.insert(swap);
            }
            tries += 1;
        }
        Ok(())
    }

    /// The best few swaps for each element, with their gains.
    fn offers(&self, candidate: &Candidate, input: usize, swaps: &Swaps) -> Vec<(f64, Swap)> {
        let (declared, tokens) = (&self.trial.space.inputs[input], floats(&candidate.arrays[input]));
        let (allowed, mut offers) = (usable(declared, declared.ends()), Vec::new());

        for (element, scores) in swaps.scores.chunks_exact(swaps.choices.max(1)).enumerate() {
            let Some(&held) = scores.get(tokens[element] as usize) else { continue };
            let (mut best, mut bar): (Vec<(f64, Swap)>, _) = (Vec::new(), held);
            for (token, &score) in scores.iter().enumerate() {
                let swap = Swap { input, element, token };
                if score > bar && allowed.contains(Scalar::Int(token as i128)) && !self.refused.contains(&swap) {
                    best.insert(best.partition_point(|(gain, _)| *gain >= score - held), (score - held, swap));
                    best.truncate(SWAPS_FOR_AN_ELEMENT);
                    bar = best.get(SWAPS_FOR_AN_ELEMENT - 1).map_or(held, |(gain, _)| held + gain);
                }
            }
            offers.extend(best);
        }
        offers
    }

    /// Moves to the candidate if it is nearer.
    fn try_instead(&mut self, point: &mut Point, candidate: Option<Candidate>) -> Result<bool, Ended> {
        let new = self.measure(candidate.filter(|candidate| *candidate != point.candidate))?;
        let nearer = new.filter(|new| new.reading.gap() < point.reading.gap());
        Ok(nearer.map(|nearer| *point = nearer).is_some())
    }

    fn measure(&mut self, candidate: Option<Candidate>) -> Result<Option<Point>, Ended> {
        let (Some(candidate), trial) = (candidate, &mut *self.trial) else { return Ok(None) };
        let mut run = trial.run(&candidate, &trial.selection(true), &trial.settings()).ok_or(None)?;
        if let Some(found) = trial.failure_in(&candidate, &run).and_then(|_| trial.confirm(&candidate)) {
            return Err(Some(Box::new(found)));
        }
        // Past another node's overflow, this one can no longer be the one that makes it.
        let is_spoilt = |trace: &Trace| {
            let operands = trial.visit_in(trace).into_iter().flat_map(|visit| visit.inputs.iter().flatten());
            trial.obligation.rule == Rule::NonFinite
                && operands
                    .into_iter()
                    .any(|id| trace.varies(*id) && floats(trace.array(*id)).iter().any(|value| value.is_nan()))
        };
        let Some(mut trace) = run.trace.take().filter(|trace| run.stopped.is_none() && !is_spoilt(trace)) else {
            return Ok(None);
        };
        let results = trial.visit_in(&trace).into_iter().flat_map(|visit| visit.outputs.first());
        let seen = results.map(|id| largest_finite(trace.array(*id))).chain(trial.largest).reduce(f64::max);
        trial.largest = seen;
        let reading = goals(trial, &trace).get(self.goal).and_then(|goal| goal.read(trial, &mut trace));
        Ok(reading.map(|reading| Point { candidate, trace, reading }))
    }
}
