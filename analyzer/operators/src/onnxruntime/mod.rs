//! ONNX Runtime as a target. What differs in one kernel stands beside that operator's definition; this is the rest.

pub mod differences;
pub mod inference;
pub mod kernels;
pub mod loading;
pub mod regex;
pub mod review;
