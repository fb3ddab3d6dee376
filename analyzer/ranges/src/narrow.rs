//! Takes in ranges that another domain has proved, and derives what follows from them.

use rustc_hash::FxHashMap;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Plan, Tensor, TensorId};

use crate::balls::sharper;
use crate::evaluate::{Evaluator, MOST_CELLS};
use crate::grid::{Table, join_all, volume};
use crate::{Check, Content, Values, integers};

impl Values {
    /// `proved` has a range for each element of some tensors, in row-major order over the axes of fixed size.
    pub fn narrow(&mut self, plan: &Plan, facts: &Facts, proved: &FxHashMap<TensorId, Vec<FloatRange>>) {
        let mut changed = vec![false; self.entries.len()];
        for (at, step) in plan.steps.iter().enumerate().take(changed.len()) {
            let entry = &self.entries[at];
            let Content::Table(old) = &entry.content else { continue };
            if entry.overridden || entry.constant {
                continue;
            }
            let mut evaluator = Evaluator::new(self, plan, facts);
            let (mut table, mut bounds) = (old.clone(), entry.bounds.clone());
            if entry.operands.iter().any(|operand| changed[operand.0]) {
                table = sharper(&table, evaluator.step(step));
                let derived = integers::examine(&mut evaluator, step, table.hull()).0;
                bounds = bounds.zip(derived).map(|(old, new)| old.meet(&new, facts));
            }
            if let Some(cells) = proved.get(&step.tensor.id).filter(|cells| !cells.is_empty()) {
                table = sharper(&table, evaluator.tabulated(&step.tensor, cells));
            }
            changed[at] = table != *old || bounds != entry.bounds;
            let entry = &mut self.entries[at];
            (entry.content, entry.bounds, entry.hull) = (Content::Table(table), bounds, Default::default());
        }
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
