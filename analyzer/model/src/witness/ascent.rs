//! Follows gradients toward a failure: signed steps for numbers, and ranked swaps for tokens.

use tensorproof_interpreter::{Gradient, Settings, Trace, floats};
use tensorproof_ir::{Rule, Scalar};

use super::falsifier::{Confirmed, Falsifier};
use super::goal::{Aim, Reading, goals};
use super::pattern::Pattern;
use super::probe::build;
use super::robust::largest_finite;
use super::sizes::Scale;
use super::smooth::Smooth;
use super::space::{Candidate, Dims, Input};
use super::tokens::{Ranker, swapped};

/// The length at which tokens are searched: enough for them to act on each other.
const TOKENS: i128 = 12;
/// The length for each new start after tokens nearly got there. Longer inputs allow finer mixtures.
const LONGER: [i128; 8] = [32, 32, 48, 48, 64, 64, 64, 64];
const MOST_ROUNDS: usize = 200;
/// A climb ends when its last few rounds, kept up for this many times as long, would not get there.
const PATIENCE: usize = 2;
const HORIZON: f64 = 6.0;
/// A goal is started again from elsewhere, up to so many times, if a climb closed this share of the gap.
const MOST_STARTS: u8 = 4;
const PROMISING: f64 = 0.5;
/// The gap, as a logarithm, at which an overflow is worth more starts and a longer input.
const NEAR: f64 = 0.35;
/// The runs that try swaps, for each gradient. Long inputs get the most.
const FEWEST_TRIES: usize = 16;
const MOST_TRIES: usize = 48;
/// How often a step is halved before the round gives up.
const MOST_HALVINGS: usize = 5;

/// A climb that cannot afford this many runs is given up in its first.
const FEWEST_RUNS: u64 = 5;

/// A candidate with its run.
struct Point {
    candidate: Candidate,
    trace: Trace,
    reading: Reading,
}

/// Ends a search early, with a witness or for want of steps.
pub type Ended = Option<Box<Confirmed>>;

/// The position and the aim of a goal that tokens came near to.
pub struct Lead(usize, Aim);

/// Without a witness, there may be a lead for [`persist`].
pub fn search(falsifier: &mut Falsifier) -> Result<Confirmed, Option<Lead>> {
    if falsifier.is_decided_by_sizes() || falsifier.obligation.rule == Rule::Alias || falsifier.relevant.is_empty() {
        return Err(None);
    }
    let has_tokens = falsifier.relevant.iter().any(|input| falsifier.space.inputs[*input].table.is_some());
    let scales = [Scale::All(0), Scale::Inner(TOKENS)];
    let mut sizes: Vec<_> =
        scales[usize::from(has_tokens)..].iter().filter_map(|scale| falsifier.sizes(*scale)).collect();
    sizes.dedup();
    for dims in sizes {
        match search_at(falsifier, &dims, has_tokens) {
            Ok(None) => {}
            Ok(lead) => return Err(lead),
            Err(ended) => return ended.map(|found| *found).ok_or(None),
        }
    }
    Err(None)
}

/// Gives the first goal that tokens come near to.
fn search_at(falsifier: &mut Falsifier, dims: &Dims, has_tokens: bool) -> Result<Option<Lead>, Ended> {
    let (mut goal, mut seed) = (0, 0);
    loop {
        let mut climb = Climb::new(falsifier, goal, seed);
        let Some(start) = climb.start(dims)? else { return Ok(None) };
        let first = start.reading.gap();
        let last = climb.climb(start, has_tokens.then_some(NEAR))?.reading;
        if has_tokens && last.is_within(NEAR) {
            return Ok(Some(Lead(goal, last.aim)));
        }
        let again = last.gap() < first * (1.0 - PROMISING) && seed + 1 < MOST_STARTS;
        (goal, seed) = if again { (goal, seed + 1) } else { (goal + 1, 0) };
    }
}

