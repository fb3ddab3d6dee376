//! Work for the threads that the walk leaves idle: proving the layers behind it, mapping the weights before it, and
//! releasing those that it has passed, which would otherwise be left for the end of the process.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tensorproof_domains::size::Facts;
use tensorproof_ir::Array;
use tensorproof_ir::graph::Constant;
use tensorproof_limits::Deadline;
use tensorproof_loops::{LayerJob, LayerProof, ProofCache, prove_layers};

use super::{Analysis, Purpose};

/// How many layers are proved in one task.
const BATCH: usize = 24;
/// The bytes that one task maps, and how many such tasks follow a node that has weights.
const STRETCH: usize = 2 << 20;
const STRETCHES_AT_ONCE: usize = 8;
/// Weights smaller than this share their pages with others. A fault maps at least as much.
const FAULT_BYTES: usize = 64 << 10;
/// Weights are often transposed or dequantised a few nodes before they are read.
const NODES_BEFORE_RELEASE: usize = 16;

pub struct Ahead {
    has_idle_threads: bool,
    /// Stretches of weights that no task has mapped, each with the position of the first node that reads them.
    unmapped: VecDeque<(usize, Array, Range<usize>)>,
    has_weights: Vec<bool>,
    /// Each array of weights with the position of the last node that reads it, the earliest last.
    unreleased: Vec<(usize, Array)>,
}

impl Ahead {
    pub fn new(analysis: &Analysis) -> Self {
        let graph = &analysis.model.graph;
        let has_idle_threads = analysis.purpose == Purpose::Report && rayon::current_num_threads() > 1;
        let is_mapped = !analysis.model.maps.is_empty();
        let mut large: FxHashMap<_, _> = (graph.initializers.iter())
            .filter_map(|(name, constant)| match constant {
                Constant::Dense(array) if has_idle_threads && is_mapped && array.bytes().len() > FAULT_BYTES => {
                    Some((name, array))
                }
                _ => None,
            })
            .collect();
        let mut unread = large.clone();
        let reads =
            graph.nodes.iter().enumerate().rev().flat_map(|(at, node)| node.inputs.iter().map(move |name| (at, name)));
        let unreleased = reads.filter_map(|(position, name)| Some((position, unread.remove(name)?.clone()))).collect();
        let (mut unmapped, mut has_weights) = (VecDeque::new(), vec![false; graph.nodes.len()]);
        for (position, node) in graph.nodes.iter().enumerate() {
            for array in node.inputs.iter().filter_map(|name| large.remove(name)) {
                let length = array.bytes().len();
                let stretches = (0..length).step_by(STRETCH).map(|start| start..length.min(start + STRETCH));
                unmapped.extend(stretches.map(|stretch| (position, array.clone(), stretch)));
                has_weights[position] = true;
            }
        }
        Self { has_idle_threads, unmapped, has_weights, unreleased }
    }

    /// Call it after each top-level node, since no layer up to there can be rolled back.
    pub fn after(&mut self, position: usize, analysis: &mut Analysis) {
        if self.has_weights[position] {
            self.map_next_weights(position);
        }
        while let Some((_, array)) = self.unreleased.pop_if(|(last, _)| *last + NODES_BEFORE_RELEASE <= position) {
            let maps = analysis.model.maps.clone();
            rayon::spawn(move || maps.iter().for_each(|map| map.release(array.bytes())));
        }
        if self.has_idle_threads && analysis.log.layers.len() >= BATCH {
            let batch = Arc::downgrade(&Batch::of(analysis));
            rayon::spawn(move || batch.upgrade().iter().for_each(|batch| _ = batch.proofs()));
        }
    }

    fn map_next_weights(&mut self, position: usize) {
        let behind = self.unmapped.partition_point(|(reader, ..)| *reader <= position);
        let end = self.unmapped.len().min(behind + STRETCHES_AT_ONCE);
        for (_, array, stretch) in self.unmapped.drain(..end).skip(behind) {
            rayon::spawn(move || {
                std::hint::black_box(array.bytes()[stretch].iter().step_by(FAULT_BYTES).max());
            });
        }
    }
}

/// Layers with their nodes, and their proofs once any thread has got to them.
pub struct Batch {
    pub nodes: Vec<usize>,
    pub facts: Vec<Facts>,
    /// Whoever proves them frees them, while they are still in its cache.
    jobs: Mutex<Vec<LayerJob>>,
    index_bits: u32,
    cache: ProofCache,
    deadline: Deadline,
    proofs: OnceLock<Vec<LayerProof>>,
}

impl Batch {
    /// Takes the layers that are in no batch yet.
    pub fn of(analysis: &mut Analysis) -> Arc<Self> {
        let (nodes, jobs): (_, Vec<LayerJob>) = analysis.log.layers.drain(..).unzip();
        let (facts, jobs) = (jobs.iter().map(|job| job.facts.clone()).collect(), jobs.into());
        let (cache, deadline) = (analysis.options.cache.proofs.clone(), analysis.options.deadline.clone());
        let index_bits = analysis.contract.target.index_bits;
        let batch = Arc::new(Self { nodes, facts, jobs, index_bits, cache, deadline, proofs: OnceLock::new() });
        analysis.log.batches.push(batch.clone());
        batch
    }

    pub fn proofs(&self) -> &[LayerProof] {
        self.proofs.get_or_init(|| {
            let jobs = std::mem::take(&mut *self.jobs.lock().unwrap_or_else(PoisonError::into_inner));
            prove_layers(&jobs, self.index_bits, &self.cache, &self.deadline)
        })
    }
}
