//! `check` on C.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use clap::Args;
use clap::builder::PossibleValuesParser;
use tensorproof_c::{Options, Program};
use tensorproof_c_ir::{Abi, ContractFile, Unit};
use tensorproof_ir::report::Report;
use tensorproof_ir::{InputError, Source};
use tensorproof_limits::Deadline;

use super::horn::SolverArguments;
use crate::output;

#[derive(Args, Default)]
#[command(next_help_heading = "C and Horn clauses")]
pub struct CArguments {
    /// Look for headers in this folder too
    #[arg(short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro, as NAME or NAME=TEXT
    #[arg(short = 'D', value_name = "MACRO")]
    define: Vec<String>,
    /// The C files are one program
    #[arg(long)]
    pub link: bool,
    /// The sizes of C's types [default: the contract's, or lp64]
    #[arg(long, value_parser = PossibleValuesParser::new(Abi::NAMED.map(|(name, _)| name)))]
    pub abi: Option<String>,
    /// Read integers as unbounded, and an unset local as holding any value
    #[arg(long)]
    ideal: bool,
}

/// C files that are one program, with its contract file.
pub struct Project {
    files: Vec<(Source, Options)>,
    abi: Abi,
    pub contracts: Option<ContractFile>,
    /// Every file that has been read, with its part in the program.
    read: Mutex<BTreeSet<(&'static str, PathBuf)>>,
}

pub fn is_c(path: &Path) -> bool {
    matches!(output::extension(path).as_str(), "c" | "h") || is_database(path)
}

fn is_database(path: &Path) -> bool {
    output::extension(path) == "json"
}

impl CArguments {
    /// Each source is C or a compilation database.
    pub fn project(&self, sources: Vec<Source>, contract: Option<Source>) -> Result<Project, InputError> {
        let given = Options { include_dirs: self.include.clone(), defines: self.define.clone(), ..Options::default() };
        let mut read: BTreeSet<_> = contract.iter().map(|source| ("contract", source.path.clone())).collect();
        let contracts = contract.map(tensorproof_contract::read_functions).transpose()?;
        let named = self.abi.as_deref().and_then(Abi::named);
        let mut abi = named.or(contracts.as_ref().and_then(|file| file.abi)).unwrap_or_default();
        let (mut files, mut signs) = (Vec::new(), BTreeSet::new());
        for source in sources {
            read.insert(("source", source.path.clone()));
            if !is_database(&source.path) {
                files.push((source, given.clone()));
                continue;
            }
            for mut command in tensorproof_c::read_commands(&source)? {
                command.options.include_dirs.extend_from_slice(&self.include);
                command.options.defines.extend_from_slice(&self.define);
                signs.insert(command.is_char_signed.unwrap_or(abi.is_char_signed));
                files.push((tensorproof_files::read_text(&command.file)?, command.options));
                read.insert(("source", command.file));
            }
            if signs.len() > 1 {
                return Err(InputError::new(
                    &source.path,
                    "`char` is signed in some of its files and unsigned in others",
                ));
            }
        }
        abi.is_char_signed = signs.pop_first().unwrap_or(abi.is_char_signed);
        Ok(Project { files, abi, contracts, read: read.into() })
    }

    pub fn options(&self, solver: &SolverArguments, deadline: &Deadline) -> tensorproof_programs::Options {
        tensorproof_programs::Options {
            ideal: self.ideal,
            solver: solver.solver.clone(),
            search: solver.options(deadline),
        }
    }

    fn words(&self) -> impl Iterator<Item = String> {
        let folders = self.include.iter().map(|folder| format!("-I{}", folder.display()));
        let macros = self.define.iter().map(|define| format!("-D{define}"));
        let flags = [(self.link, "--link"), (self.ideal, "--ideal")].into_iter().filter(|(is_given, _)| *is_given);
        let abi = self.abi.iter().flat_map(|name| ["--abi", name]);
        folders.chain(macros).chain(flags.map(|(_, flag)| flag).chain(abi).map(str::to_owned))
    }
}

impl Project {
    pub fn parse(&self) -> Result<Unit, InputError> {
        let read = |path: &Path| {
            let header = path.is_file().then(|| tensorproof_files::read_text(path)).transpose()?;
            self.read
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(header.iter().map(|source| ("header", source.path.clone())));
            Ok(header)
        };
        tensorproof_c::link(&Program { files: &self.files, abi: self.abi, contracts: self.contracts.as_ref() }, &read)
    }

    pub fn files_read(&self) -> Vec<(&'static str, PathBuf)> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

pub fn check(
    project: &Project,
    arguments: &CArguments,
    solver: &SolverArguments,
    deadline: &Deadline,
) -> Result<Report, InputError> {
    let unit = project.parse()?;
    if solver.solver.is_some() {
        drop(solver.start(deadline)?);
    }
    let mut report = tensorproof_programs::check(&unit, &arguments.options(solver, deadline))?;
    report.audit.analysis_options.extend(arguments.words().chain(solver.words()));
    Ok(report)
}
