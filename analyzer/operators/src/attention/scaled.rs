//! Scaled dot-product attention: the parts that all its spellings share, and the standard's operator.
//!
//! Queries, keys and values have the axes batch, head, position and feature. Scores have batch, head, query and key.

use crate::layout::slice::{concat, pad_with};
use crate::normalisation::normalise::softmax;
use crate::prelude::*;
use crate::products::matrix::scaled;
use crate::reduction::reduce::{Kept, Over};

pub const OPERATORS: &[Operator] = table![STANDARD; "Attention" 23 => attention];

/// From batch, position and all the heads' features.
pub fn split_heads(cx: &mut Cx, x: &Tensor, heads: &Size) -> Result<Tensor> {
    let [batch, length, width] = dims(x, "a tensor that is split into heads")?;
    let features = cx.divide(&width, heads, "the hidden size")?;
    let split = cx.reshape(x, &sizes![batch, length, heads, features])?;
    cx.transpose(&split, &[0, 2, 1, 3])
}

pub fn merge_heads(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let [batch, heads, length, features] = dims(x, "a tensor of heads")?;
    let moved = cx.transpose(x, &[0, 2, 1, 3])?;
    cx.reshape(&moved, &[batch, length, heads * features])
}

/// The cached keys or values, then the new ones.
pub fn after_past(cx: &mut Cx, past: Option<Tensor>, new: Tensor) -> Result<Tensor> {
    let Some(past) = past else { return Ok(new) };
    dims::<4>(&past, "the cache")?;
    concat(cx, &[past, new], 2)
}

/// Keys and values whose shapes fit the queries.
pub struct Heads {
    query: Tensor,
    key: Tensor,
    value: Tensor,
    /// How many query heads share a head of keys and values.
    sharing: Size,
}

impl Heads {
    pub fn new(cx: &mut Cx, query: &Tensor, key: &Tensor, value: &Tensor) -> Result<Self> {
        floats_only(query)?;
        let [batch, heads, _, features] = &dims(query, "the query")?;
        let ([_, shared, length, _], [.., width]) = (&dims(key, "the key")?, &dims::<4>(value, "the value")?);
        cx.require_shape(key, &sizes![batch, shared, length, features], "the key")?;
        cx.require_shape(value, &sizes![batch, shared, length, width], "the value")?;
        cx.require(heads.at_least(1) & features.at_least(1), || {
            format!("a query of shape {:?} has no features", query.shape)
        })?;
        let sharing = cx.divide(heads, shared, "the number of query heads")?;
        Ok(Self { query: cx.widen(query)?, key: cx.widen(key)?, value: cx.widen(value)?, sharing })
    }

    /// The products of queries and keys, times the `scale` attribute or its default.
    pub fn scores(&self, cx: &mut Cx) -> Result<Tensor> {
        let Self { query, key, .. } = self;
        let products = cx.map(&replaced(&query.shape, 3, &key.shape[2]), |i| {
            i.sum(&query.shape[3], |k| {
                query.at(&i.with(3, k)) * key.at(&sizes![&i[0], i[1].div_floor(&self.sharing), &i[3], k])
            })
        })?;
        match cx.attribute("scale")?.filter(|scale| *scale != 0.0) {
            Some(scale) => cx.apply(&products, |product| scaled(product, scale)),
            None => cx.apply(&products, |product| &product / number(&query.shape[3], product.dtype).sqrt()),
        }
    }

    pub fn mix(&self, cx: &mut Cx, weights: &Tensor) -> Result<Tensor> {
        let value = &self.value;
        cx.map(&replaced(&weights.shape, 3, &value.shape[3]), |i| {
            i.sum(&value.shape[2], |k| {
                weights.at(&i.with(3, k))
                    * value.at(&sizes![&i[0], i[1].div_floor(&self.sharing), k, &i[3]]).cast(weights.dtype)
            })
        })
    }
}

/// The scores in a kernel that keeps them in `float16`, as its inputs are, where they may overflow. An execution follows
/// only a kernel that does so on every processor.
pub fn held_as_inputs(cx: &mut Cx, scores: &Tensor, is_certain: bool) -> Result<Tensor> {
    if cx.input(0)?.dtype != DType::F16 || !cx.on_onnxruntime() || !is_certain && !cx.is_analysis() {
        return Ok(scores.clone());
    }
    let held = cx.cast(scores, DType::F16)?;
    cx.widen(&held)
}

