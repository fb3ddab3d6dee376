//! The atoms from which lemmas may be built: what the program compares and assigns, restated over cells
//! and carried from loop to loop.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_horn_ir::{PredicateId, Sort, Term};

use super::atom::{Atom, cases};
use super::candidate::{Candidate, Origin};
use super::cell::{self, cell, cells_of, is_cell};
use super::view::{Substitution, View, apply};
use super::{Language, Problem, templates};
use crate::polynomial::Polynomial;
use crate::rules::{Flow, Program};

/// How many atoms a predicate may take from the program, for each time that loops are unrolled.
const MAX_DERIVED: usize = 220;

/// How an atom came about, and what may still be made of it.
#[derive(Clone, Copy)]
struct Lineage {
    origin: Origin,
    steps: usize,
    /// How many more times it may be pulled back through the body of a loop.
    unrolls: usize,
    /// Whether it came from an earlier loop, to which it need not return.
    inherited: bool,
}

struct Collector<'a> {
    program: &'a Program,
    flow: &'a Flow,
    language: &'a Language,
    candidates: Vec<Vec<Candidate>>,
    positions: FxHashMap<(PredicateId, Atom), usize>,
    visited: FxHashSet<(PredicateId, Term, usize, bool)>,
    pending: VecDeque<(PredicateId, Term, Lineage)>,
    limit: usize,
}

/// The candidates of each predicate.
pub(crate) fn collect(problem: &Problem, language: &Language) -> Vec<Vec<Candidate>> {
    let Problem { program, flow, deadline, .. } = *problem;
    let views: Vec<_> = program.rules.iter().map(|rule| View::new(rule, program, flow)).collect();
    let mut collector = Collector {
        program,
        flow,
        language,
        candidates: vec![Vec::new(); program.parameters.len()],
        positions: FxHashMap::default(),
        visited: FxHashSet::default(),
        pending: VecDeque::new(),
        limit: MAX_DERIVED * language.unrolls,
    };
    let (queries, others): (Vec<_>, Vec<_>) = views.iter().partition(|view| view.rule.head.is_none());
    queries.into_iter().chain(others).take_while(|_| !deadline.has_passed()).for_each(|view| collector.seed(view));
    for predicate in program.predicates().filter(|&predicate| language.wide && program.uses(predicate)) {
        let signs = templates::cell_signs(&program.parameters[predicate.0]);
        signs.iter().for_each(|sign| collector.add(predicate, sign, collector.fresh(Origin::Sign)));
    }
    while let Some((predicate, term, lineage)) = collector.pending.pop_front().filter(|_| !deadline.has_passed()) {
        views.iter().for_each(|view| collector.carry(view, predicate, &term, lineage));
    }
    collector.limit = usize::MAX;
    for predicate in
        program.predicates().filter(|&predicate| program.uses(predicate)).take_while(|_| !deadline.has_passed())
    {
        let known = &collector.candidates[predicate.0];
        for (term, origin) in templates::suggest(problem, predicate, known, language) {
            collector.record(predicate, &term, origin, 0);
        }
        if language.cells > 1 {
            collector.mirror(predicate);
        }
    }
    collector.candidates
}

/// How many cells it takes to state the queries.
pub(crate) fn cells_needed(program: &Program, flow: &Flow) -> usize {
    let ranks = program.parameters.iter().flatten().map(|parameter| cell::rank(parameter.sort()));
    let queries = program.rules.iter().filter(|rule| rule.head.is_none());
    let chosen =
        queries.map(|rule| index_counters(&View::new(rule, program, flow)).iter().filter(|v| rule.is_local(v)).count());
    ranks.chain(chosen).max().unwrap_or(0).min(cell::MAX_CELLS)
}

fn index_counters(view: &View) -> Vec<Term> {
    let mut counters: Vec<_> =
        view.accesses().iter().flat_map(|access| &access.indices).flat_map(|index| view.counters(index)).collect();
    counters.sort_unstable();
    counters.dedup();
    counters
}

