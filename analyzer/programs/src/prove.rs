//! Decides the claims of a symbolic run.
//!
//! Candidates are checked on demand. A proof names those that it used; each of these must then hold on entry and
//! be kept, perhaps with the help of others. One that fails is dropped, and whatever used it is tried again.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use tensorproof_c_ir::Function;

use crate::Context;
use crate::logic::{Address, Number, Op, Term, TermMap};
use crate::prover::{Answer, Effort, Question};
use crate::site::{Check, Role, Site};
use crate::symbolic::{self, Claim, Floats, Goal, Guess, Inputs, Outcome, Plan, Premise, Purpose};

/// After this many runs with wrong guesses, none is made.
const MOST_RUNS: usize = 5;

/// What a run assumes, and how hard its claims are tried.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub floats: Floats,
    /// Assumed on entry, beside the contract.
    pub premises: &'a [Premise],
    /// Obligations at these sites are not tried.
    pub broken: &'a BTreeSet<Site>,
    /// Each time that failed proofs have taken this many steps, later ones get less effort.
    pub patience: usize,
    /// Whether an unsigned operation that may wrap counts as an open obligation.
    pub forbids_wrapping: bool,
}

impl Attempt<'_> {
    /// A fault makes proofs fail slowly, so a search for one comes between a hasty attempt and a patient one.
    pub const HASTY: usize = 150_000;
    pub const PATIENT: usize = 1_500_000;
}

pub struct Proof {
    pub outcome: Outcome,
    states: Vec<State>,
    /// The goals shown so far, each after its guard.
    shown: FxHashSet<Vec<Term>>,
    patience: usize,
    /// For each open obligation, the values at which its proof failed.
    pub open: BTreeMap<usize, TermMap<Number>>,
}

#[derive(Clone, PartialEq)]
enum State {
    Unchecked,
    /// It holds if these candidates do.
    Supported(Vec<usize>),
    Dropped,
}

pub fn prove(context: &Context, function: Option<&Function>, attempt: Attempt, inputs: &mut Inputs) -> Proof {
    let Attempt { floats, premises, broken, patience, forbids_wrapping } = attempt;
    let mut wrong = FxHashSet::default();
    let mut runs = 0..MOST_RUNS;
    loop {
        let guesses = runs.next().is_some() && !context.deadline().has_passed();
        let outcome =
            symbolic::run(context, function, &Plan { floats, wrong: guesses.then_some(&wrong), premises }, inputs);
        let mut proof = Proof {
            states: vec![State::Unchecked; outcome.claims.len()],
            outcome,
            open: BTreeMap::new(),
            shown: FxHashSet::default(),
            patience,
        };
        let failed = proof.decide(broken, forbids_wrapping);
        if failed.is_empty() {
            return proof;
        }
        tracing::debug!(wrong_guesses = ?failed);
        wrong.extend(failed);
    }
}

impl Proof {
    /// Gives the guesses that it could not prove.
    fn decide(&mut self, broken: &BTreeSet<Site>, forbids_wrapping: bool) -> Vec<Guess> {
        let mut wrong = Vec::new();
        for tag in 0..self.outcome.claims.len() {
            let claim = &self.outcome.claims[tag];
            let goal = claim.goals[0].clone();
            match &claim.purpose {
                Purpose::Obligation(site) if broken.contains(site) => drop(self.open.insert(tag, TermMap::default())),
                Purpose::Obligation(_) | Purpose::Guess(Guess::NoWrap(_))
                    if wrong.is_empty() && (forbids_wrapping || claim.site().is_some()) =>
                {
                    if let Err(values) = self.establish(&goal) {
                        tracing::debug!(open = ?self.outcome.claims[tag].site());
                        self.open.insert(tag, values);
                    }
                }
                &Purpose::Guess(guess) if !wrong.contains(&guess) => {
                    wrong.extend(self.establish(&goal).is_err().then_some(guess))
                }
                _ => {}
            }
        }
        wrong
    }

    /// Goals come in order, so what was shown of an earlier one still holds.
    fn establish(&mut self, goal: &Goal) -> Result<(), TermMap<Number>> {
        let key = |part: Term| [&goal.guard[..], &[part]].concat();
        let rest: Vec<Term> =
            goal.formula.conjuncts().into_iter().filter(|part| !self.shown.contains(&key(*part))).collect();
        let rest_of_goal = Goal { formula: Term::all(rest.iter().copied()), ..goal.clone() };
        loop {
            let used = self.ask(&rest_of_goal, Effort::Full)?;
            if self.confirm(&used) {
                self.shown.extend(rest.into_iter().map(key));
                return Ok(());
            }
        }
    }

    /// The candidates that a proof used. Speculative ones come in only when the others are not enough.
    fn ask(&mut self, goal: &Goal, effort: Effort) -> Result<Vec<usize>, TermMap<Number>> {
        if goal.formula.is(true) {
            return Ok(Vec::new());
        }
        let effort = match self.outcome.prover.wasted / self.patience {
            0 => effort,
            1 => effort.min(Effort::Usual),
            _ => Effort::Quick,
        };
        let is_waiting = |tag: usize| is_waiting(&self.outcome.claims[tag], &self.states[tag]);
        let hypotheses = self.outcome.prover.hypotheses()[..goal.known].iter();
        let waiting: FxHashSet<usize> =
            hypotheses.filter_map(|hypothesis| hypothesis.tag).filter(|tag| is_waiting(*tag)).collect();
        let (none, usual) = (FxHashSet::default(), effort.min(Effort::Usual));
        if waiting.is_empty() {
            return self.ask_without(&none, goal, effort);
        }
        let answer = self.ask_without(&waiting, goal, usual).or_else(|_| self.ask_without(&none, goal, usual));
        if effort == usual {
            return answer;
        }
        answer.or_else(|_| self.ask_without(&waiting, goal, effort)).or_else(|_| self.ask_without(&none, goal, effort))
    }

