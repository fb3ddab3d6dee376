//! Computes one stage whose sizes are constants.
//!
//! An expression is compiled to instructions that each act on a row of up to a thousand points, and sums of
//! products go to a matrix multiplication. Every index of every load is checked against its own axis.

mod adjoint;
mod compile;
mod fold;
mod interpret;
mod matrix;
mod points;
mod prefix;
mod product;
mod row;
mod scatter;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use tensorproof_ir::stage::{Definition, Expr, TensorId};
use tensorproof_ir::{Array, DType, Rule};

pub(crate) use self::adjoint::{Adjoints, Backward};
pub(crate) use self::compile::variable_bound;
use self::compile::{Compiler, Instruction};
use self::interpret::Interpreter;
use self::points::{Formula, Loop, Points, extent_of, loops_over, row_axis, shape_of};
use self::row::Mishap;
use crate::lanes::Positions;
use crate::meter::Meter;
use crate::storage::Buffer;
use crate::{Fault, Settings};

/// What compiling a stage costs, in elements.
const STAGE_STEPS: usize = 2000;
/// A large stage is computed in parts, on all threads. No result depends on how many threads there are.
const ELEMENTS_OF_A_PART: usize = 1 << 12;
const MOST_PARTS: usize = 8;

type Operands<'a> = dyn Fn(TensorId) -> Array + 'a;

#[derive(Clone, Debug)]
pub struct Evaluated {
    pub array: Array,
    /// The first integer result that did not fit its type, in words.
    pub overflowed: Option<String>,
    /// The first element that an unordered scatter wrote twice, in words.
    pub repeated: Option<String>,
}

impl From<Array> for Evaluated {
    fn from(array: Array) -> Self {
        Self { array, overflowed: None, repeated: None }
    }
}

/// The tensor that a definition gives. Its sizes may mention loop variables, but no dim.
pub fn evaluate(
    dtype: DType,
    shape: &[usize],
    definition: &Definition,
    operands: &dyn Fn(TensorId) -> Array,
    settings: &Settings,
) -> Result<Evaluated, Fault> {
    compute(dtype, shape, definition, operands, &Meter::new(settings))
}

pub(crate) fn compute(
    dtype: DType,
    shape: &[usize],
    definition: &Definition,
    operands: &Operands,
    meter: &Meter,
) -> Result<Evaluated, Fault> {
    meter.spend(STAGE_STEPS)?;
    match definition {
        Definition::Constant(array) => Ok(array.clone().into()),
        Definition::Lemma { of, .. } => Ok(operands(of.id).into()),
        Definition::Reshape(of) => operands(of.id).reshaped(shape.to_vec()).map(Evaluated::from).ok_or_else(|| Fault {
            rule: Rule::Shape,
            message: format!("a tensor of shape {:?} cannot take the shape {shape:?}", of.shape),
        }),
        Definition::Map(expr) => {
            meter.afford(meter.admit(dtype, shape)?)?;
            map(&expr.cast(dtype), loops_over(shape), operands, meter)
        }
        Definition::Scatter(scatter) => scatter::scatter(scatter, shape, operands, meter),
        Definition::Input(_) | Definition::Drawn(_) | Definition::Between(..) | Definition::Unknown => {
            Err(Fault::limit("the operator can be analysed, but not executed"))
        }
    }
}

fn map(expr: &Expr, loops: Vec<Loop>, operands: &Operands, meter: &Meter) -> Result<Evaluated, Fault> {
    if let Some(array) = prefix::running(expr, &loops, operands, meter) {
        return Ok(array.into());
    }
    let mut products = Vec::new();
    let hoisted = product::hoist(expr, &loops, meter, &mut products);
    let results = products.iter().map(|product| Some((product.result.id, product.compute(operands, meter)?)));
    match results.collect::<Option<Vec<_>>>() {
        Some(results) => Nest::new(&hoisted, loops, &with_results(&results, operands), meter)?.fill(meter),
        None => Nest::new(expr, loops, operands, meter)?.fill(meter),
    }
}

fn with_results<'a>(results: &'a [(TensorId, Array)], operands: &'a Operands) -> impl Fn(TensorId) -> Array + 'a {
    move |id| results.iter().find(|(result, _)| *result == id).map_or_else(|| operands(id), |(_, array)| array.clone())
}

/// A compiled expression with the loops around it.
struct Nest {
    loops: Vec<Loop>,
    body: Instruction,
    variables: usize,
    tensors: Vec<TensorId>,
    arrays: Vec<Array>,
}

