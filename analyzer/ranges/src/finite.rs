//! The `non-finite` obligation of a node.

use tensorproof_domains::Lattice;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::{Cond, Facts};
use tensorproof_ir::stage::{Binary, Definition, Expr, FoldOp, Kind, Plan, PlanNode, Step, Tensor, TensorId, Unary};
use tensorproof_ir::{DType, Rule};

use crate::evaluate::Evaluator;
use crate::{Check, Content, Values};

impl Values {
    /// Whether a complete node may make an infinity from finite operands, or a NaN from operands that
    /// hold none. `None` if it does no float arithmetic.
    pub fn non_finite(&self, plan: &Plan, node: usize, facts: &Facts) -> Option<Check> {
        let whole = &plan.nodes[node];
        let mut steps = plan.steps[whole.steps.clone()].iter().filter(|step| step.node == Some(node));
        if let Some((_, constant)) = self.passed_on(plan, whole) {
            return Some(self.blame(plan, constant));
        }
        if float_outputs(plan, whole).next().is_none() || !steps.any(computes_floats) {
            return None;
        }
        let made = self.made_by(plan, whole, facts);
        let operands = whole.inputs.iter().filter(|id| plan[**id].tensor.dtype.is_float());
        let operand = operands.clone().find(|id| !self.entries[id.0].constant).copied();
        if let Some(message) = made.is_bottom().then(|| self.hidden_overflow(plan, whole, facts)).flatten() {
            return Some(Check::new(Rule::NonFinite, Cond::FALSE, operand, || message));
        }
        Some(Check::new(Rule::NonFinite, Cond::from(made.is_bottom()), operand, || {
            let what = match (made.nan, made.may_be_infinite()) {
                (true, true) => "NaN or infinite",
                (true, false) => "NaN",
                _ => "infinite",
            };
            let ranges: Vec<_> = operands.take(3).map(|id| brief(self.range(*id))).collect();
            match ranges.len() {
                _ if self.overflows_if_rewritten(plan, whole, facts) => format!(
                    "the result may be {what} for operands in {}, as written or where the runtime moves a constant \
                     scale across a product or a difference",
                    ranges.join(" and ")
                ),
                0 => format!("the result may be {what}"),
                1 => format!("the result may be {what} for an operand in {}", ranges[0]),
                _ => format!("the result may be {what} for operands in {}", ranges.join(" and ")),
            }
        }))
    }

