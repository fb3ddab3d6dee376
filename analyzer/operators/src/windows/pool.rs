//! Pools, and the other folds over a window without weights.

use super::window::{self, AutoPad, Overhang, Slide, each};
use crate::parts::build::{Writes, flat};
use crate::prelude::*;
use crate::reduction::reduce::{exponent, raised, root};

pub const OPERATORS: &[Operator] = table![STANDARD;
    "MaxPool" 1 => max_pool,
    "AveragePool" 1 => |cx| average_pool(cx, &cx.input(0)?),
    "LpPool" 1 => lp_pool,
    "MaxUnpool" 9 => max_unpool,
    "LRN" 1 => local_response,
];

/// The most taps of a window along its padded axes. The input's size does not bound them, and a run visits each.
const MOST_PADDED_TAPS: i128 = 1 << 16;

pub fn require_image(cx: &mut Cx, x: &Tensor) -> Result<()> {
    min_rank(x, 3, "the input")?;
    cx.standard_needs(Rule::Shape, filled(&x.shape[1..]), x.shape[0].equals(0), || {
        format!("the input has shape {:?}, and only its batch may be empty", x.shape)
    })
}

pub fn require_pooled_rank(cx: &mut Cx, x: &Tensor) -> Result<()> {
    cx.kernel_needs((x.rank() <= 5).into(), || "pooling over more than 3 axes".into())
}

/// Some of ONNX Runtime's pools start from the lowest finite number, which then stands for a maximum of `-inf`.
pub fn or_lowest(cx: &mut Cx, greatest: Tensor) -> Result<Tensor> {
    if !greatest.dtype.is_float() || !cx.kernel_range(&greatest).minus_infinity {
        return Ok(greatest);
    }
    let lowest = -greatest.dtype.format().map_or(0.0, |format| format.largest);
    cx.or_some_kernels(&greatest, "a window of nothing but -inf", |i| greatest.at(i).max(lowest))
}

fn require_narrow_pads(cx: &mut Cx, kernel: &[Size]) -> Result<()> {
    let pads = window::setting(cx, "pads", 2 * kernel.len(), 0)?;
    let is_narrow = Cond::all(pads.iter().zip(kernel.iter().cycle()).map(|(pad, size)| pad.below(size)));
    cx.require(is_narrow, || format!("the pads {pads:?} must be smaller than the kernel {kernel:?}"))
}

pub struct Pool {
    x: Tensor,
    slides: Vec<Slide>,
    shape: Vec<Size>,
    kernel: Vec<Size>,
    inhabited: bool,
}

impl Pool {
    pub fn new(cx: &mut Cx, x: &Tensor) -> Result<Self> {
        require_image(cx, x)?;
        require_pooled_rank(cx, x)?;
        let kernel = cx.required_list("kernel_shape", i64::MAX, 0)?;
        let slides = window::slides(cx, &x.shape[2..], &kernel, Overhang::Tolerated)?;
        require_narrow_pads(cx, &kernel)?;
        let is_dense = !AutoPad::read(cx)?.is_same() || slides.iter().all(|slide| slide.reach() == slide.kernel);
        cx.kernel_agrees_if(is_dense.into(), || {
            "ONNX Runtime leaves the dilation out of `SAME` padding, so its result is smaller than the standard's"
                .into()
        })?;
        let padded = slides.iter().filter(|slide| !cx.proves(&(&slide.before + &slide.after).equals(0)));
        if !cx.proves(&Size::product(padded.map(|slide| &slide.kernel)).at_most(MOST_PADDED_TAPS)) {
            return unsupported(format!("the kernel {kernel:?} is padded, and has more than {MOST_PADDED_TAPS} taps"));
        }
        // Each window starts before the input's end and ends after its start, so only a dilation can step over it.
        let meets_input = |slide: &Slide| slide.before.equals(0) | slide.dilation.at_most(&slide.input);
        let inhabited = cx.proves(&Cond::all(slides.iter().map(meets_input)));
        let shape = joined(&[&x.shape[..2], &each(&slides, |slide| &slide.output)]);
        Ok(Self { x: x.clone(), slides, shape, kernel, inhabited })
    }

    /// Folds a term of each element of the window, and of its spatial position.
    fn fold(&self, i: &Index, op: FoldOp, term: impl FnOnce(Expr, &[Size]) -> Expr) -> Expr {
        i.fold_where(op, &self.kernel, self.inhabited, |r| {
            let (inside, at) = window::tap(&self.slides, &i[2..], r);
            (inside, term(self.x.at(&joined(&[&i[..2], &at])), &at))
        })
    }

    pub fn greatest(&self, cx: &mut Cx) -> Result<Tensor> {
        cx.map(&self.shape, |i| self.fold(i, FoldOp::Max, |x, _| x))
    }
}

