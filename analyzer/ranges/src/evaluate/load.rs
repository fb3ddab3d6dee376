//! Loads: for each cell, the join of the source over the box that the index may reach.

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Axis, Grid, Table, union, volume};
use tensorproof_domains::size::Size;
use tensorproof_domains::{Budget, Interval, Lattice};
use tensorproof_ir::Array;
use tensorproof_ir::stage::{Expr, Kind, Tensor, TensorId};

use super::{Evaluator, MOST_CHANNELS};
use crate::Content;
use crate::syntax::number;
use crate::weights::Window;

const JOINS: Budget = Budget::new(1 << 20, "ranges joined for one load");

impl Evaluator<'_> {
    pub fn load(&mut self, load: &Expr) -> Table {
        let Kind::Load(tensor, index) = load.kind() else { return self.table(load) };
        let table = match (self.assumed.tables.get(&tensor.id), &self.values.entries[tensor.id.0].content) {
            (Some(table), _) | (None, Content::Table(table)) => self.load_table(table, index),
            (None, Content::Stored(array)) => self.load_array(tensor.id, array, index),
            (None, Content::View { .. }) => match self.open(load) {
                Some(source) => self.load(&source),
                None => Table::uniform(self.values.range(tensor.id)),
            },
        };
        self.limit_of(tensor.id).map_or(table.clone(), |limit| table.map(|cell| cell.meet(&limit)))
    }

    /// Holds every element of the tensor.
    pub fn hull_of(&self, tensor: &Tensor) -> FloatRange {
        let hull = self.assumed.tables.get(&tensor.id).map_or_else(|| self.values.range(tensor.id), Table::hull);
        hull.meet(&self.limit_of(tensor.id).unwrap_or(FloatRange::ALL))
    }

    fn limit_of(&self, id: TensorId) -> Option<FloatRange> {
        self.assumed.limited.iter().find(|(tensor, _)| *tensor == id).map(|(_, limit)| *limit)
    }

    fn load_table(&self, table: &Table, index: &[Size]) -> Table {
        let as_variable = |&(axis, extent): &Axis| {
            let tracked = (number(index[axis as usize].as_symbol()?), extent);
            self.variable(tracked.0)
                .filter(|variable| variable.is_tracked() && variable.values.axes() == [tracked])
                .map(|_| tracked)
        };
        let renamed = table.axes().iter().map(as_variable).collect::<Option<Vec<_>>>();
        if let Some(axes) = renamed.filter(|axes| union([&axes[..]]).len() == axes.len()) {
            return table.renamed(axes);
        }
        let positions = table.axes().iter().map(|&(axis, extent)| (self.inside(&index[axis as usize], extent), extent));
        gather(table, positions.collect())
    }

    fn load_array(&self, id: TensorId, array: &Array, index: &[Size]) -> Table {
        let mut positions: Vec<_> =
            index.iter().zip(array.shape()).map(|(size, dim)| self.inside(size, *dim)).collect();
        let window = |position: &Grid<Interval>| {
            let (start, end) = span(position.hull())?;
            Some(Window { start, length: end - start, kept: position.as_uniform().is_none() })
        };
        let Some(mut windows) = positions.iter().map(window).collect::<Option<Vec<_>>>() else {
            return Table::uniform(FloatRange::EMPTY);
        };
        while windows.iter().filter(|window| window.kept).map(|window| window.length).product::<usize>() > MOST_CHANNELS
        {
            let longest = windows.iter_mut().filter(|window| window.kept).max_by_key(|window| window.length);
            longest.into_iter().for_each(|window| window.kept = false);
        }
        let is_whole = windows.iter().zip(array.shape()).all(|(window, dim)| window.length == *dim);
        if is_whole && windows.iter().all(|window| !window.kept) {
            return Table::uniform(self.values.range(id));
        }
        let kept = (0..).zip(&windows).filter(|(_, window)| window.kept).map(|(axis, window)| (axis, window.length));
        let table = Table::new(kept.collect(), self.values.cache.extremes(array, windows.clone()));
        if is_whole {
            self.values.entries[id.0].hull.get_or_init(|| table.hull());
        }
        if is_whole && table.axes().iter().all(|(axis, _)| index[*axis as usize].as_symbol().is_some()) {
            return self.load_table(&table, index);
        }
        for (position, window) in positions.iter_mut().zip(&windows) {
            *position = position.map(|cell| cell - Interval::point(window.start as i128));
        }
        gather(&table, table.axes().iter().map(|&(axis, extent)| (positions[axis as usize].clone(), extent)).collect())
    }

    /// An index outside its axis belongs to no run that goes on, or to a side that a guard does not choose.
    fn inside(&self, index: &Size, extent: usize) -> Grid<Interval> {
        self.position(index).map(|cell| cell.meet(&Interval::new(0, extent as i128 - 1)))
    }
}

/// `positions` has the index and the extent for each axis of the table.
fn gather(table: &Table, positions: Vec<(Grid<Interval>, usize)>) -> Table {
    let axes = union(positions.iter().map(|(position, _)| position.axes()));
    let spread: Vec<_> = positions.iter().map(|(position, extent)| (position.spread(&axes), *extent)).collect();
    let length = |cell: Interval| span(cell).map_or(0, |(start, end)| end - start);
    let joins = (0..volume(&axes)).map(|point| spread.iter().map(|(cells, _)| length(cells[point])).product::<usize>());
    if !JOINS.covers(joins.sum()) {
        return Table::uniform(table.hull());
    }
    let cells: Vec<_> = (0..volume(&axes)).map(|point| join_box(table.cells(), &spread, point)).collect();
    // A reshape keeps its source's cells, and need not hold a copy.
    if cells == table.cells() { table.renamed(axes) } else { Table::new(axes, cells) }
}

fn join_box(cells: &[FloatRange], positions: &[(Vec<Interval>, usize)], point: usize) -> FloatRange {
    let [(position, extent), inner @ ..] = positions else { return cells[0] };
    let ((start, end), stride) = (span(position[point]).unwrap_or((0, 0)), cells.len() / extent);
    (start..end).fold(FloatRange::EMPTY, |hull, at| hull.join(&join_box(&cells[at * stride..][..stride], inner, point)))
}

fn span(position: Interval) -> Option<(usize, usize)> {
    let (low, high) = position.low().zip(position.high()).filter(|_| !position.is_bottom())?;
    Some((low.try_into().ok()?, (high + 1).try_into().ok()?))
}
