//! Statements.

use crate::{Assigns, Clause, Expr, Initializer, Loc, VariableId};

#[derive(Debug)]
pub enum Statement {
    Expr(Expr),
    Declare(VariableId, Option<Initializer>),
    /// The variables declared directly in it end with it.
    Block(Vec<Statement>),
    If(Expr, Box<Statement>, Box<Statement>),
    Loop(Box<Loop>),
    /// Each case has its value, or none for `default`, and the position in the body at which it starts.
    Switch {
        value: Expr,
        cases: Vec<(Option<i128>, usize)>,
        body: Vec<Statement>,
    },
    Break,
    Continue,
    Return(Option<Expr>),
    /// To a later label of an enclosing block. The front end rewrites all others.
    Goto(String),
    Label(String, Loc),
    Assert(Clause),
}

/// A `do` loop has its test in the step, as `if (!test) break;`.
#[derive(Debug)]
pub struct Loop {
    pub loc: Loc,
    pub test: Option<Expr>,
    pub body: Statement,
    /// Where `continue` goes on.
    pub step: Statement,
    pub invariants: Vec<Clause>,
    pub variant: Option<Expr>,
    pub assigns: Option<Assigns>,
}

impl Loop {
    pub fn new(loc: Loc, test: Option<Expr>, body: Statement, step: Statement) -> Self {
        Self { loc, test, body, step, invariants: Vec::new(), variant: None, assigns: None }
    }
    /// Visits every expression of the test, the body and the step.
    pub fn visit_exprs<'a>(&'a self, visitor: &mut dyn FnMut(&'a Expr)) {
        self.test.iter().for_each(|test| test.visit(visitor));
        [&self.body, &self.step].iter().for_each(|part| part.visit_exprs(visitor));
    }
}

impl Statement {
    pub const EMPTY: Self = Self::Block(Vec::new());

    /// Visits the statement and all inside it, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Statement)) {
        visitor(self);
        match self {
            Self::Block(body) | Self::Switch { body, .. } => body.iter().for_each(|inner| inner.visit(visitor)),
            Self::If(_, then, otherwise) => [then, otherwise].iter().for_each(|inner| inner.visit(visitor)),
            Self::Loop(inner) => [&inner.body, &inner.step].iter().for_each(|inner| inner.visit(visitor)),
            _ => {}
        }
    }

    /// The statements directly inside it.
    pub fn children_mut(&mut self) -> Vec<&mut Statement> {
        match self {
            Self::Block(body) | Self::Switch { body, .. } => body.iter_mut().collect(),
            Self::If(_, then, otherwise) => vec![then, otherwise],
            Self::Loop(inner) => vec![&mut inner.body, &mut inner.step],
            _ => Vec::new(),
        }
    }

    /// Visits the statement, and then all that is inside it by then.
    pub fn visit_mut(&mut self, visitor: &mut dyn FnMut(&mut Statement)) {
        visitor(self);
        self.children_mut().into_iter().for_each(|inner| inner.visit_mut(visitor));
    }

    /// Its own expressions, without those of annotations.
    pub fn code_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Expr(expr) | Self::If(expr, ..) | Self::Switch { value: expr, .. } | Self::Return(Some(expr)) => {
                vec![expr]
            }
            Self::Declare(_, Some(parts)) => parts.iter_mut().map(|(_, part)| part).collect(),
            Self::Loop(inner) => inner.test.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// Visits every expression of the code and of its annotations.
    pub fn visit_exprs<'a>(&'a self, visitor: &mut dyn FnMut(&'a Expr)) {
        self.visit(&mut |statement| match statement {
            Self::Expr(expr) | Self::If(expr, ..) | Self::Switch { value: expr, .. } | Self::Return(Some(expr)) => {
                expr.visit(visitor);
            }
            Self::Assert(clause) => clause.condition.visit(visitor),
            Self::Declare(_, Some(parts)) => parts.iter().for_each(|(_, part)| part.visit(visitor)),
            Self::Loop(inner) => {
                let invariants = inner.invariants.iter().map(|clause| &clause.condition);
                inner.test.iter().chain(&inner.variant).chain(invariants).for_each(|expr| expr.visit(visitor));
            }
            _ => {}
        });
    }
}
