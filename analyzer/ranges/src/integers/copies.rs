//! Follows an element back through the stages that only copy it, to learn what the contract says of its source.

use tensorproof_domains::Lattice;
use tensorproof_domains::budget::{Budget, Fuel};
use tensorproof_domains::size::{Bounds, Cond, Facts, Size, Symbol};
use tensorproof_ir::contract::{Ascending, InputSpec};
use tensorproof_ir::stage::{
    CastMode, Definition, Expr, Fold, FoldOp, Index, Kind, Lookup, LookupMode, Plan, Tensor, TensorId, axis_variable,
};
use tensorproof_ir::{Array, DType, Scalar};

use super::walk::Walk;
use crate::evaluate::Evaluator;
use crate::syntax::mentions;
use crate::{Content, Values};

const PARTS: Budget = Budget::new(512, "steps in following an element back to its source");
/// The most values that are listed for an integer of which only the range is known.
const MOST_LISTED: i128 = 4096;

/// One way in which an element comes about.
struct Case {
    when: Cond,
    /// What it is then a copy of, perhaps under casts.
    source: Expr,
    /// Whether every index on the way is known, and is inside its axis.
    is_exact: bool,
}

impl Values {
    /// A vector that holds each value that an element may take, where those can be listed.
    pub fn members(&self, plan: &Plan, id: TensorId, facts: &Facts) -> Option<Array> {
        let (mut evaluator, tensor) = (Evaluator::new(self, plan, facts), &plan[id].tensor);
        let index = Index::new(tensor.rank());
        let position = |(at, dim): (&Size, &Size)| if *dim == Size::ONE { Size::ZERO } else { at.clone() };
        let index: Vec<_> = index.iter().zip(&*tensor.shape).map(position).collect();
        let inside = Cond::all(index.iter().zip(&*tensor.shape).map(|(at, dim)| at.indexes(dim)));
        let cases = evaluator.cases(&tensor.at(&index), &inside, &mut PARTS.fuel())?;
        let lists = cases.iter().map(|case| evaluator.listed(&case.source, &case.when)).collect::<Option<Vec<_>>>()?;
        if tensor.dtype == DType::String {
            let strings: Vec<_> = lists.iter().flat_map(|list| list.strings().unwrap_or_default()).cloned().collect();
            return Array::from_strings(vec![strings.len()], strings);
        }
        let numbers: Vec<_> = lists.iter().flat_map(Array::iter).collect();
        Some(Array::from_fn(tensor.dtype, vec![numbers.len()], |at| numbers[at]))
    }

    /// By how much one integer is at least above another, if that is 0 or more because a tensor ascends.
    pub fn gap(&self, plan: &Plan, facts: &Facts, lower: &Expr, upper: &Expr) -> Option<i128> {
        let evaluator = Evaluator::new(self, plan, facts);
        let (lowers, mut gaps, mut is_by_order) =
            (evaluator.cases(lower, &Cond::TRUE, &mut PARTS.fuel())?, Vec::new(), false);
        let ascends = |case: &Case| matches!(without_widening(&case.source).kind(), Kind::Load(of, _) if evaluator.order_of(of).is_some());
        for below in lowers.iter().any(ascends).then_some(&lowers)? {
            for above in evaluator.cases(upper, &below.when, &mut PARTS.fuel())? {
                (below.is_exact && above.is_exact).then_some(())?;
                is_by_order |= ascends(&above);
                gaps.push(evaluator.gap(&below.source, &above.source, &facts.with(&above.when))?);
            }
        }
        gaps.into_iter().min().filter(|_| is_by_order)
    }
}

