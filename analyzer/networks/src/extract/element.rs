//! The form of one element. Each primitive is an exact form, ReLU, curve or product, and then its rounding.

use tensorproof_domains::float::{Arithmetic, FloatRange, Format, Function};
use tensorproof_domains::linear::curve::{Curve, Step};
use tensorproof_domains::linear::form::{Form, roundoff};
use tensorproof_ir::DType;
use tensorproof_ir::stage::{Binary, CastMode, Expr, Fold, FoldOp, Kind, LookupMode, Unary};

use super::{Elements, Reader};
use crate::network::Activation;

/// A form that is scaled by less gets a neuron first, or its room before overflow would shrink to nothing.
const TINY_FACTOR: f64 = 1e-20;

impl Reader<'_> {
    pub(super) fn form(&mut self, expr: &Expr) -> Option<Form> {
        if let Some((_, form)) = self.pins.iter().rfind(|(pinned, _)| pinned == expr) {
            return Some(form.clone());
        }
        let arithmetic = storage(expr.dtype)?;
        match expr.kind() {
            Kind::Literal(value) => {
                // An operator's constant may stand for a number that the type does not hold, such as 1/√2.
                let value = value.0.to_f64();
                let is_rounded = self.source.with_reals && value.is_finite() && (4.0 * value).fract() != 0.0;
                self.has_rounded_literal |= is_rounded;
                number(value, if is_rounded { 0.501 * arithmetic.format.spacing_at(value) } else { 0.0 })
            }
            Kind::Load(tensor, index) => {
                let offset = self.position.offset(tensor, index)?;
                match self.tensors.get(&tensor.id)? {
                    Elements::Constant(array) => {
                        number((offset < array.len()).then(|| array.get(offset))?.to_f64(), 0.0)
                    }
                    Elements::Forms(forms) => forms.get(offset).cloned(),
                }
            }
            Kind::Unary(Unary::Neg, a) => Some(self.form(a)?.negated()),
            Kind::Unary(Unary::Abs, a) => {
                let a = self.form(a).and_then(|a| self.shared(a))?;
                Some(self.relu(a.clone())?.plus(self.relu(a.negated())?))
            }
            Kind::Unary(op, a) => match curve_of(*op)? {
                step @ Curve::Step(_) => self.form(a).and_then(|a| self.curve(step, a)),
                curve => self.form(a).and_then(|a| self.approximated(curve, a, arithmetic)),
            },
            Kind::Binary(op, a, b) => self.binary(*op, a, b, arithmetic),
            Kind::Cast(CastMode::Plain, a) => self.cast(a, arithmetic),
            Kind::Select(cond, a, b) => match self.truth(cond) {
                Some(truth) => self.form(if truth { a } else { b }),
                None => self.choice(cond, a, b),
            },
            Kind::Guard(cond, a, b) => self.form(if self.position.holds(cond)? { a } else { b }),
            Kind::Fold(fold) => {
                let carried = self.carried(expr.dtype)?;
                let whole = self.sums.iter().find(|(sum, _)| std::ptr::eq(sum.kind(), expr.kind()));
                let total = whole.map(|(_, forms)| forms[self.element].clone()).or_else(|| self.fold(fold, carried))?;
                let is_kept = carried == arithmetic || matches!(fold.op, FoldOp::Max | FoldOp::Min);
                Some(if is_kept { total } else { total.rounded(arithmetic) })
            }
            Kind::Lookup(lookup, body) => {
                let (index, extent) = (self.integer(&lookup.index)?, self.position.integer(&lookup.extent)?);
                let index = match lookup.mode {
                    LookupMode::FromEnd if index < 0 => index + extent,
                    LookupMode::Clamp => index.min(extent - 1).max(0),
                    _ => index,
                };
                self.position.set(&lookup.variable, (index < extent).then_some(index)?.try_into().ok()?)?;
                self.form(body)
            }
            _ => None,
        }
    }

    /// The outcome of a comparison of constants.
    fn truth(&mut self, cond: &Expr) -> Option<bool> {
        let Kind::Binary(op @ (Binary::Less | Binary::LessEqual), a, b) = cond.kind() else { return None };
        let mut is_constant = true;
        cond.visit(&mut |part| {
            is_constant &= !matches!(part.kind(), Kind::Load(of, _) if !matches!(self.tensors.get(&of.id), Some(Elements::Constant(_))));
        });
        is_constant.then_some(())?;
        let (a, b) = (self.form(a)?.as_number()?, self.form(b)?.as_number()?);
        Some(a < b || a == b && *op == Binary::LessEqual)
    }

    /// The value of an integer that every run computes alike.
    fn integer(&mut self, expr: &Expr) -> Option<i128> {
        match expr.kind() {
            _ if !expr.dtype.is_integer() => None,
            Kind::Literal(value) => Some(value.0.to_i128()),
            Kind::Size(size) => self.position.integer(size),
            Kind::Cast(CastMode::Plain | CastMode::Saturate, a) => {
                let value = match a.dtype.is_float() {
                    true => self.form(a)?.as_number().map(|value| value as i128),
                    false => self.integer(a),
                };
                value.filter(|a| expr.dtype.limits().is_some_and(|all| all.contains(*a)))
            }
            Kind::Load(tensor, index) => {
                let offset = self.position.offset(tensor, index)?;
                match self.tensors.get(&tensor.id) {
                    Some(Elements::Constant(array)) => (offset < array.len()).then(|| array.get(offset).to_i128()),
                    _ => self.position.integer(self.source.plan[tensor.id].contents.as_ref()?.get(offset)?),
                }
            }
            _ => None,
        }
    }

    fn cast(&mut self, a: &Expr, to: Arithmetic) -> Option<Form> {
        let (form, is_wider) = match storage(a.dtype) {
            Some(Arithmetic { format: from, .. }) => {
                let is_wider =
                    from.fraction_bits <= to.format.fraction_bits && from.least_exponent >= to.format.least_exponent;
                (self.form(a)?, is_wider)
            }
            None => (Form::constant(i32::try_from(self.integer(a)?).ok()?.into(), 0.0), false),
        };
        let is_kept = form.as_constant().is_some_and(|(value, error)| error == 0.0 && to.format.round(value) == value);
        Some(if is_wider || is_kept { form } else { form.rounded(to) })
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr, arithmetic: Arithmetic) -> Option<Form> {
        if op == Binary::Pow {
            let (exponent, error) = self.cast(b, Format::F64.into())?.as_constant()?;
            let curve = match exponent {
                _ if error > 0.0 => return None,
                0.5 => Curve::Function(Function::Sqrt),
                -8.0..0.0 | 2.0..=8.0 if exponent.fract() == 0.0 => Curve::Power(exponent as i32),
                _ => return None,
            };
            return self.form(a).and_then(|a| self.approximated(curve, a, arithmetic));
        }
        let (x, y) = (self.form(a)?, self.form(b)?);
        let is_shifted = matches!(a.kind(), Kind::Binary(Binary::Sub, ..));
        let numbers = x.as_number().zip(y.as_number()).filter(|_| op != Binary::Mul || !is_shifted);
        if let Some(value) = numbers.and_then(|(x, y)| exactly(op, x, y, arithmetic.format)) {
            return Some(Form::constant(value, 0.0));
        }
        match op {
            Binary::Add | Binary::Sub => {
                let is_exact = x.is_zero() || y.is_zero();
                let sum = x.plus(if op == Binary::Sub { y.negated() } else { y });
                Some(if is_exact { sum } else { sum.rounded(arithmetic) })
            }
            // A kernel may multiply `(x - mean) * gain` out, so that it rounds products of the mean's size.
            Binary::Mul if is_shifted => {
                y.as_constant()?;
                self.times(x.perturbed(4.0 * roundoff(arithmetic)), y, arithmetic)
            }
            Binary::Mul => self.times(x, y, arithmetic),
            Binary::Div => self.over(x, y, arithmetic),
            Binary::Max => self.greater(x, y),
            Binary::Min => Some(self.greater(x.negated(), y.negated())?.negated()),
            _ => None,
        }
    }

    fn times(&mut self, a: Form, b: Form, arithmetic: Arithmetic) -> Option<Form> {
        let (form, (factor, doubt)) = match (a.as_constant(), b.as_constant()) {
            (Some((x, _)), Some((y, _))) if (a.is_zero() || b.is_zero()) && x * y == 0.0 => {
                return Some(Form::default());
            }
            (_, Some(factor)) => (a, factor),
            (Some(factor), None) => (b, factor),
            (None, None) => {
                let [a, b] = [a, b].map(|factor| self.builder.neuron(factor, Activation::Identity));
                let product = match a == b {
                    true => self.builder.neuron(Form::variable(a?), Activation::Curve(Curve::Power(2)))?,
                    false => self.builder.product([a?, b?]),
                };
                return Some(Form::variable(product).rounded(arithmetic));
            }
        };
        let is_crushed = factor.abs() < TINY_FACTOR && !form.is_exact();
        let form = if is_crushed { self.shared(form.perturbed(roundoff(arithmetic)))? } else { form };
        Some(form.times(factor, doubt, arithmetic))
    }

    /// A kernel may multiply by the rounded reciprocal.
    fn over(&mut self, a: Form, b: Form, arithmetic: Arithmetic) -> Option<Form> {
        let reciprocal = self.curve(Curve::Power(-1), b)?.rounded(arithmetic);
        self.times(a, reciprocal, arithmetic)
    }

    /// An elementary function as a runtime may compute it.
    fn approximated(&mut self, curve: Curve, a: Form, arithmetic: Arithmetic) -> Option<Form> {
        // What a function may give in place of zero is its absolute tolerance.
        let function = match curve {
            Curve::Function(Function::Sin | Function::Cos | Function::Sigmoid | Function::Softplus) => Function::Sin,
            _ => Function::Tan,
        };
        let absolute = arithmetic.apply(function, FloatRange::ZERO).magnitude();
        Some(self.curve(curve, a)?.perturbed(arithmetic.function_error()).blurred(absolute).rounded(arithmetic))
    }

    pub(super) fn curve(&mut self, curve: Curve, a: Form) -> Option<Form> {
        if let Some((value, error)) = a.as_constant() {
            let around =
                if error == 0.0 { (value, value) } else { ((value - error).next_down(), (value + error).next_up()) };
            let ((low, high), result) = (curve.image(around)?, curve.at(value));
            return Some(Form::constant(result, (high - result).max(result - low)));
        }
        let argument = Form::variable(self.builder.neuron(a, Activation::Identity)?);
        self.builder.neuron(argument, Activation::Curve(curve)).map(Form::variable)
    }

    fn relu(&mut self, a: Form) -> Option<Form> {
        match a.as_constant() {
            Some((value, error)) => Some(Form::constant(value.max(0.0), error)),
            None => self.builder.neuron(a, Activation::Relu).map(Form::variable),
        }
    }

    /// `b + relu(a - b)`, where `b` is the side that is more likely to be the greater.
    fn greater(&mut self, a: Form, b: Form) -> Option<Form> {
        let is_negative = |form: &Form| form.as_constant().is_some_and(|(value, _)| value < 0.0);
        let (a, b) = if is_negative(&b) || a.terms.is_empty() && !is_negative(&a) { (b, a) } else { (a, b) };
        if a.terms.is_empty() && a.bias == f64::NEG_INFINITY && a.is_exact() {
            return Some(b);
        }
        let b = if b.is_exact() { b } else { self.shared(b)? };
        Some(self.relu(a.plus(b.clone().negated()))?.plus(b))
    }

    /// A choice by the sign of `x` between two sides that are zero at zero: their sum, with `x` clipped in each.
    fn choice(&mut self, cond: &Expr, then: &Expr, otherwise: &Expr) -> Option<Form> {
        let is_zero = |expr: &Expr| expr.as_literal().is_some_and(|value| value.to_f64() == 0.0);
        let (x, below, above) = match cond.kind() {
            Kind::Binary(Binary::Less | Binary::LessEqual, x, limit) if is_zero(limit) => (x, then, otherwise),
            Kind::Binary(Binary::Less | Binary::LessEqual, limit, x) if is_zero(limit) => (x, otherwise, then),
            _ => return None,
        };
        let whole = self.form(x).and_then(|x| self.shared(x))?;
        let positive = self.relu(whole.clone())?;
        // One ReLU serves both sides of a kink. A curve needs the true ends of its argument.
        let negative = match below.kind() {
            Kind::Binary(Binary::Mul, a, b) if a == x && matches!(b.kind(), Kind::Literal(_) | Kind::Load(..)) => {
                whole.plus(positive.clone().negated())
            }
            _ => self.relu(whole.negated())?.negated(),
        };
        let mut sum = Form::default();
        for (side, clipped) in [(below, negative), (above, positive)] {
            let (at_zero, error) = self.pinned(x, Form::default(), side)?.as_constant()?;
            sum = sum.plus(self.pinned(x, clipped, side)?).blurred(2.0 * error + at_zero.abs());
            (at_zero == 0.0).then_some(())?;
        }
        Some(sum)
    }

    fn pinned(&mut self, x: &Expr, value: Form, expr: &Expr) -> Option<Form> {
        self.pins.push((x.clone(), value));
        let form = self.form(expr);
        self.pins.pop();
        form
    }

    /// How a fold of that type rounds.
    pub(super) fn carried(&self, dtype: DType) -> Option<Arithmetic> {
        storage(if self.source.target.native_accumulation { dtype } else { dtype.widened() })
    }

    fn fold(&mut self, fold: &Fold, carried: Arithmetic) -> Option<Form> {
        let mut terms = Vec::new();
        self.spend(self.position.terms(fold)?)?;
        for offset in 0..self.position.terms(fold)? {
            if self.position.enter_term(fold, offset)? {
                terms.push(match (fold.op, fold.body.kind()) {
                    (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) => self.binary(Binary::Mul, a, b, carried)?,
                    _ => self.form(&fold.body)?,
                });
            }
        }
        let count = Form::constant(terms.len() as f64, 0.0);
        match fold.op {
            FoldOp::Sum => Some(Form::sum(terms, carried)),
            FoldOp::Mean => self.over(Form::sum(terms, carried), count, carried),
            FoldOp::Max => self.greatest(terms),
            FoldOp::Min => Some(self.greatest(terms.into_iter().map(Form::negated).collect())?.negated()),
            _ => None,
        }
    }

    /// By halves, which keeps the network shallow.
    fn greatest(&mut self, mut terms: Vec<Form>) -> Option<Form> {
        if terms.len() <= 1 {
            return terms.pop();
        }
        let later = terms.split_off(terms.len() / 2);
        let (a, b) = (self.greatest(terms)?, self.greatest(later)?);
        self.greater(a, b)
    }
}

