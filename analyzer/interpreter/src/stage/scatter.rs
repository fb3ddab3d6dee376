//! Scatters, which write their updates in row-major order.

use tensorproof_ir::Rule;
use tensorproof_ir::stage::Scatter;

use super::compile::{Binding, Compiler, Instruction, variable_bound};
use super::interpret::{Interpreter, offsets};
use super::points::{Formula, Loop, Points, Test, loops_over, number_of};
use super::row::{Cause, Mishap};
use super::{Evaluated, Mishaps, Operands};
use crate::lanes::{Lanes, Positions};
use crate::meter::Meter;
use crate::storage::Buffer;
use crate::{Fault, scalar};

pub struct Updates<'a> {
    pub compiler: Compiler<'a>,
    pub base: usize,
    pub value: Instruction,
    loops: Vec<Loop>,
    lookups: Vec<Binding>,
    guard: Test,
    at: Vec<Formula>,
}

/// Takes a row of updates with the flat offsets that they go to.
type VisitUpdates<'a> = dyn FnMut(&mut Points, &Positions) -> Result<(), Fault> + 'a;

impl<'a> Updates<'a> {
    pub fn new(scatter: &Scatter, operands: &'a Operands<'a>, meter: &'a Meter) -> Result<Self, Fault> {
        let extents: Option<Vec<_>> = scatter.extents.iter().map(|extent| extent.as_usize()).collect();
        let loops = loops_over(&extents.ok_or_else(|| Fault::limit("the number of updates is not a constant"))?);
        let mut bound = variable_bound(&scatter.value);
        for lookup in &scatter.lookups {
            bound = bound.max(variable_bound(&lookup.index)).max(number_of(&lookup.variable)? + 1);
        }
        let mut compiler = Compiler::new(&loops, bound, operands, meter.settings);
        let lookups = scatter.lookups.iter().map(|lookup| compiler.bind(lookup)).collect::<Result<_, _>>()?;
        let at = scatter.at.iter().map(|size| compiler.formula(size)).collect::<Result<_, _>>()?;
        let (guard, value) = (compiler.test(&scatter.guard)?, compiler.instruction(&scatter.value)?);
        Ok(Self { base: compiler.slot(scatter.base.id), compiler, value, loops, lookups, guard, at })
    }

    /// Gives the faults of the arithmetic behind the indices.
    pub fn each(&self, interpreter: &Interpreter, visit: &mut VisitUpdates) -> Result<Mishaps, Fault> {
        let (shape, mut mishaps) = (self.compiler.arrays[self.base].shape(), Mishaps::default());
        Points::new(self.compiler.variables).each_row(&self.loops, true, &mut |points| {
            interpreter.meter.spend(points.lanes * 4)?;
            for binding in &self.lookups {
                mishaps.note(&interpreter.bind(binding, points)?)?;
            }
            self.guard.restrict(points, &mut |points| {
                let offsets = offsets(shape, &self.at, points)?;
                visit(points, &offsets)
            })?;
            self.lookups.iter().for_each(|binding| points.unbind(binding.variable));
            Ok(())
        })?;
        Ok(mishaps)
    }
}

pub fn scatter(scatter: &Scatter, shape: &[usize], operands: &Operands, meter: &Meter) -> Result<Evaluated, Fault> {
    let (updates, dtype) = (Updates::new(scatter, operands, meter)?, scatter.base.dtype);
    let arrays = &updates.compiler.arrays;
    if arrays[updates.base].shape() != shape {
        return Err(Fault { rule: Rule::Shape, message: format!("the base of a scatter is not of shape {shape:?}") });
    }
    let count = meter.admit(dtype, shape)?;
    meter.spend(count)?;
    let (interpreter, mut buffer) = (Interpreter { arrays, meter }, Buffer::new(dtype, shape));
    Points::new(1).each_row(&[(0, count)], true, &mut |points| {
        let offsets = &points.variables[0];
        buffer.write(offsets, points.lanes, &interpreter.load(updates.base, offsets, points.lanes));
        Ok(())
    })?;
    let (mut written, mut repeated) = (vec![false; if scatter.unordered { count } else { 0 }], None);
    let mut mishaps = Mishaps::default();
    let of_indices = updates.each(&interpreter, &mut |points, offsets| {
        let row = interpreter.row(&updates.value, points)?;
        mishaps.note(&row.mishaps)?;
        for offset in (0..points.lanes).map(|lane| offsets.at(lane) as usize).filter(|_| scatter.unordered) {
            if std::mem::replace(&mut written[offset], true) {
                repeated.get_or_insert(offset);
            }
        }
        let Some(op) = scatter.combine else {
            buffer.write(offsets, points.lanes, &row.values);
            return Ok(());
        };
        let mut combined = Lanes::zeros(dtype, 1);
        (0..points.lanes).try_for_each(|lane| {
            let (old, new) = (buffer.get(offsets.at(lane) as usize), row.values.at(lane));
            let outcome = scalar::binary(op, dtype, old, new);
            combined.set(0, outcome.value);
            buffer.write(&Positions::uniform(offsets.at(lane)), 1, &combined);
            mishaps.note(&[Mishap::of(outcome, dtype, Cause::Binary(op, old, new))])
        })
    })?;
    let repeated = repeated.map(|offset| format!("two updates go to element {:?}", position_of(offset, shape)));
    Ok(Evaluated { array: buffer.finish(arrays), overflowed: of_indices.overflow.or(mishaps.overflow), repeated })
}

fn position_of(mut offset: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (along, extent) in position.iter_mut().zip(shape).rev() {
        (*along, offset) = (offset % extent, offset / extent);
    }
    position
}
