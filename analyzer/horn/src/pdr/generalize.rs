//! Widens a cube that cannot be derived, for as long as that stays so.

use tensorproof_horn_ir::PredicateId;

use super::Run;
use super::encoding::{Question, Reply};
use super::literal::{Literal, cube};
use crate::polynomial::Polynomial;

/// How many sums of two bounds are tried for one lemma.
const MAX_SUMS: usize = 6;
/// After so many literals in a row that cannot go, the rest stay too.
const MAX_FAILURES: usize = 10;

impl Run<'_> {
    pub(super) fn generalize(
        &mut self,
        predicate: PredicateId,
        level: usize,
        blocked: Vec<Literal>,
    ) -> Option<Vec<Literal>> {
        let (mut best, mut failures) = (blocked.clone(), 0);
        for literal in blocked.iter().rev() {
            let fewer: Vec<_> = best.iter().filter(|kept| *kept != literal).cloned().collect();
            if fewer.len() < best.len() && failures < MAX_FAILURES {
                match self.core(predicate, level, &fewer)? {
                    Some(core) => (best, failures) = (core, 0),
                    None => failures += 1,
                }
            }
        }
        let mut tried = Vec::new();
        while tried.len() < MAX_SUMS
            && let Some(wider) = self.sums(predicate, &best).into_iter().find(|wider| !tried.contains(wider))
        {
            best = self.core(predicate, level, &wider)?.unwrap_or(best);
            tried.push(wider);
        }
        Some(best)
    }

    /// If the cube cannot be derived, a part of it that cannot either.
    fn core(&mut self, predicate: PredicateId, level: usize, cube: &[Literal]) -> Option<Option<Vec<Literal>>> {
        let demands: Vec<_> = cube.iter().map(Literal::term).collect();
        Some(
            match self.encoding.ask(Question { wants_values: false, ..Question::new(predicate, level, &demands) })? {
                Reply::Never(core) => Some(core.into_iter().map(|position| cube[position].clone()).collect()),
                Reply::Fires(..) => None,
            },
        )
    }

    /// The cube with two bounds replaced by a positive combination of them, the likeliest first. One that an earlier
    /// lemma shares ends a series of lemmas that differ in their constants. One that cancels an unknown says less
    /// about it.
    fn sums(&self, predicate: PredicateId, literals: &[Literal]) -> Vec<Vec<Literal>> {
        let bound = |(position, literal): (usize, &'_ Literal)| match literal {
            Literal::AtMostZero(sum) => Some((position, sum.clone())),
            _ => None,
        };
        let bounds: Vec<_> = literals.iter().enumerate().filter_map(bound).collect();
        let partner =
            |cube: &'_ [Literal], literal: &Literal| cube.iter().find(|other| other.is_parallel(literal)).cloned();
        let similar = self
            .frames
            .lemmas
            .iter()
            .rev()
            .filter(|lemma| lemma.predicate == predicate && lemma.cube.len() == literals.len());
        let similar = similar
            .filter_map(|lemma| literals.iter().map(|one| partner(&lemma.cube, one)).collect::<Option<Vec<_>>>());
        let earlier = similar.into_iter().find(|cube| cube != literals);
        let shift = |position: usize| {
            Some(earlier.as_ref()?[position].sum()?.constant_term() - literals[position].sum()?.constant_term())
        };
        let mut found = Vec::new();
        for (count, (i, a)) in bounds.iter().enumerate() {
            for (j, b) in &bounds[..count] {
                let series = shift(*i).zip(shift(*j)).map(|pair| (0, pair));
                let shared = a
                    .monomials()
                    .filter_map(|(product, x)| Some((1, (x, b.monomials().find(|monomial| monomial.0 == product)?.1))));
                let opposed = series.into_iter().chain(shared).filter(|(_, (x, y))| x.signum() * y.signum() < 0);
                for (rank, (x, y)) in opposed.chain(earlier.is_some().then_some((2, (1, 1)))) {
                    let sum =
                        Polynomial::combination(&[(y.abs(), a), (x.abs(), b)]).filter(|sum| sum.direction().is_some());
                    let rest = literals
                        .iter()
                        .enumerate()
                        .filter(|(n, _)| n != i && n != j)
                        .map(|(_, literal)| literal.clone());
                    found.extend(
                        sum.map(|sum| (rank, cube(rest.chain([Literal::AtMostZero(sum).reduced()]).collect()))),
                    );
                }
            }
        }
        found.sort_by_key(|(rank, _)| *rank);
        found.into_iter().map(|(_, cube)| cube).collect()
    }
}
