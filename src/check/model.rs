//! `check` on an ONNX model.

use std::path::Path;

use clap::{Args, ValueEnum};
use tensorproof_ir::InputError;
use tensorproof_ir::report::Report;
use tensorproof_limits::{Deadline, Progress};
use tensorproof_model::Options;

use super::{Arguments, audit};
use crate::infer;
use crate::model::{Models, Precision};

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
    /// Also check the restrictions of a profile of ONNX
    #[arg(long)]
    profile: Option<Profile>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Profile {
    /// The safety-related profile
    Sonnx,
}

impl ModelArguments {
    /// Whether they change what a proof claims.
    pub fn change_the_claim(&self) -> bool {
        self.precision.is_some() || self.profile.is_some()
    }

    /// The options as they were given, for a command that repeats the check.
    fn words(&self) -> Vec<String> {
        let flags = [("--tight", self.tight), ("--rounding", self.rounding)];
        let flags = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned());
        flags
            .chain(audit::choice("--precision", self.precision))
            .chain(audit::choice("--profile", self.profile))
            .collect()
    }
}

pub fn check(
    models: &Models,
    path: &Path,
    arguments: &Arguments,
    deadline: Deadline,
    progress: Progress,
) -> Result<Report, InputError> {
    let subject = arguments.contract.load_one(models, path)?;
    arguments.report.spare_inputs()?;
    let ModelArguments { tight, rounding, precision, profile } = arguments.model;
    let sonnx = profile == Some(Profile::Sonnx);
    let (precision, solver) = (precision.map(Precision::dtype), arguments.solver.solver.clone());
    let options = Options { tight, rounding, precision, sonnx, solver, deadline, progress, ..Options::default() };
    let mut report = subject.analyse(&options)?;
    report.audit.contract_options = arguments.contract.words(&subject);
    report.audit.analysis_options = arguments.model.words();
    report.audit.files = audit::digests(subject.files(), arguments.report.format())?;
    report.audit.stated.clone_from(&subject.contract.stated);
    if let Some(envelope) = report.model.as_mut().and_then(|model| model.envelope.as_mut()) {
        envelope.text = infer::first_contract(&subject, &envelope.limits);
    }
    if arguments.files.len() == 1 && models.files().len() == 1 {
        // The process is about to end, which frees the graph faster than dropping it.
        std::mem::forget(subject);
    }
    Ok(report)
}
