//! Lemmas about folds. Each follows from the definition by induction on the count.

use tensorproof_c_ir::{Arithmetic, FloatType};

use super::Cache;
use super::literal::sides;
use super::reasons::Reasons;
use super::search::Search;
use crate::logic::float::{self, FloatOp, is_nan, may_be_unrounded};
use crate::logic::{Domain, Op, Sort, Term};

#[derive(Clone, Copy)]
pub struct Fold {
    pub value: Term,
    height: u32,
    pub initial: Term,
    pub count: Term,
    pub step: Term,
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

    pub fn step(&self, done: Term, accumulator: Term) -> Term {
        self.step.instantiate(self.height, &[done, accumulator])
    }

    fn after(&self, count: Term) -> Term {
        Term::apply(Op::Fold(self.height), vec![self.initial, count, self.step])
    }

    fn unfolding(&self, count: Term) -> Term {
        count.above(0).implies(self.after(count).equals(self.step(count - 1, self.after(count - 1))))
    }

    /// Symbols for the steps so far and for the accumulator. Different `uses` get different ones.
    pub fn symbols(&self, cache: &mut Cache, uses: u32) -> [Term; 2] {
        let domains = [(0, Domain::INTEGER), (1, self.value.sort().domain())];
        domains.map(|(position, domain)| cache.witness([self.value; 2], 2 * uses + position, domain))
    }

    /// What holds of it whatever else is known. Every case of every goal asks, and each lemma copies the step.
    fn lemmas(&self, with_bounds: bool, cache: &mut Cache) -> Vec<Term> {
        if let Some(known) = cache.fold_lemmas.get(&(self.value, with_bounds)) {
            return known.clone();
        }
        let mut lemmas: Vec<_> = self.addends(cache).into_iter().flatten().map(|addend| addend.lemma).collect();
        lemmas.extend(self.extreme(cache).or_else(|| self.float_sum(cache)));
        lemmas.extend(self.search(cache));
        lemmas.extend(with_bounds.then(|| self.sum(cache)).flatten());
        cache.fold_lemmas.insert((self.value, with_bounds), lemmas.clone());
        lemmas
    }

