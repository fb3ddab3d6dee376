//! Turns an obligation into numbers to push: a result toward its type's limit, a divisor toward zero, and so on.

use tensorproof_domains::size::Size;
use tensorproof_interpreter::{Trace, floats};
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, Kind, LookupMode, TensorId, Unary};
use tensorproof_ir::{DType, Rule};

use super::falsifier::Falsifier;

/// The most goals of one obligation.
const MOST_GOALS: usize = 4;

/// Where some element must get to.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Magnitude(f64),
    Above(f64),
    Below(f64),
    Zero,
}

impl Aim {
    /// Clearly past the limit of a float type.
    pub fn overflow(dtype: DType) -> Option<Self> {
        Some(Self::Magnitude((dtype.format()?.largest * (1.0 + tolerance(dtype))).min(f64::MAX)))
    }
}

pub struct Goal {
    aim: Aim,
    stage: TensorId,
    /// The part of the stage's expression that is meant. `None` means the stage's own elements.
    part: Option<Expr>,
}

/// The element that is nearest to its aim.
pub struct Reading {
    pub aim: Aim,
    pub tensor: TensorId,
    pub offset: usize,
    pub value: f64,
}

impl Reading {
    /// How far there is to go, which is negative once the aim has been passed. For a magnitude it is a logarithm.
    pub fn gap(&self) -> f64 {
        match self.aim {
            Aim::Magnitude(limit) => (limit / self.value.abs().max(f64::MIN_POSITIVE)).min(f64::MAX).ln(),
            _ => self.shortfall().abs() * if self.shortfall() * self.direction() < 0.0 { -1.0 } else { 1.0 },
        }
    }

    /// Whether it is a magnitude with no more than this gap.
    pub fn is_within(&self, gap: f64) -> bool {
        matches!(self.aim, Aim::Magnitude(_)) && self.gap() <= gap
    }

    /// 1 if the element should grow, and -1 if it should fall.
    pub fn direction(&self) -> f64 {
        match self.aim {
            Aim::Magnitude(_) => self.value.signum(),
            Aim::Above(_) => 1.0,
            Aim::Below(_) => -1.0,
            Aim::Zero => -self.value.signum(),
        }
    }

    /// The change in the element that would bring it to its aim.
    pub fn shortfall(&self) -> f64 {
        match self.aim {
            Aim::Magnitude(limit) => limit.copysign(self.value) - self.value,
            Aim::Above(limit) | Aim::Below(limit) => limit - self.value,
            Aim::Zero => -self.value,
        }
    }
}

impl Goal {
    pub fn whole(aim: Aim, stage: TensorId) -> Self {
        Self { aim, stage, part: None }
    }

    pub fn read(&self, falsifier: &mut Falsifier, trace: &mut Trace) -> Option<Reading> {
        let mut tensor = self.stage;
        let overflowed = || floats(trace.array(tensor)).iter().any(|value| value.is_infinite());
        let part = match (&self.part, trace.definition(tensor)) {
            (None, Some(Definition::Map(expr))) if overflowed() => Some(in_float64(expr)),
            (part, _) => part.clone(),
        };
        if let Some(part) = part {
            let steps;
            (tensor, steps) = trace.expose(tensor, &part, &falsifier.settings()).ok()?;
            falsifier.spend(steps)?;
        }
        let values = floats(trace.array(tensor));
        falsifier.spend(values.len() as u64)?;
        let merit = |value: f64| match self.aim {
            Aim::Magnitude(_) => value.abs(),
            Aim::Above(_) => value,
            Aim::Below(_) => -value,
            Aim::Zero => -value.abs(),
        };
        let finite = values.into_iter().enumerate().filter(|(_, value)| value.is_finite());
        let (offset, value) = finite.max_by(|a, b| merit(a.1).total_cmp(&merit(b.1)))?;
        Some(Reading { aim: self.aim, tensor, offset, value })
    }
}

