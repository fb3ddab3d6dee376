//! Operators on numbers that are stored as small integers.

pub mod blocks;
pub mod fused;
pub mod kernels;
pub mod linear;
pub mod pack;
pub mod pairs;
