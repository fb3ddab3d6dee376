//! Notes on limits that are true, but narrower than the model's real inputs are likely to be.

use tensorproof_ir::report::{Limit, Note};

use super::as_cond;
use crate::graph::Analysis;
use crate::restrictions::source_input;

/// An input that chooses a branch, such as a sample rate. Limits that come from the branches must suit them all.
pub fn free_mode(cases: &[Analysis], limits: &[Limit]) -> Option<Note> {
    cases.iter().find_map(|case| {
        let on_sizes = limits.iter().filter(|limit| as_cond(&limit.restriction).is_some());
        let forcing: Vec<_> = on_sizes.flat_map(|limit| &limit.nodes).collect();
        let mut inner = case.plan.nodes.iter().filter(|node| node.holder.is_some() && forcing.contains(&&node.label));
        inner.find_map(|node| {
            let holder = case.plan.nodes.iter().position(|other| other.top == node.top)?;
            let cone = case.ancestors(case.plan.nodes[holder].inputs.first().copied());
            let mut read = case.data_sizes.values().flat_map(|size| &size.of).filter(|tensor| cone[tensor.0]);
            let input = read.find_map(|tensor| source_input(case, *tensor))?;
            let message = format!(
                "the input `{input}` decides which nodes run here, and the limits hold for any value of it; \
                 fix it with --range for wider ones"
            );
            (!case.contract.inputs.contains_key(input)).then(|| Note { site: case.site(Some(holder)), message })
        })
    })
}
