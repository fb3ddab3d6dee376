//! Quantisers that merge, and float operators beside them that become integer kernels.

use super::history::Maker;
use crate::prelude::*;
use crate::quantisation::kernels::{as_requantised, in_blocks_of_int8, require_global_mean, require_pooled_mean};
use crate::quantisation::pairs::{self, Factor};

/// The operators that have an integer kernel of their own, products aside.
const FUSED: &[&str] =
    &["Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Softmax", "Where"];
/// Those that are dropped before a quantiser that saturates where they do.
const LIMITS: &[&str] = &["Clip", "Relu"];
/// Those, and the ones that fold into a product.
const AFTER_PRODUCT: &[&str] = &["Add", "BatchNormalization", "Clip", "Mul", "Relu"];

/// More pairs of quantisers in a row are not looked into, and may give anything.
const LONGEST_CHAIN: usize = 16;

/// The inputs of a DequantizeLinear.
struct Dequantised {
    codes: Tensor,
    scale: Tensor,
    zero: Option<Tensor>,
}

impl Dequantised {
    fn of(cx: &Cx, tensor: &Tensor) -> Option<Self> {
        Self::from_inputs(&cx.made_by(tensor, "DequantizeLinear")?)
    }

    fn from_inputs(inputs: &[Tensor]) -> Option<Self> {
        let [codes, scale, rest @ ..] = inputs else { return None };
        codes.dtype.is_integer().then(|| Self {
            codes: codes.clone(),
            scale: scale.clone(),
            zero: rest.first().cloned(),
        })
    }

    fn step(&self, cx: &Cx) -> f64 {
        cx.range_of(&self.scale).magnitude()
    }

    /// The scale and the zero point, if each is one constant.
    fn constants(&self, cx: &Cx) -> Option<(f64, f64)> {
        Some((cx.scalar(&self.scale)?, self.zero.as_ref().map_or(Some(0.0), |zero| cx.scalar(zero))?))
    }

    fn is_of_bytes(&self) -> bool {
        self.codes.dtype.bits() == 8
    }
}

/// What a QuantizeLinear may in effect read, if the nodes before it are fused with it.
pub fn read_by_quantiser(cx: &mut Cx) -> Result<Option<Tensor>> {
    let (x, scale) = (cx.input(0)?, cx.input(1)?);
    let to = cx.optional(2)?.map(|zero| zero.dtype).or(cx.type_attribute("output_dtype")?);
    if !x.dtype.is_float() || !cx.is_fixed(&scale) || cx.is_fixed(&x) || to.is_some_and(|to| to.is_float()) {
        return Ok(None);
    }
    // Each rewrite takes it for granted that a scale is positive, as when it drops a Relu.
    let is_reversed = cx.range_of(&scale).low() <= 0.0 && cx.maker(&x).is_some();
    if is_reversed
        || cx.source_past(&x, AFTER_PRODUCT).is_some_and(|maker| gets_its_constants_quantised(cx, &maker, &x))
    {
        return cx.or_anything(&x).map(Some);
    }
    let Some(maker) = cx.source_past(&x, LIMITS) else { return Ok(None) };
    let operands: Vec<_> = maker.inputs.iter().filter_map(|input| Dequantised::of(cx, input)).collect();
    if operands.is_empty() || !FUSED.contains(&maker.operator.as_str()) {
        return Ok(None);
    }
    if let ("GlobalAveragePool", [_, _, pixels @ ..]) = (maker.operator.as_str(), &*maker.inputs[0].shape) {
        require_global_mean(cx, &Size::product(pixels), &operands[0].scale, &scale)?;
    }
    if maker.operator == "AveragePool" {
        require_pooled_mean(cx, &maker.inputs[0], &x, &operands[0].scale, &scale)?;
    }
    let steps: Vec<_> = operands.iter().map(|operand| operand.step(cx)).collect();
    as_requantised(cx, &x, &maker.operator, &steps, &scale).map(Some)
}

/// Between quantisers, a product's float weights are rounded to `int8`, and its float bias to `int32`.
fn gets_its_constants_quantised(cx: &Cx, maker: &Maker, result: &Tensor) -> bool {
    let is_product = matches!(maker.operator.as_str(), "Conv" | "ConvTranspose" | "Gemm" | "MatMul");
    let is_float = |input: &Tensor| cx.is_fixed(input) && Dequantised::of(cx, input).is_none();
    let has_more = || cx.source_past(result, LIMITS).is_none_or(|last| last.operator != maker.operator);
    is_product && Dequantised::of(cx, &maker.inputs[0]).is_some() && (maker.inputs.iter().any(is_float) || has_more())
}

