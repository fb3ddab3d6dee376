//! Abstract domains: pure mathematics that knows nothing of ONNX, C or files.

pub mod balls;
pub mod budget;
mod congruence;
pub mod ellipsoid;
mod equalities;
pub mod fixpoint;
pub mod float;
pub mod grid;
mod interval;
mod lattice;
pub mod linear;
pub mod matrix;
pub mod octagon;
mod product;
mod simd;
pub mod size;

pub use budget::Budget;
pub use congruence::Congruence;
pub use equalities::Equalities;
pub use interval::{Interval, div_ceil, div_floor, gcd};
pub use lattice::Lattice;
pub use product::Product;
pub use simd::vectorised;
