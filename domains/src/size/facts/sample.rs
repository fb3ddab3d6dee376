//! A few quick solutions of the facts. One that breaks a goal ends the search for its proof.

use super::store::{Store, each_symbol, symbols_of};
use crate::size::{Cond, Size, Symbol};
use crate::{Interval, Lattice, div_ceil, div_floor};

const TRIES: u64 = 10;

pub(super) struct Sample(Vec<(Symbol, i128)>);

impl Sample {
    pub fn value(&self, size: &Size) -> Option<i128> {
        size.evaluate(&|symbol| self.get(symbol))
    }

    pub fn truth(&self, cond: &Cond) -> Option<bool> {
        cond.evaluate(&|symbol| self.get(symbol))
    }

    fn get(&self, symbol: &Symbol) -> Option<i128> {
        self.0.iter().find(|(known, _)| known == symbol).map(|entry| entry.1)
    }

    fn set_last(&mut self, value: i128) {
        self.0.last_mut().into_iter().for_each(|last| last.1 = value);
    }
}

/// Solutions in which the goal is not false, or `None` on finding one in which it is.
pub(super) fn samples(store: &Store, goal: &Cond) -> Option<Vec<Sample>> {
    let mut symbols = symbols_of(store.sizes().chain(goal.sizes()));
    symbols.sort_by_key(|symbol| store.rank(symbol));
    // Each fact is checked as soon as its last symbol has a value.
    let mut due = vec![Vec::new(); symbols.len()];
    for fact in store.relations.iter().cloned().map(Cond::NonNegative).chain(store.choices.iter().cloned()) {
        let mut last = None;
        for size in fact.sizes() {
            each_symbol(size, &mut |symbol| last = last.max(symbols.iter().position(|known| known == symbol)));
        }
        last.into_iter().for_each(|last| due[last].push(fact.clone()));
    }
    let found = (0..TRIES).filter_map(|style| sample(store, &symbols, &due, style));
    found.map(|sample| (sample.truth(goal) != Some(false)).then_some(sample)).collect()
}

fn sample(store: &Store, symbols: &[Symbol], due: &[Vec<Cond>], style: u64) -> Option<Sample> {
    let mut sample = Sample(Vec::with_capacity(symbols.len()));
    let mut state = style;
    for (symbol, facts) in symbols.iter().zip(due) {
        state = state.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        sample.0.push((symbol.clone(), 0));
        let range = facts.iter().fold(store.range_of(symbol), |range, fact| estimate(&mut sample, fact, range));
        if range.is_bottom() {
            return None;
        }
        let far = if style == 1 { 100_003 } else { 7 } + i128::from(state % 23);
        let low = range.low().unwrap_or(range.high().unwrap_or(0).min(0).saturating_sub(far));
        let high = range.high().unwrap_or(low.max(0).saturating_add(far));
        let small = 0.clamp(low, high).saturating_add(i128::from(state >> 8 & 7)).min(high);
        // Sizes are picked small, and what they bound at an end: that is where indices fail.
        let first = match (style, state >> 16 & 3) {
            (0, _) => low,
            (1, _) => high,
            (2..=5, _) if facts.is_empty() => small,
            (2 | 3, _) => high,
            (_, 0) => low,
            (_, 1) => high,
            _ => small,
        };
        let earlier = sample.0.iter().rev().skip(1).take(3).map(|entry| entry.1);
        let candidates: Vec<_> = [first, small, low, low.saturating_add(1), high].into_iter().chain(earlier).collect();
        candidates.into_iter().filter(|&value| range.contains(value)).find(|&value| {
            sample.set_last(value);
            facts.iter().all(|fact| sample.truth(fact) == Some(true))
        })?;
    }
    Some(sample)
}

/// The part of the range in which the last symbol would satisfy the fact, were the fact linear in it.
fn estimate(sample: &mut Sample, fact: &Cond, range: Interval) -> Interval {
    let Cond::NonNegative(size) = fact else { return range };
    let mut at = |value: i128| {
        sample.set_last(value);
        sample.value(size).filter(|value| value.unsigned_abs() < 1 << 120)
    };
    let (Some(start), Some(next), Some(third)) = (at(0), at(1), at(2)) else { return range };
    match next - start {
        slope if slope == 0 || third - next != slope => range,
        slope if slope > 0 => range.meet(&Interval::at_least(div_ceil(-start, slope))),
        slope => range.meet(&Interval::at_most(div_floor(start, -slope))),
    }
}
