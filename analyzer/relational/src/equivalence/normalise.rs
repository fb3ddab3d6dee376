//! Brings every tensor of one model into normal form.

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Facts, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_interpreter::scalar;
use tensorproof_ir::stage::{
    Binary, CastMode, Definition, Expr, Fold, FoldOp, Kind, Lookup, PlanNode, Step, Tensor, TensorId, Unary,
};
use tensorproof_ir::{Class, DType, Deadline, Scalar};

use super::Effort;
use super::algebra::{Algebra, LARGEST_INTEGER, unless_real};
use super::coefficient::Coefficient;
use super::constants::{roundoff, varying_axes};
use super::functions::{Functions, Head};
use super::operations::Operations;
use super::sum::{FunctionId, Sum};
use crate::Staged;
use crate::indices::{Formula, Indices};
use crate::scope::{Scope, axes_of, mentions_loops, own_index, placed};
use crate::staged::{Stretch, each_size};

/// A tensor with more terms, or a coefficient with more parts, becomes a function, so that time stays linear in depth.
const MOST_TERMS: usize = 48;
const MOST_PARTS: usize = 256;
/// With [`Effort::Thorough`], the most terms and nested loops that a sum is distributed over.
const MOST_DISTRIBUTED: usize = 8;
const MOST_LOOPS: usize = 6;
/// How far back the operand of a Min or Max is searched for another.
const MOST_CLAMPS: usize = 8;

/// The normal forms of one model's tensors.
pub struct Forms<'a> {
    pub staged: Staged<'a>,
    facts: &'a Facts,
    effort: Effort,
    indices: Indices<'a>,
    /// Over each tensor's axis variables. The inner stages of an opaque node have none.
    sums: FxHashMap<TensorId, Sum>,
    /// The entry of each constant tensor among the constants of both models.
    entries: FxHashMap<TensorId, Tensor>,
    /// For the position of each opaque node, a result that it makes itself, if there is one.
    opaque: FxHashMap<usize, Option<TensorId>>,
}

/// The stage that is being normalised.
struct Stage<'a> {
    forms: &'a Forms<'a>,
    functions: &'a mut Functions,
    step: &'a Step,
    /// Whether a product with weights is being summed, which must not multiply out its other factor.
    is_summing: bool,
}

