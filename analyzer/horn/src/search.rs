//! From clauses to a checked solution: through each abstraction of their data, then on the clauses themselves.

use std::collections::BTreeSet;

use tensorproof_horn_ir::{HornSystem, Term};
use tensorproof_solver::Solver;

use crate::check::{self, Certificate};
use crate::data::Abstraction;
use crate::portfolio::{self, Claims, Plan};
use crate::{Options, Outcome, Solution};

/// The share of the time that is kept for checking what was found.
const RESERVE: f64 = 0.06;
/// How many rounds the portfolio gets for a question that is part of a larger check, for a file, and on an
/// abstraction that loses something.
const BRIEF_ROUNDS: u32 = 2;
const FILE_ROUNDS: u32 = 8;
const ABSTRACT_ROUNDS: u32 = 3;
/// A time limit buys further rounds.
const ROUNDS_PER_SECOND: u32 = 2;

/// Decides each query, with the little effort that suits a step of a larger check. Spacer is not asked.
pub fn solve(system: &HornSystem, solver: Option<&mut Solver>, options: &Options) -> Solution {
    decide(
        system,
        solver,
        &Options { spacer: false, ..options.clone() },
        Plan { rounds: BRIEF_ROUNDS, favours_learner: true },
    )
}

/// Decides each query with the whole portfolio.
pub(crate) fn solve_thoroughly(system: &HornSystem, solver: Option<&mut Solver>, options: &Options) -> Solution {
    let seconds = options.deadline.remaining().map_or(0, |left| u32::try_from(left.as_secs()).unwrap_or(u32::MAX));
    let rounds = FILE_ROUNDS.max(seconds.saturating_mul(ROUNDS_PER_SECOND));
    decide(system, solver, options, Plan { rounds, favours_learner: false })
}

fn decide(system: &HornSystem, mut solver: Option<&mut Solver>, options: &Options, plan: Plan) -> Solution {
    let deadline = options.deadline.share(1.0 - RESERVE);
    let within = |share: f64| Options { deadline: deadline.share(share), ..options.clone() };
    let mut best: Option<Solution> = None;
    if let Some(solver) = solver.as_deref_mut() {
        for abstraction in Abstraction::all(system) {
            let (share, rounds) =
                if abstraction.is_exact() { (0.8, plan.rounds) } else { (0.35, plan.rounds.min(ABSTRACT_ROUNDS)) };
            let claims = portfolio::search(&abstraction.system, Some(solver), &within(share), Plan { rounds, ..plan });
            let claims = concretized(claims, system, &abstraction, solver);
            let solution = confirm(system, claims, Some(solver)).or(best);
            if solution.unknown() == 0 {
                return solution;
            }
            best = Some(solution);
        }
    }
    let claims = portfolio::search(system, solver.as_deref_mut(), &within(1.0), plan);
    let solution = confirm(system, claims, solver).or(best);
    Solution { timed_out: solution.unknown() > 0 && (solution.timed_out || deadline.has_passed()), ..solution }
}

fn concretized(mut claims: Claims, system: &HornSystem, abstraction: &Abstraction, solver: &mut Solver) -> Claims {
    for (predicate, invariant) in claims.invariants.iter_mut().enumerate() {
        *invariant = invariant.as_ref().map(|found| abstraction.invariant(predicate, found));
    }
    claims.violated.retain(|query, (trace, _)| {
        let replayed =
            abstraction.trace(trace, solver).filter(|concrete| check::replay(system, concrete) == Some(*query));
        replayed.map(|concrete| *trace = concrete).is_some()
    });
    claims
}

/// Has the checker go over every clause, and keeps only the claims that it confirms.
fn confirm(system: &HornSystem, claims: Claims, mut solver: Option<&mut Solver>) -> Solution {
    let Claims { invariants, proved, mut violated, was_cut_short, spacer_calls } = claims;
    let (queries, others): (Vec<_>, Vec<_>) =
        (0..system.clauses.len()).partition(|&clause| system.clauses[clause].head.is_none());
    let mut holds =
        |certificate: &Certificate, clause| certificate.holds(&system.clauses[clause], solver.as_deref_mut());
    let certificate = Certificate::new(system, invariants)
        .filter(|_| queries.is_empty() || !proved.is_empty())
        .filter(|candidate| others.iter().all(|&clause| holds(candidate, clause)));
    let mut finders = BTreeSet::new();
    let outcome = |query: usize| match (violated.remove(&query), proved.get(&query), &certificate) {
        (Some((trace, finder)), ..) => {
            finders.insert(finder);
            (query, Outcome::Violated(trace))
        }
        (_, Some(finder), Some(certificate)) if holds(certificate, query) => {
            finders.insert(*finder);
            (query, Outcome::Proved)
        }
        _ => (query, Outcome::Unknown),
    };
    let (queries, count) = (queries.into_iter().map(outcome).collect(), system.predicates.len());
    let (invariants, order) =
        certificate.map_or_else(|| (vec![Term::bool(true); count], (0..count).collect()), Certificate::definitions);
    Solution { invariants, order, queries, finders, spacer_calls, timed_out: was_cut_short }
}

impl Solution {
    fn unknown(&self) -> usize {
        self.queries.iter().filter(|query| matches!(query.1, Outcome::Unknown)).count()
    }

    /// The one of the two that decides more.
    fn or(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        let (spacer_calls, timed_out) = (self.spacer_calls + earlier.spacer_calls, self.timed_out || earlier.timed_out);
        Self { spacer_calls, timed_out, ..if earlier.unknown() < self.unknown() { earlier } else { self } }
    }
}
