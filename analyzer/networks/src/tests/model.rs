//! Generated networks as plans, and runs of them with every sum in a random order.

use fastrand::Rng;
use tensorproof_domains::float::Format;
use tensorproof_domains::linear::ends::{Ends, UNBOUNDED};
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::contract::Target;
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Index, Kind, Plan, Tensor, TensorId, Unary};
use tensorproof_ir::{Array, DType, Scalar};
use tensorproof_limits::Deadline;

use crate::extract::curve_of;
use crate::{Extracted, Source, extract};

/// Each tensor is a vector. The first is the input.
pub struct Model {
    pub plan: Plan,
    pub dtype: DType,
    pub target: Target,
    /// What is known of some tensors.
    pub ranges: Vec<(TensorId, Ends)>,
}

impl Model {
    pub fn new(dtype: DType, inputs: usize) -> Self {
        let mut plan = Plan::default();
        plan.push(dtype, vec![inputs.into()], Definition::Input("x".into()), None);
        Self { plan, dtype, target: Target::default(), ranges: Vec::new() }
    }

    /// Dense layers with ReLUs and, unless it is `plain`, every other kind of stage that is relaxed.
    pub fn random(rng: &mut Rng, dtype: DType, plain: bool) -> Self {
        let inputs = [1, 2, 3, 14][rng.usize(..4)];
        Self::random_on(rng, dtype, plain, inputs)
    }

    pub fn random_on(rng: &mut Rng, dtype: DType, plain: bool, inputs: usize) -> Self {
        let mut model = Self::new(dtype, inputs);
        model.target.native_accumulation = rng.bool();
        let tiny = model.format().smallest_normal().sqrt() / 8.0;
        let scale = [tiny, 0.5, 1.0, 1.0, 4.0][rng.usize(..5)];
        for _ in 0..rng.usize(1..4) {
            let (before, width) = (model.last(), rng.usize(2..12));
            let (centre, shift) = ([0.0, 0.5, 0.5][rng.usize(..3)], [0.0, 1.0, 1.0, 30.0][rng.usize(..4)]);
            let weights: Vec<_> = (0..width * length(&before)).map(|_| (rng.f64() - centre) * scale).collect();
            let bias: Vec<_> = (0..width).map(|_| (rng.f64() - 0.5) * shift * scale).collect();
            let sums = model.dense(&weights, &bias);
            model.apply(|x| x.max(0.0));
            for _ in 0..if plain { 0 } else { rng.usize(..3) } {
                match rng.u8(..8) {
                    0 => model.softmax(),
                    1 => model.subtract_twin(rng),
                    _ => model.random_stage(rng, &sums),
                }
            }
        }
        let weights: Vec<_> = (0..3 * length(&model.last())).map(|_| rng.f64() - 0.5).collect();
        model.dense(&weights, &[0.0, 0.25, -0.125]);
        if !plain && rng.bool() {
            model.softmax();
        }
        model
    }

    /// Computes one layer twice, and subtracts the copies.
    pub fn subtract_twin(&mut self, rng: &mut Rng) {
        let (x, is_curved) = (self.last(), rng.bool());
        let weights: Vec<_> = (0..length(&x).pow(2)).map(|_| rng.f64() - 0.5).collect();
        let [a, b] = [(); 2].map(|()| {
            self.map(length(&x), |i| x.at(i));
            self.dense(&weights, &vec![0.125; length(&x)]);
            self.apply(|x| if is_curved { x.tanh() * &x } else { x.max(0.0) })
        });
        self.map(length(&x), |i| a.at(i) - b.at(i));
    }

    fn random_stage(&mut self, rng: &mut Rng, earlier: &Tensor) {
        use Unary::*;
        let (x, width) = (self.last(), length(earlier));
        let mut constant = |low: f64| self.constant(&(0..width).map(|_| low + rng.f64()).collect::<Vec<_>>());
        let (mean, gain) = (constant(-0.5), constant(0.25));
        let curves =
            [Abs, Exp, Expm1, Sin, Cos, Atan, Sinh, Cosh, Tanh, Erf, Sigmoid, Softplus, Sign, Floor, Ceil, Round];
        let curve = curves[rng.usize(..curves.len())];
        let (fold, kind) = ([FoldOp::Max, FoldOp::Min, FoldOp::Mean, FoldOp::Sum][rng.usize(..4)], rng.u8(..13));
        self.map(width, |i| {
            let (value, other) = (x.at(i), earlier.at(i));
            match kind {
                0 => value + other,
                1 => value * other,
                2 => other.less(0.0).select(&other * 0.125, &other),
                3 => other.less(0.0).select((other.min(0.0).exp() - 1.0) * 1.5, &other),
                4 => other.max(-0.25).min(0.5) - value.min(other),
                5 => (value - mean.at(i)) * (gain.at(i) / (gain.at(i) + 0.25).sqrt()) + mean.at(i),
                6 => value / (other.pow(2.0) + 0.5),
                7 => (value.abs() + 0.25).unary([Sqrt, Log, Log1p][rng.usize(..3)]) - other.pow(3.0),
                8 | 9 => i.fold_where(fold, &[5.into()], true, |r| {
                    let at = &i[0] + &r[0] - 1;
                    (at.indexes(width), earlier.at(&[at]) * gain.at(&[r[0].minimum(1)]))
                }),
                _ => (other - value * 0.5).unary(curve),
            }
        });
    }

