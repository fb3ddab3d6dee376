//! Finds an input on which two models differ, starting from where the proof stopped.
//!
//! Everything here guesses but [`Search::confirm`], which runs both models.

use std::cell::{OnceCell, RefCell};

use fastrand::Rng;
use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_interpreter::{Output, Run, Selection, Settings, floats};
use tensorproof_ir::contract::{Contract, Runtime};
use tensorproof_ir::graph::Model;
use tensorproof_ir::report::Witness;
use tensorproof_ir::{Array, DType, Rule};

use super::agreement::Doubts;
use super::sampler::{Fill, Sampler, index_of, keeping};
use crate::precision::{widened_array, widened_model};
use crate::witness::space::number;
use crate::witness::space::{Candidate, Input};

/// The steps of the whole search, and of its parts that follow no lead or a vague one.
const STEPS: u64 = 24_000_000_000;
const BLIND_STEPS: u64 = 1_500_000_000;
const ASCENT_STEPS: u64 = 4_000_000_000;
/// Enough for the four runs that confirm a difference, at some thousand tokens or pixels.
const STEPS_PER_WEIGHT_BYTE: u64 = 2000;
/// The most leads of one kind that are followed.
const MOST_LEADS: usize = 12;
/// The least size of each dim, and the fill, of the inputs that follow no lead.
const SMALL: [(i128, Fill); 10] = [
    (8, Fill::Uniform(1.0)),
    (1, Fill::Uniform(1.0)),
    (5, Fill::Corners(1.0)),
    (8, Fill::Uniform(10.0)),
    (3, Fill::Constant(0.0)),
    (3, Fill::Constant(-1e3)),
    (3, Fill::Constant(1e3)),
    (7, Fill::Corners(1e3)),
    (6, Fill::Uniform(0.01)),
    (4, Fill::Uniform(1e6)),
];
const LARGE: [(i128, Fill); 3] = [(33, Fill::Uniform(3.0)), (70, Fill::Ordinary), (257, Fill::Ordinary)];
/// By how many times a difference must pass the tolerance, so that it shows in another runtime too.
const MARGIN: f64 = 1.25;

/// Elements `a` of the original and `b` of the other differ if `|a - b| > absolute + relative * |a|`.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { relative: 1e-3, absolute: 1e-4 }
    }
}

pub struct Search<'a> {
    pub doubts: &'a Doubts<'a>,
    pub sampler: Sampler<'a>,
    /// The second is as it was given, with its own declarations.
    pub models: [&'a Model; 2],
    tolerance: Tolerance,
    /// Where the runtime may keep 16-bit floats in 32 bits: the models as it would then run them, once they are needed.
    widened: Option<OnceCell<[Model; 2]>>,
    largest_seen: RefCell<FxHashMap<String, f64>>,
}

/// A confirmed witness, with what differs on it.
pub struct Found {
    witness: Witness,
    /// The position of the top-level node at which the other model stops, and why.
    stop: Option<(Option<usize>, String)>,
    outputs: Vec<(String, String)>,
}

pub struct Difference {
    pub witness: Witness,
    pub message: String,
    pub node: Option<usize>,
}

impl Found {
    /// Of one output or, without one, of the other model's stopping.
    pub fn of(&self, output: Option<&str>) -> Option<Difference> {
        let (node, message) = match output {
            Some(name) => (None, self.outputs.iter().find(|(output, _)| output == name)?.1.clone()),
            None => self.stop.clone()?,
        };
        Some(Difference { witness: self.witness.clone(), message, node })
    }
}

impl<'a> Search<'a> {
    pub fn new(doubts: &'a Doubts<'a>, other: &'a Model, contract: &Contract, tolerance: Tolerance) -> Option<Self> {
        let sampler = Sampler::new(doubts.cases[0], Settings::under(contract), STEPS)?;
        let mut types = doubts.cases.iter().flat_map(|case| &case.plan.steps).map(|step| step.tensor.dtype);
        let may_widen = contract.target.runtime == Runtime::OnnxRuntime;
        let widened = (may_widen && types.any(|dtype| matches!(dtype, DType::F16 | DType::BF16))).then(OnceCell::new);
        let models = [doubts.cases[0].model, other];
        Some(Self { doubts, sampler, models, tolerance, widened, largest_seen: RefCell::default() })
    }

    pub fn largest_seen(&self, output: &str) -> Option<f64> {
        self.largest_seen.borrow().get(output).copied()
    }

    /// An input of modest sizes and values.
    pub fn ordinary(&self, goal: &Cond) -> Option<Candidate> {
        self.sampler.draw(&self.sampler.sizes(goal, 8)?, |_| Fill::Ordinary, &mut Rng::with_seed(0))
    }

    /// What an ordinary input can take in models of this size, unless it meets a loop that never ends.
    pub fn ordinary_steps(&self) -> u64 {
        BLIND_STEPS.max(self.doubts.cases[0].weight_bytes() as u64 * STEPS_PER_WEIGHT_BYTE)
    }

