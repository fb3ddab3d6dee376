//! Each relational fact gives its bound, holds in runs, and stays away where its conditions fail.

use fastrand::Rng;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::contract::InputSpec;
use tensorproof_ir::stage::{Definition, Expr, FoldOp, Tensor, Unary};
use tensorproof_ir::{DType, Rule, Scalar};
use tensorproof_limits::Deadline;

use super::{Bench, shape};

type Spelling = fn(&mut Bench, &Tensor, &Tensor) -> Tensor;

fn gelu(bench: &mut Bench, x: &Tensor) -> Tensor {
    let error = bench.apply(x, |x| (x / 2f64.sqrt()).erf() + 1.0);
    let doubled = bench.zip(x, &error, |x, error| x * error);
    bench.apply(&doubled, |x| x * 0.5)
}

fn layer_norm(bench: &mut Bench, x: &Tensor) -> Tensor {
    let mean = bench.reduce(FoldOp::Mean, x, 1);
    let centred = bench.zip(x, &mean, |x, mean| x - mean);
    let squares = bench.apply(&centred, |x| x.pow(2.0));
    let variance = bench.reduce(FoldOp::Mean, &squares, 1);
    bench.zip(&centred, &variance, |x, variance| x / (variance + 1e-5).sqrt())
}

#[test]
fn an_element_over_its_rows_norm_is_bounded_however_it_is_spelled() {
    let spellings: [(FoldOp, f64, Spelling); 4] = [
        (FoldOp::Mean, 4.0, |bench, x, of| bench.zip(x, of, |x, mean| x / (mean + 1e-4).sqrt())),
        (FoldOp::Mean, 4.0, |bench, x, of| bench.zip(x, of, |x, mean| x * (mean + 1e-4).pow(-0.5))),
        (FoldOp::Mean, 4.0, |bench, x, of| {
            let inverse = bench.apply(of, |mean| mean.like(1.0) / (mean + 1e-4).sqrt());
            bench.zip(x, &inverse, |x, inverse| inverse * x)
        }),
        (FoldOp::Sum, 1.0, |bench, x, of| bench.zip(x, of, |x, sum| x / sum.sqrt().max(1e-2))),
    ];
    for (dtype, flush) in [(DType::F32, false), (DType::F32, true), (DType::F16, false), (DType::BF16, false)] {
        for (op, bound, spelling) in spellings {
            let mut bench = Bench::new();
            bench.values.contract.target.flush_subnormals = flush;
            let x = bench.input(dtype, &shape(&[3, 16]), -50.0, 50.0);
            let squares = bench.apply(&x, |x| &x * &x);
            let statistic = bench.reduce(op, &squares, 1);
            let unit = spelling(&mut bench, &x, &statistic);
            assert!(
                bench.range(&unit).is_finite() && bench.range(&unit).magnitude() < 1.1 * bound,
                "{dtype}: {}",
                bench.range(&unit)
            );
            bench.hold_against_runs(&mut Rng::with_seed(1), 60);
        }
    }
}

#[test]
fn squares_that_underflow_weaken_a_norm() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F16, &shape(&[8, 4]), -1.0, 1.0);
    let squares = bench.apply(&x, |x| &x * &x);
    let sum = bench.reduce(FoldOp::Sum, &squares, 1);
    let unit = bench.zip(&x, &sum, |x, sum| x / sum.sqrt().max(1e-5));
    // 1.7e-4 has the square 0, and is then divided by the guard alone.
    assert!(bench.range(&unit).high() >= 17.0);
    bench.hold_against_runs(&mut Rng::with_seed(2), 300);
}

#[test]
fn the_least_epsilon_of_float16_nearly_makes_up_for_squares_that_underflow() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F16, &shape(&[40, 4]), -6e-4, 6e-4);
    let squares = bench.apply(&x, |x| &x * &x);
    let mean = bench.reduce(FoldOp::Mean, &squares, 1);
    let unit = bench.zip(&x, &mean, |x, mean| x / (mean + 2f64.powi(-24)).sqrt());
    assert!(bench.range(&unit).high() < 2.46, "{}", bench.range(&unit));
    bench.hold_against_runs(&mut Rng::with_seed(8), 300);
}

#[test]
fn the_norm_of_another_row_or_tensor_bounds_nothing() {
    let mut bench = Bench::new();
    let [x, y] = [(); 2].map(|()| bench.input(DType::F32, &shape(&[4, 4]), -50.0, 50.0));
    let squares = bench.apply(&x, |x| &x * &x);
    let (sum, greatest) = (bench.reduce(FoldOp::Sum, &squares, 1), bench.reduce(FoldOp::Max, &x, 1));
    let flipped = bench.map(&x.shape, |i| x.at(&[i[1].clone(), i[0].clone()]));
    for other in [y, flipped] {
        let (quotient, shifted) =
            (bench.zip(&other, &sum, |x, sum| x / (sum + 1e-4).sqrt()), bench.zip(&other, &greatest, |x, max| x - max));
        assert!(bench.range(&quotient).high() >= 5000.0 && bench.range(&shifted).high() >= 100.0);
    }
}

