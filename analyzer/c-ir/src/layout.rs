//! The sizes of types and the places of their parts, on a little-endian target.

use std::ops::Range;

use crate::{Extent, FloatType, IntType, Scalar, Type, Unit, VariableId};

/// What differs between targets. Each scalar is aligned to its size on all of them.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Abi {
    pub long_bits: u8,
    pub pointer_bits: u8,
    pub is_char_signed: bool,
}

impl Abi {
    /// Linux and macOS on x86-64.
    pub const LP64: Self = Self { long_bits: 64, pointer_bits: 64, is_char_signed: true };
    /// Arm and RISC-V microcontrollers.
    pub const ILP32: Self = Self { long_bits: 32, pointer_bits: 32, is_char_signed: false };
    /// Windows.
    pub const LLP64: Self = Self { long_bits: 32, pointer_bits: 64, is_char_signed: true };
    pub const NAMED: [(&str, Self); 3] = [("lp64", Self::LP64), ("ilp32", Self::ILP32), ("llp64", Self::LLP64)];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, abi)| abi)
    }

    pub fn char(self) -> IntType {
        IntType::new(8, self.is_char_signed)
    }

    pub fn size_t(self) -> IntType {
        IntType::new(self.pointer_bits, false)
    }

    /// No object has more bytes than it holds.
    pub fn ptrdiff_t(self) -> IntType {
        IntType::new(self.pointer_bits, true)
    }

    /// How many bytes before and after an object an address can go without wrapping around. With 64 bits, the first page and
    /// the upper half hold no object. A microcontroller's may follow its table of vectors.
    pub fn room_around_objects(self) -> (i128, i128) {
        if self.pointer_bits == 64 { (4096, self.ptrdiff_t().greatest()) } else { (64, 4096) }
    }

    /// What `malloc` gives is aligned to this.
    pub fn heap_alignment(self) -> u64 {
        u64::from(self.pointer_bits) / 4
    }

    /// For a bit-field, how many bytes it touches.
    pub fn size(self, scalar: Scalar) -> u64 {
        match scalar {
            Scalar::Int(int) => u64::from(int.bits + int.shift.unwrap_or(0)).div_ceil(8),
            Scalar::Float(FloatType::Half) => 2,
            Scalar::Float(FloatType::Single) => 4,
            Scalar::Float(FloatType::Double) => 8,
            Scalar::Pointer => u64::from(self.pointer_bits) / 8,
        }
    }

    /// The bits that a cell takes, counted from its first byte.
    pub fn bits(self, scalar: Scalar) -> Range<u64> {
        match scalar {
            Scalar::Int(IntType { bits, shift: Some(shift), .. }) => shift.into()..u64::from(shift + bits),
            _ => 0..8 * self.size(scalar),
        }
    }
}

impl Default for Abi {
    fn default() -> Self {
        Self::LP64
    }
}

impl Unit {
    /// The size in bytes, as a constant and the variables that multiply it. `None` for an incomplete type.
    pub fn size_factors(&self, ty: &Type) -> Option<(u64, Vec<VariableId>)> {
        match ty.unqualified() {
            Type::Array(element, extent) => {
                let (mut size, mut factors) = self.size_factors(element)?;
                match extent {
                    Extent::Fixed(count) => size = size.checked_mul(*count).filter(|size| *size < 1 << 62)?,
                    Extent::Variable(count) => factors.push(*count),
                    Extent::Unknown => return None,
                }
                Some((size, factors))
            }
            Type::Struct(id) => self[*id].is_complete.then(|| (self[*id].size, Vec::new())),
            Type::Opaque(_, size) => Some(((*size)?, Vec::new())),
            _ => Some((self.abi.size(ty.scalar()?), Vec::new())),
        }
    }

    pub fn fixed_size(&self, ty: &Type) -> Option<u64> {
        self.size_factors(ty).filter(|(_, factors)| factors.is_empty()).map(|(size, _)| size)
    }

