//! Facts in solved form: a substitution, a range for each symbol, and what those two cannot express.
//!
//! Everything held follows from what was assumed, so dropping a part, or stopping early, is sound.

use std::mem::take;

use rustc_hash::{FxHashMap, FxHashSet};

use super::resolve::{Oracle, resolve};
use crate::gcd;
use crate::size::periodic::Periodic;
use crate::size::{Atom, Cond, Size, Symbol, Term};
use crate::{Interval, Lattice};

/// How often changed ranges are passed on. `x < y and y < x` would go on for ever.
const ROUNDS: usize = 8;
/// How deep one fact may be taken apart.
const DEPTH: u32 = 6;
/// Starts the names of quotients, which never leave this module.
const QUOTIENT: char = '\0';

#[derive(Clone, Default, Debug)]
pub(super) struct Store {
    pub contradictory: bool,
    /// Each symbol's range, and how many symbols were met before it.
    ranges: FxHashMap<Symbol, (Interval, usize)>,
    /// Atoms that equations have eliminated.
    solved: FxHashMap<Atom, Size>,
    /// `h % 32 == 0` is solved as `h = 32 * q`. This says what each such `q` is, in the symbols given.
    quotients: Vec<(Symbol, Size)>,
    /// Each is at least zero.
    pub relations: Vec<Size>,
    /// Disjunctions and disequalities.
    pub choices: Vec<Cond>,
    /// The symbols whose facts are to be looked at again.
    changed: Vec<Symbol>,
}

impl Store {
    pub fn assume(&mut self, cond: &Cond) {
        for size in cond.sizes() {
            each_symbol(size, &mut |symbol| self.meet_range(symbol, Interval::ALL));
        }
        self.add(cond, DEPTH);
        self.propagate();
    }

    pub fn with(&self, cond: &Cond) -> Self {
        let mut store = self.clone();
        store.assume(cond);
        store
    }

    /// Adds that the atom equals the value, and writes the value for it from now on.
    pub fn replace(&mut self, atom: &Atom, value: &Size) {
        self.solve(atom, value, DEPTH);
        self.propagate();
    }

    pub fn range_of(&self, symbol: &Symbol) -> Interval {
        self.ranges.get(symbol).map_or(Interval::ALL, |entry| entry.0)
    }

    /// Orders symbols so that one is usually bounded by earlier ones: parameters, then loops from the outside in.
    pub fn rank(&self, symbol: &Symbol) -> (bool, usize) {
        (matches!(symbol, Symbol::Loop(_)), self.ranges.get(symbol).map_or(usize::MAX, |entry| entry.1))
    }

    pub fn enclose(&self, size: &Size) -> Interval {
        size.enclose(&|symbol| self.range_of(symbol))
    }

    /// The exact range of a sum of floors of one symbol, as far as the symbol's range goes.
    pub fn periodic_range(&self, size: &Size) -> Option<Interval> {
        Periodic::of(size).and_then(|periodic| periodic.range(self.range_of(periodic.symbol)))
    }

    pub fn meet_range(&mut self, symbol: &Symbol, range: Interval) {
        let rank = self.ranges.len();
        let old = &mut self.ranges.entry(symbol.clone()).or_insert((Interval::ALL, rank)).0;
        if !old.leq(&range) {
            *old = old.meet(&range);
            self.contradictory |= old.is_bottom();
            self.touch(symbol);
        }
    }

    /// An equal size without solved atoms, or atoms that the ranges decide.
    pub fn normal(&self, size: &Size) -> Size {
        if self.solved.is_empty() {
            return resolve(size, &mut &*self);
        }
        resolve(&size.rewrite(&mut |atom| self.solved.get(atom).cloned()), &mut &*self)
    }

    /// An equivalent condition on normal sizes, except that a comparison of a lost size becomes `if_lost`.
    pub fn normal_cond(&self, cond: &Cond, if_lost: bool) -> Cond {
        match cond {
            Cond::Constant(_) => cond.clone(),
            Cond::All(parts) => Cond::all(parts.iter().map(|part| self.normal_cond(part, if_lost))),
            Cond::Any(parts) => Cond::any(parts.iter().map(|part| self.normal_cond(part, if_lost))),
            Cond::NonNegative(size) | Cond::Zero(size) | Cond::NonZero(size) => {
                let normal = self.normal(size);
                if normal.is_lost() {
                    return if_lost.into();
                }
                let cond = if normal == *size { cond.clone() } else { cond.map_sizes(&mut |_| normal.clone()) };
                self.decide(&cond).map_or(cond, Cond::Constant)
            }
        }
    }

