//! Fits the ranking model to proofs of generated programs.

mod generate;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tensorproof_horn_ir::{HornSystem, PredicateId, Term};
use tensorproof_limits::Deadline;

use crate::data::Abstraction;
use crate::learn::rank::{FEATURES, Ranking, features, probability};
use crate::learn::{Language, Learner, Problem, cell, cells_needed};
use crate::rules::{Flow, Reduction, Rule};
use crate::sample::{Sampler, Shrink};
use crate::{Solver, fixpoint};

/// Each round proves new programs with the model of the round before.
const ROUNDS: usize = 3;
const LEARNER_STEPS: usize = 120;
const EFFORT: Duration = Duration::from_millis(20);
const EPOCHS: usize = 300;
/// Pulls each weight toward zero as strongly as this many examples would.
const REGULARIZATION: f64 = 1.0;

/// For each set of features, how many literals had it, and how many of those a proof needed.
type Examples = BTreeMap<u64, (f64, f64)>;

/// Trains on this many generated programs, and gives the text of `weights.txt`.
pub fn train(solver: &mut Solver, programs: usize) -> String {
    let (rng, mut examples, mut weights) = (&mut Rng::with_seed(1), Examples::new(), Vec::new());
    for round in 0..ROUNDS {
        let ranking = if round == 0 { Ranking::ByLength } else { Ranking::Model(weights) };
        for _ in 0..programs / ROUNDS {
            let system =
                tensorproof_smtlib::read_horn(&generate::program(rng)).expect("generated programs are well formed");
            let scalar = Abstraction::all(&system).into_iter().next().map(|abstraction| abstraction.system);
            observe(scalar.as_ref().unwrap_or(&system), &ranking, solver, &mut examples);
        }
        weights = fit(&examples);
    }
    FEATURES.iter().zip(weights).map(|((name, _), weight)| format!("{name} {weight:.2}\n")).collect()
}

/// Proves a program, and counts which literals the proof cannot do without. `None` if the learner had no part in it.
fn observe(system: &HornSystem, ranking: &Ranking, solver: &mut Solver, examples: &mut Examples) -> Option<()> {
    let deadline = &Deadline::default();
    let program = &Reduction::new(system, true, deadline).program;
    let flow = &Flow::new(program);
    let background = fixpoint::invariants(program, flow, deadline);
    let goal = program
        .rules
        .iter()
        .position(|rule| rule.head.is_none() && !fixpoint::proves(&rule.premises(&background), &Term::bool(false)))?;
    let mut sampler = Sampler::new(program, 1);
    sampler.explore(200, 6000, 300, deadline);
    let problem = Problem { program, flow, samples: &sampler.states, shrink: &Shrink::default(), ranking, deadline };
    let cells = cells_needed(program, flow);
    let language = if solver.calls().is_multiple_of(4) { Language::wide(cells) } else { Language::narrow(cells) };
    let mut lemmas: Vec<_> = background.iter().map(|invariant| invariant.conjuncts().to_vec()).collect();
    let mut learner = Learner::new(&problem, language, &mut lemmas, 1);
    (sampler.violations.is_empty() && learner.prove(goal, solver, LEARNER_STEPS)).then_some(())?;
    let describe =
        |(predicate, candidate, uses)| (predicate, features(candidate, flow.parameters(predicate), cells > 0), uses);
    let usage: Vec<_> = learner.usage().map(describe).collect();
    for (predicate, background) in background.iter().enumerate().rev() {
        for position in (background.conjuncts().len()..lemmas[predicate].len()).rev() {
            let lemma = lemmas[predicate].remove(position);
            let invariants = cell::invariants(&lemmas, &program.parameters);
            let holds = |rule: &Rule| {
                let conclusion =
                    rule.head.as_ref().map(|head| invariants[head.predicate.0].instantiate(&head.arguments));
                solver.prove(&rule.premises(&invariants), &conclusion.unwrap_or(Term::bool(false)), EFFORT)
            };
            if !program.rules.iter().rev().filter(|rule| rule.uses(PredicateId(predicate))).all(holds) {
                lemmas[predicate].push(lemma);
            }
        }
    }
    for (predicate, features, uses) in usage {
        for (features, uses) in features.into_iter().zip(uses) {
            let (seen, needed) = examples.entry(features).or_default();
            *seen += 1.0;
            *needed += f64::from(uses.iter().any(|lemma| lemmas[predicate.0].contains(lemma)));
        }
    }
    Some(())
}

/// Logistic regression by damped Newton steps, one weight at a time.
fn fit(examples: &Examples) -> Vec<f64> {
    let mut weights = vec![0.0; FEATURES.len()];
    for feature in (0..EPOCHS).flat_map(|_| 0..FEATURES.len()) {
        let (mut slope, mut curvature) = (-REGULARIZATION * weights[feature], REGULARIZATION);
        for (&features, &(seen, needed)) in examples.iter().filter(|(features, _)| *features >> feature & 1 == 1) {
            let predicted = probability(&weights, features);
            slope += needed - seen * predicted;
            curvature += seen * predicted * (1.0 - predicted);
        }
        weights[feature] += (slope / curvature).clamp(-1.0, 1.0);
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_recovers_the_frequencies() {
        let weights = fit(&Examples::from([(0b01, (10_000.0, 100.0)), (0b11, (1000.0, 500.0))]));
        assert!((probability(&weights, 0b01) - 0.01).abs() < 0.002 && (probability(&weights, 0b11) - 0.5).abs() < 0.02);
    }
}
