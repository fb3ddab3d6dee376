//! Runs candidates against one obligation.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;
use tensorproof_domains::size::{Cond, Facts};
use tensorproof_interpreter::{Failure, Run, Selection, Settings, Trace, Visit, ancestors, run_selection, scalar};
use tensorproof_ir::graph::Model;
use tensorproof_ir::stage::PlanNode;
use tensorproof_ir::{Array, DType, Rule, Scalar};

use super::pattern::Key;
use super::space::{self, Candidate, Dims, Ends, Input, Space};
use crate::graph::Analysis;
use crate::obligation::{Claim, Obligation};
use crate::precision::widened_array;

/// What preparing a run costs, for each node of the model and each element of the inputs.
const NODE_STEPS: u64 = 100;
const ELEMENT_STEPS: u64 = 32;

/// The search for a witness of one obligation.
pub struct Falsifier<'a> {
    pub analysis: &'a Analysis<'a>,
    pub space: &'a Space<'a>,
    pub obligation: &'a Obligation,
    pub node: Option<&'a PlanNode>,
    settings: &'a Settings,
    /// The promises of a `range` obligation.
    pub promises: Vec<Promise<'a>>,
    /// The positions of the top-level nodes that it takes to get to the node, and of the inputs that those read.
    pub ancestors: Vec<usize>,
    pub relevant: Vec<usize>,
    /// The nodes that have a `non-finite` witness already. What only follows from those is no new failure.
    pub known: Vec<&'a PlanNode>,
    pub key: Option<Key>,
    /// The steps that may still be spent.
    pub steps: u64,
    /// The largest magnitude seen in the tensor at fault.
    pub largest: Option<f64>,
    /// The smallest sizes at which it may fail, and the facts that gave them.
    pub smallest: OnceCell<Option<(Dims, Facts)>>,
}

/// A range that a named tensor must keep.
pub struct Promise<'a> {
    pub name: &'a str,
    /// `None` promises only that there is no NaN.
    pub ends: Option<Ends>,
    /// The input whose range this is.
    fed: Option<&'a Input>,
}

pub struct Confirmed {
    pub candidate: Candidate,
    pub message: String,
    /// Whether only the sizes matter.
    pub by_sizes: bool,
    /// Whether a tensor without elements is among the node's operands.
    pub is_starved: bool,
}

impl<'a> Falsifier<'a> {
    pub fn new(
        analysis: &'a Analysis,
        space: &'a Space,
        settings: &'a Settings,
        obligation: &'a Obligation,
    ) -> Option<Self> {
        let (graph, node) = (&analysis.model.graph, obligation.node.map(|node| &analysis.plan.nodes[node]));
        let promises = match &obligation.claim {
            Some(Claim::NoNan(name)) => vec![Promise { name, ends: None, fed: None }],
            _ if obligation.rule == Rule::Range => promises_of(analysis, space, obligation),
            _ => Vec::new(),
        };
        if promises.is_empty() && obligation.broken == Cond::FALSE && (node.is_none() || obligation.rule == Rule::Range)
        {
            return None;
        }
        if obligation.is_presumed() {
            return None;
        }
        let mut falsifier = Self {
            analysis,
            space,
            obligation,
            node,
            settings,
            promises,
            ancestors: Vec::new(),
            relevant: Vec::new(),
            known: Vec::new(),
            key: None,
            steps: 0,
            largest: None,
            smallest: OnceCell::new(),
        };
        falsifier.ancestors = ancestors(graph, &falsifier.tops());
        let mut read: FxHashSet<_> = falsifier.ancestors.iter().flat_map(|top| graph.nodes[*top].reads()).collect();
        read.extend(falsifier.promises.iter().map(|promise| promise.name));
        falsifier.relevant =
            (0..space.inputs.len()).filter(|input| read.contains(space.inputs[*input].name.as_str())).collect();
        Some(falsifier)
    }

    /// The top-level nodes to run.
    pub fn tops(&self) -> Vec<usize> {
        let nodes = &self.analysis.model.graph.nodes;
        let maker =
            |promise: &Promise| nodes.iter().position(|node| node.outputs.iter().any(|name| name == promise.name));
        self.node.map(|node| node.top).into_iter().chain(self.promises.iter().filter_map(maker)).collect()
    }

    /// Whether the sizes alone decide the obligation.
    pub fn is_decided_by_sizes(&self) -> bool {
        self.failing().is_some_and(|cond| self.is_over_dims(&cond))
    }

    /// The condition on sizes under which every run that gets to the node fails there, if there is one.
    pub fn failing(&self) -> Option<Cond> {
        let Obligation { broken, exact, safe, .. } = self.obligation;
        if *broken != Cond::FALSE { Some(broken.clone()) } else { exact.then(|| !safe.clone()) }
    }

    /// What the run shows of the obligation's failure, unless something else stopped it.
    pub fn failure_in(&self, candidate: &Candidate, run: &Run) -> Option<String> {
        match &run.stopped {
            Some(stop) => self.is_target(stop).then(|| stop.message.clone()),
            // No run watches the memory, of which the sizes tell.
            None if self.obligation.broken.evaluate(&|dim| candidate.dims.get(dim).copied()) == Some(true) => {
                self.is_decided_by_sizes().then(|| self.obligation.message.clone())
            }
            None => self.shown_by(run),
        }
    }

