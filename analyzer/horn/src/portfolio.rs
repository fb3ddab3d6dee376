//! The searches on one program: the order in which they run, how much each may spend, and the lemmas that they share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use tensorproof_horn_ir::{HornSystem, PredicateId, Sort, Term};
use tensorproof_limits::Deadline;
use tensorproof_solver::Solver;

use crate::conjecture::{Cases, Conjectures};
use crate::learn::rank::Ranking;
use crate::learn::{self, Candidate, Language, Learner, Problem, cell, cells_needed};
use crate::pdr::{Conclusion, Frames};
use crate::rules::{Firing, Flow, Program, Reduction, Rule};
use crate::sample::{Sampler, Shrink, State};
use crate::unroll::Deepening;
use crate::{Finder, Options, Trace, check, fixpoint, spacer};

/// Rules with larger terms are run fewer times.
const SAMPLED_SIZE: usize = 500;
const MAX_FLAGS: usize = 6;
/// The learner goes first on a program of at most this size, and with at most so many parameters to a predicate.
const SMALL_PROGRAM: usize = 1500;
const FEW_PARAMETERS: usize = 12;
/// The effort of property-directed search in the first round. The others' is a share of it, and it grows each round.
const FIRST_EFFORT: Duration = Duration::from_millis(150);
const MAX_DOUBLINGS: u32 = 3;
/// Conjectures about more predicates than this would not settle in any number of rounds that is run.
const MAX_CONJECTURED: usize = 200;
/// Most programs are decided before Spacer's process would have started.
const SPACER_DELAY: Duration = Duration::from_millis(250);
const SPACER_EFFORT_PER_ROUND: Duration = Duration::from_secs(2);
/// Terms are walked recursively.
const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub rounds: u32,
    /// Whether the domains and the learner go first however large the program is, as suits the loops of C and models.
    pub favours_learner: bool,
}

/// What the searches claim. The traces have been replayed, but the invariants are not yet checked.
#[derive(Default)]
pub(crate) struct Claims {
    /// `None` stands for what the predicate's clauses derive.
    pub invariants: Vec<Option<Term>>,
    /// These two are by query clause.
    pub proved: BTreeMap<usize, Finder>,
    pub violated: BTreeMap<usize, (Trace, Finder)>,
    /// Whether some attempt ran out of its share of the time.
    pub was_cut_short: bool,
    pub spacer_calls: usize,
}

/// Without a solver, only the domains prove and only random runs refute.
pub(crate) fn search(system: &HornSystem, solver: Option<&mut Solver>, options: &Options, plan: Plan) -> Claims {
    // The domains are too weak to check the unfolding of an inlined predicate.
    let reduction = &Reduction::new(system, solver.is_some(), &options.deadline);
    let (program, deadline) = (&reduction.program, &options.deadline.branch());
    let mut search = Search {
        system,
        reduction,
        program,
        flow: &Flow::new(program),
        ranking: &if options.ranking { Ranking::trained() } else { Ranking::ByLength },
        deadline,
        established: vec![Vec::new(); program.parameters.len()],
        open: (0..program.rules.len()).filter(|&rule| program.rules[rule].head.is_none()).collect(),
        claims: Claims::default(),
    };
    let queries = (0..system.clauses.len()).filter(|&clause| system.clauses[clause].head.is_none());
    search.claims.proved.extend(
        queries
            .filter(|&query| !search.is_open(query))
            .map(|query| (query, Finder::Simplification))
            .collect::<Vec<_>>(),
    );
    if solver.is_none() || plan.favours_learner || suits_domains(program) {
        search.interpret(0.5);
    }
    match solver {
        _ if search.is_done() => {}
        None => {
            search.sample(&Shrink::new(program).program(program), 300, 16_000, 1500);
            search.run_long();
        }
        Some(solver) if options.spacer => search.beside_spacer(solver, plan),
        Some(solver) => solver.until(deadline, |solver| search.run(solver, plan)),
    }
    let invariants = reduction.invariants(&cell::invariants(&search.established, &program.parameters));
    Claims { invariants, was_cut_short: search.claims.was_cut_short || options.deadline.has_passed(), ..search.claims }
}

/// The domains split a rule into cases, which takes long and shows little when it is large or has many Booleans.
fn suits_domains(program: &Program) -> bool {
    let flags = |rule: &Rule| rule.variables.iter().filter(|variable| *variable.sort() == Sort::Bool).count();
    program.size() <= SMALL_PROGRAM && program.rules.iter().all(|rule| flags(rule) <= MAX_FLAGS)
}

struct Search<'a> {
    system: &'a HornSystem,
    reduction: &'a Reduction,
    program: &'a Program,
    flow: &'a Flow,
    ranking: &'a Ranking,
    deadline: &'a Deadline,
    /// For each predicate, formulas over its parameters and the cells that are inductive together.
    established: Vec<Vec<Term>>,
    /// The query rules that are not decided.
    open: BTreeSet<usize>,
    claims: Claims,
}

/// The conjectures of each kind in turn.
struct Agenda<'a> {
    candidates: Option<Vec<Vec<Candidate>>>,
    current: Option<Conjectures<'a>>,
    later: Vec<Cases>,
}

