//! Between `TensorProto` and [`Array`]. Each error continues the sentence "the tensor …".

use bytes::Bytes;
use tensorproof_ir::graph::Constant;
use tensorproof_ir::{Array, DType, encoding};

use crate::external::ExternalData;
use crate::proto::{SparseTensorProto, TensorProto};

const MAX_RANK: usize = 64;

pub fn dense(mut message: TensorProto, external: &mut ExternalData) -> Result<Array, String> {
    let dtype = DType::from_code(message.data_type.into())
        .ok_or_else(|| format!("has the unknown element type {}", message.data_type))?;
    let shape = shape(&message.dims)?;
    if message.segment.is_some() {
        return Err("is stored in segments, which no runtime reads".into());
    }
    let mismatch = |needed: usize, found: usize, unit: &str| {
        format!("is {dtype}{:?}, which needs {needed} {unit}, but it holds {found}", message.dims)
    };
    let (count, length) = Array::count(&shape).zip(Array::byte_length(dtype, &shape)).ok_or_else(|| absurd(&shape))?;
    if dtype == DType::String {
        let found = message.string_data.len();
        return Array::from_strings(shape, message.string_data).ok_or_else(|| mismatch(count, found, "strings"));
    }
    let data = if message.is_external {
        Some(external.bytes(&message.external_data, length)?)
    } else {
        message.raw_data.take()
    };
    if let Some(data) = data {
        let found = data.len();
        return Array::from_bytes(dtype, shape, data).ok_or_else(|| mismatch(length, found, "bytes"));
    }
    let width = entry_bits(dtype);
    let needed = count * dtype.bits() / width + usize::from(!(count * dtype.bits()).is_multiple_of(width));
    let (found, array) = match dtype {
        DType::F32 | DType::C64 => (message.float_data.len(), Array::from_vec(dtype, shape, message.float_data)),
        DType::F64 | DType::C128 => (message.double_data.len(), Array::from_vec(dtype, shape, message.double_data)),
        DType::I64 => (message.int64_data.len(), Array::from_vec(dtype, shape, message.int64_data)),
        DType::U64 => (message.uint64_data.len(), Array::from_vec(dtype, shape, message.uint64_data)),
        DType::U32 => {
            let data = packed(dtype, message.uint64_data.iter().copied());
            (message.uint64_data.len(), Array::from_bytes(dtype, shape, data))
        }
        _ => {
            let entry_type = if width == dtype.bits() { dtype } else { DType::U8 };
            let bits = |entry: &i32| if dtype == DType::Bool { (*entry != 0).into() } else { *entry as u64 };
            let data = packed(entry_type, message.int32_data.iter().map(bits));
            (message.int32_data.len(), Array::from_bytes(dtype, shape, data))
        }
    };
    array.filter(|_| found == needed).ok_or_else(|| mismatch(needed, found, "values"))
}

/// The bits that one entry of a typed field holds: half a complex number, or a byte of 2- or 4-bit elements.
pub fn entry_bits(dtype: DType) -> usize {
    match (dtype, dtype.bits()) {
        (DType::C64 | DType::C128, bits) => bits / 2,
        (_, 2 | 4) => 8,
        (_, bits) => bits,
    }
}

/// The raw layout of elements that are each given by their low bits.
pub fn packed(dtype: DType, elements: impl ExactSizeIterator<Item = u64>) -> Bytes {
    let mut data = vec![0; (elements.len() * dtype.bits()).div_ceil(8)];
    for (index, bits) in elements.enumerate() {
        encoding::write(&mut data, dtype, index, bits & (u64::MAX >> (64 - dtype.bits())));
    }
    data.into()
}

pub fn sparse(message: SparseTensorProto, external: &mut ExternalData) -> Result<Constant, String> {
    let shape = shape(&message.dims)?;
    let values = dense(message.values.ok_or("is sparse but has no values")?, external)?;
    let indices = message.indices.map_or(Ok(Array::ints(&[])), |indices| dense(indices, external))?;
    let extents = match *indices.shape() {
        [count] if count == values.len() => vec![shape.iter().product()],
        [count, rank] if count == values.len() && rank == shape.len() => shape.clone(),
        _ => return Err(format!("has {} values but indices of shape {:?}", values.len(), indices.shape())),
    };
    if values.shape().len() != 1 || !indices.dtype().is_integer() {
        return Err("is sparse, so it needs a vector of values and integer indices".into());
    }
    let position = |value: usize| {
        extents.iter().enumerate().try_fold(0, |flat, (axis, &extent)| {
            match indices.get(value * extents.len() + axis).to_i128() {
                index if (0..extent as i128).contains(&index) => Ok(flat * extent as i64 + index as i64),
                index => Err(format!("has the sparse index {index}, outside its shape {shape:?}")),
            }
        })
    };
    let positions = (0..values.len()).map(position).collect::<Result<Vec<i64>, _>>()?;
    let mut sorted = positions.clone();
    sorted.sort_unstable();
    if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(format!("has two values at the sparse position {}", pair[0]));
    }
    Ok(Constant::Sparse { shape, values, positions: Array::ints(&positions) })
}

/// Refuses dims that no machine could hold, even beside a zero, so that strides never overflow.
pub fn shape(dims: &[i64]) -> Result<Vec<usize>, String> {
    if dims.len() > MAX_RANK {
        return Err(format!("has {} dims, and the limit is {MAX_RANK}", dims.len()));
    }
    let size = |dim: &i64| usize::try_from(*dim).map_err(|_| format!("has the negative dim {dim}"));
    let shape = dims.iter().map(size).collect::<Result<Vec<_>, _>>()?;
    dims.iter().try_fold(1i64, |count, dim| count.checked_mul(*dim.max(&1))).ok_or_else(|| absurd(&shape))?;
    Ok(shape)
}

fn absurd(shape: &[usize]) -> String {
    format!("has the dims {shape:?}, more elements than any machine can address")
}

pub fn message(name: &str, array: &Array) -> TensorProto {
    TensorProto {
        name: name.to_owned(),
        dims: array.shape().iter().map(|dim| *dim as i64).collect(),
        data_type: array.dtype().code() as i32,
        raw_data: array.strings().is_none().then(|| array.bytes().clone()),
        string_data: array.strings().unwrap_or_default().to_vec(),
        ..TensorProto::default()
    }
}
