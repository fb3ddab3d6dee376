//! Bit-vectors of up to 128 bits. SMT-LIB's other operators on them are defined by these.

use std::fmt;

use super::{Op, Sort, Term, Value};

pub const MAX_WIDTH: u32 = u128::BITS;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Bits {
    width: u32,
    value: u128,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum BitOp {
    Constant(Bits),
    Not,
    Neg,
    And,
    Or,
    Xor,
    Add,
    Mul,
    /// All ones for a divisor of zero.
    Udiv,
    /// The dividend for a divisor of zero.
    Urem,
    Shl,
    Lshr,
    Ashr,
    Ult,
    Slt,
    Concat,
    /// The highest and the lowest bit.
    Extract(u32, u32),
    /// By this many bits.
    SignExtend(u32),
    ToNat,
    /// To this width.
    FromInt(u32),
}

impl Bits {
    /// The lowest `width` bits of the value. The width is from 1 to `MAX_WIDTH`.
    pub fn new(width: u32, value: u128) -> Self {
        Self { width, value: value & u128::MAX >> (MAX_WIDTH - width) }
    }

    fn signed(self) -> i128 {
        (self.value << (MAX_WIDTH - self.width)).cast_signed() >> (MAX_WIDTH - self.width)
    }

    pub fn term(self) -> Term {
        BitOp::Constant(self).apply(&[])
    }
}

impl BitOp {
    pub fn apply(self, operands: &[&Term]) -> Term {
        Term::apply(Op::Bits(self), operands.iter().copied().cloned().collect())
    }

    pub(super) fn sort(self, operands: &[Term]) -> Sort {
        let width = |position: usize| operands[position].sort().width().expect("the operand is a bit-vector");
        match self {
            Self::Ult | Self::Slt => Sort::Bool,
            Self::ToNat => Sort::Int,
            Self::Constant(Bits { width, .. }) | Self::FromInt(width) => Sort::BitVector(width),
            Self::Concat => Sort::BitVector(width(0) + width(1)),
            Self::Extract(high, low) => Sort::BitVector(high - low + 1),
            Self::SignExtend(more) => Sort::BitVector(width(0) + more),
            _ => Sort::BitVector(width(0)),
        }
    }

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

impl fmt::Display for Bits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "(_ bv{} {})", self.value, self.width)
    }
}

impl fmt::Display for BitOp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Constant(bits) => bits.fmt(f),
            Self::Extract(high, low) => write!(f, "(_ extract {high} {low})"),
            Self::SignExtend(more) => write!(f, "(_ sign_extend {more})"),
            Self::FromInt(width) => write!(f, "(_ int2bv {width})"),
            Self::ToNat => f.write_str("bv2nat"),
            Self::Concat => f.write_str("concat"),
            named => write!(f, "bv{}", format!("{named:?}").to_lowercase()),
        }
    }
}
