//! Containment: a random chain of operations on a row stays inside the same chain on its form.

use fastrand::Rng;

use super::*;
use crate::matrix::dot;

fn vector(rng: &mut Rng, length: usize) -> Vec<f64> {
    (0..length).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

/// A form, and a row in it.
fn random(rng: &mut Rng, channels: usize, depth: usize) -> (Form, Vec<f64>) {
    let axes = vec![(0, channels)];
    if depth == 0 {
        let row = vector(rng, channels);
        return (Form::ball(axes, norm(&row)), row);
    }
    let (form, row) = random(rng, channels, depth - 1);
    match rng.u8(..5) {
        0 => (form.abs(), row.iter().map(|x| x.abs()).collect()),
        1 => {
            let (other, more) = random(rng, channels, depth - 1);
            (form.plus(other), row.iter().zip(more).map(|(a, b)| a + b).collect())
        }
        2 => {
            let (factors, width) = (vector(rng, channels), [0.0, 1e-3, 0.5][rng.usize(..3)]);
            let ranges: Vec<_> = factors.iter().map(|low| FloatRange::new(*low, low + width)).collect();
            let row = row.iter().zip(factors).map(|(x, low)| x * (low + width * f64::from(rng.bool()))).collect();
            (form.times(&Form::of_ranges(axes, &ranges).unwrap()), row)
        }
        3 => {
            let picks: Vec<_> = (0..channels).map(|_| rng.usize(..channels)).collect();
            (form.picked(axes, &picks), picks.iter().map(|at| row[*at]).collect())
        }
        _ => {
            let weights = Matrix::from_fn(channels, channels, |_, _| rng.f64() - 0.5);
            let product = Matrix::product(Matrix::from_fn(1, channels, |_, at| row[at]).view(), weights.view());
            (form.transformed(axes, &weights, 0.0).0, product.cells().to_vec())
        }
    }
}

#[test]
fn rows_stay_in_their_forms() {
    let (rng, mut nearest) = (&mut Rng::with_seed(1), 0.0f64);
    for _ in 0..2000 {
        let (channels, depth) = (rng.usize(1..5), rng.usize(..4));
        let [(form, row), (other, other_row)] = [(); 2].map(|()| random(rng, channels, depth));
        assert!(form.ranges().iter().zip(&row).all(|(range, x)| range.contains(*x)), "{row:?}");
        assert!(form.dot(&other).contains(dot(&row, &other_row)), "{row:?} {other_row:?}");
        let share = dot(&row, &row).sqrt() / form.norm();
        assert!(share <= 1.0, "{row:?}");
        nearest = nearest.max(if depth > 1 { share } else { 0.0 });
    }
    assert!(nearest > 0.99);
}
