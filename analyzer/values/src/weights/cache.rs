//! The results of passes over weights, for callers that analyse one model under many contracts.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tensorproof_domains::float::FloatRange;
use tensorproof_ir::{Array, Memo};

use super::extremes::{Window, extremes};
use super::pass::{Question, Totals};

/// In cells, which take about 24 bytes each.
const CAPACITY: usize = 1 << 21;
/// Fewer weights than this are quicker to read again.
const LEAST_WEIGHTS: usize = 1 << 12;

/// The default one keeps nothing. Any other keeps the weights that it has seen in memory. Clones share their results.
#[derive(Clone, Default, Debug)]
pub struct WeightCache(Option<Arc<Memos>>);

#[derive(Debug)]
struct Memos {
    extremes: Memo<(SameArray, Vec<Window>), Arc<[FloatRange]>>,
    totals: Memo<Question, Totals>,
}

impl WeightCache {
    pub fn enabled() -> Self {
        Self(Some(Arc::new(Memos { extremes: Memo::new(CAPACITY), totals: Memo::new(CAPACITY) })))
    }

    /// This cache if it keeps results, and otherwise a new one that does.
    pub fn or_enabled(&self) -> Self {
        if self.0.is_some() { self.clone() } else { Self::enabled() }
    }

    pub(crate) fn hull(&self, array: &Array) -> FloatRange {
        let whole = array.shape().iter().map(|dim| Window { start: 0, length: *dim, kept: false });
        if array.is_empty() { FloatRange::EMPTY } else { self.extremes(array, whole.collect())[0] }
    }

    /// A range for each point of the kept windows, in row-major order. No window may be empty.
    pub(crate) fn extremes(&self, array: &Array, windows: Vec<Window>) -> Arc<[FloatRange]> {
        let Some(memos) = self.memos(array.len()) else { return extremes(array, &windows).into() };
        let key = (SameArray(array.clone()), windows);
        memos.extremes.get(&key).unwrap_or_else(|| {
            let cells: Arc<[_]> = extremes(array, &key.1).into();
            memos.extremes.insert(key, cells.clone(), cells.len());
            cells
        })
    }

    pub(super) fn totals(&self, question: Question) -> Totals {
        let Some(memos) = self.memos(question.weights()) else { return question.answer() };
        memos.totals.get(&question).unwrap_or_else(|| {
            let totals = question.clone().answer();
            let cells = question.cells() + totals.sums.cells().len();
            memos.totals.insert(question, totals.clone(), cells);
            totals
        })
    }

    fn memos(&self, weights: usize) -> Option<&Memos> {
        self.0.as_deref().filter(|_| weights >= LEAST_WEIGHTS)
    }
}

/// An array that equals only those that share its bytes. It holds them, so no other can get their address.
#[derive(Clone)]
pub struct SameArray(pub Array);

impl PartialEq for SameArray {
    fn eq(&self, Self(other): &Self) -> bool {
        std::ptr::eq(&self.0.bytes()[..], &other.bytes()[..])
            && self.0.dtype() == other.dtype()
            && self.0.shape() == other.shape()
    }
}

impl Eq for SameArray {}

impl Hash for SameArray {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.bytes().as_ptr().hash(state);
    }
}
