//! Prints reports for people and for programs. Every function turns data into a string: none opens a file, and none
//! changes a verdict.

mod fingerprint;
#[cfg(test)]
mod fixtures;
pub mod json;
mod overview;
mod replay;
pub mod terminal;
pub mod text;

const TOOL: &str = "tensorproof";
const VERSION: &str = env!("CARGO_PKG_VERSION");
