//! Concrete memory: sparse blocks of typed cells.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Expr, Initializer, Loc, Scalar, Storage, Type, VariableId};

use super::datum::{Datum, Float, Pointer, WIDEST_CELL};
use super::inputs::Key;
use super::{Machine, Ran, Slot, Stop};
use crate::site::{Check, Site};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Local,
    Heap,
    Global,
    Input,
}

#[derive(Clone, Default)]
pub struct Block {
    pub origin: Origin,
    /// The bytes that may be accessed.
    pub extent: Range<i128>,
    pub is_writable: bool,
    pub is_dead: bool,
    /// `None` is a cell that was copied while unset.
    cells: BTreeMap<i128, (Scalar, Option<Datum>)>,
    /// What the other cells hold, the last entry first. Outside all of these they are unset.
    fills: Vec<(Range<i128>, Fill)>,
}

#[derive(Clone, Copy)]
pub enum Fill {
    Byte(u8),
    Arbitrary(usize),
    /// What is left of a cell that was overwritten in part.
    Torn,
}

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

impl Block {
    pub fn sized(origin: Origin, bytes: i128) -> Self {
        Self { origin, extent: 0..bytes, is_writable: true, ..Self::default() }
    }

    pub fn arbitrary(origin: Origin, source: usize) -> Self {
        Self { origin, fills: vec![(i128::MIN..i128::MAX, Fill::Arbitrary(source))], ..Self::default() }
    }

    pub fn dead() -> Self {
        Self { is_dead: true, ..Self::default() }
    }

    /// The last fill that reaches any of the bytes.
    fn fill_over(&self, bytes: Range<i128>) -> Option<&(Range<i128>, Fill)> {
        self.fills.iter().rev().find(|(own, _)| own.start < bytes.end && bytes.start < own.end)
    }

    /// Removes the cells that have any of the bytes.
    fn clear(&mut self, bytes: Range<i128>) {
        let extent = |start: i128, scalar: Scalar| start..start + i128::from(scalar.size());
        let near = bytes.start - WIDEST_CELL..bytes.end;
        for (start, (scalar, _)) in self.cells.extract_if(near, |start, cell| extent(*start, cell.0).end > bytes.start)
        {
            let cell = extent(start, scalar);
            self.fills.extend((cell.start < bytes.start || cell.end > bytes.end).then_some((cell, Fill::Torn)));
        }
    }
}

impl Span {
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
            return Ok(scalar.size().into());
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
        let block = Block {
            extent: 0..self.size_of(&variable.ty)?,
            ..Block::arbitrary(Origin::Global, self.inputs.new_source())
        };
        let start = self.allocate(Block { is_writable: !variable.is_const, ..block });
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
            let value = self.evaluate(part)?;
            self.put(start.plus((*offset).into())?, &part.ty, value)
        })
    }

    pub fn fill(&mut self, span: Span, fill: Fill) {
        if span.bytes > 0 {
            let (range, block) = (span.start.offset..span.end(), self.block_mut(span.start));
            block.clear(range.clone());
            block.fills.retain(|(own, _)| own.start < range.start || own.end > range.end);
            block.fills.push((range, fill));
        }
    }

    /// Gives the unset cells of the span arbitrary values.
    pub fn backfill(&mut self, span: Span) {
        let fill = (span.start.offset..span.end(), Fill::Arbitrary(self.inputs.new_source()));
        let fills = &mut self.block_mut(span.start).fills;
        if !fills.iter().any(|(own, _)| own.start <= fill.0.start && fill.0.end <= own.end) {
            fills.insert(0, fill);
        }
    }

    /// The input that the cell still holds, if it does.
    pub fn key_at(&self, at: Pointer) -> Option<Key> {
        match self
            .block(at)
            .fill_over(at.offset..at.offset + 1)
            .filter(|_| !self.block(at).cells.contains_key(&at.offset))?
        {
            (_, Fill::Arbitrary(source)) => Some((*source, at.offset)),
            _ => None,
        }
    }

    /// `None` for a cell that is unset.
    pub fn read(&mut self, at: Pointer, ty: &Type) -> Ran<Option<Datum>> {
        let (block, scalar) = (self.block(at), ty.scalar().ok_or(Stop::Abandoned)?);
        let end = at.offset + i128::from(scalar.size());
        match block.cells.range(..end).next_back() {
            Some((offset, (own, datum))) if (*offset, *own) == (at.offset, scalar) => return Ok(datum.clone()),
            Some((offset, (own, _))) if offset + i128::from(own.size()) > at.offset => return Err(Stop::Abandoned),
            _ => {}
        }
        Ok(Some(match (block.fill_over(at.offset..end), scalar) {
            (None, _) if self.context.options.ideal => {
                self.backfill(Span { start: Pointer { offset: 0, ..at }, bytes: block.extent.end.max(end) });
                return if at.offset < 0 { Err(Stop::Abandoned) } else { self.read(at, ty) };
            }
            (None, _) => return Ok(None),
            (Some((range, _)), _) if range.start > at.offset || range.end < end => return Err(Stop::Abandoned),
            (Some((_, Fill::Arbitrary(source))), _) => self.input((*source, at.offset), ty)?,
            (Some((_, Fill::Byte(byte))), Scalar::Int(int)) => {
                Datum::Int(int.wrap(i128::from(*byte) * 0x0101_0101_0101_0101))
            }
            (Some((_, Fill::Byte(0))), Scalar::Float(_)) => Datum::Float(Float::exactly(0.0)),
            (Some((_, Fill::Byte(0))), Scalar::Pointer) => Datum::Pointer(Pointer::default()),
            _ => return Err(Stop::Abandoned),
        }))
    }

    pub fn write(&mut self, at: Pointer, scalar: Scalar, datum: Option<Datum>) {
        let block = self.block_mut(at);
        if block.cells.get(&at.offset).is_none_or(|(own, _)| *own != scalar) {
            block.clear(at.offset..at.offset + i128::from(scalar.size()));
        }
        block.cells.insert(at.offset, (scalar, datum));
    }

    pub fn take(&mut self, start: Pointer, ty: &Type) -> Ran<Option<Datum>> {
        if ty.scalar().is_some() {
            return self.read(start, ty);
        }
        let layout = self.context.unit.cells(ty).ok_or(Stop::Abandoned)?;
        let cells = layout.iter().map(|(offset, ty)| self.read(start.plus((*offset).into())?, ty));
        Ok(Some(Datum::Struct(cells.collect::<Ran<_>>()?)))
    }

    pub fn put(&mut self, start: Pointer, ty: &Type, datum: Datum) -> Ran<()> {
        let Datum::Struct(cells) = datum else {
            self.write(start, ty.scalar().ok_or(Stop::Abandoned)?, Some(datum));
            return Ok(());
        };
        for ((offset, ty), cell) in self.context.unit.cells(ty).ok_or(Stop::Abandoned)?.iter().zip(cells.iter()) {
            self.write(start.plus((*offset).into())?, ty.scalar().ok_or(Stop::Abandoned)?, cell.clone());
        }
        Ok(())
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
        let covers =
            |own: &&Span, at: i128| own.start.block == span.start.block && (own.start.offset..own.end()).contains(&at);
        while reached < span.end() {
            let next = allowed.iter().find(|own| covers(own, reached));
            reached = next.ok_or_else(|| self.fault(loc, Check::Frame(*clause), None))?.end();
        }
        Ok(())
    }
}
