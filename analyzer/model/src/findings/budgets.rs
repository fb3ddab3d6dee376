//! The budgets that ran out on the way to an `unknown`.

use crate::graph::{Analysis, Phase};
use crate::obligation::Obligation;

/// Further ones are seldom the reason.
const MOST_NAMED: usize = 2;

/// A sentence for each, the nearest to the obligation first.
pub fn exhausted(analysis: &Analysis, obligation: &Obligation) -> Vec<String> {
    if analysis.log.exhausted.is_empty() {
        return Vec::new();
    }
    let (nodes, cone) = (&analysis.plan.nodes, analysis.cone(obligation));
    let holders: Vec<_> = std::iter::successors(obligation.node, |node| nodes[*node].holder).collect();
    let (mut named, mut sentences) = (Vec::new(), Vec::new());
    for (phase, budget) in analysis.log.exhausted.iter().rev() {
        let place = match *phase {
            Phase::Node(node) if holders.contains(&node) || nodes[node].outputs.iter().any(|id| cone[id.0]) => {
                format!(" at `{}`", nodes[node].label)
            }
            Phase::Pass(rules) if rules.contains(&obligation.rule) => String::new(),
            _ => continue,
        };
        if named.len() < MOST_NAMED && !named.contains(budget) {
            named.push(*budget);
            sentences.push(format!("The analysis used up its budget of {budget}{place}."));
        }
    }
    sentences
}
