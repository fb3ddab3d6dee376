//! Products of integers. What [`resolution`] leaves undecided goes to the prover of flat indices that models use too.

use tensorproof_domains::size::{Cond, Facts, Size, Symbol};

use super::reasons::{Reason, Reasons};
use super::resolution::{self, Outcome};
use super::search::Search;
use super::simplex::Value;
use crate::logic::{Domain, Number, Op, Polynomial, Sort, Term, TermMap, TermSet};

const STEPS_FOR_A_QUESTION: usize = 300;

/// A polynomial that is not negative.
#[derive(Clone)]
struct Side {
    term: Term,
    atoms: Vec<Term>,
    reasons: Reasons,
}

impl Search<'_> {
    /// Gives products the values of their factors where it can. Gives whether there are such values.
    pub fn solve_products(&mut self) -> Result<bool, Reasons> {
        let integers: Vec<Term> = self.atoms.iter().copied().filter(|atom| atom.sort() == Sort::Int).collect();
        let (products, atoms): (Vec<Term>, Vec<Term>) = integers.iter().partition(|atom| atom.op().is_none());
        if products.iter().all(|product| self.true_value(*product) == self.simplex.value(*product)) {
            return Ok(true);
        }
        let side = |term: Term, reasons: &Reasons| resolution::Side {
            polynomial: term.polynomial().into(),
            reasons: reasons.clone(),
        };
        let mut sides = Vec::new();
        for atom in &atoms {
            for (is_upper, sign) in [(false, 1), (true, -1)] {
                let Some(bound) = self.simplex.bound(*atom, is_upper) else { continue };
                let parts = vec![(vec![*atom], sign.into()), (Vec::new(), &bound.value.0 * &(-sign).into())];
                sides.push(resolution::Side {
                    polynomial: Polynomial::new(parts).into(),
                    reasons: bound.reasons.clone(),
                });
            }
        }
        for (literal, reasons) in self.asserted.iter().filter(|(literal, _)| literal.op() == Some(Op::NonNegative)) {
            let term = literal.children()[0];
            sides.extend((term.sort() == Sort::Int && term.children().len() > 1).then(|| side(term, reasons)));
        }
        let values = atoms.iter().map(|atom| (*atom, self.simplex.value(*atom).0.floor())).collect();
        self.steps += sides.len() / 2;
        let (outcome, steps) = resolution::solve(sides, values);
        self.steps += steps;
        match outcome {
            Outcome::Contradiction(reasons) => Err(reasons),
            Outcome::Solution(mut values) => {
                for product in products {
                    let value = product.children().iter().fold(Number::ONE, |all, factor| &all * &values[factor]);
                    values.insert(product, value);
                }
                self.simplex.adopt(&values);
                Ok(true)
            }
            Outcome::Undecided => Ok(false),
        }
    }

    /// Tries each inequality that the solution satisfies only because it gives products the wrong values.
    pub fn refute_products(&mut self) -> Option<Reasons> {
        let is_product = |atom: &&Term| atom.op().is_none() && atom.sort() == Sort::Int;
        if self.atoms.iter().filter(is_product).all(|product| self.true_value(*product) == self.simplex.value(*product))
        {
            return None;
        }
        let side = |(literal, reasons): (&Term, &Reasons)| {
            let term = Some(literal.operands_of(Op::NonNegative)?[0]).filter(|term| term.sort() == Sort::Int)?;
            Some(Side { term, atoms: term.polynomial().atoms().collect(), reasons: reasons.clone() })
        };
        let sides: Vec<Side> = self.asserted.iter().filter_map(side).collect();
        let mut goals: Vec<&Side> = sides.iter().filter(|side| side.term.polynomial().degree() > 1).collect();
        if goals.iter().all(|goal| self.true_value(goal.term) >= Value::ZERO) {
            return None;
        }
        // The negated goal was asserted first, and the latest case last.
        let last = goals.len().saturating_sub(if self.progress.is_thorough { 5 } else { 2 });
        goals.drain(last.min(1)..last);
        goals.extend(sides.first().filter(|first| first.term.polynomial().degree() == 1));
        let mut used = goals.into_iter().find_map(|goal| {
            let group = self.group(goal, &sides);
            self.is_contradictory(&group).then_some(group)
        })?;
        // Each case that the contradiction does not need spares the search its alternative.
        let all = |group: &[Side]| group.iter().fold(Reasons::default(), |all, side| all.union(&side.reasons));
        for case in all(&used).all().iter().rev().filter(|reason| matches!(reason, Reason::Case(_))) {
            if !used[0].reasons.contains(*case) && used.iter().any(|side| side.reasons.contains(*case)) {
                let rest: Vec<Side> = used.iter().filter(|side| !side.reasons.contains(*case)).cloned().collect();
                let rest = self.group(&used[0], &rest);
                if self.is_contradictory(&rest) {
                    used = rest;
                }
            }
        }
        Some(all(&used))
    }

    /// The value with each product computed from its factors.
    fn true_value(&self, term: Term) -> Value {
        Value::exactly(term.polynomial().parts().iter().fold(Number::ZERO, |sum, (atoms, coefficient)| {
            &sum + &atoms.iter().fold(coefficient.clone(), |product, atom| &product * &self.simplex.value(*atom).0)
        }))
    }

    /// The goal, and then the inequalities that bear on it.
    fn group(&self, goal: &Side, sides: &[Side]) -> Vec<Side> {
        let mut others: Vec<&Side> = sides.iter().filter(|side| side.term != goal.term).collect();
        // An inequality that one of its atoms can satisfy alone, at no cost to the others, is of no use.
        let mut may_shrink = !self.progress.is_thorough;
        while may_shrink {
            let mut signs: TermMap<[bool; 2]> = TermMap::default();
            for side in others.iter().chain([&goal]) {
                for (atoms, coefficient) in side.term.polynomial().varying() {
                    for atom in atoms {
                        let of_atom = signs.entry(*atom).or_default();
                        of_atom[usize::from(coefficient.is_negative())] = true;
                        *of_atom = of_atom.map(|seen| seen || atoms.len() > 1);
                    }
                }
            }
            let count = others.len();
            others.retain(|side| side.atoms.iter().all(|atom| signs[atom] == [true; 2]));
            may_shrink = others.len() < count;
        }
        let (mut group, mut reached) = (vec![goal.clone()], TermSet::from_iter(goal.atoms.iter().copied()));
        while let Some(next) = others.iter().position(|side| side.atoms.iter().any(|atom| reached.contains(atom))) {
            reached.extend(&others[next].atoms);
            group.push(others.swap_remove(next).clone());
        }
        group[1..].sort_by_key(|side| (side.atoms.iter().max().copied(), side.term));
        group
    }

    fn is_contradictory(&mut self, group: &[Side]) -> bool {
        let terms: Vec<Term> = group.iter().map(|side| side.term).collect();
        // The same count of steps either way, so that one question's answer does not depend on those before it.
        self.steps += STEPS_FOR_A_QUESTION;
        *self.prover.cache.products.entry(terms).or_insert_with_key(|terms| {
            is_refuted(terms, &[]) || in_digits(terms).is_some_and(|(terms, quotients)| is_refuted(&terms, &quotients))
        })
    }

    /// Equates quotients such as `(h - 2) / 2` and `h / 2 - 1`, so that products of either are the same.
    pub fn add_shifted_quotients(&mut self) -> bool {
        let parts = |atom: &Term| {
            let operands = atom.operands_of(Op::Quotient)?;
            Some((*atom, operands[0], operands[1].as_number().filter(|divisor| *divisor > Number::ZERO)?))
        };
        let quotients: Vec<(Term, Term, Number)> = self.atoms.iter().filter_map(parts).collect();
        let mut any = false;
        for (position, (quotient, a, divisor)) in quotients.iter().enumerate() {
            for (other, b, _) in quotients[..position].iter().filter(|earlier| earlier.2 == *divisor) {
                let gap = &self.simplex.value(*a).0 - &self.simplex.value(*b).0;
                let (shift, is_apart) = (&gap / divisor, (*a - *b).equals(Term::constant(gap.clone())));
                if shift.is_whole() && (is_apart.is(true) || self.asserted.contains_key(&is_apart)) {
                    let premise = is_apart & a.at_least(0) & b.at_least(0);
                    any |= self.add_lemma(premise.implies((*quotient - *other).equals(Term::constant(shift))));
                }
            }
        }
        any
    }

    /// Divides each equation by a factor that all its products have, once equal atoms have one name.
    pub fn add_cancellations(&mut self) -> bool {
        let equation =
            |(literal, reasons): (&Term, &Reasons)| Some((literal.operands_of(Op::Zero)?[0], reasons.clone()));
        let equations = self.asserted.iter().filter_map(equation).filter(|(side, _)| side.sort() == Sort::Int);
        let (linear, products): (Vec<_>, Vec<_>) = equations.partition(|(side, _)| side.polynomial().degree() == 1);
        let mut any = false;
        for (mut side, mut reasons) in products {
            for (other, implied_by) in &linear {
                let Some(newest) = other.polynomial().atoms().max() else { continue };
                if (newest - *other).op().is_some() && side.polynomial().atoms().any(|atom| atom == newest) {
                    (side, reasons) = (side.substitute(&[(newest, newest - *other)]), reasons.union(implied_by));
                }
            }
            let polynomial = side.polynomial();
            if let Some(factor) =
                polynomial.atoms().find(|atom| polynomial.parts().iter().all(|part| part.0.contains(atom)))
            {
                let (rest, remainder) = side.divide(factor);
                any |= remainder.as_int() == Some(0) && self.add(factor.equals(0) | rest.equals(0), reasons);
            }
        }
        any
    }

    /// Cells `a * stride + b` and `c * stride + d` compare as `a` and `c` do, so this splits on those.
    pub fn product_split(&self) -> Option<Term> {
        let sides = self.asserted.keys().rev().filter_map(|literal| Some(literal.operands_of(Op::NonNegative)?[0]));
        sides.filter(|side| side.sort() == Sort::Int && self.true_value(*side) < Value::ZERO).find_map(|side| {
            let polynomial = side.polynomial();
            let factors = polynomial.parts().iter().filter(|(atoms, _)| atoms.len() > 1).flat_map(|(atoms, _)| atoms);
            let cofactors = factors
                .map(|factor| side.divide(*factor).0)
                .filter(|cofactor| cofactor.polynomial().varying().len() > 1);
            let is_plain = |cofactor: &Term| cofactor.polynomial().degree() == 1 || self.progress.is_thorough;
            cofactors
                .filter(is_plain)
                .flat_map(|cofactor| [cofactor.above(0), cofactor.below(0)])
                .find(|case| self.is_open(*case))
        })
    }
}

