//! Constrained Horn clauses, and the terms of SMT-LIB that they are made of.

mod build;
mod print;
mod term;
mod value;

pub use print::{Printed, symbol};
pub use term::{Function, Kind, Op, Quantifier, Sort, Term};
pub use value::{Cells, Value};

use tensorproof_ir::Span;

/// Safe when its predicates have an interpretation that makes every clause true.
#[derive(Clone, Default, Debug)]
pub struct HornSystem {
    pub predicates: Vec<Predicate>,
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Debug)]
pub struct Predicate {
    pub name: String,
    pub parameters: Vec<Sort>,
}

/// A position in `HornSystem::predicates`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct PredicateId(pub usize);

/// For all values of the variables, the body and the constraint imply the head.
#[derive(Clone, Debug)]
pub struct Clause {
    /// The free variable `n` of the clause's terms is the one at position `n`.
    pub variables: Vec<Variable>,
    pub body: Vec<Application>,
    pub constraint: Term,
    /// `None` is false, which makes the clause a query.
    pub head: Option<Application>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub sort: Sort,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Application {
    pub predicate: PredicateId,
    pub arguments: Vec<Term>,
}

impl Predicate {
    /// The variables over which an interpretation of the predicate is written.
    pub fn variables(&self) -> Vec<Term> {
        self.parameters.iter().enumerate().map(|(id, sort)| Term::variable(id, sort.clone())).collect()
    }
}

impl Application {
    pub fn map(&self, change: impl FnMut(&Term) -> Term) -> Self {
        Self { predicate: self.predicate, arguments: self.arguments.iter().map(change).collect() }
    }
}
