//! `show`: the graph as text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tensorproof_ir::InputError;
use tensorproof_model::Options;
use tensorproof_render::terminal;

use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, seconds};
use crate::{output, process};

/// Print a model's graph, with each tensor's proved shape and range
#[derive(Args)]
pub struct Arguments {
    /// The model (.onnx or .onnxtxt)
    model: PathBuf,
    /// Spend time on tighter ranges
    #[arg(long)]
    tight: bool,
    /// Give up after this long, and show what is known by then
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    contract: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let deadline = process::deadline(arguments.timeout);
    let subject = arguments.contract.load(&arguments.model)?;
    let options = Options { tight: arguments.tight, ranges_only: true, deadline, ..Options::default() };
    let report = console.while_busy("analysing", &arguments.model, || subject.analyse(&options))?;
    output::print(&terminal::listing(&report, console.colors(None)))?;
    Ok(Exit::SUCCESS)
}
