//! The parts of a search that are still open.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::Standing;

/// The most bytes in the parts that are kept in order. Further ones are finished depth first, which takes no room.
const MOST_BYTES: usize = 1 << 28;

/// What a search knows of a part.
#[derive(Clone, Copy)]
pub struct Rank {
    /// Parts with less go first.
    pub priority: f64,
    /// Its bound, which must become positive.
    pub least: f64,
    /// How many splits made it.
    pub depth: u32,
}

pub struct Waiting<T> {
    ordered: BinaryHeap<Reverse<Entry<T>>>,
    newest: Vec<Entry<T>>,
    room: usize,
    count: usize,
    /// The sum of `2^-depth` over the parts. It only serves to show progress.
    volume: f64,
}

struct Entry<T> {
    rank: Rank,
    number: usize,
    part: T,
}

impl<T> Waiting<T> {
    pub fn new(bytes_each: usize) -> Self {
        let room = MOST_BYTES / (bytes_each + size_of::<Entry<T>>());
        Self { ordered: BinaryHeap::new(), newest: Vec::new(), room, count: 0, volume: 0.0 }
    }

    pub fn push(&mut self, part: T, rank: Rank) {
        self.count += 1;
        self.volume += rank.volume();
        let entry = Entry { rank, number: self.count, part };
        if self.ordered.len() < self.room { self.ordered.push(Reverse(entry)) } else { self.newest.push(entry) }
    }

    pub fn pop(&mut self) -> Option<(T, Rank)> {
        let Entry { part, rank, .. } = self.newest.pop().or_else(|| Some(self.ordered.pop()?.0))?;
        self.volume -= rank.volume();
        Some((part, rank))
    }

    pub fn is_empty(&self) -> bool {
        self.ordered.is_empty() && self.newest.is_empty()
    }

    pub fn volume(&self) -> f64 {
        self.volume
    }

    pub fn parts(&self) -> impl Iterator<Item = (&T, Rank)> {
        self.ordered.iter().map(|entry| &entry.0).chain(&self.newest).map(|entry| (&entry.part, entry.rank))
    }

    pub fn standing(&self) -> Standing {
        let least = self.parts().map(|(_, rank)| rank.least).fold(0.0, f64::min);
        Standing { parts: self.count, shortfall: -least }
    }
}

impl Rank {
    pub const WHOLE: Self = Self { priority: f64::NEG_INFINITY, least: f64::NEG_INFINITY, depth: 0 };

    fn volume(self) -> f64 {
        0.5f64.powi(self.depth as i32)
    }
}

/// By priority, and then newest first.
impl<T> Ord for Entry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank.priority.total_cmp(&other.rank.priority).then(other.number.cmp(&self.number))
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for Entry<T> {}
