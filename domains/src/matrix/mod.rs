//! Dense matrices in `f64`, for the domains that bound vectors by norms.
//!
//! Products round to nearest, in an order that the kernel chooses. Whoever needs a bound adds [`sum_error`] of the
//! terms' magnitudes, which holds for every order (Higham, *Accuracy and Stability of Numerical Algorithms*, §3.5).

mod inverse;
mod spectrum;

use std::ops::{Index, IndexMut, Range};

use rayon::prelude::*;

/// The fewest and the most rows of a product that are one task. Each task copies the second factor.
const BAND: [usize; 2] = [64, 256];

/// The side of the squares in which cells are transposed, so that both sides stay in the cache.
const TILE: usize = 32;

#[derive(Clone, PartialEq, Debug)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    cells: Vec<f64>,
}

/// A factor of a product: some rows and columns of a matrix, or their transpose.
#[derive(Clone, Copy)]
pub struct View<'a> {
    cells: &'a [f64],
    rows: usize,
    columns: usize,
    strides: [usize; 2],
}

/// Which cells of a product are computed. Only a square one has halves.
#[derive(Clone, Copy, PartialEq)]
pub enum Cells {
    All,
    /// Those above the diagonal are left in any state.
    Lower,
    /// The same for those below it.
    Upper,
}

/// Which terms of row `i` of a product may be other than zero.
#[derive(Clone, Copy)]
enum Terms {
    All,
    UpToRow,
    FromRow,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, cells: vec![0.0; rows * columns] }
    }

    pub fn from_fn(rows: usize, columns: usize, mut cell: impl FnMut(usize, usize) -> f64) -> Self {
        let mut cells = Vec::with_capacity(rows * columns);
        (0..rows).for_each(|row| cells.extend((0..columns).map(|column| cell(row, column))));
        Self { rows, columns, cells }
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.columns..][..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.columns..][..self.columns]
    }

    pub fn cells(&self) -> &[f64] {
        &self.cells
    }

    pub fn cells_mut(&mut self) -> &mut [f64] {
        &mut self.cells
    }

    pub fn view(&self) -> View<'_> {
        View { cells: &self.cells, rows: self.rows, columns: self.columns, strides: [self.columns, 1] }
    }

    pub fn transposed(&self) -> View<'_> {
        self.view().transposed()
    }

    pub fn product(a: View, b: View) -> Self {
        Self::partial_product(a, b, Cells::All, Terms::All)
    }

    /// Adds a multiple of a product.
    pub fn add_product(&mut self, factor: f64, a: View, b: View, cells: Cells) {
        self.accumulate(factor, a, b, cells, Terms::All);
    }

    fn partial_product(a: View, b: View, cells: Cells, terms: Terms) -> Self {
        let mut product = Self::zeros(a.rows, b.columns);
        product.accumulate(1.0, a, b, cells, terms);
        product
    }

    fn accumulate(&mut self, factor: f64, a: View, b: View, wanted: Cells, terms: Terms) {
        assert!(a.columns == b.rows && (a.rows, b.columns) == (self.rows, self.columns));
        if self.cells.is_empty() || a.columns == 0 {
            return;
        }
        // No result may depend on the number of threads.
        let (height, columns) = ((self.rows / 4).next_multiple_of(BAND[0]).clamp(BAND[0], BAND[1]), self.columns);
        self.cells.par_chunks_mut(height * columns).with_max_len(1).enumerate().for_each(|(band, cells)| {
            let rows = band * height..band * height + cells.len() / columns;
            let written = match wanted {
                Cells::All => 0..columns,
                Cells::Lower => 0..rows.end,
                Cells::Upper => rows.start..columns,
            };
            let inner = match terms {
                Terms::All => 0..a.columns,
                Terms::UpToRow => 0..rows.end,
                Terms::FromRow => rows.start..a.columns,
            };
            let (a, b) = (a.part(rows, inner.clone()), b.part(inner, written.clone()));
            // SAFETY: a view's strides reach only cells of its slice, which `View::part` checks. The rows that are
            // written have `columns` cells each, as `b` had, and `cells` is an exclusive borrow of them.
            unsafe {
                matrixmultiply::dgemm(
                    a.rows,
                    a.columns,
                    b.columns,
                    factor,
                    a.cells.as_ptr(),
                    a.strides[0] as isize,
                    a.strides[1] as isize,
                    b.cells.as_ptr(),
                    b.strides[0] as isize,
                    b.strides[1] as isize,
                    1.0,
                    cells[written.start..].as_mut_ptr(),
                    columns as isize,
                    1,
                );
            }
        });
    }

    /// Copies the lower triangle of a square matrix over the upper one.
    pub fn mirror(&mut self) {
        let size = self.rows;
        for (top, left) in tiles(size, size).filter(|(top, left)| left <= top) {
            for row in top..size.min(top + TILE) {
                for column in left..row.min(left + TILE) {
                    self.cells[column * size + row] = self.cells[row * size + column];
                }
            }
        }
    }

    /// Multiplies each cell of a square matrix by the factors of its row and of its column.
    pub fn scale_both_sides(&mut self, factors: &[f64]) {
        for (row, of_row) in factors.iter().enumerate() {
            self.row_mut(row).iter_mut().zip(factors).for_each(|(cell, other)| *cell *= of_row * other);
        }
    }

    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        add_scaled(&mut self.cells, factor, &other.cells);
    }

    /// An upper bound of the root of the sum of squares.
    pub fn frobenius(&self) -> f64 {
        norm(&self.cells)
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.cells[row * self.columns + column]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.cells[row * self.columns + column]
    }
}

impl View<'_> {
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// Neither range may be empty.
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(!rows.is_empty() && !columns.is_empty() && rows.end <= self.rows && columns.end <= self.columns);
        let offset = |row: usize, column: usize| row * self.strides[0] + column * self.strides[1];
        let cells = &self.cells[offset(rows.start, columns.start)..=offset(rows.end - 1, columns.end - 1)];
        Self { cells, rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn to_matrix(self) -> Matrix {
        let mut matrix = Matrix::zeros(self.rows, self.columns);
        for (top, left) in tiles(self.rows, self.columns) {
            for row in top..self.rows.min(top + TILE) {
                for column in left..self.columns.min(left + TILE) {
                    matrix[(row, column)] = self.cells[row * self.strides[0] + column * self.strides[1]];
                }
            }
        }
        matrix
    }
}

/// The first row and column of each tile.
fn tiles(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).step_by(TILE).flat_map(move |top| (0..columns).step_by(TILE).map(move |left| (top, left)))
}

pub fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// In several sums at once, which the compiler turns into vectors.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

/// An upper bound of the Euclidean norm.
pub fn norm(vector: &[f64]) -> f64 {
    // The last term stands for squares that underflow.
    dot(vector, vector).sqrt() * (1.0 + sum_error(vector.len())) + 1e-150
}

/// Bounds the relative error of a sum of that many products in `f64`. It is twice the classical `n · u`, and has
/// sixteen roundings to spare for the arithmetic on the bound itself.
pub fn sum_error(terms: usize) -> f64 {
    (terms + 8) as f64 * f64::EPSILON
}
