//! Symbolic values, and the state of one set of paths.

use std::collections::BTreeMap;

use tensorproof_c_ir::VariableId;

use super::Executor;
use super::memory::{Layer, Version};
use crate::logic::{Op, Term};

/// Block 0 is null. Globals and what the caller passes are positive; what the function makes is negative.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pointer {
    pub block: Term,
    pub offset: Term,
}

/// A scalar. The value of a pointer is its offset in bytes; the block of a number is 0.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cell {
    pub value: Term,
    pub block: Term,
    pub written: Term,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Cell),
    Struct(Vec<Cell>),
}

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

impl Pointer {
    pub fn plus(self, bytes: impl Into<Term>) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The same pointer wherever it is not null.
    pub fn dereferenced(self) -> Self {
        match self.block.operands_of(Op::Ite).as_deref() {
            Some(&[_, block, null] | &[_, null, block]) if null.as_int() == Some(0) => {
                Self { block, ..self }.dereferenced()
            }
            _ => self,
        }
    }
}

impl Cell {
    pub fn pointer(self) -> Pointer {
        Pointer { block: self.block, offset: self.value }
    }

    pub fn map(self, mut change: impl FnMut(Term) -> Term) -> Self {
        Self { value: change(self.value), block: change(self.block), written: change(self.written) }
    }

    pub fn select(test: Term, a: Self, b: Self) -> Self {
        Self {
            value: test.ite(a.value, b.value),
            block: test.ite(a.block, b.block),
            written: test.ite(a.written, b.written),
        }
    }

    pub fn equals(self, other: Self) -> Term {
        self.value.equals(other.value) & self.block.equals(other.block)
    }
}

impl From<Term> for Cell {
    fn from(value: Term) -> Self {
        Self { value, block: Term::int(0), written: Term::bool(true) }
    }
}

impl From<Pointer> for Cell {
    fn from(pointer: Pointer) -> Self {
        Self { block: pointer.block, ..pointer.offset.into() }
    }
}

impl<T: Into<Cell>> From<T> for Value {
    fn from(cell: T) -> Self {
        Self::Scalar(cell.into())
    }
}

impl Value {
    pub const VOID: Self = Self::Struct(Vec::new());

    pub fn cells(&self) -> &[Cell] {
        match self {
            Self::Scalar(cell) => std::slice::from_ref(cell),
            Self::Struct(cells) => cells,
        }
    }

    pub fn cell(&self) -> Cell {
        self.cells().first().copied().unwrap_or_else(|| Term::int(0).into())
    }

    pub fn select(test: Term, a: &Self, b: &Self) -> Self {
        match (a, b) {
            (Self::Scalar(a), Self::Scalar(b)) => Cell::select(test, *a, *b).into(),
            _ => Self::Struct(a.cells().iter().zip(b.cells()).map(|(a, b)| Cell::select(test, *a, *b)).collect()),
        }
    }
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
        let own = &mut self.state;
        let shared = own.guard.iter().zip(&other.guard).take_while(|(a, b)| a == b).count();
        let (ours, theirs) = (Term::all(own.guard.split_off(shared)), Term::all(other.guard[shared..].iter().copied()));
        if !ours != theirs && ours != !theirs {
            own.restrict(ours | theirs);
        }
        let first = ours.conjuncts().first().copied().filter(|first| theirs.conjuncts().contains(&!*first));
        let test = first.unwrap_or(ours);
        own.registers.retain(|id, cell| {
            other.registers.get(id).map(|theirs| *cell = Cell::select(test, *cell, *theirs)).is_some()
        });
        own.result = match (own.result.take(), other.result) {
            (Some(a), Some(b)) => Some(Value::select(test, &a, &b)),
            (a, b) => a.or(b),
        };
        if own.memory != other.memory {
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
        self.jumps.extract_if(mark.., |(own, _)| *own == target).map(|(_, state)| state).collect()
    }

    pub fn land(&mut self, mark: usize, target: Jump) {
        for state in self.arrivals(mark, target).into_iter().rev() {
            self.join(state);
        }
    }
}
