//! The 35 operators of the profile, and what it asks of each.

use tensorproof_domains::size::Size;
use tensorproof_ir::DType;
use tensorproof_ir::graph::{Attribute, Constant};

use super::inspection::{Inspection, Sign, all};

pub fn inspect(it: &mut Inspection) {
    let operator = if it.node.domain.is_empty() { it.node.op_type.as_str() } else { "" };
    match operator {
        "Abs" | "Exp" | "Max" | "Neg" | "Relu" | "Sigmoid" | "Tanh" | "Unsqueeze" => {}
        "Add" | "Sub" | "Mul" | "Less" | "Where" => no_broadcast(it),
        "ArgMax" => arg_max(it),
        "BatchNormalization" => batch_normalization(it),
        "Clip" => clip(it),
        "Concat" | "Softmax" => axis(it),
        "Constant" => {
            let is_dense = matches!(it.node.attribute("value"), Some(Attribute::Tensor(Constant::Dense(_))));
            it.require(is_dense, "it must hold a dense tensor in `value`");
        }
        "Conv" => conv(it),
        "Div" => {
            no_broadcast(it);
            it.require(it.has_sign(1, Sign::NonZero), "the divisor must not be 0");
        }
        "Flatten" => attributes(it, &[("axis", 1)]),
        "Gemm" => gemm(it),
        "LeakyRelu" => attributes(it, &[("alpha", 1)]),
        "Log" => it.require(it.has_sign(0, Sign::Positive), "its operand must be above 0"),
        "LSTM" => lstm(it),
        "MatMul" => matrices(it),
        "MaxPool" => max_pool(it),
        "Pad" => {
            attributes(it, &[("mode", 1)]);
            inputs(it, &[(2, "constant_value", 11), (3, "axes", 18)]);
        }
        "Pow" => {
            no_broadcast(it);
            if it.dtype(0).is_some_and(DType::is_integer) {
                it.require(it.has_sign(1, Sign::NonNegative), "an integer's exponent must not be negative");
            }
        }
        "Range" => it.require(it.has_sign(2, Sign::NonZero), "`delta` must not be 0"),
        "Reshape" => attributes(it, &[("allowzero", 14)]),
        "Shape" => attributes(it, &[("start", 15), ("end", 15)]),
        "Slice" => slice(it),
        "Sqrt" => it.require(it.has_sign(0, Sign::NonNegative), "its operand must not be negative"),
        _ => it.require(false, "the profile has no such operator (R3)"),
    }
}

/// Each attribute comes with the opset that introduced it.
fn attributes(it: &mut Inspection, needed: &[(&str, i64)]) {
    let unset = needed.iter().filter(|(name, since)| it.opset() >= *since && it.node.attribute(name).is_none());
    let names: Vec<_> = unset.map(|(name, _)| format!("`{name}`")).collect();
    it.require(names.is_empty(), &format!("{} must be set, since defaults are not allowed (GR4)", names.join(", ")));
}

/// Each optional input comes with its position and the opset that introduced it.
fn inputs(it: &mut Inspection, needed: &[(usize, &str, i64)]) {
    let omitted = needed.iter().filter(|(position, _, since)| it.opset() >= *since && !it.has_input(*position));
    let names: Vec<_> = omitted.map(|(_, name, _)| format!("`{name}`")).collect();
    it.require(names.is_empty(), &format!("the optional {} must be given (R1)", names.join(", ")));
}

fn outputs(it: &mut Inspection, count: usize) {
    let named = it.node.outputs.iter().filter(|name| !name.is_empty()).count();
    it.require(named >= count, &format!("all {count} outputs must be named, the optional ones too (R1)"));
}

fn zero(it: &mut Inspection, name: &str) {
    it.require(it.int(name).unwrap_or(0) == 0, &format!("`{name}` must be 0"));
}

fn no_broadcast(it: &mut Inspection) {
    let same = all((1..it.node.inputs.len()).map(|position| it.same_shape(it.shape(0), it.shape(position))));
    it.require(same, "its operands must have the same shape, without broadcasting");
}

fn axis(it: &mut Inspection) {
    attributes(it, &[("axis", 1)]);
    it.require(it.int("axis").unwrap_or(0) >= 0, "`axis` must not be negative");
}

fn arg_max(it: &mut Inspection) {
    axis(it);
    attributes(it, &[("keepdims", 1), ("select_last_index", 12)]);
    let size = it.size(0, it.int("axis").unwrap_or(0).into());
    it.require(size.and_then(|size| it.is_positive(size)), "the axis must not be empty");
}

fn batch_normalization(it: &mut Inspection) {
    attributes(it, &[("epsilon", 1), ("momentum", 1), ("training_mode", 14)]);
    zero(it, "training_mode");
    it.require(it.float("epsilon").is_none_or(|epsilon| epsilon > 0.0), "`epsilon` must be above 0");
    it.require(it.has_sign(4, Sign::NonNegative), "the variance must not be negative");
}

