//! Floating-point formats, and ranges of their values that are sound under rounding.
//!
//! The operations of [`FloatRange`] enclose the exact real result. An [`Arithmetic`] then adds what
//! a format does to it: `arithmetic.round(a + b)` holds every value that a runtime may give.

mod arithmetic;
mod directed;
mod format;
mod function;
mod range;
#[cfg(test)]
mod tests;

pub use arithmetic::Arithmetic;
pub use format::Format;
pub use function::Function;
pub use range::FloatRange;
