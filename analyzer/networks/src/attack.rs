//! Guesses at inputs that give a forbidden output.

use tensorproof_ir::Deadline;
use tensorproof_ir::contract::Inequality;

use crate::network::{Network, Run};
use crate::region::{centre, samples};
use crate::{Ends, Query};

const SAMPLES: usize = 48;
pub const DESCENT_STEPS: usize = 24;

/// The runs of the network in one attempt.
pub const RUNS: usize = SAMPLES + 2 * DESCENT_STEPS;

/// Descends from the best of some random points. Gives the margin that it reached, and where.
pub fn attempt(network: &Network, query: &Query, seed: u64, deadline: &Deadline) -> (f64, Vec<f64>) {
    let mut best = (f64::INFINITY, centre(query.region));
    for point in samples(query.region, seed).take(SAMPLES).take_while(|_| !deadline.has_passed()) {
        let own = margin(query, &network.run(&point)).0;
        if own < best.0 {
            best = (own, point);
        }
    }
    descend(network, query, best.1, deadline)
}

/// Steps against the gradient's sign, by less whenever that does not lower the margin.
pub fn descend(network: &Network, query: &Query, mut point: Vec<f64>, deadline: &Deadline) -> (f64, Vec<f64>) {
    let (mut run, mut stride) = (network.run(&point), 0.125);
    for _ in (0..DESCENT_STEPS).take_while(|_| !deadline.has_passed()) {
        let (own, Some(inequality)) = margin(query, &run) else { break };
        let slopes = network.gradient(&run, &inequality.terms);
        let step = |((value, slope), &(low, high)): ((&f64, &f64), &Ends)| {
            (value - slope.signum() * (stride * high - stride * low)).max(low).min(high)
        };
        let next: Vec<_> = point.iter().zip(&slopes).zip(query.region).map(step).collect();
        let reached = network.run(&next);
        if margin(query, &reached).0 < own {
            (point, run) = (next, reached);
        } else {
            stride *= 0.5;
        }
    }
    (margin(query, &run).0, point)
}

/// How far a run is from a forbidden output, and the inequality that decides it. Not positive where it is one.
pub fn margin<'a>(query: &Query<'a>, run: &Run) -> (f64, Option<&'a Inequality>) {
    let excess = |inequality: &'a Inequality| {
        let sum: f64 = inequality.terms.iter().map(|(neuron, factor)| factor * run.values[*neuron]).sum();
        let excess = sum + inequality.constant;
        let excess = if inequality.strict && excess == 0.0 { f64::MIN_POSITIVE } else { excess };
        (if excess.is_nan() { f64::INFINITY } else { excess }, Some(inequality))
    };
    let furthest = |conjunction: &'a Vec<Inequality>| {
        conjunction.iter().map(excess).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::NEG_INFINITY, None))
    };
    query.forbidden.iter().map(furthest).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::INFINITY, None))
}
