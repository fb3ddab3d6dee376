//! Examines one box: proves it safe, or cuts it down and halves it.

use std::sync::Arc;

use tensorproof_domains::linear::bound::{Linear, mixture};
use tensorproof_domains::linear::ends::{Ends, join};

use super::restated;
use crate::bound::{Care, Losses, Objective, Relaxation, is_finite_at};
use crate::network::Network;
use crate::region::{blamed_axis, centre, halves, splittable};
use crate::{Limits, Query};

/// How much the bound's own slope counts, beside the loose ReLUs, in the choice of the input to halve.
const SLOPE_WEIGHT: f64 = 0.05;

/// The share of a bound's shortfall from which rounding errors are worth tightening.
const NOTABLE_ROUNDING: f64 = 0.1;

/// A split that promises less than this share of the rounding error is not made.
const LEAST_GAIN: f64 = 1e-4;

/// A box in which a forbidden output has not been ruled out.
#[derive(Clone)]
pub struct Part {
    region: Vec<Ends>,
    /// The neurons' ends on a box around this one.
    known: Arc<[Ends]>,
    /// The positions of the forbidden conjunctions that remain.
    open: Vec<usize>,
    /// Whether rounding weighed on the box around this one.
    thorough: bool,
}

/// What is left of a box that is not safe.
pub struct Outcome {
    /// `None` if splitting cannot help: rounding or overflow is in the way.
    pub halves: Option<[Part; 2]>,
    pub least: f64,
    /// Where to look for a counterexample.
    pub points: [Vec<f64>; 2],
}

impl Part {
    pub fn whole(query: &Query, open: Vec<usize>, thorough: bool) -> Self {
        let known = Arc::new([]);
        Self { region: query.region.to_vec(), known, open, thorough }
    }

    /// `None` if it is safe. Also gives the steps that it took.
    pub fn examine(&self, network: &Network, query: &Query, limits: &Limits) -> (Option<Outcome>, u64) {
        let care = Care { thorough: self.thorough, shares: true };
        let mut relaxation = Relaxation::new(network, &self.region, &self.known, care, limits);
        if !relaxation.is_complete() {
            return (Some(self.without_bounds(&relaxation, query)), relaxation.steps);
        }
        let mut losses = Losses { relaxation: vec![0.0; self.region.len()], rounding: 0.0 };
        let survivors = self.survivors(&mut relaxation, query, &mut losses);
        let least = |survivor: &Survivor| survivor.bound.least(&survivor.region);
        let Some(worst) = survivors.iter().min_by(|a, b| least(a).total_cmp(&least(b))) else {
            return (None, relaxation.steps);
        };
        let mut region = worst.region.clone();
        for survivor in &survivors {
            region.iter_mut().zip(&survivor.region).for_each(|(a, b)| *a = join(*a, *b));
        }
        let points = [centre(&worst.region), worst.bound.corner(&worst.region)];
        let outcome = Outcome { halves: None, least: least(worst), points };

        let score = |axis: usize| {
            let (width, before) = (region[axis].1 - region[axis].0, self.region[axis].1 - self.region[axis].0);
            losses.relaxation[axis] * (width / before) + SLOPE_WEIGHT * worst.bound.slopes[axis].abs() * width
        };
        let axis = splittable(&region).max_by(|a, b| score(*a).total_cmp(&score(*b)));
        let Some(axis) = axis.filter(|axis| !self.thorough || score(*axis) > LEAST_GAIN * losses.rounding) else {
            return (Some(outcome), relaxation.steps);
        };
        let thorough = losses.rounding > -NOTABLE_ROUNDING * least(worst);
        let open: Vec<_> = survivors.iter().map(|survivor| survivor.position).collect();
        let known: Arc<[Ends]> = relaxation.sums[..].into();
        let half = |region| Self { region, known: known.clone(), open: open.clone(), thorough };
        (Some(Outcome { halves: Some(halves(&region, axis).map(half)), ..outcome }), relaxation.steps)
    }

    /// Some neuron may not be finite. Smaller boxes may show that it is.
    fn without_bounds(&self, relaxation: &Relaxation, query: &Query) -> Outcome {
        let (network, centre) = (relaxation.lines.network, centre(&self.region));
        let axis = blamed_axis(&self.region, query.region, &relaxation.blame());
        let axis = axis.filter(|_| is_finite_at(network, &centre));
        let half = |region| Self { region, thorough: true, ..self.clone() };
        let halves = axis.map(|axis| halves(&self.region, axis).map(half));
        Outcome { halves, least: f64::NEG_INFINITY, points: [self.region.iter().map(|ends| ends.0).collect(), centre] }
    }

    /// Bounds each inequality alone, and then the best mixture of each conjunction that this leaves.
    fn survivors(&self, relaxation: &mut Relaxation, query: &Query, losses: &mut Losses) -> Vec<Survivor> {
        let open = self
            .open
            .iter()
            .filter_map(|position| Some((*position, restated(relaxation, &query.forbidden[*position])?)));
        let open: Vec<_> = open.collect();
        let alone: Vec<Objective> =
            open.iter().flat_map(|(_, conjunction)| conjunction).map(|member| vec![(1.0, &**member)]).collect();
        let bounds = relaxation.bound(&alone, None);
        let (mut rest, mut left, mut mixtures) = (&bounds[..], Vec::new(), Vec::<Objective>::new());
        for (position, conjunction) in &open {
            let mut region = self.region.clone();
            let members;
            (members, rest) = rest.split_at(conjunction.len());
            if members.iter().chain(members).all(|bound| bound.clip(&mut region)) {
                mixtures.push(
                    mixture(members, &region).into_iter().zip(conjunction.iter().map(|member| &**member)).collect(),
                );
                left.push((*position, region));
            }
        }
        let mixed = left.into_iter().zip(relaxation.bound(&mixtures, Some(losses)));
        let survivor = |((position, mut region), bound): ((usize, Vec<Ends>), Linear)| {
            bound.clip(&mut region).then_some(Survivor { position, region, bound })
        };
        mixed.filter_map(survivor).collect()
    }
}

/// A forbidden conjunction that may be met, but only inside this box.
struct Survivor {
    position: usize,
    region: Vec<Ends>,
    bound: Linear,
}
