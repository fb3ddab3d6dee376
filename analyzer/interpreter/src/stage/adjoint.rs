//! The reverse-mode derivative of one stage.
//!
//! It guides searches and proves nothing, so it is generous: rounding, casts and integer arithmetic pass
//! a gradient on as if they were exact.

use std::f64::consts::FRAC_2_SQRT_PI;

use rustc_hash::FxHashMap;
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Kind, Scatter, TensorId, Unary};
use tensorproof_ir::{Array, DType};

use super::compile::{Instruction, Op, Reduction};
use super::interpret::{Interpreter, offsets};
use super::matrix::{Element, Layout, multiply};
use super::points::{Formula, Loop, Points, Truth, lanes_where, loops_over, shape_of};
use super::product::{Product, hoist};
use super::scatter::Updates;
use super::{Nest, Operands, with_results};
use crate::Fault;
use crate::meter::Meter;
use crate::scalar::{real_binary, real_unary};

/// The derivative of one number by each element of each tensor. A tensor without an entry has zeros.
pub type Adjoints = FxHashMap<TensorId, Vec<f64>>;

pub struct Backward<'a> {
    pub operands: &'a Operands<'a>,
    /// Whether a tensor's adjoint is of interest.
    pub wanted: &'a dyn Fn(TensorId) -> bool,
    pub meter: &'a Meter<'a>,
}

