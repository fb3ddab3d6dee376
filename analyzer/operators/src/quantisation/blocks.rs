//! ONNX Runtime's operators on weights of a few bits, which have a scale for each block.

use super::kernels::{rounded_in_blocks, with_zero_points_apart};
use super::linear::dequantised;
use crate::parts::broadcast::Stretched;
use crate::parts::microsoft::{plus_bias, without};
use crate::prelude::*;
use crate::products::matrix::matmul;

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "MatMulNBits" 1 => matmul_of_blocks,
    "GatherBlockQuantized" 1 => gather_of_blocks,
];

fn bits(cx: &Cx) -> Result<i64> {
    let bits = cx.attribute_or("bits", 4i64)?;
    ensure([2, 4, 8].contains(&bits), || format!("`bits` must be 2, 4 or 8, but is {bits}")).map(|()| bits)
}

fn block_size(cx: &Cx, default: Option<i64>) -> Result<Size> {
    let block = cx.positive("block_size", default)?;
    let fits = block.as_usize().is_some_and(|block| block >= 16 && block.is_power_of_two());
    ensure(fits, || format!("`block_size` must be a power of two from 16 up, but is {block}")).map(|()| block)
}

/// The code at a position, where the last axis is packed into bytes, low bits first.
fn unpacked(bytes: &Tensor, at: &[Size], bits: i64) -> Expr {
    let (last, in_byte) = (at.len() - 1, 8 / bits);
    let byte = bytes.at(&replaced(at, last, &at[last].div_floor(in_byte)));
    let shifted = byte.binary(Binary::ShiftRight, number(at[last].rem_floor(in_byte) * bits, DType::U8));
    shifted.and(f64::from((1 << bits) - 1))
}

/// The zero point of packed codes, if none is given.
fn middle(bits: i64) -> Expr {
    Expr::number(DType::U8, f64::from(1 << (bits - 1)))
}

/// Each column of the weights is packed into bytes, low bits first, and has a scale for each block of rows.
fn matmul_of_blocks(cx: &mut Cx) -> Result<Tensor> {
    without(cx, [4], &["weight_prepacked"])?;
    let (a, bits, block) = (cx.input(0)?, bits(cx)?, block_size(cx, None)?);
    cx.require(block.at_most(256) | (bits > 2).into(), || format!("with 2 bits, a block of {block} is above 256"))?;
    let (rows, columns, in_byte) = (cx.positive("K", None)?, cx.positive("N", None)?, 8 / bits);
    let (blocks, bytes) = (rows.div_ceil(&block), cx.divide(&block, &in_byte.into(), "`block_size`")?);
    let packed = cx.unchecked_if(Cond::TRUE, |cx| cx.shaped(1, &sizes![&columns, &blocks, &bytes], "B"))?;
    let packed = cx.reshape(&packed, &sizes![&columns, &blocks * bytes])?;
    let (scales, zeros) = (cx.input(2)?, cx.optional(3)?);
    ensure(zeros.iter().all(|zeros| bits < 8 || !zeros.dtype.is_float()), || {
        "with 8 bits, the zero points must be uint8".into()
    })?;
    let mut by_column = |tensor: &Tensor, length: Size, what: &str| {
        let fits = match &*tensor.shape {
            [count] => count.equals(&columns * &length),
            [rows, each] => rows.equals(&columns) & each.equals(&length),
            _ => Cond::FALSE,
        };
        cx.require(fits, || {
            format!("{what} have shape {:?}, but there must be {length} for each of {columns} columns", tensor.shape)
        })?;
        cx.reshape(tensor, &sizes![&columns, length])
    };
    let scales = by_column(&scales, blocks.clone(), "the scales")?;
    let zero_count = |zeros: &Tensor| if zeros.dtype.is_float() { blocks.clone() } else { blocks.div_ceil(in_byte) };
    let zeros = zeros.map(|zeros| by_column(&zeros, zero_count(&zeros), "the zero points")).transpose()?;
    let weights = cx.map(&[rows, columns], |i| {
        let (column, number) = (&i[1], i[0].div_floor(&block));
        let zero = match zeros {
            Some(zeros) if zeros.dtype.is_float() => zeros.at(&sizes![column, &number]),
            Some(zeros) => unpacked(&zeros, &sizes![column, &number], bits),
            None => middle(bits),
        };
        dequantised(unpacked(&packed, &sizes![column, &i[0]], bits), scales.at(&sizes![column, number]), Some(zero))
            .cast(a.dtype)
    })?;
    let product = if cx.attribute_or("accuracy_level", 0i64)? == 4 {
        let (rounded, reach) =
            (rounded_in_blocks(cx, &a, &block)?, cx.range_of(&scales).magnitude() * 2f64.powi(bits as i32));
        let product = matmul(cx, &rounded, &weights)?;
        with_zero_points_apart(cx, &product, &a, &weights.shape[0], reach)?
    } else {
        matmul(cx, &a, &weights)?
    };
    plus_bias(cx, &product, 5)
}

