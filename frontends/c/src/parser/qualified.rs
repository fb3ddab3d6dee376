//! A type with what a declaration says beside it.

use tensorproof_c_ir::Type;

pub const DEEPEST_TYPE: usize = 64;

#[derive(Clone)]
pub struct Qualified {
    pub ty: Type,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
    pub points_to_const: bool,
    /// What a `typedef` asked for, or else 1.
    pub alignment: u64,
    /// Those of the declaration.
    pub attributes: Attributes,
}

impl Qualified {
    /// The type of a pointer to it.
    pub fn pointer(&self) -> Type {
        if self.is_volatile { Type::Volatile(self.ty.clone().into()) } else { self.ty.clone() }.pointer_to()
    }
}

impl From<Type> for Qualified {
    fn from(ty: Type) -> Self {
        Self {
            ty,
            is_const: false,
            is_restrict: false,
            is_volatile: false,
            points_to_const: false,
            alignment: 1,
            attributes: Attributes::default(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// The least alignment.
    pub alignment: Option<u64>,
    /// The greatest alignment that a member gets from its type.
    pub packing: Option<u64>,
    /// The words for a type that an attribute has made into something else.
    pub opaque: Option<&'static str>,
    pub has_cleanup: bool,
}

impl Attributes {
    pub fn and(self, other: Self) -> Self {
        Self {
            alignment: self.alignment.max(other.alignment),
            packing: self.packing.into_iter().chain(other.packing).min(),
            opaque: self.opaque.or(other.opaque),
            has_cleanup: self.has_cleanup || other.has_cleanup,
        }
    }
}
