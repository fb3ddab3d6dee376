//! Reads and writes rows of elements in their stored form.

use std::sync::LazyLock;

use bytemuck::{Pod, pod_read_unaligned};
use tensorproof_ir::encoding::{decode, encode};
use tensorproof_ir::{Array, Class, DType, Scalar};

use crate::lanes::{Lanes, Positions};
use crate::scalar;

static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=0xffff).map(|bits| decode(DType::F16, bits).to_f64() as f32).collect());

/// The bytes that an element takes while its tensor is being written.
pub fn width(dtype: DType) -> usize {
    if dtype.class() == Class::Opaque { 32 } else { dtype.bits().div_ceil(8) }
}

/// Every element, as the nearest `f64`.
pub fn floats(array: &Array) -> Vec<f64> {
    match read(array, &Positions::ramp(0), array.len()) {
        Lanes::Float(values) => values,
        Lanes::Int(values) => values.into_iter().map(|value| value as f64).collect(),
    }
}

/// Every element, as the nearest `f32`.
pub fn singles(array: &Array) -> Vec<f32> {
    let (all, count, halves) = (&Positions::ramp(0), array.len(), &HALVES);
    match array.dtype() {
        DType::F32 => gather(array, all, count, |value: f32| value),
        DType::F16 => {
            let halves: &[f32] = halves;
            gather(array, all, count, |bits: u16| halves[usize::from(bits)])
        }
        DType::BF16 => gather(array, all, count, |bits: u16| f32::from_bits(u32::from(bits) << 16)),
        _ => array.iter().map(|value| value.to_f64() as f32).collect(),
    }
}

/// Whether the tensor holds an infinity, and whether it holds a NaN.
pub fn non_finite(array: &Array) -> (bool, bool) {
    let halves = || array.bytes().as_chunks().0.iter().map(|bytes| u32::from(u16::from_le_bytes(*bytes) & 0x7fff));
    let words = || array.bytes().as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes) & 0x7fff_ffff);
    let tally =
        |infinity: u32| move |(inf, nan): (bool, bool), bits: u32| (inf | (bits == infinity), nan | (bits > infinity));
    match array.dtype() {
        DType::F32 => words().fold((false, false), tally(0x7f80_0000)),
        DType::F16 => halves().fold((false, false), tally(0x7c00)),
        DType::BF16 => halves().fold((false, false), tally(0x7f80)),
        dtype if dtype.is_float() => {
            let any = |test: fn(f64) -> bool| array.iter().any(|value| test(value.to_f64()));
            (any(f64::is_infinite), any(f64::is_nan))
        }
        _ => (false, false),
    }
}

/// The elements at flat offsets, which the caller has checked.
pub fn read(array: &Array, offsets: &Positions, count: usize) -> Lanes {
    match array.dtype() {
        DType::F32 => Lanes::Float(gather(array, offsets, count, |value: f32| value.into())),
        DType::F64 => Lanes::Float(gather(array, offsets, count, |value: f64| value)),
        DType::F16 => {
            let halves: &[f32] = &HALVES;
            Lanes::Float(gather(array, offsets, count, |bits: u16| halves[usize::from(bits)].into()))
        }
        DType::BF16 => {
            Lanes::Float(gather(array, offsets, count, |bits: u16| f32::from_bits(u32::from(bits) << 16).into()))
        }
        DType::I64 => Lanes::Int(gather(array, offsets, count, |value: i64| value.into())),
        DType::I32 => Lanes::Int(gather(array, offsets, count, |value: i32| value.into())),
        DType::I8 => Lanes::Int(gather(array, offsets, count, |value: i8| value.into())),
        DType::U8 => Lanes::Int(gather(array, offsets, count, |value: u8| value.into())),
        DType::Bool => Lanes::Int(gather(array, offsets, count, |value: u8| (value != 0).into())),
        dtype => Lanes::collect(dtype, (0..count).map(|lane| array.get(offsets.at(lane) as usize))),
    }
}

#[inline]
fn gather<S: Pod, T>(array: &Array, offsets: &Positions, count: usize, convert: impl Fn(S) -> T) -> Vec<T> {
    let (data, width): (&[u8], _) = (array.bytes(), size_of::<S>());
    let at = |offset: i64| convert(pod_read_unaligned(&data[offset as usize * width..][..width]));
    match *offsets {
        Positions::Ramp { start, step: 1 } => {
            let row = &data[start as usize * width..][..count * width];
            row.chunks_exact(width).map(|bytes| convert(pod_read_unaligned(bytes))).collect()
        }
        Positions::Ramp { start, step } => (0..count as i64).map(|lane| at(start + lane * step)).collect(),
        Positions::Each(ref each) => each.iter().map(|offset| at(*offset)).collect(),
    }
}

/// A tensor that is being written, with whole bytes for each element.
pub struct Buffer {
    dtype: DType,
    shape: Vec<usize>,
    data: Vec<u8>,
}