/// Applies the `softcap` attribute.
pub fn capped(cx: &mut Cx, scores: &Tensor) -> Result<Tensor> {
    match cx.attribute_or("softcap", 0.0)? {
        cap if cap > 0.0 => cx.apply(scores, |score| (score / cap).tanh() * cap),
        _ => Ok(scores.clone()),
    }
}

/// Adds a float mask, or hides where a `bool` one is false.
pub fn biased(cx: &mut Cx, scores: &Tensor, mask: Option<Tensor>) -> Result<Tensor> {
    let Some(mask) = mask else { return Ok(scores.clone()) };
    let mask = cx.stretch(&mask, &scores.shape, "the attention mask")?;
    cx.map(&scores.shape, |i| match mask.at(i) {
        shown if shown.dtype == DType::Bool => shown.select(scores.at(i), f64::NEG_INFINITY),
        bias => scores.at(i) + bias.cast(scores.dtype),
    })
}

/// Hides the scores at which a `bool` is false.
pub fn hide(cx: &mut Cx, scores: &Tensor, shown: impl FnOnce(&Index) -> Expr) -> Result<Tensor> {
    cx.map(&scores.shape, |i| shown(i).select(scores.at(i), f64::NEG_INFINITY))
}

/// A softmax over keys, some of which may be hidden by a score of minus infinity.
pub struct Weights {
    /// Even where all keys are hidden, so that it is a plain softmax, with its lemmas.
    pub shares: Tensor,
    best: Option<Tensor>,
}

impl Weights {
    pub fn new(cx: &mut Cx, scores: &Tensor, may_hide: bool) -> Result<Self> {
        if !may_hide {
            return Ok(Self { shares: softmax(cx, scores, 3)?, best: None });
        }
        // A hidden key still gets a weight of exactly 0 beside any other, even one masked by the least float.
        let least = -scores.dtype.format().map_or(0.0, |format| format.largest);
        let finite =
            cx.apply(scores, |x| x.equal(f64::NEG_INFINITY).select(x.like(least), x.max(least * (1.0 - 1e-6))))?;
        let best = Over(&[3], Kept::No).fold(cx, scores, FoldOp::Max, |x| x)?;
        Ok(Self { shares: softmax(cx, &finite, 3)?, best: Some(best) })
    }

    /// Zeroes the rows of the queries that see no key, and rounds.
    pub fn finish(&self, cx: &mut Cx, rows: &Tensor, to: DType) -> Result<Tensor> {
        let Some(best) = &self.best else { return cx.cast(rows, to) };
        cx.map(&rows.shape, |i| {
            best.at(&i[..3]).equal(f64::NEG_INFINITY).select(Expr::number(to, 0.0), rows.at(i).cast(to))
        })
    }

    pub fn attend(&self, cx: &mut Cx, heads: &Heads, to: DType) -> Result<Tensor> {
        let mixed = heads.mix(cx, &self.shares)?;
        self.finish(cx, &mixed, to)
    }
}

