//! The cell abstraction, after Monniaux and Gonnord, "Cell morphing".
//!
//! A lemma speaks of an array through one or two cells: indices that stand for all indices. To derive the lemma,
//! its cells are left arbitrary. To use it, they are set to each index that the rule reads.

use tensorproof_horn_ir::{Kind, Op, Quantifier, Sort, Term};

pub(crate) const MAX_CELLS: usize = 2;

/// Far above the number of any parameter, rule variable or binder.
const FIRST: usize = 1 << 30;

pub(crate) fn cell(number: usize) -> Term {
    Term::variable(FIRST + number, Sort::Int)
}

pub(crate) fn is_cell(term: &Term) -> bool {
    term.as_variable().is_some_and(|id| id >= FIRST)
}

pub(crate) fn cells_of(term: &Term) -> Vec<Term> {
    term.free_variables().into_iter().filter(is_cell).collect()
}

/// Sets cell `n` to `indices[n]`, where there is one.
pub(crate) fn at(term: &Term, indices: &[Term]) -> Term {
    term.substitute(&|id| indices.get(id.checked_sub(FIRST)?).cloned())
}

/// Makes the cells the variables `first..`, so that the term can be evaluated.
pub(crate) fn numbered_from(term: &Term, first: usize) -> Term {
    at(term, &[first, first + 1].map(|id| Term::variable(id, Sort::Int)))
}

/// For each predicate, its lemmas as one formula over its parameters.
pub(crate) fn invariants(lemmas: &[Vec<Term>], parameters: &[Vec<Term>]) -> Vec<Term> {
    let closed = |(lemmas, parameters): (&Vec<Term>, &Vec<Term>)| {
        Term::and(lemmas.iter().map(|lemma| generalize(lemma, parameters.len())))
    };
    lemmas.iter().zip(parameters).map(closed).collect()
}

/// The lemma for all values of its cells, which become the variables `first..`.
fn generalize(lemma: &Term, first: usize) -> Term {
    Term::forall(cells_of(lemma).iter().map(|cell| numbered_from(cell, first)).collect(), numbered_from(lemma, first))
}

/// A universal formula as a lemma, if it has few enough variables and all are integers.
pub(crate) fn opened(formula: &Term) -> Option<Term> {
    let Kind::Quantified(Quantifier::Forall, bound, body) = formula.kind() else { return None };
    let fits =
        bound.len() <= MAX_CELLS && bound.iter().all(|variable| *variable.sort() == Sort::Int) && !body.any(is_cell);
    fits.then(|| body.substitute(&|id| bound.iter().position(|variable| variable.as_variable() == Some(id)).map(cell)))
}

/// The lemma at every choice of its cells among the indices.
pub(crate) fn instances(lemma: &Term, indices: &[Term]) -> Vec<Term> {
    let used = cells_of(lemma);
    let choices = |number| if used.contains(&cell(number)) { indices.to_vec() } else { vec![cell(number)] };
    let (first, second) = (choices(0), choices(1));
    first.iter().flat_map(|a| second.iter().map(move |b| at(lemma, &[a.clone(), b.clone()]))).collect()
}

/// The term's cells, then the integer indices at which it reads an array, without repetition.
pub(crate) fn indices(term: &Term) -> Vec<Term> {
    let mut found = cells_of(term);
    term.walk(&mut |part| {
        match part.operands_of(&Op::Select) {
            Some([_, index]) if *index.sort() == Sort::Int && !found.contains(index) => found.push(index.clone()),
            _ => {}
        }
        !matches!(part.kind(), Kind::Quantified(..))
    });
    found
}

pub(crate) fn reads_array(term: &Term) -> bool {
    term.any(|part| part.operands_of(&Op::Select).is_some())
}

pub(crate) fn reads_cell(term: &Term) -> bool {
    term.any(|part| part.operands_of(&Op::Select).is_some() && part.any(is_cell))
}

/// How many indices it takes to reach a scalar.
pub(crate) fn rank(sort: &Sort) -> usize {
    sort.parts().map_or(0, |(_, element)| 1 + rank(element))
}

/// The scalar that the cells pick from an array, if there are enough of them and of the right sort.
pub(crate) fn element(array: &Term) -> Option<Term> {
    let step = |term: Term, number| {
        (*term.sort().parts()?.0 == Sort::Int && number < MAX_CELLS).then(|| term.select(&cell(number)))
    };
    (0..rank(array.sort())).try_fold(array.clone(), step)
}
