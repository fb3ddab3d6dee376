//! Tells failures that any runtime would show from those that hang on how this one rounds.

use rustc_hash::FxHashSet;
use tensorproof_interpreter::{Draws, Failure, Run, Settings, Trace, Visit, floats, scalar};
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Kind, TensorId, Unary};
use tensorproof_ir::{Array, Rule};

use super::falsifier::{Confirmed, Falsifier};
use super::goal::{in_float64, tolerance};
use super::space::{Candidate, Input};

/// How far below the largest float a sum's operands and result stay, so that no order of summation overflows.
const OPERAND_HEADROOM: f64 = 64.0;
const SUM_HEADROOM: f64 = 8.0;
/// The other draws with which a failure must show, if random numbers are drawn before it.
const OTHER_DRAWS: [Draws; 4] = [Draws::Seeded(1), Draws::Low, Draws::High, Draws::Seeded(2)];

impl Falsifier<'_> {
    /// The candidate as a witness, if it lies inside the contract and any runtime would fail on it.
    pub fn confirm(&mut self, candidate: &Candidate) -> Option<Confirmed> {
        let (by_sizes, settings) = (self.is_decided_by_sizes(), self.settings());
        let mut run = self.run(candidate, &self.selection(!by_sizes), &settings)?;
        let message = self.failure_in(candidate, &run).filter(|_| self.space.contains(candidate))?;
        if !by_sizes && !is_robust(self, &mut run) {
            return None;
        }
        let repeats = if run.first_draw.is_some() { OTHER_DRAWS.len() } else { usize::from(!by_sizes) };
        for (number, draws) in OTHER_DRAWS.into_iter().enumerate().take(repeats) {
            let other = Settings { draws, rounds_otherwise: !by_sizes && number == 0, ..settings.clone() };
            // The node may fail in this run too, but for another cause and only just.
            let is_examined = other.rounds_otherwise && self.obligation.rule == Rule::NonFinite;
            let mut run = self.run(candidate, &self.selection(is_examined), &other)?;
            self.failure_in(candidate, &run).filter(|_| !is_examined || is_robust(self, &mut run))?;
        }
        let is_empty = |id: &TensorId| {
            self.analysis.plan[*id].tensor.count().evaluate(&|dim| candidate.dims.get(dim).copied()) == Some(0)
        };
        let is_starved = match &run.trace {
            Some(trace) => {
                let operands = self.visit_in(trace).into_iter().flat_map(|visit| visit.inputs.iter().flatten());
                operands.into_iter().any(|id| trace.array(*id).is_empty())
            }
            None => self.node.is_some_and(|node| node.inputs.iter().any(is_empty)),
        };
        Some(Confirmed { candidate: candidate.clone(), message, by_sizes, is_starved })
    }
}

/// The run must have been recorded.
fn is_robust(falsifier: &mut Falsifier, run: &mut Run) -> bool {
    let Some(mut trace) = run.trace.take() else { return false };
    let end = trace.visits.iter().map(|visit| visit.defined.end).max().unwrap_or(0);
    let mut inexact = Vec::with_capacity(end);
    for id in (0..end).map(TensorId) {
        inexact.push(is_approximate(&trace, id) || operands(&trace, id).iter().any(|operand| inexact[operand.0]));
    }
    let is_exact = !inexact.contains(&true);
    // A subgraph runs on past the node, and what it then makes of the failure does not matter.
    let earlier = run.warnings.iter().take_while(|warning| !falsifier.is_target(warning));
    let others = earlier.filter(|warning| warning.rule == Rule::NonFinite);
    let made_by = |warning: &&Failure| {
        let visits = trace.visits.iter().filter(|visit| (visit.top, &visit.node) == (warning.top, &warning.node));
        visits.into_iter().any(|visit| is_unportable(&trace, visit, &inexact))
    };
    let admits_nan = falsifier.space.inputs.iter().any(Input::may_be_nan);
    let drops_nan = admits_nan && (0..end).any(|id| may_drop_nan(&trace, TensorId(id)));
    let robust = !drops_nan
        && !others.into_iter().any(|warning| made_by(&warning))
        && match falsifier.obligation.rule {
            Rule::NonFinite if !falsifier.promises.is_empty() => true,
            Rule::NonFinite => overflows_robustly(falsifier, &mut trace, &inexact).unwrap_or(false),
            Rule::Range => falsifier.promises.iter().any(|promise| {
                let slack = |array: &Array| if is_exact { 0.0 } else { doubt_of_range(array) };
                run.tensor(promise.name).is_some_and(|array| promise.broken_by(array, slack(array)).is_some())
            }),
            _ => true,
        };
    run.trace = Some(trace);
    robust
}