/// Whether the first polynomial is negative wherever none of the others is.
fn is_refuted(terms: &[Term], quotients: &[Term]) -> bool {
    let mut atoms: Vec<Term> = terms.iter().flat_map(|term| term.polynomial().atoms().collect::<Vec<_>>()).collect();
    atoms.sort_unstable();
    atoms.dedup();
    let mut facts = Facts::default();
    atoms.iter().for_each(|atom| facts.restrict(&symbol(*atom), atom.range()));
    for term in &terms[1..] {
        let is_equation = terms[1..].contains(&-*term);
        match is_equation {
            true if *term < -*term => facts.assume(&size(*term).equals(0)),
            true => {}
            false => facts.assume(&size(*term).at_least(0)),
        }
    }
    // Where `stride * room + rest` is not negative although `rest` is, `room` is positive.
    for (term, quotient) in terms[1..].iter().flat_map(|term| quotients.iter().map(move |each| (*term, *each))) {
        let stride = -term.divide(quotient).0;
        let (room, rest) = term.divide(stride);
        if stride.as_int().is_none() && facts.proves(&size(stride).at_least(0)) && facts.proves(&size(rest).below(0)) {
            facts.assume(&size(room).at_least(1));
        }
    }
    let goal: Cond = size(terms[0]).below(0);
    facts.proves(&goal)
}