    pub fn alignment(&self, ty: &Type) -> u64 {
        match ty.element() {
            Type::Struct(id) => self[*id].alignment.max(1),
            element if element.scalar().is_some_and(Scalar::is_bit_field) => 1,
            element => self.fixed_size(element).filter(|size| size.is_power_of_two()).unwrap_or(1),
        }
    }

    /// The offset and type of each cell of a value, in order. `None` when there are too many to list.
    /// A union has those of all its members, the widest first.
    pub fn cells(&self, ty: &Type) -> Option<Vec<(u64, Type)>> {
        const LARGEST: u64 = 4096;
        if matches!(ty, Type::Array(_, Extent::Unknown)) {
            return Some(Vec::new());
        }
        self.fixed_size(ty).filter(|size| *size <= LARGEST)?;
        let parts: Vec<(u64, &Type)> = match ty.unqualified() {
            Type::Struct(id) => self[*id].fields.iter().map(|field| (field.offset, &field.ty)).collect(),
            Type::Array(element, Extent::Fixed(count)) => {
                let size = self.fixed_size(element).filter(|size| *size > 0)?;
                (0..*count).map(|index| (index * size, &**element)).collect()
            }
            cell => return Some(vec![(0, cell.clone())]),
        };
        let mut cells = Vec::new();
        for (start, part) in parts {
            cells.extend(self.cells(part)?.into_iter().map(|(offset, cell)| (start + offset, cell)));
        }
        if matches!(ty.unqualified(), Type::Struct(id) if self[*id].is_union) {
            cells.sort_by_key(|(_, cell)| std::cmp::Reverse(self.fixed_size(cell)));
        }
        Some(cells)
    }

    /// The bytes of a struct that are members like `part`, or arrays of such. It may leave some out, and does leave
    /// out those of unions.
    pub fn members_like(&self, whole: &Type, part: &Type) -> Vec<Range<u64>> {
        const MOST_REPEATED: u64 = 16;
        let element = whole.element();
        let (Some(size), Some(stride @ 1..)) = (self.fixed_size(whole), self.fixed_size(element)) else {
            return Vec::new();
        };
        if element.is_like(part) {
            return Vec::from_iter(Some(0..size));
        }
        let Type::Struct(id) = element else { return Vec::new() };
        let fields = self[*id].fields.iter().filter(|_| !self[*id].is_union);
        let inner: Vec<_> = fields.map(|field| (field.offset, self.members_like(&field.ty, part))).collect();
        let mut found: Vec<Range<u64>> = Vec::new();
        for start in (0..(size / stride).min(MOST_REPEATED)).map(|index| index * stride) {
            for (offset, part) in inner.iter().flat_map(|(offset, runs)| runs.iter().map(move |part| (offset, part))) {
                let run = start + offset + part.start..start + offset + part.end;
                match found.last_mut() {
                    Some(last) if last.end == run.start => last.end = run.end,
                    _ => found.push(run),
                }
            }
        }
        found
    }

    /// Whether a value of the type has bits that belong to no member whose values are supported.
    pub fn has_padding(&self, ty: &Type) -> bool {
        let Type::Struct(id) = ty.element() else { return false };
        let record = &self[*id];
        let bits = record.fields.iter().map(|field| match field.ty.scalar() {
            Some(scalar) => self.abi.bits(scalar).count() as u64,
            None if matches!(field.ty.element(), Type::Opaque(..)) => 0,
            None => 8 * self.fixed_size(&field.ty).unwrap_or(0),
        });
        let used = if record.is_union { bits.max().unwrap_or(0) } else { bits.sum() };
        used < 8 * record.size || record.fields.iter().any(|field| self.has_padding(&field.ty))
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
        let step = match ty.unqualified() {
            Type::Struct(id) => self[*id].fields.iter().rfind(|field| field.offset <= offset).map(|field| {
                let dot = if field.name.is_empty() { "" } else { "." };
                format!("{dot}{}{}", field.name, self.path(&field.ty, offset - field.offset))
            }),
            Type::Array(element, _) => self
                .fixed_size(element)
                .filter(|size| *size > 0)
                .map(|size| format!("[{}]{}", offset / size, self.path(element, offset % size))),
            _ => None,
        };
        step.unwrap_or_default()
    }
}
