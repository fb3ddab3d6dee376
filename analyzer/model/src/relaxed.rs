//! A small model as a network for linear relaxation, and the ranges and rounding errors that this gives.

use rustc_hash::FxHashMap;
use tensorproof_domains::Budget;
use tensorproof_domains::float::{FloatRange, Format};
use tensorproof_domains::size::{Size, Symbol};
use tensorproof_ir::stage::{Definition, Tensor, TensorId};
use tensorproof_ir::{Array, DType, Rule, Scalar};
use tensorproof_limits::Deadline;
use tensorproof_networks::{self as relax, Aim, Declined, Enclosure, Ends, Extracted, Limits, Source};

use crate::graph::Analysis;
use crate::obligation::Claim;
use crate::pass::{Outcome, Pass};

/// The multiplications for bounding every tensor, and for the errors of the outputs alone.
const SURVEY_STEPS: u64 = 1_500_000_000;
const ERROR_STEPS: u64 = 4_000_000_000;

/// The largest network whose every tensor is bounded.
const SURVEY_TERMS: usize = 1 << 25;

/// The rules whose obligations follow from ranges.
const RULES: [Rule; 5] = [Rule::NonFinite, Rule::Range, Rule::Index, Rule::IntOverflow, Rule::DivZero];

const INPUTS: Budget = Budget::new(1 << 18, "elements of the inputs of a linear relaxation");

pub const PASS: Pass = Pass {
    name: "linear relaxation",
    rules: &RULES,
    run: |analysis| Outcome::tightened(narrow(analysis, analysis.wants_rounding())),
};

/// Narrows the ranges on which open obligations depend, and under `--tight` all. Tells whether it could.
/// With `with_reals` they also hold the run in real numbers, as rounding errors need.
fn narrow(analysis: &mut Analysis, with_reals: bool) -> bool {
    let open = || analysis.ledger.open().filter(|open| RULES.contains(&open.rule));
    let outputs = || analysis.plan.outputs.iter().map(|(_, id)| *id).filter(|_| analysis.options.tight);
    let goals: Vec<_> = open().filter_map(|open| open.tensor).chain(outputs()).collect();
    let Some((inputs, mut limits, extracted)) = survey(analysis, &goals, with_reals) else { return false };
    // Ends are worth splitting for where stages outside the network read them. A claim gets a search of its own.
    let is_read = |id: TensorId| extracted.tensors.iter().any(|(read, _)| *read == id);
    let cone = analysis.ancestors(goals);
    let outside = analysis.plan.steps.iter().filter(|step| cone[step.tensor.id.0] && !is_read(step.tensor.id));
    let fed = open().filter(|open| matches!(open.claim, Some(Claim::Feeds { .. }))).filter_map(|open| open.tensor);
    let seen = outside.flat_map(|step| step.definition.operands()).map(|operand| operand.id);
    let seen: Vec<_> = seen.chain(fed).chain(outputs()).collect();
    let seen = extracted.tensors.iter().filter(|(id, _)| seen.contains(id)).map(|(_, outputs)| outputs.clone());
    let enclosure =
        relax::enclose(&extracted.network, &inputs.ends, &Aim::Ranges(&seen.collect::<Vec<_>>()), &mut limits);
    take_ranges(analysis, &extracted, &enclosure);
    true
}

