//! A stand-in for a 16-bit model in `float32`. Near the type's limit, the gain of one swap is smaller than a step
//! between 16-bit numbers, so a climb on the model itself stalls.

use rustc_hash::FxHashSet;
use tensorproof_interpreter::Trace;
use tensorproof_ir::DType;
use tensorproof_ir::graph::Model;

use super::falsifier::Falsifier;
use super::goal::{Aim, Goal, Reading};
use super::space::Candidate;
use crate::precision::widened_model;

pub struct Smooth {
    /// It has only the weights that the node depends on.
    model: Model,
    aim: Aim,
}

impl Smooth {
    /// `None` unless the aim is the limit of the node's own 16-bit result.
    pub fn new(falsifier: &Falsifier, aim: Aim) -> Option<Self> {
        let dtype = falsifier.analysis.plan[*falsifier.node?.outputs.first()?].tensor.dtype;
        if dtype.bits() != 16 || Aim::overflow(dtype) != Some(aim) {
            return None;
        }
        let (graph, mut model) = (&falsifier.analysis.model.graph, falsifier.analysis.model.clone());
        let mut needed: FxHashSet<_> = graph.inputs.iter().map(|input| input.name.as_str()).collect();
        needed.extend(falsifier.ancestors.iter().flat_map(|top| graph.nodes[*top].reads()));
        model.graph.initializers.retain(|(name, _)| needed.contains(name.as_str()));
        Some(Self { model: widened_model(model, DType::F32), aim })
    }

    /// The outer `None` means that the steps have run out.
    pub fn read(&self, falsifier: &mut Falsifier, candidate: &Candidate) -> Option<Option<(Trace, Reading)>> {
        let run = falsifier.run_widened(&self.model, DType::F32, candidate, &falsifier.selection(true))?;
        Some(run.trace.filter(|_| run.stopped.is_none()).and_then(|mut trace| {
            let result = *falsifier.visit_in(&trace)?.outputs.first()?;
            let reading = Goal::whole(self.aim, result).read(falsifier, &mut trace)?;
            Some((trace, reading))
        }))
    }
}
