//! The search for small values that satisfy the facts and a goal. It may guess, since evaluation checks the result.

use std::collections::{BTreeMap, BTreeSet};

use super::Facts;
use super::bounds::bounds;
use super::meter::Meter;
use super::prove::prove;
use super::store::Store;
use crate::size::{Cond, Size, Symbol};
use crate::{Interval, Lattice};

/// How many times in all the search may ask whether a choice is impossible.
const QUESTIONS: u32 = 3000;
/// How many values it tries for one symbol before it goes back to the one before.
const TRIES: u32 = 40;
const LARGEST: i128 = 1 << 100;

impl Facts {
    /// Values for the symbols, and for all that the goal or the facts tie to them, under which the goal and
    /// those facts hold. Earlier symbols are made small first, and no value is negative unless it must be.
    pub fn smallest_model(&self, goal: &Cond, symbols: &[Symbol]) -> Option<BTreeMap<Symbol, i128>> {
        let mut conds = self.conditions_on(&goal.symbols().into_iter().chain(symbols.iter().cloned()).collect());
        conds.push(goal.clone());
        let tied: BTreeSet<_> =
            conds.iter().flat_map(Cond::symbols).filter(|symbol| !symbols.contains(symbol)).collect();
        let mut order: Vec<_> = symbols.iter().cloned().chain(tied).collect();
        let mut store = Store::default();
        conds.iter().for_each(|cond| store.assume(cond));
        // A symbol of which only a range is known needs no search.
        let (entangled, mut values) = (store.entangled(), BTreeMap::new());
        order.retain(|symbol| {
            let range = store.range_of(symbol);
            let least = range.meet(&Interval::at_least(0)).low().filter(|least| range.contains(*least));
            let free = least.filter(|_| !entangled.contains(symbol));
            values.extend(free.map(|least| (symbol.clone(), least)));
            free.is_none()
        });
        let mut search = Search { conds, values, questions: QUESTIONS };
        (!self.store().contradictory && !search.is_impossible(&store) && search.assign(&store, &order))
            .then_some(search.values)
    }
}

struct Search {
    conds: Vec<Cond>,
    values: BTreeMap<Symbol, i128>,
    questions: u32,
}

impl Search {
    fn assign(&mut self, store: &Store, symbols: &[Symbol]) -> bool {
        // Those that equations tie to the symbols before them leave no choice.
        let forced = |symbol: &Symbol| Some((symbol.clone(), store.normal(&symbol.clone().into()).as_constant()?));
        let forced: Vec<_> = symbols.iter().map_while(forced).collect();
        let symbols = &symbols[forced.len()..];
        self.values.extend(forced);
        let Some((symbol, rest)) = symbols.split_first() else {
            return self
                .conds
                .iter()
                .all(|cond| cond.evaluate(&|symbol| self.values.get(symbol).copied()) == Some(true));
        };
        [(1, 0), (-1, 1)].into_iter().any(|(sign, mut from)| {
            let magnitude = Size::from(symbol.clone()) * sign;
            for _ in 0..TRIES {
                let Some(value) = self.least(store, &magnitude, from) else { break };
                let chosen = store.with(&magnitude.equals(value));
                self.values.insert(symbol.clone(), value * sign);
                if !self.is_impossible(&chosen) && self.assign(&chosen, rest) {
                    return true;
                }
                from = value + 1;
            }
            false
        })
    }

    /// The least value from `from` up that cannot be ruled out, by doubling and then halving.
    fn least(&mut self, store: &Store, size: &Size, from: i128) -> Option<i128> {
        let range = bounds(store, size).meet(&Interval::new(from, LARGEST));
        let (mut low, last) = range.low().zip(range.high()).filter(|_| !range.is_bottom())?;
        let mut possible = |low, high| !self.is_impossible(&store.with(&size.within(Interval::new(low, high))));
        if possible(low, low) {
            return Some(low);
        }
        if !possible(low + 1, last) {
            return None;
        }
        let (mut high, mut stride) = (low, 1);
        loop {
            (low, high, stride) = (high + 1, (high + stride).min(last), stride * 4);
            if low > last {
                return None;
            } else if possible(low, high) {
                break;
            }
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if possible(low, middle) { (low, middle) } else { (middle + 1, high) };
        }
        Some(low)
    }

    /// Also true once the questions have run out, which ends the search.
    fn is_impossible(&mut self, store: &Store) -> bool {
        let mut budget = Meter::default();
        let impossible = self.questions == 0 || prove(store, &Cond::FALSE, &mut budget);
        self.questions = self.questions.saturating_sub(1 + budget.hundredths_spent());
        impossible
    }
}
