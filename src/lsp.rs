//! `lsp`: the language server, with the analyses wired in.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use tensorproof_analyzer::Options;
use tensorproof_ir::report::Report;
use tensorproof_ir::{Deadline, InputError};
use tensorproof_lsp::Subject;

use crate::check;
use crate::exit::Exit;

/// Serve diagnostics to an editor, on standard input and output
#[derive(Args)]
pub struct Arguments {
    /// Accepted because editors pass it; there is no other transport
    #[arg(long, hide = true)]
    stdio: bool,
}

pub fn execute() -> Result<Exit, InputError> {
    tensorproof_lsp::serve(Arc::new(analyse)).map_err(|error| InputError::new(Path::new(""), error.to_string()))?;
    Ok(Exit::SUCCESS)
}

fn analyse(subject: Subject, deadline: &Deadline) -> Result<Report, InputError> {
    match subject {
        Subject::Model(model, contract) => {
            let options = Options { deadline: deadline.clone(), ..Options::default() };
            rayon::scope(|_| tensorproof_analyzer::check(model, contract, &options))
        }
        Subject::Program(source) => check::program(source, deadline),
    }
}
