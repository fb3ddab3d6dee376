//! Loop variables: which of them get a cell for each value, and what sizes over them come to.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::sync::Arc;

use tensorproof_domains::grid::{Axis, Grid, Table, volume};
use tensorproof_domains::size::{Atom, Cond, Size, Symbol};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{Expr, Kind, Lookup, LookupMode};

use super::Evaluator;
use crate::Content;
use crate::primitive::truth;
use crate::syntax::{number, variables_in};

/// The most cells of a table over several axes.
pub const MOST_CELLS: usize = 1 << 12;
/// The most cells of a table over one axis.
pub const MOST_CHANNELS: usize = 1 << 18;
/// The most cells of all parts of one expression together.
const MOST_WORK: usize = 1 << 22;
/// No tensor that fits in the address space has more elements.
pub const MOST_ELEMENTS: i128 = i64::MAX as i128;

#[derive(Clone)]
pub struct Variable {
    pub number: u32,
    pub extent: Size,
    pub values: Grid<Interval>,
    /// Whether it takes every value below its extent, as a lookup's variable does not.
    pub is_loop: bool,
}

/// Why a variable deserves a cell for each value, from the best reason down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    /// It picks a filter of weights that are summed over.
    Filter,
    /// It indexes a table, or a small constant.
    Channel,
    /// It indexes a large constant.
    Weights,
    /// A position or a guard mentions it.
    Position,
}

impl Variable {
    /// One that has a cell for each value.
    pub fn tracked((number, extent): Axis) -> Self {
        thread_local! {
            /// A model's stages track the same few extents again and again.
            static RECENT: RefCell<[Arc<[Interval]>; 8]> = RefCell::default();
        }
        let values = RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.iter().find(|values| values.len() == extent) {
                return known.clone();
            }
            recent.rotate_right(1);
            recent[0] = (0..extent).map(|at| Interval::point(at as i128)).collect();
            recent[0].clone()
        });
        Self { number, extent: extent.into(), values: Grid::new(vec![(number, extent)], values), is_loop: true }
    }

    pub fn is_tracked(&self) -> bool {
        self.values.varies_with(self.number)
    }
}

