//! The check of one function: a search for failures, proofs, and another search for what they leave open.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_c_ir::{Function, Loc};
use tensorproof_ir::{Rule, Status};

use crate::logic::{Number, TermMap, forget_terms};
use crate::outside::Outside;
use crate::prove::{Attempt, Proof, prove};
use crate::run::{self, Failure, Hints, Search};
use crate::site::Site;
use crate::symbolic::{Floats, Inputs, Purpose};
use crate::{Context, precondition};

/// The first search only spares the prover goals that are plainly false.
const FIRST_SEEDS: u64 = 250;
const FIRST_STEPS: usize = 200_000;
const MOST_HINTS: usize = 8;
const LAST_SEED: u64 = 6000;
const LATER_STEPS: usize = 4_000_000;

#[derive(Default)]
pub struct Checked {
    /// Each obligation, with whether it is proved.
    pub sites: BTreeMap<Site, bool>,
    pub failures: BTreeMap<Site, Failure>,
    /// For open obligations, a precondition that proves them.
    pub safe_when: BTreeMap<Site, String>,
    pub invariants: BTreeMap<Loc, Vec<String>>,
    /// Whether no input satisfies the precondition.
    pub is_vacuous: bool,
    pub solver_calls: usize,
}

/// Without a function, it checks the unit's lemmas.
pub fn check(context: &Context, function: Option<&Function>) -> Checked {
    let mut checked = Checked::default();
    let search = Search { seeds: 0..FIRST_SEEDS, steps: FIRST_STEPS, wanted: &[], hints: &[] };
    let is_reachable = function.is_some_and(|function| run::search(context, function, &search, &mut checked.failures));
    let broken: BTreeSet<Site> = checked.failures.keys().cloned().collect();

    let mut inputs = Inputs::default();
    let on_machine = Attempt {
        floats: Floats::Machine,
        premises: &[],
        broken: &broken,
        patience: Attempt::HASTY,
        forbids_wrapping: false,
    };
    let on_reals = Attempt { floats: Floats::Real, ..on_machine };
    let mut proof = prove(context, function, on_machine, &mut inputs);
    checked.is_vacuous = !is_reachable && proof.is_vacuous();
    let mut hints = hints_of(&proof, &inputs);
    let mut real = proof.outcome.has_real_claims.then(|| {
        let mut inputs = Inputs::default();
        let real = prove(context, function, on_reals, &mut inputs);
        hints.extend(hints_of(&real, &inputs));
        real
    });

    let is_runnable = |site: &Site| site.rule() != Rule::Unsupported && !broken.contains(site);
    let open = proof.obligations().chain(real.iter().flat_map(Proof::obligations)).filter(|(_, is_proved)| !is_proved);
    let mut wanted: Vec<Site> = open.map(|(site, _)| site.clone()).filter(is_runnable).collect();
    let runnable: Vec<Site> = wanted.iter().filter(|site| site.is_runnable()).cloned().collect();
    if let Some(function) = function.filter(|_| !runnable.is_empty()) {
        let steps = if broken.is_empty() { LATER_STEPS } else { LATER_STEPS / 8 };
        run::search(
            context,
            function,
            &Search { seeds: 0..LAST_SEED, steps, wanted: &runnable, hints: &hints },
            &mut checked.failures,
        );
    }
    wanted.retain(|site| !checked.failures.contains_key(site));
    let mut learned = Vec::new();
    if !wanted.is_empty() && checked.failures.is_empty() {
        let retry = |proof: &mut Proof, hasty: Attempt, inputs: &mut Inputs| {
            let patient = Attempt { patience: Attempt::PATIENT, ..hasty };
            let again = proof.was_hasty().then(|| prove(context, function, patient, inputs));
            // The deadline may have cut it short.
            if let Some(again) = again.filter(|_| !context.deadline().has_passed()) {
                *proof = again;
            }
        };
        retry(&mut proof, on_machine, &mut inputs);
        real.iter_mut().for_each(|real| retry(real, on_reals, &mut Inputs::default()));
    }
    // The outside solvers take every earlier claim for granted.
    wanted.retain(|_| function.is_some() || !context.lemmas.iter().any(|lemma| context.is_included(lemma)));
    if checked.failures.is_empty()
        && !wanted.is_empty()
        && [Some(&proof), real.as_ref()].iter().flatten().any(|attempt| !attempt.open.is_empty())
    {
        let mut outside = Outside::start(context);
        [Some(&mut proof), real.as_mut()].into_iter().flatten().for_each(|proof| outside.prove(proof, &wanted));
        learned = function.map(|function| outside.learn(function, &mut proof, &wanted)).unwrap_or_default();
        checked.solver_calls = outside.calls();
    }
    [Some(&proof), real.as_ref()].into_iter().flatten().for_each(|proof| checked.record(proof));
    checked.add_invariants(learned);
    if let Some(function) = function.filter(|_| !proof.open.is_empty() && !context.options.ideal)
        && let Some((condition, open)) = precondition::hint(context, function, &proof, &mut inputs)
    {
        let repaired = proof.obligations().filter(|(site, is_proved)| !is_proved && !open.contains(site));
        checked.safe_when = repaired.map(|(site, _)| (site.clone(), condition.clone())).collect();
    }
    forget_terms();
    checked
}

impl Checked {
    pub fn verdict(&self) -> Status {
        match () {
            () if !self.failures.is_empty() => Status::Violated,
            () if self.is_vacuous || self.sites.values().any(|is_proved| !is_proved) => Status::Unknown,
            () => Status::Proved,
        }
    }
    fn record(&mut self, proof: &Proof) {
        for (site, is_proved) in proof.obligations() {
            *self.sites.entry(site.clone()).or_insert(true) &= is_proved;
        }
        let mut found: Vec<Vec<String>> = proof.outcome.loops.iter().map(|facts| facts.equations.clone()).collect();
        for (tag, claim) in proof.outcome.claims.iter().enumerate() {
            if let Purpose::Candidate(position, candidate) = claim.purpose
                && proof.holds(tag)
            {
                found[position].extend(proof.outcome.loops[position].names.acsl(candidate.formula));
            }
        }
        // A loop that is gone through more than once keeps what holds each time.
        let mut loops: BTreeMap<Loc, Vec<String>> = BTreeMap::new();
        for (facts, formulas) in proof.outcome.loops.iter().zip(found) {
            loops
                .entry(facts.loc)
                .and_modify(|known| known.retain(|formula| formulas.contains(formula)))
                .or_insert(formulas);
        }
        self.add_invariants(loops);
    }

    fn add_invariants(&mut self, loops: impl IntoIterator<Item = (Loc, Vec<String>)>) {
        loops.into_iter().for_each(|(loc, formulas)| self.invariants.entry(loc).or_default().extend(formulas));
    }
}

/// The values of the parameters at which proofs failed.
fn hints_of(proof: &Proof, inputs: &Inputs) -> Vec<Hints> {
    let hint = |values: &TermMap<Number>| {
        let mut hints: Hints = inputs
            .numbers()
            .filter_map(|(id, offset, symbol)| Some((id, offset, values.get(&symbol)?.float_above())))
            .collect();
        hints.sort_by_key(|hint| (hint.0, hint.1));
        hints
    };
    proof.open.values().map(hint).filter(|hints| !hints.is_empty()).take(MOST_HINTS).collect()
}