fn clip(it: &mut Inspection) {
    if it.opset() < 11 {
        return attributes(it, &[("min", 1), ("max", 1)]);
    }
    inputs(it, &[(1, "min", 11), (2, "max", 11)]);
    let ends = (1..=2).filter(|position| it.has_input(*position));
    it.require(all(ends.map(|position| it.has_rank(position, 0))), "`min` and `max` must be scalars");
}

fn window(it: &mut Inspection) {
    it.require(it.has_rank(0, 4), "it must have exactly 2 spatial axes");
    let is_automatic = matches!(it.node.attribute("auto_pad"), Some(Attribute::String(mode)) if mode != b"NOTSET");
    it.require(!is_automatic, "`auto_pad` must be NOTSET");
    for name in ["strides", "dilations", "kernel_shape"] {
        it.require(it.ints(name).iter().all(|value| *value > 0), &format!("`{name}` must be above 0"));
    }
    it.require(it.ints("pads").iter().all(|pad| *pad >= 0), "`pads` must not be negative");
}

fn conv(it: &mut Inspection) {
    window(it);
    let group = it.int("group").unwrap_or(1);
    if group != 1 {
        let is_depthwise = it.size(0, 1).and_then(|channels| it.holds(&channels.equals(Size::constant(group.into()))));
        it.require(is_depthwise, "`group` must be 1 or the number of input channels");
    }
    attributes(it, &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"].map(|name| (name, 1)));
    inputs(it, &[(2, "B", 1)]);
}

fn max_pool(it: &mut Inspection) {
    window(it);
    zero(it, "ceil_mode");
    zero(it, "storage_order");
    let kernel = it.ints("kernel_shape");
    let extent = |axis: usize| {
        let dilation = it.ints("dilations").get(axis).copied().unwrap_or(1);
        (i128::from(kernel[axis]) - 1) * i128::from(dilation) + 1
    };
    let covers = (0..kernel.len()).cycle().zip(it.ints("pads")).all(|(axis, pad)| extent(axis) > i128::from(*pad));
    it.require(covers, "the dilated kernel must be larger than each pad");
    attributes(
        it,
        &[("auto_pad", 1), ("ceil_mode", 10), ("dilations", 10), ("pads", 1), ("storage_order", 8), ("strides", 1)],
    );
    outputs(it, if it.opset() >= 8 { 2 } else { 1 });
}

fn matrices(it: &mut Inspection) {
    it.require(all([it.has_rank(0, 2), it.has_rank(1, 2)]), "both factors must have rank 2");
}

fn gemm(it: &mut Inspection) {
    matrices(it);
    let is_plain = ["alpha", "beta"].iter().all(|name| it.float(name).unwrap_or(1.0) == 1.0)
        && ["transA", "transB"].iter().all(|name| it.int(name).unwrap_or(0) == 0);
    it.require(is_plain, "it must not scale or transpose");
    inputs(it, &[(2, "C", 1)]);
    if it.has_input(2) {
        it.require(
            it.same_shape(it.shape(2), it.output_shape()),
            "`C` must have the result's shape, without broadcasting",
        );
    }
}

fn lstm(it: &mut Inspection) {
    it.require(all([it.is_fixed(1), it.is_fixed(2)]), "`W` and `R` must be constants");
    inputs(it, &[(3, "B", 1), (4, "sequence_lens", 1), (5, "initial_h", 1), (6, "initial_c", 1), (7, "P", 1)]);
    attributes(it, &[("activations", 1), ("direction", 1), ("hidden_size", 1), ("input_forget", 1), ("layout", 14)]);
    outputs(it, 3);
    if let Some(Attribute::Strings(names)) = it.node.attribute("activations") {
        let is_allowed = |names: &[Vec<u8>]| matches!(names, [gate, cell, state] if (gate == b"Sigmoid" || gate == b"Relu") && cell == b"Tanh" && state == b"Tanh");
        it.require(names.chunks(3).all(is_allowed), "`activations` must be Sigmoid or Relu, then Tanh and Tanh");
    }
}

fn slice(it: &mut Inspection) {
    if !(it.has_input(3) && it.has_input(4)) {
        return it.require(false, "`axes` and `steps` must be given as inputs (R1)");
    }
    let listed = it.size(3, 0).and_then(Size::as_usize);
    it.require(listed.and_then(|count| it.has_rank(0, count)), "`axes` must list every axis");
    it.require(slice_is_ordered(it), "each start must lie inside its axis, and not beyond its end");
}

fn slice_is_ordered(it: &Inspection) -> Option<bool> {
    let operand = |position: usize| Some(it.constant(position)?.iter().map(|element| element.to_i128()));
    let rows = operand(1)?.zip(operand(2)?).zip(operand(3)?.zip(operand(4)?));
    all(rows.map(|((start, end), (axis, step))| {
        let size = it.size(0, axis)?;
        let from_start = |index: i128| if index < 0 { size + index } else { Size::constant(index) };
        let (start, end) = (from_start(start), from_start(end));
        let length = if step > 0 { &end - &start } else { &start - &end };
        all([it.is_positive(&(size - &start)), it.is_positive(&(length + 1))])
    }))
}
