//! The normal form of one stage, from those of the tensors that it reads.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_interpreter::scalar;
use tensorproof_ir::stage::{Binary, Definition, Expr, Fold, FoldOp, Kind, Lookup, Scatter, Step, Tensor, Unary};
use tensorproof_ir::{Class, DType, Scalar};

use super::Effort;
use super::algebra::{Algebra, LARGEST_INTEGER, unless_real};
use super::coefficient::Coefficient;
use super::constants::{roundoff, varying_axes};
use super::forms::Forms;
use super::functions::{Functions, Head};
use super::sum::{Call, Sum, Term};
use crate::indices::Formula;
use crate::scope::{Scope, axes_of, identity_index, mentions_loops, placed};

/// With [`Effort::Thorough`], the most terms and nested loops that a sum is distributed over.
const MOST_DISTRIBUTED: usize = 8;
const MOST_LOOPS: usize = 6;

pub struct Stage<'a> {
    pub forms: &'a Forms<'a>,
    pub functions: &'a mut Functions,
    pub step: &'a Step,
    /// Whether a product with weights is being summed, which must not multiply out its other factor.
    is_summing: bool,
}

pub fn normalise(
    forms: &Forms,
    functions: &mut Functions,
    step: &Step,
    formula: Option<&Formula>,
    scope: &Scope,
) -> Sum {
    Stage { forms, functions, step, is_summing: false }.normalised(formula, scope)
}

