//! Fusions of float operators.

use super::plus_bias;
use crate::extended::{quantise, rotary};
use crate::standard::activation::{self, activate, gelu, gelu_by_tanh, swish};
use crate::standard::contract::{gemm, matmul, scaled};
use crate::standard::convolution::float_convolution;
use crate::standard::generate::range;
use crate::standard::index::{gather, gather_nd};
use crate::standard::normalise::{by_root_mean_square, rescale, standardise, standardise_in_one_pass};
use crate::standard::prelude::*;
use crate::standard::view::triangle;

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "Gelu" 1 => |cx| activate(cx, &cx.input(0)?, gelu),
    "BiasGelu" 1 => |cx| cx.input(1).and_then(|_| biased_activation(cx, &cx.input(0)?, 1, gelu)),
    "FastGelu" 1 => |cx| biased_activation(cx, &cx.input(0)?, 1, gelu_by_tanh),
    "GemmFastGelu" 1 => |cx| matmul(cx, &cx.input(0)?, &cx.input(1)?).and_then(|x| biased_activation(cx, &x, 2, gelu_by_tanh)),
    "QuickGelu" 1 => |cx| cx.attribute_or("alpha", 1.702).and_then(|alpha| activate(cx, &cx.input(0)?, |x| swish(x, alpha))),
    "BiasSplitGelu" 1 => bias_split_gelu,
    "BiasAdd" 1 => bias_add,
    "SkipLayerNormalization" 1 => |cx| skip_normalization(cx, true),
    "SkipSimplifiedLayerNormalization" 1 => |cx| skip_normalization(cx, false),
    "EmbedLayerNormalization" 1 => embed_normalization,
    "FusedConv" 1 => fused_convolution,
    "FusedGemm" 1 => fused_gemm,
    "FusedMatMul" 1 => fused_matmul,
    "TransposeMatMul" 1 => fused_matmul,
    "RotaryEmbedding" 1 => rotary::with_positions,
    "QuantizeLinear" 1 => quantise::quantize_linear,
    "DequantizeLinear" 1 => quantise::dequantize_linear,
    "GatherND" 1 => gather_nd,
    "Range" 1 => range,
    "Trilu" 1 => triangle,
];

/// The default of `epsilon` here, which is not the standard's.
const EPSILON: f64 = 1e-12;

fn biased_activation(cx: &mut Cx, x: &Tensor, bias: usize, f: fn(Expr) -> Expr) -> Result<Tensor> {
    min_rank(x, 1, "the input")?;
    let sum = plus_bias(cx, x, bias)?;
    activate(cx, &sum, f)
}

fn bias_split_gelu(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let [batch, length, width] = dims(&x, "the input")?;
    let (sum, half) = (plus_bias(cx, &x, 1)?, cx.divide(&width, &2.into(), "the hidden size")?);
    cx.map(&sizes![batch, length, &half], |i| {
        sum.at(i) * gelu(sum.at(&i.with(2, &(&i[2] + &half))).widened()).cast(x.dtype)
    })
}

fn bias_add(cx: &mut Cx) -> Result<Tensor> {
    let sum = plus_bias(cx, &cx.input(0)?, 1)?;
    let skip = cx.shaped(2, &sum.shape, "the skip input")?;
    cx.map(&sum.shape, |i| sum.at(i) + skip.at(i))
}

fn skip_normalization(cx: &mut Cx, centres: bool) -> Result<Vec<Tensor>> {
    let (x, skip) = (cx.input(0)?, cx.input(1)?);
    let is_rows = (2..=3).contains(&x.rank()) && (2..=x.rank()).contains(&skip.rank());
    ensure(is_rows, || {
        format!("the inputs have shapes {:?} and {:?}, but must have rank 2 or 3", x.shape, skip.shape)
    })?;
    let (last, epsilon) = (x.rank() - 1, cx.attribute_or("epsilon", EPSILON)?);
    cx.require(x.shape[last].at_least(1), || format!("shape {:?} has nothing to normalise", x.shape))?;
    cx.require_shape(&skip, &joined(&[&skip.shape[..skip.rank() - 2], &x.shape[last - 1..]]), "the skip input")?;
    let skip = cx.stretch(&skip, &x.shape, "the skip input")?;
    let sum = cx.map(&x.shape, |i| x.at(i).widened() + skip.at(i).widened())?;
    let sum = plus_bias(cx, &sum, 3 + usize::from(centres))?;

    let scale = cx.shaped(2, &x.shape[last..], "gamma")?;
    let (normalised, mean, shift) = if centres {
        let (normalised, mean) = standardise_in_one_pass(cx, &sum, &[last], epsilon)?;
        (normalised, mean, cx.optional_shaped(3, &x.shape[last..], "beta")?)
    } else {
        let normalised = by_root_mean_square(cx, &sum, &[last], epsilon)?;
        let mean = cx.fill(&normalised.deviation.shape, DType::F32, 0.0)?;
        (normalised, mean, None)
    };
    let result = rescale(cx, &normalised.values, &scale, shift.as_ref(), x.dtype)?;
    let inverse = if cx.wants(2) { cx.apply(&normalised.deviation, |x| x.like(1.0) / x)? } else { mean.clone() };
    Ok(vec![result, mean, inverse, if cx.wants(3) { cx.cast(&sum, x.dtype)? } else { sum }])
}

