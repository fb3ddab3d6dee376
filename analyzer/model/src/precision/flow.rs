//! How float32 tensors pass between the top-level nodes of a model.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::graph::Node;
use tensorproof_ir::{DType, Rule};
use tensorproof_operators::Role;

use super::rewrite::{computes_floats, takes_any_type};
use super::support::Types;
use crate::graph::Analysis;

/// The most nodes between integers and what is computed from them alone.
const LONGEST_RUN: usize = 256;
/// A smaller constant is a scale or a table of frequencies.
const FEWEST_WEIGHTS: usize = 1024;

pub struct Flow<'a> {
    nodes: &'a [Node],
    types: &'a Types,
    /// The model's inputs and weights.
    data: FxHashSet<&'a str>,
    producers: FxHashMap<&'a str, usize>,
    /// The nodes that do arithmetic on floats, or read a table of weights.
    useful: FxHashSet<usize>,
}

impl<'a> Flow<'a> {
    pub fn new(cases: &[Analysis<'a>], types: &'a Types) -> Self {
        let (graph, mut producers, mut useful) = (&cases[0].model.graph, FxHashMap::default(), FxHashSet::default());
        let is_large = |name: &&str| {
            let count = cases[0].plan.names.get(*name).and_then(|id| cases[0].plan[*id].tensor.count().as_usize());
            types.get(*name) == Some(&DType::F32) && count.is_some_and(|count| count >= FEWEST_WEIGHTS)
        };
        let mut data: FxHashSet<_> =
            graph.initializers.iter().map(|(name, _)| name.as_str()).filter(is_large).collect();
        for (top, node) in graph.nodes.iter().enumerate() {
            producers.extend(node.outputs.iter().map(|name| (name.as_str(), top)));
            let looks_up = node.inputs.len() > 1 && data.contains(node.inputs[0].as_str());
            useful.extend(looks_up.then_some(top));
        }
        for case in cases {
            let computing = case.ledger.proofs().filter(|proof| proof.rule == Rule::NonFinite);
            useful.extend(computing.filter_map(|proof| Some(case.plan.nodes[proof.site?].top)));
        }
        data.extend(graph.required_inputs().map(|input| input.name.as_str()));
        Self { nodes: &graph.nodes, types, data, producers, useful }
    }

    /// The narrow nodes that no float connects, through narrow nodes, with a useful one. They would only add Casts.
    pub fn idle<T>(&self, kept: &[Option<T>]) -> Vec<usize> {
        let is_narrow = |top: &usize| kept[*top].is_none() && computes_floats(&self.nodes[*top], self.types);
        let mut neighbours = vec![Vec::new(); self.nodes.len()];
        for top in (0..self.nodes.len()).filter(|top| is_narrow(top) && !takes_any_type(&self.nodes[*top])) {
            let producers = self.floats_read(top).filter_map(|name| self.producers.get(name).copied());
            for producer in producers.filter(is_narrow) {
                neighbours[top].push(producer);
                neighbours[producer].push(top);
            }
        }
        // A Cast has no type of its own to choose: it makes the one that its readers want.
        let is_cast = |top: &usize| takes_any_type(&self.nodes[*top]);
        let mut waiting: Vec<_> = self.useful.iter().copied().filter(|top| is_narrow(top) && !is_cast(top)).collect();
        let mut reached = vec![false; self.nodes.len()];
        while let Some(top) = waiting.pop() {
            if !std::mem::replace(&mut reached[top], true) {
                waiting.extend(&neighbours[top]);
            }
        }
        (0..self.nodes.len()).filter(|top| is_narrow(top) && !reached[*top] && !is_cast(top)).collect()
    }

    /// The runs of float nodes that lead from integers alone to an integer, a sine or a cosine. They overflow
    /// nothing, but in 16 bits they would pick another bucket or turn by another angle.
    pub fn positional(&self) -> Vec<usize> {
        let ends_a_run = |node: &Node| match Role::of(node) {
            Role::Conversion => {
                node.outputs.iter().any(|name| self.types.get(name).is_some_and(|dtype| dtype.is_integer()))
            }
            other => other == Role::Periodic,
        };
        let ends = (0..self.nodes.len()).filter(|top| ends_a_run(&self.nodes[*top]));
        ends.filter_map(|end| self.run_from_integers(end)).flatten().collect()
    }

    fn run_from_integers(&self, end: usize) -> Option<Vec<usize>> {
        let (mut run, mut next) = (vec![end], 0);
        while let Some(top) = run.get(next).copied() {
            for name in self.floats_read(top) {
                match self.producers.get(name) {
                    _ if self.data.contains(name) || run.len() > LONGEST_RUN => return None,
                    Some(producer) if !run.contains(producer) => run.push(*producer),
                    _ => {}
                }
            }
            next += 1;
        }
        Some(run)
    }

    fn floats_read(&self, top: usize) -> impl Iterator<Item = &'a str> {
        self.nodes[top].inputs.iter().map(String::as_str).filter(|name| self.types.get(*name) == Some(&DType::F32))
    }

    /// The node itself if it is narrow, or else the closest narrow nodes before it.
    pub fn nearest_narrow(&self, top: usize, wide: &[bool]) -> Vec<usize> {
        let (mut layer, mut seen) = (vec![top], FxHashSet::default());
        while !layer.is_empty() {
            let is_narrow = |top: &usize| !wide[*top] && computes_floats(&self.nodes[*top], self.types);
            let narrow: Vec<_> = layer.iter().copied().filter(is_narrow).collect();
            if !narrow.is_empty() {
                return narrow;
            }
            let read = layer.iter().flat_map(|top| self.nodes[*top].reads());
            layer = read.filter_map(|name| self.producers.get(name).copied()).filter(|top| seen.insert(*top)).collect();
        }
        Vec::new()
    }
}
