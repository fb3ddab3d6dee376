//! Guesses which guards close an obligation. The analysis of the guarded model decides.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use tensorproof_domains::float::FloatRange;
use tensorproof_domains::size::Size;
use tensorproof_ir::graph::Model;
use tensorproof_ir::stage::{Fold, FoldOp, Kind, LookupMode, TensorId};
use tensorproof_ir::{DType, Rule, Scalar};

use super::Level;
use super::edit::{Guard, Limits, original};
use super::samples::Samples;
use crate::graph::Analysis;
use crate::obligation::{Claim, Obligation};
use crate::restrictions::lookups;

/// Samples are few, so a limit lies this many times beyond them where the proof allows, and never nearer than the last.
const CLEARANCES: [f64; 2] = [1e3, 8.0];
/// With the full clearance, a Clip lies at least this far out, and a floor this near to zero.
const AMPLE: f64 = 1e6;

/// Sets of guards, the best first. `case` is the analysis of `model` with the guards so far.
pub fn guards(model: &Model, case: &Analysis, open: &Obligation, samples: &Samples) -> Vec<Vec<Guard>> {
    let Some(node) = open.node.map(|node| &case.plan.nodes[node]) else { return Vec::new() };
    // A Clip would make a promise true by changing the very results that it speaks of.
    if !matches!(open.claim, None | Some(Claim::Finite | Claim::Integers)) {
        return Vec::new();
    }
    let holder = &case.model.graph.nodes[node.top];
    let reader = model.graph.nodes.iter().position(|candidate| candidate.outputs == holder.outputs);
    let reason = match open.rule {
        Rule::Shape => format!("{} cannot infer it where the tensor is empty", node.label),
        _ => format!("at {}, {}", node.label, open.message),
    };
    let proposer = Proposer { model, case, samples, is_original: reader.is_some(), reason };
    let mut operands: Vec<_> = holder.reads().into_iter().filter_map(|name| proposer.varying(name)).collect();
    operands.dedup_by_key(|operand| operand.id);
    // A divisor comes last, and is likelier at fault than its dividend.
    operands.reverse();
    // A run that would stop here has no results to keep, so every reader may share the guard.
    let reader = reader.filter(|_| {
        !open.rule.stops_a_run() || matches!(open.rule, Rule::Shape | Rule::Runtime) || node.holder.is_some()
    });
    let alone = |limits: &dyn Fn(&Operand) -> Vec<Limits>| {
        let guards = operands.iter().flat_map(|operand| {
            limits(operand).into_iter().filter_map(|limits| proposer.guard(operand, limits, reader))
        });
        guards.map(|guard| vec![guard]).collect::<Vec<_>>()
    };
    match open.rule {
        Rule::NonFinite | Rule::IntOverflow => {
            let all = CLEARANCES.map(|clearance| proposer.clips(&operands, clearance, reader));
            let cut = proposer.cut(node.top, open, &operands).map(|live| proposer.clips(&live, CLEARANCES[0], None));
            let clips = cut.into_iter().chain(all).filter(|guards| !guards.is_empty());
            let floors = alone(&domains);
            if operands.iter().any(Operand::is_huge) {
                clips.chain(floors).collect()
            } else {
                floors.into_iter().chain(clips).collect()
            }
        }
        Rule::DivZero => alone(&|_| vec![Limits::Domain(Scalar::Int(1), None)]),
        Rule::Index => {
            alone(&|operand| index_limits(case, open).filter(|_| operand.dtype.is_integer()).into_iter().collect())
        }
        Rule::Shape | Rule::Runtime => {
            let floors = if open.rule == Rule::Shape { spelled_out } else { hidden };
            let shapes = holder.inputs.iter().filter_map(|name| Some((name, floors(case, open, name)?)));
            let guard = |(name, floors): (&String, _)| {
                let (tensor, reason) = (original(model, name).to_owned(), proposer.reason.clone());
                vec![Guard { tensor, dtype: DType::I64, limits: Limits::Sizes(floors), reader, reason }]
            };
            shapes.map(guard).collect()
        }
        _ => Vec::new(),
    }
}

