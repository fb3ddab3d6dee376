//! ONNX Runtime's fusions of a layer normalisation with the sum before it.

use super::normalise::{by_root_mean_square, rescale, standardise_by_steps};
use crate::indexing::gather::gather;
use crate::parts::microsoft::plus_bias;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "SkipLayerNormalization" 1 => |cx| skip_normalization(cx, true),
    "SkipSimplifiedLayerNormalization" 1 => |cx| skip_normalization(cx, false),
    "EmbedLayerNormalization" 1 => embed_normalization,
];

/// Its default here is not the standard's.
fn epsilon(cx: &Cx) -> Result<f64> {
    let epsilon = cx.attribute_or("epsilon", 1e-12)?;
    ensure(epsilon >= 0.0, || format!("`epsilon` must not be negative, but is {epsilon}")).map(|()| epsilon)
}

fn skip_normalization(cx: &mut Cx, centres: bool) -> Result<Vec<Tensor>> {
    let (x, skip) = (cx.input(0)?, cx.input(1)?);
    let is_rows = (2..=3).contains(&x.rank()) && (2..=x.rank()).contains(&skip.rank());
    ensure(is_rows, || {
        format!("the inputs have shapes {:?} and {:?}, but must have rank 2 or 3", x.shape, skip.shape)
    })?;
    let (last, epsilon) = (x.rank() - 1, epsilon(cx)?);
    cx.require(x.shape[last].at_least(1), || format!("shape {:?} has nothing to normalise", x.shape))?;
    cx.require_shape(&skip, &joined(&[&skip.shape[..skip.rank() - 2], &x.shape[last - 1..]]), "the skip input")?;
    let skip = cx.stretch(&skip, &x.shape, "the skip input")?;
    let sum = cx.map(&x.shape, |i| x.at(i).widened() + skip.at(i).widened())?;
    let sum = plus_bias(cx, &sum, 3 + usize::from(centres))?;

    let scale = cx.shaped(2, &x.shape[last..], "gamma")?;
    let (normalised, mean, shift) = if centres {
        let (normalised, mean) = standardise_by_steps(cx, &sum, &[last], epsilon)?;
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
    cx.loader_needs(width.as_usize().is_some_and(|width| width > 0), || {
        "embeddings of no fixed, positive width".into()
    })?;
    cx.loader_needs(cx.node.outputs.len() > 1, || "no output `mask_index` here".into())?;
    let embed = |cx: &mut Cx, ids: &Tensor, position: usize| {
        let table = cx.input(position)?;
        let [rows, _] = dims(&table, "an embedding")?;
        cx.require_shape(&table, &sizes![rows, width], "an embedding")?;
        gather(cx, &table, ids, 0, LookupMode::Strict)
    };
    let positions = match cx.optional(8)? {
        Some(given) => {
            let [items, _] = dims(&given, "`position_ids`")?;
            cx.require_shape(&given, &sizes![items, length], "`position_ids`")?;
            let given = cx.stretch(&given, &words.shape, "`position_ids`")?;
            cx.map(&words.shape, |i| given.at(i))?
        }
        None => {
            let [rows, _] = dims(&cx.input(3)?, "the table of positions")?;
            cx.machine.require(Rule::Index, length.at_most(&rows) | batch.equals(0), &|| {
                format!("there are {length} tokens, but only {rows} positions")
            })?;
            cx.map(&words.shape, |i| Expr::size(&i[1]))?
        }
    };
    let mut parts = vec![embed(cx, &words, 2)?, embed(cx, &positions, 3)?];
    cx.kernel_agrees_if((cx.optional(1)?.is_some() || cx.optional(4)?.is_none()).into(), || {
        "ONNX Runtime may add a segment's embedding though there are no `segment_ids`".into()
    })?;
    if let Some(segments) = cx.optional_shaped(1, &words.shape, "`segment_ids`")? {
        parts.push(embed(cx, &segments, 4)?);
    }
    let sum = cx.map(&parts[0].shape, |i| {
        parts[1..].iter().fold(parts[0].at(i).widened(), |sum, part| sum + part.at(i).widened())
    })?;
    let (normalised, _) = standardise_by_steps(cx, &sum, &[2], epsilon(cx)?)?;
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
