//! Examines parts of a box in which some ReLUs have given signs: rules each out, or splits it on another ReLU.

use std::sync::Arc;

use tensorproof_ir::contract::Inequality;
use tensorproof_limits::Deadline;

use super::waiting::Rank;
use crate::bound::Relaxation;
use crate::bound::openings::{Dials, Openings, Shape};
use crate::bound::tune::{Goal, Schedule, Tuner};
use crate::lanes::{LANES, Lanes};
use crate::network::Weights;

/// For the whole box, for a part that starts from its parent's choices, and for one with nothing left to split.
const WHOLE: Schedule = Schedule { rounds: 40, strides: (0.4, 0.02) };
const PART: Schedule = Schedule { rounds: 6, strides: (0.3, 0.1) };
const LAST: Schedule = Schedule { rounds: 200, strides: (0.5, 0.002) };

/// The ReLUs that are tried for each split.
const CANDIDATES: usize = 3;

/// The scale of a split's multiple, over the slope that was on its ReLU.
const MULTIPLE_SCALE: f32 = 4.0;

/// A dial is stored in steps of its range's reciprocal.
const RESOLUTION: f32 = i8::MAX as f32;

/// How much a ReLU counts that is bounded by its lower line. That line is tuned, and so costs little.
const LOWER_WEIGHT: f32 = 0.01;

pub struct Tree<'a> {
    pub relaxation: &'a Relaxation<'a>,
    pub openings: &'a Openings,
    pub conjunctions: Vec<Vec<Inequality>>,
}

/// The runs in which some ReLUs have given signs, and one conjunction that is to be ruled out for them.
#[derive(Clone)]
pub struct Part {
    pub conjunction: usize,
    splits: Vec<Split>,
    /// The dials and weights that were best for its parent.
    inherited: Option<Arc<(Vec<i8>, Vec<f64>)>>,
}

#[derive(Clone, Copy)]
struct Split {
    place: u32,
    sign: f32,
    multiple: f32,
    scale: f32,
}

#[derive(Default)]
pub struct Examined {
    pub children: Vec<(Part, Rank)>,
    /// The conjunctions of the parts that can be neither ruled out nor split.
    pub dead_ends: Vec<usize>,
    /// Where the bounds of the open parts are least.
    pub corners: Vec<Vec<f64>>,
    /// If the parts are whole boxes: neurons, with what their looseness costs the bounds.
    pub costs: Vec<(usize, f64)>,
    pub steps: u64,
}

impl Part {
    pub fn whole(conjunction: usize) -> Self {
        Self { conjunction, splits: Vec::new(), inherited: None }
    }
}