/// Runtimes differ on what becomes of a NaN, on whether a sum that overflows is one, and on a divisor that just cancels.
fn is_unportable(trace: &Trace, visit: &Visit, inexact: &[bool]) -> bool {
    let is_by_chance = |id: TensorId| is_sum(trace, id) || reads_by_chance(trace, id, 0.0, inexact);
    let has_nan = |id: &TensorId| trace.varies(*id) && floats(trace.array(*id)).iter().any(|value| value.is_nan());
    visit.outputs.iter().any(has_nan)
        || visit.defined.clone().map(TensorId).any(|id| trace.varies(id) && is_by_chance(id))
}

/// Whether the stage seeks an extreme among NaNs. A kernel may pass over them all, and give its starting value.
fn may_drop_nan(trace: &Trace, id: TensorId) -> bool {
    let has_nan = |operand: &TensorId| floats(trace.array(*operand)).iter().any(|value| value.is_nan());
    seeks_extreme(trace, id) && operands(trace, id).iter().any(has_nan)
}

fn seeks_extreme(trace: &Trace, id: TensorId) -> bool {
    has_part(
        trace,
        id,
        |part| matches!(part.kind(), Kind::Fold(fold) if !matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Product)),
    )
}

/// Whether nothing before the node comes close to overflowing, and the node does not just barely.
fn overflows_robustly(falsifier: &mut Falsifier, trace: &mut Trace, inexact: &[bool]) -> Option<bool> {
    let node = falsifier.node?;
    let is_non_finite = |id: &TensorId| floats(trace.array(*id)).iter().any(|value| !value.is_finite());
    let mut visits = trace.visits.iter().filter(|visit| (visit.top, &visit.node) == (node.top, &node.label));
    let visit = visits.find(|visit| visit.outputs.iter().any(is_non_finite))?;
    for id in (0..visit.defined.start).map(TensorId).filter(|id| trace.varies(*id) && is_approximate(trace, *id)) {
        let array = trace.array(id);
        falsifier.spend(array.len() as u64)?;
        let (largest, carried) = (array.dtype().format()?.largest, array.dtype().widened().format()?.largest);
        let operands = trace.definition(id)?.operands().into_iter().filter(|operand| trace.varies(operand.id));
        let is_cramped = || {
            largest_finite(array) > carried / SUM_HEADROOM
                || operands
                    .into_iter()
                    .any(|operand| largest_finite(trace.array(operand.id)) > carried / OPERAND_HEADROOM)
        };
        if largest_finite(array) > largest * (1.0 - tolerance(array.dtype())) || is_sum(trace, id) && is_cramped() {
            return Some(false);
        }
    }
    // An overflow that a later stage absorbs, as `tanh` does, is not the cause.
    let spoilt_operand = |id: &TensorId| {
        operands(trace, *id)
            .into_iter()
            .filter(|operand| visit.defined.contains(&operand.0))
            .filter(is_non_finite)
            .min()
    };
    let result = visit.outputs.iter().copied().find(is_non_finite).filter(|id| visit.defined.contains(&id.0));
    let first = std::iter::successors(result, spoilt_operand).last()?;
    if may_be_absorbed(trace, first, visit) {
        return Some(false);
    }
    let (Some(definition @ Definition::Map(expr)), true) = (trace.definition(first), inexact[first.0]) else {
        return Some(true);
    };
    let (dtype, wide, limit) = (expr.dtype, in_float64(expr), expr.dtype.format()?.largest);
    let may_be_reordered = adds_product(without_casts(expr).kind());
    // A mask at the very limit is exact, so only the error of what is added to it counts.
    let only_adds = is_addition(expr) && !is_approximate(trace, first);
    let uncertain = definition.operands().into_iter().filter(|operand| inexact[operand.id.0]);
    let scale = if only_adds { uncertain.map(|operand| largest_finite(trace.array(operand.id))).sum() } else { limit };
    let (exposed, steps) = trace.expose(first, &wide, &falsifier.settings()).ok()?;
    falsifier.spend(steps)?;
    let (unrounded, slack) = (floats(trace.array(exposed)), scale * tolerance(dtype));
    // A division by zero, or the root of a number just below it, is no failure in a runtime whose sum rounds otherwise.
    let is_singular = unrounded.iter().any(|value| !value.is_finite());
    let least = operands(trace, first).into_iter().flat_map(|id| floats(trace.array(id))).fold(0.0, f64::min);
    let is_outside_domain = least < 0.0 && unrounded.iter().any(|value| value.is_nan());
    if is_singular && reads_by_chance(trace, first, 0.0, inexact)
        || is_outside_domain && reads_by_chance(trace, first, least, inexact)
    {
        return Some(false);
    }
    let overflows = |value: &f64| !scalar::round(dtype, (value.abs() - slack).max(0.0)).is_finite() || value.is_nan();
    // Where even the unrounded result is well in range, the overflow is inside the operator, unless that is multiplied out.
    let is_inside = unrounded.iter().all(|value| value.abs() < limit * (1.0 - tolerance(dtype)));
    Some(unrounded.iter().any(overflows) || is_inside && !may_be_reordered)
}

