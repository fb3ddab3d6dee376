//! The ranges and rounding errors of a network's outputs, sharpened by halving the boxes that spoil them most.

use std::ops::Range;

use rayon::prelude::*;
use tensorproof_domains::linear::ends::{Ends, UNBOUNDED, join, meet};

use crate::bound::drift::Drift;
use crate::bound::{Care, Relaxation, is_finite_at};
use crate::lanes::LANES;
use crate::network::Network;
use crate::network::run::Runs;
use crate::region::{blamed_axis, centre, halves, samples};
use crate::{BOX_STEPS, Limits};

/// A round halves one in so many of the boxes.
const ROUND_SHARE: usize = 8;

/// The most pairs of ends in all boxes together.
const MOST_ENDS: usize = 1 << 22;

/// The first number of boxes at which progress is judged. The next is four times as large.
const FIRST_REVIEW: usize = 16;

/// The search ends if four times the boxes leave more than this share of the badness: with and without a promise.
const STALLED_PROMISE: f64 = 0.99;
const STALLED: f64 = 0.8;

/// Ends are good enough that lie no further than this share of its width outside what some runs reach.
const NEGLIGIBLE_EXCESS: f64 = 0.02;

/// What the splitting is to improve.
pub enum Aim<'a> {
    /// That every neuron is finite, and then the ends of these outputs.
    Ranges(&'a [Range<usize>]),
    /// The errors of these outputs, until each is within its promise if there is one.
    Errors(&'a [(Range<usize>, Option<f64>)]),
}

/// What holds for each output on the whole region. Where it may not be finite, its ends and error are infinite.
#[derive(Clone)]
pub struct Enclosure {
    pub ends: Vec<Ends>,
    /// The distance between the computed and the real value. Empty unless errors were the aim.
    pub errors: Vec<f64>,
}

pub fn enclose(network: &Network, region: &[Ends], aim: &Aim, limits: &mut Limits) -> Enclosure {
    // These points show what the outputs reach, and whether the network can be finite at all.
    let points: Vec<_> = samples(region, 0).take(LANES).collect();
    let runs = Runs::at(network, &points).values;
    let hull =
        |output: &usize| runs[*output].0.iter().fold((f64::MAX, f64::MIN), |ends, value| join(ends, (*value, *value)));
    let reached = network.outputs.iter().map(hull).collect();
    drop(runs);
    let survey = Survey { network, region, aim, reached };
    let whole = survey.examine(region.to_vec(), None, limits);
    limits.spend(whole.steps);
    let is_hopeless = !whole.badness.is_finite() && !points.iter().all(|point| is_finite_at(network, point));
    let is_promised = matches!(aim, Aim::Errors(goals) if goals.iter().any(|(_, most)| most.is_some()));
    let enough = if let Aim::Ranges(_) = aim { NEGLIGIBLE_EXCESS } else { f64::from(is_promised) };
    let (mut review, mut reviewed, mut cells) = (FIRST_REVIEW, whole.badness, vec![whole]);
    while !is_hopeless && cells.len() * (network.neurons() + network.outputs.len()) < MOST_ENDS {
        cells.sort_by(|a, b| a.badness.total_cmp(&b.badness));
        let worst = &cells[cells.len() - 1];
        if worst.axis.is_none() || worst.badness <= enough {
            break;
        }
        if cells.len() >= review {
            if worst.badness > reviewed * if is_promised { STALLED_PROMISE } else { STALLED } {
                break;
            }
            (review, reviewed) = (4 * review, worst.badness);
        }
        let affordable = usize::try_from(limits.steps / (2 * worst.steps)).unwrap_or(usize::MAX);
        if affordable == 0 || limits.are_reached() {
            break;
        }
        let chosen = cells.iter().rev().take_while(|cell| cell.axis.is_some());
        let chosen = chosen.take(cells.len().div_ceil(ROUND_SHARE).min(affordable)).count();
        let parents = cells.split_off(cells.len() - chosen);
        let halves: Vec<_> =
            parents.iter().flat_map(|parent| parent.halves().map(move |half| (half, parent))).collect();
        let halves: Vec<_> =
            halves.into_par_iter().map(|(half, parent)| survey.examine(half, Some(parent), limits)).collect();
        limits.spend(halves.iter().map(|half| half.steps).sum());
        cells.extend(halves);
    }
    let mut whole = cells[0].enclosure.clone();
    for Enclosure { ends, errors } in cells.iter().map(|cell| &cell.enclosure) {
        whole.ends.iter_mut().zip(ends).for_each(|(all, part)| *all = join(*all, *part));
        whole.errors.iter_mut().zip(errors).for_each(|(all, part)| *all = all.max(*part));
    }
    whole
}

struct Survey<'a> {
    network: &'a Network,
    region: &'a [Ends],
    aim: &'a Aim<'a>,
    /// The ends of each output over some runs.
    reached: Vec<Ends>,
}

