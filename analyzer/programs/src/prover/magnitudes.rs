//! Interval arithmetic on integers, for goals which say that a result fits its type.
//!
//! Fixed-point code has a choice in each shift and each saturation. The search tries their combinations, although the
//! magnitudes alone mostly settle the question.

use tensorproof_c_ir::Arithmetic;
use tensorproof_domains::{Interval, Lattice};

use super::folds::Fold;
use super::reasons::{Reason, Reasons};
use super::search::Search;
use super::{Effort, Prover, Question, Subject, family};
use crate::logic::{Op, Sort, Term, TermMap};

/// A comparison with a smaller constant is about an index, where relations matter.
const LEAST_LIMIT: i128 = (1 << 15) - 1;
const MOST_TERMS: usize = 2000;

struct Magnitudes<'a> {
    prover: &'a mut Prover,
    question: &'a Question<'a>,
    known: TermMap<Interval>,
    reasons: Reasons,
}

pub fn prove(prover: &mut Prover, question: &Question, goal: Term) -> Option<Reasons> {
    let side = goal.operands_of(Op::NonNegative)?[0];
    (side.sort() == Sort::Int && side.polynomial().constant().as_int()? >= LEAST_LIMIT).then_some(())?;
    let mut magnitudes = Magnitudes { prover, question, known: TermMap::default(), reasons: Reasons::default() };
    (magnitudes.of(side).low()? >= 0).then_some(magnitudes.reasons)
}

