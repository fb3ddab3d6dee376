//! Walks an expression for the bounds of its integer parts, and states their obligations.

use tensorproof_domains::budget::{Budget, Fuel};
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Atom, Bounds, Cond, Size, Symbol, ordered};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{
    Binary, CastMode, Definition, Expr, Fold, FoldOp, Kind, Lookup, LookupMode, Tensor, TensorId, Unary,
};
use tensorproof_ir::{DType, Rule};

use super::limits;
use crate::evaluate::{Evaluator, MOST_CELLS};
use crate::syntax::{number, substitute, variables_in};
use crate::{Check, Content};

const OPENED: Budget = Budget::new(48, "definitions opened to bound an index");

pub struct Walk<'a> {
    pub evaluator: &'a Evaluator<'a>,
    /// The variables in scope. Their ends may mention those before them.
    scope: Vec<(u32, Bounds)>,
    /// What the enclosing choices say of some parts.
    known: Vec<(Expr, Bounds)>,
    /// The guards over dims under which the part is evaluated.
    reached: Cond,
    /// How many more definitions may be opened.
    /// Definitions are opened only for an index that its tensor's own bounds leave open.
    fuel: Option<Fuel>,
    pub checks: Vec<Check>,
}

impl<'a> Walk<'a> {
    pub fn new(evaluator: &'a Evaluator<'a>, loops: Vec<(Symbol, Size)>) -> Self {
        let scope = loops.iter().map(|(variable, extent)| (number(variable), Bounds::new(0, extent - 1))).collect();
        Self { evaluator, scope, known: Vec::new(), reached: Cond::TRUE, fuel: None, checks: Vec::new() }
    }

    /// The bounds of an integer part over the dims; those of any other part say nothing.
    pub fn bounds(&mut self, expr: &Expr) -> Bounds {
        let (dtype, facts) = (expr.dtype, self.evaluator.facts);
        let (bounds, fault) = self.unwrapped(expr);
        if dtype.limits().is_none() {
            return Bounds::ANY;
        }
        let numeric = self.evaluator.seen(expr).map(|seen| seen.exact);
        let bounds = match fault {
            Some(what) => self.fitted(dtype, bounds, numeric, first_load(expr), what),
            None => {
                bounds.tightened(numeric.map_or(limits::of_type(dtype), |range| limits::of_range(range, dtype)), facts)
            }
        };
        let known = self.known.iter().filter(|(part, _)| part == expr);
        known.fold(bounds, |bounds, (_, known)| bounds.meet(known, facts))
    }

    /// The bounds that were derived for a tensor. Large weights are not read for this.
    pub fn stored(&self, tensor: &Tensor) -> Bounds {
        let values = self.evaluator.values;
        match &values.entries[tensor.id.0].content {
            Content::Stored(array) if array.len() <= 64 && tensor.dtype.limits().is_some() => {
                array.iter().fold(Interval::EMPTY, |all, element| all.join(&Interval::point(element.to_i128()))).into()
            }
            Content::Stored(array) if array.len() > MOST_CELLS && tensor.dtype.bits() <= 8 => {
                limits::of_type(tensor.dtype)
            }
            _ => {
                let (low, high) = values.size_bounds(self.evaluator.plan, tensor.id);
                Bounds { low, high }
            }
        }
    }

    /// The ends of a lemma, which no run computes, so they have no obligations.
    pub fn between(&mut self, low: &Expr, high: &Expr) -> Bounds {
        self.quietly(|walk| Bounds::new(walk.bounds(low).low, walk.bounds(high).high))
    }

    /// States that exact results fit the type, and gives the bounds of what is stored.
    pub fn fitted(
        &mut self,
        dtype: DType,
        exact: Bounds,
        numeric: Option<FloatRange>,
        operand: Option<TensorId>,
        what: &str,
    ) -> Bounds {
        let (facts, limits) = (self.evaluator.facts, limits::of_type(dtype));
        let is_finite = numeric.is_none_or(FloatRange::is_finite);
        let exact = numeric.map_or(exact.clone(), |range| exact.tightened(range.integers().into(), facts));
        let safe = if is_finite { exact.inside(&limits, facts) } else { Cond::FALSE };
        let fits = safe == Cond::TRUE;
        self.require(Rule::IntOverflow, safe, operand, || match numeric {
            Some(range) if !is_finite => {
                format!("{what} of a value in {} may not fit in {dtype}", crate::finite::brief(range))
            }
            _ => format!("{what} in {exact} may not fit in {dtype}"),
        });
        if fits { exact } else { limits }
    }

