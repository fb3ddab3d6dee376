//! The earlier states that annotations name.

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, Label, Loc};

use super::Executor;
use super::layers::Version;
use super::state::State;
use super::value::Value;

#[derive(Default)]
pub struct Labels {
    /// What the labels of the definition or lemma being read stand for.
    pub bound: Vec<Version>,
    /// Where the annotation stands, while another state is being read.
    here: Option<State>,
    /// For each loop around the current point, its state on entry, and at the start of the iteration if one is running.
    pub loops: Vec<(State, Option<State>)>,
    /// For the labels that were passed in the blocks being run.
    pub passed: FxHashMap<Loc, State>,
}

impl Executor<'_> {
    fn state_at(&self, label: Label) -> Option<State> {
        let labels = &self.logic.labels;
        let here = labels.here.as_ref().unwrap_or(&self.state);
        Some(match label {
            Label::Pre => self.logic.before.clone(),
            Label::Here => here.clone(),
            Label::LoopEntry => labels.loops.last()?.0.clone(),
            Label::LoopCurrent => labels.loops.last()?.1.as_ref().unwrap_or(here).clone(),
            Label::Bound(position) => State { memory: *labels.bound.get(position)?, ..State::default() },
            // Every path to here must have passed it.
            Label::Statement(loc) => {
                labels.passed.get(&loc).filter(|then| here.guard.starts_with(&then.guard))?.clone()
            }
        })
    }

    fn in_state<T>(&mut self, then: &State, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut state = State { memory: then.memory, ..self.state.clone() };
        state.registers.extend(&then.registers);
        let (now, here) = (std::mem::replace(&mut self.state, state), self.logic.labels.here.clone());
        self.logic.labels.here.get_or_insert_with(|| now.clone());
        let value = read(self);
        (self.state, self.logic.labels.here) = (now, here);
        value
    }

    pub fn at_label(&mut self, label: Label, inner: &Expr) -> Value {
        match self.state_at(label) {
            Some(then) => self.in_state(&then, |this| this.evaluate(inner)),
            None => self.refuse(inner, "a label that may not have been passed"),
        }
    }

    /// Reads the body of a definition that is applied at these labels.
    pub fn at_labels<T>(&mut self, labels: &[Label], application: &Expr, read: impl FnOnce(&mut Self) -> T) -> T {
        let known: Option<Vec<Version>> = labels.iter().map(|label| Some(self.state_at(*label)?.memory)).collect();
        if known.is_none() {
            self.report_unsupported(application.loc, "a label that may not have been passed");
        }
        let versions =
            known.filter(|known| !known.is_empty()).unwrap_or_else(|| vec![self.state.memory; labels.len().max(1)]);
        self.with_versions(versions, read)
    }

    /// The first is also the state in which all that names no label is read.
    pub fn with_versions<T>(&mut self, versions: Vec<Version>, read: impl FnOnce(&mut Self) -> T) -> T {
        let now = std::mem::replace(&mut self.state.memory, versions[0]);
        let outer = std::mem::replace(&mut self.logic.labels.bound, versions);
        let value = read(self);
        (self.state.memory, self.logic.labels.bound) = (now, outer);
        value
    }
}