/// Products that overflow both ways may add up to either infinity, and not to NaN. A `tanh` later in the node absorbs
/// both, and a softmax drops minus infinity beside any number.
fn may_be_absorbed(trace: &Trace, sum: TensorId, visit: &Visit) -> bool {
    let (values, later) = (floats(trace.array(sum)), (sum.0 + 1..visit.defined.end).map(TensorId));
    let is_droppable = values.iter().any(|value| value.is_finite()) && !values.contains(&f64::INFINITY);
    let saturates = |id| has_float_part(trace, id, |kind| matches!(kind, Kind::Unary(Unary::Tanh, _)));
    is_sum(trace, sum) && later.into_iter().any(|id| is_droppable && is_sum(trace, id) || saturates(id))
}

/// Whether that value among the stage's operands may be what is left of inexact numbers that cancel.
fn reads_by_chance(trace: &Trace, stage: TensorId, value: f64, inexact: &[bool]) -> bool {
    let (mut waiting, mut seen) = (operands(trace, stage), FxHashSet::default());
    while let Some(id) = waiting.pop() {
        let is_function = is_elementary(trace, id) && !is_sum(trace, id);
        if !inexact[id.0] || !seen.insert(id) || !floats(trace.array(id)).contains(&value) || is_function {
            continue;
        }
        let is_chance = if value == 0.0 { cancels(trace, id, inexact) } else { is_residue(trace, id, value) };
        if is_chance {
            return true;
        }
        waiting.extend(operands(trace, id));
    }
    false
}

/// Whether the stage is a sum whose rounding may be as large as the value.
fn is_residue(trace: &Trace, id: TensorId, value: f64) -> bool {
    let mut terms = operands(trace, id).into_iter().filter(|term| trace.varies(*term));
    is_sum(trace, id) && terms.any(|term| value.abs() <= doubt_of_range(trace.array(term)))
}

