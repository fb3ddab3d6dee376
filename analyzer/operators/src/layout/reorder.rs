//! Operators that reorder, repeat or mask elements.

use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Transpose" 1 => transpose,
    "Expand" 8 => expand,
    "Tile" 1 => tile,
    "DepthToSpace" 1 => depth_to_space,
    "SpaceToDepth" 1 => space_to_depth,
    "Trilu" 14 => triangle,
];

/// The most bytes that ONNX Runtime's Tile writes.
const LARGEST_TILING: i64 = 1 << 32;

fn transpose(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let Some(order) = cx.attribute::<&[i64]>("perm")? else {
        return cx.transpose(&x, &(0..x.rank()).rev().collect::<Vec<_>>());
    };
    let fits = order.len() == x.rank() && order.iter().all(|axis| *axis >= 0);
    ensure(fits, || format!("{order:?} is no order of the axes of shape {:?}", x.shape))?;
    cx.transpose(&x, &axes_of(order, x.rank())?)
}

fn expand(cx: &mut Cx) -> Result<Tensor> {
    // ONNX Runtime reads the elements of the shape, whatever its rank.
    let (x, target) = (cx.input(0)?, cx.unchecked_if(Cond::TRUE, |cx| cx.required_list("shape", 0, 1))?);
    let sizes = cx.input(1)?;
    let is_stored = cx.is_fixed(&sizes) && cx.maker(&sizes).is_none_or(|maker| maker.operator == "Constant");
    cx.loader_needs(sizes.rank() == 1 || is_stored, || "a computed `shape` that is no vector".into())?;
    cx.require_extents(&target)?;
    let shape = cx.broadcast(&[&x.shape, &target])?;
    let spread = cx.spread(&x.shape, &shape);
    cx.map(&shape, |i| x.at(&spread.index(i)))
}

fn tile(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let repeats = if cx.opset < 6 {
        let (count, axis) = (cx.size_input(1, "the number of tiles")?, cx.size_input(2, "the axis")?);
        replaced(&vec![Size::ONE; x.rank()], axis_of(cx.fixed(&axis, "the axis")?, x.rank())?, &count)
    } else {
        cx.required_list("repeats", 0, 1)?
    };
    ensure(repeats.len() == x.rank(), || format!("there are {} repeats for shape {:?}", repeats.len(), x.shape))?;
    let is_count = Cond::all(repeats.iter().map(|count| count.at_least(0)));
    cx.require(is_count, || format!("the repeats are {repeats:?}, and none may be negative"))?;
    let shape: Vec<_> = repeats.iter().zip(&*x.shape).map(|(count, dim)| count * dim).collect();
    let most = LARGEST_TILING / x.dtype.bits().div_ceil(8).max(1) as i64;
    cx.kernel_needs(Size::product(&shape).at_most(most), || format!("a result of shape {shape:?}, above 4 GiB"))?;
    if !cx.proves(&filled(&shape)) {
        // The kernel also checks each size, and the product so far, so a later 0 does not help.
        let fits = |axis: usize| shape[axis].at_most(most) & Size::product(&shape[..=axis]).at_most(most);
        cx.kernel_needs(Cond::all((0..shape.len()).map(fits)), || {
            format!("an empty result of shape {shape:?}, whose other sizes are above 4 GiB")
        })?;
    }
    // Each repeated axis gets an axis of copies in front of it.
    let (mut copies, mut source_axes) = (Vec::new(), Vec::new());
    for (count, dim) in repeats.iter().zip(&*x.shape) {
        copies.extend((*count != Size::ONE).then(|| count.clone()));
        source_axes.push(copies.len());
        copies.push(dim.clone());
    }
    let copies = cx.map(&copies, |i| x.at(&source_axes.iter().map(|axis| i[*axis].clone()).collect::<Vec<_>>()))?;
    cx.reshape(&copies, &shape)
}

/// The block size, and whether the position in a block varies more slowly than the channel.
fn blocks(cx: &Cx) -> Result<(Size, bool)> {
    Ok((cx.positive("blocksize", None)?, cx.choice("mode", &[("DCR", true), ("CRD", false)])?))
}

fn depth_to_space(cx: &mut Cx) -> Result<Tensor> {
    let (x, (block, block_first)) = (cx.input(0)?, blocks(cx)?);
    let [batch, depth, height, width] = &dims(&x, "the input")?;
    let channels = &cx.divide(depth, &(&block * &block), "the number of channels")?;
    let moved = cx.map(&sizes![batch, channels, height, &block, width, &block], |i| {
        let within = &i[3] * &block + &i[5];
        let depth = if block_first { within * channels + &i[1] } else { &i[1] * &block * &block + within };
        x.at(&sizes![&i[0], depth, &i[2], &i[4]])
    })?;
    cx.reshape(&moved, &sizes![batch, channels, height * &block, width * &block])
}

fn space_to_depth(cx: &mut Cx) -> Result<Tensor> {
    let (x, (block, block_first)) = (cx.input(0)?, blocks(cx)?);
    let [batch, channels, height, width] = &dims(&x, "the input")?;
    let (rows, columns) = (&cx.divide(height, &block, "the height")?, &cx.divide(width, &block, "the width")?);
    let (depth, [channel, row, column]) = if block_first {
        (sizes![&block, &block, channels], [3, 1, 2])
    } else {
        (sizes![channels, &block, &block], [1, 2, 3])
    };
    let moved = cx.map(&joined(&[&sizes![batch], &depth, &sizes![rows, columns]]), |i| {
        x.at(&sizes![&i[0], &i[channel], &i[4] * &block + &i[row], &i[5] * &block + &i[column]])
    })?;
    cx.reshape(&moved, &sizes![batch, Size::product(&depth), rows, columns])
}

pub fn triangle(cx: &mut Cx) -> Result<Tensor> {
    let (x, upper) = (cx.input(0)?, cx.flag("upper", true)?);
    min_rank(&x, 2, "the input")?;
    let diagonal = cx.optional_size(1, "k")?.unwrap_or(Size::ZERO);
    cx.map(&x.shape, |i| {
        let offset = &i[x.rank() - 1] - &i[x.rank() - 2];
        Expr::guard(if upper { offset.at_least(diagonal) } else { offset.at_most(diagonal) }, x.at(i), 0.0)
    })
}
