//! Infers the invariants of a loop program, and decides its assertions for all values of the parameters.
//!
//! A loop that only counts has its invariant read off. Any other is iterated with widening until its octagon is stable,
//! and then narrowed. Only then is a body checked, once, and an assertion that the octagon cannot express goes to the
//! prover of sizes.

mod space;
mod state;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_domains::size::{Cond, Facts, Size, Symbol};
use tensorproof_domains::{Lattice, fixpoint};
use tensorproof_ir::program::{CheckId, LoopId, Program, Statement};

use self::space::Space;
use self::state::State;

#[derive(Default, Debug)]
pub struct Solution {
    /// What holds of the variables that a loop assigns, whenever its condition is about to be tested.
    pub invariants: BTreeMap<LoopId, Vec<Cond>>,
    /// The assertions that are not proved, each with a condition on parameters and variables that would prove it.
    pub open: BTreeMap<CheckId, Cond>,
}

/// The facts are about the program's parameters, and must not mention a variable that it assigns.
pub fn solve(program: &Program, facts: &Facts) -> Solution {
    let space = Space::of(program, facts);
    let mut engine = Engine { space: &space, facts, checking: true, last: None, solution: Solution::default() };
    engine.block(&program.body, State::start(&space), &mut Jumps::none(&space));
    engine.solution
}

struct Engine<'a> {
    space: &'a Space,
    facts: &'a Facts,
    /// False while an invariant is still being sought.
    checking: bool,
    /// The facts of the last state that needed them. Assertions come in runs under one state.
    last: Option<(Vec<Cond>, Facts)>,
    solution: Solution,
}

/// The states in which the innermost loop's body is left early.
struct Jumps<'a> {
    breaks: State<'a>,
    continues: State<'a>,
}

impl<'a> Jumps<'a> {
    fn none(space: &'a Space) -> Self {
        Self { breaks: State::unreachable(space), continues: State::unreachable(space) }
    }
}

struct Loop<'p> {
    cond: &'p Cond,
    body: &'p [Statement],
    step: &'p [Statement],
}

impl Loop<'_> {
    /// Reads `for (; slack >= 0; counter += 1)`, where the slack falls by one on each trip, and the body assigns only
    /// variables that it leaves with any value. Nearly every loop of a layer is one, and needs no iteration.
    fn counter(&self, assigned: &BTreeSet<Symbol>) -> Option<(&Symbol, &Size)> {
        let (Cond::NonNegative(slack), [Statement::Assign(counter, next)]) = (self.cond, self.step) else {
            return None;
        };
        let limit = slack + counter.clone();
        let mut others = BTreeSet::new();
        let mut forgotten = BTreeSet::new();
        for statement in self.body {
            statement.visit(&mut |inner| {
                others.extend(inner.assigned().cloned());
                forgotten.extend(inner.assigned().filter(|_| matches!(inner, Statement::Havoc(_))).cloned());
            });
        }
        let counts = next - counter.clone() == Size::ONE && !others.contains(counter);
        let is_fixed = !limit.is_lost() && !assigned.iter().any(|variable| limit.mentions(variable));
        (counts && is_fixed && others == forgotten).then_some((counter, slack))
    }
}

