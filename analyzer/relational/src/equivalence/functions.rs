//! Numbers the functions of both models in one table, so that equal numbers mean equal values.
//!
//! A function is found by its skeleton, which is all of it but the coefficients, and then by comparing those.

use rustc_hash::FxHashMap;
use tensorproof_domains::Interval;
use tensorproof_domains::budget::Budget;
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, FoldOp, Literal, LookupMode, TensorId, Unary};
use tensorproof_limits::Deadline;

use super::Rounded;
use super::coefficient::Coefficient;
use super::constants::{Constants, roundoff};
use super::sum::{Call, FunctionId, Monomial, Sum, Term};
use super::table::{Mismatch, Table};
use super::variables::{BINDER, Parameters, SUMMED, by_first_use, loops, variable};
use crate::scope::Scope;

const CANDIDATES: Budget = Budget::new(64, "layers that differ in their weights alone");

/// What a function does with its operands. Only integers have a type, since floats stand for real numbers.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Head {
    // These have arguments but no operands.
    Input(String),
    /// 1 where an input that holds only 0 and 1 has that value, and 0 elsewhere.
    Bit(String, bool),
    /// Its argument, as a number.
    Size,
    /// What takes no part in arithmetic: an infinity, a NaN, a very large integer.
    Literal(Literal),
    Constant(TensorId),
    /// A result of an operation on whole tensors, each of which is a [`Head::Tensor`]. Equal numbers in
    /// different types wrap and divide differently, so an operand comes with its type.
    Output {
        operation: usize,
        operands: Vec<(Option<DType>, FunctionId)>,
        position: usize,
    },
    /// Equal to nothing else.
    Unique(usize),

    Identity,
    Reciprocal,
    /// The first operand, brought between the limits that follow it.
    Clamp {
        low: bool,
        high: bool,
    },
    Unary(Unary, Option<DType>),
    Binary(Binary, Option<DType>),
    Cast(CastMode, Option<DType>, DType),
    Select,
    /// Its operands are a guard, as 0 or 1, and a body.
    Fold(FoldOp, Option<DType>),
    /// Its operands are an index and a body. Without a mode, the index is always in range.
    Lookup(Option<LookupMode>),
    /// A whole tensor, written over a [`Head::Tensor`].
    Scatter {
        base: FunctionId,
        modes: Vec<LookupMode>,
        combine: Option<(Binary, Option<DType>)>,
    },
    /// A whole tensor, whose binders are its axes.
    Tensor,
}

impl Head {
    /// Whether scaling the operands by this number scales the result alike.
    fn passes_scale(&self, scale: f64) -> bool {
        match self {
            Self::Identity => true,
            Self::Clamp { .. } | Self::Binary(Binary::Min | Binary::Max, None) => scale > 0.0,
            _ => false,
        }
    }