    pub fn try_ordinary(&self) -> Option<Found> {
        self.sampler.within(self.ordinary_steps(), || self.confirm(&self.ordinary(&Cond::TRUE)?, ""))
    }

    /// `ascend` is tried when the leads and small inputs show nothing, at sizes that meet a condition.
    pub fn find(&self, ascend: fn(&Search, &Cond) -> Option<Found>) -> Option<Found> {
        let (leads, rng) = (&self.doubts.leads, &mut Rng::with_seed(1));
        let in_case = Cond::all(
            self.doubts.cases[1].case.iter().filter(|cond| self.doubts.cases[1].is_decided_by_dims(cond)).cloned(),
        );
        let mut attempt = |goal: Cond, least: i128, fill: &dyn Fn(&Input) -> Fill, how: &str| {
            let dims = (!self.sampler.is_spent()).then(|| self.sampler.sizes(&(goal & in_case.clone()), least))??;
            self.confirm(&self.sampler.draw(&dims, fill, rng)?, how)
        };
        let mut positions: Vec<_> = leads.positions.iter().flatten().copied().collect();
        positions.sort_unstable_by_key(|at| std::cmp::Reverse(*at));
        positions.dedup();
        positions.truncate(MOST_LEADS);
        let inputs = &self.sampler.space.inputs;

        let by_size =
            leads.sizes.iter().take(MOST_LEADS).find_map(|lead| attempt(lead.clone(), 1, &|_| Fill::Ordinary, ""));
        let found = by_size.or_else(|| attempt(Cond::TRUE, 8, &|_| Fill::Ordinary, "")).or_else(|| {
            positions.iter().find_map(|&row| {
                let chooses = |input: &Input| input.table.is_some_and(|rows| row < rows);
                let names: Vec<_> =
                    inputs.iter().filter(|input| chooses(input)).map(|input| input.name.as_str()).collect();
                let fill = |input: &Input| if chooses(input) { Fill::Constant(row as f64) } else { Fill::Ordinary };
                (!names.is_empty())
                    .then(|| attempt(Cond::TRUE, 1, &fill, &format!("{} holds {row}", names.join(" and "))))?
            })
        });
        let found = found.or_else(|| {
            let mut sizes = positions
                .iter()
                .flat_map(|at| self.sampler.space.dims.iter().map(move |dim| Size::from(dim.clone()).above(*at)));
            sizes.find_map(|goal| attempt(goal, 1, &|_| Fill::Ordinary, ""))
        });
        let mut blind = |trials: &[(i128, Fill)]| {
            let trial = |(least, fill): &(i128, Fill)| attempt(Cond::TRUE, *least, &|_| *fill, &described(*fill));
            self.sampler.within(BLIND_STEPS, || trials.iter().find_map(trial))
        };
        let climb = || self.sampler.within(ASCENT_STEPS, || ascend(self, &in_case));
        found.or_else(|| blind(&SMALL)).or_else(climb).or_else(|| blind(&LARGE))
    }

    /// Runs both models, with narrow and with wide sums, so that a witness does not hang on one order of summation.
    pub fn confirm(&self, candidate: &Candidate, how: &str) -> Option<Found> {
        let selection = keeping(self.models[0].graph.outputs.iter().map(|output| output.name.as_str()));
        let runs = |rounds_otherwise| {
            let first = self
                .sampler
                .run(self.models[0], candidate, &selection, rounds_otherwise)
                .filter(|run| stop_of(run).is_none())?;
            Some([first, self.sampler.run(self.models[1], candidate, &selection, rounds_otherwise)?])
        };
        let narrow = runs(false)?;
        let stop = stop_of(&narrow[1]).map(|failure| {
            let is_at_a_node = self.models[1].graph.inputs.iter().all(|input| input.name != failure.node);
            (is_at_a_node.then_some(failure.top), format!("it stops where the original does not: {}", failure.message))
        });
        let differing = |runs: &[&[Run; 2]]| {
            let names = self.doubts.outputs.iter().filter(|_| stop.is_none());
            names.filter_map(|name| Some((name.to_string(), self.difference(name, runs)?))).collect::<Vec<_>>()
        };
        let mut outputs = differing(&[&narrow]);
        if !outputs.is_empty() {
            // An overflow counts as it is written. Any other difference must also show in 32 bits.
            let overflows = narrow.each_ref().map(has_non_finite_output) == [false, true];
            let wide = match self.widened.as_ref().filter(|_| !overflows) {
                Some(models) => self.widened_runs(models, candidate, &selection)?,
                None => runs(true)?,
            };
            outputs = differing(&[&narrow, &wide]);
        }
        let mut parts = self.sampler.describe_sizes(candidate);
        parts.push(if how.is_empty() { "ordinary values" } else { how }.to_owned());
        let witness = Witness {
            description: parts.join(", "),
            inputs: self.sampler.space.named(candidate),
            ..Witness::default()
        };
        (stop.is_some() || !outputs.is_empty()).then_some(Found { witness, stop, outputs })
    }

