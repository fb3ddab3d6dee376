//! Expressions.

use tensorproof_c_ir::{Arithmetic, Comparison, Expr, ExprKind, Extent, IntType, Math, Storage, Type, VariableId};
use tensorproof_domains::float::FloatRange;

use super::block::{Block, Datum, Origin};
use super::memory::Span;
use super::scalar::{Float, Pointer};
use super::{Machine, Ran, Slot, Stop};
use crate::site::Check;

#[derive(Clone, Copy)]
pub enum Place {
    Variable(VariableId),
    Memory(Pointer),
}

impl Machine<'_> {
    pub fn integer(&mut self, expr: &Expr) -> Ran<i128> {
        self.evaluate(expr)?.int()
    }

    pub fn evaluate(&mut self, expr: &Expr) -> Ran<Datum> {
        self.spend(1)?;
        Ok(match &expr.kind {
            ExprKind::Int(value) => Datum::Int(*value),
            ExprKind::Float(value) => Datum::Float(round(Float::exactly(*value), &expr.ty)),
            ExprKind::Null => Datum::Pointer(Pointer::default()),
            ExprKind::Variable(_)
            | ExprKind::Deref(_)
            | ExprKind::Member(..)
            | ExprKind::Volatile(_)
            | ExprKind::Compound(..) => {
                let place = self.locate(expr, true)?;
                self.load(place, expr)?
            }
            ExprKind::Address(object) => Datum::Pointer(self.address(object, false)?),
            ExprKind::Offset(base, index) => {
                let (start, index) = (self.evaluate(base)?.pointer()?, self.integer(index)?);
                let stride = self.size_of(expr.ty.pointee().ok_or(Stop::Abandoned)?)?;
                Datum::Pointer(start.plus(index.checked_mul(stride).ok_or(Stop::Abandoned)?)?)
            }
            ExprKind::Distance(a, b) => {
                let (to, from) = (self.evaluate(a)?.pointer()?, self.evaluate(b)?.pointer()?);
                let stride = self.size_of(a.ty.pointee().ok_or(Stop::Abandoned)?)?;
                Datum::Int(self.distance(from, to, expr)?.checked_div(stride).ok_or(Stop::Abandoned)?)
            }
            ExprKind::Arithmetic(operation, a, b) => match (self.evaluate(a)?, self.evaluate(b)?) {
                (Datum::Int(a), Datum::Int(b)) => Datum::Int(self.arithmetic(*operation, a, b, expr)?),
                (a, b) => Datum::Float(self.settle(a.float()?.arithmetic(*operation, b.float()?), &expr.ty)),
            },
            ExprKind::Conditional(test, a, b) => {
                let side = if self.truth(test)? { a } else { b };
                self.evaluate(side)?
            }
            ExprKind::Comma(first, second) => self.evaluate(first).and_then(|_| self.evaluate(second))?,
            ExprKind::Cast(inner) => self.convert(inner, expr)?,
            ExprKind::Assign { target, value, updates, yields_old } => {
                let place = self.locate(target, true)?;
                let old = if *updates { self.load(place, target)? } else { Datum::Int(0) };
                self.current.push(old);
                let new = self.evaluate(value)?;
                self.store(place, target, new.clone())?;
                self.current.pop().filter(|_| *yields_old).unwrap_or(new)
            }
            ExprKind::Current => self.current.last().cloned().ok_or(Stop::Abandoned)?,
            ExprKind::Call(id, arguments) => self.deeper(|this| this.call(*id, arguments, expr))?,
            ExprKind::CallThrough(pointer, _) if !self.truth(pointer)? => {
                return Err(self.fault(expr.loc, Check::Callee, None));
            }
            ExprKind::CallThrough(..) | ExprKind::Unspecified => return Err(Stop::Abandoned),
            ExprKind::Length(text) => {
                Datum::Int(self.evaluate(text)?.pointer().and_then(|start| self.length_of(start, expr))?)
            }
            ExprKind::Order => Datum::Int(self.order(expr).into()),
            ExprKind::Unsequenced(inner) => self.evaluate(inner)?,
            ExprKind::Let(variable, value, body) if !self.logic.is_active => {
                let slot = match self.evaluate(value)? {
                    datum @ Datum::Struct(_) if value.ty != Type::Void => Slot::Object(self.spill(datum, &value.ty)?),
                    datum => Slot::Value(Some(datum), None),
                };
                self.with_bound(&[*variable], vec![slot], |this| this.evaluate(body))?
            }
            ExprKind::Math(math, arguments) => self.math(*math, arguments, expr)?,
            ExprKind::Compare(..) | ExprKind::Not(_) | ExprKind::And(..) | ExprKind::Or(..) => {
                Datum::Int(self.truth(expr)?.into())
            }
            ExprKind::Range(..) | ExprKind::Unsupported(_) if self.logic.is_active => return Err(Stop::Undecided),
            ExprKind::Range(..) | ExprKind::Unsupported(_) => return Err(Stop::Abandoned),
            _ => self.logic_term(expr)?,
        })
    }

    /// A compiler orders the operands of one expression the same way each time.
    fn order(&mut self, choice: &Expr) -> bool {
        if !self.orders.contains_key(&std::ptr::from_ref(choice)) {
            self.orders.insert(choice, self.inputs.rng.bool());
            self.note(choice.loc, |_| "the run depends on an order of evaluation that C leaves open".into());
        }
        self.orders[&std::ptr::from_ref(choice)]
    }

    pub fn truth(&mut self, expr: &Expr) -> Ran<bool> {
        match &expr.kind {
            ExprKind::Not(inner) => Ok(!self.truth(inner)?),
            ExprKind::And(a, b) | ExprKind::Or(a, b) => {
                let decisive = matches!(expr.kind, ExprKind::Or(..));
                match self.truth(a) {
                    Ok(first) if first != decisive => self.truth(b),
                    Err(Stop::Undecided) if self.truth(b)? == decisive => Ok(decisive),
                    first => first,
                }
            }
            ExprKind::Compare(comparison, a, b) => match (self.evaluate(a)?, self.evaluate(b)?) {
                (Datum::Int(a), Datum::Int(b)) => Ok(comparison.holds(a, b)),
                (Datum::Pointer(a), Datum::Pointer(b)) => match comparison {
                    Comparison::Equal | Comparison::Unequal => {
                        Ok(self.same_pointer(a, b)? == (*comparison == Comparison::Equal))
                    }
                    _ => Ok(comparison.holds(self.distance(b, a, expr)?, 0)),
                },
                (a, b) => self.compare_floats(a.float()?, *comparison, b.float()?),
            },
            _ => match self.evaluate(expr)? {
                Datum::Int(value) => Ok(value != 0),
                Datum::Pointer(pointer) => Ok(pointer.block != 0),
                other => self.compare_floats(other.float()?, Comparison::Unequal, Float::exactly(0.0)),
            },
        }
    }

    fn distance(&self, from: Pointer, to: Pointer, expr: &Expr) -> Ran<i128> {
        let bytes = (from.block == to.block).then_some(to.offset - from.offset).ok_or(Stop::Abandoned)?;
        if self.logic.is_active || self.context.options.ideal {
            return Ok(bytes);
        }
        let abi = self.context.unit.abi;
        if bytes.abs() > abi.ptrdiff_t().greatest() {
            return Err(self.fault(
                expr.loc,
                Check::Wrap,
                Some(format!("the pointers are {} bytes apart", bytes.abs())),
            ));
        }
        // Farther out, the answer depends on where the block lies.
        let ((before, after), extent) = (abi.room_around_objects(), &self.block(from).extent);
        let room = extent.start.min(0) - before..=extent.end.max(0) + after;
        (room.contains(&from.offset) && room.contains(&to.offset)).then_some(bytes).ok_or(Stop::Abandoned)
    }

    /// A run shows nothing where the answer depends on where the blocks lie.
    fn same_pointer(&self, a: Pointer, b: Pointer) -> Ran<bool> {
        if a.block == b.block || a.block == 0 || b.block == 0 || self.logic.is_active {
            return Ok((a.block, a.offset) == (b.block, b.offset));
        }
        let adjoin = |first: Pointer, next: Pointer| {
            first.offset > 0 && first.offset == self.block(first).extent.end && next.offset == 0
        };
        let is_literal = |at: Pointer| {
            self.globals.iter().any(|(id, block)| *block == at.block && self.context.unit[*id].is_literal)
        };
        let is_reused = self.block(a).is_dead || self.block(b).is_dead;
        let may_meet = is_reused || adjoin(a, b) || adjoin(b, a) || (is_literal(a) && is_literal(b));
        if may_meet { Err(Stop::Abandoned) } else { Ok(false) }
    }

    fn compare_floats(&mut self, a: Float, comparison: Comparison, b: Float) -> Ran<bool> {
        let (machine, real) = (comparison.holds(a.machine, b.machine), a.compare_reals(comparison, b));
        if !self.logic.is_active {
            self.has_diverged |= real != Some(machine);
            return Ok(machine);
        }
        let is_special = |value: Float| !value.machine.is_finite() && value.real.finite().is_none();
        match self.logic.is_on_machine {
            true if is_special(a) || is_special(b) => Ok(machine),
            true => real.ok_or(Stop::Undecided),
            false => real.filter(|_| !self.has_diverged && !is_special(a) && !is_special(b)).ok_or(Stop::Undecided),
        }
    }

    /// The result of an operation. ACSL gives none to arithmetic that is not finite.
    fn settle(&self, value: Float, ty: &Type) -> Float {
        if *ty == Type::Real && !value.machine.is_finite() {
            Float { real: FloatRange::ALL, ..value }
        } else {
            round(value, ty)
        }
    }

    fn arithmetic(&mut self, operation: Arithmetic, a: i128, b: i128, expr: &Expr) -> Ran<i128> {
        let operands = || Some(format!("the operands are {a} and {b}"));
        let divides = matches!(operation, Arithmetic::Divide | Arithmetic::Remainder);
        if divides && b == 0 {
            return Err(self.fault(expr.loc, Check::Division, operands()));
        }
        let Type::Int(int) = expr.ty else { return operation.exact(a, b).ok_or(Stop::Abandoned) };
        let is_negative = operation == Arithmetic::ShiftLeft && int.signed && a < 0;
        if operation.is_shift() && (is_negative || !(0..i128::from(int.bits)).contains(&b)) {
            return Err(self.fault(expr.loc, Check::Shift, operands()));
        }
        let wraps = operation == Arithmetic::Multiply && !int.signed && !self.context.options.ideal;
        let exact = if wraps { a.wrapping_mul(b) } else { operation.exact(a, b).ok_or(Stop::Abandoned)? };
        let quotient = if divides { a.checked_div(b).ok_or(Stop::Abandoned)? } else { exact };
        self.fit(quotient, int)
            .and(self.fit(exact, int))
            .ok_or_else(|| self.fault(expr.loc, Check::Overflow, operands()))
    }

    fn fit(&self, exact: i128, int: IntType) -> Option<i128> {
        match int.holds(exact) || self.context.options.ideal {
            true => Some(exact),
            false => (!int.signed || self.logic.is_active).then(|| int.wrap(exact)),
        }
    }

    fn convert(&mut self, inner: &Expr, expr: &Expr) -> Ran<Datum> {
        if expr.ty.is_bool() {
            return Ok(Datum::Int(self.truth(inner)?.into()));
        } else if expr.ty == Type::Void && matches!(inner.kind, ExprKind::Variable(_)) {
            return Ok(Datum::Int(0));
        }
        let value = self.evaluate(inner)?;
        let outside = |this: &Self, value: &Datum| {
            this.fault(expr.loc, Check::Conversion, Some(format!("the value is {}", this.show(value))))
        };
        Ok(match (&value, &expr.ty) {
            (Datum::Int(whole), Type::Int(int)) => {
                Datum::Int(self.fit(*whole, *int).ok_or_else(|| outside(self, &value))?)
            }
            (Datum::Int(whole), to) if to.is_fractional() => {
                let near = *whole as f64;
                let real = if near as i128 == *whole {
                    FloatRange::point(near)
                } else {
                    FloatRange::new(near.next_down(), near.next_up())
                };
                Datum::Float(Float {
                    machine: if let Type::Float(float) = to { float.round_integer(*whole) } else { near },
                    real,
                })
            }
            (Datum::Float(float), to) if to.is_integer() => {
                let (whole, reals) = (float.machine.trunc(), float.real.map_monotone(f64::trunc));
                if self.logic.is_active {
                    let exact = reals.as_point().filter(|point| point.abs() < 1e30).map(|point| point as i128);
                    return exact
                        .filter(|exact| !matches!(to, Type::Int(int) if !int.holds(*exact)))
                        .map(Datum::Int)
                        .ok_or(Stop::Undecided);
                } else if !matches!(to, Type::Int(int) if whole.is_finite() && int.holds(whole as i128)) {
                    return Err(outside(self, &value));
                }
                self.has_diverged |= reals.as_point() != Some(whole);
                Datum::Int(whole as i128)
            }
            (Datum::Float(float), Type::Real) if self.logic.is_on_machine && inner.ty != Type::Real => {
                Datum::Float(Float::exactly(float.machine))
            }
            (Datum::Float(float), to) => Datum::Float(round(*float, to)),
            _ => value,
        })
    }

    pub fn math(&mut self, math: Math, arguments: &[Expr], expr: &Expr) -> Ran<Datum> {
        let operands = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Ran<Vec<_>>>()?;
        Ok(match (math, &operands[..]) {
            (Math::Abs, [Datum::Int(a)]) => Datum::Int(self.arithmetic(Arithmetic::Multiply, *a, a.signum(), expr)?),
            (Math::Max, [Datum::Int(a), Datum::Int(b)]) => Datum::Int(*a.max(b)),
            (Math::Min, [Datum::Int(a), Datum::Int(b)]) => Datum::Int(*a.min(b)),
            _ => {
                let operands = operands.iter().map(Datum::float).collect::<Ran<Vec<_>>>()?;
                let result = Float::apply(math, &operands);
                if !math.classifies() {
                    return Ok(Datum::Float(self.settle(result, &expr.ty)));
                } else if self.logic.is_active && operands.iter().any(|operand| operand.real == FloatRange::ALL) {
                    return Err(Stop::Undecided);
                }
                self.has_diverged |=
                    !self.logic.is_active && operands.iter().any(|operand| !operand.machine.is_finite());
                Datum::Int(result.machine as i128)
            }
        })
    }

    pub fn address(&mut self, object: &Expr, is_accessed: bool) -> Ran<Pointer> {
        match self.locate(object, is_accessed)? {
            Place::Memory(start) => Ok(start),
            Place::Variable(_) => Err(Stop::Abandoned),
        }
    }

    pub fn locate(&mut self, expr: &Expr, is_accessed: bool) -> Ran<Place> {
        Ok(Place::Memory(match &expr.kind {
            ExprKind::Variable(id) => match self.state.variables.get(id) {
                Some(Slot::Object(start)) => *start,
                None if matches!(self.context.unit[*id].storage, Storage::Static(_)) => {
                    self.global(*id, !self.has_started)?
                }
                _ => return Ok(Place::Variable(*id)),
            },
            ExprKind::Member(whole, offset) => self.address(whole, is_accessed)?.plus((*offset).into())?,
            ExprKind::Volatile(object) => return self.locate(object, is_accessed),
            ExprKind::Compound(id, parts) => self.declare(*id, Some(parts))?.ok_or(Stop::Abandoned)?,
            ExprKind::Deref(pointer) => match expr.subscript().filter(|_| is_accessed && !self.logic.is_active) {
                Some((array, extent, index)) => {
                    let (start, index) = (self.address(array, true)?, self.integer(index)?);
                    let length = match extent {
                        Extent::Variable(id) => self.length(id)?,
                        Extent::Fixed(count) => count.into(),
                        Extent::Unknown => i128::MAX,
                    };
                    if !(0..length).contains(&index) {
                        return Err(self.fault(
                            expr.loc,
                            Check::Index,
                            Some(format!("the index is {index}, and the length is {length}")),
                        ));
                    }
                    start.plus(index.saturating_mul(self.size_of(&expr.ty)?))?
                }
                None => self.evaluate(pointer)?.pointer()?,
            },
            _ => {
                let value = self.evaluate(expr)?;
                self.spill(value, &expr.ty)?
            }
        }))
    }

    pub fn spill(&mut self, value: Datum, ty: &Type) -> Ran<Pointer> {
        let bytes = self.size_of(ty)?;
        let start = self.allocate(Block::sized(Origin::Local, bytes));
        self.put(start, ty, value).map(|()| start)
    }

    fn load(&mut self, place: Place, expr: &Expr) -> Ran<Datum> {
        let value = match place {
            Place::Variable(id) => match self.state.variables.get(&id).cloned() {
                Some(Slot::Value(None, _)) | None if self.context.options.ideal => {
                    let value = self.draw(&expr.ty)?;
                    self.note(expr.loc, |this| {
                        format!("`{}` starts as {}", this.context.unit[id].name, this.show(&value))
                    });
                    self.state.variables.insert(id, Slot::Value(Some(value.clone()), None));
                    Some(value)
                }
                Some(slot) => self.contents(&slot, &expr.ty)?,
                None => None,
            },
            Place::Memory(start) => {
                let span = Span { start, bytes: self.size_of(&expr.ty)? };
                if !self.logic.is_active {
                    self.access(span, false, expr)?;
                } else if self.has_started && !self.is_valid(span, false) {
                    return Err(Stop::Undecided);
                }
                // Only what is outside the function can be changed from outside.
                // The library's own variables change only in its calls.
                let unit = self.context.unit;
                let is_library = expr
                    .root_variable()
                    .is_some_and(|id| unit.origin(unit[id].loc) == tensorproof_c_ir::Origin::Library);
                let is_outer = !is_library && matches!(self.block(start).origin, Origin::Input | Origin::Global);
                if matches!(expr.kind, ExprKind::Volatile(_))
                    && is_outer
                    && expr.ty.is_number()
                    && self.inputs.chance(10)
                {
                    let sample = self.draw(&expr.ty)?;
                    self.note(expr.loc, |this| {
                        format!("`{}` has changed to {}", this.context.unit.excerpt(expr.loc), this.show(&sample))
                    });
                    self.put(start, &expr.ty, sample)?;
                }
                match self.take(start, &expr.ty)? {
                    // An unset byte among wider cells may be padding, which C lets a program copy.
                    None if expr.ty.is_raw()
                        && expr.subscript().is_none()
                        && matches!(expr.kind, ExprKind::Deref(_))
                        && !self.logic.is_active
                        && self.block(start).has_wide_cells() =>
                    {
                        return Err(Stop::Abandoned);
                    }
                    value => value,
                }
            }
        };
        value.ok_or_else(|| self.fault(expr.loc, Check::Unset, None))
    }

    /// A copy of an input follows it when it is revised.
    pub fn contents(&mut self, slot: &Slot, ty: &Type) -> Ran<Option<Datum>> {
        match slot {
            Slot::Value(_, Some(key)) => {
                self.logic.read(*key);
                Ok(self.inputs.values.get(key).map(|(value, _)| value.clone()))
            }
            Slot::Value(value, None) => Ok(value.clone()),
            Slot::Object(start) => self.take(*start, ty),
        }
    }

    fn store(&mut self, place: Place, target: &Expr, value: Datum) -> Ran<()> {
        match place {
            Place::Variable(id) => drop(self.state.variables.insert(id, Slot::Value(Some(value), None))),
            Place::Memory(start) => {
                let bytes = self.size_of(&target.ty)?;
                self.access(Span { start, bytes }, true, target)?;
                self.put(start, &target.ty, value)?;
            }
        }
        Ok(())
    }
}

fn round(value: Float, ty: &Type) -> Float {
    if let Type::Float(float) = ty { value.rounded(*float) } else { value }
}
