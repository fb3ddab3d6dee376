//! Runs instructions on rows of points.

use std::f64::consts::TAU;
use std::ops::Range;

use tensorproof_ir::stage::{Binary, CastMode, Distribution, LookupMode, Unary};
use tensorproof_ir::{Array, Class, DType, Rule, Scalar};

use super::compile::{Binding, Instruction, Op};
use super::points::{Formula, Points, Truth, lanes_where};
use super::row::{Cause, Mishap, Row};
use crate::lanes::{Lanes, Positions};
use crate::meter::Meter;
use crate::scalar::{self, real_binary, real_unary};
use crate::{Draws, Fault, storage};

/// What starting an instruction costs, in elements.
const ROW_STEPS: usize = 24;
/// About one normal draw in a thousand lies further out on either side.
const LIKELY_DEVIATIONS: f64 = 3.0;

pub struct Interpreter<'a> {
    pub arrays: &'a [Array],
    pub meter: &'a Meter<'a>,
}

impl Interpreter<'_> {
    pub fn row(&self, instruction: &Instruction, points: &mut Points) -> Result<Row, Fault> {
        let (dtype, lanes) = (instruction.dtype, points.lanes);
        self.meter.spend(lanes + ROW_STEPS)?;
        let mut row = match &instruction.op {
            Op::Literal(value) => Lanes::filled(*value, 1).into(),
            Op::Position(formula) => {
                let positions = formula.over(points)?;
                Lanes::Int((0..positions.distinct(lanes)).map(|lane| positions.at(lane).into()).collect()).into()
            }
            Op::Load(slot, index) => {
                self.load(*slot, &offsets(self.arrays[*slot].shape(), index, points)?, lanes).into()
            }
            Op::Unary(op, a) => unary(*op, dtype, self.row(a, points)?, self.meter.settings.rounds_otherwise),
            Op::Binary(op, operands) => {
                let [a, b] = &**operands;
                binary(*op, a.dtype, dtype, self.row(a, points)?, self.row(b, points)?)
            }
            Op::Cast(mode, a) => cast(*mode, a.dtype, dtype, self.row(a, points)?),
            Op::Select(operands) => {
                let [cond, a, b] = &**operands;
                select(dtype, &self.row(cond, points)?, &self.row(a, points)?, &self.row(b, points)?)
            }
            Op::Guard(test, sides) => match test.over(points)? {
                Truth::Uniform(holds) => self.row(&sides[usize::from(!holds)], points)?,
                Truth::Span(lanes) => self.around(dtype, lanes, sides, points)?,
                Truth::Each(holds) => self.split(dtype, &holds, sides, points)?,
            },
            Op::Fold(reduction) => self.fold(reduction, dtype, points)?,
            Op::Lookup(binding, body) => {
                let mishaps = self.bind(binding, points)?;
                let mut row = self.row(body, points)?;
                points.unbind(binding.variable);
                row.inherit(&mishaps);
                row
            }
            Op::Random(distribution, scope) => {
                Lanes::Float((0..lanes).map(|lane| self.random(*distribution, dtype, scope, points, lane)).collect())
                    .into()
            }
        };
        if let (true, Lanes::Float(values)) = (self.meter.settings.target.flush_subnormals, &mut row.values) {
            let least = dtype.format().map_or(0.0, |format| format.smallest_normal());
            values.iter_mut().filter(|value| value.abs() < least).for_each(|value| *value *= 0.0);
        }
        Ok(row)
    }

    pub fn load(&self, slot: usize, offsets: &Positions, lanes: usize) -> Lanes {
        let (array, count) = (&self.arrays[slot], offsets.distinct(lanes));
        if array.dtype().class() == Class::Opaque {
            return Lanes::Int((0..count).map(|lane| storage::handle(slot, offsets.at(lane))).collect());
        }
        storage::read(array, offsets, count)
    }

    /// Computes each side on its own lanes only.
    fn split(&self, dtype: DType, holds: &[bool], sides: &[Instruction; 2], points: &Points) -> Result<Row, Fault> {
        let mut row = Row::from(Lanes::zeros(dtype, points.lanes));
        for (side, wanted) in sides.iter().zip([true, false]) {
            let chosen = lanes_where(holds, wanted);
            if chosen.is_empty() {
                continue;
            }
            let part = self.row(side, &mut points.subset(&chosen))?;
            row.take(chosen.iter().copied(), &part);
        }
        Ok(row)
    }

    /// The same where the first side has one span of lanes.
    fn around(
        &self,
        dtype: DType,
        span: Range<usize>,
        sides: &[Instruction; 2],
        points: &Points,
    ) -> Result<Row, Fault> {
        let mut row = Row::from(Lanes::zeros(dtype, points.lanes));
        let parts = [(&sides[1], 0..span.start), (&sides[0], span.clone()), (&sides[1], span.end..points.lanes)];
        for (side, lanes) in parts.into_iter().filter(|(_, lanes)| !lanes.is_empty()) {
            let part = self.row(side, &mut points.span(lanes.clone()))?;
            row.take(lanes, &part);
        }
        Ok(row)
    }

    /// Sets a lookup's variable, and gives the faults of the arithmetic behind it.
    pub fn bind(&self, binding: &Binding, points: &mut Points) -> Result<Vec<Option<Mishap>>, Fault> {
        let (index, extents) = (self.row(&binding.index, points)?, binding.extent.over(points)?);
        let position = |lane: usize| {
            let (value, extent) = (index.values.at(lane).to_i128(), i128::from(extents.at(lane)));
            let position = match binding.mode {
                LookupMode::FromEnd if value < 0 => value + extent,
                LookupMode::Clamp => value.min(extent - 1).max(0),
                _ => value,
            };
            if (0..extent).contains(&position) {
                return Ok(position as i64);
            }
            let message = format!("index {value} is out of range for an axis of size {extent}");
            Err(Fault { rule: Rule::Index, message })
        };
        points.variables[binding.variable] = match index.values.len().max(extents.distinct(points.lanes)) {
            1 => Positions::uniform(position(0)?),
            lanes => Positions::Each((0..lanes).map(position).collect::<Result<_, _>>()?),
        };
        Ok(index.mishaps)
    }

    fn random(&self, distribution: Distribution, dtype: DType, scope: &[usize], points: &Points, lane: usize) -> f64 {
        let bits = dtype.format().map_or(53, |format| format.fraction_bits + 1);
        let share = |state: u64, bits: i32| libm::scalbn((state >> (64 - bits)) as f64, -bits);
        let (uniform, normal) = match self.meter.settings.draws {
            Draws::Low => (0.0, -LIKELY_DEVIATIONS),
            Draws::High => (share(u64::MAX, bits), LIKELY_DEVIATIONS),
            Draws::Seeded(seed) => {
                let stir = |state, variable: &usize| mix(state ^ points.variables[*variable].at(lane) as u64);
                let state = scope.iter().fold(mix(mix(seed) ^ self.meter.draw), stir);
                let radius = (-2.0 * libm::log(1.0 - share(state, 53))).sqrt();
                (share(state, bits), radius * libm::cos(TAU * share(mix(state), 53)))
            }
        };
        if distribution == Distribution::Uniform {
            return uniform;
        }
        let normal = scalar::round(dtype, normal);
        match self.meter.settings.noise {
            // Folding the tail back, with room for rounding, keeps the draw inside the bound.
            Some(bound) if normal.abs() > bound => scalar::round(dtype, bound * bound / normal / 2.0),
            _ => normal,
        }
    }
}