#[test]
fn softmax_weights_are_convex_along_their_own_axis_only() {
    for dtype in [DType::F32, DType::F16] {
        let mut bench = Bench::new();
        let (scores, values) =
            (bench.input(dtype, &shape(&[6, 6]), -2e4, 2e4), bench.input(dtype, &shape(&[6, 3]), -1.0, 2.0));
        for (axis, bound) in [(1, 2.0), (0, 12.0)] {
            let weights = bench.softmax(&scores, axis);
            let guarded = bench.apply(&weights, |p| p.unary(Unary::IsNan).select(p.like(0.0), p));
            let mean = bench.matmul(&guarded, &values);
            assert!(bench.range(&mean).is_finite() && (bound..1.02 * bound).contains(&bench.range(&mean).high()));
        }
        bench.hold_against_runs(&mut Rng::with_seed(3), 100);
    }
}

#[test]
fn a_mean_under_a_mask_stays_among_its_values() {
    let mut bench = Bench::new();
    let (x, mask) =
        (bench.input(DType::F32, &shape(&[3, 8]), -10.0, 10.0), bench.input(DType::F32, &shape(&[3, 8]), 0.0, 1.0));
    let (kept, other) = (bench.zip(&x, &mask, |x, mask| x * mask), bench.input(DType::F32, &mask.shape, 0.0, 1.0));
    let total = bench.reduce(FoldOp::Sum, &kept, 1);
    for (weights, is_bounded) in [(mask, true), (other, false)] {
        let count = bench.reduce(FoldOp::Sum, &weights, 1);
        let mean = bench.zip(&total, &count, |total, count| total / count.max(1e-9));
        assert_eq!(bench.range(&mean).magnitude() < 10.001, is_bounded);
    }
    bench.hold_against_runs(&mut Rng::with_seed(5), 200);
}

#[test]
fn attention_stays_finite_at_any_length() {
    let mut bench = Bench::new();
    let length = bench.dim("length", 1, 1 << 56);
    let scores = bench.input(DType::F32, &[length.clone(), length.clone()], -10.0, 10.0);
    let (weights, values) = (bench.softmax(&scores, 1), bench.input(DType::F32, &[length, 4.into()], -1.0, 1.0));
    let mean = bench.matmul(&weights, &values);
    assert!(bench.range(&mean).magnitude() < 1e5);
}

#[test]
fn a_rows_maximum_is_not_below_its_own_minimum() {
    let mut bench = Bench::new();
    let [x, y] = [(); 2].map(|()| bench.input(DType::F32, &shape(&[4, 4]), -5.0, 5.0));
    let greatest = bench.reduce(FoldOp::Max, &x, 1);
    for (of, low) in [(x, 0.0), (y, -10.0)] {
        let least = bench.reduce(FoldOp::Min, &of, 1);
        let spread = bench.zip(&greatest, &least, |greatest, least| greatest - least);
        assert_eq!(bench.range(&spread).low(), low);
    }
    bench.hold_against_runs(&mut Rng::with_seed(6), 50);
}

#[test]
fn the_maximum_of_a_row_that_may_hold_nan_bounds_nothing() {
    for (low, is_bounded) in [(0.0, true), (-1.0, false)] {
        let mut bench = Bench::new();
        let x = bench.input(DType::F32, &shape(&[4, 8]), low, 9.0);
        let roots = bench.apply(&x, |x| x.sqrt());
        let [greatest, least] = [FoldOp::Max, FoldOp::Min].map(|op| bench.reduce(op, &roots, 1));
        let [shifted, spread] = [(&roots, &greatest), (&greatest, &least)].map(|(a, b)| bench.zip(a, b, |a, b| a - b));
        assert_eq!((bench.range(&shifted).high() <= 0.0, bench.range(&spread).low() >= 0.0), (is_bounded, is_bounded));
    }
}

#[test]
fn a_guard_at_zero_does_not_keep_out_a_number_that_may_be_flushed() {
    for (flush, guard, is_finite) in [(false, 0.0, true), (true, 0.0, false), (true, 1e-30, true)] {
        let mut bench = Bench::new();
        bench.values.contract.target.flush_subnormals = flush;
        let x = bench.input(DType::F32, &shape(&[4]), 0.0, 1.0);
        let y = bench.apply(&x, |x| x.greater(guard).select(x.log(), 0.0));
        assert_eq!(bench.range(&y).is_finite(), is_finite);
    }
}

