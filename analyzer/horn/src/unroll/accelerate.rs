//! Rules that stand for many trips around a loop, along one path on which each integer moves by a fixed step.
//!
//! The path's conditions are linear in what moves, so they hold on every trip if they hold on the first and the last.

use std::time::Duration;

use tensorproof_horn_ir::{Kind, Op, Sort, Term, Value};
use tensorproof_solver::{Answer, Solver};

use crate::implicant::Implicant;
use crate::polynomial::Polynomial;
use crate::rules::{Firing, Program, Rule};
use crate::sample::State;

const EFFORT: Duration = Duration::from_millis(50);
/// How many paths of one rule are looked at, and how many leaps a program gets.
const MAX_PATHS: usize = 12;
const MAX_LEAPS: usize = 24;
/// Every trip is replayed, so their number is bounded.
const MAX_TRIPS: i128 = 200_000;
const MAX_FIRINGS: usize = 600_000;

pub(super) struct Leap {
    /// Its last variable is the number of trips. The other locals have the same values on each.
    pub rule: Rule,
    /// The rule of one trip.
    trip: usize,
}

pub(super) fn leaps(program: &Program, solver: &mut Solver) -> Vec<Leap> {
    let mut found = Vec::new();
    for (trip, rule) in program.rules.iter().enumerate() {
        if found.len() >= MAX_LEAPS || !matches!(&rule.body[..], [only] if rule.derives(only.predicate)) {
            continue;
        }
        let mut session = solver.session();
        session.assert(std::slice::from_ref(&rule.constraint));
        for _ in 0..MAX_PATHS {
            let Answer::Sat(model) = session.check(&[], &rule.variables, EFFORT) else { break };
            let mut path = Implicant::new(&model);
            let results = rule.head_arguments().iter().map(|argument| match argument.sort() {
                Sort::Bool => path.decide(argument).map(Term::bool),
                _ => path.resolve(argument),
            });
            let Some(results) =
                results.collect::<Option<Vec<_>>>().filter(|_| path.decide(&rule.constraint) == Some(true))
            else {
                break;
            };
            session.assert(&[!Term::and(path.literals.clone())]);
            found.extend(leap(rule, path.literals, &results, &model).map(|rule| Leap { rule, trip }));
        }
    }
    found
}

fn leap(rule: &Rule, mut conditions: Vec<Term>, results: &[Term], model: &State) -> Option<Rule> {
    let (parameters, trips) = (&rule.body[0].arguments, Term::variable(rule.variables.len(), Sort::Int));
    let mut steps = Vec::new();
    for (parameter, result) in parameters.iter().zip(results) {
        let is_integer = *parameter.sort() == Sort::Int;
        let change = is_integer.then(|| Polynomial::difference(result, parameter).to_term());
        let step = change.as_ref().map_or(Some(0), |change| change.evaluate(model)?.as_int())?;
        conditions.push(change.map_or_else(|| result.equals(parameter), |change| change.equals(&Term::int(step))));
        steps.push(step);
    }
    let moves =
        |part: &Term| part.any(|inner| inner.as_variable().and_then(|id| steps.get(id)).is_some_and(|step| *step != 0));
    let bends = |part: &Term| match part.kind() {
        Kind::Apply(Op::Mul, factors) => {
            factors.iter().filter(|factor| factor.as_int().is_none()).count() > 1 && moves(part)
        }
        // A quotient by a constant is monotone, which is as good wherever it is compared with a constant.
        Kind::Apply(Op::Add | Op::Le | Op::Lt | Op::Eq | Op::And | Op::Div, _) | Kind::Variable(_) => false,
        _ => moves(part),
    };
    let guard = Term::and(conditions);
    if steps.iter().all(|step| *step == 0) || guard.any(bends) {
        return None;
    }
    let after = |count: Term| {
        let moved = |(parameter, &step): (&Term, _)| {
            if step == 0 { parameter.clone() } else { parameter.clone() + Term::int(step) * count.clone() }
        };
        parameters.iter().zip(&steps).map(moved).collect::<Vec<_>>()
    };
    let last = guard.instantiate(&after(trips.clone() - Term::int(1)));
    let mut leap = Rule {
        constraint: Term::and([Term::int(2).at_most(&trips), trips.at_most(&Term::int(MAX_TRIPS)), guard, last]),
        ..rule.clone()
    };
    leap.head.as_mut()?.arguments = after(trips.clone());
    leap.variables.push(trips);
    Some(leap)
}

/// The derivation with the trips of each leap spelt out. The leaps are numbered from `first` on.
pub(super) fn expand(derivation: Vec<Firing>, leaps: &[Leap], first: usize) -> Option<Vec<Firing>> {
    let (mut expanded, mut positions) = (Vec::new(), Vec::new());
    for mut firing in derivation {
        firing.premises = firing.premises.iter().map(|&premise| positions[premise]).collect();
        if let Some(leap) = firing.rule.checked_sub(first).map(|number| &leaps[number]) {
            let trips = firing.values.pop()?.as_ref().and_then(Value::as_int)?;
            firing = Firing {
                rule: leap.trip,
                values: firing.values.split_off(leap.rule.body[0].arguments.len()),
                ..firing
            };
            for _ in 1..trips {
                expanded.push(firing.clone());
                firing.premises = vec![expanded.len() - 1];
            }
        }
        positions.push(expanded.len());
        expanded.push(firing);
        (expanded.len() <= MAX_FIRINGS).then_some(())?;
    }
    Some(expanded)
}
