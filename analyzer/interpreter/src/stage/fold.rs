//! Folds, computed along whichever is longer: the row of results or the run of terms.

use tensorproof_ir::stage::{Binary, FoldOp};
use tensorproof_ir::{DType, Rule, Scalar};

use super::compile::Reduction;
use super::interpret::{Interpreter, round_all};
use super::points::{Formula, Loop, Points, extent_of};
use super::row::{Cause, Mishap, Row};
use crate::lanes::{Lanes, Positions};
use crate::{Fault, scalar};

/// What looking at a row of terms costs, in elements, even if the guard drops them all.
const GUARD_STEPS: usize = 8;

/// Takes a row of terms and the loops that they come from.
type VisitTerms<'a> = dyn FnMut(&mut Points, &[Loop]) -> Result<(), Fault> + 'a;

impl Reduction {
    /// How many results the row has: one, if the fold is the same in every lane.
    pub fn results(&self, points: &Points) -> usize {
        self.free.iter().map(|variable| points.variables[*variable].distinct(points.lanes)).max().unwrap_or(1)
    }
}

impl Interpreter<'_> {
    pub fn fold(&self, reduction: &Reduction, dtype: DType, points: &Points) -> Result<Row, Fault> {
        let mut totals = self.totals(reduction, points)?;
        if reduction.inhabited && totals.counts.contains(&0) {
            return Err(Fault { rule: Rule::Shape, message: "a window or reduction has no element".into() });
        }
        let row = &mut totals.row;
        match (reduction.op, &mut row.values) {
            (FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. }, values) => {
                *values = Lanes::Int(totals.winners.into_iter().map(i128::from).collect());
            }
            (FoldOp::Mean, Lanes::Float(sums)) => {
                // A sum too large for the type that carries it overflows in any order.
                round_all(dtype.widened(), sums);
                sums.iter_mut().zip(totals.counts).for_each(|(sum, count)| *sum /= count as f64);
                round_all(dtype, sums);
            }
            (FoldOp::Mean, Lanes::Int(_)) => {
                for (lane, count) in totals.counts.into_iter().enumerate() {
                    combine(row, lane, Binary::Div, dtype, Scalar::Int(count as i128));
                }
            }
            (_, Lanes::Float(values)) => round_all(dtype, values),
            (_, Lanes::Int(_)) => {}
        }
        Ok(totals.row)
    }

    pub fn totals(&self, reduction: &Reduction, points: &Points) -> Result<Totals, Fault> {
        let mut totals = Totals::new(reduction, reduction.results(points));
        self.each_term(reduction, points, &mut |terms, loops| {
            let row = self.row(&reduction.body, terms)?;
            totals.add(reduction, &row, terms, loops)
        })?;
        Ok(totals)
    }

    /// Visits every term at which the guard holds. The reduction's `owner` variable tells which result each is for.
    pub fn each_term(&self, reduction: &Reduction, points: &Points, visit: &mut VisitTerms) -> Result<(), Fault> {
        let results = reduction.results(points);
        let extents = reduction.loops.iter().map(|(_, extent)| extent.over(points)).collect::<Result<Vec<_>, _>>()?;
        let loops_at = |lane: usize| -> Vec<Loop> {
            let extents = extents.iter().map(|extent| extent.at(lane).max(0) as usize);
            reduction.loops.iter().map(|(variable, _)| *variable).zip(extents).collect()
        };
        let mut guarded = |terms: &mut Points, loops: &[Loop]| {
            self.meter.spend(GUARD_STEPS + terms.lanes / 4)?;
            reduction.guard.restrict(terms, &mut |terms| visit(terms, loops))
        };
        let is_short = |extent: &Positions| extent.as_uniform().is_some_and(|extent| extent <= results as i64);
        if results > 1 && extents.iter().all(is_short) {
            let (loops, mut terms) = (loops_at(0), points.clone());
            terms.variables[reduction.owner] = Positions::ramp(0);
            return terms.each_point(&loops, &mut |terms| guarded(terms, &loops));
        }
        (0..results).try_for_each(|lane| {
            let (loops, mut terms) = (loops_at(lane), points.subset(&[lane]));
            // Data may set the extents, as a region's size does in RoiAlign.
            self.meter.afford(extent_of(&loops) / 4)?;
            terms.variables[reduction.owner] = Positions::uniform(lane as i64);
            terms.each_row(&loops, false, &mut |terms| guarded(terms, &loops))
        })
    }
}

