//! Operators that read an image between its pixels.

pub mod coordinates;
pub mod resize;
