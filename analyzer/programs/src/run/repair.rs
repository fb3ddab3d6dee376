//! Revises the choices of a run until a contract holds of them. Whatever comes out is checked afterwards.

use tensorproof_c_ir::{Clause, Comparison, Expr, ExprKind, Storage, Type};

use super::block::{Datum, Origin};
use super::inputs::Key;
use super::memory::Span;
use super::scalar::Float;
use super::{Machine, Ran, Stop};
use crate::site::Role;

const MOST_PASSES: usize = 24;

/// One pass over a contract.
pub struct Pass {
    /// Inputs from this source on may be revised, and input blocks from this one on be made valid.
    pub first_source: usize,
    pub first_block: usize,
    pub has_revised: bool,
}

impl Machine<'_> {
    /// `prepare` starts each pass. An error abandons the run.
    pub fn satisfy(
        &mut self,
        clauses: &[Clause],
        role: Role,
        mut pass: Pass,
        prepare: &dyn Fn(&mut Self) -> Ran<()>,
    ) -> Ran<()> {
        for _ in 0..MOST_PASSES {
            for block in self.state.blocks[pass.first_block..].iter_mut().filter(|block| block.origin == Origin::Input)
            {
                let block = std::rc::Rc::make_mut(block);
                (block.extent, block.is_writable) = (0..0, false);
            }
            pass.has_revised = false;
            prepare(self)?;
            (self.logic.reads, self.logic.is_on_machine) = (Some(Vec::new()), true);
            let done =
                self.in_logic(|this| clauses.iter().try_for_each(|clause| this.enforce(&clause.condition, &mut pass)));
            self.logic.reads = None;
            match done {
                Ok(()) if !pass.has_revised => {
                    let holds = clauses.iter().all(|clause| matches!(self.check_clause(clause, role, None), Ok(true)));
                    return if holds { Ok(()) } else { Err(Stop::Abandoned) };
                }
                Ok(()) => {}
                Err(_) => break,
            }
        }
        Err(Stop::Abandoned)
    }

    fn enforce(&mut self, expr: &Expr, pass: &mut Pass) -> Ran<()> {
        match &expr.kind {
            ExprKind::And(a, b) => return self.enforce(a, pass).and_then(|()| self.enforce(b, pass)),
            ExprKind::Let(..) | ExprKind::Apply(..) => {
                return self.guarded(pass, |this, pass| this.expand(expr, |this, body| this.enforce(body, pass)));
            }
            ExprKind::Quantified { universal: true, variables, body } => {
                let each = |this: &mut Self, pass: &mut Pass| {
                    this.quantify(variables, body, true, &mut |this| this.enforce(body, pass).map(|()| true))
                };
                return self.guarded(pass, |this, pass| each(this, pass).map(drop));
            }
            _ => {}
        }
        let mark = self.logic.reads.as_ref().map_or(0, Vec::len);
        match self.truth(expr) {
            Ok(true) => return Ok(()),
            Ok(false) | Err(Stop::Undecided) => {}
            Err(stop) => return Err(stop),
        }
        let is_done = match &expr.kind {
            ExprKind::Or(a, b) => {
                // Giving up the premise of a quantifier now and then would spoil every long array.
                let mut is_about_an_index = false;
                a.visit(&mut |part| {
                    is_about_an_index |= matches!(part.kind, ExprKind::Variable(id) if matches!(self.context.unit[id].storage, Storage::Logic));
                });
                let chance = match a.kind {
                    ExprKind::Not(_) if is_about_an_index => 100,
                    ExprKind::Not(_) => 90,
                    _ => 50,
                };
                let side = if self.inputs.chance(chance) { b } else { a };
                return self.enforce(side, pass);
            }
            ExprKind::Valid { region, writable } => match self.span(region) {
                Ok(span) if self.make_valid(span, *writable, pass.first_block) => return Ok(()),
                _ => false,
            },
            ExprKind::Compare(comparison, a, b) => self.solve(*comparison, a, b, mark, pass).unwrap_or(false),
            ExprKind::Not(inner) => match &inner.kind {
                ExprKind::Compare(comparison, a, b) => {
                    self.solve(comparison.negated(), a, b, mark, pass).unwrap_or(false)
                }
                _ => false,
            },
            _ => false,
        };
        pass.has_revised = true;
        if is_done { Ok(()) } else { self.redraw(mark, pass) }
    }

    /// Where a value is undecided, such as by a division by zero, one of its inputs is drawn again.
    fn guarded(&mut self, pass: &mut Pass, run: impl FnOnce(&mut Self, &mut Pass) -> Ran<()>) -> Ran<()> {
        let mark = self.logic.reads.as_ref().map_or(0, Vec::len);
        match run(self, pass) {
            Err(Stop::Undecided) => {
                pass.has_revised = true;
                self.redraw(mark, pass)
            }
            other => other,
        }
    }

    pub fn make_valid(&mut self, span: Span, writes: bool, first_block: usize) -> bool {
        let largest = self.context.unit.abi.ptrdiff_t().greatest().min((1 << 62) - 1);
        if span.start.block < first_block || self.block(span.start).origin != Origin::Input || span.bytes > largest {
            return span.bytes <= 0;
        }
        let block = self.block_mut(span.start);
        let old = if block.extent.is_empty() { span.start.offset..span.end() } else { block.extent.clone() };
        block.extent = old.start.min(span.start.offset)..old.end.max(span.end());
        block.is_writable |= writes;
        true
    }

    /// One of the inputs read since the mark that may be revised.
    fn suspect(&mut self, mark: usize, pass: &Pass, numbers_only: bool) -> Option<Key> {
        let is_wanted =
            |key: &&Key| key.0 >= pass.first_source && !(numbers_only && self.inputs.values[key].1.pointee().is_some());
        let keys: Vec<Key> = self.logic.reads.as_ref()?[mark..]
            .iter()
            .filter(|key| self.inputs.values.contains_key(key))
            .filter(is_wanted)
            .copied()
            .collect();
        self.inputs.rng.choice(keys)
    }

    fn redraw(&mut self, mark: usize, pass: &Pass) -> Ran<()> {
        let numbers_only = self.inputs.odd_pointers == 0;
        let key = self.suspect(mark, pass, numbers_only).ok_or(Stop::Abandoned)?;
        let ty = self.inputs.values[&key].1.clone();
        let value = self.draw(&ty)?;
        self.inputs.values.insert(key, (value, ty));
        Ok(())
    }

    /// Whether it changed an input so that the comparison should hold.
    fn solve(&mut self, comparison: Comparison, a: &Expr, b: &Expr, mark: usize, pass: &Pass) -> Ran<bool> {
        let mut sides = Vec::new();
        for (side, comparison, other) in [(a, comparison, b), (b, comparison.mirrored(), a)] {
            sides.extend(
                self.key_of(side)?.filter(|key| key.0 >= pass.first_source).map(|key| (key, comparison, other)),
            );
        }
        if sides.len() == 2 && self.inputs.chance(30) {
            sides.reverse();
        }
        let slack = if self.inputs.is_extreme || self.inputs.rng.bool() { 0 } else { self.inputs.small() };
        let gap = |comparison: Comparison| match comparison {
            Comparison::Less => -1 - slack,
            Comparison::AtMost => -slack,
            Comparison::Equal => 0,
            Comparison::AtLeast => slack,
            Comparison::Greater | Comparison::Unequal => 1 + slack,
        };
        let Some((key, comparison, other)) = sides.first().copied() else {
            let Some(key) = self.suspect(mark, pass, true).filter(|_| a.ty.is_integer()) else { return Ok(false) };
            return self.secant(key, a, b, gap(comparison));
        };
        let ty = self.inputs.values.get(&key).ok_or(Stop::Abandoned)?.1.clone();
        let value = match (self.evaluate(other)?, &ty) {
            (Datum::Int(limit), Type::Int(int)) if int.holds(limit.saturating_add(gap(comparison))) => {
                Datum::Int(limit + gap(comparison))
            }
            (Datum::Float(limit), Type::Float(float)) => {
                let near = float.round(limit.machine + gap(comparison) as f64 / 4.0);
                let steps = [near, near * (1.0 + 1e-7), near * (1.0 - 1e-7)].map(|step| float.round(step));
                let Some(value) = steps.into_iter().find(|step| comparison.holds(*step, limit.machine)) else {
                    return Ok(false);
                };
                Datum::Float(if comparison == Comparison::Equal && self.has_started {
                    limit
                } else {
                    Float::exactly(value)
                })
            }
            (pointer @ Datum::Pointer(_), _) if comparison == Comparison::Equal => pointer,
            _ => return Ok(false),
        };
        self.inputs.values.insert(key, (value, ty));
        Ok(true)
    }

    /// Moves an integer input to where `a - b` would be the gap, were it linear.
    fn secant(&mut self, key: Key, a: &Expr, b: &Expr, gap: i128) -> Ran<bool> {
        let (Datum::Int(old), Type::Int(int)) = self.inputs.values[&key].clone() else { return Ok(false) };
        let mut at = |value: i128| {
            self.inputs.values.insert(key, (Datum::Int(int.wrap(value)), Type::Int(int)));
            self.integer(a)?
                .checked_sub(self.integer(b)?)
                .and_then(|difference| difference.checked_sub(gap))
                .ok_or(Stop::Abandoned)
        };
        let (here, next) = (at(old)?, at(old + 1)?);
        let Some(slope) = next.checked_sub(here).filter(|slope| *slope != 0) else { return Ok(false) };
        let target = old.saturating_sub(here / slope + (here % slope).signum() * slope.signum());
        // Sizes are positive, and a step that leaves them is seldom the way.
        Ok(int.holds(target) && (target > 0 || old <= 0) && at(target).is_ok())
    }
}
