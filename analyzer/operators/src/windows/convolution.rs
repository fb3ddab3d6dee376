//! Convolutions, and their transposes.

use super::window::{self, AutoPad, Overhang, Slide, each};
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Conv" 1 => float_convolution,
    "ConvTranspose" 1 => transposed,
    "Col2Im" 18 => columns_to_image,
];

pub fn float_convolution(cx: &mut Cx) -> Result<Tensor> {
    let (x, weights) = (cx.input(0)?, cx.input(1)?);
    floats_only(&x)?;
    let result = convolve(cx, &x, &weights, cx.optional(2)?)?;
    // ONNX Runtime pads the image with zeros, and the filters to whole blocks, whose results the next convolution reads.
    [x, weights].iter().try_fold(result, |result, factor| cx.or_nan_after_infinity(result, factor))
}

/// The sizes of a convolution whose requirements have been stated.
pub struct Convolution {
    pub slides: Vec<Slide>,
    pub shape: Vec<Size>,
    /// The extents of the sum: a group's channels, then the kernel.
    pub taps: Vec<Size>,
    filters_per_group: Option<Size>,
}

impl Convolution {
    pub fn new(cx: &mut Cx, x: &Tensor, weights: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
        let (kernel, groups) = (kernel(cx, x, weights)?, cx.positive("group", Some(1))?);
        let (channels, needed) = (&x.shape[1], &weights.shape[1] * &groups);
        cx.require(channels.equals(&needed), || {
            format!("the input has {channels} channels, but weights of shape {:?} take {needed}", weights.shape)
        })?;
        let filters = cx.divide(&weights.shape[0], &groups, "the number of filters")?;
        bias.map(|bias| cx.require_shape(bias, &weights.shape[..1], "the bias")).transpose()?;
        let slides = window::slides(cx, &x.shape[2..], kernel, Overhang::Refused)?;
        if AutoPad::read(cx)?.is_same() {
            let is_dense = Cond::all(slides.iter().map(|slide| slide.dilation.equals(1)));
            cx.kernel_needs(is_dense, || "a dilation with `SAME` padding".into())?;
        }
        let shape = joined(&[&x.shape[..1], &weights.shape[..1], &each(&slides, |slide| &slide.output)]);
        let filters_per_group = (groups != Size::ONE).then(|| cx.greatest(&filters, 1));
        Ok(Self { slides, shape, taps: weights.shape[1..].to_vec(), filters_per_group })
    }

    /// The input channel that a filter reads as that member of its group.
    pub fn channel(&self, filter: &Size, member: &Size) -> Size {
        self.filters_per_group.as_ref().map_or(Size::ZERO, |filters| filter.div_floor(filters) * &self.taps[0]) + member
    }
}

fn kernel<'w>(cx: &mut Cx, x: &Tensor, weights: &'w Tensor) -> Result<&'w [Size]> {
    min_rank(x, 3, "the input")?;
    ensure(x.rank() == weights.rank(), || {
        format!("the input has shape {:?} and the weights {:?}, but their ranks must agree", x.shape, weights.shape)
    })?;
    ensure(AutoPad::read(cx)? == AutoPad::Given || cx.attribute_sizes("pads")?.is_none(), || {
        "only one of `auto_pad` and `pads` may be given".into()
    })?;
    if let Some(declared) = cx.attribute_sizes("kernel_shape")? {
        cx.require_shape(
            weights,
            &joined(&[&weights.shape[..2], &declared]),
            "by `kernel_shape`, the weights' tensor",
        )?;
    }
    Ok(&weights.shape[2..])
}

pub fn with_bias(sum: Expr, bias: Option<&Tensor>, i: &Index) -> Expr {
    bias.map_or(sum.clone(), |bias| sum + bias.at(&i[1..2]))
}

pub fn convolve(cx: &mut Cx, x: &Tensor, weights: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let convolution = Convolution::new(cx, x, weights, bias.as_ref())?;
    cx.map(&convolution.shape, |i| {
        let sum = i.fold_where(FoldOp::Sum, &convolution.taps, false, |r| {
            let (inside, at) = window::tap(&convolution.slides, &i[2..], &r[1..]);
            let element = x.at(&joined(&[&sizes![&i[0], convolution.channel(&i[1], &r[0])], &at]));
            (inside, element * weights.at(&inserted(r, 0, &i[1])))
        });
        with_bias(sum, bias.as_ref(), i)
    })
}

/// The window, of `count` along each axis, whose tap lands on a position, and whether there is one.
fn origin(slides: &[Slide], count: &[Size], position: &[Size], taps: &[Size]) -> (Cond, Vec<Size>) {
    let along = |axis: usize| {
        let slide = &slides[axis];
        let start = &position[axis] + &slide.before - &taps[axis] * &slide.dilation;
        let window = start.div_floor(&slide.stride);
        (start.is_multiple_of(&slide.stride) & window.indexes(&count[axis]), window)
    };
    let (lands, windows): (Vec<_>, _) = (0..slides.len()).map(along).unzip();
    (Cond::all(lands), windows)
}

