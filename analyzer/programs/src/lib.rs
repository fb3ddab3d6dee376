//! Proves C functions against their ACSL contracts, with no invariants given.
//!
//! [`symbolic`] turns a function into claims, [`prove`] decides them with [`prover`], and [`run`] looks for
//! executions that break those left open.

mod context;
mod function;
mod logic;
mod outside;
mod precondition;
mod prove;
mod prover;
mod reading;
mod report;
mod run;
mod site;
mod symbolic;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensorproof_c_ir::{Function, Unit};
use tensorproof_ir::InputError;
use tensorproof_ir::report::Report;

use self::context::Context;

/// Terms nest as deep as the paths that they describe.
const STACK_BYTES: usize = 1 << 30;

#[derive(Clone, Default, Debug)]
pub struct Options {
    /// Integers are unbounded, and an unset local holds any value.
    pub ideal: bool,
    /// The Z3 to ask about what the built-in prover leaves open. By default, the one on `PATH` if there is one.
    pub solver: Option<PathBuf>,
    /// For the search for invariants of Horn clauses. Its deadline is that of the whole check.
    pub search: tensorproof_horn::Options,
}

/// Checks the unit's lemmas, and each function that has a contract or no caller, in parallel.
pub fn check(unit: &Unit, options: &Options) -> Result<Report, InputError> {
    let threads = rayon::current_num_threads();
    let checked = in_threads(1, || {
        let context = Context::new(unit, options);
        let has_lemmas = !unit.lemmas.is_empty() || !unit.axioms.is_empty();
        let subjects: Vec<Option<&Function>> =
            context.roots().into_iter().map(Some).chain(has_lemmas.then_some(None)).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let positions =
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < subjects.len());
            positions.map(|at| (at, function::check(&context, subjects[at]))).collect::<Vec<_>>()
        };
        let mut checks: Vec<_> = in_threads(threads.min(subjects.len()), work)?.into_iter().flatten().collect();
        checks.sort_by_key(|(at, _)| *at);
        Ok(report::assemble(&context, checks.into_iter().map(|(at, checked)| (subjects[at], checked)).collect()))
    });
    let cannot_start =
        |error: std::io::Error| InputError::new(&unit.sources[0].path, format!("cannot start a thread: {error}"));
    checked.and_then(|mut reports| reports.remove(0)).map_err(cannot_start)
}

/// Threads of its own have large stacks, and each has a table of terms to itself.
fn in_threads<T: Send>(count: usize, work: impl Fn() -> T + Sync) -> std::io::Result<Vec<T>> {
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &work);
        let threads = (0..count).map(start).collect::<Result<Vec<_>, _>>()?;
        Ok(threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })
}
