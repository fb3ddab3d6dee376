//! Invariants without a solver: abstract interpretation of the rules.

mod formula;
mod space;

use formula::formula;
use space::Space;
use tensorproof_domains::Lattice;
use tensorproof_domains::Product;
use tensorproof_domains::fixpoint::{self, Ascent, Edge};
use tensorproof_horn_ir::{Sort, Term};
use tensorproof_limits::Deadline;

use crate::rules::{Flow, Program, Rule};

/// How often a predicate grows by joins before it is widened.
const WIDENING_DELAY: usize = 3;
const NARROWING_PASSES: usize = 2;
/// A predicate's further parameters are not tracked.
const MAX_TRACKED: usize = 24;

/// An inductive invariant for each predicate. All are `true` if the deadline passes first.
pub(crate) fn invariants(program: &Program, flow: &Flow, deadline: &Deadline) -> Vec<Term> {
    let tracked = program.predicates().map(|predicate| {
        let parameters = program.parameters[predicate.0].iter().zip(flow.parameters(predicate));
        let scalars =
            parameters.filter(|(variable, role)| role.matters && matches!(variable.sort(), Sort::Int | Sort::Bool));
        scalars.map(|(variable, _)| variable.clone()).take(MAX_TRACKED).collect()
    });
    let mut iteration =
        Iteration { program, tracked: tracked.collect(), formulas: vec![Term::bool(false); program.parameters.len()] };
    match iteration.run(flow, deadline) {
        Some(()) => iteration.formulas,
        None => vec![Term::bool(true); program.parameters.len()],
    }
}

/// True only if the premises imply the conclusion.
pub(crate) fn proves(premises: &[Term], conclusion: &Term) -> bool {
    let premises = Term::and(premises.iter().cloned());
    let space = Space::new(&[], &[premises.clone(), conclusion.clone()]);
    let cases = space.cases(&premises);
    let follows =
        |part: &Term| premises.conjuncts().contains(part) || space.assume(cases.clone(), part, false).is_empty();
    conclusion.conjuncts().iter().all(follows)
}

struct Iteration<'a> {
    program: &'a Program,
    tracked: Vec<Vec<Term>>,
    formulas: Vec<Term>,
}

impl Iteration<'_> {
    fn run(&mut self, flow: &Flow, deadline: &Deadline) -> Option<()> {
        let rules = &self.program.rules;
        let (derivations, edges): (Vec<_>, Vec<_>) = (rules.iter())
            .filter_map(|rule| {
                let sources = rule.body.iter().map(|premise| premise.predicate.0).collect();
                Some((rule, Edge { sources, target: rule.head.as_ref()?.predicate.0, is_cyclic: flow.loops(rule) }))
            })
            .unzip();
        let start = |tracked: &Vec<Term>| Ascent::new(Product::bottom(tracked.len()), WIDENING_DELAY);
        let mut ascents: Vec<_> = self.tracked.iter().map(start).collect();
        fixpoint::solve(&mut ascents, &edges, |edge, ascents| {
            for &source in &edges[edge].sources {
                self.formulas[source] = formula(ascents[source].value(), &self.tracked[source]);
            }
            self.post(derivations[edge], deadline)
        })?;
        let mut states: Vec<_> = ascents.iter().map(|ascent| ascent.value().clone()).collect();
        self.formulas = states.iter().zip(&self.tracked).map(|(state, tracked)| formula(state, tracked)).collect();
        // Meeting an inductive invariant with what it derives leaves it inductive.
        for predicate in (0..NARROWING_PASSES)
            .flat_map(|_| self.program.predicates())
            .filter(|predicate| edges.iter().any(|edge| edge.is_cyclic && edge.target == predicate.0))
            .collect::<Vec<_>>()
        {
            let mut derived = Product::bottom(self.tracked[predicate.0].len());
            for rule in rules.iter().filter(|rule| rule.head.as_ref().is_some_and(|head| head.predicate == predicate)) {
                derived = derived.join(&self.post(rule, deadline)?);
            }
            states[predicate.0] = states[predicate.0].meet(&derived);
            self.formulas[predicate.0] = formula(&states[predicate.0], &self.tracked[predicate.0]);
        }
        Some(())
    }

    fn post(&self, rule: &Rule, deadline: &Deadline) -> Option<Product> {
        let head = rule.head.as_ref().filter(|_| !deadline.has_passed())?;
        let tracked = &self.tracked[head.predicate.0];
        let first_unused = rule.terms().map(Term::variable_limit).fold(rule.variables.len(), usize::max);
        let result =
            |(offset, parameter): (usize, &Term)| Term::variable(first_unused + offset, parameter.sort().clone());
        let results: Vec<_> = tracked.iter().enumerate().map(result).collect();
        let assigned = results
            .iter()
            .zip(tracked)
            .map(|(result, parameter)| result.equals(&parameter.instantiate(&head.arguments)));
        let formula = Term::and(rule.premises(&self.formulas).into_iter().chain(assigned));
        let cases = Space::new(&results, std::slice::from_ref(&formula)).cases(&formula);
        Some(cases.iter().fold(Product::bottom(results.len()), |all, case| all.join(&case.truncate(results.len()))))
    }
}
