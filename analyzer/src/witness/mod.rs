//! Finds an input inside the contract that breaks an open obligation.
//!
//! Everything here guesses but [`Trial::confirm`] and [`drift`], which execute a candidate and decide whether it is a witness.
//! Budgets count steps of execution, so the same model always gives the same witnesses.

mod ascent;
mod describe;
mod drift;
mod firm;
mod goal;
mod pattern;
mod probe;
mod shrink;
mod sizes;
mod space;
mod trial;

use tensorproof_exec::{Settings, Weights};
use tensorproof_ir::Rule;
use tensorproof_ir::report::Witness;

use self::probe::Survey;
use self::space::Space;
use self::trial::{Confirmed, Trial};
use crate::graph::Analysis;
use crate::obligation::Obligation;

/// The steps for all obligations together: for those whose failing sizes are known, for trying patterns of
/// values, for following gradients, for persisting where those came near, and for shrinking what was found.
const REPLAY_STEPS: u64 = 16_000_000_000;
const PROBE_STEPS: u64 = 800_000_000;
const ASCENT_STEPS: u64 = 3_000_000_000;
const PERSIST_STEPS: u64 = 24_000_000_000;
const SHRINK_STEPS: u64 = 400_000_000;

/// The memory of one run.
const MEMORY: usize = 2 << 30;

pub enum Outcome {
    Found {
        witness: Witness,
        /// What went wrong in the run, with its concrete values.
        message: String,
    },
    NotFound {
        /// The largest magnitude that the search saw in the tensor at fault.
        largest: Option<f64>,
    },
}

/// Shares runs and budgets among the obligations of one analysis.
pub struct Searcher<'a> {
    analysis: &'a Analysis<'a>,
    space: Option<Space<'a>>,
    settings: Settings,
    survey: Survey,
    /// The positions in the plan of the nodes that have a `non-finite` witness.
    overflowing: Vec<usize>,
    replay: Pool,
    probe: Pool,
    ascent: Pool,
    persist: Pool,
    shrink: Pool,
}

/// Steps that are left. Each obligation may take a share, so that later ones get some too.
struct Pool(u64);

impl Pool {
    fn lend<T>(&mut self, trial: &mut Trial, share: f64, work: impl FnOnce(&mut Trial) -> T) -> T {
        let lent = (self.0 as f64 * share) as u64;
        trial.steps = lent;
        let result = work(trial);
        self.0 -= lent - trial.steps.min(lent);
        result
    }
}

impl<'a> Searcher<'a> {
    pub fn new(analysis: &'a Analysis<'a>) -> Self {
        let [replay, probe, ascent, persist, shrink] =
            [REPLAY_STEPS, PROBE_STEPS, ASCENT_STEPS, PERSIST_STEPS, SHRINK_STEPS].map(Pool);
        let (deadline, weights) = (analysis.options.deadline.clone(), Weights::of(analysis.model).into());
        let settings = Settings { memory: MEMORY, deadline, weights, ..Settings::under(analysis.contract) };
        Self {
            analysis,
            space: Space::new(analysis),
            settings,
            survey: Survey::new(analysis),
            overflowing: Vec::new(),
            replay,
            probe,
            ascent,
            persist,
            shrink,
        }
    }

    pub fn search(&mut self, obligation: &Obligation) -> Outcome {
        let can_be_executed = matches!(
            obligation.rule,
            Rule::Shape
                | Rule::Index
                | Rule::DivZero
                | Rule::IntOverflow
                | Rule::NonFinite
                | Rule::Alias
                | Rule::Range
                | Rule::Rounding
        );
        let trial = self
            .space
            .as_ref()
            .filter(|_| can_be_executed)
            .and_then(|space| Trial::new(self.analysis, space, &self.settings, obligation));
        let Some(mut trial) = trial else { return Outcome::NotFound { largest: None } };
        if obligation.rule == Rule::NonFinite && !self.overflowing.is_empty() {
            let (nodes, cone) = (&self.analysis.plan.nodes, self.analysis.cone(obligation));
            let others =
                self.overflowing.iter().filter(|node| Some(**node) != obligation.node).map(|node| &nodes[*node]);
            trial.known = others.filter(|node| node.outputs.iter().any(|output| cone[output.0])).collect();
        }
        let (trial, survey) = (&mut trial, &mut self.survey);
        if obligation.rule == Rule::Rounding {
            let found = self.ascent.lend(trial, 0.5, drift::search);
            return found.map_or(Outcome::NotFound { largest: None }, |found| Outcome::of(trial, found));
        }
        let found = (self.replay.lend(trial, 0.5, probe::replay))
            .or_else(|| self.probe.lend(trial, 0.6, |trial| survey.probe(trial)))
            .or_else(|| match self.ascent.lend(trial, 0.6, ascent::search) {
                Ok(found) => Some(found),
                Err(lead) => self.persist.lend(trial, 0.6, |trial| ascent::persist(trial, &lead?)),
            });
        let Some(found) = found else { return Outcome::NotFound { largest: trial.largest } };
        let found = self.shrink.lend(trial, 0.3, |trial| shrink::shrink(trial, found));
        let is_reported = obligation.rule == Rule::NonFinite && !self.analysis.is_waived(obligation);
        self.overflowing.extend(obligation.node.filter(|_| is_reported));
        Outcome::of(trial, found)
    }
}

impl Outcome {
    fn of(trial: &Trial, found: Confirmed) -> Self {
        let description = describe::describe(trial, &found);
        let Confirmed { candidate, message, .. } = found;
        Outcome::Found {
            witness: Witness { description, inputs: trial.space.named(&candidate), ..Witness::default() },
            message,
        }
    }
}
