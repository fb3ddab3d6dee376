//! The only code that may say "proved" or "violated". It reads the clauses as they were written, and trusts
//! nothing that the searches did.

use std::time::Duration;

use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Application, Clause, HornSystem, Term, Value};

use crate::{Solver, Trace, bounded, fixpoint};

/// Whether each invariant speaks of its predicate's parameters and of nothing else.
pub(crate) fn are_closed(system: &HornSystem, invariants: &[Term]) -> bool {
    system.predicates.iter().zip(invariants).all(|(predicate, invariant)| {
        let parameters = predicate.variables();
        invariant.free_variables().iter().all(|variable| parameters.contains(variable))
    })
}

/// Whether the invariants make the clause true: by the solver if there is one, and else by the domains.
pub(crate) fn clause_holds(
    clause: &Clause,
    invariants: &[Term],
    solver: Option<&mut Solver>,
    effort: Duration,
) -> bool {
    let meaning = |call: &Application| invariants[call.predicate.0].instantiate(&call.arguments);
    let premises = Term::and(clause.body.iter().map(meaning).chain([clause.constraint.clone()]));
    let conclusion = clause.head.as_ref().map_or(Term::bool(false), meaning);
    let open = conclusion.conjuncts().iter().filter(|part| !premises.conjuncts().contains(part));
    let (open, premises) = (Term::and(open.cloned()), [premises.clone()]);
    if open.as_bool() == Some(true) || premises[0].as_bool() == Some(false) {
        return true;
    }
    let Some(solver) = solver else { return fixpoint::proves(&premises, &open) };
    let parts = open.conjuncts();
    solver.prove(&premises, &open, effort / 4) || parts.iter().all(|part| solver.prove(&premises, part, effort))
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
    use tensorproof_horn_ir::Sort;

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
            let invariants = [x.at_most(&Term::int(limit))];
            system
                .clauses
                .iter()
                .map(|clause| clause_holds(clause, &invariants, None, Duration::ZERO))
                .collect::<Vec<_>>()
        };
        assert_eq!([-1, 1, 2].map(holding), [[false, false, true], [true, false, true], [true, true, false]]);
        assert!(!are_closed(&system, &[x.at_most(&Term::variable(1, Sort::Int))]));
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
