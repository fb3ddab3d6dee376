//! Normalisations that are written out and become one kernel, and the sums and embeddings that then join it.

use super::history::LOSES_AXES;
use crate::prelude::*;

/// The root of a mean of powers and an epsilon.
struct Deviation {
    base: Tensor,
    power: Tensor,
}

impl Deviation {
    fn of(cx: &Cx, tensor: &Tensor) -> Option<Self> {
        let addends = cx.made_past_casts(&cx.made_past_casts(tensor, "Sqrt")?[0], "Add")?;
        let powers = addends.iter().find_map(|addend| cx.made_past_casts(addend, "ReduceMean"))?;
        let [base, power] = cx.made_past_casts(&powers[0], "Pow")?.try_into().ok()?;
        Some(Self { base, power })
    }
}

/// A difference of a tensor and a mean.
struct Centred {
    x: Tensor,
    mean: Tensor,
    is_swapped: bool,
}

impl Centred {
    fn of(cx: &Cx, tensor: &Tensor) -> Option<Self> {
        let [x, mean] = cx.made_past_casts(tensor, "Sub")?.try_into().ok()?;
        let is_mean = |operand: &Tensor| cx.made_past_casts(operand, "ReduceMean").is_some();
        // A mean is computed after its operand.
        let is_swapped = x.id > mean.id && is_mean(&x);
        (is_swapped || is_mean(&mean)).then_some(Self { x, mean, is_swapped })
    }
}

/// The optimiser looks neither at the power, nor at the order of operands, nor at whether the means keep their dims.
pub fn quotient(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (dividend, divisor) = (cx.input(0)?, cx.input(1)?);
    let is_mistaken = match Deviation::of(cx, &divisor) {
        None => Deviation::of(cx, &dividend).is_some() && Centred::of(cx, &divisor).is_some(),
        Some(Deviation { base, power }) => {
            if divisor.rank() > base.rank() && !is_moved(cx, &divisor) {
                cx.optimiser_may(result, LOSES_AXES);
            }
            // A statistic of the leading axes, or of all, is broadcast rightly without its dims.
            let is_misplaced = |statistic: &Tensor| {
                statistic.rank() < base.rank()
                    && base.shape.starts_with(&statistic.shape)
                    && statistic.count() != Size::ONE
            };
            let departs =
                |centred: Centred| centred.is_swapped || cx.scalar(&power) != Some(2.0) || is_misplaced(&centred.mean);
            is_misplaced(&divisor) || Centred::of(cx, &dividend).is_some_and(departs)
        }
    };
    if !is_mistaken {
        return Ok(None);
    }
    cx.mistaken(
        result,
        "put a LayerNormalization in place of the nodes up to this one, though they compute something else: subtract the \
         mean, square the differences, keep the dims of both means, and divide by the root",
    )
}

/// Whether a deviation was given more axes on purpose, which keeps its nodes from fusing.
fn is_moved(cx: &Cx, deviation: &Tensor) -> bool {
    cx.makers(deviation, &["Add", "Cast", "Sqrt"])
        .any(|maker| matches!(maker.operator.as_str(), "Reshape" | "Unsqueeze"))
}

/// The dividend, if the tensor is a quotient by a deviation.
fn normalised(cx: &Cx, tensor: &Tensor) -> Option<Tensor> {
    let dividend = |quotient: &Tensor| {
        let [dividend, divisor] = cx.made_past_casts(quotient, "Div")?.try_into().ok()?;
        Deviation::of(cx, &divisor).map(|_| dividend)
    };
    // `x * (1 / d)` becomes a quotient first.
    let by_inverse = || {
        let [a, b] = cx.made_past_casts(tensor, "Mul")?.try_into().ok()?;
        let is_inverse = |factor: &Tensor| dividend(factor).is_some_and(|one| cx.scalar(&one) == Some(1.0));
        if is_inverse(&b) { Some(a) } else { is_inverse(&a).then_some(b) }
    };
    dividend(tensor).filter(|dividend| !cx.is_fixed(dividend)).or_else(by_inverse)
}

