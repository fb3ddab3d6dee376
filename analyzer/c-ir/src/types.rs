//! Types, apart from their layout.

use std::sync::Arc;

use tensorproof_domains::float::Format;

use crate::{StructId, Unit, VariableId};

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Type {
    Void,
    Int(IntType),
    Float(FloatType),
    Pointer(Arc<Type>),
    Array(Arc<Type>, Extent),
    /// A struct or a union.
    Struct(StructId),
    /// Only what a pointer points to.
    Function(Arc<Prototype>),
    /// Only what a pointer points to. No expression or variable has this type.
    Volatile(Arc<Type>),
    /// ACSL's unbounded integers.
    Integer,
    Real,
    /// A type whose values are not supported: the words for it, and its size, which is also its alignment.
    Opaque(&'static str, Option<u64>),
}

#[derive(PartialEq, Eq, Debug)]
pub struct Prototype {
    pub result: Type,
    pub parameters: Vec<Type>,
    /// As [`crate::Function::is_variadic`].
    pub is_variadic: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extent {
    Fixed(u64),
    /// The value of a variable that nothing assigns to.
    Variable(VariableId),
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct IntType {
    pub bits: u8,
    pub signed: bool,
    /// A `_Bool` has one bit, and a conversion to it tests for zero.
    pub is_bool: bool,
    /// For a bit-field, the bit of its first byte at which it starts.
    pub shift: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum FloatType {
    Half,
    Single,
    Double,
}

/// The kind of a cell of memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Scalar {
    Int(IntType),
    Float(FloatType),
    Pointer,
}

#[derive(Clone, Default, PartialEq, Debug)]
pub struct Struct {
    pub name: String,
    /// How the code can name the type, if it can.
    pub spelling: Option<String>,
    pub is_union: bool,
    pub is_complete: bool,
    pub fields: Vec<Field>,
    pub size: u64,
    pub alignment: u64,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Field {
    /// Empty for a struct or union whose own members count as the outer one's.
    pub name: String,
    pub ty: Type,
    pub offset: u64,
    pub is_volatile: bool,
}

impl IntType {
    pub const BOOL: Self = Self { is_bool: true, ..Self::new(1, false) };
    pub const BYTE: Self = Self::new(8, false);
    pub const INT: Self = Self::new(32, true);
    pub const WIDEST: Self = Self::new(64, true);

    pub const fn new(bits: u8, signed: bool) -> Self {
        Self { bits, signed, is_bool: false, shift: None }
    }

    pub fn least(self) -> i128 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    pub fn greatest(self) -> i128 {
        (1 << (self.bits - u8::from(self.signed))) - 1
    }

    pub fn holds(self, value: i128) -> bool {
        (self.least()..=self.greatest()).contains(&value)
    }

    /// The value of the type that is congruent to `value`; for `_Bool`, whether it is not zero.
    pub fn wrap(self, value: i128) -> i128 {
        if self.is_bool {
            return i128::from(value != 0);
        }
        value.wrapping_sub(self.least()).rem_euclid(1 << self.bits) + self.least()
    }

    /// Whether every bit of its bytes is a bit of its value.
    pub fn fills_its_bytes(self) -> bool {
        !self.is_bool && self.shift.is_none()
    }

    pub fn name(self) -> String {
        if self.is_bool { "_Bool".into() } else { format!("{}int{}_t", if self.signed { "" } else { "u" }, self.bits) }
    }
}

impl FloatType {
    pub fn format(self) -> Format {
        match self {
            Self::Half => Format::F16,
            Self::Single => Format::F32,
            Self::Double => Format::F64,
        }
    }

    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::Half => Format::F16.round(value),
            Self::Single => f64::from(value as f32),
            Self::Double => value,
        }
    }

    pub fn round_integer(self, value: i128) -> f64 {
        // Through a double, a float would be rounded twice. What a double rounds is infinite in 16 bits.
        if self == Self::Single { f64::from(value as f32) } else { self.round(value as f64) }
    }

    pub fn largest(self) -> f64 {
        self.format().largest
    }
}

impl Scalar {
    pub const BYTE: Self = Self::Int(IntType::BYTE);

    pub fn is_byte(self) -> bool {
        matches!(self, Self::Int(IntType { bits: 8, shift: None, .. }))
    }

    pub fn is_bit_field(self) -> bool {
        matches!(self, Self::Int(IntType { shift: Some(_), .. }))
    }

    /// Whether the two are the same but perhaps for their signs, so that C lets either be read as the other.
    pub fn is_twin_of(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Int(a), Self::Int(b)) if a == IntType { signed: a.signed, ..b })
    }
}

impl Type {
    pub const INT: Self = Self::Int(IntType::INT);
    pub const BYTE: Self = Self::Int(IntType::BYTE);

    pub fn pointer_to(self) -> Self {
        Self::Pointer(Arc::new(self))
    }

    pub fn unqualified(&self) -> &Type {
        if let Self::Volatile(inner) = self { inner } else { self }
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let Self::Pointer(pointee) = self { Some(pointee.unqualified()) } else { None }
    }

    /// The type under all array dimensions.
    pub fn element(&self) -> &Type {
        if let Self::Array(element, _) = self.unqualified() { element.element() } else { self.unqualified() }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self.unqualified() {
            Self::Int(int) => Some(Scalar::Int(*int)),
            Self::Float(float) => Some(Scalar::Float(*float)),
            Self::Pointer(_) => Some(Scalar::Pointer),
            _ => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Integer)
    }

    pub fn is_bool(&self) -> bool {
        matches!(self, Self::Int(IntType { is_bool: true, .. }))
    }

    pub fn is_fractional(&self) -> bool {
        matches!(self, Self::Float(_) | Self::Real)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_fractional()
    }

    /// Whether a pointer to it says nothing of the cells behind it.
    pub fn is_raw(&self) -> bool {
        *self.element() == Self::Void || self.element().scalar().is_some_and(Scalar::is_byte)
    }

    /// Whether values of the two are passed and stored alike.
    pub fn is_like(&self, other: &Self) -> bool {
        self == other || self.scalar().is_some_and(|scalar| other.scalar() == Some(scalar))
    }
}

impl Unit {
    pub fn type_name(&self, ty: &Type) -> String {
        match ty {
            Type::Void => "void".into(),
            Type::Int(int) => int.name(),
            Type::Float(FloatType::Half) => "_Float16".into(),
            Type::Float(FloatType::Single) => "float".into(),
            Type::Float(FloatType::Double) => "double".into(),
            Type::Pointer(pointee) => format!("{} *", self.type_name(pointee)),
            Type::Array(element, _) => format!("{}[]", self.type_name(element)),
            Type::Struct(id) => format!("{} {}", if self[*id].is_union { "union" } else { "struct" }, self[*id].name),
            Type::Function(_) => "a function".into(),
            Type::Volatile(inner) => format!("volatile {}", self.type_name(inner)),
            Type::Integer => "integer".into(),
            Type::Real => "real".into(),
            Type::Opaque(words, _) => (*words).into(),
        }
    }
}
