//! `check` on an ONNX model.

use std::path::Path;

use clap::Args;
use tensorproof_analyzer::Options;
use tensorproof_ir::report::Report;
use tensorproof_ir::{Deadline, InputError};

use super::Arguments;
use crate::model::Precision;
use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Models")]
pub struct ModelArguments {
    /// Spend time on tighter ranges even where no obligation needs them
    #[arg(long)]
    tight: bool,
    /// Also bound each tensor's rounding error
    #[arg(long)]
    rounding: bool,
    /// Check the model as if wholly converted to this type
    #[arg(long)]
    precision: Option<Precision>,
}

pub fn check(path: &Path, arguments: &Arguments, deadline: Deadline) -> Result<Report, InputError> {
    let subject = arguments.contract.load(path)?;
    arguments.output.iter().try_for_each(|file| output::spare_inputs(file, subject.files()))?;
    let ModelArguments { tight, rounding, precision } = arguments.model;
    let options =
        Options { tight, rounding, precision: precision.map(Precision::dtype), deadline, ..Options::default() };
    let mut report = subject.analyse(&options)?;
    report.audit.contract_options = arguments.contract.words();
    if arguments.files.len() == 1 {
        // The process is about to end, which frees the graph faster than dropping it.
        std::mem::forget(subject);
    }
    Ok(report)
}
