//! Quantisers that merge, and float operators beside them that become integer kernels.

use tensorproof_ir::graph::Attribute;

use super::dequantised::Dequantised;
use super::history::Maker;
use super::sums;
use crate::prelude::*;
use crate::quantisation::kernels::{
    as_requantised, in_blocks_of_int8, require_global_mean, require_pooled_mean, with_zero_points_apart,
};
use crate::quantisation::linear::{are_applied_at_once, is_single};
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

/// What a QuantizeLinear may in effect read, if the nodes before it are fused with it.
pub fn read_by_quantiser(cx: &mut Cx) -> Result<Option<Tensor>> {
    let (x, scale) = (cx.input(0)?, cx.input(1)?);
    let to = cx.optional(2)?.map(|zero| zero.dtype).or(cx.type_attribute("output_dtype")?);
    if let Some(harm) = unfit_for_kernel(cx, &x, to.unwrap_or(DType::U8))? {
        return cx.mistaken(&x, &format!("turn the node before this one into an integer kernel that {harm}"));
    }
    if !x.dtype.is_float() || !cx.is_fixed(&scale) || cx.is_fixed(&x) || to.is_some_and(|to| to.is_float()) {
        return Ok(None);
    }
    // Each rewrite takes it for granted that a scale is positive, as when it drops a Relu.
    let is_reversed = cx.range_of(&scale).low() <= 0.0 && cx.maker(&x).is_some();
    let product = cx.source_past(&x, AFTER_PRODUCT).filter(|maker| gets_its_constants_quantised(cx, maker, &x));
    if let Some(product) = &product {
        let later: Vec<_> = cx.makers(&x, AFTER_PRODUCT).take_while(|maker| maker.outputs != product.outputs).collect();
        sums::require_room(cx, &x, sums::of_floats(cx, product, &later));
    }
    if is_reversed || product.is_some() {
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
        require_pooled_mean(cx, &maker.inputs[0], &maker.outputs[0], &operands[0].scale, &scale)?;
    }
    let steps: Vec<_> = operands.iter().map(|operand| operand.step(cx)).collect();
    as_requantised(cx, &x, &maker.operator, &steps, &scale).map(Some)
}

/// What the kernel for the node between quantisers cannot do, though the optimiser chooses it.
fn unfit_for_kernel(cx: &Cx, x: &Tensor, to: DType) -> Result<Option<&'static str>> {
    let Some(maker) = cx.source_past(x, LIMITS).filter(|maker| FUSED.contains(&maker.operator.as_str())) else {
        return Ok(None);
    };
    let floats = maker.inputs.iter().filter(|input| input.dtype.is_float());
    let operands: Option<Vec<_>> =
        floats.map(|input| Dequantised::of(cx, input).filter(|read| read.codes.dtype == to)).collect();
    let Some(operands) = operands.filter(|_| to.bits() == 8 && !cx.is_fixed(x)) else { return Ok(None) };
    let of_result = [cx.optional(1)?, cx.optional(2)?];
    let parameters = operands.iter().flat_map(|operand| [Some(operand.scale.clone()), operand.zero.clone()]);
    let parameters: Vec<_> = parameters.chain(of_result).flatten().collect();
    let scale = cx.input(1)?;
    let are_positive =
        operands.iter().map(|operand| &operand.scale).chain([&scale]).all(|scale| cx.range_of(scale).low() > 0.0);
    let varies = |operand: &Dequantised| operand.zero.as_ref().is_some_and(|zero| !cx.is_fixed(zero));
    Ok(match maker.operator.as_str() {
        "Concat" if x.dtype != DType::F32 => Some("takes only float32 scales"),
        "Add" | "Concat" | "Mul" => None,
        _ if parameters.iter().any(|parameter| !cx.proves(&is_single(parameter))) => {
            Some("takes no scale for each channel")
        }
        "AveragePool" if parameters.iter().any(|parameter| parameter.rank() > 0) => {
            Some("takes only scales and zero points of rank 0")
        }
        "AveragePool" if cx.opset >= 19 && !matches!(cx.attribute_of(&maker, "dilations"), Some(None)) => {
            Some("has no attribute `dilations`, even of ones")
        }
        "AveragePool" | "GlobalAveragePool" if !are_positive => Some("takes only positive scales"),
        "Where" if operands.iter().any(varies) => Some("crashes unless the zero points are constants"),
        _ => None,
    })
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
    let a = cx.input(0)?;
    packed_weights(cx)?.map(|_| in_blocks_of_int8(cx, &a)).transpose()
}

