//! The evaluation of operators on bit-vectors.

use super::Value;
use crate::{BitOp, Bits};

impl BitOp {
    pub(super) fn evaluate(self, operands: &[Value]) -> Option<Value> {
        let bits = |width, value| Value::Bits(Bits::new(width, value));
        Some(match (self, operands) {
            (Self::Constant(constant), []) => Value::Bits(constant),
            (Self::FromInt(width), [Value::Int(value)]) => bits(width, value.cast_unsigned()),
            (Self::ToNat, [Value::Bits(a)]) => Value::integer(a.value.into()),
            (Self::Not, [Value::Bits(a)]) => bits(a.width, !a.value),
            (Self::Neg, [Value::Bits(a)]) => bits(a.width, a.value.wrapping_neg()),
            (Self::Extract(high, low), [Value::Bits(a)]) => bits(high - low + 1, a.value >> low),
            (Self::SignExtend(more), [Value::Bits(a)]) => bits(a.width + more, a.signed().cast_unsigned()),
            (Self::Concat, [Value::Bits(a), Value::Bits(b)]) => bits(a.width + b.width, a.value << b.width | b.value),
            (Self::Ult, [Value::Bits(a), Value::Bits(b)]) => Value::Bool(a.value < b.value),
            (Self::Slt, [Value::Bits(a), Value::Bits(b)]) => Value::Bool(a.signed() < b.signed()),
            (_, [Value::Bits(a), Value::Bits(b)]) => bits(a.width, self.combine(*a, b.value)?),
            _ => return None,
        })
    }

    fn combine(self, a: Bits, b: u128) -> Option<u128> {
        let shift = u32::try_from(b).unwrap_or(u32::MAX);
        Some(match self {
            Self::And => a.value & b,
            Self::Or => a.value | b,
            Self::Xor => a.value ^ b,
            Self::Add => a.value.wrapping_add(b),
            Self::Mul => a.value.wrapping_mul(b),
            Self::Udiv => a.value.checked_div(b).unwrap_or(u128::MAX),
            Self::Urem => a.value.checked_rem(b).unwrap_or(a.value),
            Self::Shl => a.value.unbounded_shl(shift),
            Self::Lshr => a.value.unbounded_shr(shift),
            Self::Ashr => a.signed().unbounded_shr(shift).cast_unsigned(),
            _ => return None,
        })
    }
}
