//! The state of one set of paths.

use std::collections::BTreeMap;

use tensorproof_c_ir::VariableId;

use super::Executor;
use super::layers::{Layer, Version};
use super::value::{Cell, Value};
use crate::logic::Term;

#[derive(Clone, Default)]
pub struct State {
    /// The conditions under which it is reached. Those of different states exclude each other.
    pub guard: Vec<Term>,
    pub registers: BTreeMap<VariableId, Cell>,
    pub memory: Version,
    pub result: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump<'a> {
    Break,
    Continue,
    Return,
    Label(&'a str),
}

impl State {
    pub fn is_dead(&self) -> bool {
        self.guard.last().is_some_and(|last| last.is(false))
    }

    pub fn restrict(&mut self, condition: Term) {
        for part in condition.conjuncts() {
            if !self.is_dead() && !self.guard.contains(&part) {
                self.guard.push(if self.guard.contains(&!part) { Term::bool(false) } else { part });
            }
        }
    }

    pub fn kill(&mut self) {
        self.restrict(Term::bool(false));
    }
}

impl<'a> Executor<'a> {
    /// Goes on with the paths on which the condition holds, and gives the others.
    pub fn split(&mut self, condition: Term) -> State {
        let mut others = self.state.clone();
        others.restrict(!condition);
        self.state.restrict(condition);
        others
    }

    /// Adds the other paths to the current ones.
    pub fn join(&mut self, other: State) {
        if other.is_dead() {
            return;
        } else if self.state.is_dead() {
            self.state = other;
            return;
        }
        let state = &mut self.state;
        let shared = state.guard.iter().zip(&other.guard).take_while(|(a, b)| a == b).count();
        let (ours, theirs) =
            (Term::all(state.guard.split_off(shared)), Term::all(other.guard[shared..].iter().copied()));
        if !ours != theirs && ours != !theirs {
            state.restrict(ours | theirs);
        }
        let first = ours.conjuncts().first().copied().filter(|first| theirs.conjuncts().contains(&!*first));
        let test = first.unwrap_or(ours);
        state.registers.retain(|id, cell| {
            other.registers.get(id).map(|theirs| *cell = Cell::select(test, *cell, *theirs)).is_some()
        });
        state.result = match (state.result.take(), other.result) {
            (Some(a), Some(b)) => Some(Value::select(test, &a, &b)),
            (a, b) => a.or(b),
        };
        if state.memory != other.memory {
            self.push_layer(Layer::Unless(test, other.memory));
        }
    }

    pub fn jump(&mut self, target: Jump<'a>) {
        if !self.state.is_dead() {
            self.jumps.push((target, self.state.clone()));
            self.state.kill();
        }
    }

    /// The paths that jumped to the target since there were `mark` waiting.
    pub fn arrivals(&mut self, mark: usize, target: Jump) -> Vec<State> {
        let mark = mark.min(self.jumps.len());
        self.jumps.extract_if(mark.., |(to, _)| *to == target).map(|(_, state)| state).collect()
    }

    pub fn land(&mut self, mark: usize, target: Jump) {
        for state in self.arrivals(mark, target).into_iter().rev() {
            self.join(state);
        }
    }
}
