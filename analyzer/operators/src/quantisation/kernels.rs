//! What ONNX Runtime's integer kernels make of a value, beyond what the standard's formula does.

use tensorproof_domains::float::FloatRange;

use crate::prelude::*;

/// The most by which the roundings of a kernel's few float operations err, as a share of its largest term.
const ROUNDING: f64 = 1.0 / 1_048_576.0;
/// Below this, the reciprocal of a block's scale overflows.
const LEAST_BLOCK: f64 = 1e-35;

/// The value that a kernel for the float operator quantises, whose operands have those steps.
///
/// It folds the scales and zero points into a few factors, so that it rounds terms of the codes' whole range. It
/// converts to `int32` before it saturates.
pub fn as_requantised(cx: &mut Cx, x: &Tensor, operator: &str, steps: &[f64], scale: &Tensor) -> Result<Tensor> {
    if !cx.on_onnxruntime() {
        return Ok(x.clone());
    }
    let (spans, step) = (steps.iter().map(|step| 256.0 * step), cx.kernel_range(scale));
    let terms: f64 = if operator == "Mul" { spans.product() } else { spans.sum() };
    let reach = terms.max(cx.kernel_range(x).magnitude());
    let fits = (0.0..f64::from(1 << 30)).contains(&(reach / step.low()));
    if cx.analysed_for_onnxruntime().is_none() {
        cx.kernel_may_differ(|_| Ok(!fits), "with these scales, ONNX Runtime may overflow int32")?;
        return Ok(x.clone());
    }
    if !fits {
        return cx.or_anything(x);
    }
    // Softmax multiplies by the number of whole steps in 1.
    let shortfall = if operator == "Softmax" { step.magnitude().min(1.0) } else { 0.0 };
    let error = ROUNDING * (reach + 256.0 * step.magnitude()) + shortfall;
    cx.give_or_take(x, |_| Expr::number(x.dtype, error))
}

/// A factor whose rows a kernel rounds, block by block, to 127 steps of the block's largest element.
pub fn in_blocks_of_int8(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let Some(last) = x.rank().checked_sub(1).filter(|_| cx.analysed_for_onnxruntime().is_some()) else {
        return Ok(x.clone());
    };
    cx.between(&x.shape, |i| {
        let row = std::slice::from_ref(&x.shape[last]);
        let largest = i.fold_where(FoldOp::Max, row, true, |k| (Cond::TRUE, x.at(&i.with(last, &k[0])).abs()));
        // Zero is among the steps, so rounding at worst doubles an element.
        let (error, doubled) = (largest / 253.0, x.at(i) * 2.01);
        let (low, high) = ((x.at(i) - &error).max(doubled.min(0.0)), (x.at(i) + error).min(doubled.max(0.0)));
        (low - LEAST_BLOCK, high + LEAST_BLOCK)
    })
}

/// The product of such a factor with weights whose codes span `reach`. The kernel sums the codes and their zero points
/// apart, so the two may overflow, or cancel and leave their rounding, even where every weight is 0.
pub fn with_zero_points_apart(cx: &mut Cx, product: &Tensor, x: &Tensor, terms: &Size, reach: f64) -> Result<Tensor> {
    let Some(terms) = terms.as_usize().filter(|_| cx.analysed_for_onnxruntime().is_some()) else {
        return Ok(product.clone());
    };
    // A block has at least 16 terms, which are summed as integers.
    let roundings = (terms / 16 + 8) as f64;
    let mass = 2.0 * terms as f64 * cx.range_of(x).finite_part().magnitude();
    if mass * reach.max(1.0) > f32::MAX.into() {
        return cx.blurred(product, f64::INFINITY);
    }
    // The product of the two scales may underflow, and each term's codes multiply what it loses.
    let lost = terms as f64 * 65_536.0 * f64::from(f32::MIN_POSITIVE);
    let error = roundings * f64::from(f32::EPSILON) * mass * reach + lost;
    cx.give_or_take(product, |_| Expr::number(product.dtype, error))
}

/// [`in_blocks_of_int8`] for blocks of a known size, which an execution can follow.
pub fn rounded_in_blocks(cx: &mut Cx, x: &Tensor, block: &Size) -> Result<Tensor> {
    let Some(last) = x.rank().checked_sub(1).filter(|_| cx.on_onnxruntime() && !cx.is_analysis()) else {
        return in_blocks_of_int8(cx, x);
    };
    let width = &x.shape[last];
    let steps = cx.map(&replaced(&x.shape, last, &width.div_ceil(block)), |i| {
        let magnitude = |k: &[Size]| {
            let at = &i[last] * block + &k[0];
            (at.below(width), x.at(&i.with(last, &at)).widened().abs())
        };
        i.fold_where(FoldOp::Max, std::slice::from_ref(block), true, magnitude) / 127.0
    })?;
    cx.map(&x.shape, |i| {
        let step = steps.at(&i.with(last, &i[last].div_floor(block)));
        step.equal(0.0).select(step.like(0.0), (x.at(i).widened() / &step).round() * &step).cast(x.dtype)
    })
}

/// The kernel for the mean of a whole image takes one factor for both scales and the count, which must be in its range.
pub fn require_global_mean(cx: &mut Cx, pixels: &Size, from: &Tensor, to: &Tensor) -> Result<()> {
    let (fits, mean) = global_mean(cx, pixels, from, to);
    cx.kernel_needs(fits, || mean.clone())
}

/// A pool of `x` goes to that kernel too, if one window is the whole image.
pub fn require_pooled_mean(cx: &mut Cx, x: &Tensor, pooled: &Tensor, from: &Tensor, to: &Tensor) -> Result<()> {
    let (fits, mean) = global_mean(cx, &Size::product(&x.shape[2..]), from, to);
    let has_more_windows = pooled.count().above(Size::product(&x.shape[..2]));
    cx.kernel_agrees_if(has_more_windows | fits, || format!("ONNX Runtime may refuse {mean}"))
}

/// The condition under which the factor is in range, and the mean in words.
fn global_mean(cx: &mut Cx, pixels: &Size, from: &Tensor, to: &Tensor) -> (Cond, String) {
    let mut ends = |scale: &Tensor| {
        let known = cx.known(scale).filter(|array| !array.is_empty()).map(|array| array.get(0).to_f64());
        known.map_or_else(|| cx.range_of(scale), FloatRange::point)
    };
    let ratio = ends(from) / ends(to);
    let fewest = (ratio.high() / 256.0 * (1.0 + ROUNDING)).floor() + 1.0;
    let most = (ratio.low() * 2f64.powi(32) * (1.0 - ROUNDING)).min(f64::from((1 << 24) - 1));
    let fits = if fewest <= most { pixels.at_least(fewest as i64) & pixels.at_most(most as i64) } else { Cond::FALSE };
    (
        fits,
        format!("a quantised mean of {pixels} pixels whose input's scale is {:.3e} times its output's", ratio.high()),
    )
}
