use fastrand::Rng;

use super::bound::Linear;
use super::curve::{Curve, Step};
use super::form::{Form, Tally};
use crate::float::{Format, Function};

#[test]
fn curves_lie_between_their_lines() {
    use Function::*;
    let functions = [Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Atan, Sinh, Cosh, Tanh, Erf, Sigmoid, Softplus];
    let rng = &mut Rng::with_seed(3);
    let steps = [Step::Sign, Step::Floor, Step::Ceil, Step::Round].map(Curve::Step);
    for curve in functions.map(Curve::Function).into_iter().chain([-2, -1, 2, 3, 4].map(Curve::Power)).chain(steps) {
        for _ in 0..1000 {
            let mut number = || [0.0, 1e-9, 0.1, 1.0, 5.0, 100.0][rng.usize(..6)] * (2.0 * rng.f64() - 1.0);
            let low = number();
            let ends = (low, low + number().abs());
            let Some(image) = curve.image(ends) else { continue };
            let ([below, above], slopes) = (curve.lines(ends, image), curve.slopes(ends));
            let turned = curve.fans(ends, 8.0 * f64::EPSILON).map(|fan| fan.at(2.0 * rng.f64() - 1.0));
            let points = (0..=16).map(|step| (low + (ends.1 - low) * f64::from(step) / 16.0).min(ends.1));
            for x in points {
                let (y, [least, most]) = (curve.at(x), [below, above].map(|line| line.slope * x + line.offset));
                assert!(least.max(image.0) <= y && y <= most.min(image.1), "{curve:?} at {x} in {ends:?}");
                assert!(turned[0].at(x) <= y && y <= turned[1].at(x), "{curve:?} at {x} in {ends:?}");
                let rise = y - curve.at(low);
                let doubt = 1e-13 * (y.abs() + curve.at(low).abs());
                let is_steeper = rise < slopes.0 * (x - low) - doubt || rise > slopes.1 * (x - low) + doubt;
                assert!(!is_steeper, "{curve:?} at {x} in {ends:?}");
            }
        }
    }
}

/// A form over the values, and what `float16` makes of it.
fn computed(rng: &mut Rng, values: &[f64], depth: usize) -> (Form, f64) {
    let (format, arithmetic) = (Format::F16, Format::F16.into());
    let (number, variable) = (format.round(4.0 * rng.f64() - 2.0), rng.usize(..values.len()));
    match if depth == 0 { rng.u8(..2) } else { rng.u8(2..5) } {
        0 => (Form::variable(variable), values[variable]),
        1 => (Form::constant(number, 0.0), number),
        2 => {
            let (form, value) = computed(rng, values, depth - 1);
            (form.times(number, 0.0, arithmetic), format.round(value * number))
        }
        3 => {
            let [(a, x), (b, y)] = [(); 2].map(|()| computed(rng, values, depth - 1));
            (a.plus(b.negated()).rounded(arithmetic), format.round(x - y))
        }
        _ => {
            let (forms, parts): (_, Vec<_>) = (0..4).map(|_| computed(rng, values, depth - 1)).unzip();
            (Form::sum(forms, arithmetic), parts.iter().fold(0.0, |sum, part| format.round(sum + part)))
        }
    }
}

#[test]
fn forms_account_for_rounding() {
    let (rng, mut nearest) = (&mut Rng::with_seed(1), 0.0f64);
    for _ in 0..5000 {
        let scale = [1e-6, 1.0, 1.0][rng.usize(..3)];
        let (values, depth) = ([(); 3].map(|()| Format::F16.round(scale * (rng.f64() - 0.3))), rng.usize(1..4));
        let (form, value) = computed(rng, &values, depth);
        let (mut exact, mut tally) = (form.bias, Tally::default());
        for term in form.terms.iter().map(|(variable, weight)| weight * values[*variable]) {
            exact += term;
            tally.count += f64::from(term != 0.0);
            *(if term > 0.0 { &mut tally.positive } else { &mut tally.negative }) += term.abs();
        }
        let error = form.whole_rounding().unwrap().error(tally, exact.abs());
        assert!((value - exact).abs() <= error, "{value} is further than {error} from {exact}");
        nearest = nearest.max((value - exact).abs() / error);
    }
    assert!(nearest > 0.9, "{nearest}");
}

#[test]
fn clipping_keeps_every_point_that_the_bound_allows() {
    let (rng, mut shrunk) = (&mut Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let bound = Linear::new([(); 3].map(|()| rng.f64() - 0.5).into_iter(), rng.f64() - 0.5);
        let (point, mut region) = ([(); 3].map(|()| rng.f64()), [(0.0, 1.0); 3]);
        let value = bound.constant + bound.slopes.iter().zip(point).map(|(slope, x)| slope * x).sum::<f64>();
        assert!(bound.least(&region) <= value);
        let is_kept = bound.clip(&mut region) && region.iter().zip(point).all(|(ends, x)| ends.0 <= x && x <= ends.1);
        assert!(is_kept || value > 0.0, "{point:?} is outside {region:?}");
        shrunk += usize::from(region != [(0.0, 1.0); 3]);
    }
    assert!(shrunk > 200, "{shrunk}");
}