/// One box of inputs.
struct Cell {
    region: Vec<Ends>,
    sums: Vec<Ends>,
    enclosure: Enclosure,
    /// How far it is from the aim. With promises, 1 is the edge of keeping them.
    badness: f64,
    /// The input along which it is best halved, if that can help.
    axis: Option<usize>,
    steps: u64,
}

impl Cell {
    fn halves(&self) -> impl Iterator<Item = Vec<Ends>> {
        self.axis.into_iter().flat_map(|axis| halves(&self.region, axis))
    }
}

impl Survey<'_> {
    fn examine(&self, region: Vec<Ends>, parent: Option<&Cell>, limits: &Limits) -> Cell {
        let (outputs, known) = (&self.network.outputs, parent.map_or(&[][..], |parent| &parent.sums));
        let relaxation = Relaxation::new(self.network, &region, known, Care { thorough: true, shares: true }, limits);
        let is_complete = relaxation.is_complete();
        let ends = outputs.iter().map(|output| relaxation.values.get(*output).copied().unwrap_or(UNBOUNDED)).collect();
        let mut enclosure = Enclosure { ends, errors: Vec::new() };
        let (relaxation, badness, blame) = match self.aim {
            Aim::Ranges(goals) => {
                let excess = |output: usize| {
                    let ((low, high), (least, most)) = (enclosure.ends[output], self.reached[output]);
                    (least - low).max(high - most).max(0.0) / (most - least + f64::MIN_POSITIVE)
                };
                let (badness, blame) =
                    (goals.iter().cloned().flatten().map(excess).fold(0.0, f64::max), relaxation.blame());
                (relaxation, badness, blame)
            }
            Aim::Errors(goals) => {
                let drift = Drift::new(relaxation, limits);
                enclosure
                    .errors
                    .extend(outputs.iter().map(|output| drift.errors.get(*output).unwrap_or(&f64::INFINITY)));
                let weighed =
                    goals.iter().flat_map(|(outputs, most)| outputs.clone().map(move |output| (output, most)));
                let weighed = weighed.map(|(output, most)| (enclosure.errors[output] / most.unwrap_or(1.0), output));
                let (badness, blame) = match weighed.max_by(|a, b| a.0.total_cmp(&b.0)) {
                    Some((badness, output)) if is_complete => (badness, drift.blame(outputs[output])),
                    _ => (0.0, drift.relaxation.blame()),
                };
                (drift.relaxation, badness, blame)
            }
        };
        if let Some(Cell { enclosure: outer, .. }) = parent {
            enclosure.ends.iter_mut().zip(&outer.ends).for_each(|(inner, outer)| *inner = meet(*inner, *outer));
            enclosure.errors.iter_mut().zip(&outer.errors).for_each(|(inner, outer)| *inner = inner.min(*outer));
        }
        let can_help = is_complete || is_finite_at(self.network, &centre(&region));
        let axis = blamed_axis(&region, self.region, &blame).filter(|_| can_help);
        let (sums, steps) = (relaxation.sums, relaxation.steps + BOX_STEPS);
        Cell { region, sums, enclosure, badness: if is_complete { badness } else { f64::INFINITY }, axis, steps }
    }
}
