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
    cx.kernel_needs_filled(&scores.shape[..2], "an empty batch, and no classes")?;
    cx.kernel_agrees_if(filled(&scores.shape[2..]), || "ONNX Runtime may refuse empty scores".into())?;
    let logarithms = log_softmax(cx, &scores, 1)?;
    Ok(vec![negative_log_likelihood(cx, &logarithms)?, logarithms])
}

fn negative_log_likelihood(cx: &mut Cx, x: &Tensor) -> Result<Tensor> {
    let (shape, classes, real) = (removed(&x.shape, 1), &x.shape[1], x.dtype.widened());
    // ONNX Runtime gathers by the labels, which works for fewer of them too, and for any weight that has each class.
    let are_fewer = Cond::all(cx.input(1)?.shape.iter().zip(&shape).map(|(given, needed)| given.at_most(needed)));
    let labels = cx.unchecked_if(are_fewer & (cx.input(1)?.rank() == shape.len()).into(), |cx| {
        cx.shaped(1, &shape, "the tensor of labels")
    })?;
    let weights = cx.unchecked_if(Cond::TRUE, |cx| cx.optional_shaped(2, &sizes![classes], "the weight"))?;
    let ignored: Option<i64> = cx.attribute("ignore_index")?;
    // ONNX Runtime looks the class up by GatherElements, so that a negative one counts from the end.
    let mode = if cx.on_onnxruntime() { LookupMode::FromEnd } else { LookupMode::Strict };
    // A value of each element's class, or 0 for an ignored one.
    let by_class = |i: &Index, value: &dyn Fn(&Size) -> Expr| {
        let label = labels.at(i).cast(DType::I64);
        let Some(ignored) = ignored else { return i.lookup(label, classes, mode, value) };
        let is_ignored = label.equal(Expr::size(ignored));
        is_ignored
            .select(Expr::number(real, 0.0), i.lookup(is_ignored.select(Expr::size(0), label), classes, mode, value))
    };
    let weight =
        |class: &Size| weights.as_ref().map_or(Expr::number(real, 1.0), |weights| weights.at(&sizes![class]).widened());
    let losses = cx.map(&shape, |i| by_class(i, &|class| -x.at(&inserted(i, 1, class)).widened() * weight(class)))?;
    if cx.kernel_range(&labels).low() < 0.0 {
        let is_natural = cx.nowhere(&labels, |label| {
            let label = label.cast(DType::I64);
            ignored
                .map_or(label.clone(), |ignored| label.equal(Expr::size(ignored)).select(Expr::size(0), &label))
                .less(0.0)
        })?;
        cx.standard_needs(Rule::Index, is_natural, Cond::TRUE, || "a class may be negative".into())?;
    }
    let axes: Vec<_> = (0..shape.len()).collect();
    let is_plain = weights.is_none() && ignored.is_none();
    let total = |cx: &mut Cx, terms: &Tensor| Over(&axes, Kept::No).fold(cx, terms, FoldOp::Sum, |term| term);
    let result = match cx.choice("reduction", &[("mean", Some(true)), ("sum", Some(false)), ("none", None)])? {
        None => losses,
        Some(false) => total(cx, &losses)?,
        Some(true) => {
            let weights = cx.map(&shape, |i| by_class(i, &weight))?;
            let (loss, weight) = (total(cx, &losses)?, total(cx, &weights)?);
            let mean = cx.zip([&loss, &weight], |[loss, weight]| loss / weight)?;
            // Without weights, the standard's function takes a ReduceMean, of which ONNX Runtime gives 0 for nothing.
            if is_plain && !cx.proves(&filled(&shape)) {
                cx.or_kernel(&mean, |i| Expr::guard(filled(&shape), mean.at(i), 0.0))?
            } else {
                mean
            }
        }
    };
    cx.cast(&result, x.dtype)
}