impl Collector<'_> {
    fn fresh(&self, origin: Origin) -> Lineage {
        Lineage { origin, steps: 0, unrolls: self.language.unrolls, inherited: false }
    }

    fn seed(&mut self, view: &View) {
        let (rule, accesses) = (view.rule, view.accesses());
        let mut lifts = vec![Substitution::new()];
        if rule.head.is_none() {
            let counters = index_counters(view);
            let locals: Vec<_> = counters.iter().filter(|counter| rule.is_local(counter)).cloned().collect();
            let all_at_once = if locals.len() < self.language.cells { counters } else { locals };
            lifts.push(all_at_once.into_iter().rev().zip((0..self.language.cells).rev().map(cell)).collect());
        }
        lifts.extend(accesses.iter().flat_map(|access| view.lifts(&access.indices)));
        let mut seen = FxHashSet::default();
        lifts.retain(|lift| seen.insert(lift.clone()));
        let origin = if rule.head.is_none() { Origin::Query } else { Origin::Guard };
        for case in rule.terms().flat_map(cases) {
            lifts.iter().for_each(|lift| self.offer_lifted(view, lift, &case.comparison, self.fresh(origin), true));
        }
        for limit in view.limits_as_counters().iter().filter(|_| rule.head.is_none()) {
            let rewritten = Lineage { steps: 1, unrolls: self.language.unrolls - 1, ..self.fresh(origin) };
            for case in cases(&rule.constraint) {
                self.offer(view, &apply(limit, &case.comparison), rewritten, false);
            }
        }
        for access in &accesses {
            let fixed = Lineage { unrolls: 0, ..self.fresh(Origin::Index) };
            for (number, index) in access.indices.iter().enumerate().take(self.language.cells) {
                self.offer(view, &cell(number).equals(index), fixed, true);
            }
            let Some(value) = &access.written else { continue };
            let stored = Lineage { unrolls: self.language.unrolls - 1, ..self.fresh(Origin::Assignment) };
            for case in cases(&access.cell().equals(value)) {
                view.lifts(&access.indices)
                    .iter()
                    .for_each(|lift| self.offer_lifted(view, lift, &case.comparison, stored, true));
                let at_cell = case
                    .comparison
                    .rewrite(&mut |part| cell::element(&access.array).filter(|_| *part == access.cell()));
                let unlifted =
                    [at_cell, case.comparison.clone()].into_iter().filter(|_| !view.loops || self.language.wide);
                unlifted.collect::<Vec<_>>().iter().for_each(|term| self.offer(view, term, stored, true));
            }
        }
        self.seed_arguments(view);
    }

    /// Equates each parameter with what the rule passes to it.
    fn seed_arguments(&mut self, view: &View) {
        let Some(head) = &view.rule.head else { return };
        let lineage = Lineage { unrolls: 0, ..self.fresh(if view.loops { Origin::Assignment } else { Origin::Start }) };
        for (parameter, argument) in self.program.parameters[head.predicate.0].iter().zip(&head.arguments) {
            let Some((parameter, argument)) = cell::element(parameter).zip(cell::element(argument)) else { continue };
            let Some(argument) =
                view.restated_in_head(&argument).filter(|_| !view.loops || cells_of(&parameter).is_empty())
            else {
                continue;
            };
            let cases = cases(&parameter.equals(&argument));
            cases
                .iter()
                .filter(|case| case.hits.is_empty())
                .for_each(|case| self.add(head.predicate, &case.comparison, lineage));
        }
    }

    /// Passes an atom of `predicate` through a rule, in whichever directions the rule touches the predicate.
    fn carry(&mut self, view: &View, predicate: PredicateId, term: &Term, lineage: Lineage) {
        let Some(head) = &view.rule.head else { return };
        let next = Lineage { steps: lineage.steps + 1, ..lineage };
        for premise in
            view.rule.body.iter().filter(|premise| premise.predicate == predicate && predicate != head.predicate)
        {
            if let Some(later) = view.restated_in_head(&term.instantiate(&premise.arguments)) {
                let lineage = if view.loops { lineage } else { Lineage { inherited: true, unrolls: 0, ..next } };
                self.add(head.predicate, &later, lineage);
            }
        }
        if head.predicate != predicate || lineage.inherited && !view.loops {
            return;
        }
        let before = term.instantiate(&head.arguments);
        let places_cell = !cell::reads_array(term) && !cells_of(term).is_empty();
        if !view.loops {
            if let Some(at_start) = view.restated_in_head(&before).filter(|_| !cell::reads_array(term)) {
                self.add(predicate, &at_start, Lineage { unrolls: 0, ..next });
            }
            self.pull_back(
                view,
                &before,
                Lineage { unrolls: if places_cell { 0 } else { self.language.unrolls }, ..lineage },
            );
            return;
        }
        if let Some(renamed) = view.restated_from_head(term) {
            self.offer(view, &renamed, lineage, false);
        }
        // What a counter reads one round later is better said of a cell.
        let follows_counter = cell::indices(term)
            .iter()
            .any(|index| cells_of(index).is_empty() && index.instantiate(&head.arguments) != *index);
        if lineage.unrolls > usize::from(follows_counter) && !places_cell {
            self.pull_back(view, &before, Lineage { unrolls: lineage.unrolls - 1, ..next });
        }
    }

    /// Offers the premises each case of a precondition. Where it reads what the rule has just written, the
    /// counter gives way to the cell, and the cell to the counter.
    fn pull_back(&mut self, view: &View, precondition: &Term, lineage: Lineage) {
        for case in cases(precondition) {
            for solution in view.solutions(&case.hits) {
                self.offer_lifted(view, &solution, &case.comparison, lineage, false);
            }
            let at_write = |(read, written): &(Term, Term)| is_cell(read).then(|| (read.clone(), written.clone()));
            let at_writes: Vec<_> = case.hits.iter().filter_map(at_write).collect();
            if !case.hits.is_empty() {
                self.offer(view, &apply(&at_writes, &case.comparison), Lineage { unrolls: 0, ..lineage }, false);
            }
        }
    }

    /// The bounds of a local may mention the counter that the lift replaces, so they go in first.
    fn offer_lifted(&mut self, view: &View, lift: &Substitution, comparison: &Term, lineage: Lineage, to_head: bool) {
        self.offer(view, &apply(lift, comparison), lineage, to_head);
        if !lift.is_empty() && view.rule.head.is_some() {
            let bounded = view.at_bounds(comparison).into_iter().filter(|term| term != comparison);
            bounded.for_each(|term| self.offer(view, &apply(lift, &term), lineage, to_head));
        }
    }

    /// Adds a comparison of the rule's variables to each predicate that can express it.
    fn offer(&mut self, view: &View, comparison: &Term, lineage: Lineage, to_head: bool) {
        let head = view.rule.head.as_ref().filter(|_| to_head);
        if let Some((head, term)) = head.zip(view.restated_in_head(comparison)) {
            self.add(
                head.predicate,
                &term,
                if view.loops { lineage } else { Lineage { inherited: true, unrolls: 0, ..lineage } },
            );
        }
        for (predicate, term) in view.at_bounds(comparison).iter().flat_map(|term| view.restated_in_body(term)) {
            self.add(predicate, &term, lineage);
        }
    }

    /// Records a comparison of the predicate's parameters, and queues it to be carried on.
    fn add(&mut self, predicate: PredicateId, comparison: &Term, lineage: Lineage) {
        let alone = cells_of(comparison) == [cell(1)];
        let comparison = if alone { cell::at(comparison, &[cell(0), cell(0)]) } else { comparison.clone() };
        for (variant, term) in [comparison.clone()].into_iter().chain(recentred(&comparison)).enumerate() {
            let lineage = Lineage { steps: lineage.steps + variant.min(1), ..lineage };
            let Some(term) = self.record(predicate, &term, lineage.origin, lineage.steps) else { continue };
            if self.visited.insert((predicate, term.clone(), lineage.unrolls, lineage.inherited)) {
                self.pending.push_back((predicate, term, lineage));
            }
        }
    }

    /// The comparison in normal form, unless it is trivial, out of the language or over the limit.
    fn record(&mut self, predicate: PredicateId, comparison: &Term, origin: Origin, steps: usize) -> Option<Term> {
        let atoms = Atom::of(comparison);
        let term = atoms.first()?.term();
        let allowed =
            |variable: &Term| match variable.as_variable().and_then(|id| self.flow.parameters(predicate).get(id)) {
                Some(parameter) => parameter.matters,
                None => (0..self.language.cells).any(|number| cell(number) == *variable),
            };
        if !term.free_variables().iter().all(allowed) {
            return None;
        }
        let candidates = &mut self.candidates[predicate.0];
        for (number, atom) in atoms.into_iter().enumerate() {
            let key = (predicate, atom.clone());
            if candidates.len() >= self.limit && !self.positions.contains_key(&key) {
                return None;
            }
            let position = *self.positions.entry(key).or_insert_with(|| {
                candidates.push(Candidate { atom, origins: 0, steps, is_half: true });
                candidates.len() - 1
            });
            candidates[position].is_half &= number > 0;
            candidates[position].origins |= 1 << origin as u16;
            candidates[position].steps = candidates[position].steps.min(steps);
        }
        Some(term)
    }

    /// Whatever can be said of the first cell alone can be said of the second.
    fn mirror(&mut self, predicate: PredicateId) {
        for candidate in self.candidates[predicate.0].clone() {
            let term = candidate.atom.term();
            let mirrored =
                Atom::of(&cell::at(&term, &[cell(1)])).into_iter().next().filter(|_| cells_of(&term) == [cell(0)]);
            let unseen = mirrored.filter(|atom| !self.positions.contains_key(&(predicate, atom.clone())));
            self.candidates[predicate.0].extend(unseen.map(|atom| Candidate { atom, ..candidate }));
        }
    }
}

/// The comparison again for each shifted or reversed index in it, with the cell moved onto that index.
fn recentred(comparison: &Term) -> Vec<Term> {
    let moved = |index: &Term| {
        let equation = Polynomial::difference(index, &cell(1));
        let inverse = equation.solve(&cell(0)).filter(|_| matches!(equation.coefficient(&cell(0)), Some(1 | -1)))?;
        Some(cell::at(comparison, &[cell::at(&inverse, &[cell(0), cell(0)])]))
    };
    let indices = cell::indices(comparison).into_iter().filter(|index| !is_cell(index) && *index.sort() == Sort::Int);
    if cells_of(comparison) == [cell(0)] { indices.filter_map(|index| moved(&index)).collect() } else { Vec::new() }
}