impl Tree<'_> {
    /// One part for each lane, at most.
    pub fn examine(&self, parts: &[(Part, Rank)], deadline: &Deadline) -> Examined {
        let is_whole = parts[0].1.depth == 0;
        let (goals, dials) = self.load(parts);
        self.relaxation.with_tuner(goals, dials, |tuner| {
            let mut least = tuner.raise(if is_whole { WHOLE } else { PART }, deadline);
            let open = |least: &Lanes| (0..parts.len()).filter(|lane| least[*lane] <= 0.0).collect::<Vec<_>>();
            let mut candidates = self.candidates(tuner);
            if open(&least).iter().any(|lane| candidates[*lane].is_empty()) {
                least = tuner.raise(LAST, deadline);
                candidates = self.candidates(tuner);
            }
            let open = open(&least);
            let mut examined =
                Examined { costs: if is_whole { self.costs(tuner, &open) } else { Vec::new() }, ..Examined::default() };
            let corner = |lane: &usize| {
                let inputs = tuner.run.lanes.iter().zip(self.relaxation.region);
                inputs.map(|(input, (low, high))| input[*lane].clamp(*low, *high)).collect()
            };
            examined.corners = open.iter().take(if is_whole { LANES } else { 2 }).map(corner).collect();
            (0..LANES).filter(|lane| !open.contains(lane)).for_each(|lane| candidates[lane].clear());
            let choices = choose(tuner, &candidates);
            for lane in open {
                let (part, Rank { least: before, depth, .. }) = &parts[lane];
                let Some((place, bounds)) = choices[lane] else {
                    examined.dead_ends.push(part.conjunction);
                    continue;
                };
                let parent = self.store(tuner, part, lane);
                let scale = (MULTIPLE_SCALE * tuner.traces[place].slope[lane].abs()).clamp(f32::MIN_POSITIVE, f32::MAX);
                for (sign, bound) in SIGNS.into_iter().zip(bounds).filter(|(_, bound)| *bound <= 0.0) {
                    let (mut child, least) = (parent.clone(), bound.max(least[lane]).max(*before));
                    child.splits.push(Split { place: place as u32, sign, multiple: 0.0, scale });
                    examined.children.push((child, Rank { priority: least, least, depth: depth + 1 }));
                }
            }
            Examined { steps: tuner.steps, ..examined }
        })
    }

    fn load(&self, parts: &[(Part, Rank)]) -> (Vec<Goal<'_>>, Dials<'_>) {
        let (mut goals, mut dials) = (Vec::new(), Dials::new(self.openings));
        for (lane, (part, _)) in parts.iter().enumerate() {
            goals.push(Goal::new(&self.conjunctions[part.conjunction], 0.0));
            if let Some((values, weights)) = part.inherited.as_deref() {
                dials
                    .all
                    .iter_mut()
                    .zip(values)
                    .for_each(|(dial, value)| dial.value[lane] = f32::from(*value) / RESOLUTION);
                goals[lane].weights.clone_from(weights);
            }
            for Split { place, sign, multiple, scale } in &part.splits {
                let dial = &mut dials.all[*place as usize];
                (dial.sign[lane], dial.value[lane], dial.scale[lane]) = (*sign, *multiple, *scale);
            }
        }
        (goals, dials)
    }

    /// The part, with the choices that its lane has reached.
    fn store(&self, tuner: &Tuner, part: &Part, lane: usize) -> Part {
        let values = tuner.dials.all.iter().map(|dial| (dial.value[lane] * RESOLUTION).round() as i8).collect();
        let tuned = |split: &Split| Split { multiple: tuner.dials.all[split.place as usize].value[lane], ..*split };
        let inherited = Some(Arc::new((values, tuner.goals[lane].weights.clone())));
        Part { conjunction: part.conjunction, splits: part.splits.iter().map(tuned).collect(), inherited }
    }

    /// For each lane, the free ReLUs whose upper lines can lower the bound most.
    fn candidates(&self, tuner: &Tuner) -> [Vec<usize>; LANES] {
        let mut best = [[(0.0f32, 0); CANDIDATES]; LANES];
        for (place, opening) in
            self.openings.list.iter().enumerate().filter(|(_, opening)| matches!(opening.shape, Shape::Relu))
        {
            let (dial, trace) = (&tuner.dials.all[place], &tuner.traces[place]);
            let gap = self.relaxation.looseness(opening.neuron) as f32;
            for (lane, best) in best.iter_mut().enumerate().filter(|(lane, _)| dial.sign[*lane] == 0.0) {
                let mut entry = ((-trace.slope[lane]).max(LOWER_WEIGHT * trace.slope[lane]) * gap, place);
                if entry.0 > best[CANDIDATES - 1].0 {
                    best.iter_mut().for_each(|kept| {
                        if entry.0 > kept.0 {
                            std::mem::swap(kept, &mut entry)
                        }
                    });
                }
            }
        }
        best.map(|list| list.into_iter().filter(|(score, _)| *score > 0.0).map(|(_, place)| place).collect())
    }

    fn costs(&self, tuner: &Tuner, lanes: &[usize]) -> Vec<(usize, f64)> {
        let mut costs = Vec::new();
        for (opening, trace) in self.openings.list.iter().zip(&tuner.traces) {
            let pull: f32 = lanes.iter().map(|lane| trace.slope[*lane].abs()).sum();
            let (neuron, cost) = (opening.neuron, f64::from(pull) * self.relaxation.looseness(opening.neuron));
            match self.relaxation.lines.network.layer_of(neuron).map(|layer| (&layer.weights, layer.neurons.start)) {
                Some((Weights::Products(factors), first)) => {
                    costs.extend(factors[neuron - first].map(|factor| (factor, cost / 2.0)))
                }
                _ => costs.push((neuron, cost)),
            }
        }
        costs
    }
}

const SIGNS: [f32; 2] = [-1.0, 1.0];

/// For each lane, the candidate with the best child before any tuning, and the bounds of both its children.
/// This is filtered smart branching (De Palma et al., 2021).
fn choose(tuner: &mut Tuner, candidates: &[Vec<usize>; LANES]) -> [Option<(usize, [f64; 2])>; LANES] {
    let (mut chosen, mut merits) = ([None; LANES], Lanes::splat(f64::NEG_INFINITY));
    for rank in 0..candidates.iter().map(Vec::len).max().unwrap_or(0) {
        let tried = || (0..LANES).filter_map(|lane| Some((lane, *candidates[lane].get(rank)?)));
        let values: Vec<_> =
            tried().map(|(lane, place)| std::mem::take(&mut tuner.dials.all[place].value[lane])).collect();
        let bounds = SIGNS.map(|sign| {
            tried().for_each(|(lane, place)| tuner.dials.all[place].sign[lane] = sign);
            tuner.bound()
        });
        for ((lane, place), value) in tried().zip(values) {
            (tuner.dials.all[place].sign[lane], tuner.dials.all[place].value[lane]) = (0.0, value);
            let merit = bounds[0][lane].max(bounds[1][lane]);
            if rank == 0 || merit > merits[lane] {
                (chosen[lane], merits[lane]) = (Some((place, bounds.map(|bound| bound[lane]))), merit);
            }
        }
    }
    chosen
}