fn embed_normalization(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (words, table) = (cx.input(0)?, cx.input(2)?);
    let ([batch, length], [_, width]) = (&dims(&words, "`input_ids`")?, &dims(&table, "the table of words")?);
    let embed = |cx: &mut Cx, ids: &Tensor, position: usize| {
        let table = cx.input(position)?;
        let [rows, _] = dims(&table, "an embedding")?;
        cx.require_shape(&table, &sizes![rows, width], "an embedding")?;
        gather(cx, &table, ids, 0, LookupMode::Strict)
    };
    let positions = match cx.optional(8)? {
        Some(given) => {
            let given = cx.stretch(&given, &words.shape, "`position_ids`")?;
            cx.map(&words.shape, |i| given.at(i))?
        }
        None => {
            let [rows, _] = dims(&cx.input(3)?, "the table of positions")?;
            cx.machine.require(Rule::Index, length.at_most(&rows), &|| {
                format!("there are {length} tokens, but only {rows} positions")
            })?;
            cx.map(&words.shape, |i| Expr::size(&i[1]))?
        }
    };
    let mut parts = vec![embed(cx, &words, 2)?, embed(cx, &positions, 3)?];
    if let Some(segments) = cx.optional_shaped(1, &words.shape, "`segment_ids`")? {
        parts.push(embed(cx, &segments, 4)?);
    }
    let sum = cx.map(&parts[0].shape, |i| {
        parts[1..].iter().fold(parts[0].at(i).widened(), |sum, part| sum + part.at(i).widened())
    })?;
    let (normalised, _) = standardise(cx, &sum, &[2], cx.attribute_or("epsilon", EPSILON)?)?;
    let (scale, shift) = (cx.shaped(5, &sizes![width], "gamma")?, cx.shaped(6, &sizes![width], "beta")?);
    let result = rescale(cx, &normalised.values, &scale, Some(&shift), table.dtype)?;
    let counts = match cx.optional_shaped(7, &words.shape, "the mask")? {
        Some(mask) => {
            cx.map(&sizes![batch], |i| i.sum(length, |k| mask.at(&sizes![&i[0], k]).equal(1.0).cast(DType::I32)))?
        }
        None => cx.fill(&sizes![batch], DType::I32, 0.0)?,
    };
    Ok(vec![result, counts, if cx.wants(2) { cx.cast(&sum, table.dtype)? } else { sum }])
}

fn then_activate(cx: &mut Cx, x: Tensor, parameter: impl FnMut(&str, f64) -> Result<f64>) -> Result<Tensor> {
    match cx.attribute_or("activation", "")? {
        "" => Ok(x),
        name => activate(cx, &x, activation::named(name, parameter)?),
    }
}

fn fused_convolution(cx: &mut Cx) -> Result<Tensor> {
    let mut sum = float_convolution(cx)?;
    if let Some(residual) = cx.optional_shaped(3, &sum.shape, "Z")? {
        sum = cx.map(&sum.shape, |i| sum.at(i) + residual.at(i))?;
    }
    let mut parameters = cx.attribute_or::<&[f32]>("activation_params", &[])?.iter();
    then_activate(cx, sum, |_, default| Ok(parameters.next().map_or(default, |value| f64::from(*value))))
}

fn fused_gemm(cx: &mut Cx) -> Result<Tensor> {
    let (sum, alpha, beta) = (gemm(cx)?, cx.attribute("activation_alpha")?, cx.attribute("activation_beta")?);
    then_activate(cx, sum, |name, default| Ok(if name == "alpha" { alpha } else { beta }.unwrap_or(default)))
}

fn fused_matmul(cx: &mut Cx) -> Result<Tensor> {
    let (dtype, alpha) = (cx.input(0)?.dtype, cx.attribute_or("alpha", 1.0)?);
    let mut factor = |position: usize, name: &str| {
        let x = cx.input(position)?;
        let mut order: Vec<_> = (0..x.rank()).collect();
        if cx.flag(&format!("transBatch{name}"), false)? {
            min_rank(&x, 3, "a factor whose batch is transposed")?;
            order[..x.rank() - 1].rotate_left(1);
        }
        if cx.flag(&format!("trans{name}"), false)? && x.rank() > 1 {
            order.swap(x.rank() - 2, x.rank() - 1);
        }
        let x = cx.transpose(&x, &order)?;
        if alpha == 1.0 { Ok(x) } else { cx.widen(&x) }
    };
    let (a, b) = (factor(0, "A")?, factor(1, "B")?);
    let product = matmul(cx, &a, &b)?;
    if alpha == 1.0 { Ok(product) } else { cx.apply(&product, |product| scaled(product, alpha).cast(dtype)) }
}
