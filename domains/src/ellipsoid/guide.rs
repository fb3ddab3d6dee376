//! The directions in which an ellipsoid should be thin. Everything here is a guess: no bound rests on it.
//!
//! The size of a network's last ellipsoid is about `trace(Uᵀ P U)` for the shape `P` of an earlier one, where the
//! columns of `U` are random directions that were carried back from the end. They stand for the dual solution of the
//! semidefinite program over all layers, in the low-rank form of Burer and Monteiro.

use fastrand::Rng;

use super::{Ellipsoid, LOST, Sector};
use crate::matrix::{Matrix, add_scaled, dot, norm};

const DIRECTIONS: usize = 32;

/// Every channel counts as if it had this share of the mean squared weight, since a few directions miss some.
const FLOOR: f64 = 0.01;

/// The steps of the power iterations for the worst signs, and for the greatest eigenvalue.
const SIGN_STEPS: usize = 10;
const EIGEN_STEPS: usize = 20;

/// By how much an enclosing diagonal exceeds the whole shape, and the shape's own diagonal.
const CLEARANCE: f64 = 1.1;
const DIAGONAL_CLEARANCE: f64 = 1.5;

/// The same for a channel with one slope, where a large entry costs nothing.
const FREE_CLEARANCE: f64 = 1e4;

/// One row for each channel.
#[derive(Clone)]
pub struct Guide(Matrix);

impl Guide {
    /// Asks for each channel to be small, with its weight.
    pub fn of_weights(weights: &[f64], rng: &mut Rng) -> Self {
        Self(Matrix::from_fn(weights.len(), DIRECTIONS, |channel, _| sign(rng) * weights[channel]))
    }

    pub fn zero(channels: usize) -> Self {
        Self(Matrix::zeros(channels, DIRECTIONS))
    }

    /// Adds the other's wishes, whose squares are multiplied by the factor. Shuffling makes the two independent.
    pub fn add(&mut self, factor: f64, other: &Self, rng: &mut Rng) {
        let (turn, signs) = (rng.usize(..DIRECTIONS), [(); DIRECTIONS].map(|()| sign(rng) * factor.sqrt()));
        for channel in 0..self.0.rows {
            let turned = other.0.row(channel).iter().cycle().skip(turn).zip(signs);
            self.0.row_mut(channel).iter_mut().zip(turned).for_each(|(cell, (other, sign))| *cell += sign * other);
        }
    }

    pub fn before_picks(&self, picks: &[Option<usize>], channels: usize) -> Self {
        let mut guide = Self::zero(channels);
        for (channel, pick) in picks.iter().enumerate() {
            pick.iter().for_each(|pick| add_scaled(guide.0.row_mut(*pick), 1.0, self.0.row(channel)));
        }
        guide
    }

    /// The guide of an ellipsoid that is then sloped. It is better if that ellipsoid is known from an earlier pass.
    pub fn before_slopes(&self, sectors: &[Sector], earlier: Option<&Ellipsoid>, rng: &mut Rng) -> Self {
        let lengths = self.lengths(sectors);
        let pull = match earlier.filter(|_| sectors.iter().any(|sector| sector.spread > 0.0)) {
            Some(earlier) => self.worst_response(&earlier.shape, sectors, &lengths),
            None => Self::of_weights(&lengths, rng).0,
        };
        Self(self.bent(sectors, &lengths, pull))
    }

    /// About how far the ellipsoid reaches from zero.
    pub fn reach(&self, ellipsoid: &Ellipsoid) -> f64 {
        self.extent(&ellipsoid.shape) + self.extent_of_point(&ellipsoid.centre)
    }

    /// The same for the ellipsoid around a box.
    pub fn reach_of_box(&self, centre: &[f64], radii: &[f64]) -> f64 {
        dot(radii, &self.weights()) + self.extent_of_point(centre)
    }

    pub(super) fn mapped(&self, map: impl FnOnce(&Matrix) -> Matrix) -> Self {
        Self(map(&self.0))
    }

    /// How much each channel matters. None is zero.
    pub(super) fn weights(&self) -> Vec<f64> {
        let floor = self.floor();
        (0..self.0.rows).map(|channel| (dot(self.0.row(channel), self.0.row(channel)) + floor).sqrt()).collect()
    }

