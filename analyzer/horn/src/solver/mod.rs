//! Z3 as a child process that answers one self-contained question at a time.

mod process;
pub(crate) mod script;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use process::Process;
use tensorproof_horn_ir::{Term, Value};
use tensorproof_ir::Deadline;
use tensorproof_smtlib::{read_term, sexpr};

/// Z3's count of steps that stands for a millisecond of effort.
const STEPS_PER_MILLISECOND: u128 = 3000;
/// How much longer than its effort a question may take by the clock, on a slow or busy machine.
const CLOCK_FACTOR: u32 = 4;
/// How long a solver may overrun its own timeout before it is killed.
const GRACE: Duration = Duration::from_millis(500);
const STARTUP: Duration = Duration::from_secs(10);

/// The process lives as long as this value. One that hangs or dies is replaced at the next question.
pub struct Solver {
    program: PathBuf,
    process: Option<Process>,
    deadline: Deadline,
    calls: usize,
    complaint: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) enum Answer {
    /// The values that were asked for, where they can be represented.
    Sat(Vec<Option<Value>>),
    Unsat,
    Unknown,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum SolverError {
    /// No program was named, and there is no `z3` on `PATH`.
    NotInstalled,
    Unusable {
        program: PathBuf,
        cause: String,
    },
}

impl Solver {
    /// Starts `program`, or `z3` from `PATH`. Once the deadline has passed, every answer is `Unknown`.
    pub fn start(program: Option<&Path>, deadline: &Deadline) -> Result<Self, SolverError> {
        let path = program.unwrap_or(Path::new("z3")).to_owned();
        let unusable = |cause: String| SolverError::Unusable { program: path.clone(), cause };
        let mut process = Process::spawn(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound if program.is_none() => SolverError::NotInstalled,
            _ => unusable(error.to_string()),
        })?;
        let greeting = process.exchange("(get-info :name)".to_owned(), STARTUP, deadline);
        if !greeting.is_some_and(|reply| reply.contains("Z3")) && !deadline.has_passed() {
            return Err(unusable("it does not answer as Z3 does".to_owned()));
        }
        Ok(Self { program: path, process: Some(process), deadline: deadline.clone(), calls: 0, complaint: None })
    }

    /// Whether the assertions can hold together, and if so the values of `wanted`. Free variables and functions
    /// declare themselves. `effort` is turned into a count of steps, so the answer seldom depends on the machine.
    pub(crate) fn check(&mut self, assertions: &[Term], wanted: &[Term], effort: Duration) -> Answer {
        let Some(reply) = self.run(&script::question(assertions, wanted), effort) else { return Answer::Unknown };
        match reply.split_once('\n').unwrap_or((&reply, "")) {
            ("unsat", _) => Answer::Unsat,
            ("sat", values) => Answer::Sat(read_values(values, wanted.len())),
            ("unknown", _) => Answer::Unknown,
            (complaint, _) => {
                // After an error some assertion is missing, so whatever verdict follows is about another question.
                let interrupted = ["canceled", "resource limit"].iter().any(|sign| complaint.contains(sign));
                self.complaint = self.complaint.take().or((!interrupted).then(|| complaint.to_owned()));
                self.process = None;
                Answer::Unknown
            }
        }
    }

    /// True only if the premises imply the conclusion.
    pub fn prove(&mut self, premises: &[Term], conclusion: &Term, effort: Duration) -> bool {
        self.check(&[premises, &[!conclusion.clone()]].concat(), &[], effort) == Answer::Unsat
    }

    pub fn calls(&self) -> usize {
        self.calls
    }

    /// The first error that the solver printed, if any.
    pub(crate) fn complaint(&self) -> Option<&str> {
        self.complaint.as_deref()
    }

    /// Sends commands that leave the solver as they found it, and returns what it printed.
    pub(crate) fn run(&mut self, commands: &str, effort: Duration) -> Option<String> {
        let clock = effort.saturating_mul(CLOCK_FACTOR).min(self.deadline.remaining().unwrap_or(Duration::MAX));
        if clock.is_zero() {
            return None;
        }
        self.calls += 1;
        let limit = |amount: u128| amount.clamp(1, i32::MAX.unsigned_abs().into());
        let (steps, milliseconds) = (limit(effort.as_millis() * STEPS_PER_MILLISECOND), limit(clock.as_millis()));
        let limits = format!("(set-option :rlimit {steps})(set-option :timeout {milliseconds})");
        let request = commands.replacen(script::CHECK, &format!("{limits}{}(set-option :rlimit 0)", script::CHECK), 1);
        let mut process = self.process.take().or_else(|| Process::spawn(&self.program).ok())?;
        let reply = process.exchange(request, clock.saturating_add(GRACE), &self.deadline)?;
        self.process = Some(process);
        Some(reply)
    }
}

fn read_values(reply: &str, count: usize) -> Vec<Option<Value>> {
    let expressions = sexpr::read(reply).unwrap_or_default();
    let pairs = expressions.first().and_then(|pairs| pairs.list()).filter(|pairs| pairs.len() == count);
    let value = |position: usize| read_term(pairs?[position].list()?.get(1)?).ok()?.evaluate(&[]);
    (0..count).map(value).collect()
}

impl fmt::Display for SolverError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotInstalled => {
                f.write_str("Z3 was not found: put `z3` on PATH (`pip install z3-solver`) or pass --solver")
            }
            Self::Unusable { program, cause } => write!(f, "the solver {} cannot be used: {cause}", program.display()),
        }
    }
}

impl std::error::Error for SolverError {}