impl Nest {
    fn new(expr: &Expr, loops: Vec<Loop>, operands: &Operands, meter: &Meter) -> Result<Self, Fault> {
        Self::compile(expr, loops, operands, meter, false)
    }

    /// For a factor of a sum, inside which narrow floats are carried in `float32`.
    fn carrying(expr: &Expr, loops: Vec<Loop>, operands: &Operands, meter: &Meter) -> Result<Self, Fault> {
        Self::compile(expr, loops, operands, meter, !meter.settings.target.native_accumulation)
    }

    fn compile(
        expr: &Expr,
        loops: Vec<Loop>,
        operands: &Operands,
        meter: &Meter,
        carrying: bool,
    ) -> Result<Self, Fault> {
        let mut compiler = Compiler::new(&loops, variable_bound(expr), operands, meter.settings);
        compiler.carrying = carrying;
        let body = compiler.instruction(expr)?;
        Ok(Self { loops, body, variables: compiler.variables, tensors: compiler.tensors, arrays: compiler.arrays })
    }

    fn fill(&self, meter: &Meter) -> Result<Evaluated, Fault> {
        let count = meter.admit(self.body.dtype, &shape_of(&self.loops))?;
        let along = row_axis(&self.loops, false);
        // The parts are still held while they are joined.
        let is_shared = count >= 2 * ELEMENTS_OF_A_PART && meter.admit(self.body.dtype, &[2, count]).is_ok();
        let across = (0..self.loops.len()).filter(|axis| is_shared && Some(*axis) != along && self.loops[*axis].1 > 1);
        let (buffer, mishaps) = match across.max_by_key(|axis| (self.loops[*axis].1.min(MOST_PARTS), Reverse(*axis))) {
            None => self.fill_part(None, meter)?,
            Some(axis) => {
                let extent = self.loops[axis].1;
                let each = extent.div_ceil(MOST_PARTS.min(count / ELEMENTS_OF_A_PART));
                let parts = (0..extent).step_by(each).map(|start| start..extent.min(start + each)).collect();
                let filled = meter.share(parts, |part, meter| self.fill_part(Some((axis, part)), meter))?;
                let (buffers, mishaps): (Vec<_>, Vec<_>) = filled.into_iter().unzip();
                let overflow = mishaps.into_iter().find_map(|mishaps| mishaps.overflow);
                (Buffer::concatenated(&buffers, axis), Mishaps { overflow })
            }
        };
        Ok(Evaluated { array: buffer.finish(&self.arrays), overflowed: mishaps.overflow, repeated: None })
    }

    /// All elements, or those at some positions along one axis.
    fn fill_part(&self, part: Option<(usize, Range<usize>)>, meter: &Meter) -> Result<(Buffer, Mishaps), Fault> {
        let (mut loops, mut points) = (self.loops.clone(), Points::new(self.variables));
        part.iter().for_each(|(axis, positions)| loops[*axis].1 = positions.len());
        let (interpreter, mut offsets) = (Interpreter { arrays: &self.arrays, meter }, Formula::row_major(&loops));
        let (mut buffer, mut mishaps) = (Buffer::new(self.body.dtype, &shape_of(&loops)), Mishaps::default());
        if let Some((axis, positions)) = &part {
            offsets.constant = -((positions.start * extent_of(&loops[axis + 1..])) as i64);
        }
        let mut write = |points: &mut Points| {
            let row = interpreter.row(&self.body, points)?;
            buffer.write(&offsets.over(points)?, points.lanes, &row.values);
            mishaps.note(&row.mishaps)
        };
        match part {
            None => points.each_row(&loops, false, &mut write)?,
            Some((axis, positions)) => {
                let (variable, _) = loops.remove(axis);
                for position in positions {
                    points.variables[variable] = Positions::uniform(position as i64);
                    points.each_row(&loops, false, &mut write)?;
                }
            }
        }
        Ok((buffer, mishaps))
    }
}

/// The faults of arithmetic that reached a stage's result.
#[derive(Default)]
struct Mishaps {
    overflow: Option<String>,
}

impl Mishaps {
    fn note(&mut self, mishaps: &[Option<Mishap>]) -> Result<(), Fault> {
        for mishap in mishaps.iter().flatten() {
            if mishap.divided_by_zero {
                return Err(Fault { rule: Rule::DivZero, message: mishap.to_string() });
            }
            self.overflow.get_or_insert_with(|| mishap.to_string());
        }
        Ok(())
    }
}