impl<'a> Search<'a> {
    fn run(&mut self, solver: &mut Solver, plan: Plan) {
        let (program, shrink) = (self.program, Shrink::new(self.program));
        let samples = self.sample(&shrink.program(program), 300, 16_000, 1500);
        let real = if shrink.changes_anything() { &[][..] } else { &samples };
        let cells = cells_needed(program, self.flow);
        let (narrow, wide) = (Language::narrow(cells), Language::wide(cells));
        let is_small = plan.favours_learner
            || program.size() <= SMALL_PROGRAM
                && program.parameters.iter().all(|parameters| parameters.len() <= FEW_PARAMETERS);
        let used =
            program.rules.iter().flat_map(|rule| &rule.head).map(|head| head.predicate).collect::<BTreeSet<_>>().len();
        let (mut frames, mut deepening) = (Frames::default(), Deepening::default());
        let mut agenda = Agenda {
            candidates: None,
            current: None,
            later: vec![Cases::AllGuards, Cases::EachGuard, Cases::AllGuardsEquations, Cases::Locations],
        };
        if shrink.changes_anything() || samples.iter().all(Vec::is_empty) || !is_small {
            self.unroll(&mut deepening, solver, 4, FIRST_EFFORT / 2);
        }
        if is_small {
            self.learn(solver, &samples, &shrink, narrow, 300);
        }
        for round in 0..plan.rounds {
            if self.is_done() {
                break;
            }
            let effort = FIRST_EFFORT * (1 << round.min(MAX_DOUBLINGS));
            self.unroll(&mut deepening, solver, 8 << round.min(8), effort / 3);
            if used <= MAX_CONJECTURED {
                self.conjecture(&mut agenda, real, solver, effort);
            }
            self.direct(&mut frames, solver, if round < 2 { effort } else { 2 * effort });
            if round == 1 && !plan.favours_learner && !suits_domains(program) && !self.is_done() {
                self.interpret(0.1);
            }
            match (round, is_small) {
                (0, true) if plan.favours_learner || cells > 0 && program.is_linear() => {
                    self.learn(solver, &samples, &shrink, wide, 600);
                }
                (0, true) | (4, false) => self.learn(solver, &samples, &shrink, wide, 200),
                (1, true) => self.run_long(),
                (1, false) => self.learn(solver, &samples, &shrink, narrow, 300),
                (3, false) => self.run_long(),
                (2, true) if cells == 1 => self.learn(solver, &samples, &shrink, Language::narrow(2), 400),
                (4, true) if !self.is_done() => {
                    let samples = self.sample(program, 600, 60_000, 3000);
                    self.learn(solver, &samples, &Shrink::default(), wide, 1500);
                }
                _ => {}
            }
        }
    }

