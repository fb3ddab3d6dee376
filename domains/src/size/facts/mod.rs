//! What is known of symbols, and the questions that it answers.
//!
//! [`store`] keeps the facts in a solved form, which settles most questions by interval arithmetic.
//! The rest go to [`prove`], under a budget of steps that starts anew with each question, so that
//! an answer does not depend on what was asked before.

mod bounds;
mod linear;
mod meter;
mod model;
mod narrow;
mod products;
mod prove;
mod resolve;
mod sample;
mod store;

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use self::meter::Meter;
use self::store::Store;
use super::{Cond, Size, Symbol};
use crate::{Interval, Lattice};

/// A conjunction of conditions. A symbol that it does not mention is any integer. Clones share their data.
#[derive(Clone, Default)]
pub struct Facts(Arc<Shared>);

#[derive(Clone, Default)]
struct Shared {
    /// As they were given, less those that added nothing.
    assumed: Vec<Cond>,
    store: Store,
    proofs: Memo<Cond, Answer>,
    bounds: Memo<Size, Interval>,
    simplified: Memo<Size, Size>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Proved,
    NoProof,
    OutOfSteps,
}

impl Facts {
    /// Adds that the symbol lies in the range.
    pub fn restrict(&mut self, symbol: &Symbol, range: Interval) {
        self.assume(&Size::from(symbol.clone()).within(range));
    }

    pub fn assume(&mut self, cond: &Cond) {
        for part in cond.conjuncts() {
            if self.store().contradictory || self.store().normal_cond(part, true) == Cond::TRUE {
                continue;
            }
            if !self.0.assumed.contains(part) {
                let shared = Arc::make_mut(&mut self.0);
                (shared.proofs, shared.bounds, shared.simplified) = Default::default();
                shared.assumed.push(part.clone());
                shared.store.assume(part);
            }
        }
    }

    /// These facts and one more.
    pub fn with(&self, cond: &Cond) -> Self {
        let mut facts = self.clone();
        facts.assume(cond);
        facts
    }

    /// Whether the condition is known to hold. `false` means unknown.
    pub fn proves(&self, cond: &Cond) -> bool {
        match cond {
            Cond::Constant(true) => true,
            Cond::All(parts) => parts.iter().all(|part| self.proves(part)),
            _ => {
                let answer = self.0.proofs.get(cond, || self.ask(cond));
                if answer == Answer::OutOfSteps {
                    meter::QUESTION.run_out();
                }
                answer == Answer::Proved
            }
        }
    }

    fn ask(&self, cond: &Cond) -> Answer {
        let is_given = self.0.assumed.contains(cond) && !cond.sizes().into_iter().any(Size::is_lost);
        let mut meter = Meter::default();
        match is_given || prove::prove(self.store(), cond, &mut meter) {
            true => Answer::Proved,
            false if meter.spend(0) => Answer::NoProof,
            false => Answer::OutOfSteps,
        }
    }

    /// Whether it is known that no values satisfy the facts.
    pub fn is_contradictory(&self) -> bool {
        self.proves(&Cond::FALSE)
    }

    /// Holds every value that the size can take.
    pub fn bounds(&self, size: &Size) -> Interval {
        match size.as_constant() {
            Some(value) => Interval::point(value),
            None => self.0.bounds.get(size, || bounds::bounds(self.store(), size)),
        }
    }

    /// An equal size that is as plain as the facts allow.
    pub fn simplify(&self, size: &Size) -> Size {
        if size.terms().is_empty() {
            return size.clone();
        }
        self.0.simplified.get(size, || {
            let resolved = resolve::resolve(size, &mut &*self).collapsed().with_ramps();
            let canonical = self.store().in_given_symbols(&self.store().normal(&resolved));
            let plainest =
                if canonical.parts() <= resolved.parts() && !canonical.is_lost() { canonical } else { resolved };
            self.bounds(&plainest).as_point().map_or(plainest, Size::constant)
        })
    }

    /// An equivalent condition, without the parts that the facts decide.
    pub fn simplify_cond(&self, cond: &Cond) -> Cond {
        let plain = match cond {
            Cond::Constant(_) => return cond.clone(),
            Cond::All(parts) => Cond::all(parts.iter().map(|part| self.simplify_cond(part))),
            Cond::Any(parts) => Cond::any(parts.iter().map(|part| self.simplify_cond(part))),
            _ => cond.map_sizes(&mut |size| self.simplify(size)),
        };
        match plain {
            Cond::Constant(_) => plain,
            _ if self.proves(&plain) => Cond::TRUE,
            _ if self.proves(&!plain.clone()) => Cond::FALSE,
            _ => plain,
        }
    }

    /// Everything that was assumed, in order, less what added nothing.
    pub fn conditions(&self) -> &[Cond] {
        &self.0.assumed
    }

    /// The conditions that bear on the symbols, directly or through other symbols, in order.
    pub fn conditions_on(&self, symbols: &BTreeSet<Symbol>) -> Vec<Cond> {
        let mut symbols = symbols.iter().cloned().collect();
        store::connected(&self.0.assumed, &mut symbols, Cond::sizes)
    }

    fn store(&self) -> &Store {
        &self.0.store
    }
}

impl resolve::Oracle for &Facts {
    fn holds(&mut self, cond: &Cond) -> bool {
        *cond != Cond::FALSE && self.proves(cond)
    }

    fn range(&mut self, size: &Size) -> Interval {
        let range = self.bounds(size);
        // A boolean may be decided by a disjunction, which only a proof looks into.
        let (Some(low), Some(high)) = (range.low(), range.high()) else { return range };
        let ends = (!range.is_bottom() && low + 1 == high).then_some([low, high]);
        ends.into_iter().flatten().find(|&end| self.holds(&size.equals(end))).map_or(range, Interval::point)
    }

    fn value(&mut self, symbol: &Symbol) -> Option<i128> {
        self.store().range_of(symbol).as_point()
    }
}

impl<'a> FromIterator<&'a Cond> for Facts {
    fn from_iter<T: IntoIterator<Item = &'a Cond>>(conds: T) -> Self {
        let mut facts = Self::default();
        conds.into_iter().for_each(|cond| facts.assume(cond));
        facts
    }
}

impl fmt::Debug for Facts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.conditions()).finish()
    }
}

/// Answers already given. A clone starts empty, since it is made only to be changed.
struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: &K, compute: impl FnOnce() -> V) -> V {
        let table = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = table().get(key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            table().insert(key.clone(), value.clone());
            value
        })
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K, V> Clone for Memo<K, V> {
    fn clone(&self) -> Self {
        Self::default()
    }
}
