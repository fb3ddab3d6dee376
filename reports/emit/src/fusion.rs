//! Merges stages, so that a model of narrow types keeps no wide copy of a tensor in memory. No result changes.

use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{
    Binary, CastMode, Definition, Expr, Fold, FoldOp, Index, Kind, Literal, Lookup, Plan, Step, Tensor, TensorId,
    axis_variable,
};
use tensorproof_loops::stages::Stages;

use crate::syntax::c_type;

/// The longest chain of stages that becomes one kernel.
const MOST_DEPTH: usize = 8;

/// Tensors keep their ids. A stage that was merged into all its readers stays, and is then not needed.
pub fn fused(stages: &Stages) -> Plan {
    let mut plan = stages.plan.clone();
    for step in &mut plan.steps {
        match &mut step.definition {
            Definition::Map(expr) => *expr = carried(expr, false),
            Definition::Scatter(scatter) => scatter.value = carried(&scatter.value, false),
            _ => {}
        }
    }
    let reads = reads(stages);
    for id in (0..plan.steps.len()).map(TensorId) {
        reshape_first(&mut plan, id, &reads, stages);
    }
    let merge = |step: &Step| match &step.definition {
        Definition::Map(expr) => {
            let (result, variables) = (&step.tensor, variables(expr, step.tensor.rank()));
            let mut fuser = Fuser { plan: &plan, reads: &reads, result, variables, node: step.node };
            (Definition::Map(fuser.expr(expr, true, 0)), fuser.node)
        }
        other => (other.clone(), step.node),
    };
    let merged: Vec<_> = plan.steps.iter().map(merge).collect();
    plan.steps.iter_mut().zip(merged).for_each(|(step, merged)| (step.definition, step.node) = merged);
    plan
}

/// Where the step reshapes a conversion that treats all positions alike, the two swap places. The conversion is then
/// next to its readers.
fn reshape_first(plan: &mut Plan, id: TensorId, reads: &[usize], stages: &Stages) -> Option<()> {
    let Step { tensor: result, definition: Definition::Reshape(wide), .. } = &plan[id] else { return None };
    let Definition::Map(expr) = &plan[wide.id].definition else { return None };
    let mut varying = loads(expr).into_iter().filter(|(_, at)| at.iter().any(|position| *position != Size::ZERO));
    let (narrow, at) = varying.next()?;
    // A size that depends on data may not be known yet at the earlier step.
    let is_measured = result.shape.iter().flat_map(Size::symbols).any(|symbol| stages.measures.contains_key(&symbol));
    let is_uniform = varying.next().is_none() && is_aligned(narrow, at, wide) && only_widens(plan, wide, expr);
    if !is_uniform || is_measured || reads[wide.id.0] != 1 {
        return None;
    }
    let view = Tensor { id: wide.id, dtype: narrow.dtype, shape: result.shape.clone() };
    let converted = replaced(expr, &narrow.at(at), &view.at(&Index::new(view.rank())));
    let (reshaped, first) = (Definition::Reshape(narrow.clone()), view.id.0);
    (plan.steps[first].tensor, plan.steps[first].definition) = (view, reshaped);
    plan.steps[id.0].definition = Definition::Map(converted);
    Some(())
}

fn replaced(expr: &Expr, old: &Expr, new: &Expr) -> Expr {
    if expr == old { new.clone() } else { expr.rebuild(&mut |child| replaced(child, old, new), &mut Size::clone) }
}

/// Spells out that narrow floats are `float32` inside a sum or a product, which is what `carrying` says.
fn carried(expr: &Expr, carrying: bool) -> Expr {
    let dtype = if carrying { expr.dtype.widened() } else { expr.dtype };
    match expr.kind() {
        Kind::Literal(Literal(value)) if dtype != expr.dtype => Expr::literal(dtype, *value),
        Kind::Load(..) => expr.cast(dtype),
        Kind::Cast(mode, a) => carried(a, carrying && *mode != CastMode::Bits).convert(expr.dtype, *mode).cast(dtype),
        Kind::Fold(fold) => {
            let accumulates = matches!(fold.op, FoldOp::Sum | FoldOp::Mean | FoldOp::Product);
            let body = carried(&fold.body, carrying || accumulates).widened();
            Expr::new(expr.dtype.widened(), Kind::Fold(Fold { body, ..fold.clone() })).cast(dtype)
        }
        _ => Expr::new(dtype, expr.rebuild(&mut |child| carried(child, carrying), &mut Size::clone).kind().clone()),
    }
}

/// In how many places each tensor is read.
fn reads(Stages { plan, measures, searches, .. }: &Stages) -> Vec<usize> {
    let mut reads = vec![0; plan.steps.len()];
    let mut count = |id: TensorId| reads[computing(plan, id).tensor.id.0] += 1;
    for step in &plan.steps {
        match &step.definition {
            Definition::Map(expr) => loads(expr).iter().for_each(|(tensor, _)| count(tensor.id)),
            Definition::Lemma { .. } => {}
            other => other.operands().iter().for_each(|tensor| count(tensor.id)),
        }
    }
    let searched = measures.values().map(|measure| measure.of).chain(searches.values().map(|search| search.of()));
    plan.outputs.iter().map(|(_, id)| *id).chain(searched).for_each(count);
    reads
}

