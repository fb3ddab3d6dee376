//! Finds an input inside the contract that breaks an open obligation.
//!
//! Everything here guesses but [`Falsifier::confirm`] and [`drift`], which execute a candidate and decide whether it is a witness.
//! Budgets count steps of execution, so the same model always gives the same witnesses.

mod ascent;
mod describe;
mod drift;
mod falsifier;
mod goal;
mod ordinary;
pub mod pattern;
mod probe;
mod robust;
mod shrink;
mod sizes;
mod smooth;
pub mod space;
mod tokens;

use rustc_hash::FxHashMap;
use tensorproof_interpreter::{Settings, Weights};
use tensorproof_ir::Rule;
use tensorproof_ir::report::Witness;

use self::falsifier::{Confirmed, Falsifier};
pub use self::ordinary::ordinary_inputs;
use self::pattern::Key;
use self::probe::Survey;
pub use self::robust::doubt_of_range;
use self::space::Space;
use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::restrictions::draws;

// The steps of each phase, for all obligations together.
const REPLAY_STEPS: u64 = 16_000_000_000;
const GLANCE_STEPS: u64 = 500_000_000;
const PROBE_STEPS: u64 = 300_000_000;
const ASCENT_STEPS: u64 = 2_000_000_000;
const PERSIST_STEPS: u64 = 14_000_000_000;
const SHRINK_STEPS: u64 = 300_000_000;
/// Once gradients have been followed in vain for this long under one rule, they are kept for 16-bit tensors,
/// whose limits are within reach.
const FRUITLESS_STEPS: u64 = 200_000_000;
const MOST_SHARES: u64 = 8;

/// The memory of one run.
const MEMORY: usize = 2 << 30;

pub enum Outcome {
    Found {
        witness: Witness,
        /// What went wrong in the run, with its concrete values.
        message: String,
    },
    NotFound {
        /// The largest magnitude that the search saw in the tensor at fault.
        largest: Option<f64>,
    },
}

/// Shares runs and budgets among the obligations of one analysis.
pub struct Searcher<'a> {
    analysis: &'a Analysis<'a>,
    space: Option<Space<'a>>,
    settings: Settings,
    survey: Survey,
    /// The positions in the plan of the nodes that have a `non-finite` witness.
    overflowing: Vec<usize>,
    keys: Vec<Key>,
    pools: Pools,
    fruitless: FxHashMap<Rule, u64>,
}

struct Pools {
    replay: Pool,
    glance: Pool,
    probe: Pool,
    ascent: Pool,
    persist: Pool,
    shrink: Pool,
}

/// Steps that are left. Each obligation may take a share, so that later ones get some too.
struct Pool(u64);

impl Pool {
    fn lend<T>(&mut self, falsifier: &mut Falsifier, share: f64, work: impl FnOnce(&mut Falsifier) -> T) -> T {
        let lent = (self.0 as f64 * share) as u64;
        falsifier.steps = lent;
        let result = work(falsifier);
        self.0 -= lent - falsifier.steps.min(lent);
        result
    }
}

