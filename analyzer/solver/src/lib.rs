//! Z3 as a child process that answers questions about terms and Horn clauses.

mod process;
mod script;
mod session;
mod spacer;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use process::Process;
pub use session::Session;
pub use spacer::{Generalization, HornAnswer};
use tensorproof_horn_ir::{Term, Value};
use tensorproof_limits::Deadline;

/// Z3's count of steps that stands for a millisecond of effort.
const STEPS_PER_MILLISECOND: u64 = 3000;
/// What Z3 does not count: the exchange itself, and reading and writing each byte.
const STEPS_PER_CALL: u64 = 600;
const STEPS_PER_BYTE: u64 = 1;
/// How much longer than its effort a question may take by the clock, on a slow or busy machine.
const CLOCK_FACTOR: u32 = 4;
const LEAST_CLOCK: Duration = Duration::from_secs(1);
/// How long a solver may overrun its own timeout before it is killed.
const GRACE: Duration = Duration::from_millis(500);
const STARTUP: Duration = Duration::from_secs(10);

/// The process lives as long as this value. One that hangs or dies is replaced at the next question.
pub struct Solver {
    program: PathBuf,
    process: Option<Process>,
    deadline: Deadline,
    calls: usize,
    steps: u64,
    /// What Z3's own count of steps stood at after the last question.
    counter: u64,
    complaint: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Answer {
    /// The values that were asked for, where they can be represented.
    Sat(Vec<Option<Value>>),
    /// The positions of assumptions that suffice for it.
    Unsat(Vec<usize>),
    Unknown,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum SolverError {
    /// No program was named, and there is no `z3` on `PATH` or beside this program.
    NotInstalled,
    Unusable {
        program: PathBuf,
        cause: String,
    },
}

impl Solver {
    /// Starts `program`, or else the Z3 that is installed. Once the deadline has passed, every answer is `Unknown`.
    pub fn start(program: Option<&Path>, deadline: &Deadline) -> Result<Self, SolverError> {
        let path = program.map_or_else(installed, Path::to_owned);
        let unusable = |cause: String| SolverError::Unusable { program: path.clone(), cause };
        let mut process = Process::spawn(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound if program.is_none() => SolverError::NotInstalled,
            _ => unusable(error.to_string()),
        })?;
        let greeting = process.exchange("(get-info :name)".to_owned(), STARTUP, deadline);
        if !greeting.is_some_and(|reply| reply.contains("Z3")) && !deadline.has_passed() {
            return Err(unusable("it does not answer as Z3 does".to_owned()));
        }
        Ok(Self { process: Some(process), ..Self::idle(path, deadline) })
    }

    /// The same program, for another thread. Its process starts at the first question.
    pub fn twin(&self, deadline: &Deadline) -> Self {
        Self::idle(self.program.clone(), deadline)
    }

    fn idle(program: PathBuf, deadline: &Deadline) -> Self {
        Self { program, process: None, deadline: deadline.clone(), calls: 0, steps: 0, counter: 0, complaint: None }
    }

    /// Does some work under an earlier deadline.
    pub fn until<T>(&mut self, deadline: &Deadline, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.deadline, deadline.clone());
        let result = work(self);
        self.deadline = outer;
        result
    }

    pub fn session(&mut self) -> Session<'_> {
        Session::new(self)
    }

    /// Whether the assertions can hold together, and if so the values of `wanted`.
    pub fn check(&mut self, assertions: &[Term], wanted: &[Term], effort: Duration) -> Answer {
        let mut session = self.session();
        session.assert(assertions);
        session.check(&[], wanted, effort)
    }

    /// True only if the premises imply the conclusion.
    pub fn prove(&mut self, premises: &[Term], conclusion: &Term, effort: Duration) -> bool {
        matches!(self.check(&[premises, &[!conclusion.clone()]].concat(), &[], effort), Answer::Unsat(_))
    }

    pub fn calls(&self) -> usize {
        self.calls
    }

    /// The effort of all questions so far. It is counted in steps, so it is the same on every machine.
    pub fn spent(&self) -> Duration {
        Duration::from_micros(self.steps.saturating_mul(1000) / STEPS_PER_MILLISECOND)
    }

    /// The first error that the solver printed, if any.
    pub fn complaint(&self) -> Option<&str> {
        self.complaint.as_deref()
    }

    /// Sends a check between other commands, and returns the verdict's line and what follows it.
    /// After `None` the process is gone, with all that it was told.
    fn run(&mut self, before: &str, check: &str, after: &str, effort: Duration) -> Option<String> {
        let running = self.process.take();
        let clock = effort
            .saturating_mul(CLOCK_FACTOR)
            .max(LEAST_CLOCK)
            .min(self.deadline.remaining().unwrap_or(Duration::MAX));
        if clock.is_zero() {
            return None;
        }
        let limit = |amount: u128| amount.clamp(1, i32::MAX.unsigned_abs().into());
        let (steps, milliseconds) =
            (limit(effort.as_millis() * u128::from(STEPS_PER_MILLISECOND)), limit(clock.as_millis()));
        let limits = format!("(set-option :rlimit {steps})(set-option :timeout {milliseconds})");
        let request = format!("{before}{limits}{check}(set-option :rlimit 0){after}(get-info :rlimit)");
        self.calls += 1;
        self.steps += STEPS_PER_CALL + STEPS_PER_BYTE * request.len() as u64;
        self.counter = if running.is_some() { self.counter } else { 0 };
        let mut process = running.or_else(|| Process::spawn(&self.program).ok())?;
        let Some(mut reply) = process.exchange(request, clock.saturating_add(GRACE), &self.deadline) else {
            self.steps += u64::try_from(steps).unwrap_or(0);
            return None;
        };
        if let Some((start, _)) = reply.rmatch_indices("(:rlimit ").next() {
            let counter = reply.split_off(start).trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
            self.steps += u64::saturating_sub(counter, std::mem::replace(&mut self.counter, counter));
        }
        let verdict = reply.lines().next().unwrap_or_default();
        if !matches!(verdict, "sat" | "unsat" | "unknown") {
            // After an error some assertion is missing, so whatever verdict follows is about another question.
            let interrupted = ["canceled", "resource limit", "out of memory"].iter().any(|sign| verdict.contains(sign));
            self.complaint = self.complaint.take().or((!interrupted).then(|| verdict.to_owned()));
            return None;
        }
        self.process = Some(process);
        Some(reply)
    }
}

/// `z3` on `PATH`, or else the one beside this program, where pip puts it in an environment that need not be active.
fn installed() -> PathBuf {
    let name = PathBuf::from(format!("z3{}", env::consts::EXE_SUFFIX));
    let is_on_path =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(&name).is_file());
    let beside = env::current_exe().and_then(|binary| binary.canonicalize()).map(|binary| binary.with_file_name(&name));
    beside.ok().filter(|beside| !is_on_path && beside.is_file()).unwrap_or(name)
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
