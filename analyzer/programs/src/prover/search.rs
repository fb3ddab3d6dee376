//! The search through cases. It skips each choice that a contradiction did not depend on.

use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::literal::inequality;
use super::reasons::{Reason, Reasons};
use super::simplex::{Bound, Simplex, Value, product};
use super::{Prover, Question, Subject, definitions, family, integer_family, subjects};
use crate::logic::{Address, Number, Op, Term, TermMap, TermSet};

const DEEPEST: usize = 600;
const LONGEST_LEARNED: usize = 4;

/// The search ended without a proof, at these values.
pub struct Stop(pub TermMap<Number>);

pub struct Search<'a> {
    pub prover: &'a mut Prover,
    pub question: &'a Question<'a>,
    pub simplex: Simplex,
    /// All that holds in the present case.
    pub asserted: IndexMap<Term, Reasons, FxBuildHasher>,
    /// The atoms and products in play.
    pub atoms: IndexSet<Term, FxBuildHasher>,
    /// The disjunctions, each with its cases.
    choices: Vec<(Rc<[Term]>, Reasons)>,
    /// The case chosen at each depth.
    path: Vec<Term>,
    /// Disjunctions that refuted cases showed, which hold in every case.
    learned: Vec<(Rc<[Term]>, Reasons)>,
    /// Formulas to assert, the last first.
    agenda: Vec<(Term, Reasons)>,
    awake: IndexSet<Subject, FxBuildHasher>,
    guard: TermSet,
    guard_about: FxHashMap<Subject, Vec<Term>>,
    /// Atoms that only lemmas brought in, about which no further lemmas of that kind are made.
    pub derived: TermSet,
    /// Folds that are known to equal a plainer one, which stands for them.
    pub restated: IndexSet<Term, FxBuildHasher>,
    /// For each quantifier that is denied, values at which its body fails.
    pub examples: Vec<(Term, Vec<Term>)>,
    /// Cells that came into play as the neighbours of others, in an instance such as `a[k] <= a[k + 1]`.
    pub neighbours: TermSet,
    limits: TermMap<Option<(Term, bool, Value)>>,
    pub progress: Progress,
    pub steps: usize,
}

/// How far the present case has gone.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub depth: usize,
    pub rounds: usize,
    pub guesses: usize,
    /// Whether the likely steps are used up, so that every step is tried.
    pub is_thorough: bool,
}

pub enum Next {
    Propagate,
    Split(Term),
    Contradiction(Reasons),
    Stuck,
}

impl<'a> Search<'a> {
    pub fn new(prover: &'a mut Prover, question: &'a Question<'a>) -> Self {
        let mut guard_about: FxHashMap<Subject, Vec<Term>> = FxHashMap::default();
        for condition in question.guard {
            subjects(*condition)
                .into_iter()
                .for_each(|subject| guard_about.entry(subject).or_default().push(*condition));
        }
        Self {
            prover,
            question,
            simplex: Simplex::default(),
            asserted: IndexMap::default(),
            atoms: IndexSet::default(),
            choices: Vec::new(),
            path: Vec::new(),
            learned: Vec::new(),
            agenda: Vec::new(),
            awake: IndexSet::default(),
            guard: question.guard.iter().copied().collect(),
            guard_about,
            derived: TermSet::default(),
            restated: IndexSet::default(),
            examples: Vec::new(),
            neighbours: TermSet::default(),
            limits: TermMap::default(),
            progress: Progress::default(),
            steps: 0,
        }
    }

    /// The reasons for which the formula cannot hold.
    pub fn refute(&mut self, formula: Term) -> Result<Reasons, Stop> {
        if formula.is(true) {
            self.wake_all();
        }
        self.add(formula, Reasons::default());
        let outcome = self.close();
        self.prover.wasted += if outcome.is_err() { self.steps + self.simplex.steps } else { 0 };
        outcome
    }

    /// Whether the formula is news.
    pub fn add(&mut self, formula: Term, reasons: Reasons) -> bool {
        let is_new = !formula.is(true) && !self.asserted.contains_key(&formula);
        self.agenda.extend(is_new.then_some((formula, reasons)));
        is_new
    }

    pub fn add_lemma(&mut self, lemma: Term) -> bool {
        self.add(lemma, Reasons::default())
    }

