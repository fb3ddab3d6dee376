//! `lsp`: the language server, with the analyses wired in.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use clap::Args;
use tensorproof_ir::InputError;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_limits::Deadline;
use tensorproof_lsp::Subject;
use tensorproof_model::{Cache, Options};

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
    let recent = Recent::default();
    tensorproof_lsp::serve(Arc::new(move |subject, deadline| analyse(subject, &recent, deadline)))
        .map_err(|error| InputError::new(Path::new(""), error.to_string()))?;
    Ok(Exit::SUCCESS)
}

/// The model that was checked last, and what the next check can reuse.
#[derive(Default)]
struct Recent(Mutex<(Weak<Model>, Cache)>);

impl Recent {
    fn cache_for(&self, model: &Arc<Model>) -> Cache {
        let (last, cache) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.as_ptr() != Arc::as_ptr(model) {
            (*last, *cache) = (Arc::downgrade(model), cache.for_model());
        }
        cache.clone()
    }
}

fn analyse(subject: Subject, recent: &Recent, deadline: &Deadline) -> Result<Report, InputError> {
    match subject {
        Subject::Model(model, contract) => {
            let options = Options { deadline: deadline.clone(), cache: recent.cache_for(model), ..Options::default() };
            rayon::scope(|_| tensorproof_model::check(model, contract, &options))
        }
        Subject::Program(source, contract) => check::program(source, contract, deadline),
    }
}