/// The goals in a recorded run, likeliest first. Runs of one model give the same goals in the same order.
pub fn goals(falsifier: &Falsifier, trace: &Trace) -> Vec<Goal> {
    let mut goals = Vec::new();
    for promise in &falsifier.promises {
        let aims = promise.ends.into_iter().flat_map(|ends| [Aim::Above(ends.1.to_f64()), Aim::Below(ends.0.to_f64())]);
        let stage = trace.names.get(promise.name).copied();
        goals.extend(aims.filter_map(|aim| Some(Goal::whole(aim, stage?))));
    }
    let (rule, visit) =
        (falsifier.obligation.rule, falsifier.visit_in(trace).filter(|_| falsifier.promises.is_empty()));
    let stages =
        || visit.iter().flat_map(|visit| visit.defined.clone()).rev().map(TensorId).filter(|id| trace.varies(*id));
    for stage in stages() {
        if let Some(Definition::Map(expr)) = trace.definition(stage) {
            domain_goals(rule, expr, &mut |aim, part| goals.push(Goal { aim, stage, part: Some(part.clone()) }));
        }
    }
    goals.retain(|goal| goal.part.as_ref().is_none_or(|part| varies(trace, part)));
    for stage in stages().filter(|stage| !matches!(trace.definition(*stage), Some(Definition::Reshape(_)))) {
        let dtype = trace.array(stage).dtype();
        let aims = match (rule, dtype.limits().and_then(|limits| limits.low().zip(limits.high()))) {
            (Rule::NonFinite, _) => Vec::from_iter(Aim::overflow(dtype)),
            (Rule::IntOverflow, Some((low, high))) => {
                vec![Aim::Above(high as f64 + 1.0), Aim::Below(low as f64 - 1.0)]
            }
            _ => Vec::new(),
        };
        goals.extend(aims.into_iter().map(|aim| Goal::whole(aim, stage)));
    }
    // An operator's requirements on sizes from data show in no stage, so its small integer operands go both ways.
    if matches!(rule, Rule::Shape | Rule::Index) {
        let operands = visit.iter().flat_map(|visit| visit.inputs.iter().flatten().copied());
        for stage in operands.filter(|id| trace.varies(*id) && trace.array(*id).dtype().is_integer()) {
            goals.extend([Aim::Below(-2.0), Aim::Zero].map(|aim| Goal::whole(aim, stage)));
        }
    }
    goals.truncate(MOST_GOALS);
    goals
}

/// The operands that must leave their primitive's domain, among the parts that use only the stage's own axes.
fn domain_goals(rule: Rule, expr: &Expr, found: &mut dyn FnMut(Aim, &Expr)) {
    match (rule, expr.kind()) {
        (Rule::NonFinite, Kind::Unary(Unary::Sqrt | Unary::Log, a)) => found(Aim::Below(0.0), a),
        (Rule::NonFinite, Kind::Unary(Unary::Log1p, a)) => found(Aim::Below(-1.0), a),
        (Rule::NonFinite, Kind::Unary(Unary::Acosh, a)) => found(Aim::Below(1.0), a),
        (Rule::NonFinite, Kind::Unary(Unary::Asin | Unary::Acos | Unary::Atanh, a)) => found(Aim::Magnitude(1.0), a),
        (Rule::NonFinite, Kind::Unary(Unary::Exp, a)) => {
            a.dtype.format().into_iter().for_each(|format| found(Aim::Above(format.largest.ln()), a));
        }
        (Rule::NonFinite | Rule::DivZero, Kind::Binary(Binary::Div | Binary::Rem | Binary::Mod, _, b)) => {
            found(Aim::Zero, b)
        }
        (Rule::Index, Kind::Lookup(lookup, _)) if lookup.mode != LookupMode::Clamp => {
            let extent = lookup.extent.as_constant().unwrap_or(0) as f64;
            found(Aim::Above(extent), &lookup.index);
            found(Aim::Below(if lookup.mode == LookupMode::FromEnd { -extent - 1.0 } else { -1.0 }), &lookup.index);
        }
        _ => {}
    }
    if !matches!(expr.kind(), Kind::Fold(_) | Kind::Lookup(..) | Kind::Guard(..)) {
        expr.children().for_each(|child| domain_goals(rule, child, found));
    }
}

fn varies(trace: &Trace, expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Load(tensor, _) if trace.varies(tensor.id))
        || expr.children().any(|child| varies(trace, child))
}

/// The expression with its floats neither rounded nor overflowing.
pub fn in_float64(expr: &Expr) -> Expr {
    match expr.kind() {
        Kind::Load(..) | Kind::Literal(_) | Kind::Random(_) | Kind::Cast(CastMode::Bits | CastMode::Saturate, _) => {
            if expr.dtype.is_float() {
                expr.cast(DType::F64)
            } else {
                expr.clone()
            }
        }
        _ => {
            let rebuilt = expr.rebuild(&mut in_float64, &mut Size::clone);
            if expr.dtype.is_float() { Expr::new(DType::F64, rebuilt.kind().clone()) } else { rebuilt }
        }
    }
}

/// The relative error by which runtimes may differ on a tensor deep in a model.
pub fn tolerance(dtype: DType) -> f64 {
    dtype.format().map_or(0.0, |format| (16.0 * format.unit_roundoff()).clamp(1e-4, 0.125))
}
