//! Reads C with ACSL annotations into a typed [`Unit`].
//!
//! Text that is not C is an error. C that the analysis does not cover becomes an `Unsupported` expression.

mod headers;
mod lexer;
mod literal;
mod parser;
mod preprocessor;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use tensorproof_c_ir::{Loc, Unit};
use tensorproof_ir::{InputError, Source};

/// Gives the file at a path, or `None` if there is none.
pub type Reader<'a> = dyn Fn(&Path) -> Result<Option<Source>, InputError> + Sync + 'a;

#[derive(Clone, Default, Debug)]
pub struct Options {
    pub include_dirs: Vec<PathBuf>,
    /// Each as `NAME` or `NAME=text`.
    pub defines: Vec<String>,
}

/// Enough for the deepest nesting that the parser accepts, whatever stack the caller has.
const STACK_BYTES: usize = 256 << 20;

pub fn parse(source: &Source, options: &Options, read: &Reader) -> Result<Unit, InputError> {
    if source.text.trim().is_empty() {
        return Err(InputError::new(&source.path, "the file is empty"));
    }
    let work = || {
        let texts = typed_arena::Arena::new();
        let mut files = preprocessor::Files::new(&texts, options, read);
        let parsed = preprocessor::run(source, &mut files).and_then(|tokens| parser::run(&tokens, &files.builtin));
        let sources: Vec<Source> = files.sources.into_iter().cloned().collect();
        match parsed {
            Ok(unit) => Ok(Unit { sources, ..unit }),
            Err(Failure::Input(error)) => Err(*error),
            Err(Failure::At(loc, cause)) => Err(sources[loc.source as usize].error(loc.span(), cause)),
        }
    };
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Err(InputError::new(&source.path, format!("cannot start a thread to read it: {error}"))),
    })
}

enum Failure {
    At(Loc, String),
    Input(Box<InputError>),
}

type Parsed<T> = Result<T, Failure>;

fn fail<T>(loc: Loc, cause: impl Into<String>) -> Parsed<T> {
    Err(Failure::At(loc, cause.into()))
}
