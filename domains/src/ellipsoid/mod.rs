//! Ellipsoids, for the vector of channels at every position of a tensor.
//!
//! A box lets all channels be extreme together, and so loses about `√n` at each layer of a network. An ellipsoid
//! passes a linear map exactly. Sums follow Kurzhanski and Vályi (*Ellipsoidal Calculus*), and activations the
//! S-procedure, as LipSDP and ECLipsE use it.
//!
//! Two ellipsoids have no least upper bound, so this is no [`Lattice`](crate::Lattice): each operation has many sound
//! results, and a [`Guide`] picks one. The law that all of them keep is containment. Each is computed to nearest, and
//! its diagonal is then raised by a bound of the rounding. A result may hold NaN, and then has no finite radius.

mod filters;
mod guide;
#[cfg(test)]
mod tests;

pub use self::filters::Filters;
pub use self::guide::Guide;
use crate::matrix::{Matrix, sum_error};

/// Added to every diagonal. It is far more than any operation loses by underflow.
const LOST: f64 = 1e-180;

/// No part of a sum gets less than about this share of it.
const LEAST_SHARE: f64 = 1e-6;

/// The factors by which a guessed diagonal is raised, one after another, until it is certified.
const RETRIES: [f64; 4] = [1.0, 1.15, 1.5, 4.0];

/// The vectors `x` for which `shape - (x - centre)(x - centre)ᵀ` is positive semidefinite.
///
/// The shape is symmetric and positive semidefinite, and may be flat.
#[derive(Clone, Debug)]
pub struct Ellipsoid {
    centre: Vec<f64>,
    shape: Matrix,
}

/// The slopes within `spread` of `middle`.
#[derive(Clone, Copy, Debug)]
pub struct Sector {
    pub middle: f64,
    pub spread: f64,
}

impl Ellipsoid {
    /// Holds a box.
    pub fn around(centre: Vec<f64>, radii: &[f64], guide: &Guide) -> Self {
        let mut this = Self { shape: Matrix::zeros(centre.len(), centre.len()), centre };
        this.raise(&diagonal_around(radii, guide));
        this
    }

    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    /// How far each channel may be from its centre.
    pub fn radii(&self) -> Vec<f64> {
        (0..self.centre.len()).map(|at| self.shape[(at, at)].sqrt().next_up()).collect()
    }

    /// Holds the sums of a member and a vector within the radii.
    pub fn widened(mut self, radii: &[f64], guide: &Guide) -> Self {
        let diagonal = diagonal_around(radii, guide);
        let factors = factors(&[guide.extent(&self.shape), guide.extent_of_diagonal(&diagonal)]);
        self.shape.cells_mut().iter_mut().for_each(|cell| *cell *= factors[0]);
        self.cover_rounding(&self.radii(), 0);
        self.raise(&diagonal.iter().map(|cell| cell * factors[1]).collect::<Vec<_>>());
        self
    }

    /// Holds the sums of a member of each, but for one rounding of the centre. Also gives the factor of each shape.
    pub fn plus(mut self, other: &Self, guide: &Guide) -> (Self, Vec<f64>) {
        let factors = factors(&[guide.extent(&self.shape), guide.extent(&other.shape)]);
        let cells = self.shape.cells_mut().iter_mut().zip(other.shape.cells());
        cells.for_each(|(cell, other)| *cell = factors[0] * *cell + factors[1] * other);
        self.centre.iter_mut().zip(&other.centre).for_each(|(middle, other)| *middle += other);
        self.cover_rounding(&self.radii(), 2);
        (self, factors)
    }

    /// The same shape around another centre.
    pub fn moved_to(self, centre: Vec<f64>) -> Self {
        assert_eq!(centre.len(), self.centre.len());
        Self { centre, ..self }
    }

    /// Also holds zero.
    pub fn with_origin(mut self) -> Self {
        for (row, middle) in self.centre.iter().enumerate() {
            crate::matrix::add_scaled(self.shape.row_mut(row), *middle, &self.centre);
        }
        self.cover_rounding(&self.radii(), 2);
        self
    }

    /// Channel `k` of the result is channel `picks[k]`, or zero.
    pub fn picked(&self, picks: &[Option<usize>]) -> Self {
        let cell = |row: usize, column: usize| picks[row].zip(picks[column]).map_or(0.0, |at| self.shape[at]);
        let centre = picks.iter().map(|pick| pick.map_or(0.0, |at| self.centre[at])).collect();
        Self { centre, shape: Matrix::from_fn(picks.len(), picks.len(), cell) }
    }

