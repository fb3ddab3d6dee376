//! Inputs inside the contract, and runs on them within one budget of steps.

use std::cell::Cell;

use fastrand::Rng;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_interpreter::{Run, Selection, Settings, run_selection};
use tensorproof_ir::graph::Model;
use tensorproof_ir::{Array, Rule, Scalar};

use crate::graph::Analysis;
use crate::witness::pattern::usable;
use crate::witness::space::{Candidate, Dims, Ends, Input, Space};

/// The memory of one run.
const MEMORY: usize = 2 << 30;
/// A range that reaches further than this was not written with ordinary inputs in mind.
const WIDEST_RANGE: f64 = 1e6;

pub struct Sampler<'a> {
    pub analysis: &'a Analysis<'a>,
    pub space: Space<'a>,
    settings: Settings,
    steps: Cell<u64>,
}

/// How to fill an input.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    /// Anywhere in a modest range, with masks of ones.
    Ordinary,
    /// Anywhere in the range, up to this magnitude where it has none.
    Uniform(f64),
    /// At one end or the other of that.
    Corners(f64),
    /// The nearest allowed value to a number.
    Constant(f64),
}

impl Fill {
    pub fn element(self, input: &Input, ends: Ends, rng: &mut Rng) -> Scalar {
        match self {
            Self::Ordinary if !input.dtype.is_float() && input.table.is_none() && ends.1 == Scalar::Int(1) => ends.1,
            Self::Ordinary => within(input, ends, 1.0).at(rng.f64()),
            Self::Uniform(reach) => within(input, ends, reach).at(rng.f64()),
            Self::Corners(reach) => within(input, ends, reach).at(f64::from(rng.bool())),
            Self::Constant(value) => usable(input, ends).clamp(Scalar::Float(value)),
        }
    }
}

/// The part of a range that is worth trying.
pub fn within(input: &Input, ends: Ends, reach: f64) -> Ends {
    let ends = usable(input, ends);
    let is_bounded = [ends.0, ends.1].iter().all(|end| end.to_f64().abs() <= WIDEST_RANGE);
    let is_all = input.dtype.format().is_some_and(|format| ends.1.to_f64() == format.largest);
    match () {
        () if is_bounded && !is_all => ends,
        () if input.dtype.is_float() => ends.toward(-reach, reach.max(ends.0.to_f64() + reach)),
        () => ends.toward(0.0, 4.0 * reach),
    }
}

impl<'a> Sampler<'a> {
    /// `None` if a witness could not hold some input.
    pub fn new(analysis: &'a Analysis<'a>, settings: Settings, steps: u64) -> Option<Self> {
        let settings = Settings { memory: MEMORY, deadline: analysis.options.deadline.clone(), ..settings };
        Some(Self { analysis, space: Space::new(analysis)?, settings, steps: steps.into() })
    }

    pub fn is_spent(&self) -> bool {
        self.steps.get() == 0 || self.settings.deadline.has_passed()
    }

    /// The smallest sizes that meet the goal and that the model runs on. Each dim is at least `least` if it can be.
    pub fn sizes(&self, goal: &Cond, least: i128) -> Option<Dims> {
        let mut facts = self.analysis.entry.clone();
        let passing = self.analysis.facts.conditions().iter();
        passing.filter(|cond| self.analysis.is_decided_by_dims(cond)).for_each(|cond| facts.assume(cond));
        let solve = |goal: &Cond| facts.smallest_model(goal, self.space.dims).filter(|dims| self.space.allows(dims));
        let (mut dims, mut goal) = (solve(goal)?, goal.clone());
        for dim in self.space.dims {
            let size = Size::from(dim.clone());
            let least = if self.is_batch(&size) { least.min(2) } else { least };
            let wish = goal.clone() & size.at_least(facts.bounds(&size).high().map_or(least, |most| most.min(least)));
            let is_granted = wish.evaluate(&|dim| dims.get(dim).copied()) == Some(true);
            if let Some(larger) = if is_granted { Some(dims.clone()) } else { solve(&wish) } {
                (dims, goal) = (larger, wish);
            }
        }
        Some(dims)
    }

    /// Whether the dim only ever leads a shape that goes on after it, so that more of it mostly brings nothing new.
    fn is_batch(&self, dim: &Size) -> bool {
        let mut shapes = self.space.inputs.iter().map(|input| &input.shape).filter(|shape| shape.contains(dim));
        shapes.all(|shape| shape.len() > 1 && !shape[1..].contains(dim))
    }

    pub fn draw(&self, dims: &Dims, fill: impl Fn(&Input) -> Fill, rng: &mut Rng) -> Option<Candidate> {
        self.space.candidate(dims, |_, input| {
            let fill = fill(input);
            input.build(dims, |_, ends| fill.element(input, ends, rng))
        })
    }

    /// The settings of a run that may take what is left of the budget.
    pub fn settings(&self) -> Settings {
        Settings { steps: self.steps.get(), ..self.settings.clone() }
    }

    /// Does some work with no more than these steps of the budget.
    pub fn within<T>(&self, steps: u64, work: impl FnOnce() -> T) -> T {
        let withheld = self.steps.get().saturating_sub(steps);
        self.spend(withheld);
        let result = work();
        self.steps.set(self.steps.get() + withheld);
        result
    }

    pub fn spend(&self, steps: u64) {
        self.steps.set(self.steps.get().saturating_sub(steps));
    }

    /// `None` for a run that tells nothing: it met one of our limits, or drew random numbers.
    pub fn run(
        &self,
        model: &Model,
        candidate: &Candidate,
        selection: &Selection,
        rounds_otherwise: bool,
    ) -> Option<Run> {
        self.space
            .contains(candidate)
            .then(|| self.run_on(model, &self.space.named(candidate), selection, rounds_otherwise))?
    }

    /// As [`Self::run`], on inputs that need not be inside the contract.
    pub fn run_on(
        &self,
        model: &Model,
        inputs: &[(String, Array)],
        selection: &Selection,
        rounds_otherwise: bool,
    ) -> Option<Run> {
        (!self.is_spent()).then_some(())?;
        let run = run_selection(model, inputs, &Settings { rounds_otherwise, ..self.settings() }, selection);
        self.spend(run.steps.max(1));
        let is_cut_short = run.stopped.as_ref().is_some_and(|stop| stop.rule == Rule::Unsupported);
        (!is_cut_short && run.first_draw.is_none()).then_some(run)
    }

    /// Such as "batch = 2, length = 8".
    pub fn describe_sizes(&self, candidate: &Candidate) -> Vec<String> {
        self.space.dims.iter().map(|dim| format!("{dim} = {}", candidate.dims[dim])).collect()
    }
}

/// The selection that gives back these tensors, and runs every node.
pub fn keeping<'n>(names: impl IntoIterator<Item = &'n str>) -> Selection {
    Selection { keep: names.into_iter().map(str::to_owned).collect(), ..Selection::default() }
}

/// The index of the element at a flat offset.
pub fn index_of(mut offset: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, dim) in index.iter_mut().zip(shape).rev() {
        (*at, offset) = (offset % dim, offset / dim);
    }
    index
}
