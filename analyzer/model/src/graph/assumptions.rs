//! What a proof takes for granted.

use tensorproof_ir::contract::{Ascending, InputSpec};
use tensorproof_ir::graph::Model;

use super::{Analysis, LARGEST_SIZE};

pub fn enter(analysis: &mut Analysis) {
    let Analysis { contract, model, ledger, .. } = analysis;
    let sums = if contract.target.native_accumulation { "in their own type" } else { "in float32" };
    let subnormals = if contract.target.flush_subnormals { "may be flushed to zero" } else { "are kept" };
    let mut assumptions = vec![
        format!("Every tensor fits in the address space: no dim, element count or trip count exceeds 2^{}.", LARGEST_SIZE.ilog2()),
        "The runtime rounds to nearest and computes in at least each tensor's own precision, in any order of summation, \
         with elementary functions inside the documented tolerances."
            .to_owned(),
        format!("Sums inside one 16-bit operator are carried {sums}, and subnormal numbers {subnormals}."),
        "Where sizes are computed in floats, each operation is rounded as IEEE 754 says.".to_owned(),
        "The proofs of bounds, uninit and alias are about tensorproof's own loop nests and arena. They show that the \
         operators' requirements suffice, and say nothing of another runtime's code."
            .to_owned(),
    ];
    assumptions.extend(
        contract.noise.map(|noise| format!("Normal random numbers lie within {noise} deviations of their mean.")),
    );
    assumptions.extend(contract.inputs.iter().filter_map(|(name, entry)| beyond_a_range(name, &entry.value)));
    assumptions.extend(defaults(model));
    assumptions.into_iter().for_each(|assumption| ledger.assume(assumption));
}

/// Reports list an input's plain range with the verdict. Whatever else the contract says of it must show somewhere too.
fn beyond_a_range(name: &str, spec: &InputSpec) -> Option<String> {
    let parts = [
        spec.at_least.as_ref().map(|end| format!("is at least {end}")),
        spec.at_most.as_ref().map(|end| format!("is at most {end}")),
        spec.slices.as_ref().map(|slices| format!("keeps to the contract's {} separate ranges", slices.ranges.len())),
        spec.nonzero_along.map(|axis| format!("has an element that is not 0 in each row along axis {axis}")),
        spec.ascending.map(|order| match order {
            Ascending::Weakly => "ascends along its last axis".to_owned(),
            Ascending::Strictly => "ascends strictly along its last axis".to_owned(),
        }),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("`{name}` {}.", parts.join(", and ")))
}

fn defaults(model: &Model) -> Option<String> {
    let overridable = model.graph.inputs.len() > model.graph.required_inputs().count();
    overridable.then(|| "Inputs that have an initializer keep that value.".to_owned())
}
