//! What the search tries next: cheap and certain steps before those that multiply the cases.

use super::Effort;
use super::literal::{is_about_data, is_about_integers, is_float, sides};
use super::reasons::Reasons;
use super::search::{Next, Progress, Search};
use super::simplex::{Value, product};
use crate::logic::{Number, Op, Sort, Term};

const MOST_ROUNDS: usize = 14;
const MOST_GUESSES: usize = 24;

impl Search<'_> {
    pub fn next(&mut self) -> Next {
        let has_true_products = match self.solve_products() {
            Ok(are_true) => are_true,
            Err(reasons) => return Next::Contradiction(reasons),
        };
        if !has_true_products
            && self.progress.depth == 0
            && let Some(reasons) = self.refute_products()
        {
            return Next::Contradiction(reasons);
        }
        if self.add_split_sums() || self.add_unfoldings() {
            return Next::Propagate;
        }
        let undecided = self.undecided();
        let broken = undecided.iter().rev().filter(|cases| self.is_broken(cases));
        let has_floats = self.atoms.iter().any(|atom| is_float(*atom));
        // Each case about floats repeats all that follows, and ranges settle most of them. So they wait.
        let waits = |cases: &&Vec<Term>| has_floats && cases.iter().all(|case| is_about_data(*case));
        let (waiting, urgent): (Vec<_>, Vec<_>) = broken.partition(waits);
        if let Some(cases) = urgent.first() {
            return Next::Split(cases[0]);
        }
        if self.add_restatements()
            || self.add_shifted_quotients()
            || self.add_cancellations()
            || self.add_congruences(!has_floats)
        {
            return Next::Propagate;
        }
        let count = self.atoms.len();
        let compared = undecided.iter().filter(waits).flatten().flat_map(|case| sides(*case));
        match compared.into_iter().try_for_each(|side| self.notice(side)) {
            Err(reasons) => return Next::Contradiction(reasons),
            Ok(()) if self.atoms.len() > count => return Next::Propagate,
            Ok(()) => {}
        }
        if self.progress.rounds < MOST_ROUNDS && (self.add_instances(false) | self.add_fold_lemmas(false)) {
            self.progress.rounds += 1;
            return Next::Propagate;
        }
        if self.add_ranges() {
            return Next::Propagate;
        }
        if let Some(cases) = waiting.last() {
            return Next::Split(cases[0]);
        }
        if self.add_cleared_ratios() || (has_floats && (self.add_roundings() || self.add_congruences(true))) {
            return Next::Propagate;
        }
        if self.progress.rounds < MOST_ROUNDS && (self.add_instances(true) || self.add_fold_lemmas(true)) {
            self.progress.rounds += 1;
            return Next::Propagate;
        }
        if self.wake_integer_arrays() || self.add_least_examples() {
            return Next::Propagate;
        }
        // Ranges and products are read off what is asserted, so in the end each disjunction needs a case.
        if let Some(cases) = undecided.last() {
            return Next::Split(cases.iter().copied().find(|case| self.holds_now(*case)).unwrap_or(cases[0]));
        }
        if !has_true_products && let Some(reasons) = self.refute_products() {
            return Next::Contradiction(reasons);
        }
        if self.fractional_split().is_some() && self.add_tightenings() {
            return Next::Propagate;
        }
        if self.progress.guesses < MOST_GUESSES
            && let Some(case) = self.fractional_split().or_else(|| self.product_split())
        {
            self.progress.guesses += 1;
            return Next::Split(case);
        }
        if self.progress.is_thorough || self.question.effort < Effort::Full {
            return Next::Stuck;
        }
        self.progress =
            Progress { is_thorough: true, rounds: MOST_ROUNDS / 2, guesses: MOST_GUESSES / 2, ..self.progress };
        self.wake_all();
        Next::Propagate
    }

    /// Whether the solution fails a disjunction. A case about data counts only where no case about integers is open:
    /// those are the guards, and refuting them makes the data's bounds certain.
    fn is_broken(&self, cases: &[Term]) -> bool {
        let has_guards = cases.iter().any(|case| is_about_integers(*case));
        !cases.iter().any(|case| (!has_guards || is_about_integers(*case)) && self.is_solved(*case))
    }

    /// Whether it holds of the solution, and speaks only of atoms in play.
    fn is_solved(&self, formula: Term) -> bool {
        let operands = formula.children();
        let comparison = match formula.op() {
            Some(Op::And) => return operands.iter().all(|part| self.is_solved(*part)),
            Some(Op::Or) => return operands.iter().any(|part| self.is_solved(*part)),
            Some(Op::Not) => operands[0],
            _ => formula,
        };
        let is_in_play =
            |side: Term| side.polynomial().varying().iter().all(|part| self.atoms.contains(&product(&part.0)));
        match comparison.op() {
            Some(Op::NonNegative | Op::Zero) => self.holds_now(formula) && is_in_play(comparison.children()[0]),
            _ => false,
        }
    }

    /// Puts equations such as `k == 2 * q` into inequalities, which then round to tighter ones. No split finds those.
    fn add_tightenings(&mut self) -> bool {
        let side = |literal: &Term| {
            Some(literal.operands_of(Op::NonNegative)?[0])
                .filter(|side| side.sort() == Sort::Int && side.polynomial().degree() == 1)
        };
        let sides: Vec<(Term, Reasons)> =
            self.asserted.iter().filter_map(|(literal, reasons)| Some((side(literal)?, reasons.clone()))).collect();
        let mut any = false;
        for (equation, reasons) in &sides {
            let polynomial = equation.polynomial();
            let (units, multiples): (Vec<_>, Vec<_>) =
                polynomial.varying().iter().partition(|(_, coefficient)| coefficient.abs() == Number::ONE);
            let ([(atom, sign)], [_, ..]) = (&units[..], &multiples[..]) else { continue };
            let opposite = self.asserted.get(&equation.at_most(0)).filter(|_| !sign.is_negative());
            let Some(opposite) = opposite.map(|implied_by| implied_by.union(reasons)) else { continue };
            self.steps += sides.len();
            for (side, implied_by) in &sides {
                let new = *side - side.divide(atom[0]).0 * *equation;
                if new != *side && new.at_least(0).children() != [new] {
                    any |= self.add(new.at_least(0), implied_by.union(&opposite));
                }
            }
        }
        any
    }

    fn fractional_split(&self) -> Option<Term> {
        self.atoms.iter().filter(|atom| atom.sort() == Sort::Int && atom.op().is_some()).find_map(|atom| {
            let Value(number, slack) = self.simplex.value(*atom);
            let below = if slack.is_negative() { &number.ceil() - &Number::ONE } else { number.floor() };
            let case = (!number.is_whole() || !slack.is_zero()).then(|| atom.at_most(Term::constant(below)))?;
            Some(case).filter(|case| self.is_open(*case))
        })
    }
}
