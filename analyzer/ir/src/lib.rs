//! The plain data that frontends write, the analyzer reads and reports print.

mod array;
pub mod contract;
mod dependence;
mod dtype;
pub mod encoding;
pub mod graph;
pub mod program;
pub mod report;
mod restriction;
mod rule;
mod scalar;
mod source;
pub mod stage;

pub use array::Array;
pub use dtype::{Class, DType};
pub use rule::{Rule, Status};
pub use scalar::Scalar;
pub use source::{InputError, Place, Source, Span};
