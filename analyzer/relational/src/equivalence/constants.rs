//! The constant tensors of both models in one table, in which equal ones have one entry.
//!
//! A computed constant is known by its stage, and is not evaluated until its elements are needed. So two models that
//! hold the same weights cost one read of them.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use tensorproof_domains::size::Size;
use tensorproof_interpreter::{Settings, evaluate};
use tensorproof_ir::stage::{Binary, Definition, Expr, Kind, Plan, Tensor, TensorId, Unary};
use tensorproof_ir::{Array, DType};
use tensorproof_limits::Deadline;

use crate::scope::placed;

/// The bytes of computed constants that are kept at once, and the most that one may take.
const KEPT_BYTES: usize = 64 << 20;
const MOST_BYTES: usize = 256 << 20;
/// A computed constant of up to this many elements is looked at as soon as it is defined.
const SMALL: usize = 1 << 16;
/// How many bytes at each end of an array choose its bucket.
const SAMPLED_BYTES: usize = 64;

pub struct Constants {
    plan: Plan,
    /// For each constant, the relative error that computing it may have added.
    slack: Vec<f64>,
    buckets: FxHashMap<u64, Vec<TensorId>>,
    computed: RefCell<FxHashMap<TensorId, Array>>,
    settings: Settings,
}

impl Constants {
    pub fn new(deadline: &Deadline) -> Self {
        let settings = Settings { memory: MOST_BYTES, deadline: deadline.clone(), ..Settings::default() };
        let (plan, buckets, computed) = Default::default();
        Self { plan, slack: Vec::new(), buckets, computed, settings }
    }

    /// The entry of a step with a fixed shape, all of whose operands have entries.
    pub fn add(&mut self, tensor: &Tensor, definition: &Definition, entry: &dyn Fn(TensorId) -> Tensor) -> Tensor {
        let definition = match definition {
            Definition::Lemma { of, .. } => return entry(of.id),
            Definition::Reshape(of) => Definition::Reshape(entry(of.id)),
            Definition::Map(expr) => Definition::Map(with_loads(expr, &mut |of, index| entry(of.id).at(index))),
            other => other.clone(),
        };
        let key = |part: &dyn Fn(&mut <FxBuildHasher as BuildHasher>::Hasher)| {
            let mut hasher = FxBuildHasher.build_hasher();
            (tensor.dtype, &tensor.shape).hash(&mut hasher);
            part(&mut hasher);
            std::hash::Hasher::finish(&hasher)
        };
        let bucket = match &definition {
            Definition::Constant(array) => {
                let (bytes, sampled) = (array.bytes(), SAMPLED_BYTES.min(array.bytes().len()));
                key(&|hasher| (&bytes[..sampled], &bytes[bytes.len() - sampled..]).hash(hasher))
            }
            other => key(&|hasher| (other.expressions(), other.operands()).hash(hasher)),
        };
        let bucket = self.buckets.entry(bucket).or_default();
        let is_same = |known: &&TensorId| {
            let known = &self.plan[**known];
            (known.tensor.dtype, &known.tensor.shape) == (tensor.dtype, &tensor.shape)
                && match (&known.definition, &definition) {
                    (Definition::Constant(a), Definition::Constant(b)) => a == b,
                    (Definition::Reshape(a), Definition::Reshape(b)) => a == b,
                    (Definition::Map(a), Definition::Map(b)) => a == b,
                    _ => false,
                }
        };
        if let Some(known) = bucket.iter().find(is_same) {
            return self.plan[*known].tensor.clone();
        }
        let inherited = definition.operands().iter().map(|operand| self.slack[operand.id.0]).fold(0.0, f64::max);
        self.slack.push(inherited + definition.expressions().into_iter().map(roundings).sum::<f64>());
        let added = self.plan.push(tensor.dtype, tensor.shape.to_vec(), definition, None);
        bucket.push(added.id);
        added
    }

    pub fn slack(&self, id: TensorId) -> f64 {
        self.slack[id.0]
    }

    /// The elements, if they cost little more to have than what they are made of.
    pub fn at_hand(&self, tensor: &Tensor) -> Option<Array> {
        self.is_at_hand(tensor).then(|| self.array(tensor.id))?
    }

