//! The learner: it builds an invariant lemma by lemma, each a disjunction of atoms, from counterexamples.
//!
//! When a rule leads from a state that the lemmas allow to a query or to a state that they forbid, the learner adds
//! the cheapest lemma that forbids the first state and that no sample contradicts. If there is none, every invariant
//! in the language allows that state, and so its successor: the successor joins the samples, and the lemmas against
//! it go. Counterexamples are kept, and the solver is asked only when none of them still applies.
//! The scheme is that of Neider et al., "Sorcar", over clauses and cells.

mod atom;
mod candidate;
pub(crate) mod cell;
mod equations;
pub(crate) mod rank;
mod row;
mod separate;
mod table;
mod templates;
mod view;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub(crate) use atom::Atom;
pub(crate) use candidate::{Candidate, Origin};
use fastrand::Rng;
use row::{Cube, Row};
use table::Table;
use tensorproof_horn_ir::{PredicateId, Term};
use tensorproof_limits::Deadline;
use tensorproof_solver::{Answer, Solver};
pub(crate) use vocabulary::{cells_needed, collect};

use self::rank::Ranking;
use crate::bounded;
use crate::polynomial::normalize;
use crate::rules::{Flow, Program, Rule};
use crate::sample::{Sampler, Shrink, State};

const EFFORT: Duration = Duration::from_millis(250);
/// What a step may cost on average: the solver's effort, and the points that the search for a lemma looks at.
const EFFORT_PER_STEP: Duration = Duration::from_millis(3);
const WORK_PER_STEP: usize = 400_000;
/// A dearer lemma fits the samples by accident.
const MAX_COST: u32 = 130;
const MAX_ATOMS: usize = 1024;
/// How many sampled states of a predicate the learner starts from, by the number of cells.
const MAX_SAMPLES: [usize; 3] = [4000, 500, 250];
/// At how many indices of a rule the lemmas are used.
const MAX_INDICES: usize = 10;

/// Which lemmas are considered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Language {
    pub cells: usize,
    /// The most atoms in a lemma.
    pub length: usize,
    /// How often a condition is pulled back through each loop. At least 1.
    pub unrolls: usize,
    /// Whether to add the larger templates.
    pub wide: bool,
}

impl Language {
    pub fn narrow(cells: usize) -> Self {
        Self { cells, length: 3 + cells, unrolls: 1, wide: false }
    }

    pub fn wide(cells: usize) -> Self {
        Self { cells, length: 4 + cells, unrolls: 2, wide: true }
    }
}

/// What every attempt at a program starts from.
pub(crate) struct Problem<'a> {
    pub program: &'a Program,
    pub flow: &'a Flow,
    /// States of the program as `shrink` scales it.
    pub samples: &'a [Vec<State>],
    pub shrink: &'a Shrink,
    pub ranking: &'a Ranking,
    pub deadline: &'a Deadline,
}

pub(crate) struct Learner<'a> {
    problem: &'a Problem<'a>,
    language: Language,
    /// For each predicate, formulas over its parameters and the cells that are inductive together.
    established: &'a mut [Vec<Term>],
    tables: Vec<Table>,
    lemmas: Vec<Lemma>,
    counterexamples: Vec<Counterexample>,
    sampler: Sampler<'a>,
    rng: Rng,
    /// Counts the lemmas ever made.
    clock: usize,
    /// The atoms of the lemmas that became established.
    used: Vec<(PredicateId, Cube)>,
}

struct Lemma {
    predicate: PredicateId,
    cube: Cube,
    formula: Term,
    born: usize,
    /// The rules that are known to keep it, with the time at which each was checked.
    kept_by: BTreeMap<usize, usize>,
}

/// A firing of a rule that the solver found.
struct Counterexample {
    rule: usize,
    /// The rule's variables, then the cells.
    values: State,
    derived: Option<Row>,
    /// The premises at the indices that matter for a lemma, by the time of its birth.
    premises: BTreeMap<usize, Vec<(PredicateId, Row)>>,
}