    /// The weights have one row for each output.
    pub fn dense(&mut self, weights: &[f64], bias: &[f64]) -> Tensor {
        let (x, width) = (self.last(), bias.len());
        let (weights, bias) = (self.constant(weights), self.constant(bias));
        let sums = self.map(width, |i| {
            i.sum(&x.shape[0], |k| x.at(std::slice::from_ref(k)) * weights.at(&[&i[0] * &x.shape[0] + k]))
        });
        self.map(width, |i| sums.at(i) + bias.at(i))
    }

    pub fn softmax(&mut self) {
        let (x, first) = (self.last(), [Size::ZERO]);
        let greatest = self.map(1, |i| i.fold(FoldOp::Max, &x.shape, |r| x.at(r)));
        let shifted = self.map(length(&x), |i| x.at(i) - greatest.at(&first));
        let powers = self.apply(|x| x.exp());
        let sum = self.map(1, |i| i.fold(FoldOp::Sum, &x.shape, |r| powers.at(r)));
        self.ranges.extend([(shifted.id, (f64::NEG_INFINITY, 0.0)), (sum.id, (0.9, f64::INFINITY))]);
        self.map(length(&x), |i| powers.at(i) / sum.at(&first));
    }

    pub fn apply(&mut self, f: impl FnOnce(Expr) -> Expr) -> Tensor {
        let x = self.last();
        self.map(length(&x), |i| f(x.at(i)))
    }

    fn map(&mut self, width: usize, element: impl FnOnce(&Index) -> Expr) -> Tensor {
        self.plan.push(self.dtype, vec![width.into()], Definition::Map(element(&Index::new(1))), None)
    }

    fn constant(&mut self, values: &[f64]) -> Tensor {
        let array = Array::from_fn(self.dtype, vec![values.len()], |at| Scalar::Float(values[at]));
        self.plan.push(self.dtype, vec![values.len().into()], Definition::Constant(array), None)
    }

    pub fn last(&self) -> Tensor {
        self.plan.steps[self.plan.steps.len() - 1].tensor.clone()
    }

    pub fn format(&self) -> Format {
        self.dtype.format().unwrap()
    }

    /// A box whose ends the type holds, from one point wide upward.
    pub fn region(&self, rng: &mut Rng) -> Vec<Ends> {
        let (width, format) = ([0.0, 1e-6, 0.1, 2.0][rng.usize(..4)], self.format());
        // Only three inputs range far, so that random points come near the extremes.
        let lows = (0..length(&self.plan.steps[0].tensor)).map(|input| (input < 3, rng.f64() - 0.7));
        lows.map(|(is_far, low)| (format.round(low), format.round(low + if is_far { width } else { width / 64.0 })))
            .collect()
    }

    pub fn extract(&self, wanted: &[TensorId]) -> Extracted {
        let Self { plan, target, .. } = self;
        let source = Source {
            plan,
            inputs: &[TensorId(0)],
            dims: &|_| None,
            ranges: &|id| self.ranges.iter().find(|known| known.0 == id).map_or(UNBOUNDED, |known| known.1),
            drift: &|_| 0.0,
            target,
            with_reals: true,
            most_terms: usize::MAX,
        };
        extract(&source, wanted, &Deadline::default()).unwrap()
    }

    /// Every tensor, at the nearest input of the type. Without `rng`, nothing is rounded to the type: `float64` has
    /// 29 bits more than any type tested.
    pub fn run(&self, point: &[f64], rng: Option<&mut Rng>) -> Vec<Vec<f64>> {
        let mut run = Run { model: self, rng, tensors: Vec::new(), loops: [0; 4] };
        for step in &self.plan.steps {
            let elements = match &step.definition {
                Definition::Constant(array) => array.iter().map(Scalar::to_f64).collect(),
                Definition::Map(expr) => (0..length(&step.tensor)).map(|at| run.at(0, at).value(expr)).collect(),
                _ => point.iter().map(|value| self.format().round(*value)).collect(),
            };
            run.tensors.push(elements);
        }
        run.tensors
    }
}

