//! The tables that take longest to compute, kept for callers that analyse one model under many contracts.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::Table;
use tensorproof_ir::Array;
use tensorproof_limits::Memo;

use crate::cellwise::Cellwise;
use crate::weights::{Question, SameArray, Totals, Window, extremes};

/// In cells, which take about 24 bytes each.
const CAPACITY: usize = 1 << 20;
/// Fewer cells or weights than this are quicker to compute again.
const LEAST_WORK: usize = 64;
/// Into how many blocks the rows of a table are divided, and the fewest rows of one.
const BLOCKS: usize = 16;
const LEAST_ROWS: usize = 1024;

/// The default one keeps nothing. Any other keeps the weights that it has seen in memory. Clones share their results.
#[derive(Clone, Default, Debug)]
pub struct TableCache(Option<Arc<Memos>>);

#[derive(Debug)]
struct Memos {
    extremes: Memo<(SameArray, Vec<Window>), Arc<[FloatRange]>>,
    totals: Memo<Question, Option<Totals>>,
    cellwise: Memo<Operation, Table>,
}

impl TableCache {
    pub fn enabled() -> Self {
        let (extremes, totals, cellwise) = (Memo::new(CAPACITY), Memo::new(CAPACITY), Memo::new(CAPACITY));
        Self(Some(Arc::new(Memos { extremes, totals, cellwise })))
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
            let cells = self.by_blocks_of_rows(array, &key.1).unwrap_or_else(|| extremes(array, &key.1).into());
            memos.extremes.insert(key, cells.clone(), cells.len());
            cells
        })
    }

    /// A new range of ids moves the ends of an embedding's rows, and leaves the blocks between them as they were.
    fn by_blocks_of_rows(&self, array: &Array, windows: &[Window]) -> Option<Arc<[FloatRange]>> {
        let (rows, inner) = windows.split_first()?;
        let (block, end) = ((array.shape()[0] / BLOCKS).max(LEAST_ROWS), rows.start + rows.length);
        if rows.kept || rows.length <= block {
            return None;
        }
        let parts = (rows.start / block..end.div_ceil(block)).map(|number| {
            let start = rows.start.max(number * block);
            let part = Window { start, length: end.min((number + 1) * block) - start, kept: false };
            self.extremes(array, [&[part], inner].concat())
        });
        parts.reduce(|a, b| a.iter().zip(&*b).map(|(a, b)| a.join(b)).collect())
    }

    pub(crate) fn totals(&self, question: Question) -> Option<Totals> {
        let Some(memos) = self.memos(question.weights()) else { return question.answer() };
        memos.totals.get(&question).unwrap_or_else(|| {
            let totals = question.clone().answer();
            let cells = question.cells() + totals.as_ref().map_or(0, |totals| totals.table.cells().len());
            memos.totals.insert(question, totals.clone(), cells);
            totals
        })
    }

    /// The function of each pair of cells.
    pub(crate) fn apply(&self, function: Cellwise, a: &Table, b: &Table) -> Table {
        let Some(memos) = self.memos(a.cells().len().max(b.cells().len())) else { return function.apply(a, b) };
        let operation = Operation(function, [a.clone(), b.clone()]);
        memos.cellwise.get(&operation).unwrap_or_else(|| {
            let table = function.apply(a, b);
            memos.cellwise.insert(operation, table.clone(), table.cells().len());
            table
        })
    }

    fn memos(&self, work: usize) -> Option<&Memos> {
        self.0.as_deref().filter(|_| work >= LEAST_WORK)
    }
}

#[derive(PartialEq)]
struct Operation(Cellwise, [Table; 2]);

// No end of a range is NaN.
impl Eq for Operation {}

impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.1.iter().for_each(|table| table.hash_sample(state));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_rows_give_what_one_pass_does() {
        let rng = &mut fastrand::Rng::with_seed(2);
        let weights: Vec<_> = (0..15_000).map(|_| rng.f32() - 0.5).collect();
        let (array, cache) = (Array::floats(&weights).reshaped(vec![5000, 3]).unwrap(), TableCache::enabled());
        for _ in 0..50 {
            let start = rng.usize(..5000);
            let rows = Window { start, length: rng.usize(1..=5000 - start), kept: false };
            let windows = vec![rows, Window { start: 1, length: 2, kept: rng.bool() }];
            assert_eq!(*cache.extremes(&array, windows.clone()), extremes(&array, &windows));
        }
    }
}