    fn commutes(&self) -> bool {
        use Binary::{Add, And, Equal, Max, Min, Mul, Or, Xor};
        matches!(self, Self::Binary(Add | Mul | Min | Max | And | Or | Xor | Equal, _))
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Skeleton {
    head: Head,
    /// The extents of the variables from [`BINDER`] on.
    binders: Vec<Size>,
    operands: Vec<Vec<Monomial>>,
    /// For each term, the index into its table, and that table's extents.
    tables: Vec<(Vec<Size>, Vec<usize>)>,
}

pub struct Functions {
    pub constants: Constants,
    pub rounded: Rounded,
    /// Where a function differed from another in its constants alone.
    pub near_misses: Vec<Vec<i128>>,
    by_skeleton: FxHashMap<Skeleton, Vec<FunctionId>>,
    /// For each function, its head and the table of each term.
    entries: Vec<(Head, Vec<Table>)>,
    /// The functions that are known to give whole numbers alone, with their ranges.
    whole_numbers: FxHashMap<FunctionId, Interval>,
}

impl Functions {
    pub fn new(deadline: &Deadline) -> Self {
        let (rounded, near_misses, by_skeleton, entries, whole_numbers) = Default::default();
        Self { constants: Constants::new(deadline), rounded, near_misses, by_skeleton, entries, whole_numbers }
    }

    pub fn head(&self, function: FunctionId) -> &Head {
        &self.entries[function.0].0
    }

    pub fn whole_numbers(&self, function: FunctionId) -> Option<Interval> {
        self.whole_numbers.get(&function).copied()
    }

    pub fn note_whole_numbers(&mut self, function: FunctionId, range: Interval) {
        self.whole_numbers.entry(function).or_insert(range);
    }

    /// A function without operands.
    pub fn leaf(&mut self, head: Head, arguments: Vec<Size>) -> Term {
        let (binders, operands, tables) = Default::default();
        Call { function: self.number(Skeleton { head, binders, operands, tables }, Vec::new()).0, arguments }.into()
    }

    /// A value of which nothing is known.
    pub fn unique(&mut self, scope: &Scope) -> Term {
        self.leaf(Head::Unique(self.entries.len()), scope.position())
    }

    /// The head applied to the operands, as a multiple of a call. The scope does not have the binders yet.
    pub fn apply(&mut self, head: Head, binders: &[(Symbol, Size)], operands: &[Sum], scope: &Scope) -> Term {
        let variables: Vec<_> = binders.iter().map(|(variable, _)| variable.clone()).collect();
        let order = match head {
            Head::Fold(FoldOp::Max | FoldOp::Min | FoldOp::Mean | FoldOp::Product, _) => {
                by_first_use(&variables, operands.iter().rev().flat_map(Sum::positions))
            }
            _ => (0..binders.len()).collect(),
        };
        let extents: Vec<_> = order.iter().map(|old| scope.simplify(&binders[*old].1)).collect();
        let inner = scope.with(&loops(BINDER, &extents));
        let renamed = |symbol: &Symbol| {
            order.iter().position(|old| variables[*old] == *symbol).map(|new| variable(BINDER, new).into())
        };
        let bound: Vec<_> =
            operands.iter().filter(|_| !binders.is_empty()).map(|sum| sum.substitute(&renamed, &inner)).collect();
        let mut operands: Vec<_> = if binders.is_empty() { operands } else { &bound }.iter().collect();
        if head.commutes() {
            operands.sort_by(|a, b| {
                a.terms().iter().map(|term| &term.monomial).cmp(b.terms().iter().map(|term| &term.monomial))
            });
        }

        let mut parameters = Parameters::default();
        let mut over_parameters = |term: &Term| {
            let mut monomial = term.monomial.map_sizes(&mut |size| parameters.of(size));
            monomial.guards.sort();
            monomial
        };
        let monomials = operands.iter().map(|sum| sum.terms().iter().map(&mut over_parameters).collect()).collect();
        let binders = extents.iter().map(|extent| parameters.of(extent)).collect();
        let mut skeleton = Skeleton { head, binders, operands: monomials, tables: Vec::new() };
        let mut tables = Vec::new();
        for term in operands.iter().flat_map(|sum| sum.terms()) {
            let innermost = inner.with(&loops(SUMMED, &term.monomial.loops));
            let Some((table, index)) = Table::new(&term.coefficient, &innermost, &parameters) else {
                return self.unique(scope);
            };
            skeleton.tables.push((index.iter().map(|at| parameters.of(at)).collect(), table.extents().to_vec()));
            tables.push(table);
        }
        let arguments = parameters.arguments();
        let indices = skeleton.tables.iter().flat_map(|(index, _)| index);
        let sizes = skeleton.operands.iter().flatten().flat_map(Monomial::positions);
        // Two lost sizes look alike, and need not be.
        if sizes.chain(indices).chain(&skeleton.binders).chain(&arguments).any(Size::is_lost) {
            return self.unique(scope);
        }
        let (function, coefficient) = self.number(skeleton, tables);
        Term { coefficient, ..Call { function, arguments }.into() }
    }

    /// The function, and the number by which it must be multiplied.
    fn number(&mut self, skeleton: Skeleton, tables: Vec<Table>) -> (FunctionId, Coefficient) {
        let mut candidates = self.by_skeleton.get(&skeleton).cloned().unwrap_or_default();
        // Those that are spelt alike cost nothing to compare, and are likeliest.
        let is_spelt_alike = |id: &FunctionId| tables.iter().zip(&self.entries[id.0].1).all(|(a, b)| a.is_spelt_as(b));
        candidates.sort_by_cached_key(|id| !is_spelt_alike(id));
        let spelt_alike = candidates.partition_point(is_spelt_alike);
        if !CANDIDATES.covers(candidates.len() - spelt_alike) {
            candidates.truncate(spelt_alike + CANDIDATES.steps);
        }
        let mut near_misses = Vec::new();
        for id in candidates {
            let known = &self.entries[id.0].1;
            let distance = |ratio: &Coefficient| {
                let each = tables.iter().zip(known).map(|(table, known)| table.distance(known, ratio, &self.constants));
                Ok::<_, Mismatch>((each.collect::<Result<Vec<_>, _>>()?, ratio.clone()))
            };
            let found = distance(&Coefficient::ONE).or_else(|mismatch| {
                let first = tables.first().zip(known.first()).filter(|_| skeleton.head.passes_scale(1.0));
                let is_rounded = tables.iter().any(Table::has_fractions)
                    || known.iter().any(Table::has_fractions) && !tables.iter().any(Table::may_be_integers);
                let roundoff = if is_rounded { roundoff(DType::F32) } else { 0.0 };
                let ratio = first.and_then(|(table, known)| table.ratio_to(known, &self.constants, roundoff));
                let ratio = ratio.filter(|ratio| skeleton.head.passes_scale(ratio.scale));
                ratio.and_then(|ratio| distance(&ratio).ok()).ok_or(mismatch)
            });
            match found {
                Ok((distances, ratio)) => {
                    distances.into_iter().for_each(|distance| self.rounded.note(distance));
                    return (id, ratio);
                }
                Err(mismatch) => near_misses.extend((!mismatch.at.is_empty()).then_some(mismatch.at)),
            }
        }
        self.near_misses.extend(near_misses);
        let id = FunctionId(self.entries.len());
        self.entries.push((skeleton.head.clone(), tables));
        self.by_skeleton.entry(skeleton).or_default().push(id);
        (id, Coefficient::ONE)
    }
}
