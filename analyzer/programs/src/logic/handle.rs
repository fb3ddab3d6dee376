//! The handle of a term, by which polynomials and the table of terms both name it.

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(pub(super) u32);
