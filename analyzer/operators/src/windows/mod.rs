//! Operators that slide a window over an image.

pub mod convolution;
pub mod pool;
pub mod window;
