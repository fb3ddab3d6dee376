//! Builds small plans, and holds what is derived for them against executions.

mod copies;
mod ellipsoids;
mod integers;
mod lemmas;
mod random;
mod rewrites;
mod rounding;
mod weights;

use fastrand::Rng;
use tensorproof_domains::Interval;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Facts, Size, Symbol};
use tensorproof_interpreter::{Settings, evaluate};
use tensorproof_ir::contract::{Contract, InputSpec};
use tensorproof_ir::stage::{Definition, Expr, FoldOp, Index, Plan, PlanNode, Tensor};
use tensorproof_ir::{Array, DType, Rule, Scalar};

use crate::primitive::of_scalar;
use crate::{Check, Content, TableCache, Values};

/// Each step is a node of its own.
struct Bench {
    plan: Plan,
    values: Values,
    facts: Facts,
    checks: Vec<Vec<Check>>,
}

fn shape(dims: &[usize]) -> Vec<Size> {
    dims.iter().map(|dim| (*dim).into()).collect()
}

impl Bench {
    fn new() -> Self {
        Self {
            plan: Plan::default(),
            values: Values::new(&Contract::default(), &TableCache::default()),
            facts: Facts::default(),
            checks: Vec::new(),
        }
    }

    fn dim(&mut self, name: &str, low: i128, high: i128) -> Size {
        self.facts.restrict(&Symbol::named(name), Interval::new(low, high));
        Size::named(name)
    }

    fn define(&mut self, dtype: DType, shape: &[Size], definition: Definition) -> Tensor {
        let (node, inputs) = (self.plan.nodes.len(), definition.operands().iter().map(|operand| operand.id).collect());
        let tensor = self.plan.push(dtype, shape.to_vec(), definition, Some(node));
        let (label, op_type, outputs) = (format!("n{node}"), "Stage".to_owned(), vec![tensor.id]);
        self.plan.nodes.push(PlanNode {
            label,
            op_type,
            span: None,
            top: node,
            holder: None,
            inputs,
            outputs,
            steps: node..node + 1,
        });
        let mut checks = self.values.derive(&self.plan, tensor.id, &self.facts);
        checks.extend(self.values.non_finite(&self.plan, node, &self.facts));
        self.checks.push(checks);
        tensor
    }

    fn input(&mut self, dtype: DType, shape: &[Size], low: f64, high: f64) -> Tensor {
        let end = |end: f64| Array::scalar(dtype, Scalar::Float(end)).get(0);
        self.specified(dtype, shape, InputSpec { range: Some((end(low), end(high))), ..InputSpec::default() })
    }

    fn specified(&mut self, dtype: DType, shape: &[Size], spec: InputSpec) -> Tensor {
        let name = format!("input{}", self.plan.steps.len());
        self.values.contract.inputs.insert(name.clone(), spec.into());
        self.define(dtype, shape, Definition::Input(name))
    }

    fn constant(&mut self, dtype: DType, dims: &[usize], mut element: impl FnMut(usize) -> f64) -> Tensor {
        let array = Array::from_fn(dtype, dims.to_vec(), |at| Scalar::Float(element(at)));
        self.define(dtype, &shape(dims), Definition::Constant(array))
    }

    fn map(&mut self, shape: &[Size], element: impl FnOnce(&Index) -> Expr) -> Tensor {
        let expr = element(&Index::new(shape.len()));
        self.define(expr.dtype, shape, Definition::Map(expr))
    }

    fn apply(&mut self, x: &Tensor, f: impl FnOnce(Expr) -> Expr) -> Tensor {
        self.map(&x.shape, |i| f(x.at(i)))
    }

    /// The second operand is broadcast along its axes of size 1.
    fn zip(&mut self, a: &Tensor, b: &Tensor, f: impl FnOnce(Expr, Expr) -> Expr) -> Tensor {
        self.map(&a.shape, |i| {
            let stretched = |(at, dim): (&Size, &Size)| if *dim == Size::ONE { Size::ZERO } else { at.clone() };
            f(a.at(i), b.at(&i[a.rank() - b.rank()..].iter().zip(&*b.shape).map(stretched).collect::<Vec<_>>()))
        })
    }

    /// Keeps the axis, with size 1.
    fn reduce(&mut self, op: FoldOp, x: &Tensor, axis: usize) -> Tensor {
        let mut shape = x.shape.to_vec();
        let extent = std::mem::replace(&mut shape[axis], Size::ONE);
        self.map(&shape, |i| i.fold(op, &[extent], |r| x.at(&i.with(axis, &r[0]))))
    }

    fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Tensor {
        self.map(&[a.shape[0].clone(), b.shape[1].clone()], |i| {
            i.sum(&a.shape[1], |k| a.at(&i.with(1, k)) * b.at(&i.with(0, k)))
        })
    }

