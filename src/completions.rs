//! `completions`: a script that completes commands and options in a shell.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use tensorproof_ir::InputError;

use crate::exit::Exit;
use crate::{Cli, output};

const EXAMPLES: &str = "\
Examples:
  tensorproof completions bash > ~/.local/share/bash-completion/completions/tensorproof
  tensorproof completions fish > ~/.config/fish/completions/tensorproof.fish";

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    shell: Shell,
}

pub fn execute(arguments: &Arguments) -> Result<Exit, InputError> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Cli::command(), env!("CARGO_BIN_NAME"), &mut script);
    output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::SUCCESS)
}
