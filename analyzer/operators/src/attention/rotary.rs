//! Rotary position embeddings.

use super::scaled::{merge_heads, split_heads};
use crate::indexing::gather::gather;
use crate::layout::slice::concat;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD; "RotaryEmbedding" 23 => rotary_embedding];

/// The cosine and sine for each batch item, position and pair of features.
pub struct Angles([Tensor; 2]);

impl Angles {
    /// Looks up positions in the caches at that input and the next.
    pub fn at(cx: &mut Cx, caches: usize, positions: &Tensor) -> Result<Self> {
        let cosines = cx.input(caches)?;
        let sines = cx.shaped(caches + 1, &dims::<2>(&cosines, "`cos_cache`")?, "`sin_cache`")?;
        Ok(Self([
            gather(cx, &cosines, positions, 0, LookupMode::Strict)?,
            gather(cx, &sines, positions, 0, LookupMode::Strict)?,
        ]))
    }

    /// Rotates the leading features of each head in pairs, which are neighbours or half their number apart.
    pub fn rotate(&self, cx: &mut Cx, x: &Tensor, rotated: &Size, interleaved: bool) -> Result<Tensor> {
        floats_only(x)?;
        let [batch, _, length, features] = &dims(x, "the input")?;
        cx.require(rotated.at_least(0) & rotated.at_most(features), || {
            format!("{rotated} of {features} features cannot be rotated")
        })?;
        // ONNX Runtime rounds the number of pairs down.
        let pairs =
            cx.unchecked_if(Cond::TRUE, |cx| cx.divide(rotated, &2.into(), "the number of rotated features"))?;
        for table in &self.0 {
            cx.require_shape(table, &sizes![batch, length, &pairs], "the table of angles")?;
        }
        let (inner, pair, member) = if interleaved { (sizes![&pairs, 2], 3, 4) } else { (sizes![2, &pairs], 4, 3) };
        let turned = cx.map(&joined(&[&x.shape[..3], &inner]), |i| {
            let feature = |k: i32| if interleaved { &i[pair] * 2 + k } else { &pairs * k + &i[pair] };
            let [first, second] = [0, 1].map(|k| x.at(&inserted(&i[..3], 3, &feature(k))).widened());
            let [cos, sin] = self.0.each_ref().map(|table| table.at(&sizes![&i[0], &i[2], &i[pair]]).widened());
            Expr::guard(i[member].below(1), &first * &cos - &second * &sin, first * sin + second * cos).cast(x.dtype)
        })?;
        let parts =
            [cx.reshape(&turned, &replaced(&x.shape, 3, rotated))?, cx.narrow(x, 3, rotated, &(features - rotated))?];
        concat(cx, &parts, 3)
    }
}

/// Applies the attributes that both domains' operators have, to heads or to merged heads.
fn embed(cx: &mut Cx, heads: Option<Size>, angles: impl FnOnce(&mut Cx, &Tensor) -> Result<Angles>) -> Result<Tensor> {
    let x = cx.input(0)?;
    let split = match heads {
        _ if x.rank() != 3 => dims::<4>(&x, "the input").map(|_| x.clone())?,
        Some(heads) => cx.unchecked_if(is_empty(&x), |cx| split_heads(cx, &x, &heads))?,
        None => return invalid("an input of rank 3 needs `num_heads`"),
    };
    let rotated = given(cx, "rotary_embedding_dim")?.unwrap_or(split.shape[3].clone());
    let interleaved = cx.flag("interleaved", false)?;
    let result = cx.unchecked_if(is_empty(&x), |cx| angles(cx, &split)?.rotate(cx, &split, &rotated, interleaved))?;
    cx.kernel_counts_in_int32(&x.count(), "the input's elements")?;
    if x.rank() == 3 { merge_heads(cx, &result) } else { Ok(result) }
}

fn given(cx: &Cx, name: &str) -> Result<Option<Size>> {
    (cx.attribute_or(name, 0i64)? != 0).then(|| cx.positive(name, None)).transpose()
}

fn rotary_embedding(cx: &mut Cx) -> Result<Tensor> {
    embed(cx, given(cx, "num_heads")?, |cx, split| match cx.optional(3)? {
        Some(positions) => {
            let [rows, _] = dims(&cx.input(1)?, "`cos_cache`")?;
            cx.kernel_needs(split.shape[2].at_most(rows), || "more tokens than the caches have rows".into())?;
            Angles::at(cx, 1, &positions)
        }
        None => Ok(Angles([cx.input(1)?, cx.input(2)?])),
    })
}

/// ONNX Runtime's operator, whose positions may be one offset, and whose heads may follow from the cache.
pub fn with_positions(cx: &mut Cx) -> Result<Tensor> {
    let (x, positions) = (cx.input(0)?, cx.input(1)?);
    let ([rows, pairs], rotated) = (&dims(&cx.input(2)?, "`cos_cache`")?, given(cx, "rotary_embedding_dim")?);
    ensure(rotated.is_none() || given(cx, "num_heads")?.is_some(), || {
        "`rotary_embedding_dim` needs `num_heads`".into()
    })?;
    let heads = match given(cx, "num_heads")? {
        None if x.rank() == 3 => {
            Some(cx.unchecked_if(is_empty(&x), |cx| cx.divide(&x.shape[2], &(pairs * 2), "the hidden size"))?)
        }
        heads => heads,
    };
    embed(cx, heads, |cx, split| {
        let [_, _, length, features] = &dims(split, "the input")?;
        cx.require(length.at_most(rows), || format!("there are {length} tokens, but the caches have {rows} rows"))?;
        if rotated.is_some_and(|rotated| cx.proves(&(rotated.below(features) & features.equals(pairs * 2)))) {
            return unsupported("caches as wide as a head, of which only a part is rotated");
        }
        let positions = if positions.rank() < 2 {
            let offset = cx.single(&positions, "the first position")?;
            cx.map(&sizes![&split.shape[0], &split.shape[2]], |i| offset + Expr::size(&i[1]))?
        } else {
            positions
        };
        Angles::at(cx, 2, &positions)
    })
}