fn max_pool(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let x = cx.input(0)?;
    require_padding(cx, &x)?;
    let pool = Pool::new(cx, &x)?;
    let greatest = pool.greatest(cx)?;
    let greatest = or_lowest(cx, greatest)?;
    if !cx.wants(1) {
        return Ok(vec![greatest]);
    }
    let (image, column_major) = (&x.shape[2..], cx.flag("storage_order", false)?);
    let area = Size::product(image);
    // The row-major position in its image of the first element that no other exceeds.
    let first = cx.map(&pool.shape, |i| {
        let position =
            |x: Expr, at: &[Size]| x.less(greatest.at(i)).select(Expr::size(&area - 1), Expr::size(flat(at, image)));
        pool.fold(i, FoldOp::Min, position).min(Expr::size(&area - 1))
    })?;
    let indices = cx.map(&pool.shape, |i| {
        let mut position = first.at(i);
        if column_major {
            let coordinate = |axis: usize| {
                let along = (first.at(i) / Expr::size(Size::product(&image[axis + 1..])))
                    .binary(Binary::Rem, Expr::size(&image[axis]));
                along * Expr::size(Size::product(&image[..axis]))
            };
            position = (1..image.len()).fold(coordinate(0), |sum, axis| sum + coordinate(axis));
        }
        position + Expr::size(flat(&i[..2], &x.shape) * &area)
    })?;
    if pool.inhabited {
        return Ok(vec![greatest, indices]);
    }
    Ok(vec![greatest, cx.or_some_kernels(&indices, "a window that misses the input", |_| Expr::size(-1))?])
}

/// ONNX Runtime's fast kernel, for floats without indices or dilations, takes no negative `SAME` padding.
fn require_padding(cx: &mut Cx, x: &Tensor) -> Result<()> {
    let is_fast = matches!(x.dtype, DType::F32 | DType::F16) && !cx.wants(1) && !cx.flag("storage_order", false)?;
    if !is_fast || !AutoPad::read(cx)?.is_same() || x.rank() < 3 {
        return Ok(());
    }
    let kernel = cx.required_list("kernel_shape", i64::MAX, 0)?;
    let (slides, _) = window::read(cx, &x.shape[2..], &kernel)?;
    let is_dilated = Cond::any(slides.iter().map(|slide| slide.dilation.above(1)));
    let reads_all =
        Cond::all(slides.iter().map(|slide| (&slide.input - 1).rem_floor(&slide.stride).below(&slide.kernel)));
    cx.kernel_needs(is_dilated | reads_all | x.shape[0].equals(0), || {
        "`SAME` windows that leave the input's end unread".into()
    })
}

pub fn average_pool(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    floats_only(x)?;
    let pool = Pool::new(cx, x)?;
    if !cx.flag("count_include_pad", false)? {
        let mean = cx.map(&pool.shape, |i| pool.fold(i, FoldOp::Mean, |x, _| x))?;
        if pool.inhabited {
            return Ok(mean);
        }
        // ONNX Runtime gives 0 for a window that misses the input.
        let terms = |i: &Index| pool.fold(i, FoldOp::Sum, |_, _| Expr::size(1));
        return cx.or_kernel(&mean, |i| terms(i).equal(0.0).select(Expr::number(x.dtype, 0.0), mean.at(i)));
    }
    // Padding counts as zeros, but what a window that was rounded up covers beyond the padding does not.
    let rounds_up = cx.flag("ceil_mode", false)?;
    cx.map(&pool.shape, |i| {
        i.fold_where(FoldOp::Mean, &pool.kernel, true, |r| {
            let (inside, at) = window::tap(&pool.slides, &i[2..], r);
            let counts =
                Cond::all(pool.slides.iter().zip(&at).map(|(slide, at)| at.below(&slide.input + &slide.after)));
            (counts | (!rounds_up).into(), Expr::guard(inside, x.at(&joined(&[&i[..2], &at])), 0.0))
        })
    })
}

fn lp_pool(cx: &mut Cx) -> Result<Tensor> {
    let (x, p) = (cx.input(0)?, exponent(cx)?);
    floats_only(&x)?;
    let pool = Pool::new(cx, &x)?;
    cx.map(&pool.shape, |i| root(pool.fold(i, FoldOp::Sum, |x, _| raised(x, p)), p).cast(x.dtype))
}