/// Bounds on the errors of the goals, each with its promise if it has one, and of the tensors before them.
/// Their ranges are narrowed too.
pub fn errors(analysis: &mut Analysis, goals: &[(TensorId, Option<f64>)]) -> FxHashMap<TensorId, f64> {
    let (ids, mut bounds): (Vec<_>, FxHashMap<_, f64>) =
        (goals.iter().map(|(id, _)| *id).collect(), FxHashMap::default());
    let Some((inputs, mut limits, all)) = survey(analysis, &ids, true) else { return bounds };
    // Where no goal is in the network, its last tensor comes nearest to them.
    let reached: Vec<_> =
        goals.iter().copied().filter(|(goal, _)| all.tensors.iter().any(|(id, _)| id == goal)).collect();
    let goals =
        if reached.is_empty() { all.tensors.last().map(|(id, _)| (*id, None)).into_iter().collect() } else { reached };
    let mut bound = |analysis: &mut Analysis, extracted: &Extracted, limits: &mut Limits| {
        let outputs = |goal| extracted.tensors.iter().find(|(id, _)| *id == goal).map(|(_, outputs)| outputs.clone());
        let aims: Vec<_> = goals.iter().filter_map(|(goal, most)| Some((outputs(*goal)?, *most))).collect();
        let enclosure = relax::enclose(&extracted.network, &inputs.ends, &Aim::Errors(&aims), limits);
        take_ranges(analysis, extracted, &enclosure);
        for (id, outputs) in &extracted.tensors {
            let worst = enclosure.errors[outputs.clone()].iter().copied().fold(0.0, f64::max);
            bounds.entry(*id).and_modify(|known| *known = known.min(worst)).or_insert(worst);
        }
        goals.iter().all(|(goal, most)| most.is_some_and(|most| bounds.get(goal).is_some_and(|bound| *bound <= most)))
    };
    if !bound(analysis, &all, &mut limits) {
        // A network of the goals alone affords many more boxes.
        let deadline = analysis.options.deadline.share(0.5);
        let is_patient = deadline.remaining().is_some() && goals.iter().any(|(_, most)| most.is_some());
        let ids: Vec<_> = goals.iter().map(|(id, _)| *id).collect();
        if let Ok(extracted) = inputs.extract(analysis, &ids, (SURVEY_TERMS, true), &deadline) {
            bound(
                analysis,
                &extracted,
                &mut Limits { steps: if is_patient { u64::MAX } else { ERROR_STEPS }, deadline, ..Limits::default() },
            );
        }
    }
    bounds
}

/// The network of every float tensor that the goals depend on, as far as it can be read.
fn survey(analysis: &Analysis, goals: &[TensorId], with_reals: bool) -> Option<(Inputs, Limits, Extracted)> {
    let inputs = Some(goals).filter(|goals| !goals.is_empty()).and_then(|_| Inputs::of(analysis))?;
    // Inputs without a range leave every bound as wide as intervals have it.
    inputs.ends.iter().all(|(low, high)| high - low < f64::from(f32::MAX)).then_some(())?;
    let (cone, mut varies) = (analysis.ancestors(goals.iter().copied()), vec![false; analysis.plan.steps.len()]);
    let mut wanted = Vec::new();
    for step in analysis.plan.steps.iter().filter(|step| cone[step.tensor.id.0] && step.tensor.dtype.is_float()) {
        let is_computed = step.definition.operands().iter().any(|operand| varies[operand.id.0]);
        varies[step.tensor.id.0] = is_computed || matches!(step.definition, Definition::Input(_));
        wanted.extend(is_computed.then_some(step.tensor.id));
    }
    let deadline = analysis.options.deadline.share(0.25);
    let extracted = inputs
        .extract(analysis, &wanted, (SURVEY_TERMS, with_reals), &deadline)
        .ok()
        .filter(|found| !found.tensors.is_empty())?;
    Some((inputs, Limits { steps: SURVEY_STEPS, deadline, ..Limits::default() }, extracted))
}

fn take_ranges(analysis: &mut Analysis, extracted: &Extracted, enclosure: &Enclosure) {
    let range = |&(low, high): &Ends| if high.is_finite() { FloatRange::new(low, high) } else { FloatRange::ALL };
    let proved = extracted
        .tensors
        .iter()
        .map(|(id, outputs)| (*id, enclosure.ends[outputs.clone()].iter().map(range).collect()));
    analysis.values.narrow(&analysis.plan, &analysis.entry, &proved.collect());
}

/// The model's float inputs as one vector. Of an input with a dynamic dim, it holds one row.
#[derive(Default)]
pub struct Inputs {
    tensors: Vec<(String, Tensor)>,
    /// For each element, its format and the contract's ends.
    formats: Vec<Format>,
    pub ends: Vec<Ends>,
}

impl Inputs {
    pub fn of(analysis: &Analysis) -> Option<Self> {
        let mut inputs = Self::default();
        for (name, id) in &analysis.plan.inputs {
            let tensor = &analysis.plan[*id].tensor;
            let is_plain = matches!(tensor.dtype, DType::F64 | DType::F32 | DType::F16 | DType::BF16);
            let Some(format) = tensor.dtype.format().filter(|_| is_plain) else { continue };
            let shape: Vec<_> = tensor.shape.iter().map(|size| analysis.extent(size).unwrap_or(1)).collect();
            let count = Array::count(&shape).filter(|count| INPUTS.covers(count.saturating_add(inputs.ends.len())))?;
            let spec = analysis.contract.inputs.get(name).map(|entry| entry.value.clone()).unwrap_or_default();
            // Linear bounds say nothing of a run with NaN in it.
            (!spec.may_be_nan).then_some(())?;
            for offset in 0..count {
                let slice = spec.slices.as_ref().and_then(|slices| {
                    let position = |axis: usize| offset / shape[axis + 1..].iter().product::<usize>() % shape[axis];
                    slices.ranges.get(slices.axis.map_or(offset, position))
                });
                let meet = |(a, b): Ends, (low, high): &(Scalar, Scalar)| (a.max(low.to_f64()), b.min(high.to_f64()));
                inputs.ends.push(spec.range.iter().chain(slice).fold((-format.largest, format.largest), meet));
                inputs.formats.push(format);
            }
            inputs.tensors.push((name.clone(), tensor.clone()));
        }
        (!analysis.timed_out && !inputs.tensors.is_empty()).then_some(inputs)
    }

