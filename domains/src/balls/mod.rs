//! Norm balls: rows as a centre, plus linear images of unit balls, plus a box.
//!
//! A normalised row lies in a ball, which is far smaller than the box around it. Such sums of balls are never joined,
//! so they are no [`Lattice`](crate::Lattice): the law that each operation keeps is containment. Each is computed to
//! nearest, and the box then grows by a bound of the rounding.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::Lattice;
use crate::float::{Arithmetic, FloatRange};
use crate::matrix::{Matrix, norm, sum_error};

/// The number of a variable, and how many values it has.
pub type Axis = (u32, usize);

/// Beyond this many balls, the oldest become part of the box.
const MOST_BALLS: usize = 80;
/// Spectral norms are worth their cost only for a form of at most this many dense balls.
const MOST_SPECTRA: usize = 4;

/// For each row there are vectors `z` in the unit ball, one for each of `balls`, such that each channel
/// that is not NaN lies within its slack of `centre + Σ generator · z`.
#[derive(Clone)]
pub struct Form {
    /// The variables that choose a channel. All others choose a row.
    pub axes: Vec<Axis>,
    pub centre: Vec<f64>,
    pub slack: Vec<f64>,
    balls: Vec<Ball>,
}

/// Each channel's generator is a multiple of one of the shared ones.
#[derive(Clone)]
struct Ball {
    /// `None` for the unit vectors.
    shared: Option<Arc<Generators>>,
    dimension: usize,
    picks: Vec<(usize, f64)>,
}

struct Generators {
    rows: Matrix,
    norms: Vec<f64>,
}

impl Form {
    /// Rows whose norm is at most the radius.
    pub fn ball(axes: Vec<Axis>, radius: f64) -> Self {
        let zeros = vec![0.0; axes.iter().map(|(_, extent)| extent).product()];
        let balls = vec![Ball::diagonal(zeros.iter().map(|_| radius))];
        Self { axes, centre: zeros.clone(), slack: zeros, balls }
    }

    /// The image of the unit ball, with a row of generators for each channel.
    pub fn generated(axes: Vec<Axis>, rows: Matrix) -> Self {
        Self { balls: vec![Ball::of_rows(rows)], ..Self::ball(axes, 0.0) }
    }

    /// `None` if a cell may be infinite. There is one for each channel.
    pub fn of_ranges(axes: Vec<Axis>, cells: &[FloatRange]) -> Option<Self> {
        let halves = cells.iter().map(|&cell| {
            let middle = cell.finite().map_or(0.0, |(low, high)| low / 2.0 + high / 2.0);
            (middle, (cell - FloatRange::point(middle)).magnitude())
        });
        let (centre, slack) = halves.unzip();
        (!cells.iter().any(|cell| cell.may_be_infinite())).then_some(Self { axes, centre, slack, balls: Vec::new() })
    }

    /// The range of each channel, NaN included.
    pub fn ranges(&self) -> Vec<FloatRange> {
        let reach = self.centre.iter().zip(self.reach());
        let cell = |(centre, reach): (&f64, f64)| {
            (FloatRange::point(*centre) + FloatRange::within(reach)).join(&FloatRange::NAN)
        };
        reach.map(cell).collect()
    }

    /// How far each channel may be from its centre.
    fn reach(&self) -> Vec<f64> {
        let of = |channel: usize| self.slack[channel] + self.balls.iter().map(|ball| ball.reach(channel)).sum::<f64>();
        (0..self.centre.len()).map(|channel| of(channel) * (1.0 + sum_error(self.balls.len()))).collect()
    }

    pub fn magnitudes(&self) -> Vec<f64> {
        self.centre.iter().zip(self.reach()).map(|(centre, reach)| (centre.abs() + reach).next_up()).collect()
    }

    /// The dimensions of all balls together.
    pub fn dimension(&self) -> usize {
        self.balls.iter().map(|ball| ball.dimension).sum()
    }

    /// The numbers in all generators that may not be zero.
    pub fn entries(&self) -> usize {
        let each = |ball: &Ball| if ball.shared.is_some() { ball.dimension } else { 1 };
        self.balls.iter().map(|ball| ball.picks.iter().filter(|(_, scale)| *scale != 0.0).count() * each(ball)).sum()
    }

    /// Channel `k` of the result is channel `picked[k]`.
    pub fn picked(&self, axes: Vec<Axis>, picked: &[usize]) -> Self {
        fn pick<T: Copy>(all: &[T], picked: &[usize]) -> Vec<T> {
            picked.iter().map(|channel| all[*channel]).collect()
        }
        let balls = self.balls.iter().map(|ball| Ball {
            picks: pick(&ball.picks, picked),
            shared: ball.shared.clone(),
            ..*ball
        });
        let balls = balls.filter(|ball| ball.picks.iter().any(|(_, scale)| *scale != 0.0)).collect();
        Self { axes, centre: pick(&self.centre, picked), slack: pick(&self.slack, picked), balls }
    }

