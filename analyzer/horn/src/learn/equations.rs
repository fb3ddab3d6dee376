//! Polynomial equations that all samples satisfy. They are guesses, found modulo a prime so that nothing overflows.

use tensorproof_domains::gcd;
use tensorproof_horn_ir::Term;

use crate::polynomial::Polynomial;
use crate::sample::State;

const PRIME: i128 = (1 << 61) - 1;
const MAX_MONOMIALS: usize = 60;
const MAX_SAMPLES: usize = 240;
/// An equation with larger numerators or denominators, or with more terms, is taken for an accident.
const MAX_COEFFICIENT: i128 = 1 << 21;
const MAX_TERMS: usize = 7;

/// Each monomial, lowest degree first, either is a combination of the earlier ones on the samples, which gives
/// an equation, or joins the basis. Multiples of a monomial that had an equation are skipped.
pub(super) fn fit(variables: &[Term], samples: &[State], degree: usize) -> Vec<Term> {
    let point = |state: &State| {
        variables.iter().map(|v| Some(v.evaluate(state)?.as_int()?.rem_euclid(PRIME))).collect::<Option<Vec<_>>>()
    };
    let mut points: Vec<_> = samples.iter().filter_map(point).collect();
    points.sort_unstable();
    points.dedup();
    let points: Vec<_> = points.iter().step_by(points.len().div_ceil(MAX_SAMPLES).max(1)).collect();
    let (mut equations, mut basis) = (Vec::new(), Vec::<Column>::new());
    let (mut monomials, mut determined) = (vec![Vec::<usize>::new()], Vec::<Vec<usize>>::new());
    for number in 0..MAX_MONOMIALS {
        let Some(monomial) = monomials.get(number).cloned().filter(|_| basis.len() + 2 < points.len()) else { break };
        let values =
            points.iter().map(|point| monomial.iter().fold(1, |product, &factor| product * point[factor] % PRIME));
        let mut column = Column { values: values.collect(), combination: vec![0; MAX_MONOMIALS] };
        column.combination[number] = 1;
        basis.iter().for_each(|earlier| column.eliminate(earlier));
        if let Some(pivot) = column.pivot() {
            column.scale(inverse(column.values[pivot]));
            basis.push(column);
        } else {
            let product = |monomial: &Vec<usize>| monomial.iter().map(|&factor| variables[factor].clone()).collect();
            equations.extend(equation(monomials.iter().map(product).zip(column.combination)));
            determined.push(monomial);
        }
        if number + 1 == monomials.len() && monomials[number].len() < degree {
            let longest = monomials.iter().filter(|monomial| monomial.len() == monomials[number].len());
            let extend = |shorter: &Vec<usize>| {
                (shorter.last().copied().unwrap_or(0)..variables.len())
                    .map(|next| [&shorter[..], &[next]].concat())
                    .collect::<Vec<_>>()
            };
            let is_new = |longer: &Vec<usize>| !determined.iter().any(|known| divides(known, longer));
            let longer: Vec<_> = longest.flat_map(extend).filter(is_new).collect();
            monomials.extend(longer);
        }
    }
    equations
}

/// A combination of monomials, and its value at each sample.
struct Column {
    values: Vec<i128>,
    combination: Vec<i128>,
}

impl Column {
    fn pivot(&self) -> Option<usize> {
        self.values.iter().position(|&value| value != 0)
    }

    fn scale(&mut self, factor: i128) {
        self.values.iter_mut().chain(&mut self.combination).for_each(|entry| *entry = *entry * factor % PRIME);
    }

    fn eliminate(&mut self, by: &Self) {
        let Some(factor) = by.pivot().map(|pivot| PRIME - self.values[pivot]) else { return };
        let entries = self.values.iter_mut().chain(&mut self.combination).zip(by.values.iter().chain(&by.combination));
        entries.for_each(|(entry, other)| *entry = (*entry + factor * other) % PRIME);
    }
}

fn divides(divisor: &[usize], monomial: &[usize]) -> bool {
    let count = |factors: &[usize], factor: usize| factors.iter().filter(|&&other| other == factor).count();
    divisor.iter().all(|&factor| count(divisor, factor) <= count(monomial, factor))
}

fn equation(combination: impl Iterator<Item = (Vec<Term>, i128)>) -> Option<Term> {
    let fractions =
        combination.filter(|term| term.1 != 0).map(|(product, residue)| Some((product, fraction(residue)?)));
    let fractions = fractions.collect::<Option<Vec<_>>>().filter(|terms| terms.len() <= MAX_TERMS)?;
    let lcm = |all: i128, &(_, (_, below)): &(_, (i128, i128))| {
        Some(all / gcd(all, below) * below).filter(|&lcm| lcm <= MAX_COEFFICIENT)
    };
    let common = fractions.iter().try_fold(1, lcm)?;
    let polynomial = Polynomial::from_monomials(
        fractions.into_iter().map(|(product, (above, below))| (product, above * (common / below))),
    )?;
    Some(polynomial.to_term().equals(&Term::int(0)))
}

/// Euclid's algorithm on the prime and `residue`, stopped at the first remainder within `limit`.
/// The remainder is the second result times `residue`.
fn euclid(residue: i128, limit: i128) -> (i128, i128) {
    let (mut previous, mut current) = ((PRIME, 0), (residue, 1));
    while current.0 > limit {
        let quotient = previous.0 / current.0;
        (previous, current) = (current, (previous.0 - quotient * current.0, previous.1 - quotient * current.1));
    }
    current
}

fn inverse(residue: i128) -> i128 {
    euclid(residue, 1).1.rem_euclid(PRIME)
}

/// The small fraction with this residue, over a positive denominator.
fn fraction(residue: i128) -> Option<(i128, i128)> {
    let (above, below) = euclid(residue, MAX_COEFFICIENT);
    (below.abs() <= MAX_COEFFICIENT).then(|| (above * below.signum(), below.abs()))
}

#[cfg(test)]
mod tests {
    use tensorproof_horn_ir::{Sort, Value};

    use super::*;
    use crate::learn::atom::Atom;

    #[test]
    fn finds_the_sum_of_the_first_integers_and_no_multiple_of_an_equation() {
        let variables = [0, 1, 2].map(|id| Term::variable(id, Sort::Int));
        let samples: Vec<_> =
            (0..40).map(|n| [n, n * (n + 1) / 2, 7 - n].map(|value| Some(Value::Int(value))).to_vec()).collect();
        let found: Vec<_> =
            fit(&variables, &samples, 2).iter().map(|term| Atom::of(term)[0].term().to_string()).collect();
        assert_eq!(found, ["(= (+ x0 x2) 7)", "(= (+ x0 (* x0 x0)) (* 2 x1))"]);
    }
}
