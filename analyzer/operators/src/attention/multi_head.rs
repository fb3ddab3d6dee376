//! Attention whose padding mask adds a large negative number.

use super::scaled::{Heads, Weights, after_past, biased, hide, merge_heads, split_heads};
use crate::control::flow::slice_at;
use crate::layout::slice::cut;
use crate::parts::microsoft::{plus_bias, without};
use crate::prelude::*;
use crate::products::matrix::matmul;
use crate::quantisation::linear::{integer_matmul, real_product};
use crate::reduction::reduce::{Kept, Over};

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "Attention" 1 => attention,
    "QAttention" 1 => quantised_attention,
    "MultiHeadAttention" 1 => multi_head_attention,
];

fn attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    dims::<2>(&cx.input(1)?, "the weights' tensor")?;
    let projected = matmul(cx, &cx.input(0)?, &cx.input(1)?)?;
    self_attention(cx, &projected, cx.optional(3)?, cx.optional(4)?, cx.optional(5)?)
}

fn quantised_attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let sums = integer_matmul(cx, &cx.input(0)?, cx.optional(6)?, &cx.input(1)?, cx.optional(7)?)?;
    let projected = real_product(cx, &sums, cx.input(3)?, cx.input(4)?)?;
    let projected = cx.cast(&projected, cx.input(3)?.dtype)?;
    self_attention(cx, &projected, cx.optional(5)?, cx.optional(8)?, None)
}

/// From queries, keys and values side by side, before their bias. The cache holds keys and values along its axis 0.
fn self_attention(
    cx: &mut Cx,
    projected: &Tensor,
    mask: Option<Tensor>,
    past: Option<Tensor>,
    bias: Option<Tensor>,
) -> Result<Vec<Tensor>> {
    without(cx, [], &["do_rotary", "past_present_share_buffer"])?;
    let ([.., width], count) = (dims::<3>(projected, "the input")?, cx.positive("num_heads", None)?);
    let widths = match cx.attribute_sizes("qkv_hidden_sizes")?.filter(|widths| !widths.is_empty()) {
        Some(widths) => widths,
        None => vec![cx.divide(&width, &3.into(), "the number of the weights' columns")?; 3],
    };
    ensure(widths.len() == 3, || "`qkv_hidden_sizes` must have 3 sizes".into())?;
    cx.kernel_counts_in_int32(&projected.count(), "the elements of the queries, keys and values")?;
    let projected = plus_bias(cx, projected, 2)?;
    let mut parts = cut(cx, &projected, 2, &widths)?
        .iter()
        .map(|part| split_heads(cx, part, &count))
        .collect::<Result<Vec<_>>>()?;
    if let Some(past) = past {
        ensure(cx.wants(1), || "`past` needs the output `present`".into())?;
        ensure(bias.is_none(), || "only one of `past` and `attention_bias` may be given".into())?;
        let [_, rest @ ..] = dims::<5>(&past, "`past`")?;
        cx.require_shape(&past, &inserted(&rest, 0, &2.into()), "`past`")?;
        for (half, part) in parts[1..].iter_mut().enumerate() {
            let past = slice_at(cx, &past, 0, &half.into())?;
            *part = after_past(cx, Some(past), part.clone())?;
        }
    }
    let (key, value) = (&parts[1], &parts[2]);
    let mut outputs = vec![attend(cx, [&parts[0], key, value], mask, bias)?];
    if cx.wants(1) {
        cx.require_shape(value, &key.shape, "the value, which shares `present` with the key,")?;
        outputs.push(cx.map(&inserted(&key.shape, 0, &2.into()), |i| {
            Expr::guard(i[0].below(1), key.at(&i[1..]), value.at(&i[1..]))
        })?);
    }
    Ok(outputs)
}

fn multi_head_attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    without(cx, 8..10, &[])?;
    if cx.wants(3) {
        return unsupported("MultiHeadAttention with the output `qk`");
    }
    let (count, query) = (cx.positive("num_heads", None)?, cx.input(0)?);
    let Some(key) = cx.optional(1)?.filter(|key| key.rank() != 5) else {
        return invalid("ONNX Runtime has no CPU kernel for packed queries, keys and values");
    };
    let value = cx.input(2)?;
    if key.rank() == 4 || value.rank() == 4 {
        cx.require_shape(&value, &key.shape, "the value")?;
    }
    let operands = [query, key, value];
    dims::<3>(&operands[0], "the query")?;
    let (bias, mut start, mut parts) = (cx.optional(3)?, Size::ZERO, Vec::new());
    for x in operands {
        // Keys and values that are already split have had their bias.
        if x.rank() == 4 {
            start = start + &x.shape[1] * &x.shape[3];
            parts.push(x);
            continue;
        }
        let [.., width] = dims::<3>(&x, "a key or value")?;
        let x = match &bias {
            Some(bias) => {
                let [length] = dims(bias, "the bias")?;
                cx.require((&start + &width).at_most(&length), || format!("a bias of {length} is too short"))?;
                cx.map(&x.shape, |i| x.at(i) + bias.at(&[&start + &i[2]]))?
            }
            None => x,
        };
        start = start + width;
        parts.push(cx.unchecked_if(is_empty(&x), |cx| split_heads(cx, &x, &count))?);
    }
    cx.optional_shaped(3, &[start], "the bias")?;
    let [queries, fresh] = [0, 1].map(|k| &parts[k].shape[2]);
    if cx.flag("unidirectional", false)? && !cx.proves(&(queries.equals(fresh) | queries.equals(1))) {
        return unsupported(format!("`unidirectional` attention of {queries} queries to {fresh} new keys"));
    }
    match (cx.optional(6)?, cx.optional(7)?) {
        (Some(keys), Some(values)) => cx.require_shape(&values, &keys.shape, "`past_value`")?,
        (None, None) => {}
        _ => return invalid("`past_key` and `past_value` must come together"),
    }
    ensure(cx.optional(6)?.is_none() || cx.wants(1) && cx.wants(2), || {
        "`past_key` needs the outputs `present_key` and `present_value`".into()
    })?;
    let (key, value) =
        (after_past(cx, cx.optional(6)?, parts[1].clone())?, after_past(cx, cx.optional(7)?, parts[2].clone())?);
    Ok(vec![attend(cx, [&parts[0], &key, &value], cx.optional(4)?, cx.optional(5)?)?, key, value])
}