    fn widened_runs(
        &self,
        models: &OnceCell<[Model; 2]>,
        candidate: &Candidate,
        selection: &Selection,
    ) -> Option<[Run; 2]> {
        let models = models.get_or_init(|| self.models.map(|model| widened_model(model.clone(), DType::F32)));
        let inputs = self.sampler.space.named(candidate).into_iter();
        let inputs: Vec<_> = inputs.map(|(name, array)| (name, widened_array(&array, DType::F32))).collect();
        let [first, second] = models.each_ref().map(|model| self.sampler.run_on(model, &inputs, selection, true));
        Some([first?, second?])
    }

    /// In words, how an output differs in each of these pairs of runs.
    fn difference(&self, name: &str, runs: &[&[Run; 2]]) -> Option<String> {
        let items = |run: &Run| match &run.outputs.iter().find(|(output, _)| output == name)?.1 {
            Output::Tensor(array) => Some(vec![array.clone()]),
            Output::Sequence(_, items) => Some(items.clone()),
            Output::Absent => None,
        };
        let pairs: Vec<_> = runs.iter().map(|[a, b]| items(a).zip(items(b))).collect::<Option<_>>()?;
        let shapes =
            |items: &[Array]| items.iter().map(|item| format!("{:?}", item.shape())).collect::<Vec<_>>().join(", ");
        if pairs.iter().any(|(a, b)| shapes(a) != shapes(b)) {
            let (a, b) = (shapes(&pairs[0].0), shapes(&pairs[0].1));
            return pairs
                .iter()
                .all(|(a, b)| shapes(a) != shapes(b))
                .then(|| format!("`{name}` has shape {b}, but {a} in the original"));
        }
        pairs.iter().all(|(a, _)| shapes(a) == shapes(&pairs[0].0)).then_some(())?;
        (0..pairs[0].0.len()).find_map(|item| {
            let (a, b) = (&pairs[0].0[item], &pairs[0].1[item]);
            if let Some((ours, theirs)) = a.strings().zip(b.strings()) {
                let offset = ours.iter().zip(theirs).position(|(a, b)| a != b)?;
                return Some(format!(
                    "`{name}`{:?} is another string than in the original",
                    index_of(offset, a.shape())
                ));
            }
            let values: Vec<_> = pairs.iter().map(|(a, b)| (floats(&a[item]), floats(&b[item]))).collect();
            let gaps = values[0].0.iter().zip(&values[0].1).map(|(a, b)| (a - b).abs()).filter(|gap| gap.is_finite());
            let mut seen = self.largest_seen.borrow_mut();
            let seen = seen.entry(name.to_owned()).or_default();
            *seen = gaps.fold(*seen, f64::max);
            let excess = |offset: usize| {
                values.iter().map(|(a, b)| self.excess(a[offset], b[offset])).fold(f64::INFINITY, f64::min)
            };
            let margin = if a.dtype().is_float() { MARGIN } else { 1.0 };
            let (offset, _) = (0..a.len())
                .map(|offset| (offset, excess(offset)))
                .filter(|(_, excess)| *excess > margin)
                .max_by(|a, b| a.1.total_cmp(&b.1))?;
            let [theirs, ours] = [a, b].map(|array| number(array.dtype(), array.get(offset)));
            Some(format!("`{name}`{:?} is {ours}, but {theirs} in the original", index_of(offset, a.shape())))
        })
    }

    /// The difference as a multiple of what is tolerated. Nothing is asked where the original is not finite.
    fn excess(&self, a: f64, b: f64) -> f64 {
        match () {
            () if a == b || !a.is_finite() => 0.0,
            () if !b.is_finite() => f64::INFINITY,
            () => (a - b).abs() / (self.tolerance.absolute + self.tolerance.relative * a.abs()),
        }
    }
}

/// What ends a run, or would in the target runtime.
fn stop_of(run: &Run) -> Option<&tensorproof_interpreter::Failure> {
    run.stopped.as_ref().or_else(|| run.warnings.iter().find(|warning| warning.rule == Rule::Runtime))
}

fn has_non_finite_output(run: &Run) -> bool {
    let is_non_finite = |array: &Array| array.iter().any(|element| !element.to_f64().is_finite());
    run.outputs.iter().any(|(_, output)| matches!(output, Output::Tensor(array) if is_non_finite(array)))
}

fn described(fill: Fill) -> String {
    match fill {
        Fill::Ordinary => String::new(),
        Fill::Uniform(_) => "random values".to_owned(),
        Fill::Corners(_) => "extreme values".to_owned(),
        Fill::Constant(value) => format!("every value as near to {value} as it may be"),
    }
}
