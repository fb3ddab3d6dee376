//! Operators whose positions come from data.

pub mod gather;
pub mod search;
pub mod select;
