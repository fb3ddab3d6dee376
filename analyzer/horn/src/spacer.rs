//! Z3's Spacer as a member of the portfolio. It works in a process of its own, beside the others.

use std::time::Duration;

use tensorproof_horn_ir::{Clause, HornSystem, Predicate, PredicateId, Term, Value, Variable};
use tensorproof_ir::Span;
use tensorproof_solver::{Answer, Generalization, HornAnswer, Solver};

use crate::rules::{Firing, Program, Rule, all_equal};

/// What each way of generalising may spend before the usual one gets the rest.
const TRIAL_EFFORT: Duration = Duration::from_secs(2);
const STEP_EFFORT: Duration = Duration::from_secs(1);
/// A premise of a fact is looked for among this many of the facts before it.
const MAX_SUPPLIERS: usize = 64;

#[derive(Default)]
pub(crate) struct Findings {
    pub derivations: Vec<Vec<Firing>>,
    /// With what was known, they rule out every goal whose query has no derivation.
    pub invariants: Option<Vec<Term>>,
}

/// Decides the `goals`, which are query rules, given invariants that are `known`. Says whether it decided all.
pub(crate) fn search(
    program: &Program,
    known: &[Term],
    mut goals: Vec<usize>,
    solver: &mut Solver,
    effort: Duration,
) -> (Findings, bool) {
    let mut findings = Findings::default();
    let quantified = program.has_arrays().then_some(Generalization::Quantified);
    let trials = [Generalization::Local].into_iter().chain(quantified).chain([Generalization::Global]);
    for (how, effort) in trials.map(|how| (how, TRIAL_EFFORT)).chain([(Generalization::Local, effort)]) {
        while !goals.is_empty() {
            let used: Vec<_> = program.derivers().chain(goals.iter().copied()).map(|n| &program.rules[n]).collect();
            match solver.spacer(&clauses(program, &used, known), how, effort) {
                Some(HornAnswer::Safe(invariants)) => {
                    let all: Vec<_> =
                        invariants.iter().zip(known).map(|(a, b)| Term::and([a.clone(), b.clone()])).collect();
                    let holds = |rule: &&Rule| {
                        let head =
                            rule.head.as_ref().map(|head| invariants[head.predicate.0].instantiate(&head.arguments));
                        solver.prove(&rule.premises(&all), &head.unwrap_or(Term::bool(false)), STEP_EFFORT)
                    };
                    if !used.iter().all(holds) {
                        break;
                    }
                    findings.invariants = Some(invariants);
                    goals.clear();
                }
                Some(HornAnswer::Unsafe(facts)) => {
                    let Some(derivation) = derivation(program, &goals, &facts, solver) else { break };
                    let query = derivation.last().and_then(|last| program.rules[last.rule].query());
                    goals.retain(|&goal| program.rules[goal].query() != query);
                    findings.derivations.push(derivation);
                }
                None => break,
            }
        }
    }
    (findings, goals.is_empty())
}

fn clauses(program: &Program, rules: &[&Rule], known: &[Term]) -> HornSystem {
    let sorts = |terms: &[Term]| terms.iter().map(|term| term.sort().clone()).collect::<Vec<_>>();
    let predicate = |parameters: &Vec<Term>| Predicate { name: String::new(), parameters: sorts(parameters) };
    let clause = |rule: &&Rule| Clause {
        variables: sorts(&rule.variables).into_iter().map(|sort| Variable { name: String::new(), sort }).collect(),
        body: rule.body.clone(),
        constraint: Term::and(rule.premises(known)),
        head: rule.head.clone(),
        span: Span::default(),
    };
    HornSystem {
        predicates: program.parameters.iter().map(predicate).collect(),
        clauses: rules.iter().map(clause).collect(),
    }
}

/// Finds a firing for each fact in turn, and then one of a goal.
fn derivation(
    program: &Program,
    goals: &[usize],
    facts: &[(PredicateId, Vec<Value>)],
    solver: &mut Solver,
) -> Option<Vec<Firing>> {
    let constants = |(predicate, values): &(PredicateId, Vec<Value>)| {
        let parameters = program.parameters.get(predicate.0).filter(|all| all.len() == values.len())?;
        Some(values.iter().zip(parameters).map(|(value, parameter)| value.term(parameter.sort())).collect::<Vec<_>>())
    };
    let arguments = facts.iter().map(constants).collect::<Option<Vec<_>>>()?;
    let firing = |position: usize| {
        let rules = facts.get(position).map_or_else(|| goals.to_vec(), |fact| program.sources(fact.0).collect());
        rules.into_iter().find_map(|number| {
            let rule = &program.rules[number];
            let suppliers = rule.body.iter().map(|premise| {
                let earlier =
                    (0..position).rev().filter(|&fact| facts[fact].0 == premise.predicate).take(MAX_SUPPLIERS);
                earlier.map(|fact| (fact, all_equal(&premise.arguments, &arguments[fact]))).collect::<Vec<_>>()
            });
            let suppliers: Vec<_> = suppliers.collect();
            let mut demands: Vec<_> =
                suppliers.iter().map(|all| Term::or(all.iter().map(|one| one.1.clone()))).collect();
            demands.extend(arguments.get(position).map(|values| all_equal(rule.head_arguments(), values)));
            demands.push(rule.constraint.clone());
            let Answer::Sat(values) = solver.check(&demands, &rule.variables, STEP_EFFORT) else { return None };
            let chosen = |all: &Vec<(usize, Term)>| Some(all.iter().find(|one| one.1.holds(&values) != Some(false))?.0);
            Some(Firing { rule: number, premises: suppliers.iter().map(chosen).collect::<Option<_>>()?, values })
        })
    };
    (0..=facts.len()).map(firing).collect()
}
