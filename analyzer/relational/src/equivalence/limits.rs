//! Limits and conversions. A quantised level is written as a limited whole number less its zero point, so that it does
//! not matter which integer type holds it, or how often it is quantised again with the same scale.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_interpreter::scalar;
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Kind, Unary};
use tensorproof_ir::{Class, DType, Scalar};

use super::Effort;
use super::algebra::{LARGEST_INTEGER, unless_real};
use super::coefficient::Coefficient;
use super::functions::Head;
use super::stage::Stage;
use super::sum::{Monomial, Sum, Term};
use crate::scope::{Scope, placed};

/// How far back the operand of a Min or Max is searched for another.
const MOST_CLAMPS: usize = 8;

/// A sum that is `scale * level + offset`, where the level is one call that gives whole numbers.
struct Level {
    call: Sum,
    range: Interval,
    scale: Coefficient,
    offset: Coefficient,
}

impl Stage<'_> {
    /// A chain of minima and maxima with numbers, through the stages before too, as one pair of limits.
    pub fn clamp(&mut self, expr: &Expr, scope: &Scope) -> Option<Sum> {
        let (mut inner, mut limits) = (expr.clone(), Vec::new());
        let mut operand = None;
        for _ in 0..MOST_CLAMPS {
            inner = match inner.kind() {
                Kind::Binary(op @ (Binary::Min | Binary::Max), a, b) => {
                    let Some((limit, rest)) = self.limit(b).zip(Some(a)).or_else(|| self.limit(a).zip(Some(b))) else {
                        break;
                    };
                    limits.push((*op, limit));
                    operand.insert(rest.clone()).clone()
                }
                Kind::Load(tensor, index) => match &self.forms.staged.plan[tensor.id].definition {
                    Definition::Map(stage) if self.forms.sum(tensor.id).is_some() && is_pointwise(stage) => {
                        stage.substitute(&placed(index))
                    }
                    _ => break,
                },
                _ => break,
            };
        }
        let operand = operand?;
        let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
        for (op, limit) in limits.into_iter().rev() {
            let limited = |end: f64| if op == Binary::Min { end.min(limit) } else { end.max(limit) };
            (low, high) = (limited(low), limited(high));
        }
        if let (Effort::Thorough, Kind::Load(tensor, _)) = (self.forms.effort, operand.kind()) {
            let range = self.forms.staged.values.range(tensor.id);
            low = if !range.nan && low <= range.low() { f64::NEG_INFINITY } else { low };
            high = if !range.nan && range.high() <= high { f64::INFINITY } else { high };
        }
        (low < f64::INFINITY && high > f64::NEG_INFINITY).then_some(())?;
        let sum = self.expr(&operand, scope);
        let mut algebra = self.algebra(expr.dtype, scope);
        let compute = |values: &[Scalar]| {
            let value = Scalar::Float(values[0].to_f64().clamp(low, high));
            Some(scalar::cast(CastMode::Plain, DType::F64, expr.dtype, value))
        };
        let limits = [low, high].into_iter().filter(|limit| limit.is_finite()).map(Sum::number);
        Some(match algebra.by_cases(&[(expr.dtype, &sum)], compute) {
            Some(cases) => cases,
            None if low.is_infinite() && high.is_infinite() => sum,
            None => {
                let operands: Vec<_> = [sum].into_iter().chain(limits).collect();
                algebra.apply(Head::Clamp { low: low.is_finite(), high: high.is_finite() }, &operands)
            }
        })
    }

    /// The value of an expression that is one number everywhere.
    fn limit(&self, expr: &Expr) -> Option<f64> {
        match expr.kind() {
            Kind::Literal(literal) => match literal.0 {
                Scalar::Int(whole) => (whole.abs() <= LARGEST_INTEGER).then_some(whole as f64),
                Scalar::Float(value) => (!value.is_nan()).then_some(value),
            },
            Kind::Load(tensor, _) => self.forms.sum(tensor.id)?.as_number(),
            _ => None,
        }
    }

    pub fn cast(&mut self, expr: &Expr, mode: CastMode, a: &Expr, scope: &Scope) -> Sum {
        let (sum, from, to) = (self.expr(a, scope), a.dtype, expr.dtype);
        let keeps_value = match (from.format(), to.format()) {
            _ if mode == CastMode::Bits || from.class() == Class::Opaque => false,
            (Some(from), Some(to)) if to.fraction_bits >= from.fraction_bits && to.largest >= from.largest => true,
            // An operator that works in a wider type rounds its result as any other does. A conversion is no such rounding.
            (Some(_), Some(_)) => {
                mode == CastMode::Plain
                    && to.bits() >= 16
                    && (self.reads_a(to) || self.forms.working_types.contains(&to))
            }
            (None, Some(format)) => {
                let exact = 2 << format.fraction_bits;
                to.bits() >= 32
                    || to.bits() == 16 && self.forms.indices.range(a, scope).leq(&Interval::new(-exact, exact))
            }
            (None, None) => {
                to.is_integer() && to.limits().is_some_and(|limits| self.forms.indices.range(a, scope).leq(&limits))
            }
            (Some(_), None) => false,
        };
        if keeps_value {
            return sum;
        }
        if mode == CastMode::Saturate
            && to.is_integer()
            && to.bits() <= 32
            && let Some(level) = to.limits().and_then(|limits| self.saturated(&sum, limits, scope))
        {
            return level;
        }
        let mut algebra = self.algebra(to, scope);
        let compute =
            |values: &[Scalar]| (to.class() != Class::Opaque).then(|| scalar::cast(mode, from, to, values[0]));
        let from_type = if mode == CastMode::Bits { Some(from) } else { unless_real(from) };
        algebra
            .by_cases(&[(from, &sum)], compute)
            .unwrap_or_else(|| algebra.apply(Head::Cast(mode, from_type, to), &[sum]))
    }

    /// Whether the stage's node reads the elements of an operand of that type that is no constant.
    fn reads_a(&self, dtype: DType) -> bool {
        let plan = self.forms.staged.plan;
        let Some(node) = self.step.node.map(|node| &plan.nodes[node]) else { return false };
        let mut operands = plan.steps[node.steps.clone()].iter().flat_map(|step| step.definition.operands());
        operands.any(|operand| {
            operand.dtype == dtype && node.inputs.contains(&operand.id) && !self.forms.is_constant(operand.id)
        })
    }

    fn level(&self, sum: &Sum) -> Option<Level> {
        let (offset, term) = match sum.terms() {
            [term] => (Coefficient::exact(0.0), term),
            [constant, term] if constant.monomial == Monomial::default() => (constant.coefficient.clone(), term),
            _ => return None,
        };
        let Monomial { factors, guards, loops } = &term.monomial;
        let ([call], [], []) = (&factors[..], &guards[..], &loops[..]) else { return None };
        let range = self.functions.whole_numbers(call.function)?;
        let level = Level { call: Term::from(call.clone()).into(), range, scale: term.coefficient.clone(), offset };
        level.scale.as_number().and(level.offset.as_number()).map(|_| level)
    }

    /// The level and the offset of a sum that is just these two. A scale that was divided by itself counts as 1.
    fn shifted_level(&self, sum: &Sum) -> Option<(Level, i128)> {
        let level = self.level(sum).filter(|level| (level.scale.scale - 1.0).abs() <= 4.0 * f64::EPSILON)?;
        let offset = Some(level.offset.scale)
            .filter(|offset| offset.fract() == 0.0 && offset.abs() <= LARGEST_INTEGER as f64)?;
        Some((level, offset as i128))
    }

    /// Applies a head that gives whole numbers in the range.
    fn new_level(
        &mut self,
        head: Head,
        binders: &[(Symbol, Size)],
        operands: &[Sum],
        range: Interval,
        scope: &Scope,
    ) -> Sum {
        let term = self.functions.apply(head, binders, operands, scope);
        if term.coefficient.as_number() == Some(1.0) {
            self.functions.note_whole_numbers(term.monomial.factors[0].function, range);
        }
        term.into()
    }

    pub fn rounded(&mut self, sum: Sum, scope: &Scope) -> Sum {
        match self.shifted_level(&sum) {
            Some((level, offset)) => level.call.plus(&Sum::number(offset as f64), 0.0),
            None => self.new_level(Head::Unary(Unary::Round, None), &[], &[sum], Interval::ALL, scope),
        }
    }

    fn saturated(&mut self, sum: &Sum, limits: Interval, scope: &Scope) -> Option<Sum> {
        let (level, offset) = self.shifted_level(sum)?;
        let room = limits - Interval::point(offset);
        let [low, high] = [room.low()?, room.high()?].map(|end| Sum::number(end as f64));
        let limited = match level.range.leq(&room) {
            true => level.call,
            false => self.new_level(Head::Clamp { low: true, high: true }, &[], &[level.call, low, high], room, scope),
        };
        Some(limited.plus(&Sum::number(offset as f64), 0.0))
    }

    /// A maximum, of at least one term, over a level with a positive scale.
    pub fn greatest_level(&mut self, loops: &[(Symbol, Size)], guard: &Sum, body: &Sum, scope: &Scope) -> Option<Sum> {
        let is_plain = loops.iter().all(|(_, extent)| !crate::scope::mentions_loops(extent));
        let Level { call, range, scale, offset } =
            self.level(body).filter(|level| is_plain && level.scale.scale > 0.0)?;
        let greatest = self.new_level(Head::Fold(FoldOp::Max, None), loops, &[guard.clone(), call], range, scope);
        Some(greatest.scaled(&scale, 0.0).plus(&Sum::constant(offset), 0.0))
    }
}

fn is_pointwise(expr: &Expr) -> bool {
    !matches!(expr.kind(), Kind::Fold(_) | Kind::Lookup(..)) && expr.children().all(is_pointwise)
}
