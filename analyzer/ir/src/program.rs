//! Loop programs over mathematical integers: what a layer's loop nest, or a C function's index
//! arithmetic, does. The fixpoint engine infers their invariants and decides their assertions.

use tensorproof_domains::size::{Cond, Size, Symbol};

/// A symbol that no statement assigns is a parameter, constrained by the facts given with the program.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
pub struct Program {
    pub body: Vec<Statement>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Statement {
    Assign(Symbol, Size),
    /// The variable takes any value.
    Havoc(Symbol),
    /// Only the runs in which the condition holds go on.
    Assume(Cond),
    /// To be proved. Only the runs in which it holds go on.
    Assert(CheckId, Cond),
    If(Cond, Vec<Statement>, Vec<Statement>),
    /// Runs the body, then the step, for as long as the condition holds at the top.
    Loop {
        id: LoopId,
        cond: Cond,
        body: Vec<Statement>,
        step: Vec<Statement>,
    },
    /// Leaves the innermost loop.
    Break,
    /// Goes on with the innermost loop's step.
    Continue,
}

impl Program {
    /// Visits every statement, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Statement)) {
        self.body.iter().for_each(|statement| statement.visit(visitor));
    }
}

impl Statement {
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Statement)) {
        visitor(self);
        if let Self::If(_, first, second) | Self::Loop { body: first, step: second, .. } = self {
            first.iter().chain(second).for_each(|statement| statement.visit(visitor));
        }
    }

    pub fn assigned(&self) -> Option<&Symbol> {
        if let Self::Assign(variable, _) | Self::Havoc(variable) = self { Some(variable) } else { None }
    }

    /// The sizes that it evaluates itself.
    pub fn sizes(&self) -> Vec<&Size> {
        match self {
            Self::Assign(_, value) => vec![value],
            Self::Assume(cond) | Self::Assert(_, cond) | Self::If(cond, ..) | Self::Loop { cond, .. } => cond.sizes(),
            Self::Havoc(_) | Self::Break | Self::Continue => Vec::new(),
        }
    }
}

/// Whoever builds the program numbers its assertions, and knows what each stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct CheckId(pub usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct LoopId(pub usize);