    fn ask_without(
        &mut self,
        left_out: &FxHashSet<usize>,
        goal: &Goal,
        effort: Effort,
    ) -> Result<Vec<usize>, TermMap<Number>> {
        let (claims, states, open) = (&self.outcome.claims, &self.states, &self.open);
        let is_candidate = |tag: &usize| matches!(claims[*tag].purpose, Purpose::Candidate(..));
        // A proved obligation adds nothing to what is known. An open one holds in the runs that go on.
        // With an included lemma it is the other way round.
        let is_enabled = |tag: usize| match is_candidate(&tag) {
            true => states[tag] != State::Dropped && !left_out.contains(&tag),
            false => {
                open.contains_key(&tag)
                    != matches!(claims[tag].site(), Some(Site { check: Check::Clause(Role::Lemma, ..), .. }))
            }
        };
        let question =
            Question { known: goal.known, is_enabled: &is_enabled, guard: &goal.guard, goal: goal.formula, effort };
        let wasted = self.outcome.prover.wasted;
        // Intervals would seize on any bound that a template offers, and each wrong one is dear to refute.
        let is_likely = |tag: usize| is_enabled(tag) && !is_waiting(&claims[tag], &states[tag]);
        let (rest, used) = self.outcome.prover.narrow(&Question { is_enabled: &is_likely, ..question });
        let answer = self.outcome.prover.prove(&Question { goal: rest, ..question });
        tracing::trace!(?effort, wasted = self.outcome.prover.wasted - wasted, is_proved = matches!(answer, Answer::Proved(_)), goal = ?goal.formula);
        match answer {
            Answer::Proved(tags) => Ok(tags.into_iter().chain(used).filter(is_candidate).collect()),
            Answer::Open(values) => Err(values),
        }
    }

    /// Whether the candidates, with all that they rest on, are inductive.
    pub fn confirm(&mut self, wanted: &[usize]) -> bool {
        // Those from templates go first, so that no likely one is proved from a false one, and then again.
        let next = |this: &Self| {
            let unchecked = this.closure(wanted).into_iter().filter(|tag| this.states[*tag] == State::Unchecked);
            unchecked.min_by_key(|tag| !is_speculative(&this.outcome.claims[*tag]))
        };
        while let Some(tag) = next(self) {
            let claim = &self.outcome.claims[tag];
            let mut is_deep = false;
            if let Purpose::Candidate(_, candidate) = claim.purpose {
                candidate.formula.walk(&mut |term| {
                    is_deep |= matches!(term.op(), Some(Op::Forall(_) | Op::Fold(_)));
                    // Which block a loop's pointer is in is known through quantifiers.
                    is_deep |= !candidate.is_speculative
                        && term.address() == Some(Address::Other)
                        && term.range().low().is_none();
                    !is_deep
                });
            }
            let effort = if is_deep { Effort::Usual } else { Effort::Quick };
            let support: Result<Vec<_>, _> = claim.goals.clone().iter().map(|goal| self.ask(goal, effort)).collect();
            self.states[tag] = support.map_or(State::Dropped, |support| State::Supported(support.concat()));
            if let Purpose::Candidate(_, candidate) = self.outcome.claims[tag].purpose {
                tracing::debug!(is_kept = self.states[tag] != State::Dropped, candidate = ?candidate.formula);
            }
            if self.states[tag] == State::Dropped {
                let rests_on_it =
                    |state: &&mut State| matches!(state, State::Supported(support) if support.contains(&tag));
                self.states.iter_mut().filter(rests_on_it).for_each(|state| *state = State::Unchecked);
            }
        }
        wanted.iter().all(|tag| self.states[*tag] != State::Dropped)
    }

    fn closure(&self, start: &[usize]) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::new(), start.to_vec());
        while let Some(tag) = pending.pop() {
            if let (true, State::Supported(support)) = (reached.insert(tag), &self.states[tag]) {
                pending.extend(support);
            }
        }
        reached
    }

    /// Whether it left an obligation open that more effort might prove.
    pub fn was_hasty(&self) -> bool {
        !self.open.is_empty() && self.outcome.prover.wasted >= self.patience
    }

    /// Whether the precondition is contradictory.
    pub fn is_vacuous(&mut self) -> bool {
        let goal = Goal {
            known: self.outcome.precondition,
            loops: 0,
            guard: Vec::new(),
            formula: Term::bool(false),
            nest: Vec::new(),
            access: None,
            text: None,
        };
        self.ask(&goal, Effort::Quick).is_ok()
    }

    /// Whether the candidate was shown to be an invariant.
    pub fn holds(&self, tag: usize) -> bool {
        self.closure(&[tag]).iter().all(|tag| matches!(self.states[*tag], State::Supported(_)))
    }

    /// Each obligation's site, with whether it is proved.
    pub fn obligations(&self) -> impl Iterator<Item = (&Site, bool)> {
        self.outcome
            .claims
            .iter()
            .enumerate()
            .filter_map(|(tag, claim)| Some((claim.site()?, !self.open.contains_key(&tag))))
    }
}

fn is_speculative(claim: &Claim) -> bool {
    matches!(claim.purpose, Purpose::Candidate(_, candidate) if candidate.is_speculative)
}

fn is_waiting(claim: &Claim, state: &State) -> bool {
    is_speculative(claim) && *state == State::Unchecked
}