    /// The first operation of a node whose operand may reach a point at which it fails, whatever the other values are.
    pub fn singular_operation<'p>(&self, plan: &'p Plan, node: usize, facts: &Facts) -> Option<&'p Kind> {
        let (mut evaluator, mut found) = (Evaluator::new(self, plan, facts), None);
        let mut is_singular = |part: &Expr| match (part.kind(), part.dtype.format()) {
            (Kind::Unary(Unary::Exp, a), _) => !evaluator.range_of(a).leq(&FloatRange::new(f64::NEG_INFINITY, 0.0)),
            (Kind::Unary(Unary::Log, a), _) => evaluator.range_of(a).low() <= 0.0,
            (Kind::Unary(Unary::Sqrt, a), _) => evaluator.range_of(a).low() < 0.0,
            (Kind::Binary(Binary::Div, _, by), Some(format)) => {
                evaluator.range_of(by).abs().low() * format.largest.sqrt() < 1.0
            }
            _ => false,
        };
        for expr in plan.steps[plan.nodes[node].steps.clone()].iter().flat_map(|step| step.definition.expressions()) {
            expr.visit(&mut |part| found = found.or_else(|| is_singular(part).then(|| part.kind())));
        }
        found
    }

    /// What may go wrong inside the node though the ranges of its outputs do not show it.
    pub(crate) fn hidden_overflow(&self, plan: &Plan, node: &PlanNode, facts: &Facts) -> Option<String> {
        if self.divides_by_own_infinity(plan, node, facts) {
            return Some("a sum inside the node may overflow, and dividing by it gives zeros".into());
        }
        let narrow = self.overflows_if_native(plan, node, facts)?;
        Some(format!("a sum inside the node may overflow on a target that keeps it in {narrow}"))
    }

    pub(crate) fn overflows_if_rewritten(&self, plan: &Plan, node: &PlanNode, facts: &Facts) -> bool {
        let mut evaluator = Evaluator::new(self, plan, facts);
        plan.steps[node.steps.clone()].iter().any(|step| evaluator.overflows_if_rewritten(step))
    }

    /// An operator of several steps, such as a normalisation, is defined in `float32` whatever its operands are. On a
    /// target with native sums, this gives the operands' type if one of its sums may not fit that.
    fn overflows_if_native(&self, plan: &Plan, node: &PlanNode, facts: &Facts) -> Option<DType> {
        let narrow =
            node.inputs.iter().map(|id| plan[*id].tensor.dtype).find(|dtype| dtype.is_float() && dtype.bits() == 16);
        let narrow = narrow.filter(|_| self.contract.target.native_accumulation)?;
        let mut evaluator = self.given(plan, node, facts, FloatRange::FINITE);
        let (arithmetic, mut fits) = (evaluator.storage(narrow), true);
        for expr in plan.steps[node.steps.clone()].iter().flat_map(|step| step.definition.expressions()) {
            expr.visit(&mut |part| {
                if let (Kind::Fold(fold), DType::F32) = (part.kind(), part.dtype)
                    && matches!(fold.op, FoldOp::Sum | FoldOp::Mean)
                {
                    let count = evaluator.most_terms(fold);
                    // No addition errs by more than the term that it adds.
                    let growth = 1.0 + arithmetic.sum_error(count).min(1.01);
                    fits &= evaluator.range_of(&fold.body).magnitude() * count * growth <= arithmetic.format.largest;
                }
            });
        }
        (!fits).then_some(narrow)
    }

    /// Whether a node is open only because an operand may be infinite already.
    pub fn fails_only_on_infinities(&self, plan: &Plan, node: usize, facts: &Facts) -> bool {
        let whole = &plan.nodes[node];
        self.passed_on(plan, whole).is_none()
            && self.outputs_given(plan, whole, facts, FloatRange::FINITE).is_finite()
            && self.hidden_overflow(plan, whole, facts).is_none()
    }

    /// A normalisation whose variance overflows has finite outputs, but they are wrong all the same.
    fn divides_by_own_infinity(&self, plan: &Plan, node: &PlanNode, facts: &Facts) -> bool {
        let divides = |range: &dyn Fn(&Tensor) -> FloatRange| {
            let overflowed = |part: &Expr| matches!(part.kind(), Kind::Load(of, _) if node.steps.contains(&of.id.0) && range(of).may_be_infinite());
            let divides =
                |part: &Expr| matches!(part.kind(), Kind::Binary(Binary::Div, _, by) if by.contains(overflowed));
            let mut expressions = plan.steps[node.steps.clone()].iter().flat_map(|step| step.definition.expressions());
            expressions.any(|expr| expr.contains(divides))
        };
        divides(&|tensor| self.range(tensor.id)) && {
            let evaluator = self.given(plan, node, facts, FloatRange::FINITE);
            divides(&|tensor| evaluator.hull_of(tensor))
        }
    }

    /// The NaN and the infinities in the node's outputs that its operands do not excuse.
    pub(crate) fn made_by(&self, plan: &Plan, node: &PlanNode, facts: &Facts) -> FloatRange {
        let found =
            float_outputs(plan, node).fold(FloatRange::EMPTY, |all, id| all.join(&self.range(id))).non_finite_part();
        if found.is_bottom() || node.inputs.iter().all(|id| self.range(*id).is_finite()) {
            return found;
        }
        let mut made = self.outputs_given(plan, node, facts, FloatRange::FINITE);
        if found.nan && !made.nan && node.inputs.iter().any(|id| self.range(*id).may_be_infinite()) {
            made.nan = self.outputs_given(plan, node, facts, FloatRange::ALL.without_nan()).nan;
        }
        made.meet(&found).join(&self.passed_on(plan, node).map_or(FloatRange::EMPTY, |(passed, _)| passed))
    }

    /// The hull of the node's outputs in the runs whose operands lie in the range.
    fn outputs_given(&self, plan: &Plan, node: &PlanNode, facts: &Facts, operands: FloatRange) -> FloatRange {
        let evaluator = self.given(plan, node, facts, operands);
        float_outputs(plan, node).fold(FloatRange::EMPTY, |all, id| all.join(&evaluator.hull_of(&plan[id].tensor)))
    }

    /// Knows the node's tensors in the runs whose operands lie in the range.
    pub(crate) fn given<'a>(
        &'a self,
        plan: &'a Plan,
        node: &PlanNode,
        facts: &'a Facts,
        operands: FloatRange,
    ) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(self, plan, facts);
        evaluator.assumed.limited = node.inputs.iter().map(|id| (*id, operands)).collect();
        for step in &plan.steps[node.steps.clone()] {
            let entry = &self.entries[step.tensor.id.0];
            if let (Content::Table(_), false) = (&entry.content, entry.overridden) {
                let derived = self.range(step.tensor.id);
                let table = evaluator.step(step).map(|cell| cell.meet(&derived));
                evaluator.assumed.tables.insert(step.tensor.id, table);
            }
        }
        evaluator
    }
}

fn float_outputs(plan: &Plan, node: &PlanNode) -> impl Iterator<Item = TensorId> {
    node.outputs.iter().copied().filter(|id| plan[*id].tensor.dtype.is_float())
}

pub fn computes_floats(step: &Step) -> bool {
    let computes = |part: &Expr| {
        let moves = matches!(
            part.kind(),
            Kind::Literal(_)
                | Kind::Load(..)
                | Kind::Select(..)
                | Kind::Guard(..)
                | Kind::Lookup(..)
                | Kind::Unary(Unary::Neg | Unary::Abs, _)
                | Kind::Binary(Binary::Min | Binary::Max, ..)
        );
        part.dtype.is_float() && !moves
    };
    match &step.definition {
        Definition::Map(expr) => expr.contains(computes),
        Definition::Scatter(scatter) => {
            step.tensor.dtype.is_float() && scatter.combine.is_some() || scatter.value.contains(computes)
        }
        Definition::Between(..) | Definition::Unknown => step.tensor.dtype.is_float(),
        _ => false,
    }
}

/// A range with four digits at each end.
pub fn brief(range: FloatRange) -> String {
    let digits = |end: f64| {
        let short: f64 = format!("{end:.3e}").parse().unwrap_or(end);
        if short == 0.0 || (1e-3..1e6).contains(&short.abs()) {
            format!("{}", short + 0.0)
        } else {
            format!("{short:e}")
        }
    };
    let ordered = format!("[{}, {}]", digits(range.low()), digits(range.high()));
    match (range.without_nan().is_bottom(), range.nan) {
        (true, _) => range.to_string(),
        (false, true) => format!("{ordered} or NaN"),
        (false, false) => ordered,
    }
}
