//! `check`: one report for each file.

mod audit;
pub mod c;
mod format;
pub mod horn;
mod model;
mod reporting;
mod witness;

use std::path::{Path, PathBuf};

use clap::Args;
use tensorproof_ir::report::Report;
use tensorproof_ir::{InputError, Source};
use tensorproof_limits::{Deadline, Progress};

pub use self::audit::digests;
pub use self::format::Format;
pub use self::reporting::ReportArguments;
use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Models};
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof check all-MiniLM-L6-v2
  tensorproof check model.onnx
  tensorproof check model.onnx --dim sequence=1..512 --range input_ids=0..30521
  tensorproof check model.onnx --witness-dir failing --output report.json";

/// Prove files safe, or find the inputs that break them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Models (.onnx, .onnxtxt) or folders of them, C (.c, compile_commands.json) or Horn clauses (.smt2), each checked on its own
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportArguments,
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
            _ if path.is_dir() => Self::Model,
            "toml" | "vnnlib" => Self::Contract,
            _ if c::is_c(path) => Self::C,
            "smt2" => Self::Horn,
            _ => Self::Model,
        }
    }
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let destination = arguments.report.output.as_deref();
    arguments.files.iter().chain(&arguments.contract.contract).for_each(|file| tensorproof_files::mark_as_input(file));
    arguments.report.spare_inputs()?;
    // A contract that is passed over would seem to have been proved.
    let has = |is_wanted: fn(Kind) -> bool| arguments.files.iter().map(|file| Kind::of(file)).any(is_wanted);
    let is_for_models = arguments.contract.is_for_models() || arguments.model.change_the_claim();
    if !has(|kind| matches!(kind, Kind::Model | Kind::Contract))
        && (is_for_models || (arguments.contract.contract.is_some() && !has(|kind| matches!(kind, Kind::C))))
    {
        return Err(InputError::new(
            &arguments.files[0],
            "--dim, --range, --runtime, --precision and --profile apply only to models, and --contract to models and C",
        )
        .with_help("C and Horn clauses state their conditions in the file itself"));
    }
    if let Some(other) = arguments.files.iter().find(|file| arguments.c.link && !matches!(Kind::of(file), Kind::C)) {
        return Err(InputError::new(other, "--link takes only C files"));
    }
    let format = arguments.report.format();
    if let Some(file) =
        arguments.files.iter().find(|file| format == Format::Chc && !matches!(Kind::of(file), Kind::Horn))
    {
        return Err(InputError::new(file, "--format chc applies only to Horn clauses"));
    }
    let (mut exit, mut reports, mut errors) = (Exit::SUCCESS, Vec::new(), Vec::new());
    let mut named = Vec::new();
    for path in arguments.files.iter().take(if arguments.c.link { 1 } else { usize::MAX }) {
        match arguments.contract.models(path) {
            Ok(models) => named.push(models),
            Err(error) => {
                exit = exit.max(console.fail(&error.clone().into()));
                errors.push(error);
            }
        }
    }
    let files: Vec<_> = named.iter().flat_map(Models::files).cloned().collect();
    let (style, mut finisher) = (arguments.report.style(console), arguments.report.finisher(&files)?);
    let mut verdicts = Vec::new();
    for (models, path) in named.iter().flat_map(|models| models.files().iter().map(move |path| (models, path))) {
        let checked = process::isolate(path, || {
            let progress = Progress::default();
            finisher.finish(
                console
                    .while_searching("checking", path, &progress, || check_file(models, path, arguments, &progress))?,
            )
        });
        exit = exit.max(
            checked.as_ref().map_or_else(|failure| console.fail(failure), |report| Exit::Verdict(report.outcome())),
        );
        verdicts.push((path.as_path(), checked.as_ref().ok().map(Report::verdict)));
        match checked {
            Ok(report) => reports.push(report),
            Err(failure) => errors.push(failure.error),
        }
        if destination.is_none() && format.streams() {
            let printed = std::mem::take(&mut reports);
            let gap = if format == Format::Text && verdicts.len() > 1 && models.files().len() > 1 { "\n" } else { "" };
            output::print(&format!("{gap}{}", format.render(&printed, &[], style)))?;
            rayon::spawn(|| drop(printed));
        }
        if process::was_interrupted() {
            break;
        }
    }
    let has_several = format == Format::Text && named.iter().any(|models| models.files().len() > 1);
    let closing = if has_several { tensorproof_render::terminal::verdicts(&verdicts, style) } else { String::new() };
    // An error about the destination says that it holds a model's weights.
    if !reports.is_empty() && errors.iter().all(|error| Some(error.path.as_path()) != destination) {
        output::deliver(destination, &(format.render(&reports, &errors, style) + &closing))?;
    } else if destination.is_none() {
        output::print(&closing)?;
    }
    Ok(exit)
}

/// C or Horn clauses under the default options, as an editor has them checked.
pub fn program(source: &Source, contract: Option<&Source>, deadline: &Deadline) -> Result<Report, InputError> {
    let solver = horn::SolverArguments::default();
    match Kind::of(&source.path) {
        Kind::C => {
            let arguments = c::CArguments::default();
            let project = arguments.project(vec![source.clone()], contract.cloned())?;
            c::check(&project, &arguments, &solver, deadline)
        }
        Kind::Horn => horn::check(source, &solver, deadline),
        Kind::Contract => {
            Err(InputError::new(&source.path, "a VNN-LIB file names no model, so it cannot be checked here")
                .with_help("run `tensorproof check MODEL --contract FILE`"))
        }
        Kind::Model => Err(InputError::new(&source.path, "the language server does not check this kind of file")),
    }
}

/// A broken link is a contract that was meant, so it must fail rather than count as absent.
fn contract_beside(path: &Path) -> Option<PathBuf> {
    Some(tensorproof_contract::default_path(path)).filter(|beside| beside.symlink_metadata().is_ok())
}

fn check_file(models: &Models, path: &Path, arguments: &Arguments, progress: &Progress) -> Result<Report, InputError> {
    let deadline = process::deadline(arguments.report.timeout);
    match Kind::of(path) {
        Kind::Contract => Err(InputError::new(path, "this is a contract").with_help("name it after --contract")),
        Kind::C => {
            let paths = if arguments.c.link { &arguments.files[..] } else { &[path.to_owned()] };
            let sources = paths.iter().map(|path| tensorproof_files::read_text(path)).collect::<Result<_, _>>()?;
            let contract = arguments.contract.contract.clone().or_else(|| contract_beside(path));
            let contract = contract.as_deref().map(tensorproof_files::read_text).transpose()?;
            let project = arguments.c.project(sources, contract)?;
            let mut report = c::check(&project, &arguments.c, &arguments.solver, &deadline)?;
            let read = project.files_read();
            arguments.report.spare_inputs()?;
            let others = read.iter().filter(|(_, file)| file != path).map(|(kind, file)| (*kind, file));
            report.audit.files.extend(audit::digests(others, arguments.report.format())?);
            Ok(Report { path: path.to_owned(), ..report })
        }
        Kind::Horn => horn::check(&tensorproof_files::read_text(path)?, &arguments.solver, &deadline),
        Kind::Model => model::check(models, path, arguments, deadline, progress.clone()),
    }
}
