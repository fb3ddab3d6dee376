//! The language server, for contracts, models in text, C and Horn clauses.
//!
//! One thread answers the editor and never analyses. Each *target*, a model or a program with its contract, is checked
//! on a thread of its own, which the next edit cancels.

mod actions;
mod annotation;
mod check;
mod completion;
mod diagnostics;
mod document;
mod inferred;
mod names;
mod server;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;

use lsp_server::Connection;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_ir::{InputError, Source};
use tensorproof_limits::Deadline;

/// What the server asks to have checked.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The model is the same one for as long as its file stays as it is.
    Model(&'a Arc<Model>, &'a Contract),
    /// C or Horn clauses, by the path's extension. C may have a contract file.
    Program(&'a Source, Option<&'a Source>),
}

/// The analysis, which should return soon after its deadline passes.
pub type Analysis = dyn Fn(Subject, &Deadline) -> Result<Report, InputError> + Send + Sync;

/// Serves on standard input and output until the editor says to exit. It is an error if no shutdown came first.
pub fn serve(analysis: Arc<Analysis>) -> io::Result<()> {
    let (connection, threads) = Connection::stdio();
    server::run(connection, analysis)?;
    threads.join()
}
