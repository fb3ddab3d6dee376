//! The product of octagons, linear equalities and congruences. Intervals are the octagon's single bounds.

use tensorproof_domains::octagon::{Octagon, Terms};
use tensorproof_domains::{Congruence, Equalities, Interval, Lattice};
use tensorproof_horn_ir::{Sort, Term};

use crate::polynomial::Polynomial;

/// A Boolean is a dimension that holds 0 or 1.
#[derive(Clone, Debug)]
pub(super) struct State {
    octagon: Octagon,
    equalities: Equalities,
    congruences: Vec<Congruence>,
}

impl State {
    pub fn top(dimensions: usize) -> Self {
        Self {
            octagon: Octagon::top(dimensions),
            equalities: Equalities::top(dimensions),
            congruences: vec![Congruence::ALL; dimensions],
        }
    }

    pub fn bottom(dimensions: usize) -> Self {
        Self { octagon: Octagon::bottom(dimensions), ..Self::top(dimensions) }
    }

    pub fn truncate(&self, count: usize) -> Self {
        let octagon = self.octagon.select(&(0..count).map(Some).collect::<Vec<_>>());
        Self { octagon, equalities: self.equalities.truncate(count), congruences: self.congruences[..count].to_vec() }
    }

    pub fn range(&self, terms: &Terms, constant: i128) -> Interval {
        self.octagon.range(terms) + Interval::point(constant)
    }

    fn congruence(&self, terms: &Terms, constant: i128) -> Congruence {
        let scaled = terms.iter().map(|&(dimension, factor)| self.congruences[dimension] * Congruence::point(factor));
        scaled.fold(Congruence::point(constant), |sum, term| sum + term)
    }

    /// `terms + constant` lies in the range.
    pub fn assume_range(&mut self, terms: &Terms, constant: i128, range: Interval) {
        self.octagon.assume(terms, range - Interval::point(constant));
    }

    /// `terms + constant <= 0`.
    pub fn assume_at_most_zero(&mut self, terms: &Terms, constant: i128) {
        self.assume_range(terms, constant, Interval::at_most(0));
        if let Some((terms, constant)) = self.equalities.reduce(terms, constant) {
            self.assume_range(&terms, constant, Interval::at_most(0));
        }
        if self.range(terms, constant).as_point() == Some(0) {
            self.equalities.assume(terms, constant);
        }
    }

    /// `terms + constant = 0`.
    pub fn assume_zero(&mut self, terms: &Terms, constant: i128) {
        self.equalities.assume(terms, constant);
        self.assume_range(terms, constant, Interval::point(0));
        self.assume_congruence(terms, constant, Congruence::point(0));
    }

    /// `terms + constant` lies in the class.
    pub fn assume_congruence(&mut self, terms: &Terms, constant: i128, class: Congruence) {
        if self.congruence(terms, constant).meet(&class).is_bottom() {
            *self = Self::bottom(self.congruences.len());
        }
        for (position, &(dimension, factor)) in terms.iter().enumerate().filter(|(_, term)| term.1.abs() == 1) {
            let rest = self.congruence(&[&terms[..position], &terms[position + 1..]].concat(), constant);
            let implied = (class + rest * Congruence::point(-1)) * Congruence::point(factor);
            self.congruences[dimension] = self.congruences[dimension].meet(&implied);
        }
    }

    /// Lets each domain learn from the others.
    pub fn exchange(&mut self) {
        for dimension in 0..self.congruences.len() {
            let (range, single) = (self.octagon.interval(dimension), [(dimension, 1)]);
            if let Some((modulus @ 2.., residue)) = self.congruences[dimension].parts() {
                let above = |low: i128| low.checked_add(residue.checked_sub(low)?.rem_euclid(modulus));
                let below = |high: i128| high.checked_sub(high.checked_sub(residue)?.rem_euclid(modulus));
                self.octagon
                    .assume(&single, Interval::between(range.low().and_then(above), range.high().and_then(below)));
            }
            if let Some(value) = self.octagon.interval(dimension).as_point() {
                self.assume_zero(&single, -value);
            }
        }
        for (terms, constant) in self.equalities.equations().collect::<Vec<_>>() {
            self.assume_range(&terms, constant, Interval::point(0));
            self.assume_congruence(&terms, constant, Congruence::point(0));
        }
    }

    /// The state as a formula over one variable for each dimension, without the bounds that the rest imply.
    pub fn formula(&self, variables: &[Term]) -> Term {
        if self.is_bottom() {
            return Term::bool(false);
        }
        let number = |variable: &Term| match variable.sort() {
            Sort::Bool => variable.ite(&Term::int(1), &Term::int(0)),
            _ => variable.clone(),
        };
        let relate = |terms: &Terms, constant: i128, relation: fn(&Term, &Term) -> Term| {
            let sum = terms
                .iter()
                .fold(Term::int(constant), |sum, &(d, factor)| sum + Term::int(factor) * number(&variables[d]));
            let (left, right) = Polynomial::of(&sum).sides();
            relation(&left, &right)
        };
        let (mut said, mut parts) = (Self::top(variables.len()), Vec::new());
        for dimension in (0..variables.len()).filter(|&dimension| *variables[dimension].sort() == Sort::Bool) {
            said.assume_range(&[(dimension, 1)], 0, Interval::new(0, 1));
        }
        for (terms, constant) in self.equalities.equations() {
            said.assume_zero(&terms, constant);
            parts.push(relate(&terms, constant, Term::equals));
        }
        for constraint in self.octagon.constraints() {
            if !said.range(&constraint.terms(), 0).leq(&Interval::at_most(constraint.bound)) {
                said.octagon.constrain(constraint);
                parts.push(relate(&constraint.terms(), -constraint.bound, Term::at_most));
            }
        }
        for (variable, class) in variables.iter().zip(&self.congruences) {
            if let Some((modulus @ 2.., residue)) = class.parts() {
                parts.push(number(variable).rem_euclid(&Term::int(modulus)).equals(&Term::int(residue)));
            }
        }
        Term::and(parts)
    }

    fn pairwise(
        &self,
        other: &Self,
        octagon: fn(&Octagon, &Octagon) -> Octagon,
        equalities: fn(&Equalities, &Equalities) -> Equalities,
        congruence: fn(&Congruence, &Congruence) -> Congruence,
    ) -> Self {
        Self {
            octagon: octagon(&self.octagon, &other.octagon),
            equalities: equalities(&self.equalities, &other.equalities),
            congruences: self.congruences.iter().zip(&other.congruences).map(|(a, b)| congruence(a, b)).collect(),
        }
    }
}

impl Lattice for State {
    fn is_bottom(&self) -> bool {
        self.octagon.is_bottom() || self.equalities.is_bottom() || self.congruences.iter().any(Lattice::is_bottom)
    }

    fn leq(&self, other: &Self) -> bool {
        let classes = || self.congruences.iter().zip(&other.congruences).all(|(a, b)| a.leq(b));
        self.is_bottom() || self.octagon.leq(&other.octagon) && self.equalities.leq(&other.equalities) && classes()
    }

    fn join(&self, other: &Self) -> Self {
        match (self.is_bottom(), other.is_bottom()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => self.pairwise(other, Lattice::join, Lattice::join, Lattice::join),
        }
    }

    fn meet(&self, other: &Self) -> Self {
        self.pairwise(other, Lattice::meet, Lattice::meet, Lattice::meet)
    }

    fn widen(&self, next: &Self) -> Self {
        if self.is_bottom() || next.is_bottom() {
            return self.join(next);
        }
        self.pairwise(next, Lattice::widen, Lattice::widen, Lattice::widen)
    }
}
