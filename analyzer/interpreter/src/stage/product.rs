//! Finds sums of products, whatever operator they come from, and computes them as matrix products.
//!
//! Loops that both factors use form the batch, and those that only one uses are its rows. A factor that is
//! a strided view of a tensor is used where it lies; any other is written out first, as in im2col.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Atom, Cond, Size, Symbol};
use tensorproof_ir::stage::{Binary, CastMode, Expr, Fold, FoldOp, Kind, Tensor, TensorId, axis_variable};
use tensorproof_ir::{Array, DType};

use super::compile::variable_bound;
use super::matrix::{Element, Layout, multiply};
use super::points::{Formula, Loop, extent_of, number_of};
use super::{Nest, Operands};
use crate::meter::Meter;
use crate::{Fault, scalar};

/// Below this many multiplications, packing costs more than it saves.
const LEAST_WORK: usize = 512;
/// How many multiplications of a matrix product make a step.
const MULTIPLICATIONS_IN_A_STEP: usize = 24;

pub struct Product {
    /// Its axes are the batch, the first factor's free loops, and the second's.
    pub result: Tensor,
    /// The type of the sum that it stands for.
    dtype: DType,
    pub batch: Vec<Loop>,
    pub terms: Vec<Loop>,
    pub factors: [Factor; 2],
}

pub struct Factor {
    pub expr: Expr,
    /// The loops that only this factor uses.
    pub free: Vec<Loop>,
}

/// A factor's elements, with where each matrix of the batch starts.
pub struct Matrices {
    pub array: Array,
    pub starts: Vec<usize>,
    /// Its rows are the factor's free loops, and its columns the terms.
    pub layout: Layout,
}

/// Replaces each sum of products that is computed at every point by a load of its result.
pub fn hoist(expr: &Expr, loops: &[Loop], meter: &Meter, products: &mut Vec<Product>) -> Expr {
    match expr.kind() {
        Kind::Fold(fold) => {
            let id = TensorId(usize::MAX - products.len());
            let Some((product, load)) = Product::recognise(expr, fold, loops, id, meter) else { return expr.clone() };
            products.push(product);
            load.cast(expr.dtype)
        }
        Kind::Unary(..) | Kind::Binary(..) | Kind::Cast(..) | Kind::Select(..) if has_fold(expr) => {
            expr.rebuild(&mut |child| hoist(child, loops, meter, products), &mut Size::clone)
        }
        _ => expr.clone(),
    }
}

fn has_fold(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Fold(_)) || expr.children().any(has_fold)
}

impl Product {
    fn recognise(expr: &Expr, fold: &Fold, loops: &[Loop], id: TensorId, meter: &Meter) -> Option<(Self, Expr)> {
        let (dtype, settings) = (expr.dtype, meter.settings);
        let is_native = settings.target.native_accumulation && dtype != dtype.widened();
        if fold.op != FoldOp::Sum || is_native || !matches!(fold.body.kind(), Kind::Binary(Binary::Mul, ..)) {
            return None;
        }
        let term = |(variable, extent): &(Symbol, Size)| Some((number_of(variable).ok()?, extent.as_usize()?));
        let terms: Vec<Loop> = fold.loops.iter().map(term).collect::<Option<_>>()?;
        if extent_of(loops).saturating_mul(extent_of(&terms)) < LEAST_WORK
            || (fold.inhabited && fold.guard != Cond::TRUE)
        {
            return None;
        }
        let (expr, axes) = split_groups(expr, loops);
        let Kind::Fold(Fold { body, guard, .. }) = expr.kind() else { return None };
        let Kind::Binary(_, a, b) = body.kind() else { return None };
        let used = [symbols_of(a)?, symbols_of(b)?];
        let mut guards = [Cond::TRUE, Cond::TRUE];
        for part in guard.conjuncts() {
            let is_term = |symbol: &Symbol| fold.loops.iter().any(|(variable, _)| variable == symbol);
            let fits =
                |side: &usize| part.symbols().iter().all(|symbol| is_term(symbol) || used[*side].contains(symbol));
            (0..2).find(fits)?;
            (0..2).filter(fits).for_each(|side| guards[side] = guards[side].clone() & part.clone());
        }
        let axes_in = |first: bool, second: bool| {
            let users = |(variable, _): &Loop| used.each_ref().map(|used| used.contains(&axis_variable(*variable)));
            axes.iter().filter(move |(axis, _)| users(axis) == [first, second])
        };
        let loops_in = |first, second| axes_in(first, second).map(|(axis, _)| *axis).collect::<Vec<_>>();
        let (batch, free) = (loops_in(true, true), [loops_in(true, false), loops_in(false, true)]);
        if extent_of(&free[0]).saturating_mul(extent_of(&free[1])) == 1 {
            return None;
        }
        let carried = if dtype.widened() == DType::F32 && !settings.rounds_otherwise { DType::F32 } else { DType::F64 };
        let kept = axes_in(true, true).chain(axes_in(true, false)).chain(axes_in(false, true));
        let (shape, index): (Vec<_>, Vec<_>) = kept.map(|((_, extent), at)| (Size::from(*extent), at.clone())).unzip();
        let result = Tensor { id, dtype: carried, shape: shape.into() };
        let factor = |side: usize, expr: &Expr| Factor {
            expr: Expr::guard(guards[side].clone(), expr.cast(carried), 0.0),
            free: free[side].clone(),
        };
        let load = result.at(&index);
        Some((Self { result, dtype, batch, terms, factors: [factor(0, a), factor(1, b)] }, load))
    }

