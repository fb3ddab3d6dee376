//! Element types, in one table.

use std::fmt;

use tensorproof_domains::Interval;
use tensorproof_domains::float::Format;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Class {
    Bool,
    Signed,
    Unsigned,
    Float(Format),
    /// Strings and complex numbers, which have shapes but no arithmetic here.
    Opaque,
}

macro_rules! dtypes {
    ($($dtype:ident $code:literal $name:literal $bits:literal $class:expr,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
        pub enum DType {
            $($dtype,)*
        }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$dtype,)*];

            /// Its number in `TensorProto.DataType`.
            pub fn code(self) -> i64 {
                match self { $(Self::$dtype => $code,)* }
            }

            /// As NumPy and ml_dtypes call it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$dtype => $name,)* }
            }

            #[inline]
            pub fn bits(self) -> usize {
                match self { $(Self::$dtype => $bits,)* }
            }

            #[inline]
            pub fn class(self) -> Class {
                use Class::*;
                match self { $(Self::$dtype => $class,)* }
            }
        }
    };
}

dtypes! {
    F32 1 "float32" 32 Float(Format::F32),
    U8 2 "uint8" 8 Unsigned,
    I8 3 "int8" 8 Signed,
    U16 4 "uint16" 16 Unsigned,
    I16 5 "int16" 16 Signed,
    I32 6 "int32" 32 Signed,
    I64 7 "int64" 64 Signed,
    String 8 "string" 64 Opaque,
    Bool 9 "bool" 8 Bool,
    F16 10 "float16" 16 Float(Format::F16),
    F64 11 "float64" 64 Float(Format::F64),
    U32 12 "uint32" 32 Unsigned,
    U64 13 "uint64" 64 Unsigned,
    C64 14 "complex64" 64 Opaque,
    C128 15 "complex128" 128 Opaque,
    BF16 16 "bfloat16" 16 Float(Format::BF16),
    F8E4M3FN 17 "float8_e4m3fn" 8 Float(Format::E4M3FN),
    F8E4M3FNUZ 18 "float8_e4m3fnuz" 8 Float(Format::E4M3FNUZ),
    F8E5M2 19 "float8_e5m2" 8 Float(Format::E5M2),
    F8E5M2FNUZ 20 "float8_e5m2fnuz" 8 Float(Format::E5M2FNUZ),
    U4 21 "uint4" 4 Unsigned,
    I4 22 "int4" 4 Signed,
    F4E2M1 23 "float4_e2m1fn" 4 Float(Format::E2M1),
    F8E8M0 24 "float8_e8m0fnu" 8 Float(Format::E8M0),
    U2 25 "uint2" 2 Unsigned,
    I2 26 "int2" 2 Signed,
    F6E2M3 27 "float6_e2m3fn" 6 Float(Format::E2M3),
    F6E3M2 28 "float6_e3m2fn" 6 Float(Format::E3M2),
}

impl DType {
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }

    #[inline]
    pub fn format(self) -> Option<Format> {
        if let Class::Float(format) = self.class() { Some(format) } else { None }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.format().is_some()
    }

    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// The values of an integer type, or 0 and 1 for `bool`.
    #[inline]
    pub fn limits(self) -> Option<Interval> {
        match self.class() {
            Class::Bool => Some(Interval::new(0, 1)),
            Class::Signed => Some(Interval::new(-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            Class::Unsigned => Some(Interval::new(0, (1 << self.bits()) - 1)),
            Class::Float(_) | Class::Opaque => None,
        }
    }

    /// The type in which an operator on this type carries its sums and other intermediate results.
    #[inline]
    pub fn widened(self) -> Self {
        if self.is_float() && self.bits() < 32 { Self::F32 } else { self }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
