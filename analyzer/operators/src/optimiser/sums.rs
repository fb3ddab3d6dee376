//! The `int32` sum of a product that is written in floats, and that becomes an integer kernel.
//!
//! It starts from the bias, in steps of both factors' scales. A channel with tiny weights has tiny steps, so its bias
//! may fill the type.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;

use super::dequantised::Dequantised;
use super::history::Maker;
use crate::prelude::*;
use crate::quantisation::pairs::Factor;

/// The distance between the ends of a type of 8 bits.
const SPAN: f64 = 255.0;

pub fn fits(sum: f64) -> bool {
    sum <= f64::from(i32::MAX)
}

/// An `int-overflow` obligation that stays open, unless a sum of that size fits.
pub fn require_room(cx: &mut Cx, operand: &Tensor, sum: f64) {
    if !fits(sum) {
        cx.may_break(Rule::IntOverflow, operand, &|| {
            format!(
                "ONNX Runtime's optimiser may add this product to its bias in int32, where the sum may reach {sum:.4e} \
                 and wrap: give the weights a coarser scale, so that the bias takes fewer steps"
            )
        });
    }
}

/// The largest sum of two dequantised factors, which pairs that saturate may move by `excess`. The weights can be read
/// channel by channel if they are in the place that they are stored in.
pub fn of_codes(
    cx: &mut Cx,
    [a, b]: [&Dequantised; 2],
    bias: Option<&Dequantised>,
    (weights, is_in_place): (&Factor, bool),
    excess: f64,
) -> f64 {
    let [reach, weight] = [a, b].map(|factor| (cx.range_of(&factor.codes) - factor.zero_range(cx)).magnitude());
    let start = bias.map_or(0.0, |bias| cx.range_of(&bias.codes).magnitude());
    let crude = start + weights.terms(cx) * reach * weight + excess;
    if fits(crude) || !is_in_place {
        return crude;
    }
    // A pair saturates by less than its own size, and it is a product of the codes as they are stored.
    let zero = b.zero_range(cx);
    let (reach, zero) = if excess > 0.0 { (reach + SPAN, zero.join(&FloatRange::point(0.0))) } else { (reach, zero) };
    let Some(masses) = weights.masses(cx, zero) else { return crude };
    let starts = bias.and_then(|bias| cx.known(&bias.codes)).filter(|starts| starts.shape() == [masses.len()]);
    let start_of = |channel: usize| starts.as_ref().map_or(start, |starts| starts.get(channel).to_f64().abs());
    masses.iter().enumerate().map(|(channel, mass)| start_of(channel) + mass * reach).fold(0.0, f64::max).min(crude)
}

/// The largest sum of a product whose weights or bias the optimiser quantises, after the later nodes have folded into it.
pub fn of_floats(cx: &Cx, product: &Maker, later: &[Maker]) -> f64 {
    let ([x, weights, bias @ ..], Some(result)) = (&product.inputs[..], product.outputs.first()) else { return 0.0 };
    let least_step = |factor: &Tensor| Some(cx.range_of(&Dequantised::of(cx, factor)?.scale).abs().low());
    let has_gain = later.iter().any(|maker| matches!(maker.operator.as_str(), "BatchNormalization" | "Mul"));
    let weights_step = match least_step(weights) {
        Some(step) => step,
        // A gain that folds into the weights may make their step as small as it likes.
        None if has_gain => return f64::INFINITY,
        None => cx.range_of(weights).magnitude() / SPAN,
    };
    let addends = later.iter().filter(|maker| maker.operator == "Add").flat_map(|maker| &maker.inputs).chain(bias);
    let bias: f64 = addends.filter(|bias| cx.is_fixed(bias)).map(|bias| cx.range_of(bias).magnitude()).sum();
    let start = if bias == 0.0 { 0.0 } else { bias / (least_step(x).unwrap_or(0.0) * weights_step) };
    let channels = if product.operator == "MatMul" { result.shape.last() } else { result.shape.get(1) };
    let counts = weights.count().as_usize().zip(channels.and_then(Size::as_usize));
    let terms = counts.map_or(0, |(weights, channels)| weights / channels.max(1));
    start * ROOM + terms as f64 * SPAN * SPAN
}
