//! The only code that may say "proved" or "violated". It reads the clauses as they were written, and trusts
//! nothing that the searches did.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Application, Clause, Function, HornSystem, Sort, Term, Value};
use tensorproof_solver::Solver;

use crate::data::fold::{self, Fold};
use crate::{Trace, bounded, fixpoint};

const EFFORT: Duration = Duration::from_secs(4);

/// A meaning for each predicate: an invariant, or else exactly what its clauses derive.
///
/// The second kind is a definition only if it does not rest on itself. Its own clauses then hold by that definition,
/// and as a premise it is unfolded over new variables, so the solver meets no quantifier for it.
pub(crate) struct Certificate<'a> {
    system: &'a HornSystem,
    invariants: Vec<Option<Term>>,
    /// The clauses that conclude each predicate without an invariant.
    sources: Vec<Vec<&'a Clause>>,
    /// Each predicate comes after those that its meaning calls.
    order: Vec<usize>,
    folds: Vec<(Fold, Sort)>,
}

impl<'a> Certificate<'a> {
    /// `None` if an invariant speaks of anything but its predicate's parameters, or a definition is circular.
    pub fn new(system: &'a HornSystem, invariants: Vec<Option<Term>>) -> Option<Self> {
        let count = system.predicates.len();
        for (predicate, invariant) in system.predicates.iter().zip(&invariants) {
            let parameters = predicate.variables();
            invariant.iter().flat_map(Term::free_variables).all(|free| parameters.contains(&free)).then_some(())?;
        }
        let (mut sources, mut callers, mut waiting) =
            (vec![Vec::new(); count], vec![Vec::new(); count], vec![0; count]);
        let heads = system.clauses.iter().filter_map(|clause| Some((clause, clause.head.as_ref()?.predicate.0)));
        for (clause, head) in heads.filter(|(_, head)| invariants[*head].is_none()) {
            sources[head].push(clause);
            waiting[head] += clause.body.len();
            clause.body.iter().for_each(|premise| callers[premise.predicate.0].push(head));
        }
        let mut order: Vec<_> = (0..count).filter(|&predicate| waiting[predicate] == 0).collect();
        for position in 0..count {
            for &caller in &callers[*order.get(position)?] {
                waiting[caller] -= 1;
                order.extend((waiting[caller] == 0).then_some(caller));
            }
        }
        Some(Self { system, folds: fold::folds_in(invariants.iter().flatten()), invariants, sources, order })
    }

    /// Whether the meanings make the clause true: by the solver if there is one, and else by the domains.
    pub fn holds(&self, clause: &Clause, solver: Option<&mut Solver>) -> bool {
        let head = clause
            .head
            .as_ref()
            .map(|head| Some(self.invariants[head.predicate.0].as_ref()?.instantiate(&head.arguments)));
        let Some(conclusion) = head.unwrap_or(Some(Term::bool(false))).filter(|claim| claim.as_bool() != Some(true))
        else {
            return true;
        };
        let mut unused = clause.terms().map(Term::variable_limit).fold(clause.variables.len(), usize::max);
        let premises =
            Term::and(clause.body.iter().map(|call| self.unfold(call, &mut unused)).chain([clause.constraint.clone()]));
        let open =
            Term::and(conclusion.conjuncts().iter().filter(|part| !premises.conjuncts().contains(part)).cloned());
        if open.as_bool() == Some(true) || premises.as_bool() == Some(false) {
            return true;
        }
        let mut premises = vec![premises];
        premises.extend([&premises[0], &open].map(|formula| fold::axioms(&self.folds, formula)).concat());
        let Some(solver) = solver else { return fixpoint::proves(&premises, &open) };
        let parts = open.conjuncts();
        parts.len() > 1 && solver.prove(&premises, &open, EFFORT / 16)
            || parts.iter().all(|part| solver.prove(&premises, part, EFFORT))
    }

    /// Each meaning as a formula over its predicate's parameters, and the order in which they can be defined.
    pub fn definitions(self) -> (Vec<Term>, Vec<usize>) {
        let by_name = |call: &Application, _: &mut usize| {
            let predicate = &self.system.predicates[call.predicate.0];
            let function =
                Function { name: predicate.name.clone(), parameters: predicate.parameters.clone(), result: Sort::Bool };
            Term::call(&Arc::new(function), call.arguments.clone())
        };
        let definition = |predicate: usize| {
            let parameters = self.system.predicates[predicate].variables();
            let case = |clause: &&Clause| {
                let body = derivation(clause, &parameters, &mut parameters.len(), &by_name);
                Term::exists(
                    body.free_variables().into_iter().filter(|free| !parameters.contains(free)).collect(),
                    body,
                )
            };
            self.invariants[predicate].clone().unwrap_or_else(|| Term::or(self.sources[predicate].iter().map(case)))
        };
        ((0..self.invariants.len()).map(definition).collect(), self.order)
    }