fn length(tensor: &Tensor) -> usize {
    tensor.shape[0].as_usize().unwrap()
}

struct Run<'a> {
    model: &'a Model,
    rng: Option<&'a mut Rng>,
    tensors: Vec<Vec<f64>>,
    loops: [usize; 4],
}

impl Run<'_> {
    fn at(&mut self, variable: usize, value: usize) -> &mut Self {
        self.loops[variable] = value;
        self
    }

    fn symbol(&self, symbol: &Symbol) -> Option<i128> {
        let Symbol::Loop(number) = symbol else { return None };
        Some(self.loops[*number as usize] as i128)
    }

    fn round(&self, format: Format, value: f64) -> f64 {
        if self.rng.is_some() { format.round(value) } else { value }
    }

    fn value(&mut self, expr: &Expr) -> f64 {
        let exact = match expr.kind() {
            Kind::Literal(value) => value.0.to_f64(),
            Kind::Load(tensor, index) => {
                self.tensors[tensor.id.0][index[0].evaluate(&|symbol| self.symbol(symbol)).unwrap() as usize]
            }
            Kind::Unary(Unary::Abs, a) => self.value(a).abs(),
            Kind::Unary(op, a) => curve_of(*op).unwrap().at(self.value(a)),
            Kind::Select(cond, a, b) => {
                let chosen = if self.value(cond) == 1.0 { a } else { b };
                self.value(chosen)
            }
            Kind::Binary(Binary::Add, a, b) if self.starts_from_bias(a) => {
                let Kind::Load(sums, _) = a.kind() else { unreachable!() };
                let (bias, model) = (self.value(b), self.model);
                self.fold(model.plan[sums.id].definition.expressions()[0], vec![bias])
            }
            Kind::Binary(op, a, b) => match (op, self.value(a), self.value(b)) {
                (Binary::Add, a, b) => a + b,
                (Binary::Sub, a, b) => a - b,
                (Binary::Mul, a, b) => a * b,
                (Binary::Div, a, b) => a / b,
                (Binary::Pow, a, b) => a.powf(b),
                (Binary::Max, a, b) => a.max(b),
                (Binary::Min, a, b) => a.min(b),
                (_, a, b) => f64::from(a < b),
            },
            _ => self.fold(expr, Vec::new()),
        };
        self.round(self.model.format(), exact)
    }

    /// Whether this run fuses a product of matrices with what is added to it.
    fn starts_from_bias(&mut self, addend: &Expr) -> bool {
        let Kind::Load(sums, _) = addend.kind() else { return false };
        let is_product = |expr: &&Expr| matches!(expr.kind(), Kind::Fold(fold) if fold.op == FoldOp::Sum && fold.guard == true.into());
        self.model.plan[sums.id].definition.expressions().iter().any(is_product)
            && self.rng.as_mut().is_some_and(|rng| rng.bool())
    }

    /// Adds in a random tree, in a chain from the largest term down, or in a random chain.
    fn fold(&mut self, expr: &Expr, mut terms: Vec<f64>) -> f64 {
        let Kind::Fold(fold) = expr.kind() else { unreachable!() };
        let carried = if self.model.target.native_accumulation { self.model.format() } else { Format::F32 };
        for at in 0..fold.loops[0].1.as_usize().unwrap() {
            self.at(1, at);
            if fold.guard.evaluate(&|symbol| self.symbol(symbol)).unwrap() {
                terms.push(match (fold.op, fold.body.kind()) {
                    (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) => {
                        let product = self.value(a) * self.value(b);
                        self.round(carried, product)
                    }
                    _ => self.value(&fold.body),
                });
            }
        }
        let (count, order) = (terms.len() as f64, self.rng.as_mut().map_or(2, |rng| rng.u8(..3)));
        self.rng.iter_mut().for_each(|rng| rng.shuffle(&mut terms));
        if order == 1 {
            terms.sort_by(f64::total_cmp);
        }
        while terms.len() > 1 {
            let combined = match (fold.op, terms.pop().unwrap(), terms.pop().unwrap()) {
                (FoldOp::Max, a, b) => a.max(b),
                (FoldOp::Min, a, b) => a.min(b),
                (_, a, b) => self.round(carried, a + b),
            };
            let place = self.rng.as_mut().filter(|_| order == 0).map_or(terms.len(), |rng| rng.usize(..=terms.len()));
            terms.insert(place, combined);
        }
        if fold.op == FoldOp::Mean { terms[0] * self.round(carried, count.recip()) } else { terms[0] }
    }
}