    /// The truth of a comparison, if the ranges settle it.
    fn decide(&self, cond: &Cond) -> Option<bool> {
        let is_zero = |range: Interval| if range.contains(0) { range.as_point().map(|_| true) } else { Some(false) };
        match cond {
            Cond::Constant(value) => Some(*value),
            Cond::NonNegative(size) => match self.enclose(size) {
                range if range.leq(&Interval::at_least(0)) => Some(true),
                range => range.leq(&Interval::at_most(-1)).then_some(false),
            },
            Cond::Zero(size) => is_zero(self.enclose(size)),
            Cond::NonZero(size) => is_zero(self.enclose(size)).map(|zero| !zero),
            Cond::All(_) | Cond::Any(_) => None,
        }
    }

    /// Writes out the quotients that solving brought in.
    pub fn in_given_symbols(&self, size: &Size) -> Size {
        self.quotients.iter().fold(size.clone(), |size, (symbol, meaning)| {
            let quotient = Size::from(symbol.clone());
            let scale = size.cofactor(&[Atom::Symbol(symbol.clone())]);
            // Where 32 divides h, 16 * (h // 32) reads better as h // 2.
            let tidied = match meaning.as_atom() {
                Some(Atom::Floor(a, m)) if scale != Size::ZERO => m.as_constant().and_then(|m| {
                    let multiple = a - (self.normal(a) - &quotient * m).as_constant()?;
                    let common = scale.terms().iter().map(|t| t.coefficient).fold(gcd(m, scale.constant_term()), gcd);
                    Some(&size - &scale * &quotient + scale.div_floor(common) * multiple.div_floor(m / common))
                }),
                _ => None,
            };
            tidied.unwrap_or(size).substitute(&|named| (named == symbol).then(|| meaning.clone()))
        })
    }

    /// A new symbol for the value of a floor.
    pub fn quotient(&mut self, floor: &Size) -> Symbol {
        let mut names = (self.quotients.len()..usize::MAX).map(|number| Symbol::named(&format!("{QUOTIENT}{number}")));
        let symbol = names.find(|name| !self.ranges.contains_key(name)).unwrap_or(Symbol::Loop(u32::MAX));
        self.quotients.push((symbol.clone(), self.in_given_symbols(floor)));
        self.meet_range(&symbol, self.enclose(floor));
        symbol
    }

    /// The facts that bear on some normal sizes.
    pub fn around(&self, sizes: &[&Size]) -> Self {
        let mut symbols = symbols_of(sizes.iter().copied());
        let (mut relations, mut choices, mut count) = (Vec::new(), Vec::new(), 0);
        while count != symbols.len() {
            relations = connected(&self.relations, &mut symbols, |size| vec![size]);
            count = symbols.len();
            choices = connected(&self.choices, &mut symbols, Cond::sizes);
        }
        symbols.sort_by_key(|symbol| self.rank(symbol));
        let ranges = symbols.iter().enumerate().map(|(rank, s)| (s.clone(), (self.range_of(s), rank))).collect();
        Self { contradictory: self.contradictory, ranges, relations, choices, ..Self::default() }
    }

