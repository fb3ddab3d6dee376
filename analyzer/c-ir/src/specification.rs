//! Contracts for functions that are given beside the code, as text that is not yet parsed.

use tensorproof_ir::{Source, Span};

use crate::Abi;

#[derive(Debug)]
pub struct ContractFile {
    pub source: Source,
    pub abi: Option<Abi>,
    pub functions: Vec<Specification>,
}

#[derive(Debug)]
pub struct Specification {
    pub name: Phrase,
    pub requires: Vec<Phrase>,
    pub ensures: Vec<Phrase>,
    /// `None` promises nothing.
    pub assigns: Option<Vec<Phrase>>,
    /// Whether what different pointers make valid does not overlap.
    pub is_apart: bool,
}

#[derive(Debug)]
pub struct Phrase {
    pub text: String,
    /// The text itself, unless it is written with escapes.
    pub span: Span,
}
