//! Abstract domains: pure mathematics that knows nothing of ONNX, C or files.

pub mod float;
mod interval;
mod lattice;
pub mod octagon;
pub mod size;

pub use interval::{Interval, div_ceil, div_floor};
pub use lattice::Lattice;