impl Buffer {
    /// The size must have been admitted.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.to_vec(), data: vec![0; Array::count(shape).unwrap_or(0) * width(dtype)] }
    }

    /// There must be a part, and none may be empty.
    pub fn concatenated(parts: &[Self], axis: usize) -> Self {
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        let blocks: usize = shape[..axis].iter().product();
        let mut data = Vec::with_capacity(parts.iter().map(|part| part.data.len()).sum());
        for block in 0..blocks {
            for part in parts {
                let length = part.data.len() / blocks;
                data.extend_from_slice(&part.data[block * length..][..length]);
            }
        }
        Self { dtype: parts[0].dtype, shape, data }
    }

    /// Writes values that are already of the buffer's type.
    pub fn write(&mut self, offsets: &Positions, count: usize, values: &Lanes) {
        let dtype = self.dtype;
        match (values, dtype) {
            (Lanes::Float(values), DType::F32) => self.spread(offsets, count, values, |value| value as f32),
            (Lanes::Float(values), DType::F64) => self.spread(offsets, count, values, |value| value),
            (Lanes::Float(values), DType::F16) => self.spread(offsets, count, values, half_bits),
            (Lanes::Float(values), DType::BF16) => self.spread(offsets, count, values, brain_bits),
            (Lanes::Float(values), _) => {
                self.spread(offsets, count, values, |value| encode(dtype, Scalar::Float(value)) as u8);
            }
            (Lanes::Int(values), _) => match width(dtype) {
                1 => self.spread(offsets, count, values, |value| value as u8),
                2 => self.spread(offsets, count, values, |value| value as u16),
                4 => self.spread(offsets, count, values, |value| value as u32),
                8 => self.spread(offsets, count, values, |value| value as u64),
                _ => self.spread(offsets, count, values, |value| [value, 0]),
            },
        }
    }

    #[inline]
    fn spread<T: Copy, S: Pod>(&mut self, offsets: &Positions, count: usize, values: &[T], convert: impl Fn(T) -> S) {
        let width = size_of::<S>();
        if let (Positions::Ramp { start, step: 1 }, true) = (offsets, values.len() == count) {
            let row = self.data[*start as usize * width..].chunks_exact_mut(width);
            return row
                .zip(values)
                .for_each(|(bytes, value)| bytes.copy_from_slice(bytemuck::bytes_of(&convert(*value))));
        }
        for lane in 0..count {
            let stored = convert(values[lane.min(values.len() - 1)]);
            self.data[offsets.at(lane) as usize * width..][..width].copy_from_slice(bytemuck::bytes_of(&stored));
        }
    }

    pub fn get(&self, offset: usize) -> Scalar {
        let width = width(self.dtype);
        decode(
            self.dtype,
            self.data[offset * width..][..width].iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)),
        )
    }

    /// Opaque elements are held as [`handle`]s into the sources.
    pub fn finish(self, sources: &[Array]) -> Array {
        let (dtype, shape) = (self.dtype, self.shape.clone());
        let copied = || {
            self.data.chunks_exact(width(dtype)).map(|bytes| {
                let handle: i128 = pod_read_unaligned(&bytes[..16]);
                Some((sources.get(((handle >> 64) as usize).checked_sub(1)?)?, handle as u64 as usize))
            })
        };
        let array = match dtype {
            DType::String => {
                let text = |(source, offset): (&Array, usize)| source.strings()?.get(offset).cloned();
                Array::from_strings(shape, copied().map(|from| from.and_then(text).unwrap_or_default()).collect())
            }
            DType::C64 | DType::C128 => {
                let size = dtype.bits() / 8;
                let bytes = copied().flat_map(|from| match from {
                    Some((source, offset)) => &source.bytes()[offset * size..][..size],
                    None => &[0; 16][..size],
                });
                Array::from_vec(dtype, shape, bytes.copied().collect())
            }
            _ if dtype.bits() < 8 => Some(Array::from_fn(dtype, shape, |offset| self.get(offset))),
            _ => Array::from_bytes(dtype, shape, self.data.into()),
        };
        array.expect("a buffer has as many elements as its shape")
    }
}

/// Stands for an opaque element, which can only be moved. 0 stands for a blank one.
pub fn handle(source: usize, offset: i64) -> i128 {
    (source as i128 + 1) << 64 | i128::from(offset)
}

/// The bits of the nearest `float16` or, for any other type, `bfloat16`.
#[inline]
pub fn sixteen_bits(dtype: DType, value: f64) -> u16 {
    match dtype {
        DType::F16 => half_bits(scalar::round(DType::F16, value)),
        _ => brain_bits(scalar::round(DType::BF16, value)),
    }
}

/// The bits of a value that `bfloat16` holds exactly.
#[inline]
fn brain_bits(value: f64) -> u16 {
    ((value as f32).to_bits() >> 16) as u16
}

/// The bits of a value that `float16` holds exactly.
#[inline]
fn half_bits(value: f64) -> u16 {
    let bits = value.to_bits();
    let (sign, exponent) = ((bits >> 48) as u16 & 0x8000, (bits >> 52) & 0x7ff);
    match exponent {
        ..=1008 => sign | (value.abs() * f64::from(1 << 24)) as u16,
        1009..=1038 => sign | ((exponent - 1008) << 10 | (bits >> 42) & 0x3ff) as u16,
        _ => encode(DType::F16, Scalar::Float(value)) as u16,
    }
}
