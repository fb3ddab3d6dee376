//! `check`: one report for each file.

mod audit;
mod c;
mod format;
mod horn;
mod model;
mod witness;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_ir::report::Report;
use tensorproof_ir::{Deadline, InputError, Source};
use tensorproof_render::Baseline;

use self::format::Format;
use self::witness::WitnessFolder;
use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, seconds};
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof check model.onnx
  tensorproof check model.onnx --dim sequence=1..512 --range input_ids=0..30521
  tensorproof check model.onnx --witness-dir failing --output report.json";

/// What a report must not replace, even when this command does not read it.
const INPUT_EXTENSIONS: [&str; 7] = ["onnx", "onnxtxt", "c", "h", "smt2", "toml", "vnnlib"];

/// Prove files safe, or find the inputs that break them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Models (.onnx, .onnxtxt), C (.c) or Horn clauses (.smt2), each checked on its own
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Seconds for each file, after which what is still open is unknown
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The report's format [default: by the extension of --output, or text]
    #[arg(long, help_heading = "Report")]
    format: Option<Format>,
    /// Write the report to this file, not to standard output
    #[arg(short, long, value_name = "FILE", help_heading = "Report")]
    output: Option<PathBuf>,
    /// Write a failing input for each violated finding to this folder
    #[arg(long, value_name = "DIR", help_heading = "Report")]
    witness_dir: Option<PathBuf>,
    /// An earlier JSON report: only what is new or worse fails
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    baseline: Option<PathBuf>,
    /// Cut no list short, and print the assumptions
    #[arg(short, long, help_heading = "Report")]
    verbose: bool,
    #[command(flatten)]
    contract: ContractArguments,
    #[command(flatten)]
    model: model::ModelArguments,
    #[command(flatten)]
    solver: horn::SolverArguments,
    #[command(flatten)]
    c: c::CArguments,
}

/// What a file is checked as.
#[derive(Clone, Copy)]
enum Kind {
    Model,
    Contract,
    C,
    Horn,
}

impl Kind {
    /// Anything else is a model, because that frontend says what a file is when it is none.
    fn of(path: &Path) -> Self {
        match output::extension(path).as_str() {
            "toml" | "vnnlib" => Self::Contract,
            "c" | "h" => Self::C,
            "smt2" => Self::Horn,
            _ => Self::Model,
        }
    }
}

impl Arguments {
    fn format(&self) -> Format {
        self.format.unwrap_or_else(|| Format::of(self.output.as_deref()))
    }
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let destination = arguments.output.as_deref();
    if let Some(file) = destination {
        output::spare_inputs(file, arguments.files.iter().chain(&arguments.contract.contract))?;
        if file.is_file() && INPUT_EXTENSIONS.contains(&output::extension(file).as_str()) {
            return Err(InputError::new(file, "the report would replace this file").with_help("choose another name"));
        }
    }
    // A contract that is passed over would seem to have been proved.
    if (arguments.contract.is_given() || arguments.model.change_the_claim())
        && arguments.files.iter().all(|file| matches!(Kind::of(file), Kind::C | Kind::Horn))
    {
        return Err(InputError::new(
            &arguments.files[0],
            "--contract, --dim, --range, --runtime, --precision and --profile apply only to models",
        )
        .with_help("C and Horn clauses state their conditions in the file itself"));
    }
    let format = arguments.format();
    if let Some(file) =
        arguments.files.iter().find(|file| format == Format::Chc && !matches!(Kind::of(file), Kind::Horn))
    {
        return Err(InputError::new(file, "--format chc applies only to Horn clauses"));
    }
    let baseline = arguments.baseline.as_deref().map(|file| Baseline::parse(&Source::read(file)?)).transpose()?;
    let baseline = baseline.map(|baseline| baseline.following(&arguments.files));
    let style =
        tensorproof_render::terminal::Options { color: console.colors(destination), verbose: arguments.verbose };
    let mut witnesses = arguments.witness_dir.as_deref().map(WitnessFolder::new);
    let (mut exit, mut reports, mut errors) = (Exit::SUCCESS, Vec::new(), Vec::new());
    for path in &arguments.files {
        let checked = process::isolate(path, || {
            let mut report = console.while_busy("checking", path, || check_file(path, arguments))?;
            witnesses.iter_mut().try_for_each(|folder| folder.save(&mut report))?;
            baseline.iter().for_each(|baseline| baseline.compare(&mut report));
            audit::complete(&mut report, arguments)?;
            Ok(report)
        });
        exit = exit.max(
            checked.as_ref().map_or_else(|failure| console.fail(failure), |report| Exit::Verdict(report.outcome())),
        );
        match checked {
            Ok(report) => reports.push(report),
            Err(failure) => errors.push(failure.error),
        }
        if destination.is_none() && format.streams() {
            let printed = std::mem::take(&mut reports);
            output::print(&format.render(&printed, &[], style))?;
            rayon::spawn(|| drop(printed));
        }
    }
    // An error about the destination says that it holds a model's weights.
    if !reports.is_empty() && errors.iter().all(|error| Some(error.path.as_path()) != destination) {
        output::deliver(destination, &format.render(&reports, &errors, style))?;
    }
    Ok(exit)
}

/// C or Horn clauses under the default options, as an editor has them checked.
pub fn program(source: &Source, deadline: &Deadline) -> Result<Report, InputError> {
    let solver = horn::SolverArguments::default();
    match Kind::of(&source.path) {
        Kind::C => Ok(c::check(source, &c::CArguments::default(), &solver, deadline)?.0),
        Kind::Horn => horn::check(source, &solver, deadline),
        Kind::Contract => {
            Err(InputError::new(&source.path, "a VNN-LIB file names no model, so it cannot be checked here")
                .with_help("run `tensorproof check MODEL --contract FILE`"))
        }
        Kind::Model => Err(InputError::new(&source.path, "the language server does not check this kind of file")),
    }
}

fn check_file(path: &Path, arguments: &Arguments) -> Result<Report, InputError> {
    let deadline = process::deadline(arguments.timeout);
    match Kind::of(path) {
        Kind::Contract => Err(InputError::new(path, "this is a contract").with_help("name it after --contract")),
        Kind::C => {
            let (mut report, headers) = c::check(&Source::read(path)?, &arguments.c, &arguments.solver, &deadline)?;
            report.audit.files.extend(audit::digests(headers.iter().map(|header| ("header", header)), arguments)?);
            Ok(report)
        }
        Kind::Horn => horn::check(&Source::read(path)?, &arguments.solver, &deadline),
        Kind::Model => model::check(path, arguments, deadline),
    }
}
