//! Losses over class labels.

use super::reduce::{Kept, Over};
use crate::normalisation::normalise::log_softmax;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "NegativeLogLikelihoodLoss" 12 => |cx| scores(cx).and_then(|scores| negative_log_likelihood(cx, &scores)),
    "SoftmaxCrossEntropyLoss" 12 => cross_entropy,
];

fn scores(cx: &Cx) -> Result<Tensor> {
    let scores = cx.input(0)?;
    floats_only(&scores)?;
    min_rank(&scores, 2, "the input").map(|()| scores)
}

fn cross_entropy(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let scores = scores(cx)?;
    cx.caution_empty(&scores.shape, "empty scores");
    let logarithms = log_softmax(cx, &scores, 1)?;
    Ok(vec![negative_log_likelihood(cx, &logarithms)?, logarithms])
}

fn negative_log_likelihood(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let (shape, classes, real) = (removed(&x.shape, 1), &x.shape[1], x.dtype.widened());
    let (labels, weights) =
        (cx.shaped(1, &shape, "the tensor of labels")?, cx.optional_shaped(2, &sizes![classes], "the weight")?);
    let ignored: Option<i64> = cx.attribute("ignore_index")?;
    // A value of each element's class, or 0 for an ignored one.
    let by_class = |i: &Index, value: &dyn Fn(&Size) -> Expr| {
        let label = labels.at(i).cast(DType::I64);
        let Some(ignored) = ignored else { return i.lookup(label, classes, LookupMode::Strict, value) };
        let is_ignored = label.equal(Expr::size(ignored));
        is_ignored.select(
            Expr::number(real, 0.0),
            i.lookup(is_ignored.select(Expr::size(0), label), classes, LookupMode::Strict, value),
        )
    };
    let weight =
        |class: &Size| weights.as_ref().map_or(Expr::number(real, 1.0), |weights| weights.at(&sizes![class]).widened());
    let losses = cx.map(&shape, |i| by_class(i, &|class| -x.at(&inserted(i, 1, class)).widened() * weight(class)))?;
    let axes: Vec<_> = (0..shape.len()).collect();
    let total = |cx: &mut Cx, terms: &Tensor| Over(&axes, Kept::No).fold(cx, terms, FoldOp::Sum, |term| term);
    let result = match cx.choice("reduction", &[("mean", Some(true)), ("sum", Some(false)), ("none", None)])? {
        None => losses,
        Some(false) => total(cx, &losses)?,
        Some(true) => {
            let weights = cx.map(&shape, |i| by_class(i, &weight))?;
            let (loss, weight) = (total(cx, &losses)?, total(cx, &weights)?);
            cx.zip([&loss, &weight], |[loss, weight]| loss / weight)?
        }
    };
    cx.cast(&result, x.dtype)
}
