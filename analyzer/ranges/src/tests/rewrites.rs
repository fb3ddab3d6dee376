//! The other forms of the stages, computed here as the runtime does, stay inside the ranges.

use tensorproof_ir::stage::CastMode;
use tensorproof_limits::Deadline;

use super::*;

impl Bench {
    fn assert_holds_floats(&self, tensor: &Tensor, values: &[f32]) {
        self.assert_holds(tensor, &Array::floats(values).reshaped(tensor.fixed_shape().unwrap()).unwrap());
    }

    fn floats(&mut self, dims: &[usize], values: &[f32]) -> Tensor {
        self.constant(DType::F32, dims, |at| values[at].into())
    }
}

fn with_running_mean(row: &[f32], epsilon: f32) -> Vec<f32> {
    let (mut mean, mut squares) = (0f32, 0f32);
    for (count, x) in (1u16..).zip(row) {
        let delta = x - mean;
        mean += delta / f32::from(count);
        squares += delta * (x - mean);
    }
    row.iter().map(|x| (x - mean) / (squares / row.len() as f32 + epsilon).sqrt()).collect()
}

/// A row a few floats wide: noise, a first element apart, or a ramp that makes each step of the mean round up.
fn nearly_constant(rng: &mut Rng, count: usize, most: f32) -> Vec<f32> {
    let (bits, kind, width) = ((most * (0.3 + 0.6 * rng.f32())).to_bits(), rng.u8(..4), 1 << rng.u32(..5));
    let steps = |at: u32| match kind {
        0 => u32::from(at > 0),
        1 => at + at / 2 + 1,
        2 => u32::from(at % width == 1),
        _ => rng.u32(..=width),
    };
    (0..count as u32).map(steps).map(|steps| f32::from_bits(bits + steps)).collect()
}

#[test]
fn a_running_mean_stays_inside_tables_and_balls() {
    let (rng, mut widest) = (&mut Rng::with_seed(1), 0f32);
    for _ in 0..60 {
        let (count, epsilon) = (*rng.choice(&[2, 3, 5, 16, 150]).unwrap(), *rng.choice(&[1e-12, 1e-5]).unwrap());
        let (mut bench, most) = (Bench::new(), 10f32.powi(rng.i32(-2..5)));
        let x = bench.input(DType::F32, &shape(&[1, count]), 0.0, most.into());
        let (ramp, weights): (Vec<f32>, Vec<f32>) =
            (0..count).map(|at| (at as f32 - 0.67 * count as f32, rng.f32())).unzip();
        // The identity gives each channel a range of its own.
        let identity = bench
            .constant(DType::F32, &[count, count], |at| f64::from(at % (count + 1) == 0) * (1.0 + at as f64 / 1e7));
        let x = bench.matmul(&x, &identity);
        let mean = bench.reduce(FoldOp::Mean, &x, 1);
        let centred = bench.zip(&x, &mean, |x, mean| x - mean);
        let squares = bench.apply(&centred, |x| &x * &x);
        let variance = bench.reduce(FoldOp::Mean, &squares, 1);
        let deviation = bench.apply(&variance, |variance| (variance + f64::from(epsilon)).sqrt());
        let unit = bench.zip(&centred, &deviation, |centred, deviation| centred / deviation);
        let sums = [&ramp, &weights].map(|column| {
            let column = bench.floats(&[count, 1], column);
            bench.matmul(&unit, &column)
        });
        bench.values.tighten(&bench.plan, &bench.facts, None, &Deadline::default());
        for _ in 0..100 {
            let row = with_running_mean(&nearly_constant(rng, count, most), epsilon);
            bench.assert_holds_floats(&unit, &row);
            for (sum, column) in sums.iter().zip([&ramp, &weights]) {
                bench.assert_holds_floats(sum, &[row.iter().zip(column).map(|(x, w)| x * w).sum()]);
            }
            widest = widest.max(row.iter().map(|x| x * x).sum::<f32>() / count as f32);
        }
    }
    assert!(widest > 100.0, "no row left the ball of the stages as written");
}

#[test]
fn scales_and_shifts_may_be_folded_or_applied_last() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..1500 {
        let reach = *rng.choice(&[1, 1, 25]).unwrap();
        let mut number = || (rng.f32() - 0.3) * 10f32.powi(rng.i32(-reach..=reach));
        let ([x, w0, w1, before], [gain, mean, second]) = ([(); 4].map(|()| number()), [(); 3].map(|()| number()));
        let mut bench = Bench::new();
        let input = bench.input(DType::F32, &shape(&[1, 2]), x.into(), x.into());
        let weights = bench.floats(&[2, 1], &[w0, w1]);
        let [of_before, of_gain, of_mean, of_second] =
            [before, gain, mean, second].map(|value| bench.floats(&[], &[value]));

        let product = bench.matmul(&input, &weights);
        let centred = bench.zip(&product, &of_mean, |x, mean| x - mean);
        let scaled = bench.zip(&centred, &of_gain, |x, gain| x * gain);
        let folded = bench.zip(&scaled, &of_second, |x, second| x * second);
        let fold = |constant: f32| constant * gain * second;
        if bench.range(&scaled).is_finite() {
            bench.assert_holds_floats(&folded, &[x * fold(w0) + x * fold(w1) + fold(-mean)]);
        }

        let small = bench.zip(&input, &of_before, |x, before| x * before);
        let product = bench.matmul(&small, &weights);
        let last = bench.zip(&product, &of_gain, |x, gain| x / gain);
        if bench.range(&product).is_finite() {
            bench.assert_holds_floats(&product, &[before * (x * w0 + x * w1)]);
            bench.assert_holds_floats(&last, &[before * (1.0 / gain) * (x * w0 + x * w1)]);
        }
    }
}