struct Proposer<'a> {
    model: &'a Model,
    case: &'a Analysis<'a>,
    samples: &'a Samples,
    /// Whether the obligation is at a node of the original model, and not at a guard.
    is_original: bool,
    reason: String,
}

/// A tensor of the top-level graph that depends on the inputs.
struct Operand<'a> {
    /// As the original model calls it.
    name: &'a str,
    id: TensorId,
    dtype: DType,
    proved: FloatRange,
    sampled: (f64, f64),
}

impl Operand<'_> {
    fn ample_limit(&self, clearance: f64) -> Level {
        let least = if clearance == CLEARANCES[0] { AMPLE } else { 1.0 };
        Level::at_least((self.sampled.0.abs().max(self.sampled.1.abs()) * clearance).max(least))
    }

    /// Whether its bound is far beyond anything that it will hold.
    fn is_huge(&self) -> bool {
        self.dtype.is_float() && self.proved.magnitude() > self.ample_limit(CLEARANCES[0]).value() * CLEARANCES[0]
    }
}

impl<'a> Proposer<'a> {
    fn varying(&self, name: &'a str) -> Option<Operand<'a>> {
        let id = *self.case.plan.names.get(name).filter(|id| !self.case.values.is_fixed(**id))?;
        let (dtype, proved) = (self.case.plan[id].tensor.dtype, self.case.values.range(id));
        let name = original(self.model, name);
        let is_number = dtype.is_integer() || dtype.is_float() && dtype.bits() >= 16;
        is_number.then_some(Operand { name, id, dtype, proved, sampled: self.samples.range(name)? })
    }

    /// `None` if it would change a sample, or would change nothing at all.
    fn guard(&self, operand: &Operand, limits: Limits, reader: Option<usize>) -> Option<Guard> {
        let (low, high) = limits.ends(operand.dtype)?;
        let (low, high) = (low.to_f64(), high.map_or(f64::INFINITY, Scalar::to_f64));
        let is_stored =
            |end: f64| operand.dtype.format().is_none_or(|format| end.is_infinite() || format.round(end).is_finite());
        let is_harmless = low <= operand.sampled.0 && operand.sampled.1 <= high;
        let is_useful = operand.proved.low() < low || operand.proved.high() > high;
        let (tensor, reason) = (operand.name.to_owned(), self.reason.clone());
        (is_harmless && is_useful && is_stored(high) && self.is_original).then_some(Guard {
            tensor,
            dtype: operand.dtype,
            limits,
            reader,
            reason,
        })
    }

    fn clips(&self, operands: &[Operand], clearance: f64, reader: Option<usize>) -> Vec<Guard> {
        let floats = operands.iter().filter(|operand| operand.dtype.is_float());
        floats
            .filter_map(|operand| self.guard(operand, Limits::Magnitude(operand.ample_limit(clearance)), reader))
            .collect()
    }

    /// The fewest huge tensors through which all that the obligation reads has passed, shortly before it. Clipping only
    /// the node's own operand would leave a residual path as large as it was.
    fn cut(&self, top: usize, open: &Obligation, operands: &[Operand]) -> Option<Vec<Operand<'a>>> {
        let (graph, cone) = (&self.case.model.graph, self.case.cone(open));
        let (mut born, mut last_read) = (FxHashMap::default(), FxHashMap::default());
        for (position, node) in graph.nodes.iter().enumerate() {
            born.extend(node.outputs.iter().map(|name| (name.as_str(), position + 1)));
            last_read.extend(node.reads().into_iter().map(|name| (name, position)));
        }
        let lifetime = |(name, last): (&'a str, usize)| {
            let operand = self.varying(name).filter(|found| cone[found.id.0] && found.is_huge())?;
            Some((born.get(name).copied().unwrap_or(0)..=last, operand))
        };
        let mut huge: Vec<_> = last_read.into_iter().filter_map(lifetime).collect();
        huge.sort_by_key(|(_, operand)| operand.id);
        let live =
            |position: usize| huge.iter().filter(move |(life, _)| life.contains(&position)).map(|(_, operand)| operand);
        // A cut further back than this would gain less than half of the digits.
        let least = operands.iter().map(|operand| operand.proved.magnitude()).fold(0.0, f64::max).sqrt() * AMPLE.sqrt();
        let near =
            (0..=top).rev().take_while(|position| live(*position).any(|operand| operand.proved.magnitude() >= least));
        // Just before a sum, a Clip parts no two nodes that a runtime would fuse.
        let best = near.min_by_key(|position| (live(*position).count(), !self.sums(*position), Reverse(*position)))?;
        Some(huge.into_iter().filter(|(life, _)| life.contains(&best)).map(|(_, operand)| operand).collect())
    }

