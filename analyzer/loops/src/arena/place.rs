//! Offsets for slots, such that those which are live together are disjoint.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::ALIGNMENT;

/// Placing the largest first packs best, but costs quadratically.
const MOST_FOR_LARGEST_FIRST: usize = 2048;

pub(super) struct Slot {
    pub bytes: u64,
    pub born: usize,
    pub dies: usize,
}

impl Slot {
    fn padded(&self) -> u64 {
        self.bytes.next_multiple_of(ALIGNMENT)
    }
}

pub(super) fn place(slots: &[Slot]) -> Vec<u64> {
    let swept = in_order_of_time(slots);
    let packed = (slots.len() <= MOST_FOR_LARGEST_FIRST).then(|| largest_first(slots));
    packed.filter(|packed| extent(slots, packed) < extent(slots, &swept)).unwrap_or(swept)
}

pub(super) fn extent(slots: &[Slot], offsets: &[u64]) -> u64 {
    slots.iter().zip(offsets).map(|(slot, offset)| offset + slot.bytes).max().unwrap_or(0)
}

pub(super) fn peak(slots: &[Slot]) -> u64 {
    let live = events(slots).into_iter().scan(0, |live, (_, ends, index)| {
        *live = if ends { *live - slots[index].bytes } else { *live + slots[index].bytes };
        Some(*live)
    });
    live.max().unwrap_or(0)
}

/// The step, whether the slot ends there, and the slot. At each step births come first.
fn events(slots: &[Slot]) -> Vec<(usize, bool, usize)> {
    let used = slots.iter().enumerate().filter(|(_, slot)| slot.bytes > 0);
    let mut events: Vec<_> =
        used.flat_map(|(index, slot)| [(slot.born, false, index), (slot.dies, true, index)]).collect();
    events.sort_unstable();
    events
}

fn largest_first(slots: &[Slot]) -> Vec<u64> {
    let mut order: Vec<_> = (0..slots.len()).filter(|&index| slots[index].bytes > 0).collect();
    order.sort_by_key(|&index| Reverse(slots[index].bytes));
    let (mut offsets, mut placed) = (vec![0; slots.len()], Vec::<(u64, &Slot)>::new());
    for index in order {
        let (slot, mut offset) = (&slots[index], 0);
        for (start, other) in placed.iter().filter(|(_, other)| other.born <= slot.dies && slot.born <= other.dies) {
            if offset + slot.padded() <= *start {
                break;
            }
            offset = offset.max(start + other.padded());
        }
        placed.insert(placed.partition_point(|(start, _)| *start <= offset), (offset, slot));
        offsets[index] = offset;
    }
    offsets
}

fn in_order_of_time(slots: &[Slot]) -> Vec<u64> {
    let (mut offsets, mut heap) = (vec![0; slots.len()], Heap::default());
    for (_, ends, index) in events(slots) {
        if ends {
            heap.release(offsets[index], slots[index].padded());
        } else {
            offsets[index] = heap.take(slots[index].padded());
        }
    }
    offsets
}

/// Best fit, with neighbouring gaps merged. Everything from `top` up is free.
#[derive(Default)]
struct Heap {
    gaps: BTreeMap<u64, u64>,
    by_length: BTreeSet<(u64, u64)>,
    top: u64,
}

impl Heap {
    fn take(&mut self, bytes: u64) -> u64 {
        let Some(&(length, start)) = self.by_length.range((bytes, 0)..).next() else {
            self.top += bytes;
            return self.top - bytes;
        };
        self.remove(start);
        if length > bytes {
            self.release(start + bytes, length - bytes);
        }
        start
    }

    fn release(&mut self, mut start: u64, length: u64) {
        let end = start + length + self.remove(start + length);
        if let Some((&before, _)) = self.gaps.range(..start).next_back().filter(|(at, length)| *at + *length == start) {
            self.remove(before);
            start = before;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.gaps.insert(start, end - start);
            self.by_length.insert((end - start, start));
        }
    }

    /// The length of the gap that started there, or 0.
    fn remove(&mut self, start: u64) -> u64 {
        let length = self.gaps.remove(&start).unwrap_or(0);
        self.by_length.remove(&(length, start));
        length
    }
}
