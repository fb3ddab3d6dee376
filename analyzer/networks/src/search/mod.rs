//! Branch and bound, in rounds whose results do not depend on the number of threads.

mod attack;
mod boxes;
mod sharpen;
mod signs;
mod split;
mod tree;
mod waiting;

use std::borrow::Cow;

use rayon::prelude::*;
use tensorproof_ir::contract::Inequality;

use self::attack::{Attack, Attempt, Guess};
use crate::bound::Relaxation;
use crate::network::Network;
use crate::region::splittable;
use crate::{Ends, Limits, Query};

/// With more inputs that vary, ReLUs are split first.
const MOST_HALVED_INPUTS: usize = 12;

/// With more neurons, a bound costs so much that an attack goes before it, and that the first is not thorough.
const MOST_CHEAP_NEURONS: usize = 1 << 12;

/// The steps of one descent, where the inputs are few and where they are many.
const SHORT_DESCENT: usize = 12;
const LONG_DESCENT: usize = 60;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Verdict {
    Proved,
    Violated,
    /// On some inputs the model may overflow, or comes nearer to a forbidden output than its rounding error.
    TooClose,
    /// A limit was reached.
    Unfinished(Standing),
}

/// How far a search got.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Standing {
    /// The cases that it made.
    pub parts: usize,
    /// By how much the worst bound fails to rule a forbidden output out. It is infinite if there is no bound.
    pub shortfall: f64,
}

/// One query on one network. Its inequalities name neurons.
struct Search<'a> {
    network: &'a Network,
    query: Query<'a>,
    attack: Attack<'a>,
    /// The positions of the conjunctions that are not ruled out yet.
    open: Vec<usize>,
    limits: &'a mut Limits,
    confirm: &'a mut dyn FnMut(&[f64]) -> bool,
    /// The descents so far, and the steps of each.
    attempts: u64,
    descent: usize,
}

/// `confirm` runs the model itself near a point, and tells whether that breaks the property.
/// Nothing here is generic, so that the inner loops are compiled with this crate's optimisation.
pub fn decide(
    network: &Network,
    query: &Query,
    limits: &mut Limits,
    confirm: &mut dyn FnMut(&[f64]) -> bool,
) -> Verdict {
    if query.forbidden.is_empty() {
        return Verdict::Proved;
    }
    let mut forbidden = query.forbidden.to_vec();
    let terms = forbidden.iter_mut().flatten().flat_map(|inequality| &mut inequality.terms);
    terms.for_each(|(output, _)| *output = network.outputs[*output]);
    let query = Query { forbidden: &forbidden, ..*query };
    let is_wide = splittable(query.region).count() > MOST_HALVED_INPUTS;
    let (attack, open) = (Attack::new(network, &query), (0..forbidden.len()).collect());
    let descent = if is_wide { LONG_DESCENT } else { SHORT_DESCENT };
    let mut search = Search { network, query, attack, open, limits, confirm, attempts: 0, descent };
    if (is_wide || network.neurons() > MOST_CHEAP_NEURONS) && search.finds_witness(1, Vec::new(), SHORT_DESCENT) {
        return Verdict::Violated;
    }
    let by_signs = if is_wide { search.split_signs() } else { Verdict::TooClose };
    match by_signs {
        Verdict::Proved | Verdict::Violated => by_signs,
        Verdict::Unfinished(_) if search.limits.are_reached() => by_signs,
        _ => match (by_signs, search.split_boxes()) {
            (Verdict::Unfinished(first), Verdict::Unfinished(second)) => Verdict::Unfinished(Standing {
                parts: first.parts + second.parts,
                shortfall: first.shortfall.min(second.shortfall),
            }),
            (_, verdict) => verdict,
        },
    }
}

impl Search<'_> {
    /// Makes that many descents, of which the first starts from the given points.
    fn finds_witness(&mut self, count: usize, mut starts: Vec<Vec<f64>>, rounds: usize) -> bool {
        let count = if self.open.is_empty() { 0 } else { count };
        let seeds = self.attempts..self.attempts + count as u64;
        let attempt = |seed| Attempt { seed, starts: std::mem::take(&mut starts), targets: &self.open, rounds };
        let (attempts, attack, deadline) =
            (seeds.map(attempt).collect::<Vec<_>>(), &self.attack, &self.limits.deadline);
        let guesses: Vec<_> = attempts.into_par_iter().map(|attempt| attack.descend(attempt, deadline)).collect();
        self.attempts += count as u64;
        self.limits.spend(count as u64 * self.attack.steps(rounds));
        let best = guesses.into_iter().min_by(|a, b| a.margin.total_cmp(&b.margin));
        best.is_some_and(|Guess { margin, point }| margin <= 0.0 && (self.confirm)(&point))
    }
}

/// The conjunction as it is best bounded, unless the neurons' ends already rule it out.
fn restated<'a>(relaxation: &Relaxation, conjunction: &'a [Inequality]) -> Option<Vec<Cow<'a, Inequality>>> {
    let restated = |inequality| relaxation.behind_curves(inequality).map_or(Cow::Borrowed(inequality), Cow::Owned);
    let fails = conjunction.iter().any(|inequality| fails_by_ends(inequality, &relaxation.values));
    (!fails).then(|| conjunction.iter().map(restated).collect())
}

/// Whether the ends of its one neuron rule the inequality out. This is exact, so it shows that a ReLU is not negative.
fn fails_by_ends(inequality: &Inequality, values: &[Ends]) -> bool {
    let least = match inequality.terms[..] {
        [(neuron, 1.0)] => values[neuron].0,
        [(neuron, -1.0)] => -values[neuron].1,
        _ => return false,
    };
    least > -inequality.constant || inequality.strict && least == -inequality.constant
}
