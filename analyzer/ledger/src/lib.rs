//! The record of what must be shown. An obligation is entered once and starts open, and only [`Evidence`] closes it.
//!
//! A report takes its proofs and its assumptions from here, so an obligation that no pass handles is `unknown`.

mod evidence;

use std::collections::BTreeMap;

use tensorproof_ir::Rule;
use tensorproof_ir::report::Report;

pub use crate::evidence::Evidence;

/// What an analysis needs to know of an obligation for as long as it is open.
pub trait Obligation {
    /// Where it arises. This much is kept of a proved one.
    type Site: Copy;

    fn rule(&self) -> Rule;

    fn site(&self) -> Self::Site;
}

pub struct Ledger<O: Obligation> {
    entries: Vec<Entry<O::Site>>,
    /// The entries that are [`State::Open`].
    open: BTreeMap<ObligationId, O>,
    assumptions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct ObligationId(usize);

struct Entry<S> {
    rule: Rule,
    site: S,
    state: State,
}

enum State {
    Open,
    Proved(Evidence),
    /// Later entries stand for it together.
    Split,
}

/// What a pass makes of an open obligation.
pub enum Judgement<O: Obligation> {
    Proved(Evidence),
    /// It stays open, and more can be said of it.
    Restated(O),
    /// It holds if all of these do.
    Split(Vec<Part<O>>),
}

pub enum Part<O: Obligation> {
    Open(O),
    Proved(Rule, O::Site, Evidence),
}

/// A proved obligation.
pub struct Proof<'a, S> {
    pub rule: Rule,
    pub site: S,
    pub evidence: &'a Evidence,
}

/// The point at which speculative work began.
pub struct Fork {
    entries: usize,
    assumptions: usize,
}

impl<O: Obligation> Default for Ledger<O> {
    fn default() -> Self {
        Self { entries: Vec::new(), open: BTreeMap::new(), assumptions: Vec::new() }
    }
}

impl<O: Obligation> Ledger<O> {
    pub fn enter(&mut self, obligation: O) -> ObligationId {
        let id = ObligationId(self.entries.len());
        self.entries.push(Entry { rule: obligation.rule(), site: obligation.site(), state: State::Open });
        self.open.insert(id, obligation);
        id
    }

    /// Enters an obligation whose evidence is at hand, which spares describing it.
    pub fn enter_proved(&mut self, rule: Rule, site: O::Site, evidence: Evidence) {
        self.entries.push(Entry { rule, site, state: State::Proved(evidence.checked()) });
    }

    /// Enters what the proofs take for granted.
    pub fn assume(&mut self, assumption: impl Into<String>) {
        let assumption = assumption.into();
        if !self.assumptions.contains(&assumption) {
            self.assumptions.push(assumption);
        }
    }

    /// Records a judgement of an open obligation.
    pub fn record(&mut self, id: ObligationId, judgement: Judgement<O>) {
        let obligation = self.open.remove(&id).expect("only an open obligation is judged");
        match judgement {
            Judgement::Proved(evidence) => self.entries[id.0].state = State::Proved(evidence.checked()),
            Judgement::Restated(restated) => {
                assert_eq!(restated.rule(), obligation.rule(), "an obligation keeps its rule");
                self.entries[id.0].site = restated.site();
                self.open.insert(id, restated);
            }
            Judgement::Split(parts) => {
                self.entries[id.0].state = State::Split;
                for part in parts {
                    match part {
                        Part::Open(obligation) => _ = self.enter(obligation),
                        Part::Proved(rule, site, evidence) => self.enter_proved(rule, site, evidence),
                    }
                }
            }
        }
    }

    /// In the order in which they were entered.
    pub fn open(&self) -> impl Iterator<Item = &O> + Clone {
        self.open.values()
    }

    pub fn open_with_ids(&self) -> impl Iterator<Item = (ObligationId, &O)> + Clone {
        self.open.iter().map(|(id, obligation)| (*id, obligation))
    }

    pub fn proofs(&self) -> impl Iterator<Item = Proof<'_, O::Site>> {
        self.entries.iter().filter_map(|Entry { rule, site, state }| match state {
            State::Proved(evidence) => Some(Proof { rule: *rule, site: *site, evidence }),
            State::Open | State::Split => None,
        })
    }

    /// Begins work that may be thrown away, such as a run of a loop's body on a guess. It is kept unless discarded.
    pub fn fork(&self) -> Fork {
        Fork { entries: self.entries.len(), assumptions: self.assumptions.len() }
    }

    pub fn open_since(&self, fork: &Fork) -> impl Iterator<Item = &O> {
        self.open.range(ObligationId(fork.entries)..).map(|(_, obligation)| obligation)
    }

    /// Drops what was entered since the fork, along with the work that it was about. Earlier entries stay as they are.
    pub fn discard(&mut self, fork: &Fork) {
        self.entries.truncate(fork.entries);
        self.open.split_off(&ObligationId(fork.entries));
        self.assumptions.truncate(fork.assumptions);
    }

    /// Counts the proofs in a report, and lists the assumptions there. Each open obligation still needs its finding.
    pub fn credit(&self, report: &mut Report) {
        for proof in self.proofs() {
            report.summary.entry(proof.rule).or_default().proved += 1;
        }
        for assumption in &self.assumptions {
            if !report.assumptions.contains(assumption) {
                report.assumptions.push(assumption.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests;