struct Fuser<'a> {
    plan: &'a Plan,
    reads: &'a [usize],
    result: &'a Tensor,
    /// The number of the first loop variable that is free.
    variables: usize,
    /// The node that the kernel is named after: the one that brings a fold, if any does.
    node: Option<usize>,
}

impl Fuser<'_> {
    /// `once` says that no other kernel has this expression, and that it is worked out once for each element.
    fn expr(&mut self, expr: &Expr, once: bool, depth: usize) -> Expr {
        let Kind::Load(tensor, at) = expr.kind() else {
            let once = once && !matches!(expr.kind(), Kind::Fold(_));
            return expr.rebuild(&mut |child| self.expr(child, once, depth), &mut Size::clone);
        };
        let step = computing(self.plan, tensor.id);
        let Definition::Map(inner) = &step.definition else { return expr.clone() };
        let once = once && self.reads[step.tensor.id.0] == 1 && is_aligned(tensor, at, self.result);
        let is_narrowed = once && tensor.dtype != self.result.dtype && tensor.dtype.bits() >= self.result.dtype.bits();
        if depth == MOST_DEPTH || !(is_narrowed || only_widens(self.plan, &step.tensor, inner)) || !is_writable(inner) {
            return expr.clone();
        }
        inner.visit(&mut |part| self.node = if matches!(part.kind(), Kind::Fold(_)) { step.node } else { self.node });
        let placed = placed(inner, at, self.variables);
        self.variables += variables(inner, at.len()) - at.len();
        self.expr(&placed, once, depth + 1)
    }
}

/// Whether a stage is a conversion, such as a dequantisation, that is better repeated at each load than stored.
fn only_widens(plan: &Plan, result: &Tensor, expr: &Expr) -> bool {
    let (mut is_cheap, mut converts) = (true, false);
    expr.visit(&mut |part| match part.kind() {
        Kind::Cast(..) => converts = true,
        Kind::Literal(_) | Kind::Load(..) | Kind::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..) => {}
        _ => is_cheap = false,
    });
    let mut whole = loads(expr).into_iter().filter(|(tensor, at)| is_aligned(tensor, at, result)).peekable();
    let is_cheaper_kept = |(tensor, _): (&Tensor, _)| {
        tensor.dtype.bits() < result.dtype.bits() || matches!(plan[tensor.id].definition, Definition::Constant(_))
    };
    is_cheap && converts && whole.peek().is_some() && whole.all(is_cheaper_kept)
}

/// The step behind a tensor's lemmas.
fn computing(plan: &Plan, mut id: TensorId) -> &Step {
    while let Definition::Lemma { of, .. } = &plan[id].definition {
        id = of.id;
    }
    &plan[id]
}

fn loads(expr: &Expr) -> Vec<(&Tensor, &[Size])> {
    let mut loads = Vec::new();
    expr.visit(&mut |part| {
        if let Kind::Load(tensor, at) = part.kind() {
            loads.push((tensor, &at[..]));
        }
    });
    loads
}

/// Whether the load is of the element at the result's own position.
fn is_aligned(tensor: &Tensor, at: &[Size], result: &Tensor) -> bool {
    let is_own = |axis: usize| tensor.shape[axis] == Size::ONE || at[axis].as_symbol() == Some(&axis_variable(axis));
    tensor.shape == result.shape && (0..at.len()).all(is_own)
}

/// What is not stays a stage of its own, so that the refusal names its node.
fn is_writable(expr: &Expr) -> bool {
    let mut is_writable = true;
    expr.visit(&mut |part| {
        is_writable &= c_type(part.dtype).is_ok();
        is_writable &= !matches!(part.kind(), Kind::Random(_) | Kind::Cast(CastMode::Bits, _));
    });
    is_writable
}

/// How many loop variables a stage of that rank has.
fn variables(expr: &Expr, rank: usize) -> usize {
    let mut count = rank;
    let mut bind = |variable: &Symbol| {
        if let Symbol::Loop(number) = variable {
            count = count.max(*number as usize + 1);
        }
    };
    expr.visit(&mut |part| match part.kind() {
        Kind::Fold(fold) => fold.loops.iter().for_each(|(variable, _)| bind(variable)),
        Kind::Lookup(lookup, _) => bind(&lookup.variable),
        _ => {}
    });
    count
}

/// A stage's element at a position, with the variables that it binds numbered from `first`.
fn placed(expr: &Expr, at: &[Size], first: usize) -> Expr {
    let renumbered = |variable: &Symbol| match variable {
        Symbol::Loop(number) => axis_variable(*number as usize + first - at.len()),
        dim => dim.clone(),
    };
    let value = |symbol: &Symbol| match symbol {
        Symbol::Loop(number) => Some(at.get(*number as usize).cloned().unwrap_or_else(|| renumbered(symbol).into())),
        Symbol::Named(_) => None,
    };
    let moved = expr.rebuild(&mut |child| placed(child, at, first), &mut |size| size.substitute(&value));
    let kind = match (expr.kind(), moved.kind()) {
        (Kind::Fold(_), Kind::Fold(fold)) => {
            let loops = fold.loops.iter().map(|(variable, extent)| (renumbered(variable), extent.clone())).collect();
            Kind::Fold(Fold { loops, ..fold.clone() })
        }
        (Kind::Lookup(..), Kind::Lookup(lookup, body)) => {
            Kind::Lookup(Lookup { variable: renumbered(&lookup.variable), ..lookup.clone() }, body.clone())
        }
        _ => return moved,
    };
    Expr::new(expr.dtype, kind)
}
