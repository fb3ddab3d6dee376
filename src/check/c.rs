//! `check` on C.

use std::path::{Path, PathBuf};

use clap::Args;
use tensorproof_ir::report::Report;
use tensorproof_ir::{Deadline, InputError, Source};

use super::horn::SolverArguments;

#[derive(Args, Default)]
#[command(next_help_heading = "C and Horn clauses")]
pub struct CArguments {
    /// Look for headers in this folder too
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro, as NAME or NAME=TEXT
    #[arg(short = 'D', value_name = "MACRO")]
    define: Vec<String>,
    /// Read integers as unbounded, and an unset local as holding any value
    #[arg(long)]
    ideal: bool,
}

/// Also gives the paths of the files that it read.
pub fn check(
    source: &Source,
    arguments: &CArguments,
    solver: &SolverArguments,
    deadline: &Deadline,
) -> Result<(Report, Vec<PathBuf>), InputError> {
    let syntax = tensorproof_c::Options { include_dirs: arguments.include.clone(), defines: arguments.define.clone() };
    let read = |path: &Path| path.is_file().then(|| Source::read(path)).transpose();
    let unit = tensorproof_c::parse(source, &syntax, &read)?;
    if solver.solver.is_some() {
        drop(solver.start(deadline)?);
    }
    let options = tensorproof_programs::Options {
        ideal: arguments.ideal,
        solver: solver.solver.clone(),
        search: solver.options(deadline),
    };
    let mut report = tensorproof_programs::check(&unit, &options)?;
    report.audit.analysis_options.extend(arguments.words().chain(solver.words()));
    Ok((report, unit.sources.into_iter().skip(1).map(|header| header.path).collect()))
}

impl CArguments {
    fn words(&self) -> impl Iterator<Item = String> {
        let folders = self.include.iter().map(|folder| format!("-I{}", folder.display()));
        let macros = self.define.iter().map(|define| format!("-D{define}"));
        folders.chain(macros).chain(self.ideal.then(|| "--ideal".to_owned()))
    }
}
