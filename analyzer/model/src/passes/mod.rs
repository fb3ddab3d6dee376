//! The passes that judge what the walk over the graph left open, and the order in which they run.

mod harmless;
mod norms;
mod ranges;

use tensorproof_ir::InputError;
use tensorproof_ir::contract::Contract;
use tensorproof_ir::graph::Model;

use crate::graph::{self, Analysis, Purpose};
use crate::pass::Pass;
use crate::{Options, invariants, layers, memory, promises, relational, relaxed, rounding};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Only the cheap passes, for a search that analyses many contracts.
    Quick,
    /// Every pass, for a candidate of a search.
    Full,
    /// Every pass, for the analysis that is reported.
    Final,
}

/// Each pass with the least effort that includes it, the cheapest first.
const PASSES: &[(Effort, Pass)] = &[
    (Effort::Quick, harmless::PASS),
    (Effort::Quick, promises::PASS),
    (Effort::Full, norms::BALLS),
    (Effort::Full, norms::ELLIPSOIDS),
    (Effort::Full, relaxed::PASS),
    (Effort::Quick, relational::PASS),
    (Effort::Quick, rounding::PASS),
    (Effort::Full, rounding::RELAXED_PASS),
    (Effort::Quick, layers::PASS),
];

/// The passes that run again whenever another has tightened ranges.
const AFTER_TIGHTENING: &[Pass] = &[ranges::PASS, harmless::PASS, promises::PASS];

/// One analysis for each case of the contract, whose open obligations no pass could prove.
pub fn analyse<'a>(
    model: &'a Model,
    contract: &'a Contract,
    options: &'a Options,
    effort: Effort,
) -> Result<Vec<Analysis<'a>>, InputError> {
    let purpose = if effort == Effort::Final { Purpose::Report } else { Purpose::Search };
    let mut cases = graph::analyse(model, contract, options, purpose)?;
    if effort >= Effort::Full {
        cases = invariants::strengthen(cases)?;
    }
    for analysis in cases.iter_mut().filter(|analysis| !analysis.timed_out) {
        for (_, pass) in PASSES.iter().filter(|(least, _)| *least <= effort) {
            if analysis.run(pass) {
                AFTER_TIGHTENING.iter().for_each(|judge| _ = analysis.run(judge));
            }
        }
    }
    memory::judge(&mut cases);
    Ok(cases)
}
