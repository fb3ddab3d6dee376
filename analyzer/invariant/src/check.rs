//! The only code that may say "proved" or "violated". It reads the clauses as they were written, and trusts
//! nothing that the searches did.

use std::time::Duration;

use rustc_hash::FxHashSet;
use tensorproof_ir::horn::{Application, Clause, HornSystem, Term, Value};

use crate::{Solver, Trace, fixpoint};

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
        if !clause.body.iter().all(known) || !clause.constraint.holds(&values)? {
            return None;
        }
        if let Some(head) = &clause.head {
            derived.insert(fact(head)?);
        }
    }
    trace.steps.last().map(|last| last.clause).filter(|&last| system.clauses[last].head.is_none())
}