impl Stage<'_> {
    /// The scope is that of its elements.
    fn normalised(&mut self, formula: Option<&Formula>, scope: &Scope) -> Sum {
        let (tensor, here) = (&self.step.tensor, identity_index(self.step.tensor.rank()));
        match &self.step.definition {
            _ if let Some(sum) = formula.and_then(|formula| self.formula(formula, scope)) => sum,
            _ if let Some(entry) = self.forms.entry(tensor.id) => self.constant(entry, scope),
            Definition::Input(name) => self.input(name, scope),
            Definition::Map(expr) => self.expr(expr, scope),
            Definition::Reshape(of) => self.load(of, &scope.reshaped(&here, &tensor.shape, &of.shape), scope),
            Definition::Lemma { of, .. } => self.load(of, &here, scope),
            Definition::Scatter(scatter) if let Some(sum) = self.scatter(scatter, scope) => sum,
            _ => self.functions.unique(scope).into(),
        }
    }

    /// One function for the whole tensor. Its operands are the guard, the value, each index, and the place written.
    fn scatter(&mut self, scatter: &Scatter, scope: &Scope) -> Option<Sum> {
        let base = self.forms.whole(scatter.base.id, &scatter.base.shape, self.functions)?;
        let lookups = scatter.lookups.iter().map(|lookup| (lookup.variable.clone(), lookup.extent.clone()));
        let binders: Vec<_> = axes_of(&scatter.extents).into_iter().chain(lookups).collect();
        let outer = Scope::of_shape(scope.facts, &[]);
        let inner = outer.with(&binders);
        let mut operands = vec![Sum::number(1.0).guarded(&scatter.guard, &inner)?, self.expr(&scatter.value, &inner)];
        operands.extend(scatter.lookups.iter().map(|lookup| self.expr(&lookup.index, &inner)));
        operands.extend(scatter.at.iter().map(|at| self.algebra(DType::I64, &inner).size(&inner.simplify(at))));
        let modes = scatter.lookups.iter().map(|lookup| lookup.mode).collect();
        let head =
            Head::Scatter { base, modes, combine: scatter.combine.map(|op| (op, unless_real(scatter.base.dtype))) };
        let function = self.functions.apply(head, &binders, &operands, &outer).monomial.factors[0].function;
        Some(Term::from(Call { function, arguments: scope.position() }).into())
    }

    pub fn algebra<'s>(&'s mut self, dtype: DType, scope: &'s Scope) -> Algebra<'s> {
        Algebra { functions: self.functions, scope, dtype }
    }

    fn formula(&mut self, formula: &Formula, scope: &Scope) -> Option<Sum> {
        match formula {
            Formula::Integer(size) => Some(self.algebra(DType::I64, scope).size(size)),
            Formula::Truth(cond) => Sum::number(1.0).guarded(cond, scope),
        }
    }

    fn input(&mut self, name: &str, scope: &Scope) -> Sum {
        let (tensor, values) = (&self.step.tensor, self.forms.staged.values);
        let is_bit = tensor.dtype.limits().is_some() && values.range(tensor.id).integers().leq(&Interval::new(0, 1));
        let head = if is_bit { Head::Bit(name.to_owned(), true) } else { Head::Input(name.to_owned()) };
        self.functions.leaf(head, scope.position()).into()
    }

    /// An axis along which nothing changes is left out, so that it does not matter whether a constant was broadcast.
    fn constant(&mut self, entry: &Tensor, scope: &Scope) -> Sum {
        let (array, slack) = (self.functions.constants.at_hand(entry), self.functions.constants.slack(entry.id));
        let mut index = scope.position();
        let is_number = match (entry.dtype.class(), &array) {
            (Class::Opaque, _) => false,
            _ if entry.dtype.is_float() || entry.dtype.bits() <= 32 => true,
            (_, array) => {
                array.as_ref().is_some_and(|array| array.iter().all(|at| at.to_i128().abs() <= LARGEST_INTEGER))
            }
        };
        if let Some(array) = array.filter(|array| !array.is_empty() && entry.dtype.class() != Class::Opaque) {
            let varying = varying_axes(&array);
            if !varying.contains(&true) {
                return self.algebra(entry.dtype, scope).number(array.get(0), slack);
            }
            index.iter_mut().zip(varying).filter(|(_, varies)| !varies).for_each(|(at, _)| *at = Size::ZERO);
        }
        if is_number {
            Sum::constant(Coefficient::of_table(&entry.at(&index), slack))
        } else {
            self.functions.leaf(Head::Constant(entry.id), index).into()
        }
    }

    fn load(&mut self, tensor: &Tensor, index: &[Size], scope: &Scope) -> Sum {
        let Some(sum) = self.forms.sum(tensor.id) else { return self.functions.unique(scope).into() };
        let index: Vec<_> = index.iter().map(|at| scope.simplify(at)).collect();
        let whole = Scope::of_shape(scope.facts, &tensor.shape);
        if index == whole.position()
            && !matches!(self.step.definition, Definition::Scatter(_))
            && tensor.shape == self.step.tensor.shape
        {
            return sum.clone();
        }
        // A number that follows from the position may now be a constant.
        let sum = sum.substitute(&placed(&index), scope);
        match sum.as_product().map(|term| (&term.monomial.factors[..], term)) {
            Some(([call], term))
                if *self.functions.head(call.function) == Head::Size && term.monomial.guards.is_empty() =>
            {
                self.algebra(tensor.dtype, scope).size(&call.arguments[0]).scaled(&term.coefficient, 0.0)
            }
            _ => sum,
        }
    }

    pub fn expr(&mut self, expr: &Expr, scope: &Scope) -> Sum {
        if let Some(sum) = self.forms.indices.formula(expr, scope).and_then(|formula| self.formula(&formula, scope)) {
            return sum;
        }
        match expr.kind() {
            Kind::Literal(literal) => self.algebra(expr.dtype, scope).number(literal.0, 0.0),
            Kind::Size(size) => self.algebra(expr.dtype, scope).size(&scope.simplify(size)),
            Kind::Load(tensor, index) => self.load(tensor, index, scope),
            Kind::Unary(op, a) => self.unary(expr, *op, a, scope),
            Kind::Binary(Binary::Min | Binary::Max, ..) if let Some(clamped) = self.clamp(expr, scope) => clamped,
            Kind::Binary(op, a, b) => self.binary(expr, *op, a, b, scope),
            Kind::Cast(mode, a) => self.cast(expr, *mode, a, scope),
            Kind::Select(cond, a, b) => match self.forms.indices.cond(cond, scope) {
                Some(cond) => self.guard(&cond, a, b, scope),
                None => self.select([cond, a, b], scope),
            },
            Kind::Guard(cond, a, b) => self.guard(cond, a, b, scope),
            Kind::Fold(fold) => self.fold(expr, fold, scope),
            Kind::Lookup(lookup, body) => self.lookup(lookup, body, scope),
            Kind::Random(_) => self.functions.unique(scope).into(),
        }
    }

    /// Whether the outermost operation gives what it would in real numbers: floats are taken to, and integers do
    /// where they cannot wrap.
    fn is_real(&self, expr: &Expr, scope: &Scope) -> bool {
        let small = Interval::new(-LARGEST_INTEGER, LARGEST_INTEGER);
        let fits = |limits: Interval| {
            self.forms.indices.exact_range(expr, scope).is_some_and(|range| range.leq(&limits.meet(&small)))
        };
        expr.dtype.is_float() || expr.dtype.is_integer() && expr.dtype.limits().is_some_and(fits)
    }

    fn unary(&mut self, expr: &Expr, op: Unary, a: &Expr, scope: &Scope) -> Sum {
        let (sum, is_negation) = (self.expr(a, scope), op == Unary::Neg && self.is_real(expr, scope));
        if op == Unary::Round && a.dtype.is_float() && sum.as_number().is_none() {
            return self.rounded(sum, scope);
        }
        let mut algebra = self.algebra(a.dtype, scope);
        match algebra.by_cases(&[(a.dtype, &sum)], |values| Some(scalar::unary(op, a.dtype, values[0]))) {
            _ if is_negation => sum.negated(),
            Some(_) if let Some(root) = root_of(op, &sum, a.dtype) => root,
            Some(cases) => cases,
            None => algebra.unary(op, sum),
        }
    }

    fn binary(&mut self, expr: &Expr, op: Binary, a: &Expr, b: &Expr, scope: &Scope) -> Sum {
        let (x, y) = (self.expr(a, scope), if a == b { None } else { Some(self.expr(b, scope)) });
        let y = y.unwrap_or_else(|| x.clone());
        let is_linear =
            matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) && self.is_real(expr, scope);
        let (is_summing, roundoff) = (self.is_summing, roundoff(a.dtype));
        let mut algebra = self.algebra(a.dtype, scope);
        if !(is_linear && x.as_number().is_some() && y.as_number().is_some()) {
            let compute = |values: &[Scalar]| Some(scalar::binary(op, a.dtype, values[0], values[1]));
            if let Some(cases) = algebra.by_cases(&[(a.dtype, &x), (b.dtype, &y)], compute) {
                return cases;
            }
        }
        match op {
            Binary::Pow if a.dtype.is_float() => algebra.power(x, y),
            _ if !is_linear => algebra.apply(Head::Binary(op, unless_real(a.dtype)), &[x, y]),
            Binary::Add => x.plus(&y, roundoff),
            Binary::Sub => x.plus(&y.negated(), roundoff),
            Binary::Mul if is_summing => {
                let [x, y] = [x, y].map(|sum| Sum::from(algebra.product(&sum)));
                algebra.times(&x, &y)
            }
            Binary::Mul => algebra.times(&x, &y),
            _ => {
                let reciprocal = algebra.reciprocal(&y);
                algebra.times(&x, &reciprocal)
            }
        }
    }

    fn select(&mut self, parts: [&Expr; 3], scope: &Scope) -> Sum {
        let [cond, then, otherwise] = parts.map(|part| self.expr(part, scope));
        let dtype = parts[1].dtype;
        let mut algebra = self.algebra(dtype, scope);
        let choose = |values: &[Scalar]| {
            let value = values[if values[0].to_i128() == 0 { 2 } else { 1 }];
            Some(scalar::Outcome { value, overflowed: false, divided_by_zero: false })
        };
        let cases = algebra.by_cases(&[(DType::Bool, &cond), (dtype, &then), (dtype, &otherwise)], choose);
        cases.unwrap_or_else(|| algebra.select(cond, then, otherwise))
    }

    fn guard(&mut self, cond: &Cond, then: &Expr, otherwise: &Expr, scope: &Scope) -> Sum {
        let mut side = |cond: Cond, expr: &Expr| match scope.decide(&cond) {
            Some(false) => Some(Sum::default()),
            _ => Some(self.expr(expr, scope))
                .and_then(|sum| if sum.terms().is_empty() { Some(sum) } else { sum.guarded(&cond, scope) }),
        };
        match side(cond.clone(), then).zip(side(!cond.clone(), otherwise)) {
            Some((then, otherwise)) => then.plus(&otherwise, 0.0),
            None => self.functions.unique(scope).into(),
        }
    }

    fn fold(&mut self, expr: &Expr, fold: &Fold, scope: &Scope) -> Sum {
        let (inner, roundoff) = (scope.with(&fold.loops), roundoff(expr.dtype));
        let loops = fold.loops.iter().map(|(variable, extent)| (variable.clone(), inner.simplify(extent)));
        let loops: Vec<_> = loops.filter(|(_, extent)| *extent != Size::ONE).collect();
        let guard = Sum::number(1.0).guarded(&fold.guard, &inner);
        let is_whole = guard.as_ref().and_then(Sum::as_number) == Some(1.0);
        let is_sum = (fold.op == FoldOp::Sum || fold.op == FoldOp::Mean && is_whole) && self.is_real(expr, scope);

        let multiplies_out = loops.is_empty() || self.is_worth_distributing(&fold.body);
        let was_summing = std::mem::replace(&mut self.is_summing, is_sum && !multiplies_out);
        let body = self.expr(&fold.body, &inner);
        self.is_summing = was_summing;

        if is_sum {
            let body = if multiplies_out { body } else { self.algebra(expr.dtype, &inner).product(&body).into() };
            let Some(terms) = body.guarded(&fold.guard, &inner) else { return self.functions.unique(scope).into() };
            let sum = terms.summed(&loops, scope, roundoff);
            if fold.op == FoldOp::Sum {
                return sum;
            }
            let mut algebra = self.algebra(expr.dtype, scope);
            let count = algebra.size(&Size::product(loops.iter().map(|(_, extent)| extent)));
            let share = algebra.reciprocal(&count);
            return algebra.times(&sum, &share);
        }
        match guard {
            Some(guard)
                if fold.op == FoldOp::Max
                    && fold.inhabited
                    && !loops.is_empty()
                    && let Some(sum) = self.greatest_level(&loops, &guard, &body, scope) =>
            {
                sum
            }
            _ if is_whole && loops.is_empty() && matches!(fold.op, FoldOp::Max | FoldOp::Min | FoldOp::Product) => body,
            Some(guard)
                if loops.iter().all(|(_, extent)| !loops.iter().any(|(variable, _)| extent.mentions(variable))) =>
            {
                self.functions
                    .apply(Head::Fold(fold.op, unless_real(fold.body.dtype)), &loops, &[guard, body], scope)
                    .into()
            }
            _ => self.functions.unique(scope).into(),
        }
    }

    /// Whether to merge the sums of a product with weights into those of its other factor.
    fn is_worth_distributing(&self, body: &Expr) -> bool {
        let mut is_short = self.forms.effort == Effort::Thorough;
        body.visit(&mut |part| {
            if let Kind::Load(tensor, _) = part.kind()
                && let Some(sum) = self.forms.sum(tensor.id)
            {
                let loops = sum.terms().iter().map(|term| &term.monomial.loops);
                is_short &= sum.terms().len() <= MOST_DISTRIBUTED
                    && loops.into_iter().all(|loops| loops.len() < MOST_LOOPS && !loops.iter().any(mentions_loops));
            }
        });
        is_short
    }

    fn lookup(&mut self, lookup: &Lookup, body: &Expr, scope: &Scope) -> Sum {
        if let Some(body) = self.forms.indices.looked_up(lookup, body, scope) {
            return self.expr(&body, scope);
        }
        let (index, range) = (self.expr(&lookup.index, scope), self.forms.indices.range(&lookup.index, scope));
        let inside = range
            .low()
            .zip(range.high())
            .filter(|(low, high)| *low >= 0 && scope.is_natural(&(&lookup.extent - *high - 1)));
        // Rows that the contract keeps an input from choosing do not count.
        let is_input = |call: &Call| matches!(self.functions.head(call.function), Head::Input(_) | Head::Bit(..));
        let extent = match inside {
            Some((_, high)) if index.as_product().is_some_and(|term| term.monomial.factors.iter().all(is_input)) => {
                (high + 1).into()
            }
            _ => lookup.extent.clone(),
        };
        let binder = [(lookup.variable.clone(), extent)];
        let body = self.expr(body, &scope.with(&binder));
        self.functions
            .apply(Head::Lookup(inside.is_none().then_some(lookup.mode)), &binder, &[index, body], scope)
            .into()
    }
}

/// The root of a number, which keeps the slack of its operand so that it can stand for a folded scale.
fn root_of(op: Unary, sum: &Sum, dtype: DType) -> Option<Sum> {
    let number = sum.as_constant().filter(|number| op == Unary::Sqrt && number.as_number().is_some())?;
    Some(Sum::constant(Coefficient { scale: number.scale.sqrt(), table: None, slack: number.slack + roundoff(dtype) }))
}
