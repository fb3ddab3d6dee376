//! The value of an array.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::Value;

/// An array that holds one value at all but finitely many indices.
///
/// The others are in a persistent search tree that branches on the bits of the index, so a store copies one path.
#[derive(Debug)]
pub struct Cells {
    elsewhere: Value,
    root: Option<Arc<Cell>>,
    written: usize,
}

#[derive(Clone, Debug)]
struct Cell {
    index: Value,
    value: Value,
    below: [Option<Arc<Cell>>; 2],
}

impl Cells {
    pub(super) fn filled(elsewhere: Value) -> Self {
        Self { elsewhere, root: None, written: 0 }
    }

    pub fn elsewhere(&self) -> &Value {
        &self.elsewhere
    }

    /// At how many indices something was stored.
    pub(super) fn written(&self) -> usize {
        self.written
    }

    pub fn get(&self, index: &Value) -> &Value {
        let (mut next, mut bits) = (&self.root, path(index));
        while let Some(cell) = next {
            if cell.index == *index {
                return &cell.value;
            }
            (next, bits) = (&cell.below[usize::from(bits & 1 == 1)], bits >> 1);
        }
        &self.elsewhere
    }

    pub fn with(&self, index: Value, value: Value) -> Self {
        let (mut root, mut written) = (self.root.clone(), self.written);
        let (mut next, mut bits) = (&mut root, path(&index));
        loop {
            written += usize::from(next.is_none());
            let vacant = || Arc::new(Cell { index: index.clone(), value: value.clone(), below: [None, None] });
            let cell = Arc::make_mut(next.get_or_insert_with(vacant));
            if cell.index == index {
                cell.value = value;
                return Self { elsewhere: self.elsewhere.clone(), root, written };
            }
            (next, bits) = (&mut cell.below[usize::from(bits & 1 == 1)], bits >> 1);
        }
    }

    /// The cells that differ from the rest. Integer indices rise.
    pub fn exceptions(&self) -> Vec<(&Value, &Value)> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(&self.root));
        while let Some(cell) = pending.pop() {
            found.extend((cell.value != self.elsewhere).then_some((&cell.index, &cell.value)));
            pending.extend(cell.below.iter().flatten());
        }
        found.sort_by_key(|(index, _)| index.as_int());
        found
    }

    fn agrees_where_written(&self, other: &Self) -> bool {
        let mut pending = Vec::from_iter(&self.root);
        while let Some(cell) = pending.pop() {
            if *other.get(&cell.index) != cell.value {
                return false;
            }
            pending.extend(cell.below.iter().flatten());
        }
        true
    }
}

fn path(index: &Value) -> i128 {
    index.as_int().unwrap_or_else(|| FxBuildHasher.hash_one(index).into())
}

/// Right when some index is written in neither array, or when both hold the same elsewhere. Evaluation sees to that.
impl PartialEq for Cells {
    fn eq(&self, other: &Self) -> bool {
        let shared = self.root.as_ref().map(Arc::as_ptr) == other.root.as_ref().map(Arc::as_ptr);
        self.elsewhere == other.elsewhere
            && (shared || self.agrees_where_written(other) && other.agrees_where_written(self))
    }
}

impl Eq for Cells {}

/// Leaves the tree out, so that hashing stays cheap however long the array is.
impl Hash for Cells {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.elsewhere.hash(state);
    }
}