impl<'a> Learner<'a> {
    pub fn new(problem: &'a Problem<'a>, language: Language, established: &'a mut [Vec<Term>], seed: u64) -> Self {
        let Problem { program, flow, samples, shrink, ranking, deadline } = *problem;
        let mut rng = Rng::with_seed(seed);
        let vocabulary = vocabulary::collect(problem, &language);
        let table = |(predicate, candidates): (PredicateId, Vec<Candidate>)| {
            let costs =
                |candidate: &Candidate| ranking.costs(candidate, flow.parameters(predicate), language.cells > 0);
            let mut ranked: Vec<_> = candidates.into_iter().map(|candidate| (costs(&candidate), candidate)).collect();
            ranked.sort_by_key(|(costs, _)| costs[0].min(costs[1]));
            ranked.truncate(MAX_ATOMS);
            let mut table = Table::new(ranked, program.parameters[predicate.0].len(), language.cells, shrink);
            let count = MAX_SAMPLES[language.cells];
            for state in
                rng.choose_multiple(&samples[predicate.0], count).into_iter().take_while(|_| !deadline.has_passed())
            {
                table.allow_state(state, true, &mut rng);
            }
            table
        };
        let tables = program.predicates().zip(vocabulary).map(table).collect();
        let sampler = Sampler::new(program, seed);
        Self {
            problem,
            language,
            established,
            tables,
            lemmas: Vec::new(),
            counterexamples: Vec::new(),
            sampler,
            rng,
            clock: 0,
            used: Vec::new(),
        }
    }

    /// Tries to establish lemmas under which a query rule cannot fire, in at most `steps` changes and questions.
    pub fn prove(&mut self, goal: usize, solver: &mut Solver, steps: usize) -> bool {
        self.lemmas.clear();
        self.counterexamples.retain(|example| example.derived.is_some());
        let work = |tables: &[Table]| tables.iter().map(|table| table.work.get()).sum::<usize>();
        let limits = (work(&self.tables) + steps * WORK_PER_STEP, solver.spent() + EFFORT_PER_STEP * steps as u32);
        for _ in (0..steps).take_while(|_| !self.problem.deadline.has_passed()) {
            if work(&self.tables) > limits.0 || solver.spent() > limits.1 {
                break;
            }
            if let Some((example, lemma)) =
                (0..self.counterexamples.len()).rev().find_map(|example| self.applies(example))
            {
                if self.resolve(example, lemma) {
                    continue;
                }
                return false;
            }
            let unchecked = |rule: usize| Some((rule, self.unchecked(rule))).filter(|(_, lemmas)| !lemmas.is_empty());
            if let Some((rule, lemmas)) = (0..self.problem.program.rules.len()).find_map(unchecked) {
                self.check(rule, &lemmas, solver);
                continue;
            }
            for lemma in self.lemmas.drain(..) {
                self.established[lemma.predicate.0].push(lemma.formula);
                self.used.push((lemma.predicate, lemma.cube));
            }
            self.counterexamples.retain(|example| example.derived.is_some());
            match self.ask(goal, &[], solver) {
                Some(true) => return true,
                Some(false) => {}
                None => return false,
            }
        }
        false
    }

    /// Each candidate of each predicate, and the established lemmas that forbid it to be false, or true.
    pub fn usage(&self) -> impl Iterator<Item = (PredicateId, &Candidate, [Vec<Term>; 2])> {
        self.problem.program.predicates().zip(&self.tables).flat_map(move |(predicate, table)| {
            table.candidates.iter().enumerate().map(move |(atom, candidate)| {
                let uses = |truth| {
                    self.used.iter().filter(move |(user, cube)| *user == predicate && cube.contains(&(atom, truth)))
                };
                (
                    predicate,
                    candidate,
                    [false, true].map(|truth| uses(truth).map(|(_, cube)| table.lemma(cube)).collect()),
                )
            })
        })
    }

