//! Proves that a polynomial is not negative, without splitting into cases.
//!
//! Linear reasoning cannot bound `h * W + w` by `H * W`. So from the innermost variable out, this
//! subtracts a fact times a multiplier that is not negative, which substitutes the variable's worst
//! end, until what is left passes the sign test or is linear. Samples prune the wrong choices.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::linear;
use super::meter::Meter;
use super::resolve::Oracle;
use super::sample::Sample;
use super::store::{Store, each_symbol, without_floor};
use crate::size::{Atom, Cond, Size, Symbol};
use crate::{Interval, Lattice};

const MOST_DEPTH: usize = 24;

pub(super) struct Signs<'a> {
    store: &'a Store,
    samples: &'a [Sample],
    /// The relations and the definitions of the atoms, each at least zero.
    facts: Vec<Size>,
    /// The facts already subtracted on the way to the present goal.
    used: Vec<Size>,
    failed: FxHashSet<Size>,
    budget: &'a mut Meter,
}

impl<'a> Signs<'a> {
    pub fn new(store: &'a Store, samples: &'a [Sample], goal: &[&Size], budget: &'a mut Meter) -> Self {
        let facts = facts_with_definitions(store, goal, budget);
        Self { store, samples, facts, used: Vec::new(), failed: FxHashSet::default(), budget }
    }

    pub fn is_infeasible(&mut self) -> bool {
        linear::refutes(self.store, &self.facts, &Size::ZERO, self.budget)
    }

    pub fn non_negative(&mut self, size: &Size) -> bool {
        if size.is_lost() || self.samples.iter().any(|sample| sample.value(size).is_some_and(|value| value < 0)) {
            return false;
        }
        let size = match size.at_least(0) {
            Cond::NonNegative(size) => size,
            constant => return constant == Cond::TRUE,
        };
        let range = self.store.periodic_range(&size).unwrap_or_else(|| self.store.enclose(&size));
        if range.leq(&Interval::at_least(0)) || self.facts.contains(&size) {
            return true;
        }
        if self.used.len() > MOST_DEPTH || !self.budget.spend_on(&size) || !self.failed.insert(size.clone()) {
            return false;
        }
        let proved = self.passes_sign_test(&size) || self.follows_linearly(&size) || self.follows_by_products(&size);
        if proved {
            self.failed.remove(&size);
        }
        proved
    }

    /// Writes each atom as its lower bound plus something that is not negative, and looks at the coefficients.
    fn passes_sign_test(&mut self, size: &Size) -> bool {
        let range_of = |symbol: &_| self.store.range_of(symbol);
        let low = |atom: &Atom| atom.enclose(&range_of).low();
        let atoms = || size.terms().iter().flat_map(|term| &term.factors);
        if size.is_linear() || atoms().any(|atom| low(atom).is_none()) {
            return false;
        }
        let shifted =
            size.with_factors(&mut |atom| Some(Size::from(atom.clone()) + low(atom).filter(|&low| low != 0)?));
        let shifted = shifted.as_ref().unwrap_or(size);
        self.budget.spend_on(shifted);
        !shifted.is_lost() && shifted.constant_term() >= 0 && shifted.terms().iter().all(|term| term.coefficient > 0)
    }

    fn follows_linearly(&mut self, size: &Size) -> bool {
        let known = |factors: &[Atom]| self.facts.iter().flat_map(Size::terms).any(|term| term.factors == factors);
        let worthwhile = size.terms().iter().all(|term| term.factors.len() == 1 || known(&term.factors));
        worthwhile && linear::refutes(self.store, &self.facts, &(-size - 1), self.budget)
    }

    fn follows_by_products(&mut self, size: &Size) -> bool {
        if size.is_linear() && self.facts.iter().all(Size::is_linear) {
            return false;
        }
        for term in size.terms() {
            if let [Atom::Floor(_, divisor)] = &term.factors[..]
                && divisor.as_constant().is_none()
                && let Some(unwrapped) = without_floor(size, term)
                && self.using(size, |signs| signs.non_negative(&(divisor - 1)) && signs.non_negative(&unwrapped))
            {
                return true;
            }
        }
        // A bound on a larger product, such as that a whole tensor fits, bounds its partial products.
        let products: Vec<_> =
            self.facts.iter().filter(|fact| !fact.is_linear() && fact.terms().len() == 1).cloned().collect();
        if products.iter().any(|fact| fact.terms()[0].coefficient < 0 && self.passes_sign_test(&(size - fact))) {
            return true;
        }
        self.steps(size).into_iter().any(|(fact, position)| {
            let term = &fact.terms()[position];
            let multiplier = size.cofactor(&term.factors) * term.coefficient.signum();
            // Over the integers, size >= 0 follows from n * (size + 1) >= 1.
            let rest = (size + 1) * term.coefficient.abs() - 1 - &multiplier * &fact;
            let plausible = |size: &Size| self.samples.iter().all(|sample| sample.value(size).is_none_or(|v| v >= 0));
            self.budget.spend_on(&rest)
                && plausible(&rest)
                && self.using(&fact, |signs| signs.non_negative(&multiplier) && signs.non_negative(&rest))
        })
    }

    fn using(&mut self, fact: &Size, attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        self.used.push(fact.clone());
        let proved = attempt(self);
        self.used.pop();
        proved
    }

