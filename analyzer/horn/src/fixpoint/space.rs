//! The abstract meaning of a formula: a few states that hold all its models.
//!
//! Each variable, product, quotient or array cell in the formula is a dimension. Whatever has none is ignored,
//! which only adds models.

use std::cell::Cell;
use std::collections::VecDeque;

use tensorproof_domains::{Congruence, Interval, Lattice, Product};
use tensorproof_horn_ir::{Kind, Op, Sort, Term};

use crate::polynomial::Polynomial;

const MAX_DIMENSIONS: usize = 56;
/// More cases are joined.
const MAX_CASES: usize = 8;
/// How many conditional terms are split in one formula.
const MAX_SPLITS: usize = 200;
/// A larger comparison is ignored.
const MAX_SIZE: usize = 2000;

pub(super) struct Space {
    /// Each dimension is the product of some unknowns.
    dimensions: Vec<Vec<Term>>,
    splits: Cell<usize>,
}

type Linear = (Vec<(usize, i128)>, i128);

impl Space {
    /// The first dimensions are those of `leading`.
    pub fn new(leading: &[Term], formulas: &[Term]) -> Self {
        let mut dimensions: Vec<_> = leading.iter().map(|variable| vec![variable.clone()]).collect();
        let mut add = |product: &[Term]| {
            if dimensions.len() < MAX_DIMENSIONS && !dimensions.iter().any(|known| known == product) {
                dimensions.push(product.to_vec());
            }
        };
        let mut pending: VecDeque<_> = formulas.iter().cloned().collect();
        for _ in 0..formulas.len() + MAX_SPLITS {
            let Some(next) = pending.pop_front() else { break };
            next.walk(&mut |term| {
                match (term.kind(), term.sort()) {
                    (Kind::Quantified(..), _) => return false,
                    (Kind::Variable(_), Sort::Bool) => add(std::slice::from_ref(term)),
                    (Kind::Apply(Op::Ite | Op::Add, _), _) => {}
                    (_, Sort::Int) if term.size() <= MAX_SIZE => match conditional(term) {
                        Some(choice) => pending.extend(branches(term, &choice)),
                        None => Polynomial::of(term).monomials().for_each(|(product, _)| add(product)),
                    },
                    _ => {}
                }
                true
            });
        }
        Self { dimensions, splits: Cell::new(0) }
    }

    pub fn cases(&self, formula: &Term) -> Vec<Product> {
        let mut state = Product::top(self.dimensions.len());
        for (dimension, _) in self.dimensions.iter().enumerate().filter(|(_, product)| *product[0].sort() == Sort::Bool)
        {
            state.assume_range(&[(dimension, 1)], 0, Interval::new(0, 1));
        }
        // A conjunct often says more once the later ones are known.
        let once = self.assume(vec![state], formula, true);
        let simple = formula
            .conjuncts()
            .iter()
            .filter(|part| part.operands_of(&Op::Or).is_none() && conditional(part).is_none());
        self.assume(once, &Term::and(simple.cloned()), true)
    }

    /// What is left of the cases when the formula has the given truth value. None of the results is empty.
    pub fn assume(&self, cases: Vec<Product>, formula: &Term, truth: bool) -> Vec<Product> {
        self.splits.set(0);
        let mut cases = self.restrict(cases, formula, truth);
        for case in &mut cases {
            case.exchange();
            (0..self.dimensions.len()).for_each(|dimension| self.interpret(case, dimension));
            case.exchange();
        }
        cases.retain(|case| !case.is_bottom());
        cases
    }

