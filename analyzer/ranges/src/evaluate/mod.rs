//! Evaluates a stage's expression on tables.

mod fold;
mod load;
mod open;
mod product;
mod scope;
mod source;

use std::cell::Cell;

use rustc_hash::FxHashMap;
use tensorproof_domains::Lattice;
use tensorproof_domains::float::{Arithmetic, FloatRange, Format};
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_domains::size::Facts;
use tensorproof_ir::stage::{Binary, CastMode, Distribution, Expr, Kind, Plan, TensorId, Unary};
use tensorproof_ir::{Class, DType};

pub use self::fold::{binds, product, sum};
pub use self::scope::{MOST_CELLS, MOST_CHANNELS, Variable};
use crate::Values;
use crate::cellwise::Cellwise;
use crate::primitive::{self, anything, wrap};

pub struct Evaluator<'a> {
    pub values: &'a Values,
    pub plan: &'a Plan,
    pub facts: &'a Facts,
    /// The loop and lookup variables, innermost last.
    pub scope: Vec<Variable>,
    /// The next number for a variable of an inlined definition.
    pub fresh: Cell<u32>,
    /// Parts of the expression whose values are taken as given.
    pub pins: Vec<(Expr, Table)>,
    pub assumed: Assumed,
    /// The integer parts that were evaluated, by address. Each is held, so that no other gets its address.
    seen: FxHashMap<*const Kind, (Expr, Seen)>,
    /// The combined elements of a scatter, before they wrap.
    pub combined: FloatRange,
    /// Whether the part lies inside a fold that carries narrow floats in `float32`.
    carried: bool,
    /// Whether the part is inlined from another step, or evaluated under an assumption.
    speculative: bool,
}

/// The values of an integer part.
#[derive(Clone, Copy)]
pub struct Seen {
    /// Before they wrap.
    pub exact: FloatRange,
    pub may_be_zero: bool,
}

/// Departures from the derived tables, with which a node is judged apart from its operands' faults.
#[derive(Default)]
pub struct Assumed {
    pub tables: FxHashMap<TensorId, Table>,
    /// Tensors whose elements are taken to lie in the range.
    pub limited: Vec<(TensorId, FloatRange)>,
}

impl<'a> Evaluator<'a> {
    pub fn new(values: &'a Values, plan: &'a Plan, facts: &'a Facts) -> Self {
        Self {
            values,
            plan,
            facts,
            scope: Vec::new(),
            fresh: Cell::new(1 << 24),
            pins: Vec::new(),
            assumed: Assumed::default(),
            seen: FxHashMap::default(),
            combined: FloatRange::EMPTY,
            carried: false,
            speculative: false,
        }
    }

    pub fn table(&mut self, expr: &Expr) -> Table {
        if let Some((_, table)) = self.pins.iter().rfind(|(pinned, _)| pinned == expr) {
            return self.flushed(expr.dtype, table.clone());
        }
        let exact = self.unwrapped(expr);
        let Some(limits) = expr.dtype.limits() else { return exact };
        let hull = exact.hull();
        let may_wrap = !matches!(expr.kind(), Kind::Load(..) | Kind::Literal(_)) && wrap(limits, hull) != hull;
        let table = if may_wrap { exact.map(|cell| wrap(limits, cell)) } else { exact };
        if !self.speculative {
            let unseen = || (expr.clone(), Seen { exact: FloatRange::EMPTY, may_be_zero: false });
            let (_, seen) = self.seen.entry(expr.kind()).or_insert_with(unseen);
            seen.exact = seen.exact.join(&hull);
            seen.may_be_zero |= table.cells().iter().any(|cell| cell.contains(0.0));
        }
        table
    }

    pub fn seen(&self, part: &Expr) -> Option<Seen> {
        self.seen.get(&std::ptr::from_ref(part.kind())).map(|(_, seen)| *seen)
    }

