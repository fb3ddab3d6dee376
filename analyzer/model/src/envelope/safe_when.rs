//! For a finding that only the search could close, the part of the envelope that closes it.

use std::collections::BTreeSet;

use tensorproof_domains::size::Size;
use tensorproof_ir::Rule;
use tensorproof_ir::report::{Note, Report, Restriction};

use super::{Key, Search, as_cond, key};
use crate::findings;
use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::restrictions::draws;

const MOST_FINDINGS: usize = 64;

/// `all` is the whole envelope, under which `remaining` stays open. The search must hold no limits of its own.
pub fn give(
    search: &mut Search,
    cases: &[Analysis],
    report: &mut Report,
    [by_search, all]: [&[Restriction]; 2],
    remaining: &[(Key, Note)],
) {
    let still_open: BTreeSet<_> = remaining.iter().map(|(key, _)| key).collect();
    if still_open.iter().any(|(rule, _)| *rule == Rule::Unsupported) {
        return;
    }
    let on_values = |restriction: &&Restriction| as_cond(restriction).is_none();
    let parts: [Vec<_>; 3] = [by_search.iter().filter(on_values).cloned().collect(), by_search.to_vec(), all.to_vec()];
    // What each part leaves open, once a finding has asked.
    let mut left = [None, None, Some(Some(Vec::new()))];
    for finding in report.findings.iter_mut().filter(|finding| finding.safe_when.is_none()).take(MOST_FINDINGS) {
        let wanted = (finding.rule, finding.site.node.clone().unwrap_or_default());
        let found = cases.iter().find_map(|case| Some((case, case.unwaived().find(|open| key(case, open) == wanted)?)));
        let Some((case, open)) = found.filter(|_| !still_open.contains(&wanted)) else { continue };
        let untried = if wanted.0.is_of_accesses() { parts.len() - 1 } else { 0 };
        let needed = parts.iter().zip(&mut left).skip(untried).find_map(|(part, left)| {
            let needed = Some(concerning(case, open, part)).filter(|needed| !needed.is_empty())?;
            let left = left.get_or_insert_with(|| search.open_with(part)).as_ref()?;
            (!left.contains(&wanted)).then_some(needed)
        });
        if let Some(needed) = needed {
            finding.repair =
                findings::bound_inputs(case, open, &concerning(case, open, by_search)).or(finding.repair.take());
            findings::set_restrictions(case, finding, needed);
        }
    }
}

/// The restrictions on what has a say in the obligation.
fn concerning(case: &Analysis, open: &Obligation, restrictions: &[Restriction]) -> Vec<Restriction> {
    let (cone, is_on_memory) = (case.cone(open), open.promise.is_some() && open.tensor.is_none());
    let inputs: Vec<_> = case.plan.inputs.iter().filter(|(_, id)| cone[id.0] || is_on_memory).collect();
    let dims: BTreeSet<_> =
        inputs.iter().flat_map(|(_, id)| case.plan[*id].tensor.shape.iter().flat_map(Size::symbols)).collect();
    let concerns = |restriction: &&Restriction| match restriction {
        Restriction::Input { name, .. } | Restriction::OneOf { name, .. } => {
            inputs.iter().any(|(input, _)| input == name)
        }
        Restriction::Noise { .. } => draws(case).any(|step| cone[step.tensor.id.0]),
        other => as_cond(other).is_some_and(|cond| !cond.symbols().is_disjoint(&dims)),
    };
    restrictions.iter().filter(concerns).cloned().collect()
}