    /// States the lookup's obligation, and brings its variable into scope.
    pub fn bind(&mut self, lookup: &Lookup) {
        let (facts, extent) = (self.evaluator.facts, self.over_dims(&lookup.extent));
        let mut index = self.bounds(&lookup.index);
        let valid =
            Bounds::new(if lookup.mode == LookupMode::FromEnd { -&extent.low } else { Size::ZERO }, &extent.low - 1);
        if lookup.mode != LookupMode::Clamp {
            if index.inside(&valid, facts) != Cond::TRUE && self.fuel.is_none() {
                self.fuel = Some(OPENED.fuel());
                index = index.meet(&self.quietly(|walk| walk.bounds(&lookup.index)), facts);
                self.fuel = None;
            }
            self.require(Rule::Index, index.inside(&valid, facts), first_load(&lookup.index), || {
                format!("an index in {index} may lie outside an axis of size {}", lookup.extent)
            });
        }
        let axis = Bounds::new(0, &extent.high - 1);
        let is_kept = lookup.mode != LookupMode::Clamp && index.is_natural(facts);
        self.scope.push((number(&lookup.variable), if is_kept { index.meet(&axis, facts) } else { axis }));
    }

    /// The bounds before wrapping and, for an operation that may overflow, what to call its result.
    fn unwrapped(&mut self, expr: &Expr) -> (Bounds, Option<&'static str>) {
        let facts = self.evaluator.facts;
        let bounds = match expr.kind() {
            Kind::Literal(value) => Bounds::new(value.0.to_i128(), value.0.to_i128()),
            Kind::Size(size) => self.over_dims(size),
            Kind::Load(tensor, index) if expr.dtype.limits().is_some() => self.load(expr, tensor, index),
            Kind::Load(..) | Kind::Random(_) => Bounds::ANY,
            Kind::Unary(op, a) => {
                let a = self.bounds(a);
                return match op {
                    Unary::Neg => (a.negated(), Some("a negation")),
                    Unary::Abs => {
                        (a.max(&a.negated(), facts).max(&Bounds::new(0, 0), facts), Some("an absolute value"))
                    }
                    _ => (Bounds::ANY, None),
                };
            }
            Kind::Binary(op, a, b) => return self.binary(*op, a, b),
            Kind::Cast(mode, a) => {
                let (from, checked) = (self.bounds(a), *mode == CastMode::Plain && expr.dtype.is_integer());
                let keeps = expr.dtype.is_integer() && from.inside(&limits::of_type(expr.dtype), facts) == Cond::TRUE;
                return (if checked || keeps { from } else { Bounds::ANY }, checked.then_some("a cast"));
            }
            Kind::Select(cond, a, b) => self.select(cond, a, b),
            Kind::Guard(cond, a, b) => self.either(self.truth(cond), expr.dtype, |walk, taken| {
                walk.under(&if taken { cond.clone() } else { !cond.clone() }, |walk| {
                    walk.bounds(if taken { a } else { b })
                })
            }),
            Kind::Fold(fold) => return self.fold(fold, expr.dtype),
            Kind::Lookup(lookup, body) => {
                self.bind(lookup);
                let bounds = self.bounds(body);
                self.scope.pop();
                bounds
            }
        };
        (bounds, None)
    }

