//! The options that say what becomes of a report, for every command that gives one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tensorproof_ir::InputError;
use tensorproof_ir::report::Report;
use tensorproof_render::{Baseline, terminal};

use super::audit;
use super::format::Format;
use super::witness::WitnessFolder;
use crate::console::Console;
use crate::model::seconds;
use crate::output;

/// What a report must not replace, even when this command does not read it.
const INPUT_EXTENSIONS: [&str; 7] = ["onnx", "onnxtxt", "c", "h", "smt2", "toml", "vnnlib"];

#[derive(Args)]
pub struct ReportArguments {
    /// Seconds for each report, after which what is still open is unknown
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// The report's format [default: by the extension of --output, or text]
    #[arg(long, help_heading = "Report")]
    format: Option<Format>,
    /// Write the report to this file, not to standard output
    #[arg(short, long, value_name = "FILE", help_heading = "Report")]
    pub output: Option<PathBuf>,
    /// Write a failing input for each violated finding to this folder
    #[arg(long, value_name = "DIR", help_heading = "Report")]
    witness_dir: Option<PathBuf>,
    /// An earlier JSON report: only what is new or worse fails
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    pub baseline: Option<PathBuf>,
    /// Cut no list short, and print the assumptions
    #[arg(short, long, help_heading = "Report")]
    verbose: bool,
}

/// Completes reports once their verdicts are in.
pub struct Finisher<'a> {
    arguments: &'a ReportArguments,
    baseline: Option<Baseline>,
    witnesses: Option<WitnessFolder<'a>>,
}

impl ReportArguments {
    pub fn format(&self) -> Format {
        self.format.unwrap_or_else(|| Format::of(self.output.as_deref()))
    }

    pub fn style(&self, console: Console) -> terminal::Options {
        terminal::Options { color: console.colors(self.output.as_deref()), verbose: self.verbose }
    }

    /// Refuses a destination that is an input, or looks like one.
    pub fn spare_inputs(&self) -> Result<(), InputError> {
        let Some(file) = self.output.as_deref() else { return Ok(()) };
        self.baseline.iter().for_each(|baseline| tensorproof_files::mark_as_input(baseline));
        output::spare_inputs(file)?;
        if file.is_file() && INPUT_EXTENSIONS.contains(&output::extension(file).as_str()) {
            return Err(InputError::new(file, "the report would replace this file").with_help("choose another name"));
        }
        Ok(())
    }

    /// For the reports on these files.
    pub fn finisher(&self, files: &[PathBuf]) -> Result<Finisher<'_>, InputError> {
        let read =
            |file: &Path| Ok::<_, InputError>(Baseline::parse(&tensorproof_files::read_text(file)?)?.following(files));
        let baseline = self.baseline.as_deref().map(read).transpose()?;
        Ok(Finisher { arguments: self, baseline, witnesses: self.witness_dir.as_deref().map(WitnessFolder::new) })
    }
}

impl Finisher<'_> {
    /// Saves its witnesses, holds it against the baseline, and records how to reproduce it.
    pub fn finish(&mut self, mut report: Report) -> Result<Report, InputError> {
        self.witnesses.iter_mut().try_for_each(|folder| folder.save(&mut report))?;
        self.baseline.iter().for_each(|baseline| baseline.compare(&mut report));
        complete(&mut report, self.arguments)?;
        Ok(report)
    }
}

/// Adds what is the same for every kind of file.
fn complete(report: &mut Report, arguments: &ReportArguments) -> Result<(), InputError> {
    let audit = &mut report.audit;
    if let Some(timeout) = arguments.timeout.filter(|_| report.timed_out) {
        audit.analysis_options.extend(["--timeout".to_owned(), timeout.as_secs_f64().to_string()]);
    }
    if let Some(baseline) = &arguments.baseline {
        audit.analysis_options.extend(["--baseline".to_owned(), baseline.display().to_string()]);
    }
    let kind = if report.model.is_some() { "model" } else { "source" };
    audit.files.splice(..0, audit::digests([(kind, &report.path)], arguments.format())?);
    audit.files.extend(audit::digests(arguments.baseline.iter().map(|file| ("baseline", file)), arguments.format())?);
    Ok(())
}