    /// As `failure_in`, for a run that went on past its stops.
    pub fn shown_by(&self, run: &Run) -> Option<String> {
        let is_known =
            |warning: &Failure| warning.rule == Rule::NonFinite && self.known.iter().any(|node| is_at(node, warning));
        if self.obligation.rule == Rule::NonFinite && run.warnings.iter().any(is_known) {
            return None;
        }
        let at_node = run.failures().find(|failure| self.is_target(failure)).map(|failure| failure.message.clone());
        at_node.or_else(|| self.promises.iter().find_map(|promise| promise.broken_by(run.tensor(promise.name)?, 0.0)))
    }

    pub fn is_target(&self, failure: &Failure) -> bool {
        failure.rule == self.obligation.rule && self.node.is_some_and(|node| is_at(node, failure))
    }

    /// The last time that the node ran.
    pub fn visit_in<'t>(&self, trace: &'t Trace) -> Option<&'t Visit> {
        let node = self.node?;
        trace.visits.iter().rfind(|visit| (visit.top, &visit.node) == (node.top, &node.label))
    }

    pub fn selection(&self, record: bool) -> Selection {
        let keep = self.promises.iter().map(|promise| promise.name.to_owned()).collect();
        Selection { nodes: Some(self.tops()), keep, past_stops: false, record }
    }

    pub fn settings(&self) -> Settings {
        Settings { steps: self.steps, ..self.settings.clone() }
    }

    /// `None` once the steps or the time have run out.
    pub fn run(&mut self, candidate: &Candidate, selection: &Selection, settings: &Settings) -> Option<Run> {
        self.spend(self.preparation(&candidate.dims)?)?;
        let settings = Settings { steps: settings.steps.min(self.steps), ..settings.clone() };
        let run = run_selection(self.analysis.model, &self.space.named(candidate), &settings, selection);
        self.steps -= run.steps.min(self.steps);
        Some(run)
    }

    /// Runs a copy of the model whose floats were widened to that type.
    pub fn run_widened(
        &mut self,
        model: &Model,
        to: DType,
        candidate: &Candidate,
        selection: &Selection,
    ) -> Option<Run> {
        let mut inputs = self.space.named(candidate);
        inputs.iter_mut().for_each(|(_, array)| *array = widened_array(array, to));
        let run = run_selection(model, &inputs, &self.settings(), selection);
        self.spend(self.preparation(&candidate.dims)? + run.steps).map(|()| run)
    }

    /// Whether there are steps enough to build a candidate of these sizes and start on it.
    pub fn can_try(&self, dims: &Dims) -> bool {
        self.preparation(dims).is_some_and(|steps| steps < self.steps) && !self.analysis.options.deadline.has_passed()
    }

    fn preparation(&self, dims: &Dims) -> Option<u64> {
        let graph = &self.analysis.model.graph;
        let nodes = (graph.nodes.len() + graph.initializers.len() + 10) as u64;
        Some(nodes * NODE_STEPS + self.space.elements(dims)? as u64 * ELEMENT_STEPS)
    }

    pub fn spend(&mut self, steps: u64) -> Option<()> {
        self.steps = self.steps.saturating_sub(steps);
        (self.steps > 0 && !self.analysis.options.deadline.has_passed()).then_some(())
    }
}

fn is_at(node: &PlanNode, failure: &Failure) -> bool {
    (node.top, &node.label) == (failure.top, &failure.node)
}

fn promises_of<'a>(analysis: &'a Analysis, space: &'a Space, obligation: &Obligation) -> Vec<Promise<'a>> {
    let mut promises = Vec::new();
    for (name, entry) in &analysis.contract.outputs {
        if obligation.tensor.is_some() && analysis.plan.names.get(name) == obligation.tensor.as_ref() {
            let fed = space.inputs.iter().find(|input| Some(&input.name) == entry.value.feeds.as_ref());
            promises.extend(entry.value.range.map(|(low, high)| Promise {
                name,
                ends: Some(Ends(low, high)),
                fed: None,
            }));
            promises.extend(fed.map(|input| Promise { name, ends: Some(input.ends()), fed }));
        }
    }
    promises
}

impl Promise<'_> {
    /// Names an element that lies outside by more than the slack.
    pub fn broken_by(&self, array: &Array, slack: f64) -> Option<String> {
        let Some(ends) = self.ends else {
            return array.iter().any(|value| value.to_f64().is_nan()).then(|| format!("`{}` holds NaN", self.name));
        };
        // An end that the type does not hold may be read either as it is written or as it rounds.
        let beyond = |value: Scalar, end: Scalar, sign: f64| match (value, end) {
            (Scalar::Int(value), Scalar::Int(end)) => (value - end) as f64 * sign > slack,
            (Scalar::Int(_), _) => (value.to_f64() - end.to_f64()) * sign > slack,
            _ => [end.to_f64(), scalar::round(array.dtype(), end.to_f64())]
                .iter()
                .all(|end| (value.to_f64() - end) * sign > slack),
        };
        array.iter().enumerate().find_map(|(offset, value)| {
            let Ends(low, high) = self.fed.map_or(ends, |input| input.ends_at(ends, array.shape(), offset));
            let (side, end) = [("below", low, -1.0), ("above", high, 1.0)]
                .into_iter()
                .find(|(_, end, sign)| beyond(value, *end, *sign))
                .map(|(side, end, _)| (side, end))?;
            let number = |value| space::number(array.dtype(), value);
            Some(format!("`{}` holds {}, which is {side} {}", self.name, number(value), number(end)))
        })
    }
}
