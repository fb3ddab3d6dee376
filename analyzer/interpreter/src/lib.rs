//! Executes stages, and through them models, with every safety check on.
//!
//! Nothing here knows an operator: [`run`] is a machine on which their definitions run, and
//! [`evaluate`] computes the stages that they define. Every element type is really rounded.

mod fault;
mod lanes;
mod machine;
mod meter;
mod run;
pub mod scalar;
mod settings;
mod stage;
mod storage;
mod trace;
mod weights;

pub use fault::{Failure, Fault};
pub use run::{Output, Run, Selection, ancestors, run, run_selection};
pub use settings::{Draws, Settings};
pub use stage::{Evaluated, evaluate};
pub use storage::{floats, sixteen_bits};
pub use trace::{Gradient, Swaps, Trace, Visit};
pub use weights::Weights;
