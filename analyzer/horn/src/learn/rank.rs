//! Which atoms to try first: a logistic model of whether an atom ends up in a proof.
//!
//! It sees where the atom came from, its form, and the place of its variables in the program's data flow.

use tensorproof_horn_ir::{Op, Term};

use super::{Atom, Candidate, Origin, cell};
use crate::rules::Parameter;

/// A name and a weight on each line, as `train` prints them.
const WEIGHTS: &str = include_str!("weights.txt");

/// What any atom costs, so that shorter lemmas win, and what each unit of surprise adds.
const BASE_COST: f64 = 4.0;
const COST_OF_SURPRISE: f64 = 4.0;
/// What an atom costs without a model, beside its size.
const UNRANKED_COST: u32 = 12;

pub(crate) enum Ranking {
    ByLength,
    /// A weight for each feature.
    Model(Vec<f64>),
}

/// An atom with one truth value, in its predicate.
pub(crate) struct Literal<'a> {
    candidate: &'a Candidate,
    term: &'a Term,
    /// The value that a lemma would forbid.
    truth: bool,
    /// Those of the predicate's parameters that the atom mentions.
    parameters: &'a [Parameter],
    reads_at_counter: bool,
    among_arrays: bool,
}

type Feature = (&'static str, fn(&Literal) -> bool);

pub(crate) const FEATURES: [Feature; 37] = [
    ("bias", |_| true),
    ("from-query", |l| l.candidate.comes_from(Origin::Query)),
    ("from-guard", |l| l.candidate.comes_from(Origin::Guard)),
    ("from-start", |l| l.candidate.comes_from(Origin::Start)),
    ("from-assignment", |l| l.candidate.comes_from(Origin::Assignment)),
    ("from-index", |l| l.candidate.comes_from(Origin::Index)),
    ("from-equation", |l| l.candidate.comes_from(Origin::Equation)),
    ("from-extreme", |l| l.candidate.comes_from(Origin::Extreme)),
    ("from-sign", |l| l.candidate.comes_from(Origin::Sign)),
    ("from-order", |l| l.candidate.comes_from(Origin::Order)),
    ("from-residue", |l| l.candidate.comes_from(Origin::Residue)),
    ("from-remote", |l| l.candidate.comes_from(Origin::Remote)),
    ("rewritten", |l| l.candidate.steps > 0),
    ("rewritten-twice", |l| l.candidate.steps > 1),
    ("rewritten-often", |l| l.candidate.steps > 3),
    ("concludes-equation", |l| l.is_equation() && !l.truth),
    ("assumes-equation", |l| l.is_equation() && l.truth),
    ("half-of-equation", |l| l.candidate.is_half && !l.places_cell()),
    ("equates-cell", |l| l.is_equation() && l.places_cell()),
    ("places-cell", |l| l.places_cell()),
    ("reads-cell", |l| cell::reads_cell(l.term)),
    ("reads-at-counter", |l| l.reads_at_counter),
    ("reads-two-places", |l| cell::indices(l.term).len() > 1),
    ("scalar-among-arrays", |l| l.among_arrays && cell::indices(l.term).is_empty()),
    ("two-parameters", |l| l.parameters.len() > 1),
    ("three-parameters", |l| l.parameters.len() > 2),
    ("long", |l| l.term.size() > 9),
    ("nonlinear", |l| l.candidate.atom.parts().is_some_and(|(sum, _)| sum.monomials().any(|m| m.0.len() > 1))),
    ("divides", |l| l.term.any(|part| part.operands_of(&Op::Div).is_some())),
    ("offset", |l| l.candidate.atom.parts().is_some_and(|(_, bound)| !(-1..=0).contains(&bound))),
    ("flag", |l| l.term.as_variable().is_some()),
    ("equates-arrays", |l| l.term.operands_of(&Op::Eq).is_some_and(|sides| sides[0].sort().is_array())),
    ("scaled", |l| l.candidate.atom.parts().is_some_and(|(sum, _)| sum.monomials().any(|m| m.1.abs() > 1))),
    ("nothing-moves", |l| l.parameters.iter().all(|parameter| !parameter.moves)),
    ("all-in-query", |l| l.parameters.iter().all(|parameter| parameter.distance == Some(0))),
    ("far-from-query", |l| l.parameters.iter().any(|parameter| parameter.distance.is_none_or(|steps| steps > 1))),
    ("cut-off-from-query", |l| l.parameters.iter().any(|parameter| parameter.distance.is_none())),
];

impl Ranking {
    pub fn trained() -> Self {
        let weight =
            |name: &str| WEIGHTS.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        Self::Model(FEATURES.iter().map(|(name, _)| weight(name).unwrap_or(0.0)).collect())
    }

    /// The cost of forbidding the atom to be false, and to be true.
    pub fn costs(&self, candidate: &Candidate, parameters: &[Parameter], among_arrays: bool) -> [u32; 2] {
        let size = u32::try_from(candidate.atom.term().size()).unwrap_or(0);
        let Self::Model(weights) = self else { return [UNRANKED_COST + size; 2] };
        let surprise = |present: u64| -probability(weights, present).max(1e-9).ln();
        // The size breaks ties between atoms that the features cannot tell apart.
        features(candidate, parameters, among_arrays)
            .map(|present| (BASE_COST + COST_OF_SURPRISE * surprise(present)).round() as u32 + size / 10)
    }
}

impl Literal<'_> {
    fn is_equation(&self) -> bool {
        matches!(self.candidate.atom, Atom::Equal(..))
    }

    fn places_cell(&self) -> bool {
        !cell::reads_array(self.term) && self.term.any(cell::is_cell)
    }
}

/// A bit for each feature, of the atom when false and when true.
pub(crate) fn features(candidate: &Candidate, parameters: &[Parameter], among_arrays: bool) -> [u64; 2] {
    let mentioned = |term: &Term| {
        term.free_variables().iter().filter_map(|v| parameters.get(v.as_variable()?).copied()).collect::<Vec<_>>()
    };
    let term = &candidate.atom.term();
    let reads_at_counter = cell::indices(term).iter().flat_map(mentioned).any(|parameter| parameter.moves);
    let parameters = &mentioned(term);
    [false, true].map(|truth| {
        let literal = Literal { candidate, term, truth, parameters, reads_at_counter, among_arrays };
        FEATURES.iter().enumerate().map(|(bit, (_, test))| u64::from(test(&literal)) << bit).sum()
    })
}

pub(crate) fn probability(weights: &[f64], features: u64) -> f64 {
    let score: f64 =
        weights.iter().enumerate().filter(|(bit, _)| features >> bit & 1 == 1).map(|(_, weight)| weight).sum();
    1.0 / (1.0 + (-score).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_model_has_a_weight_for_each_feature() {
        let names: Vec<_> = WEIGHTS.lines().filter_map(|line| line.split_once(' ')).map(|(name, _)| name).collect();
        assert_eq!(names, FEATURES.map(|feature| feature.0));
    }
}
