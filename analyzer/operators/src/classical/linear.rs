//! Linear models and support vector machines.

use super::scores::{
    CLASS_LABELS, Transform, best_labels, class_labels, float_samples, listed, one_of, with_complement,
};
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![ML;
    "LinearRegressor" 1 => regress,
    "LinearClassifier" 1 => classify,
    "SVMRegressor" 1 => regress_by_support,
    "SVMClassifier" 1 => classify_by_support,
];

/// The attribute as a matrix with that many rows, each as long as a sample.
fn rows_like(cx: &mut Cx, name: &str, rows: &Size, x: &Tensor) -> Result<Tensor> {
    let flat = one_of(cx, &[name])?;
    let columns = cx.divide(&flat.count(), rows, &format!("the length of `{name}`"))?;
    // The linear models of ONNX Runtime may read only the first coefficients.
    let is_linear = Cond::from(cx.node.op_type.starts_with("Linear"));
    cx.standard_needs(
        Rule::Shape,
        x.shape[1].equals(&columns),
        is_linear & (x.shape[1].below(&columns) | is_empty(x)),
        || format!("a sample has {} features, but `{name}` has {columns}", x.shape[1]),
    )?;
    cx.reshape(&flat, &sizes![rows, columns])
}

fn affine(cx: &mut Cx, x: &Tensor, rows: &Size, offsets: &str) -> Result<Tensor> {
    let weights = rows_like(cx, "coefficients", rows, x)?;
    let shape = sizes![&x.shape[0], rows];
    let offsets = listed(cx, &[offsets])?;
    offsets.iter().try_for_each(|offsets| cx.require_shape(offsets, &shape[1..], "the list of intercepts"))?;
    cx.map(&shape, |i| {
        let sum = i.sum(&weights.shape[1], |k| x.at(&sizes![&i[0], k]) * weights.at(&sizes![&i[1], k]));
        offsets.iter().fold(sum, |sum, offsets| sum + offsets.at(&i[1..]))
    })
}

fn regress(cx: &mut Cx) -> Result<Tensor> {
    let x = float_samples(cx)?;
    let scores = affine(cx, &x, &cx.positive("targets", Some(1))?, "intercepts")?;
    match Transform::read(cx)? {
        transform @ Transform::Logistic if scores.shape[1] == Size::ONE => transform.disputed("one target"),
        transform => transform.apply(cx, &scores),
    }
}

fn classify(cx: &mut Cx) -> Result<Vec<Tensor>> {
    // Without labels, ONNX Runtime may count the classes from 0.
    let is_unlabelled = CLASS_LABELS.iter().all(|name| cx.node.attribute(name).is_none());
    let (x, labels) = (float_samples(cx)?, cx.unchecked_if(is_unlabelled.into(), class_labels)?);
    let (intercepts, transform) = (listed(cx, &["intercepts"])?, Transform::read(cx)?);
    cx.kernel_needs(labels.count().above(1) & intercepts.is_some().into(), || {
        "one class, and leaving out `intercepts`".into()
    })?;
    let rows = intercepts.map_or(labels.count(), |intercepts| intercepts.count());
    let scores = affine(cx, &x, &rows, "intercepts")?;
    if rows != Size::ONE || labels.count() != 2.into() {
        // ONNX Runtime takes more labels than classes.
        let best = cx.unchecked_if(labels.count().above(&rows), |cx| best_labels(cx, &labels, &scores))?;
        return Ok(vec![best, transform.apply(cx, &scores)?]);
    }
    let signed = with_complement(cx, &scores, 0.0)?;
    let scores = match transform {
        Transform::Probit => return transform.disputed("one score for two classes"),
        Transform::Logistic => transform.apply(cx, &signed)?,
        _ => with_complement(cx, &scores, 1.0)?,
    };
    Ok(vec![best_labels(cx, &labels, &signed)?, scores])
}

/// Gamma, the offset and the degree.
fn kernel_parameters(cx: &mut Cx) -> Result<[f64; 3]> {
    let given = cx.attribute::<&[f32]>("kernel_params")?;
    cx.kernel_needs(given.is_some().into(), || "leaving out `kernel_params`".into())?;
    let given = given.unwrap_or_default();
    ensure(matches!(given.len(), 0 | 3), || format!("`kernel_params` must have 3 values, but is {given:?}"))?;
    Ok([0, 1, 2].map(|k| given.get(k).map_or(0.0, |value| f64::from(*value))))
}