/// The result of that MatMulNBits.
pub fn packed_product(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (a, b, Some(weights)) = (cx.input(0)?, cx.input(1)?, packed_weights(cx)?) else { return Ok(None) };
    let reach =
        weights.step(cx) * 2f64.powi(weights.codes.dtype.bits() as i32) * cx.attribute_or("alpha", 1.0f64)?.abs();
    let terms = &b.shape[usize::from(cx.attribute_or("transB", false)?)];
    with_zero_points_apart(cx, result, &a, terms, reach).map(Some)
}

fn packed_weights(cx: &Cx) -> Result<Option<Dequantised>> {
    let (a, b) = (cx.input(0)?, cx.input(1)?);
    let is_fused = b.rank() == 2 && cx.is_fixed(&b) && a.dtype.is_float() && a.rank() > 0;
    Ok(Dequantised::of(cx, &b).filter(|weights| is_fused && weights.codes.dtype.bits() <= 8))
}

/// A product of two dequantised tensors becomes one of their codes, whose pairs may saturate, and whose sum may wrap.
pub fn integer_product(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (first, second) = (cx.input(0)?, cx.input(1)?);
    let both = Dequantised::of(cx, &first).zip(Dequantised::of(cx, &second));
    let Some((a, b)) = both.filter(|(a, b)| a.is_of_bytes() && b.is_of_bytes()) else { return Ok(None) };
    // Weights that were moved after they were dequantised are paired in another order than they are stored in.
    let is_in_place = cx.maker(&second).is_some_and(|maker| maker.operator == "DequantizeLinear");
    if is_in_place && has_scales_across(cx, &a, &b)? {
        return cx.mistaken(
            result,
            "turn this product into an integer kernel that takes one scale for the first factor, and at most one for each \
             column of the second",
        );
    }
    let laid_out = Tensor { shape: second.shape.clone(), ..b.codes.clone() };
    let signed = match cx.node.op_type.as_str() {
        "Conv" => Factor::filters(&laid_out, true),
        _ => Factor::matrix(&laid_out, if cx.attribute_or("transB", false)? { 1 } else { 2 }),
    };
    let is_paired = b.codes.dtype == DType::I8 && !(cx.node.op_type == "Conv" && pairs::is_depthwise(cx, &second)?);
    // On x86, activations of `int8` are shifted to `uint8` first.
    let most =
        if a.codes.dtype == DType::U8 && cx.node.op_type != "Conv" { cx.range_of(&a.codes).high() } else { 255.0 };
    let excess = is_paired.then(|| pairs::excess(cx, &a.codes, most, &signed, is_in_place)).flatten();

    let bias = cx.optional(2)?.and_then(|bias| Dequantised::of(cx, &bias));
    let moved = excess.map_or(0.0, |(down, up)| up.max(-down));
    let sum = sums::of_codes(cx, [&a, &b], bias.as_ref(), (&signed, is_in_place), moved);
    let codes = if sums::fits(sum) { moved } else { moved + 2.0 * sum };
    sums::require_room(cx, &first, sum);
    let rescaled = bias.map_or(0.0, |bias| bias.error_in_steps_of(cx, [&a, &b]));
    let error = (codes * a.step(cx) * b.step(cx) * cx.attribute_or("alpha", 1.0f64)?.abs() + rescaled) * ROOM;
    (error > 0.0).then(|| cx.give_or_take(result, |_| Expr::number(result.dtype, error))).transpose()
}