    /// `None` where only the plain loops can tell what happens.
    pub fn compute(&self, operands: &Operands, meter: &Meter) -> Option<Array> {
        meter.spend(self.steps()).ok()?;
        let [a, b] = [0, 1].map(|side| self.matrices(side, operands, meter).ok().flatten());
        let (a, b) = (a?, b?);
        if self.dtype.is_integer() {
            // Every partial sum is then exact in `f64`, and inside the type.
            let largest = |array| crate::floats(array).into_iter().fold(0.0, |most, value| value.abs().max(most));
            let reach = largest(&a.array) * largest(&b.array) * extent_of(&self.terms) as f64;
            if reach >= (scalar::limits(self.dtype).1 as f64).min(2f64.powi(53)) {
                return None;
            }
        }
        let shape = self.result.fixed_shape()?;
        let count = meter.admit(self.result.dtype, &shape).ok()?;
        match self.result.dtype {
            DType::F32 => Array::from_vec(DType::F32, shape, products::<f32>(&a, &b, count, meter)?),
            _ => Array::from_vec(DType::F64, shape, products::<f64>(&a, &b, count, meter)?),
        }
    }

    pub fn steps(&self) -> usize {
        let loops = [&self.batch[..], &self.factors[0].free, &self.factors[1].free, &self.terms];
        extent_of(&loops.concat()) / MULTIPLICATIONS_IN_A_STEP
    }

    /// The loops over which a factor is written out.
    pub fn loops_of(&self, side: usize) -> Vec<Loop> {
        [&self.batch[..], &self.terms, &self.factors[side].free].concat()
    }

    /// `None` if the factor's own arithmetic overflows.
    pub fn matrices(&self, side: usize, operands: &Operands, meter: &Meter) -> Result<Option<Matrices>, Fault> {
        let factor = &self.factors[side];
        if let Some(view) = self.view(factor, operands).filter(|_| !meter.settings.target.flush_subnormals) {
            meter.spend(view.array.len() / 4)?;
            let prepared = meter.settings.weights.prepared(&view.array);
            return Ok(Some(Matrices { array: prepared.unwrap_or(view.array), ..view }));
        }
        let written = Nest::carrying(&factor.expr, self.loops_of(side), operands, meter)?.fill(meter)?;
        let (rows, columns) = (extent_of(&factor.free), extent_of(&self.terms));
        Ok(written.overflowed.is_none().then(|| Matrices {
            array: written.array,
            starts: (0..extent_of(&self.batch)).map(|item| item * rows * columns).collect(),
            layout: Layout { rows, columns, row_stride: 1, column_stride: rows },
        }))
    }

    /// The factor as strides into a tensor, if it is one that stays inside along every axis.
    fn view(&self, factor: &Factor, operands: &Operands) -> Option<Matrices> {
        let mut expr = &factor.expr;
        while let Kind::Cast(CastMode::Plain, inner) = expr.kind()
            && (expr.dtype == DType::F64 || (expr.dtype == DType::F32 && inner.dtype.bits() < 32))
        {
            expr = inner;
        }
        let Kind::Load(tensor, index) = expr.kind() else { return None };
        let (array, loops) = (operands(tensor.id), [&self.batch[..], &factor.free, &self.terms].concat());
        // A small part of a large tensor is cheaper to copy than the whole is to convert.
        if array.len() / 4 > extent_of(&loops) || array.shape().len() != index.len() {
            return None;
        }
        let (mut start, mut strides) = (0, vec![0usize; loops.len()]);
        for (size, &extent) in index.iter().zip(array.shape()) {
            let formula = Formula::new(size).ok().filter(Formula::is_affine)?;
            let mut most = usize::try_from(formula.constant).ok().filter(|least| *least < extent)?;
            start = start * extent + most;
            strides.iter_mut().for_each(|stride| *stride *= extent);
            for (variable, coefficient) in formula.linear {
                let position = loops.iter().position(|(candidate, _)| *candidate == variable)?;
                let (coefficient, last) = (usize::try_from(coefficient).ok()?, loops[position].1 - 1);
                most = most.checked_add(coefficient.checked_mul(last)?).filter(|most| *most < extent)?;
                strides[position] += if last == 0 { 0 } else { coefficient };
            }
        }
        let (batch_strides, rest) = strides.split_at(self.batch.len());
        let (free_strides, term_strides) = rest.split_at(factor.free.len());
        let layout = Layout {
            rows: extent_of(&factor.free),
            columns: extent_of(&self.terms),
            row_stride: merged_stride(&factor.free, free_strides)?,
            column_stride: merged_stride(&self.terms, term_strides)?,
        };
        let starts = self.batch.iter().zip(batch_strides).fold(vec![start], |starts, (&(_, extent), stride)| {
            starts.into_iter().flat_map(|start| (0..extent).map(move |item| start + item * stride)).collect()
        });
        Some(Matrices { array, starts, layout })
    }
}

