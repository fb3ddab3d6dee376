//! Rewrites after which the model does not load, or a node does not run.

use tensorproof_ir::stage::Step;

use crate::prelude::*;

/// The operators that a pair of quantisers is copied across.
const PROPAGATED: &[&str] = &["MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"];
/// Equal constants of up to this many elements become one.
const MOST_SHARED: usize = 8;

pub fn check(cx: &mut Cx, operator: &Operator) -> Result<()> {
    match operator.name {
        "Gather" => gathered_range(cx),
        "BatchNormalization" if cx.wants(1) => shared_statistics(cx),
        "Add" | "Mul" => fused_rescaling(cx, operator.name),
        "Attention" if !cx.node.domain.is_empty() => fused_embedding(cx),
        "QuantizeLinear" if cx.type_attribute("output_dtype")? == Some(DType::I8) => {
            let is_paired = cx.readers().any(|reader| reader == "DequantizeLinear");
            shifted_to_unsigned(cx, cx.optional(2)?.filter(|_| is_paired), "leave out `output_dtype`")
        }
        // The new zero point has rank 0, which blocks do not allow.
        "QuantizeLinear" if cx.attribute_or("block_size", 0i64)? > 0 => {
            let is_paired = cx.readers().any(|reader| reader == "DequantizeLinear");
            shifted_to_unsigned(cx, cx.optional(2)?.filter(|_| is_paired), "leave out `block_size`")
        }
        name if PROPAGATED.contains(&name) && cx.opset >= 21 => {
            let maker = cx.maker(&cx.input(0)?).filter(|maker| maker.operator == "DequantizeLinear");
            let zero =
                maker.filter(|maker| !cx.is_fixed(&maker.inputs[0])).and_then(|maker| maker.inputs.get(2).cloned());
            let is_copied = cx.readers().all(|reader| reader != "QuantizeLinear");
            shifted_to_unsigned(cx, zero.filter(|_| is_copied), "quantise this node's result too, or use opset 20")
        }
        _ => Ok(()),
    }
}

/// On x86, a pair of quantisers of `int8` is shifted to `uint8`, but an `output_dtype` is left as it was. From opset 21,
/// the pair that the optimiser copies across a node has one.
fn shifted_to_unsigned(cx: &mut Cx, zero: Option<Tensor>, repair: &str) -> Result<()> {
    if let Some(zero) = zero.filter(|zero| zero.dtype == DType::I8 && cx.scalar(zero).is_some()) {
        cx.may_break(Rule::Runtime, &zero, &|| {
            format!(
                "on x86, ONNX Runtime's optimiser may turn the int8 quantisers here into uint8, and then refuse its own \
                 graph: {repair}, or quantise activations to uint8"
            )
        });
    }
    Ok(())
}

/// In training mode the running statistics are updated in place, which changes whatever else is the same constant.
fn shared_statistics(cx: &mut Cx) -> Result<()> {
    let (inputs, Some(history)) = (cx.inputs()?, cx.history()) else { return Ok(()) };
    let small = |step: &Step| match &step.definition {
        Definition::Constant(array) if array.len() <= MOST_SHARED => Some(array.clone()),
        _ => None,
    };
    let is_shared = |statistic: &&Tensor| {
        let (plan, is_read_twice) = (history.plan(), inputs.iter().filter(|input| input == statistic).count() > 1);
        let has_twin = |own: Array| {
            let is_equal = |other: &Array| other.shape() == own.shape() && other.bytes() == own.bytes();
            plan.steps.iter().filter_map(small).filter(is_equal).count() > 1
        };
        is_read_twice && history.is_fixed(statistic) || small(&plan[statistic.id]).is_some_and(has_twin)
    };
    if let Some(statistic) = inputs.iter().skip(3).find(is_shared) {
        cx.may_break(Rule::Runtime, statistic, &|| {
            "ONNX Runtime updates a running statistic in place, and keeps equal constants as one, so each run may change \
             another constant too: export the model for inference"
                .into()
        });
    }
    Ok(())
}