    /// Holds the vectors whose every channel is the greatest, or the least, of that channel in so many members.
    ///
    /// Under a diagonal shape, the square of such a vector's norm is at most the sum of those of the members.
    pub fn extreme_of(self, count: usize, guide: &Guide) -> Option<Self> {
        let sectors = vec![Sector { middle: 0.0, spread: (count as f64).sqrt().next_up() }; self.centre.len()];
        self.sloped(&sectors, guide)
    }

    /// Holds the vectors that come from a member when each channel's distance from the centre is multiplied by some
    /// slope of its sector. The centre stays.
    ///
    /// With the middles `M`, the spreads `R` and any diagonal `E ≻ P`, the shape is `M (P⁻¹ - E⁻¹)⁻¹ M + R² E`. For if
    /// `y = M x + R w` with `|w| ≤ |x|`, then `xᵀ(P⁻¹ - E⁻¹)x + wᵀE⁻¹w ≤ 1`. With `E = D²` and `S = I - D⁻¹ P D⁻¹`, the
    /// inverse is `D (S⁻¹ - I) D`, which also holds for a flat `P`.
    pub fn sloped(mut self, sectors: &[Sector], guide: &Guide) -> Option<Self> {
        if sectors.iter().all(|sector| sector.spread == 0.0) {
            self.shape.scale_both_sides(&sectors.iter().map(|sector| sector.middle).collect::<Vec<_>>());
            self.cover_rounding(&self.radii(), 0);
            return Some(self);
        }
        let guess = guide.enclosing_diagonal(&self.shape, sectors);
        let (roots, mut inverse) = RETRIES.iter().find_map(|retry| {
            let roots: Vec<_> = guess.iter().map(|cell| (cell * retry).sqrt()).collect();
            let mut room = self.shape.clone();
            room.scale_both_sides(&roots.iter().map(|root| root.recip()).collect::<Vec<_>>());
            room.cells_mut().iter_mut().for_each(|cell| *cell = -*cell);
            // A diagonal cell cancels, so its error is a share of 1 and not of itself.
            (0..roots.len()).for_each(|at| room[(at, at)] += 1.0 - sum_error(0));
            Some((roots, room.inverse_from_above()?))
        })?;
        (0..roots.len()).for_each(|at| inverse[(at, at)] -= 1.0);
        let pairs = || sectors.iter().zip(&roots);
        inverse.scale_both_sides(&pairs().map(|(sector, root)| sector.middle * root).collect::<Vec<_>>());
        self.shape = inverse;
        self.cover_rounding(&self.radii(), 0);
        self.raise(&pairs().map(|(sector, root)| (sector.spread * root).powi(2)).collect::<Vec<_>>());
        Some(self)
    }

    /// Adds at least these numbers, which may be off by a few roundings, to the diagonal.
    fn raise(&mut self, diagonal: &[f64]) {
        for (at, more) in diagonal.iter().enumerate() {
            self.shape[(at, at)] = (self.shape[(at, at)] + more + LOST) * (1.0 + sum_error(0));
        }
    }

    /// Makes up for having computed each cell as a sum of that many terms, whose magnitudes add up to at most the
    /// product of the sizes of its row and column. Such errors, over those sizes, have a norm of `n` times one of them.
    fn cover_rounding(&mut self, sizes: &[f64], terms: usize) {
        let share = sizes.len() as f64 * sum_error(terms);
        self.raise(&sizes.iter().map(|size| share * size * size).collect::<Vec<_>>());
    }
}

/// A diagonal shape that holds a box. Any weights `g` give one: `Σ x² g / r ≤ Σ r g`.
fn diagonal_around(radii: &[f64], guide: &Guide) -> Vec<f64> {
    let weights = guide.weights();
    let total = crate::matrix::dot(radii, &weights) * (1.0 + sum_error(radii.len()));
    radii.iter().zip(weights).map(|(radius, weight)| radius / weight * total).collect()
}

/// Factors for the shapes of a sum's parts, which are sound because their reciprocals add up to at most 1. They are
/// best if each reciprocal is in proportion to its part's extent.
fn factors(extents: &[f64]) -> Vec<f64> {
    let least = LEAST_SHARE * extents.iter().sum::<f64>() + f64::MIN_POSITIVE;
    let total = extents.iter().map(|extent| extent + least).sum::<f64>() * (1.0 + sum_error(extents.len()));
    extents.iter().map(|extent| total / (extent + least)).collect()
}