    /// Evaluates parts that are not the step's own, so that nothing is recorded of them.
    pub fn speculate<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.speculative, true);
        let result = run(self);
        self.speculative = outer;
        result
    }

    /// Runs with no variable tracked, so that tables vary only as the pins do.
    pub fn untracked<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let flat = |variable: &Variable| Variable { values: Grid::uniform(variable.values.hull()), ..variable.clone() };
        let flattened = self.scope.iter().map(flat).collect();
        let outer = std::mem::replace(&mut self.scope, flattened);
        let result = run(self);
        self.scope = outer;
        result
    }

    pub fn with_pin<T>(&mut self, part: &Expr, table: Table, run: impl FnOnce(&mut Self) -> T) -> T {
        self.pins.push((part.clone(), table));
        let result = self.speculate(run);
        self.pins.pop();
        result
    }

    /// How operations on the type round here.
    pub fn arithmetic(&self, dtype: DType) -> Arithmetic {
        self.storage(if self.carried { dtype.widened() } else { dtype })
    }

    /// How the type rounds outside a fold.
    pub fn storage(&self, dtype: DType) -> Arithmetic {
        let flush_subnormals = self.values.contract.target.flush_subnormals;
        Arithmetic { format: dtype.format().unwrap_or(Format::F64), flush_subnormals }
    }

    /// How far two readings of one element may differ, where only one of them is flushed.
    pub fn flush_error(&self, dtype: DType) -> f64 {
        let storage = self.storage(dtype);
        if storage.flush_subnormals { storage.underflow_error() } else { 0.0 }
    }

    /// How a fold rounds its sums and products.
    pub fn accumulator(&self, dtype: DType) -> Arithmetic {
        self.storage(if self.values.contract.target.native_accumulation { dtype } else { dtype.widened() })
    }

    /// The values before an integer wraps.
    pub fn unwrapped(&mut self, expr: &Expr) -> Table {
        let dtype = expr.dtype;
        match expr.kind() {
            Kind::Literal(value) => self.flushed(dtype, Table::uniform(primitive::of_scalar(dtype, value.0))),
            Kind::Size(size) => self.position(size).map(|range| FloatRange::from(range).meet(&anything(dtype))),
            Kind::Load(..) => {
                let table = self.load(expr);
                self.flushed(dtype, table)
            }
            Kind::Unary(op, a) => self.unary(*op, a),
            Kind::Binary(op, a, b) => {
                let mut table = self.binary(*op, a, b);
                if dtype.is_float() && *op == Binary::Mul {
                    table = self.scaled_back(table, a, b);
                }
                if dtype.is_float() { self.relate(expr, table) } else { table }
            }
            Kind::Cast(mode, a) => self.cast(*mode, a, dtype),
            Kind::Select(cond, a, b) => {
                let cond = self.table(cond);
                self.choose(&cond, a, b)
            }
            Kind::Guard(cond, a, b) => self.choose(&self.truth(cond), a, b),
            Kind::Fold(fold) => self.fold(fold, dtype),
            Kind::Lookup(lookup, body) => {
                self.bind(lookup);
                let table = self.table(body);
                self.scope.pop();
                table
            }
            Kind::Random(Distribution::Uniform) => Table::uniform(FloatRange::new(0.0, 1.0)),
            Kind::Random(Distribution::Normal) => Table::uniform(match self.values.contract.noise {
                Some(deviations) => self.storage(dtype).round(FloatRange::within(deviations)),
                None => anything(dtype).finite_part(),
            }),
        }
    }

    fn flushed(&self, dtype: DType, table: Table) -> Table {
        let storage = self.storage(dtype);
        if storage.flush_subnormals && dtype.is_float() { table.map(|cell| storage.flush(cell)) } else { table }
    }

    fn unary(&mut self, op: Unary, a: &Expr) -> Table {
        let (table, dtype, arithmetic) = (self.table(a), a.dtype, self.arithmetic(a.dtype));
        match (dtype.class(), dtype.limits()) {
            (Class::Float(_), _) if op == Unary::IsNan => table.map(|a| primitive::float_unary(op, arithmetic, a)),
            (Class::Float(_), _) => self.values.cache.apply(Cellwise::Unary { op, dtype, arithmetic }, &table, &table),
            (_, Some(limits)) => table.map(|a| primitive::integer_unary(op, limits, a.integers().meet(&limits)).into()),
            _ => Table::uniform(anything(if op == Unary::IsNan { DType::Bool } else { dtype })),
        }
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr) -> Table {
        let (dtype, arithmetic) = (a.dtype, self.arithmetic(a.dtype));
        let (mut x, mut y) = (self.table(a), self.table(b));
        (x, y) = (self.as_meant(op, a, b, x), self.as_meant(op, b, a, y));
        if op == Binary::Add && dtype.is_float() {
            (x, y) = (self.as_first_term(x, b), self.as_first_term(y, a));
        }
        let is_one_value = matches!(op, Binary::Mul | Binary::Equal)
            && self.same(a, b)
            && !a.contains(|part| matches!(part.kind(), Kind::Random(_)));
        match (dtype.class(), dtype.limits()) {
            (Class::Float(_), _) if is_one_value && op == Binary::Equal => {
                x.map(|x| primitive::truth(x.nan, !x.without_nan().is_bottom()))
            }
            _ if matches!(op, Binary::Equal | Binary::Less | Binary::LessEqual) => {
                x.zip(&y, |x, y| primitive::compare(op, x, y))
            }
            (Class::Float(_), _) if is_one_value => x.map(|x| primitive::stored(dtype, arithmetic.round(x.square()))),
            (Class::Float(_), _) => {
                let whole = !b.dtype.is_float();
                let table = self.values.cache.apply(Cellwise::Binary { op, arithmetic, whole }, &x, &y);
                if dtype.bits() < 16 { table.map(|cell| primitive::stored(dtype, cell)) } else { table }
            }
            (_, Some(_)) if b.dtype.is_float() => {
                x.zip(&y, |x, y| Arithmetic::from(Format::F64).pow(x, y, false).map_monotone(f64::trunc))
            }
            (_, Some(limits)) => {
                let other = b.dtype.limits().unwrap_or(limits);
                x.zip(&y, |x, y| {
                    let (x, y) = (x.integers().meet(&limits), y.integers().meet(&other));
                    let exact = if is_one_value { x.pow(2) } else { primitive::integer_binary(op, limits, x, y) };
                    exact.into()
                })
            }
            _ => Table::uniform(FloatRange::ALL),
        }
    }

    fn cast(&mut self, mode: CastMode, a: &Expr, to: DType) -> Table {
        let flush_subnormals = self.values.contract.target.flush_subnormals;
        self.table(a).map(primitive::cast(mode, a.dtype, to, flush_subnormals))
    }

    fn choose(&mut self, cond: &Table, then: &Expr, otherwise: &Expr) -> Table {
        match cond.hull().as_point() {
            Some(truth) => self.as_chosen(if truth == 1.0 { then } else { otherwise }),
            None => {
                let sides = self.as_chosen(then).zip(&self.as_chosen(otherwise), |then, otherwise| (then, otherwise));
                cond.zip(&sides, |cond, (then, otherwise)| primitive::select(cond, then, otherwise))
            }
        }
    }
}
