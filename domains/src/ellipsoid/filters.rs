//! The weights of a convolution or of a product of matrices, and what they make of an ellipsoid.

use std::ops::Range;

use fastrand::Rng;

use super::{Ellipsoid, Guide, factors};
use crate::matrix::{Cells, Matrix, add_scaled, dot, sum_error};

/// The sum, over some taps, of a matrix times a vector. Each tap reads a vector of its own.
pub struct Filters {
    /// For each tap, a row of weights for each filter.
    pub taps: Vec<Matrix>,
    /// The channel that each filter's first weight reads. The others read those after it.
    pub starts: Vec<usize>,
    pub channels: usize,
}

impl Ellipsoid {
    /// Holds the filters' results on any members, but for the rounding of the centre, which is that of a sum of all
    /// the terms. Also gives the factor of each tap's shape.
    pub fn filtered(&self, filters: &Filters, guide: &Guide) -> (Self, Vec<f64>) {
        let count = filters.starts.len();
        let extent = |tap: &Matrix| guide.mapped(|directions| filters.pull(tap, directions)).extent(&self.shape);
        let factors = match &filters.taps[..] {
            [_] => vec![1.0],
            taps => factors(&taps.iter().map(extent).collect::<Vec<_>>()),
        };
        let mut image = Self { centre: vec![0.0; count], shape: Matrix::zeros(count, count) };
        let (radii, mut sizes) = (self.radii(), vec![0.0; count]);
        for (tap, factor) in filters.taps.iter().zip(&factors) {
            let half = filters.push(tap, &self.shape);
            if tap.columns == filters.channels {
                image.shape.add_product(*factor, half.view(), tap.transposed(), Cells::Lower);
            } else {
                image.shape.add_scaled(*factor, &filters.push(tap, &half.transposed().to_matrix()));
            }
            for (filter, start) in filters.starts.iter().enumerate() {
                image.centre[filter] += dot(tap.row(filter), &self.centre[*start..][..tap.columns]);
                sizes[filter] = f64::hypot(sizes[filter], factor.sqrt() * mass(tap.row(filter), &radii[*start..]));
            }
        }
        image.shape.mirror();
        image.cover_rounding(&sizes, 2 * filters.taps[0].columns + filters.taps.len());
        (image, factors)
    }
}

impl Guide {
    /// The guide of what the filters read. The taps' factors are those of an earlier pass, if there was one.
    pub fn before_filters(&self, filters: &Filters, factors: &[f64], rng: &mut Rng) -> Self {
        let mut guide = Self::zero(filters.channels);
        for (at, tap) in filters.taps.iter().enumerate() {
            let factor = factors.get(at).copied().unwrap_or(filters.taps.len() as f64);
            guide.add(factor, &self.mapped(|directions| filters.pull(tap, directions)), rng);
        }
        guide
    }
}

impl Filters {
    /// The terms of each sum.
    pub fn terms(&self) -> usize {
        self.taps.len() * self.taps[0].columns
    }

    /// For each filter, a bound of the sum of its terms' magnitudes.
    pub fn masses(&self, magnitudes: &[f64]) -> Vec<f64> {
        let of = |(filter, start): (usize, &usize)| {
            let sum: f64 = self.taps.iter().map(|tap| mass(tap.row(filter), &magnitudes[*start..])).sum();
            sum * (1.0 + sum_error(self.terms()))
        };
        self.starts.iter().enumerate().map(of).collect()
    }

    /// The tap's matrix times one that has a row for each channel.
    fn push(&self, tap: &Matrix, rows: &Matrix) -> Matrix {
        if tap.columns == self.channels {
            return Matrix::product(tap.view(), rows.view());
        }
        let mut image = Matrix::zeros(self.starts.len(), rows.columns);
        for (group, channels) in self.groups() {
            if tap.columns == 1 {
                group.for_each(|filter| add_scaled(image.row_mut(filter), tap[(filter, 0)], rows.row(channels.start)));
                continue;
            }
            let weights = tap.view().part(group.clone(), 0..tap.columns);
            let part = Matrix::product(weights, rows.view().part(channels, 0..rows.columns));
            image.cells_mut()[group.start * rows.columns..group.end * rows.columns].copy_from_slice(part.cells());
        }
        image
    }

    /// The tap's transpose times a matrix that has a row for each filter.
    pub(super) fn pull(&self, tap: &Matrix, rows: &Matrix) -> Matrix {
        let mut image = Matrix::zeros(self.channels, rows.columns);
        for (group, channels) in self.groups() {
            let weights = tap.view().part(group.clone(), 0..tap.columns).transposed();
            let part = Matrix::product(weights, rows.view().part(group, 0..rows.columns));
            add_scaled(&mut image.cells_mut()[channels.start * rows.columns..], 1.0, part.cells());
        }
        image
    }

    /// The runs of filters that read the same channels, with those channels.
    fn groups(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        self.starts.chunk_by(|a, b| a == b).scan(0, |next, run| {
            *next += run.len();
            Some((*next - run.len()..*next, run[0]..run[0] + self.taps[0].columns))
        })
    }
}

fn mass(weights: &[f64], magnitudes: &[f64]) -> f64 {
    weights.iter().zip(magnitudes).map(|(weight, magnitude)| weight.abs() * magnitude).sum()
}