/// A matrix product with dequantised weights becomes a MatMulNBits, which quantises its other factor.
pub fn read_by_product(cx: &mut Cx) -> Result<Option<Tensor>> {
    let (a, b) = (cx.input(0)?, cx.input(1)?);
    let is_packed = Dequantised::of(cx, &b).is_some_and(|weights| weights.codes.dtype.bits() <= 8);
    let is_fused = is_packed && b.rank() == 2 && cx.is_fixed(&b) && a.dtype.is_float() && a.rank() > 0;
    is_fused.then(|| in_blocks_of_int8(cx, &a)).transpose()
}

/// A product of two dequantised tensors becomes one of their codes, whose pairs may saturate, and whose sum may wrap.
pub fn integer_product(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (first, second) = (cx.input(0)?, cx.input(1)?);
    let both = Dequantised::of(cx, &first).zip(Dequantised::of(cx, &second));
    let Some((a, b)) = both.filter(|(a, b)| a.is_of_bytes() && b.is_of_bytes()) else { return Ok(None) };
    // Weights that were moved after they were dequantised are paired in another order than they are stored in.
    let is_in_place = cx.maker(&second).is_some_and(|maker| maker.operator == "DequantizeLinear");
    let laid_out = Tensor { shape: second.shape.clone(), ..b.codes.clone() };
    let signed = match cx.node.op_type.as_str() {
        "Conv" => Factor::filters(&laid_out, true),
        _ => Factor::matrix(&laid_out, if cx.flag("transB", false)? { 1 } else { 2 }),
    };
    let terms = signed.terms(cx);
    let is_paired = b.codes.dtype == DType::I8 && !(cx.node.op_type == "Conv" && pairs::is_depthwise(cx, &second)?);
    // On x86, activations of `int8` are shifted to `uint8` first.
    let most =
        if a.codes.dtype == DType::U8 && cx.node.op_type != "Conv" { cx.range_of(&a.codes).high() } else { 255.0 };
    let excess = is_paired.then(|| pairs::excess(cx, &a.codes, most, &signed, is_in_place)).flatten();

    let bias = cx.optional(2)?.and_then(|bias| Dequantised::of(cx, &bias));
    let sum = terms * 255.0 * 255.0 + bias.map_or(0.0, |bias| cx.range_of(&bias.codes).magnitude());
    let wrapped = if sum > f64::from(i32::MAX) { 2.0 * sum } else { 0.0 };
    let codes = wrapped + excess.map_or(0.0, |(down, up)| up.max(-down));
    let error = codes * a.step(cx) * b.step(cx) * cx.attribute_or("alpha", 1.0f64)?.abs() * 1.001;
    (error > 0.0).then(|| cx.give_or_take(result, |_| Expr::number(result.dtype, error))).transpose()
}

/// Two pairs of quantisers in a row become one, over the range that they share.
pub fn merged(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let pairs = || {
        let second = Dequantised::from_inputs(
            &[cx.input(0).ok()?, cx.input(1).ok()?].into_iter().chain(cx.optional(2).ok()?).collect::<Vec<_>>(),
        )?;
        let between = cx.made_by(&second.codes, "QuantizeLinear")?;
        let first = Dequantised::from_inputs(
            &cx.source_past(&between[0], LIMITS).filter(|maker| maker.operator == "DequantizeLinear")?.inputs,
        )?;
        let least = second.codes.dtype.limits()?.low()? as f64;
        Some((cx.made_by(&first.codes, "QuantizeLinear")?, [first.constants(cx)?, second.constants(cx)?], least))
    };
    let Some((quantised, [first, second], least)) = pairs().filter(|(_, [a, b], _)| a != b) else { return Ok(None) };
    // The merged pair merges again with those before it.
    let before = |source: &Tensor| {
        let maker = cx.source_past(source, LIMITS).filter(|maker| maker.operator == "DequantizeLinear")?;
        Dequantised::from_inputs(&maker.inputs)
    };
    let is_reversed =
        std::iter::successors(before(&quantised[0]), |pair| before(&cx.made_by(&pair.codes, "QuantizeLinear")?[0]))
            .take(LONGEST_CHAIN + 1)
            .enumerate()
            .any(|(count, pair)| count == LONGEST_CHAIN || cx.range_of(&pair.scale).low() <= 0.0);
    if is_reversed || first.0.min(second.0) <= 0.0 {
        return cx.or_anything(result).map(Some);
    }
    // Each old pair is off by half its step. The new step is no longer than either; it rounds a value and the zero point.
    let error = ((first.0 + second.0) / 2.0 + first.0.min(second.0)) * 1.001;
    let is_natural = first.1 == least || second.1 == least || cx.range_of(&quantised[0]).low() >= 0.0;
    let floor = if is_natural { 0.0 } else { f64::NEG_INFINITY };
    cx.between(&result.shape, |i| ((result.at(i) - error).max(floor), result.at(i) + error)).map(Some)
}