    /// Every size that a relation or a choice compares.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.relations.iter().chain(self.choices.iter().flat_map(Cond::sizes))
    }

    /// The symbols of which more than a range is known.
    pub fn entangled(&self) -> FxHashSet<Symbol> {
        let solved = self.solved.iter().flat_map(|(atom, value)| [atom.clone().into(), value.clone()]);
        let sizes = solved.chain(self.sizes().chain(self.quotients.iter().map(|(_, meaning)| meaning)).cloned());
        sizes.flat_map(|size| size.symbols()).collect()
    }

    fn touch(&mut self, symbol: &Symbol) {
        if !self.changed.contains(symbol) {
            self.changed.push(symbol.clone());
        }
    }

    fn add(&mut self, cond: &Cond, depth: u32) {
        if self.contradictory {
            return;
        }
        match self.normal_cond(cond, true) {
            Cond::Constant(value) => self.contradictory = !value,
            Cond::All(parts) => parts.iter().for_each(|part| self.add(part, depth)),
            Cond::NonNegative(size) => self.add_relation(size, depth),
            Cond::Zero(size) if self.solve_equation(&size, depth) => {}
            Cond::Zero(size) => {
                self.add_relation(-&size, depth);
                self.add_relation(size, depth);
            }
            Cond::NonZero(size) if self.enclose(&size).low() == Some(0) => self.add(&size.above(0), depth),
            Cond::NonZero(size) if self.enclose(&size).high() == Some(0) => self.add(&size.below(0), depth),
            choice if self.choices.contains(&choice) => {}
            choice => self.choices.push(choice),
        }
    }

    fn add_relation(&mut self, size: Size, depth: u32) {
        self.narrow(&size, Interval::at_least(0));
        if self.contradictory || size.is_lost() || self.enclose(&size).leq(&Interval::at_least(0)) {
            return;
        }
        match self.relations.iter().position(|old| old.terms() == size.terms()) {
            Some(index) if self.relations[index].constant_term() <= size.constant_term() => return,
            Some(index) => self.relations[index] = size.clone(),
            None => self.relations.push(size.clone()),
        }
        let opposed = |a: &Term, b: &Term| a.coefficient == -b.coefficient && a.factors == b.factors;
        let opposite = self.relations.iter().find(|old| {
            old.terms().len() == size.terms().len() && old.terms().iter().zip(size.terms()).all(|(a, b)| opposed(a, b))
        });
        match opposite.map(|old| old.constant_term().saturating_add(size.constant_term())) {
            Some(..0) => self.contradictory = true,
            Some(0) if self.solve_equation(&size, depth) => {}
            _ if depth > 0 => consequences(self, &size).iter().for_each(|cond| self.add(cond, depth / 2)),
            _ => {}
        }
    }

    /// Eliminates a symbol by `size == 0`, if one can be.
    fn solve_equation(&mut self, size: &Size, depth: u32) -> bool {
        let mut candidates: Vec<_> = (size.terms().iter())
            .filter_map(|term| match (&term.factors[..], term.coefficient) {
                ([atom @ Atom::Symbol(symbol)], sign @ (1 | -1)) if !self.solved.contains_key(atom) => {
                    Some((symbol, sign, Size::from(atom.clone()) - size * sign))
                }
                _ => None,
            })
            .filter(|(_, _, value)| depth > 0 && !value.is_lost())
            .collect();
        // A sum's total goes first, since its parts keep their ranges. Then the symbol met last.
        let is_total = |value: &Size| value.terms().iter().all(|term| term.coefficient > 0);
        candidates.sort_by_key(|(symbol, _, value)| std::cmp::Reverse((is_total(value), self.rank(symbol))));
        if let Some((symbol, _, value)) = candidates.iter().find(|(symbol, _, value)| !value.mentions(symbol)) {
            self.solve(&Atom::Symbol((*symbol).clone()), value, depth - 1);
            return true;
        }
        candidates.iter().any(|(symbol, _, value)| {
            let mut inside = value.terms().iter().flat_map(|term| &term.factors).filter(|atom| atom.mentions(symbol));
            let (Some(floor @ Atom::Floor(_, divisor)), None) = (inside.next(), inside.next()) else { return false };
            if divisor.mentions(symbol) || self.enclose(divisor).contains(0) {
                return false;
            }
            let quotient = Size::from(self.quotient(&floor.clone().into()));
            let value = value.rewrite(&mut |atom| (atom == floor).then(|| quotient.clone()));
            self.solve(&Atom::Symbol((*symbol).clone()), &value, depth - 1);
            self.add(&quotient.equals(floor.clone()), 0);
            true
        })
    }

    fn solve(&mut self, atom: &Atom, value: &Size, depth: u32) {
        if value.is_lost() {
            return;
        }
        let may_hold = |old: &Size| if let Atom::Symbol(symbol) = atom { old.mentions(symbol) } else { true };
        for old in self.solved.values_mut().filter(|old| may_hold(old)) {
            *old = old.rewrite(&mut |part| (part == atom).then(|| value.clone()));
        }
        self.solved.insert(atom.clone(), value.clone());
        each_symbol(&atom.clone().into(), &mut |symbol| self.touch(symbol));
        if let Atom::Symbol(symbol) = atom {
            self.add(&value.within(self.range_of(symbol)), depth);
        }
    }

    fn propagate(&mut self) {
        for _ in 0..ROUNDS {
            let changed = take(&mut self.changed);
            if changed.is_empty() || self.contradictory {
                break;
            }
            let stale = |size: &Size| changed.iter().any(|symbol| size.mentions(symbol));
            let relations: Vec<_> = self.relations.extract_if(.., |size| stale(size)).map(Cond::NonNegative).collect();
            let choices: Vec<_> = self.choices.extract_if(.., |cond| cond.sizes().into_iter().any(stale)).collect();
            relations.iter().chain(&choices).for_each(|cond| self.add(cond, DEPTH));
        }
        self.changed.clear();
    }
}

