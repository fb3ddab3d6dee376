//! The samples that classical models read, and the scores and labels that they give.

use crate::generate::attribute_tensor;
use crate::indexing::gather::gather;
use crate::normalisation::normalise::softmax;
use crate::prelude::*;
use crate::reduction::reduce::{Kept, Over};

/// The one of these attributes that is given and not empty.
pub fn listed(cx: &mut Cx, names: &[&str]) -> Result<Option<Tensor>> {
    let mut lists = Vec::new();
    for name in names {
        let given = cx.attribute(name)?.map(|attribute| attribute_tensor(cx, attribute)).transpose()?;
        lists.extend(given.filter(|tensor| tensor.count() != Size::ZERO).map(|tensor| (name, tensor)));
    }
    if let [(first, _), (second, _), ..] = lists[..] {
        cx.require(Cond::FALSE, || format!("only one of `{first}` and `{second}` may be given"))?;
    }
    lists.first().map(|(_, tensor)| cx.reshape(tensor, &[tensor.count()])).transpose()
}

pub fn one_of(cx: &mut Cx, names: &[&str]) -> Result<Tensor> {
    listed(cx, names)?.map_or_else(|| invalid(format!("attribute `{}` is missing", names.join("` or `"))), Ok)
}

/// The input as a matrix of samples and features. A vector is one sample.
pub fn samples(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    ensure((1..=2).contains(&x.rank()), || format!("the input must have rank 1 or 2, but has shape {:?}", x.shape))?;
    if x.rank() == 1 { cx.reshape(&x, &inserted(&x.shape, 0, &Size::ONE)) } else { Ok(x) }
}

pub fn float_samples(cx: &mut Cx) -> Result<Tensor> {
    let x = samples(cx)?;
    cx.cast(&x, DType::F32)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    SoftmaxOfNonZero,
    Probit,
}

impl Transform {
    /// In the order of their numbers.
    pub const NAMED: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxOfNonZero),
        ("PROBIT", Self::Probit),
    ];

    pub fn read(cx: &Cx) -> Result<Self> {
        cx.choice("post_transform", &Self::NAMED)
    }

    pub fn disputed<T>(self, what: &str) -> Result<T> {
        unsupported(format!("runtimes disagree on {} of {what}", Self::NAMED[self as usize].0))
    }

    pub fn apply(self, cx: &mut Cx, scores: &Tensor) -> Result<Tensor> {
        match self {
            Self::None => Ok(scores.clone()),
            // ONNX Runtime leaves a lone score as it is.
            Self::Softmax | Self::SoftmaxOfNonZero if scores.shape[1] == Size::ONE => Ok(scores.clone()),
            Self::Softmax => softmax(cx, scores, 1),
            Self::Logistic => cx.apply(scores, |score| score.sigmoid()),
            Self::SoftmaxOfNonZero => {
                let hidden = cx.apply(scores, |score| score.abs().greater(1e-7).select(score, f64::NEG_INFINITY))?;
                let shares = softmax(cx, &hidden, 1)?;
                if cx.kernel_range(scores).abs().low() > 1e-7 || !cx.on_onnxruntime() {
                    return Ok(shares);
                }
                // ONNX Runtime subtracts the greatest of all scores, and scales those near 0 but leaves them out of the sum.
                let rows = Over(&[1], Kept::IfFilled);
                let greatest = rows.fold(cx, scores, FoldOp::Max, |score| score)?;
                let term = |at: &[Size]| (hidden.at(at) - greatest.at(&rows.row(at))).min(0.0).exp();
                let sums = rows.fold_at(cx, &scores.shape, FoldOp::Sum, term)?;
                cx.or_kernel(&shares, |i| {
                    let (score, row) = (scores.at(i), rows.row(i));
                    score.abs().greater(1e-7).select(term(i), &score * (-greatest.at(&row)).exp()) / sums.at(&row)
                })
            }
            Self::Probit => cx.apply(scores, probit),
        }
    }
}

/// Winitzki's approximation of the normal quantile, which ONNX Runtime uses.
pub fn probit(chance: Expr) -> Expr {
    const A: f64 = 0.147;
    let centred = chance * 2.0 - 1.0;
    let logarithm = ((centred.like(1.0) - &centred) * (&centred + 1.0)).log();
    let middle = &logarithm * 0.5 + 2.0 / (std::f64::consts::PI * A);
    ((&middle * &middle - logarithm / A).sqrt() - middle).max(0.0).sqrt()
        * centred.unary(Unary::Sign)
        * std::f64::consts::SQRT_2
}

pub const CLASS_LABELS: [&str; 3] = ["classlabels_strings", "classlabels_ints", "classlabels_int64s"];

pub fn class_labels(cx: &mut Cx) -> Result<Tensor> {
    // Given strings and numbers, these two kernels take the strings.
    let takes_both = matches!(cx.node.op_type.as_str(), "SVMClassifier" | "TreeEnsembleClassifier")
        && cx.node.attribute(CLASS_LABELS[0]).is_some();
    cx.unchecked_if(takes_both.into(), |cx| one_of(cx, &CLASS_LABELS))
}

/// The label of each sample's first greatest score.
pub fn best_labels(cx: &mut Cx, labels: &Tensor, scores: &Tensor) -> Result<Tensor> {
    cx.require_shape(labels, &scores.shape[1..], "the list of class labels")?;
    let best = Over(&[1], Kept::No).fold(cx, scores, FoldOp::ArgMax { last: false }, |score| score)?;
    gather(cx, labels, &best, 0, LookupMode::Clamp)
}

/// From the second class's score alone, the scores of two classes that add up to `total`.
pub fn with_complement(cx: &mut Cx, scores: &Tensor, total: f64) -> Result<Tensor> {
    cx.map(&sizes![&scores.shape[0], 2], |i| {
        let score = scores.at(&sizes![&i[0], 0]);
        Expr::guard(i[1].below(1), score.like(total) - &score, score)
    })
}