impl<'a> Forms<'a> {
    /// `None` if the deadline passes.
    pub fn new(
        staged: Staged<'a>,
        facts: &'a Facts,
        effort: Effort,
        (functions, operations): (&mut Functions, &mut Operations<'a>),
        deadline: &Deadline,
    ) -> Option<Self> {
        let (sums, entries, opaque) = Default::default();
        let mut forms = Self { staged, facts, effort, indices: Indices::new(staged), sums, entries, opaque };
        for stretch in staged.stretches() {
            (!deadline.has_passed()).then_some(())?;
            match stretch {
                Stretch::Spelt(step) => forms.add_step(step, functions),
                Stretch::Opaque(node) => forms.add_opaque(node, functions, operations),
            }
        }
        Some(forms)
    }

    pub fn is_constant(&self, id: TensorId) -> bool {
        self.entries.contains_key(&id)
    }

    pub fn opaque_result(&self, top: usize) -> Option<Option<TensorId>> {
        self.opaque.get(&top).copied()
    }

    /// The number of a whole tensor, taken to have that shape.
    pub fn whole(&self, id: TensorId, shape: &[Size], functions: &mut Functions) -> Option<FunctionId> {
        // The number of an opaque result already tells its shape, and a size that depends on data has no common name.
        let known = |dim: &Size| if self.staged.is_over_dims(dim) { dim.clone() } else { Size::named("") };
        let axes = axes_of(&shape.iter().map(known).collect::<Vec<_>>());
        let (sum, scope) = (self.sums.get(&id)?, Scope::of_shape(self.facts, &[]));
        Some(functions.apply(Head::Tensor, &axes, std::slice::from_ref(sum), &scope).monomial.factors[0].function)
    }

    fn add_step(&mut self, step: &Step, functions: &mut Functions) {
        let tensor = &step.tensor;
        let (scope, own) = (Scope::of_shape(self.facts, &tensor.shape), own_index(tensor.rank()));
        let is_constant = self.is_computable(step);
        let formula = if is_constant {
            let entry = functions.constants.add(tensor, &step.definition, &|id| self.entries[&id].clone());
            let array = tensor.dtype.is_integer().then(|| functions.constants.at_hand(&entry)).flatten();
            self.entries.insert(tensor.id, entry);
            array.and_then(|array| self.indices.derive_from(tensor.id, &array))
        } else {
            self.indices.derive(step, &scope)
        };
        let formula = formula.cloned();
        let mut stage = Stage { forms: self, functions, step, is_summing: false };
        let sum = match &step.definition {
            _ if let Some(sum) = formula.and_then(|formula| stage.formula(&formula, &scope)) => sum,
            _ if is_constant => stage.constant(&self.entries[&tensor.id], &scope),
            Definition::Input(name) => stage.input(name, &scope),
            Definition::Map(expr) => stage.expr(expr, &scope),
            Definition::Reshape(of) => stage.load(of, &scope.reshaped(&own, &tensor.shape, &of.shape), &scope),
            Definition::Lemma { of, .. } => stage.load(of, &own, &scope),
            _ => stage.functions.unique(&scope).into(),
        };
        let is_long =
            sum.terms().len() > MOST_TERMS || sum.terms().iter().any(|term| term.coefficient.parts() > MOST_PARTS);
        let sum = if is_long { functions.apply(Head::Identity, &[], &[sum], &scope).into() } else { sum };
        self.sums.insert(tensor.id, sum);
    }

    /// Whether the step has a fixed shape, and reads only constants at fixed positions.
    fn is_computable(&self, step: &Step) -> bool {
        let mut fixed = !matches!(step.definition, Definition::Input(_))
            && step.tensor.fixed_shape().is_some()
            && step.definition.operands().iter().all(|operand| self.is_constant(operand.id));
        for expr in step.definition.expressions() {
            each_size(expr, &mut |size| fixed = fixed && size.symbols().iter().all(|symbol| symbol.name().is_none()));
        }
        fixed
    }

    fn add_opaque(&mut self, node: &PlanNode, functions: &mut Functions, operations: &mut Operations<'a>) {
        let plan = self.staged.plan;
        let known = operations.number(self.staged, node).and_then(|(operation, reads)| {
            let operands = reads.into_iter().map(|id| self.whole(id, &plan[id].tensor.shape, functions));
            Some((operation, operands.collect::<Option<Vec<_>>>()?))
        });
        self.opaque.insert(node.top, node.outputs.iter().copied().find(|id| node.steps.contains(&id.0)));
        for (position, id) in node.outputs.iter().enumerate().filter(|(_, id)| node.steps.contains(&id.0)) {
            let rank = plan[*id].tensor.rank();
            let term = match known.clone() {
                Some((operation, operands)) => {
                    functions.leaf(Head::Output { operation, operands, position }, own_index(rank))
                }
                None => functions.unique(&Scope::of_shape(self.facts, &vec![Size::named(""); rank])),
            };
            self.sums.insert(*id, term.into());
        }
    }
}

impl Stage<'_> {
    fn algebra<'s>(&'s mut self, dtype: DType, scope: &'s Scope) -> Algebra<'s> {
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
        let Some(sum) = self.forms.sums.get(&tensor.id) else { return self.functions.unique(scope).into() };
        let index: Vec<_> = index.iter().map(|at| scope.simplify(at)).collect();
        let own = Scope::of_shape(scope.facts, &tensor.shape);
        if index == own.position() && tensor.shape == self.step.tensor.shape {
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

    fn expr(&mut self, expr: &Expr, scope: &Scope) -> Sum {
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

    /// A chain of minima and maxima with numbers, through the stages before too, as one pair of limits.
    fn clamp(&mut self, expr: &Expr, scope: &Scope) -> Option<Sum> {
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
                    Definition::Map(stage) if self.forms.sums.contains_key(&tensor.id) && is_pointwise(stage) => {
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
            Kind::Load(tensor, _) => self.forms.sums.get(&tensor.id)?.as_number(),
            _ => None,
        }
    }

    fn cast(&mut self, expr: &Expr, mode: CastMode, a: &Expr, scope: &Scope) -> Sum {
        let (sum, from, to) = (self.expr(a, scope), a.dtype, expr.dtype);
        let keeps_value = match (from.format(), to.format()) {
            _ if mode == CastMode::Bits || from.class() == Class::Opaque => false,
            (Some(from), Some(to)) if to.fraction_bits >= from.fraction_bits && to.largest >= from.largest => true,
            // An operator that works in a wider type rounds its result as any other does. A conversion is no such rounding.
            (Some(_), Some(_)) => mode == CastMode::Plain && to.bits() >= 16 && self.reads_a(to),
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
        let mut algebra = self.algebra(to, scope);
        let compute =
            |values: &[Scalar]| (to.class() != Class::Opaque).then(|| scalar::cast(mode, from, to, values[0]));
        let from_type = if mode == CastMode::Bits { Some(from) } else { unless_real(from) };
        algebra
            .by_cases(&[(from, &sum)], compute)
            .unwrap_or_else(|| algebra.apply(Head::Cast(mode, from_type, to), &[sum]))
    }

    /// Whether the stage's node has an operand of that type that is no constant.
    fn reads_a(&self, dtype: DType) -> bool {
        let plan = self.forms.staged.plan;
        let inputs = self.step.node.map_or(&[][..], |node| &plan.nodes[node].inputs);
        let varying: Vec<_> =
            inputs.iter().filter(|id| !self.forms.is_constant(**id)).map(|id| plan[*id].tensor.dtype).collect();
        varying.contains(&dtype)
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
            _ if is_whole && loops.is_empty() && matches!(fold.op, FoldOp::Max | FoldOp::Min | FoldOp::Product) => body,
            Some(guard) if loops.iter().all(|(_, extent)| !loops.iter().any(|(own, _)| extent.mentions(own))) => self
                .functions
                .apply(Head::Fold(fold.op, unless_real(fold.body.dtype)), &loops, &[guard, body], scope)
                .into(),
            _ => self.functions.unique(scope).into(),
        }
    }

    /// Whether to merge the sums of a product with weights into those of its other factor.
    fn is_worth_distributing(&self, body: &Expr) -> bool {
        let mut is_short = self.forms.effort == Effort::Thorough;
        body.visit(&mut |part| {
            if let Kind::Load(tensor, _) = part.kind()
                && let Some(sum) = self.forms.sums.get(&tensor.id)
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
        let is_input =
            |call: &super::sum::Call| matches!(self.functions.head(call.function), Head::Input(_) | Head::Bit(..));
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

fn is_pointwise(expr: &Expr) -> bool {
    !matches!(expr.kind(), Kind::Fold(_) | Kind::Lookup(..)) && expr.children().all(is_pointwise)
}

/// The root of a number, which keeps the slack of its operand so that it can stand for a folded scale.
fn root_of(op: Unary, sum: &Sum, dtype: DType) -> Option<Sum> {
    let number = sum.as_constant().filter(|number| op == Unary::Sqrt && number.as_number().is_some())?;
    Some(Sum::constant(Coefficient { scale: number.scale.sqrt(), table: None, slack: number.slack + roundoff(dtype) }))
}