fn transposed(cx: &mut Cx) -> Result<Tensor> {
    let (x, weights, groups) = (cx.input(0)?, cx.input(1)?, cx.positive("group", Some(1))?);
    floats_only(&x)?;
    let kernel = kernel(cx, &x, &weights)?;
    let (channels, needed) = (&x.shape[1], &weights.shape[0]);
    cx.require(channels.equals(needed), || {
        format!("the input has {channels} channels, but weights of shape {:?} take {needed}", weights.shape)
    })?;
    let (members, filters) = (cx.divide(needed, &groups, "the number of channels")?, &weights.shape[1] * &groups);
    let bias = cx.optional_shaped(2, &sizes![&filters], "the bias")?;
    let slides = transposed_slides(cx, &x.shape[2..], kernel)?;
    let per_group = cx.greatest(&weights.shape[1], 1);
    cx.map(&joined(&[&sizes![&x.shape[0], filters], &each(&slides, |slide| &slide.output)]), |i| {
        let group = if groups == Size::ONE { Size::ZERO } else { i[1].div_floor(&per_group) };
        let sum = i.fold_where(FoldOp::Sum, &inserted(kernel, 0, &members), false, |r| {
            let (lands, at) = origin(&slides, &x.shape[2..], &i[2..], &r[1..]);
            let channel = &group * &members + &r[0];
            let weight = weights.at(&joined(&[&sizes![&channel, &i[1] - &group * &per_group], &r[1..]]));
            (lands, x.at(&joined(&[&sizes![&i[0], channel], &at])) * weight)
        });
        with_bias(sum, bias.as_ref(), i)
    })
}

fn transposed_slides(cx: &mut Cx, input: &[Size], kernel: &[Size]) -> Result<Vec<Slide>> {
    let (mut slides, mode) = window::read(cx, input, kernel)?;
    let extra = window::setting(cx, "output_padding", input.len(), 0)?;
    let asked = cx.attribute_sizes("output_shape")?.filter(|shape| !shape.is_empty());
    let spare = asked.as_ref().map_or(0, |shape| shape.len().wrapping_sub(input.len()));
    ensure(spare == 0 || spare == 2, || format!("`output_shape` must have {} sizes", input.len()))?;
    cx.loader_needs(spare == 0, || "the batch and the channels in `output_shape`: leave them out".into())?;
    for (axis, slide) in slides.iter_mut().enumerate() {
        let extra = &extra[axis];
        cx.require(extra.below(slide.stride.maximum(&slide.dilation)), || {
            format!("`output_padding` is {extra} along axis {}, and must be below the stride or dilation", axis + 2)
        })?;
        cx.kernel_needs(extra.below(&slide.stride), || "an `output_padding` that is not below the stride".into())?;
        let covered = (&slide.input - 1) * &slide.stride + slide.reach();
        let (full, most) = (&covered + extra, covered + extra.maximum(&slide.stride - 1));
        let odd_at_end = mode == AutoPad::Same { odd_at_end: true };
        slide.output = match (&asked, mode) {
            (Some(asked), _) => asked[spare + axis].clone(),
            (None, AutoPad::Same { .. }) => cx.least(&full, &slide.input * &slide.stride),
            (None, _) => &full - &slide.before - &slide.after,
        };
        cx.require(slide.output.at_most(&most), || {
            format!("`output_shape` asks for {} along axis {}, but the input fills only {most}", slide.output, axis + 2)
        })?;
        if asked.is_some() || mode.is_same() {
            slide.share_padding(&cx.greatest(&(full - &slide.output), 0), odd_at_end);
        }
        cx.standard_needs(
            Rule::Shape,
            slide.input.at_least(1) & slide.output.at_least(1),
            slide.output.at_least(1),
            || {
                format!(
                    "axis {} would go from size {} to {}, and both must be positive",
                    axis + 2,
                    slide.input,
                    slide.output
                )
            },
        )?;
    }
    Ok(slides)
}

fn columns_to_image(cx: &mut Cx) -> Result<Tensor> {
    let (x, image, block) =
        (cx.input(0)?, cx.required_list("image_shape", 0, 1)?, cx.required_list("block_shape", 0, 2)?);
    let [batch, depth, columns] = &dims(&x, "the input")?;
    cx.require_extents(&image)?;
    cx.kernel_needs_filled(&inserted(&image, 0, depth), "an image without pixels or channels")?;
    let slides = window::slides(cx, &image, &block, Overhang::Refused)?;
    let channels = cx.divide(depth, &Size::product(&block), "the size of axis 1")?;
    let windows = each(&slides, |slide| &slide.output);
    cx.require(columns.equals(Size::product(&windows)), || {
        format!("the input has {columns} columns, but the image has {windows:?} blocks")
    })?;
    let blocks = cx.reshape(&x, &joined(&[&sizes![batch, &channels], &block, &windows]))?;
    cx.map(&joined(&[&sizes![batch, channels], &image]), |i| {
        i.fold_where(FoldOp::Sum, &block, false, |r| {
            let (lands, at) = origin(&slides, &windows, &i[2..], r);
            (lands, blocks.at(&joined(&[&i[..2], r, &at])))
        })
    })
}
