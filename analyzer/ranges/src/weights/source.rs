//! Weights as an expression over stored arrays, such as a transposed or dequantised matrix, that is
//! computed one row at a time and never held whole.

use std::ops::Range;

use tensorproof_domains::grid::{Axis, volume};
use tensorproof_domains::vectorised;
use tensorproof_ir::stage::{Binary, TensorId};
use tensorproof_ir::{Array, DType};

use super::SameArray;

#[derive(Clone, PartialEq)]
pub struct Source {
    /// The variables on which the weights depend. After [`Source::arrange`], those of a row come last.
    pub axes: Vec<Axis>,
    reads: Vec<Read>,
    term: Term,
    /// How far a runtime's weight may be from the computed one: a share of it, and an amount.
    pub error: (f64, f64),
}

/// Rows of 8-bit integers.
pub struct Bytes<'a> {
    pub all: &'a [u8],
    /// The position of the first weight.
    pub first: i64,
    /// Xored with this, a byte orders as its value does.
    pub flip: u8,
}

/// An element of an array, whose offset is a sum of one share for each variable.
#[derive(Clone, PartialEq)]
pub struct Read {
    id: TensorId,
    array: SameArray,
    first: i64,
    shares: Vec<(u32, Vec<i64>)>,
    /// The offsets of a row's elements from its first.
    row: Row,
}

#[derive(Clone, PartialEq)]
enum Row {
    Repeated,
    Contiguous,
    Scattered(Vec<i64>),
}

#[derive(Clone, PartialEq)]
pub enum Term {
    Read(usize),
    Literal(f64),
    Binary(Binary, Box<Term>, Box<Term>),
    /// The same value if it lies between the ends. Otherwise NaN, which spoils the pass.
    Between(Box<Term>, f64, f64),
}

impl Source {
    /// `None` where the weights are mostly copies.
    pub fn new(reads: Vec<Read>, term: Term, error: (f64, f64)) -> Option<Self> {
        let shares = reads.iter().flat_map(|read| &read.shares);
        let mut axes: Vec<Axis> = shares.map(|(variable, shares)| (*variable, shares.len())).collect();
        axes.sort_unstable();
        axes.dedup();
        // A byte may pack several weights. Far more weights than that are copies, and not worth a pass.
        let main = reads
            .iter()
            .max_by_key(|read| read.array.0.len())
            .filter(|main| volume(&axes) <= 8 * main.array.0.len() + super::TASK)?;
        let step = |variable: u32| main.share(variable, 1).abs_diff(main.share(variable, 0));
        axes.sort_by_key(|(variable, _)| {
            std::cmp::Reverse(if main.varies_with(*variable) { step(*variable) } else { u64::MAX })
        });
        Some(Self { axes, reads, term, error })
    }

    /// Makes the last `count` axes those of a row.
    pub fn arrange(&mut self, count: usize) {
        for read in &mut self.reads {
            let row = self.axes[self.axes.len() - count..].iter().fold(vec![0], |outer, &(variable, extent)| {
                let read = &*read;
                outer.iter().flat_map(|base| (0..extent).map(move |at| base + read.share(variable, at))).collect()
            });
            read.row = match () {
                () if row.iter().zip(0..).all(|(offset, at)| *offset == at) => Row::Contiguous,
                () if row.iter().all(|offset| *offset == 0) => Row::Repeated,
                () => Row::Scattered(row),
            };
        }
    }

    /// For each point of the axes, its share of each array's offset.
    pub fn shares(&self, axes: &[Axis]) -> Vec<Vec<i64>> {
        let of_read = |read: &Read| {
            axes.iter().fold(vec![0], |outer, &(variable, extent)| {
                outer.iter().flat_map(|base| (0..extent).map(move |at| base + read.share(variable, at))).collect()
            })
        };
        self.reads.iter().map(of_read).collect()
    }

    pub fn first_tensor(&self) -> Option<TensorId> {
        self.reads.first().map(|read| read.id)
    }

    pub(super) fn first_array(&self) -> Option<&SameArray> {
        self.reads.first().map(|read| &read.array)
    }

    /// The array's elements and the first weight's position, if the weights are rows of `float32` as it stores them.
    pub fn as_stored(&self) -> Option<(&[[u8; 4]], i64)> {
        let (Term::Read(_), [read]) = (&self.term, &self.reads[..]) else { return None };
        let in_place = read.array.0.dtype() == DType::F32 && matches!(read.row, Row::Contiguous);
        in_place.then(|| (read.array.0.bytes().as_chunks().0, read.first))
    }

