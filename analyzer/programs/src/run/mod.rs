//! Runs a function on concrete inputs that satisfy its contract, with every check on, to find one that fails.

mod block;
mod calls;
mod describe;
mod expr;
mod inputs;
mod logic;
mod memory;
mod repair;
mod replay;
mod scalar;
mod statement;

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, Function, Loc, VariableId};
use tensorproof_ir::report::Witness;

use self::block::{Block, Datum};
pub use self::inputs::Hints;
use self::inputs::{Inputs, Key};
use self::memory::{Span, Watch};
use self::scalar::Pointer;
use crate::Context;
use crate::site::{Check, Site};

/// The steps that one run may take at first, when it is tried again, and when no shorter run has ended.
const SHORT_RUN: usize = 30_000;
const MIDDLE_RUN: usize = 2_500_000;
const LONG_RUN: usize = 60_000_000;
const DEEPEST: usize = 400;

/// An executed run that breaks an obligation.
pub struct Failure {
    pub witness: Witness,
    /// The values at the point of failure.
    pub detail: Option<String>,
}

pub struct Search<'a> {
    pub seeds: std::ops::Range<u64>,
    /// For all runs together.
    pub steps: usize,
    /// The search ends once it has broken all of these. Without any, it goes on to the last seed.
    pub wanted: &'a [Site],
    pub hints: &'a [Hints],
}

/// Adds to the failures. Gives whether any run got past the precondition.
pub fn search(context: &Context, function: &Function, search: &Search, failures: &mut BTreeMap<Site, Failure>) -> bool {
    let (mut spent, mut is_reachable, mut too_long) = (0, false, Vec::new());
    let mut attempt = |seed: u64, steps: usize, failures: &mut BTreeMap<Site, Failure>| {
        let hints =
            search.hints.get(seed as usize / 2 % (4 * search.hints.len() + 1)).filter(|_| !inputs::is_extreme(seed));
        let mut machine = Machine::new(context, Inputs::new(context, seed, hints), steps);
        let outcome = machine.check(function);
        is_reachable |= machine.has_started;
        let ran_out = machine.steps == 0;
        let used = steps.saturating_sub(machine.steps);
        if let Err(Stop::Broke(broken)) = outcome {
            let (site, detail) = *broken;
            failures.entry(site).or_insert_with(|| Failure { witness: machine.witness(function), detail });
        }
        (used, ran_out, machine.has_started, !machine.inputs.failed.is_empty())
    };
    let is_done = |failures: &BTreeMap<Site, Failure>| {
        !search.wanted.is_empty() && search.wanted.iter().all(|site| failures.contains_key(site))
    };
    // A long run that goes on after `malloc` has failed may have missed the failure.
    let (mut ended, mut suspect) = (0, None);
    for seed in search.seeds.clone() {
        if spent > search.steps || is_done(failures) || context.deadline().has_passed() {
            break;
        }
        let (used, ran_out, has_started, has_failed) = attempt(seed, SHORT_RUN, failures);
        suspect = suspect.or((ran_out && has_failed).then_some(seed));
        spent += used + 100;
        too_long.extend(ran_out.then_some(seed));
        ended += usize::from(has_started && !ran_out);
    }
    too_long.retain(|_| failures.is_empty() && !search.wanted.is_empty());
    if let Some(seed) = suspect.filter(|_| !too_long.is_empty()) {
        attempt(seed, LONG_RUN / 4, failures);
    }
    let plainest = too_long.first().copied();
    // Extreme runs and others take turns.
    let mut turns = [0, 0];
    too_long.sort_by_cached_key(|seed| {
        let turn = &mut turns[usize::from(inputs::is_extreme(*seed))];
        *turn += 1;
        *turn
    });
    let mut left = LONG_RUN / 4;
    for seed in &too_long {
        if left == 0 || !failures.is_empty() || context.deadline().has_passed() {
            break;
        }
        let (used, ran_out, has_started, _) = attempt(*seed, left.min(MIDDLE_RUN), failures);
        left = left.saturating_sub(used);
        ended += usize::from(has_started && !ran_out);
    }
    if let Some(seed) = plainest.filter(|_| failures.is_empty() && ended == 0) {
        attempt(seed, LONG_RUN, failures);
    }
    is_reachable
}

