//! What runs silently, but is surely unmeant.

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::report::{Note, Site};
use tensorproof_ir::stage::LookupMode;
use tensorproof_operators::Remark;

use crate::graph::Analysis;
use crate::restrictions::{input_lookups, plain_text};

/// The most notes of one kind.
const MOST_NOTES: usize = 4;

pub fn list(analysis: &Analysis) -> Vec<Note> {
    let of_model = analysis.model.notes.iter().map(|message| Note { site: Site::default(), message: message.clone() });
    let of_operators = analysis.log.remarks.iter().filter_map(|(node, remark, _)| match remark {
        Remark::Note(message) => Some(Note { site: analysis.site(Some(*node)), message: message.clone() }),
        _ => None,
    });
    of_model
        .chain(of_operators)
        .chain(wrapping_ids(analysis))
        .chain(fixed_dims(analysis))
        .chain(stretches(analysis))
        .chain(analysis.loops.advice())
        .collect()
}

/// Only where the contract itself allows the negative values; an input without a range gets a finding.
fn wrapping_ids(analysis: &Analysis) -> Vec<Note> {
    let (mut notes, mut noted) = (Vec::new(), Vec::new());
    for step in &analysis.plan.steps {
        for (lookup, input) in
            input_lookups(analysis, step).into_iter().filter(|(lookup, _)| lookup.mode == LookupMode::FromEnd)
        {
            let low =
                analysis.contract.inputs.get(input).and_then(|entry| entry.value.range).map(|(low, _)| low.to_i128());
            if low.is_none_or(|low| low < 0) && notes.len() < MOST_NOTES && !noted.contains(&input) {
                noted.push(input);
                let last = &lookup.extent - 1;
                let message =
                    format!("negative values of `{input}` do not fail but count from the end: -1 reads row {last}");
                notes.push(Note { site: analysis.site(step.node), message });
            }
        }
    }
    notes
}

/// Dims that the contract leaves free, but that have one value in every run that passes.
fn fixed_dims(analysis: &Analysis) -> Vec<Note> {
    let fixed = analysis.dims.iter().filter(|_| analysis.case.is_empty()).filter_map(|dim| {
        let size = Size::from(dim.clone());
        let value =
            analysis.facts.bounds(&size).as_point().filter(|_| analysis.entry.bounds(&size).as_point().is_none())?;
        Some(Note {
            site: Site::default(),
            message: format!("{dim} is declared dynamic, but the model runs only when it is {value}"),
        })
    });
    fixed.collect()
}

/// Sizes that differ, and pass only because one of them is 1.
fn stretches(analysis: &Analysis) -> Vec<Note> {
    let (mut notes, mut seen) = (Vec::new(), Vec::new());
    for (node, remark, facts) in &analysis.log.remarks {
        let Remark::Broadcast(a, b) = remark else { continue };
        for (one, other) in [(a, b), (b, a)] {
            let stretched = one.equals(1) & other.differs(1);
            let over_dims = stretched.symbols().iter().all(|symbol| analysis.dims.contains(symbol));
            if stretched == Cond::FALSE || !over_dims || seen.contains(&stretched) || seen.len() == 4 * MOST_NOTES {
                continue;
            }
            seen.push(stretched.clone());
            if notes.len() < MOST_NOTES && analysis.facts.smallest_model(&stretched, &analysis.dims).is_some() {
                let when = plain_text(&one.equals(1), facts);
                let message = format!(
                    "with {when}, a size of 1 is silently broadcast to {other}: it runs, but is unlikely to be meant"
                );
                notes.push(Note { site: analysis.site(Some(*node)), message });
            }
        }
    }
    notes
}
