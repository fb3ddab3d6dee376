//! The comparisons that lemmas are made of, in a normal form that a comparison shares with its negation.

use tensorproof_domains::div_floor;
use tensorproof_horn_ir::{Kind, Op, Sort, Term};

use super::cell;
use crate::polynomial::{Polynomial, normalize};

/// How many cases of its conditionals and stores one formula is expanded to.
const MAX_CASES: usize = 150;
const MAX_SIZE: usize = 60;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Atom {
    /// The polynomial is a `Polynomial::direction`.
    AtMost(Polynomial, i128),
    Equal(Polynomial, i128),
    /// A Boolean variable or cell, or a comparison of reals or arrays.
    Other(Term),
}

/// A comparison without conditionals or stores.
pub(crate) struct Case {
    pub comparison: Term,
    /// Pairs of a read index and a written one that were taken to be equal on the way here.
    pub hits: Vec<(Term, Term)>,
}

impl Atom {
    /// The atoms of one comparison. An equation also gives the two inequalities that it is made of.
    pub fn of(comparison: &Term) -> Vec<Atom> {
        let opaque =
            |part: &Term| matches!(part.kind(), Kind::Quantified(..) | Kind::Apply(Op::Call(_) | Op::Store, _));
        match comparison.kind() {
            _ if comparison.size() > MAX_SIZE || comparison.any(opaque) || comparison.free_variables().is_empty() => {
                Vec::new()
            }
            Kind::Apply(Op::Not, inner) => Self::of(&inner[0]),
            Kind::Apply(op @ (Op::Eq | Op::Le | Op::Lt), sides) if *sides[0].sort() == Sort::Int => {
                let difference = Polynomial::difference(&sides[0], &sides[1]);
                let Some((direction, scale)) = difference.direction() else { return Vec::new() };
                // Where `scale * direction <= limit` turns from true to false, or from false to true.
                let turn =
                    |limit: i128| if scale > 0 { div_floor(limit, scale) } else { div_floor(-limit - 1, -scale) };
                let limit = -difference.constant_term();
                let [at_most, below] = [limit, limit - 1].map(|limit| Self::AtMost(direction.clone(), turn(limit)));
                match op {
                    Op::Le => vec![at_most],
                    Op::Lt => vec![below],
                    _ if limit % scale != 0 => Vec::new(),
                    _ => vec![Self::Equal(direction, limit / scale), at_most, below],
                }
            }
            _ => vec![Self::Other(normalize(comparison))],
        }
    }

    pub fn term(&self) -> Term {
        let relate = |direction: &Polynomial, bound: i128, relation: fn(&Term, &Term) -> Term| {
            let (left, right) = direction.clone().with_constant(-bound).sides();
            relation(&left, &right)
        };
        match self {
            Self::AtMost(direction, -1) => relate(direction, 0, Term::below),
            Self::AtMost(direction, bound) => relate(direction, *bound, Term::at_most),
            Self::Equal(direction, value) => relate(direction, *value, Term::equals),
            Self::Other(term) => term.clone(),
        }
    }

    pub fn parts(&self) -> Option<(&Polynomial, i128)> {
        match self {
            Self::AtMost(direction, bound) | Self::Equal(direction, bound) => Some((direction, *bound)),
            Self::Other(_) => None,
        }
    }
}

/// The comparisons inside a term, with each conditional and each read of a store taken both ways.
pub(crate) fn cases(term: &Term) -> Vec<Case> {
    let (mut found, mut pending) = (Vec::new(), std::collections::VecDeque::from([(term.clone(), Vec::new())]));
    for _ in 0..20 * MAX_CASES {
        let Some((term, hits)) = pending.pop_front().filter(|_| found.len() < MAX_CASES) else { break };
        let is_connective =
            term.children().iter().all(|child| *child.sort() == Sort::Bool) && !term.children().is_empty();
        if matches!(term.kind(), Kind::Quantified(..) | Kind::Bool(_)) {
            pending.extend(cell::opened(&term).map(|lemma| (lemma, hits)));
            continue;
        }
        if is_connective || *term.sort() != Sort::Bool {
            pending.extend(term.children().iter().map(|child| (child.clone(), hits.clone())));
            continue;
        }
        let Some(fork) = first_fork(&term) else {
            if !found.iter().any(|case: &Case| case.comparison == term && case.hits == hits) {
                found.push(Case { comparison: term, hits });
            }
            continue;
        };
        let with = |branch: &Term| term.rewrite(&mut |part| (*part == fork).then(|| branch.clone()));
        match fork.children() {
            [condition, then, otherwise] => {
                pending.extend([condition.clone(), with(then), with(otherwise)].map(|next| (next, hits.clone())))
            }
            [store, read] => {
                let [older, written, value] = store.children() else { continue };
                pending.push_back((with(value), [&hits[..], &[(read.clone(), written.clone())]].concat()));
                pending.push_back((with(&older.select(read)), hits));
            }
            _ => {}
        }
    }
    found
}

fn first_fork(term: &Term) -> Option<Term> {
    let mut found = None;
    term.walk(&mut |part| {
        let reads_store = part.operands_of(&Op::Select).is_some_and(|parts| parts[0].operands_of(&Op::Store).is_some());
        if found.is_none() && (reads_store || part.operands_of(&Op::Ite).is_some()) {
            found = Some(part.clone());
        }
        found.is_none() && !matches!(part.kind(), Kind::Quantified(..))
    });
    found
}

#[cfg(test)]
mod tests {
    use tensorproof_horn_ir::Value;

    use super::*;

    #[test]
    fn an_atom_is_its_comparison_or_the_negation() {
        let x = Term::variable(0, Sort::Int);
        for (factor, constant) in
            [-3, -1, 1, 2].into_iter().flat_map(|factor| (-4..=4).map(move |constant| (factor, constant)))
        {
            let (left, right) = (Term::int(factor) * x.clone(), Term::int(constant));
            for comparison in [left.at_most(&right), left.below(&right), left.equals(&right)] {
                let Some(atom) = Atom::of(&comparison).first().map(Atom::term) else { continue };
                let agrees = |value| atom.equals(&comparison).holds(&[Some(Value::Int(value))]);
                assert!((-9..9).all(|value| agrees(value) == agrees(0)), "{comparison} and {atom}");
            }
        }
    }
}
