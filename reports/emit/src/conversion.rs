//! Conversions between element types, each defined for every operand. A 16-bit float is held as its bits.

use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::CastMode;
use tensorproof_ir::{Class, DType, Scalar};

use crate::helpers::Helpers;
use crate::syntax::{c_type, greatest, grouped, is_half, literal};
use crate::{Refusal, Result};

pub fn converted(helpers: &mut Helpers, value: &str, from: DType, to: DType, mode: CastMode) -> Result<String> {
    let (_, target) = (c_type(from)?, c_type(to)?);
    // The caller's `bool` may be any byte.
    let held = if from == DType::Bool { DType::U8 } else { from };
    let always_fits = held.limits().zip(to.limits()).is_some_and(|(from, to)| from.leq(&to));
    let call = |function: String| format!("{function}({value})");
    Ok(match mode {
        _ if from == to => value.to_owned(),
        CastMode::Bits => return Err(Refusal::new("it reads bits as another type")),
        _ if is_half(from) => {
            let single = call(helpers.listed(&format!("{from}_to_float32"), &[]));
            converted(helpers, &single, DType::F32, to, mode)?
        }
        _ if to == DType::Bool => format!("{} != 0", grouped(value)),
        CastMode::Saturate if to.is_float() => {
            let most = literal(DType::F64, Scalar::Float(greatest(to)), true);
            let formula = format!("a > {most} ? {most} : a < -{most} ? -{most} : a");
            let finite = call(helpers.opaque(&format!("within_{to}"), DType::F64, &formula)?);
            converted(helpers, &finite, DType::F64, to, CastMode::Plain)?
        }
        _ if is_half(to) => {
            // An integer that `float` must round is far beyond the last `float16`.
            let rounds_once = from == DType::F32 || from.bits() < 32 || to == DType::F16 && from.is_integer();
            let single = match rounds_once {
                true => converted(helpers, value, from, DType::F32, mode)?,
                false => format!("{}((double){})", helpers.listed("round_to_odd", &[]), grouped(value)),
            };
            format!("{}({single})", helpers.listed(&format!("float32_to_{to}"), &[]))
        }
        _ if to.is_float() || always_fits => format!("({target}){}", grouped(value)),
        _ if from.is_float() || mode == CastMode::Saturate => call(saturation(helpers, from, to)?),
        _ => wrapped(helpers, value, to)?,
    })
}

/// The low bits of an integer. C leaves them to the compiler for a signed type, and so they are spelt out.
pub fn wrapped(helpers: &mut Helpers, value: &str, to: DType) -> Result<String> {
    let (target, bits) = (c_type(to)?, to.bits());
    if to.class() != Class::Signed {
        return Ok(format!("({target}){}", grouped(value)));
    }
    let formula = format!("a <= INT{bits}_MAX ? ({target})a : ({target})(-1 - ({target})(UINT{bits}_MAX - a))");
    let function = helpers.conversion(format!("wrap_{to}"), &format!("u{target}"), &target, &formula);
    Ok(format!("{function}((u{target}){})", grouped(value)))
}

fn saturation(helpers: &mut Helpers, from: DType, to: DType) -> Result<String> {
    let (source, target) = (c_type(from)?, c_type(to)?);
    let limits = to.limits().into_iter().flat_map(|limits| [("<=", limits.low()), (">=", limits.high())]);
    let mut formula = if from.is_float() { "a != a ? 0 : ".to_owned() } else { String::new() };
    for (sign, end) in limits.filter_map(|(sign, end)| Some((sign, end?))) {
        let exceeds = |values: Interval| values.contains(end + if sign == "<=" { -1 } else { 1 });
        if from.limits().is_none_or(exceeds) {
            let end = literal(to, Scalar::Int(end), true);
            formula += &format!("a {sign} ({source}){end} ? ({target}){end} : ");
        }
    }
    Ok(helpers.conversion(format!("{from}_to_{to}"), &source, &target, &format!("{formula}({target})a")))
}
