//! The truth of annotations in a concrete state. What is not certain is left undecided.

use std::rc::Rc;

use tensorproof_c_ir::{Arithmetic, Clause, Comparison, Expr, ExprKind, Label, Loc, Region, Type, VariableId};

use super::block::Datum;
use super::expr::Place;
use super::inputs::Key;
use super::memory::Span;
use super::scalar::Float;
use super::{Machine, Ran, Slot, State, Stop};
use crate::site::{Role, Site};

/// How far to look where a quantifier's variable has no bound. Only a decisive instance settles it then.
const REACH: i128 = 8;
/// No run has the steps for a precondition with more.
const MOST_INSTANCES: i128 = 1 << 23;

#[derive(Default)]
pub struct Mode {
    pub is_active: bool,
    pub is_on_machine: bool,
    /// Whether the bounds of the precondition being read are about the machine's floats.
    pub has_exact_inputs: bool,
    /// The inputs that were read, while someone wants to know.
    pub reads: Option<Vec<Key>>,
    /// The values of the bound variables at which a quantifier last failed.
    instance: Vec<String>,
    /// What the labels of the definition being read stand for, unless it is applied in the current state.
    labels: Vec<Rc<State>>,
    /// Where the annotation stands, while another state is being read.
    here: Option<Rc<State>>,
}

impl Mode {
    pub fn read(&mut self, key: Key) {
        self.reads.iter_mut().for_each(|reads| reads.push(key));
    }
}

