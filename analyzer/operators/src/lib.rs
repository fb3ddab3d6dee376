//! Each ONNX operator, defined once as requirements and stages.
//!
//! An operator is a function of a [`Cx`]. It does not know whether the [`Machine`] behind it is
//! analysing the model for all inputs or executing it for one.

// How operators are defined, found and run.
mod context;
mod declaration;
mod limiter;
mod machine;
mod onnxruntime;
mod operator;
mod optimiser;
mod parts;
mod prelude;
mod registry;
mod role;
mod signature;
mod sonnx;
mod typing;
mod walk;

// The operators, by what they do.
mod attention;
mod classical;
mod control;
mod elementwise;
mod fused;
mod generate;
mod indexing;
mod layout;
mod normalisation;
mod products;
mod quantisation;
mod recurrent;
mod reduction;
mod sampling;
mod signal;
mod text;
mod tokenizer;
mod windows;
mod wiring;

use context::Cx;
pub use limiter::limiter;
pub use machine::{Arm, Body, History, Iteration, Machine, Naming, Remark, Result, Sequence, Stop, Trips, Value};
pub use onnxruntime::review::Review;
pub use operator::{Domain, Operator};
pub use registry::operators;
pub use role::{Role, conversion, is_statistic};
pub use signature::accepts;
pub use sonnx::check as sonnx;
pub use walk::{Walk, constant};
