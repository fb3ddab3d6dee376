//! Loads and stores in concrete memory.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, ExprKind, Initializer, Loc, Scalar, Storage, Type, VariableId};

use super::block::{Block, Cell, Datum, Fill, Origin, decode};
use super::inputs::Key;
use super::scalar::Pointer;
use super::{Machine, Ran, Slot, Stop};
use crate::site::{Check, Site};

/// A string among the inputs ends here, if no zero was drawn before.
const LONGEST_TEXT: i128 = 1100;

#[derive(Clone, Copy)]
pub struct Span {
    pub start: Pointer,
    pub bytes: i128,
}

/// The accesses during a call that has `restrict` parameters.
pub struct Watch {
    pub call: Loc,
    pub tags: Range<usize>,
    /// For each cell, the tag that reached it, or `None` for several, and whether it was written.
    pub accesses: FxHashMap<(usize, i128), (Option<usize>, bool)>,
}

impl Span {
    pub fn range(&self) -> Range<i128> {
        self.start.offset..self.end().max(self.start.offset)
    }
    pub fn end(&self) -> i128 {
        self.start.offset.saturating_add(self.bytes)
    }

    pub fn overlaps(&self, other: &Span) -> bool {
        self.start.block == other.start.block && self.start.offset.max(other.start.offset) < self.end().min(other.end())
    }
}

