//! Writes the model that has a proof, by Clips and floors that ordinary inputs never reach.
//!
//! Guards are added, as narrow as they may be, for the first obligation that is open, until none is. Then each one that
//! the proof can do without is dropped, and the rest are widened for as long as it holds.

mod edit;
mod propose;
mod samples;

use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report;
use tensorproof_ir::{InputError, Rule};
use tensorproof_limits::Deadline;

use self::edit::{Guard, Limits};
use self::samples::Samples;
use crate::Options;
use crate::graph::Analysis;
use crate::passes::{self, Effort};

const MOST_GUARDS: usize = 256;
/// The analyses that dropping and widening guards may take, which only improve a model that is proved already.
const MOST_REFINEMENTS: usize = 160;

pub struct Guarded {
    pub model: Model,
    pub changes: Vec<report::Guard>,
}

/// The inner error says what no guard could be found for.
pub fn guard(model: &Model, contract: &Contract, options: &Options) -> Result<Result<Guarded, String>, InputError> {
    let options = options.for_search();
    let cases = passes::analyse(model, contract, &options, Effort::Full)?;
    let mut planner = Planner {
        model,
        contract,
        options: &options,
        effort: Effort::Quick,
        refinements: MOST_REFINEMENTS,
        refining: options.deadline.share(0.6),
    };
    if open(&cases).is_some_and(|open| open.is_empty()) {
        return Ok(Ok(Guarded { model: model.clone(), changes: Vec::new() }));
    }
    let Some(samples) = Samples::run(&cases[0]) else {
        return Ok(Err(
            "the model could not be run on ordinary inputs, so nothing shows that guards are harmless".into()
        ));
    };
    // The cheap passes make for a quick search. The dear ones may close what no guard does.
    let guards = planner.add(&samples).or_else(|_| {
        planner.effort = Effort::Full;
        planner.add(&samples)
    });
    Ok(guards.and_then(|mut guards| {
        planner.drop_needless(&mut guards);
        planner.widen(&mut guards);
        let changes = guards.iter().map(|guard| guard.describe(model, &samples)).collect();
        Ok(Guarded { model: edit::apply(model, &guards).ok_or("the guards could not be written")?, changes })
    }))
}

/// An open obligation, by its rule and its node's label.
type Key = (Rule, Option<String>);

/// `None` if the analysis did not finish.
fn open(cases: &[Analysis]) -> Option<Vec<Key>> {
    let keys = cases.iter().flat_map(|case| case.unwaived().map(|open| (open.rule, case.site(open.node).node)));
    cases.iter().all(|case| !case.timed_out).then(|| keys.collect())
}

struct Planner<'a> {
    model: &'a Model,
    contract: &'a Contract,
    options: &'a Options,
    effort: Effort,
    refinements: usize,
    refining: Deadline,
}

/// What a set of guards leaves to do.
struct Remainder {
    open: Vec<Key>,
    /// The first open obligation, with the sets of guards that may close it, the best first.
    next: Option<(Key, Vec<Vec<Guard>>)>,
}

