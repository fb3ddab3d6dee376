//! A coefficient as a box of numbers over axes of its own, and the comparison of two such boxes.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_domains::{Interval, Lattice, div_ceil, div_floor, gcd};
use tensorproof_interpreter::floats;
use tensorproof_ir::stage::{Expr, Fold, Kind, axis_variable};

use super::coefficient::{Coefficient, LARGEST_SUM, magnitude, map_sizes};
use super::constants::Constants;
use super::variables::{BINDER, CONTRACTED, Parameters, SCRATCH, map_free_parts, variable};
use crate::scope::Scope;

/// The elements that are compared at first, and at most at once.
const FIRST_BLOCK: usize = 64;
const LARGEST_BLOCK: usize = 1 << 17;
/// No rounding, even of 16-bit constants, excuses a larger relative difference.
const LOOSEST: f64 = 1.0 / 512.0;
/// The most that sums which cancel excuse: a share of their terms, and a share of their result or of 1.
const CANCELLED: (f64, f64) = (1e-5, 1e-4);
/// What the arithmetic here may add itself.
const NOISE: f64 = 16.0 * f64::EPSILON;
/// A product that is folded in `float32` may underflow by this much.
const UNDERFLOW: f64 = 2e-45;

/// Its coefficient is over the axis variables.
#[derive(Clone, Debug)]
pub struct Table {
    coefficient: Coefficient,
    extents: Vec<usize>,
    /// The position in the model's own terms at which each axis starts.
    starts: Vec<i128>,
}

/// Why two tables are not the same.
#[derive(Default)]
pub struct Mismatch {
    /// The position along each axis of an element that differs, if most others agree.
    pub at: Vec<i128>,
}

struct Axis {
    position: Size,
    range: Interval,
}