pub fn curve_of(op: Unary) -> Option<Curve> {
    macro_rules! same_name {
        ($kind:ident: $($name:ident)*) => { match op { $(Unary::$name => Some(Curve::$kind($kind::$name)),)* _ => None } };
    }
    same_name!(Function: Sqrt Exp Expm1 Log Log1p Sin Cos Atan Sinh Cosh Tanh Erf Sigmoid Softplus)
        .or(same_name!(Step: Sign Floor Ceil Round))
}

/// The result, if the format holds it, so that no runtime rounds it. A divisor's reciprocal must be exact too.
fn exactly(op: Binary, x: f64, y: f64, format: Format) -> Option<f64> {
    let held = |range: FloatRange| {
        range.as_point().filter(|value| format.round(*value) == *value && value.abs() >= format.smallest_normal())
    };
    let [a, b] = [x, y].map(FloatRange::point);
    match op {
        Binary::Add | Binary::Sub if x == if op == Binary::Sub { y } else { -y } && x.is_finite() => Some(0.0),
        Binary::Add => held(a + b),
        Binary::Sub => held(a - b),
        Binary::Mul => held(a * b),
        Binary::Div if x == 0.0 => held(FloatRange::point(1.0) / b).map(|_| 0.0),
        Binary::Div => held(a * FloatRange::point(held(FloatRange::point(1.0) / b)?)),
        _ => None,
    }
}

/// An infinity may only be the idle side of a `Min` or `Max`. Anywhere else it makes a form that no neuron takes.
fn number(value: f64, error: f64) -> Option<Form> {
    (!value.is_nan()).then(|| Form::constant(value, error))
}

pub(super) fn storage(dtype: DType) -> Option<Arithmetic> {
    dtype.format().filter(|_| matches!(dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16)).map(Arithmetic::from)
}
