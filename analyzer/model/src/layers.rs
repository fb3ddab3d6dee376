//! Proves each layer's loop nests, and sums up what is known of each top-level node.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensorproof_ir::report::{Layer, Report};
use tensorproof_ir::{Rule, Status};

use crate::graph::{Analysis, Batch};
use crate::obligation::Obligation;

/// Gives the invariants of each top-level node's loops.
pub fn prove(cases: &mut [Analysis]) -> Vec<Arc<[String]>> {
    let mut invariants: Vec<Arc<[String]>> = vec![Arc::default(); cases[0].model.graph.nodes.len()];
    for analysis in cases {
        Batch::of(analysis);
        let batches = std::mem::take(&mut analysis.log.batches);
        batches.par_iter().rev().for_each(|batch| _ = batch.proofs());
        let layers = batches.iter().flat_map(|batch| batch.nodes.iter().zip(&batch.facts).zip(batch.proofs()));
        for ((&node, facts), proof) in layers {
            let known = &mut invariants[analysis.plan.nodes[node].top];
            *known = if known.is_empty() {
                proof.invariants.clone()
            } else {
                known.iter().chain(&*proof.invariants).cloned().collect()
            };
            for check in &proof.checks {
                if check.proved {
                    analysis.log.proved.push((Some(node), check.rule));
                } else {
                    let obligation = Obligation::new(check.rule, Some(node), check.what.clone(), facts);
                    analysis.log.open.push(Obligation { safe: check.cond.clone(), ..obligation });
                }
            }
        }
    }
    invariants
}

pub fn describe(cases: &[Analysis], invariants: &[Arc<[String]>], report: &Report) -> Vec<Layer> {
    let nodes = &cases[0].model.graph.nodes;
    let statuses: FxHashMap<_, _> =
        report.findings.iter().map(|found| ((found.site.node.as_deref(), found.rule), found.status)).collect();
    let mut worst = vec![BTreeMap::<Rule, Status>::new(); nodes.len()];
    for Analysis { plan, log, .. } in cases {
        let proved = log.proved.iter().filter_map(|(node, rule)| Some(((*node)?, *rule, Status::Proved)));
        let open = log.open.iter().filter_map(|open| {
            let status = statuses.get(&(Some(plan.nodes[open.node?].label.as_str()), open.rule));
            Some((open.node?, open.rule, status.copied().unwrap_or(Status::Unknown)))
        });
        for (node, rule, status) in proved.chain(open) {
            let known = worst[plan.nodes[node].top].entry(rule).or_insert(status);
            *known = status.max(*known);
        }
    }
    let layer = |((node, worst), invariants): ((&tensorproof_ir::graph::Node, BTreeMap<_, _>), &Arc<[String]>)| Layer {
        node: node.label().to_owned(),
        operator: node.op_type.clone(),
        inputs: node.inputs.clone(),
        outputs: node.outputs.clone(),
        obligations: worst.into_iter().collect(),
        invariants: invariants.clone(),
        rounding: None,
    };
    nodes.iter().zip(worst).zip(invariants).map(layer).collect()
}