impl<'a> Engine<'a> {
    fn block(&mut self, block: &[Statement], state: State<'a>, jumps: &mut Jumps<'a>) -> State<'a> {
        block.iter().fold(state, |state, statement| self.statement(statement, state, jumps))
    }

    fn statement(&mut self, statement: &Statement, mut state: State<'a>, jumps: &mut Jumps<'a>) -> State<'a> {
        if state.octagon.is_bottom() {
            return state;
        }
        match statement {
            Statement::Assign(variable, value) => state.assign(variable, value),
            Statement::Havoc(variable) => state.forget(variable),
            Statement::Assume(cond) => state.assume(cond),
            Statement::Assert(id, cond) if self.checking => self.check(*id, cond, &mut state),
            // Leaving an assertion out only adds runs.
            Statement::Assert(..) => {}
            Statement::If(cond, then, otherwise) => {
                let after_then = self.block(then, state.clone().given(cond), jumps);
                state = self.block(otherwise, state.given(&!cond.clone()), jumps).join(after_then);
            }
            Statement::Loop { id, cond, body, step } => state = self.repeat(*id, &Loop { cond, body, step }, state),
            Statement::Break | Statement::Continue => {
                let target = if *statement == Statement::Break { &mut jumps.breaks } else { &mut jumps.continues };
                *target = std::mem::replace(&mut state, State::unreachable(self.space)).join(target.clone());
            }
        }
        state
    }

    fn repeat(&mut self, id: LoopId, repeated: &Loop, mut entry: State<'a>) -> State<'a> {
        let mut assigned = BTreeSet::new();
        for statement in repeated.body.iter().chain(repeated.step) {
            statement.visit(&mut |inner| assigned.extend(inner.assigned().cloned()));
        }
        // Iterating an inner loop at each iteration of the outer ones would cost exponentially in their depth.
        if !self.checking && self.space.keeps_to_itself(id) {
            assigned.iter().for_each(|variable| entry.forget(variable));
            return entry;
        }
        assigned.iter().for_each(|variable| entry.drop_guards_on(variable));
        let head = match repeated.counter(&assigned) {
            Some((counter, slack)) => entry.counted(counter, slack, &assigned),
            None => self.invariant(repeated, &entry),
        };
        if self.checking {
            self.record(id, &head, &assigned);
        }
        let breaks = self.trip(repeated, &head).1;
        head.given(&!repeated.cond.clone()).join(breaks)
    }

    fn invariant(&mut self, repeated: &Loop, entry: &State<'a>) -> State<'a> {
        let checking = std::mem::replace(&mut self.checking, false);
        let mut head = entry.clone();
        head.octagon = fixpoint::invariant(entry.octagon.clone(), 1, |octagon| {
            head.octagon.clone_from(octagon);
            entry.octagon.join(&self.trip(repeated, &head).0.octagon)
        });
        self.checking = checking;
        head
    }

    /// The states after one trip: back at the top, and out by a break.
    fn trip(&mut self, repeated: &Loop, head: &State<'a>) -> (State<'a>, State<'a>) {
        let mut jumps = Jumps::none(self.space);
        let end = self.block(repeated.body, head.clone().given(repeated.cond), &mut jumps);
        let continues = std::mem::replace(&mut jumps.continues, State::unreachable(self.space));
        let end = self.block(repeated.step, end.join(continues), &mut jumps);
        (end.join(jumps.continues), jumps.breaks)
    }

    fn record(&mut self, id: LoopId, head: &State, assigned: &BTreeSet<Symbol>) {
        let is_on_assigned =
            |cond: &Cond| cond.sizes().iter().any(|size| assigned.iter().any(|variable| size.mentions(variable)));
        let mut conds: Vec<_> = head.constraints().filter(is_on_assigned).collect();
        // Lower bounds read best first.
        conds.sort_by_key(|cond| cond.sizes().iter().flat_map(|size| size.terms()).any(|term| term.coefficient < 0));
        // Two loops may share an id. Only what holds of both is an invariant then.
        self.solution.invariants.entry(id).or_insert_with(|| conds.clone()).retain(|cond| conds.contains(cond));
    }

    fn check(&mut self, id: CheckId, cond: &Cond, state: &mut State) {
        let mut open: Vec<_> = cond.conjuncts().iter().filter(|part| !state.shows(part)).cloned().collect();
        if open.is_empty() {
            return;
        }
        let known = state.conditions();
        let last = self.last.take().filter(|(conds, _)| *conds == known);
        let (known, facts) = self.last.insert(last.unwrap_or_else(|| {
            let facts = self.facts.with(&Cond::All(known.clone()));
            (known, facts)
        }));
        open.retain(|part| !facts.proves(part));
        if !open.is_empty() {
            let needed = Cond::all(known.iter().cloned()).implies(Cond::all(open));
            let entry = self.solution.open.entry(id).or_insert(Cond::TRUE);
            *entry = entry.clone() & needed;
            state.assume(cond);
        }
    }
}