impl Magnitudes<'_> {
    fn of(&mut self, term: Term) -> Interval {
        if let Some(known) = self.known.get(&term) {
            return *known;
        } else if term.sort() != Sort::Int || self.known.len() > MOST_TERMS {
            return term.range();
        }
        // What bounds it may in turn be bounded by it.
        self.known.insert(term, term.range());
        let mut range = narrowed(term.range(), self.by_definition(term));
        if term.op().is_some() {
            self.known.insert(term, range);
            range = self.by_facts(term, range);
        }
        self.known.insert(term, range);
        range
    }

    fn by_definition(&mut self, term: Term) -> Interval {
        match (term.op(), &term.children()[..]) {
            (None, _) => term.polynomial().parts().iter().fold(Interval::point(0), |sum, (atoms, coefficient)| {
                let start = Term::constant(coefficient.clone()).range();
                sum + atoms.iter().fold(start, |product, atom| product * self.of(*atom))
            }),
            (Some(Op::Ite), &[test, a, b]) => match self.truth(test) {
                Some(holds) => self.of(if holds { a } else { b }),
                None => self.given(test, a).join(&self.given(!test, b)),
            },
            (Some(Op::Quotient), &[a, b]) if !self.of(b).contains(0) => self.of(a).div_trunc(self.of(b)),
            (Some(Op::Bitwise(operation)), &[a, b]) => {
                bitwise(operation, self.of(a), self.of(b)).unwrap_or(Interval::ALL)
            }
            (Some(Op::Fold(_)), _) => self.of_sum(term).unwrap_or(Interval::ALL),
            _ => Interval::ALL,
        }
    }

    fn truth(&mut self, test: Term) -> Option<bool> {
        let range = self.of(test.operands_of(Op::NonNegative)?[0]);
        if range.low() >= Some(0) { Some(true) } else { (range.high()? < 0).then_some(false) }
    }

    /// A test that compares the value with another lends it that one's bounds, as in a minimum.
    fn given(&mut self, test: Term, value: Term) -> Interval {
        let range = self.of(value);
        let Some(side) = test.operands_of(Op::NonNegative).map(|side| side[0]).filter(|_| value.as_int().is_none())
        else {
            return range;
        };
        let (below, above) = (self.of(value - side), self.of(value + side));
        narrowed(narrowed(range, at_least(below)), at_most(above))
    }

    fn of_sum(&mut self, sum: Term) -> Option<Interval> {
        let fold = Fold::of(sum)?;
        let [done, accumulator] = fold.symbols(&mut self.prover.cache, 0);
        let term = Some(fold.step(done, accumulator) - accumulator).filter(|term| !term.mentions(&[accumulator]))?;
        let steps = Interval::new(0, self.of(fold.count).high()?.max(0));
        self.known.insert(done, steps);
        Some(self.of(fold.initial) + steps * self.of(term))
    }

    /// Narrows an atom's range by the conditions and hypotheses that compare it with something.
    fn by_facts(&mut self, atom: Term, mut range: Interval) -> Interval {
        let guard = self.question.guard;
        let subjects = [Some(Subject::Atom(atom)), family(atom)];
        let positions = subjects.iter().flatten().filter_map(|subject| self.prover.speaking_of.get(subject)).flatten();
        let hypotheses = positions.filter(|at| **at < self.question.known).map(|at| &self.prover.hypotheses[*at]);
        let hypotheses = hypotheses.filter(|hypothesis| {
            hypothesis.counts_for(self.question) && hypothesis.guard.iter().all(|part| guard.contains(part))
        });
        let mut facts: Vec<_> =
            guard.iter().map(|fact| (*fact, None)).chain(hypotheses.map(|fact| (fact.formula, fact.tag))).collect();
        // A candidate is relied on only for what nothing else gives.
        facts.sort_by_key(|(_, tag)| tag.is_some());
        for (fact, tag) in facts {
            let new = match fact.op() {
                Some(Op::Forall(_)) => self.by_quantifier(fact, atom, range),
                _ => narrowed(range, self.by_comparison(fact, atom).unwrap_or(Interval::ALL)),
            };
            if std::mem::replace(&mut range, new) != new {
                self.reasons = self.reasons.union(&tag.map(Reason::Tag).into_iter().collect());
            }
        }
        range
    }

    /// Only what is older bounds an atom, unless it is equated with it.
    fn by_comparison(&mut self, fact: Term, atom: Term) -> Option<Interval> {
        if let Some(cases) = fact.operands_of(Op::Or) {
            return cases
                .into_iter()
                .try_fold(Interval::EMPTY, |all, case| Some(all.join(&self.by_comparison(case, atom)?)));
        }
        let side = fact.operands_of(Op::NonNegative).or(fact.operands_of(Op::Zero))?[0];
        let (slope, rest) = side.divide(atom);
        let sign = slope.as_int().filter(|slope| slope.abs() == 1 && side.sort() == Sort::Int)?;
        let is_equation = fact.op() == Some(Op::Zero);
        let limit =
            (is_equation || rest.polynomial().atoms().all(|other| other < atom)).then(|| self.of(rest * -sign))?;
        Some(if is_equation {
            limit
        } else if sign > 0 {
            at_least(limit)
        } else {
            at_most(limit)
        })
    }

    /// Tries on one cell the constant bounds that a quantifier gives to cells of its array.
    fn by_quantifier(&mut self, fact: Term, cell: Term, mut range: Interval) -> Interval {
        let mut bounds = Vec::new();
        fact.walk(&mut |part| {
            if let Some(side) = part.operands_of(Op::NonNegative)
                && let [other] = side[0].polynomial().atoms().collect::<Vec<_>>()[..]
                && other.op() == cell.op()
                && family(other) == family(cell)
            {
                bounds.push(side[0].rewrite(&mut |part| (part == other).then_some(cell)).at_least(0));
            }
            part.sort() == Sort::Bool
        });
        for bound in bounds {
            let new = narrowed(range, self.by_comparison(bound, cell).unwrap_or(Interval::ALL));
            let (question, wasted) =
                (Question { goal: bound, effort: Effort::Quick, ..*self.question }, self.prover.wasted);
            if new != range
                && let Ok(reasons) = Search::new(self.prover, &question).refute(!bound)
            {
                (range, self.reasons) = (new, self.reasons.union(&reasons));
            }
            self.prover.wasted = wasted;
        }
        range
    }
}

fn bitwise(operation: Arithmetic, a: Interval, b: Interval) -> Option<Interval> {
    let power = |by: i128| (0..64).contains(&by).then(|| 1 << by);
    Some(match operation {
        Arithmetic::ShiftLeft => a * Interval::new(power(b.low()?)?, power(b.high()?)?),
        Arithmetic::ShiftRight => {
            let least = power(b.low()?)?;
            Interval::new(a.low()?.div_euclid(least).min(0), a.high()?.div_euclid(least).max(0))
        }
        Arithmetic::BitAnd => Interval::new(
            0,
            [a, b].iter().filter(|operand| operand.low() >= Some(0)).filter_map(|operand| operand.high()).min()?,
        ),
        _ => return None,
    })
}

/// A contradiction is left to the search.
fn narrowed(range: Interval, by: Interval) -> Interval {
    Some(range.meet(&by)).filter(|narrowed| *narrowed != Interval::EMPTY).unwrap_or(range)
}

fn at_least(limit: Interval) -> Interval {
    limit.low().map_or(Interval::ALL, Interval::at_least)
}

fn at_most(limit: Interval) -> Interval {
    limit.high().map_or(Interval::ALL, Interval::at_most)
}
