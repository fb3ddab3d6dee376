//! GroupQueryAttention, whose cache is a buffer that each sequence has filled to its own length.

use super::multi_head::with_attention_bias;
use super::rotary::Angles;
use super::scaled::{Heads, Weights, capped, held_as_inputs, hide, merge_heads, split_heads};
use crate::layout::slice::{concat, cut};
use crate::parts::microsoft::without;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![MICROSOFT; "GroupQueryAttention" 1 => group_query_attention];

fn group_query_attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    without(cx, 12..cx.values.len(), &["qk_output", "kv_cache_bit_width", "sliding_window_cache"])?;
    for name in ["k_quant_type", "v_quant_type"] {
        if !cx.attribute_or(name, "NONE")?.eq_ignore_ascii_case("NONE") {
            return unsupported(format!("GroupQueryAttention with `{name}`"));
        }
    }
    let [mut query, mut key, value] = operands(cx)?;
    let [batch, _, fresh, features] = &dims(&query, "the query")?;
    cx.require_shape(&key, &replaced(&query.shape, 1, &key.shape[1]), "the key")?;
    cx.require_shape(&value, &key.shape, "the value")?;
    let cached = cx
        .optional(3)?
        .map(|past| dims::<4>(&past, "`past_key`"))
        .transpose()?
        .map_or(Size::ZERO, |[_, _, length, _]| length);
    let total = cx.size_input(6, "`total_sequence_length`")?;
    cx.require(total.at_least(fresh) & total.at_least(1), || {
        format!("{fresh} new tokens do not fit a total length of {total}")
    })?;
    require_kernel_limits(cx, [batch, fresh, features], &cached, &total)?;
    let capacity = cx.greatest(&total, &cached);

    // `seqlens_k` holds each sequence's last position. A first prompt starts at 0, and is padded at its end.
    let lasts = cx.input(5)?;
    cx.require(lasts.count().equals(batch) & (lasts.rank() > 0).into(), || {
        format!("`seqlens_k` has shape {:?} for a batch of {batch}", lasts.shape)
    })?;
    let lasts = cx.reshape(&lasts, &sizes![batch])?;
    let lasts =
        cx.map(&sizes![batch], |i| i.lookup(lasts.at(i), &capacity, LookupMode::Strict, |last| Expr::size(last)))?;
    let is_prompt = cx.settle(total.equals(fresh));
    let starts =
        cx.map(&sizes![batch], |i| Expr::guard(is_prompt, Expr::size(0), lasts.at(i) - Expr::size(fresh - 1)))?;

    if cx.flag("do_rotary", false)? {
        let given = cx.optional_shaped(9, &sizes![batch, fresh], "`position_ids`")?;
        let positions =
            given.map_or_else(|| cx.map(&sizes![batch, fresh], |i| starts.at(&i[..1]) + Expr::size(&i[1])), Ok)?;
        let (angles, interleaved) = (Angles::at(cx, 7, &positions)?, cx.flag("rotary_interleaved", false)?);
        let rotated = &cx.input(7)?.shape[1] * 2;
        (query, key) =
            (angles.rotate(cx, &query, &rotated, interleaved)?, angles.rotate(cx, &key, &rotated, interleaved)?);
    }
    let latest_start = cx.least(&cached, &capacity - fresh);
    let mut present = |new: &Tensor, position: usize| {
        let past = cx.optional_shaped(position, &replaced(&new.shape, 2, &cached), "the cache")?;
        cx.map(&replaced(&new.shape, 2, &capacity), |i| {
            i.lookup(starts.at(&i[..1]), &(&latest_start + 1), LookupMode::Strict, |start| {
                let offset = &i[2] - start;
                let rest = Expr::guard(offset.indexes(fresh), new.at(&i.with(2, &offset)), 0.0);
                past.map_or(rest.clone(), |past| Expr::guard(offset.below(0), past.at(i), rest))
            })
        })
    };
    let (key, value) = (present(&key, 3)?, present(&value, 4)?);
    let (seen_keys, seen_values) =
        (cx.narrow(&key, 2, &Size::ZERO, &total)?, cx.narrow(&value, 2, &Size::ZERO, &total)?);
    let heads = Heads::new(cx, &query, &seen_keys, &seen_values)?;
    let scores = scores(cx, &heads, &starts, &lasts)?;
    let result = Weights::new(cx, &scores, true)?.attend(cx, &heads, query.dtype)?;
    Ok(vec![merge_heads(cx, &result)?, key, value])
}

