//! Writes to ranges of bytes, and cells that are read as another kind than they were written as.
//!
//! A value is kept exactly only where C defines it: through bytes, between integers that differ in sign, and
//! between the integers of a union that no pointer reaches. Any other
//! view gives an arbitrary value, which also covers what a compiler makes of breaking the rules on aliasing.

use tensorproof_c_ir::{IntType, Scalar, Type};

use super::Executor;
use super::aliasing::{divisor, type_of};
use super::layers::{Bytes, Kind, Layer, Range, Source, Store, Version, Write};
use super::value::{Cell, Pointer};
use crate::logic::{Domain, Term};

impl Executor<'_> {
    /// `pointee` is what the start is declared to point to.
    pub fn write_bytes(&mut self, range: Range, pointee: &Type, source: Source) {
        let range = Range { start: range.start.dereferenced(), ..range };
        if !pointee.is_raw() {
            self.lay_out(range.start, pointee);
        }
        let (element, grain) =
            (self.element_of(range, pointee), self.grain(range.start, pointee).min(divisor(range.bytes)));
        let (native, kinds) = (self.is_native(range, &element), self.context.unit.scalars(&element));
        let (before, contents) = (self.state.memory, self.memory.new_contents());
        self.push_layer(Layer::Bytes(Bytes { range, source, element, grain, contents }));
        for kind in kinds.iter().chain(kinds.is_empty().then_some(&Scalar::BYTE)).copied().map(Kind::Cells) {
            let step = if let Kind::Cells(scalar) = kind
                && scalar.is_bit_field()
            {
                1
            } else {
                self.size(kind)
            };
            let (index, count) = (Term::fresh("cell", Domain::INTEGER), range.bytes.quotient(step));
            let write =
                Write { kind: Some(kind), at: range.start.plus(index * step), indices: vec![(index, count)], native };
            if let Source::Copy(..) | Source::Shuffled { .. } = source {
                self.log_copy(&write, before);
            }
            self.log(write);
        }
    }

    pub fn copy_bytes(&mut self, to: Range, from: Pointer, [target, origin]: [&Type; 2]) {
        let grain = self.grain(to.start, target).min(self.grain(from, origin));
        self.write_bytes(to, target, Source::Copy(from.dereferenced(), self.state.memory, grain));
    }

    /// Keeps what holds of every element of this size, but not where it lies.
    pub fn shuffle(&mut self, range: Range, size: Term, pointee: &Type) {
        let (origin, grain) =
            (self.choice("origin", Domain::INTEGER), self.grain(range.start, pointee).min(divisor(size)));
        self.write_bytes(range, pointee, Source::Shuffled { size, origin, grain });
    }

    /// When the write decides the cell, and what it then holds. The versions are those with and without it.
    pub fn read_bytes(
        &mut self,
        bytes: &Bytes,
        [version, below]: [Version; 2],
        scalar: Scalar,
        at: Pointer,
    ) -> Option<(Term, Cell)> {
        let (range, kind) = (bytes.range, Kind::Cells(scalar));
        let size = self.size(kind);
        let is_native =
            |block| self.is_native(Range { start: Pointer { block, ..range.start }, ..range }, &bytes.element);
        let reaches = self.may_reach(range.start.block, &bytes.element, &is_native, scalar, at);
        if reaches.is(false) {
            return None;
        }
        let inside = at.offset.within(range.start.offset, range.end() - size);
        let is_flush = size == 1 || (size <= bytes.grain && !scalar.is_bit_field());
        let test = reaches & if is_flush { inside } else { range.touches(at.offset, size) };
        if test.is(false) {
            return None;
        }
        let fresh = self.fresh_cell(bytes.contents, kind, at);
        let whole = match bytes.source {
            Source::Repeated(byte) => repeated(byte, scalar, fresh),
            Source::Copy(from, then, grain) => match from.plus(at.offset - range.start.offset) {
                from if size <= grain || scalar.is_bit_field() => self.read(then, kind, from),
                from => self.assemble(then, scalar, from, fresh),
            },
            Source::Shuffled { size: stride, origin, grain } if size <= grain && !scalar.is_bit_field() => {
                let position = (at.offset - range.start.offset).quotient(stride);
                let origin = origin.of(&[position]);
                let origin = origin.indexes(range.bytes.quotient(stride)).ite(origin, position);
                self.read(below, kind, at.plus((origin - position) * stride))
            }
            Source::Shuffled { .. } => fresh,
            Source::Arbitrary(written) => {
                Cell { written: self.is_written_after(written, below, kind, at, fresh), ..fresh }
            }
        };
        let is_whole = is_flush || inside.is(true);
        Some((
            test,
            if is_whole { whole } else { Cell::select(inside, whole, self.assemble(version, scalar, at, fresh)) },
        ))
    }

    /// The same for a store of another kind of cell.
    pub fn read_across(
        &mut self,
        store: &Store,
        [version, below]: [Version; 2],
        scalar: Scalar,
        at: Pointer,
    ) -> Option<(Term, Cell)> {
        let (Kind::Cells(stored_as), kind, abi) = (store.kind, Kind::Cells(scalar), self.context.unit.abi) else {
            return None;
        };
        let (stored, range) = (type_of(stored_as), Range { start: store.at, bytes: self.size(store.kind).into() });
        let is_native = |block| self.is_native(Range { start: Pointer { block, ..store.at }, ..range }, &stored);
        let reaches = self.may_reach(store.at.block, &stored, &is_native, scalar, at);
        if reaches.is(false) {
            return None;
        }
        // In bits, from the start of the store.
        let [ours, theirs] = [stored_as, scalar]
            .map(|scalar| abi.bits(scalar))
            .map(|bits| (i128::from(bits.start), i128::from(bits.end)));
        let shift = (at.offset - store.at.offset) * 8;
        let test = reaches & shift.within(ours.0 - theirs.1 + 1, ours.1 - theirs.0 - 1);
        if test.is(false) {
            return None;
        }
        let (fresh, is_whole) =
            (self.fresh_cell(store.contents, kind, at), !stored_as.is_bit_field() && !scalar.is_bit_field());
        let is_inside = shift.within(ours.0 - theirs.0, ours.1 - theirs.1).is(true) || (is_whole && theirs.1 <= ours.1);
        let is_named = self.memory.block(at.block).is_some_and(|block| block.is_private);
        let cell = match (stored_as, scalar, store.cell.value.as_int().zip(shift.as_int())) {
            (_, Scalar::Int(IntType { is_bool: true, shift: None, .. }), _) => fresh,
            (_, Scalar::Int(int), _) if stored_as.is_twin_of(scalar) && is_whole => {
                Cell { value: with_sign(store.cell.value, int), ..store.cell }
            }
            (Scalar::Int(_), Scalar::Int(int), Some((value, shift))) if is_inside && is_whole && scalar.is_byte() => {
                Cell { value: int.wrap(value >> shift).into(), ..store.cell }
            }
            (Scalar::Int(from), Scalar::Int(int), _)
                if is_named
                    && is_inside
                    && from.fills_its_bytes()
                    && int.fills_its_bytes()
                    && let Some(shift @ 0..64) = shift.as_int() =>
            {
                let (high, modulus) = (store.cell.value.quotient_down(1 << shift), 1 << int.bits);
                Cell { value: high - (high - int.least()).quotient_down(modulus) * modulus, ..store.cell }
            }
            _ if is_inside => Cell { written: store.cell.written, ..fresh },
            _ if is_whole && store.at.block == at.block => {
                let joined = self.assemble(version, scalar, at, fresh);
                if stored_as.is_byte() || is_named { joined } else { Cell { written: joined.written, ..fresh } }
            }
            _ => Cell { written: store.cell.written & self.read(below, kind, at).written, ..fresh },
        };
        Some((test, cell))
    }

    /// The cell that the bytes at a place make, least significant first.
    fn assemble(&mut self, version: Version, scalar: Scalar, at: Pointer, fresh: Cell) -> Cell {
        let size = self.size(Kind::Cells(scalar));
        let bytes: Vec<Cell> =
            (0..size).map(|index| self.read(version, Kind::Cells(Scalar::BYTE), at.plus(index))).collect();
        let written = Term::all(bytes.iter().map(|byte| byte.written));
        let number = bytes.iter().rfold(Term::int(0), |high, byte| high * 256 + byte.value);
        match scalar {
            _ if number.as_int() == Some(0) => Cell { written, ..number.into() },
            // Bytes of which nothing is known are better summed up by one symbol.
            Scalar::Int(int) if int.fills_its_bytes() && bytes.iter().any(|byte| byte.value.as_int().is_some()) => {
                Cell { written, ..with_sign(number, int).into() }
            }
            _ => Cell { written, ..fresh },
        }
    }

    /// That the cells of another kind which have the bytes of this one are written.
    pub fn is_written_as(&mut self, version: Version, stored_as: Kind, kind: Kind, at: Pointer) -> Term {
        let (step, size) = (self.size(stored_as), self.size(kind));
        let starts: Vec<Pointer> = match (stored_as, kind) {
            (Kind::Cells(a), Kind::Cells(b)) if a.is_bit_field() || b.is_bit_field() => return Term::bool(false),
            _ if step <= size => (0..size / step).map(|index| at.plus(index * step)).collect(),
            _ if at.block.as_int().is_some() => vec![Pointer { offset: at.offset.quotient(step) * step, ..at }],
            _ => return Term::bool(false),
        };
        Term::all(starts.into_iter().map(|start| self.read(version, stored_as, start).written))
    }
}

/// A `_Bool` counts as written only with one of its two values.
fn repeated(byte: Term, scalar: Scalar, fresh: Cell) -> Cell {
    match (scalar, byte.as_int().map(|byte| byte & 0xff)) {
        (_, Some(0)) => Term::int(0).into(),
        (Scalar::Int(IntType::BOOL), Some(1)) => Term::int(1).into(),
        (Scalar::Int(IntType::BOOL), _) => fresh,
        (Scalar::Int(int), Some(byte)) if int.fills_its_bytes() => {
            Term::int(int.wrap(byte * 0x0101_0101_0101_0101)).into()
        }
        _ => Cell { written: Term::bool(true), ..fresh },
    }
}

/// The integer of this type that has the same bits as one of the same width.
pub fn with_sign(value: Term, int: IntType) -> Term {
    let modulus = 1 << int.bits;
    match int.signed {
        true => value.at_most(int.greatest()).ite(value, value - modulus),
        false => value.at_least(0).ite(value, value + modulus),
    }
}