/// Starts again and again, for as long as the best climb keeps ending nearer.
///
/// Climbs tend to settle on one token where it matters most, and to fit the others to it. So the next start may not
/// use that token, until going without has led somewhere worse.
pub fn persist(falsifier: &mut Falsifier, Lead(goal, aim): Lead) -> Result<(), Ended> {
    let (smooth, mut banned, mut best) = (Smooth::new(falsifier, aim), Vec::new(), f64::INFINITY);
    for (seed, length) in (1..).zip(LONGER) {
        let Some(dims) = falsifier.sizes(Scale::Inner(length)) else { break };
        let mut climb = Climb { persists: true, smooth: smooth.as_ref(), ..Climb::new(falsifier, goal, seed) };
        climb.ranker.banned.clone_from(&banned);
        let Some(start) = climb.start(&dims)? else { continue };
        let end = climb.climb(start, None)?;
        if end.reading.gap() < best {
            best = end.reading.gap();
            banned.extend(climb.ranker.anchor);
            // Only a run of the model itself counts toward the largest value seen.
            Climb::new(falsifier, goal, seed).measure(Some(end.candidate))?;
        } else {
            banned.clear();
        }
        if seed > 1 && best > NEAR / f64::from(seed) {
            break;
        }
    }
    Ok(())
}

struct Climb<'t, 'a> {
    falsifier: &'t mut Falsifier<'a>,
    /// The goal's position among those of the obligation.
    goal: usize,
    seed: u8,
    /// The share of each element's range that the next signed step covers.
    stride: f64,
    ranker: Ranker,
    smooth: Option<&'t Smooth>,
    /// Whether it waits longer for progress, and leaves masks alone: a masked token has no gradient to come back by.
    persists: bool,
    /// The steps that one run may take.
    longest_run: u64,
}

impl<'t, 'a> Climb<'t, 'a> {
    fn new(falsifier: &'t mut Falsifier<'a>, goal: usize, seed: u8) -> Self {
        let (ranker, longest_run) = (Ranker::new(seed), falsifier.steps / FEWEST_RUNS);
        Self { falsifier, goal, seed, stride: 1.0, ranker, smooth: None, persists: false, longest_run }
    }

    /// The nearer of an ordinary input and one with its floats at corners. `None` if there is no such goal.
    fn start(&mut self, dims: &Dims) -> Result<Option<Point>, Ended> {
        let (inputs, seed) = (&self.falsifier.space.inputs, self.seed);
        let [ordinary, extreme] =
            [if seed > 0 { Pattern::Uniform(1, seed) } else { Pattern::Plain }, Pattern::Corners(seed)].map(|floats| {
                let pattern = |input: &Input| match input.table {
                    Some(_) => Pattern::Uniform(Pattern::ANYWHERE, seed),
                    None if input.dtype.is_float() => floats,
                    None => Pattern::Plain,
                };
                build(self.falsifier, dims, &inputs.iter().map(pattern).collect::<Vec<_>>())
            });
        let Some(mut point) = self.measure(ordinary)? else { return Ok(None) };
        if matches!(point.reading.aim, Aim::Magnitude(_)) && self.falsifier.space.has_bounded_floats() {
            self.try_instead(&mut point, extreme)?;
        }
        Ok(Some(point))
    }

    /// Goes on until progress is too slow, or a magnitude is within the gap that is enough.
    fn climb(&mut self, mut point: Point, enough: Option<f64>) -> Result<Point, Ended> {
        let mut gaps = vec![point.reading.gap()];
        for round in 1..=MOST_ROUNDS {
            let mut weights = vec![0.0; point.trace.array(point.reading.tensor).len()];
            weights[point.reading.offset] = point.reading.direction();
            let gradient = point.trace.gradient(point.reading.tensor, weights, &self.falsifier.settings());
            let gradient = gradient.map_err(|_| self.falsifier.steps = 0).map_err(|()| None)?;
            self.falsifier.spend(gradient.steps).ok_or(None)?;
            self.step(&mut point, &gradient)?;
            self.swap(&mut point, &gradient)?;
            let (gap, patience) = (point.reading.gap(), PATIENCE + usize::from(self.persists));
            gaps.push(gap);
            let is_slow = |rounds: usize| {
                let progress = gaps[round.saturating_sub(rounds)] - gap;
                progress <= 0.0 || progress * HORIZON < gap
            };
            self.ranker.by_direction ^= is_slow(1);
            let is_enough = enough.is_some_and(|enough| point.reading.is_within(enough));
            // Tokens get a round under each ranking.
            if is_enough || is_slow(patience) && (round >= patience || gradient.swaps.is_empty()) {
                break;
            }
        }
        Ok(point)
    }