#[test]
fn a_formula_that_is_written_twice_is_one_value() {
    let mut bench = Bench::new();
    let [x, y] = [(); 2].map(|()| bench.input(DType::F32, &shape(&[4]), -5.0, 5.0));
    let [first, second] = [(); 2].map(|()| bench.zip(&x, &y, |x, y| x - y));
    let sum = bench.zip(&x, &y, |x, y| x + y);
    let [square, product] = [second, sum].map(|other| bench.zip(&first, &other, |a, b| a * b));
    assert_eq!((bench.range(&square).low(), bench.range(&product).low()), (0.0, -100.0));
    bench.hold_against_runs(&mut Rng::with_seed(7), 50);
}

#[test]
fn a_causal_mask_leaves_each_row_a_finite_score() {
    for (gap, is_finite) in [(0, true), (1, false)] {
        let mut bench = Bench::new();
        let length = bench.dim("length", 1, 512);
        let scores = bench.input(DType::F32, &[length.clone(), length], -10.0, 10.0);
        let visible = bench.map(&scores.shape, |i| Expr::size(&i[1] + gap).less_equal(Expr::size(&i[0])));
        let masked = bench.zip(&scores, &visible, |score, visible| visible.select(score, f64::NEG_INFINITY));
        let weights = bench.softmax(&masked, 1);
        assert_eq!(bench.range(&weights).is_finite(), is_finite);
    }
}

#[test]
fn a_mask_with_a_promised_one_has_a_positive_count() {
    for (along, least) in [(Some(1), 1.0), (Some(0), 0.0), (None, 0.0)] {
        let mut bench = Bench::new();
        let dims = [bench.dim("batch", 1, 8), bench.dim("length", 1, 512)];
        let spec =
            InputSpec { range: Some((Scalar::Int(0), Scalar::Int(1))), nonzero_along: along, ..InputSpec::default() };
        let mask = bench.specified(DType::I64, &dims, spec);
        let floats = bench.apply(&mask, |mask| mask.cast(DType::F32));
        let count = bench.reduce(FoldOp::Sum, &floats, 1);
        assert_eq!(bench.range(&count).low(), least);
    }
}

#[test]
fn elementwise_chains_are_functions_of_their_source() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F32, &shape(&[40]), -300.0, 300.0);
    let (activated, gate) = (gelu(&mut bench, &x), bench.apply(&x, |x| x.sigmoid()));
    let gated = bench.zip(&x, &gate, |x, gate| x * gate);
    let positive = bench.apply(&x, |x| x.greater(0.0));
    let kept = bench.zip(&x, &positive, |x, positive| positive.select(x, 1.0));
    let logarithm = bench.apply(&kept, |x| x.log());
    let whole = bench.apply(&x, |x| x.floor());
    let fraction = bench.zip(&x, &whole, |x, whole| x - whole);
    assert_eq!(bench.range(&fraction).finite(), Some((0.0, 1.0)));
    assert!(bench.range(&activated).low() > -0.22 && bench.range(&gated).low() > -0.32);
    assert_eq!(bench.safe(&logarithm, Rule::NonFinite), Cond::TRUE);
    bench.hold_against_runs(&mut Rng::with_seed(4), 200);
}

#[test]
fn only_the_node_that_makes_an_infinity_or_a_nan_is_blamed() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F32, &shape(&[4]), 0.0, 1.0);
    let logarithm = bench.apply(&x, |x| x.log());
    let (halved, weighted) = (bench.apply(&logarithm, |x| x * 0.5), bench.zip(&x, &logarithm, |x, log| x * log));
    let later = bench.apply(&weighted, |x| x + 1.0);
    let proved = [logarithm, halved, weighted, later].map(|tensor| bench.safe(&tensor, Rule::NonFinite) == Cond::TRUE);
    assert_eq!(proved, [false, true, false, true]);
}

