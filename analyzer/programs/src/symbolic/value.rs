//! Symbolic values.

use crate::logic::{Op, Term};

/// Block 0 is null. Globals and what the caller passes are positive; what the function makes is negative.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pointer {
    pub block: Term,
    pub offset: Term,
}

/// A scalar. The value of a pointer is its offset in bytes; the block of a number is 0.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cell {
    pub value: Term,
    pub block: Term,
    pub written: Term,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Cell),
    Struct(Vec<Cell>),
}

impl Pointer {
    pub fn plus(self, bytes: impl Into<Term>) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    /// The same pointer wherever it is not null.
    pub fn dereferenced(self) -> Self {
        match self.block.operands_of(Op::Ite).as_deref() {
            Some(&[_, block, null] | &[_, null, block]) if null.as_int() == Some(0) => {
                Self { block, ..self }.dereferenced()
            }
            _ => self,
        }
    }
}

impl Cell {
    pub fn pointer(self) -> Pointer {
        Pointer { block: self.block, offset: self.value }
    }

    pub fn map(self, mut change: impl FnMut(Term) -> Term) -> Self {
        Self { value: change(self.value), block: change(self.block), written: change(self.written) }
    }

    pub fn select(test: Term, a: Self, b: Self) -> Self {
        Self {
            value: test.ite(a.value, b.value),
            block: test.ite(a.block, b.block),
            written: test.ite(a.written, b.written),
        }
    }

    pub fn equals(self, other: Self) -> Term {
        self.value.equals(other.value) & self.block.equals(other.block)
    }
}

impl From<Term> for Cell {
    fn from(value: Term) -> Self {
        Self { value, block: Term::int(0), written: Term::bool(true) }
    }
}

impl From<Pointer> for Cell {
    fn from(pointer: Pointer) -> Self {
        Self { block: pointer.block, ..pointer.offset.into() }
    }
}

impl<T: Into<Cell>> From<T> for Value {
    fn from(cell: T) -> Self {
        Self::Scalar(cell.into())
    }
}

impl Value {
    pub const VOID: Self = Self::Struct(Vec::new());

    pub fn cells(&self) -> &[Cell] {
        match self {
            Self::Scalar(cell) => std::slice::from_ref(cell),
            Self::Struct(cells) => cells,
        }
    }

    pub fn cell(&self) -> Cell {
        self.cells().first().copied().unwrap_or_else(|| Term::int(0).into())
    }

    pub fn select(test: Term, a: &Self, b: &Self) -> Self {
        match (a, b) {
            (Self::Scalar(a), Self::Scalar(b)) => Cell::select(test, *a, *b).into(),
            _ => Self::Struct(a.cells().iter().zip(b.cells()).map(|(a, b)| Cell::select(test, *a, *b)).collect()),
        }
    }
}
