//! A certified upper bound of the inverse of a symmetric matrix.

use super::{Cells, Matrix, Terms, sum_error};

/// How far from the identity a guess may leave the matrix.
const LARGEST_RESIDUAL: f64 = 0.01;

impl Matrix {
    /// If this symmetric matrix is positive definite, a symmetric one that exceeds its inverse by a positive
    /// semidefinite one. Both may be off by four roundings in each cell.
    ///
    /// For any `X`, if `‖X S Xᵀ - I‖ ≤ ρ < 1` then `S ⪰ (1 - ρ)(XᵀX)⁻¹`, so `S⁻¹ ⪯ XᵀX / (1 - ρ)`. So `X` is a guess.
    pub fn inverse_from_above(self) -> Option<Self> {
        let root = self.clone().inverse_root()?;
        self.inverse_by(&root)
    }

    /// The guess must be zero above its diagonal.
    fn inverse_by(self, root: &Self) -> Option<Self> {
        let size = self.rows;
        let half = Self::partial_product(root.view(), self.view(), Cells::Lower, Terms::UpToRow);
        let (square, own_size) = (root.frobenius().powi(2), self.frobenius());
        drop(self);
        let mut residual = Self::partial_product(root.view(), half.transposed(), Cells::Upper, Terms::UpToRow);
        drop(half);
        for at in 0..size {
            residual.row_mut(at)[..at].fill(0.0);
            residual[(at, at)] -= 1.0;
        }
        // The whole is symmetric, so its squares add up to at most twice those of one half.
        let distance = 1.5 * residual.frobenius() + 2.0 * sum_error(size) * square * own_size;
        drop(residual);
        // This also refuses NaN.
        (distance < LARGEST_RESIDUAL).then_some(())?;

        let mut inverse = Self::zeros(size, size);
        let growth = (1.0 + sum_error(0)) / (1.0 - distance);
        inverse.accumulate(growth, root.transposed(), root.view(), Cells::Lower, Terms::FromRow);
        inverse.mirror();
        (0..size).for_each(|at| inverse[(at, at)] += 2.0 * sum_error(size) * square);
        Some(inverse)
    }

    /// About the inverse of the Cholesky factor, by halves. It reads the lower triangle, and is zero above it.
    fn inverse_root(mut self) -> Option<Self> {
        let (size, half) = (self.rows, self.rows / 2);
        if size == 1 {
            self.cells[0] = self.cells[0].sqrt().recip();
            return self.cells[0].is_finite().then_some(self);
        }
        let first = self.view().part(0..half, 0..half).to_matrix().inverse_root()?;
        let corner = self.view().part(half..size, 0..half).transposed();
        let link = Self::partial_product(first.view(), corner, Cells::All, Terms::UpToRow);
        let mut complement = self.view().part(half..size, half..size).to_matrix();
        complement.add_product(-1.0, link.transposed(), link.view(), Cells::Lower);
        let second = complement.inverse_root()?;
        let carried = Self::partial_product(first.transposed(), link.view(), Cells::All, Terms::FromRow);
        let mut mixed = Self::zeros(size - half, half);
        mixed.accumulate(-1.0, second.view(), carried.transposed(), Cells::All, Terms::UpToRow);
        for row in 0..size {
            let (left, right) = self.row_mut(row).split_at_mut(half);
            if row < half {
                left.copy_from_slice(first.row(row));
                right.fill(0.0);
            } else {
                left.copy_from_slice(mixed.row(row - half));
                right.copy_from_slice(second.row(row - half));
            }
        }
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::super::BAND;
    use super::*;

    #[test]
    fn the_bound_is_just_above_the_inverse() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for size in [1, 2, 3, 17, 2 * BAND[0] + 5] {
            let factor = Matrix::from_fn(size, size + 3, |_, _| rng.f64() - 0.5);
            let matrix = Matrix::product(factor.view(), factor.transposed());
            let inverse = matrix.clone().inverse_from_above().unwrap();
            // With `y = S x`, the true inverse gives `yᵀ S⁻¹ y = xᵀ y`.
            let x = Matrix::from_fn(size, 1, |_, _| rng.f64() - 0.5);
            let y = Matrix::product(matrix.view(), x.view());
            let bound = Matrix::product(y.transposed(), Matrix::product(inverse.view(), y.view()).view())[(0, 0)];
            let exact = Matrix::product(x.transposed(), y.view())[(0, 0)];
            assert!(exact <= bound && bound <= 1.001 * exact, "{size}: {exact} {bound}");
        }
    }

    #[test]
    fn a_poor_guess_gives_a_bound_or_none() {
        let size = 2 * BAND[0] + 5;
        let identity = Matrix::from_fn(size, size, |row, column| f64::from(row == column));
        for (row, column) in [(0, 0), (1, 0), (size - 1, 0), (BAND[0], BAND[0] - 1), (size - 1, size - 1)] {
            let with_error = |error: f64| {
                let mut root = identity.clone();
                root[(row, column)] -= error;
                identity.clone().inverse_by(&root)
            };
            // The guess shrinks this direction most, and the bound must still stretch it.
            let x = Matrix::from_fn(size, 1, |at, _| f64::from(at == row || at == column));
            let stretched = Matrix::product(with_error(0.003).unwrap().view(), x.view());
            assert!(Matrix::product(x.transposed(), stretched.view())[(0, 0)] >= x.cells.iter().sum());
            assert_eq!(with_error(0.009), None, "{row} {column}");
        }
    }

    #[test]
    fn a_matrix_that_is_not_clearly_definite_is_refused() {
        for cells in [[1.0, 2.0, 2.0, 1.0], [1.0, 1.0, 1.0, 1.0 + 1e-15], [1.0, f64::NAN, f64::NAN, 1.0]] {
            assert_eq!(Matrix { rows: 2, columns: 2, cells: cells.to_vec() }.inverse_from_above(), None);
        }
    }
}
