//! A chain of elementwise stages as one function of its source, evaluated on pieces of the source's range.
//!
//! Plain ranges forget that both sides of `x * sigmoid(x)`, or a `Where` and its condition, read one
//! `x`. On a short piece that hardly matters.

use tensorproof_domains::float::FloatRange;
use tensorproof_domains::grid::{Table, join_all};
use tensorproof_domains::{Budget, Lattice};
use tensorproof_ir::stage::{Binary, Expr, Kind, Step, TensorId};

use crate::evaluate::Evaluator;
use crate::syntax::{find_part, is_pointwise, load_of};

pub const OPENED: Budget = Budget::new(48, "definitions opened to relate two values");

/// A range cut up.
pub struct Pieces {
    /// The finite pieces in order, then minus infinity, infinity and NaN, each empty unless it is a member.
    pub table: Table,
    finite: usize,
}

impl Evaluator<'_> {
    /// The table of a step's own expression.
    pub fn stage(&mut self, step: &Step, expr: &Expr) -> Table {
        let table = self.table(expr);
        if let Some(passing) = self.selected(expr) {
            return table.map(|cell| cell.meet(&passing));
        }
        let is_square = matches!(expr.kind(), Kind::Binary(Binary::Mul, a, b) if a == b);
        let source =
            (step.contents.is_none() && !is_square && is_pointwise(expr)).then(|| self.values.shared_source(expr));
        source
            .flatten()
            .and_then(|source| self.by_pieces(expr, source))
            .map_or(table.clone(), |sharper| table.meet(&sharper))
    }

    /// The expression as a function of the source, and the largest part of it through which it reads the source.
    pub fn chain(&self, expr: &Expr, source: TensorId) -> Option<(Expr, Expr)> {
        let chain = self.inline(expr, &|tensor| self.values.descends_from(tensor.id, source), &mut OPENED.fuel());
        let mut pivot = load_of(&chain, source)?;
        while let Some(parent) = sole_parent(&chain, pivot).filter(|parent| **parent != chain) {
            pivot = parent;
        }
        let pivot = pivot.clone();
        Some((chain, pivot))
    }

    /// Cuts the pivot's range finely near zero, and at each number that the chain compares with.
    pub fn pieces(&mut self, chain: &Expr, pivot: &Expr, range: FloatRange) -> Pieces {
        let mut compared = vec![0.0];
        chain.visit(&mut |part| {
            if let Kind::Binary(Binary::Equal | Binary::Less | Binary::LessEqual, a, b) = part.kind() {
                let others = [a, b].into_iter().filter(|side| !side.contains(|part| part == pivot));
                compared
                    .extend(others.flat_map(|side| self.range_of(side).finite()).flat_map(|(low, high)| [low, high]));
            }
        });
        let mut cells = cut(range, !pivot.dtype.is_float(), compared);
        let finite = cells.len();
        let specials = [f64::NEG_INFINITY, f64::INFINITY, f64::NAN];
        cells.extend(specials.map(|special| range.meet(&FloatRange::point(special))));
        Pieces { table: Table::new(vec![(self.fresh_variable(), cells.len())], cells), finite }
    }

    fn by_pieces(&mut self, expr: &Expr, source: TensorId) -> Option<Table> {
        let (chain, pivot) = self.chain(expr, source)?;
        let arguments = self.speculate(|this| this.table(&pivot));
        let (pieces, results) = self.untracked(|this| {
            let pieces = this.pieces(&chain, &pivot, arguments.hull());
            let results = this.with_pin(&pivot, pieces.table.clone(), |this| this.table(&chain));
            (pieces, results)
        });
        // An enclosing chain's pieces may still vary.
        let results = results.without(|variable| !pieces.table.varies_with(variable)).spread(pieces.table.axes());
        Some(pieces.image(&results, &arguments))
    }
}

impl Pieces {
    /// For each argument, the join of the results of the pieces that it meets.
    fn image(&self, results: &[FloatRange], arguments: &Table) -> Table {
        let (finite, specials) = self.table.cells().split_at(self.finite);
        // Most arguments hold zero, so the joins from there outward are kept.
        let middle = finite.partition_point(|piece| piece.high() < 0.0);
        let mut outward = results[..self.finite].to_vec();
        (middle + 1..self.finite).for_each(|at| outward[at] = outward[at].join(&outward[at - 1]));
        (0..middle.min(self.finite.saturating_sub(1)))
            .rev()
            .for_each(|at| outward[at] = outward[at].join(&outward[at + 1]));
        arguments.map(|argument| {
            let span = argument.finite().map_or(0..0, |(low, high)| {
                finite.partition_point(|piece| piece.high() < low)..finite.partition_point(|piece| piece.low() <= high)
            });
            let image = match () {
                () if span.is_empty() => FloatRange::EMPTY,
                () if span.contains(&middle) => outward[span.start].join(&outward[span.end - 1]),
                () => join_all(&results[span]),
            };
            let met =
                specials.iter().zip(&results[self.finite..]).filter(|(special, _)| !argument.meet(special).is_bottom());
            if argument.is_finite() { image } else { met.fold(image, |image, (_, result)| image.join(result)) }
        })
    }
}

/// The part that holds every occurrence of `part` as a direct child, if they all have equal parents.
fn sole_parent<'e>(expr: &'e Expr, part: &Expr) -> Option<&'e Expr> {
    let is_parent = |candidate: &Expr| candidate.children().any(|child| child == part);
    let first = find_part(expr, &mut |candidate| is_parent(candidate).then_some(candidate))?;
    (!expr.contains(|candidate| is_parent(candidate) && candidate != first)).then_some(first)
}

/// Pieces that cover the finite members, or the integers among them, in order. Each sharp number is a piece alone.
fn cut(range: FloatRange, whole: bool, sharp: Vec<f64>) -> Vec<FloatRange> {
    let Some((low, high)) = range.finite() else { return Vec::new() };
    let powers = (-24..-3).step_by(4).chain(3..128).chain((128..1024).step_by(32)).map(|exponent| 2f64.powi(exponent));
    let sizes = (1..=48).map(|eighths| f64::from(eighths) / 8.0).chain(powers);
    let mut cuts: Vec<_> = sizes.filter(|size| *size < range.magnitude()).flat_map(|size| [size, -size]).collect();
    cuts.extend(sharp.iter().flat_map(|number| [*number, number.next_up()]));
    cuts.retain(|cut| low < *cut && *cut <= high);
    cuts.sort_by(f64::total_cmp);
    cuts.dedup();
    let ends = cuts.iter().map(|cut| cut.next_down()).chain([high]);
    let piece = |(start, end): (f64, f64)| match () {
        // Beyond 2^53 there are integers between neighbouring ends.
        () if whole && end.abs() > 4e15 => FloatRange::new(start.ceil(), end.next_up().ceil().min(high)),
        () if whole => FloatRange::new(start.ceil(), end.floor()),
        () => FloatRange::new(start, end),
    };
    std::iter::once(low).chain(cuts.iter().copied()).zip(ends).map(piece).filter(|piece| !piece.is_bottom()).collect()
}