    fn sums(&self, top: usize) -> bool {
        let (plan, mut found) = (&self.case.plan, false);
        let steps = self.case.top_node(top).map_or(0..0, |node| plan.nodes[node].steps.clone());
        for expr in plan.steps[steps].iter().flat_map(|step| step.definition.expressions()) {
            expr.visit(&mut |part| found |= matches!(part.kind(), Kind::Fold(Fold { op: FoldOp::Sum, .. })));
        }
        found
    }
}

/// The domains of roots, of logarithms and divisors, and of inverse sines.
fn domains(operand: &Operand) -> Vec<Limits> {
    let Some(format) = operand.dtype.format() else { return Vec::new() };
    let (nearest, away_from_zero): (_, fn(Level) -> Limits) = if operand.sampled.1 < 0.0 {
        (-operand.sampled.1, Limits::Negative)
    } else {
        (operand.sampled.0, Limits::Positive)
    };
    let floor = |clearance: f64| {
        let level = Level(Level::at_least((nearest / clearance).min(1.0 / AMPLE)).0 - 1);
        let level = Level(level.0.max(Level::at_least(format.smallest_normal()).0));
        let is_needed = operand.proved.abs().low() < level.value();
        (is_needed && level.value() * clearance <= nearest).then_some(away_from_zero(level))
    };
    let signed = CLEARANCES.into_iter().find_map(floor);
    let unit = Limits::Domain(Scalar::Float(-1.0), Some(Scalar::Float(1.0)));
    // Samples that happen to lie in the unit interval say little, so the operand must have been kept near it.
    let unit = (operand.proved.magnitude() <= 2.0).then_some(unit);
    [Some(Limits::Domain(Scalar::Float(0.0), None)), signed, unit].into_iter().flatten().collect()
}

/// The indices that every lookup of the stage accepts, where its axes have fixed sizes.
fn index_limits(case: &Analysis, open: &Obligation) -> Option<Limits> {
    let lookups = lookups(&case.plan[open.tensor?]);
    let extents = lookups.iter().map(|lookup| open.facts.bounds(&lookup.extent).as_point());
    let extents = extents.collect::<Option<Vec<_>>>()?;
    let extent = *extents.first().filter(|first| extents.iter().all(|other| other == *first))?;
    let counts_from_end = lookups.iter().all(|lookup| lookup.mode == LookupMode::FromEnd);
    Some(Limits::Domain(Scalar::Int(if counts_from_end { -extent } else { 0 }), Some(Scalar::Int(extent - 1))))
}

/// Floors that turn the -1 of a target shape into the fixed size that it stands for, which an empty tensor does not tell.
fn spelled_out(case: &Analysis, open: &Obligation, name: &str) -> Option<Vec<i64>> {
    let target = case.plan[*case.plan.names.get(name)?].contents.as_ref()?;
    let result = &case.plan[*case.plan.nodes[open.node?].outputs.first()?].tensor;
    let inferred =
        target.iter().position(|size| *size == Size::constant(-1)).filter(|_| target.len() == result.rank())?;
    let size = i64::try_from(open.facts.with(&open.safe).bounds(&result.shape[inferred]).as_point()?).ok()?;
    Some((0..target.len()).map(|axis| if axis == inferred { size } else { 0 }).collect())
}

/// Floors that change no size of a computed shape, but hide from an optimiser how it was put together.
fn hidden(case: &Analysis, open: &Obligation, name: &str) -> Option<Vec<i64>> {
    let step = &case.plan[*case.plan.names.get(name).filter(|id| !case.values.is_fixed(**id))?];
    let sizes = step.contents.as_ref().filter(|_| step.tensor.dtype == DType::I64 && step.tensor.rank() == 1)?;
    sizes.iter().all(|size| open.facts.proves(&size.at_least(0))).then(|| vec![0; sizes.len()])
}
