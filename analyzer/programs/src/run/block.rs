//! Concrete values, and the blocks that hold them: sparse typed cells over fills.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use tensorproof_c_ir::{FloatType, Scalar};

use super::scalar::{Float, Pointer, WIDEST_CELL};
use super::{Ran, Stop};

#[derive(Clone, Debug)]
pub enum Datum {
    Int(i128),
    Float(Float),
    Pointer(Pointer),
    /// The bytes of a struct, of which some may be unset.
    Struct(Rc<Block>),
}

impl Datum {
    pub fn int(&self) -> Ran<i128> {
        if let Self::Int(value) = self { Ok(*value) } else { Err(Stop::Abandoned) }
    }

    pub fn float(&self) -> Ran<Float> {
        if let Self::Float(value) = self { Ok(*value) } else { Err(Stop::Abandoned) }
    }

    pub fn pointer(&self) -> Ran<Pointer> {
        if let Self::Pointer(value) = self { Ok(*value) } else { Err(Stop::Abandoned) }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Origin {
    #[default]
    Local,
    Heap,
    Global,
    Input,
}

#[derive(Clone, Default, Debug)]
pub struct Block {
    pub origin: Origin,
    /// The bytes that may be accessed.
    pub extent: Range<i128>,
    pub is_writable: bool,
    pub is_dead: bool,
    /// They do not overlap.
    cells: BTreeMap<i128, Cell>,
    /// What the other bytes hold, the last entry first. Outside all of these they are unset.
    fills: Vec<(Range<i128>, Fill)>,
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub scalar: Scalar,
    pub size: i128,
    pub datum: Datum,
}

#[derive(Clone, Copy, Debug)]
pub enum Fill {
    Unset,
    Byte(u8),
    /// The inputs of a source, at this much more than their offsets here.
    Arbitrary(usize, i128),
    /// Bytes that no run can know, such as what is left of a pointer.
    Opaque,
}

impl Cell {
    /// `None` where the machine decides it.
    pub fn byte(&self, index: i128) -> Option<u8> {
        let bits = match (&self.datum, self.scalar) {
            (Datum::Int(value), _) => *value,
            (Datum::Float(value), _) if value.machine.is_nan() => return None,
            (Datum::Float(value), Scalar::Float(FloatType::Single)) => (value.machine as f32).to_bits().into(),
            (Datum::Float(value), Scalar::Float(FloatType::Double)) => value.machine.to_bits().into(),
            (Datum::Pointer(Pointer { block: 0, offset: 0, .. }), _) => 0,
            _ => return None,
        };
        Some((bits >> (8 * index)) as u8)
    }
}

/// The value that has these bits, if there is one that a run can know.
pub fn decode(bits: i128, scalar: Scalar) -> Option<Datum> {
    Some(match scalar {
        Scalar::Int(int) if let Some(shift) = int.shift => {
            Datum::Int(int.wrap((bits >> shift) & ((1 << int.bits) - 1)))
        }
        Scalar::Int(int) if !int.is_bool || bits <= 1 => Datum::Int(int.wrap(bits)),
        Scalar::Float(FloatType::Single) => Datum::Float(Float::exactly(f32::from_bits(bits as u32).into())),
        Scalar::Float(FloatType::Double) => Datum::Float(Float::exactly(f64::from_bits(bits as u64))),
        Scalar::Float(FloatType::Half) if bits == 0 => Datum::Float(Float::exactly(0.0)),
        Scalar::Pointer if bits == 0 => Datum::Pointer(Pointer::default()),
        _ => return None,
    })
}

impl Block {
    pub fn sized(origin: Origin, bytes: i128) -> Self {
        Self { origin, extent: 0..bytes, is_writable: true, ..Self::default() }
    }

    pub fn arbitrary(origin: Origin, source: usize) -> Self {
        Self { origin, fills: vec![(i128::MIN..i128::MAX, Fill::Arbitrary(source, 0))], ..Self::default() }
    }

    pub fn dead(origin: Origin) -> Self {
        Self { origin, is_dead: true, ..Self::default() }
    }

    pub fn has_wide_cells(&self) -> bool {
        self.cells.values().any(|cell| cell.size > 1)
    }

    /// The work of copying it.
    pub fn weight(&self) -> usize {
        self.cells.len() + self.fills.len()
    }

    /// The last cell that has any of the bytes, with its offset.
    pub fn cell_over(&self, bytes: &Range<i128>) -> Option<(i128, &Cell)> {
        let (start, cell) = self.cells.range(..bytes.end).next_back()?;
        (start + cell.size > bytes.start).then_some((*start, cell))
    }

    /// `None` where the bytes lie in more than one.
    pub fn fill_over(&self, bytes: &Range<i128>) -> Option<Fill> {
        match self.fills.iter().rev().find(|(filled, _)| filled.start < bytes.end && bytes.start < filled.end) {
            Some((filled, fill)) => (filled.start <= bytes.start && bytes.end <= filled.end).then_some(*fill),
            None => Some(Fill::Unset),
        }
    }

    pub fn put(&mut self, offset: i128, cell: Cell) {
        if self.cells.get(&offset).is_none_or(|old| old.size != cell.size) {
            self.clear(offset..offset + cell.size);
        }
        self.cells.insert(offset, cell);
    }

    pub fn fill(&mut self, bytes: Range<i128>, fill: Fill) {
        if !bytes.is_empty() {
            self.clear(bytes.clone());
            self.fills.retain(|(filled, _)| filled.start < bytes.start || filled.end > bytes.end);
            if !matches!((fill, self.fill_over(&bytes)), (Fill::Unset, Some(Fill::Unset))) {
                self.fills.push((bytes, fill));
            }
        }
    }

    /// Removes the cells in the range. One that it has only a part of falls apart into bytes first.
    fn clear(&mut self, bytes: Range<i128>) {
        [bytes.start, bytes.end].into_iter().for_each(|edge| self.split_at(edge));
        self.cells.extract_if(bytes, |_, _| true).for_each(drop);
    }

    fn split_at(&mut self, edge: i128) {
        let Some((start, cell)) = self.cell_over(&(edge..edge)).map(|(start, cell)| (start, cell.clone())) else {
            return;
        };
        self.cells.remove(&start);
        for (index, offset) in (start..start + cell.size).enumerate() {
            match cell.byte(index as i128) {
                Some(byte) => {
                    _ = self
                        .cells
                        .insert(offset, Cell { scalar: Scalar::BYTE, size: 1, datum: Datum::Int(byte.into()) })
                }
                None => self.fills.push((offset..offset + 1, Fill::Opaque)),
            }
        }
    }

    /// A block that has these bytes from offset 0 on.
    pub fn excerpt(&self, bytes: Range<i128>) -> Self {
        let (start, length) = (bytes.start, bytes.end - bytes.start);
        let near =
            self.cells.range(start - WIDEST_CELL..bytes.end).map(|(offset, cell)| (offset - start, cell.clone()));
        let fills = self.fills.iter().map(|(filled, fill)| (filled.start.max(start)..filled.end.min(bytes.end), *fill));
        let fills = fills.filter(|(filled, _)| !filled.is_empty()).map(|fill| moved(fill, -start));
        let mut part = Self { cells: near.collect(), fills: fills.collect(), ..Self::sized(Origin::Local, length) };
        part.fill(-2 * WIDEST_CELL..0, Fill::Unset);
        part.fill(length..length + WIDEST_CELL, Fill::Unset);
        part
    }

    /// The reverse of [`Self::excerpt`].
    pub fn paste(&mut self, start: i128, part: &Self) {
        self.fill(start..start + part.extent.end, Fill::Unset);
        self.fills.extend(part.fills.iter().map(|fill| moved(fill.clone(), start)));
        self.cells.extend(part.cells.iter().map(|(offset, cell)| (start + offset, cell.clone())));
    }
}

fn moved((bytes, fill): (Range<i128>, Fill), by: i128) -> (Range<i128>, Fill) {
    let fill = if let Fill::Arbitrary(source, shift) = fill { Fill::Arbitrary(source, shift - by) } else { fill };
    (bytes.start + by..bytes.end + by, fill)
}
