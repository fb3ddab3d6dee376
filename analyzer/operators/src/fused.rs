//! ONNX Runtime's fusions of float operators, and its own names for standard ones.

use crate::attention::rotary;
use crate::elementwise::activation::{self, activate, gelu, gelu_by_tanh, swish};
use crate::generate::range;
use crate::indexing::gather::gather_nd;
use crate::layout::reorder::triangle;
use crate::parts::microsoft::plus_bias;
use crate::prelude::*;
use crate::products::matrix::{gemm, is_row_or_column, matmul, scaled};
use crate::quantisation::linear::{dequantize_linear, quantize_linear};
use crate::windows::convolution::float_convolution;

pub const OPERATORS: &[Operator] = table![MICROSOFT;
    "Gelu" 1 => |cx| activate(cx, &cx.input(0)?, gelu),
    "BiasGelu" 1 => |cx| cx.input(1).and_then(|_| biased_activation(cx, &cx.input(0)?, 1, gelu)),
    "FastGelu" 1 => |cx| biased_activation(cx, &cx.input(0)?, 1, gelu_by_tanh),
    "GemmFastGelu" 1 => |cx| matmul(cx, &cx.input(0)?, &cx.input(1)?).and_then(|x| biased_activation(cx, &x, 2, gelu_by_tanh)),
    "QuickGelu" 1 => |cx| cx.attribute_or("alpha", 1.702).and_then(|alpha| activate(cx, &cx.input(0)?, |x| swish(x, alpha))),
    "BiasSplitGelu" 1 => bias_split_gelu,
    "BiasAdd" 1 => bias_add,
    "FusedConv" 1 => fused_convolution,
    "FusedGemm" 1 => fused_gemm,
    "FusedMatMul" 1 => fused_matmul,
    "TransposeMatMul" 1 => fused_matmul,
    "RotaryEmbedding" 1 => rotary::with_positions,
    "QuantizeLinear" 1 => quantize_linear,
    "DequantizeLinear" 1 => dequantize_linear,
    "GatherND" 1 => gather_nd,
    "Range" 1 => range,
    "Trilu" 1 => triangle,
];

fn biased_activation(cx: &mut Cx, x: &Tensor, bias: usize, f: fn(Expr) -> Expr) -> Result<Tensor> {
    min_rank(x, 1, "the input")?;
    // Without a kernel for the type, ONNX Runtime may run a function in which the bias broadcasts.
    let sum = cx.unchecked_if((x.dtype != DType::F32).into(), |cx| plus_bias(cx, x, bias))?;
    activate(cx, &sum, f)
}

fn bias_split_gelu(cx: &mut Cx) -> Result<Tensor> {
    let x = cx.input(0)?;
    let [batch, length, width] = dims(&x, "the input")?;
    let (sum, half) = (plus_bias(cx, &x, 1)?, cx.divide(&width, &2.into(), "the hidden size")?);
    cx.map(&sizes![batch, length, &half], |i| {
        sum.at(i) * gelu(sum.at(&i.with(2, &(&i[2] + &half))).widened()).cast(x.dtype)
    })
}

fn bias_add(cx: &mut Cx) -> Result<Tensor> {
    let sum = plus_bias(cx, &cx.input(0)?, 1)?;
    let skip = cx.shaped(2, &sum.shape, "the skip input")?;
    cx.map(&sum.shape, |i| sum.at(i) + skip.at(i))
}

/// The activations that each kernel has.
const AFTER_CONVOLUTION: &[&str] = &["Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh"];
const AFTER_GEMM: &[&str] = &[
    "Celu",
    "Elu",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "ScaledTanh",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
];

/// The parameters have no defaults here.
fn then_activate(
    cx: &mut Cx,
    x: &Tensor,
    names: &[&str],
    mut parameter: impl FnMut(&str) -> Option<f64>,
) -> Result<Tensor> {
    let name: &str = cx.required("activation")?;
    if matches!(name, "ParametricSoftplus" | "Selu") {
        return unsupported(format!("{} with {name}", cx.node.op_type));
    }
    ensure(names.contains(&name), || format!("the activation {name:?} is none of {}", names.join(", ")))?;
    let given =
        |which: &str, _| parameter(which).map_or_else(|| invalid(format!("the `{which}` of {name} is missing")), Ok);
    activate(cx, x, activation::named(name, given)?)
}

fn fused_convolution(cx: &mut Cx) -> Result<Tensor> {
    let mut sum = float_convolution(cx)?;
    if let Some(residual) = cx.optional_shaped(3, &sum.shape, "Z")? {
        sum = cx.map(&sum.shape, |i| sum.at(i) + residual.at(i))?;
    }
    if cx.attribute::<&str>("activation")?.is_none() {
        return Ok(sum);
    }
    let given = cx.attribute_or::<&[f32]>("activation_params", &[])?;
    let mut unused = given.iter();
    let result = then_activate(cx, &sum, AFTER_CONVOLUTION, |_| unused.next().map(|value| f64::from(*value)))?;
    ensure([0, given.len()].contains(&unused.len()), || format!("`activation_params` is too long: {given:?}"))?;
    Ok(result)
}

fn fused_gemm(cx: &mut Cx) -> Result<Tensor> {
    let (sum, alpha, beta) = (gemm(cx)?, cx.attribute("activation_alpha")?, cx.attribute("activation_beta")?);
    then_activate(cx, &sum, AFTER_GEMM, |name| if name == "alpha" { alpha } else { beta })
}

fn fused_matmul(cx: &mut Cx) -> Result<Tensor> {
    let (dtype, alpha) = (cx.input(0)?.dtype, cx.attribute_or("alpha", 1.0)?);
    let mut factor = |position: usize, name: &str| {
        let x = cx.input(position)?;
        let mut order: Vec<_> = (0..x.rank()).collect();
        if cx.flag(&format!("transBatch{name}"), false)? {
            min_rank(&x, 3, "a factor whose batch is transposed")?;
            order[..x.rank() - 1].rotate_left(1);
        }
        if cx.flag(&format!("trans{name}"), false)? && x.rank() > 1 {
            order.swap(x.rank() - 2, x.rank() - 1);
        }
        let x = cx.transpose(&x, &order)?;
        if alpha == 1.0 { Ok(x) } else { cx.widen(&x) }
    };
    let (a, b) = (factor(0, "A")?, factor(1, "B")?);
    let moves_batch = cx.flag("transBatchA", false)? || cx.flag("transBatchB", false)?;
    ensure(!moves_batch || a.rank() == b.rank(), || "to transpose a batch, the factors must have one rank".into())?;
    let product = matmul(cx, &a, &b)?;
    if b.rank() == 1 && cx.flag("transA", false)? {
        cx.kernel_agrees_if(is_row_or_column(&a), || {
            "ONNX Runtime reads a transposed matrix in the wrong order if the second factor is a vector".into()
        })?;
    }
    if alpha == 1.0 { Ok(product) } else { cx.apply(&product, |product| scaled(product, alpha).cast(dtype)) }
}