    pub fn extract(
        &self,
        analysis: &Analysis,
        wanted: &[TensorId],
        (most_terms, with_reals): (usize, bool),
        deadline: &Deadline,
    ) -> Result<Extracted, Declined> {
        let ranges = |id| {
            let range = analysis.values.range(id);
            range.finite().filter(|_| range.is_finite()).unwrap_or((f64::NEG_INFINITY, f64::INFINITY))
        };
        let source = Source {
            plan: &analysis.plan,
            inputs: &self.tensors.iter().map(|(_, tensor)| tensor.id).collect::<Vec<_>>(),
            dims: &|dim| analysis.fixed(dim),
            ranges: &ranges,
            drift: &|id| analysis.values.drift(&analysis.plan, id, &analysis.entry),
            target: &analysis.contract.target,
            with_reals,
            most_terms,
        };
        relax::extract(&source, wanted, deadline)
    }

    /// The ends as the inputs' types hold them, which loses no value that lies between them.
    pub fn rounded(&self, written: &[Ends]) -> Vec<Ends> {
        let ends = written.iter().zip(&self.formats);
        ends.map(|((low, high), format)| (nearest(*format, *low), nearest(*format, *high))).collect()
    }

    /// The model's inputs nearest to a point: inside the ends as written, wherever the type has a value there.
    /// Each dynamic dim has its least size, with the point in every row. `None` if the contract asks for more.
    pub fn arrays(&self, analysis: &Analysis, point: &[f64], written: &[Ends]) -> Option<Vec<(String, Array)>> {
        let Analysis { contract, entry, case, plan, .. } = analysis;
        let least = |dim: &Symbol| {
            let sizes = entry.bounds(&Size::from(dim.clone()));
            Some(sizes.low()?.max(1)).filter(|size| sizes.contains(*size))
        };
        let is_allowed = self.tensors.len() == plan.inputs.len()
            && contract.inputs.values().all(|entry| entry.value.is_box())
            && contract
                .require
                .iter()
                .map(|entry| &entry.value)
                .chain(case)
                .all(|cond| cond.evaluate(&least) == Some(true));
        let inside = |((value, &(low, high)), format): ((&f64, &Ends), &Format)| {
            let value = value.max(low).min(high);
            let near = [0.0, 1.0, -1.0].map(|side| nearest(*format, value + side * format.spacing_at(value)));
            near.into_iter().find(|near| (low..=high).contains(near)).unwrap_or(near[0])
        };
        let mut elements = point.iter().zip(written).zip(&self.formats).map(inside);
        let array = |(name, tensor): &(String, Tensor)| {
            let shape = tensor.shape.iter().map(|size| size.evaluate(&least)?.try_into().ok());
            let shape = shape.collect::<Option<Vec<usize>>>()?;
            Array::count(&shape).filter(|count| INPUTS.covers(*count))?;
            let rows = tensor.shape.iter().position(|size| analysis.extent(size).is_none());
            let (copies, inner) = rows.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
            let row: Vec<_> = elements.by_ref().take(shape.iter().product::<usize>().checked_div(copies)?).collect();
            let element = |offset: usize| Scalar::Float(row[offset / (copies * inner) * inner + offset % inner]);
            Some((name.clone(), Array::from_fn(tensor.dtype, shape, element)))
        };
        is_allowed.then(|| self.tensors.iter().map(array).collect())?
    }
}

fn nearest(format: Format, value: f64) -> f64 {
    format.round(value).clamp(-format.largest, format.largest)
}

impl Analysis<'_> {
    /// The size, if the contract fixes it.
    pub fn extent(&self, size: &Size) -> Option<usize> {
        size.evaluate(&|dim| self.fixed(dim))?.try_into().ok()
    }

    fn fixed(&self, dim: &Symbol) -> Option<i128> {
        self.entry.bounds(&Size::from(dim.clone())).as_point()
    }
}