    fn restrict(&self, mut cases: Vec<Product>, formula: &Term, truth: bool) -> Vec<Product> {
        cases.retain(|case| !case.is_bottom());
        let is_truth = |term: &Term, truth: bool| if truth { term.clone() } else { !term.clone() };
        match formula.kind() {
            _ if cases.is_empty() => cases,
            Kind::Bool(value) => {
                if *value == truth {
                    cases
                } else {
                    Vec::new()
                }
            }
            Kind::Apply(Op::Not, inner) => self.restrict(cases, &inner[0], !truth),
            Kind::Apply(op @ (Op::And | Op::Or), parts) if (*op == Op::And) == truth => {
                parts.iter().fold(cases, |cases, part| self.restrict(cases, part, truth))
            }
            Kind::Apply(Op::And | Op::Or, parts) => {
                few(parts.iter().flat_map(|part| self.restrict(cases.clone(), part, truth)))
            }
            _ if formula.size() > MAX_SIZE => cases,
            Kind::Apply(Op::Ite, parts) => {
                self.split(cases, &parts[0], [&parts[1], &parts[2]].map(|part| is_truth(part, truth)))
            }
            Kind::Apply(Op::Eq, sides) if *sides[0].sort() == Sort::Bool => {
                self.split(cases, &sides[0], [is_truth(&sides[1], truth), is_truth(&sides[1], !truth)])
            }
            Kind::Apply(op @ (Op::Eq | Op::Le | Op::Lt), sides) if *sides[0].sort() == Sort::Int => {
                match conditional(formula) {
                    Some(choice) => self.split(
                        cases,
                        &choice.children()[0],
                        branches(formula, &choice).map(|branch| is_truth(&branch, truth)),
                    ),
                    None => self.compare(cases, op, sides, truth),
                }
            }
            _ => {
                if let Some(dimension) = self.dimension(std::slice::from_ref(formula)) {
                    cases.iter_mut().for_each(|case| case.assume_zero(&[(dimension, 1)], -i128::from(truth)));
                }
                cases
            }
        }
    }

    fn split(&self, cases: Vec<Product>, condition: &Term, [then, otherwise]: [Term; 2]) -> Vec<Product> {
        if self.splits.replace(self.splits.get() + 1) >= MAX_SPLITS {
            return cases;
        }
        let taken = self.restrict(self.restrict(cases.clone(), condition, true), &then, true);
        few(taken.into_iter().chain(self.restrict(self.restrict(cases, condition, false), &otherwise, true)))
    }

    fn compare(&self, mut cases: Vec<Product>, op: &Op, sides: &[Term], truth: bool) -> Vec<Product> {
        let (left, right) = (&sides[0], &sides[1]);
        match (op, truth) {
            (Op::Eq, false) => return self.restrict(cases, &Term::or([left.below(right), right.below(left)]), true),
            (Op::Le, false) => return self.compare(cases, &Op::Lt, &[right.clone(), left.clone()], true),
            (Op::Lt, false) => return self.compare(cases, &Op::Le, &[right.clone(), left.clone()], true),
            _ => {}
        }
        if let Some((terms, constant)) = self.linear(&(left.clone() - right.clone())) {
            cases.iter_mut().for_each(|case| match op {
                Op::Eq => case.assume_zero(&terms, constant),
                _ => case.assume_at_most_zero(&terms, constant + i128::from(*op == Op::Lt)),
            });
        }
        cases
    }

    /// Ties a product, quotient or remainder to its operands.
    fn interpret(&self, state: &mut Product, dimension: usize) {
        let single = [(dimension, 1)];
        match &self.dimensions[dimension][..] {
            [unknown] => {
                let Kind::Apply(op @ (Op::Div | Op::Mod), operands) = unknown.kind() else { return };
                let (Some((terms, constant)), Some(divisor @ 1..)) = (self.linear(&operands[0]), operands[1].as_int())
                else {
                    return;
                };
                let remainders = Interval::new(0, divisor - 1);
                if *op == Op::Div {
                    state.assume_range(&[&terms[..], &[(dimension, -divisor)]].concat(), constant, remainders);
                    return;
                }
                state.assume_range(&single, 0, state.range(&terms, constant).rem_floor(Interval::point(divisor)));
                state.assume_congruence(
                    &[&terms[..], &[(dimension, -1)]].concat(),
                    constant,
                    Congruence::new(divisor, 0),
                );
            }
            factors => {
                let range = |run: &[Term]| match self.dimension(&run[..1]) {
                    Some(factor) => {
                        state.range(&[(factor, 1)], 0).pow(u32::try_from(run.len()).expect("degrees are small"))
                    }
                    None => Interval::ALL,
                };
                let product =
                    factors.chunk_by(|a, b| a == b).map(range).fold(Interval::point(1), |all, next| all * next);
                state.assume_range(&single, 0, product);
            }
        }
    }

