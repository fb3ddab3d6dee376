//! What is assumed on entry beside a contract.

use super::layers::Range;
use super::value::Pointer;
use crate::logic::Term;

/// Part of an inferred precondition.
#[derive(Clone, Copy, PartialEq)]
pub enum Premise {
    Holds(Term),
    Valid {
        range: Range,
        writes: bool,
        when: Term,
    },
    /// A string ends in memory that may be read.
    Text {
        start: Pointer,
        when: Term,
    },
    /// What is valid in different blocks does not overlap.
    Apart,
}
