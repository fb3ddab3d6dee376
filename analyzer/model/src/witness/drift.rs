//! Finds an input on which a tensor lies further from a run in `float64` than its `max_error` allows.

use tensorproof_interpreter::{Run, Selection, Settings, floats};
use tensorproof_ir::DType;
use tensorproof_ir::graph::Model;
use tensorproof_ir::stage::TensorId;

use super::falsifier::{Confirmed, Falsifier};
use super::pattern::Pattern;
use super::probe::build;
use super::robust::largest_finite;
use super::sizes::Scale;
use super::space::Candidate;
use crate::precision::widened_model;

/// How many times the promised error a witness shows, so that it does not hang on one runtime's last bit.
const MARGIN: f64 = 2.0;
/// The error of the run in `float64` itself is taken to be below this share of the largest result.
const REFERENCE_ERROR: f64 = 1e-11;
const SEEDS: u8 = 4;

pub fn search(falsifier: &mut Falsifier) -> Option<Confirmed> {
    let (analysis, obligation) = (falsifier.analysis, falsifier.obligation);
    let (name, most) = analysis.contract.outputs.iter().find_map(|(name, entry)| {
        let is_meant =
            analysis.plan.names.get(name) == obligation.tensor.as_ref() && analysis.producer(name) == obligation.node;
        Some((name, entry.value.max_error.filter(|_| is_meant)?))
    })?;
    let reference = widened_model(analysis.model.clone(), DType::F64);
    let patterns =
        |seed| [Pattern::Uniform(Pattern::ANYWHERE, seed), Pattern::NearlyConstant(seed), Pattern::Corners(seed)];
    for scale in [Scale::All(0), Scale::Inner(12)] {
        let Some(dims) = falsifier.sizes(scale) else { continue };
        for pattern in [Pattern::Plain].into_iter().chain((0..SEEDS).flat_map(patterns)) {
            let candidate = build(falsifier, &dims, &vec![pattern; falsifier.space.inputs.len()]);
            let Some(candidate) = candidate.filter(|candidate| falsifier.space.contains(candidate)) else { continue };
            if let Some(error) =
                distance(falsifier, &reference, &candidate, name).filter(|error| *error > MARGIN * most)
            {
                let message = format!("`{name}` is {error:.2e} away from its value in float64");
                return Some(Confirmed { candidate, message, by_sizes: false, is_starved: false });
            }
        }
    }
    None
}

/// The error of the worst element, with sums carried as usual or in `float64`, whichever is less.
fn distance(falsifier: &mut Falsifier, reference: &Model, candidate: &Candidate, name: &str) -> Option<f64> {
    let selection = Selection { keep: vec![name.to_owned()], ..falsifier.selection(false) };
    let wide =
        falsifier.run_widened(reference, DType::F64, candidate, &Selection { record: true, ..selection.clone() })?;
    let exact = wide.tensor(name).filter(|_| is_trustworthy(&wide))?;
    let mut least = f64::INFINITY;
    for rounds_otherwise in [false, true] {
        let run = falsifier.run(candidate, &selection, &Settings { rounds_otherwise, ..falsifier.settings() })?;
        let computed =
            run.tensor(name).filter(|array| array.shape() == exact.shape() && run.failures().count() == 0)?;
        let errors = floats(computed).into_iter().zip(floats(exact)).map(|(a, b)| (a - b).abs());
        least = least.min(errors.fold(0.0, f64::max));
    }
    Some(least - REFERENCE_ERROR * largest_finite(exact))
}

/// Whether the run went well, drew no random number, and had no operator round to a narrow type of its own.
fn is_trustworthy(run: &Run) -> bool {
    let is_wide = run.trace.as_ref().is_some_and(|trace| {
        let mut made = trace.visits.iter().flat_map(|visit| visit.defined.clone()).map(|id| trace.array(TensorId(id)));
        made.all(|array| !array.dtype().is_float() || array.dtype() == DType::F64)
    });
    is_wide && run.first_draw.is_none() && run.failures().count() == 0
}