/// SplitMix64's finaliser.
fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// The flat offsets of an index, which is checked along every axis.
pub fn offsets(shape: &[usize], index: &[Formula], points: &Points) -> Result<Positions, Fault> {
    let mut offsets = Positions::uniform(0);
    for (axis, (formula, extent)) in index.iter().zip(shape).enumerate() {
        let positions = formula.over(points)?;
        let (least, most) = positions.extremes(points.lanes);
        if least < 0 || most as usize >= *extent {
            let position = if least < 0 { least } else { most };
            let message = format!("position {position} is outside axis {axis} of a tensor of shape {shape:?}");
            return Err(Fault { rule: Rule::Bounds, message });
        }
        offsets = positions.plus(*extent as i64, &offsets, points.lanes)?;
    }
    Ok(offsets)
}

fn unary(op: Unary, dtype: DType, mut a: Row, rounds_otherwise: bool) -> Row {
    if let (Lanes::Float(values), true) = (&mut a.values, dtype.is_float()) {
        values.iter_mut().for_each(|value| *value = real_unary(op, *value));
        if let Some(format) = dtype.widened().format().filter(|_| rounds_otherwise && op.is_elementary()) {
            // Kernels agree on results that are whole even in `float64`, such as `exp(0)` and the far ends of `tanh`.
            let inexact = values.iter_mut().filter(|value| value.fract() != 0.0);
            let error = 4.0 * format.unit_roundoff();
            // A sigmoid is often a rational function around one half, in which its lower tail is lost.
            inexact.for_each(|value| *value *= if op == Unary::Sigmoid && *value < error { 0.0 } else { 1.0 - error });
        }
        round_all(dtype, values);
        return a;
    }
    let at = |lane| a.values.at(lane);
    Row::apply(dtype, &[&a], |lane| scalar::unary(op, dtype, at(lane)), |lane| Cause::Unary(op, at(lane)))
}