    pub(super) fn extent(&self, shape: &Matrix) -> f64 {
        let trace: f64 = (0..shape.rows).map(|at| shape[(at, at)]).sum();
        let guided = dot(Matrix::product(shape.view(), self.0.view()).cells(), self.0.cells());
        (guided.max(0.0) + self.floor() * trace).sqrt()
    }

    pub(super) fn extent_of_diagonal(&self, diagonal: &[f64]) -> f64 {
        diagonal.iter().zip(self.weights()).map(|(cell, weight)| cell * weight * weight).sum::<f64>().sqrt()
    }

    /// A diagonal that should exceed the shape, and under which the sloped ellipsoid is thin. Where that extent is
    /// least, each entry is the length of the worst response over the length of the pull that causes it.
    pub(super) fn enclosing_diagonal(&self, shape: &Matrix, sectors: &[Sector]) -> Vec<f64> {
        let lengths = self.lengths(sectors);
        let response = self.worst_response(shape, sectors, &lengths);
        let entry = |at: usize| match shape[(at, at)] + LOST {
            variance if lengths[at] == 0.0 => FREE_CLEARANCE * variance,
            variance => {
                (norm(response.row(at)) / lengths[at]).min(FREE_CLEARANCE * variance).max(DIAGONAL_CLEARANCE * variance)
            }
        };
        let diagonal: Vec<_> = (0..shape.rows).map(entry).collect();
        let growth = (CLEARANCE * greatest_ratio(shape, &diagonal)).max(1.0);
        diagonal.into_iter().map(|cell| cell * growth).collect()
    }

    fn extent_of_point(&self, point: &[f64]) -> f64 {
        let row = Matrix::from_fn(1, point.len(), |_, at| point[at]);
        Matrix::product(row.view(), self.0.view()).frobenius()
    }

    fn floor(&self) -> f64 {
        FLOOR * dot(self.0.cells(), self.0.cells()) / self.0.rows as f64 + 1e-100
    }

    /// How hard the free part of each channel's slope can pull.
    fn lengths(&self, sectors: &[Sector]) -> Vec<f64> {
        self.weights().iter().zip(sectors).map(|(weight, sector)| weight * sector.spread).collect()
    }

    /// The shape times the directions, where the free parts of the slopes make that largest.
    fn worst_response(&self, shape: &Matrix, sectors: &[Sector], lengths: &[f64]) -> Matrix {
        let start = Self::of_weights(lengths, &mut Rng::with_seed(0)).0;
        (0..SIGN_STEPS).fold(start, |pull, _| Matrix::product(shape.view(), self.bent(sectors, lengths, pull).view()))
    }

    /// The directions times the middle slopes, plus the rows of the pull at the given lengths.
    fn bent(&self, sectors: &[Sector], lengths: &[f64], mut pull: Matrix) -> Matrix {
        for (channel, (sector, length)) in sectors.iter().zip(lengths).enumerate() {
            let scale = length / norm(pull.row(channel));
            let cells = pull.row_mut(channel).iter_mut().zip(self.0.row(channel));
            cells.for_each(|(cell, direction)| *cell = *cell * scale + sector.middle * direction);
        }
        pull
    }
}

/// About the least multiple of the diagonal that exceeds the shape.
fn greatest_ratio(shape: &Matrix, diagonal: &[f64]) -> f64 {
    let rng = &mut Rng::with_seed(0);
    let scales: Vec<_> = diagonal.iter().map(|cell| cell.sqrt().recip()).collect();
    let (mut vector, mut length): (Vec<_>, _) = (scales.iter().map(|_| rng.f64() - 0.5).collect(), 1.0);
    for _ in 0..EIGEN_STEPS {
        let scaled: Vec<_> = vector.iter().zip(&scales).map(|(entry, scale)| entry * scale / length).collect();
        vector = scales.iter().enumerate().map(|(row, scale)| scale * dot(shape.row(row), &scaled)).collect();
        length = norm(&vector);
    }
    length
}

fn sign(rng: &mut Rng) -> f64 {
    if rng.bool() { 1.0 } else { -1.0 }
}