impl Backward<'_> {
    /// Adds to the operands' adjoints what follows from the result's.
    pub fn stage(
        &self,
        shape: &[usize],
        definition: &Definition,
        adjoint: &[f64],
        into: &mut Adjoints,
    ) -> Result<(), Fault> {
        match definition {
            Definition::Reshape(of) => {
                self.meter.spend(adjoint.len() / 4)?;
                add(into, of.id, adjoint);
                Ok(())
            }
            Definition::Map(expr) => self.map(expr, loops_over(shape), adjoint, into),
            Definition::Scatter(scatter) => self.scatter(scatter, adjoint, into),
            _ => Ok(()),
        }
    }

    fn map(&self, expr: &Expr, loops: Vec<Loop>, adjoint: &[f64], into: &mut Adjoints) -> Result<(), Fault> {
        let mut products = Vec::new();
        let hoisted = hoist(expr, &loops, self.meter, &mut products);
        let result = |product: &Product| {
            // The derivative of a sum does not depend on its terms.
            let array = if is_sum_of_loads(&hoisted) {
                let shape = product.result.fixed_shape()?;
                let bytes = vec![0u8; Array::byte_length(product.result.dtype, &shape)?];
                Array::from_vec(product.result.dtype, shape, bytes)
            } else {
                product.compute(self.operands, self.meter)
            };
            Some((product.result.id, array?))
        };
        let Some(results) = products.iter().map(result).collect::<Option<Vec<_>>>() else {
            return self.nest(&Nest::new(expr, loops, self.operands, self.meter)?, adjoint, into);
        };
        let wanted = |id| results.iter().any(|(result, _)| *result == id) || (self.wanted)(id);
        let outer = Backward { operands: &with_results(&results, self.operands), wanted: &wanted, meter: self.meter };
        outer.nest(&Nest::new(&hoisted, loops, outer.operands, self.meter)?, adjoint, into)?;
        for product in &products {
            if let Some(adjoint) = into.remove(&product.result.id) {
                (0..2).try_for_each(|side| self.factor(product, side, &adjoint, into))?;
            }
        }
        Ok(())
    }

    fn factor(&self, product: &Product, side: usize, adjoint: &[f64], into: &mut Adjoints) -> Result<(), Fault> {
        let nest = Nest::carrying(&product.factors[side].expr, product.loops_of(side), self.operands, self.meter)?;
        if !nest.tensors.iter().any(|id| (self.wanted)(*id)) {
            return Ok(());
        }
        let Some(other) = product.matrices(1 - side, self.operands, self.meter)? else { return Ok(()) };
        self.meter.spend(product.steps())?;
        let mut gradient = vec![0.0; self.meter.admit(DType::F64, &shape_of(&nest.loops))?];
        // Scaled to 1, the adjoint fits `float32`, in which the weights are at hand.
        let scale = adjoint.iter().fold(f64::MIN_POSITIVE, |most, weight| weight.abs().max(most));
        let adjoint: Vec<_> = adjoint.iter().map(|weight| (weight / scale) as f32).collect();
        let (elements, items) = (f32::elements(&other.array), other.starts.len());
        let (rows, columns) = (other.layout.rows, adjoint.len() / items / other.layout.rows);
        let (row_stride, column_stride) = if side == 0 { (1, rows) } else { (columns, 1) };
        let layout = Layout { rows, columns, row_stride, column_stride };
        for (item, gradient) in gradient.chunks_exact_mut(other.layout.columns * columns).enumerate() {
            let left = (&elements[other.starts[item]..], other.layout.transposed());
            multiply(left, (&adjoint[item * rows * columns..], layout), gradient, &self.meter.settings.deadline);
        }
        let gradient = scaled(&vec![scale; gradient.len()], |offset| gradient[offset].into());
        self.nest(&nest, &gradient, into)
    }

    fn nest(&self, nest: &Nest, adjoint: &[f64], into: &mut Adjoints) -> Result<(), Fault> {
        let (mut pass, flat) = (self.pass(&nest.tensors, &nest.arrays, into), Formula::row_major(&nest.loops));
        Points::new(nest.variables).each_row(&nest.loops, false, &mut |points| {
            let flat = flat.over(points)?;
            let row: Vec<_> = (0..points.lanes).map(|lane| adjoint[flat.at(lane) as usize]).collect();
            pass.row(&nest.body, points, &row)
        })
    }

    /// Of several updates to one element, each is credited.
    fn scatter(&self, scatter: &Scatter, adjoint: &[f64], into: &mut Adjoints) -> Result<(), Fault> {
        let (updates, mut of_base) = (Updates::new(scatter, self.operands, self.meter)?, adjoint.to_vec());
        let (tensors, arrays) = (&updates.compiler.tensors, &updates.compiler.arrays);
        let mut pass = self.pass(tensors, arrays, into);
        updates.each(&Interpreter { arrays, meter: self.meter }, &mut |points, offsets| {
            let offsets = (0..points.lanes).map(|lane| offsets.at(lane) as usize);
            offsets.clone().filter(|_| scatter.combine.is_none()).for_each(|offset| of_base[offset] = 0.0);
            pass.row(&updates.value, points, &offsets.map(|offset| adjoint[offset]).collect::<Vec<_>>())
        })?;
        add(into, scatter.base.id, &of_base);
        Ok(())
    }

    fn pass<'p>(&'p self, tensors: &'p [TensorId], arrays: &'p [Array], into: &'p mut Adjoints) -> Pass<'p> {
        let wanted = tensors.iter().map(|id| (self.wanted)(*id).then_some(*id)).collect();
        Pass { interpreter: Interpreter { arrays, meter: self.meter }, wanted, into }
    }
}

fn is_sum_of_loads(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Load(..) | Kind::Cast(..) | Kind::Binary(Binary::Add | Binary::Sub, ..))
        && expr.children().all(is_sum_of_loads)
}

fn add(into: &mut Adjoints, id: TensorId, adjoint: &[f64]) {
    let sums = into.entry(id).or_insert_with(|| vec![0.0; adjoint.len()]);
    sums.iter_mut().zip(adjoint).for_each(|(sum, term)| *sum += term);
}

/// Sends rows of adjoints down instructions, computing again the values that the derivatives need.
struct Pass<'a> {
    interpreter: Interpreter<'a>,
    /// For each slot, the tensor if its adjoint is wanted.
    wanted: Vec<Option<TensorId>>,
    into: &'a mut Adjoints,
}

