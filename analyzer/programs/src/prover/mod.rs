//! Proves formulas without an outside solver, by refuting their negations case by case.
//!
//! The search keeps a solution of the linear part, and adds only what that solution contradicts: a case of a
//! disjunction, an instance of a quantifier, a lemma about a fold or a float. Products of integers go to
//! [`resolution`]. Every formula added is valid, so the choices affect only what is found.

mod bounds;
mod definitions;
mod folds;
mod instances;
mod intervals;
mod literal;
mod magnitudes;
mod products;
mod reasons;
mod resolution;
mod search;
mod simplex;
mod strategy;
mod sums;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use tensorproof_limits::Deadline;

use self::search::{Search, Stop};
use crate::logic::{Domain, Number, Op, Sort, Symbol, Term, TermMap, TermSet};

/// A formula that holds wherever all of its guard does.
#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub guard: Vec<Term>,
    pub formula: Term,
    /// Tagged hypotheses can be switched off, and a proof says which of them it used.
    pub tag: Option<usize>,
    /// It is of no use to questions that know this many hypotheses.
    expires: usize,
}

pub struct Question<'a> {
    /// How many of the hypotheses count.
    pub known: usize,
    pub is_enabled: &'a dyn Fn(usize) -> bool,
    pub guard: &'a [Term],
    pub goal: Term,
    pub effort: Effort,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Effort {
    /// For guesses, most of which are either easy or wrong.
    Quick,
    /// Only the steps that usually lead to a proof.
    Usual,
    Full,
}

impl Effort {
    fn steps(self) -> usize {
        match self {
            Self::Quick => 30_000,
            Self::Usual => 200_000,
            Self::Full => 400_000,
        }
    }
}

pub enum Answer {
    /// With the tags of the hypotheses used.
    Proved(Vec<usize>),
    /// With values of atoms that the search could not rule out, if it got that far.
    Open(TermMap<Number>),
}

pub struct Prover {
    hypotheses: Vec<Hypothesis>,
    /// The hypotheses that speak of each subject. One comes into play only when its subject does.
    speaking_of: FxHashMap<Subject, Vec<usize>>,
    cache: Cache,
    deadline: Deadline,
    /// The steps of the searches that found no proof.
    pub wasted: usize,
}

/// What stays useful from one question to the next.
#[derive(Default)]
struct Cache {
    witnesses: FxHashMap<(Term, Term, u32), Term>,
    /// The witnesses that stand for the digits of flat indices.
    digits: TermSet,
    definitions: TermMap<Term>,
    split_sums: TermMap<Option<Term>>,
    fold_lemmas: FxHashMap<(Term, bool), Vec<Term>>,
    products: FxHashMap<Vec<Term>, bool>,
}

impl Hypothesis {
    pub fn counts_for(&self, question: &Question) -> bool {
        question.known < self.expires && self.tag.is_none_or(question.is_enabled)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Atom(Term),
    Function(Symbol),
    /// The cells of one block.
    Cells(Symbol, Term),
    /// The same, for integers, which matter to each other only where nothing else gives a proof.
    Integers(Symbol, Term),
    /// The folds with this step.
    Step(Term),
}

impl Prover {
    pub fn new(deadline: &Deadline) -> Self {
        Self {
            hypotheses: Vec::new(),
            speaking_of: FxHashMap::default(),
            cache: Cache::default(),
            deadline: deadline.clone(),
            wasted: 0,
        }
    }

    pub fn hypotheses(&self) -> &[Hypothesis] {
        &self.hypotheses
    }

    pub fn assume(&mut self, guard: &[Term], formula: Term, tag: Option<usize>) {
        for formula in formula.conjuncts() {
            for subject in subjects(formula) {
                self.speaking_of.entry(subject).or_default().push(self.hypotheses.len());
            }
            self.hypotheses.push(Hypothesis { guard: guard.to_vec(), formula, tag, expires: usize::MAX });
        }
    }

    /// Leaves out of all later questions the hypotheses from `first` on whose guards are longer than `depth`.
    pub fn retire(&mut self, first: usize, depth: usize) {
        // Questions that are already waiting know as many hypotheses as there are now.
        let later = self.hypotheses.len() + 1;
        for hypothesis in self.hypotheses[first..].iter_mut().filter(|deeper| deeper.guard.len() > depth) {
            hypothesis.expires = hypothesis.expires.min(later);
        }
    }

