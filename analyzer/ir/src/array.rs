//! Tensors whose elements are known: weights, inputs and results.

use std::fmt;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;

use crate::{DType, Scalar, encoding};

/// Row-major elements in ONNX's raw layout: little-endian, packed below 8 bits, and not always aligned.
/// Cloning shares them, and they may live in a memory map.
#[derive(Clone, PartialEq)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    data: Bytes,
    strings: Option<Arc<[Vec<u8>]>>,
}

impl Array {
    /// `None` unless the data has exactly the length that the shape needs.
    pub fn from_bytes(dtype: DType, shape: Vec<usize>, data: Bytes) -> Option<Self> {
        let fits = dtype != DType::String && Self::byte_length(dtype, &shape) == Some(data.len());
        fits.then_some(Self { dtype, shape, data, strings: None })
    }

    /// Takes over elements that already have the type's layout, such as `f32` for `float32`.
    pub fn from_vec<T: Pod + Send>(dtype: DType, shape: Vec<usize>, elements: Vec<T>) -> Option<Self> {
        struct Owner<T>(Vec<T>);
        impl<T: Pod> AsRef<[u8]> for Owner<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self::from_bytes(dtype, shape, Bytes::from_owner(Owner(elements)))
    }

    pub fn from_strings(shape: Vec<usize>, strings: Vec<Vec<u8>>) -> Option<Self> {
        let fits = Self::count(&shape) == Some(strings.len());
        fits.then(|| Self { dtype: DType::String, shape, data: Bytes::new(), strings: Some(strings.into()) })
    }

    /// Floats are rounded to nearest and integers wrap. Opaque elements are left blank.
    pub fn from_fn(dtype: DType, shape: Vec<usize>, mut element: impl FnMut(usize) -> Scalar) -> Self {
        let count = Self::count(&shape).unwrap_or(0);
        if dtype == DType::String {
            return Self { dtype, shape, data: Bytes::new(), strings: Some(vec![Vec::new(); count].into()) };
        }
        let mut data = vec![0; (count * dtype.bits()).div_ceil(8)];
        for index in 0..count {
            encoding::write(&mut data, dtype, index, encoding::encode(dtype, element(index)));
        }
        Self { dtype, shape, data: data.into(), strings: None }
    }

    pub fn scalar(dtype: DType, value: Scalar) -> Self {
        Self::from_fn(dtype, Vec::new(), |_| value)
    }

    /// A vector of `int64`.
    pub fn ints(values: &[i64]) -> Self {
        Self::from_fn(DType::I64, vec![values.len()], |index| Scalar::Int(values[index].into()))
    }

    /// A vector of `float32`.
    pub fn floats(values: &[f32]) -> Self {
        Self::from_fn(DType::F32, vec![values.len()], |index| Scalar::Float(values[index].into()))
    }

    /// The number of elements of a shape, unless it overflows.
    pub fn count(shape: &[usize]) -> Option<usize> {
        if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1usize, |count, dim| count.checked_mul(*dim)) }
    }

    pub fn byte_length(dtype: DType, shape: &[usize]) -> Option<usize> {
        Some(Self::count(shape)?.checked_mul(dtype.bits())?.div_ceil(8))
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn len(&self) -> usize {
        Self::count(&self.shape).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> &Bytes {
        &self.data
    }

    pub fn strings(&self) -> Option<&[Vec<u8>]> {
        self.strings.as_deref()
    }

    /// The element at a flat index below `len`. An opaque element reads as 0.
    pub fn get(&self, index: usize) -> Scalar {
        encoding::decode(self.dtype, encoding::read(&self.data, self.dtype, index))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The vector of the elements at these flat indices.
    pub fn pick(&self, indices: &[usize]) -> Self {
        let picked = Self::from_fn(self.dtype, vec![indices.len()], |at| self.get(indices[at]));
        let strings = self.strings().map(|strings| indices.iter().map(|index| strings[*index].clone()).collect());
        Self { strings, ..picked }
    }

    /// Each element as a program would write it: a string in quotes, and a float with no more digits than its type has.
    pub fn literals(&self) -> Vec<String> {
        let literal = |index: usize| match (self.strings(), self.get(index)) {
            (Some(strings), _) => format!("{:?}", String::from_utf8_lossy(&strings[index])),
            (None, Scalar::Float(value)) if self.dtype.bits() <= 32 => format!("{:?}", value as f32),
            (None, number) => number.to_string(),
        };
        (0..self.len()).map(literal).collect()
    }

    /// The same elements in a shape that has as many.
    pub fn reshaped(&self, shape: Vec<usize>) -> Option<Self> {
        (Self::count(&shape) == Some(self.len())).then(|| Self { shape, ..self.clone() })
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown: Vec<_> = self.iter().take(16).map(|element| element.to_string()).collect();
        write!(f, "{}{:?} {{{}{}}}", self.dtype, self.shape, shown.join(", "), if self.len() > 16 { ", …" } else { "" })
    }
}
