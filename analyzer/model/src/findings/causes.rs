//! Follows a failure back from where it shows to where it starts.

use tensorproof_domains::size::{Atom, Cond, Size, Symbol};
use tensorproof_ir::Rule;
use tensorproof_ir::report::{Note, Site};
use tensorproof_ir::stage::{Definition, Step};
use tensorproof_operators::Remark;

use crate::graph::Analysis;
use crate::obligation::Obligation;
use crate::restrictions::source_input;

const MOST_CAUSES: usize = 4;

/// `safe` is the obligation's condition, simplified.
pub fn trace(analysis: &Analysis, obligation: &Obligation, safe: &Cond) -> Vec<Note> {
    let mut atoms = Vec::new();
    for size in safe.sizes() {
        size.visit(&mut |atom| atoms.extend((!atoms.contains(&atom)).then_some(atom)));
    }
    let looks_back = !analysis.case.is_empty() || atoms.iter().any(|atom| atom.operands().is_some());
    let cone = if looks_back { analysis.cone(obligation) } else { Vec::new() };
    let upstream: Vec<&Step> =
        analysis.plan.steps.iter().zip(cone).filter(|(_, is)| *is).map(|(step, _)| step).collect();
    let mut causes: Vec<_> = atoms.iter().filter_map(|atom| origin(analysis, &upstream, atom)).collect();
    causes.extend(baked_size(analysis, obligation, safe));
    if obligation.rule == Rule::Shape && obligation.safe.sizes().is_empty() {
        causes.extend(chosen_branch(analysis, &upstream));
    }
    if let Some(input) =
        obligation.operand.filter(|_| obligation.rule == Rule::Index).and_then(|index| source_input(analysis, index))
    {
        let limit = if analysis.contract.inputs.contains_key(input) {
            "the contract lets it go too far"
        } else {
            "nothing limits its values"
        };
        causes.push((None, format!("the index is the input `{input}`, and {limit}")));
    }
    causes.sort_by_key(|(node, _)| *node);
    causes.dedup_by(|a, b| a.0.is_some() && a.0 == b.0);
    let note = |(node, message)| Note {
        site: if node == obligation.node { Site::default() } else { analysis.site(node) },
        message,
    };
    causes.into_iter().take(MOST_CAUSES).map(note).collect()
}

type Cause = (Option<usize>, String);

/// Where a part of the condition first appears.
fn origin(analysis: &Analysis, upstream: &[&Step], atom: &Atom) -> Option<Cause> {
    if let Atom::Symbol(symbol) = atom {
        return data_origin(analysis, symbol);
    }
    let has_atom = |size: &Size| {
        let mut found = false;
        size.visit(&mut |part| found |= part == atom);
        found
    };
    let (step, size) = upstream.iter().find_map(|step| {
        Some((step, step.tensor.shape.iter().chain(step.contents.iter().flatten()).find(|size| has_atom(size))?))
    })?;
    let (node, operator) = (step.node?, &analysis.plan.nodes[step.node?].op_type);
    let clamp = analysis.log.remarks.iter().find_map(|(at, remark, _)| match remark {
        Remark::Clamped { asked, limit } if *at == node => Some((asked, limit)),
        _ => None,
    });
    let message = match (clamp, atom) {
        (Some((asked, limit)), _) => {
            format!("this {operator} is asked for {asked} but silently stops at {limit}, the size of its operand")
        }
        (None, Atom::Floor(..)) => format!("this {operator} rounds the size to {size}"),
        (None, _) => format!("this {operator} limits the size to {size}"),
    };
    Some((Some(node), message))
}

fn data_origin(analysis: &Analysis, symbol: &Symbol) -> Option<Cause> {
    let size = analysis.data_sizes.get(symbol)?;
    let message = match (size.element, size.of.first()) {
        (Some(_), Some(tensor)) => {
            let input = source_input(analysis, *tensor).map(|input| format!(", which comes from the input `{input}`"));
            let message =
                format!("{symbol} is a value of `{}`{}", analysis.name_of(*tensor), input.unwrap_or_default());
            return Some((analysis.plan[*tensor].node, message));
        }
        _ => format!(
            "{symbol}, the size that this {} gives, depends on the data",
            analysis.plan.nodes.get(size.node?)?.op_type
        ),
    };
    Some((size.node, message))
}

/// A dynamic dim that must equal a number which one of the node's constant operands holds.
fn baked_size(analysis: &Analysis, obligation: &Obligation, safe: &Cond) -> Option<Cause> {
    let Cond::Zero(difference) = safe else { return None };
    let (dim, value) = (difference - difference.constant_term(), -difference.constant_term());
    let dim = dim.as_symbol().filter(|dim| analysis.dims.contains(dim))?;
    let operands = analysis.plan.nodes[obligation.node?].inputs.iter().map(|id| &analysis.plan[*id]);
    let holder = operands.into_iter().find(|step| {
        let is_target = matches!(step.definition, Definition::Constant(_)) || step.tensor.rank() == 1;
        is_target && step.contents.as_ref().is_some_and(|contents| contents.contains(&value.into()))
    })?;
    let name = analysis.name_of(holder.tensor.id);
    Some((holder.node, format!("{dim} is declared dynamic, but the constant `{name}` holds {value}")))
}

/// The If whose choice of branch this case of the contract stands for.
fn chosen_branch(analysis: &Analysis, upstream: &[&Step]) -> Option<Cause> {
    let cond = analysis.case.last()?;
    let holder = upstream.iter().rev().find_map(|step| analysis.plan.nodes[step.node?].holder);
    Some((holder, format!("the rank is decided by a branch, and this is the one for {cond}")))
}
