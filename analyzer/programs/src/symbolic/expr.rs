//! Expressions.

use tensorproof_c_ir::{Arithmetic, Comparison, Expr, ExprKind, IntType, Loc, Math, Type};

use super::access::Place;
use super::memory::global_block;
use super::value::{Cell, Pointer, Value};
use super::{Executor, Floats, Guess};
use crate::logic::float::{self, FloatOp};
use crate::logic::{Domain, Op, Symbol, Term};
use crate::site::Check;

impl Executor<'_> {
    pub fn number(&mut self, expr: &Expr) -> Term {
        self.evaluate(expr).cell().value
    }

    pub fn pointer(&mut self, expr: &Expr) -> Pointer {
        self.evaluate(expr).cell().pointer()
    }

    pub fn evaluate(&mut self, expr: &Expr) -> Value {
        match &expr.kind {
            ExprKind::Int(value) => Term::int(*value).into(),
            ExprKind::Float(value) => self.float_literal(*value, &expr.ty).into(),
            ExprKind::Null => Term::int(0).into(),
            ExprKind::Variable(_)
            | ExprKind::Deref(_)
            | ExprKind::Member(..)
            | ExprKind::Volatile(_)
            | ExprKind::Compound(..) => {
                let place = self.locate(expr, true);
                self.load(place, expr)
            }
            ExprKind::Address(object) => match self.locate(object, false) {
                Place::Memory(start) => start.into(),
                Place::Register(id) if self.context.is_lent(id) => {
                    Pointer { block: global_block(id), offset: Term::int(0) }.into()
                }
                _ => self.refuse(expr, "the address of a parameter in a contract"),
            },
            ExprKind::Offset(base, index) => {
                let (start, index) = (self.pointer(base), self.number(index));
                start.plus(index * self.size_of(expr.ty.pointee().unwrap_or(&Type::Void))).into()
            }
            ExprKind::Distance(a, b) => {
                let (from, to) = (self.pointer(b), self.pointer(a));
                self.require_comparable(from, to, expr.loc);
                (to.offset - from.offset).quotient(self.size_of(a.ty.pointee().unwrap_or(&Type::Void))).into()
            }
            ExprKind::Arithmetic(operation, a, b) => {
                let (left, right) = (self.number(a), self.number(b));
                self.arithmetic(*operation, left, right, expr).into()
            }
            ExprKind::Conditional(test, a, b) => {
                let test = self.truth(test);
                self.either(test, |this| this.evaluate(a), |this| this.evaluate(b), Value::select)
            }
            ExprKind::Comma(first, second) => {
                self.evaluate(first);
                self.evaluate(second)
            }
            ExprKind::Cast(inner) => self.convert(inner, expr),
            ExprKind::Assign { target, value, updates, yields_old } => {
                let place = self.locate(target, true);
                let old = if *updates { self.load(place, target) } else { Value::VOID };
                self.current.push(old);
                let new = self.evaluate(value);
                self.store(place, target, &new);
                self.current.pop().filter(|_| *yields_old).unwrap_or(new)
            }
            ExprKind::Current => self.current.last().cloned().unwrap_or(Value::VOID),
            ExprKind::Call(id, arguments) => self.call(*id, arguments, expr),
            ExprKind::CallThrough(pointer, _) => self.call_unknown(pointer, expr),
            ExprKind::Length(text) => {
                let start = self.pointer(text);
                self.length(start, expr.loc).into()
            }
            ExprKind::Order => indicator(self.choice("order", Domain::Bool).of(&[])).into(),
            ExprKind::Unspecified => self.any_value("unspecified", &expr.ty),
            ExprKind::Unsequenced(inner) => self.evaluate_unsequenced(inner),
            ExprKind::Math(math, arguments) => {
                let operands: Vec<Term> = arguments.iter().map(|argument| self.number(argument)).collect();
                self.math(*math, &operands, expr).into()
            }
            ExprKind::Compare(..)
            | ExprKind::Not(_)
            | ExprKind::And(..)
            | ExprKind::Or(..)
            | ExprKind::Quantified { .. }
            | ExprKind::Valid { .. }
            | ExprKind::Initialized(_)
            | ExprKind::Separated(_) => indicator(self.truth(expr)).into(),
            ExprKind::Sum(variable, parts) => self.sum(*variable, parts).into(),
            ExprKind::Let(variable, value, body) => self.with_local(*variable, value, |this| this.evaluate(body)),
            ExprKind::Apply(id, arguments, labels) => {
                let values: Vec<Value> = arguments.iter().map(|argument| self.evaluate(argument)).collect();
                self.at_labels(labels, expr, |this| this.apply(*id, &values, expr))
            }
            ExprKind::At(label, inner) => self.at_label(*label, inner),
            ExprKind::Result => self.state.result.clone().unwrap_or_else(|| self.any_value("result", &expr.ty)),
            ExprKind::Range(..) => self.refuse(expr, "a range in this place"),
            ExprKind::Unsupported(what) => self.refuse(expr, what),
        }
    }

    pub fn refuse(&mut self, expr: &Expr, what: &str) -> Value {
        self.unsupported(expr.loc, what);
        self.any_value("unsupported", &expr.ty)
    }

    /// The value of part of a static initializer, which has no obligations.
    pub fn static_value(&mut self, part: &Expr) -> Cell {
        self.probes += 1;
        let cell = self.in_logic(|this| this.evaluate(part)).cell();
        self.probes -= 1;
        cell
    }

    /// Evaluates each side on the paths that take it.
    fn either<T>(
        &mut self,
        test: Term,
        then: impl FnOnce(&mut Self) -> T,
        otherwise: impl FnOnce(&mut Self) -> T,
        select: impl FnOnce(Term, &T, &T) -> T,
    ) -> T {
        if test.is(true) {
            return then(self);
        } else if test.is(false) {
            return otherwise(self);
        } else if self.logic.is_active {
            return select(test, &then(self), &otherwise(self));
        }
        let others = self.split(test);
        let first = then(self);
        let taken = std::mem::replace(&mut self.state, others);
        let second = otherwise(self);
        let others = std::mem::replace(&mut self.state, taken);
        self.join(others);
        select(test, &first, &second)
    }

    pub fn truth(&mut self, expr: &Expr) -> Term {
        match &expr.kind {
            ExprKind::Not(inner) => !self.truth(inner),
            ExprKind::And(a, b) => {
                let first = self.truth(a);
                self.either(first, |this| this.truth(b), |_| Term::bool(false), |test, second, _| test & *second)
            }
            ExprKind::Or(a, b) => {
                let first = self.truth(a);
                self.either(first, |_| Term::bool(true), |this| this.truth(b), |test, _, second| test | *second)
            }
            ExprKind::Compare(comparison, a, b) => {
                let (left, right) = (self.evaluate(a).cell(), self.evaluate(b).cell());
                match &a.ty {
                    Type::Pointer(_) => self.compare_pointers(left.pointer(), *comparison, right.pointer(), expr.loc),
                    ty if ty.is_fractional() => self.compare_floats(left.value, *comparison, right.value),
                    _ => left.value.compare(*comparison, right.value),
                }
            }
            ExprKind::Quantified { universal, variables, body } => {
                let holds = |this: &mut Self| if *universal { this.truth(body) } else { !this.truth(body) };
                let all = self.for_all(variables, holds);
                if *universal { all } else { !all }
            }
            ExprKind::Valid { region, writable } => self.valid_region(region, *writable, false),
            ExprKind::Initialized(region) => self.initialized(region),
            ExprKind::Separated(regions) => self.separated(regions),
            _ => {
                let cell = self.evaluate(expr).cell();
                if expr.ty.pointee().is_some() { !self.is_null(cell.block) } else { !cell.value.equals(0) }
            }
        }
    }

    fn compare_floats(&self, a: Term, comparison: Comparison, b: Term) -> Term {
        match self.plan.floats {
            Floats::Machine => float::compare(a, comparison, b),
            Floats::Real => a.compare(comparison, b),
        }
    }

    fn arithmetic(&mut self, operation: Arithmetic, a: Term, b: Term, expr: &Expr) -> Term {
        if let (Type::Float(ty), Floats::Machine) = (&expr.ty, self.plan.floats) {
            return self.float_operation(FloatOp::Arithmetic(operation), *ty, &[a, b], expr);
        }
        let exact = match operation {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide if expr.ty.is_fractional() => a.ratio(b),
            Arithmetic::Divide => a.quotient(b),
            Arithmetic::Remainder if self.logic.is_active => {
                // ACSL gives `a % 0` no particular value.
                let by_zero =
                    self.logic.remainder_by_zero.get_or_insert_with(|| Symbol::new("remainder", Domain::INTEGER));
                a - a.quotient(b) * b + b.equals(0).ite(by_zero.of(&[a]), 0.into())
            }
            Arithmetic::Remainder => a - a.quotient(b) * b,
            _ => a.bitwise(operation, b),
        };
        let Type::Int(int) = expr.ty else { return exact };
        match operation {
            Arithmetic::Divide | Arithmetic::Remainder => {
                self.require(expr.loc, Check::Division, !b.equals(0));
                if int.signed && !self.context.options.ideal {
                    self.require(expr.loc, Check::Overflow, a.above(int.least()) | !b.equals(-1));
                }
                exact
            }
            Arithmetic::ShiftLeft | Arithmetic::ShiftRight => {
                let is_left = operation == Arithmetic::ShiftLeft;
                let is_natural = a.at_least(0) | Term::bool(!(is_left && int.signed));
                self.require(expr.loc, Check::Shift, b.indexes(i128::from(int.bits).into()) & is_natural);
                if is_left { self.fit(exact, int, expr.loc, Check::Overflow) } else { exact }
            }
            Arithmetic::BitAnd | Arithmetic::BitOr | Arithmetic::BitXor => exact,
            _ => self.fit(exact, int, expr.loc, Check::Overflow),
        }
    }

    /// The exact result as the type holds it: a signed type must hold it as it is, and an unsigned one wraps.
    fn fit(&mut self, exact: Term, int: IntType, loc: Loc, check: Check) -> Term {
        let fits = exact.within(int.least(), int.greatest());
        if self.context.options.ideal {
            return exact;
        } else if int.signed && !self.logic.is_active {
            self.require(loc, check, fits);
            return exact;
        }
        let is_open = exact.as_int().is_none() && !self.logic.is_active;
        if is_open && (self.may_guess(Guess::NoWrap(loc)) || self.probes > 0) {
            self.guess(Guess::NoWrap(loc), fits);
            return exact;
        }
        let modulus = 1 << int.bits;
        fits.ite(exact, exact - (exact - int.least()).quotient_down(modulus) * modulus)
    }

    fn convert(&mut self, inner: &Expr, expr: &Expr) -> Value {
        if expr.ty.is_bool() {
            return indicator(self.truth(inner)).into();
        } else if expr.ty == Type::Void && matches!(inner.kind, ExprKind::Variable(_)) {
            return Value::VOID;
        }
        let value = self.evaluate(inner);
        let number = value.cell().value;
        match (&inner.ty, &expr.ty) {
            (_, Type::Void) => Value::VOID,
            (Type::Pointer(from), Type::Pointer(to))
                if self.alignment_of(from) < self.alignment_of(to) && !self.logic.is_active =>
            {
                let is_aligned = self.is_aligned(value.cell().pointer(), self.alignment_of(to));
                if !is_aligned.is(true) {
                    self.require(expr.loc, Check::Alignment, is_aligned);
                }
                value
            }
            (Type::Int(from), Type::Int(to)) if to.holds(from.least()) && to.holds(from.greatest()) => value,
            (from, Type::Int(to)) if from.is_integer() => self.fit(number, *to, expr.loc, Check::Conversion).into(),
            (from, to) if from.is_fractional() && to.is_integer() => {
                if let Type::Int(to) = to {
                    self.require(
                        expr.loc,
                        Check::Conversion,
                        number.above(to.least() - 1) & number.below(to.greatest() + 1),
                    );
                }
                number.truncated().into()
            }
            (Type::Float(from), Type::Float(to)) if from <= to => value,
            (_, Type::Float(to)) if self.plan.floats == Floats::Machine => {
                float::apply(FloatOp::Round, *to, vec![number]).into()
            }
            _ => value,
        }
    }

    /// For a negative infinity, `isinf` gives 1 with some compilers and libraries and -1 with others.
    fn signed_answer(&mut self, holds: Term) -> Term {
        if self.logic.is_active {
            return indicator(holds);
        }
        holds.ite(self.choice("sign", Domain::Bool).of(&[]).ite(1.into(), (-1).into()), 0.into())
    }

    pub fn math(&mut self, math: Math, operands: &[Term], expr: &Expr) -> Term {
        let on_machine = self.plan.floats == Floats::Machine;
        let is_nan = |value: Term| if on_machine { float::is_nan(value) } else { Term::bool(false) };
        let is_finite = |value: Term| if on_machine { float::is_finite(value) } else { Term::bool(true) };
        match (math, operands, &expr.ty) {
            (Math::IsNan, &[a], _) => indicator(is_nan(a)),
            (Math::IsFinite, &[a], _) => indicator(is_finite(a)),
            (Math::IsInfinite, &[a], _) => self.signed_answer(!is_finite(a) & !is_nan(a)),
            (Math::Abs, &[a], Type::Int(int)) => self.fit(a.maximum(-a), *int, expr.loc, Check::Overflow),
            (Math::Abs, &[a], _) => a.maximum(-a),
            (Math::Max | Math::Min, &[a, b], _) => {
                let order = if math == Math::Max { Comparison::Less } else { Comparison::Greater };
                let better = self.compare_floats(a, order, b).ite(b, a);
                if expr.ty == Type::Real { a.compare(order, b).ite(b, a) } else { is_nan(a).ite(b, better) }
            }
            (_, _, Type::Float(ty)) if on_machine => self.float_operation(FloatOp::Math(math), *ty, operands, expr),
            (Math::Floor, &[a], _) => a.floor(),
            (Math::Ceil, &[a], _) => -(-a).floor(),
            (Math::Trunc, &[a], _) => a.truncated(),
            (Math::Fma, &[a, b, c], _) => a * b + c,
            (Math::Pow, &[a, power], _) if power.as_int() == Some(2) => a * a,
            _ => Term::apply(Op::Math(math), operands.to_vec()),
        }
    }
}

pub fn indicator(condition: Term) -> Term {
    condition.ite(1.into(), 0.into())
}
