//! Products of `uint8` and `int8` on x86 without VNNI, which adds each pair of neighbouring terms in 16 saturating bits.
//!
//! The codes are multiplied as they are stored, and the zero points are accounted for afterward.

use tensorproof_domains::float::FloatRange;
use tensorproof_ir::contract::Int8;

use crate::prelude::*;
use crate::windows::convolution::Convolution;

/// How many sums are scanned side by side, so that either layout of the weights is read a cache line at a time.
const LANES: usize = 64;

const MESSAGE: &str = "on x86 without VNNI, ONNX Runtime adds pairs of uint8 × int8 products in 16 bits, which may \
                       saturate here: quantise the weights to 7 bits (`reduce_range`), or both factors to uint8";

/// One side of a product.
pub struct Factor {
    codes: Tensor,
    /// The axes of one sum, in the kernel's order. An image has none, since its windows overlap.
    summed: Vec<usize>,
}

impl Factor {
    /// The sum runs along that axis, counted from the end.
    pub fn matrix(codes: &Tensor, from_end: usize) -> Self {
        Self { codes: codes.clone(), summed: vec![codes.rank().saturating_sub(from_end)] }
    }

    pub fn filters(codes: &Tensor, channels_last: bool) -> Self {
        let mut summed: Vec<_> = (1..codes.rank()).collect();
        summed.rotate_left(channels_last.into());
        Self { codes: codes.clone(), summed }
    }

    fn image(codes: &Tensor) -> Self {
        Self { codes: codes.clone(), summed: Vec::new() }
    }

    /// The most terms of a sum.
    pub fn terms(&self, cx: &Cx) -> f64 {
        let count = Size::product(self.summed.iter().map(|axis| &self.codes.shape[*axis]));
        cx.bounds(&count).high().map_or(f64::from(u32::MAX), |count| count as f64)
    }

    /// For each sum, how far its codes lie from a zero point in that range, all together. `None` unless they are constants.
    pub fn masses(&self, cx: &mut Cx, zero: FloatRange) -> Option<Vec<f64>> {
        let distance = |code: &i32| (f64::from(*code) - zero.low()).max(zero.high() - f64::from(*code));
        Some(self.rows(&cx.known(&self.codes)?, 0).iter().map(|row| row.iter().map(distance).sum()).collect())
    }

    /// The offsets of a sum's terms from its first, and those of each sum's first term.
    fn offsets(&self, shape: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let over = |axes: &mut dyn Iterator<Item = usize>| {
            axes.fold(vec![0], |outer, axis| {
                let stride: usize = shape[axis + 1..].iter().product();
                outer.iter().flat_map(|offset| (0..shape[axis]).map(move |at| offset + at * stride)).collect()
            })
        };
        let mut others = (0..shape.len()).filter(|axis| !self.summed.contains(axis));
        (over(&mut self.summed.iter().copied()), over(&mut others))
    }

    /// The codes of each sum. For an image, those of one sum that is no larger than any.
    fn rows(&self, codes: &Array, terms: usize) -> Vec<Vec<i32>> {
        let code = |offset: usize| codes.get(offset).to_i128() as i32;
        if self.summed.is_empty() {
            let ends = (0..codes.len())
                .map(code)
                .fold((i32::MAX, i32::MIN), |(low, high), value| (low.min(value), high.max(value)));
            return vec![vec![0.max(ends.0) + 0.min(ends.1); terms]];
        }
        let (terms, firsts) = self.offsets(codes.shape());
        firsts.iter().map(|first| terms.iter().map(|term| code(first + term)).collect()).collect()
    }
}

/// The sums of a product of matrices, where each factor is summed along that axis from its end.
pub fn in_matrices(
    cx: &mut Cx,
    sums: &Tensor,
    (a, of_a): (&Tensor, usize),
    (b, of_b): (&Tensor, usize),
) -> Result<Tensor> {
    // Where both are stacks, not every row meets every column.
    let rows = if a.rank() > 2 && b.rank() > 2 { Factor::image(a) } else { Factor::matrix(a, of_a) };
    let most = cx.range_of(a).high().min(255.0);
    saturated(cx, sums, (&rows, most), &Factor::matrix(b, of_b), true)
}

/// The sums of a convolution. A kernel that has the channels last takes the image as its unsigned factor, and one that
/// has them first takes the filters.
pub fn in_convolution(cx: &mut Cx, sums: &Tensor, x: &Tensor, weights: &Tensor, channels_last: bool) -> Result<Tensor> {
    let (image, filters) = (Factor::image(x), Factor::filters(weights, channels_last));
    if !cx.on_onnxruntime() || channels_last && is_depthwise(cx, weights)? {
        return Ok(sums.clone());
    }
    let is_whole = cx.history().is_some() || has_window_inside(cx, x, weights)?;
    match channels_last {
        // Padding holds the zero point, which may be any code.
        true => saturated(cx, sums, (&image, 255.0), &filters, is_whole),
        false => saturated(cx, sums, (&filters, cx.range_of(weights).high().min(255.0)), &image, is_whole),
    }
}

/// Its kernel widens each product.
pub fn is_depthwise(cx: &mut Cx, weights: &Tensor) -> Result<bool> {
    Ok(weights.shape[1] == Size::ONE && cx.positive("group", Some(1))? == weights.shape[0])
}