fn products<T: Element>(a: &Matrices, b: &Matrices, count: usize, meter: &Meter) -> Option<Vec<T>> {
    let (left, right, mut results) = (T::elements(&a.array), T::elements(&b.array), vec![T::zeroed(); count]);
    for (item, result) in results.chunks_exact_mut(a.layout.rows * b.layout.rows).enumerate() {
        let (left, right) = ((&left[a.starts[item]..], a.layout), (&right[b.starts[item]..], b.layout.transposed()));
        multiply(left, right, result, &meter.settings.deadline)?;
    }
    Some(results)
}

/// The one stride with which nested loops walk, if there is one.
fn merged_stride(loops: &[Loop], strides: &[usize]) -> Option<usize> {
    let moving: Vec<_> = loops.iter().zip(strides).filter(|((_, extent), _)| *extent > 1).collect();
    let nested = moving.windows(2).all(|pair| *pair[0].1 == pair[1].1 * pair[1].0.1);
    nested.then(|| moving.last().map_or(0, |(_, stride)| **stride))
}

/// Splits each axis that is divided by a constant into quotient and remainder, so that the groups of a
/// convolution become a batch. Gives each new loop with its value in terms of the old ones.
fn split_groups(expr: &Expr, loops: &[Loop]) -> (Expr, Vec<(Loop, Size)>) {
    let mut divisions = Vec::new();
    each_size(expr, &mut |size| {
        size.visit(&mut |atom| {
            if let Atom::Floor(a, b) = atom {
                divisions.extend(a.as_symbol().cloned().zip(b.as_usize()));
            }
        });
    });
    let mut spare = loops.iter().map(|(variable, _)| variable + 1).fold(variable_bound(expr), usize::max);
    let (mut expr, mut axes) = (expr.clone(), Vec::new());
    for &(variable, extent) in loops {
        let (symbol, old) = (axis_variable(variable), Size::from(axis_variable(variable)));
        let Some(&(_, group)) =
            divisions.iter().find(|(dividend, by)| *dividend == symbol && *by > 1 && extent % by == 0)
        else {
            axes.push(((variable, extent), old));
            continue;
        };
        let (quotient, remainder) = (Size::from(axis_variable(spare)), Size::from(axis_variable(spare + 1)));
        expr = rewritten(&expr, &mut |atom| match atom {
            Atom::Floor(a, b) if *a == old && b.as_usize() == Some(group) => Some(quotient.clone()),
            Atom::Symbol(named) if *named == symbol => Some(&quotient * group + &remainder),
            _ => None,
        });
        axes.extend([((spare, extent / group), old.div_floor(group)), ((spare + 1, group), old.rem_floor(group))]);
        spare += 2;
    }
    (expr, axes)
}

fn rewritten(expr: &Expr, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Expr {
    let children = expr.rebuild(&mut |child| rewritten(child, replace), &mut Size::clone);
    children.rebuild(&mut Expr::clone, &mut |size| size.rewrite(replace))
}

fn each_size(expr: &Expr, visit: &mut dyn FnMut(&Size)) {
    expr.visit(&mut |part| match part.kind() {
        Kind::Size(size) => visit(size),
        Kind::Load(_, index) => index.iter().for_each(&mut *visit),
        Kind::Guard(cond, ..) => cond.sizes().into_iter().for_each(&mut *visit),
        Kind::Fold(fold) => fold.loops.iter().map(|(_, extent)| extent).chain(fold.guard.sizes()).for_each(&mut *visit),
        Kind::Lookup(lookup, _) => visit(&lookup.extent),
        _ => {}
    });
}

/// `None` for a random expression, which depends on every variable in scope.
fn symbols_of(expr: &Expr) -> Option<BTreeSet<Symbol>> {
    let (mut symbols, mut random) = (BTreeSet::new(), false);
    expr.visit(&mut |part| random |= matches!(part.kind(), Kind::Random(_)));
    each_size(expr, &mut |size| symbols.extend(size.symbols()));
    (!random).then_some(symbols)
}
