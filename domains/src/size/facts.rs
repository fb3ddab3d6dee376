//! What is known of symbols, and the questions that it answers.

use std::collections::BTreeMap;

use super::{Atom, Cond, Size, Symbol};
use crate::{Interval, Lattice};

/// A conjunction of conditions. A symbol that it does not mention is any integer.
#[derive(Clone, Default, Debug)]
pub struct Facts {
    ranges: BTreeMap<Symbol, Interval>,
    assumed: Vec<Cond>,
}

impl Facts {
    /// Adds that the symbol lies in the range.
    pub fn restrict(&mut self, symbol: &Symbol, range: Interval) {
        self.ranges.insert(symbol.clone(), self.range_of(symbol).meet(&range));
    }

    pub fn assume(&mut self, cond: &Cond) {
        self.assumed.extend_from_slice(cond.conjuncts());
    }

    /// Whether the condition is known to hold. `false` means unknown.
    pub fn proves(&self, cond: &Cond) -> bool {
        self.assumed.contains(cond)
            || match cond {
                Cond::Constant(value) => *value,
                Cond::NonNegative(size) => self.bounds(size).leq(&Interval::at_least(0)),
                Cond::Zero(size) => self.bounds(size).leq(&Interval::point(0)),
                Cond::NonZero(size) => !self.bounds(size).contains(0),
                Cond::All(parts) => parts.iter().all(|part| self.proves(part)),
                Cond::Any(parts) => parts.iter().any(|part| self.proves(part)),
            }
    }

    /// Holds every value that the size can take.
    pub fn bounds(&self, size: &Size) -> Interval {
        size.enclose(&|symbol| self.range_of(symbol))
    }

    /// An equal size that is as plain as the facts allow.
    pub fn simplify(&self, size: &Size) -> Size {
        size.rewrite(&mut |atom| match atom {
            Atom::Symbol(symbol) => self.range_of(symbol).as_point().map(Size::constant),
            Atom::Min(a, b) | Atom::Max(b, a) if self.proves(&a.at_most(b)) => {
                Some(self.simplify(if matches!(atom, Atom::Min(..)) { a } else { b }))
            }
            _ => None,
        })
    }

    fn range_of(&self, symbol: &Symbol) -> Interval {
        self.ranges.get(symbol).copied().unwrap_or(Interval::ALL)
    }
}
