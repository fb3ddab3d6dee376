//! Sets apart the failures that need huge inputs.
//!
//! An input without a range may hold 3e38, which overflows nearly any model at its first node, and that would hide what
//! goes wrong later for the inputs that people give. So the model is analysed again for those.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_ir::report::{Finding, Report, Restriction};
use tensorproof_ir::{Rule, Scalar, Status};

use crate::graph::Analysis;
use crate::passes::{self, Effort};
use crate::restrictions::{AMPLE_DIM, AMPLE_VALUE, restricted};

/// Marks the findings that are proved for ordinary inputs. The others get a witness among those, if there is one.
/// A broken promise is not marked: it is the user's own concern, whatever input breaks it.
pub fn set_huge_inputs_apart(cases: &[Analysis], report: &mut Report) {
    let Analysis { model, contract, options, dims, entry, .. } = &cases[0];
    let inputs = model.graph.required_inputs().filter(|input| input.dtype().is_some_and(|dtype| dtype.is_float()));
    let free: Vec<_> = inputs.map(|input| &input.name).filter(|name| !contract.bounds(name)).collect();
    if free.is_empty() || options.ranges_only || !report.findings.iter().any(|found| found.rule.taints()) {
        return;
    }
    let (low, high) = (Scalar::Float(-AMPLE_VALUE), Scalar::Float(AMPLE_VALUE));
    let values = free.iter().map(|name| Restriction::Input { name: (*name).clone(), low, high });
    let is_free = |name: &&str| contract.dim_range(name).high().is_none();
    let small = dims.iter().filter(|dim| entry.bounds(&(*dim).clone().into()).low() < Some(AMPLE_DIM as i128));
    let sizes: Vec<_> = (small.filter_map(|dim| dim.name()).filter(is_free))
        .map(|name| Restriction::Dim { name: name.to_owned(), low: None, high: Some(AMPLE_DIM as i128) })
        .collect();
    let Some(ordinary) = restricted(model, contract, &values.chain(sizes.iter().cloned()).collect::<Vec<_>>()) else {
        return;
    };
    let options = options.for_search();
    let analyse = |effort| passes::analyse(model, &ordinary, &options, effort).ok();
    let has_open = |cases: &Vec<Analysis>| cases.iter().flat_map(Analysis::unwaived).any(|open| open.rule.taints());
    let narrowed = analyse(Effort::Quick).filter(|cases| !has_open(cases)).or_else(|| analyse(Effort::Full));
    let Some(narrowed) = narrowed.filter(|cases| cases.iter().all(|case| !case.timed_out)) else { return };
    // A node that no ordinary run gets to has no open obligation either.
    let reached: FxHashSet<_> = narrowed.iter().flat_map(analysed_nodes).collect();
    let key = |found: &Finding| (found.rule, found.site.node.clone());
    let found = super::findings(&narrowed, Rule::taints);
    let mut remaining: FxHashMap<_, _> = found.into_iter().map(|found| (key(&found), found)).collect();
    let names = Vec::from_iter(free.iter().take(MOST_NAMED).map(|name| format!("`{name}`"))).join(", ");
    let others = if free.len() > MOST_NAMED { " and the other floats" } else { "" };
    let lengths = if sizes.is_empty() { String::new() } else { format!(", at sizes up to {AMPLE_DIM}") };
    let scope = format!("with {names}{others} between -{AMPLE_VALUE} and {AMPLE_VALUE}{lengths}");
    for finding in report.findings.iter_mut().filter(|found| found.rule.taints()) {
        match remaining.remove(&key(finding)) {
            Some(ordinary) if ordinary.status >= finding.status => {
                if let Some(counts) =
                    report.summary.get_mut(&ordinary.rule).filter(|_| ordinary.status > finding.status)
                {
                    (counts.unknown, counts.violated) = (counts.unknown - 1, counts.violated + 1);
                }
                // Its limits hold only for ordinary inputs, so the first ones stay.
                let Finding { safe_when, restrictions, contract_place, .. } = finding.clone();
                *finding = Finding { safe_when, restrictions, contract_place, ..ordinary };
                let verb = if finding.status == Status::Violated { "fails" } else { "is open" };
                finding.details.insert(0, format!("It {verb} even {scope}."));
            }
            None if finding.site.node.as_deref().is_some_and(|node| reached.contains(node)) => {
                finding.needs_huge_input = true;
                finding.details.insert(0, format!("It is proved {scope}."));
            }
            _ => {}
        }
    }
}

const MOST_NAMED: usize = 3;

fn analysed_nodes<'a>(case: &'a Analysis) -> impl Iterator<Item = &'a str> {
    case.plan.nodes.iter().filter(|node| !node.outputs.is_empty()).map(|node| node.label.as_str())
}
