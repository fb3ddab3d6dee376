//! Holds rounding bounds against runs in `float64`, which has 29 bits more than any format tested.

use fastrand::Rng;
use tensorproof_domains::float::Format;
use tensorproof_interpreter::{Settings, evaluate, floats};
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Tensor, Unary};
use tensorproof_ir::{Array, DType};
use tensorproof_limits::Deadline;

use super::{Bench, sample, shape};
use crate::Rounding;

const FORMATS: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

impl Bench {
    fn rounding(&self) -> Vec<Rounding> {
        self.values.rounding(&self.plan, &self.facts, &Default::default(), &Deadline::default())
    }

    /// The elements of every tensor. The first is the only input.
    fn run(&self, input: &Array) -> Vec<Vec<f64>> {
        let mut arrays: Vec<Array> = Vec::new();
        for step in &self.plan.steps {
            let (dtype, dims) = (step.tensor.dtype, step.tensor.fixed_shape().unwrap());
            arrays.push(match &step.definition {
                Definition::Input(_) => Array::from_fn(dtype, dims, |at| input.get(at)),
                Definition::Constant(array) => array.clone(),
                computed => {
                    evaluate(dtype, &dims, computed, &|id| arrays[id.0].clone(), &Settings::default()).unwrap().array
                }
            });
        }
        arrays.iter().map(floats).collect()
    }
}

/// Adds in a random tree, in a chain from the largest term down, or in a random chain.
fn shuffled_sum(rng: &mut Rng, format: Format, mut terms: Vec<f64>) -> f64 {
    let order = rng.u8(..3);
    rng.shuffle(&mut terms);
    if order == 1 {
        terms.sort_by(f64::total_cmp);
    }
    while terms.len() > 1 {
        let sum = format.round(terms.pop().unwrap() + terms.pop().unwrap());
        terms.insert(if order == 0 { rng.usize(..=terms.len()) } else { terms.len() }, sum);
    }
    terms[0]
}

#[test]
fn dense_layers_keep_their_bounds_in_any_order_of_summation() {
    let (rng, mut nearest) = (&mut Rng::with_seed(1), 0.0f64);
    for round in 0..90 {
        let (dtype, mut bench) = (FORMATS[round % 3], Bench::new());
        let format = dtype.format().unwrap();
        bench.values.contract.target.native_accumulation = true;
        let (low, scale) = ([-1.0, 0.0, 0.9][rng.usize(..3)], [1.0, 1.0, format.smallest_normal()][rng.usize(..3)]);
        let input = bench.input(dtype, &shape(&[1, rng.usize(1..24)]), low * scale, scale);
        let (mut last, mut layers) = (input.clone(), Vec::new());
        for _ in 0..rng.usize(1..4) {
            let (rows, columns) = (last.fixed_shape().unwrap()[1], rng.usize(1..8));
            let (centre, shift) = ([0.0, 0.5][rng.usize(..2)], [0.0, 1.0, 100.0][rng.usize(..3)] * scale);
            let weights = bench.constant(dtype, &[rows, columns], |_| rng.f64() - centre);
            let bias = bench.constant(dtype, &[columns], |_| shift * (rng.f64() - 0.3));
            let product = bench.matmul(&last, &weights);
            let biased = bench.zip(&product, &bias, |sum, bias| sum + bias);
            last = bench.apply(&biased, |x| x.max(0.0));
            layers.push([weights.id.0, bias.id.0, last.id.0]);
        }
        let bounds = bench.rounding();
        for _ in 0..30 {
            let given = sample(rng, dtype, input.fixed_shape().unwrap(), bench.range(&input));
            let (stored, mut computed, mut real) = (bench.run(&given), floats(&given), floats(&given));
            for [weights, bias, result] in layers.iter().copied() {
                let terms = |row: &[f64], column: usize| -> Vec<f64> {
                    let column_of = stored[weights].iter().skip(column).step_by(stored[bias].len());
                    row.iter().zip(column_of).map(|(x, weight)| x * weight).chain([stored[bias][column]]).collect()
                };
                let columns = 0..stored[bias].len();
                let rounded = |column| terms(&computed, column).into_iter().map(|term| format.round(term)).collect();
                computed = columns.clone().map(|column| shuffled_sum(rng, format, rounded(column)).max(0.0)).collect();
                real = columns.map(|column| terms(&real, column).iter().sum::<f64>().max(0.0)).collect();
                let (error, bound) = (distance(&computed, &real), bounds[result].total);
                assert!(error <= bound && bound.is_finite(), "round {round}: {error:e} against {bound:e}");
                nearest = nearest.max(error / bound);
            }
        }
    }
    assert!(nearest > 0.5, "no run came nearer to its bound than {nearest}");
}

