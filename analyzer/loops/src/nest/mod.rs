//! The loop nest that computes one stage. It is what the fixpoint engine proves and what `emit` prints.

mod lower;
mod skeleton;

use std::collections::BTreeSet;

pub use skeleton::{Obligation, Skeleton};
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Expr, Kind, Lookup, Tensor};

/// Its tensors are numbered from zero in order of use, so stages that do the same to other tensors give equal nests.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Nest {
    pub result: Tensor,
    pub operands: Vec<Tensor>,
    pub body: Vec<Op>,
}

/// Expressions here hold no fold, guard or lookup: those have become loops, branches and locals.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    /// Runs the body with the variable going from 0 to below the extent.
    Loop {
        variable: Symbol,
        extent: Size,
        body: Vec<Op>,
    },
    If(Cond, Vec<Op>, Vec<Op>),
    /// Gives the lookup's variable its value for the body.
    Bind(Lookup, Vec<Op>),
    /// Declares a scalar, which is a tensor without axes, and gives it its first value.
    Local(Tensor, Expr),
    Store(Tensor, Vec<Size>, Expr),
    /// Fills the result with an operand's elements, in row-major order.
    Copy(Tensor),
}

impl Nest {
    /// The symbols that it does not bind.
    pub fn parameters(&self) -> BTreeSet<Symbol> {
        let dims = self.operands.iter().chain([&self.result]).flat_map(|tensor| tensor.shape.iter());
        let mut symbols: BTreeSet<_> = dims.flat_map(Size::symbols).collect();
        self.visit(&mut |op| symbols.extend(op.sizes().into_iter().flat_map(Size::symbols)));
        self.visit(&mut |op| match op {
            Op::Loop { variable, .. } | Op::Bind(Lookup { variable, .. }, _) => drop(symbols.remove(variable)),
            _ => {}
        });
        symbols
    }

    /// Visits every operation, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Op)) {
        self.body.iter().for_each(|op| op.visit(visitor));
    }
}

impl Op {
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Op)) {
        visitor(self);
        match self {
            Self::Loop { body, .. } | Self::Bind(_, body) => body.iter().for_each(|op| op.visit(visitor)),
            Self::If(_, then, otherwise) => then.iter().chain(otherwise).for_each(|op| op.visit(visitor)),
            Self::Local(..) | Self::Store(..) | Self::Copy(_) => {}
        }
    }

    /// The expression that it evaluates itself.
    pub fn value(&self) -> Option<&Expr> {
        match self {
            Self::Bind(Lookup { index: value, .. }, _) | Self::Local(_, value) | Self::Store(_, _, value) => {
                Some(value)
            }
            Self::Loop { .. } | Self::If(..) | Self::Copy(_) => None,
        }
    }

    /// The sizes that it computes itself.
    pub fn sizes(&self) -> Vec<&Size> {
        let mut sizes = match self {
            Self::Loop { extent, .. } | Self::Bind(Lookup { extent, .. }, _) => vec![extent],
            Self::If(cond, ..) => cond.sizes(),
            Self::Store(_, at, _) => at.iter().collect(),
            Self::Local(..) | Self::Copy(_) => Vec::new(),
        };
        self.value().into_iter().for_each(|value| {
            value.visit(&mut |part| match part.kind() {
                Kind::Size(size) => sizes.push(size),
                Kind::Load(_, at) => sizes.extend(at),
                _ => {}
            });
        });
        sizes
    }
}