impl<'a> Searcher<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let (deadline, weights) = (analysis.options.deadline.clone(), Weights::of(analysis.model).into());
        Self {
            analysis,
            space: Space::new(analysis),
            settings: Settings { memory: MEMORY, deadline, weights, ..Settings::under(analysis.contract) },
            survey: Survey::new(analysis),
            overflowing: Vec::new(),
            keys: Vec::new(),
            pools: Pools {
                replay: Pool(REPLAY_STEPS),
                glance: Pool(GLANCE_STEPS),
                probe: Pool(PROBE_STEPS),
                ascent: Pool(ASCENT_STEPS),
                persist: Pool(PERSIST_STEPS),
                shrink: Pool(SHRINK_STEPS),
            },
            fruitless: FxHashMap::default(),
        }
    }

    /// Leaves the other cases of the contract their part of the budgets for guessing.
    pub fn among(mut self, cases: usize) -> Self {
        let Pools { glance, probe, ascent, persist, .. } = &mut self.pools;
        [glance, probe, ascent, persist].into_iter().for_each(|pool| pool.0 /= (cases as u64).clamp(1, MOST_SHARES));
        self
    }

    pub fn search(&mut self, obligation: &Obligation) -> Outcome {
        let Self { analysis, space, settings, survey, overflowing, keys, pools, fruitless } = self;
        let (rule, plan) = (obligation.rule, &analysis.plan);
        let space = space
            .as_ref()
            .filter(|_| rule.is_of_magnitude() || rule.stops_a_run() || matches!(rule, Rule::Alias | Rule::Rounding));
        let Some(falsifier) = &mut space.and_then(|space| Falsifier::new(analysis, space, settings, obligation)) else {
            return Outcome::NotFound { largest: None };
        };
        if rule == Rule::NonFinite && !overflowing.is_empty() {
            let cone = analysis.cone(obligation);
            let others =
                overflowing.iter().filter(|node| Some(**node) != obligation.node).map(|node| &plan.nodes[*node]);
            falsifier.known = others.filter(|node| node.outputs.iter().any(|output| cone[output.0])).collect();
        }
        if rule == Rule::Rounding {
            let found = pools.ascent.lend(falsifier, 0.5, drift::search);
            return found.map_or(Outcome::NotFound { largest: None }, |found| Outcome::of(falsifier, found));
        }
        let is_narrow =
            obligation.tensor.is_some_and(|id| plan[id].tensor.dtype.bits() <= 16 && plan[id].tensor.dtype.is_float());
        // No gradient leads to an infinite operand, and where a witness for one is known, this node is no news.
        let is_follower = rule == Rule::NonFinite
            && obligation
                .node
                .is_some_and(|node| analysis.values.fails_only_on_infinities(plan, node, &obligation.facts));
        if is_follower && !falsifier.known.is_empty() {
            return Outcome::NotFound { largest: None };
        }
        falsifier.key = pools.glance.lend(falsifier, 0.2, |falsifier| probe::find_key(falsifier, keys));
        keys.extend(falsifier.key.filter(|key| !keys.contains(key)));
        // An overflow of a wide type that no pattern shows is seldom within reach.
        let share = if rule == Rule::NonFinite && !is_narrow { 0.2 } else { 0.7 };
        // A witness must fail under several draws, and a gradient is that of one.
        let follows_noise = || {
            let cone = analysis.cone(obligation);
            draws(analysis).any(|step| cone[step.tensor.id.0])
        };
        let wasted = fruitless.entry(rule).or_default();
        let found = (pools.replay.lend(falsifier, 0.5, probe::replay))
            .or_else(|| pools.glance.lend(falsifier, 0.8, |falsifier| survey.glance(falsifier)))
            .or_else(|| pools.probe.lend(falsifier, 0.4, |falsifier| survey.probe(falsifier)))
            .or_else(|| {
                (!is_follower && (is_narrow || *wasted < FRUITLESS_STEPS && !follows_noise()))
                    .then(|| pools.climb(falsifier, share, wasted))?
            });
        let Some(found) = found else {
            return Outcome::NotFound { largest: falsifier.largest.filter(|_| rule.is_of_magnitude()) };
        };
        let found = pools.shrink.lend(falsifier, 0.3, |falsifier| shrink::shrink(falsifier, found));
        overflowing.extend(obligation.node.filter(|_| rule == Rule::NonFinite && !analysis.is_waived(obligation)));
        Outcome::of(falsifier, found)
    }
}

impl Outcome {
    fn of(falsifier: &Falsifier, found: Confirmed) -> Self {
        let (description, inputs) = (describe::describe(falsifier, &found), falsifier.space.named(&found.candidate));
        Outcome::Found { witness: Witness { description, inputs, ..Witness::default() }, message: found.message }
    }
}

impl Pools {
    /// Follows gradients, and adds the steps to `wasted` if that leads nowhere.
    fn climb(&mut self, falsifier: &mut Falsifier, share: f64, wasted: &mut u64) -> Option<Confirmed> {
        let before = self.ascent.0;
        let found = match self.ascent.lend(falsifier, share, ascent::search) {
            Ok(found) => Some(found),
            Err(lead) => self
                .persist
                .lend(falsifier, 0.8, |falsifier| ascent::persist(falsifier, lead?).err()?.map(|found| *found)),
        };
        *wasted += if found.is_none() { before - self.ascent.0 } else { 0 };
        found
    }
}
