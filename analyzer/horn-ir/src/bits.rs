//! Bit-vectors of up to 128 bits. SMT-LIB's other operators on them are defined by these.

use std::fmt;

pub const MAX_WIDTH: u32 = u128::BITS;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Bits {
    pub(crate) width: u32,
    pub(crate) value: u128,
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

    pub(crate) fn signed(self) -> i128 {
        (self.value << (MAX_WIDTH - self.width)).cast_signed() >> (MAX_WIDTH - self.width)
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
