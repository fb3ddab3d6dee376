//! Operators that compute each element from those at the same position.

pub mod activation;
pub mod arithmetic;
pub mod cast;
