//! Where ONNX Runtime computes the same real function as the stages, but in another order, and so rounds otherwise.
//!
//! A step's range holds both forms. The rewrites that compute another function are stages of their own, which
//! `tensorproof_operators` adds.

mod constants;
mod normalisation;
mod readings;
mod scales;

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::Facts;
use tensorproof_ir::contract::Runtime;
use tensorproof_ir::stage::{Definition, Expr, Index, Plan, Step, TensorId};

pub use self::normalisation::Running;
pub use self::scales::Affine;
use crate::Values;
use crate::evaluate::{Evaluator, MOST_CELLS};
use crate::primitive::stored;

/// Underflow aside, a drift below this share of a step's range comes from scales that are applied to each term of a sum.
/// The other domains charge each term for that, which is far tighter than a share of a range.
const FEW_ROUNDINGS: f64 = 1.0 / 262_144.0;

/// How far the other form's result may be from the range of the stages as written.
#[derive(Clone, Copy)]
pub struct Drift {
    /// Infinite where the other form may overflow.
    pub distance: f64,
    /// The part of it that is due to underflow, and so is no share of any term.
    lost: f64,
    /// No result of the other form is larger.
    largest: f64,
    /// Whether no terms cancel, so that both forms have one sign.
    keeps_sign: bool,
}

impl Values {
    /// How far the other form of a step may be from the one that is written, where that is more than a few roundings of
    /// `float32`. Another domain, which reads the stages as written, must add it to its own account of rounding.
    pub fn drift(&self, plan: &Plan, id: TensorId, facts: &Facts) -> f64 {
        let (step, mut evaluator) = (&plan[id], Evaluator::new(self, plan, facts));
        let reread = evaluator.rounding_on_the_way(step);
        let Definition::Map(expr) = &step.definition else { return reread };
        let element = step.tensor.at(&Index::new(step.tensor.rank()));
        evaluator.within(&step.loops(), &[expr, &element], MOST_CELLS, |this| {
            let table = this.table(&element);
            let drifts = this.drift(step, expr, &table);
            let largest = |part: fn(&Drift) -> f64| drifts.iter().flat_map(Grid::cells).map(part).fold(0.0, f64::max);
            let (most, lost) = (largest(|drift| drift.distance), largest(|drift| drift.lost));
            let size = table.hull().finite_part().magnitude();
            this.drift_of_constants(expr, size) + if most > FEW_ROUNDINGS * size { most } else { reread + lost }
        })
    }
}

impl Evaluator<'_> {
    /// The table of a step's expression in either form, from that of the form that is written.
    pub fn in_either_form(&mut self, step: &Step, expr: &Expr, written: Table) -> Table {
        let Some(drift) = self.drift(step, expr, &written) else { return written };
        let storage = self.storage(expr.dtype);
        written.zip(&drift, |cell, drift| cell.join(&stored(expr.dtype, storage.round(drift.around(cell)))))
    }

    pub fn drift(&mut self, step: &Step, expr: &Expr, written: &Table) -> Option<Grid<Drift>> {
        let is_float = expr.dtype.is_float();
        is_float.then(|| {
            self.speculate(|this| this.of_scales(step, expr, written).or_else(|| this.of_fused(expr, written)))
        })?
    }

    /// Whether the step may overflow in the other form.
    pub fn overflows_if_rewritten(&mut self, step: &Step) -> bool {
        let (Definition::Map(expr), false) = (&step.definition, self.hull_of(&step.tensor).is_finite()) else {
            return false;
        };
        self.within(&step.loops(), &[expr], MOST_CELLS, |this| {
            let written = this.table(expr);
            let drift = this.speculate(|this| this.of_scales(step, expr, &written));
            drift.is_some_and(|drift| drift.cells().iter().any(|drift| drift.distance.is_infinite()))
        })
    }

    fn is_optimised(&self) -> bool {
        self.values.contract.target.runtime == Runtime::OnnxRuntime
    }
}

impl Drift {
    fn around(self, written: FloatRange) -> FloatRange {
        let Some((low, high)) = written.finite() else { return written };
        if self.distance.min(self.largest).is_infinite() {
            return FloatRange::ALL;
        }
        let floor = if self.keeps_sign && low >= 0.0 { 0.0 } else { -self.largest };
        let ceiling = if self.keeps_sign && high <= 0.0 { 0.0 } else { self.largest };
        (written.finite_part() + FloatRange::within(self.distance)).restricted(floor, ceiling)
    }
}