    fn close(&mut self) -> Result<Reasons, Stop> {
        loop {
            if self.steps + self.simplex.steps > self.question.effort.steps()
                || self.progress.depth > DEEPEST
                || self.prover.deadline.has_passed()
            {
                return Err(Stop(TermMap::default()));
            }
            let next = self.propagate().map_or_else(Next::Contradiction, |()| self.next());
            let case = match next {
                Next::Propagate => continue,
                Next::Split(case) => case,
                Next::Contradiction(reasons) => {
                    self.agenda.clear();
                    return Ok(reasons);
                }
                Next::Stuck => {
                    return Err(Stop(self.atoms.iter().map(|atom| (*atom, self.simplex.value(*atom).0)).collect()));
                }
            };
            let sizes = [
                self.asserted.len(),
                self.atoms.len(),
                self.choices.len(),
                self.awake.len(),
                self.examples.len(),
                self.restated.len(),
            ];
            let (mark, progress, reason) = (self.simplex.mark(), self.progress, Reason::Case(self.progress.depth));
            self.path.truncate(self.progress.depth);
            self.path.push(case);
            self.progress.depth += 1;
            self.add(case, Reasons::from_iter([reason]));
            let reasons = self.close()?;
            if !reasons.contains(reason) {
                return Ok(reasons);
            }
            self.simplex.restore(mark);
            self.asserted.truncate(sizes[0]);
            self.atoms.truncate(sizes[1]);
            self.choices.truncate(sizes[2]);
            self.awake.truncate(sizes[3]);
            self.examples.truncate(sizes[4]);
            self.restated.truncate(sizes[5]);
            self.progress = progress;
            self.learn(&reasons);
            self.add(!case, reasons.without(reason));
        }
    }

    fn learn(&mut self, reasons: &Reasons) {
        let chosen = |reason: &Reason| if let Reason::Case(depth) = reason { Some(self.path[*depth]) } else { None };
        let cases: Rc<[Term]> = reasons.all().iter().filter_map(chosen).map(|case| !case).collect();
        if cases.len() <= LONGEST_LEARNED && cases.len() <= self.progress.depth {
            self.learned
                .push((cases, reasons.all().iter().copied().filter(|reason| chosen(reason).is_none()).collect()));
        }
    }

    pub fn is_open(&self, case: Term) -> bool {
        !case.is(true) && !case.is(false) && !self.asserted.contains_key(&case) && !self.asserted.contains_key(&!case)
    }

    /// Asserts the agenda and each disjunction's last case, and solves the linear part.
    fn propagate(&mut self) -> Result<(), Reasons> {
        loop {
            while let Some((formula, reasons)) = self.agenda.pop() {
                self.assert(formula, reasons)?;
            }
            for position in 0..self.choices.len() + self.learned.len() {
                let (cases, mut reasons) =
                    self.choices.get(position).unwrap_or_else(|| &self.learned[position - self.choices.len()]).clone();
                let Some(open) = self.open_cases(&cases).filter(|open| open.len() < 2) else { continue };
                for case in cases.iter().filter(|case| !open.contains(case)) {
                    reasons = reasons.union(&self.settled(*case).map(|(_, settled_by)| settled_by).unwrap_or_default());
                }
                self.add(open.first().copied().ok_or_else(|| reasons.clone())?, reasons);
            }
            self.steps += 1 + (self.choices.len() + self.learned.len()) / 4;
            if self.agenda.is_empty() {
                return self.simplex.solve();
            }
        }
    }

    /// The open cases of each disjunction that has no true one yet.
    pub fn undecided(&mut self) -> Vec<Vec<Term>> {
        let choices = std::mem::take(&mut self.choices);
        let undecided = choices.iter().filter_map(|(cases, _)| self.open_cases(cases)).collect();
        self.choices = choices;
        undecided
    }

    fn open_cases(&mut self, cases: &[Term]) -> Option<Vec<Term>> {
        if cases.iter().any(|case| self.asserted.contains_key(case)) {
            return None;
        }
        let mut open = Vec::new();
        for case in cases {
            match self.settled(*case) {
                Some((true, _)) => return None,
                Some((false, _)) => {}
                None => open.push(*case),
            }
        }
        Some(open)
    }