    fn linear(&self, term: &Term) -> Option<Linear> {
        let polynomial = Polynomial::of(term);
        let terms = polynomial.monomials().map(|(product, factor)| Some((self.dimension(product)?, factor)));
        Some((terms.collect::<Option<_>>()?, polynomial.constant_term()))
    }

    fn dimension(&self, product: &[Term]) -> Option<usize> {
        self.dimensions.iter().position(|known| known == product)
    }
}

/// An outermost conditional integer that is under no binder.
fn conditional(term: &Term) -> Option<Term> {
    let mut found = None;
    term.walk(&mut |part| {
        if found.is_none() && part.operands_of(&Op::Ite).is_some() && *part.sort() == Sort::Int {
            found = Some(part.clone());
        }
        found.is_none() && !matches!(part.kind(), Kind::Quantified(..))
    });
    found
}

/// The term when the conditional inside it goes one way, and the other.
fn branches(term: &Term, choice: &Term) -> [Term; 2] {
    let is_quantified = |part: &Term| matches!(part.kind(), Kind::Quantified(..));
    let taken = |part: &Term, branch: &Term| {
        if part == choice { Some(branch.clone()) } else { is_quantified(part).then(|| part.clone()) }
    };
    [1, 2].map(|side| term.rewrite(&mut |part| taken(part, &choice.children()[side])))
}

fn few(cases: impl Iterator<Item = Product>) -> Vec<Product> {
    let mut kept: Vec<Product> = Vec::new();
    for mut case in cases.filter(|case| !case.is_bottom()) {
        if kept.len() == MAX_CASES {
            case.exchange();
            kept[MAX_CASES - 1] = kept[MAX_CASES - 1].join(&case);
        } else if !kept.iter().any(|other| case.leq(other)) {
            kept.push(case);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensorproof_horn_ir::Value;

    use super::*;
    use crate::fixpoint;

    fn number(rng: &mut Rng, depth: u32) -> Term {
        match rng.u8(..if depth == 0 { 3 } else { 9 }) {
            0 => Term::int(rng.i128(-3..=3)),
            1 | 2 => Term::variable(rng.usize(..3), Sort::Int),
            3 => number(rng, depth - 1) + number(rng, depth - 1),
            4 => number(rng, depth - 1) - number(rng, depth - 1),
            5 => number(rng, depth - 1) * number(rng, 0),
            6 => number(rng, depth - 1).rem_euclid(&Term::int([-2, 2, 3][rng.usize(..3)])),
            7 => number(rng, depth - 1).div_euclid(&Term::int([-2, 2, 3][rng.usize(..3)])),
            _ => formula(rng, 0).ite(&number(rng, depth - 1), &number(rng, depth - 1)),
        }
    }

    fn formula(rng: &mut Rng, depth: u32) -> Term {
        match rng.u8(..if depth == 0 { 4 } else { 10 }) {
            0 => Term::variable(3, Sort::Bool),
            1 => number(rng, depth).below(&number(rng, depth)),
            2 | 3 => number(rng, depth).equals(&number(rng, depth)),
            4 => !formula(rng, depth - 1),
            5 => Term::or([formula(rng, depth - 1), formula(rng, depth - 1)]),
            6 => formula(rng, depth - 1).equals(&formula(rng, depth - 1)),
            _ => Term::and([formula(rng, depth - 1), formula(rng, depth - 1), formula(rng, depth - 1)]),
        }
    }

    #[test]
    fn every_model_lies_in_some_case() {
        let rng = &mut Rng::with_seed(1);
        let variables: Vec<_> =
            (0..4).map(|id| Term::variable(id, if id < 3 { Sort::Int } else { Sort::Bool })).collect();
        for _ in 0..700 {
            let formula = formula(rng, 3);
            let cases = Space::new(&variables, std::slice::from_ref(&formula)).cases(&formula);
            let described = Term::or(cases.iter().map(|case| fixpoint::formula(&case.truncate(4), &variables)));
            for _ in 0..60 {
                let mut point: Vec<_> = (0..3).map(|_| Some(Value::Int(rng.i128(-3..=3)))).collect();
                point.push(Some(Value::Bool(rng.bool())));
                assert_eq!(
                    formula.implies(&described).holds(&point),
                    Some(true),
                    "{formula} at {point:?}: {described}"
                );
            }
        }
    }
}