    /// Whichever of the two decides every query first stops the other.
    fn beside_spacer(&mut self, solver: &mut Solver, plan: Plan) {
        let (program, ours, theirs) = (self.program, self.deadline, &self.deadline.branch());
        let (known, goals, mut twin) = (self.known(), self.goals(), solver.twin(theirs));
        let (running, ended) = mpsc::channel::<()>();
        let ask = move || {
            let _ = ended.recv_timeout(SPACER_DELAY);
            if theirs.has_passed() {
                return Default::default();
            }
            let effort = SPACER_EFFORT_PER_ROUND.saturating_mul(plan.rounds);
            let (findings, is_complete) = spacer::search(program, &known, goals, &mut twin, effort);
            if is_complete {
                ours.cancel();
            }
            (findings, twin.calls())
        };
        let outcome = std::thread::scope(|scope| {
            let lane = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, ask);
            solver.until(ours, |solver| self.run(solver, plan));
            if self.open.is_empty() {
                theirs.cancel();
            }
            drop(running);
            lane.ok().map(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let (findings, calls) = outcome.unwrap_or_default();
        self.claims.spacer_calls = calls;
        let replays =
            findings.derivations.iter().fold(true, |all, derivation| self.refute(derivation, Finder::Spacer) & all);
        if let Some(invariants) = findings.invariants.filter(|_| replays && !self.open.is_empty()) {
            self.establish(program.predicates().zip(invariants), &self.goals(), Finder::Spacer);
        }
    }

    fn goals(&self) -> Vec<usize> {
        self.open.iter().copied().collect()
    }

    fn is_open(&self, query: usize) -> bool {
        self.open.iter().any(|&goal| self.program.rules[goal].query() == Some(query))
    }

    fn is_done(&self) -> bool {
        self.open.is_empty() || self.deadline.has_passed()
    }

    /// What is established of each predicate without a quantifier.
    fn known(&self) -> Vec<Term> {
        let scalar = |lemmas: &Vec<Term>| Term::and(lemmas.iter().filter(|lemma| !lemma.any(cell::is_cell)).cloned());
        self.established.iter().map(scalar).collect()
    }

    /// Adds lemmas that keep the established ones inductive, and closes the goals that they rule out.
    fn establish(&mut self, lemmas: impl IntoIterator<Item = (PredicateId, Term)>, proved: &[usize], finder: Finder) {
        lemmas.into_iter().for_each(|(predicate, lemma)| self.established[predicate.0].push(lemma));
        for goal in proved {
            self.open.remove(goal);
            let query = self.program.rules[*goal].query().filter(|&query| !self.is_open(query));
            self.claims.proved.extend(query.map(|query| (query, finder)));
        }
    }

    /// Whether the derivation replays on the clauses. If so, its query is closed.
    fn refute(&mut self, derivation: &[Firing], finder: Finder) -> bool {
        let Some(trace) = self.reduction.trace(derivation) else { return false };
        let Some(query) = check::replay(self.system, &trace) else { return false };
        self.open.retain(|&goal| self.program.rules[goal].query() != Some(query));
        self.claims.violated.entry(query).or_insert((trace, finder));
        true
    }

    fn interpret(&mut self, share: f64) {
        let invariants = fixpoint::invariants(self.program, self.flow, &self.deadline.share(share));
        let mut proved = self.goals();
        proved.retain(|&goal| {
            !self.deadline.has_passed()
                && fixpoint::proves(&self.program.rules[goal].premises(&invariants), &Term::bool(false))
        });
        let lemmas = self.program.predicates().zip(&invariants);
        let lemmas =
            lemmas.flat_map(|(predicate, all)| all.conjuncts().iter().map(move |one| (predicate, one.clone())));
        self.establish(lemmas, &proved, Finder::Domains);
    }

    /// The states of some runs of `model`, which is the program or its scale model.
    fn sample(&mut self, model: &Program, runs: usize, steps: usize, longest: usize) -> Vec<Vec<State>> {
        let largest = model.rules.iter().flat_map(Rule::terms).map(Term::size).max().unwrap_or(0);
        let [runs, steps] = [runs, steps].map(|budget| budget.div_ceil(1 + largest / SAMPLED_SIZE));
        let mut sampler = Sampler::new(model, steps as u64);
        sampler.explore(runs, steps, longest, &self.deadline.share(0.15));
        sampler.violations.values().for_each(|derivation| _ = self.refute(derivation, Finder::Runs));
        sampler.states
    }

    /// Looks for violations that only show after very many steps.
    fn run_long(&mut self) {
        if !self.is_done() {
            self.sample(self.program, 2000, 400_000, 400_000);
        }
    }

    fn unroll(&mut self, deepening: &mut Deepening, solver: &mut Solver, depth: usize, effort: Duration) {
        while !self.is_done()
            && let Some(derivation) = deepening.advance(self.program, &self.goals(), depth, solver, effort)
        {
            if !self.refute(&derivation, Finder::Unrolling) {
                return deepening.skip();
            }
            deepening.reward();
        }
    }

    fn direct(&mut self, frames: &mut Frames, solver: &mut Solver, effort: Duration) {
        while !self.is_done() {
            match frames.advance(self.program, &self.known(), &self.goals(), solver, effort) {
                Some(Conclusion::Safe(lemmas)) => self.establish(lemmas, &self.goals(), Finder::Frames),
                Some(Conclusion::Reached(derivation)) if self.refute(&derivation, Finder::Frames) => {}
                _ => break,
            }
        }
    }

    fn conjecture(&mut self, agenda: &mut Agenda<'a>, samples: &[Vec<State>], solver: &mut Solver, effort: Duration) {
        let limit = solver.spent() + effort;
        while !self.is_done() && solver.spent() < limit {
            let Some(mut conjectures) = agenda.current.take().or_else(|| {
                let cases = agenda.later.pop()?;
                Some(Conjectures::new(
                    self.program,
                    agenda.candidates.get_or_insert_with(|| self.comparisons()),
                    samples,
                    cases,
                ))
            }) else {
                return;
            };
            let known = self.known();
            match conjectures.advance(&known, solver, limit - solver.spent()) {
                Some(true) => {
                    let harvest = conjectures.harvest(&known, &self.goals(), solver);
                    self.establish(harvest.lemmas, &harvest.proved, Finder::Conjectures);
                }
                Some(false) => agenda.current = Some(conjectures),
                None => {}
            }
        }
    }

    /// The learner's atoms, as far as they need no cells and no samples.
    fn comparisons(&self) -> Vec<Vec<Candidate>> {
        let Self { program, flow, ranking, deadline, .. } = *self;
        let samples = &vec![Vec::new(); program.parameters.len()];
        learn::collect(
            &Problem { program, flow, samples, shrink: &Shrink::default(), ranking, deadline },
            &Language::narrow(0),
        )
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
        let (ranking, deadline, mut proved) = (self.ranking, &self.deadline.share(0.5), self.goals());
        let problem = Problem { program: self.program, flow: self.flow, samples, shrink, ranking, deadline };
        let mut learner = Learner::new(&problem, language, &mut self.established, steps as u64);
        proved.retain(|&goal| learner.prove(goal, solver, steps));
        self.claims.was_cut_short |= deadline.has_passed();
        self.establish([], &proved, Finder::Learner);
    }
}
