//! The order in which the searches run, cheapest first, and how much each may spend.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tensorproof_horn_ir::{HornSystem, Term};
use tensorproof_ir::Deadline;

use crate::learn::rank::Ranking;
use crate::learn::{Language, Learner, Problem, cell, cells_needed};
use crate::rules::{Firing, Flow, Inlined, Program, Rule};
use crate::sample::{Sampler, Shrink, State};
use crate::{Options, Outcome, Solution, Solver, Trace, check, fixpoint, spacer, unroll};

/// The share of the time that is kept for checking what was found.
const RESERVE: f64 = 0.12;
/// Rules with larger terms are run fewer times.
const SAMPLED_SIZE: usize = 500;
const CHECK_EFFORT: Duration = Duration::from_secs(1);
/// The share of the rest that is kept for Spacer.
const SPACER_SHARE: f64 = 0.12;
const SPACER_EFFORT: Duration = Duration::from_secs(5);

/// Decides each query. Without a solver, only the domains prove and only random runs refute.
pub fn solve(system: &HornSystem, mut solver: Option<&mut Solver>, options: &Options) -> Solution {
    let options = Options { deadline: options.deadline.share(1.0 - RESERVE), ..options.clone() };
    let mut whole = Program::new(system, &options.deadline);
    // The domains cannot check the invariants that inlining leaves behind.
    let inlined = if solver.is_some() { whole.inline(&options.deadline) } else { Inlined::default() };
    let flow = Flow::new(&whole);
    let program = flow.slice(&whole);
    let ranking = if options.ranking { Ranking::trained() } else { Ranking::ByLength };
    let may_ask_spacer = options.spacer && solver.is_some() && program.has_arrays();
    let deadline = options.deadline.share(if may_ask_spacer { 1.0 - SPACER_SHARE } else { 1.0 });
    let mut search = Search {
        system,
        whole: &whole,
        program: &program,
        flow: &flow,
        ranking: &ranking,
        deadline: &deadline,
        established: Vec::new(),
        open: BTreeSet::new(),
        violated: BTreeMap::new(),
        was_cut_short: false,
    };
    search.run(solver.as_deref_mut());
    let was_cut_short = search.was_cut_short || deadline.has_passed();

    let is_proved = |query: usize| {
        !search.violated.contains_key(&query)
            && search.open.iter().all(|&goal| program.rules[goal].query() != Some(query))
    };
    let mut invariants = cell::invariants(&search.established, &program.parameters);
    inlined.restore(&mut invariants, is_proved);
    let mut solution = confirm(system, invariants, is_proved, &search.violated, solver.as_deref_mut());

    let is_open =
        |solution: &Solution| solution.queries.iter().filter(|query| matches!(query.1, Outcome::Unknown)).count();
    if let Some(solver) = solver.filter(|_| may_ask_spacer && is_open(&solution) > 0) {
        let goals: Vec<_> = search.goals().collect();
        let effort = options.deadline.remaining().map_or(SPACER_EFFORT, |left| SPACER_EFFORT.min(left));
        if let Some(mut invariants) = spacer::invariants(&program, &goals, solver, effort) {
            let is_proved = |query: usize| !search.violated.contains_key(&query);
            inlined.restore(&mut invariants, is_proved);
            let second = Solution {
                used_spacer: true,
                ..confirm(system, invariants, is_proved, &search.violated, Some(solver))
            };
            solution = if is_open(&second) < is_open(&solution) { second } else { solution };
        }
    }
    Solution { timed_out: is_open(&solution) > 0 && (was_cut_short || options.deadline.has_passed()), ..solution }
}

/// Has the checker go over every clause, and keeps only the claims that it confirms.
fn confirm(
    system: &HornSystem,
    mut invariants: Vec<Term>,
    claimed: impl Fn(usize) -> bool,
    violated: &BTreeMap<usize, Trace>,
    mut solver: Option<&mut Solver>,
) -> Solution {
    let (queries, others): (Vec<_>, Vec<_>) =
        (0..system.clauses.len()).partition(|&clause| system.clauses[clause].head.is_none());
    let mut holds = |clause: usize, invariants: &[Term]| {
        check::clause_holds(&system.clauses[clause], invariants, solver.as_deref_mut(), CHECK_EFFORT)
    };
    let is_wanted = queries.is_empty() || queries.iter().any(|&query| claimed(query));
    if !is_wanted
        || !check::are_closed(system, &invariants)
        || !others.into_iter().all(|clause| holds(clause, &invariants))
    {
        invariants.fill(Term::bool(true));
    }
    let outcome = |query: usize| match violated.get(&query) {
        Some(trace) => (query, Outcome::Violated(trace.clone())),
        None if claimed(query) && holds(query, &invariants) => (query, Outcome::Proved),
        None => (query, Outcome::Unknown),
    };
    Solution { queries: queries.into_iter().map(outcome).collect(), invariants, used_spacer: false, timed_out: false }
}