    /// The conjuncts of the goal that interval arithmetic leaves open, and the tags that it used for the others.
    pub fn narrow(&mut self, question: &Question) -> (Term, Vec<usize>) {
        let (mut open, mut tags) = (Vec::new(), Vec::new());
        for goal in question.goal.conjuncts() {
            match (!self.deadline.has_passed()).then(|| magnitudes::prove(self, question, goal)).flatten() {
                Some(reasons) => tags.extend(reasons.tags()),
                None => open.push(goal),
            }
        }
        (Term::all(open), tags)
    }

    /// Each conjunct of the goal is a search of its own.
    pub fn prove(&mut self, question: &Question) -> Answer {
        let mut tags = Vec::new();
        for goal in question.goal.conjuncts() {
            match Search::new(self, question).refute(!goal) {
                Ok(reasons) => tags.extend(reasons.tags()),
                Err(Stop(values)) => return Answer::Open(values),
            }
        }
        Answer::Proved(tags)
    }
}

impl Cache {
    /// A symbol that stands for a value whose existence a formula about these terms asserts.
    fn witness(&mut self, about: [Term; 2], position: u32, domain: Domain) -> Term {
        *self.witnesses.entry((about[0], about[1], position)).or_insert_with(|| Term::fresh("some", domain))
    }
}

/// The atoms that the formula compares, and the functions that it applies to bound variables.
fn subjects(formula: Term) -> Vec<Subject> {
    let mut found = Vec::new();
    let mut inside = |body: Term| {
        body.walk(&mut |term| {
            match term.op() {
                Some(Op::Symbol(symbol)) if term.height() > 0 => {
                    let is_of_one_block = term.children()[0].height() == 0;
                    found.push(family(term).filter(|_| is_of_one_block).unwrap_or(Subject::Function(symbol)));
                }
                Some(Op::Fold(_)) => found.push(Subject::Step(term.children()[2])),
                _ => {}
            }
            term.height() > 0
        });
    };
    let mut atoms = Vec::new();
    formula.walk(&mut |term| match term.op() {
        Some(Op::Forall(_)) => {
            inside(term);
            false
        }
        Some(Op::Symbol(_) | Op::Fold(_) | Op::Float(..) | Op::Math(_)) => {
            atoms.push(term);
            false
        }
        _ => true,
    });
    // Where a buffer lies says little of the sizes that it mentions.
    if atoms.iter().any(|atom| atom.address().is_some()) && found.is_empty() {
        atoms.retain(|atom| atom.address().is_some() || !atom.children().is_empty());
    }
    // Another application of the same function may turn out to be the same value. Sizes are read at fixed places.
    let is_data = |atom: Term| atom.sort() != Sort::Int || matches!(atom.op(), Some(Op::Fold(_)));
    found.extend(
        atoms.iter().flat_map(|atom| [Some(Subject::Atom(*atom)), family(*atom).filter(|_| is_data(*atom))]).flatten(),
    );
    found.extend(atoms.iter().filter_map(|atom| integer_family(*atom)));
    // What describes a block that is known by name describes any other that turns out to be that block.
    for atom in atoms.iter().filter(|atom| atom.address().is_some()) {
        if let (Some(Op::Symbol(symbol)), [block]) = (atom.op(), &atom.children()[..]) {
            found.extend(block.as_int().map(|_| Subject::Function(symbol)));
        }
    }
    found.dedup();
    found
}

/// The subject of an atom that is not known by its operands alone.
fn family(atom: Term) -> Option<Subject> {
    match (atom.op()?, &atom.children()[..]) {
        (Op::Fold(_), [_, _, step]) => Some(Subject::Step(*step)),
        (Op::Symbol(symbol), [block, _]) => Some(Subject::Cells(symbol, *block)),
        _ => None,
    }
}

fn integer_family(atom: Term) -> Option<Subject> {
    let Subject::Cells(symbol, block) = family(atom).filter(|_| atom.sort() == Sort::Int)? else { return None };
    let is_indexed = atom.children()[1].polynomial().atoms().any(|part| part.address().is_none());
    is_indexed.then_some(Subject::Integers(symbol, block))
}
