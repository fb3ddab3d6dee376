//! Rewrites that hold for real numbers, or for the graphs that exporters write, but not for every graph that they match.

use super::history::LOSES_AXES;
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
            let orders = [(a, b), (b, a)];
            let quotient = orders.into_iter().find_map(|(inverse, z)| Some((inverse, z, inverted(cx, inverse)?)));
            let rank = match &quotient {
                Some((inverse, z, x)) => {
                    let is_unmoved = cx.maker(inverse).is_some_and(|maker| maker.operator == "Div");
                    is_unmoved.then(|| z.rank().max(x.rank()))
                }
                None => orders.into_iter().find(|(x, gate)| is_gate_of(cx, gate, x)).map(|(x, _)| x.rank()),
            };
            if rank.is_some_and(|rank| rank < result.rank()) {
                cx.optimiser_may(result, LOSES_AXES);
            }
            match quotient {
                Some((_, z, x)) if result.dtype.is_integer() => as_quotient(cx, result, z, &x).map(Some),
                Some((inverse, z, x)) => as_quotient_of_sizes(cx, result, z, &x, &inverse.shape),
                None => Ok(None),
            }
        }
        _ => Ok(None),
    }
}

/// Whether `gate` is `sigmoid(c * x)`, which becomes a QuickGelu with the product after it.
fn is_gate_of(cx: &Cx, gate: &Tensor, x: &Tensor) -> bool {
    let scaled = || cx.maker(&cx.made_by(gate, "Sigmoid")?[0]).filter(|maker| maker.operator == "Mul");
    gate.rank() > x.rank() && scaled().is_some_and(|scaled| scaled.inputs.contains(x))
}

/// A `float64` constant that `float32` rounds to 0 or 1 is taken to change nothing.
fn left_out(cx: &mut Cx, result: &Tensor, inputs: &[Tensor]) -> Result<Option<Tensor>> {
    let kept = cx.operand_left_as_it_is(&cx.node.op_type, inputs).cloned();
    let is_exact =
        |kept: &Tensor| inputs.iter().any(|other| other != kept && matches!(cx.scalar(other), Some(0.0 | 1.0)));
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
///
/// `inverse` is the shape in which the product reads the elements of `x`.
fn as_quotient_of_sizes(
    cx: &mut Cx,
    product: &Tensor,
    z: &Tensor,
    x: &Tensor,
    inverse: &[Size],
) -> Result<Option<Tensor>> {
    // A node that repeats or drops elements in between keeps the two apart.
    if x.count() != Size::product(inverse) {
        return Ok(None);
    }
    let shapes = [&*z.shape, inverse];
    let is_small = |tensor: &&Tensor| tensor.count().as_usize().is_some_and(|count| (1..=MOST_SIZES).contains(&count));
    let known = [product, z, x].map(|tensor| Some(tensor).filter(is_small).and_then(|tensor| cx.known(tensor)));
    let (Some(format), [Some(products), Some(z), Some(x)]) = (product.dtype.format(), known) else { return Ok(None) };
    let element =
        |array: &Array, shape: &[Size], at: usize| array.get(broadcast_from(shape, products.shape(), at)).to_f64();
    let differs =
        |at: usize| format.round(element(&z, shapes[0], at) / element(&x, shapes[1], at)) != products.get(at).to_f64();
    let is_either = (0..products.len()).any(differs);
    is_either.then(|| cx.give_or_take(product, |i| product.at(i).abs() * (4.0 * format.unit_roundoff()))).transpose()
}

/// The row-major place in a small shape that a place in a larger one is broadcast from.
fn broadcast_from(shape: &[Size], larger: &[usize], mut place: usize) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (dim, full) in shape.iter().rev().zip(larger.iter().rev()) {
        if *dim != Size::ONE {
            source += place % full * stride;
            stride *= full;
        }
        place /= full;
    }
    source
}

/// A Relu before a Clip is dropped, whichever input it is, and the lower limit is raised to 0.
pub fn fused_with_relu(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let is_rectified = |input: &Tensor| !cx.is_fixed(input) && cx.made_by(input, "Relu").is_some();
    if cx.optional(2)?.as_ref().is_some_and(is_rectified) {
        return cx
            .mistaken(result, "drop the Relu of this Clip's upper limit, and raise its lower one: use a Max with 0");
    }
    let (x, is_usual) = (cx.input(0)?, matches!(result.dtype, DType::F32 | DType::F16 | DType::BF16));
    let is_refused =
        cx.optional(1)?.is_some_and(|low| cx.is_fixed(&low) && !is_usual) || cx.attribute_or("max", 0.0)? < 0.0;
    if is_refused && cx.made_by(&x, "Relu").is_some() {
        cx.optimiser_may(&x, "fail to fuse this Clip with the Relu before it, and not load the model: merge the two");
    }
    Ok(None)
}
