//! What a set of states has in common: equations, congruences, bounds and the truth of atoms.

use tensorproof_horn_ir::Term;

use super::grid::{Grid, Row};
use crate::polynomial::Polynomial;
use crate::sample::State;

/// Until a region has had this many states, its bounds move no further than they must.
const EXACT_STATES: usize = 3;
/// Larger or longer congruences are taken for accidents.
const MAX_MODULUS: i128 = 16;
const MAX_CONGRUENCE_TERMS: usize = 3;

/// What is observed of a predicate's states.
#[derive(Default)]
pub(super) struct Observables {
    /// The integers among which equations and congruences are sought.
    pub coordinates: Vec<Term>,
    /// The integers that are bounded, each with the values at which a moving bound may stop.
    pub directions: Vec<(Term, Vec<i128>)>,
    /// The program's own. Each is a likely modulus, and any bound that moves toward zero may stop at it.
    pub constants: Vec<i128>,
    pub atoms: Vec<Term>,
    pub states_congruences: bool,
}

pub(super) struct Observation {
    coordinates: Vec<Option<i128>>,
    directions: Vec<Option<i128>>,
    atoms: Vec<Option<bool>>,
}

pub(super) struct Region {
    grid: Grid,
    /// The least and the greatest value of each direction.
    bounds: Vec<[Option<i128>; 2]>,
    atoms: Vec<Option<bool>>,
    states: usize,
}

impl Observables {
    pub fn observe(&self, state: &State) -> Observation {
        let number = |term: &Term| term.evaluate(state)?.as_int();
        Observation {
            coordinates: self.coordinates.iter().map(number).collect(),
            directions: self.directions.iter().map(|(term, _)| number(term)).collect(),
            atoms: self.atoms.iter().map(|atom| atom.holds(state)).collect(),
        }
    }

    fn relation(&self, row: &Row) -> Option<Term> {
        let (constant, factors) = row.entries.split_last()?;
        let sum = Polynomial::from_monomials(
            self.coordinates.iter().zip(factors).map(|(term, factor)| (vec![term.clone()], *factor)),
        )?;
        if row.modulus == 0 {
            let (left, right) = sum.with_constant(*constant).sides();
            return Some(left.equals(&right));
        }
        let is_likely = self.constants.contains(&row.modulus) || row.modulus <= MAX_MODULUS;
        let residue = Term::int((-constant).rem_euclid(row.modulus));
        (self.states_congruences && is_likely && row.terms() <= MAX_CONGRUENCE_TERMS)
            .then(|| sum.to_term().rem_euclid(&Term::int(row.modulus)).equals(&residue))
    }
}

impl Region {
    pub fn at(first: &Observation) -> Self {
        let bounds = first.directions.iter().map(|value| [*value; 2]).collect();
        Self { grid: Grid::at(&first.coordinates), bounds, atoms: first.atoms.clone(), states: 1 }
    }

    /// With `widens`, a bound that must move goes on to the next threshold, or is given up.
    pub fn include(&mut self, seen: &Observation, observables: &Observables, widens: bool) {
        let widens = widens && self.states >= EXACT_STATES;
        self.states += 1;
        self.grid.include(&seen.coordinates);
        self.atoms.iter_mut().zip(&seen.atoms).for_each(|(truth, new)| *truth = truth.filter(|_| truth == new));
        for (([low, high], value), (_, thresholds)) in
            self.bounds.iter_mut().zip(&seen.directions).zip(&observables.directions)
        {
            let shared = || observables.constants.iter().map(|constant| constant.saturating_abs());
            let below = |new: i128| thresholds.iter().copied().chain(shared()).filter(|&at| at <= new).max();
            let above =
                |new: i128| thresholds.iter().copied().chain(shared().map(|at| -at)).filter(|&at| new <= at).min();
            *low = low.zip(*value).and_then(
                |(old, new)| {
                    if old <= new || !widens { Some(old.min(new)) } else { below(new) }
                },
            );
            *high = high.zip(*value).and_then(
                |(old, new)| {
                    if new <= old || !widens { Some(old.max(new)) } else { above(new) }
                },
            );
        }
    }

    /// What holds here, without what plainly holds in a `wider` region too.
    pub fn facts(&self, observables: &Observables, wider: Option<&Self>) -> Vec<Term> {
        let rows = self.grid.rows().iter().filter(|row| wider.is_none_or(|wider| !wider.grid.rows().contains(row)));
        let mut facts: Vec<_> = rows.filter_map(|row| observables.relation(row)).collect();
        for (number, ([low, high], (direction, _))) in self.bounds.iter().zip(&observables.directions).enumerate() {
            let outer = wider.map_or([None; 2], |wider| wider.bounds[number]);
            // The equations already say so where a direction has one value.
            let is_new = |side: &Option<i128>, outer: Option<i128>| {
                side.filter(|_| low != high && *side != outer).map(Term::int)
            };
            facts.extend(is_new(low, outer[0]).map(|low| low.at_most(direction)));
            facts.extend(is_new(high, outer[1]).map(|high| direction.at_most(&high)));
        }
        for (number, (truth, atom)) in self.atoms.iter().zip(&observables.atoms).enumerate() {
            let truth = truth.filter(|_| wider.is_none_or(|wider| wider.atoms[number].is_none()));
            facts.extend(truth.map(|truth| atom.equals(&Term::bool(truth))));
        }
        facts
    }
}