impl Table {
    /// The table, and the index into it. The scope has every variable of the coefficient. `None` if one is unbounded.
    pub fn new(coefficient: &Coefficient, scope: &Scope, parameters: &Parameters) -> Option<(Self, Vec<Size>)> {
        let Some(table) = &coefficient.table else {
            return Some((
                Self { coefficient: coefficient.clone(), extents: Vec::new(), starts: Vec::new() },
                Vec::new(),
            ));
        };
        let mut axes: Vec<Axis> = Vec::new();
        let mut axis = |position: Size| {
            let number = axes.iter().position(|axis| axis.position == position).unwrap_or_else(|| {
                axes.push(Axis { range: scope.range(&position), position });
                axes.len() - 1
            });
            Size::from(variable(SCRATCH, number))
        };
        let table = map_sizes(table, &mut |size| {
            let over_axes = map_free_parts(size, &mut |part, offset| {
                dense_parts(&part, scope).into_iter().fold(offset, |total, (part, stride)| total + axis(part) * stride)
            });
            // Each bound variable is an axis, and so is a dim, as in an index that counts from the end.
            over_axes.rewrite(&mut |atom| match Size::from(atom.clone()) {
                size if matches!(size.as_symbol()?, Symbol::Loop(CONTRACTED..)) => None,
                size => Some(axis(size)),
            })
        });
        keep_inside_operands(&table, &mut axes);
        let ends: Vec<_> = axes.iter().map(|axis| axis.range.low().zip(axis.range.high())).collect::<Option<_>>()?;
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|old| match (axes[*old].position.as_symbol(), parameters.find(&axes[*old].position)) {
            (Some(Symbol::Loop(bound @ BINDER..)), _) => (0, i128::from(*bound)),
            (_, Some((parameter, _))) => (1, parameter as i128),
            _ => (2, ends[*old].1.saturating_sub(ends[*old].0)),
        });
        let table = table.substitute(&|symbol| {
            let new = order.iter().position(|old| variable(SCRATCH, *old) == *symbol)?;
            Some(Size::from(axis_variable(new)) + ends[order[new]].0)
        });
        let extents =
            order.iter().map(|old| usize::try_from(ends[*old].1.checked_sub(ends[*old].0)?).ok()?.checked_add(1));
        let table = Self {
            coefficient: Coefficient { table: Some(renumbered(&table, &mut order.len())), ..*coefficient },
            extents: extents.collect::<Option<_>>()?,
            starts: order.iter().map(|old| ends[*old].0).collect(),
        };
        Some((table, order.iter().map(|old| &axes[*old].position - ends[*old].0).collect()))
    }

    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// Whether the two are made of the same constants in the same way.
    pub fn is_spelt_as(&self, other: &Self) -> bool {
        self.coefficient.table == other.coefficient.table
    }

    /// Whether it may be a large integer, or hold some. No folding rounds integers.
    pub fn may_be_integers(&self) -> bool {
        let Coefficient { scale, table, .. } = &self.coefficient;
        scale.fract() == 0.0 && !self.coefficient.reads_floats() && (table.is_some() || scale.abs() > 1024.0)
    }

    pub fn has_fractions(&self) -> bool {
        self.coefficient.scale.fract() != 0.0 || self.coefficient.reads_floats()
    }

    /// The number by which `other` might have to be multiplied to give this table. `roundoff` is that of a constant.
    pub fn ratio_to(&self, other: &Self, constants: &Constants, roundoff: f64) -> Option<Coefficient> {
        let (a, b) = (&self.coefficient, &other.coefficient);
        let scale = if self.is_spelt_as(other) {
            a.scale / b.scale
        } else {
            let block = self.blocks().next()?;
            let (a, b) = (block.values(&a.expr(), constants)?, block.values(&b.expr(), constants)?);
            a.iter().zip(&b).max_by(|x, y| x.1.abs().total_cmp(&y.1.abs())).map(|(a, b)| a / b)?
        };
        // A scale that was folded is rounded, and so is each constant that it went into. One near 1 could only excuse
        // a constant that was changed.
        let slack = a.slack + b.slack + 1.25 * roundoff;
        (scale.is_normal() && (scale - 1.0).abs() > LOOSEST).then_some(Coefficient { scale, table: None, slack })
    }

    /// The largest relative difference from `other` times `ratio`, if rounding explains it. The extents must be equal.
    ///
    /// Only folding rounds a constant. So two that were computed alike, or not at all, must be equal.
    pub fn distance(&self, other: &Self, ratio: &Coefficient, constants: &Constants) -> Result<f64, Mismatch> {
        let (a, b) = (&self.coefficient, &other.coefficient.times(ratio, 0.0));
        let slack = a.slack + b.slack;
        let tolerance = match () {
            () if slack > 0.0 && (a.slack != b.slack || a.parts() != b.parts()) => (2.0 * slack).min(LOOSEST) + NOISE,
            () if slack > 0.0 || ratio.scale != 1.0 => NOISE,
            () => 0.0,
        };
        let floor = if tolerance > NOISE && slack > f64::from(f32::EPSILON) / 4.0 { UNDERFLOW } else { 0.0 };
        let apart = |a: f64, b: f64, size: f64| {
            if a == b || (a - b).abs() <= floor { 0.0 } else { (a - b).abs() / size.max(a.abs()).max(b.abs()) }
        };
        if self.is_spelt_as(other) {
            return Some(apart(a.scale, b.scale, 0.0))
                .filter(|apart| *apart <= tolerance)
                .ok_or_else(Mismatch::default);
        }
        let (a, b, mut largest) = (a.expr(), b.expr(), 0.0f64);
        let sizes: Vec<_> = [&a, &b].into_iter().filter_map(magnitude).collect();
        let (mut agreeing, mut differing) = (0, 0);
        for block in self.blocks() {
            let values = |expr: &Expr| block.values(expr, constants).ok_or_else(Mismatch::default);
            let (a, b) = (values(&a)?, values(&b)?);
            let sizes = sizes.iter().map(values).collect::<Result<Vec<_>, _>>()?;
            let mut worst: Option<(f64, usize)> = None;
            for (offset, (&a, &b)) in a.iter().zip(&b).enumerate() {
                let size = sizes.iter().map(|sizes| sizes[offset]).fold(0.0, f64::max);
                let apart = apart(a, b, size);
                let magnitude = a.abs().max(b.abs());
                let is_cancelled = apart <= CANCELLED.0 && (a - b).abs() <= CANCELLED.1 * magnitude.max(1.0);
                let is_near = size <= magnitude || is_cancelled || (a - b).abs() <= tolerance * magnitude;
                if apart <= tolerance && is_near && size <= LARGEST_SUM {
                    (largest, agreeing) = (largest.max(apart), agreeing + 1);
                    continue;
                }
                differing += 1;
                if worst.is_none_or(|(gap, _)| (a - b).abs() > gap) {
                    worst = Some(((a - b).abs(), offset));
                }
            }
            if let Some((_, offset)) = worst {
                let at = block.position(offset).into_iter().zip(&self.starts).filter(|_| agreeing >= differing);
                return Err(Mismatch { at: at.map(|(at, start)| at as i128 + start).collect() });
            }
        }
        Ok(if largest > NOISE { largest } else { 0.0 })
    }

    /// Boxes that cover the table. The first is small, since tables that differ mostly differ everywhere.
    fn blocks(&self) -> impl Iterator<Item = Block> {
        let fitted = |most: usize| {
            let mut room = most;
            let mut shape = self.extents.clone();
            for extent in shape.iter_mut().rev() {
                *extent = room.clamp(1, *extent);
                room /= *extent;
            }
            shape
        };
        let (first, usual) = (fitted(FIRST_BLOCK), fitted(LARGEST_BLOCK));
        let counts: Vec<_> = self.extents.iter().zip(&usual).map(|(extent, step)| extent.div_ceil(*step)).collect();
        let grid = Block { starts: vec![0; counts.len()], shape: counts };
        let probe = (first != usual).then(|| Block { starts: grid.starts.clone(), shape: first });
        probe.into_iter().chain((0..grid.shape.iter().product()).map(move |number| {
            let starts: Vec<_> = grid.position(number).iter().zip(&usual).map(|(at, step)| at * step).collect();
            let left = starts.iter().zip(&self.extents).map(|(start, extent)| extent - start);
            Block { shape: left.zip(&usual).map(|(left, step)| left.min(*step)).collect(), starts }
        }))
    }
}

