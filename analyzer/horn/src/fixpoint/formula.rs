//! Writes an abstract state as a formula. A Boolean is a dimension that holds 0 or 1.

use tensorproof_domains::octagon::Terms;
use tensorproof_domains::{Interval, Lattice, Product};
use tensorproof_horn_ir::{Sort, Term};

use crate::polynomial::Polynomial;

/// It has one variable for each dimension, and leaves out the bounds that the rest imply.
pub(super) fn formula(state: &Product, variables: &[Term]) -> Term {
    if state.is_bottom() {
        return Term::bool(false);
    }
    let number = |variable: &Term| match variable.sort() {
        Sort::Bool => variable.ite(&Term::int(1), &Term::int(0)),
        _ => variable.clone(),
    };
    let relate = |terms: &Terms, constant: i128, relation: fn(&Term, &Term) -> Term| {
        let sum =
            terms.iter().fold(Term::int(constant), |sum, &(d, factor)| sum + Term::int(factor) * number(&variables[d]));
        let (left, right) = Polynomial::of(&sum).sides();
        relation(&left, &right)
    };
    let mut by_sorts = Product::top(variables.len());
    for dimension in (0..variables.len()).filter(|&dimension| *variables[dimension].sort() == Sort::Bool) {
        by_sorts.assume_range(&[(dimension, 1)], 0, Interval::new(0, 1));
    }
    let mut parts = Vec::from_iter(state.equations().map(|(terms, constant)| relate(&terms, constant, Term::equals)));
    for constraint in state.constraints_beyond(by_sorts) {
        parts.push(relate(&constraint.terms(), -constraint.bound, Term::at_most));
    }
    for (variable, class) in variables.iter().zip(state.congruences()) {
        if let Some((modulus @ 2.., residue)) = class.parts() {
            parts.push(number(variable).rem_euclid(&Term::int(modulus)).equals(&Term::int(residue)));
        }
    }
    Term::and(parts)
}
