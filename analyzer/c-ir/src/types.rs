//! Types and their layout, as on 64-bit Linux.

use std::sync::Arc;

use crate::{StructId, Unit, VariableId};

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Type {
    Void,
    Int(IntType),
    Float(FloatType),
    Pointer(Arc<Type>),
    Array(Arc<Type>, Extent),
    Struct(StructId),
    /// ACSL's unbounded integers.
    Integer,
    Real,
    /// A type whose values are not supported, with the words for it.
    Opaque(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Extent {
    Fixed(u64),
    /// The value of a variable that nothing assigns to.
    Variable(VariableId),
    Unknown,
}

/// `_Bool` is the unsigned type of one bit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct IntType {
    pub bits: u8,
    pub signed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum FloatType {
    Single,
    Double,
}

/// What one cell of memory holds. Cells of different kinds are taken not to overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Scalar {
    Int(IntType),
    Float(FloatType),
    Pointer,
}

#[derive(Default, Debug)]
pub struct Struct {
    pub name: String,
    /// Empty until the struct is complete.
    pub fields: Vec<Field>,
    pub size: u64,
    pub alignment: u64,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    pub offset: u64,
}

impl IntType {
    pub const BOOL: Self = Self { bits: 1, signed: false };
    pub const CHAR: Self = Self { bits: 8, signed: true };
    pub const INT: Self = Self { bits: 32, signed: true };
    pub const LONG: Self = Self { bits: 64, signed: true };
    pub const SIZE: Self = Self { bits: 64, signed: false };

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
        if self == Self::BOOL {
            return i128::from(value != 0);
        }
        value.wrapping_sub(self.least()).rem_euclid(1 << self.bits) + self.least()
    }

    pub fn name(self) -> String {
        match self {
            Self::BOOL => "_Bool".into(),
            _ => format!("{}int{}_t", if self.signed { "" } else { "u" }, self.bits),
        }
    }
}

impl FloatType {
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::Single => f64::from(value as f32),
            Self::Double => value,
        }
    }

    pub fn round_integer(self, value: i128) -> f64 {
        match self {
            Self::Single => f64::from(value as f32),
            Self::Double => value as f64,
        }
    }

    pub fn largest(self) -> f64 {
        match self {
            Self::Single => f32::MAX.into(),
            Self::Double => f64::MAX,
        }
    }
}

impl Scalar {
    pub fn is_byte(self) -> bool {
        matches!(self, Self::Int(IntType { bits: 8, .. }))
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Int(int) => u64::from(int.bits).div_ceil(8),
            Self::Float(FloatType::Single) => 4,
            Self::Float(FloatType::Double) | Self::Pointer => 8,
        }
    }
}

impl Type {
    pub const INT: Self = Self::Int(IntType::INT);
    pub const SIZE: Self = Self::Int(IntType::SIZE);

    pub fn pointer_to(self) -> Self {
        Self::Pointer(Arc::new(self))
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let Self::Pointer(pointee) = self { Some(pointee) } else { None }
    }

    /// The type under all array dimensions.
    pub fn element(&self) -> &Type {
        if let Self::Array(element, _) = self { element.element() } else { self }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Int(int) => Some(Scalar::Int(*int)),
            Self::Float(float) => Some(Scalar::Float(*float)),
            Self::Pointer(_) => Some(Scalar::Pointer),
            _ => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Integer)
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
}

impl Unit {
    /// The size in bytes, as a constant and the variables that multiply it. `None` for an incomplete type.
    pub fn size_factors(&self, ty: &Type) -> Option<(u64, Vec<VariableId>)> {
        match ty {
            Type::Array(element, extent) => {
                let (mut size, mut factors) = self.size_factors(element)?;
                match extent {
                    Extent::Fixed(count) => size = size.checked_mul(*count).filter(|size| *size < 1 << 62)?,
                    Extent::Variable(count) => factors.push(*count),
                    Extent::Unknown => return None,
                }
                Some((size, factors))
            }
            Type::Struct(id) => (!self[*id].fields.is_empty()).then(|| (self[*id].size, Vec::new())),
            _ => Some((ty.scalar()?.size(), Vec::new())),
        }
    }

    pub fn fixed_size(&self, ty: &Type) -> Option<u64> {
        self.size_factors(ty).filter(|(_, factors)| factors.is_empty()).map(|(size, _)| size)
    }

    pub fn alignment(&self, ty: &Type) -> u64 {
        match ty.element() {
            Type::Struct(id) => self[*id].alignment.max(1),
            element => element.scalar().map_or(1, Scalar::size),
        }
    }

    /// The offset and type of each cell of a value, in order. `None` when there are too many to list.
    pub fn cells(&self, ty: &Type) -> Option<Vec<(u64, Type)>> {
        const LARGEST: u64 = 4096;
        self.fixed_size(ty).filter(|size| *size <= LARGEST)?;
        let parts: Vec<(u64, &Type)> = match ty {
            Type::Struct(id) => self[*id].fields.iter().map(|field| (field.offset, &field.ty)).collect(),
            Type::Array(element, Extent::Fixed(count)) => {
                let size = self.fixed_size(element).filter(|size| *size > 0)?;
                (0..*count).map(|index| (index * size, &**element)).collect()
            }
            _ => return Some(vec![(0, ty.clone())]),
        };
        let mut cells = Vec::new();
        for (start, part) in parts {
            cells.extend(self.cells(part)?.into_iter().map(|(offset, cell)| (start + offset, cell)));
        }
        Some(cells)
    }

    /// The kinds of cell that a value of the type holds.
    pub fn scalars(&self, ty: &Type) -> Vec<Scalar> {
        let mut scalars = match ty.element() {
            Type::Struct(id) => self[*id].fields.iter().flat_map(|field| self.scalars(&field.ty)).collect(),
            element => Vec::from_iter(element.scalar()),
        };
        scalars.sort();
        scalars.dedup();
        scalars
    }

    pub fn has_array(&self, ty: &Type) -> bool {
        match ty {
            Type::Struct(id) => self[*id].fields.iter().any(|field| self.has_array(&field.ty)),
            _ => matches!(ty, Type::Array(..)),
        }
    }

    /// The fields and indices that lead to the cell at an offset, such as `.dims[2]`.
    pub fn path(&self, ty: &Type, offset: u64) -> String {
        let step = match ty {
            Type::Struct(id) => self[*id]
                .fields
                .iter()
                .rfind(|field| field.offset <= offset)
                .map(|field| format!(".{}{}", field.name, self.path(&field.ty, offset - field.offset))),
            Type::Array(element, _) => self
                .fixed_size(element)
                .filter(|size| *size > 0)
                .map(|size| format!("[{}]{}", offset / size, self.path(element, offset % size))),
            _ => None,
        };
        step.unwrap_or_default()
    }

    pub fn type_name(&self, ty: &Type) -> String {
        match ty {
            Type::Void => "void".into(),
            Type::Int(int) => int.name(),
            Type::Float(FloatType::Single) => "float".into(),
            Type::Float(FloatType::Double) => "double".into(),
            Type::Pointer(pointee) => format!("{} *", self.type_name(pointee)),
            Type::Array(element, _) => format!("{}[]", self.type_name(element)),
            Type::Struct(id) => format!("struct {}", self[*id].name),
            Type::Integer => "integer".into(),
            Type::Real => "real".into(),
            Type::Opaque(words) => (*words).into(),
        }
    }
}