/// Whether a matrix product's scales run along other axes than its kernel takes them for. The optimiser checks that only
/// for a Gemm's first factor, and for a MatMul whose result is quantised.
fn has_scales_across(cx: &Cx, a: &Dequantised, b: &Dequantised) -> Result<bool> {
    let is_by_axis = |factor: &Dequantised| factor.scale.rank() == 1 && factor.scale.count() != Size::ONE;
    let is_checked = || !cx.is_returned() && cx.readers().all(|reader| reader == "QuantizeLinear");
    match cx.node.op_type.as_str() {
        _ if !is_by_axis(a) && !is_by_axis(b) => return Ok(false),
        "Conv" => return Ok(false),
        "MatMul" if is_checked() => return Ok(false),
        "MatMul" if is_by_axis(a) => return Ok(true),
        _ => {}
    }
    let axis = match cx.maker(&cx.input(1)?).and_then(|maker| cx.attribute_of(&maker, "axis")) {
        Some(Some(Attribute::Int(axis))) => Some(*axis),
        Some(_) => Some(1),
        None => None,
    };
    let columns = i64::from(!cx.attribute_or("transB", false)?);
    Ok(is_by_axis(b) && (b.codes.rank() != 2 || axis.is_none_or(|axis| axis.rem_euclid(2) != columns)))
}

/// A MatMulInteger, its Cast, the product with two scales and a bias become one kernel, whatever their shapes.
pub fn rescaled_sums(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (operands, is_bias) = (cx.inputs()?, cx.node.op_type == "Add");
    let scaled = match is_bias {
        true => operands
            .iter()
            .find_map(|operand| cx.maker(operand).filter(|maker| maker.operator == "Mul"))
            .map(|maker| maker.inputs),
        false => Some(operands.clone()),
    };
    let parts = scaled.and_then(|factors| {
        let sums = factors.iter().find_map(|factor| {
            cx.maker(&cx.made_by(factor, "Cast")?[0]).filter(|maker| maker.operator == "MatMulInteger")
        })?;
        let scales =
            factors.iter().filter(|factor| !cx.is_fixed(factor)).find_map(|factor| cx.made_by(factor, "Mul"))?;
        Some((sums, scales))
    });
    let Some((sums, scales)) = parts.filter(|_| !is_bias || operands.iter().any(|bias| cx.is_fixed(bias))) else {
        return Ok(None);
    };
    let keeps_shape = cx.proves(&Cond::all(result.shape.iter().zip(&*sums.outputs[0].shape).map(|(a, b)| a.equals(b))));
    let weights = &sums.inputs[1];
    let is_in_order =
        !is_bias || weights.rank() > 1 && cx.proves(&are_applied_at_once([&scales[0], &scales[1]], weights));
    if keeps_shape && result.rank() == sums.outputs[0].rank() && is_in_order {
        return Ok(None);
    }
    cx.mistaken(
        result,
        "fuse the nodes from the MatMulInteger to this one into a kernel that keeps the shape of its sums, and that scales \
         the bias too unless one scale is a number and the other is by column",
    )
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
    let source_of = |pair: &Dequantised| cx.made_by(&pair.codes, "QuantizeLinear").map(|inputs| inputs[0].clone());
    let earlier = std::iter::successors(before(&quantised[0]), |pair| before(&source_of(pair)?));
    let earlier: Vec<_> = earlier.take(LONGEST_CHAIN + 1).collect();
    let is_reversed = earlier.len() > LONGEST_CHAIN || earlier.iter().any(|pair| cx.range_of(&pair.scale).low() <= 0.0);
    let mut sources = earlier.iter().filter_map(source_of).chain([quantised[0].clone()]);
    let takes_naturals = sources.all(|source| cx.range_of(&source).low() >= 0.0);
    if is_reversed || first.0.min(second.0) <= 0.0 {
        return cx.or_anything(result).map(Some);
    }
    // Each old pair is off by half its step. The new step is no longer than either; it rounds a value and the zero point.
    let error = ((first.0 + second.0) / 2.0 + first.0.min(second.0)) * ROOM;
    let is_natural = first.1 == least || second.1 == least || takes_naturals;
    // A Clip between the pairs may take natural numbers below zero.
    let floor = if is_natural && cx.range_of(result).low() >= 0.0 { 0.0 } else { f64::NEG_INFINITY };
    cx.between(&result.shape, |i| ((result.at(i) - error).max(floor), result.at(i) + error)).map(Some)
}