enum Stop {
    Broke(Box<(Site, Option<String>)>),
    /// An annotation has no certain value.
    Undecided,
    /// The run ended early, left the contract, or met what the interpreter cannot do. It shows nothing.
    Abandoned,
}

type Ran<T> = Result<T, Stop>;

#[derive(Clone)]
enum Slot {
    /// A scalar, unless it is unset, and the input that it is a copy of.
    Value(Option<Datum>, Option<Key>),
    Object(Pointer),
}

type Variables = FxHashMap<VariableId, Slot>;

#[derive(Clone, Default)]
struct State {
    variables: Variables,
    blocks: Vec<Rc<Block>>,
}

struct Machine<'a> {
    context: &'a Context<'a>,
    inputs: Inputs<'a>,
    state: State,
    /// The state in which the run started, and the one that `\old` names.
    entry: Rc<State>,
    before: Rc<State>,
    /// Those on entry to the innermost loop and at the start of its iteration, and at the labels passed.
    loop_states: Option<[Rc<State>; 2]>,
    passed: FxHashMap<Loc, Rc<State>>,
    /// The places of the calls that are running.
    calls: Vec<Loc>,
    /// How the compiler of this run has ordered operands.
    orders: FxHashMap<*const Expr, bool>,
    globals: FxHashMap<VariableId, usize>,
    /// Where the arguments of the function under check are kept.
    arguments: Vec<Pointer>,
    result: Option<Slot>,
    current: Vec<Datum>,
    frame: Option<(Vec<Span>, Loc)>,
    watches: Vec<Watch>,
    /// For each tag of a `restrict` pointer, that of the pointer that it was made from.
    tags: Vec<usize>,
    logic: logic::Mode,
    /// Whether real arithmetic might have taken another path than the floats did.
    has_diverged: bool,
    has_started: bool,
    trace: Vec<String>,
    steps: usize,
    depth: usize,
}

impl<'a> Machine<'a> {
    fn new(context: &'a Context<'a>, inputs: Inputs<'a>, steps: usize) -> Self {
        Self {
            context,
            inputs,
            state: State { variables: Variables::default(), blocks: vec![Rc::default()] },
            entry: Rc::default(),
            before: Rc::default(),
            loop_states: None,
            passed: FxHashMap::default(),
            calls: Vec::new(),
            orders: FxHashMap::default(),
            globals: FxHashMap::default(),
            arguments: Vec::new(),
            result: None,
            current: Vec::new(),
            frame: None,
            watches: Vec::new(),
            tags: vec![0],
            logic: logic::Mode::default(),
            has_diverged: false,
            has_started: false,
            trace: Vec::new(),
            steps,
            depth: 0,
        }
    }

    fn spend(&mut self, steps: usize) -> Ran<()> {
        let is_late = self.steps % (1 << 16) < steps && self.context.deadline().has_passed();
        self.steps = if is_late { 0 } else { self.steps.saturating_sub(steps) };
        if self.steps == 0 { Err(Stop::Abandoned) } else { Ok(()) }
    }

    fn deeper<T>(&mut self, run: impl FnOnce(&mut Self) -> Ran<T>) -> Ran<T> {
        self.depth += 1;
        let result = if self.depth > DEEPEST { Err(Stop::Abandoned) } else { run(self) };
        self.depth -= 1;
        result
    }

    /// In an annotation the same fault only leaves the value open.
    fn fault(&self, loc: Loc, check: Check, detail: Option<String>) -> Stop {
        if self.logic.is_active {
            Stop::Undecided
        } else {
            Stop::Broke((Site::new(loc, check).outside_library(self.context.unit, &self.calls), detail).into())
        }
    }

    fn outside_library(&self, loc: Loc) -> Loc {
        Site::new(loc, Check::Argument).outside_library(self.context.unit, &self.calls).loc
    }

    fn note(&mut self, loc: Loc, event: impl FnOnce(&Self) -> String) {
        const LONGEST_TRACE: usize = 40;
        if self.trace.len() < LONGEST_TRACE {
            let line = self.context.line(self.outside_library(loc));
            self.trace.push(format!("line {line}: {}", event(self)));
        }
    }
}
