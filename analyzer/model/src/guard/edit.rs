//! A guard, and the model that has it.

use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::graph::{Attribute, Graph, Model, Node};
use tensorproof_ir::{Array, DType, Scalar, report};
use tensorproof_operators::limiter;

use super::Level;
use super::samples::Samples;

#[derive(Clone, Debug)]
pub struct Guard {
    /// A tensor of the top-level graph. It keeps its name and its values; its readers get the guarded copy.
    pub tensor: String,
    pub dtype: DType,
    pub limits: Limits,
    /// The position of the one node that reads the copy, or `None` for all.
    pub reader: Option<usize>,
    /// The obligation that it is there for.
    pub reason: String,
}

#[derive(Clone, Debug)]
pub enum Limits {
    Magnitude(Level),
    /// At least this far from zero, on one side of it.
    Positive(Level),
    Negative(Level),
    /// The ends of an operation's domain, which leave no choice.
    Domain(Scalar, Option<Scalar>),
    /// A floor for each size of a shape.
    Sizes(Vec<i64>),
}

impl Limits {
    pub fn ends(&self, dtype: DType) -> Option<(Scalar, Option<Scalar>)> {
        match *self {
            Self::Magnitude(level) => Some((Scalar::Float(-level.value()), Some(Scalar::Float(level.value())))),
            Self::Positive(level) => Some((Scalar::Float(level.value()), None)),
            Self::Negative(level) => {
                Some((Scalar::Float(-dtype.format()?.largest), Some(Scalar::Float(-level.value()))))
            }
            Self::Domain(low, high) => Some((low, high)),
            Self::Sizes(_) => None,
        }
    }
}

impl Guard {
    pub fn describe(&self, model: &Model, samples: &Samples) -> report::Guard {
        let reader = self.reader.map_or(String::new(), |top| format!(", for {}", model.graph.nodes[top].label()));
        let what = match (&self.limits, self.limits.ends(self.dtype)) {
            (Limits::Sizes(floors), _) if floors.iter().all(|floor| *floor == 0) => {
                format!(
                    "kept the sizes in `{}` at 0 or more{reader}, which only hides them from the optimiser",
                    self.tensor
                )
            }
            (Limits::Sizes(floors), _) => {
                let size = floors.iter().max().unwrap_or(&0);
                format!("raised the -1 in `{}` to {size}, the size that it stands for", self.tensor)
            }
            (Limits::Negative(_), Some((_, Some(high)))) => {
                format!("kept `{}` at {} or less{reader}", self.tensor, short(high))
            }
            (_, Some((low, Some(high)))) => {
                format!("clipped `{}` to [{}, {}]{reader}", self.tensor, short(low), short(high))
            }
            (_, ends) => format!(
                "kept `{}` at {} or more{reader}",
                self.tensor,
                ends.map_or(String::new(), |ends| short(ends.0))
            ),
        };
        let sampled = samples.range(&self.tensor).filter(|_| self.limits.ends(self.dtype).is_some());
        let sampled = sampled.map_or(String::new(), |(low, high)| {
            format!("; on ordinary inputs it lay in [{}, {}]", short(Scalar::Float(low)), short(Scalar::Float(high)))
        });
        report::Guard { what, why: format!("{}{sampled}", self.reason) }
    }

    fn nodes(&self, opset: i64, tensor: &str, result: &str) -> Option<Vec<Node>> {
        let scalar = |end| Array::scalar(self.dtype, end);
        let (low, high) = match &self.limits {
            Limits::Sizes(floors) => (Array::ints(floors), None),
            limits => limits.ends(self.dtype).map(|(low, high)| (scalar(low), high.map(scalar)))?,
        };
        limiter(opset, tensor, result, &low, high.as_ref())
    }
}

/// With three digits.
fn short(value: Scalar) -> String {
    let Scalar::Float(value) = value else { return value.to_string() };
    let value: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-3..1e6).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

/// `None` if the model's opset cannot express one of the guards.
pub fn apply(model: &Model, guards: &[Guard]) -> Option<Model> {
    let (mut guarded, opset) = (model.clone(), *model.opsets.get("")?);
    let mut taken = FxHashSet::default();
    names_in(&model.graph, &mut taken);
    // For each guard that has been placed, the name of its result.
    let mut results = FxHashMap::<usize, String>::default();
    for (top, mut node) in std::mem::take(&mut guarded.graph.nodes).into_iter().enumerate() {
        let reads: Vec<_> = node.reads().into_iter().map(str::to_owned).collect();
        let applies =
            |(_, guard): &(usize, &Guard)| guard.reader.is_none_or(|only| only == top) && reads.contains(&guard.tensor);
        let mut applying: Vec<_> = guards.iter().enumerate().filter(applies).collect();
        // Those that all readers share come first, and the node's own build on them.
        applying.sort_by_key(|(_, guard)| guard.reader.is_some());
        let mut latest = FxHashMap::<&str, String>::default();
        for (position, guard) in applying {
            let source = latest.get(guard.tensor.as_str()).unwrap_or(&guard.tensor).clone();
            if let Entry::Vacant(unplaced) = results.entry(position) {
                let mut names = (1..).map(|number| format!("{}_guard{number}", guard.tensor));
                let result = names.find(|name| !taken.iter().any(|used: &String| used.starts_with(name.as_str())))?;
                guarded.graph.nodes.extend(guard.nodes(opset, &source, &result)?);
                taken.insert(result.clone());
                unplaced.insert(result);
            }
            rename(&mut node, &source, &results[&position]);
            latest.insert(&guard.tensor, results[&position].clone());
        }
        guarded.graph.nodes.push(node);
    }
    Some(guarded)
}

/// The tensor of the original model that a guard's result is a copy of.
pub fn original<'a>(model: &Model, mut name: &'a str) -> &'a str {
    let is_own = |name: &str| {
        model.graph.inputs.iter().any(|input| input.name == name)
            || model.graph.nodes.iter().any(|node| node.outputs.iter().any(|output| output == name))
    };
    if let Some((stem, _)) = name.rsplit_once("_guard").filter(|_| !is_own(name)) {
        name = stem;
    }
    name
}

fn names_in(graph: &Graph, names: &mut FxHashSet<String>) {
    let given = graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|(name, _)| name));
    let made = graph.nodes.iter().flat_map(|node| node.outputs.iter().chain([&node.name]));
    names.extend(given.chain(made).filter(|name| name.contains("_guard")).cloned());
    graph.nodes.iter().flat_map(Node::subgraphs).for_each(|inner| names_in(inner, names));
}

/// Leaves alone a subgraph that has a tensor of its own by that name.
fn rename(node: &mut Node, old: &str, new: &str) {
    node.inputs.iter_mut().filter(|input| *input == old).for_each(|input| *input = new.to_owned());
    for (_, attribute) in &mut node.attributes {
        let Attribute::Graph(graph) = attribute else { continue };
        let given = graph.inputs.iter().map(|input| &input.name).chain(graph.initializers.iter().map(|(name, _)| name));
        if !given.chain(graph.nodes.iter().flat_map(|inner| &inner.outputs)).any(|name| name == old) {
            graph.nodes.iter_mut().for_each(|inner| rename(inner, old, new));
        }
    }
}
