//! Layers of language models beside softmax attention: those that carry a fixed state, and expert products.

use super::scaled::{merge_heads, split_heads};
use crate::elementwise::activation::swish;
use crate::layout::slice::concat;
use crate::prelude::*;
use crate::recurrent::tensors;
use crate::windows::convolution::with_bias;
use crate::{Iteration, Trips, Value};

pub const OPERATORS: &[Operator] = table![STANDARD;
    "LinearAttention" 27 => linear_attention,
    "CausalConvWithState" 27 => causal_convolution,
    "GroupedMatMul" 29 => grouped_matmul,
];

/// Split into heads, and widened. The state has a head for each of the value's.
struct Tokens {
    query: Tensor,
    key: Tensor,
    value: Tensor,
    /// The logarithm of what is kept of the state, for each head or each of its rows.
    decay: Option<Tensor>,
    /// How much of the difference between the value and what the key recalls is written.
    rate: Option<Tensor>,
}

impl Tokens {
    fn read(cx: &mut Cx) -> Result<Self> {
        let (queries, keys) = (cx.positive("q_num_heads", None)?, cx.positive("kv_num_heads", None)?);
        let values = if cx.attribute_or("v_num_heads", 0i64)? == 0 {
            cx.divide(&queries, &keys, "`q_num_heads`")?;
            keys.clone()
        } else {
            ensure(queries == keys, || "with `v_num_heads`, queries and keys must have as many heads".into())?;
            let values = cx.positive("v_num_heads", None)?;
            cx.divide(&values, &keys, "`v_num_heads`")?;
            values
        };
        let split = |cx: &mut Cx, position: usize, heads: &Size| {
            let x = cx.widen(&cx.input(position)?)?;
            floats_only(&x)?;
            split_heads(cx, &x, heads)
        };
        let (query, key, value) = (split(cx, 0, &queries)?, split(cx, 1, &keys)?, split(cx, 2, &values)?);
        let [batch, _, length, features] = &dims(&query, "the query")?;
        cx.require_shape(&key, &sizes![batch, keys, length, features], "the key")?;
        cx.require_shape(&value, &sizes![batch, &values, length, &value.shape[3]], "the value")?;
        cx.require((features.at_least(1) & value.shape[3].at_least(1)) | (cx.opset < 29).into(), || {
            format!("heads of {features} and {} features must not be empty", value.shape[3])
        })?;
        cx.kernel_needs_filled(&sizes![batch, length], "an empty batch or sequence")?;

        let rules = [
            ("gated_delta", (true, true)),
            ("linear", (false, false)),
            ("gated", (true, false)),
            ("delta", (false, true)),
        ];
        let (decays, corrects) = cx.choice("update_rule", &rules)?;
        let given = (cx.optional(4)?.is_some(), cx.optional(5)?.is_some());
        ensure(given == (decays, corrects), || {
            "`decay` and `beta` must be given exactly where the update rule uses them".into()
        })?;
        let mut expanded = |position: usize, heads: &Size, order: [usize; 4], shape: [Size; 4], what: &str| {
            let [.., width] = dims::<3>(&cx.input(position)?, what)?;
            cx.shaped(position, &sizes![batch, length, width], what)?;
            let x = split(cx, position, heads)?;
            let x = cx.transpose(&x, &order)?;
            let x = cx.stretch(&x, &shape, what)?;
            cx.map(&shape, |i| x.at(i))
        };
        let decay = decays
            .then(|| expanded(4, &values, [0, 1, 2, 3], sizes![batch, &values, length, features], "`decay`"))
            .transpose()?;
        let rate = corrects
            .then(|| expanded(5, &Size::ONE, [0, 3, 2, 1], sizes![batch, &values, length, 1], "`beta`"))
            .transpose()?;
        Ok(Self { query, key, value, decay, rate })
    }

    /// The state after one more token.
    fn remember(&self, cx: &mut Cx, mut state: Tensor, time: &Size) -> Result<Tensor> {
        let at = |i: &Index, feature: &Size| sizes![&i[0], &i[1], time, feature];
        let sharing = self.value.shape[1].div_floor(&self.key.shape[1]);
        let key = |i: &Index, row: &Size| self.key.at(&sizes![&i[0], i[1].div_floor(&sharing), time, row]);
        if let Some(decay) = &self.decay {
            state = cx.map(&state.shape, |i| state.at(i) * decay.at(&at(i, &i[2])).exp())?;
        }
        let written = cx.map(&removed(&state.shape, 2), |i| {
            let value = self.value.at(&at(i, &i[2]));
            let Some(rate) = &self.rate else { return value };
            rate.at(&at(i, &Size::ZERO))
                * (value - i.sum(&state.shape[2], |row| state.at(&inserted(i, 2, row)) * key(i, row)))
        })?;
        cx.map(&state.shape, |i| state.at(i) + key(i, &i[2]) * written.at(&removed(i, 2)))
    }
}

