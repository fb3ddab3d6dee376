//! Einstein summation.

use std::collections::BTreeMap;

use crate::onnxruntime::differences::WHOLE_IN_FLOAT64;
use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD; "Einsum" 12 => einsum];

/// The most factors of one product.
const MOST_OPERANDS: usize = 64;

/// Ordered as the axes of an output that the equation leaves out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under `...`, by its negative distance from the last of them.
    Ellipsis(isize),
    Letter(char),
}

fn einsum(cx: &mut Cx) -> Result<Tensor> {
    let (operands, equation) = (cx.inputs()?, cx.required::<&str>("equation")?.replace(' ', ""));
    if operands.len() > MOST_OPERANDS {
        return unsupported(format!("there are {} operands, and the limit is {MOST_OPERANDS}", operands.len()));
    }
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    ensure(left.split(',').count() == operands.len(), || {
        format!("`{equation}` is not for {} operands", operands.len())
    })?;

    let mut terms = Vec::new();
    let mut uses = BTreeMap::<Label, Vec<&Size>>::new();
    for (term, operand) in left.split(',').zip(&operands) {
        let labels = labels(term, operand.rank().saturating_sub(term.len().saturating_sub(3)))?;
        ensure(labels.len() == operand.rank(), || format!("`{term}` does not label shape {:?}", operand.shape))?;
        for (axis, (label, dim)) in labels.iter().zip(&*operand.shape).enumerate() {
            uses.entry(*label).or_default().push(dim);
            if let Some(first) = labels[..axis].iter().position(|other| other == label) {
                let message = || format!("`{term}` takes a diagonal of shape {:?}, which is not square", operand.shape);
                cx.require(dim.equals(&operand.shape[first]), message)?;
            }
        }
        terms.push(labels);
    }
    let is_ellipsis = |label: &Label| matches!(label, Label::Ellipsis(_));
    let elided = left.split(',').zip(&terms).filter(|(term, _)| term.contains("..."));
    let elided: Vec<_> = elided.map(|(_, labels)| labels.iter().filter(|label| is_ellipsis(label)).count()).collect();
    let agree = elided.iter().all(|count| *count == elided[0]);
    ensure(agree, || format!("each `...` must stand for as many axes, but they stand for {elided:?}"))?;
    let kept = match right {
        Some(term) => labels(term, uses.keys().filter(|label| is_ellipsis(label)).count())?,
        None => {
            uses.iter().filter(|(label, dims)| is_ellipsis(label) || dims.len() == 1).map(|(label, _)| *label).collect()
        }
    };
    ensure(uses.keys().filter(|label| is_ellipsis(label)).all(|label| kept.contains(label)), || {
        format!("the output of `{equation}` must have `...`, as its operands do")
    })?;
    let is_capital = |label: &Label| matches!(label, Label::Letter('A'..='Z'));
    cx.kernel_needs((right.is_some() || !kept.iter().any(is_capital)).into(), || {
        "a capital letter in an output that the equation leaves out".into()
    })?;
    let is_new = |(axis, label): (usize, &Label)| uses.contains_key(label) && !kept[..axis].contains(label);
    ensure(kept.iter().enumerate().all(is_new), || {
        format!("the output of `{equation}` has an unknown or repeated label")
    })?;

    let order: Vec<_> = kept.iter().chain(uses.keys().filter(|label| !kept.contains(label))).collect();
    let mut extents = Vec::new();
    for label in &order {
        extents.extend(cx.broadcast(&uses[*label].iter().map(|dim| std::slice::from_ref(*dim)).collect::<Vec<_>>())?);
    }
    let select = |term: &[Label], from: &[Size]| -> Vec<Size> {
        term.iter()
            .filter_map(|label| order.iter().position(|known| *known == label))
            .map(|k| from[k].clone())
            .collect()
    };
    let spreads: Vec<_> =
        terms.iter().zip(&operands).map(|(term, x)| cx.spread(&x.shape, &select(term, &extents))).collect();
    let product = |position: &[Size]| {
        let factor = |k: usize| operands[k].at(&spreads[k].index(&select(&terms[k], position)));
        (1..operands.len()).fold(factor(0), |product, k| product * factor(k))
    };
    let (shape, summed) = extents.split_at(kept.len());
    let whole = cx.map(shape, |i| {
        if summed.is_empty() { product(i) } else { i.fold(FoldOp::Sum, summed, |r| product(&joined(&[i, r]))) }
    })?;
    if operands.len() == 1 || !cx.on_onnxruntime() {
        return Ok(whole);
    }
    cx.kernel_agrees_if(filled(&extents), || "ONNX Runtime may abort on a product of empty tensors".into())?;

    // ONNX Runtime goes from left to right, and sums over a label once no later factor has it. What it sums before the
    // last factor may overflow, though the whole does not.
    let is_early = |label: &&Label| {
        !terms[operands.len() - 1].contains(label) || terms.iter().filter(|term| term.contains(label)).count() == 1
    };
    if !whole.dtype.is_float() || !order[kept.len()..].iter().any(is_early) {
        return Ok(whole);
    }
    let magnitudes: Vec<_> = operands.iter().map(|x| cx.kernel_range(x).finite_part().magnitude().max(1.0)).collect();
    let terms = cx.bounds(&Size::product(summed)).high().map_or(WHOLE_IN_FLOAT64, |most| most as f64);
    let largest = whole.dtype.widened().format().map_or(0.0, |format| format.largest);
    let fits = 2.0 * terms * magnitudes.iter().product::<f64>() < largest;
    if fits || !cx.is_analysis() { Ok(whole) } else { cx.blurred(&whole, f64::INFINITY) }
}

/// The label of each axis, where `...` stands for `hidden` of them.
fn labels(term: &str, hidden: usize) -> Result<Vec<Label>> {
    let (front, hidden, back) = term.split_once("...").map_or((term, 0, ""), |(front, back)| (front, hidden, back));
    let is_letters = front.chars().chain(back.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure(is_letters, || format!("`{term}` must be letters and at most one `...`"))?;
    let middle = (-(hidden as isize)..0).map(Label::Ellipsis);
    Ok(front.chars().map(Label::Letter).chain(middle).chain(back.chars().map(Label::Letter)).collect())
}