/// The embeddings and the normalisation before an Attention become one kernel, which takes no index from the end.
fn fused_embedding(cx: &mut Cx) -> Result<()> {
    let normalised = cx.made_by(&cx.input(0)?, "LayerNormalization");
    let mut waiting = normalised.map_or_else(Vec::new, |inputs| vec![(inputs[0].clone(), 0)]);
    while let Some((addend, depth)) = waiting.pop() {
        match cx.maker(&addend) {
            Some(sum) if sum.operator == "Add" && depth < 2 => {
                waiting.extend(sum.inputs.into_iter().map(|addend| (addend, depth + 1)));
            }
            Some(rows) if rows.operator == "Gather" && cx.range_of(&rows.inputs[1]).low() < 0.0 => {
                cx.may_break(Rule::Runtime, &rows.inputs[1], &|| {
                    "ONNX Runtime's optimiser may fuse the embeddings before this node into a kernel that refuses \
                     negative ids"
                        .into()
                });
            }
            _ => {}
        }
    }
    Ok(())
}

/// The gain and the bias of a normalisation that is written out are told by their rank alone, and may not widen a row.
fn fused_rescaling(cx: &mut Cx, operator: &str) -> Result<()> {
    let (first, second) = (cx.input(0)?, cx.input(1)?);
    let is_fused = |operand: &Tensor| match operator {
        "Mul" => is_normalised(cx, operand),
        _ => made_past_casts(cx, operand, "Mul").is_some_and(|own| own.iter().any(|own| is_normalised(cx, own))),
    };
    let is_mistaken = second.rank() == 1 && is_fused(&second);
    let rows_and_gain = [(&first, &second), (&second, &first)]
        .into_iter()
        .find(|(rows, gain)| operator == "Mul" && gain.rank() == 1 && is_fused(rows));
    let fits =
        rows_and_gain.and_then(|(rows, gain)| Some(gain.shape[0].equals(1) | gain.shape[0].equals(rows.shape.last()?)));
    if is_mistaken {
        cx.may_break(Rule::Runtime, &second, &|| {
            "ONNX Runtime's optimiser may take this normalised vector for its own gain or bias, and then refuse its own \
             graph: swap the operands"
                .into()
        });
    } else if fits.is_some_and(|fits| !cx.proves(&fits)) {
        cx.may_break(Rule::Runtime, &first, &|| {
            "ONNX Runtime's optimiser may fuse the normalisation before this node into a kernel that refuses a gain \
             longer than a row"
                .into()
        });
    }
    Ok(())
}

/// Whether the tensor is a quotient by the root of a mean of powers and an epsilon.
fn is_normalised(cx: &Cx, tensor: &Tensor) -> bool {
    let powers = || {
        let root = made_past_casts(cx, made_past_casts(cx, tensor, "Div")?.get(1)?, "Sqrt")?;
        let addends = made_past_casts(cx, &root[0], "Add")?;
        let mean = addends.iter().find_map(|addend| made_past_casts(cx, addend, "ReduceMean"))?;
        made_past_casts(cx, &mean[0], "Pow")
    };
    powers().is_some()
}

fn made_past_casts(cx: &Cx, tensor: &Tensor, operator: &str) -> Option<Vec<Tensor>> {
    // A product with 1 is the gain of a normalisation all the same, so the nearest maker counts first.
    let mut makers = cx.maker(tensor).into_iter().chain(cx.source_past(tensor, &["Cast"]));
    makers.find(|maker| maker.operator == operator).map(|maker| maker.inputs)
}

/// A Gather at a Range becomes a Slice, in which a negative start or end counts from the end of the axis.
fn gathered_range(cx: &mut Cx) -> Result<()> {
    let maker = cx.maker(&cx.input(1)?).filter(|maker| maker.operator == "Range");
    // A Range of constants is folded first.
    let Some(maker) = maker.filter(|maker| !maker.inputs.iter().all(|input| cx.is_fixed(input))) else { return Ok(()) };
    let ends = [cx.ints(&maker.inputs[0])?, cx.ints(&maker.inputs[1])?].concat();
    let are_natural = Cond::all(ends.iter().map(|end| end.at_least(0)));
    if cx.proves(&are_natural) {
        return Ok(());
    }
    // The run goes on with the other elements, so the condition may not be assumed afterwards.
    let indices = cx.input(1)?;
    cx.machine.may_break(Rule::Runtime, &indices, &|| {
        format!(
            "ONNX Runtime's optimiser may turn this Gather at a Range into a Slice, which takes other elements where \
             the start ({}) or the limit ({}) is negative",
            ends[0], ends[1]
        )
    });
    Ok(())
}