fn attend(
    cx: &mut Cx,
    [query, key, value]: [&Tensor; 3],
    mask: Option<Tensor>,
    bias: Option<Tensor>,
) -> Result<Tensor> {
    cx.require_shape(key, &replaced(&query.shape, 2, &key.shape[2]), "the key")?;
    let heads = Heads::new(cx, query, key, value)?;
    cx.kernel_agrees_if(filled(&value.shape[3..]), || "ONNX Runtime crashes on heads of values of size 0".into())?;
    let mut scores = heads.scores(cx)?;
    if let Some(mask) = mask {
        scores = filtered(cx, &scores, &mask)?;
    }
    scores = with_attention_bias(cx, &scores, bias)?;
    if cx.flag("unidirectional", false)? {
        // Each query sees itself, so no row is hidden wholly, and the least float hides as well as an infinity.
        let past = &scores.shape[3] - &scores.shape[2];
        let hidden = hide(cx, &scores, |i| Expr::size(&i[3]).less_equal(Expr::size(&i[2] + past)))?;
        scores = cx.apply(&hidden, |score| score.max(f64::from(f32::MIN)))?;
    }
    let result = Weights::new(cx, &scores, false)?.attend(cx, &heads, query.dtype)?;
    merge_heads(cx, &result)
}

/// Adds `mask_filter_value` to the scores of padding, which is given by lengths or by zeros.
fn filtered(cx: &mut Cx, scores: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let [batch, _, queries, keys] = &dims(scores, "the scores")?;
    // Attention and QAttention take more forms of mask than MultiHeadAttention, and check its lengths.
    let (is_lenient, is_list) = (cx.node.op_type != "MultiHeadAttention", mask.rank() == 1);
    let mut has_length = |length: Size| {
        Ok(is_list && !cx.proves(&mask.shape[0].equals(batch)) && cx.holds(mask.shape[0].equals(length))?)
    };
    if has_length(batch * 3 + 2)? {
        return unsupported("an attention mask of lengths and starts");
    }
    let has_starts = is_lenient && has_length(batch * 2)?;
    let needed = match mask.rank() {
        1 => vec![batch * (1 + i32::from(has_starts))],
        2 => sizes![batch, keys].into(),
        3 => sizes![batch, queries, keys].into(),
        rank => return unsupported(format!("an attention mask of rank {rank}")),
    };
    let is_column = Cond::from(is_lenient && mask.rank() == 2) & mask.shape[mask.rank() - 1].equals(1);
    cx.require(is_column | Cond::all(mask.shape.iter().zip(&needed).map(|(dim, needed)| dim.equals(needed))), || {
        format!("the mask has shape {:?}, but must have shape {needed:?}", mask.shape)
    })?;
    let whole = cx.stretch(mask, &needed, "the mask")?;
    if is_lenient && is_list {
        let ends = cx.narrow(mask, 0, &Size::ZERO, batch)?;
        let least = Over(&[0], Kept::No).fold(cx, &ends, FoldOp::Min, |end| end)?;
        cx.require_true(least.at(&[]).greater_equal(0.0), || "no length in the mask may be negative".into())?;
    }
    let filter: f64 = cx.attribute_or("mask_filter_value", -10000.0)?;
    cx.map(&scores.shape, |i| {
        let (key, bound) = (Expr::size(&i[3]), |at: Size| mask.at(&[at]).cast(DType::I64));
        let is_token = match mask.rank() {
            1 if has_starts => key.less(bound(i[0].clone())).and(key.greater_equal(bound(batch + &i[0]))),
            1 => key.less(bound(i[0].clone())),
            2 => whole.at(&sizes![&i[0], &i[3]]).greater(0.0),
            _ => whole.at(&sizes![&i[0], &i[2], &i[3]]).greater(0.0),
        };
        scores.at(i) + is_token.select(Expr::number(scores.dtype, 0.0), filter)
    })
}

/// Adds a bias to attention scores. It broadcasts over batch and heads only.
pub fn with_attention_bias(cx: &mut Cx, scores: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    if let Some(bias) = &bias {
        let [batch, heads, ..] = dims::<4>(bias, "the attention bias")?;
        cx.require_shape(bias, &joined(&[&[batch, heads], &scores.shape[2..]]), "the attention bias")?;
    }
    biased(cx, scores, bias)
}
