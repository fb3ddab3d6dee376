//! Proves C functions against their ACSL contracts, with no invariants given.
//!
//! [`symbolic`] turns a function into claims, [`prove`] decides them with [`prover`], and [`run`] looks for
//! executions that break those left open.

mod callers;
mod context;
mod function;
mod logic;
mod outside;
mod precondition;
mod prove;
mod prover;
mod reading;
mod references;
mod report;
mod run;
mod site;
mod symbolic;
mod threads;

use std::path::PathBuf;

use tensorproof_c_ir::{Clause, Function, FunctionId, Unit};
use tensorproof_ir::report::Report;
use tensorproof_ir::{InputError, Status};

use self::context::Context;
use self::function::Checked;
use self::threads::Threads;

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
    on_large_stack(unit, |threads| {
        let mut context = Context::new(unit, options);
        let has_lemmas = !context.lemmas.is_empty() || !unit.axioms.is_empty();
        let roots = context.callers.roots.iter().map(|id| Some(&unit[*id]));
        let subjects = roots.chain(has_lemmas.then_some(None));
        // Under a deadline, the small ones should not wait for the large.
        let mut queue: Vec<(usize, Option<&Function>)> = subjects.enumerate().collect();
        queue.sort_by_key(|(_, subject)| {
            subject.map_or(0, |function| function.extent.end.saturating_sub(function.extent.start))
        });
        let mut checks = threads.map(&queue, |(at, subject)| (*at, (*subject, function::check(&context, *subject))))?;
        checks.sort_by_key(|(at, _)| *at);
        let mut checks: Vec<_> = checks.into_iter().map(|(_, check)| check).collect();
        retry_with_included_lemmas(&mut context, &mut checks, threads)?;
        Ok(report::assemble(&context, checks))
    })
}

/// What `infer` found for one function.
#[derive(Debug)]
pub struct Precondition {
    pub name: String,
    pub clauses: Vec<String>,
    /// Whether it also needs what different pointers make valid not to overlap.
    pub is_apart: bool,
    /// Why the clauses do not prove the function, if they do not.
    pub obstacle: Option<String>,
}

/// Looks for what each function that other files can call needs, beyond its contract, in order to be proved.
pub fn infer(unit: &Unit, options: &Options) -> Result<Vec<Precondition>, InputError> {
    on_large_stack(unit, |threads| {
        let context = Context::new(unit, options);
        let ids = (0..unit.functions.len()).map(FunctionId).filter(|id| context.callers.is_live(*id));
        let ids = ids.filter(|id| context.callers.is_root(*id) || (!unit[*id].is_static && unit[*id].body.is_some()));
        // A contract file cannot tell apart two static functions of one name.
        let mut names = std::collections::BTreeSet::new();
        let mut queue: Vec<FunctionId> = ids.filter(|id| names.insert(&unit[*id].name)).collect();
        // Under a deadline, the small ones should not wait for the large.
        let length = |id: FunctionId| unit[id].extent.span().end - unit[id].extent.span().start;
        queue.sort_by_cached_key(|id| context.callers.reach(vec![*id]).into_iter().map(length).sum::<usize>());
        let found = threads.map(&queue, |id| {
            let function = &unit[*id];
            let (name, found) = (function.name.clone(), precondition::of_function(&context, function));
            logic::forget_terms();
            let Some(found) = found else {
                let cause =
                    if context.deadline().has_passed() { "the time ran out" } else { "no call can meet what it needs" };
                return Precondition { name, clauses: Vec::new(), is_apart: false, obstacle: Some(cause.into()) };
            };
            let obstacle = found
                .open
                .first()
                .map(|site| format!("line {}: {}", context.line(site.loc), site.message(unit, false)));
            Precondition { name, clauses: found.clauses, is_apart: found.is_apart, obstacle }
        })?;
        let mut found: Vec<_> = queue.iter().map(|id| unit[*id].loc).zip(found).collect();
        found.sort_by_key(|(loc, _)| *loc);
        Ok(found.into_iter().map(|(_, result)| result).collect())
    })
}

fn on_large_stack<T: Send>(
    unit: &Unit,
    work: impl FnOnce(Threads) -> std::io::Result<T> + Send,
) -> Result<T, InputError> {
    Threads::start(work)
        .map_err(|error| InputError::new(&unit.sources[0].path, format!("cannot start a thread: {error}")))
}

/// The lemmas of included files are a library. They are looked at only for what stays open, and used once proved.
fn retry_with_included_lemmas(
    context: &mut Context,
    checks: &mut [(Option<&Function>, Checked)],
    threads: Threads,
) -> std::io::Result<()> {
    let open: Vec<usize> = (0..checks.len()).filter(|at| checks[*at].1.verdict() == Status::Unknown).collect();
    if open.is_empty() || context.lemmas.len() == context.unit.lemmas.len() {
        return Ok(());
    }
    let trusted = std::mem::replace(&mut context.lemmas, context.unit.lemmas.iter().collect());
    let tried = function::check(context, None);
    let is_proved = |lemma: &Clause| {
        let mut sites = tried.sites.iter().filter(|(site, _)| lemma.loc.holds(site.loc)).peekable();
        sites.peek().is_some() && sites.all(|(_, is_proved)| *is_proved)
    };
    let is_trusted = !tried.sites.keys().any(|site| site.rule() == tensorproof_ir::Rule::Unsupported);
    context
        .lemmas
        .retain(|lemma| trusted.iter().any(|known| std::ptr::eq(*known, *lemma)) || (is_trusted && is_proved(lemma)));
    if context.lemmas.len() > trusted.len() {
        let again = threads.map(&open, |at| function::check(context, checks[*at].0))?;
        for (at, checked) in open.into_iter().zip(again).filter(|(_, checked)| checked.verdict() == Status::Proved) {
            checks[at].1 = checked;
        }
    }
    Ok(())
}
