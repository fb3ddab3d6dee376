//! Constrained Horn clauses, and the terms of SMT-LIB that they are made of.

mod bits;
mod build;
mod print;
mod sort;
mod term;
mod value;

pub use bits::{BitOp, Bits, MAX_WIDTH};
pub use print::{Names, Printed, symbol};
pub use sort::{Constructor, Datatype, Declaration, Field, Sort};
pub use term::{Function, Kind, Op, Quantifier, Term};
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

impl HornSystem {
    /// The data types that it uses, each after those that its family needs.
    pub fn datatypes(&self) -> Vec<Datatype> {
        let mut found = Vec::new();
        self.predicates
            .iter()
            .flat_map(|predicate| &predicate.parameters)
            .for_each(|sort| sort.collect_datatypes(&mut found));
        for term in self.clauses.iter().flat_map(Clause::terms) {
            term.walk(&mut |part| {
                part.sort().collect_datatypes(&mut found);
                true
            });
        }
        found
    }
}

impl Predicate {
    /// The variables over which an interpretation of the predicate is written.
    pub fn variables(&self) -> Vec<Term> {
        self.parameters.iter().enumerate().map(|(id, sort)| Term::variable(id, sort.clone())).collect()
    }
}

impl Clause {
    /// The constraint, and the arguments of the body and the head.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.body.iter().chain(&self.head).flat_map(|call| &call.arguments).chain([&self.constraint])
    }
}

impl Application {
    pub fn map(&self, change: impl FnMut(&Term) -> Term) -> Self {
        Self { predicate: self.predicate, arguments: self.arguments.iter().map(change).collect() }
    }
}
