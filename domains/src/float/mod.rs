//! Floating-point formats, and ranges of their values that are sound under rounding.

mod format;

pub use format::Format;