impl Pass<'_> {
    fn row(&mut self, instruction: &Instruction, points: &mut Points, adjoint: &[f64]) -> Result<(), Fault> {
        if !self.reaches(instruction) || adjoint.iter().all(|weight| *weight == 0.0) {
            return self.interpreter.meter.spend(points.lanes / 4);
        }
        self.interpreter.meter.spend(points.lanes)?;
        match &instruction.op {
            Op::Literal(_) | Op::Position(_) | Op::Random(..) => {}
            Op::Load(slot, index) => {
                let (array, Some(id)) = (&self.interpreter.arrays[*slot], self.wanted[*slot]) else { return Ok(()) };
                let offsets = offsets(array.shape(), index, points)?;
                let sums = self.into.entry(id).or_insert_with(|| vec![0.0; array.len()]);
                adjoint.iter().enumerate().for_each(|(lane, weight)| sums[offsets.at(lane) as usize] += weight);
            }
            Op::Cast(_, a) => self.row(a, points, adjoint)?,
            Op::Unary(op, a) => {
                let values = self.values(a, points)?;
                self.row(a, points, &scaled(adjoint, |lane| unary_slope(*op, values[lane])))?;
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub), operands) => {
                self.row(&operands[0], points, adjoint)?;
                self.row(&operands[1], points, &scaled(adjoint, |_| if *op == Binary::Add { 1.0 } else { -1.0 }))?;
            }
            Op::Binary(op, operands) => {
                let (a, b) = (self.values(&operands[0], points)?, self.values(&operands[1], points)?);
                for (side, operand) in operands.iter().enumerate() {
                    if self.reaches(operand) {
                        self.row(operand, points, &scaled(adjoint, |lane| binary_slope(*op, side, a[lane], b[lane])))?;
                    }
                }
            }
            Op::Select(operands) => {
                let cond = self.values(&operands[0], points)?;
                self.row(&operands[1], points, &scaled(adjoint, |lane| cond[lane]))?;
                self.row(&operands[2], points, &scaled(adjoint, |lane| 1.0 - cond[lane]))?;
            }
            Op::Guard(test, sides) => match test.over(points)? {
                Truth::Uniform(holds) => self.row(&sides[usize::from(!holds)], points, adjoint)?,
                truth => {
                    let holds: Vec<_> = (0..points.lanes).map(|lane| truth.at(lane)).collect();
                    for (side, chosen) in sides.iter().zip([true, false].map(|wanted| lanes_where(&holds, wanted))) {
                        if !chosen.is_empty() {
                            let part: Vec<_> = chosen.iter().map(|lane| adjoint[*lane]).collect();
                            self.row(side, &mut points.subset(&chosen), &part)?;
                        }
                    }
                }
            },
            Op::Fold(reduction) => self.fold(reduction, points, adjoint)?,
            Op::Lookup(binding, body) => {
                self.interpreter.bind(binding, points)?;
                self.row(body, points, adjoint)?;
                points.unbind(binding.variable);
            }
        }
        Ok(())
    }

    fn fold(&mut self, reduction: &Reduction, points: &Points, adjoint: &[f64]) -> Result<(), Fault> {
        let shared = [adjoint.iter().sum()];
        let adjoint = if reduction.results(points) == 1 { &shared } else { adjoint };
        let totals = (reduction.op != FoldOp::Sum).then(|| self.interpreter.totals(reduction, points)).transpose()?;
        let interpreter = Interpreter { ..self.interpreter };
        interpreter.each_term(reduction, points, &mut |terms, _| {
            let owners: Vec<_> =
                (0..terms.lanes).map(|lane| terms.variables[reduction.owner].at(lane) as usize).collect();
            let weights: Vec<_> = owners.iter().map(|owner| adjoint[*owner]).collect();
            let weights = match (reduction.op, &totals) {
                (_, None) => weights,
                (FoldOp::Mean, Some(totals)) => scaled(&weights, |lane| 1.0 / totals.counts[owners[lane]] as f64),
                (op, Some(totals)) => {
                    let values = self.values(&reduction.body, terms)?;
                    let total = |lane: usize| totals.row.values.at(owners[lane]).to_f64();
                    scaled(&weights, |lane| match op {
                        FoldOp::Product => total(lane) / values[lane],
                        _ => f64::from(total(lane) == values[lane]),
                    })
                }
            };
            self.row(&reduction.body, terms, &weights)
        })
    }

    fn values(&self, instruction: &Instruction, points: &mut Points) -> Result<Vec<f64>, Fault> {
        let row = self.interpreter.row(instruction, points)?;
        Ok((0..points.lanes).map(|lane| row.values.at(lane).to_f64()).collect())
    }

    /// Whether a change in a wanted tensor moves the instruction's value smoothly.
    fn reaches(&self, instruction: &Instruction) -> bool {
        match &instruction.op {
            Op::Load(slot, _) => self.wanted[*slot].is_some(),
            _ if instruction.dtype == DType::Bool => false,
            Op::Literal(_) | Op::Position(_) | Op::Random(..) | Op::Cast(CastMode::Bits, _) => false,
            Op::Unary(_, a) | Op::Cast(_, a) | Op::Lookup(_, a) => self.reaches(a),
            Op::Binary(_, operands) | Op::Guard(_, operands) => operands.iter().any(|operand| self.reaches(operand)),
            Op::Select(operands) => operands[1..].iter().any(|operand| self.reaches(operand)),
            Op::Fold(reduction) => {
                !matches!(reduction.op, FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. }) && self.reaches(&reduction.body)
            }
        }
    }
}

