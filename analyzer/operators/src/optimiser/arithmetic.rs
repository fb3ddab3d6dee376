//! Rewrites that hold for real numbers, or for the graphs that exporters write, but not for every graph that they match.

use crate::prelude::*;

/// A longer tensor is no shape.
const MOST_SIZES: usize = 8;

/// The result of `+ - * /` in either form, if there are two.
pub fn rewritten(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (operator, inputs) = (cx.node.op_type.as_str(), cx.inputs()?);
    match (operator, &inputs[..]) {
        _ if result.dtype == DType::F64 && cx.operand_left_as_it_is(operator, &inputs).is_some() => {
            left_out(cx, result, &inputs)
        }
        ("Mul", [a, b]) => {
            let quotient = [(a, b), (b, a)].into_iter().find_map(|(inverse, z)| Some((z, inverted(cx, inverse)?)));
            match quotient {
                Some((z, x)) if result.dtype.is_integer() => as_quotient(cx, result, z, &x).map(Some),
                Some((z, x)) => as_quotient_of_sizes(cx, result, z, &x),
                None => Ok(None),
            }
        }
        ("Div", [centred, deviation]) if is_mistaken_for_normalisation(cx, centred, deviation) => {
            cx.may_break(Rule::Runtime, centred, &|| {
                "ONNX Runtime's optimiser may put a LayerNormalization in place of the nodes up to this one, though \
                 they compute something else: subtract the mean, square the differences, keep the dims of both means, \
                 and divide by the root"
                    .into()
            });
            cx.or_anything(result).map(Some)
        }
        _ => Ok(None),
    }
}

/// A `float64` constant that `float32` rounds to 0 or 1 is taken to change nothing.
fn left_out(cx: &mut Cx, result: &Tensor, inputs: &[Tensor]) -> Result<Option<Tensor>> {
    let kept = cx.operand_left_as_it_is(&cx.node.op_type, inputs).cloned();
    let is_exact = |kept: &Tensor| inputs.iter().any(|own| own != kept && matches!(cx.scalar(own), Some(0.0 | 1.0)));
    let Some(kept) = kept.filter(|kept| !is_exact(kept)) else { return Ok(None) };
    let kept = cx.stretch(&kept, &result.shape, "an operand")?;
    cx.between(&result.shape, |i| (result.at(i).min(kept.at(i)), result.at(i).max(kept.at(i)))).map(Some)
}

/// The `x` of `1 / x`.
fn inverted(cx: &Cx, inverse: &Tensor) -> Option<Tensor> {
    let [one, x] = cx.made_by(inverse, "Div")?.try_into().ok()?;
    (cx.scalar(&one) == Some(1.0)).then_some(x)
}

/// `(1 / x) * z` becomes `z / x`, which for integers lies between 0 and `z` over the divisor that is nearest to 0.
fn as_quotient(cx: &mut Cx, product: &Tensor, z: &Tensor, x: &Tensor) -> Result<Tensor> {
    let (z, range) = (cx.stretch(z, &product.shape, "an operand")?, cx.range_of(x));
    let sides = [range.restricted(1.0, f64::MAX).low(), range.restricted(f64::MIN, -1.0).high()];
    cx.between(&product.shape, |i| {
        let quotients = sides.iter().filter(|nearest| nearest.is_finite()).map(|nearest| z.at(i) / *nearest);
        let written = (product.at(i).min(0.0), product.at(i).max(0.0));
        quotients.fold(written, |(low, high), quotient| (low.min(&quotient), high.max(quotient)))
    })
}

/// For floats, a range holds the quotient anyway. But sizes are followed exactly, and `(1 / 41) * 41` is below 1.
fn as_quotient_of_sizes(cx: &mut Cx, product: &Tensor, z: &Tensor, x: &Tensor) -> Result<Option<Tensor>> {
    let is_small = |tensor: &&Tensor| tensor.count().as_usize().is_some_and(|count| (1..=MOST_SIZES).contains(&count));
    let known = [product, z, x].map(|tensor| Some(tensor).filter(is_small).and_then(|tensor| cx.known(tensor)));
    let (Some(format), [Some(products), Some(z), Some(x)]) = (product.dtype.format(), known) else { return Ok(None) };
    let element = |array: &Array, at: usize| array.get(at % array.len()).to_f64();
    let differs = |at: usize| format.round(element(&z, at) / element(&x, at)) != element(&products, at);
    let is_either = (0..products.len()).any(differs);
    is_either.then(|| cx.give_or_take(product, |i| product.at(i).abs() * (4.0 * format.unit_roundoff()))).transpose()
}

/// The optimiser looks neither at the power, nor at the order of operands, nor at whether the means keep their dims.
fn is_mistaken_for_normalisation(cx: &Cx, dividend: &Tensor, divisor: &Tensor) -> bool {
    departs_from_normalisation(cx, dividend, divisor) == Some(true)
        || departs_from_normalisation(cx, divisor, dividend).is_some()
}

/// `None` if the operators are not those of a normalisation.
fn departs_from_normalisation(cx: &Cx, centred: &Tensor, deviation: &Tensor) -> Option<bool> {
    let made_by = |tensor: &Tensor, operator: &str| {
        cx.source_past(tensor, &["Cast"]).filter(|maker| maker.operator == operator).map(|maker| maker.inputs)
    };
    let ([x, mean], root) = (<[_; 2]>::try_from(made_by(centred, "Sub")?).ok()?, made_by(deviation, "Sqrt")?);
    // A mean is computed after its operand.
    let is_swapped = x.id > mean.id && made_by(&x, "ReduceMean").is_some();
    (is_swapped || made_by(&mean, "ReduceMean").is_some()).then_some(())?;
    let variance = made_by(&root[0], "Add")?.into_iter().find(|addend| !cx.is_fixed(addend))?;
    let [_, power] = made_by(&made_by(&variance, "ReduceMean")?[0], "Pow")?.try_into().ok()?;
    // A statistic of the whole tensor is broadcast rightly without its dims.
    let is_kept = |statistic: &Tensor| statistic.rank() == x.rank() || statistic.count() == Size::ONE;
    Some(is_swapped || cx.scalar(&power) != Some(2.0) || !is_kept(&mean) || !is_kept(&variance))
}