fn distance(computed: &[f64], real: &[f64]) -> f64 {
    let apart =
        |(a, b): (&f64, &f64)| if a == b || a.is_nan() && b.is_nan() { 0.0 } else { (a - b).abs().min(f64::MAX) };
    computed.iter().zip(real).map(apart).fold(0.0, f64::max)
}

/// The same seed gives the same stages in any type, with constants that `format` holds.
fn random_stages(seed: u64, dtype: DType, format: Format) -> Bench {
    use Unary::*;
    const UNARY: [Unary; 26] = [
        Neg, Abs, Sign, Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh,
        Tanh, Asinh, Acosh, Atanh, Erf, Sigmoid, Softplus,
    ];
    const BINARY: [Binary; 8] =
        [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Min, Binary::Max, Binary::Pow, Binary::Rem];
    let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::new());
    let (low, high) = [(-1.0, 1.0), (0.0, 0.5), (1.0, 3.0), (100.0, 101.0), (-8.0, 8.0)][rng.usize(..5)];
    let mut tensors = vec![bench.input(dtype, &shape(&[4, 4]), low, high)];
    tensors.push(bench.constant(dtype, &[4, 4], |_| format.round(rng.f64() * 2.0 - 0.5)));
    for _ in 0..6 {
        let (x, y) = (tensors[tensors.len() - 1].clone(), tensors[rng.usize(..tensors.len())].clone());
        let next = match rng.u8(..12) {
            0..3 => bench.apply(&x, |x| x.unary(UNARY[rng.usize(..UNARY.len())])),
            3..6 => bench.zip(&x, &y, |x, y| x.binary(BINARY[rng.usize(..BINARY.len())], y)),
            6 => bench.matmul(&x, &y),
            7 => bench.softmax(&x, 1),
            8 => {
                let op = [FoldOp::Sum, FoldOp::Mean, FoldOp::Max, FoldOp::Product][rng.usize(..4)];
                let reduced = bench.reduce(op, &x, 1);
                bench.zip(&y, &reduced, |y, reduced| y - reduced)
            }
            9 => bench.zip(&x, &y, |x, y| x.less(0.5).select(&x * 0.25, if rng.bool() { y } else { x - 0.25 })),
            10 => bench.apply(&x, |x| x.pow([2.0, 3.0, 0.5, -1.0][rng.usize(..4)])),
            _ => bench.apply(&x, |x| (x.min(20.0).max(-20.0) * 4.0).cast(DType::I32).cast(dtype)),
        };
        tensors.push(next);
    }
    bench
}

#[test]
fn random_stages_keep_their_bounds() {
    let (rng, mut bounded) = (&mut Rng::with_seed(2), 0);
    for seed in 0..240 {
        let dtype = FORMATS[seed as usize % 3];
        let [narrow, wide] =
            [dtype, DType::F64].map(|computed_in| random_stages(seed, computed_in, dtype.format().unwrap()));
        let bounds = narrow.rounding();
        bounded += usize::from(bounds[bounds.len() - 1].total.is_finite());
        for _ in 0..6 {
            let input = sample(rng, dtype, vec![4, 4], narrow.range(&narrow.plan.steps[0].tensor));
            for (id, (computed, real)) in narrow.run(&input).iter().zip(wide.run(&input)).enumerate() {
                let (error, Rounding { total, local, .. }) = (distance(computed, &real), bounds[id]);
                assert!(error <= total, "seed {seed}: {error:e} against {total:e} in {:?}", narrow.plan.steps[id]);
                assert!(local <= total);
            }
        }
    }
    assert!(bounded > 80, "only {bounded} have a bound");
}

#[test]
fn a_flip_costs_the_jump_that_it_makes() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F32, &shape(&[4]), -8.0, 8.0);
    let third = bench.apply(&x, |x| x / 3.0);
    let mut choice = |of: &Tensor, otherwise: fn(Expr) -> Expr| {
        let chosen = bench.apply(of, |x| x.less(0.0).select(&x * 0.25, otherwise(x)));
        bench.rounding()[chosen.id.0].total
    };
    assert!(choice(&third, |x| x) < 2e-6);
    assert!(choice(&third, |x| x + 1.0) >= 1.0);
    assert!(choice(&x, |x| x + 1.0) < 2e-6);
}

#[test]
fn an_inexact_size_leaves_later_tensors_without_a_bound() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F32, &shape(&[1]), 0.0, 8.0);
    let size = bench.apply(&x, |x| (x / 3.0).cast(DType::I64));
    let later = bench.apply(&x, |x| -x);
    assert_eq!(bench.rounding()[later.id.0].total, 0.0);
    bench.plan.observed.push(size.id);
    assert_eq!(bench.rounding()[later.id.0].total, f64::INFINITY);
}