fn attention(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (dtype, is_merged) = (cx.input(0)?.dtype, cx.input(0)?.rank() == 3);
    let mut operand = |position: usize, heads: &str| {
        let x = cx.input(position)?;
        if is_merged {
            // The standard's function reshapes an operand of any rank.
            let count = cx.positive(heads, None)?;
            cx.unchecked_if((cx.opset >= 25 && x.rank() != 3).into(), |cx| split_heads(cx, &x, &count))
        } else {
            let [_, found, ..] = dims::<4>(&x, "each of Q, K and V")?;
            if let Some(given) = cx.attribute::<i64>(heads)?.filter(|given| *given > 0) {
                // Without a kernel for the type, ONNX Runtime runs the standard's function, which does not read it.
                cx.standard_needs(Rule::Shape, found.equals(given), (x.dtype == DType::F64).into(), || {
                    format!("`{heads}` is {given}, but there are {found} heads")
                })?;
            }
            Ok(x)
        }
    };
    let (query, key, value) = (operand(0, "q_num_heads")?, operand(1, "kv_num_heads")?, operand(2, "kv_num_heads")?);
    ensure(key.dtype == dtype, || format!("K must be {dtype}, as Q is"))?;
    cx.kernel_needs((value.dtype == dtype).into(), || "a V of another type than Q".into())?;
    require_loading(cx, is_merged)?;
    let (past_key, past_value) = (cx.optional(4)?, cx.optional(5)?);
    ensure(past_key.is_some() == past_value.is_some(), || "`past_key` and `past_value` must come together".into())?;
    ensure(past_key.is_none() || cx.optional(6)?.is_none(), || "`nonpad_kv_seqlen` excludes `past_key`".into())?;
    let fresh = key.shape[2].clone();
    let (key, value) = (after_past(cx, past_key, key)?, after_past(cx, past_value, value)?);

    let heads = Heads::new(cx, &query, &key, &value)?;
    let mut raw = heads.scores(cx)?;
    if dtype == DType::F64 && cx.analysed_for_onnxruntime().is_some() {
        // The standard's function takes the root of the scale in `float32`.
        raw = cx.give_or_take(&raw, |i| raw.at(i).abs() * (4.0 * f64::from(f32::EPSILON)))?;
    }
    let raw = held_as_inputs(cx, &raw, !is_inlined(cx, &raw))?;
    require_kernel(cx, &raw, &value)?;
    let capped = capped(cx, &raw)?;
    let mask = cx.optional(3)?.map(|mask| padded_mask(cx, mask, &key.shape[2])).transpose()?;
    if let Some(mask) = mask.as_ref().filter(|mask| mask.dtype.is_float()) {
        require_room_for_mask(cx, &capped, mask)?;
    }
    let biased = biased(cx, &capped, mask)?;
    let masked = by_position(cx, &biased, &key.shape[2] - fresh)?;
    let precision = cx.unchecked_if(Cond::TRUE, |cx| cx.type_attribute("softmax_precision"))?;
    let logits = cx.cast(&masked, precision.filter(|precision| *precision == DType::F64).unwrap_or(masked.dtype))?;
    let weights = Weights::new(cx, &logits, masked != capped)?;
    let result = weights.attend(cx, &heads, dtype)?;

    let mut outputs = vec![if is_merged { merge_heads(cx, &result)? } else { result }, key, value];
    if cx.wants(3) {
        outputs.push(match cx.attribute_or("qk_matmul_output_mode", 0i64)? {
            0 => cx.cast(&raw, dtype)?,
            1 => cx.cast(&capped, dtype)?,
            2 => masked_scores(cx, &masked, dtype)?,
            3 => weights.finish(cx, &weights.shares, dtype)?,
            mode => return invalid(format!("`qk_matmul_output_mode` must be 0 to 3, but is {mode}")),
        });
    }
    Ok(outputs)
}

/// What the shape inference of opset 25 checks.
fn require_loading(cx: &mut Cx, is_merged: bool) -> Result<()> {
    if cx.opset < 25 {
        return Ok(());
    }
    let counts_heads = ["q_num_heads", "kv_num_heads"].iter().any(|name| cx.node.attribute(name).is_some());
    cx.loader_needs(is_merged || !counts_heads, || "numbers of heads for operands of rank 4".into())?;
    cx.loader_needs(cx.wants(1) == cx.wants(2), || "only one of `present_key` and `present_value`".into())?;
    cx.loader_needs(!cx.wants(1) || cx.optional(6)?.is_none(), || "`nonpad_kv_seqlen` beside `present_key`".into())
}

/// ONNX Runtime's kernel hides a score by the lowest finite number, and the standard's function by `-inf`.
fn masked_scores(cx: &mut Cx, masked: &Tensor, dtype: DType) -> Result<Tensor> {
    let (scores, lowest) = (cx.cast(masked, dtype)?, -dtype.format().map_or(0.0, |format| format.largest));
    if is_inlined(cx, masked) || !cx.kernel_range(&scores).minus_infinity {
        return Ok(scores);
    }
    cx.or_some_kernels(&scores, "a hidden score", |i| scores.at(i).max(lowest))
}

/// Whether ONNX Runtime runs the standard's function, for lack of a kernel.
fn is_inlined(cx: &Cx, scores: &Tensor) -> bool {
    cx.opset >= 25 || scores.dtype == DType::F64
}