    fn load(&mut self, load: &Expr, tensor: &Tensor, index: &[Size]) -> Bounds {
        let flat = || index.iter().zip(&*tensor.shape).fold(Size::ZERO, |flat, (at, dim)| flat * dim + at).as_usize();
        if let Some(element) = self.evaluator.plan[tensor.id].contents.as_ref().and_then(|all| all.get(flat()?)) {
            return Bounds::new(element, element);
        }
        let stored = self.stored(tensor);
        let is_derived = !self.evaluator.values.entries[tensor.id.0].overridden;
        let Some(fuel) = &mut self.fuel else { return stored };
        if let Definition::Between(low, high) = &self.evaluator.plan[tensor.id].definition
            && is_derived
            && fuel.step()
        {
            let [low, high] = [low, high].map(|end| self.evaluator.at(end, index));
            return self.between(&low, &high).meet(&stored, self.evaluator.facts);
        }
        let Some(opened) = self.evaluator.open(load).filter(|_| fuel.step()) else { return stored };
        self.bounds(&opened).meet(&stored, self.evaluator.facts)
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr) -> (Bounds, Option<&'static str>) {
        let (x, y, facts) = (self.bounds(a), self.bounds(b), self.evaluator.facts);
        let Some(limits) = a.dtype.limits() else { return (Bounds::ANY, None) };
        let is_positive = || ordered(&Size::ONE, &y.low, facts) == Cond::TRUE;
        if matches!(op, Binary::Div | Binary::Rem | Binary::Mod) {
            let safe = if self.evaluator.seen(b).is_some_and(|seen| !seen.may_be_zero) {
                Cond::TRUE
            } else {
                ordered(&Size::ONE, &y.low, facts) | ordered(&y.high, &(-1).into(), facts)
            };
            self.require(Rule::DivZero, safe, first_load(b), || format!("a divisor in {y} may be zero"));
        }
        let numeric = || crate::primitive::integer_binary(op, limits, x.interval(facts), y.interval(facts)).into();
        let decided =
            |holds: Cond, fails: Cond| Bounds::new(i32::from(holds == Cond::TRUE), i32::from(fails != Cond::TRUE));
        let (exact, what) = match op {
            Binary::Add => (x.plus(&y), "a sum"),
            Binary::Sub => (x.plus(&y.negated()), "a difference"),
            Binary::Mul => (x.times(&y, facts), "a product"),
            Binary::Div if x.is_natural(facts) && is_positive() && ordered(&y.low, &y.high, facts) == Cond::TRUE => {
                (Bounds::new(x.low.div_floor(&y.high), x.high.div_floor(&y.low)), "a quotient")
            }
            Binary::Div => (numeric(), "a quotient"),
            Binary::Pow => (if b.dtype.is_float() { Bounds::ANY } else { numeric() }, "a power"),
            _ => {
                let bounds = match op {
                    Binary::Mod if is_positive() => Bounds::new(0, &y.high - 1),
                    Binary::Rem if is_positive() && x.is_natural(facts) => Bounds::new(0, &y.high - 1),
                    Binary::Min => x.min(&y, facts),
                    Binary::Max => x.max(&y, facts),
                    Binary::Less => decided(ordered(&(&x.high + 1), &y.low, facts), ordered(&y.high, &x.low, facts)),
                    Binary::LessEqual => {
                        decided(ordered(&x.high, &y.low, facts), ordered(&(&y.high + 1), &x.low, facts))
                    }
                    _ => Bounds::ANY,
                };
                return (bounds, None);
            }
        };
        (exact, a.dtype.is_integer().then_some(what))
    }

    fn fold(&mut self, fold: &Fold, dtype: DType) -> (Bounds, Option<&'static str>) {
        let (depth, facts) = (self.scope.len(), self.evaluator.facts);
        let mut count = Bounds::new(1, 1);
        for (variable, extent) in &fold.loops {
            count = count.times(&self.over_dims(extent).max(&Bounds::new(0, 0), facts), facts);
            self.scope.push((number(variable), Bounds::new(0, extent - 1)));
        }
        let term = self.under(&fold.guard, |walk| walk.bounds(&fold.body));
        self.scope.truncate(depth);
        let points = count.high.clone();
        if fold.guard != Cond::TRUE {
            count.low = Size::ZERO;
        }
        let is_inhabited = fold.inhabited || ordered(&Size::ONE, &count.low, facts) == Cond::TRUE;
        match fold.op {
            _ if !dtype.is_integer() => (Bounds::ANY, None),
            FoldOp::Sum => (term.times(&count, facts), Some("a sum")),
            FoldOp::Product => (Bounds::ANY, Some("a product")),
            FoldOp::Mean => (Bounds::ANY, Some("the sum of a mean")),
            FoldOp::Max | FoldOp::Min => (if is_inhabited { term } else { Bounds::ANY }, None),
            FoldOp::ArgMax { .. } | FoldOp::ArgMin { .. } => {
                (Bounds::new(0, if is_inhabited { points } else { points.maximum(1) } - 1), None)
            }
        }
    }