    fn rule(&self, number: usize) -> &'a Rule {
        &self.problem.program.rules[number]
    }

    fn unchecked(&self, rule: usize) -> Vec<usize> {
        let head = self.rule(rule).head.as_ref().map(|head| head.predicate);
        (0..self.lemmas.len())
            .filter(|&n| Some(self.lemmas[n].predicate) == head && !self.lemmas[n].kept_by.contains_key(&rule))
            .collect()
    }

    /// Whether a rule keeps some lemmas. One on which the solver gives up is never tried again.
    fn check(&mut self, rule: usize, lemmas: &[usize], solver: &mut Solver) -> bool {
        match (self.ask(rule, lemmas, solver), lemmas) {
            (Some(true), _) => {
                lemmas.iter().for_each(|&lemma| _ = self.lemmas[lemma].kept_by.insert(rule, self.clock));
                true
            }
            (Some(false), _) => false,
            (None, &[lemma]) => {
                let Lemma { predicate, cube, .. } = &self.lemmas[lemma];
                let row = self.tables[predicate.0].witness(cube);
                self.tables[predicate.0].allow(row);
                self.drop_refuted(0);
                false
            }
            (None, _) => lemmas.iter().rev().all(|&lemma| self.check(rule, &[lemma], solver)),
        }
    }

    /// Whether the rule keeps the lemmas, or cannot fire if it is a query. When not, it records a counterexample.
    fn ask(&mut self, number: usize, lemmas: &[usize], solver: &mut Solver) -> Option<bool> {
        let rule = self.rule(number);
        let conclusions: Vec<_> = lemmas.iter().map(|&lemma| self.conclusion(rule, Some(lemma))).collect();
        let mut indices: Vec<_> =
            conclusions.iter().chain([&Term::bool(true)]).flat_map(|conclusion| indices(rule, conclusion)).collect();
        indices.sort_unstable();
        indices.dedup();
        let grounded = |part: &Term| {
            cell::opened(part).map_or_else(|| vec![part.clone()], |lemma| cell::instances(&lemma, &indices))
        };
        let mut assertions: Vec<_> = rule.constraint.conjuncts().iter().flat_map(grounded).collect();
        for premise in &rule.body {
            let current =
                self.lemmas.iter().filter(|lemma| lemma.predicate == premise.predicate).map(|lemma| &lemma.formula);
            let known = self.established[premise.predicate.0].iter().chain(current);
            assertions
                .extend(known.flat_map(|lemma| cell::instances(&lemma.instantiate(&premise.arguments), &indices)));
        }
        assertions.extend(rule.head.as_ref().map(|_| !Term::and(conclusions)));
        let wanted = [&rule.variables[..], &[cell::cell(0), cell::cell(1)]].concat();
        let values = match solver.check(&assertions, &wanted, EFFORT) {
            Answer::Unsat(_) => return Some(true),
            Answer::Sat(values) => values,
            Answer::Unknown => return None,
        };
        let cells = [0, 1].map(|n| values[rule.variables.len() + n].as_ref()?.as_int());
        let derived = rule.head.as_ref().map(|head| self.tables[head.predicate.0].row(&rule.derived(&values), cells));
        self.counterexamples.push(Counterexample { rule: number, values, derived, premises: BTreeMap::new() });
        // The solver may rely on what cannot be evaluated here, such as a division by zero.
        self.applies(self.counterexamples.len() - 1).map(|_| false)
    }

    fn conclusion(&self, rule: &Rule, lemma: Option<usize>) -> Term {
        lemma
            .map_or(Term::bool(true), |lemma| normalize(&self.lemmas[lemma].formula.instantiate(rule.head_arguments())))
    }

    /// Whether the lemmas allow the counterexample's premises but not what it derives, and if so a lemma that it breaks.
    fn applies(&mut self, example: usize) -> Option<(usize, Option<usize>)> {
        let Counterexample { rule, derived, .. } = &self.counterexamples[example];
        let broken: Vec<_> = match derived {
            Some(row) => self
                .unchecked(*rule)
                .into_iter()
                .filter(|&lemma| row.matches(&self.lemmas[lemma].cube))
                .map(Some)
                .collect(),
            None => vec![None],
        };
        broken.into_iter().map(|lemma| (example, lemma)).find(|&(_, lemma)| {
            let key = self.read_premises(example, lemma);
            let forbidden = |(predicate, row): &(PredicateId, Row)| {
                self.lemmas.iter().any(|l| l.predicate == *predicate && row.matches(&l.cube))
            };
            !self.counterexamples[example].premises[&key].iter().any(forbidden)
        })
    }

    /// Reads the premises at the indices that matter for the lemma, once, and gives the key to the rows.
    fn read_premises(&mut self, example: usize, lemma: Option<usize>) -> usize {
        let key = lemma.map_or(usize::MAX, |lemma| self.lemmas[lemma].born);
        let Counterexample { rule, values, premises, .. } = &self.counterexamples[example];
        if !premises.contains_key(&key) {
            let rule = self.rule(*rule);
            let value = |index: &Term| cell::numbered_from(index, rule.variables.len()).evaluate(values)?.as_int();
            let mut cells: Vec<_> = indices(rule, &self.conclusion(rule, lemma)).iter().filter_map(value).collect();
            let mut seen = BTreeSet::new();
            cells.retain(|&cell| seen.insert(cell));
            let rows = rule.body.iter().flat_map(|premise| {
                let state = premise.arguments.iter().map(|argument| argument.evaluate(values)).collect();
                self.tables[premise.predicate.0].rows(&state, &cells).into_iter().map(|row| (premise.predicate, row))
            });
            let rows = rows.collect();
            self.counterexamples[example].premises.insert(key, rows);
        }
        key
    }

    /// Forbids a premise of the counterexample, or else allows what it derives. False when that is a query.
    fn resolve(&mut self, example: usize, broken: Option<usize>) -> bool {
        let key = self.read_premises(example, broken);
        let Counterexample { rule, values, derived, premises } = &self.counterexamples[example];
        let (mut best, mut limit) = (None, MAX_COST);
        let involved = [self.rule(*rule).constraint.clone(), self.conclusion(self.rule(*rule), broken)];
        for premise in &self.rule(*rule).body {
            let table = &self.tables[premise.predicate.0];
            let surcharges = table.surcharges(&premise.arguments, &involved);
            for (_, row) in premises[&key].iter().filter(|(predicate, _)| *predicate == premise.predicate) {
                if let Some((cube, cost)) = table.separate(row, &surcharges, self.language.length, limit) {
                    (best, limit) = (Some((premise.predicate, cube)), cost);
                }
            }
        }
        if let Some((predicate, cube)) = best {
            let formula = self.tables[predicate.0].lemma(&cube);
            self.lemmas.push(Lemma { predicate, cube, formula, born: self.clock, kept_by: BTreeMap::new() });
            self.clock += 1;
            return true;
        }
        let (Some(derived), Some(broken)) = (derived, broken) else { return false };
        let (rule, Lemma { predicate, cube, .. }) = (self.rule(*rule), &self.lemmas[broken]);
        let known = self.tables.iter().map(|table| table.allowed.len()).min().unwrap_or(0);
        let table = &mut self.tables[predicate.0];
        table.allow(table.focus(derived, cube));
        // What follows from an allowed state is allowed too, but only a fact fixes every cell of its arrays.
        if (rule.body.is_empty() || self.language.cells == 0) && bounded::holds(&rule.constraint, values) == Some(true)
        {
            self.sampler.continue_from(*predicate, rule.derived(values), 60);
            for (table, states) in self.tables.iter_mut().zip(&mut self.sampler.states) {
                states.drain(..).for_each(|state| table.allow_state(&state, false, &mut self.rng));
            }
        }
        self.drop_refuted(known);
        true
    }

    /// Drops the lemmas against an allowed point, looking at the points from `first` on, and what was proved with them.
    fn drop_refuted(&mut self, first: usize) {
        let refuted = |lemma: &mut Lemma| {
            self.tables[lemma.predicate.0].allowed[first..].iter().any(|row| row.matches(&lemma.cube))
        };
        for dropped in self.lemmas.extract_if(.., refuted).collect::<Vec<_>>() {
            let rules = &self.problem.program.rules;
            let relied = |rule: usize, time: usize| {
                dropped.born < time && rules[rule].body.iter().any(|p| p.predicate == dropped.predicate)
            };
            self.lemmas.iter_mut().for_each(|lemma| lemma.kept_by.retain(|&rule, &mut time| !relied(rule, time)));
        }
    }
}

/// Where the premises' lemmas are needed in order to derive a conclusion.
fn indices(rule: &Rule, conclusion: &Term) -> Vec<Term> {
    let mut found = cell::indices(conclusion);
    found
        .extend(cell::indices(&rule.constraint).into_iter().filter(|index| !cell::indices(conclusion).contains(index)));
    found.truncate(MAX_INDICES);
    found
}
