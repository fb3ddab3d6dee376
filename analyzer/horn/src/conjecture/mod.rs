//! The strongest invariant of a given shape, found from below: whatever all states so far have in common is
//! conjectured, and each state that the solver then derives weakens the conjectures, until it derives none.
//!
//! This is Flanagan and Leino's Houdini, with the symbolic abstraction of Reps, Sagiv and Yorsh. One step of the
//! solver may cross a whole phase of a loop, so large constants cost nothing.

mod grid;
mod region;
mod shape;

use std::collections::BTreeSet;
use std::time::Duration;

use shape::Shape;
use tensorproof_horn_ir::{PredicateId, Sort, Term};
use tensorproof_solver::{Answer, Solver};

use crate::learn::Candidate;
use crate::rules::{Program, Rule};
use crate::sample::{Sampler, State};

const EFFORT: Duration = Duration::from_millis(500);
/// How many sampled states of each predicate it starts from, and how far it runs on from each of the solver's.
const MAX_SAMPLES: usize = 400;
const RUN_ON: usize = 12;
/// More lemmas than this are a burden to the other searches, unless a proof needs them.
const MAX_SHARED: usize = 120;

/// How the states of each predicate are split, each part having conjectures of its own.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Cases {
    /// By the parameters that have few values.
    Locations,
    /// By each of the program's comparisons, one at a time.
    EachGuard,
    /// By the locations and several comparisons together. Only equations are conjectured, which takes few steps.
    AllGuardsEquations,
    /// The same, with bounds too.
    AllGuards,
}

pub(crate) struct Conjectures<'a> {
    program: &'a Program,
    shapes: Vec<Shape>,
    /// The rules that are not known to keep the conjectures.
    unchecked: BTreeSet<usize>,
    sampler: Sampler<'a>,
}

/// Lemmas that are inductive, given what was known.
pub(crate) struct Harvest {
    pub lemmas: Vec<(PredicateId, Term)>,
    /// The goals that cannot fire under them.
    pub proved: Vec<usize>,
}

impl<'a> Conjectures<'a> {
    /// The `samples` are states of the program itself.
    pub fn new(program: &'a Program, candidates: &[Vec<Candidate>], samples: &[Vec<State>], cases: Cases) -> Self {
        let locations = shape::locations(program);
        let shape = |predicate: PredicateId| {
            let mut shape = Shape::new(program, predicate, &candidates[predicate.0], &locations[predicate.0], cases);
            let states = samples.get(predicate.0).map_or(&[][..], Vec::as_slice);
            states
                .iter()
                .step_by(states.len().div_ceil(MAX_SAMPLES).max(1))
                .for_each(|state| shape.include(state, false));
            shape
        };
        Self {
            program,
            shapes: program.predicates().map(shape).collect(),
            unchecked: program.derivers().collect(),
            sampler: Sampler::new(program, 1),
        }
    }

    /// Weakens the conjectures for about this much effort. Says whether they have become inductive, and gives `None`
    /// if they never will.
    pub fn advance(&mut self, known: &[Term], solver: &mut Solver, effort: Duration) -> Option<bool> {
        let limit = solver.spent() + effort;
        let mut formulas: Vec<_> = self.shapes.iter().map(formula).collect();
        while let Some(&number) = self.unchecked.first().filter(|_| solver.spent() < limit) {
            let rule = &self.program.rules[number];
            let head = rule.head.as_ref()?;
            let conclusion = formulas[head.predicate.0].instantiate(&head.arguments);
            let assertions = [rule.premises(known), rule.premises(&formulas), vec![!conclusion]].concat();
            let state = match solver.check(&assertions, &rule.variables, EFFORT) {
                Answer::Sat(values) => rule.derived(&values),
                Answer::Unsat(_) => {
                    self.unchecked.remove(&number);
                    continue;
                }
                Answer::Unknown => return None,
            };
            self.shapes[head.predicate.0].include(&state, true);
            self.sampler.continue_from(head.predicate, state, RUN_ON);
            let before = formulas[head.predicate.0].clone();
            for predicate in self.program.predicates() {
                let states = std::mem::take(&mut self.sampler.states[predicate.0]);
                states.iter().for_each(|state| self.shapes[predicate.0].include(state, true));
                let weaker = (!states.is_empty()).then(|| formula(&self.shapes[predicate.0]));
                if let Some(weaker) = weaker.filter(|weaker| *weaker != formulas[predicate.0]) {
                    formulas[predicate.0] = weaker;
                    self.unchecked
                        .extend(self.program.derivers().filter(|&rule| self.program.rules[rule].uses(predicate)));
                }
            }
            // The solver may rely on what cannot be evaluated here, such as a division by zero.
            (formulas[head.predicate.0] != before).then_some(())?;
        }
        Some(self.unchecked.is_empty())
    }