fn linear_attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (tokens, dtype) = (Tokens::read(cx)?, cx.input(0)?.dtype);
    let ([batch, queries, length, rows], [_, values, _, columns]) =
        (&dims(&tokens.query, "the query")?, &dims(&tokens.value, "the value")?);
    let (shape, heads, real) = (sizes![batch, values, rows, columns], queries.maximum(values), tokens.query.dtype);
    let past = cx.optional_shaped(3, &shape, "`past_state`")?;
    let initial = match &past {
        Some(past) => cx.cast(past, real)?,
        None => cx.fill(&shape, real, 0.0)?,
    };
    let scale = cx.attribute("scale")?.filter(|scale| *scale != 0.0);
    let scale = scale.map_or(Expr::number(real, 1.0) / number(rows, real).sqrt(), |scale| Expr::number(real, scale));
    let (read_shape, keeps_all) = (sizes![batch, &heads, columns], cx.wants(2));
    let empty_results =
        [read_shape.to_vec()].into_iter().chain(keeps_all.then(|| shape.to_vec())).map(|shape| (real, shape)).collect();
    let trips = Trips { most: Some(length.clone()), going: None, empty_results };
    let (last, results) = cx.repeat(trips, vec![Value::Tensor(initial)], |cx, time, state| {
        let state = tokens.remember(cx, tensors(state)?.swap_remove(0), time)?;
        let read = cx.map(&read_shape, |i| {
            let head = |count: &Size| i[1].div_floor(heads.div_floor(count));
            let term = |row: &Size| {
                tokens.query.at(&sizes![&i[0], head(queries), time, row])
                    * state.at(&sizes![&i[0], head(values), row, &i[2]])
            };
            i.sum(rows, term) * &scale
        })?;
        let results = [read].into_iter().chain(keeps_all.then(|| state.clone())).collect();
        Ok(Iteration { going: None, state: vec![Value::Tensor(state)], results })
    })?;
    let (read, state_type) = (cx.transpose(&results[0], &[1, 2, 0, 3])?, past.map_or(dtype, |past| past.dtype));
    let merged = merge_heads(cx, &read)?;
    let mut outputs = vec![cx.cast(&merged, dtype)?, cx.cast(&tensors(last)?[0], state_type)?];
    if let Some(states) = results.get(1) {
        let states = cx.transpose(states, &[1, 0, 2, 3, 4])?;
        outputs.push(cx.cast(&states, state_type)?);
    }
    Ok(outputs)
}

fn causal_convolution(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (x, dilation) = (cx.input(0)?, cx.positive("dilation", Some(1))?);
    floats_only(&x)?;
    let ([batch, channels, length], [_, _, taps]) = (&dims(&x, "the input")?, &dims(&cx.input(1)?, "the weight")?);
    cx.require(taps.at_least(1), || "the kernel is empty".into())?;
    // ONNX Runtime runs the standard's function, a Conv with a group for each channel.
    let is_fixed = channels.as_constant().is_some() || cx.input(1)?.shape[0].as_constant().is_some();
    cx.kernel_agrees_if(is_fixed.into(), || {
        "ONNX Runtime must know the number of channels when it loads the model".into()
    })?;
    cx.kernel_agrees_if(filled(&sizes![channels, length]), || {
        "ONNX Runtime may refuse an input without channels or samples".into()
    })?;
    let (weights, bias) = (
        cx.shaped(1, &sizes![channels, 1, taps], "the weight")?,
        cx.optional_shaped(2, &sizes![channels], "the bias")?,
    );
    let history = sizes![batch, channels, (taps - 1) * &dilation];
    let past = cx.unchecked_if(Cond::TRUE, |cx| cx.optional_shaped(3, &history, "`past_state`"))?;
    let past = past.map_or_else(|| cx.fill(&history, x.dtype, 0.0), Ok)?;
    let (whole, activates) = (
        concat(cx, &[past, x.clone()], 2)?,
        cx.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?,
    );
    let mut result = cx.map(&x.shape, |i| {
        let sum = i.sum(taps, |k| whole.at(&i.with(2, &(&i[2] + k * &dilation))) * weights.at(&sizes![&i[1], 0, k]));
        with_bias(sum, bias.as_ref(), i)
    })?;
    if activates {
        result = cx.apply(&result, |sum| swish(sum.widened(), 1.0).cast(x.dtype))?;
    }
    Ok(vec![result, cx.narrow(&whole, 2, length, &history[2])?])
}

fn grouped_matmul(cx: &mut Cx) -> Result<Tensor> {
    let (x, weights) = (cx.input(0)?, cx.input(1)?);
    dims::<3>(&weights, "the weights' tensor")?;
    let weights = cx.transpose(&weights, if cx.attribute_or("transB", false)? { &[0, 2, 1] } else { &[0, 1, 2] })?;
    let ([groups, inner, columns], [rows, choices]) =
        (&dims(&weights, "the weights' tensor")?, &dims(&cx.input(2)?, "`group_indices`")?);
    cx.require_shape(&x, &sizes![rows, inner], "the input")?;
    let (chosen, bias) = (cx.input(2)?, cx.optional_shaped(3, &sizes![groups, columns], "the bias")?);
    crate::indexing::gather::look_up_if_idle(cx, &sizes![columns], &chosen.shape, |i| {
        vec![i.bind(chosen.at(&i[..2]), groups, LookupMode::Strict).0]
    })?;
    cx.map(&sizes![rows, choices, columns], |i| {
        i.lookup(chosen.at(&i[..2]), groups, LookupMode::Strict, |group| {
            let sum = i.sum(inner, |k| x.at(&sizes![&i[0], k]) * weights.at(&sizes![group, k, &i[2]]));
            bias.iter().fold(sum, |sum, bias| sum + bias.at(&sizes![group, &i[2]]))
        })
    })
}
