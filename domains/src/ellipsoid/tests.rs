//! Containment: what an operation makes of members lies in what it makes of ellipsoids, whatever guides it.

use fastrand::Rng;

use super::*;
use crate::matrix::{dot, norm};

/// An ellipsoid, and the matrix that takes the unit sphere to its surface.
struct Case {
    ellipsoid: Ellipsoid,
    root: Matrix,
}

impl Case {
    /// Many are flat, and their channels differ widely in scale.
    fn random(rng: &mut Rng, channels: usize) -> Self {
        let scales: Vec<_> = (0..channels).map(|_| [0.0, 1e-3, 1.0, 1.0, 50.0][rng.usize(..5)]).collect();
        let root = Matrix::from_fn(channels, rng.usize(1..=channels), |row, _| scales[row] * (rng.f64() - 0.5));
        let centre = scales.iter().map(|scale| scale * (rng.f64() - 0.5)).collect();
        let mut ellipsoid = Ellipsoid { centre, shape: Matrix::product(root.view(), root.transposed()) };
        ellipsoid.cover_rounding(&ellipsoid.radii(), channels);
        Self { ellipsoid, root }
    }

    /// The member that lies furthest in a direction.
    fn furthest(&self, direction: &[f64]) -> Vec<f64> {
        let row = Matrix::from_fn(1, direction.len(), |_, at| direction[at]);
        let unit = Matrix::product(row.view(), self.root.view());
        let offset = |at: usize| dot(self.root.row(at), unit.cells()) / unit.frobenius();
        self.ellipsoid.centre.iter().enumerate().map(|(at, centre)| centre + offset(at)).collect()
    }
}

fn vector(rng: &mut Rng, length: usize) -> Vec<f64> {
    (0..length).map(|_| [0.0, 1.0, 1.0][rng.usize(..3)] * (rng.f64() - 0.5)).collect()
}

fn guide(rng: &mut Rng, channels: usize) -> Guide {
    Guide::of_weights(&vector(rng, channels), rng)
}

/// Checks, in many directions, the point that `furthest` takes for the worst. Some must come near the surface.
fn check<F: Fn(&[f64], &mut Rng) -> Vec<f64>>(operation: impl Fn(&mut Rng, usize) -> (Ellipsoid, F)) {
    let (rng, mut nearest) = (&mut Rng::with_seed(1), 0.0f64);
    for _ in 0..200 {
        let channels = rng.usize(1..7);
        let (result, furthest) = operation(rng, channels);
        for _ in 0..20 {
            let direction = vector(rng, result.centre.len());
            let point = furthest(&direction, rng);
            let reached = dot(&direction, &point) - dot(&direction, &result.centre);
            let pulled: Vec<_> = (0..point.len()).map(|row| dot(result.shape.row(row), &direction)).collect();
            let support = dot(&pulled, &direction).sqrt();
            assert!(reached <= support + 1e-13 * norm(&point), "{point:?} is outside {result:?}");
            nearest = nearest.max(reached / (support + 1e-9));
        }
    }
    assert!(nearest > 0.9, "{nearest}");
}

fn corner(centre: &[f64], radii: &[f64], direction: &[f64]) -> Vec<f64> {
    centre.iter().zip(radii).zip(direction).map(|((centre, radius), side)| centre + radius.copysign(*side)).collect()
}

#[test]
fn boxes_are_held() {
    check(|rng, channels| {
        let (centre, radii): (_, Vec<_>) =
            (vector(rng, channels), vector(rng, channels).iter().map(|x| x.abs()).collect());
        let result = Ellipsoid::around(centre.clone(), &radii, &guide(rng, channels));
        (result, move |direction: &[f64], _: &mut Rng| corner(&centre, &radii, direction))
    });
    check(|rng, channels| {
        let (case, radii): (_, Vec<_>) =
            (Case::random(rng, channels), vector(rng, channels).iter().map(|x| x.abs()).collect());
        let result = case.ellipsoid.clone().widened(&radii, &guide(rng, channels));
        (result, move |direction: &[f64], _: &mut Rng| corner(&case.furthest(direction), &radii, direction))
    });
}

