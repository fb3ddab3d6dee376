//! The writes that memory is made of, as plain data.

use tensorproof_c_ir::{Abi, Scalar, Type};

use super::value::{Cell, Pointer};
use crate::logic::{Symbol, Term};

/// A position among the layers, counted from 1. The default is the memory on entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default, Debug)]
pub struct Version(pub usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub enum Kind {
    Cells(Scalar),
    /// A block is alive while its cell at offset 0 holds 0.
    Life,
}

/// The bytes from `start` on.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Range {
    pub start: Pointer,
    pub bytes: Term,
}

#[derive(Clone)]
pub enum Layer {
    Store(Store),
    Bytes(Bytes),
    Forget(Forgotten),
    /// The version below where the condition holds, and else the other.
    Unless(Term, Version),
    /// No block below this number is alive yet.
    Unborn(i128),
    /// Shows a probe which numbers are read from memory as it is at the loop's head.
    Mark(usize),
    /// What a probe expects an inner loop to leave.
    Expect(Write, Cell),
}

#[derive(Clone)]
pub struct Forgotten {
    pub scope: Scope,
    /// Which fresh contents take the place of the old.
    pub contents: usize,
    pub written: Written,
    /// Blocks that are made later are not affected.
    pub since: Moment,
}

/// Which of the forgotten cells are known to be written.
#[derive(Clone, Copy)]
pub enum Written {
    All,
    IfBefore,
    /// Also all, as far as functions without a body can tell.
    Presumed,
    Perhaps,
}

#[derive(Clone)]
pub enum Scope {
    /// With whether the writes are all native.
    Block(Kind, Term, bool),
    /// The blocks that earlier iterations of a loop made.
    Made,
    Everything,
    /// All but which blocks are alive.
    Cells,
    /// Every cell that a callee can reach.
    Shared,
}

/// A record of writes at `at`, for all values of some indices below their counts.
#[derive(Clone)]
pub struct Write {
    /// `None` for a write to anything.
    pub kind: Option<Kind>,
    pub at: Pointer,
    pub indices: Vec<(Term, Term)>,
    /// When it keeps to the layout of its block.
    pub native: Term,
}

/// A record of a read.
pub struct Load {
    pub version: Version,
    pub start: Pointer,
    pub ty: Type,
}

impl Range {
    /// That it has any of the bytes of a cell at this offset of its block.
    pub fn touches(&self, offset: Term, size: i128) -> Term {
        offset.within(self.start.offset + (1 - size), self.end() - 1) & !self.is_empty()
    }
    pub fn end(&self) -> Term {
        self.start.offset + self.bytes
    }

    pub fn is_empty(&self) -> Term {
        self.bytes.at_most(0)
    }

    pub fn covers(&self, inner: &Range) -> Term {
        let same = self.start.dereferenced().block.equals(inner.start.dereferenced().block);
        same & inner.start.offset.at_least(self.start.offset) & inner.end().at_most(self.end())
    }

    pub fn lies_in(&self, allowed: &[Range]) -> Term {
        let is_named = |range: &&Range| range.start.block == self.start.block;
        let has_name = allowed.iter().any(|range| is_named(&range));
        self.is_empty()
            | Term::any(allowed.iter().filter(|range| !has_name || is_named(range)).map(|range| range.covers(self)))
    }

    pub fn separated(&self, other: &Range) -> Term {
        let apart = self.end().at_most(other.start.offset) | other.end().at_most(self.start.offset);
        !self.start.block.equals(other.start.block) | apart | self.is_empty() | other.is_empty()
    }

    /// The span that it moves over as the indices go up to their counts, if each moves it one way.
    pub fn swept(self, indices: &[(Term, Term)]) -> Option<Range> {
        let (mut low, mut high) = (self.start.offset, self.end());
        for (index, count) in indices.iter().rev() {
            for (end, is_high) in [(&mut low, false), (&mut high, true)] {
                *end = end.extreme(*index, *count, is_high)?;
            }
        }
        Some(Range { start: Pointer { offset: low, ..self.start }, bytes: high - low })
    }
}

impl Kind {
    pub fn scalar(self) -> Option<Scalar> {
        if let Self::Cells(scalar) = self { Some(scalar) } else { None }
    }
    pub fn size(self, abi: Abi) -> i128 {
        if let Self::Cells(scalar) = self { abi.size(scalar).into() } else { 1 }
    }
}

#[derive(Clone)]
pub struct Bytes {
    pub range: Range,
    pub source: Source,
    /// What the range is made of.
    pub element: Type,
    /// No cell of up to this size lies in it only in part.
    pub grain: i128,
    /// For the values that are not known.
    pub contents: usize,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// Each byte is this one.
    Repeated(Term),
    /// With the size up to which cells there line up with those of the target.
    Copy(Pointer, Version, i128),
    /// Each element of this size is the one that was at the position which the function gives. With the size up to which
    /// no cell lies in two elements.
    Shuffled {
        size: Term,
        origin: Symbol,
        grain: i128,
    },
    Arbitrary(Written),
}

#[derive(Clone, Copy)]
pub struct Store {
    pub kind: Kind,
    pub at: Pointer,
    pub cell: Cell,
    /// For the cells of other kinds that it overlaps.
    pub contents: usize,
}

/// What had been made when the look began.
#[derive(Clone, Copy)]
pub struct Moment {
    pub births: usize,
    pub contents: usize,
    pub blocks: usize,
}

impl Moment {
    pub fn lowest_block(&self) -> i128 {
        -(self.blocks as i128)
    }

    pub fn made_block(&self, block: Term) -> bool {
        block.as_int().is_some_and(|block| block < self.lowest_block())
    }
}