    /// A formula that some values of the variables from `unused` on make true, exactly if the call holds.
    fn unfold(&self, call: &Application, unused: &mut usize) -> Term {
        if let Some(invariant) = &self.invariants[call.predicate.0] {
            return invariant.instantiate(&call.arguments);
        }
        let case =
            |clause: &&Clause| derivation(clause, &call.arguments, unused, &|call, unused| self.unfold(call, unused));
        Term::or(self.sources[call.predicate.0].iter().map(case))
    }
}

/// That the clause derives a fact with these arguments, over new variables from `unused` on.
fn derivation(
    clause: &Clause,
    fact: &[Term],
    unused: &mut usize,
    meaning: &dyn Fn(&Application, &mut usize) -> Term,
) -> Term {
    let results = clause.head.as_ref().map_or(&[][..], |head| &head.arguments);
    let mut values: Vec<_> = clause
        .variables
        .iter()
        .zip(*unused..)
        .map(|(variable, id)| Term::variable(id, variable.sort.clone()))
        .collect();
    *unused += values.len();
    for (id, argument) in
        results.iter().zip(fact).filter_map(|(result, argument)| Some((result.as_variable()?, argument)))
    {
        if argument.size() == 1 {
            values[id] = argument.clone();
        }
    }
    let premises = clause.body.iter().map(|call| meaning(&call.map(|argument| argument.instantiate(&values)), unused));
    let equations = results.iter().zip(fact).map(|(result, argument)| argument.equals(&result.instantiate(&values)));
    Term::and(premises.chain([clause.constraint.instantiate(&values)]).chain(equations))
}

/// Executes the trace, and gives the query that its last step breaks.
pub(crate) fn replay(system: &HornSystem, trace: &Trace) -> Option<usize> {
    let mut derived = FxHashSet::default();
    for step in &trace.steps {
        let clause = &system.clauses[step.clause];
        let values: Vec<_> = step.values.iter().cloned().map(Some).collect();
        let fact = |call: &Application| {
            let arguments = call.arguments.iter().map(|argument| argument.evaluate(&values));
            Some((call.predicate, arguments.collect::<Option<Vec<Value>>>()?))
        };
        let known = |premise: &Application| fact(premise).is_some_and(|fact| derived.contains(&fact));
        if !clause.body.iter().all(known) || !bounded::holds(&clause.constraint, &values)? {
            return None;
        }
        if let Some(head) = &clause.head {
            derived.insert(fact(head)?);
        }
    }
    trace.steps.last().map(|last| last.clause).filter(|&last| system.clauses[last].head.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Step;

    fn counter() -> HornSystem {
        let text = "(declare-rel p (Int)) (declare-var x Int)
            (rule (p 0)) (rule (=> (and (p x) (< x 2)) (p (+ x 1)))) (query (and (p x) (> x 1)))";
        tensorproof_smtlib::read_horn(text).unwrap()
    }

    #[test]
    fn each_wrong_invariant_breaks_its_clause() {
        let (system, x) = (counter(), Term::variable(0, Sort::Int));
        let holding = |limit| {
            let certificate = Certificate::new(&system, vec![Some(x.at_most(&Term::int(limit)))]).unwrap();
            system.clauses.iter().map(|clause| certificate.holds(clause, None)).collect::<Vec<_>>()
        };
        assert_eq!([-1, 1, 2].map(holding), [[false, false, true], [true, false, true], [true, true, false]]);
        assert!(Certificate::new(&system, vec![Some(x.at_most(&Term::variable(1, Sort::Int)))]).is_none());
    }

    #[test]
    fn a_predicate_means_what_it_derives_only_if_that_is_not_circular() {
        assert!(Certificate::new(&counter(), vec![None]).is_none());
        let holds = |failure: &str| {
            let text = format!(
                "(declare-rel step (Int Int)) (declare-var x Int) (declare-var y Int) (declare-var d Int)
                (rule (=> (<= 1 d 2) (step x (+ x d)))) (query (and (step 0 x) (step x y) {failure}))"
            );
            let system = tensorproof_smtlib::read_horn(&text).unwrap();
            Certificate::new(&system, vec![None]).unwrap().holds(&system.clauses[1], None)
        };
        assert_eq!([holds("(> y 4)"), holds("(= y 3)")], [true, false], "each call has variables of its own");
    }

    #[test]
    fn a_trace_replays_only_if_every_step_follows() {
        let replays = |steps: &[(usize, i128)]| {
            let steps = steps.iter().map(|&(clause, x)| Step { clause, values: vec![Value::Int(x)] }).collect();
            replay(&counter(), &Trace { steps })
        };
        assert_eq!(replays(&[(0, 0), (1, 0), (1, 1), (2, 2)]), Some(2));
        assert_eq!(replays(&[(0, 0), (1, 1), (2, 2)]), None, "a premise is not derived");
        assert_eq!(replays(&[(0, 0), (1, 0), (2, 1)]), None, "the query's constraint is false");
        assert_eq!(replays(&[(0, 0), (1, 0)]), None, "it ends in no query");
    }
}
