//! A 16-bit tensor that has two values in one run.
//!
//! ONNX Runtime computes most 16-bit operators in `float32`, and drops the casts between them. Operators that move or
//! choose elements may stay in 16 bits. So one node may read a computed tensor rounded, and another not.

use tensorproof_domains::Lattice;
use tensorproof_domains::grid::Table;
use tensorproof_ir::stage::{Definition, Expr, Index, Kind, Step, Tensor};

use crate::evaluate::Evaluator;
use crate::finite::computes_floats;

impl Evaluator<'_> {
    pub fn has_two_readings(&self, expr: &Expr) -> bool {
        let is_given = || match self.origin(expr).kind() {
            Kind::Load(of, _) => matches!(self.plan[of.id].definition, Definition::Input(_) | Definition::Constant(_)),
            kind => matches!(kind, Kind::Literal(_)),
        };
        expr.dtype.is_float() && expr.dtype.bits() == 16 && self.is_optimised() && !is_given()
    }

    /// How far apart two expressions may be that stand for one element.
    pub fn reading_error(&mut self, a: &Expr, b: &Expr) -> f64 {
        let flushed = self.flush_error(a.dtype);
        if !self.has_two_readings(a) || !self.has_two_readings(b) {
            return flushed;
        }
        let [a_size, b_size] = [a, b].map(|side| self.range_of(side).finite_part().magnitude());
        flushed + self.storage(a.dtype).format.spacing_at(a_size.min(b_size)) / 2.0
    }

    /// What a step that only moves or chooses elements may round off a tensor that others read too.
    pub(super) fn rounding_on_the_way(&self, step: &Step) -> f64 {
        let is_shared = |operand: &&Tensor| {
            let element = operand.at(&Index::new(operand.rank()));
            self.values.entries[operand.id.0].readers.len() > 1 && self.has_two_readings(&element)
        };
        let rounds = !computes_floats(step) && step.definition.operands().iter().any(is_shared);
        let spacing =
            || self.storage(step.tensor.dtype).format.spacing_at(self.hull_of(&step.tensor).finite_part().magnitude());
        if rounds && step.tensor.dtype.is_float() { spacing() / 2.0 } else { 0.0 }
    }

    /// The table of a side that a choice may give rounded, though its condition saw it unrounded.
    pub fn as_chosen(&mut self, side: &Expr) -> Table {
        let (table, storage) = (self.table(side), self.storage(side.dtype));
        if self.has_two_readings(side) { table.map(|cell| cell.join(&storage.round(cell))) } else { table }
    }
}