    fn softmax(&mut self, x: &Tensor, axis: usize) -> Tensor {
        let greatest = self.reduce(FoldOp::Max, x, axis);
        let shifted = self.zip(x, &greatest, |x, greatest| x - greatest);
        let powers = self.apply(&shifted, |x| x.exp());
        let sum = self.reduce(FoldOp::Sum, &powers, axis);
        self.zip(&powers, &sum, |power, sum| power / sum)
    }

    fn range(&self, tensor: &Tensor) -> FloatRange {
        self.values.range(tensor.id)
    }

    /// The conditions of the tensor's obligations of that rule, together.
    fn safe(&self, tensor: &Tensor, rule: Rule) -> Cond {
        Cond::all(self.checks[tensor.id.0].iter().filter(|check| check.rule == rule).map(|check| check.safe.clone()))
    }

    /// Runs the plan, whose shapes must be fixed, on inputs of many kinds.
    fn hold_against_runs(&self, rng: &mut Rng, runs: usize) {
        for _ in 0..runs {
            let mut arrays: Vec<Array> = Vec::new();
            let settings = Settings { target: self.values.contract.target.clone(), ..Settings::default() };
            for step in &self.plan.steps {
                let (tensor, dims) = (&step.tensor, step.tensor.fixed_shape().unwrap());
                let fails = |rule| assert_ne!(self.safe(tensor, rule), Cond::TRUE, "{rule} was proved of {step:?}");
                let array = match &step.definition {
                    Definition::Input(_) => sample(rng, tensor.dtype, dims, self.range(tensor)),
                    Definition::Constant(array) => array.clone(),
                    definition => {
                        match evaluate(tensor.dtype, &dims, definition, &|id| arrays[id.0].clone(), &settings) {
                            Ok(done) => {
                                done.overflowed.iter().for_each(|_| fails(Rule::IntOverflow));
                                done.repeated.iter().for_each(|_| fails(Rule::Alias));
                                done.array
                            }
                            Err(fault) => {
                                fails(fault.rule);
                                break;
                            }
                        }
                    }
                };
                let holds = |array: &Array, test: fn(f64) -> bool| array.iter().any(|element| test(element.to_f64()));
                let given = |test| step.definition.operands().iter().any(|operand| holds(&arrays[operand.id.0], test));
                let is_made = holds(&array, f64::is_nan) || holds(&array, f64::is_infinite) && !given(f64::is_infinite);
                if is_made
                    && !given(f64::is_nan)
                    && self.checks[tensor.id.0].iter().any(|check| check.rule == Rule::NonFinite)
                {
                    fails(Rule::NonFinite);
                }
                self.assert_holds(tensor, &array);
                arrays.push(array);
            }
        }
    }

    fn assert_holds(&self, tensor: &Tensor, array: &Array) {
        use tensorproof_domains::Lattice;
        let axes: Vec<_> = (0..).zip(array.shape().iter().copied()).collect();
        let cells = match &self.values.entries[tensor.id.0].content {
            Content::Table(table) => table.spread(&axes),
            _ => vec![self.range(tensor); array.len()],
        };
        let (low, high) = self.values.size_bounds(&self.plan, tensor.id);
        for (at, (element, cell)) in array.iter().zip(cells).enumerate() {
            let is_bounded = match element {
                Scalar::Int(value) => Interval::between(low.as_constant(), high.as_constant()).contains(value),
                Scalar::Float(_) => true,
            };
            let holds = is_bounded && !of_scalar(tensor.dtype, element).meet(&cell).is_bottom();
            let step = &self.plan[tensor.id];
            let operands = || step.definition.operands().iter().map(|operand| self.range(operand)).collect::<Vec<_>>();
            assert!(
                holds,
                "element {at} is {element}, outside {cell} or [{low}, {high}]: {step:?} of {:?}",
                operands()
            );
        }
    }
}

/// Corners, nearly constant data, tiny data, single spikes and plain noise.
fn sample(rng: &mut Rng, dtype: DType, dims: Vec<usize>, range: FloatRange) -> Array {
    let (low, high) = (range.low(), range.high());
    let (kind, level, scale) = (rng.u8(..6), low + (high - low) * rng.f64(), 0.5f64.powi(rng.i32(0..100)));
    Array::from_fn(dtype, dims, |_| {
        let noise = low + (high - low) * rng.f64();
        let value = match kind {
            0 => [low, high][rng.usize(..2)],
            1 => level * (1.0 + 1e-4 * rng.f64()),
            2 => noise * scale,
            3 => noise * scale.powf(0.2) * f64::from(rng.u8(..8) == 0),
            _ => noise,
        };
        Scalar::Float(value.clamp(low, high))
    })
}
