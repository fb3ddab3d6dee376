//! What the search reads off the form of a formula.

use crate::logic::{Domain, Op, Sort, Term};

/// Whether it is one of the machine's floats.
pub fn is_float(atom: Term) -> bool {
    match atom.op() {
        Some(Op::Symbol(symbol)) => matches!(symbol.domain(), Domain::Float(_)),
        op => matches!(op, Some(Op::Float(..))),
    }
}

/// Whether it compares no integers, but under a quantifier.
pub fn is_about_data(formula: Term) -> bool {
    match formula.op() {
        Some(Op::Forall(_)) => true,
        Some(Op::And | Op::Or | Op::Not) => formula.children().into_iter().all(is_about_data),
        Some(Op::NonNegative | Op::Zero) => formula.children()[0].sort() == Sort::Real,
        _ => false,
    }
}

/// What a formula compares with zero, outside its quantifiers.
pub fn sides(formula: Term) -> Vec<Term> {
    match formula.op() {
        Some(Op::NonNegative | Op::Zero) => formula.children(),
        Some(Op::Forall(_)) => Vec::new(),
        _ => formula.children().into_iter().flat_map(sides).collect(),
    }
}

pub fn is_about_integers(formula: Term) -> bool {
    match formula.op() {
        Some(Op::And | Op::Or | Op::Not) => formula.children().into_iter().all(is_about_integers),
        Some(Op::NonNegative | Op::Zero) => formula.children()[0].sort() == Sort::Int,
        _ => false,
    }
}

/// The side that an inequality says is not negative, and whether it says that it is positive.
pub fn inequality(literal: Term) -> Option<(Term, bool)> {
    match literal.op()? {
        Op::NonNegative => Some((literal.children()[0], false)),
        Op::Not => Some((-literal.children()[0].operands_of(Op::NonNegative)?[0], true)),
        _ => None,
    }
}
