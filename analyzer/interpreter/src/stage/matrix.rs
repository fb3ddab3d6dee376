//! A safe face for `matrixmultiply`.

use std::borrow::Cow;
use std::ops::{AddAssign, Mul};

use bytemuck::Pod;
use rayon::prelude::*;
use tensorproof_domains::vectorised;
use tensorproof_ir::{Array, DType};
use tensorproof_limits::Deadline;

use crate::storage;

/// The multiplications between two looks at the clock.
const BLOCK_WORK: usize = 1 << 31;
/// The columns of a product that are one task, and the fewest multiplications that are worth a second thread.
const BAND: usize = 192;
const SHARED_WORK: usize = 1 << 19;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Layout {
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_stride: self.column_stride, column_stride: self.row_stride }
    }

    fn fits(self, length: usize) -> bool {
        let reach = |count: usize, stride: usize| count.checked_sub(1)?.checked_mul(stride);
        let last = || reach(self.rows, self.row_stride)?.checked_add(reach(self.columns, self.column_stride)?);
        last().is_some_and(|last| last < length)
    }
}

type Gemm<T> =
    unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

pub trait Element: Pod + Send + Sync + From<f32> + AddAssign + Mul<Output = Self> {
    const GEMM: Gemm<Self>;

    /// Copies only what is of another type or not aligned.
    fn elements(array: &Array) -> Cow<'_, [Self]>;
}

impl Element for f32 {
    const GEMM: Gemm<Self> = matrixmultiply::sgemm;

    fn elements(array: &Array) -> Cow<'_, [Self]> {
        let stored = bytemuck::try_cast_slice(array.bytes()).ok().filter(|_| array.dtype() == DType::F32);
        stored.map_or_else(|| storage::singles(array).into(), Cow::Borrowed)
    }
}

impl Element for f64 {
    const GEMM: Gemm<Self> = matrixmultiply::dgemm;

    fn elements(array: &Array) -> Cow<'_, [Self]> {
        let stored = bytemuck::try_cast_slice(array.bytes()).ok().filter(|_| array.dtype() == DType::F64);
        stored.map_or_else(|| storage::floats(array).into(), Cow::Borrowed)
    }
}

/// Writes the product in row-major order. `None` if the deadline passes first.
pub fn multiply<T: Element>(
    (left, a): (&[T], Layout),
    (right, b): (&[T], Layout),
    result: &mut [T],
    deadline: &Deadline,
) -> Option<()> {
    if b.columns < 2 * BAND || result.len().saturating_mul(a.columns) < SHARED_WORK {
        return multiply_alone((left, a), (right, b), result, deadline);
    }
    let band = |first: usize| {
        let part = Layout { columns: BAND.min(b.columns - first), ..b };
        let mut cells = vec![T::zeroed(); a.rows * part.columns];
        (!deadline.has_passed()).then_some(())?;
        multiply_alone((left, a), (&right[first * b.column_stride..], part), &mut cells, deadline).map(|()| cells)
    };
    let bands: Vec<_> = (0..b.columns).into_par_iter().step_by(BAND).map(band).collect::<Option<_>>()?;
    for (row, result) in result.chunks_exact_mut(b.columns).enumerate() {
        for (part, cells) in result.chunks_mut(BAND).zip(&bands) {
            part.copy_from_slice(&cells[row * part.len()..][..part.len()]);
        }
    }
    Some(())
}

fn multiply_alone<T: Element>(
    (left, a): (&[T], Layout),
    (right, b): (&[T], Layout),
    result: &mut [T],
    deadline: &Deadline,
) -> Option<()> {
    assert!(a.fits(left.len()) && b.fits(right.len()) && a.columns == b.rows && result.len() == a.rows * b.columns);
    if a.rows == 1 && (b.row_stride == 1 || b.column_stride == 1) {
        let vector: Vec<_> = (0..a.columns).map(|term| left[term * a.column_stride]).collect();
        vectorised(
            #[inline(always)]
            || multiply_vector(&vector, (right, b), result),
        );
        return Some(());
    }
    let block = (BLOCK_WORK / (b.rows * b.columns)).clamp(1, a.rows);
    for (number, result) in result.chunks_mut(block * b.columns).enumerate() {
        if number > 0 && deadline.has_passed() {
            return None;
        }
        let left = &left[number * block * a.row_stride..];
        // SAFETY: the assertion puts every element of both layouts inside its slice, this block's rows are among
        // those of `a`, and `result` is an exclusive borrow of exactly the rows that are written.
        unsafe {
            T::GEMM(
                result.len() / b.columns,
                a.columns,
                b.columns,
                1.0.into(),
                left.as_ptr(),
                a.row_stride as isize,
                a.column_stride as isize,
                right.as_ptr(),
                b.row_stride as isize,
                b.column_stride as isize,
                0.0.into(),
                result.as_mut_ptr(),
                b.columns as isize,
                1,
            );
        }
    }
    Some(())
}

/// `matrixmultiply` first copies the matrix into panels, which takes several times as long as this product. The
/// matrix's rows or its columns must be contiguous.
#[inline(always)]
fn multiply_vector<T: Element>(vector: &[T], (matrix, layout): (&[T], Layout), result: &mut [T]) {
    const LANES: usize = 16;
    result.fill(T::zeroed());
    if layout.column_stride == 1 {
        for (term, factor) in vector.iter().enumerate() {
            result.iter_mut().zip(&matrix[term * layout.row_stride..]).for_each(|(sum, cell)| *sum += *factor * *cell);
        }
        return;
    }
    let (blocks, rest) = vector.as_chunks::<LANES>();
    for (column, sum) in result.iter_mut().enumerate() {
        let (cells, last) = matrix[column * layout.column_stride..][..vector.len()].as_chunks::<LANES>();
        let mut lanes = [T::zeroed(); LANES];
        for (factors, cells) in blocks.iter().zip(cells) {
            (0..LANES).for_each(|lane| lanes[lane] += factors[lane] * cells[lane]);
        }
        rest.iter().zip(last).map(|(factor, cell)| *factor * *cell).chain(lanes).for_each(|term| *sum += term);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gives_the_whole_product() {
        let (rng, deadline) = (&mut fastrand::Rng::with_seed(1), Deadline::default());
        for (rows, terms, columns) in [(7, 200, 2 * BAND + 5), (1, 37, 21), (1, 1400, 2 * BAND + 5)] {
            let [left, right] =
                [rows, columns].map(|count| Vec::from_iter((0..count * terms).map(|_| f32::from(rng.i8(-99..99)))));
            let a = Layout { rows, columns: terms, row_stride: terms, column_stride: 1 };
            let by_rows = Layout { rows: terms, columns, row_stride: columns, column_stride: 1 };
            for b in [by_rows, Layout { rows: columns, ..a }.transposed()] {
                let mut result = vec![f32::NAN; rows * columns];
                multiply((&left, a), (&right, b), &mut result, &deadline).unwrap();
                let term = |at: usize, k: usize| {
                    left[at / columns * terms + k] * right[k * b.row_stride + at % columns * b.column_stride]
                };
                let cell = |at: usize| (0..terms).map(|k| term(at, k)).sum();
                assert_eq!(result, Vec::<f32>::from_iter((0..rows * columns).map(cell)));
            }
        }
    }
}