/// The kernel adds the mask in its own type, and the function does not notice a row that overflows to `-inf`.
fn require_room_for_mask(cx: &mut Cx, scores: &Tensor, mask: &Tensor) -> Result<()> {
    let [unmasked, added] = [scores, mask].map(|addend| cx.kernel_range(addend).finite_part());
    let overflows = |dtype: DType, score: f64, bias: f64| {
        dtype.format().is_some_and(|format| format.round(score).is_finite() && format.round(score + bias).is_infinite())
    };
    let gives_nan = overflows(mask.dtype, unmasked.high().max(0.0), added.high().max(0.0))
        || is_inlined(cx, scores) && overflows(scores.dtype, unmasked.low().min(0.0), added.low().min(0.0));
    cx.kernel_agrees_if((!gives_nan).into(), || "ONNX Runtime gives NaN where a score and its mask overflow".into())
}

fn require_kernel(cx: &mut Cx, scores: &Tensor, value: &Tensor) -> Result<()> {
    let (is_filled, scale) = (filled(&scores.shape) & filled(&value.shape[3..]), cx.attribute_or("scale", 1.0)?);
    if is_inlined(cx, scores) {
        cx.kernel_agrees_if(is_filled, || "ONNX Runtime may refuse an empty query, key or value".into())?;
        return cx.kernel_agrees_if((scale > 0.0).into(), || {
            "ONNX Runtime takes the root of `scale`, which must be positive".into()
        });
    }
    cx.kernel_needs(is_filled, || "an empty query, key or value".into())?;
    cx.kernel_agrees_if((!f64::is_nan(scale)).into(), || "ONNX Runtime takes a `scale` of NaN for none".into())?;
    cx.kernel_needs((scale > 0.0 || scale.is_nan()).into(), || "a `scale` that is not positive".into())?;
    let returns_cache = cx.optional(4)?.is_none() || cx.wants(1) && cx.wants(2);
    cx.kernel_needs(returns_cache.into(), || "a past without `present_key` and `present_value`".into())?;
    let Some(mask) = cx.optional(3)? else { return Ok(()) };
    let is_whole = Cond::all(mask.shape.iter().rev().zip(scores.shape[2..].iter().rev()).map(|(a, b)| a.equals(b)));
    cx.kernel_needs(is_whole & (mask.rank() >= 2).into(), || "a mask that does not cover every query and key".into())
}

/// A mask that is too short hides the keys beyond its end.
fn padded_mask(cx: &mut Cx, mask: Tensor, keys: &Size) -> Result<Tensor> {
    let Some(length) = mask.shape.last().filter(|length| cx.opset >= 24 && !cx.proves(&length.at_least(keys))) else {
        return Ok(mask);
    };
    cx.require(length.at_most(keys), || format!("the mask covers {length} keys, but there are {keys}"))?;
    let mut margins = vec![(Size::ZERO, Size::ZERO); mask.rank()];
    margins[mask.rank() - 1].1 = keys - length;
    pad_with(cx, &mask, &margins, Expr::number(mask.dtype, if mask.dtype.is_float() { f64::NEG_INFINITY } else { 0.0 }))
}

/// Hides the future, what is outside the sliding window, and padding.
fn by_position(cx: &mut Cx, scores: &Tensor, past: Size) -> Result<Tensor> {
    let (behind, ahead) = (cx.attribute_or("left_window_size", -1i64)?, cx.attribute_or("right_window_size", -1i64)?);
    ensure(behind >= -1 && ahead >= -1, || "a window's size must be -1 or more".into())?;
    let ahead = if cx.flag("is_causal", false)? { 0 } else { ahead };
    let lengths = cx.optional_shaped(6, &scores.shape[..1], "`nonpad_kv_seqlen`")?;
    if (behind, ahead) == (-1, -1) && lengths.is_none() {
        return Ok(scores.clone());
    }
    let in_window = |i: &Index, offset: &Size| {
        let lead = &i[3] - &i[2] - offset;
        (lead.at_least(-behind) | (behind < 0).into()) & (lead.at_most(ahead) | (ahead < 0).into())
    };
    cx.map(&scores.shape, |i| match lengths {
        None => Expr::guard(in_window(i, &past), scores.at(i), f64::NEG_INFINITY),
        Some(lengths) => i.lookup(lengths.at(&i[..1]), &(&scores.shape[3] + 1), LookupMode::Strict, |length| {
            Expr::guard(
                in_window(i, &(length - &scores.shape[2])) & i[3].below(length),
                scores.at(i),
                f64::NEG_INFINITY,
            )
        }),
    })
}
