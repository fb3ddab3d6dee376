use fastrand::Rng;

use super::{Arithmetic, FloatRange, Format, Function};
use crate::{Interval, Lattice};

const INF: f64 = f64::INFINITY;

fn number(rng: &mut Rng, format: Format) -> f64 {
    let size = match rng.u8(..10) {
        0 => [0.0, 1.0, 2.0, 0.5, format.largest, format.smallest_normal(), format.spacing_at(0.0)][rng.usize(..7)],
        1 | 2 => f64::from(rng.u8(..6)),
        3 | 4 => libm::scalbn(rng.f64(), rng.i32(format.least_exponent - 8..2 - format.least_exponent)),
        _ => rng.f64() * 12.0,
    };
    format.round(if rng.bool() { size } else { -size })
}

fn member(rng: &mut Rng, format: Format) -> f64 {
    if rng.u8(..12) == 0 { [INF, -INF, f64::NAN][rng.usize(..3)] } else { number(rng, format) }
}

/// A value, and a range that holds it.
fn sample(rng: &mut Rng, format: Format) -> (f64, FloatRange) {
    let value = member(rng, format);
    let others = rng.u8(..3);
    (value, (0..others).fold(FloatRange::point(value), |range, _| range.join(&FloatRange::point(member(rng, format)))))
}

#[test]
fn keeps_the_lattice_laws() {
    crate::lattice::laws::check(
        |rng| sample(rng, Format::F16).1,
        |rng| member(rng, Format::F16),
        |r, x| r.contains(*x),
    );
}

#[test]
fn operations_hold_rounded_and_unrounded_results() {
    let rng = &mut Rng::with_seed(4);
    for format in [Format::F16, Format::BF16, Format::F32, Format::F64] {
        let arithmetic = Arithmetic::from(format);
        for _ in 0..20_000 {
            let ((x, a), (y, b)) = (sample(rng, format), sample(rng, format));
            let floored = if x % y != 0.0 && (x % y < 0.0) != (y < 0.0) { x % y + y } else { x % y };
            let exact = [
                (a + b, x + y),
                (a - b, x - y),
                (a * b, x * y),
                (a / b, x / y),
                (a.square(), x * x),
                (a.abs(), x.abs()),
                (a.max(b), x.max(y)),
                (a.min(b), if x.is_nan() || y.is_nan() { f64::NAN } else { x.min(y) }),
                (a.rem_trunc(b), x % y),
                (a.rem_floor(b), floored),
                (a.map_monotone(f64::floor), x.floor()),
            ];
            let rounded = exact.map(|(range, value)| (arithmetic.round(range), value));
            for (case, (range, value)) in
                rounded.into_iter().chain([(arithmetic.pow(a, b, false), x.powf(y))]).enumerate()
            {
                let near = format.round(value);
                let holds = range.contains(near) && (range.may_be_infinite() || range.contains(value));
                assert!(holds, "case {case}: {x} in {a}, {y} in {b}: {value} not in {range}");
            }
        }
    }
}

#[test]
fn functions_hold_the_platforms_results() {
    use Function::*;
    type Single = fn(f32) -> f32;
    let functions: [(Function, Single); 20] = [
        (Sqrt, f32::sqrt),
        (Exp, f32::exp),
        (Expm1, f32::exp_m1),
        (Log, f32::ln),
        (Log1p, f32::ln_1p),
        (Sin, f32::sin),
        (Cos, f32::cos),
        (Tan, f32::tan),
        (Asin, f32::asin),
        (Acos, f32::acos),
        (Atan, f32::atan),
        (Sinh, f32::sinh),
        (Cosh, f32::cosh),
        (Tanh, f32::tanh),
        (Asinh, libm::asinhf),
        (Acosh, |x| if x < 1.0 { f32::NAN } else { libm::acoshf(x) }),
        (Atanh, libm::atanhf),
        (Erf, libm::erff),
        (Sigmoid, |x| 0.5 * (0.5 * x).tanh() + 0.5),
        (Softplus, |x| if x.is_nan() { x } else { x.max(0.0) + ((-x.abs()).exp() + 1.0).ln() }),
    ];
    let rng = &mut Rng::with_seed(5);
    for format in [Format::F16, Format::F32] {
        for _ in 0..5_000 {
            let (x, range) = sample(rng, format);
            for (function, single) in functions {
                let (result, value) = (Arithmetic::from(format).apply(function, range), single(x as f32).into());
                assert!(
                    result.contains(format.round(value)),
                    "{function:?} of {x} in {range}: {value} not in {result}"
                );
            }
        }
    }
}

