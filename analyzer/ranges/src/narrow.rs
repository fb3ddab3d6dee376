//! Takes in ranges that another domain has proved, and derives what follows from them.

use rustc_hash::FxHashMap;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Table, join_all, volume};
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Plan, Tensor, TensorId};

use crate::balls::sharper;
use crate::evaluate::{Evaluator, MOST_CELLS};
use crate::{Check, Content, Values, integers};

impl Values {
    /// `proved` has a range for each element of some tensors, in row-major order over the axes of fixed size.
    pub fn narrow(&mut self, plan: &Plan, facts: &Facts, proved: &FxHashMap<TensorId, Vec<FloatRange>>) {
        let mut changed = vec![false; self.entries.len()];
        for id in (0..changed.len()).map(TensorId) {
            self.refine(plan, facts, id, None, &mut changed);
            if let Some(cells) = proved.get(&id).filter(|cells| !cells.is_empty()) {
                let table = Evaluator::new(self, plan, facts).tabulated(&plan[id].tensor, cells);
                self.refine(plan, facts, id, Some(table), &mut changed);
            }
        }
    }

    /// Meets a step's table with one that was proved, or else derives it again if an operand has changed.
    pub(crate) fn refine(
        &mut self,
        plan: &Plan,
        facts: &Facts,
        id: TensorId,
        proved: Option<Table>,
        changed: &mut [bool],
    ) {
        let (entry, step) = (&self.entries[id.0], &plan[id]);
        let Content::Table(old) = &entry.content else { return };
        let (table, bounds) = match proved {
            _ if entry.overridden || entry.constant => return,
            // What was proved of the stages as written does not show that another form of them stays finite.
            Some(_) if Evaluator::new(self, plan, facts).overflows_if_rewritten(step) => return,
            Some(proved) => (sharper(old, proved), entry.bounds.clone()),
            None if entry.operands.iter().any(|operand| changed[operand.0]) => {
                let mut evaluator = Evaluator::new(self, plan, facts);
                let table = sharper(old, evaluator.step(step));
                let derived = integers::examine(&mut evaluator, step, table.hull()).0;
                (table, entry.bounds.clone().zip(derived).map(|(old, new)| old.meet(&new, facts)))
            }
            None => return,
        };
        changed[id.0] |= table != *old || bounds != entry.bounds;
        let entry = &mut self.entries[id.0];
        (entry.content, entry.bounds, entry.hull) = (Content::Table(table), bounds, Default::default());
    }

    /// The obligations of a step's lookups and integer arithmetic, by the ranges as they are now.
    pub fn checks(&self, plan: &Plan, id: TensorId, facts: &Facts) -> Vec<Check> {
        self.entry(plan, id, facts).1
    }
}

impl Evaluator<'_> {
    fn tabulated(&self, tensor: &Tensor, cells: &[FloatRange]) -> Table {
        let axes: Vec<_> = (0..).zip(&*tensor.shape).filter_map(|(axis, dim)| Some((axis, self.fixed(dim)?))).collect();
        match volume(&axes) {
            count if count == cells.len() && count <= MOST_CELLS => Table::new(axes, cells),
            _ => Table::uniform(join_all(cells)),
        }
    }
}
