//! Conversions between element types.

use crate::prelude::*;

pub const OPERATORS: &[Operator] = table![STANDARD;
    "Cast" 1 => |cx| cast(cx, target(cx)?),
    "CastLike" 15 => |cx| cast(cx, cx.input(1)?.dtype),
    "BitCast" 26 => |cx| cx.required("to").and_then(|to| cx.apply(&cx.input(0)?, |x| x.convert(to, CastMode::Bits))),
];

fn target(cx: &Cx) -> Result<DType> {
    if cx.opset >= 6 {
        return cx.required("to");
    }
    let name = match cx.required::<&str>("to")?.to_ascii_lowercase().as_str() {
        "float" => "float32".to_owned(),
        "double" => "float64".to_owned(),
        name => name.to_owned(),
    };
    let dtype = DType::ALL.iter().find(|dtype| dtype.name() == name);
    dtype.map_or_else(|| invalid(format!("there is no type {name}")), |dtype| Ok(*dtype))
}

fn cast(cx: &mut Cx, to: DType) -> Result<Tensor> {
    let x = cx.input(0)?;
    let saturate = cx.flag("saturate", true)?;
    let has_no_option = (saturate || to.is_float() && to.bits() == 8)
        && (to == DType::F8E8M0 || cx.attribute_or("round_mode", "up")? == "up");
    let refused = || format!("a `saturate` or `round_mode` that does not apply to {to}");
    // ONNX Runtime may remove such a Cast before it looks for a kernel.
    if !has_no_option && (to == x.dtype || cx.readers().any(|reader| reader == "Cast")) {
        cx.kernel_agrees_if(Cond::FALSE, || format!("ONNX Runtime may refuse {}", refused()))?;
    } else {
        cx.kernel_needs(has_no_option.into(), refused)?;
    }
    match to {
        _ if to == x.dtype => Ok(x),
        _ if [to, x.dtype].contains(&DType::String) => crate::text::cast(cx, &x, to),
        DType::F8E8M0 => {
            let carry = cx.choice("round_mode", &[("up", 0x7f_ffff), ("nearest", 0x40_0000), ("down", 0)])?;
            cx.apply(&x, |x| power_of_two(&x, carry, saturate))
        }
        // ONNX Runtime rounds to these types, with halves away from zero.
        _ if x.dtype.is_float() && to.is_integer() && to.bits() < 8 => {
            let truncated = cx.cast(&x, to)?;
            cx.or_kernel(&truncated, |i| {
                let real = x.at(i).cast(DType::F64);
                real.less(0.0).select(&real - 0.5, &real + 0.5).cast(to)
            })
        }
        _ => cx.apply(&x, |x| x.convert(to, narrowing(to, saturate))),
    }
}

/// The `saturate` attribute applies to 8-bit floats. Narrower ones have nothing to overflow to.
pub fn narrowing(to: DType, saturate: bool) -> CastMode {
    if to.is_float() && (to.bits() < 8 || to.bits() == 8 && saturate) { CastMode::Saturate } else { CastMode::Plain }
}

/// Keeps the exponent of a `float32`, after adding `carry` to its fraction.
fn power_of_two(x: &Expr, carry: u32, saturate: bool) -> Expr {
    const INFINITY: f64 = 0x7f80_0000 as f64;
    let bits = x.cast(DType::F32).abs().convert(DType::U32, CastMode::Bits);
    let exponent = (bits.min(INFINITY) + f64::from(carry)).binary(Binary::ShiftRight, 23.0);
    let exponent = if saturate { exponent.min(254.0) } else { exponent };
    bits.less(INFINITY)
        .select(exponent, 255.0)
        .convert(DType::U8, CastMode::Wrap)
        .convert(DType::F8E8M0, CastMode::Bits)
}