    /// Adds a share of each channel's magnitude, and an amount, to its slack.
    pub fn widened(mut self, share: f64, amount: f64) -> Self {
        let magnitudes = self.magnitudes();
        let share = share + sum_error(0);
        self.slack.iter_mut().zip(magnitudes).for_each(|(slack, magnitude)| *slack += share * magnitude + amount);
        self
    }

    /// `None` if it may overflow.
    pub fn rounded(self, arithmetic: Arithmetic) -> Option<Self> {
        let form = self.widened(arithmetic.sum_error(0.0), arithmetic.underflow_error());
        form.magnitudes().iter().all(|magnitude| *magnitude <= arithmetic.format.largest.min(1e60)).then_some(form)
    }

    pub fn plus(self, other: Self) -> Self {
        let (mut sum, other) = (self.widened(0.0, 0.0), other.widened(0.0, 0.0));
        sum.centre.iter_mut().zip(&other.centre).for_each(|(middle, other)| *middle += other);
        sum.slack.iter_mut().zip(&other.slack).for_each(|(radius, other)| *radius += other);
        sum.balls.extend(other.balls);
        for ball in sum.balls.drain(..sum.balls.len().saturating_sub(MOST_BALLS)) {
            sum.slack.iter_mut().enumerate().for_each(|(channel, slack)| *slack += ball.reach(channel));
        }
        sum
    }

    pub fn scaled(mut self, factor: impl Fn(usize) -> f64) -> Self {
        for channel in 0..self.centre.len() {
            self.centre[channel] *= factor(channel);
            self.slack[channel] *= factor(channel).abs();
            self.balls.iter_mut().for_each(|ball| ball.picks[channel].1 *= factor(channel));
        }
        self.widened(0.0, 0.0)
    }

    /// Multiplies by a box. What is uncertain of a factor shrinks or turns a row, but cannot lengthen it.
    pub fn times(self, factors: &Self) -> Self {
        let is_sharp = factors.centre.iter().zip(&factors.slack).all(|(centre, slack)| *slack <= 0.01 * centre.abs());
        let mut rest = Self::ball(self.axes.clone(), if is_sharp { 0.0 } else { self.norm() });
        if is_sharp {
            (rest.slack, rest.balls) = (self.magnitudes(), Vec::new());
        }
        self.scaled(|channel| factors.centre[channel]).plus(rest.scaled(|channel| factors.slack[channel]))
    }

    /// `|x|` is no farther from `|centre|` than `x` is from the centre.
    pub fn abs(&self) -> Self {
        let centre = self.centre.iter().map(|centre| centre.abs()).collect();
        Self { centre, slack: self.slack.clone(), ..Self::ball(self.axes.clone(), self.spread()) }
    }

    /// Sums of rows under natural weights that add up to at most `mass`. Channels of one group share their weights.
    pub fn mixed(&self, groups: &[usize], mass: f64) -> Self {
        let count = groups.iter().max().map_or(0, |last| last + 1);
        let of_group = |ball: &Ball, group: usize| {
            let picks = ball
                .picks
                .iter()
                .zip(groups)
                .map(|((row, scale), owner)| (*row, if *owner == group { scale * mass } else { 0.0 }));
            Ball { picks: picks.collect(), shared: ball.shared.clone(), ..*ball }
        };
        let slack = self.centre.iter().zip(&self.slack).map(|(centre, slack)| (slack + centre.abs() / 2.0) * mass);
        let form = Self {
            axes: self.axes.clone(),
            centre: self.centre.iter().map(|centre| centre * mass / 2.0).collect(),
            slack: slack.collect(),
            balls: self.balls.iter().flat_map(|ball| (0..count).map(move |group| of_group(ball, group))).collect(),
        };
        form.widened(0.0, 0.0)
    }

    /// The exact product with weights that have a row for each channel. The box is widened by `share` of each
    /// term's magnitude. Also gives the largest sum of the terms' magnitudes.
    pub fn transformed(&self, axes: Vec<Axis>, weights: &Matrix, share: f64) -> (Self, f64) {
        let [mut centre, mut slack, mut sizes] = [(); 3].map(|()| vec![0.0; weights.columns]);
        let share = share + 2.0 * sum_error(weights.rows);
        for (channel, magnitude) in self.magnitudes().into_iter().enumerate() {
            let (own_centre, own_slack) = (self.centre[channel], self.slack[channel] + share * magnitude);
            for (column, weight) in weights.row(channel).iter().enumerate() {
                centre[column] += own_centre * weight;
                slack[column] += own_slack * weight.abs();
                sizes[column] += magnitude * weight.abs();
            }
        }
        let balls = self.balls.iter().map(|ball| ball.transformed(weights)).collect();
        (Self { axes, centre, slack, balls }, sizes.into_iter().fold(0.0, f64::max) * (1.0 + share))
    }