#[test]
fn sums_are_held() {
    check(|rng, channels| {
        let [a, b] = [(); 2].map(|()| Case::random(rng, channels));
        let result = a.ellipsoid.clone().plus(&b.ellipsoid, &guide(rng, channels)).0;
        (result, move |direction: &[f64], _: &mut Rng| {
            a.furthest(direction).iter().zip(b.furthest(direction)).map(|(a, b)| a + b).collect()
        })
    });
}

#[test]
fn padding_and_picks_are_held() {
    check(|rng, channels| {
        let case = Case::random(rng, channels);
        let picks: Vec<_> = (0..5).map(|_| rng.bool().then(|| rng.usize(..channels))).collect();
        (case.ellipsoid.clone().with_origin().picked(&picks), move |direction: &[f64], rng: &mut Rng| {
            let mut pulled = vec![0.0; channels];
            picks.iter().zip(direction).for_each(|(pick, side)| pick.iter().for_each(|at| pulled[*at] += side));
            let point = if rng.bool() { case.furthest(&pulled) } else { vec![0.0; channels] };
            picks.iter().map(|pick| pick.map_or(0.0, |at| point[at])).collect()
        })
    });
}

#[test]
fn filters_are_held() {
    check(|rng, channels| {
        let (case, members, count) = (Case::random(rng, channels), rng.usize(1..=channels), rng.usize(1..6));
        let taps = (0..rng.usize(1..4)).map(|_| Matrix::from_fn(count, members, |_, _| rng.f64() - 0.5)).collect();
        let filters =
            Filters { taps, starts: (0..count).map(|_| rng.usize(..=channels - members)).collect(), channels };
        (case.ellipsoid.filtered(&filters, &guide(rng, count)).0, move |direction: &[f64], _: &mut Rng| {
            let mut sums = vec![0.0; count];
            for tap in &filters.taps {
                let point = case.furthest(filters.pull(tap, &Matrix::from_fn(count, 1, |at, _| direction[at])).cells());
                for (filter, start) in filters.starts.iter().enumerate() {
                    sums[filter] += dot(tap.row(filter), &point[*start..][..members]);
                }
            }
            sums
        })
    });
}

#[test]
fn slopes_are_held() {
    check(|rng, channels| {
        let case = Case::random(rng, channels);
        let sector = |(middle, spread): (f64, f64)| Sector { middle, spread: spread.abs() };
        let sectors: Vec<_> = vector(rng, channels).into_iter().zip(vector(rng, channels)).map(sector).collect();
        let result = case.ellipsoid.clone().sloped(&sectors, &guide(rng, channels)).unwrap();
        (result, move |direction: &[f64], rng: &mut Rng| {
            let slopes: Vec<_> =
                sectors.iter().map(|sector| sector.middle + sector.spread.copysign(rng.f64() - 0.5)).collect();
            let point = case.furthest(&direction.iter().zip(&slopes).map(|(a, b)| a * b).collect::<Vec<_>>());
            let centre = &case.ellipsoid.centre;
            (0..channels).map(|at| centre[at] + slopes[at] * (point[at] - centre[at])).collect()
        })
    });
}

#[test]
fn maxima_are_held() {
    check(|rng, channels| {
        let (case, count) = (Case::random(rng, channels), rng.usize(1..4));
        let result = case.ellipsoid.clone().extreme_of(count, &guide(rng, channels)).unwrap();
        (result, move |_: &[f64], rng: &mut Rng| {
            let members: Vec<_> = (0..count).map(|_| case.furthest(&vector(rng, channels))).collect();
            (0..channels).map(|at| members.iter().map(|member| member[at]).fold(f64::MIN, f64::max)).collect()
        })
    });
}