    /// The weights, if they are rows of bytes less a zero point of their type that does not vary along these axes.
    pub(super) fn as_bytes(&self, axes: &[Axis]) -> Option<Bytes<'_>> {
        let (read, zero) = match (&self.term, &self.reads[..]) {
            (Term::Read(_), [read]) => (read, None),
            (Term::Between(difference, ..=-255.0, 255.0..), [read, zero])
                if **difference == Term::Binary(Binary::Sub, Term::Read(0).into(), Term::Read(1).into()) =>
            {
                (read, Some(zero))
            }
            _ => return None,
        };
        let dtype = read.array.0.dtype();
        let is_steady =
            |zero: &Read| zero.array.0.dtype() == dtype && !axes.iter().any(|axis| zero.varies_with(axis.0));
        let usable =
            matches!(dtype, DType::I8 | DType::U8) && read.row == Row::Contiguous && zero.is_none_or(is_steady);
        let flip = if dtype == DType::I8 { 128 } else { 0 };
        usable.then(|| Bytes { all: read.array.0.bytes(), first: read.first, flip })
    }

    /// The zero points of some columns, flipped as the bytes are. `offset_of` is as for [`Self::fill`].
    pub(super) fn zero_points(
        &self,
        bytes: &Bytes,
        offset_of: &dyn Fn(usize) -> i64,
        columns: Range<usize>,
    ) -> Vec<i16> {
        let mut zeros = vec![0.0; columns.len()];
        self.reads.get(1).into_iter().for_each(|zero| zero.fill(offset_of(1), columns.start, &mut zeros));
        zeros.into_iter().map(|zero| zero as i16 + i16::from(bytes.flip)).collect()
    }

    /// Whether the weights are the elements of one array, each once.
    pub fn is_permutation(&self) -> bool {
        let [read] = &self.reads[..] else { return false };
        let mut stride = 1;
        let is_dense = self.axes.iter().rev().all(|&(variable, extent)| {
            let step = stride;
            stride *= extent as i64;
            (0..extent).all(|at| read.share(variable, at) == step * at as i64)
        });
        is_dense && stride == read.array.0.len() as i64
    }

    /// Every weight, in row-major order over the axes.
    pub fn all(&mut self) -> Vec<f64> {
        let outer = self.axes.len().saturating_sub(1);
        self.arrange(self.axes.len() - outer);
        let (shares, width) = (self.shares(&self.axes[..outer]), volume(&self.axes[outer..]));
        let (mut weights, mut room) = (Vec::with_capacity(volume(&self.axes)), vec![0.0; width * self.rows_of_room()]);
        (0..volume(&self.axes[..outer]))
            .for_each(|at| weights.extend_from_slice(self.fill(&|read| shares[read][at], 0, &mut room)));
        weights
    }

    /// How many rows [`Self::fill`] needs to compute one.
    pub fn rows_of_room(&self) -> usize {
        self.term.depth()
    }

    /// Computes part of a row. `offset_of` gives, for each array, the shares of the other axes.
    pub fn fill<'r>(&self, offset_of: &dyn Fn(usize) -> i64, first_column: usize, room: &'r mut [f64]) -> &'r [f64] {
        let (row, spare) = room.split_at_mut(room.len() / self.rows_of_room());
        self.compute(&self.term, offset_of, first_column, row, spare);
        row
    }

    fn compute(
        &self,
        term: &Term,
        offset_of: &dyn Fn(usize) -> i64,
        column: usize,
        row: &mut [f64],
        spare: &mut [f64],
    ) {
        match term {
            Term::Read(read) => self.reads[*read].fill(offset_of(*read), column, row),
            Term::Literal(value) => row.fill(*value),
            &Term::Between(ref inner, low, high) => {
                self.compute(inner, offset_of, column, row, spare);
                let checked = |value: f64| if (low <= value) & (value <= high) { value } else { f64::NAN };
                vectorised(
                    #[inline(always)]
                    || row.iter_mut().for_each(|value| *value = checked(*value)),
                );
            }
            Term::Binary(op, a, b) => {
                self.compute(a, offset_of, column, row, spare);
                let (other, spare) = spare.split_at_mut(row.len());
                self.compute(b, offset_of, column, other, spare);
                let pairs = row.iter_mut().zip(other.iter().copied());
                let bitwise = |a: f64, b: f64, result: i64| if a >= 0.0 && b >= 0.0 { result as f64 } else { f64::NAN };
                match op {
                    Binary::Add => pairs.for_each(|(a, b)| *a += b),
                    Binary::Sub => pairs.for_each(|(a, b)| *a -= b),
                    Binary::Mul => pairs.for_each(|(a, b)| *a *= b),
                    Binary::Div => pairs.for_each(|(a, b)| *a /= b),
                    Binary::And => pairs.for_each(|(a, b)| *a = bitwise(*a, b, *a as i64 & b as i64)),
                    _ => pairs.for_each(|(a, b)| *a = bitwise(*a, b, *a as i64 >> (b as u32).min(63))),
                }
            }
        }
    }
}

