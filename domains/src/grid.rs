//! Values that vary with a few loop variables of fixed extent.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::Lattice;
use crate::float::FloatRange;
use rayon::prelude::*;

const CELLS_OF_A_TASK: usize = 192;

/// The number of a loop variable, and its extent.
pub type Axis = (u32, usize);

/// A cell for each point of the axes, in row-major order. The axes are sorted, and no extent is below 2.
#[derive(Clone, Debug)]
pub struct Grid<T> {
    axes: Vec<Axis>,
    cells: Cells<T>,
}

/// Most grids have one cell, which is not worth an allocation.
#[derive(Clone, Debug)]
enum Cells<T> {
    One(T),
    Many(Arc<[T]>),
}

impl<T> Deref for Cells<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        match self {
            Self::One(cell) => std::slice::from_ref(cell),
            Self::Many(cells) => cells,
        }
    }
}

impl<T> FromIterator<T> for Cells<T> {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        let mut cells = cells.into_iter();
        let only = if cells.size_hint() == (1, Some(1)) { cells.next() } else { None };
        only.map_or_else(|| Self::Many(cells.collect()), Self::One)
    }
}

/// In a tensor's own table, the variables are the numbers of its axes.
pub type Table = Grid<FloatRange>;

impl<T: PartialEq> PartialEq for Grid<T> {
    fn eq(&self, other: &Self) -> bool {
        self.axes == other.axes && (std::ptr::eq(&*self.cells, &*other.cells) || *self.cells == *other.cells)
    }
}

impl<T: Copy> Grid<T> {
    pub fn uniform(cell: T) -> Self {
        Self { axes: Vec::new(), cells: Cells::One(cell) }
    }

    /// The cells are in row-major order over the axes as they are given.
    pub fn new(axes: Vec<Axis>, cells: impl Into<Arc<[T]>>) -> Self {
        Self::sorted(axes, Cells::Many(cells.into()))
    }

    fn sorted(mut axes: Vec<Axis>, cells: Cells<T>) -> Self {
        axes.retain(|(_, extent)| *extent > 1);
        let given = Self { axes, cells };
        debug_assert_eq!(given.cells.len(), volume(&given.axes));
        if given.axes.is_sorted() {
            return given;
        }
        let mut axes = given.axes.clone();
        axes.sort_unstable();
        Self { cells: given.spread(&axes).into_iter().collect(), axes }
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn cells(&self) -> &[T] {
        &self.cells
    }

    pub fn varies_with(&self, variable: u32) -> bool {
        self.axes.iter().any(|(number, _)| *number == variable)
    }

    pub fn as_uniform(&self) -> Option<T> {
        self.axes.is_empty().then(|| self.cells[0])
    }

    /// The same cells, in the same order, over other axes of the same volume.
    pub fn renamed(&self, axes: Vec<Axis>) -> Self {
        Self::sorted(axes, self.cells.clone())
    }

    /// The cell for each point of the axes, which include the grid's own and may be in any order.
    pub fn spread(&self, axes: &[Axis]) -> Vec<T> {
        if self.axes == axes {
            return self.cells.to_vec();
        }
        offsets(&self.axes, axes).into_iter().map(|offset| self.cells[offset]).collect()
    }

    pub fn map<U>(&self, f: impl FnMut(T) -> U) -> Grid<U> {
        Grid { axes: self.axes.clone(), cells: self.cells.iter().copied().map(f).collect() }
    }

    pub fn zip<U: Copy, V>(&self, other: &Grid<U>, mut f: impl FnMut(T, U) -> V) -> Grid<V> {
        if let Some(b) = other.as_uniform() {
            return self.map(|a| f(a, b));
        }
        if let Some(a) = self.as_uniform() {
            return other.map(|b| f(a, b));
        }
        let mut pair = |a: &[T], b: &[U]| a.iter().zip(b).map(|(a, b)| f(*a, *b)).collect();
        if self.axes == other.axes {
            return Grid { axes: self.axes.clone(), cells: pair(&self.cells, &other.cells) };
        }
        let axes = union([self.axes(), other.axes()]);
        Grid { cells: pair(&self.spread(&axes), &other.spread(&axes)), axes }
    }

    /// Removes the chosen variables, combining the cells that differ only in them.
    pub fn reduce<U: Copy>(&self, removed: impl Fn(u32) -> bool, combine: impl FnMut(&[T]) -> U) -> Grid<U> {
        let (inner, axes): (Vec<_>, Vec<_>) = self.axes.iter().partition(|(variable, _)| removed(*variable));
        let cells = self.spread(&[&axes[..], &inner].concat());
        Grid { axes, cells: cells.chunks(volume(&inner)).map(combine).collect() }
    }
}

impl<T: Copy + Send + Sync> Grid<T> {
    /// As [`Self::map`], on all threads where there are many cells.
    pub fn par_map<U: Copy + Send + Sync>(&self, f: impl Fn(T) -> U + Sync) -> Grid<U> {
        if !is_worth_sharing(self.cells.len()) {
            return self.map(f);
        }
        let cells: Vec<_> = self.cells.par_iter().with_min_len(CELLS_OF_A_TASK).map(|cell| f(*cell)).collect();
        Grid { axes: self.axes.clone(), cells: Cells::Many(cells.into()) }
    }