/// What ONNX Runtime's kernel demands beyond what the computation needs.
fn require_kernel_limits(cx: &mut Cx, [batch, fresh, features]: [&Size; 3], cached: &Size, total: &Size) -> Result<()> {
    cx.require(batch.at_least(1), || "the batch must not be empty".into())?;
    cx.require(total.equals(cached + fresh) | total.at_most(cached), || {
        format!("the total length is {total}, but must fit the cache of {cached} or be {fresh} more than it")
    })?;
    cx.require(fresh.equals(1) | fresh.equals(total) | fresh.above(1) & batch.equals(1), || {
        format!("after a past, {fresh} new tokens in a batch of {batch} are refused: one of the two must be 1")
    })?;
    cx.divide(features, &8.into(), "the size of a head")?;
    ensure(cx.optional(3)?.is_some() == cx.optional(4)?.is_some(), || {
        "`past_key` and `past_value` must come together".into()
    })?;
    ensure(cx.wants(1) == cx.wants(2), || "`present_key` and `present_value` must come together".into())?;
    ensure(cx.optional(7)?.is_some() == cx.optional(8)?.is_some(), || {
        "`cos_cache` and `sin_cache` must come together".into()
    })?;
    if let Some(cosines) = cx.optional(7)? {
        let [rows, pairs] = &dims(&cosines, "`cos_cache`")?;
        cx.divide(features, &16.into(), "the size of a rotated head")?;
        cx.divide(pairs, &8.into(), "the width of `cos_cache`")?;
        cx.require(total.at_most(rows), || format!("the total length is {total}, but `cos_cache` has {rows} rows"))?;
    }
    Ok(())
}

/// The query, key and value, which may come side by side in the first input.
fn operands(cx: &mut Cx) -> Result<[Tensor; 3]> {
    let (query, heads, shared) = (cx.input(0)?, cx.positive("num_heads", None)?, cx.positive("kv_num_heads", None)?);
    let parts = if let Some(key) = cx.optional(1)? {
        vec![query, key, cx.input(2)?]
    } else {
        let [.., width] = dims::<3>(&query, "the packed input")?;
        let features = cx.divide(&width, &(&heads + &shared * 2), "the packed hidden size")?;
        cut(cx, &query, 2, &[&heads, &shared, &shared].map(|count| count * &features))?
    };
    Ok([
        split_heads(cx, &parts[0], &heads)?,
        split_heads(cx, &parts[1], &shared)?,
        split_heads(cx, &parts[2], &shared)?,
    ])
}

/// The masked scores. A sink is one more of them, past the last key, that takes weight and gives nothing.
fn scores(cx: &mut Cx, heads: &Heads, starts: &Tensor, lasts: &Tensor) -> Result<Tensor> {
    let scores = heads.scores(cx)?;
    // The kernel for Arm keeps 16-bit scores.
    let scores = held_as_inputs(cx, &scores, false)?;
    let scores = capped(cx, &scores)?;
    let scores = with_attention_bias(cx, &scores, cx.optional(10)?)?;
    let (window, causal) = (cx.attribute_or("local_window_size", -1i64)?, cx.flag("causal", true)?);
    ensure(causal || window == -1, || "`local_window_size` needs `causal`".into())?;
    let scores = hide(cx, &scores, |i| {
        let (key, query) = (Expr::size(&i[3]), starts.at(&i[..1]) + Expr::size(&i[2]));
        let shown = key.less_equal(if causal { query.min(lasts.at(&i[..1])) } else { lasts.at(&i[..1]) });
        if window < 0 { shown } else { shown.and((query - key).less(Expr::size(window))) }
    })?;
    let sinks = cx.optional_shaped(11, &scores.shape[1..2], "`head_sink`")?;
    if sinks.is_none() && cx.attribute_or("smooth_softmax", 0i64)? != 1 {
        return Ok(scores);
    }
    let sink = |i: &Index| sinks.map_or(Expr::number(scores.dtype, 0.0), |sinks| sinks.at(&i[1..2]).cast(scores.dtype));
    let sinks = cx.map(&replaced(&scores.shape, 3, &Size::ONE), sink)?;
    concat(cx, &[scores, sinks], 3)
}