    /// Arithmetic counts only on the chosen side, but both sides are loaded.
    fn select(&mut self, cond: &Expr, then: &Expr, otherwise: &Expr) -> Bounds {
        let truth = self.bounds(cond).interval(self.evaluator.facts);
        for side in
            [then, otherwise].into_iter().filter(|side| side.contains(|part| matches!(part.kind(), Kind::Lookup(..))))
        {
            self.keeping(|rule| rule == Rule::Index, |walk| walk.bounds(side));
        }
        self.either(truth, then.dtype, |walk, taken| {
            let depth = walk.known.len();
            walk.learn(cond, taken);
            let bounds =
                walk.keeping(|rule| rule != Rule::Index, |walk| walk.bounds(if taken { then } else { otherwise }));
            walk.known.truncate(depth);
            bounds
        })
    }

    /// Joins the sides of a choice that its truth allows.
    fn either(&mut self, truth: Interval, dtype: DType, mut side: impl FnMut(&mut Self, bool) -> Bounds) -> Bounds {
        if let Some(truth) = truth.as_point() {
            return side(self, truth == 1);
        }
        let (then, otherwise) = (side(self, true), side(self, false));
        if dtype.limits().is_some() { then.join(&otherwise, self.evaluator.facts) } else { Bounds::ANY }
    }

    /// Notes what a comparison's outcome says of its operands.
    fn learn(&mut self, cond: &Expr, holds: bool) {
        match self.evaluator.operation(cond).kind() {
            Kind::Unary(Unary::Not, inner) => self.learn(inner, !holds),
            Kind::Binary(op @ (Binary::Less | Binary::LessEqual), a, b) if a.dtype.is_integer() => {
                let (smaller, larger) = if holds { (a, b) } else { (b, a) };
                let gap = i32::from((*op == Binary::Less) == holds);
                let (low, high) = self.quietly(|walk| (walk.bounds(smaller).low, walk.bounds(larger).high));
                self.known.push((smaller.clone(), Bounds::new(Size::LOST, high - gap)));
                self.known.push((larger.clone(), Bounds::new(low + gap, Size::LOST)));
            }
            _ => {}
        }
    }

    /// Runs where the guard holds. It narrows the variables that it bounds.
    fn under<T>(&mut self, guard: &Cond, run: impl FnOnce(&mut Self) -> T) -> T {
        let (scope, reached) = (self.scope.clone(), self.reached.clone());
        for part in guard.conjuncts() {
            let latest = part.sizes().into_iter().flat_map(variables_in).filter_map(|number| self.slot(number)).max();
            match (part, latest) {
                (_, None) => self.reached = self.reached.clone() & part.clone(),
                (Cond::NonNegative(size), Some(slot)) => {
                    let (variable, ends) = &mut self.scope[slot];
                    let counter = Size::from(Symbol::Loop(*variable));
                    let free_of_it = |rest: Size| (!rest.mentions(&Symbol::Loop(*variable))).then_some(rest);
                    if let Some(low) = free_of_it(&counter - size) {
                        ends.low = ends.low.maximum(low);
                    } else if let Some(high) = free_of_it(&counter + size) {
                        ends.high = ends.high.minimum(high);
                    }
                }
                _ => {}
            }
        }
        let result = run(self);
        (self.scope, self.reached) = (scope, reached);
        result
    }

    /// The condition's truth, as 0 or 1, over the variables in scope.
    fn truth(&self, cond: &Cond) -> Interval {
        let facts = self.evaluator.facts;
        let holds = |cond: &Cond| {
            cond.conjuncts().iter().all(|part| match part {
                Cond::NonNegative(size) => self.over_dims(size).is_natural(facts),
                _ => part.sizes().into_iter().all(|size| variables_in(size).is_empty()) && facts.proves(part),
            })
        };
        if holds(cond) { Interval::point(1) } else { Interval::new(0, (!holds(&!cond.clone())).into()) }
    }

    fn slot(&self, variable: u32) -> Option<usize> {
        self.scope.iter().rposition(|(number, _)| *number == variable)
    }

