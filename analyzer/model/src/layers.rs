//! Proves each layer's loop nests, and sums up what is known of each top-level node.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tensorproof_ir::report::{Layer, Report};
use tensorproof_ir::{Rule, Status};
use tensorproof_ledger::{Evidence, Part};

use crate::graph::{Analysis, Batch};
use crate::obligation::{Claim, Judgement, Obligation};
use crate::pass::{Outcome, Pass};

pub const PASS: Pass = Pass { name: "loop nests", rules: &[Rule::Bounds, Rule::Uninit], run };

/// Splits the claim on all loop nests into one obligation for each rule of each layer.
fn run(analysis: &mut Analysis) -> Outcome {
    let Some((whole, _)) = analysis.ledger.open_with_ids().find(|(_, open)| open.claim == Some(Claim::LoopNests))
    else {
        return Outcome::default();
    };
    Batch::of(analysis);
    let batches = std::mem::take(&mut analysis.log.batches);
    batches.par_iter().rev().for_each(|batch| _ = batch.proofs());
    let mut parts = Vec::new();
    for ((&node, facts), proof) in
        batches.iter().flat_map(|batch| batch.nodes.iter().zip(&batch.facts).zip(batch.proofs()))
    {
        analysis.log.invariants.push((node, proof.invariants.clone()));
        if proof.checks.iter().any(|check| !check.proved) {
            proof.exhausted.iter().for_each(|budget| budget.run_out());
        }
        parts.extend(proof.checks.iter().map(|check| match check.proved {
            true => Part::Proved(check.rule, Some(node), Evidence::Invariants(proof.invariants.clone())),
            false => Part::Open(Obligation {
                safe: check.cond.clone(),
                ..Obligation::new(check.rule, Some(node), check.what.clone(), facts)
            }),
        }));
    }
    Outcome { judgements: vec![(whole, Judgement::Split(parts))], tightened: false }
}

pub fn describe(cases: &[Analysis], report: &Report) -> Vec<Layer> {
    let nodes = &cases[0].model.graph.nodes;
    let statuses: FxHashMap<_, _> =
        report.findings.iter().map(|found| ((found.site.node.as_deref(), found.rule), found.status)).collect();
    let mut worst = vec![BTreeMap::<Rule, Status>::new(); nodes.len()];
    let mut invariants: Vec<Arc<[String]>> = vec![Arc::default(); nodes.len()];
    for Analysis { plan, ledger, log, .. } in cases {
        for (node, more) in &log.invariants {
            let known = &mut invariants[plan.nodes[*node].top];
            *known = if known.is_empty() { more.clone() } else { known.iter().chain(&**more).cloned().collect() };
        }
        let proved = ledger.proofs().filter_map(|proof| Some((proof.site?, proof.rule, Status::Proved)));
        let open = ledger.open().filter_map(|open| {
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
    nodes.iter().zip(worst).zip(&invariants).map(layer).collect()
}
