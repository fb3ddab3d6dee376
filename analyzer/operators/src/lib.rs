//! Each ONNX operator, defined once as requirements and stages.
//!
//! An operator is a function of a [`Cx`]. It does not know whether the [`Machine`] behind it is
//! analysing the model for all inputs or executing it for one.

mod context;
mod control;
mod extended;
mod machine;
mod operator;
mod registry;
mod signature;
mod standard;
mod typing;
mod walk;

use context::Cx;
pub use machine::{Arm, Body, Iteration, Machine, Remark, Result, Sequence, Stop, Trips, Value};
pub use operator::{Domain, Operator};
pub use registry::operators;
pub use signature::accepts;
pub use walk::{Walk, constant};
