//! Dense matrices in `f64`, and certified bounds of their spectral norms.

/// How often a matrix is squared. The bound then exceeds a symmetric one's radius by at most `rank^(1/32)`.
const SQUARINGS: i32 = 4;

#[derive(Clone)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    cells: Vec<f64>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, cells: vec![0.0; rows * columns] }
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.cells[row * self.columns..][..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.cells[row * self.columns..][..self.columns]
    }

    pub fn cells_mut(&mut self) -> &mut [f64] {
        &mut self.cells
    }

    /// The product, with each factor transposed first if its flag says so.
    pub fn product((a, flip_a): (&Self, bool), (b, flip_b): (&Self, bool)) -> Self {
        let layout = |of: &Self, flip: bool| {
            let stride = of.columns as isize;
            if flip { (of.columns, of.rows, 1, stride) } else { (of.rows, of.columns, stride, 1) }
        };
        let ((rows, inner, a_row, a_column), (b_inner, columns, b_row, b_column)) =
            (layout(a, flip_a), layout(b, flip_b));
        assert_eq!(inner, b_inner);
        let mut product = Self::zeros(rows, columns);
        let (a, b, c) = (a.cells.as_ptr(), b.cells.as_ptr(), product.cells.as_mut_ptr());
        // SAFETY: each matrix has `rows * columns` cells, which its strides reach and do not pass, and the result is new.
        unsafe {
            matrixmultiply::dgemm(
                rows,
                inner,
                columns,
                1.0,
                a,
                a_row,
                a_column,
                b,
                b_row,
                b_column,
                0.0,
                c,
                columns as isize,
                1,
            )
        };
        product
    }

    /// An upper bound of the root of the sum of squares.
    pub fn frobenius(&self) -> f64 {
        norm(&self.cells)
    }

    /// An upper bound of the largest singular value.
    pub fn spectral_norm(&self) -> f64 {
        let is_wide = self.rows <= self.columns;
        let gram = Self::product((self, !is_wide), (self, is_wide));
        let error = sum_error(self.rows.max(self.columns)) * self.frobenius().powi(2);
        gram.spectral_radius(error).sqrt().min(self.frobenius())
    }

    /// An upper bound of the spectral norm of `aᵀ b`, found from matrices as small as the number of rows.
    pub fn spectral_norm_of_product(a: &Self, b: &Self) -> f64 {
        let [first, second] = [a, b].map(|own| Self::product((own, false), (own, true)));
        let size = a.frobenius() * b.frobenius();
        let error = 2.0 * sum_error(a.columns + b.columns + a.rows) * size * size;
        Self::product((&first, false), (&second, false)).spectral_radius(error).sqrt().min(size)
    }

    /// An upper bound of the spectral radius of every matrix within `error` of this one in the Frobenius norm.
    /// No eigenvalue exceeds the `k`-th root of the norm of the `k`-th power.
    fn spectral_radius(mut self, mut error: f64) -> f64 {
        let mut radius = 1.0;
        for squarings in 0..=SQUARINGS {
            let (size, root) = (self.frobenius() + error, 0.5f64.powi(squarings));
            if !(1e-150..1e150).contains(&size) {
                return f64::INFINITY;
            }
            radius *= size.powf(root) * (1.0 + 1e-12);
            if squarings < SQUARINGS {
                // Both the matrix and the true one now have a norm of at most 1.
                self.cells.iter_mut().for_each(|cell| *cell /= size);
                error = 2.0 * error / size + sum_error(self.rows + 4);
                self = Self::product((&self, false), (&self, false));
            }
        }
        radius
    }
}

/// An upper bound of the Euclidean norm.
pub fn norm(vector: &[f64]) -> f64 {
    let squares = vector.iter().map(|x| x * x).sum::<f64>();
    // The last term stands for squares that underflow.
    squares.sqrt() * (1.0 + sum_error(vector.len())) + 1e-150
}

/// Bounds the relative error of a sum of that many products in `f64`, with room to spare.
pub fn sum_error(terms: usize) -> f64 {
    (terms + 8) as f64 * f64::EPSILON
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A lower bound of the spectral norm, by power iteration.
    fn reached(matrix: &Matrix) -> f64 {
        let mut vector = Matrix { rows: matrix.columns, columns: 1, cells: vec![1.0; matrix.columns] };
        for _ in 0..200 {
            vector = Matrix::product((matrix, true), (&Matrix::product((matrix, false), (&vector, false)), false));
            let size = vector.frobenius();
            vector.cells.iter_mut().for_each(|cell| *cell /= size);
        }
        Matrix::product((matrix, false), (&vector, false)).frobenius() * (1.0 - 1e-13)
    }

    #[test]
    fn spectral_bounds_hold_and_are_close() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let rows = rng.usize(1..12);
            let [a, b] = [(); 2].map(|()| {
                let columns = rng.usize(1..20);
                Matrix { rows, columns, cells: (0..rows * columns).map(|_| rng.f64() - 0.4).collect() }
            });
            let product = Matrix::product((&a, true), (&b, false));
            for (bound, least) in
                [(a.spectral_norm(), reached(&a)), (Matrix::spectral_norm_of_product(&a, &b), reached(&product))]
            {
                assert!(least <= bound && bound <= 1.1 * least, "{least} {bound}");
            }
        }
    }
}
