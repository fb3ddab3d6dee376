//! The cheapest cube that holds at one point and at no allowed point.
//!
//! Each allowed point differs from the target in some atoms, and the cube must take one of them: a weighted
//! hitting set, found by branch and bound. The nearest points leave the fewest choices, so they go first.

use std::cell::Cell;

use super::row::{Cube, Row};

const MAX_NODES: usize = 6000;
/// How many differences are intersected to choose a cube's last atom.
const LOOKAHEAD: usize = 12;
/// A difference that was found late is moved to here, where the next branch meets it early.
const FRONT: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Price {
    /// At most what this atom and each later one costs.
    pub floor: u32,
    pub actual: u32,
}

/// An acceptable cube of at most `length` atoms that costs less than `limit`, and its cost. The search adds
/// to `work` the number of points that it looks at.
pub(super) fn separate(
    target: &Row,
    allowed: &[Row],
    prices: &[Price],
    accept: &dyn Fn(&[usize]) -> bool,
    length: usize,
    limit: u32,
    work: &Cell<usize>,
) -> Option<(Cube, u32)> {
    let words = target.known.len();
    let (mut differences, mut order) = (Vec::with_capacity(words * allowed.len()), Vec::with_capacity(allowed.len()));
    for row in allowed {
        let start = differences.len();
        differences.extend(
            (0..words).map(|word| (row.truth[word] ^ target.truth[word] | !row.known[word]) & target.known[word]),
        );
        let distance: u32 = differences[start..].iter().map(|word| word.count_ones()).sum();
        order.push((Some(distance).filter(|&distance| distance > 0)?, start));
    }
    order.sort_unstable();
    let order = order.into_iter().map(|(_, start)| start).collect();
    let mut search =
        Search { differences, order, prices, accept, chosen: Vec::new(), best: None, limit, nodes: 0, work };
    for length in 0..=length {
        search.nodes = 0;
        search.extend(&target.known, 0, length);
    }
    let literal = |atom: usize| (atom, target.get(atom) == Some(true));
    search.best.map(|atoms| (atoms.into_iter().map(literal).collect(), search.limit))
}

struct Search<'a> {
    differences: Vec<u64>,
    /// Where each difference starts.
    order: Vec<usize>,
    prices: &'a [Price],
    accept: &'a dyn Fn(&[usize]) -> bool,
    chosen: Vec<usize>,
    best: Option<Vec<usize>>,
    /// The cost to beat.
    limit: u32,
    nodes: usize,
    work: &'a Cell<usize>,
}

impl Search<'_> {
    fn extend(&mut self, available: &[u64], cost: u32, room: usize) {
        self.nodes += 1;
        let Some(first) = self.missed(0) else {
            if cost < self.limit && (self.accept)(&self.chosen) {
                (self.best, self.limit) = (Some(self.chosen.clone()), cost);
            }
            return;
        };
        let mut choices = available.to_vec();
        self.narrow(&mut choices, first);
        if first > FRONT {
            self.order[FRONT..=first].rotate_right(1);
        }
        if room == 0 {
            return;
        }
        if room == 1 || self.prices.first().is_some_and(|cheapest| cost + 2 * cheapest.floor >= self.limit) {
            let mut position = first.min(FRONT);
            for _ in 0..LOOKAHEAD {
                let Some(next) = self.missed(position + 1).filter(|_| choices.iter().any(|&word| word != 0)) else {
                    break;
                };
                self.narrow(&mut choices, next);
                position = next;
            }
        }
        let mut available = available.to_vec();
        for (word, mut bits) in choices.into_iter().enumerate() {
            while bits != 0 {
                let atom = 64 * word + bits.trailing_zeros() as usize;
                if cost + self.prices[atom].floor >= self.limit || self.nodes > MAX_NODES {
                    return;
                }
                bits &= bits - 1;
                // Every cube with this atom is tried now, so the later branches do without it.
                available[word] &= !(1 << (atom % 64));
                if cost + self.prices[atom].actual < self.limit {
                    self.chosen.push(atom);
                    self.extend(&available, cost + self.prices[atom].actual, room - 1);
                    self.chosen.pop();
                }
            }
        }
    }

    /// The next difference from which no atom has been chosen.
    fn missed(&self, from: usize) -> Option<usize> {
        let is_missed =
            |start: usize| self.chosen.iter().all(|&atom| self.differences[start + atom / 64] >> (atom % 64) & 1 == 0);
        let found = (from..self.order.len()).find(|&position| is_missed(self.order[position]));
        self.work.set(self.work.get() + found.unwrap_or(self.order.len()).saturating_sub(from));
        found
    }

    fn narrow(&self, choices: &mut [u64], position: usize) {
        choices
            .iter_mut()
            .zip(&self.differences[self.order[position]..])
            .for_each(|(choice, difference)| *choice &= difference);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn finds_what_trying_every_cube_finds() {
        const ATOMS: usize = 9;
        let rng = &mut Rng::with_seed(1);
        for _ in 0..300 {
            let mut row = |_| {
                let mut row = Row::blank(ATOMS);
                (0..ATOMS).for_each(|atom| {
                    if rng.u8(..10) > 0 {
                        row.set(atom, rng.u8(..4) == 0)
                    }
                });
                row
            };
            let (target, allowed): (_, Vec<_>) = (row(0), (0..70).map(row).collect());
            let mut costs = [(); ATOMS].map(|()| rng.u32(1..9));
            costs.sort_unstable();
            let cube = |set: u32| {
                (0..ATOMS).filter(|atom| set >> atom & 1 == 1).map(|atom| Some((atom, target.get(atom)?))).collect()
            };
            let separates = |cube: &Cube| cube.len() <= 4 && !allowed.iter().any(|row| row.matches(cube));
            let cheapest = (0..1 << ATOMS)
                .filter_map(cube)
                .filter(separates)
                .map(|cube| cube.iter().map(|l| costs[l.0]).sum())
                .min();
            let found = separate(
                &target,
                &allowed,
                &costs.map(|cost| Price { floor: cost - 1, actual: cost }),
                &|_| true,
                4,
                u32::MAX,
                &Cell::new(0),
            );
            assert!(found.as_ref().is_none_or(|(cube, _)| separates(cube) && target.matches(cube)));
            assert_eq!(found.map(|(_, cost)| cost), cheapest);
        }
    }
}
