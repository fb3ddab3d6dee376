//! Lemmas about folds. Each follows from the definition by induction on the count.

use tensorproof_c_ir::{Arithmetic, FloatType};

use super::Memory;
use super::search::Search;
use crate::logic::float::{FloatOp, is_nan};
use crate::logic::{Domain, Op, Sort, Term};

#[derive(Clone, Copy)]
pub struct Fold {
    pub value: Term,
    height: u32,
    pub initial: Term,
    count: Term,
    step: Term,
}

/// One addition inside a sum of floats, perhaps nested: its least and greatest operands, which are zero where it is
/// skipped, and the greatest counts of the loops around it.
pub struct Addend {
    pub least: Term,
    pub greatest: Term,
    pub counts: Vec<Term>,
    pub ty: FloatType,
    /// That an addition which every step makes has its extremes at steps that are taken.
    lemma: Term,
}

impl Fold {
    pub fn of(value: Term) -> Option<Self> {
        let (Op::Fold(height), &[initial, count, step]) = (value.op()?, &value.children()[..]) else { return None };
        Some(Self { value, height, initial, count, step })
    }

    fn step(&self, done: Term, accumulator: Term) -> Term {
        self.step.instantiate(self.height, &[done, accumulator])
    }

    fn after(&self, count: Term) -> Term {
        Term::apply(Op::Fold(self.height), vec![self.initial, count, self.step])
    }

    fn unfolding(&self, count: Term) -> Term {
        count.above(0).implies(self.after(count).equals(self.step(count - 1, self.after(count - 1))))
    }

    /// Symbols for the steps so far and for the accumulator. Different `uses` get different ones.
    fn symbols(&self, memory: &mut Memory, uses: u32) -> [Term; 2] {
        let domains = [(0, Domain::INTEGER), (1, self.value.sort().domain())];
        domains.map(|(position, domain)| memory.witness([self.value; 2], 2 * uses + position, domain))
    }

    /// The additions that make up a sum of floats.
    pub fn addends(&self, memory: &mut Memory) -> Option<Vec<Addend>> {
        let [done, accumulator] = self.symbols(memory, 0);
        let mut found = Vec::new();
        let nest = Nest { guard: done.indexes(self.count), loops: vec![(done, self.count)] };
        collect_addends(self.step(done, accumulator), accumulator, &nest, memory, &mut found)?;
        let addend = |(operand, nest, ty): (Term, Nest, FloatType)| {
            let is_plain = nest.guard == done.indexes(self.count);
            let operand = if is_plain { operand } else { nest.guard.ite(operand, 0.into()) };
            // Each of these is largest, or least, at some values of the loop variables.
            let mut at_extreme = |of: Term, which: u32| -> Vec<(Term, Term)> {
                let pick =
                    |(variable, _): &(Term, Term)| (*variable, memory.witness([of, *variable], which, Domain::INTEGER));
                nest.loops.iter().map(pick).collect()
            };
            let counts = nest.loops.iter().map(|(_, count)| count.substitute(&at_extreme(*count, 1))).collect();
            let ends = [0, 1].map(|which| at_extreme(operand, which));
            let inside = Term::all(ends.iter().filter(|_| is_plain).map(|end| nest.guard.substitute(end)));
            let [least, greatest] = ends.map(|end| operand.substitute(&end));
            Addend { least, greatest, counts, ty, lemma: inside | self.count.at_most(0) }
        };
        Some(found.into_iter().map(addend).collect())
    }

