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

use tensorproof_ir::stage::{Definition, Expr, TensorId};
use tensorproof_ir::{Array, DType, Rule};

pub(crate) use self::adjoint::{Adjoints, Backward};
pub(crate) use self::compile::variable_bound;
use self::compile::{Compiler, Instruction};
use self::interpret::Interpreter;
use self::points::{Formula, Loop, Points, loops_over, shape_of};
use self::row::Mishap;
use crate::meter::Meter;
use crate::storage::Buffer;
use crate::{Fault, Settings};

/// What compiling a stage costs, in elements.
const STAGE_STEPS: usize = 2000;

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
        let shape = shape_of(&self.loops);
        meter.admit(self.body.dtype, &shape)?;
        let (interpreter, offsets) = (Interpreter { arrays: &self.arrays, meter }, Formula::row_major(&self.loops));
        let (mut buffer, mut mishaps) = (Buffer::new(self.body.dtype, &shape), Mishaps::default());
        Points::new(self.variables).each_row(&self.loops, false, &mut |points| {
            let row = interpreter.row(&self.body, points)?;
            buffer.write(&offsets.over(points)?, points.lanes, &row.values);
            mishaps.note(&row.mishaps)
        })?;
        Ok(Evaluated { array: buffer.finish(&self.arrays), overflowed: mishaps.overflow, repeated: None })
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