#[test]
fn bytes_under_a_factor_for_each_row_give_the_exact_ends() {
    let rng = &mut Rng::with_seed(4);
    for (dtype, least) in [(DType::I8, -128), (DType::U8, 0)] {
        let mut bench = Bench::new();
        let [stored, zeros] =
            [35, 5].map(|count| (0..count).map(|_| f64::from(rng.i32(least..least + 256))).collect::<Vec<_>>());
        let (x, sizes) =
            (bench.input(DType::I32, &shape(&[1, 7]), 0.0, 1.0), bench.constant(DType::I32, &[7], |at| at as f64));
        let x = bench.zip(&x, &sizes, |x, size| x * size);
        let (codes, zero) =
            (bench.constant(dtype, &[7, 5], |at| stored[at]), bench.constant(dtype, &[5], |at| zeros[at]));
        let weights = bench.zip(&codes, &zero, |code, zero| code.cast(DType::I32) - zero.cast(DType::I32));
        let y = bench.matmul(&x, &weights);
        let end = |column: usize, side: fn(f64, f64) -> f64| {
            (0..7).map(|row| side(row as f64 * (stored[5 * row + column] - zeros[column]), 0.0)).sum::<f64>()
        };
        let [low, high] = [f64::min, f64::max].map(|side| (0..5).map(|column| end(column, side)).fold(0.0, side));
        assert_eq!(bench.range(&y), FloatRange::new(low, high));
    }
}

#[test]
fn a_product_that_is_scaled_back_keeps_its_small_channels() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..20 {
        let mut bench = Bench::new();
        let raw = bench.input(DType::F32, &shape(&[2, 4]), -1.0, 1.0);
        let sizes = bench.floats(&[4], &[1000.0, 1.0, 1.0, 1.0]);
        let x = bench.zip(&raw, &sizes, |x, size| x * size);
        let scale = bench.input(DType::F32, &[], 1e-3, 8.0);
        let zero = bench.input(DType::U8, &[], 0.0, 255.0);
        let codes = bench.apply(&x, |x| {
            ((x / scale.at(&[])).round() + zero.at(&[]).cast(DType::F32)).convert(DType::U8, CastMode::Saturate)
        });
        let centred = bench.apply(&codes, |code| code.cast(DType::I32) - zero.at(&[]).cast(DType::I32));
        let stored = bench.constant(DType::I8, &[4, 3], |at| if at < 3 { 0.0 } else { rng.i8(..).into() });
        let weights = bench.apply(&stored, |weight| weight.cast(DType::I32));
        let sums = bench.matmul(&centred, &weights);
        let steps = bench.floats(&[3], &[0.01, -0.01, 0.005]);
        let scales = bench.zip(&steps, &scale, |step, scale| scale * step);
        let y = bench.zip(&sums, &scales, |sum, scale| sum.cast(DType::F32) * scale);
        // Three channels of 1 and half a step of 8, by weights of up to 1.28.
        assert!(bench.range(&y).magnitude() < 20.0, "{}", bench.range(&y));
        bench.hold_against_runs(rng, 50);
    }
}

#[test]
fn other_domains_hear_of_a_drift_unless_it_is_a_few_roundings_of_the_result() {
    let drift = |mean: f32| {
        let mut bench = Bench::new();
        let x = bench.input(DType::F32, &shape(&[1, 1]), 1000.0, 1001.0);
        let [weight, mean, gain] =
            [(&[1, 1][..], 1.0), (&[], mean), (&[], 0.3)].map(|(dims, value)| bench.floats(dims, &[value]));
        let product = bench.matmul(&x, &weight);
        let centred = bench.zip(&product, &mean, |x, mean| x - mean);
        let scaled = bench.zip(&centred, &gain, |x, gain| x * gain);
        bench.values.drift(&bench.plan, scaled.id, &bench.facts)
    };
    // Where the mean cancels the product, the folded form errs by far more than a rounding of the small result.
    let errors =
        (0..1000u16).map(|step| 1000.0 + f32::from(step) / 1000.0).map(|x| x * 0.3 - 1000.0 * 0.3 - (x - 1000.0) * 0.3);
    let largest = errors.map(f32::abs).fold(0.0, f32::max);
    assert!(largest > 1e-5 && drift(1000.0) >= largest.into(), "{largest}");
    assert!(drift(0.5) < 1e-30);
}