fn binary(op: Binary, from: DType, dtype: DType, a: Row, b: Row) -> Row {
    if let (Lanes::Float(left), Lanes::Float(right), true) = (&a.values, &b.values, dtype.is_float()) {
        // Naming the common operators gives each a loop of its own, which is vectorised.
        let mut values = match op {
            Binary::Add => zip(left, right, |a, b| real_binary(Binary::Add, a, b)),
            Binary::Sub => zip(left, right, |a, b| real_binary(Binary::Sub, a, b)),
            Binary::Mul => zip(left, right, |a, b| real_binary(Binary::Mul, a, b)),
            Binary::Div => zip(left, right, |a, b| real_binary(Binary::Div, a, b)),
            Binary::Max => zip(left, right, |a, b| real_binary(Binary::Max, a, b)),
            _ => zip(left, right, |a, b| real_binary(op, a, b)),
        };
        round_all(dtype, &mut values);
        let mut row = Row::from(Lanes::Float(values));
        row.inherit(&a.mishaps);
        row.inherit(&b.mishaps);
        return row;
    }
    let from = if dtype.is_float() { dtype } else { from };
    let outcome = |lane| scalar::binary(op, from, a.values.at(lane), b.values.at(lane));
    Row::apply(dtype, &[&a, &b], outcome, |lane| Cause::Binary(op, a.values.at(lane), b.values.at(lane)))
}

#[inline]
fn zip(left: &[f64], right: &[f64], op: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    match (left, right) {
        ([a], _) => right.iter().map(|b| op(*a, *b)).collect(),
        (_, [b]) => left.iter().map(|a| op(*a, *b)).collect(),
        _ => left.iter().zip(right).map(|(a, b)| op(*a, *b)).collect(),
    }
}

fn cast(mode: CastMode, from: DType, to: DType, mut a: Row) -> Row {
    match (&mut a.values, mode) {
        (Lanes::Float(values), CastMode::Plain) if to.is_float() => round_all(to, values),
        (Lanes::Int(values), CastMode::Plain) if to.is_integer() && all_fit(to, values) => {}
        (values, _) => {
            let values = values.clone();
            let outcome = |lane| scalar::cast(mode, from, to, values.at(lane));
            return Row::apply(to, &[&a], outcome, |lane| Cause::Cast(values.at(lane)));
        }
    }
    a
}

fn all_fit(dtype: DType, values: &[i128]) -> bool {
    let (least, most) = scalar::limits(dtype);
    values.iter().all(|value| (least..=most).contains(value))
}

fn select(dtype: DType, cond: &Row, a: &Row, b: &Row) -> Row {
    let lanes = cond.values.len().max(a.values.len()).max(b.values.len());
    let chosen = |lane| if cond.values.at(lane) == Scalar::Int(0) { b } else { a };
    let mut row = Row::from(Lanes::collect(dtype, (0..lanes).map(|lane| chosen(lane).values.at(lane))));
    row.inherit(&cond.mishaps);
    if !(a.mishaps.is_empty() && b.mishaps.is_empty()) {
        (0..lanes).for_each(|lane| row.record(lane, chosen(lane).mishap(lane)));
    }
    row
}

pub fn round_all(dtype: DType, values: &mut [f64]) {
    match dtype {
        DType::F64 => {}
        DType::F32 => values.iter_mut().for_each(|value| *value = scalar::round(DType::F32, *value)),
        DType::F16 => values.iter_mut().for_each(|value| *value = scalar::round(DType::F16, *value)),
        _ => values.iter_mut().for_each(|value| *value = scalar::round(dtype, *value)),
    }
}
