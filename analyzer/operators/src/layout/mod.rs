//! Operators that move elements without computing any.

pub mod reorder;
pub mod reshape;
pub mod slice;