    /// For a running maximum or minimum: it bounds every element, and is one of them or the initial value.
    fn extreme(&self, memory: &mut Memory) -> Option<Term> {
        let [done, accumulator] = self.symbols(memory, 0);
        let step = self.step(done, accumulator);
        let mut element = step;
        while let Some(branches) = element.operands_of(Op::Ite).filter(|_| element.mentions(&[accumulator])) {
            element = branches[if branches[1] == accumulator { 2 } else { 1 }];
        }
        // While no element is NaN, neither is the accumulator.
        let nans = [is_nan(accumulator), is_nan(element)];
        let plain = step.rewrite(&mut |part| {
            nans.contains(&part).then(|| Term::bool(false)).or_else(|| nans.contains(&!part).then(|| Term::bool(true)))
        });
        let test = match plain.operands_of(Op::Ite).filter(|_| !element.mentions(&[accumulator]))?[..] {
            [test, kept, taken] if (kept, taken) == (accumulator, element) => !test,
            [test, taken, kept] if (kept, taken) == (accumulator, element) => test,
            _ => return None,
        };
        let (moving, fixed): (Vec<Term>, Vec<Term>) =
            test.conjuncts().iter().partition(|part| part.mentions(&[accumulator]));
        let applies = done.indexes(self.count) & Term::all(fixed);
        let [chosen, spoilt] = [1, 2].map(|uses| [(done, self.symbols(memory, uses)[0])]);
        let mut lemma = self.value.equals(self.initial) | (applies & self.value.equals(element)).substitute(&chosen);
        for sign in [1, -1] {
            let gain = (element - accumulator) * sign;
            if moving == [gain.above(0)] || moving == [gain.at_least(0)] {
                let bounds = |bounded: Term| ((self.value - bounded) * sign).at_least(0);
                lemma = lemma & bounds(self.initial) & Term::forall(&[done], applies.implies(bounds(element)));
            }
        }
        let has_nan = is_nan(self.initial) | (done.indexes(self.count) & nans[1]).substitute(&spoilt);
        Some(if plain == step { lemma } else { has_nan | lemma })
    }

    /// For an exact sum: it lies between the count times its least and its greatest term.
    fn sum(&self, memory: &mut Memory) -> Option<Term> {
        let [done, accumulator] = self.symbols(memory, 0);
        let term = Some(self.step(done, accumulator) - accumulator).filter(|term| !term.mentions(&[accumulator]))?;
        let total = self.value - self.initial;
        let [low, high] = [1, 2].map(|uses| self.symbols(memory, uses)[0]);
        let [least, greatest] = [low, high].map(|at| term.substitute(&[(done, at)]));
        let dominates = Term::forall(&[done], done.indexes(self.count).implies(term.at_most(total)));
        let mut lemma = low.indexes(self.count)
            & high.indexes(self.count)
            & least.at_least(0).implies(total.at_least(0) & dominates);
        if term.sort() == Sort::Int {
            let range = term.range();
            let [floor, ceiling] = [(range.low(), least), (range.high(), greatest)]
                .map(|(end, own)| end.filter(|end| end.abs() < 1 << 20).map_or(own, Term::int));
            lemma = lemma & total.within(floor * self.count, ceiling * self.count);
        }
        Some(self.count.above(0).implies(lemma))
    }

    /// A sum of floats that are not negative is at least each of them.
    fn float_sum(&self, memory: &mut Memory) -> Option<Term> {
        let [Addend { least, greatest, ref counts, .. }] = self.addends(memory)?[..] else { return None };
        let [done, accumulator] = self.symbols(memory, 0);
        let step = self.step(done, accumulator);
        let operand = step.children().into_iter().find(|operand| *operand != accumulator)?;
        let each = Term::forall(&[done], done.indexes(self.count).implies(operand.at_most(self.value)));
        let is_plain =
            counts.len() == 1 && matches!(step.op(), Some(Op::Float(FloatOp::Arithmetic(Arithmetic::Add), _)));
        let is_natural = least.at_least(0) & !is_nan(greatest) & self.initial.at_least(0);
        (is_plain && step.children().contains(&accumulator)).then(|| is_natural.implies(each))
    }
}

#[derive(Clone)]
struct Nest {
    guard: Term,
    loops: Vec<(Term, Term)>,
}