impl Machine<'_> {
    pub fn allocate(&mut self, block: Block) -> Pointer {
        self.state.blocks.push(block.into());
        Pointer { block: self.state.blocks.len() - 1, ..Pointer::default() }
    }

    pub fn block(&self, at: Pointer) -> &Block {
        &self.state.blocks[at.block]
    }

    pub fn block_mut(&mut self, at: Pointer) -> &mut Block {
        Rc::make_mut(&mut self.state.blocks[at.block])
    }

    pub fn size_of(&mut self, ty: &Type) -> Ran<i128> {
        if let Some(scalar) = ty.scalar() {
            return Ok(self.context.unit.abi.size(scalar).into());
        }
        let (bytes, factors) = self.context.unit.size_factors(ty).ok_or(Stop::Abandoned)?;
        factors
            .iter()
            .try_fold(i128::from(bytes), |size, id| size.checked_mul(self.length(*id)?).ok_or(Stop::Abandoned))
    }

    pub fn length(&self, id: VariableId) -> Ran<i128> {
        match self.state.variables.get(&id) {
            Some(Slot::Value(Some(length), _)) => length.int(),
            _ => Err(Stop::Abandoned),
        }
    }

    pub fn global(&mut self, id: VariableId, is_arbitrary: bool) -> Ran<Pointer> {
        if let Some(block) = self.globals.get(&id) {
            return Ok(Pointer { block: *block, ..Pointer::default() });
        }
        let variable = &self.context.unit[id];
        let mut block = Block::arbitrary(Origin::Global, self.inputs.new_source());
        (block.extent, block.is_writable) = (0..self.size_of(&variable.ty)?, !variable.is_const);
        let start = self.allocate(block);
        self.globals.insert(id, start.block);
        if let (Storage::Static(Some(parts)), false) = (&variable.storage, is_arbitrary && !variable.is_const) {
            self.steps += parts.len();
            let outer = std::mem::take(&mut self.logic.is_active);
            let result = self.initialize(start, parts);
            self.logic.is_active = outer;
            result?;
        }
        self.inputs.first_versions.insert(start.block, self.state.blocks[start.block].clone());
        Ok(start)
    }

    pub fn initialize(&mut self, start: Pointer, parts: &Initializer) -> Ran<()> {
        self.fill(Span { start, bytes: self.block(start).extent.end }, Fill::Byte(0));
        parts.iter().try_for_each(|(offset, part)| {
            let start = start.plus((*offset).into())?;
            if let ExprKind::Unspecified = part.kind {
                return self.size_of(&part.ty).map(|bytes| self.fill(Span { start, bytes }, Fill::Opaque));
            }
            let value = self.evaluate(part)?;
            self.put(start, &part.ty, value)
        })
    }

    pub fn fill(&mut self, span: Span, fill: Fill) {
        if span.bytes > 0 {
            self.block_mut(span.start).fill(span.range(), fill);
        }
    }

    /// The input that the cell still holds, if it does.
    pub fn key_at(&self, at: Pointer) -> Option<Key> {
        let (block, byte) = (self.block(at), at.offset..at.offset + 1);
        match (block.cell_over(&byte), block.fill_over(&byte)?) {
            (None, Fill::Arbitrary(source, shift)) => Some((source, at.offset + shift)),
            _ => None,
        }
    }

    /// `None` for a cell that is unset.
    pub fn read(&mut self, at: Pointer, ty: &Type) -> Ran<Option<Datum>> {
        let (scalar, size) = (ty.scalar().ok_or(Stop::Abandoned)?, self.size_of(ty)?);
        let (block, bytes) = (self.block(at), at.offset..at.offset + size);
        match block.cell_over(&bytes) {
            Some((start, cell)) if (start, cell.scalar) == (at.offset, scalar) => return Ok(Some(cell.datum.clone())),
            Some(_) => {}
            None => match block.fill_over(&bytes) {
                Some(Fill::Unset) if self.context.options.ideal => {
                    let source = self.inputs.new_source();
                    self.block_mut(at).fill(bytes, Fill::Arbitrary(source, 0));
                    return self.read(at, ty);
                }
                Some(Fill::Arbitrary(source, shift)) if !scalar.is_bit_field() => {
                    if let Some(datum) = self.input((source, at.offset + shift), ty)? {
                        return Ok(Some(datum));
                    }
                }
                _ => {}
            },
        }
        let mut bits = 0;
        for index in (0..size).rev() {
            let Some(byte) = self.byte(at.plus(index)?)? else { return Ok(None) };
            bits = bits << 8 | i128::from(byte);
        }
        decode(bits, scalar).map(Some).ok_or(Stop::Abandoned)
    }

    pub fn byte(&mut self, at: Pointer) -> Ran<Option<u8>> {
        let (block, byte) = (self.block(at), at.offset..at.offset + 1);
        let (start, cell) = match (block.cell_over(&byte), block.fill_over(&byte)) {
            (Some((start, cell)), _) => (start, cell.clone()),
            (None, Some(Fill::Unset)) => return Ok(None),
            (None, Some(Fill::Byte(value))) => return Ok(Some(value)),
            (None, Some(Fill::Arbitrary(source, shift))) => {
                self.input_over((source, at.offset + shift)).map(|(start, cell)| (start - shift, cell))?
            }
            (None, _) => return Err(Stop::Abandoned),
        };
        // Real numbers have no bits.
        self.has_diverged |= matches!(cell.scalar, Scalar::Float(_));
        cell.byte(at.offset - start).map(Some).ok_or(Stop::Abandoned)
    }

    fn write(&mut self, at: Pointer, ty: &Type, datum: Datum) -> Ran<()> {
        let (scalar, size) = (ty.scalar().ok_or(Stop::Abandoned)?, self.size_of(ty)?);
        if !scalar.is_bit_field() {
            self.block_mut(at).put(at.offset, Cell { scalar, size, datum });
            return Ok(());
        }
        // The other bits of a byte that was unset become zeros, which is one of the things that they may be.
        let bits = self.context.unit.abi.bits(scalar);
        let (mask, value) = ((1i128 << bits.end) - (1 << bits.start), datum.int()? << bits.start);
        for index in 0..size {
            let old = i128::from(self.byte(at.plus(index)?)?.unwrap_or(0)) << (8 * index);
            let datum = Datum::Int((((old & !mask) | (value & mask)) >> (8 * index)) & 0xff);
            self.block_mut(at).put(at.offset + index, Cell { scalar: Scalar::BYTE, size: 1, datum });
        }
        Ok(())
    }

    pub fn take(&mut self, start: Pointer, ty: &Type) -> Ran<Option<Datum>> {
        if ty.scalar().is_some() {
            return self.read(start, ty);
        }
        let bytes = self.size_of(ty)?;
        Ok(Some(Datum::Struct(self.excerpt(Span { start, bytes })?.into())))
    }

    pub fn excerpt(&mut self, span: Span) -> Ran<Block> {
        let part = self.block(span.start).excerpt(span.range());
        self.spend(part.weight() + 1).map(|()| part)
    }

    pub fn put(&mut self, start: Pointer, ty: &Type, datum: Datum) -> Ran<()> {
        let Datum::Struct(bytes) = datum else { return self.write(start, ty, datum) };
        self.block_mut(start).paste(start.offset, &bytes);
        Ok(())
    }

    /// How many bytes come before a zero. An annotation stops at the end of what is valid.
    pub fn length_of(&mut self, start: Pointer, expr: &Expr) -> Ran<i128> {
        let char = Type::Int(self.context.unit.abi.char());
        for length in 0.. {
            self.spend(1)?;
            let span = Span { start: start.plus(length)?, bytes: 1 };
            match (self.is_valid(span, false), self.logic.is_active) {
                (false, false) => {
                    return Err(self.fault(expr.loc, Check::Text, Some(self.describe_access(span, expr))));
                }
                (false, true) if self.has_started || start.block == 0 => return Ok(length),
                _ => {}
            }
            if let Some(key) = self.key_at(span.start).filter(|_| !self.has_started && length == LONGEST_TEXT) {
                self.inputs.values.insert(key, (Datum::Int(0), char.clone()));
            }
            if self.read(span.start, &char)?.ok_or_else(|| self.fault(expr.loc, Check::Unset, None))?.int()? == 0 {
                return Ok(length);
            }
        }
        Err(Stop::Abandoned)
    }

    pub fn is_aligned(&self, at: Pointer, ty: &Type) -> bool {
        at.offset % i128::from(self.context.unit.alignment(ty)) == 0
    }

    pub fn is_valid(&self, span: Span, writes: bool) -> bool {
        let block = self.block(span.start);
        let is_inside = block.extent.start <= span.start.offset && span.end() <= block.extent.end;
        span.bytes <= 0 || (is_inside && !block.is_dead && block.is_writable >= writes)
    }

    /// Checks an access by the code.
    pub fn access(&mut self, span: Span, writes: bool, expr: &Expr) -> Ran<()> {
        if !self.is_valid(span, writes) {
            let detail = self.describe_access(span, expr);
            return Err(self.fault(expr.loc, if writes { Check::Write } else { Check::Read }, Some(detail)));
        } else if expr.is_lvalue() && !self.is_aligned(span.start, &expr.ty) {
            return Err(self.fault(
                expr.loc,
                Check::Alignment,
                Some(format!("it is at byte {} of its buffer", span.start.offset)),
            ));
        } else if writes {
            self.check_frame(span, expr.loc)?;
        }
        for watch in &mut self.watches {
            let mut lineage = std::iter::successors(Some(span.start.tag), |tag| (*tag != 0).then(|| self.tags[*tag]));
            let tag = lineage.find(|tag| watch.tags.contains(tag)).unwrap_or(0);
            let (seen, is_written) =
                watch.accesses.entry((span.start.block, span.start.offset)).or_insert((Some(tag), false));
            (*seen, *is_written) = (seen.filter(|seen| *seen == tag), *is_written || writes);
            if seen.is_none() && *is_written {
                let detail =
                    format!("`{}` reaches a cell that another pointer does too", self.context.unit.excerpt(expr.loc));
                return Err(Stop::Broke((Site::new(watch.call, Check::Restrict), Some(detail)).into()));
            }
        }
        Ok(())
    }

    pub fn check_frame(&mut self, span: Span, loc: Loc) -> Ran<()> {
        let is_outer = matches!(self.block(span.start).origin, Origin::Input | Origin::Global);
        let Some((allowed, clause)) = self.frame.as_ref().filter(|_| is_outer) else { return Ok(()) };
        let mut reached = span.start.offset;
        let covers = |region: &&Span, at: i128| {
            region.start.block == span.start.block && (region.start.offset..region.end()).contains(&at)
        };
        while reached < span.end() {
            let next = allowed.iter().find(|region| covers(region, reached));
            reached = next.ok_or_else(|| self.fault(loc, Check::Frame(*clause), None))?.end();
        }
        Ok(())
    }
}