impl Evaluator<'_> {
    /// The cases that may arise where `when` holds. Together they cover it.
    fn cases(&self, expr: &Expr, when: &Cond, fuel: &mut Fuel) -> Option<Vec<Case>> {
        fuel.step().then_some(())?;
        let itself = |source: Expr| Some(vec![Case { when: when.clone(), source, is_exact: true }]);
        match expr.kind() {
            Kind::Load(tensor, index) => match (self.known_element(tensor, index), self.open(expr)) {
                (Some(size), _) => itself(Expr::size(size).cast(expr.dtype)),
                (None, Some(definition)) if only_copies(&definition) => self.cases(&definition, when, fuel),
                _ => itself(expr.clone()),
            },
            Kind::Cast(CastMode::Plain, inner) => {
                let cases = self.cases(inner, when, fuel)?.into_iter();
                Some(cases.map(|case| Case { source: case.source.cast(expr.dtype), ..case }).collect())
            }
            Kind::Guard(cond, then, otherwise) => {
                let mut cases = Vec::new();
                for (side, value) in [(cond.clone(), then), (!cond.clone(), otherwise)] {
                    if !self.facts.with(when).proves(&!side.clone()) {
                        cases.extend(self.cases(value, &(when.clone() & side), fuel)?);
                    }
                }
                Some(cases)
            }
            Kind::Lookup(lookup, body) => {
                let mut cases = Vec::new();
                for index in self.cases(&lookup.index, when, fuel)? {
                    let (position, when, is_exact) = self.looked_up(lookup, index);
                    let body =
                        body.substitute(&|symbol: &Symbol| (*symbol == lookup.variable).then(|| position.clone()));
                    let found = self.cases(&body, &when, fuel)?.into_iter();
                    cases.extend(found.map(|case| Case { is_exact: case.is_exact && is_exact, ..case }));
                }
                Some(cases)
            }
            _ => itself(expr.clone()),
        }
    }

    /// The position that a lookup reads in one case of its index, what is known of it, and whether it is exact.
    fn looked_up(&self, lookup: &Lookup, index: Case) -> (Size, Cond, bool) {
        let Bounds { low, high } = Walk::new(self, Vec::new()).bounds(&index.source);
        let known = if let Kind::Size(size) = index.source.kind() { Some(size) } else { (low == high).then_some(&low) };
        let facts = self.facts.with(&index.when);
        if let Some(position) = known.filter(|position| facts.proves(&position.indexes(&lookup.extent))) {
            return (position.clone(), index.when, index.is_exact);
        }
        let position = Size::from(lookup.variable.clone());
        let is_kept =
            lookup.mode == LookupMode::Strict || facts.proves(&(low.at_least(0) & high.below(&lookup.extent)));
        let is_bounded = is_kept && !low.is_lost() && !high.is_lost();
        let between = if is_bounded { position.at_least(low) & position.at_most(high) } else { Cond::TRUE };
        (position.clone(), index.when & position.indexes(&lookup.extent) & between, false)
    }

    fn known_element(&self, tensor: &Tensor, index: &[Size]) -> Option<Size> {
        let flat = index.iter().zip(&*tensor.shape).fold(Size::ZERO, |flat, (at, dim)| flat * dim + at);
        let position = if tensor.count() == Size::ONE { 0 } else { flat.as_usize()? };
        let element = self.plan[tensor.id].contents.as_ref()?.get(position)?;
        // A symbol for this very element would hide where it comes from.
        let is_copy = || self.open(&tensor.at(index)).is_some_and(|definition| only_copies(&definition));
        (tensor.dtype.is_integer() && (element.as_symbol().is_none() || !is_copy())).then(|| element.clone())
    }

    fn spec_of(&self, tensor: &Tensor) -> Option<&InputSpec> {
        let Definition::Input(name) = &self.plan[tensor.id].definition else { return None };
        Some(&self.values.contract.inputs.get(name)?.value)
    }

    /// How an input is sorted along its last axis, or a running sum of natural numbers that cannot wrap.
    fn order_of(&self, tensor: &Tensor) -> Option<Ascending> {
        let (Definition::Map(expr), false) =
            (&self.plan[tensor.id].definition, self.values.entries[tensor.id.0].overridden)
        else {
            return self.spec_of(tensor)?.ascending;
        };
        let Kind::Fold(Fold { op: FoldOp::Sum, loops, guard: Cond::Constant(true), body, .. }) = expr.kind() else {
            return None;
        };
        let (along, [(_, terms)]) = (axis_variable(tensor.rank().checked_sub(1)?), &loops[..]) else { return None };
        let grows = (terms - Size::from(along.clone())).as_constant().is_some_and(|extra| extra >= 0)
            && !mentions(body, &along);
        // A sum that may wrap has the whole range of its type.
        let never_wraps = tensor.dtype.limits()?.contains(-1) && self.values.range(tensor.id).low() >= 0.0;
        let least = if let Kind::Load(of, _) = body.kind() { self.hull_of(of).low() } else { return None };
        (grows && never_wraps && least >= 0.0).then_some(if least >= 1.0 {
            Ascending::Strictly
        } else {
            Ascending::Weakly
        })
    }

    fn listed(&mut self, source: &Expr, when: &Cond) -> Option<Array> {
        let listed = match source.kind() {
            Kind::Cast(CastMode::Plain, inner) => {
                self.listed(inner, when).and_then(|list| converted(&list, source.dtype))
            }
            Kind::Load(tensor, index) => match (&self.values.entries[tensor.id.0].content, &index[..]) {
                (Content::Stored(array), [at]) => {
                    let read = self.facts.with(when).bounds(at);
                    Some(array.pick(&Vec::from_iter((0..array.len()).filter(|at| read.contains(*at as i128)))))
                }
                _ => self.spec_of(tensor).filter(|spec| !spec.may_be_nan).and_then(|spec| spec.one_of.clone()),
            },
            _ => None,
        };
        listed.or_else(|| {
            let range = self.range_of(source);
            let is_countable =
                source.dtype.limits().is_some() || range.as_point().is_some_and(|value| value.fract() == 0.0);
            let (low, high) =
                range.integers().low().zip(range.integers().high()).filter(|_| is_countable && range.is_finite())?;
            let count = usize::try_from(high - low + 1).ok().filter(|_| high - low < MOST_LISTED)?;
            Some(Array::from_fn(source.dtype, vec![count], |at| Scalar::Int(low + at as i128)))
        })
    }

    fn gap(&self, lower: &Expr, upper: &Expr, facts: &Facts) -> Option<i128> {
        let (lower, upper) = (without_widening(lower), without_widening(upper));
        if let (Kind::Load(tensor, from), Kind::Load(other, to)) = (lower.kind(), upper.kind())
            && let Some(order) = self.order_of(tensor).filter(|_| tensor.id == other.id)
            && let (Some((from, row)), Some((to, other_row))) = (from.split_last(), to.split_last())
            && row.iter().zip(other_row).all(|(a, b)| facts.proves(&a.equals(b)))
            && facts.proves(&from.at_most(to))
        {
            return Some((order == Ascending::Strictly && facts.proves(&from.below(to))).into());
        }
        let mut walk = Walk::new(self, Vec::new());
        let difference = walk.bounds(upper).low - walk.bounds(lower).high;
        [1, 0].into_iter().find(|gap| !difference.is_lost() && facts.proves(&difference.at_least(*gap)))
    }
}