/// The polynomials in other variables: each atom that is divided by a size becomes `quotient * size + remainder`, so
/// that an index which is taken apart and put together again is a sum of digits. Also gives the quotients.
fn in_digits(terms: &[Term]) -> Option<(Vec<Term>, Vec<Term>)> {
    let atoms = terms.iter().flat_map(|term| term.polynomial().atoms().collect::<Vec<_>>());
    let mut quotients: Vec<Term> = atoms
        .filter(|atom| {
            atom.operands_of(Op::Quotient)
                .is_some_and(|operands| operands[0].op().is_some() && operands[1].as_int().is_none())
        })
        .collect();
    quotients.sort_unstable();
    quotients.dedup_by_key(|quotient| quotient.children()[0]);
    let mut terms = terms.to_vec();
    for quotient in &quotients {
        let [whole, divisor] = quotient.children()[..] else { continue };
        let remainder = whole - *quotient * divisor;
        let is_exact = terms[1..].contains(&remainder) && terms[1..].contains(&-remainder);
        let digits =
            *quotient * divisor + if is_exact { Term::int(0) } else { Term::fresh("remainder", Domain::INTEGER) };
        terms.extend(whole.range().low().map(|low| whole - low));
        // Other atoms stay as they are, though they may be made of this one.
        let replace = |part: Term| if part == whole { Some(digits) } else { part.op().map(|_| part) };
        terms.iter_mut().for_each(|term| *term = term.rewrite(&mut { replace }));
    }
    (!quotients.is_empty()).then_some((terms, quotients))
}

fn symbol(atom: Term) -> Symbol {
    Symbol::named(&format!("t{:08}", atom.number()))
}

fn size(term: Term) -> Size {
    term.polynomial().parts().iter().fold(Size::ZERO, |sum, (atoms, coefficient)| {
        let start = coefficient.as_int().map_or(Size::LOST, Size::constant);
        sum + atoms.iter().fold(start, |product, atom| product * Size::from(symbol(*atom)))
    })
}