impl Planner<'_> {
    fn analyse<T>(&self, guards: &[Guard], effort: Effort, read: impl FnOnce(&[Analysis]) -> Option<T>) -> Option<T> {
        let model = edit::apply(self.model, guards)?;
        read(&passes::analyse(&model, self.contract, self.options, effort).ok()?)
    }

    fn remainder(&self, guards: &[Guard], samples: &Samples) -> Option<Remainder> {
        self.analyse(guards, self.effort, |cases| {
            let obligations = cases.iter().flat_map(|case| case.unwaived().map(move |open| (case, open)));
            let first =
                obligations.min_by_key(|(case, open)| open.node.map_or(usize::MAX, |node| case.plan.nodes[node].top));
            let next = first.map(|(case, open)| {
                ((open.rule, case.site(open.node).node), propose::guards(self.model, case, open, samples))
            });
            Some(Remainder { open: open(cases)?, next })
        })
    }

    fn add(&self, samples: &Samples) -> Result<Vec<Guard>, String> {
        let mut guards = Vec::new();
        let mut remainder = self.remainder(&guards, samples).ok_or("the analysis did not finish")?;
        while let Some((key, choices)) = remainder.next.take() {
            let closing = choices.into_iter().filter(|_| guards.len() < MOST_GUARDS).find_map(|choice| {
                let more = [&guards[..], &choice].concat();
                let left = self.remainder(&more, samples)?;
                let count = |open: &[Key]| open.iter().filter(|other| **other == key).count();
                (count(&left.open) < count(&remainder.open)).then_some((more, left))
            });
            let place = key.1.as_ref().map_or(String::new(), |node| format!(" at {node}"));
            let failure = || format!("no Clip or floor that spares ordinary inputs proves `{}`{place}", key.0);
            (guards, remainder) = closing.ok_or_else(failure)?;
        }
        Ok(guards)
    }

    /// False too once the budget is spent.
    fn proves(&mut self, guards: &[Guard]) -> bool {
        self.refinements = self.refinements.saturating_sub(1);
        // Time is left to check what is written.
        self.refinements > 0
            && !self.refining.has_passed()
            && self.analyse(guards, self.effort, open).is_some_and(|open| open.is_empty())
    }

    fn drop_needless(&mut self, guards: &mut Vec<Guard>) {
        // The last one was needed when it was added, and only widening could follow.
        for position in (0..guards.len().saturating_sub(1)).rev().take(MOST_REFINEMENTS / 2) {
            let guard = guards.remove(position);
            if !self.proves(guards) {
                guards.insert(position, guard);
            }
        }
    }

    /// Guards compete for the same headroom, so all take an equal share before each takes what is left.
    fn widen(&mut self, guards: &mut [Guard]) {
        let adjustable: Vec<_> = (0..guards.len()).filter(|at| widened(&guards[*at], 1).is_some()).collect();
        if adjustable.len() > 1 {
            self.bisect(guards, &adjustable);
        }
        adjustable.iter().for_each(|position| self.bisect(guards, &[*position]));
    }

    fn bisect(&mut self, guards: &mut [Guard], group: &[usize]) {
        let with = |steps: i32| {
            let mut wider = guards.to_vec();
            for position in group {
                wider[*position].limits = widened(&guards[*position], steps)?;
            }
            Some(wider)
        };
        let (mut good, mut bad) = (0, (1..).find(|steps| with(*steps).is_none()).unwrap_or(1));
        // After the common share, most guards have no room left.
        let mut guess = (group.len() < guards.len()).then_some(1);
        while bad - good > 1 {
            let middle = guess.take().unwrap_or((good + bad) / 2);
            if with(middle).is_some_and(|wider| self.proves(&wider)) { good = middle } else { bad = middle }
        }
        with(good).into_iter().for_each(|wider| guards.clone_from_slice(&wider));
    }
}

/// The guard's limits, so many round numbers further out, if its type holds them.
fn widened(guard: &Guard, steps: i32) -> Option<Limits> {
    let format = guard.dtype.format()?;
    let outward = |level: Level| Some(Level(level.0 + steps)).filter(|level| level.value() <= format.largest);
    // A subnormal floor could be flushed to zero.
    let inward = |level: Level| Some(Level(level.0 - steps)).filter(|level| level.value() >= format.smallest_normal());
    match guard.limits {
        Limits::Magnitude(level) => outward(level).map(Limits::Magnitude),
        Limits::Positive(level) => inward(level).map(Limits::Positive),
        Limits::Negative(level) => inward(level).map(Limits::Negative),
        Limits::Domain(..) | Limits::Sizes(_) => None,
    }
}

/// A position among the round numbers 1, 2, 5, 10, 20 and so on, which go on below 1.
#[derive(Clone, Copy, PartialEq, Debug)]
struct Level(i32);

impl Level {
    fn at_least(value: f64) -> Self {
        let start = 3 * value.log10().floor().clamp(-400.0, 400.0) as i32;
        Self((start..start + 3).find(|level| Self(*level).value() >= value).unwrap_or(start + 3))
    }

    fn value(self) -> f64 {
        let digit = [1, 2, 5][self.0.rem_euclid(3) as usize];
        format!("{digit}e{}", self.0.div_euclid(3)).parse().unwrap_or(f64::NAN)
    }
}