#[test]
fn sums_hold_every_order() {
    let rng = &mut Rng::with_seed(6);
    for round in 0..4_000 {
        let format = [Format::F16, Format::BF16, Format::F32][round % 3];
        let arithmetic = Arithmetic { format, flush_subnormals: round % 5 == 0 };
        let flush = |x: f64| if arithmetic.flush_subnormals && x.abs() < format.smallest_normal() { 0.0 } else { x };
        let (mut terms, mut groups) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..4) {
            let (value, range) = sample(rng, format);
            let count = if rng.u8(..8) == 0 { rng.usize(..600) } else { rng.usize(..4) };
            terms.extend(std::iter::repeat_n(value, count));
            groups.push((range, Interval::new(count as i128 - rng.i128(0..2), count as i128 + rng.i128(0..2))));
        }
        rng.shuffle(&mut terms);
        let sequential = rng.bool();
        while terms.len() > 1 {
            let last = terms.swap_remove(terms.len() - 1);
            let other = if sequential { 0 } else { rng.usize(..terms.len()) };
            terms[other] = flush(format.round(terms[other] + last));
        }
        let (range, total) = (arithmetic.sum_of_groups(groups.clone()), terms.first().copied().unwrap_or(0.0));
        assert!(range.contains(total), "{groups:?}: {total} not in {range}");
    }
}

#[test]
fn a_mask_of_the_lowest_number_does_not_overflow() {
    for format in [Format::F32, Format::F64] {
        let masked = FloatRange::within(1e6) + FloatRange::new(-format.largest, 0.0);
        assert!(Arithmetic::from(format).round(masked).is_finite());
    }
    let half = Arithmetic::from(Format::F16);
    assert!(half.round(FloatRange::within(15.0) - FloatRange::point(65504.0)).is_finite());
    assert!(half.round(FloatRange::within(16.0) - FloatRange::point(65504.0)).minus_infinity);
}

#[test]
fn exact_results_stay_exact() {
    let single = Arithmetic::from(Format::F32);
    assert_eq!(single.round(FloatRange::new(32.0, 1024.0) / FloatRange::point(2.0)), FloatRange::new(16.0, 512.0));
    assert_eq!(single.round(FloatRange::new(0.0, 1.0) * FloatRange::point(-3.0)), FloatRange::new(-3.0, 0.0));
    assert_eq!(single.sum(FloatRange::point(1.0), Interval::new(1, 512)), FloatRange::new(1.0, 512.0));
    assert_eq!(single.sum(FloatRange::new(0.0, 0.3), Interval::new(1, 512)).low(), 0.0);
}

#[test]
fn flushing_loses_a_subnormal_guard() {
    let guard = FloatRange::point(Format::F16.round(1e-6));
    assert!(!Arithmetic::from(Format::F16).round(guard).contains(0.0));
    assert!(Arithmetic { format: Format::F16, flush_subnormals: true }.round(guard).contains(0.0));
}

#[test]
fn wide_integers_round_outward() {
    let integers = Interval::new((1 << 60) + 1, (1 << 63) - 1);
    assert!(integers.leq(&FloatRange::from(integers).integers()));
    assert_eq!(FloatRange::from(Interval::ALL).integers(), Interval::ALL);
}

#[test]
fn the_quick_paths_give_what_the_general_ones_do() {
    let rng = &mut Rng::with_seed(9);
    for format in [Format::F16, Format::F32, Format::F64] {
        for _ in 0..30_000 {
            let arithmetic = Arithmetic { format, flush_subnormals: rng.u8(..8) == 0 };
            let of_ends = if rng.u8(..8) == 0 { Format::F64 } else { format };
            let (a, b) = (sample(rng, of_ends).1, sample(rng, of_ends).1);
            assert_eq!(arithmetic.round(a + b), arithmetic.round_anything(a + b), "{a} + {b}");
            assert_eq!(arithmetic.product(a, b), arithmetic.round_anything(a * b), "{a} * {b}");
            assert_eq!(arithmetic.quotient(a, b), arithmetic.round_anything(a / b), "{a} / {b}");
        }
    }
}
