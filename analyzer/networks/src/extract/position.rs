//! The values of sizes at one element of a stage.
//!
//! An axis whose extent is not fixed holds rows. Its variable and its dims have no value here, so a stage can
//! only be read if all that it does with them is to load from the same row. Then every row is computed alike.

use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_ir::stage::{Fold, Tensor, axis_variable};

pub struct Position<'a> {
    dims: &'a dyn Fn(&Symbol) -> Option<i128>,
    /// The value of each loop variable, by its number.
    loops: Vec<Option<i128>>,
    /// The variable and the extent of the stage's axis of rows.
    rows: Option<(Size, Size)>,
}

impl<'a> Position<'a> {
    pub fn new(dims: &'a dyn Fn(&Symbol) -> Option<i128>) -> Self {
        Self { dims, loops: Vec::new(), rows: None }
    }

    /// The elements of one row.
    pub fn count(&self, tensor: &Tensor) -> Option<usize> {
        let extents: Vec<_> = tensor.shape.iter().filter_map(|extent| self.size(extent)).collect();
        (extents.len() + 1 >= tensor.rank()).then(|| extents.into_iter().fold(1, usize::saturating_mul))
    }

    pub fn terms(&self, fold: &Fold) -> Option<usize> {
        fold.loops.iter().try_fold(1usize, |count, (_, extent)| count.checked_mul(self.size(extent)?))
    }

    /// Whether the elements of a row keep their row and their order, if one tensor is reshaped to the other.
    pub fn has_same_rows(&self, a: &Tensor, b: &Tensor) -> bool {
        let rows = |tensor: &Tensor| {
            let before = tensor.shape.iter().map_while(|extent| self.size(extent));
            let extent = tensor.shape.get(before.clone().count()).cloned();
            (self.count(tensor), extent.map(|extent| (extent, before.fold(1, usize::saturating_mul))))
        };
        self.count(a).is_some() && rows(a) == rows(b)
    }

    /// Moves to an element of a row, by its row-major offset.
    pub fn enter(&mut self, tensor: &Tensor, mut offset: usize) -> Option<()> {
        self.loops.clear();
        self.rows = None;
        for (axis, extent) in tensor.shape.iter().enumerate().rev() {
            match self.size(extent) {
                Some(extent) => {
                    self.set(&axis_variable(axis), offset % extent)?;
                    offset /= extent;
                }
                None => self.rows = Some((axis_variable(axis).into(), extent.clone())),
            }
        }
        Some(())
    }

    /// The row-major offsets of the elements of a row that lie at 0 along all but the chosen axes.
    pub fn offsets_along(&self, tensor: &Tensor, is_chosen: impl Fn(usize) -> bool) -> Vec<usize> {
        let fixed = tensor.shape.iter().enumerate().filter_map(|(axis, extent)| Some((axis, self.size(extent)?)));
        fixed.fold(vec![0], |offsets, (axis, extent)| {
            let count = if is_chosen(axis) { extent } else { extent.min(1) };
            offsets.iter().flat_map(|offset| (0..count).map(move |step| offset * extent + step)).collect()
        })
    }

    /// How far one step along an axis moves in a row. `None` for the axis of rows.
    pub fn stride(&self, tensor: &Tensor, axis: usize) -> Option<usize> {
        self.size(&tensor.shape[axis])?;
        Some(tensor.shape[axis + 1..].iter().filter_map(|extent| self.size(extent)).product())
    }

    /// Moves to a term of a fold, and tells whether the guard admits it.
    pub fn enter_term(&mut self, fold: &Fold, offset: usize) -> Option<bool> {
        self.set_term(fold, offset)?;
        self.holds(&fold.guard)
    }

    pub fn set_term(&mut self, fold: &Fold, mut offset: usize) -> Option<()> {
        for (variable, extent) in fold.loops.iter().rev() {
            let extent = self.size(extent)?;
            self.set(variable, offset.checked_rem(extent)?)?;
            offset /= extent;
        }
        Some(())
    }

    pub fn set(&mut self, variable: &Symbol, value: usize) -> Option<()> {
        let Symbol::Loop(number) = *variable else { return None };
        self.loops.resize(self.loops.len().max(number as usize + 1), None);
        self.loops[number as usize] = Some(value as i128);
        Some(())
    }

    /// Where in its row a load reads.
    pub fn offset(&self, tensor: &Tensor, index: &[Size]) -> Option<usize> {
        index.iter().zip(tensor.shape.iter()).try_fold(0, |offset, (position, extent)| match self.size(extent) {
            Some(extent) => self.size(position).filter(|at| *at < extent).map(|at| offset * extent + at),
            None => self.rows.as_ref().filter(|rows| rows.0 == *position && rows.1 == *extent).map(|_| offset),
        })
    }

    pub fn holds(&self, cond: &Cond) -> Option<bool> {
        cond.evaluate(&|symbol| self.value(symbol))
    }

    pub fn integer(&self, size: &Size) -> Option<i128> {
        match size.as_symbol() {
            Some(symbol) => self.value(symbol),
            None => size.as_constant().or_else(|| size.evaluate(&|symbol| self.value(symbol))),
        }
    }

    pub fn size(&self, size: &Size) -> Option<usize> {
        self.integer(size)?.try_into().ok()
    }

    fn value(&self, symbol: &Symbol) -> Option<i128> {
        match symbol {
            Symbol::Loop(number) => *self.loops.get(*number as usize)?,
            Symbol::Named(_) => (self.dims)(symbol),
        }
    }
}