/// Whether the stage adds inexact numbers, and has no other way to zero. `x - max(x)` is zero in any runtime.
fn cancels(trace: &Trace, id: TensorId, inexact: &[bool]) -> bool {
    // A transform's factors are sines, which a kernel need not find to be exactly 0 or 1.
    if is_sum(trace, id) && is_elementary(trace, id) {
        return true;
    }
    let last = if let Some(Definition::Map(expr)) = trace.definition(id) { Some(without_casts(expr)) } else { None };
    let last = last.filter(|last| last.dtype.is_float());
    let adds = last.is_some_and(is_addition) || is_sum(trace, id);
    let is_clear_of_zero = |id: &TensorId| {
        let array = trace.array(*id);
        let squares_to_zero = |value: &f64| scalar::round(array.dtype(), value * value) == 0.0;
        array.dtype().is_float() && !seeks_extreme(trace, *id) && !floats(array).iter().any(squares_to_zero)
    };
    let terms = operands(trace, id);
    // A fused multiply-add rounds one of two opposite products, and not the other.
    let is_power_of_two = |value: &f64| value.to_bits() << 12 == 0;
    let rounds_products = (is_sum(trace, id) || last.is_some_and(|last| adds_product(last.kind())))
        && has_float_part(trace, id, |kind| matches!(kind, Kind::Binary(Binary::Mul, ..)))
        && terms.iter().all(|term| !floats(trace.array(*term)).iter().all(is_power_of_two) || !trace.varies(*term));
    adds && (rounds_products || terms.iter().any(|term| inexact[term.0]))
        && terms.iter().filter(|term| trace.varies(**term)).all(is_clear_of_zero)
}

fn operands(trace: &Trace, id: TensorId) -> Vec<TensorId> {
    trace.definition(id).into_iter().flat_map(Definition::operands).map(|operand| operand.id).collect()
}

fn is_addition(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Binary(Binary::Add | Binary::Sub, ..))
}

fn without_casts(expr: &Expr) -> &Expr {
    if let Kind::Cast(_, inner) = expr.kind() { without_casts(inner) } else { expr }
}

/// A kernel may fuse the two, or multiply the product out.
fn adds_product(kind: &Kind) -> bool {
    let is_product = |part: &Expr| matches!(part.kind(), Kind::Binary(Binary::Mul, ..));
    matches!(kind, Kind::Binary(Binary::Add | Binary::Sub, a, b) if is_product(a) || is_product(b))
}

/// By how much a rounded result must leave a promised range, for any runtime's result to leave it too.
pub fn doubt_of_range(array: &Array) -> f64 {
    tolerance(array.dtype()) / 4.0 * largest_finite(array)
}

pub fn largest_finite(array: &Array) -> f64 {
    floats(array).into_iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most))
}

fn is_sum(trace: &Trace, id: TensorId) -> bool {
    has_float_part(
        trace,
        id,
        |kind| matches!(kind, Kind::Fold(fold) if matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Product)),
    )
}

/// Whether IEEE 754 leaves the stage's result open.
fn is_approximate(trace: &Trace, id: TensorId) -> bool {
    trace.array(id).dtype().is_float()
        && (is_sum(trace, id) || is_elementary(trace, id) || has_float_part(trace, id, adds_product))
}

fn is_elementary(trace: &Trace, id: TensorId) -> bool {
    has_float_part(trace, id, |kind| match kind {
        Kind::Unary(op, _) => op.is_elementary(),
        kind => matches!(kind, Kind::Binary(Binary::Pow, ..)),
    })
}

fn has_float_part(trace: &Trace, id: TensorId, test: impl Fn(&Kind) -> bool) -> bool {
    has_part(trace, id, |part| part.dtype.is_float() && test(part.kind()))
}

fn has_part(trace: &Trace, id: TensorId, test: impl Fn(&Expr) -> bool) -> bool {
    trace.definition(id).into_iter().flat_map(Definition::expressions).any(|expr| expr.contains(&test))
}