    fn is_at_hand(&self, tensor: &Tensor) -> bool {
        let is_small = |tensor: &Tensor| tensor.count().as_usize().is_some_and(|count| count <= SMALL);
        match &self.plan[tensor.id].definition {
            Definition::Constant(_) => true,
            Definition::Reshape(of) => self.is_at_hand(of),
            definition => is_small(tensor) || definition.operands().into_iter().all(is_small),
        }
    }

    fn array(&self, id: TensorId) -> Option<Array> {
        let step = &self.plan[id];
        if let Definition::Constant(array) = &step.definition {
            return Some(array.clone());
        }
        if let Some(array) = self.computed.borrow().get(&id) {
            return Some(array.clone());
        }
        let array = self.run(step.tensor.dtype, &step.tensor.fixed_shape()?, &step.definition)?;
        let mut computed = self.computed.borrow_mut();
        if array.len() > SMALL && computed.values().map(|kept| kept.bytes().len()).sum::<usize>() > KEPT_BYTES {
            computed.clear();
        }
        computed.insert(id, array.clone());
        Some(array)
    }

    /// The elements of an expression over constants, at each point of a shape.
    pub fn evaluate(&self, expr: &Expr, shape: &[usize]) -> Option<Array> {
        self.run(expr.dtype, shape, &Definition::Map(self.inlined(expr)))
    }

    fn run(&self, dtype: DType, shape: &[usize], definition: &Definition) -> Option<Array> {
        let operands = definition.operands().into_iter().map(|operand| Some((operand.id, self.array(operand.id)?)));
        let operands: FxHashMap<_, _> = operands.collect::<Option<_>>()?;
        Some(evaluate(dtype, shape, definition, &|id| operands[&id].clone(), &self.settings).ok()?.array)
    }

    /// With the stage of each large constant in its place, so that a part of it can be had without the whole.
    fn inlined(&self, expr: &Expr) -> Expr {
        with_loads(expr, &mut |tensor, index| match &self.plan[tensor.id].definition {
            Definition::Map(stage) if !self.is_at_hand(tensor) && !binds(stage) => {
                self.inlined(&stage.substitute(&placed(index)))
            }
            _ => tensor.at(index),
        })
    }
}

/// The expression with something else for each load.
pub fn with_loads(expr: &Expr, load: &mut dyn FnMut(&Tensor, &[Size]) -> Expr) -> Expr {
    match expr.kind() {
        Kind::Load(tensor, index) => load(tensor, index),
        _ => expr.rebuild(&mut |child| with_loads(child, load), &mut Size::clone),
    }
}

fn binds(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Fold(_) | Kind::Lookup(..)) || expr.children().any(binds)
}

/// The relative error of rounding once to a type.
pub fn roundoff(dtype: DType) -> f64 {
    dtype.format().map_or(0.0, |format| format.unit_roundoff())
}

/// How far another evaluation of the expression may be, relative to its result, if nothing in it cancels.
fn roundings(expr: &Expr) -> f64 {
    let count = match expr.kind() {
        Kind::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div, ..) | Kind::Unary(Unary::Sqrt, _) => 1.0,
        Kind::Unary(Unary::Neg | Unary::Abs | Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round, _) => 0.0,
        Kind::Unary(..) | Kind::Binary(Binary::Pow, ..) | Kind::Fold(_) => 4.0,
        _ => 0.0,
    };
    count * roundoff(expr.dtype) + expr.children().map(roundings).sum::<f64>()
}

/// Whether the elements change along each axis.
pub fn varying_axes(array: &Array) -> Vec<bool> {
    let varies = |axis: usize| {
        let (dim, stride) = (array.shape()[axis], array.shape()[axis + 1..].iter().product::<usize>());
        let differs = |at: usize| array.get(at) != array.get(at - stride);
        let block = |start: usize| (start + stride..start + stride * dim).any(differs);
        dim > 1 && !array.is_empty() && (0..array.len()).step_by(stride * dim).any(block)
    };
    (0..array.shape().len()).map(varies).collect()
}
