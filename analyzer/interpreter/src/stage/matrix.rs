//! A safe face for `matrixmultiply`.

use std::borrow::Cow;

use bytemuck::Pod;
use tensorproof_ir::{Array, DType};
use tensorproof_limits::Deadline;

use crate::storage;

/// The multiplications between two looks at the clock.
const BLOCK_WORK: usize = 1 << 31;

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

pub trait Element: Pod + Send + From<f32> {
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
    assert!(a.fits(left.len()) && b.fits(right.len()) && a.columns == b.rows && result.len() == a.rows * b.columns);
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