struct Search<'a> {
    system: &'a HornSystem,
    /// The program before slicing.
    whole: &'a Program,
    program: &'a Program,
    flow: &'a Flow,
    ranking: &'a Ranking,
    deadline: &'a Deadline,
    /// For each predicate, formulas over its parameters and the cells that are inductive together.
    established: Vec<Vec<Term>>,
    /// The query rules that are not decided.
    open: BTreeSet<usize>,
    /// By query clause. Each trace has been replayed.
    violated: BTreeMap<usize, Trace>,
    /// Whether some attempt ran out of its share of the time.
    was_cut_short: bool,
}

impl Search<'_> {
    /// The query rules that are not known to fail.
    fn goals(&self) -> impl Iterator<Item = usize> {
        (0..self.program.rules.len())
            .filter(|&rule| self.program.rules[rule].query().is_some_and(|query| !self.violated.contains_key(&query)))
    }

    fn is_done(&self) -> bool {
        self.open.is_empty() || self.deadline.has_passed()
    }

    fn run(&mut self, solver: Option<&mut Solver>) {
        self.open = self.goals().collect();
        self.interpret();
        if self.is_done() {
            return;
        }
        let shrink = Shrink::new(self.program);
        let samples = self.sample(&shrink.program(self.program), 300, 16_000, 1500);
        let Some(solver) = solver else { return self.run_long() };
        let cells = cells_needed(self.program, self.flow);
        let (narrow, wide) = (Language::narrow(cells), Language::wide(cells));
        if shrink.changes_anything() || samples.iter().all(Vec::is_empty) {
            self.unroll(solver, 4);
        }
        self.learn(solver, &samples, &shrink, narrow, 300);
        self.unroll(solver, 8);
        self.learn(solver, &samples, &shrink, wide, 600);
        self.run_long();
        if cells == 1 {
            self.learn(solver, &samples, &shrink, Language::narrow(2), 400);
        }
        self.unroll(solver, 32);
        if !self.is_done() {
            let samples = self.sample(self.program, 600, 60_000, 3000);
            self.learn(solver, &samples, &Shrink::default(), wide, 1500);
        }
    }

    fn interpret(&mut self) {
        let invariants = fixpoint::invariants(self.program, self.flow, &self.deadline.share(0.5));
        let (rules, deadline) = (&self.program.rules, self.deadline);
        self.open.retain(|&goal| {
            deadline.has_passed() || !fixpoint::proves(&rules[goal].premises(&invariants), &Term::bool(false))
        });
        self.established = invariants.iter().map(|invariant| invariant.conjuncts().to_vec()).collect();
    }

    /// The states of some runs of `model`, which is the program or its scale model.
    fn sample(&mut self, model: &Program, runs: usize, steps: usize, longest: usize) -> Vec<Vec<State>> {
        let largest = model.rules.iter().flat_map(Rule::terms).map(Term::size).max().unwrap_or(0);
        let [runs, steps] = [runs, steps].map(|budget| budget.div_ceil(1 + largest / SAMPLED_SIZE));
        let mut sampler = Sampler::new(model, steps as u64);
        sampler.explore(runs, steps, longest, &self.deadline.share(0.3));
        sampler.violations.values().for_each(|derivation| _ = self.refute(derivation));
        sampler.states
    }

    /// Looks for violations that only show after very many steps.
    fn run_long(&mut self) {
        if !self.is_done() {
            self.sample(self.program, 2000, 400_000, 400_000);
        }
    }

    fn unroll(&mut self, solver: &mut Solver, depth: usize) {
        while !self.is_done() {
            let goals: Vec<_> = self.open.iter().copied().collect();
            let derivation = unroll::search(self.program, &goals, depth, solver, Duration::from_millis(400));
            if !derivation.is_some_and(|derivation| self.refute(&derivation)) {
                break;
            }
        }
    }

    fn learn(
        &mut self,
        solver: &mut Solver,
        samples: &[Vec<State>],
        shrink: &Shrink,
        language: Language,
        steps: usize,
    ) {
        if self.is_done() {
            return;
        }
        let (ranking, deadline) = (self.ranking, &self.deadline.share(0.6));
        let problem = Problem { program: self.program, flow: self.flow, samples, shrink, ranking, deadline };
        let mut learner = Learner::new(&problem, language, &mut self.established, steps as u64);
        self.open.retain(|&goal| !learner.prove(goal, solver, steps));
        self.was_cut_short |= deadline.has_passed();
    }

    /// Whether the derivation replays on the clauses. If so, its query is closed.
    fn refute(&mut self, derivation: &[Firing]) -> bool {
        let Some(trace) = self.whole.trace(derivation) else { return false };
        let Some(query) = check::replay(self.system, &trace) else { return false };
        self.open.retain(|&goal| self.program.rules[goal].query() != Some(query));
        self.violated.entry(query).or_insert(trace);
        true
    }
}