impl Evaluator<'_> {
    /// Runs inside the loops. Those that matter to the expressions are tracked, as far as the budget of cells goes.
    pub fn within<T>(
        &mut self,
        loops: &[(Symbol, Size)],
        exprs: &[&Expr],
        budget: usize,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let tracked = self.worth_tracking(loops, exprs, budget);
        self.within_tracking(loops, &tracked, run)
    }

    pub fn within_tracking<T>(
        &mut self,
        loops: &[(Symbol, Size)],
        tracked: &[Axis],
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let depth = self.scope.len();
        for (variable, extent) in loops {
            let number = number(variable);
            let variable = match tracked.iter().find(|axis| axis.0 == number) {
                Some(axis) => Variable::tracked(*axis),
                None => {
                    let last = self.position(extent).hull().high().map_or(MOST_ELEMENTS, |high| high - 1);
                    Variable {
                        number,
                        extent: extent.clone(),
                        values: Grid::uniform(Interval::new(0, last)),
                        is_loop: true,
                    }
                }
            };
            self.scope.push(variable);
        }
        let result = run(self);
        self.scope.truncate(depth);
        result
    }

    /// Brings the lookup's variable into scope, with the values of the runs that pass.
    pub fn bind(&mut self, lookup: &Lookup) {
        let positions = self.table(&lookup.index).zip(&self.position(&lookup.extent), |index, extent| {
            let (index, zero, last) = (index.integers(), Interval::point(0), extent - Interval::point(1));
            let position = match lookup.mode {
                LookupMode::Strict => index,
                LookupMode::FromEnd => {
                    index.meet(&Interval::at_least(0)).join(&(index.meet(&Interval::at_most(-1)) + extent))
                }
                LookupMode::Clamp => index.max(zero).min(last),
            };
            position.meet(&Interval::between(Some(0), last.high()))
        });
        // Many wide ranges would each cost a pass over the source, and tell little.
        let is_sharp = positions.cells().len() <= 16 || positions.cells().iter().all(|cell| cell.as_point().is_some());
        let values = if is_sharp { positions } else { Grid::uniform(positions.hull()) };
        self.scope.push(Variable {
            number: number(&lookup.variable),
            extent: lookup.extent.clone(),
            values,
            is_loop: false,
        });
    }

    pub fn variable(&self, number: u32) -> Option<&Variable> {
        self.scope.iter().rfind(|variable| variable.number == number)
    }

    /// The size's value, if the facts fix it.
    pub fn fixed(&self, size: &Size) -> Option<usize> {
        let known = || variables_in(size).is_empty().then(|| self.facts.bounds(size).as_point()).flatten();
        size.as_constant().or_else(known)?.try_into().ok()
    }

    /// The values of a size over dims and the variables in scope.
    pub fn position(&self, size: &Size) -> Grid<Interval> {
        if let Some(atom @ Atom::Symbol(_)) = size.as_atom() {
            return self.atom(atom);
        }
        if variables_in(size).is_empty() {
            return Grid::uniform(self.facts.bounds(size));
        }
        let constant = |value| Grid::uniform(Interval::point(value));
        size.terms().iter().fold(constant(size.constant_term()), |sum, term| {
            let factors = term.factors.iter().map(|atom| self.atom(atom));
            let unit = (term.coefficient != 1).then(|| constant(term.coefficient));
            let product = unit.into_iter().chain(factors).reduce(|product, factor| product.zip(&factor, |a, b| a * b));
            product.map_or(sum.clone(), |product| sum.zip(&product, |a, b| a + b))
        })
    }

    /// How many points loops of these extents have.
    pub fn count<'s>(&self, extents: impl Iterator<Item = &'s Size>) -> Grid<Interval> {
        let natural = |count: Interval| count.max(Interval::point(0));
        let product = extents.fold(Grid::uniform(Interval::point(1)), |count, extent| {
            count.zip(&self.position(extent), |count, extent| count * natural(extent))
        });
        product.map(|count| count.min(Interval::point(MOST_ELEMENTS)))
    }

    /// The condition's truth, as 0 or 1.
    pub fn truth(&self, cond: &Cond) -> Table {
        let sign = |size: &Size, truth_of: fn(Interval) -> (bool, bool)| {
            self.position(size).map(|range| {
                let (may_fail, may_hold) = truth_of(range);
                truth(may_fail || range.is_bottom(), may_hold)
            })
        };
        let all = |parts: &[Cond], unit: bool| {
            parts.iter().fold(Table::uniform(truth(!unit, unit)), |whole, part| {
                whole.zip(&self.truth(part), |a, b| if unit { a.min(b) } else { a.max(b) })
            })
        };
        match cond {
            Cond::Constant(value) => Table::uniform(truth(!value, *value)),
            Cond::NonNegative(size) => {
                sign(size, |it| (!it.leq(&Interval::at_least(0)), !it.leq(&Interval::at_most(-1))))
            }
            Cond::Zero(size) => sign(size, |it| (it.as_point() != Some(0), it.contains(0))),
            Cond::NonZero(size) => sign(size, |it| (it.contains(0), it.as_point() != Some(0))),
            Cond::All(parts) => all(parts, true),
            Cond::Any(parts) => all(parts, false),
        }
    }

    fn atom(&self, atom: &Atom) -> Grid<Interval> {
        match atom {
            Atom::Symbol(Symbol::Loop(number)) => {
                self.variable(*number).map_or_else(|| Grid::uniform(Interval::ALL), |variable| variable.values.clone())
            }
            Atom::Symbol(symbol) => Grid::uniform(self.facts.bounds(&symbol.clone().into())),
            Atom::Floor(a, b) => self.position(a).zip(&self.position(b), Interval::div_floor),
            Atom::Min(a, b) => self.position(a).zip(&self.position(b), Interval::min),
            Atom::Max(a, b) => self.position(a).zip(&self.position(b), Interval::max),
        }
    }

    fn worth_tracking(&self, loops: &[(Symbol, Size)], exprs: &[&Expr], budget: usize) -> Vec<Axis> {
        let fixed =
            |(variable, extent): &(Symbol, Size)| Some((number(variable), self.fixed(extent).filter(|it| *it > 1)?));
        let mut candidates: Vec<_> = loops.iter().filter_map(fixed).collect();
        if candidates.is_empty() {
            return candidates;
        }
        let (mut reasons, mut parts) = (Vec::new(), 1);
        exprs.iter().for_each(|expr| expr.visit(&mut |_| parts += 1));
        exprs.iter().for_each(|expr| self.find_reasons(expr, false, &mut reasons));
        let reason =
            |axis: &Axis| reasons.iter().filter(|(variable, _)| *variable == axis.0).map(|(_, reason)| *reason).min();
        candidates.retain(|axis| reason(axis).is_some());
        // Channels outnumber the other axes of a table; in a large constant they come last.
        candidates.sort_by_key(|axis| {
            (reason(axis), Reverse(if reason(axis) == Some(Reason::Weights) { 0 } else { axis.1 }), Reverse(axis.0))
        });
        let outer = self
            .scope
            .iter()
            .filter(|outer| outer.is_tracked() && reasons.iter().any(|(variable, _)| *variable == outer.number));
        let mut cells = volume(&outer.flat_map(|outer| outer.values.axes().to_vec()).collect::<Vec<_>>());
        candidates.retain(|axis| {
            let limit = match reason(axis) {
                Some(Reason::Position) => budget / 16,
                _ if cells == 1 => MOST_CHANNELS,
                _ => budget,
            };
            let fits = cells.saturating_mul(axis.1) <= limit.min(MOST_WORK / parts);
            cells *= if fits { axis.1 } else { 1 };
            fits
        });
        candidates
    }

    fn find_reasons(&self, expr: &Expr, in_fold: bool, reasons: &mut Vec<(u32, Reason)>) {
        let mut note =
            |size: &Size, reason| reasons.extend(variables_in(size).into_iter().map(|number| (number, reason)));
        match expr.kind() {
            Kind::Load(tensor, index) => {
                let entry = &self.values.entries[tensor.id.0];
                let is_large = || tensor.count().as_usize().is_none_or(|count| count > MOST_CELLS);
                for (axis, size) in (0..).zip(index) {
                    match &entry.content {
                        _ if in_fold && entry.constant => note(size, Reason::Filter),
                        Content::Table(table) if table.varies_with(axis) => note(size, Reason::Channel),
                        Content::Table(_) => {}
                        _ => note(size, if is_large() { Reason::Weights } else { Reason::Channel }),
                    }
                }
            }
            Kind::Size(size) => note(size, Reason::Position),
            Kind::Guard(cond, ..) => cond.sizes().into_iter().for_each(|size| note(size, Reason::Position)),
            _ => {}
        }
        let in_fold = in_fold || matches!(expr.kind(), Kind::Fold(_));
        expr.children().for_each(|child| self.find_reasons(child, in_fold, reasons));
    }
}
