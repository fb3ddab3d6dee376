//! Norm balls: tighter ranges for transformers, at the cost of some matrix products.
//!
//! A normalised row lies in a ball, which is far smaller than the box around it. The ball is carried
//! through weights, attention and activations, and bounds each sum that reads it.

mod read;
mod sums;

use std::collections::BTreeMap;

use tensorproof_domains::Lattice;
use tensorproof_domains::grid::{Table, union, volume};
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Definition, Expr, Kind, Plan, Step, TensorId};
use tensorproof_limits::Deadline;

use self::read::Reader;
use crate::evaluate::{Evaluator, MOST_CHANNELS};
use crate::{Content, Values};

/// How many tensors' forms are kept for later steps.
const MOST_FORMS: usize = 48;

impl Values {
    /// Narrows the ranges that bear on the goals, or else those of the whole plan, and tells whether any changed.
    /// The facts must hold in every run.
    pub fn tighten(&mut self, plan: &Plan, facts: &Facts, goals: Option<Vec<TensorId>>, deadline: &Deadline) -> bool {
        let wanted = self.bearing_on(plan, facts, goals);
        let (mut forms, mut changed) = (BTreeMap::new(), vec![false; self.entries.len()]);
        for (at, step) in plan.steps.iter().enumerate().take(changed.len()).take_while(|_| !deadline.has_passed()) {
            let entry = &self.entries[at];
            let Content::Table(old) = &entry.content else { continue };
            if entry.overridden || entry.constant {
                continue;
            }
            let mut reader = Reader::new(Evaluator::new(self, plan, facts), &mut forms, deadline);
            let pins = if wanted[at] { reader.bounded_folds(step) } else { Vec::new() };
            let mut evaluator = reader.evaluator;
            let mut table = old.clone();
            if entry.operands.iter().any(|operand| changed[operand.0]) {
                table = sharper(&table, evaluator.step(step));
            }
            if !pins.is_empty() {
                evaluator.pins = pins;
                table = sharper(&table, evaluator.step(step));
            }
            if table != *old {
                changed[at] = true;
                (self.entries[at].content, self.entries[at].hull) = (Content::Table(table), Default::default());
            }
            while forms.len() > MOST_FORMS {
                forms.pop_first();
            }
        }
        changed.contains(&true)
    }

    /// For each step, whether it lies between a goal and the normalisations before that, whose bounds hold whatever
    /// goes into them. Without goals, every step does.
    pub(crate) fn bearing_on(&self, plan: &Plan, facts: &Facts, goals: Option<Vec<TensorId>>) -> Vec<bool> {
        let Some(mut waiting) = goals else { return vec![true; self.entries.len()] };
        let (mut reached, mut evaluator) = (vec![false; self.entries.len()], Evaluator::new(self, plan, facts));
        while let Some(id) = waiting.pop() {
            if std::mem::replace(&mut reached[id.0], true) {
                continue;
            }
            let is_normalised = matches!(&plan[id].definition, Definition::Map(expr)
                if expr.dtype.is_float() && !self.range(id).may_be_infinite() && evaluator.share(expr).is_some_and(|share| share.power == 2));
            waiting.extend(self.entries[id.0].operands.iter().filter(|_| !is_normalised));
        }
        reached
    }
}

impl Reader<'_> {
    /// The folds of a step for which a form gives a range.
    fn bounded_folds(&mut self, step: &Step) -> Vec<(Expr, Table)> {
        let Definition::Map(expr) = &step.definition else { return Vec::new() };
        let (mut waiting, mut bounded) = (vec![expr], Vec::new());
        while let Some(part) = waiting.pop() {
            match part.kind() {
                Kind::Fold(fold) if part.dtype.is_float() => {
                    let table = self.within(&step.loops(), |reader| reader.fold_range(step, part, fold));
                    bounded.extend(table.map(|table| (part.clone(), table)));
                }
                Kind::Fold(_) | Kind::Lookup(..) => {}
                _ => waiting.extend(part.children()),
            }
        }
        bounded
    }
}

/// The meet, with the old table coarsened if both together have too many cells.
pub(crate) fn sharper(old: &Table, new: Table) -> Table {
    let fits = volume(&union([old.axes(), new.axes()])) <= MOST_CHANNELS;
    let hull = old.hull();
    if fits { old.meet(&new) } else { new.map(|cell| cell.meet(&hull)) }
}
