//! The conjectures about one predicate: what is observed of it, and into which cases its states are split.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_horn_ir::{Kind, Op, PredicateId, Sort, Term, Value};

use super::Cases;
use super::region::{Observables, Region};
use crate::learn::{Atom, Candidate, Origin, cell};
use crate::polynomial::Polynomial;
use crate::rules::Program;
use crate::sample::{State, constants};

const MAX_COORDINATES: usize = 48;
const MAX_CONSTANTS: usize = 12;
const MAX_ATOMS: usize = 60;
/// How many directions are bounded without guards, and under each.
const MAX_DIRECTIONS: [usize; 2] = [90, 28];
/// How many guards split the states one at a time, and all together.
const MAX_GUARDS: [usize; 2] = [14, 7];
const MAX_LOCATIONS: usize = 12;
/// A partition with more regions is given up.
const MAX_REGIONS: usize = 64;

pub(super) struct Shape {
    observables: Observables,
    /// The first has no keys.
    partitions: Vec<Partition>,
}

/// A region for each list of values that the keys were seen to have.
struct Partition {
    keys: Vec<Term>,
    regions: Vec<(Vec<Value>, Region)>,
}

impl Shape {
    pub fn new(
        program: &Program,
        predicate: PredicateId,
        candidates: &[Candidate],
        locations: &[Term],
        cases: Cases,
    ) -> Self {
        let parameters = &program.parameters[predicate.0];
        let is_linear = |candidate: &&Candidate| {
            let is_product = |part: &Term| {
                part.operands_of(&Op::Mul)
                    .is_some_and(|all| all.iter().filter(|one| one.as_int().is_none()).count() > 1)
            };
            !candidate.atom.term().any(|part| is_product(part) || matches!(part.kind(), Kind::Apply(Op::Numeral(_), _)))
        };
        let is_written =
            |candidate: &Candidate| [Origin::Query, Origin::Guard].iter().any(|origin| candidate.comes_from(*origin));
        let mut candidates: Vec<_> = candidates
            .iter()
            .filter(is_linear)
            .filter(|candidate| !candidate.comes_from(Origin::Residue) || is_written(candidate))
            .collect();
        candidates.sort_by_key(|candidate| (!is_written(candidate), candidate.steps));
        let locations = if locations.len() <= MAX_LOCATIONS { locations } else { &[] };
        let mut written: Vec<_> = candidates.iter().filter(|candidate| is_written(candidate)).collect();
        written.sort_by_key(|candidate| {
            (candidate.steps + usize::from(candidate.is_half), !candidate.comes_from(Origin::Guard))
        });
        let is_free = |guard: &Term| guard.free_variables().iter().any(|variable| !locations.contains(variable));
        let guards = written.iter().map(|candidate| candidate.atom.term()).filter(is_free);
        let located = |guards: Vec<Term>| [locations, &guards].concat();
        let flags = locations.iter().filter(|location| *location.sort() == Sort::Bool).cloned();
        let keys = match cases {
            Cases::Locations => vec![locations.to_vec()],
            Cases::EachGuard => {
                flags.chain(guards).take(MAX_GUARDS[0]).map(|guard| vec![guard]).chain([locations.to_vec()]).collect()
            }
            Cases::AllGuardsEquations | Cases::AllGuards => vec![located(guards.take(MAX_GUARDS[1]).collect())],
        };
        let keys = [Vec::new()].into_iter().chain(keys.into_iter().filter(|keys| !keys.is_empty()));
        let observables = observables(program, parameters, &candidates, cases);
        Self { observables, partitions: keys.map(|keys| Partition { keys, regions: Vec::new() }).collect() }
    }

    pub fn include(&mut self, state: &State, widens: bool) {
        let seen = self.observables.observe(state);
        self.partitions.retain_mut(|Partition { keys, regions }| {
            let Some(values) = keys.iter().map(|key| key.evaluate(state)).collect::<Option<Vec<_>>>() else {
                return false;
            };
            match regions.iter_mut().find(|(known, _)| *known == values) {
                Some((_, region)) => region.include(&seen, &self.observables, widens),
                None => regions.push((values, Region::at(&seen))),
            }
            regions.len() <= MAX_REGIONS
        });
    }

