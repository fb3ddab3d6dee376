//! Operators that divide a row by a statistic of that row.

pub mod fused;
pub mod normalise;