    /// A bound of each row's norm.
    pub fn norm(&self) -> f64 {
        let fixed: Vec<_> = self.centre.iter().zip(&self.slack).map(|(centre, slack)| centre.abs() + slack).collect();
        (norm(&fixed) + self.spread()).next_up().min(norm(&self.magnitudes()))
    }

    /// Holds the exact inner product of any row of each.
    pub fn dot(&self, other: &Self) -> FloatRange {
        let [ours, others] = [self, other].map(|form| form.balls.iter().map(Ball::dense).collect::<Vec<_>>());
        let against = |balls: &[Matrix], centre: &[f64]| {
            let mut column = Matrix::zeros(centre.len(), 1);
            column.cells_mut().copy_from_slice(centre);
            balls.iter().map(|ball| Matrix::product(ball.transposed(), column.view()).frobenius()).sum::<f64>()
        };
        let both =
            ours.iter().flat_map(|a| others.iter().map(move |b| Matrix::spectral_norm_of_product(a, b))).sum::<f64>();
        let inner = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let (sizes, other_sizes) = (self.magnitudes(), other.magnitudes());
        let of_box = |ours: &Self, other: &Self, sizes: &[f64]| {
            let plain = inner(&ours.slack, sizes);
            if ours.balls.is_empty() { plain.min(norm(&ours.slack) * other.norm()) } else { plain }
        };
        let boxes = of_box(self, other, &other_sizes) + of_box(other, self, &sizes);
        let reach = both + against(&ours, &other.centre) + against(&others, &self.centre) + boxes;
        let error = 4.0 * sum_error(sizes.len() + ours.len() * others.len()) * (reach + inner(&sizes, &other_sizes));
        FloatRange::point(inner(&self.centre, &other.centre)) + FloatRange::within(reach + error)
    }

    /// A bound of the norm of what the balls add to a row.
    fn spread(&self) -> f64 {
        let is_affordable = self.balls.iter().filter(|ball| ball.shared.is_some()).count() <= MOST_SPECTRA;
        let of_ball = |ball: &Ball| match ball.shared {
            None => {
                let mut squares = vec![0.0; ball.dimension];
                ball.picks.iter().for_each(|(row, scale)| squares[*row] += scale * scale);
                norm(&[squares.into_iter().fold(0.0, f64::max).sqrt()])
            }
            Some(_) if is_affordable => ball.dense().spectral_norm(),
            Some(_) => norm(&(0..ball.picks.len()).map(|channel| ball.reach(channel)).collect::<Vec<_>>()),
        };
        self.balls.iter().map(of_ball).sum::<f64>() * (1.0 + sum_error(self.balls.len() + self.centre.len()))
    }
}

impl Ball {
    fn diagonal(scales: impl Iterator<Item = f64>) -> Self {
        let picks: Vec<_> = scales.enumerate().collect();
        Self { shared: None, dimension: picks.len(), picks }
    }

    fn reach(&self, channel: usize) -> f64 {
        let (row, scale) = self.picks[channel];
        scale.abs() * self.shared.as_ref().map_or(1.0, |shared| shared.norms[row])
    }

    /// Each channel's generator as a row.
    fn dense(&self) -> Matrix {
        self.rows(&(0..self.picks.len()).collect::<Vec<_>>())
    }

    fn rows(&self, channels: &[usize]) -> Matrix {
        let mut matrix = Matrix::zeros(channels.len(), self.dimension);
        for (at, (row, scale)) in channels.iter().map(|channel| self.picks[*channel]).enumerate() {
            match &self.shared {
                Some(shared) => {
                    matrix.row_mut(at).iter_mut().zip(shared.rows.row(row)).for_each(|(cell, x)| *cell = scale * x)
                }
                None => matrix.row_mut(at)[row] = scale,
            }
        }
        matrix
    }

    fn transformed(&self, weights: &Matrix) -> Self {
        let used: Vec<_> = (0..self.picks.len()).filter(|channel| self.picks[*channel].1 != 0.0).collect();
        let rows = if self.shared.is_some() {
            let mut chosen = Matrix::zeros(used.len(), weights.columns);
            used.iter().enumerate().for_each(|(at, channel)| chosen.row_mut(at).copy_from_slice(weights.row(*channel)));
            Matrix::product(chosen.transposed(), self.rows(&used).view())
        } else {
            let mut rows = Matrix::zeros(weights.columns, self.dimension);
            for (channel, (row, scale)) in used.iter().map(|channel| (*channel, self.picks[*channel])) {
                let column = rows.cells_mut()[row..].iter_mut().step_by(self.dimension);
                column.zip(weights.row(channel)).for_each(|(cell, weight)| *cell += scale * weight);
            }
            rows
        };
        Self::of_rows(rows)
    }

    fn of_rows(rows: Matrix) -> Self {
        let norms = (0..rows.rows).map(|row| norm(rows.row(row))).collect();
        let (picks, dimension) = ((0..rows.rows).map(|row| (row, 1.0)).collect(), rows.columns);
        Self { shared: Some(Arc::new(Generators { rows, norms })), dimension, picks }
    }
}
