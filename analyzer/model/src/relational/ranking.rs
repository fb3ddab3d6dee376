//! Ranks the nodes of a quantised or narrowed copy by the error that they add on an ordinary input.

use rustc_hash::FxHashMap;
use tensorproof_domains::size::Cond;
use tensorproof_interpreter::{Output, Run, floats};
use tensorproof_ir::Array;
use tensorproof_ir::report::AddedError;

use super::difference::Search;
use super::sampler::{Sampler, keeping};

const STEPS: u64 = 8_000_000_000;
/// An error below this is the rounding of `float32`, which any two spellings have.
const NOISE: f64 = 1e-5;

/// The largest first. The models are held against each other at the float tensors that have the same name in both.
pub fn added_errors(search: &Search) -> Vec<AddedError> {
    let Some(errors) = relative_errors(search) else { return Vec::new() };
    let (mut carried, mut ranking) = (FxHashMap::<&str, f64>::default(), Vec::new());
    for node in &search.models[1].graph.nodes {
        let inherited =
            node.reads().iter().filter_map(|name| carried.get(name)).fold(0.0, |most, error| error.max(most));
        for name in &node.outputs {
            let error = errors.get(name.as_str()).copied().unwrap_or(inherited);
            carried.insert(name, error);
            if error - inherited > NOISE {
                let (operator, tensor) = (node.op_type.clone(), name.clone());
                ranking.push(AddedError {
                    node: node.label().to_owned(),
                    operator,
                    tensor,
                    added: error - inherited,
                    total: error,
                });
            }
        }
    }
    ranking.sort_by(|a, b| b.added.total_cmp(&a.added));
    ranking
}

/// The length of each tensor's difference, as a share of the original's length.
fn relative_errors(search: &Search) -> Option<FxHashMap<String, f64>> {
    let cases = search.doubts.cases;
    let is_shared = |name: &&String| {
        cases.iter().all(|case| {
            case.plan
                .names
                .get(*name)
                .is_some_and(|id| case.plan[*id].tensor.dtype.is_float() && !case.values.is_fixed(*id))
        })
    };
    let selection = keeping(cases[0].plan.names.keys().filter(is_shared).map(String::as_str));
    let sampler = Sampler::new(cases[0], search.sampler.settings(), STEPS.min(search.ordinary_steps()))?;
    let candidate = search.ordinary(&Cond::TRUE)?;
    let [first, second] = search.models.map(|model| sampler.run(model, &candidate, &selection, false).map(tensors));
    let (first, second) = (first?, second?);
    let errors = first.into_iter().filter_map(|(name, a)| {
        let b = second.get(&name).filter(|b| b.shape() == a.shape())?;
        // A mask's stand-in for minus infinity would drown everything else, and differs from type to type.
        let largest = [&a, b].map(|array| array.dtype().format().map_or(0.0, |format| format.largest / 8.0));
        let pairs = floats(&a).into_iter().zip(floats(b)).filter(|(a, b)| a.abs() < largest[0] && b.abs() < largest[1]);
        let (gap, length) = pairs.fold((0.0, 0.0), |(gap, length), (a, b)| (gap + (a - b).powi(2), length + a * a));
        (length > 0.0).then(|| (name, (gap / length).sqrt()))
    });
    Some(errors.collect())
}

fn tensors(run: Run) -> FxHashMap<String, Array> {
    let tensor = |(name, output)| if let Output::Tensor(array) = output { Some((name, array)) } else { None };
    run.outputs.into_iter().filter_map(tensor).collect()
}