struct Block {
    starts: Vec<usize>,
    shape: Vec<usize>,
}

impl Block {
    fn values(&self, expr: &Expr, constants: &Constants) -> Option<Vec<f64>> {
        let moved = expr.substitute(&|symbol| match symbol {
            Symbol::Loop(axis) => self.starts.get(*axis as usize).map(|start| Size::from(symbol.clone()) + *start),
            Symbol::Named(_) => None,
        });
        constants.evaluate(&moved, &self.shape).map(|array| floats(&array))
    }

    fn position(&self, mut offset: usize) -> Vec<usize> {
        let mut position = self.starts.clone();
        for (at, extent) in position.iter_mut().zip(&self.shape).rev() {
            (*at, offset) = (*at + offset % extent, offset / extent);
        }
        position
    }
}

/// A free part as positions with their strides, such that the positions leave no gaps: an element between two that
/// are read belongs to some other tensor.
fn dense_parts(part: &Size, scope: &Scope) -> Vec<(Size, i128)> {
    let with_stride = |part: &Size| {
        let content = part.terms().iter().fold(0, |common, term| gcd(common, term.coefficient));
        let stride = if scope.is_natural(&-part) { -content } else { content };
        (part.div_floor(stride), stride)
    };
    let count = |part: &Size| Some(scope.range(part)).and_then(|range| Some(range.high()? - range.low()? + 1));
    let whole = with_stride(part);
    if part.terms().len() == 1 {
        return vec![whole];
    }
    let each: Vec<_> = part.terms().iter().map(|term| with_stride(&Size::from_terms(vec![term.clone()], 0))).collect();
    let points = each.iter().try_fold(1i128, |points, (part, _)| points.checked_mul(count(part)?));
    if points.zip(count(&whole.0)).is_some_and(|(points, span)| points < span) { each } else { vec![whole] }
}

/// Cuts each axis down to where the loads are in range. A term is guarded wherever one of them is not.
fn keep_inside_operands(table: &Expr, axes: &mut [Axis]) {
    table.visit(&mut |part| {
        let Kind::Load(tensor, index) = part.kind() else { return };
        for (index, dim) in index.iter().zip(&*tensor.shape) {
            if let [term] = index.terms()
                && let Some(Symbol::Loop(number @ SCRATCH..)) = term.as_symbol()
                && let Some(dim) = dim.as_constant()
            {
                let (stride, first, last) = (term.coefficient, -index.constant_term(), dim - 1 - index.constant_term());
                let (low, high) = if stride > 0 { (first, last) } else { (last, first) };
                let range = &mut axes[(number - SCRATCH) as usize].range;
                *range = range.meet(&Interval::new(div_ceil(low, stride), div_floor(high, stride)));
            }
        }
    });
}

/// With the variables of its sums numbered from `next` on, each once, as the interpreter needs them.
fn renumbered(expr: &Expr, next: &mut usize) -> Expr {
    let expr = expr.rebuild(&mut |child| renumbered(child, next), &mut Size::clone);
    let Kind::Fold(fold) = expr.kind() else { return expr };
    let (mut loops, mut body) = (fold.loops.clone(), fold.body.clone());
    for (variable, _) in &mut loops {
        let old = std::mem::replace(variable, axis_variable(*next));
        body = body.substitute(&|symbol| (*symbol == old).then(|| variable.clone().into()));
        *next += 1;
    }
    Expr::new(expr.dtype, Kind::Fold(Fold { loops, body, ..fold.clone() }))
}