fn has_window_inside(cx: &mut Cx, x: &Tensor, weights: &Tensor) -> Result<bool> {
    let slides = Convolution::new(cx, x, weights, None)?.slides;
    Ok(slides.iter().enumerate().all(|(axis, slide)| {
        let start = slide.before.div_ceil(&slide.stride) * &slide.stride - &slide.before;
        cx.proves(&(start + (&weights.shape[axis + 2] - 1) * &slide.dilation).below(&x.shape[axis + 2]))
    }))
}

/// `meet` says that each row of one factor surely meets each row of the other, as a witness needs.
fn saturated(
    cx: &mut Cx,
    sums: &Tensor,
    (unsigned, most): (&Factor, f64),
    signed: &Factor,
    meet: bool,
) -> Result<Tensor> {
    if !cx.on_onnxruntime() || (unsigned.codes.dtype, signed.codes.dtype) != (DType::U8, DType::I8) {
        return Ok(sums.clone());
    }
    if cx.history().is_none() {
        if cx.target().int8 == Int8::Saturating && meet && sums.count() != Size::ZERO {
            watch(cx, unsigned, signed);
        }
        return Ok(sums.clone());
    }
    let terms = if signed.summed.is_empty() { unsigned } else { signed }.terms(cx);
    let found =
        if signed.summed.is_empty() { by_ranges(cx, most, signed, terms) } else { by_weights(cx, most, signed, true) };
    let Some((down, up)) = report(cx, &unsigned.codes, found) else { return Ok(sums.clone()) };
    let limit = f64::from(i32::MAX);
    cx.between(&sums.shape, |i| (sums.at(i) + down.max(-limit), sums.at(i) + up.min(limit)))
}

/// How far saturation may move a sum down and up, if at all, where no unsigned code is above `most`.
pub fn excess(cx: &mut Cx, unsigned: &Tensor, most: f64, signed: &Factor, is_in_place: bool) -> Option<(f64, f64)> {
    let found = by_weights(cx, most, signed, is_in_place);
    report(cx, unsigned, found)
}

fn report(cx: &mut Cx, operand: &Tensor, excess: (f64, f64)) -> Option<(f64, f64)> {
    if excess == (0.0, 0.0) {
        return None;
    }
    match cx.target().int8 {
        Int8::Saturating => cx.may_break(Rule::IntOverflow, operand, &|| MESSAGE.into()),
        Int8::Either | Int8::Exact => cx.remark(Remark::Note(MESSAGE.into())),
    }
    Some(excess)
}

fn by_ranges(cx: &Cx, most: f64, signed: &Factor, terms: f64) -> (f64, f64) {
    let range = cx.range_of(&signed.codes).restricted(-128.0, 127.0);
    // An image is padded with its zero point.
    let (low, high) = if signed.summed.is_empty() { (-128.0, 127.0) } else { (range.low(), range.high()) };
    let pairs = (terms / 2.0).floor();
    (-pairs * (2.0 * most * high - 32767.0).max(0.0), pairs * (-2.0 * most * low - 32768.0).max(0.0))
}

fn by_weights(cx: &mut Cx, most: f64, signed: &Factor, is_in_place: bool) -> (f64, f64) {
    let crude = by_ranges(cx, most, signed, signed.terms(cx));
    let is_worth_reading = crude != (0.0, 0.0) && is_in_place && cx.is_fixed(&signed.codes);
    let Some(weights) = is_worth_reading.then(|| cx.known(&signed.codes)).flatten() else { return crude };
    let ((terms, firsts), bytes, most) = (signed.offsets(weights.shape()), weights.bytes(), most as i32);
    let (mut down, mut up) = (0, 0);
    for firsts in firsts.chunks(LANES) {
        let mut totals = [(0, 0); LANES];
        for pair in terms.chunks_exact(2) {
            for ((down, up), first) in totals.iter_mut().zip(firsts) {
                let [a, b] = [pair[0], pair[1]].map(|term| i32::from(bytes[first + term].cast_signed()));
                // One product alone fits, so a pair saturates only if its weights have one sign.
                *down += i64::from((most * (a + b) - 32767).max(0));
                *up += i64::from((-most * (a + b) - 32768).max(0));
            }
        }
        (down, up) = totals.iter().fold((down, up), |(down, up), total| (down.max(total.0), up.max(total.1)));
        // A convolution's result is quantised again, which bounds it, so a pass over all its weights would gain little.
        if signed.summed.len() > 1 && (down, up) != (0, 0) && firsts.len() == LANES {
            return crude;
        }
    }
    (-down as f64, up as f64)
}

/// Reports a pair that saturates in this run.
fn watch(cx: &mut Cx, unsigned: &Factor, signed: &Factor) {
    let Some((a, b)) = cx.known(&unsigned.codes).zip(cx.known(&signed.codes)) else { return };
    let terms = if signed.summed.is_empty() { unsigned } else { signed }.terms(cx) as usize;
    let (rows, columns) = (unsigned.rows(&a, terms), signed.rows(&b, terms));
    let pairs = columns.iter().flat_map(|column| column.chunks_exact(2).enumerate());
    let sums = pairs
        .filter(|(_, pair)| (pair[0] + pair[1]).abs() > 128)
        .flat_map(|(at, pair)| rows.iter().map(move |row| row[2 * at] * pair[0] + row[2 * at + 1] * pair[1]));
    if let Some(sum) = sums.into_iter().find(|sum| i16::try_from(*sum).is_err()) {
        cx.may_break(Rule::IntOverflow, &unsigned.codes, &|| {
            format!("a pair of products adds up to {sum}, which does not fit 16 bits")
        });
    }
}