fn collect_addends(
    value: Term,
    accumulator: Term,
    nest: &Nest,
    memory: &mut Memory,
    found: &mut Vec<(Term, Nest, FloatType)>,
) -> Option<()> {
    let is_free = |term: Term| !term.mentions(&[accumulator]);
    match (value.op()?, &value.children()[..]) {
        _ if value == accumulator => Some(()),
        _ if found.len() > 16 => None,
        (Op::Float(FloatOp::Arithmetic(Arithmetic::Add), ty), &[a, b]) if is_free(a) != is_free(b) => {
            let (rest, operand) = if is_free(b) { (a, b) } else { (b, a) };
            found.push((operand, nest.clone(), ty));
            collect_addends(rest, accumulator, nest, memory, found)
        }
        (Op::Ite, &[test, a, b]) if is_free(test) => {
            [(test, a), (!test, b)].into_iter().try_for_each(|(test, branch)| {
                collect_addends(branch, accumulator, &Nest { guard: nest.guard & test, ..nest.clone() }, memory, found)
            })
        }
        (Op::Fold(_), &[initial, count, step]) if is_free(count) && is_free(step) => {
            let inner = Fold::of(value)?;
            let [done, own] = inner.symbols(memory, 0);
            let deeper =
                Nest { guard: nest.guard & done.indexes(count), loops: [&nest.loops[..], &[(done, count)]].concat() };
            collect_addends(inner.step(done, own), own, &deeper, memory, found)?;
            collect_addends(initial, accumulator, nest, memory, found)
        }
        _ => None,
    }
}

impl Search<'_> {
    pub fn add_fold_lemmas(&mut self) -> bool {
        let folds: Vec<Fold> = self.atoms.iter().filter_map(|atom| Fold::of(*atom)).collect();
        let mut lemmas = Vec::new();
        for (position, fold) in folds.iter().enumerate() {
            self.steps += 20;
            let is_thorough = self.progress.is_thorough;
            if !self.derived.contains(&fold.value) {
                let follows = |other: &Fold| other.step == fold.step && (fold.count - other.count).as_int() == Some(1);
                let is_size = fold.value.sort() == Sort::Int;
                let mut counts =
                    Vec::from_iter((is_thorough || is_size || folds.iter().any(follows)).then_some(fold.count));
                counts.extend((is_size && self.is_quantified_over(fold)).then_some(fold.count + 1));
                for count in counts {
                    let brought = [fold.after(count), fold.after(count - 1)];
                    self.derived.extend(brought.into_iter().filter(|atom| !self.atoms.contains(atom)));
                    lemmas.push(fold.unfolding(count));
                }
            }
            for other in folds[..position].iter().filter(|other| other.step != fold.step) {
                lemmas.extend(self.sameness(fold, other));
            }
            let memory = &mut self.prover.memory;
            lemmas.extend(fold.addends(memory).into_iter().flatten().map(|addend| addend.lemma));
            lemmas.extend(fold.extreme(memory).or_else(|| fold.float_sum(memory)));
            lemmas.extend((is_thorough || fold.value.sort() == Sort::Int).then(|| fold.sum(memory)).flatten());
        }
        lemmas.into_iter().fold(false, |any, lemma| self.add_lemma(lemma) | any)
    }

    fn is_quantified_over(&self, fold: &Fold) -> bool {
        self.asserted
            .keys()
            .any(|formula| matches!(formula.op(), Some(Op::Forall(_))) && formula.mentions(&[fold.step]))
    }

    /// Two folds are equal unless they start apart, or some step differs.
    fn sameness(&mut self, a: &Fold, b: &Fold) -> Option<Term> {
        let alike = a.count.equals(b.count) & a.initial.equals(b.initial);
        if a.value.sort() != b.value.sort() || !self.holds_now(alike) || self.holds_now(a.value.equals(b.value)) {
            return None;
        }
        let about = [a.value.min(b.value), a.value.max(b.value)];
        let done = self.prover.memory.witness(about, 0, Domain::INTEGER);
        let accumulator = self.prover.memory.witness(about, 1, a.value.sort().domain());
        let differs = done.indexes(a.count) & !a.step(done, accumulator).equals(b.step(done, accumulator));
        Some(a.value.equals(b.value) | !alike | differs)
    }
}
