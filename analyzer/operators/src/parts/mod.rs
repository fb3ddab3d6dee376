//! What operators are built from.

pub mod broadcast;
pub mod build;
pub mod microsoft;
pub mod operands;