/// Drops what is not finite, so that one masked element does not spoil the whole gradient.
fn scaled(adjoint: &[f64], slope: impl Fn(usize) -> f64) -> Vec<f64> {
    let weight = |(lane, weight): (usize, &f64)| if *weight == 0.0 { 0.0 } else { weight * slope(lane) };
    adjoint.iter().enumerate().map(weight).map(|weight| if weight.is_finite() { weight } else { 0.0 }).collect()
}

fn unary_slope(op: Unary, a: f64) -> f64 {
    let of = |op| real_unary(op, a);
    match op {
        Unary::Neg => -1.0,
        Unary::Abs => a.signum(),
        Unary::Floor | Unary::Ceil | Unary::Round => 1.0,
        Unary::Sign | Unary::Not | Unary::IsNan => 0.0,
        Unary::Sqrt => 0.5 / a.sqrt(),
        Unary::Exp | Unary::Expm1 => of(Unary::Exp),
        Unary::Log => 1.0 / a,
        Unary::Log1p => 1.0 / (1.0 + a),
        Unary::Sin => of(Unary::Cos),
        Unary::Cos => -of(Unary::Sin),
        Unary::Tan => 1.0 + of(Unary::Tan).powi(2),
        Unary::Asin => 1.0 / (1.0 - a * a).sqrt(),
        Unary::Acos => -1.0 / (1.0 - a * a).sqrt(),
        Unary::Atan => 1.0 / (1.0 + a * a),
        Unary::Sinh => of(Unary::Cosh),
        Unary::Cosh => of(Unary::Sinh),
        Unary::Tanh => of(Unary::Cosh).powi(-2),
        Unary::Asinh => 1.0 / (a * a + 1.0).sqrt(),
        Unary::Acosh => 1.0 / (a * a - 1.0).sqrt(),
        Unary::Atanh => 1.0 / (1.0 - a * a),
        Unary::Erf => FRAC_2_SQRT_PI * libm::exp(-a * a),
        Unary::Sigmoid => of(Unary::Sigmoid) * real_unary(Unary::Sigmoid, -a),
        Unary::Softplus => of(Unary::Sigmoid),
    }
}

/// The derivative by the first or the second operand.
fn binary_slope(op: Binary, side: usize, a: f64, b: f64) -> f64 {
    match (op, side) {
        (Binary::Mul, 0) => b,
        (Binary::Mul, _) => a,
        (Binary::Div, 0) => 1.0 / b,
        (Binary::Div, _) => -a / b / b,
        (Binary::Rem | Binary::Mod, 0) => 1.0,
        (Binary::Pow, 0) => b * if b == 2.0 { a } else { libm::pow(a, b - 1.0) },
        (Binary::Pow, _) => libm::pow(a, b) * libm::log(a),
        (Binary::Min | Binary::Max, _) => f64::from((real_binary(op, a, b) == a) == (side == 0)),
        _ => 0.0,
    }
}
