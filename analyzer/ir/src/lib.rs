//! The plain data that frontends write, the analyzer reads and reports print.

mod array;
pub mod contract;
mod deadline;
mod decode;
mod dependence;
mod dtype;
pub mod encoding;
pub mod graph;
mod memo;
pub mod program;
pub mod report;
mod rule;
mod source;
pub mod stage;

pub use array::{Array, Scalar};
pub use deadline::Deadline;
pub use dtype::{Class, DType};
pub use memo::Memo;
pub use rule::{Rule, Status};
pub use source::{InputError, Place, Source, Span};