    /// The additions that make up a sum of floats.
    pub fn addends(&self, cache: &mut Cache) -> Option<Vec<Addend>> {
        let [done, accumulator] = self.symbols(cache, 0);
        let mut found = Vec::new();
        let nest = Nest { guard: done.indexes(self.count), loops: vec![(done, self.count)] };
        collect_addends(self.step(done, accumulator), accumulator, &nest, cache, &mut found)?;
        let addend = |(operand, nest, ty): (Term, Nest, FloatType)| {
            let is_plain = nest.guard == done.indexes(self.count);
            let operand = if is_plain { operand } else { nest.guard.ite(operand, 0.into()) };
            // Each of these is largest, or least, at some values of the loop variables.
            let mut at_extreme = |of: Term, which: u32| -> Vec<(Term, Term)> {
                let pick =
                    |(variable, _): &(Term, Term)| (*variable, cache.witness([of, *variable], which, Domain::INTEGER));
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

    /// For a running maximum or minimum, perhaps nested: it bounds every element, and is one of them or the initial value.
    fn extreme(&self, cache: &mut Cache) -> Option<Term> {
        let [done, accumulator] = self.symbols(cache, 0);
        let nest = Nest { guard: done.indexes(self.count), loops: vec![(done, self.count)] };
        let Rival { element, nest, sign, minds_nan } =
            find_rival(self.step(done, accumulator), accumulator, nest, cache)?;
        let [chosen, spoilt] = [2, 3].map(|which| {
            let pick = |(variable, _): &(Term, Term)| {
                (*variable, cache.witness([self.value, *variable], which, Domain::INTEGER))
            };
            nest.loops.iter().map(pick).collect::<Vec<_>>()
        });
        let mut lemma = self.value.equals(self.initial) | (nest.guard & self.value.equals(element)).substitute(&chosen);
        if let Some(sign) = sign {
            let bounds = |bounded: Term| ((self.value - bounded) * sign).at_least(0);
            let variables: Vec<Term> = nest.loops.iter().map(|(variable, _)| *variable).collect();
            lemma = lemma & bounds(self.initial) & Term::forall(&variables, nest.guard.implies(bounds(element)));
        }
        let has_nan = is_nan(self.initial) | (nest.guard & is_nan(element)).substitute(&spoilt);
        Some(if minds_nan { has_nan | lemma } else { lemma })
    }

    /// For an exact sum: it lies between the count times its least and its greatest term.
    fn sum(&self, cache: &mut Cache) -> Option<Term> {
        let [done, accumulator] = self.symbols(cache, 0);
        let term = Some(self.step(done, accumulator) - accumulator).filter(|term| !term.mentions(&[accumulator]))?;
        let total = self.value - self.initial;
        if let Some((first, strides)) = term.strides(&[done]).filter(|_| term.sort() == Sort::Int)
            && let [(_, rise)] = strides[..]
        {
            return Some(
                self.count.above(0).implies((total * 2).equals(self.count * (first * 2 + rise * (self.count - 1)))),
            );
        }
        let [low, high] = [1, 2].map(|uses| self.symbols(cache, uses)[0]);
        let [least, greatest] = [low, high].map(|at| term.substitute(&[(done, at)]));
        let dominates = Term::forall(&[done], done.indexes(self.count).implies(term.at_most(total)));
        let mut lemma = low.indexes(self.count)
            & high.indexes(self.count)
            & least.at_least(0).implies(total.at_least(0) & dominates);
        let [floor, ceiling] = term.plain_bounds(done).unwrap_or([least, greatest]);
        lemma = lemma & total.within(floor * self.count, ceiling * self.count);
        Some(self.count.above(0).implies(lemma))
    }

    /// For a search, which counts up to the first element that stops it and then stays: any fold of integers counts for
    /// some steps, takes another kind of step, and keeps that value unless a later step changes it.
    fn search(&self, cache: &mut Cache) -> Option<Term> {
        let [done, accumulator] = self.symbols(cache, 0);
        let step = self.step(done, accumulator);
        let is_on_position = |test: Term| {
            test.mentions(&[accumulator])
                && test.mentions(&[done])
                && sides(test).iter().all(|side| side.strides(&[done]).is_some())
        };
        let chooses = step
            .polynomial()
            .atoms()
            .any(|atom| atom.operands_of(Op::Ite).is_some_and(|choice| is_on_position(choice[0])));
        (self.value.sort() == Sort::Int && chooses).then_some(())?;
        let [stop, later] = [3, 4].map(|uses| self.symbols(cache, uses)[0]);
        let counts = |at: Term| self.step(at, self.initial + at).equals(self.initial + at + 1);
        let kept = self.step(stop, self.initial + stop);
        let changes = later.within(stop + 1, self.count - 1) & !self.step(later, kept).equals(kept);
        let end = stop
            .below(self.count)
            .ite(!counts(stop) & (self.value.equals(kept) | changes), self.value.equals(self.initial + stop));
        let so_far = Term::forall(&[done], done.indexes(stop).implies(counts(done)));
        Some(self.count.above(0).implies(stop.within(0, self.count) & so_far & end))
    }

    /// A sum of floats that are not negative is at least each of them.
    fn float_sum(&self, cache: &mut Cache) -> Option<Term> {
        let [Addend { least, greatest, ref counts, .. }] = self.addends(cache)?[..] else { return None };
        let [done, accumulator] = self.symbols(cache, 0);
        let step = self.step(done, accumulator);
        let operand = step.children().into_iter().find(|operand| *operand != accumulator)?;
        // A product that is not rounded may exceed the rounded sum, but by less than the next float does.
        let is_covered = match may_be_unrounded(operand) {
            true => operand.at_most(self.value * 2 + float::constant(f32::MIN_POSITIVE.into())),
            false => operand.at_most(self.value),
        };
        let each = Term::forall(&[done], done.indexes(self.count).implies(is_covered));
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

impl Nest {
    fn around(&self, done: Term, count: Term) -> Self {
        Self { guard: self.guard & done.indexes(count), loops: [&self.loops[..], &[(done, count)]].concat() }
    }
}

/// What a step of a running maximum or minimum may take in place of the accumulator.
struct Rival {
    element: Term,
    nest: Nest,
    /// 1 where the greater is taken, and -1 where the lesser is.
    sign: Option<i128>,
    /// Whether that is so only while no element is NaN.
    minds_nan: bool,
}

fn find_rival(step: Term, accumulator: Term, nest: Nest, cache: &mut Cache) -> Option<Rival> {
    let is_free = |term: Term| !term.mentions(&[accumulator]);
    match (step.op()?, &step.children()[..]) {
        (Op::Fold(_), &[initial, count, body]) if initial == accumulator && is_free(count) && is_free(body) => {
            let inner = Fold::of(step)?;
            let [done, accumulator] = inner.symbols(cache, 0);
            return find_rival(inner.step(done, accumulator), accumulator, nest.around(done, count), cache);
        }
        (Op::Ite, &[test, a, b]) if is_free(test) && [a, b].contains(&accumulator) && !is_free(a) && !is_free(b) => {
            let (test, taken) = if b == accumulator { (test, a) } else { (!test, b) };
            return find_rival(taken, accumulator, Nest { guard: nest.guard & test, ..nest }, cache);
        }
        _ => {}
    }
    let mut element = step;
    while let Some(branches) = element.operands_of(Op::Ite).filter(|_| !is_free(element)) {
        element = branches[if branches[1] == accumulator { 2 } else { 1 }];
    }
    // While no element is NaN, neither is the accumulator.
    let plain = step.given(is_nan(accumulator), false).given(is_nan(element), false);
    let test = match plain.operands_of(Op::Ite).filter(|_| is_free(element))?[..] {
        [test, kept, taken] if (kept, taken) == (accumulator, element) => !test,
        [test, taken, kept] if (kept, taken) == (accumulator, element) => test,
        _ => return None,
    };
    let (fixed, moving): (Vec<Term>, Vec<Term>) = test.conjuncts().iter().partition(|part| is_free(**part));
    let gains = |sign: &i128| {
        let gain = (element - accumulator) * *sign;
        moving == [gain.above(0)] || moving == [gain.at_least(0)]
    };
    // A NaN may be taken although a condition fails, unless the condition alone decides the step.
    let minds_nan = plain != step;
    let decides = |condition: &Term| step.given(*condition, false) == accumulator;
    (!minds_nan || fixed.iter().all(decides)).then_some(())?;
    let nest = Nest { guard: nest.guard & Term::all(fixed), ..nest };
    Some(Rival { element, nest, sign: [1, -1].into_iter().find(gains), minds_nan })
}

fn collect_addends(
    value: Term,
    accumulator: Term,
    nest: &Nest,
    cache: &mut Cache,
    found: &mut Vec<(Term, Nest, FloatType)>,
) -> Option<()> {
    let is_free = |term: Term| !term.mentions(&[accumulator]);
    match (value.op()?, &value.children()[..]) {
        _ if value == accumulator => Some(()),
        _ if found.len() > 16 => None,
        (Op::Float(FloatOp::Arithmetic(Arithmetic::Add), ty), &[a, b]) if is_free(a) != is_free(b) => {
            let (rest, operand) = if is_free(b) { (a, b) } else { (b, a) };
            found.push((operand, nest.clone(), ty));
            collect_addends(rest, accumulator, nest, cache, found)
        }
        (Op::Ite, &[test, a, b]) if is_free(test) => {
            [(test, a), (!test, b)].into_iter().try_for_each(|(test, branch)| {
                collect_addends(branch, accumulator, &Nest { guard: nest.guard & test, ..nest.clone() }, cache, found)
            })
        }
        (Op::Fold(_), &[initial, count, step]) if is_free(count) && is_free(step) => {
            let inner = Fold::of(value)?;
            let [done, inner_accumulator] = inner.symbols(cache, 0);
            collect_addends(
                inner.step(done, inner_accumulator),
                inner_accumulator,
                &nest.around(done, count),
                cache,
                found,
            )?;
            collect_addends(initial, accumulator, nest, cache, found)
        }
        _ => None,
    }
}

impl Search<'_> {
    /// Takes the last step off each fold whose predecessor is in play, or that is a size.
    pub fn add_unfoldings(&mut self) -> bool {
        let folds = self.folds();
        let mut lemmas = Vec::new();
        for fold in folds.iter().filter(|fold| !self.derived.contains(&fold.value)).copied().collect::<Vec<_>>() {
            self.steps += 2;
            let follows = |other: &Fold| other.step == fold.step && (fold.count - other.count).as_int() == Some(1);
            let [done, accumulator] = fold.symbols(&mut self.prover.cache, 0);
            let is_sum = !(fold.step(done, accumulator) - accumulator).mentions(&[accumulator]);
            let is_size = fold.value.sort() == Sort::Int && (!is_sum || self.is_quantified_over(&fold));
            let is_wanted = self.progress.is_thorough || is_size || folds.iter().any(follows);
            let counts = [(is_wanted, fold.count), (is_size && self.is_quantified_over(&fold), fold.count + 1)];
            for (_, count) in counts.into_iter().filter(|(is_wanted, _)| *is_wanted) {
                let brought = [fold.after(count), fold.after(count - 1)];
                self.derived.extend(brought.into_iter().filter(|atom| !self.atoms.contains(atom)));
                lemmas.push(fold.unfolding(count));
            }
        }
        lemmas.into_iter().fold(false, |any, lemma| self.add_lemma(lemma) | any)
    }

    /// Restates each fold without the integers that are known to equal older terms, so that equal folds become one.
    /// A sum of equal terms is a product with its count, and is restated too.
    pub fn add_restatements(&mut self) -> bool {
        let is_fold =
            |atom: &Term| matches!(atom.op(), Some(Op::Fold(_))) || (atom.op().is_none() && atom.sort() == Sort::Real);
        let folds: Vec<Term> =
            self.atoms.iter().copied().filter(|atom| is_fold(atom) && !self.restated.contains(atom)).collect();
        let (values, mut any) = (if folds.is_empty() { Vec::new() } else { self.known_values() }, false);
        for fold in folds {
            let (mut plain, mut reasons) = (fold, Reasons::default());
            for (symbol, value, implied_by) in &values {
                let new = plain.substitute(&[(*symbol, *value)]);
                (plain, reasons) = (new, if new == plain { reasons } else { reasons.union(implied_by) });
            }
            self.steps += 1 + values.len();
            if plain != fold {
                self.restated.insert(fold);
                any |= self.add(fold.equals(plain), reasons);
            }
        }
        any
    }

    /// Symbols with the values that an equation or their bounds give them, the newest first.
    fn known_values(&self) -> Vec<(Term, Term, Reasons)> {
        let is_symbol = |atom: &Term| matches!(atom.op(), Some(Op::Symbol(_))) && atom.sort() == Sort::Int;
        let bounded = self.atoms.iter().copied().filter(is_symbol).filter_map(|symbol| {
            let (low, high) = (self.simplex.bound(symbol, false)?, self.simplex.bound(symbol, true)?);
            (low.value == high.value)
                .then(|| (symbol, Term::constant(low.value.0.clone()), low.reasons.union(&high.reasons)))
        });
        let equated = self.asserted.iter().filter_map(|(literal, reasons)| {
            let side = Some(literal.operands_of(Op::Zero)?[0]).filter(|side| side.sort() == Sort::Int)?;
            let symbol = side.children().into_iter().max().filter(is_symbol)?;
            let value =
                Some(symbol - side).filter(|value| value.polynomial().degree() == 1 && !value.mentions(&[symbol]))?;
            Some((symbol, value, reasons.clone()))
        });
        let mut values: Vec<_> = equated.chain(bounded).collect();
        values.sort_by_key(|(symbol, ..)| std::cmp::Reverse(*symbol));
        values
    }

    pub fn folds(&self) -> Vec<Fold> {
        self.atoms.iter().filter(|atom| !self.restated.contains(*atom)).filter_map(|atom| Fold::of(*atom)).collect()
    }

    /// Sums of reals are mostly compared with others, so their bounds wait for `is_late`.
    pub fn add_fold_lemmas(&mut self, is_late: bool) -> bool {
        let folds = self.folds();
        let mut lemmas = self.equal_stretches(&folds);
        for (position, fold) in folds.iter().enumerate() {
            self.steps += 20;
            let is_compared = is_late || !matches!(fold.step.op(), Some(Op::Float(..)));
            for other in folds[..position].iter().filter(|other| is_compared && other.step != fold.step) {
                lemmas.extend(self.sameness(fold, other));
            }
            lemmas.extend(fold.lemmas(is_late || fold.value.sort() == Sort::Int, &mut self.prover.cache));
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
        let done = self.prover.cache.witness(about, 0, Domain::INTEGER);
        let accumulator = self.prover.cache.witness(about, 1, a.value.sort().domain());
        let differs = done.indexes(a.count) & !a.step(done, accumulator).equals(b.step(done, accumulator));
        Some(a.value.equals(b.value) | !alike | differs)
    }
}
