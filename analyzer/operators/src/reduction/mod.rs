//! Operators that fold axes away.

pub mod loss;
pub mod reduce;