    /// Once they are inductive: the lemmas that the goals need if all are proved, and else all if they are few.
    pub fn harvest(&self, known: &[Term], goals: &[usize], solver: &mut Solver) -> Harvest {
        let lemmas = self.program.predicates().zip(&self.shapes).flat_map(|(predicate, shape)| {
            let cases = shape.conjectures().into_iter();
            cases.flat_map(move |(case, facts)| facts.into_iter().map(move |fact| (predicate, case.implies(&fact))))
        });
        let lemmas: Vec<_> = lemmas.filter(|(_, lemma)| lemma.as_bool() != Some(true)).collect();
        let mut support = Support { program: self.program, known, lemmas: &lemmas, needed: Vec::new() };
        let mut proved = goals.to_vec();
        proved.retain(|&goal| support.add(&self.program.rules[goal], &Term::bool(false), solver));
        let is_shared = proved.len() < goals.len() && lemmas.len() <= MAX_SHARED;
        if is_shared || support.close(solver).is_none() {
            return Harvest { lemmas, proved };
        }
        Harvest { lemmas: support.needed.iter().map(|&number| lemmas[number].clone()).collect(), proved }
    }
}

fn formula(shape: &Shape) -> Term {
    Term::and(shape.conjectures().into_iter().map(|(case, facts)| case.implies(&Term::and(facts))))
}

/// The part of an inductive set of lemmas on which some conclusions rest.
struct Support<'a> {
    program: &'a Program,
    known: &'a [Term],
    lemmas: &'a [(PredicateId, Term)],
    needed: Vec<usize>,
}

impl Support<'_> {
    /// Whether the lemmas let the rule conclude this. If so, those that it takes become needed.
    fn add(&mut self, rule: &Rule, conclusion: &Term, solver: &mut Solver) -> bool {
        let instances = |number: usize| {
            let (predicate, lemma) = &self.lemmas[number];
            Term::and(
                rule.body
                    .iter()
                    .filter(|premise| premise.predicate == *predicate)
                    .map(|premise| lemma.instantiate(&premise.arguments)),
            )
        };
        let others: Vec<_> =
            (0..self.lemmas.len()).filter(|n| rule.uses(self.lemmas[*n].0) && !self.needed.contains(n)).collect();
        let first = rule.terms().map(Term::variable_limit).fold(rule.variables.len(), usize::max);
        let switches: Vec<_> = (0..others.len()).map(|offset| Term::variable(first + offset, Sort::Bool)).collect();
        let mut assertions = [rule.premises(self.known), vec![!conclusion.clone()]].concat();
        assertions.extend(self.needed.iter().map(|&number| instances(number)));
        assertions.extend(switches.iter().zip(&others).map(|(switch, &number)| switch.implies(&instances(number))));
        let mut session = solver.session();
        session.assert(&assertions);
        let Answer::Unsat(core) = session.check(&switches, &[], EFFORT) else { return false };
        self.needed.extend(core.into_iter().map(|position| others[position]));
        true
    }

    /// Adds what the needed lemmas need, until they are inductive.
    fn close(&mut self, solver: &mut Solver) -> Option<()> {
        let (program, mut done) = (self.program, 0);
        while done < self.needed.len() {
            let fresh: Vec<_> = self.needed[done..].iter().map(|&number| &self.lemmas[number]).collect();
            done = self.needed.len();
            for rule in &program.rules {
                let derived = fresh.iter().filter(|(predicate, _)| rule.derives(*predicate));
                let conclusion = Term::and(derived.map(|(_, lemma)| lemma.instantiate(rule.head_arguments())));
                (conclusion.as_bool() == Some(true) || self.add(rule, &conclusion, solver)).then_some(())?;
            }
        }
        Some(())
    }
}
