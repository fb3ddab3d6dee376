//! The command line: arguments, wiring and exit status.

mod check;
mod compare;
mod completions;
mod console;
mod convert;
mod emit;
mod exit;
mod explain;
mod folder;
mod guard;
mod infer;
mod lsp;
mod model;
mod output;
mod process;
mod promises;
mod run;
mod show;
mod trace;

use std::num::NonZeroUsize;

use clap::{ColorChoice, Parser, Subcommand};
use tensorproof_ir::InputError;

use crate::console::Console;
use crate::exit::Exit;

const EXAMPLES: &str = "\
Examples:
  tensorproof check all-MiniLM-L6-v2
      Prove a folder's models for the inputs that its files state
  tensorproof check model.onnx
      Find out when the model is safe
  tensorproof infer model.onnx --output model.contract.toml
      Save that as a contract, which `check` then reads
  tensorproof check model.onnx --dim batch=1..8 --range pixels=0..1
      Prove the model for these inputs

Exit status: 0 proved, 1 violated, 3 unknown, 2 bad usage or unreadable input.";

/// Proves ONNX models, C kernels and Horn clauses safe for every input inside a contract
#[derive(Parser)]
#[command(name = "tensorproof", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", help_heading = "General")]
    jobs: Option<NonZeroUsize>,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value_t, help_heading = "General")]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Arguments),
    Infer(infer::Arguments),
    Compare(compare::Arguments),
    Guard(guard::Arguments),
    Run(run::Arguments),
    Show(show::Arguments),
    Explain(explain::Arguments),
    Convert(convert::Arguments),
    Emit(emit::Arguments),
    Lsp(lsp::Arguments),
    Completions(completions::Arguments),
}

impl Command {
    fn execute(&self, console: Console) -> Result<Exit, InputError> {
        match self {
            Self::Check(arguments) => check::execute(arguments, console),
            Self::Infer(arguments) => infer::execute(arguments, console),
            Self::Compare(arguments) => compare::execute(arguments, console),
            Self::Guard(arguments) => guard::execute(arguments, console),
            Self::Run(arguments) => run::execute(arguments, console),
            Self::Show(arguments) => show::execute(arguments, console),
            Self::Explain(arguments) => explain::execute(arguments),
            Self::Convert(arguments) => convert::execute(arguments, console),
            Self::Emit(arguments) => emit::execute(arguments, console),
            Self::Lsp(_) => lsp::execute(),
            Self::Completions(arguments) => completions::execute(arguments),
        }
    }
}

fn main() {
    let cli = Cli::parse();
    let console = Console::new(cli.color);
    trace::start();
    let exit = process::run(cli.jobs, || cli.command.execute(console)).unwrap_or_else(|failure| console.fail(&failure));
    std::process::exit(if process::was_interrupted() { Exit::Interrupted } else { exit }.code());
}
