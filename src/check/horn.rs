//! `check` on Horn clauses.

use std::path::PathBuf;

use clap::Args;
use tensorproof_horn::{Options, Solver, SolverError};
use tensorproof_ir::report::{Finding, Report, Site};
use tensorproof_ir::{InputError, Rule, Source, Status};
use tensorproof_limits::Deadline;

#[derive(Args, Default)]
#[command(next_help_heading = "C and Horn clauses")]
pub struct SolverArguments {
    /// The Z3 program that checks invariants [default: z3 on PATH]
    #[arg(long, value_name = "FILE")]
    pub solver: Option<PathBuf>,
    /// Leave Z3's Spacer out of the searches on Horn clauses
    #[arg(long)]
    no_spacer: bool,
    /// Try candidate invariants by length, not in the trained model's order
    #[arg(long)]
    no_ranking: bool,
}

pub fn check(source: &Source, arguments: &SolverArguments, deadline: &Deadline) -> Result<Report, InputError> {
    let system = match tensorproof_smtlib::read_horn(&source.text) {
        Ok(system) => system,
        Err(error) if error.unsupported => {
            let mut report = Report { path: source.path.clone(), ..Report::default() };
            let site = Site { node: None, place: Some(source.place(error.span)) };
            report.add(Finding::new(Rule::Unsupported, Status::Unknown, site, error.cause));
            return Ok(report);
        }
        Err(error) => return Err(error.located(source)),
    };
    let mut report =
        tensorproof_horn::report(source, &system, arguments.start(deadline)?, &arguments.options(deadline));
    report.audit.analysis_options.extend(arguments.words());
    Ok(report)
}

impl SolverArguments {
    /// A solver that was named must work. Without one, the inner error says how to get it.
    pub fn start(&self, deadline: &Deadline) -> Result<Result<Solver, SolverError>, InputError> {
        match (Solver::start(self.solver.as_deref(), deadline), &self.solver) {
            (Err(SolverError::Unusable { cause, .. }), Some(path)) => {
                Err(InputError::new(path, format!("this cannot be the solver: {cause}"))
                    .with_help("--solver names Z3's program"))
            }
            (solver, _) => Ok(solver),
        }
    }

    pub fn options(&self, deadline: &Deadline) -> Options {
        Options { deadline: deadline.clone(), ranking: !self.no_ranking, spacer: !self.no_spacer }
    }

    /// The options as they were given, for a command that repeats the check.
    pub fn words(&self) -> Vec<String> {
        let solver = self.solver.iter().flat_map(|path| ["--solver".to_owned(), path.display().to_string()]);
        let flags = [("--no-spacer", self.no_spacer), ("--no-ranking", self.no_ranking)];
        solver.chain(flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned())).collect()
    }
}
