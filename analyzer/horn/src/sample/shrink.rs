//! A scale model of a program whose loops are too long to run.
//!
//! Its large constants become small ones in the same order. Its states are not the program's, so they only
//! advise the learner, which reads each candidate through the same map.

use std::collections::{BTreeMap, BTreeSet};

use tensorproof_horn_ir::Term;

use crate::rules::Program;

/// Constants up to this size are kept.
const MAX_KEPT: i128 = 600;
/// A constant this close to one of the program's moves along with it.
const NEAR: i128 = 4;
/// Moving by multiples of this keeps the commonest remainders.
const PERIOD: i128 = 12;

/// From each large constant to how far it moves toward zero.
#[derive(Default)]
pub(crate) struct Shrink(BTreeMap<i128, i128>);

impl Shrink {
    pub fn new(program: &Program) -> Self {
        let sizes: BTreeSet<_> = constants(program).into_iter().map(i128::saturating_abs).collect();
        let (mut moves, mut previous, mut shift) = (BTreeMap::new(), 0, 0);
        for size in sizes {
            if size > MAX_KEPT {
                shift += (size - previous - PERIOD).max(0) / PERIOD * PERIOD;
                moves.insert(size, shift);
            }
            previous = size;
        }
        Self(moves)
    }

    pub fn changes_anything(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn constant(&self, value: i128) -> i128 {
        let size = value.saturating_abs();
        self.0
            .range(size - NEAR..=size.saturating_add(NEAR))
            .next()
            .map_or(value, |(_, shift)| value - value.signum() * shift)
    }

    pub fn term(&self, term: &Term) -> Term {
        term.rewrite(&mut |part| part.as_int().map(|value| Term::int(self.constant(value))))
    }

    pub fn program(&self, program: &Program) -> Program {
        Program {
            rules: program.rules.iter().map(|rule| rule.map(|term| self.term(term))).collect(),
            ..program.clone()
        }
    }
}

/// The integers that the rules mention, sorted.
pub(crate) fn constants(program: &Program) -> Vec<i128> {
    let mut found = BTreeSet::new();
    for term in program.rules.iter().flat_map(|rule| rule.terms()) {
        term.walk(&mut |part| {
            found.extend(part.as_int());
            true
        });
    }
    found.into_iter().collect()
}
