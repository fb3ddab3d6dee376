//! Reads C with ACSL annotations into a typed [`Unit`].
//!
//! Text that is not C is an error. C that the analysis does not cover becomes an `Unsupported` expression.

mod commands;
mod headers;
mod lexer;
mod linker;
mod literal;
mod lowering;
mod parser;
mod preprocessor;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use tensorproof_c_ir::{Abi, ContractFile, Loc, Unit};
use tensorproof_ir::{InputError, Source};

pub use self::commands::{Command, read_commands};

/// Gives the file at a path, or `None` if there is none.
pub type Reader<'a> = dyn Fn(&Path) -> Result<Option<Source>, InputError> + Sync + 'a;

/// Files that are linked together. There is at least one.
#[derive(Debug)]
pub struct Program<'a> {
    pub files: &'a [(Source, Options)],
    pub abi: Abi,
    pub contracts: Option<&'a ContractFile>,
}

/// How one file is compiled.
#[derive(Clone, Default, Debug)]
pub struct Options {
    pub include_dirs: Vec<PathBuf>,
    /// Each as `NAME` or `NAME=text`.
    pub defines: Vec<String>,
    /// Headers that are read before the file.
    pub preludes: Vec<PathBuf>,
}

/// Enough for the deepest nesting that the parser accepts, whatever stack the caller has.
const STACK_BYTES: usize = 256 << 20;

/// Reads one file, for the default target.
pub fn parse(source: &Source, options: &Options, read: &Reader) -> Result<Unit, InputError> {
    link(&Program { files: &[(source.clone(), options.clone())], abi: Abi::default(), contracts: None }, read)
}

pub fn link(program: &Program, read: &Reader) -> Result<Unit, InputError> {
    if let Some((source, _)) = program.files.iter().find(|(source, _)| source.text.trim().is_empty()) {
        return Err(InputError::new(&source.path, "the file is empty"));
    }
    let work = || {
        let texts = typed_arena::Arena::new();
        let mut files = preprocessor::Files::new(&texts, program, read);
        let parsed = linker::run(program, &mut files);
        let sources: Vec<Source> = files.sources.into_iter().cloned().collect();
        match parsed {
            Ok(unit) => Ok(lowering::run(Unit { sources, origins: files.origins, ..unit })),
            Err(Failure::Input(error)) => Err(*error),
            Err(Failure::At(loc, cause)) => Err(sources[loc.source as usize].error(loc.span(), cause)),
            Err(Failure::Twice(loc, first, cause)) => {
                let first = sources[first.source as usize].place(first.span());
                let help = format!("the other is at {}:{}", first.path.display(), first.line);
                Err(sources[loc.source as usize].error(loc.span(), cause).with_help(help))
            }
        }
    };
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => {
            Err(InputError::new(&program.files[0].0.path, format!("cannot start a thread to read it: {error}")))
        }
    })
}

enum Failure {
    At(Loc, String),
    /// With the place of what it clashes with.
    Twice(Loc, Loc, String),
    Input(Box<InputError>),
}

type Parsed<T> = Result<T, Failure>;

fn fail<T>(loc: Loc, cause: impl Into<String>) -> Parsed<T> {
    Err(Failure::At(loc, cause.into()))
}
