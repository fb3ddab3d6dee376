//! Reads contracts in TOML, resolves their names against a model, and edits them in place.

mod comparison;
mod dependence;
mod edit;
mod expression;
mod field;
mod folder;
mod functions;
mod inputs;
mod keys;
mod names;
mod outputs;
mod overrides;
mod resolve;
mod satisfiable;
mod settings;
mod suggestion;

use std::path::{Path, PathBuf};

use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;
use tensorproof_ir::{InputError, Source};

pub use crate::edit::Editor;
pub use crate::folder::{Configuration, Defaults, models_in};
pub use crate::functions::read_functions;
pub use crate::keys::keys_of;
pub use crate::overrides::{Override, Overrides};
pub use crate::resolve::{Surroundings, resolve, resolve_in};

pub fn parse(source: &Source, model: &Model) -> Result<Contract, InputError> {
    resolve(Some(source), &Overrides::default(), model)
}

/// Where a model's contract is looked for when none is named: `NAME.contract.toml` beside it.
pub fn default_path(model: &Path) -> PathBuf {
    model.with_extension("contract.toml")
}