    /// For each case, its condition and what holds under it.
    pub fn conjectures(&self) -> Vec<(Term, Vec<Term>)> {
        let Some((_, whole)) = self.partitions[0].regions.first() else {
            return vec![(Term::bool(true), vec![Term::bool(false)])];
        };
        let mut all = vec![(Term::bool(true), whole.facts(&self.observables, None))];
        for Partition { keys, regions } in &self.partitions[1..] {
            let case = |values: &[Value]| {
                Term::and(keys.iter().zip(values).map(|(key, value)| key.equals(&value.term(key.sort()))))
            };
            all[0].1.push(Term::or(regions.iter().map(|(values, _)| case(values))));
            let split = regions.iter().filter(|_| regions.len() > 1);
            all.extend(split.map(|(values, region)| (case(values), region.facts(&self.observables, Some(whole)))));
        }
        all
    }
}

fn observables(program: &Program, parameters: &[Term], candidates: &[&Candidate], cases: Cases) -> Observables {
    let mut coordinates: Vec<_> =
        parameters.iter().filter(|parameter| *parameter.sort() == Sort::Int).cloned().collect();
    // Inlining leaves many predicates without parameters or rules.
    let mut constants = if parameters.is_empty() { Vec::new() } else { constants(program) };
    constants.sort_by_key(|constant| constant.unsigned_abs());
    constants.truncate(MAX_CONSTANTS);
    let stops: BTreeSet<_> = constants.iter().copied().chain(-1..=1).collect();
    let mut order: Vec<_> = coordinates.iter().cloned().map(Polynomial::unknown).collect();
    let mut thresholds: BTreeMap<_, _> = order.iter().map(|direction| (direction.clone(), stops.clone())).collect();
    let mut atoms: Vec<_> = parameters.iter().filter(|parameter| *parameter.sort() == Sort::Bool).cloned().collect();
    for (position, a) in
        parameters.iter().enumerate().filter(|(_, parameter)| !matches!(parameter.sort(), Sort::Int | Sort::Bool))
    {
        atoms.extend(parameters[..position].iter().filter(|b| b.sort() == a.sort()).map(|b| a.equals(b)));
    }
    for Candidate { atom, steps, .. } in candidates {
        if let Some((direction, bound)) = atom.parts() {
            let reads = direction
                .monomials()
                .flat_map(|factor| factor.0)
                .filter(|factor| *steps == 0 && cell::reads_array(factor));
            coordinates.extend(reads.filter(|read| !coordinates.contains(read)).cloned().collect::<Vec<_>>());
            order.extend((!thresholds.contains_key(direction)).then(|| direction.clone()));
            thresholds.entry(direction.clone()).or_insert_with(|| (-1..=1).collect()).extend([bound, bound + 1]);
        }
        // Equations and bounds say the rest.
        if matches!(atom, Atom::Other(_)) || matches!(atom, Atom::Equal(..)) && *steps == 0 {
            atoms.extend(Some(atom.term()).filter(|term| !atoms.contains(term)));
        }
    }
    coordinates.truncate(MAX_COORDINATES);
    atoms.truncate(if cases == Cases::AllGuardsEquations { 0 } else { MAX_ATOMS });
    order.truncate(match cases {
        Cases::Locations => MAX_DIRECTIONS[0],
        Cases::AllGuardsEquations => 0,
        Cases::EachGuard | Cases::AllGuards => MAX_DIRECTIONS[1],
    });
    let directions =
        order.iter().map(|direction| (direction.to_term(), thresholds[direction].iter().copied().collect())).collect();
    Observables { coordinates, directions, atoms, constants, states_congruences: cases == Cases::EachGuard }
}

/// For each predicate, the parameters with few values: Booleans, and integers that are only ever set to constants.
pub(super) fn locations(program: &Program) -> Vec<Vec<Term>> {
    let is_candidate = |parameter: &&Term| matches!(parameter.sort(), Sort::Bool | Sort::Int);
    let mut all: Vec<Vec<_>> = program
        .parameters
        .iter()
        .map(|of_predicate| of_predicate.iter().filter(is_candidate).cloned().collect())
        .collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (rule, head) in program.rules.iter().filter_map(|rule| Some((rule, rule.head.as_ref()?))) {
            let sources = rule
                .body
                .iter()
                .flat_map(|premise| all[premise.predicate.0].iter().map(|term| term.instantiate(&premise.arguments)));
            let sources: Vec<_> = sources.collect();
            let varies =
                |term: &mut Term| *term.sort() == Sort::Int && !is_finite(&term.instantiate(&head.arguments), &sources);
            changed |= all[head.predicate.0].extract_if(.., varies).count() > 0;
        }
    }
    all
}

fn is_finite(term: &Term, sources: &[Term]) -> bool {
    let branches =
        term.operands_of(&Op::Ite).is_some_and(|parts| parts[1..].iter().all(|part| is_finite(part, sources)));
    term.as_int().is_some() || sources.contains(term) || branches
}