/// The gain, at a Mul, or the bias, at an Add, of a normalisation that is written out. It is told by its rank alone.
pub fn rescaling(cx: &mut Cx) -> Result<()> {
    let (first, second, is_gain) = (cx.input(0)?, cx.input(1)?, cx.node.op_type == "Mul");
    let dividend = |operand: &Tensor| match is_gain {
        true => normalised(cx, operand),
        false => cx.made_past_casts(operand, "Mul")?.iter().find_map(|factor| normalised(cx, factor)),
    };
    if second.rank() == 1 && dividend(&second).is_some() {
        let harm =
            "take this normalised vector for its own gain or bias, and then refuse its own graph: swap the operands";
        cx.optimiser_may(&second, harm);
        return Ok(());
    }
    let mut orders = [(&first, &second), (&second, &first)].into_iter().filter(|(_, parameter)| parameter.rank() == 1);
    let Some((dividend, parameter)) = orders.find_map(|(rows, parameter)| Some((dividend(rows)?, parameter))) else {
        return Ok(());
    };
    let (Some(row), length) = (dividend.shape.last(), &parameter.shape[0]) else { return Ok(()) };
    if is_gain {
        if !cx.proves(&(length.equals(1) | length.equals(row))) {
            let harm = "fuse the normalisation before this node into a kernel that refuses a gain longer than a row";
            cx.optimiser_may(&first, harm);
        }
        return cx.kernel_agrees_if(row.at_least(1), || {
            "ONNX Runtime's optimiser may fuse the normalisation before this node into a kernel that refuses empty rows".into()
        });
    }
    match Centred::of(cx, &dividend).filter(|centred| addends(cx, &centred.x).is_some()) {
        Some(_) => require_whole_rows(cx, row, std::slice::from_ref(parameter)),
        None => Ok(()),
    }
}

/// The addends of a residual sum, which joins the LayerNormalization after it in a SkipLayerNormalization.
fn addends(cx: &Cx, x: &Tensor) -> Option<Vec<Tensor>> {
    let mut sum =
        cx.makers(x, &["Cast"]).take_while(|maker| maker.outputs.iter().all(|output| output.shape == x.shape));
    let addends = sum.find(|maker| maker.operator == "Add")?.inputs;
    (x.dtype != DType::F64 && addends.iter().all(|addend| addend.rank() == 3)).then_some(addends)
}

fn require_whole_rows(cx: &mut Cx, row: &Size, parameters: &[Tensor]) -> Result<()> {
    let lengths = parameters.iter().filter_map(|parameter| parameter.shape.last());
    cx.kernel_agrees_if(Cond::all(lengths.map(|length| length.equals(row))), || {
        format!("ONNX Runtime's optimiser may fuse the sum and its normalisation into a kernel that broadcasts nothing to {row} channels")
    })
}

/// A SkipLayerNormalization has no `axis`, and takes less than the LayerNormalization that it replaces.
pub fn after_sum(cx: &mut Cx, result: &Tensor) -> Result<Option<Tensor>> {
    let (x, parameters) = (cx.input(0)?, Vec::from_iter([cx.optional(1)?, cx.optional(2)?].into_iter().flatten()));
    let Some(addends) = addends(cx, &x).filter(|_| parameters.iter().all(|parameter| parameter.rank() == 1)) else {
        return Ok(None);
    };
    require_whole_rows(cx, &x.shape[2], &parameters)?;
    biased_addends(cx, &addends)?;
    if cx.axis(-1, 3)? == 2 && cx.attribute_or("epsilon", 0.0)? >= 0.0 {
        return Ok(None);
    }
    cx.mistaken(
        result,
        "fuse this node and the sum before it into a kernel that normalises only the last axis, and takes no negative epsilon",
    )
}

/// A bias on a product joins the SkipLayerNormalization after it, even where it widens that product.
pub fn biased_addends(cx: &mut Cx, addends: &[Tensor]) -> Result<()> {
    for addend in addends {
        let mut operands = cx.made_by(addend, "Add").unwrap_or_default();
        let is_biased = operands.iter().any(|operand| operand.rank() == 1);
        operands.retain(|operand| is_biased && operand.rank() > 1 && cx.made_past_casts(operand, "MatMul").is_some());
        addend.shape.last().map(|row| require_whole_rows(cx, row, &operands)).transpose()?;
    }
    Ok(())
}

/// What a LayerNorm reads, in either spelling, given its result.
pub fn read_by_normalisation(cx: &Cx, result: &Tensor) -> Option<Tensor> {
    let last = cx.source_past(result, &["Add", "Cast", "Mul"])?;
    match last.operator.as_str() {
        "LayerNormalization" => last.inputs.first().cloned(),
        _ => Some(Centred::of(cx, &normalised(cx, last.outputs.first()?)?)?.x),
    }
}