    /// The truth of a formula, where it is plain from what was asserted.
    pub fn settled(&mut self, formula: Term) -> Option<(bool, Reasons)> {
        for (asked, truth) in [(formula, true), (!formula, false)] {
            if let Some(reasons) = self.asserted.get(&asked) {
                return Some((truth, reasons.clone()));
            }
            if let Some((form, is_upper, limit)) = self.limit(asked)
                && let Some(bound) = self.simplex.bound(form, is_upper)
                && if is_upper { bound.value <= limit } else { bound.value >= limit }
            {
                return Some((truth, bound.reasons.clone()));
            }
        }
        let parts = formula.operands_of(Op::And)?;
        parts
            .into_iter()
            .filter(|part| part.op() != Some(Op::Or))
            .find_map(|part| self.settled(part).filter(|(truth, _)| !truth))
    }

    /// Why the linear part implies an inequality whose atoms are in play.
    pub fn implies(&mut self, literal: Term) -> Option<Reasons> {
        if let Some((truth, reasons)) = self.settled(literal) {
            return truth.then_some(reasons);
        }
        let (form, is_upper, value) = self.limit(!literal).filter(|_| self.holds_now(literal))?;
        let mark = self.simplex.mark();
        let denied = self.simplex.restrict(form, is_upper, Bound { value, reasons: Reasons::default() });
        let reasons = denied.and_then(|()| self.simplex.solve()).err();
        self.simplex.restore(mark);
        self.simplex.solve().ok().and(reasons)
    }

    /// An inequality as a bound on a polynomial whose last coefficient is positive.
    fn limit(&mut self, literal: Term) -> Option<(Term, bool, Value)> {
        let compute = || {
            let (side, is_strict) = inequality(literal)?;
            let polynomial = side.polynomial();
            let constant = polynomial.constant();
            let (form, margin) = (side - Term::constant(constant.clone()), Number::from(i128::from(is_strict)));
            Some(match polynomial.parts().last()?.1.is_negative() {
                true => (-form, true, Value(constant, -&margin)),
                false => (form, false, Value(-&constant, margin)),
            })
        };
        self.limits.entry(literal).or_insert_with(compute).clone()
    }

    /// Whether the solution of the linear part satisfies the formula.
    pub fn holds_now(&self, formula: Term) -> bool {
        let operands = formula.children();
        match formula.op() {
            Some(Op::And) => operands.iter().all(|part| self.holds_now(*part)),
            Some(Op::Or) => operands.len() <= 8 && operands.iter().any(|part| self.holds_now(*part)),
            Some(Op::NonNegative) => self.simplex.value(operands[0]) >= Value::ZERO,
            Some(Op::Zero) => self.simplex.value(operands[0]) == Value::ZERO,
            Some(Op::Not) if matches!(operands[0].op(), Some(Op::NonNegative | Op::Zero)) => {
                !self.holds_now(operands[0])
            }
            _ => true,
        }
    }

    fn assert(&mut self, formula: Term, reasons: Reasons) -> Result<(), Reasons> {
        if self.asserted.contains_key(&formula) {
            return Ok(());
        }
        self.steps += 2;
        if let Some(opposite) = self.asserted.get(&!formula) {
            return Err(opposite.union(&reasons));
        }
        self.asserted.insert(formula, reasons.clone());
        let operands = formula.children();
        if let Some((form, is_upper, value)) = self.limit(formula) {
            self.notice(form)?;
            return self.simplex.restrict(form, is_upper, Bound { value, reasons });
        }
        match (formula.op(), operands.first().and_then(|inner| inner.op())) {
            (Some(Op::And), _) => self.agenda.extend(operands.into_iter().rev().map(|part| (part, reasons.clone()))),
            (Some(Op::Or), _) => self.choices.push((operands.into(), reasons)),
            (Some(Op::Zero), _) => _ = self.add(operands[0].at_least(0) & operands[0].at_most(0), reasons),
            (Some(Op::Not), Some(Op::Zero)) => {
                let side = operands[0].children()[0];
                self.notice(side)?;
                self.add(side.below(0) | side.above(0), reasons);
            }
            (Some(Op::Not), Some(Op::Forall(height))) => {
                let inner = operands[0].children();
                let example = |(position, variable): (u32, &Term)| {
                    self.prover.cache.witness([formula; 2], position, variable.sort().domain())
                };
                let example: Vec<Term> = (0..).zip(&inner[1..]).map(example).collect();
                self.add(!inner[0].instantiate(height, &example), reasons);
                self.examples.push((operands[0], example));
            }
            (Some(Op::Not), _) => self.notice(operands[0])?,
            (Some(Op::Symbol(_)), _) => self.notice(formula)?,
            _ => {}
        }
        Ok(())
    }

