//! Sums of `factor * weight`, as in MatMul, Gemm, Conv and Einsum, bounded with each weight's own sign.
//!
//! With each factor written as `middle ± radius`, the exact sum lies in `Σ middle·w ± Σ radius·|w|`,
//! and both ends are reached. The sums are taken in `f64`, so they are exact for 8-bit integers.

use std::hash::{Hash, Hasher};

use tensorproof_domains::Lattice;
use tensorproof_domains::float::{Arithmetic, FloatRange, Format};
use tensorproof_domains::grid::{Table, volume};
use tensorproof_ir::DType;

use super::kernel::Sums;
use super::pass;
use super::source::Source;
use crate::primitive::unless_overflowed;

/// All that the range of a sum of products depends on.
#[derive(Clone, PartialEq)]
pub struct Question {
    pub source: Source,
    pub factors: Table,
    /// The variables that are summed over.
    pub bound: Vec<u32>,
    pub dtype: DType,
    /// How floats round inside the sum, and outside it.
    pub arithmetic: Option<[Arithmetic; 2]>,
}

#[derive(Clone)]
pub struct Totals {
    pub table: Table,
    /// The hull of the one array that was read, if all of it was.
    pub hull: Option<FloatRange>,
}

impl Question {
    /// `None` where there is no factor, or the pass overflows.
    pub fn answer(mut self) -> Option<Totals> {
        let specials = Some(self.factors.hull()).filter(|hull| !hull.is_bottom())?.non_finite_part();
        self.factors =
            self.factors.map(|cell| if cell.finite().is_some() { cell.finite_part() } else { FloatRange::ZERO });
        let (sums, weights) = pass::sums(&mut self.source, &self.factors, &|axis| self.bound.contains(&axis.0));
        if !sums.cells().iter().flatten().all(|sum| sum.is_finite()) {
            return None;
        }
        let bound = Bound::new(&self, weights);
        let mut non_finite = specials * weights;
        non_finite.nan |= non_finite.minus_infinity && non_finite.plus_infinity;
        let is_hull = self.source.as_stored().is_some() && self.source.is_permutation();
        let table = sums.par_map(|sums| bound.of(sums).join(&non_finite.non_finite_part()));
        Some(Totals { table, hull: is_hull.then_some(weights) })
    }

    pub fn weights(&self) -> usize {
        volume(&self.source.axes)
    }

    /// A measure of the memory that it takes.
    pub fn cells(&self) -> usize {
        self.factors.cells().len() + self.source.axes.iter().map(|(_, extent)| extent).sum::<usize>()
    }
}

// A question with a NaN literal equals no other, so it is only never found again.
impl Eq for Question {}

impl Hash for Question {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.first_array().hash(state);
        self.factors.hash_sample(state);
    }
}

/// Turns the sums of a pass into the range of what a runtime computes.
struct Bound {
    dtype: DType,
    /// `None` for integers.
    arithmetic: Option<Arithmetic>,
    /// The runtime's and the pass's error, as a share of the sum of the terms' sizes, and as an amount.
    error: (f64, f64),
    /// The signs that terms may have.
    signs: FloatRange,
}

impl Bound {
    fn new(question: &Question, weights: FloatRange) -> Self {
        let (dtype, of_weights, factors) = (question.dtype, question.source.error, question.factors.hull());
        let summed = question.source.axes.iter().filter(|axis| question.bound.contains(&axis.0));
        let terms = volume(&summed.copied().collect::<Vec<_>>()) as f64;
        let of_pass = Arithmetic::from(Format::F64).sum_error(2.0 * terms + 8.0);
        let arithmetic = question.arithmetic.map(|[inside, _]| inside);
        let error = question.arithmetic.map_or((of_pass, 0.0), |[arithmetic, storage]| {
            let flushed = if arithmetic.flush_subnormals { storage.underflow_error() } else { 0.0 };
            let lost = 2.0 * arithmetic.underflow_error() + 2.0 * (of_weights.1 + flushed) * factors.magnitude();
            let share = arithmetic.sum_error(terms) + of_pass;
            (share + of_weights.0 * (1.0 + share), terms * lost * (1.0 + share))
        });
        let signs = (factors * weights * FloatRange::new(0.0, f64::MAX)).join(&FloatRange::ZERO);
        let end = |end: f64| if end == 0.0 { 0.0 } else { end * f64::INFINITY };
        Self { dtype, arithmetic, error, signs: FloatRange::new(end(signs.low()), end(signs.high())) }
    }

    fn of(&self, [centre, spread, size]: Sums<f64>) -> FloatRange {
        let error = (spread + size) * self.error.0 + self.error.1;
        let total = FloatRange::point(centre) + FloatRange::within(spread + error);
        let partial = FloatRange::within(spread + size + error).meet(&self.signs);
        match self.arithmetic {
            Some(arithmetic) => arithmetic.accumulate(total, partial),
            None => unless_overflowed(self.dtype, total.meet(&partial).integers().into(), partial.integers().into()),
        }
    }
}