impl Machine<'_> {
    pub fn in_logic<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let was_active = std::mem::replace(&mut self.logic.is_active, true);
        let result = read(self);
        self.logic.is_active = was_active;
        result
    }

    /// Gives whether the clause certainly holds, and stops the run where it certainly does not.
    pub fn check_clause(&mut self, clause: &Clause, role: Role, call: Option<Loc>) -> Ran<bool> {
        let is_exact = self.context.reader.traits(&clause.condition).classifies
            || (role == Role::Requires && self.logic.has_exact_inputs);
        let mut is_certain = true;
        for conjunct in clause.condition.conjuncts() {
            self.logic.instance.clear();
            match self.in_logic(|this| this.part(conjunct, is_exact)) {
                Ok(true) => {}
                Ok(false) => {
                    let detail = (!self.logic.instance.is_empty())
                        .then(|| format!("it fails for {}", self.logic.instance.join(", ")));
                    return Err(Stop::Broke(
                        (Site::of_clause(&self.context.reader, role, conjunct, call), detail).into(),
                    ));
                }
                Err(Stop::Undecided) => is_certain = false,
                Err(stop) => return Err(stop),
            }
        }
        Ok(is_certain)
    }

    /// Reads each part of a clause on the machine's floats or on reals, as the prover does.
    fn part(&mut self, expr: &Expr, is_exact: bool) -> Ran<bool> {
        let reader = &self.context.reader;
        if !is_exact {
            self.logic.is_on_machine = false;
            return self.truth(expr);
        }
        match &expr.kind {
            ExprKind::And(a, b) => match self.part(a, is_exact) {
                Ok(true) => self.part(b, is_exact),
                Err(Stop::Undecided) if !self.part(b, is_exact)? => Ok(false),
                first => first,
            },
            ExprKind::Or(a, b) if reader.is_premise(a) => Ok(self.truth(a)? || self.part(b, is_exact)?),
            ExprKind::Quantified { universal: true, variables, body } => {
                self.quantify(variables, body, true, &mut |this| this.part(body, is_exact))
            }
            ExprKind::Let(..) | ExprKind::Apply(..) if self.context.expands(expr) => {
                self.expand(expr, |this, body| this.part(body, is_exact))
            }
            _ => {
                self.logic.is_on_machine = reader.is_on_machine(expr, is_exact);
                self.truth(expr)
            }
        }
    }

    pub fn logic_term(&mut self, expr: &Expr) -> Ran<Datum> {
        Ok(Datum::Int(i128::from(match &expr.kind {
            ExprKind::Quantified { universal, variables, body } => {
                self.quantify(variables, body, *universal, &mut |this| this.truth(body))?
            }
            ExprKind::Valid { region, writable } => {
                let span = self.span(region)?;
                self.is_valid(span, *writable) && (span.bytes <= 0 || self.is_aligned(span.start, region.element()))
            }
            ExprKind::Initialized(region) => {
                let span = self.span(region)?;
                self.is_initialized(span, region.element().element())?
            }
            ExprKind::Separated(regions) => {
                let spans = regions.iter().map(|region| self.span(region)).collect::<Ran<Vec<_>>>()?;
                (0..spans.len()).all(|at| !spans[..at].iter().any(|other| other.overlaps(&spans[at])))
            }
            ExprKind::Let(..) | ExprKind::Apply(..) => return self.expand(expr, Self::evaluate),
            ExprKind::Sum(variable, parts) => return self.sum(*variable, parts),
            ExprKind::At(label, inner) => {
                return self.state_at(*label).and_then(|then| self.in_state(then, |this| this.evaluate(inner)));
            }
            _ => {
                let slot = self.result.clone().ok_or(Stop::Undecided)?;
                return self.contents(&slot, &expr.ty)?.ok_or(Stop::Undecided);
            }
        })))
    }

    pub fn span(&mut self, region: &Region) -> Ran<Span> {
        let (start, count) = (self.evaluate(&region.start)?.pointer()?, self.integer(&region.count)?);
        Ok(Span {
            start,
            bytes: count
                .checked_mul(self.size_of(region.element())?)
                .filter(|bytes| bytes.abs() < 1 << 90)
                .ok_or(Stop::Abandoned)?,
        })
    }

    fn is_initialized(&mut self, span: Span, element: &Type) -> Ran<bool> {
        let (layout, stride) = (self.context.unit.cells(element).ok_or(Stop::Abandoned)?, self.size_of(element)?);
        for index in 0..span.bytes / stride.max(1) {
            for (offset, ty) in &layout {
                self.spend(1)?;
                if self.read(span.start.plus(index * stride + i128::from(*offset))?, ty)?.is_none() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Reads the body of a `\let` or of a logic function, with its variables bound.
    pub fn expand<T>(&mut self, expr: &Expr, read: impl FnOnce(&mut Self, &Expr) -> Ran<T>) -> Ran<T> {
        let unit = self.context.unit;
        let (variables, arguments, body) = match &expr.kind {
            ExprKind::Let(variable, value, body) => {
                (std::slice::from_ref(variable), std::slice::from_ref(&**value), &**body)
            }
            ExprKind::Apply(id, arguments, _) => {
                (&unit[*id].parameters[..], &arguments[..], unit[*id].body.as_ref().ok_or(Stop::Undecided)?)
            }
            _ => return Err(Stop::Undecided),
        };
        let slots = arguments.iter().map(|argument| self.slot(argument)).collect::<Ran<Vec<_>>>()?;
        let read = |this: &mut Self| this.with_bound(variables, slots, |this| this.deeper(|this| read(this, body)));
        let ExprKind::Apply(_, _, labels) = &expr.kind else { return read(self) };
        let states = labels.iter().map(|label| self.state_at(*label)).collect::<Ran<Vec<_>>>()?;
        let (first, now) = (states.first().cloned().flatten(), labels.len() > 1 && self.has_started);
        let states = states
            .into_iter()
            .filter(|_| now)
            .map(|state| state.unwrap_or_else(|| Rc::new(self.state.clone())))
            .collect();
        let outer = std::mem::replace(&mut self.logic.labels, states);
        let value = self.in_state(first, read);
        self.logic.labels = outer;
        value
    }

    fn slot(&mut self, argument: &Expr) -> Ran<Slot> {
        if matches!(argument.ty, Type::Struct(_)) {
            // Until the run starts, the struct itself is bound, so that its fields can be revised.
            if !self.has_started {
                return self.address(argument, false).map(Slot::Object);
            }
            return self.evaluate(argument).and_then(|value| self.spill(value, &argument.ty)).map(Slot::Object);
        }
        let value = self.evaluate(argument)?;
        let key =
            if self.logic.reads.is_some() && !argument.ty.is_fractional() { self.key_of(argument)? } else { None };
        Ok(Slot::Value(Some(value), key))
    }

    /// The input whose value the expression is.
    pub fn key_of(&mut self, expr: &Expr) -> Ran<Option<Key>> {
        let slot = match &expr.kind {
            ExprKind::Cast(inner)
                if matches!(expr.ty, Type::Integer | Type::Real) && inner.ty.is_integer() == expr.ty.is_integer() =>
            {
                return self.key_of(inner);
            }
            ExprKind::Result => self.result.clone(),
            _ if !expr.is_lvalue() => None,
            _ => match self.locate(expr, false)? {
                Place::Variable(id) => self.state.variables.get(&id).cloned(),
                Place::Memory(start) => Some(Slot::Object(start)),
            },
        };
        Ok(slot.and_then(|slot| match slot {
            Slot::Value(_, key) => key,
            Slot::Object(start) => self.key_at(start),
        }))
    }

    pub fn with_bound<T>(
        &mut self,
        variables: &[VariableId],
        slots: Vec<Slot>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let shadowed: Vec<_> =
            variables.iter().zip(slots).map(|(id, slot)| (*id, self.state.variables.insert(*id, slot))).collect();
        let result = read(self);
        for (id, old) in shadowed {
            match old {
                Some(slot) => self.state.variables.insert(id, slot),
                None => self.state.variables.remove(&id),
            };
        }
        result
    }

    fn with_integer<T>(&mut self, variable: VariableId, value: i128, read: impl FnOnce(&mut Self) -> T) -> T {
        self.with_bound(&[variable], vec![Slot::Value(Some(Datum::Int(value)), None)], read)
    }

    fn sum(&mut self, variable: VariableId, [low, high, body]: &[Expr; 3]) -> Ran<Datum> {
        let zero = if body.ty.is_integer() { Datum::Int(0) } else { Datum::Float(Float::exactly(0.0)) };
        (self.integer(low)?..=self.integer(high)?).try_fold(zero, |total, index| {
            Ok(match (total, self.with_integer(variable, index, |this| this.evaluate(body))?) {
                (Datum::Int(a), Datum::Int(b)) => Datum::Int(a.checked_add(b).ok_or(Stop::Abandoned)?),
                (a, b) => Datum::Float(a.float()?.arithmetic(Arithmetic::Add, b.float()?)),
            })
        })
    }

    /// `None` is the state that is being read.
    fn state_at(&self, label: Label) -> Ran<Option<Rc<State>>> {
        let in_loop = |at: usize| self.loop_states.as_ref().map(|states| states[at].clone());
        let known = match label {
            _ if !self.has_started => return Ok(None),
            Label::Here => return Ok(self.logic.here.clone()),
            Label::Bound(position) => return Ok(self.logic.labels.get(position).cloned()),
            Label::Pre => Some(self.before.clone()),
            Label::LoopEntry => in_loop(0),
            Label::LoopCurrent => in_loop(1),
            Label::Statement(loc) => self.passed.get(&loc).cloned(),
        };
        known.map(Some).ok_or(Stop::Undecided)
    }

    fn in_state<T>(&mut self, then: Option<Rc<State>>, read: impl FnOnce(&mut Self) -> Ran<T>) -> Ran<T> {
        let Some(then) = then else { return read(self) };
        let (now, here) = (Rc::new(self.state.clone()), self.logic.here.clone());
        self.logic.here.get_or_insert_with(|| now.clone());
        self.spend(now.blocks.len() / 8 + 1)?;
        let unit = self.context.unit;
        let of_code =
            then.variables.iter().filter(|(id, _)| !matches!(unit[**id].storage, tensorproof_c_ir::Storage::Logic));
        self.state.variables.extend(of_code.map(|(id, slot)| (*id, slot.clone())));
        self.state.blocks[..then.blocks.len()].clone_from_slice(&then.blocks);
        // A block that was first touched later held then what it held at first.
        for (block, first) in self.inputs.first_versions.iter().filter(|(block, _)| **block >= then.blocks.len()) {
            self.state.blocks[*block] = first.clone();
        }
        let value = read(self);
        self.logic.here = here;
        self.state.variables.clone_from(&now.variables);
        self.state.blocks[..now.blocks.len()].clone_from_slice(&now.blocks);
        value
    }

    /// Goes through the values that the premises of the body leave to the variables.
    pub fn quantify(
        &mut self,
        variables: &[VariableId],
        body: &Expr,
        universal: bool,
        test: &mut dyn FnMut(&mut Self) -> Ran<bool>,
    ) -> Ran<bool> {
        let [variable, rest @ ..] = variables else { return test(self) };
        let declared = &self.context.unit[*variable];
        let typed = match declared.ty {
            Type::Int(int) if !self.context.options.ideal => [Some(int.least()), Some(int.greatest())],
            Type::Int(_) | Type::Integer => [None, None],
            _ => return Err(Stop::Undecided),
        };
        let premises = premises(body, universal);
        let [low, high] =
            [false, true].map(|is_upper| self.bound(*variable, is_upper, variables, &premises, variables.len()));
        let start = low.unwrap_or_else(|| high.unwrap_or(0).min(0) - REACH);
        let end = high.unwrap_or(start.max(0) + REACH);
        let mut is_certain = low.is_some() && high.is_some();
        let (start, end) = (start.max(typed[0].unwrap_or(start)), end.min(typed[1].unwrap_or(end)));
        if universal && !self.has_started && end.saturating_sub(start) > MOST_INSTANCES {
            return Err(Stop::Abandoned);
        }
        for value in start..=end {
            self.spend(1)?;
            match self.with_integer(*variable, value, |this| this.quantify(rest, body, universal, test)) {
                Ok(holds) if holds == universal => self.logic.instance.clear(),
                Ok(holds) => {
                    self.logic.instance.splice(..0, universal.then(|| format!("{} = {value}", declared.name)));
                    return Ok(holds);
                }
                Err(Stop::Undecided) => is_certain = false,
                Err(stop) => return Err(stop),
            }
        }
        if is_certain { Ok(universal) } else { Err(Stop::Undecided) }
    }

    /// A bound that the premises put on a variable, perhaps through others that have no value yet.
    fn bound(
        &mut self,
        variable: VariableId,
        is_upper: bool,
        open: &[VariableId],
        premises: &[&Expr],
        depth: usize,
    ) -> Option<i128> {
        let named = |side: &Expr| match (&side.without_casts().kind, &side.kind) {
            (ExprKind::Variable(id), ExprKind::Variable(_)) => Some(*id),
            (ExprKind::Variable(id), ExprKind::Cast(inner)) if side.ty == Type::Integer && inner.is_lvalue() => {
                Some(*id)
            }
            _ => None,
        };
        let mut found = Vec::new();
        for premise in premises {
            let ExprKind::Compare(comparison, a, b) = &premise.kind else { continue };
            for (side, comparison, other) in [(a, *comparison, b), (b, comparison.mirrored(), a)] {
                let margin =
                    match (if is_upper { comparison } else { comparison.mirrored() }, named(side) == Some(variable)) {
                        (Comparison::Less, true) => {
                            if is_upper {
                                -1
                            } else {
                                1
                            }
                        }
                        (Comparison::AtMost | Comparison::Equal, true) => 0,
                        _ => continue,
                    };
                let mut is_open = false;
                other.visit(&mut |part| is_open |= matches!(part.kind, ExprKind::Variable(id) if open.contains(&id)));
                let value = match named(other).filter(|_| is_open && depth > 1) {
                    Some(next) => self.bound(next, is_upper, open, premises, depth - 1),
                    None => (!is_open).then(|| self.integer(other).ok()).flatten(),
                };
                found.extend(value.map(|value| value.saturating_add(margin)));
            }
        }
        if is_upper { found.into_iter().min() } else { found.into_iter().max() }
    }
}

/// What must hold for an instance of the body to matter.
fn premises(body: &Expr, universal: bool) -> Vec<&Expr> {
    match (&body.kind, universal) {
        (ExprKind::Quantified { .. }, _) => Vec::new(),
        (_, false) => body.conjuncts(),
        (ExprKind::Or(a, b), true) => [premises(a, true), premises(b, true)].concat(),
        (ExprKind::Not(inner), true) => inner.conjuncts(),
        _ => Vec::new(),
    }
}