#[test]
fn a_fault_is_harmless_only_if_every_path_drops_or_absorbs_it() {
    let is_harmless = |mut bench: Bench, fault: &Tensor, rule, output: &Tensor| {
        assert_ne!(bench.safe(fault, rule), Cond::TRUE);
        bench.plan.outputs.push(("output".into(), output.id));
        bench.values.harmless(&bench.plan, fault.id, rule, &bench.facts).is_some()
    };
    for (threshold, expected) in [(8.0, true), (0.0, false)] {
        for rule in [Rule::NonFinite, Rule::IntOverflow] {
            let mut bench = Bench::new();
            let distance = bench.input(DType::I64, &shape(&[4]), 0.0, 511.0);
            let logarithm = bench.apply(&distance, |x| (x.cast(DType::F32) / 8.0).log());
            let whole = bench.apply(&logarithm, |x| x.cast(DType::I64));
            let bucket = bench.zip(&distance, &whole, |x, far| x.less(threshold).select(x, far.min(15.0)));
            assert_eq!(
                is_harmless(bench, if rule == Rule::NonFinite { &logarithm } else { &whole }, rule, &bucket),
                expected
            );
        }
    }
    type Ending = fn(Expr, Expr) -> Expr;
    let endings: [(Ending, bool); 3] = [
        (|x, cube| (x + cube * 0.04).tanh(), true),
        (|x, cube| x / cube, false),
        (|_, cube| (cube * 1e-5).tanh(), false),
    ];
    for (ending, expected) in endings {
        let mut bench = Bench::new();
        let x = bench.input(DType::F16, &shape(&[4]), -6e3, 6e3);
        let cube = bench.apply(&x, |x| x.pow(3.0));
        let output = bench.zip(&x, &cube, ending);
        assert_eq!(is_harmless(bench, &cube, Rule::NonFinite, &output), expected);
    }
}

#[test]
fn balls_tighten_a_transformer_layer_and_hold_in_runs() {
    for (seed, dtype, width) in [(1, DType::F32, 32), (2, DType::F16, 32), (3, DType::F32, 4), (4, DType::F32, 2)] {
        let (rng, mut bench) = (&mut Rng::with_seed(seed), Bench::new());
        let input = bench.input(dtype, &shape(&[5, width]), -9.0, 9.0);
        let x = layer_norm(&mut bench, &input);
        let mut linear = |bench: &mut Bench, x: &Tensor| {
            let [weights, bias] =
                [&[width, width][..], &[width]].map(|dims| bench.constant(dtype, dims, |_| (rng.f64() - 0.5) / 4.0));
            let product = bench.matmul(x, &weights);
            bench.zip(&product, &bias, |x, bias| x + bias)
        };
        let [queries, keys, values] = [(); 3].map(|()| {
            let joined = linear(&mut bench, &x);
            bench.define(dtype, &shape(&[5, 2, width / 2]), Definition::Reshape(joined))
        });
        let at = |row: &Size, head: &Size, last: &Size| [row.clone(), head.clone(), last.clone()];
        let scores = bench.map(&shape(&[5, 2, 5]), |i| {
            i.sum(&queries.shape[2], |d| queries.at(&at(&i[0], &i[1], d)) * keys.at(&at(&i[2], &i[1], d)))
        });
        let cache = bench.input(dtype, &keys.shape, -3.0, 3.0);
        let cached = bench.map(&scores.shape, |i| {
            i.sum(&queries.shape[2], |d| queries.at(&at(&i[0], &i[1], d)) * cache.at(&at(&i[2], &i[1], d)))
        });
        let weights = bench.softmax(&scores, 2);
        let heads =
            bench.map(&values.shape, |i| i.sum(&5.into(), |r| weights.at(&i.with(2, r)) * values.at(&i.with(0, r))));
        let joined = bench.define(dtype, &x.shape, Definition::Reshape(heads));
        let (attended, hidden) = (linear(&mut bench, &joined), linear(&mut bench, &x));
        let activated = gelu(&mut bench, &hidden);
        let fed = linear(&mut bench, &activated);
        let residual = bench.zip(&fed, &x, |a, b| a + b);
        let last = layer_norm(&mut bench, &residual);
        let before = [&scores, &attended, &fed, &cached].map(|tensor| bench.range(tensor).magnitude());
        // What goes into a normalisation has no bearing on what comes after it.
        let mut partly = bench.values.clone();
        partly.tighten(&bench.plan, &bench.facts, Some(vec![last.id]), &Deadline::default());
        assert_eq!(partly.range(fed.id), bench.range(&fed));
        assert!(bench.values.tighten(&bench.plan, &bench.facts, None, &Deadline::default()));
        for (tensor, before) in [&scores, &attended, &fed].into_iter().zip(before).filter(|_| width == 32) {
            assert!(bench.range(tensor).magnitude() < before / 4.0, "{} from {before}", bench.range(tensor));
        }
        assert!(width < 32 || bench.range(&cached).magnitude() < before[3] / 2.0);
        bench.hold_against_runs(rng, 40);
    }
}

#[test]
fn ends_that_cross_leave_a_tensor_any_value_and_not_none() {
    let mut bench = Bench::new();
    let x = bench.input(DType::F32, &shape(&[2]), 1.0, 2.0);
    let at = x.at(&tensorproof_ir::stage::Index::new(1));
    let crossed = bench.define(DType::F32, &x.shape, Definition::Between(&at + 5.0, at.clone()));
    let root = bench.apply(&crossed, |x| x.sqrt());
    assert!(bench.range(&crossed).contains(-1.0) && bench.range(&root).nan);
}