    /// Bounds of a size that mention no variable.
    fn over_dims(&self, size: &Size) -> Bounds {
        let facts = self.evaluator.facts;
        let variables = variables_in(size);
        let Some(slot) = variables.iter().filter_map(|variable| self.slot(*variable)).max() else {
            return if variables.is_empty() { Bounds::new(size, size) } else { Bounds::ANY };
        };
        // Where the size is linear in the innermost variable, an end of that variable is best.
        let (variable, ends) = &self.scope[slot];
        let at = |value: &Size| substitute(size, &[(*variable, value.clone())]);
        let slope = at(&Size::ONE) - at(&Size::ZERO);
        if !slope.is_lost() && *size == at(&Size::ZERO) + &slope * Size::from(Symbol::Loop(*variable)) {
            let slope = self.over_dims(&slope);
            let (rises, falls) = (slope.is_natural(facts), slope.negated().is_natural(facts));
            if rises || falls {
                let (first, last) = if rises { (&ends.low, &ends.high) } else { (&ends.high, &ends.low) };
                return Bounds::new(self.over_dims(&at(first)).low, self.over_dims(&at(last)).high);
            }
        }
        if let Some(bounds) = self.by_remainder(size, *variable) {
            return bounds;
        }
        size.terms().iter().fold(Bounds::new(size.constant_term(), size.constant_term()), |sum, term| {
            let coefficient = Bounds::new(term.coefficient, term.coefficient);
            sum.plus(&term.factors.iter().fold(coefficient, |product, atom| product.times(&self.atom(atom), facts)))
        })
    }

    /// Bounds of a size in which the variable stands only in a multiple of `a % b`, which is spelled `a - b * (a // b)`.
    fn by_remainder(&self, size: &Size, variable: u32) -> Option<Bounds> {
        let floors = size.terms().iter().filter_map(|term| match &term.factors[..] {
            [floor @ Atom::Floor(a, b)] => {
                Some((term.coefficient, Size::from(floor.clone()), a, b.as_constant().filter(|b| *b > 0)?))
            }
            _ => None,
        });
        floors.clone().find_map(|(coefficient, quotient, a, b)| {
            // In normal form, `a // 32 // 2` is `a // 64`.
            let nested = floors.clone().map(|(_, inner, _, by)| (inner, b / by));
            std::iter::once((a.clone(), b)).chain(nested).find_map(|(dividend, divisor)| {
                (divisor > 0 && coefficient % divisor == 0 && dividend.div_floor(divisor) == quotient).then_some(())?;
                let factor = -coefficient / divisor;
                let rest = size - (dividend - &quotient * divisor) * factor;
                let remainder = Bounds::new(0, divisor - 1).times(&Bounds::new(factor, factor), self.evaluator.facts);
                let is_taken_out = !rest.is_lost() && !rest.mentions(&Symbol::Loop(variable));
                is_taken_out.then(|| self.over_dims(&rest).plus(&remainder))
            })
        })
    }

    fn atom(&self, atom: &Atom) -> Bounds {
        let facts = self.evaluator.facts;
        match atom {
            Atom::Symbol(_) => self.over_dims(&atom.clone().into()),
            Atom::Min(a, b) => self.over_dims(a).min(&self.over_dims(b), facts),
            Atom::Max(a, b) => self.over_dims(a).max(&self.over_dims(b), facts),
            Atom::Floor(a, b) => match (self.over_dims(a), self.over_dims(b)) {
                (a, b) if b.low == b.high && facts.proves(&b.low.at_least(1)) => {
                    Bounds::new(a.low.div_floor(&b.low), a.high.div_floor(&b.low))
                }
                (a, b) => a.interval(facts).div_floor(b.interval(facts)).into(),
            },
        }
    }

    fn require(&mut self, rule: Rule, safe: Cond, operand: Option<TensorId>, message: impl FnOnce() -> String) {
        self.checks.push(Check::new(rule, safe | !self.reached.clone(), operand, message));
    }

    /// Walks parts that this step does not compute, so their obligations are dropped.
    fn quietly<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.keeping(|_| false, run)
    }

    fn keeping<T>(&mut self, is_kept: fn(Rule) -> bool, run: impl FnOnce(&mut Self) -> T) -> T {
        let earlier = std::mem::take(&mut self.checks);
        let result = run(self);
        let added = std::mem::replace(&mut self.checks, earlier);
        self.checks.extend(added.into_iter().filter(|check| is_kept(check.rule)));
        result
    }
}

fn first_load(expr: &Expr) -> Option<TensorId> {
    match expr.kind() {
        Kind::Load(tensor, _) => Some(tensor.id),
        _ => expr.children().find_map(first_load),
    }
}
