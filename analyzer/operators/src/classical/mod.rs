//! The operators of classical machine learning, in domain ai.onnx.ml.

pub mod features;
pub mod linear;
pub mod scores;
pub mod trees;