    /// Moves the inputs that are numbers, if some step along the gradient gets nearer.
    fn step(&mut self, point: &mut Point, gradient: &Gradient) -> Result<(), Ended> {
        let space = self.falsifier.space;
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

    /// Tries the tokens that promise most, and keeps those that help.
    fn swap(&mut self, point: &mut Point, gradient: &Gradient) -> Result<(), Ended> {
        let mut offers = self.ranker.offers(self.falsifier, &point.candidate, &point.trace, gradient).ok_or(None)?;
        for _ in 0..(offers.elements() / 2).clamp(FEWEST_TRIES, MOST_TRIES) {
            let drawn = self.ranker.draw(&mut offers);
            if drawn.is_empty() {
                break;
            }
            let helped = self.try_instead(point, swapped(self.falsifier.space, &point.candidate, &drawn))?;
            self.ranker.learn(&mut offers, &drawn, helped);
        }
        Ok(())
    }

    /// Moves to the candidate if it is nearer.
    fn try_instead(&mut self, point: &mut Point, candidate: Option<Candidate>) -> Result<bool, Ended> {
        let new = self.measure(candidate.filter(|candidate| *candidate != point.candidate))?;
        let nearer = new.filter(|new| new.reading.gap() < point.reading.gap());
        Ok(nearer.map(|nearer| *point = nearer).is_some())
    }

    fn measure(&mut self, candidate: Option<Candidate>) -> Result<Option<Point>, Ended> {
        let (Some(candidate), falsifier) = (candidate, &mut *self.falsifier) else { return Ok(None) };
        if let Some(smooth) = self.smooth {
            let Some((trace, reading)) = smooth.read(falsifier, &candidate).ok_or(None)? else { return Ok(None) };
            return match (reading.gap() <= 0.0).then(|| falsifier.confirm(&candidate)).flatten() {
                Some(found) => Err(Some(Box::new(found))),
                None => Ok(Some(Point { candidate, trace, reading })),
            };
        }
        let settings = Settings { steps: self.longest_run, ..falsifier.settings() };
        let mut run = falsifier.run(&candidate, &falsifier.selection(true), &settings).ok_or(None)?;
        if let Some(found) = falsifier.failure_in(&candidate, &run).and_then(|_| falsifier.confirm(&candidate)) {
            return Err(Some(Box::new(found)));
        }
        // Past another node's overflow, this one can no longer be the one that makes it.
        let is_non_finite = |trace: &Trace| {
            let operands = falsifier.visit_in(trace).into_iter().flat_map(|visit| visit.inputs.iter().flatten());
            falsifier.obligation.rule == Rule::NonFinite
                && operands
                    .into_iter()
                    .any(|id| trace.varies(*id) && floats(trace.array(*id)).iter().any(|value| value.is_nan()))
        };
        let Some(mut trace) = run.trace.take().filter(|trace| run.stopped.is_none() && !is_non_finite(trace)) else {
            return Ok(None);
        };
        let results = falsifier.visit_in(&trace).into_iter().flat_map(|visit| visit.outputs.first());
        let seen = results.map(|id| largest_finite(trace.array(*id))).chain(falsifier.largest).reduce(f64::max);
        falsifier.largest = seen;
        let reading = goals(falsifier, &trace).get(self.goal).and_then(|goal| goal.read(falsifier, &mut trace));
        Ok(reading.map(|reading| Point { candidate, trace, reading }))
    }
}