/// The kernel of each sample and each support vector.
fn kernels(cx: &mut Cx, x: &Tensor, count: &Size, [gamma, offset, degree]: [f64; 3]) -> Result<Tensor> {
    let vectors = rows_like(cx, "support_vectors", count, x)?;
    let kind = cx.choice("kernel_type", &["LINEAR", "POLY", "RBF", "SIGMOID"].map(|name| (name, name)))?;
    cx.map(&sizes![&x.shape[0], count], |i| {
        let sum = i.sum(&vectors.shape[1], |k| match (x.at(&sizes![&i[0], k]), vectors.at(&sizes![&i[1], k])) {
            (a, b) if kind == "RBF" => (a - b).pow(2.0),
            (a, b) => a * b,
        });
        match kind {
            "POLY" => (sum * gamma + offset).pow(degree),
            "RBF" => (sum * -gamma).exp(),
            "SIGMOID" => (sum * gamma + offset).tanh(),
            _ => sum,
        }
    })
}

fn regress_by_support(cx: &mut Cx) -> Result<Tensor> {
    let (mut x, parameters, has_offset) = (float_samples(cx)?, kernel_parameters(cx)?, listed(cx, &["rho"])?.is_some());
    cx.kernel_needs(has_offset.into(), || "leaving out `rho`".into())?;
    // ONNX Runtime checks the transform's name, though it applies none.
    Transform::read(cx)?;
    if let count @ 1.. = cx.attribute_or("n_supports", 0i64)? {
        x = kernels(cx, &x, &count.into(), parameters)?;
    }
    let scores = affine(cx, &x, &Size::ONE, "rho")?;
    if !cx.flag("one_class", false)? {
        return Ok(scores);
    }
    cx.apply(&scores, |score| score.greater(0.0).select(score.like(1.0), -1.0))
}

/// The most classes, since each pair of them has a score.
const MOST_CLASSES: usize = 256;

fn classify_by_support(cx: &mut Cx) -> Result<Vec<Tensor>> {
    let (x, labels, counts) =
        (float_samples(cx)?, class_labels(cx)?, cx.attribute_sizes("vectors_per_class")?.unwrap_or_default());
    let classes = counts.len();
    if !(2..=MOST_CLASSES).contains(&classes) {
        return unsupported(format!("SVMClassifier with support vectors for {classes} classes"));
    }
    cx.require_extents(&counts)?;
    let starts: Vec<_> =
        (0..=classes).map(|class| counts[..class].iter().fold(Size::ZERO, |sum, count| sum + count)).collect();
    let parameters = kernel_parameters(cx)?;
    let kernels = kernels(cx, &x, &starts[classes], parameters)?;
    let weights = rows_like(cx, "coefficients", &(classes - 1).into(), &kernels)?;
    let pairs: Vec<_> = (0..classes).flat_map(|a| (a + 1..classes).map(move |b| (a, b))).collect();
    let offsets = one_of(cx, &["rho"])?;
    cx.require_shape(&offsets, &sizes![pairs.len()], "`rho`")?;

    // Each class's vectors have one row of coefficients for each other class.
    let scores = cx.map(&sizes![&x.shape[0], pairs.len()], |i| {
        let side = |class: usize, row: usize| {
            i.sum(&counts[class], |k| {
                kernels.at(&sizes![&i[0], &starts[class] + k]) * weights.at(&sizes![row, &starts[class] + k])
            })
        };
        let scores: Vec<_> = pairs.iter().map(|(a, b)| side(*a, b - 1) + side(*b, *a)).collect();
        crate::parts::build::pick(&i[1], &scores) + offsets.at(&i[1..])
    })?;
    let rivals =
        cx.constant(Array::ints(&pairs.iter().flat_map(|(a, b)| [*a as i64, *b as i64]).collect::<Vec<_>>()))?;
    let votes = cx.map(&sizes![&x.shape[0], classes], |i| {
        i.sum(&pairs.len().into(), |pair| {
            let winner =
                scores.at(&sizes![&i[0], pair]).greater(0.0).select(rivals.at(&[pair * 2]), rivals.at(&[pair * 2 + 1]));
            winner.equal(Expr::size(&i[1])).cast(DType::I64)
        })
    })?;
    let transform = Transform::read(cx)?;
    let [slopes, shifts] =
        [cx.attribute_or::<&[f32]>("prob_a", &[])?, cx.attribute_or::<&[f32]>("prob_b", &[])?].map(<[_]>::len);
    ensure(slopes == shifts && (slopes == 0 || slopes >= pairs.len()), || {
        format!("`prob_a` and `prob_b` have {slopes} and {shifts} values for {} pairs of classes", pairs.len())
    })?;
    let scores = match slopes {
        // Pairwise coupling is an iteration, whose result is only described.
        1.. => {
            cx.observe(&[&scores]);
            cx.between(&votes.shape, |_| (Expr::number(DType::F32, 0.0), Expr::number(DType::F32, ROOM)))?
        }
        0 if classes > 2 => scores,
        0 if matches!(transform, Transform::None | Transform::Logistic) => with_complement(cx, &scores, 0.0)?,
        0 => return transform.disputed("one score for two classes"),
    };
    Ok(vec![best_labels(cx, &labels, &votes)?, transform.apply(cx, &scores)?])
}
