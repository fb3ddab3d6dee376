//! Drives what goes into the first differing node to its extremes, one channel at a time. A new limit, or another
//! curve, may show only there.

use tensorproof_domains::size::Cond;
use tensorproof_interpreter::{Selection, Trace, floats};
use tensorproof_ir::Scalar;
use tensorproof_ir::graph::Model;

use super::difference::{Found, Search};
use super::sampler::{index_of, within};
use crate::graph::Analysis;
use crate::witness::space::Candidate;

/// The steps for trying each channel of one operand once.
const SURVEY_STEPS: u64 = 1_500_000_000;
const MOST_CHANNELS: usize = 512;
/// How many of the channels that went furthest are followed up, and in how many moves.
const FINALISTS: usize = 2;
const MOVES: i32 = 6;
/// How far an input without a range is taken.
const REACH: f64 = 100.0;

pub fn search(search: &Search, in_case: &Cond) -> Option<Found> {
    let start = search.ordinary(in_case)?;
    [1, 0].into_iter().find_map(|side| {
        let case = search.doubts.cases[side];
        let node = &case.plan.nodes[case.plan[search.doubts.apart[side]?].node?];
        let operands = case.model.graph.nodes[node.top].inputs.iter();
        operands.filter_map(|name| Climb::new(search, case, name)).find_map(|climb| climb.all_channels(&start))
    })
}

struct Climb<'a> {
    search: &'a Search<'a>,
    model: &'a Model,
    name: &'a str,
    selection: Selection,
    /// The longest axis of fixed size, if there is one.
    channels: Option<usize>,
}

/// An element of the operand, and whether it is to rise or to fall.
#[derive(Clone, Copy)]
struct Goal {
    offset: usize,
    sign: f64,
}

impl<'a> Climb<'a> {
    fn new(search: &'a Search<'a>, case: &'a Analysis, name: &'a str) -> Option<Self> {
        let tensor = &case.plan[*case.plan.names.get(name)?].tensor;
        (tensor.dtype.is_float() && !case.values.is_fixed(tensor.id)).then_some(())?;
        let producer = case.producer(name).map(|node| case.plan.nodes[node].top);
        let selection = Selection {
            nodes: Some(producer.into_iter().collect()),
            keep: vec![name.to_owned()],
            record: true,
            ..Selection::default()
        };
        let fixed = (0..tensor.rank()).filter_map(|axis| Some((axis, tensor.shape[axis].as_usize()?)));
        // Images have their channels first, whatever their size.
        let channels = fixed.max_by_key(|(axis, size)| (tensor.rank() > 3 && *axis == 1, *size)).map(|(axis, _)| axis);
        Some(Self { search, model: case.model, name, selection, channels })
    }

    fn all_channels(&self, start: &Candidate) -> Option<Found> {
        let (trace, _) = self.run(start, None)?;
        let shape = trace.array(trace.names[self.name]).shape().to_vec();
        let (count, stop_at) = (
            self.channels.map_or(1, |axis| shape[axis]),
            self.search.sampler.settings().steps.saturating_sub(SURVEY_STEPS),
        );
        // In the middle, no padding takes a share of a window.
        let middle = |channel: usize| {
            let at = |axis: usize| if Some(axis) == self.channels { channel } else { shape[axis] / 2 };
            (0..shape.len()).fold(0, |offset, axis| offset * shape[axis] + at(axis))
        };
        let goals = (0..count.min(MOST_CHANNELS))
            .flat_map(|channel| [1.0, -1.0].map(|sign| Goal { offset: middle(channel), sign }));
        let goals = goals.take_while(|_| !shape.contains(&0) && self.search.sampler.settings().steps > stop_at);
        let mut reached: Vec<_> = goals
            .filter_map(|goal| Some((self.run(&self.moved(start, &trace, goal, 1.0)?, Some(goal))?.1, goal)))
            .collect();
        reached.sort_by(|a, b| b.0.total_cmp(&a.0));
        let finalists = [1.0, -1.0]
            .into_iter()
            .flat_map(|sign| reached.iter().filter(move |(_, goal)| goal.sign == sign).take(FINALISTS));
        finalists.into_iter().find_map(|(_, goal)| {
            let direction = if goal.sign > 0.0 { "up" } else { "down" };
            let how = format!("values that drive `{}`{:?} {direction}", self.name, index_of(goal.offset, &shape));
            self.search.confirm(&self.follow(start, *goal)?, &how)
        })
    }

    /// The best input on a path of ever shorter moves.
    fn follow(&self, start: &Candidate, goal: Goal) -> Option<Candidate> {
        let (mut trace, mut value) = self.run(start, Some(goal))?;
        let mut best = start.clone();
        for halvings in 0..MOVES {
            let Some(next) = self.moved(&best, &trace, goal, 0.5f64.powi(halvings)) else { break };
            if let Some(further) = self.run(&next, Some(goal)).filter(|(_, further)| *further > value) {
                (best, (trace, value)) = (next, further);
            }
        }
        Some(best)
    }

    /// The trace up to the operand, and how far that has got toward the goal.
    fn run(&self, candidate: &Candidate, goal: Option<Goal>) -> Option<(Trace, f64)> {
        let trace = self.search.sampler.run(self.model, candidate, &self.selection, false)?.trace?;
        let array = trace.array(*trace.names.get(self.name)?);
        let value = goal.map_or(Some(0.0), |goal| {
            (goal.offset < array.len()).then(|| goal.sign * array.get(goal.offset).to_f64())
        })?;
        Some((trace, value))
    }

    /// Each float goes this share of its range along the sign of the gradient, and each index to its best row.
    fn moved(&self, from: &Candidate, trace: &Trace, goal: Goal, share: f64) -> Option<Candidate> {
        let (sampler, id) = (&self.search.sampler, trace.names[self.name]);
        let mut weights = vec![0.0; trace.array(id).len()];
        *weights.get_mut(goal.offset)? = goal.sign;
        let gradient = trace.gradient(id, weights, &sampler.settings()).ok()?;
        sampler.spend(gradient.steps);
        sampler.space.inputs.iter().enumerate().try_fold(from.clone(), |candidate, (position, input)| {
            let old = floats(&from.arrays[position]);
            match (gradient.swaps.get(&input.name), gradient.slopes.get(&input.name)) {
                (Some(swaps), _) => sampler.space.changed(&candidate, position, |offset, _| {
                    let scores = &swaps.scores[offset * swaps.choices..][..swaps.choices];
                    let best = (0..scores.len()).max_by(|a, b| scores[*a].total_cmp(&scores[*b]));
                    Scalar::Float(best.filter(|best| scores[*best] > 0.0).map_or(old[offset], |best| best as f64))
                }),
                (None, Some(slopes)) if input.dtype.is_float() => {
                    sampler.space.changed(&candidate, position, |offset, ends| {
                        let ends = within(input, ends, REACH);
                        let direction = f64::from(slopes[offset] > 0.0) - f64::from(slopes[offset] < 0.0);
                        ends.clamp(Scalar::Float(old[offset] + direction * share * (ends.1.to_f64() - ends.0.to_f64())))
                    })
                }
                _ => Some(candidate),
            }
        })
    }
}
