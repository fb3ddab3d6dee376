//! Runs a function on symbols, once through each loop, and collects what must be proved of it.
//!
//! Three kinds of claim come out. *Obligations* are reported. *Candidates* are invariants that may be used once they
//! are shown inductive. *Guesses* shaped the terms themselves, so a wrong one means another run without it.

mod access;
mod aliasing;
mod bytes;
mod calls;
mod candidates;
mod contract;
mod display;
mod expr;
mod floats;
mod heap;
mod labels;
mod layers;
mod library;
mod lists;
mod logic;
mod loops;
mod memory;
mod pointers;
mod postcondition;
mod premise;
mod sequence;
mod state;
mod statement;
mod summary;
mod value;
mod written;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{Function, Loc, Scalar, Type, VariableId};
use tensorproof_domains::Interval;

pub use self::candidates::Candidate;
pub use self::display::Names;
pub use self::layers::Range;
use self::layers::Write;
use self::memory::Memory;
pub use self::premise::Premise;
use self::state::{Jump, State};
use self::value::{Cell, Pointer, Value};
use self::written::Outputs;
use crate::Context;
use crate::logic::{Address, Domain, Op, Symbol, Term, TermMap, count_terms};
use crate::prover::Prover;
use crate::site::{Check, Site};

/// How many statements one run may execute, inlined and repeated ones included.
const MOST_STEPS: usize = 400_000;
/// How many terms it may make, which take a few hundred bytes each.
const MOST_TERMS: usize = 1_500_000;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Floats {
    Machine,
    Real,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Guess {
    /// This unsigned operation or conversion does not wrap.
    NoWrap(Loc),
    /// Each variable that seems to move by a fixed step in this loop does.
    Steps(Loc),
    /// This loop writes only to the blocks that it seems to.
    Blocks(Loc),
    /// Of the pointers in a block, this loop changes only those that it seems to.
    Pointers(Loc),
    /// This loop copies no unset cell over one that is written.
    KeepsWritten(Loc),
    /// This call through a pointer goes only to the program's own functions.
    Unreached(Loc),
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub floats: Floats,
    /// `None` makes no guess at all.
    pub wrong: Option<&'a FxHashSet<Guess>>,
    /// Assumed on entry, beside the contract.
    pub premises: &'a [Premise],
}

pub struct Claim {
    pub purpose: Purpose,
    pub goals: Vec<Goal>,
}

impl Claim {
    pub fn site(&self) -> Option<&Site> {
        if let Purpose::Obligation(site) = &self.purpose { Some(site) } else { None }
    }
}

pub enum Purpose {
    Obligation(Site),
    /// Of the loop at this position in [`Outcome::loops`].
    Candidate(usize, Candidate),
    Guess(Guess),
}

#[derive(Clone)]
pub struct Goal {
    /// How many hypotheses there were.
    pub known: usize,
    /// How many loops had been met.
    pub loops: usize,
    pub guard: Vec<Term>,
    pub formula: Term,
    /// The counters of the loops around it, each with its expected number of iterations.
    pub nest: Vec<(Term, Option<Term>)>,
    /// The memory that it asks to be valid, and whether for writing.
    pub access: Option<(Range, bool)>,
    /// The string that it asks to end in valid memory.
    pub text: Option<Pointer>,
}

pub struct LoopFacts {
    pub loc: Loc,
    pub names: Names,
    /// What the terms at its head take for granted, in ACSL.
    pub equations: Vec<String>,
    /// The integers that are live at its head: their symbolic values there, on entry and after an iteration.
    pub values: Vec<[Term; 3]>,
    /// Where the loop is entered, where its head is, and where it goes round.
    pub points: [Goal; 3],
}

pub struct Outcome {
    pub prover: Prover,
    /// A claim's position is the tag of the hypothesis that states it.
    pub claims: Vec<Claim>,
    pub loops: Vec<LoopFacts>,
    /// For terms over the function's inputs.
    pub names: Names,
    /// How many hypotheses the precondition is.
    pub precondition: usize,
    /// Whether an obligation was left for a run with floats as reals.
    pub has_real_claims: bool,
}

/// The symbols of a function's inputs, which stay the same from one run to the next.
#[derive(Default)]
pub struct Inputs {
    parameters: FxHashMap<(VariableId, u64), Cell>,
    /// For each kind of cell, the values on entry.
    values: FxHashMap<Scalar, Symbol>,
    written: FxHashMap<Scalar, Symbol>,
    /// What describes blocks and the pointers in them.
    addresses: FxHashMap<&'static str, Symbol>,
    outputs: Outputs,
}

impl Inputs {
    /// The symbol of each number among the parameters, with its offset there.
    pub fn numbers(&self) -> impl Iterator<Item = (VariableId, u64, Term)> {
        self.parameters
            .iter()
            .filter(|(_, cell)| cell.block.as_int().is_some())
            .map(|(key, cell)| (key.0, key.1, cell.value))
    }

    /// Whether the term is made of these symbols alone, and so is the same in each run.
    fn can_name(&self, term: Term) -> bool {
        let mut is_named = true;
        term.walk(&mut |part| {
            if let Some(Op::Symbol(symbol)) = part.op() {
                is_named &= self.parameters.values().any(|cell| [cell.value, cell.block].contains(&part))
                    || self.values.values().chain(self.addresses.values()).any(|known| *known == symbol);
            }
            is_named
        });
        is_named
    }
}

/// Without a function, it checks the unit's lemmas.
pub fn run(context: &Context, function: Option<&Function>, plan: &Plan, inputs: &mut Inputs) -> Outcome {
    // Only a run shows which blocks the postcondition speaks of, and they change how it begins.
    loop {
        let outputs = inputs.outputs.clone();
        let outcome = run_once(context, function, plan, inputs);
        if inputs.outputs == outputs {
            return outcome;
        }
    }
}

fn run_once(context: &Context, function: Option<&Function>, plan: &Plan, inputs: &mut Inputs) -> Outcome {
    let mut executor = Executor {
        context,
        plan,
        inputs,
        prover: Prover::new(context.deadline()),
        claims: Vec::new(),
        loops: Vec::new(),
        state: State::default(),
        jumps: Vec::new(),
        memory: Memory::default(),
        writes: Vec::new(),
        objects: FxHashMap::default(),
        literals: Vec::new(),
        logic: logic::Scope::default(),
        current: Vec::new(),
        calls: Vec::new(),
        call_places: Vec::new(),
        proved_elsewhere: 0,
        accesses: None,
        frame: None,
        nest: Vec::new(),
        births: FxHashMap::default(),
        aliases: TermMap::default(),
        bases: TermMap::default(),
        occasions: floats::Occasions::default(),
        presumption: Term::fresh("presumed", Domain::Bool),
        has_presumed: false,
        probes: 0,
        steps: 0,
        last_term: count_terms() + MOST_TERMS,
        stop: None,
        has_real_claims: false,
    };
    let (precondition, names) = executor.verify(function);
    if let Some(check) = executor.stop.take() {
        executor.claim_unfinished(function, &check);
    }
    let Executor { prover, claims, loops, has_real_claims, .. } = executor;
    Outcome { prover, claims, loops, names, precondition, has_real_claims }
}

struct Executor<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan<'a>,
    inputs: &'a mut Inputs,
    prover: Prover,
    claims: Vec<Claim>,
    loops: Vec<LoopFacts>,
    state: State,
    /// The paths that wait for the statement they jump to.
    jumps: Vec<(Jump<'a>, State)>,
    memory: Memory,
    writes: Vec<Write>,
    /// The variables that live in memory.
    objects: FxHashMap<VariableId, Pointer>,
    /// The blocks of the compound literals in the statement blocks being run.
    literals: Vec<Term>,
    logic: logic::Scope,
    /// The targets' values in the assignments being evaluated.
    current: Vec<Value>,
    /// The function under check, and those inlined into it.
    calls: Vec<&'a Function>,
    call_places: Vec<Loc>,
    /// While positive, the body being run has a contract, under which it is checked on its own.
    proved_elsewhere: usize,
    /// Those of the expression being evaluated, where their order may matter.
    accesses: Option<Vec<sequence::Access>>,
    /// What the function may write, with the place of the clause.
    frame: Option<(Vec<Range>, Loc)>,
    nest: Vec<loops::Enclosing>,
    /// The symbols that stand for choices, numbered as they were made.
    births: FxHashMap<Symbol, usize>,
    /// Inputs that the precondition equates with simpler ones.
    aliases: TermMap<Term>,
    /// For a block, the first pointer into it that the code names.
    bases: TermMap<display::Base>,
    occasions: floats::Occasions,
    /// That functions without a body fill the buffers of which their contracts say nothing, and whether one was met.
    presumption: Term,
    has_presumed: bool,
    /// While positive, the run only looks at what a loop does, and records nothing.
    probes: usize,
    steps: usize,
    last_term: usize,
    /// Why the run gave up, after which its claims are not those of the code.
    stop: Option<Check>,
    has_real_claims: bool,
}

impl Executor<'_> {
    fn is_recording(&self) -> bool {
        self.probes == 0 && !self.state.is_dead()
    }

    fn assume(&mut self, formula: Term) {
        self.assume_tagged(formula, None);
    }

    fn assume_tagged(&mut self, formula: Term, tag: Option<usize>) {
        if self.is_recording() {
            self.prover.assume(&self.state.guard, formula, tag);
        }
    }

    fn goal(&self, formula: Term) -> Goal {
        let nest = self.nest.iter().map(|enclosing| (enclosing.counter, enclosing.count)).collect();
        Goal {
            known: self.prover.hypotheses().len(),
            loops: self.loops.len(),
            guard: self.state.guard.clone(),
            formula,
            nest,
            access: None,
            text: None,
        }
    }

    /// Gives the claim's tag.
    fn claim(&mut self, purpose: Purpose, goal: Goal) -> Option<usize> {
        let purpose = match purpose {
            Purpose::Obligation(site) if self.proved_elsewhere > 0 && !site.depends_on_caller() => return None,
            Purpose::Obligation(site) => {
                Purpose::Obligation(site.outside_library(self.context.unit, &self.call_places))
            }
            other => other,
        };
        self.is_recording().then(|| {
            self.claims.push(Claim { purpose, goals: vec![goal] });
            self.claims.len() - 1
        })
    }

    /// An obligation of the code. It is proved on the machine's floats, and the runs that pass it go on.
    fn require(&mut self, loc: Loc, check: Check, formula: Term) {
        self.require_goal(Site::new(loc, check), self.goal(formula));
    }

    fn require_goal(&mut self, site: Site, goal: Goal) {
        if !self.logic.is_active && self.plan.floats == Floats::Machine {
            let formula = goal.formula;
            let tag = self.claim(Purpose::Obligation(site), goal);
            self.assume_tagged(formula, tag);
        }
    }

    fn must_stop(&mut self) -> bool {
        if self.steps > MOST_STEPS || count_terms() > self.last_term {
            self.stop = Some(Check::TooLarge);
        } else if self.context.deadline().has_passed() {
            self.stop = Some(Check::Unfinished);
        }
        self.stop.is_some()
    }

    /// Takes the place of all other claims.
    fn claim_unfinished(&mut self, function: Option<&Function>, check: &Check) {
        (self.state, self.claims, self.loops) = (State::default(), Vec::new(), Vec::new());
        let lemmas = self.context.lemmas.iter().map(|lemma| lemma.loc).filter(|_| function.is_none());
        for loc in function.map(|checked| checked.loc).into_iter().chain(lemmas) {
            let goal = Goal { known: 0, ..self.goal(Term::bool(false)) };
            self.claim(Purpose::Obligation(Site::new(loc, check.clone())), goal);
        }
    }

    /// Reports the construct unless it is never reached.
    fn report_unsupported(&mut self, loc: Loc, what: &str) {
        self.claim(Purpose::Obligation(Site::new(loc, Check::Unsupported(what.into()))), self.goal(Term::bool(false)));
    }

    /// Also goes on as if it could do anything.
    fn unsupported(&mut self, loc: Loc, what: &str) {
        self.report_unsupported(loc, what);
        if !self.logic.is_active {
            self.forget_memory(false);
            for id in self.state.registers.keys().copied().collect::<Vec<_>>() {
                let variable = &self.context.unit[id];
                let cell = self.any_cell(&variable.name, &variable.ty);
                self.state.registers.insert(id, cell);
            }
        }
    }

    fn may_guess(&self, guess: Guess) -> bool {
        self.plan.wrong.is_some_and(|wrong| !wrong.contains(&guess))
    }

    fn guess(&mut self, guess: Guess, formula: Term) {
        if !formula.is(true) {
            self.claim(Purpose::Guess(guess), self.goal(formula));
        }
    }

    /// A symbol for something that may differ each time this point is reached.
    fn choice(&mut self, name: &str, domain: Domain) -> Symbol {
        self.born(Symbol::new(name, domain))
    }

    fn born(&mut self, symbol: Symbol) -> Symbol {
        self.births.insert(symbol, self.births.len());
        symbol
    }

    fn domain(&self, ty: &Type) -> Domain {
        match ty {
            Type::Integer => Domain::INTEGER,
            Type::Real => Domain::Real,
            _ => ty.scalar().map_or(Domain::INTEGER, |scalar| self.scalar_domain(scalar)),
        }
    }

    fn scalar_domain(&self, scalar: Scalar) -> Domain {
        match (scalar, self.plan.floats) {
            (Scalar::Int(int), _) if !self.context.options.ideal || int.is_bool => {
                Domain::Int(Interval::new(int.least(), int.greatest()))
            }
            (Scalar::Int(_) | Scalar::Pointer, _) => Domain::INTEGER,
            (Scalar::Float(float), Floats::Machine) => Domain::Float(float),
            (Scalar::Float(_), Floats::Real) => Domain::Real,
        }
    }

    fn any_cell(&mut self, name: &str, ty: &Type) -> Cell {
        if ty.pointee().is_some() {
            let [block, offset] =
                [(); 2].map(|()| self.born(Symbol::with_role(name, Domain::INTEGER, Some(Address::Other))).of(&[]));
            return Pointer { block, offset }.into();
        }
        self.choice(name, self.domain(ty)).of(&[]).into()
    }

    fn any_value(&mut self, name: &str, ty: &Type) -> Value {
        match ty {
            Type::Void => Value::VOID,
            Type::Struct(_) | Type::Array(..) => {
                let cells = self.context.unit.cells(ty).unwrap_or_default();
                Value::Struct(cells.iter().map(|(_, ty)| self.any_cell(name, ty)).collect())
            }
            _ => self.any_cell(name, ty).into(),
        }
    }
}