    /// As [`Self::zip`], on all threads where there are many cells.
    pub fn par_zip<U: Copy + Send + Sync>(&self, other: &Self, f: impl Fn(T, T) -> U + Sync) -> Grid<U> {
        match (self.as_uniform(), other.as_uniform()) {
            (_, Some(b)) => self.par_map(|a| f(a, b)),
            (Some(a), _) => other.par_map(|b| f(a, b)),
            _ if self.axes == other.axes && is_worth_sharing(self.cells.len()) => {
                let pairs = self.cells.par_iter().zip(&other.cells[..]).with_min_len(CELLS_OF_A_TASK);
                Grid {
                    axes: self.axes.clone(),
                    cells: Cells::Many(pairs.map(|(a, b)| f(*a, *b)).collect::<Vec<_>>().into()),
                }
            }
            _ => self.zip(other, f),
        }
    }
}

fn is_worth_sharing(cells: usize) -> bool {
    cells >= 4 * CELLS_OF_A_TASK && rayon::current_num_threads() > 1
}

impl<T: Copy + PartialEq + Lattice> Grid<T> {
    pub fn hull(&self) -> T {
        join_all(&self.cells)
    }

    /// Joins over the chosen variables.
    pub fn without(self, removed: impl Fn(u32) -> bool) -> Self {
        if self.axes.iter().any(|(variable, _)| removed(*variable)) { self.reduce(removed, join_all) } else { self }
    }

    /// Drops the axes along which nothing changes.
    pub fn compacted(self) -> Self {
        let (mut stride, mut idle) = (1, Vec::new());
        for &(variable, extent) in self.axes.iter().rev() {
            if self.cells.chunks(stride * extent).all(|block| block[stride..] == block[..block.len() - stride]) {
                idle.push(variable);
            }
            stride *= extent;
        }
        self.without(|variable| idle.contains(&variable))
    }
}

/// Cell by cell. A grid stands for the tensors whose every element lies in its cell.
impl<T: Copy + Lattice> Lattice for Grid<T> {
    fn is_bottom(&self) -> bool {
        self.cells.iter().all(T::is_bottom)
    }

    fn leq(&self, other: &Self) -> bool {
        self.zip(other, |a, b| a.leq(&b)).cells.iter().all(|is_below| *is_below)
    }

    fn join(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a.join(&b))
    }

    fn meet(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a.meet(&b))
    }

    fn widen(&self, next: &Self) -> Self {
        self.zip(next, |a, b| a.widen(&b))
    }
}

impl Table {
    /// Hashes enough of the table to tell it from most others.
    pub fn hash_sample(&self, state: &mut impl Hasher) {
        for cell in self.cells.iter().step_by(self.cells.len().div_ceil(8)) {
            // Adding zero gives each zero one sign.
            [cell.low(), cell.high()].map(|end| (end + 0.0).to_bits()).hash(state);
        }
    }
}

/// There must be a cell.
pub fn join_all<T: Copy + Lattice>(cells: &[T]) -> T {
    cells[1..].iter().fold(cells[0], |hull, cell| hull.join(cell))
}

pub fn volume(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |volume, (_, extent)| volume.saturating_mul(*extent))
}

pub fn union<'a>(sets: impl IntoIterator<Item = &'a [Axis]>) -> Vec<Axis> {
    let mut axes: Vec<_> = sets.into_iter().flatten().copied().collect();
    axes.sort_unstable();
    axes.dedup();
    axes
}

/// For each point of `over`, in row-major order, the position of its cell in a layout over the first axes.
pub fn offsets(layout: &[Axis], over: &[Axis]) -> Vec<usize> {
    over.iter().fold(vec![0], |outer, &(variable, extent)| {
        let stride = layout.iter().position(|axis| axis.0 == variable).map_or(0, |at| volume(&layout[at + 1..]));
        let mut all = Vec::with_capacity(outer.len() * extent);
        for base in outer {
            all.extend((0..extent).map(|step| base + step * stride));
        }
        all
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::Interval;
    use crate::lattice::laws;

    const AXES: [Axis; 2] = [(0, 2), (1, 3)];

    fn grid(rng: &mut Rng) -> Grid<Interval> {
        let mut axes: Vec<_> = AXES.into_iter().filter(|_| rng.bool()).collect();
        rng.shuffle(&mut axes);
        let cells: Vec<_> = (0..volume(&axes)).map(|_| Interval::new(rng.i128(-4..=0), rng.i128(0..=4))).collect();
        Grid::new(axes, cells)
    }

    fn holds(grid: &Grid<Interval>, tensor: &[i128; 6]) -> bool {
        grid.spread(&AXES).iter().zip(tensor).all(|(cell, element)| cell.contains(*element))
    }

    #[test]
    fn grids_keep_the_laws() {
        laws::check(grid, |rng| std::array::from_fn(|_| rng.i128(-2..=2)), holds);
    }

    #[test]
    fn dropping_an_axis_loses_no_tensor() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..200 {
            let (grid, variable) = (grid(rng), rng.u32(0..2));
            assert!(grid.leq(&grid.clone().without(|number| number == variable)), "{grid:?}");
            assert_eq!(grid.clone().compacted().spread(&AXES), grid.spread(&AXES));
        }
    }
}
