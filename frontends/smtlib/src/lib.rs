//! Reads Horn clauses and VNN-LIB properties.

mod horn;
pub mod sexpr;
mod vnnlib;

pub use horn::{Replies, read_horn};
use tensorproof_ir::{InputError, Source, Span};
pub use vnnlib::read_vnnlib;

/// Why a text could not be read.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ReadError {
    pub span: Span,
    pub cause: String,
    /// The text may well be valid SMT-LIB, but it uses something that the analysis does not know.
    pub unsupported: bool,
}

impl ReadError {
    fn invalid(span: Span, cause: impl Into<String>) -> Self {
        Self { span, cause: cause.into(), unsupported: false }
    }

    fn unsupported(span: Span, cause: impl Into<String>) -> Self {
        Self { span, cause: cause.into(), unsupported: true }
    }

    pub fn located(self, source: &Source) -> InputError {
        source.error(self.span, self.cause)
    }
}
