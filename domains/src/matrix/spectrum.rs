//! Certified bounds of spectral norms.

use std::ops::Range;

use super::{Cells, Matrix, Terms, dot, norm, sum_error};

/// The steps of power iteration behind a guess, and the factors by which the guess is raised until it is certified.
const ITERATIONS: usize = 24;
const MARGINS: [f64; 4] = [1.04, 1.15, 1.5, 4.0];
/// The norms at which no square overflows, and those that underflow are far below the rounding errors.
const SAFE_SIZES: Range<f64> = 1e-50..1e50;

impl Matrix {
    /// The product with its own transpose, which comes first if the flag says so. Only the lower triangle counts.
    fn gram(&self, flip: bool) -> Self {
        let first = if flip { self.transposed() } else { self.view() };
        Self::partial_product(first, first.transposed(), Cells::Lower, Terms::All)
    }

    /// An upper bound of the largest singular value. `s` bounds the eigenvalues of `G` if `s·I - G` has a
    /// Cholesky factor, so a guess can be certified.
    pub fn spectral_norm(&self) -> f64 {
        let size = self.frobenius();
        if !SAFE_SIZES.contains(&size) {
            return size;
        }
        let gram = self.gram(self.rows > self.columns);
        let guess = gram.largest_eigenvalue().max(size * size / gram.rows as f64);
        let certified = MARGINS.iter().map(|margin| guess * margin).find(|bound| gram.cholesky(-1.0, *bound).is_some());
        let error = |bound: f64| 2.0 * sum_error(self.rows + self.columns) * (size * size + gram.rows as f64 * bound);
        certified.map_or(size, |bound| (bound + error(bound)).sqrt().min(size))
    }

    /// An upper bound of the spectral norm of `aᵀ b`, found from matrices as small as the number of rows:
    /// where `L Lᵀ - a aᵀ` has no negative eigenvalue, `Lᵀ b` is no shorter.
    pub fn spectral_norm_of_product(a: &Self, b: &Self) -> f64 {
        let (size, error) = (a.frobenius(), sum_error(a.rows + a.columns));
        let factor = SAFE_SIZES.contains(&size).then(|| a.gram(false).cholesky(1.0, 4.0 * error * size * size));
        factor.flatten().map_or((size * b.frobenius()).next_up(), |factor| {
            Self::product(factor.transposed(), b.view()).spectral_norm()
                + 2.0 * error * factor.frobenius() * b.frobenius()
        })
    }

    /// A guess, from below, for a symmetric matrix of which the lower triangle is given.
    fn largest_eigenvalue(&self) -> f64 {
        let (mut vector, mut length): (Vec<_>, _) =
            ((1..=self.rows).map(|at| (at * at % 101) as f64 - 50.5).collect(), 0.0);
        for _ in 0..ITERATIONS {
            let mut image = vec![0.0; self.rows];
            for (at, entry) in vector.iter().enumerate() {
                let row = &self.row(at)[..=at];
                image[..at].iter_mut().zip(row).for_each(|(sum, cell)| *sum += cell * entry);
                image[at] += dot(row, &vector[..=at]);
            }
            length = norm(&image);
            vector = image.into_iter().map(|entry| entry / length).collect();
        }
        length
    }

    /// The lower triangular `L` with `L Lᵀ = sign·self + shift·I`, from the lower triangle. If there is one, that
    /// equation errs by at most `sum_error(rows)` times the right side's trace, in the spectral norm.
    fn cholesky(&self, sign: f64, shift: f64) -> Option<Self> {
        let mut factor = Self::zeros(self.rows, self.rows);
        for at in 0..self.rows {
            let (above, row) = factor.cells.split_at_mut(at * self.rows);
            for (column, other) in above.chunks_exact(self.rows).enumerate() {
                row[column] = (sign * self.row(at)[column] - dot(&row[..column], &other[..column])) / other[column];
            }
            let pivot = sign * self.row(at)[at] + shift - dot(&row[..at], &row[..at]);
            row[at] = (pivot > 0.0).then(|| pivot.sqrt())?;
        }
        Some(factor)
    }
}

#[cfg(test)]
mod tests {
    use super::super::BAND;
    use super::*;

    /// A lower bound of the spectral norm, by power iteration.
    fn reached(matrix: &Matrix) -> f64 {
        let mut vector = Matrix { rows: matrix.columns, columns: 1, cells: vec![1.0; matrix.columns] };
        for _ in 0..60 {
            vector = Matrix::product(matrix.transposed(), Matrix::product(matrix.view(), vector.view()).view());
            let size = vector.frobenius();
            vector.cells.iter_mut().for_each(|cell| *cell /= size);
        }
        Matrix::product(matrix.view(), vector.view()).frobenius() * (1.0 - 1e-13)
    }

    #[test]
    fn a_guess_that_is_too_low_is_not_certified() {
        let gram = Matrix { rows: 2, columns: 2, cells: vec![2.0, 1.0, 0.0, 1.0] }.gram(true);
        let largest = 3.0 + 5f64.sqrt();
        assert!(
            gram.cholesky(-1.0, largest * 1.000_001).is_some() && gram.cholesky(-1.0, largest * 0.999_999).is_none()
        );
    }

    #[test]
    fn spectral_bounds_hold_and_are_close() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for round in 0..40 {
            // The first has several bands.
            let (rows, least) = if round == 0 { (3 * BAND[0] + 9, 3 * BAND[0] + 2) } else { (rng.usize(1..12), 1) };
            let [a, b] = [(); 2].map(|()| {
                let columns = rng.usize(least..least + 19);
                Matrix { rows, columns, cells: (0..rows * columns).map(|_| rng.f64() - 0.4).collect() }
            });
            let product = Matrix::product(a.transposed(), b.view());
            for (bound, least) in
                [(a.spectral_norm(), reached(&a)), (Matrix::spectral_norm_of_product(&a, &b), reached(&product))]
            {
                assert!(least <= bound && bound <= 1.1 * least, "{least} {bound}");
            }
        }
    }
}