fn max_unpool(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    min_rank(&x, 3, "the input")?;
    require_pooled_rank(cx, &x)?;
    let (indices, kernel) =
        (cx.shaped(1, &x.shape, "the tensor of indices")?, cx.required_list("kernel_shape", i64::MAX, 0)?);
    let (slides, _) = window::read(cx, &x.shape[2..], &kernel)?;
    let spread =
        slides.iter().map(|slide| (&slide.input - 1) * &slide.stride + &slide.kernel - &slide.before - &slide.after);
    let least = joined(&[&x.shape[..2], &spread.collect::<Vec<_>>()]);
    require_narrow_pads(cx, &kernel)?;
    cx.require_extents(&least)?;
    cx.kernel_needs_filled(&least[2..], "windows that spread to an empty image")?;
    let shape = cx.list(2)?.unwrap_or(least.clone());
    let holds_result = Cond::all(shape.iter().zip(&least).map(|(asked, size)| asked.at_least(size)));
    cx.require(holds_result & (shape.len() == least.len()).into(), || {
        format!("`output_shape` is {shape:?}, which does not hold shape {least:?}")
    })?;
    let keeps_images = Cond::all(shape.iter().zip(&least[..2]).map(|(asked, size)| asked.equals(size)));
    cx.kernel_needs(keeps_images, || "an `output_shape` with more items or channels".into())?;
    let count = Size::product(&shape);
    let zeros = cx.fill(&sizes![&count], x.dtype, 0.0)?;
    let written = cx.scatter(&zeros, &x.shape, Writes::Ordered, |i| {
        let (lookup, at) = i.bind(indices.at(i), &count, LookupMode::Strict);
        (vec![lookup], vec![at], x.at(i))
    })?;
    cx.reshape(&written, &shape)
}

fn local_response(cx: &mut Cx) -> Result<Tensor> {
    let (x, size) = (cx.input(0)?, cx.positive("size", None)?);
    floats_only(&x)?;
    min_rank(&x, 3, "the input")?;
    cx.kernel_needs(size.rem_floor(2).equals(1) & (x.rank() == 4).into(), || {
        "an even `size`, and any rank but 4".into()
    })?;
    let (alpha, beta, bias): (f64, f64, f64) =
        (cx.attribute_or("alpha", 1e-4)?, cx.attribute_or("beta", 0.75)?, cx.attribute_or("bias", 1.0)?);
    cx.kernel_needs((alpha > 0.0 && beta > 0.0).into(), || "an `alpha` or `beta` that is not positive".into())?;
    let [before, after] = [&size - 1, size.clone()].map(|twice| cx.least(&twice.div_floor(2), &x.shape[1]));
    let bases = cx.map(&x.shape, |i| {
        let squares = i.fold_where(FoldOp::Sum, &[&before + after + 1], true, |r| {
            let channel = &i[1] + &r[0] - &before;
            (channel.indexes(&x.shape[1]), raised(x.at(&i.with(1, &channel)), 2.0))
        });
        let gain = squares.like(alpha) / number(&size, squares.dtype);
        squares * gain + bias
    })?;
    let taps = size.as_constant().map_or(f64::INFINITY, |size| size as f64);
    let drift = running_sum_error(cx, &x, taps, alpha, bias);
    let bases = cx.blurred(&bases, drift)?;
    let result = cx.map(&x.shape, |i| (x.at(i).widened() / bases.at(i).pow(beta)).cast(x.dtype))?;
    // An element's own square is in its sum, and `x / (floor + gain x²)^beta` peaks where `gain x² = floor / (2 beta - 1)`.
    let (floor, gain) = (bias - drift, alpha / taps);
    if !(floor > 0.0 && gain > 0.0 && beta > 0.5) {
        return Ok(result);
    }
    let share = floor / (2.0 * beta - 1.0);
    let peak = (share / gain).sqrt() / (floor + share).powf(beta) * (1.0 + (beta + 1.0) * (taps + 32.0) * 1e-6) * 1.01;
    cx.bounded(&result, |_| [-peak, peak].map(|end| Expr::number(x.dtype, end)).into())
}

/// ONNX Runtime slides LRN's sum along the channels, adding one square and subtracting another, so the roundings of
/// large squares stay in it after they have left. Each of its steps errs by a roundoff of the largest sum.
fn running_sum_error(cx: &mut Cx, x: &Tensor, taps: f64, alpha: f64, bias: f64) -> f64 {
    let largest = cx.kernel_range(x).finite_part().magnitude();
    let channels = cx.bounds(&x.shape[1]).high().map_or(f64::INFINITY, |most| most as f64);
    let greatest_sum = bias.abs() + alpha * largest * largest * (1.0 + 1.0 / taps);
    // A channel takes two sums, and two products that are no larger together. `EPSILON` is two roundoffs, which
    // covers the higher orders.
    let relative = (3.0 * channels + 2.0 * taps) * f64::from(f32::EPSILON);
    match cx.on_onnxruntime() {
        true if relative < 1.0 && largest * largest < f64::from(f32::MAX) => relative * greatest_sum,
        true => f64::INFINITY,
        false => 0.0,
    }
}
