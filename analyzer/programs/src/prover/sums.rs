//! Sums of integers over an array before and after some of its cells change, as in a count of equal elements.

use super::folds::Fold;
use super::literal::sides;
use super::reasons::Reasons;
use super::search::Search;
use crate::logic::{Domain, Op, Sort, Term};

/// Where a sum's term reads a cell that a write may have changed.
enum Change {
    /// The test holds at most at this position.
    At(Term, Term),
    /// The test holds from this position on.
    From(Term, Term),
}

impl Search<'_> {
    /// The symbols of a sum of integers, and its term.
    fn summand(&mut self, fold: &Fold) -> Option<([Term; 2], Term)> {
        let symbols @ [done, accumulator] =
            (fold.value.sort() == Sort::Int).then(|| fold.symbols(&mut self.prover.cache, 0))?;
        let term = fold.step(done, accumulator) - accumulator;
        (!term.mentions(&[accumulator])).then_some((symbols, term))
    }

    /// Restates each sum over changed memory in sums over the memory before the change, and over the new cells.
    pub fn add_split_sums(&mut self) -> bool {
        let (folds, mut any) = (self.folds(), false);
        // It serves only to compare sums, and would hide the bounds of one that stands alone.
        let is_compared =
            |fold: &&Fold| self.atoms.iter().filter_map(|atom| Fold::of(*atom)).any(|other| other.step != fold.step);
        for fold in folds.iter().filter(is_compared).copied().collect::<Vec<_>>() {
            let known = self.prover.cache.split_sums.get(&fold.value).copied();
            let lemma = known.unwrap_or_else(|| self.split(&fold));
            self.prover.cache.split_sums.insert(fold.value, lemma);
            if let Some(lemma) = lemma {
                self.restated.insert(fold.value);
                any |= self.add(lemma, Reasons::default());
            }
        }
        any
    }

    fn split(&mut self, fold: &Fold) -> Option<Term> {
        let (symbols @ [done, accumulator], term) = self.summand(fold)?;
        let sum = |term: Term, count: Term| Term::fold(0.into(), count, symbols, accumulator + term);
        let (total, count) = (fold.value - fold.initial, fold.count);
        Some(match change(term, done)? {
            Change::At(test, position) => {
                let usual = term.given(test, false);
                let gain = (term - usual).substitute(&[(done, position)]);
                total.equals(sum(usual, count) + position.indexes(count).ite(gain, 0.into()))
            }
            Change::From(test, start) => {
                let [early, late] = [false, true].map(|truth| term.given(test, truth));
                let both = sum(early, start) + sum(late, count) - sum(late, start);
                start.at_most(0).implies(total.equals(sum(late, count)))
                    & start.at_least(count).implies(total.equals(sum(early, count)))
                    & start.within(1, count - 1).implies(total.equals(both))
            }
        })
    }

    /// Two sums that are both known at two counts gain the same between them, unless a term differs there.
    pub fn equal_stretches(&mut self, folds: &[Fold]) -> Vec<Term> {
        let sums: Vec<_> = folds.iter().filter_map(|fold| Some((fold, self.summand(fold)?))).collect();
        let pairs = sums.iter().flat_map(|a| sums.iter().map(move |b| (a, b)));
        let pairs: Vec<_> = pairs.filter(|((a, _), (b, _))| a.step < b.step && a.count == b.count).collect();
        let mut lemmas = Vec::new();
        for ((a, ours), (b, theirs)) in &pairs {
            for ((c, _), (d, _)) in pairs.iter().filter(|((c, _), (d, _))| (c.step, d.step) == (a.step, b.step)) {
                let is_stretch = c.count.within(0, a.count - 1);
                let is_equal =
                    (a.value - a.initial - c.value + c.initial).equals(b.value - b.initial - d.value + d.initial);
                if self.holds_now(is_stretch) && !self.holds_now(is_equal) {
                    let at = self.prover.cache.witness([is_equal, is_stretch], 0, Domain::INTEGER);
                    let [ours, theirs] = [ours, theirs].map(|([done, _], term)| term.substitute(&[(*done, at)]));
                    lemmas.push(is_equal | !is_stretch | (at.within(c.count, a.count - 1) & !ours.equals(theirs)));
                }
            }
        }
        lemmas
    }
}

/// The outermost choice, by position, between a cell and something else.
fn change(term: Term, done: Term) -> Option<Change> {
    let position = |test: &Term, op: Op, slope: i128| {
        let (base, strides) = test.operands_of(op)?[0].strides(&[done])?;
        (strides.first()?.1.as_int() == Some(slope) && base.sort() == Sort::Int).then(|| base * -slope)
    };
    let is_cell =
        |part: &Term| matches!(part.op(), Some(Op::Symbol(_) | Op::Ite)) && *part != done && part.mentions(&[done]);
    let mut found = None;
    term.walk(&mut |part| {
        let choice = part.operands_of(Op::Ite).filter(|operands| {
            found.is_none() && operands[1..].iter().any(is_cell) && is_within_one_block(operands[0])
        });
        for (test, branches) in
            choice.iter().flat_map(|operands| [(operands[0], &operands[1..]), (!operands[0], &operands[1..])])
        {
            let parts = test.conjuncts();
            let find = |op: Op, slope: i128| parts.iter().find_map(|part| Some((*part, position(part, op, slope)?)));
            let (first, last) = (find(Op::NonNegative, 1), find(Op::NonNegative, -1));
            let only = first.zip(last).filter(|(first, last)| first.1 == last.1).map(|(first, _)| first);
            let point = only.or(find(Op::Zero, 1)).or(find(Op::Zero, -1)).map(|(_, at)| Change::At(test, at));
            let cut = first.or(last.map(|(bound, at)| (!bound, at + 1))).filter(|_| branches.iter().all(is_cell));
            found = found.take().or(point).or(cut.map(|(bound, start)| Change::From(bound, start)));
        }
        found.is_none() && !matches!(part.op(), Some(Op::Fold(_) | Op::Forall(_)))
    });
    found
}

fn is_within_one_block(test: Term) -> bool {
    sides(test).iter().all(|side| side.polynomial().atoms().all(|atom| atom.address().is_none()))
}