    /// Facts, each with a term by which it can cancel terms of the size, the most promising first.
    fn steps(&self, size: &Size) -> Vec<(Size, usize)> {
        let mut ends = Vec::new();
        for atom in size.terms().iter().filter(|term| term.factors.len() > 1).flat_map(|term| &term.factors) {
            let (value, range) = (Size::from(atom.clone()), atom.enclose(&|symbol| self.store.range_of(symbol)));
            for end in range.low().map(|low| &value - low).into_iter().chain(range.high().map(|high| -&value + high)) {
                if !ends.contains(&end) {
                    ends.push(end);
                }
            }
        }
        let mut steps = Vec::new();
        for fact in self.facts.iter().rev().chain(&ends).filter(|fact| !self.used.contains(fact)) {
            let ranks: Vec<_> = fact.terms().iter().map(|term| self.rank(&term.factors)).collect();
            for (position, term) in fact.terms().iter().enumerate() {
                let cancels = size.terms().iter().any(|other| {
                    (other.coefficient > 0) == (term.coefficient > 0)
                        && term.factors.iter().all(|a| other.factors.contains(a))
                });
                if cancels {
                    let leads = ranks.iter().all(|rank| *rank <= ranks[position]);
                    steps.push((Reverse((leads, ranks[position])), fact, position));
                }
            }
        }
        steps.sort_by_key(|step| step.0);
        steps.into_iter().map(|(_, fact, position)| (fact.clone(), position)).collect()
    }

    /// That of the last symbol. An atom comes just after the symbols in it.
    fn rank(&self, factors: &[Atom]) -> Option<((bool, usize), u32)> {
        let of_atom = |atom: &Atom| match (atom, atom.operands()) {
            (Atom::Symbol(symbol), _) => Some((self.store.rank(symbol), 0)),
            (_, operands) => {
                let (a, b) = operands?;
                let mut last = None;
                [a, b].iter().for_each(|size| each_symbol(size, &mut |s| last = last.max(Some(self.store.rank(s)))));
                Some((last?, a.parts() + b.parts()))
            }
        };
        factors.iter().filter_map(of_atom).max()
    }
}

impl Oracle for Signs<'_> {
    fn holds(&mut self, cond: &Cond) -> bool {
        match cond {
            Cond::Constant(value) => *value,
            Cond::NonNegative(size) => self.non_negative(size),
            Cond::Zero(size) => self.non_negative(size) && self.non_negative(&-size),
            Cond::NonZero(size) => self.non_negative(&(size - 1)) || self.non_negative(&(-size - 1)),
            Cond::All(parts) => parts.iter().all(|part| self.holds(part)),
            Cond::Any(parts) => parts.iter().any(|part| self.holds(part)),
        }
    }

    fn range(&mut self, size: &Size) -> Interval {
        self.store.enclose(size)
    }

    fn value(&mut self, _: &Symbol) -> Option<i128> {
        None
    }
}

/// The store's relations, and inequalities that tie each atom in them, or in the sizes, to its operands.
pub(super) fn facts_with_definitions(store: &Store, sizes: &[&Size], budget: &mut Meter) -> Vec<Size> {
    let mut atoms: Vec<&Atom> = Vec::new();
    for size in store.relations.iter().chain(sizes.iter().copied()) {
        size.visit(&mut |atom| {
            if atom.operands().is_some() && !atoms.contains(&atom) {
                atoms.push(atom);
            }
        });
    }
    let mut facts = store.relations.clone();
    for atom in atoms {
        let value = Size::from(atom.clone());
        if !budget.spend_on(&value) {
            break;
        }
        let mut non_negative = |size: &Size| {
            store.enclose(size).leq(&Interval::at_least(0)) || linear::refutes(store, &facts, &(-size - 1), budget)
        };
        let definition = match atom {
            Atom::Min(a, b) => vec![a - &value, b - &value],
            Atom::Max(a, b) => vec![&value - a, &value - b],
            Atom::Floor(a, b) if non_negative(&(b - 1)) => {
                let remainder = a - b * &value;
                let signs = (b.as_constant().is_none() && non_negative(a)).then(|| [value.clone(), a - &value]);
                [b - 1 - &remainder, remainder].into_iter().chain(signs.into_iter().flatten()).collect()
            }
            Atom::Floor(a, b) if non_negative(&(-b - 1)) => vec![b * &value - a, a - b * &value - b - 1],
            _ => Vec::new(),
        };
        facts.extend(definition.into_iter().filter(|fact| !fact.is_lost()));
    }
    facts
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::size::tests::random::{any_facts, any_size, at};

    /// Samples end most searches for a false claim before they start, which would hide an unsound step.
    #[test]
    fn nothing_false_is_proved_without_samples() {
        let rng = &mut Rng::with_seed(5);
        for _ in 0..300 {
            let ((facts, inside), size) = (any_facts(rng), any_size(rng, 3, [0; 3]).0);
            let Some(least) = inside.iter().filter_map(|&point| size.evaluate(&at(point))).min() else { continue };
            let (claim, budget) = (facts.store().normal(&(&size - least - 1)), &mut Meter::small());
            assert!(!Signs::new(facts.store(), &[], &[&claim], budget).non_negative(&claim), "{size} under {facts:?}");
        }
    }
}
