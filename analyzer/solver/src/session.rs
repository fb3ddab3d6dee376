//! Many questions about one growing set of assertions.

use std::time::Duration;

use tensorproof_horn_ir::{Term, Value};
use tensorproof_smtlib::{Replies, sexpr};

use crate::script::Script;
use crate::{Answer, Solver};

/// When it ends, the solver forgets its assertions. If the process dies first, every later answer is `Unknown`.
pub struct Session<'a> {
    solver: &'a mut Solver,
    script: Script,
    state: State,
}

#[derive(PartialEq, Eq)]
enum State {
    Unsent,
    Open,
    Lost,
}

impl<'a> Session<'a> {
    pub(crate) fn new(solver: &'a mut Solver) -> Self {
        Self { solver, script: Script::new(), state: State::Unsent }
    }

    /// Free variables, functions and data types declare themselves.
    pub fn assert(&mut self, assertions: &[Term]) {
        self.script.assert(assertions);
    }

    /// Whether the assertions and the assumptions can hold together. `effort` is turned into a count of steps, so
    /// the answer seldom depends on the machine.
    pub fn check(&mut self, assumptions: &[Term], wanted: &[Term], effort: Duration) -> Answer {
        if self.state == State::Lost {
            return Answer::Unknown;
        }
        let question = self.script.question(assumptions, wanted);
        let reply = self.solver.run(&question.before, &question.check, &question.after, effort);
        self.state = if reply.is_some() { State::Open } else { State::Lost };
        match reply.as_deref().and_then(|reply| reply.split_once('\n')) {
            Some(("sat", rest)) => Answer::Sat(self.values(rest, wanted)),
            Some(("unsat", rest)) => {
                let core = rest.lines().filter(|line| !line.starts_with("(error"));
                let names: Vec<_> = core.flat_map(|line| line.split(['(', ')', ' '])).collect();
                Answer::Unsat((0..assumptions.len()).filter(|&n| names.contains(&&question.labels[n][..])).collect())
            }
            _ => Answer::Unknown,
        }
    }

    /// The effort of all that the solver has been asked so far, in this session and before.
    pub fn spent(&self) -> Duration {
        self.solver.spent()
    }

    fn values(&self, reply: &str, wanted: &[Term]) -> Vec<Option<Value>> {
        let expressions = sexpr::read(reply).unwrap_or_default();
        let pairs = expressions.first().and_then(|pairs| pairs.list()).filter(|pairs| pairs.len() == wanted.len());
        let mut replies = Replies::new(&self.script.datatypes);
        let value = |position: usize| {
            let term = replies.term(pairs?[position].list()?.get(1)?).ok()?;
            term.evaluate(&[]).filter(|_| term.sort() == wanted[position].sort())
        };
        (0..wanted.len()).map(value).collect()
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if let (State::Open, Some(process)) = (&self.state, &mut self.solver.process) {
            process.defer("(pop)");
        }
    }
}
