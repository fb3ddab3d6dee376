//! Sums of products over whole axes.

pub mod einsum;
pub mod matrix;
