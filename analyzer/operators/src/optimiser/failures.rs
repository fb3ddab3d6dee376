//! Rewrites after which the model does not load, or a node does not run.

use rustc_hash::FxHashSet;
use tensorproof_ir::graph::Graph;
use tensorproof_ir::stage::Step;

use super::{attention, normalisation};
use crate::prelude::*;

/// The operators that a pair of quantisers is copied across.
const PROPAGATED: &[&str] = &["MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"];
/// The operators whose kernel, shape inference or rewrite counts the names of a node, and takes each to be given.
const COUNTING: &[&str] = &[
    "BatchNormalization",
    "DFT",
    "LayerNormalization",
    "MaxUnpool",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearMul",
    "Squeeze",
];
/// Equal constants of up to this many elements become one.
const MOST_SHARED: usize = 8;

pub fn check(cx: &mut Cx, operator: &Operator) -> Result<()> {
    if COUNTING.contains(&operator.name) {
        trailing_omission(cx)?;
    }
    if operator.name == "Reshape" {
        lost_output(cx, ["MatMul", "BatchNormalization"])?;
        inferred_size(cx)?;
    }
    match operator.name {
        "Expand" => dropped_expansion(cx),
        "Resize" => blocked_resize(cx),
        "Gather" => gathered_range(cx),
        "BatchNormalization" if cx.wants(1) => shared_statistics(cx),
        "Add" | "Mul" => normalisation::rescaling(cx),
        "SkipLayerNormalization" => normalisation::biased_addends(cx, &[cx.input(0)?, cx.input(1)?]),
        "Attention" if !cx.node.domain.is_empty() => cx.input(0).map(|x| attention::after_embeddings(cx, &x)),
        "Softmax" => attention::written_out(cx),
        "AveragePool" | "Conv" => fused_padding(cx),
        "Gemm" => lost_output(cx, ["Transpose", "Transpose"]),
        "Sum" => fused_sum(cx),
        "If" => inlined_branch(cx),
        "LabelEncoder" => fused_encoders(cx),
        "QuantizeLinear" if cx.type_attribute("output_dtype")? == Some(DType::I8) => {
            let is_paired = cx.readers().any(|reader| reader == "DequantizeLinear");
            shifted_to_unsigned(cx, cx.optional(2)?.filter(|_| is_paired), "leave out `output_dtype`")
        }
        // The new zero point has rank 0, which blocks do not allow.
        "QuantizeLinear" if cx.attribute_or("block_size", 0i64)? > 0 => {
            let is_paired = cx.readers().any(|reader| reader == "DequantizeLinear");
            shifted_to_unsigned(cx, cx.optional(2)?.filter(|_| is_paired), "leave out `block_size`")
        }
        name if PROPAGATED.contains(&name) => copied_quantisers(cx),
        _ => Ok(()),
    }
}

fn trailing_omission(cx: &mut Cx) -> Result<()> {
    // Only a BatchNormalization tells its mode by its outputs.
    let names = if cx.node.op_type == "BatchNormalization" { &cx.node.outputs } else { &cx.node.inputs };
    cx.kernel_agrees_if(names.last().is_none_or(|name| !name.is_empty()).into(), || {
        "ONNX Runtime may fail on the empty name at the end of this node's list: leave it out".into()
    })
}