/// The state of a fold for each result.
pub struct Totals {
    pub row: Row,
    pub counts: Vec<usize>,
    /// The row-major position of the best term.
    pub winners: Vec<i64>,
}

impl Totals {
    fn new(reduction: &Reduction, results: usize) -> Self {
        let (least, most) = scalar::limits(reduction.carried);
        let (float, int) = match reduction.op {
            FoldOp::Sum | FoldOp::Mean => (0.0, 0),
            FoldOp::Product => (1.0, 1),
            FoldOp::Max | FoldOp::ArgMax { .. } => (f64::NEG_INFINITY, least),
            FoldOp::Min | FoldOp::ArgMin { .. } => (f64::INFINITY, most),
        };
        let start = if reduction.carried.is_float() { Scalar::Float(float) } else { Scalar::Int(int) };
        Self { row: Lanes::filled(start, results).into(), counts: vec![0; results], winners: vec![0; results] }
    }

    fn add(&mut self, reduction: &Reduction, row: &Row, terms: &Points, loops: &[Loop]) -> Result<(), Fault> {
        let (owners, carried) = (&terms.variables[reduction.owner], reduction.carried);
        let op = match reduction.op {
            FoldOp::Sum | FoldOp::Mean => Binary::Add,
            FoldOp::Product => Binary::Mul,
            FoldOp::Max => Binary::Max,
            FoldOp::Min => Binary::Min,
            FoldOp::ArgMax { last } => return self.compete(row, owners, terms, loops, (true, last)),
            FoldOp::ArgMin { last } => return self.compete(row, owners, terms, loops, (false, last)),
        };
        if op == Binary::Add && carried == DType::F32 && self.add_singles(row, owners, terms.lanes) {
            return Ok(());
        }
        for lane in 0..terms.lanes {
            let owner = owners.at(lane) as usize;
            self.counts[owner] += 1;
            self.row.record(owner, row.mishap(lane));
            combine(&mut self.row, owner, op, carried, row.values.at(lane));
        }
        Ok(())
    }

    /// The common case of `add`. `false` if it does not apply.
    fn add_singles(&mut self, row: &Row, owners: &Positions, lanes: usize) -> bool {
        let (Lanes::Float(sums), Lanes::Float(terms)) = (&mut self.row.values, &row.values) else { return false };
        match *owners {
            _ if terms.len() != lanes || !row.mishaps.is_empty() => return false,
            Positions::Ramp { start, step: 0 } => {
                let part = terms.iter().fold(0.0, |sum, term| sum + *term as f32);
                sums[start as usize] = (sums[start as usize] as f32 + part).into();
                self.counts[start as usize] += lanes;
            }
            Positions::Ramp { start, step: 1 } => {
                let sums = sums[start as usize..].iter_mut().zip(terms);
                sums.for_each(|(sum, term)| *sum = (*sum as f32 + *term as f32).into());
                self.counts[start as usize..][..lanes].iter_mut().for_each(|count| *count += 1);
            }
            _ => return false,
        }
        true
    }

    /// A NaN beats every number, as in NumPy.
    fn compete(
        &mut self,
        row: &Row,
        owners: &Positions,
        terms: &Points,
        loops: &[Loop],
        (greatest, last): (bool, bool),
    ) -> Result<(), Fault> {
        let positions = Formula::row_major(loops).over(terms)?;
        for lane in 0..terms.lanes {
            let (owner, term, position) = (owners.at(lane) as usize, row.values.at(lane), positions.at(lane));
            let best = self.row.values.at(owner);
            let order = match term.partial_cmp(&best) {
                Some(order) if greatest => order,
                Some(order) => order.reverse(),
                None => term.to_f64().is_nan().cmp(&best.to_f64().is_nan()),
            };
            if self.counts[owner] == 0 || order.is_gt() || (order.is_eq() && (position > self.winners[owner]) == last) {
                self.row.values.set(owner, term);
                self.winners[owner] = position;
            }
            self.counts[owner] += 1;
            self.row.record(owner, row.mishap(lane));
        }
        Ok(())
    }
}

#[inline]
fn combine(row: &mut Row, lane: usize, op: Binary, dtype: DType, term: Scalar) {
    let total = row.values.at(lane);
    let outcome = scalar::binary(op, dtype, total, term);
    row.values.set(lane, outcome.value);
    row.record(lane, Mishap::of(outcome, dtype, Cause::Binary(op, total, term)));
}
