//! Abstract domains: pure mathematics that knows nothing of ONNX, C or files.

mod congruence;
mod equalities;
pub mod float;
mod interval;
mod lattice;
pub mod octagon;
pub mod size;

pub use congruence::Congruence;
pub use equalities::Equalities;
pub use interval::{Interval, div_ceil, div_floor, gcd};
pub use lattice::Lattice;