impl Term {
    fn depth(&self) -> usize {
        match self {
            Self::Read(_) | Self::Literal(_) => 1,
            Self::Between(inner, ..) => inner.depth(),
            Self::Binary(_, a, b) => a.depth().max(1 + b.depth()),
        }
    }
}

impl Read {
    /// `shares` has, for each variable, what each of its values adds to the offset `first`.
    pub fn new(id: TensorId, array: &Array, first: i64, shares: Vec<(u32, Vec<i64>)>) -> Self {
        Self { id, array: SameArray(array.clone()), first, shares, row: Row::Repeated }
    }

    fn varies_with(&self, variable: u32) -> bool {
        self.shares.iter().any(|(number, _)| *number == variable)
    }

    fn share(&self, variable: u32, position: usize) -> i64 {
        self.shares.iter().find(|(number, _)| *number == variable).map_or(0, |(_, shares)| shares[position])
    }

    fn fill(&self, offset: i64, column: usize, row: &mut [f64]) {
        let bytes = &self.array.0.bytes()[..];
        match self.array.0.dtype() {
            DType::F32 => self.convert(bytes.as_chunks().0, |raw| f32::from_le_bytes(raw).into(), offset, column, row),
            DType::I8 => self.convert(bytes, |raw| (raw as i8).into(), offset, column, row),
            DType::U8 => self.convert(bytes, f64::from, offset, column, row),
            DType::F16 => {
                self.convert(bytes.as_chunks().0, |raw| from_half(u16::from_le_bytes(raw)), offset, column, row)
            }
            DType::BF16 => {
                let value = |raw| f32::from_bits(u32::from(u16::from_le_bytes(raw)) << 16).into();
                self.convert(bytes.as_chunks().0, value, offset, column, row);
            }
            _ => {
                for (at, weight) in (column..).zip(row) {
                    *weight = self.array.0.get((self.first + offset + self.row.offset(at)) as usize).to_f64();
                }
            }
        }
    }

    fn convert<T: Copy>(&self, elements: &[T], value: impl Fn(T) -> f64, offset: i64, column: usize, row: &mut [f64]) {
        let first = self.first + offset;
        match &self.row {
            Row::Repeated => row.fill(value(elements[first as usize])),
            Row::Contiguous => {
                let pairs = row.iter_mut().zip(&elements[first as usize + column..]);
                vectorised(
                    #[inline(always)]
                    || pairs.for_each(|(weight, raw)| *weight = value(*raw)),
                );
            }
            Row::Scattered(offsets) => {
                row.iter_mut()
                    .zip(&offsets[column..])
                    .for_each(|(weight, at)| *weight = value(elements[(first + at) as usize]));
            }
        }
    }
}

impl Row {
    fn offset(&self, column: usize) -> i64 {
        match self {
            Self::Repeated => 0,
            Self::Contiguous => column as i64,
            Self::Scattered(offsets) => offsets[column],
        }
    }
}

/// The value of a finite `float16`, and NaN for the others, without a branch.
#[inline]
fn from_half(bits: u16) -> f64 {
    // Moved to the top of an `f64`, the fields read as the same number times a power of two.
    let magnitude = u64::from(bits & 0x7fff);
    let normal = f64::from_bits((magnitude << 42) + ((1023 - 15) << 52));
    let size = if magnitude < 0x400 { 2.0 * normal - 1.0 / 16384.0 } else { normal };
    if size > 65504.0 { f64::NAN } else { f64::from_bits(size.to_bits() | u64::from(bits >> 15) << 63) }
}
