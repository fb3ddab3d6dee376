//! Prints reports for people and for programs. Every function turns data into a string: none opens a file, and none
//! changes a verdict.

mod baseline;
pub mod chc;
pub mod comments;
mod comparison;
mod digest;
mod fingerprint;
#[cfg(test)]
mod fixtures;
pub mod html;
pub mod json;
mod overview;
mod replay;
pub mod rules;
pub mod sarif;
pub mod terminal;
pub mod text;
pub mod vnncomp;

pub use baseline::Baseline;
pub use digest::sha256;
pub use overview::finding_text;

const TOOL: &str = "tensorproof";
const VERSION: &str = env!("CARGO_PKG_VERSION");