/// A Gather from a quantised table. An index outside it is no failure, and gives zeros.
fn gather_of_blocks(cx: &mut Cx) -> Result<Tensor> {
    let (data, indices) = (cx.input(0)?, cx.input(1)?);
    let axis = axis_of(cx.attribute_or("gather_axis", 0)?, data.rank())?;
    let table = Table::read(cx, data, axis)?;
    let (rows, end, dtype) = (&table.shape[axis], axis + indices.rank(), cx.input(2)?.dtype);
    cx.kernel_agrees_if(rows.at_least(1), || "a table without rows is not followed".into())?;
    cx.map(&joined(&[&table.shape[..axis], &indices.shape, &table.shape[axis + 1..]]), |i| {
        let (index, count) = (indices.at(&i[axis..end]).cast(DType::I64), Expr::size(rows));
        let row = index.less(0.0).select(index.min(0.0) + &count, &index);
        let element = i.lookup(row, rows, LookupMode::Clamp, |at| {
            table.at(&joined(&[&i[..axis], &sizes![at], &i[end..]])).cast(dtype)
        });
        index.greater_equal(Expr::size(-rows)).and(index.less(count)).select(element, 0.0)
    })
}

/// The checked data, scales and zero points of a GatherBlockQuantized.
struct Table {
    /// Counted in codes, not in bytes.
    shape: Vec<Size>,
    codes: Tensor,
    scales: Stretched,
    zeros: Option<Tensor>,
    /// The width of a code, if `uint8` holds them packed.
    packed: Option<i64>,
    along: usize,
    block: Size,
}

impl Table {
    fn read(cx: &mut Cx, codes: Tensor, gathered: usize) -> Result<Self> {
        let (along, is_float) = (axis_of(cx.attribute_or("quantize_axis", 1)?, codes.rank())?, codes.dtype.is_float());
        let packed = (codes.dtype == DType::U8).then(|| bits(cx)).transpose()?;
        ensure(packed.is_some() || is_float || bits(cx)? == 4, || format!("`bits` must be 4 for {}", codes.dtype))?;
        ensure(packed.is_none() || gathered == 0 && along > 0 && along + 1 == codes.rank(), || {
            "uint8 data must be gathered along the first axis, and quantised along another that is the last".into()
        })?;
        let in_byte = packed.map_or(1, |bits| 8 / bits);
        let shape = replaced(&codes.shape, along, &(&codes.shape[along] * in_byte));
        let is_one_block = is_float && cx.attribute("block_size")? == Some(0i64);
        let block = if is_one_block { cx.greatest(&shape[along], 1) } else { block_size(cx, Some(128))? };
        let blocks = replaced(&shape, along, &shape[along].div_ceil(&block));

        // The scales of floats may broadcast along the other axes.
        let scales = cx.input(2)?;
        let expected = if is_float && scales.rank() == blocks.len() { &*scales.shape } else { &blocks };
        cx.require_shape(&scales, &replaced(expected, along, &blocks[along]), "the tensor of scales")?;
        let scales = cx.stretch(&scales, &blocks, "the tensor of scales")?;
        let zeros = replaced(&blocks, along, &blocks[along].div_ceil(in_byte));
        let zeros = cx.optional_shaped(3, &zeros, "the tensor of zero points")?;
        ensure(zeros.is_none() || !is_float, || format!("{} has no zero points", codes.dtype))?;
        Ok(Self { shape, codes, scales, zeros, packed, along, block })
    }

    fn at(&self, position: &[Size]) -> Expr {
        let read =
            |tensor: &Tensor, at: &[Size]| self.packed.map_or_else(|| tensor.at(at), |bits| unpacked(tensor, at, bits));
        let block = replaced(position, self.along, &position[self.along].div_floor(&self.block));
        let zero = self.zeros.as_ref().map(|zeros| read(zeros, &block)).or(self.packed.map(middle));
        dequantised(read(&self.codes, position), self.scales.at(&block), zero)
    }
}