/// What `size >= 0` says of the operands of its atoms.
fn consequences(store: &Store, size: &Size) -> Vec<Cond> {
    let mut conds = Vec::new();
    for term in size.terms() {
        let [atom] = &term.factors[..] else { continue };
        let replaced = |by: &Size| (size + (by - Size::from(atom.clone())) * term.coefficient).at_least(0);
        match (atom, term.coefficient > 0) {
            (Atom::Min(a, b), true) | (Atom::Max(a, b), false) if conds.is_empty() => {
                conds.extend([replaced(a), replaced(b)]);
            }
            (Atom::Floor(_, b), _) if b.as_constant().is_none() && store.enclose(b).low() > Some(0) => {
                conds.extend(without_floor(size, term).map(|size| size.at_least(0)));
            }
            _ => {}
        }
    }
    conds
}

/// A size that is negative exactly when this one is, given that the term is a floor with a positive divisor.
pub(super) fn without_floor(size: &Size, term: &Term) -> Option<Size> {
    let [Atom::Floor(a, b)] = &term.factors[..] else { return None };
    let rest = size - Size::monomial(&term.factors, term.coefficient);
    match term.coefficient {
        1 => Some(a + b * rest),
        -1 => Some(b * (rest + 1) - 1 - a),
        _ => None,
    }
}

impl Oracle for &Store {
    fn holds(&mut self, cond: &Cond) -> bool {
        cond.conjuncts().iter().all(|part| self.decide(part) == Some(true))
    }

    fn range(&mut self, size: &Size) -> Interval {
        self.enclose(size)
    }

    fn value(&mut self, symbol: &Symbol) -> Option<i128> {
        self.range_of(symbol).as_point()
    }

    fn order(&mut self, a: &Size, b: &Size) -> Option<bool> {
        let apart = a.terms().is_empty() || b.terms().is_empty();
        let difference = if apart { self.enclose(a) - self.enclose(b) } else { self.enclose(&(a - b)) };
        if difference.leq(&Interval::at_most(0)) {
            Some(true)
        } else {
            difference.leq(&Interval::at_least(0)).then_some(false)
        }
    }
}

pub(super) fn each_symbol(size: &Size, visit: &mut dyn FnMut(&Symbol)) {
    size.visit(&mut |atom| {
        if let Atom::Symbol(symbol) = atom {
            visit(symbol);
        }
    });
}

pub(super) fn symbols_of<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    sizes.into_iter().for_each(|size| add_symbols(size, &mut symbols));
    symbols
}

fn add_symbols(size: &Size, symbols: &mut Vec<Symbol>) {
    each_symbol(size, &mut |symbol| {
        if !symbols.contains(symbol) {
            symbols.push(symbol.clone());
        }
    });
}

/// The items that share symbols with the given ones or with each other. Their symbols are added.
pub(super) fn connected<T: Clone>(items: &[T], symbols: &mut Vec<Symbol>, sizes: fn(&T) -> Vec<&Size>) -> Vec<T> {
    let mut taken = vec![false; items.len()];
    let mut seen = 0;
    while seen < symbols.len() && !items.is_empty() {
        let new = seen..symbols.len();
        seen = symbols.len();
        for (item, taken) in items.iter().zip(&mut taken).filter(|(_, taken)| !**taken) {
            let sizes = sizes(item);
            sizes
                .iter()
                .for_each(|size| each_symbol(size, &mut |symbol| *taken |= symbols[new.clone()].contains(symbol)));
            if *taken {
                sizes.iter().for_each(|size| add_symbols(size, symbols));
            }
        }
    }
    items.iter().zip(taken).filter(|(_, taken)| *taken).map(|(item, _)| item.clone()).collect()
}
