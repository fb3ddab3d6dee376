//! A fault in a model, before it is known which file to blame.

use tensorproof_ir::Span;

/// Why a model is malformed, and where if it is text.
pub struct Flaw {
    pub cause: String,
    pub span: Option<Span>,
}

impl Flaw {
    pub fn new(span: Option<Span>, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), span }
    }
}