    /// Brings the atoms of a term into play, with all that is known of them.
    pub fn notice(&mut self, term: Term) -> Result<(), Reasons> {
        let units = term.polynomial().varying().iter().map(|(atoms, _)| product(atoms)).collect::<Vec<_>>();
        for unit in units {
            if !self.atoms.insert(unit) {
                continue;
            }
            self.steps += 4;
            let range = unit.range();
            for (is_upper, end) in [(false, range.low()), (true, range.high())] {
                if let Some(end) = end {
                    let bound = Bound { value: Value::exactly(end.into()), reasons: Reasons::default() };
                    self.simplex.restrict(unit, is_upper, bound)?;
                }
            }
            let operands = unit.children();
            let plain = match unit.op() {
                Some(Op::Ite) => 0,
                Some(Op::Fold(_)) => 2,
                _ => operands.len(),
            };
            operands[..plain].iter().try_for_each(|operand| self.notice_operand(unit, *operand))?;
            let definition = *self.prover.cache.definitions.entry(unit).or_insert_with(|| definitions::of(unit));
            self.add_lemma(definition);
            self.wake(Subject::Atom(unit));
            family(unit).into_iter().for_each(|subject| self.wake(subject));
            if let Some(Op::Symbol(symbol)) = unit.op().filter(|_| !operands.is_empty()) {
                self.wake(Subject::Function(symbol));
            }
        }
        Ok(())
    }

    /// The address of a cell matters only once it may be that of another, which [`Self::add_congruences`] sees.
    fn notice_operand(&mut self, atom: Term, operand: Term) -> Result<(), Reasons> {
        if !matches!(atom.op(), Some(Op::Symbol(_))) {
            return self.notice(operand);
        }
        let polynomial = operand.polynomial();
        let is_alone = polynomial.varying().len() == 1;
        let mut units = polynomial.varying().iter().map(|(atoms, _)| product(atoms));
        units.try_for_each(|unit| match unit.address() {
            Some(Address::Start) => Ok(()),
            Some(Address::Other) if is_alone && operand == atom.children()[0] => Ok(()),
            _ => self.notice(unit),
        })
    }

    fn wake(&mut self, subject: Subject) {
        if !self.awake.insert(subject) {
            return;
        }
        for condition in self.guard_about.get(&subject).cloned().unwrap_or_default() {
            self.add_lemma(condition);
        }
        let positions = self.prover.speaking_of.get(&subject).map_or(&[][..], Vec::as_slice);
        let known: Vec<usize> =
            positions.iter().copied().take_while(|position| *position < self.question.known).collect();
        known.into_iter().for_each(|position| self.use_hypothesis(position));
    }

    /// Brings in what is known of other cells of the arrays of integers in play. Gives whether there was any.
    pub fn wake_integer_arrays(&mut self) -> bool {
        let arrays: Vec<Subject> = self.atoms.iter().filter_map(|atom| integer_family(*atom)).collect();
        arrays.into_iter().for_each(|array| self.wake(array));
        !self.agenda.is_empty()
    }

    pub fn wake_all(&mut self) {
        self.agenda.extend(self.question.guard.iter().map(|condition| (*condition, Reasons::default())));
        (0..self.question.known).for_each(|position| self.use_hypothesis(position));
    }

    fn use_hypothesis(&mut self, position: usize) {
        let hypothesis = &self.prover.hypotheses[position];
        if !hypothesis.counts_for(self.question) {
            return;
        }
        let missing: Vec<Term> =
            hypothesis.guard.iter().filter(|part| !self.guard.contains(part)).map(|part| !*part).collect();
        if !missing.iter().any(|opposite| self.guard.contains(opposite)) {
            let reasons = hypothesis.tag.map(Reason::Tag).into_iter().collect();
            self.add(Term::any(missing) | hypothesis.formula, reasons);
        }
    }
}
