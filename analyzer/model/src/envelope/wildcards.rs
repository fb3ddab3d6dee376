//! Writes equal limits on many inputs, such as the layers of a cache, as one.

use tensorproof_ir::report::{Limit, Restriction};

use crate::graph::Analysis;

const LEAST_MERGED: usize = 3;

pub fn merged(analysis: &Analysis, mut limits: Vec<Limit>) -> Vec<Limit> {
    let mut position = 0;
    while let Some(limit) = limits.get(position) {
        position += 1;
        let Restriction::Input { low, high, .. } = limit.restriction else { continue };
        // An entry under an input's own name would overrule a wildcard.
        let twin = |other: &Limit| match &other.restriction {
            Restriction::Input { name, low: least, high: most }
                if (low, high) == (*least, *most) && !analysis.contract.inputs.contains_key(name) =>
            {
                Some(name.clone())
            }
            _ => None,
        };
        let names: Vec<_> = limits[position - 1..].iter().filter_map(twin).collect();
        let inputs = analysis.model.graph.inputs.iter().map(|input| input.name.as_str());
        let Some(name) = twin(limit).and_then(|_| pattern(&names, inputs)) else { continue };
        let (twins, others): (Vec<_>, _) = limits.drain(position - 1..).partition(|other| twin(other).is_some());
        let mut nodes: Vec<_> = twins.iter().flat_map(|twin| twin.nodes.clone()).collect();
        nodes.dedup();
        let exact = twins.iter().all(|twin| twin.exact);
        limits.push(Limit { restriction: Restriction::Input { name, low, high }, nodes, exact });
        limits.extend(others);
    }
    limits
}

/// The names' common start and a `*`, if that matches them and no other input.
fn pattern<'a>(names: &[String], inputs: impl Iterator<Item = &'a str>) -> Option<String> {
    let first = names.first().filter(|_| names.len() >= LEAST_MERGED)?;
    let starts = first.char_indices().rev().map(|(end, _)| &first[..end]);
    let start =
        starts.filter(|start| !start.contains('*')).find(|start| names.iter().all(|name| name.starts_with(start)))?;
    let pattern = format!("{start}*");
    let matched: Vec<_> = inputs.filter(|input| input.starts_with(start)).collect();
    (!start.is_empty() && matched.len() == names.len() && !matched.contains(&&*pattern)).then_some(pattern)
}
