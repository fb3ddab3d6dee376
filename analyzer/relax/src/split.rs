//! Examines one box: proves it safe, or cuts it down and halves it.

use std::sync::Arc;

use crate::bounds::{Losses, Objective, Relaxation};
use crate::linear::{Linear, mixture};
use crate::network::Network;
use crate::{Ends, Query, attack};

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

pub enum Outcome {
    Safe,
    /// With the best point that was tried, and its margin.
    Halves([Part; 2], (f64, Vec<f64>)),
    /// Splitting cannot help: rounding or overflow is in the way.
    Stuck((f64, Vec<f64>)),
}

impl Part {
    pub fn whole(network: &Network, query: &Query) -> Self {
        let known = vec![(f64::NEG_INFINITY, f64::INFINITY); network.neurons()].into();
        Self { region: query.region.to_vec(), known, open: (0..query.forbidden.len()).collect(), thorough: true }
    }

    /// Also gives the steps that it took.
    #[inline(always)]
    pub fn examine(&self, network: &Network, query: &Query) -> (Outcome, u64) {
        let Some(mut relaxation) = Relaxation::new(network, &self.region, &self.known, self.thorough) else {
            return (Outcome::Stuck((f64::INFINITY, attack::centre(&self.region))), network.weights() as u64);
        };
        let mut losses = Losses { relaxation: vec![0.0; self.region.len()], rounding: 0.0 };
        let survivors = self.survivors(&mut relaxation, query, &mut losses);
        let least = |survivor: &Survivor| survivor.bound.least(&survivor.region);
        let Some(worst) = survivors.iter().min_by(|a, b| least(a).total_cmp(&least(b))) else {
            return (Outcome::Safe, relaxation.steps);
        };
        let mut region = worst.region.clone();
        for survivor in &survivors {
            region.iter_mut().zip(&survivor.region).for_each(|(a, b)| *a = (a.0.min(b.0), a.1.max(b.1)));
        }
        let (centre, corner) = (attack::centre(&worst.region), worst.bound.corner(&worst.region));
        let at_centre = attack::margin(query, &network.run(&centre)).0;
        let at_corner = attack::margin(query, &network.run(&corner)).0;
        let best = if at_corner < at_centre { (at_corner, corner) } else { (at_centre, centre) };

        let score = |axis: usize| {
            let (width, before) = (region[axis].1 - region[axis].0, self.region[axis].1 - self.region[axis].0);
            losses.relaxation[axis] * (width / before) + SLOPE_WEIGHT * worst.bound.slopes[axis].abs() * width
        };
        let middles = attack::centre(&region);
        let axes =
            (0..region.len()).filter(|axis| region[*axis].0 < middles[*axis] && middles[*axis] < region[*axis].1);
        let axis = axes.max_by(|a, b| score(*a).total_cmp(&score(*b)));
        let Some(axis) = axis.filter(|axis| !self.thorough || score(*axis) > LEAST_GAIN * losses.rounding) else {
            return (Outcome::Stuck(best), relaxation.steps);
        };
        let thorough = losses.rounding > -NOTABLE_ROUNDING * least(worst);
        let open = survivors.iter().map(|survivor| survivor.position).collect();
        let mut lower = Self { region, known: relaxation.ends.into(), open, thorough };
        let mut upper = lower.clone();
        (lower.region[axis].1, upper.region[axis].0) = (middles[axis], middles[axis]);
        (Outcome::Halves([lower, upper], best), relaxation.steps)
    }

    /// Bounds each inequality alone, and then the best mixture of each conjunction that this leaves.
    #[inline(always)]
    fn survivors(&self, relaxation: &mut Relaxation, query: &Query, losses: &mut Losses) -> Vec<Survivor> {
        let inequalities = self.open.iter().flat_map(|position| &query.forbidden[*position]);
        let alone: Vec<Objective> = inequalities.map(|inequality| vec![(1.0, inequality)]).collect();
        let bounds = relaxation.bound(&alone, None);
        let (mut rest, mut left, mut mixtures) = (&bounds[..], Vec::new(), Vec::<Objective>::new());
        for &position in &self.open {
            let (conjunction, mut region) = (&query.forbidden[position], self.region.clone());
            let own;
            (own, rest) = rest.split_at(conjunction.len());
            if own.iter().chain(own).all(|bound| bound.clip(&mut region)) {
                mixtures.push(mixture(own, &region).into_iter().zip(conjunction).collect());
                left.push((position, region));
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
