//! The least and the greatest weight, over a whole array or for each position along some axes.

use rayon::prelude::*;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::{Lattice, vectorised};
use tensorproof_ir::{Array, DType, encoding};

use super::TASK;
use super::kernel::{Key, ordered, widen_ends};
use crate::primitive::of_scalar;

/// The part of an axis that is read. Along a kept axis each position gets a range of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Window {
    pub start: usize,
    pub length: usize,
    pub kept: bool,
}

/// A range for each point of the kept windows, in row-major order. No window may be empty.
pub fn extremes(array: &Array, windows: &[Window]) -> Vec<FloatRange> {
    let runs = Runs::new(array.shape(), windows);
    let (dtype, bytes) = (array.dtype(), &array.bytes()[..]);
    let from_bits =
        |bits: i32| of_scalar(dtype, encoding::decode(dtype, bits as u64 & (u64::MAX >> (64 - dtype.bits()))));
    let half = |bits: i16| bits ^ ((bits >> 15) & i16::MAX);
    let quick = match dtype {
        DType::F32 => runs.by_keys(
            bytes.as_chunks().0,
            |raw| ordered(i32::from_le_bytes(raw)),
            |key| FloatRange::point(f32::from_bits(ordered(key) as u32).into()),
        ),
        DType::F16 | DType::BF16 => {
            runs.by_keys(bytes.as_chunks().0, |raw| half(i16::from_le_bytes(raw)), |key| from_bits(half(key).into()))
        }
        DType::I8 => runs.by_keys(bytes, |raw| raw as i8, |key| FloatRange::point(key.into())),
        DType::U8 => runs.by_keys(bytes, |raw| raw, |key| FloatRange::point(key.into())),
        DType::Bool => runs.by_keys(bytes, |raw| raw, |key| from_bits(key.into())),
        DType::I32 => runs.by_keys(bytes.as_chunks().0, i32::from_le_bytes, from_bits),
        _ => None,
    };
    quick.unwrap_or_else(|| runs.one_by_one(array))
}

/// The windows as runs of neighbouring elements.
struct Runs {
    /// For each outer axis: its length, and its strides in the array and among the cells.
    outer: Vec<(usize, usize, usize)>,
    first: usize,
    length: usize,
    /// Whether each element of a run has a cell of its own.
    kept: bool,
    cells: usize,
}

impl Runs {
    fn new(shape: &[usize], windows: &[Window]) -> Self {
        let mut runs = Self { outer: Vec::new(), first: 0, length: 1, kept: false, cells: 1 };
        let mut stride = 1;
        for (window, dim) in windows.iter().zip(shape).rev() {
            runs.first += window.start * stride;
            let adjoins = runs.outer.is_empty() && runs.length == stride;
            if adjoins && (stride == 1 || window.kept == runs.kept && stride * window.length <= TASK) {
                (runs.length, runs.kept) = (stride * window.length, window.kept);
            } else {
                runs.outer.push((window.length, stride, if window.kept { runs.cells } else { 0 }));
            }
            runs.cells *= if window.kept { window.length } else { 1 };
            stride *= dim;
        }
        runs
    }

    fn count(&self) -> usize {
        self.outer.iter().map(|(length, ..)| length).product()
    }

    /// The first element and the first cell of a run.
    #[inline]
    fn start(&self, mut run: usize) -> (usize, usize) {
        self.outer.iter().fold((self.first, 0), |(element, cell), (length, stride, cell_stride)| {
            let position = run % length;
            run /= length;
            (element + position * stride, cell + position * cell_stride)
        })
    }

    /// Compares integer keys that order as the elements do. `None` if it meets NaN or an infinity,
    /// which hides the finite extremes.
    fn by_keys<T: Copy + Sync, K: Key>(
        &self,
        elements: &[T],
        key: impl Fn(T) -> K + Sync,
        value: impl Fn(K) -> FloatRange,
    ) -> Option<Vec<FloatRange>> {
        let (count, each) = (self.count(), (4 * TASK).max(16 * self.cells).div_ceil(self.length));
        let task = |task: usize| {
            let (mut least, mut most) = (vec![K::NO_ENDS.0; self.cells], vec![K::NO_ENDS.1; self.cells]);
            vectorised(
                #[inline(always)]
                || {
                    for run in task * each..count.min((task + 1) * each) {
                        let (first, cell) = self.start(run);
                        let run = &elements[first..][..self.length];
                        if self.kept {
                            for ((least, most), element) in least[cell..].iter_mut().zip(&mut most[cell..]).zip(run) {
                                (*least, *most) = (key(*element).min(*least), key(*element).max(*most));
                            }
                        } else {
                            (least[cell], most[cell]) = widen_ends(run, &key, (least[cell], most[cell]));
                        }
                    }
                },
            );
            least.into_iter().zip(most).collect::<Vec<_>>()
        };
        let merge =
            |a: Vec<(K, K)>, b: Vec<(K, K)>| a.iter().zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).collect();
        let ends = if count <= each {
            task(0)
        } else {
            (0..count.div_ceil(each)).into_par_iter().map(task).reduce_with(merge)?
        };
        ends.into_iter()
            .map(|(least, most)| Some(value(least).join(&value(most))).filter(|range| range.is_finite()))
            .collect()
    }

    fn one_by_one(&self, array: &Array) -> Vec<FloatRange> {
        let mut cells = vec![FloatRange::EMPTY; self.cells];
        for (first, cell) in (0..self.count()).map(|run| self.start(run)) {
            for at in 0..self.length {
                let cell = &mut cells[cell + if self.kept { at } else { 0 }];
                *cell = cell.join(&of_scalar(array.dtype(), array.get(first + at)));
            }
        }
        cells
    }
}
