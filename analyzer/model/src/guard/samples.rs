//! What the model's tensors hold on ordinary inputs. No guard may change that.

use rustc_hash::FxHashMap;
use tensorproof_interpreter::{Output, Selection, Settings, Weights, floats, run_selection};

use crate::graph::Analysis;
use crate::witness;

/// The steps that the runs may take together, once one has finished.
const STEPS: u64 = 8_000_000_000;

/// The least and the greatest element of each top-level tensor.
pub struct Samples(FxHashMap<String, (f64, f64)>);

impl Samples {
    /// `None` if no run gets to the end.
    pub fn run(analysis: &Analysis) -> Option<Self> {
        let (model, graph) = (analysis.model, &analysis.model.graph);
        let made = graph.nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        let keep = made.chain(graph.required_inputs().map(|input| &input.name)).cloned().collect();
        let selection = Selection { keep, ..Selection::default() };
        let (deadline, weights) = (analysis.options.deadline.clone(), Weights::of(model).into());
        let settings = Settings { deadline, weights, ..Settings::under(analysis.contract) };
        let (mut ranges, mut spent) = (FxHashMap::<String, (f64, f64)>::default(), 0);
        for inputs in witness::ordinary_inputs(analysis) {
            let run = run_selection(model, &inputs, &settings, &selection);
            // A run that stops, or that gives a NaN or an infinity, has no result to keep.
            let is_finite =
                |name: &str| run.tensor(name).is_none_or(|array| floats(array).iter().all(|value| value.is_finite()));
            if run.stopped.is_some() || !graph.outputs.iter().all(|output| is_finite(&output.name)) {
                continue;
            }
            for (name, output) in &run.outputs {
                let Output::Tensor(array) = output else { continue };
                let range = ranges.entry(name.clone()).or_insert((f64::INFINITY, f64::NEG_INFINITY));
                *range = floats(array).into_iter().fold(*range, |(low, high), value| (low.min(value), high.max(value)));
            }
            spent += run.steps;
            if spent > STEPS {
                break;
            }
        }
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    /// `None` for a tensor that had no element in any run.
    pub fn range(&self, tensor: &str) -> Option<(f64, f64)> {
        self.0.get(tensor).copied().filter(|(low, high)| low <= high)
    }
}
