//! For what the built-in prover leaves open: Z3 on the goal itself, and the search for invariants of Horn clauses
//! on the loops before it.

mod translate;

use std::time::Duration;

use tensorproof_c_ir::{Function, Loc};
use tensorproof_horn::{Outcome as Verdict, Solver};
use tensorproof_horn_ir::{self as horn, Application, Clause, HornSystem, Predicate, PredicateId, Sort};
use tensorproof_ir::Span;

use self::translate::{Translator, restore};
use crate::Context;
use crate::logic::Term;
use crate::prove::Proof;
use crate::site::Site;
use crate::symbolic::{self, Floats, Goal, Inputs, Outcome, Plan, Purpose};

const MOST_GOALS: usize = 8;
const MOST_LOOPS: usize = 8;
/// The solver turns it into a number of its own steps.
const GOAL_EFFORT: Duration = Duration::from_secs(1);

pub struct Outside<'a> {
    context: &'a Context<'a>,
    solver: Option<Solver>,
}

impl<'a> Outside<'a> {
    pub fn start(context: &'a Context) -> Self {
        Self { context, solver: Solver::start(context.options.solver.as_deref(), context.deadline()).ok() }
    }

    pub fn calls(&self) -> usize {
        self.solver.as_ref().map_or(0, Solver::calls)
    }

    /// Asks Z3 about the open obligations at these sites, given the invariants that hold.
    pub fn prove(&mut self, proof: &mut Proof, wanted: &[Site]) {
        let Some(solver) = &mut self.solver else { return };
        for tag in open_at(proof, wanted).into_iter().take(MOST_GOALS) {
            let goal = proof.outcome.claims[tag].goals[0].clone();
            let is_given =
                |tag: usize| !matches!(proof.outcome.claims[tag].purpose, Purpose::Candidate(..)) || proof.holds(tag);
            let mut translator = Translator::new(true);
            let mut premises = translator.context(&proof.outcome, &goal, &is_given);
            let Some(conclusion) = translator.term(goal.formula) else { continue };
            premises.append(&mut translator.ranges);
            if solver.prove(&premises, &conclusion, GOAL_EFFORT) {
                proof.open.remove(&tag);
            }
        }
    }

    /// Closes the obligations that invariants over the loops' integers prove, and gives those invariants.
    pub fn learn(&mut self, function: &Function, proof: &mut Proof, wanted: &[Site]) -> Vec<(Loc, Vec<String>)> {
        let open = open_at(proof, wanted);
        if open.is_empty() || !(1..=MOST_LOOPS).contains(&proof.outcome.loops.len()) {
            return Vec::new();
        }
        let sites: Vec<Site> = open.iter().filter_map(|tag| proof.outcome.claims[*tag].site()).cloned().collect();
        // Without guesses, each variable is a symbol of its own at the head.
        let plan = Plan { floats: Floats::Machine, wrong: None, premises: &[] };
        let outcome = symbolic::run(self.context, Some(function), &plan, &mut Inputs::default());
        let Some((system, asked)) = horn_system(&outcome, &sites) else { return Vec::new() };
        let solution = tensorproof_horn::solve(&system, self.solver.as_mut(), &self.context.options.search);
        let is_proved = |clause: usize| {
            solution.queries.iter().any(|query| matches!(query, (asked, Verdict::Proved) if *asked == clause))
        };
        let count = proof.open.len();
        for (tag, site) in open.iter().zip(&sites) {
            let mut queries = asked.iter().filter(|(of_goal, _)| of_goal == site).peekable();
            if queries.peek().is_some()
                && queries.all(|(_, clause)| is_proved(*clause))
                && !self.context.deadline().has_passed()
            {
                proof.open.remove(tag);
            }
        }
        let loops = outcome.loops.iter().zip(&solution.invariants).filter(|_| proof.open.len() < count);
        let loops = loops.filter(|(facts, _)| outcome.loops.iter().filter(|other| other.loc == facts.loc).count() == 1);
        let invariants = loops.map(|(facts, invariant)| {
            let values: Vec<Term> = facts.values.iter().map(|value| value[0]).collect();
            let parts =
                invariant.conjuncts().iter().filter_map(|part| restore(part, &values)).filter(|part| !part.is(true));
            (facts.loc, parts.filter_map(|part| facts.names.acsl(part)).collect())
        });
        invariants.collect()
    }
}

fn open_at(proof: &Proof, wanted: &[Site]) -> Vec<usize> {
    proof
        .open
        .keys()
        .copied()
        .filter(|tag| proof.outcome.claims[*tag].site().is_some_and(|site| wanted.contains(site)))
        .collect()
}

/// A predicate for each loop, and the position of the query for each obligation at the sites.
fn horn_system(outcome: &Outcome, sites: &[Site]) -> Option<(HornSystem, Vec<(Site, usize)>)> {
    let mut system = HornSystem::default();
    for (position, facts) in outcome.loops.iter().enumerate() {
        system
            .predicates
            .push(Predicate { name: format!("loop{position}"), parameters: vec![Sort::Int; facts.values.len()] });
        for (point, value) in [(0, 1), (2, 2)] {
            system.clauses.push(clause(outcome, &facts.points[point], Some((position, value)))?);
        }
    }
    let mut asked = Vec::new();
    for claim in &outcome.claims {
        if let Some(site) = claim.site().filter(|site| sites.contains(site)) {
            asked.push((site.clone(), system.clauses.len()));
            system.clauses.push(clause(outcome, &claim.goals[0], None)?);
        }
    }
    Some((system, asked))
}

/// The head, if any, is a loop and which of its lists of values to take.
fn clause(outcome: &Outcome, goal: &Goal, head: Option<(usize, usize)>) -> Option<Clause> {
    let mut translator = Translator::new(false);
    let mut apply = |(position, which): (usize, usize)| {
        let arguments = outcome.loops[position].values.iter().map(|values| translator.term(values[which]));
        Some(Application { predicate: PredicateId(position), arguments: arguments.collect::<Option<_>>()? })
    };
    // The last loop whose head every path to the goal has passed.
    let mut passed = outcome.loops[..goal.loops].iter();
    let latest = passed.rposition(|facts| facts.points[1].guard.iter().all(|part| goal.guard.contains(part)));
    let body = latest.map_or(Some(Vec::new()), |position| apply((position, 0)).map(|call| vec![call]))?;
    let head = head.map_or(Some(None), |head| apply(head).map(Some))?;
    let is_obligation = |tag: usize| outcome.claims[tag].site().is_some();
    let mut parts = translator.context(outcome, goal, &is_obligation);
    if head.is_none() {
        parts.push(!translator.term(goal.formula)?);
    }
    parts.append(&mut translator.ranges);
    Some(Clause {
        variables: translator.variables,
        body,
        constraint: horn::Term::and(parts),
        head,
        span: Span::default(),
    })
}
