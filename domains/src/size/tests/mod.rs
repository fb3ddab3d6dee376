//! Sizes, conditions and facts against evaluation, and on the questions that models and kernels raise.

mod examples;
mod python;
pub(super) mod random;