fn only_copies(expr: &Expr) -> bool {
    match expr.kind() {
        Kind::Literal(_) | Kind::Size(_) | Kind::Load(..) => true,
        Kind::Cast(CastMode::Plain, _) | Kind::Guard(..) => expr.children().all(only_copies),
        Kind::Lookup(_, body) => only_copies(body),
        _ => false,
    }
}

fn without_widening(expr: &Expr) -> &Expr {
    let holds = |inner: &Expr| expr.dtype.limits().zip(inner.dtype.limits()).is_some_and(|(to, from)| from.leq(&to));
    match expr.kind() {
        Kind::Cast(CastMode::Plain, inner) if holds(inner) => without_widening(inner),
        _ => expr,
    }
}

/// The same numbers in another type, if it holds each exactly.
fn converted(list: &Array, to: DType) -> Option<Array> {
    let result = Array::from_fn(to, vec![list.len()], |at| list.get(at));
    let is_same = |(a, b): (Scalar, Scalar)| a.to_f64() == b.to_f64() && a.to_i128() == b.to_i128();
    let are_numbers = [list.dtype(), to].iter().all(|dtype| dtype.is_float() || dtype.limits().is_some());
    (are_numbers && list.iter().zip(result.iter()).all(is_same)).then_some(result)
}