/// The optimiser quantises and dequantises the result of a node that moves dequantised elements. Before opset 21, only a
/// zero point tells the new quantiser its type, and none gives `int32`.
fn copied_quantisers(cx: &mut Cx) -> Result<()> {
    let maker = cx.maker(&cx.input(0)?).filter(|maker| maker.operator == "DequantizeLinear");
    let is_copied = || cx.readers().all(|reader| reader != "QuantizeLinear");
    let Some(maker) = maker.filter(|maker| is_copied() && !cx.is_fixed(&maker.inputs[0])) else { return Ok(()) };
    let (codes, zero) = (&maker.inputs[0], maker.inputs.get(2).cloned());
    let becomes_unsigned = cx.opset < 21 && zero.is_none() && codes.dtype != DType::U8;
    if (becomes_unsigned || codes.dtype == DType::I32) && cx.scalar(&maker.inputs[1]).is_some() {
        cx.may_break(Rule::Runtime, codes, &|| {
            let repair = if codes.dtype == DType::I32 {
                "dequantise after this node"
            } else {
                "give the DequantizeLinear a zero point"
            };
            format!(
                "ONNX Runtime's optimiser may quantise this result again, in another type than {}: {repair}",
                codes.dtype
            )
        });
    }
    shifted_to_unsigned(cx, zero.filter(|_| cx.opset >= 21), "quantise this node's result too, or use opset 20")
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
        let has_twin = |statistic: Array| {
            let is_equal = |other: &Array| other.shape() == statistic.shape() && other.bytes() == statistic.bytes();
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

/// A Gather at a Range becomes a Slice, in which a negative start or end counts from the end of the axis.
fn gathered_range(cx: &mut Cx) -> Result<()> {
    let maker = cx.maker(&cx.input(1)?).filter(|maker| maker.operator == "Range");
    // A Range of constants is folded first.
    let Some(maker) = maker.filter(|maker| !maker.inputs.iter().all(|input| cx.is_fixed(input))) else { return Ok(()) };
    let indices = cx.input(1)?;
    if maker.inputs.iter().any(|input| input.rank() > 0) {
        let harm = "turn this Gather at a Range into a Slice that it refuses: give the Range inputs of rank 0";
        cx.optimiser_may(&indices, harm);
    }
    let ends = [cx.ints(&maker.inputs[0])?, cx.ints(&maker.inputs[1])?].concat();
    let are_natural = Cond::all(ends.iter().map(|end| end.at_least(0)));
    if cx.proves(&are_natural) {
        return Ok(());
    }
    // The run goes on with the other elements, so the condition may not be assumed afterwards.
    cx.machine.may_break(Rule::Runtime, &indices, &|| {
        format!(
            "ONNX Runtime's optimiser may turn this Gather at a Range into a Slice, which takes other elements where \
             the start ({}) or the limit ({}) is negative",
            ends[0], ends[1]
        )
    });
    Ok(())
}

/// An Expand is dropped unless a constant size is above 1, so one that empties an axis is dropped too.
fn dropped_expansion(cx: &mut Cx) -> Result<()> {
    let (x, target) = (cx.input(0)?, cx.input(1)?);
    let Some(target) = cx.is_fixed(&target).then(|| cx.known(&target)).flatten() else { return Ok(()) };
    let sizes = Vec::from_iter(target.iter());
    let emptied = x.shape.iter().rev().zip(sizes.iter().rev()).filter(|(_, size)| **size == Scalar::Int(0));
    cx.kernel_agrees_if(Cond::all(emptied.map(|(dim, _)| dim.equals(0))), || {
        "ONNX Runtime's optimiser may drop this Expand, though it takes a size of 1 to 0".into()
    })
}

/// After a convolution or a pool, a Resize joins their blocked layout, by a rule that takes its four numbers as they are.
fn blocked_resize(cx: &mut Cx) -> Result<()> {
    let (x, axes) = (cx.input(0)?, axes_of(cx.attribute_or("axes", &[][..])?, cx.input(0)?.rank())?);
    let lists_all = x.rank() == 4 && matches!(axes.len(), 0 | 4);
    let is_plain = axes.is_sorted() && cx.attribute_or("keep_aspect_ratio_policy", "stretch")? == "stretch";
    if lists_all && !is_plain && cx.maker(&x).is_some() && !cx.is_fixed(&x) {
        cx.optimiser_may(&x, "overlook the order of this Resize's `axes`, and its `keep_aspect_ratio_policy`");
    }
    Ok(())
}

/// A Pad is taken into the node that reads it, whichever input it is.
fn fused_padding(cx: &mut Cx) -> Result<()> {
    let is_pool = cx.node.op_type == "AveragePool";
    let padded = cx.input(usize::from(!is_pool))?;
    let Some(inputs) = cx.made_past_casts(&padded, "Pad").filter(|_| !cx.is_fixed(&padded)) else { return Ok(()) };
    if is_pool {
        return cx.kernel_agrees_if(filled(inputs[0].shape.get(2..).unwrap_or_default()), || {
            "ONNX Runtime's optimiser may take the Pad into this pool, which refuses an empty image".into()
        });
    }
    cx.optimiser_may(&padded, "take the Pad of these weights for the image's, and then refuse its own graph");
    Ok(())
}

/// A Sum becomes the addend of a Gemm, by a rule that stops at a factor that is a node's third output or a later one.
fn fused_sum(cx: &mut Cx) -> Result<()> {
    let is_late = |factor: &Tensor| {
        let mut on_the_way = vec![factor.clone()];
        on_the_way.extend(cx.makers(factor, &[]).filter_map(|maker| maker.inputs.first().cloned()));
        on_the_way
            .iter()
            .any(|addend| cx.maker(addend).is_some_and(|maker| maker.outputs.iter().skip(2).any(|late| late == addend)))
    };
    let addends = cx.inputs()?;
    let factors = addends.iter().filter_map(|addend| cx.made_by(addend, "Gemm")).filter(|factors| factors.len() == 2);
    if let Some(factor) = factors.flatten().find(is_late).filter(|_| addends.len() == 2) {
        cx.optimiser_may(&factor, "fail to fuse this Sum with the Gemm before it, and not load the model: use an Add");
    }
    Ok(())
}

/// Two fusions remove a tensor without asking whether the graph returns it. Each is named by the nodes on either side.
fn lost_output(cx: &mut Cx, [before, after]: [&str; 2]) -> Result<()> {
    if !cx.is_returned() || cx.optional(2)?.is_some() || cx.readers().all(|reader| reader != after) {
        return Ok(());
    }
    let follows = |input: &Tensor| !cx.is_fixed(input) && cx.makers(input, &[]).any(|maker| maker.operator == before);
    if let Some(input) = cx.inputs()?.into_iter().find(follows) {
        cx.optimiser_may(
            &input,
            &format!("fuse this node with the {after} after it, lose its output, and not load the model"),
        );
    }
    Ok(())
}

/// In a target that is put together from the input's own sizes, constants and one more size, that one becomes -1.
fn inferred_size(cx: &mut Cx) -> Result<()> {
    let (x, Some(target)) = (cx.input(0)?, cx.optional(1)?) else { return Ok(()) };
    let Some(parts) = cx.made_by(&target, "Concat").filter(|_| !cx.is_fixed(&target)) else { return Ok(()) };
    let sizes = cx.ints(&target)?;
    let is_computed =
        parts.iter().flat_map(|part| vec![!cx.is_fixed(part); part.count().as_usize().unwrap_or(0).min(sizes.len())]);
    let computed =
        sizes.iter().enumerate().zip(is_computed).filter_map(|(size, is_computed)| is_computed.then_some(size));
    let (copied, others): (Vec<_>, Vec<_>) = computed.partition(|(axis, size)| x.shape.get(*axis) == Some(size));
    // Sizes that are the same in every run may be folded first.
    let is_one_more = !others.is_empty() && others.iter().filter(|(_, size)| size.as_constant().is_none()).count() <= 1;
    if !is_one_more || sizes.contains(&Size::from(-1)) || cx.flag("allowzero", false)? {
        return Ok(());
    }
    cx.kernel_agrees_if(Cond::all(copied.iter().map(|(_, size)| size.at_least(1))), || {
        "ONNX Runtime's optimiser may put -1 in place of a computed size, which it cannot infer beside a 0".into()
    })
}

/// The branch that a constant chooses takes the node's place, and each of its results gets one name.
fn inlined_branch(cx: &mut Cx) -> Result<()> {
    let cond = cx.input(0)?;
    let Some(truth) = cx.scalar(&cond) else { return Ok(()) };
    let results = &cx.required::<&Graph>(if truth == 0.0 { "else_branch" } else { "then_branch" })?.outputs;
    let names: FxHashSet<_> = results.iter().map(|result| &result.name).collect();
    if names.len() < results.len() {
        let harm = "inline a branch that returns one tensor twice, and not load the model: copy it with an Identity";
        cx.optimiser_may(&cond, harm);
    }
    Ok(())
}

/// Two LabelEncoders become one, by a rule that does not read `default_tensor`.
fn fused_encoders(cx: &mut Cx) -> Result<()> {
    let x = cx.input(0)?;
    let Some(first) = cx.source(&x).filter(|maker| maker.operator == "LabelEncoder" && cx.opset >= 4) else {
        return Ok(());
    };
    if cx.node.attribute("default_tensor").is_some() || !matches!(cx.attribute_of(&first, "default_tensor"), Some(None))
    {
        cx.optimiser_may(&x, "fuse this LabelEncoder with the one before it, and overlook their `default_tensor`");
    }
    Ok(())
}
