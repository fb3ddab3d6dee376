//! `compare`: whether one model computes what another does.

use std::path::PathBuf;

use clap::Args;
use tensorproof_ir::InputError;
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Report;
use tensorproof_model::{Options, Tolerance};
use tensorproof_render::terminal;

use crate::check::{Format, ReportArguments, digests};
use crate::console::Console;
use crate::exit::Exit;
use crate::model::{ContractArguments, Subject};
use crate::{output, process};

const EXAMPLES: &str = "\
Examples:
  tensorproof compare model.onnx optimised.onnx
  tensorproof compare model.onnx int8.onnx --contract limits.toml --witness-dir differing
  tensorproof compare model.onnx f16.onnx --rtol 1e-2 --atol 1e-2 --output report.html";

/// Prove that a model computes what its original does, or find an input on which they differ
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The original (.onnx or .onnxtxt), whose inputs the contract is about
    original: PathBuf,
    /// The model to hold against it
    other: PathBuf,
    /// Elements a and b differ if |a - b| > atol + rtol * |a|
    #[arg(long, value_name = "NUMBER", value_parser = tolerance, default_value_t = Tolerance::default().relative)]
    rtol: f64,
    /// See --rtol
    #[arg(long, value_name = "NUMBER", value_parser = tolerance, default_value_t = Tolerance::default().absolute)]
    atol: f64,
    #[command(flatten)]
    report: ReportArguments,
    #[command(flatten)]
    contract: ContractArguments,
}

pub fn execute(arguments: &Arguments, console: Console) -> Result<Exit, InputError> {
    let reporting = &arguments.report;
    if reporting.format() == Format::Chc {
        return Err(InputError::new(&arguments.other, "--format chc applies only to Horn clauses"));
    }
    let mut finisher = reporting.finisher(std::slice::from_ref(&arguments.other))?;
    let report = finisher.finish(console.while_busy("comparing", &arguments.other, || compare(arguments))?)?;
    let exit = Exit::Verdict(report.outcome());
    output::deliver(reporting.output.as_deref(), &reporting.format().render(&[report], &[], reporting.style(console)))?;
    Ok(exit)
}

fn compare(arguments: &Arguments) -> Result<Report, InputError> {
    let options = Options { deadline: process::deadline(arguments.report.timeout), ..Options::default() };
    let (subject, other) =
        rayon::join(|| arguments.contract.load(&arguments.original), || tensorproof_onnx::load(&arguments.other));
    let (subject, other) = (subject?, other?);
    arguments.report.spare_inputs()?;
    let (tolerance, usual) = (Tolerance { relative: arguments.rtol, absolute: arguments.atol }, Tolerance::default());
    let mut report = tensorproof_model::compare(&subject.model, &other, &subject.contract, tolerance, &options)?;

    let given = [("--rtol", tolerance.relative, usual.relative), ("--atol", tolerance.absolute, usual.absolute)];
    let given = given.into_iter().filter(|(_, value, usual)| value != usual);
    report.audit.analysis_options = given.flat_map(|(option, value, _)| [option.into(), value.to_string()]).collect();
    report.audit.contract_options = arguments.contract.words(&subject);
    let data = subject.model.external_files.iter().chain(&other.external_files).map(|file| ("external data", file));
    let contract = subject.contract.path.iter().map(|file| ("contract", file));
    let files = [("original", &subject.model.path)].into_iter().chain(data).chain(contract);
    report.audit.files = digests(files, arguments.report.format())?;
    // The process is about to end, which frees the graphs faster than dropping them.
    std::mem::forget((subject, other));
    Ok(report)
}

/// For a command that wrote a model: how that differs from the original.
pub fn briefly(original: &Model, written: &Subject, options: &Options, console: Console) -> Option<Report> {
    let compare = || tensorproof_model::compare_briefly(original, &written.model, &written.contract, options);
    console.while_busy("comparing", &written.model.path, compare).ok()
}

/// What [`briefly`] found, as the last part of what such a command prints.
pub fn changes(report: Option<&Report>, console: Console) -> String {
    report.map(|report| format!("\n{}", terminal::changes(report, console.colors(None)))).unwrap_or_default()
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("expected a number from 0 up")
}
