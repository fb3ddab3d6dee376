//! Backward interval propagation: from the range of a size to the ranges of its symbols.

use super::store::Store;
use crate::size::evaluate::enclose_product;
use crate::size::{Atom, Size};
use crate::{Interval, Lattice, div_ceil, div_floor};

impl Store {
    /// Shrinks the ranges of symbols, given that the size lies in the target.
    pub(super) fn narrow(&mut self, size: &Size, target: Interval) {
        let ranges: Vec<_> = size.terms().iter().map(|term| term.enclose(&|symbol| self.range_of(symbol))).collect();
        for (index, term) in size.terms().iter().enumerate() {
            let others = ranges.iter().enumerate().filter(|(other, _)| *other != index);
            let share = others.fold(target - Interval::point(size.constant_term()), |rest, (_, range)| rest - *range);
            if !ranges[index].leq(&share) {
                let share = if term.coefficient < 0 { -share } else { share };
                self.narrow_product(&term.factors, exact_quotients(share, term.coefficient.abs()));
            }
        }
    }

    fn narrow_product(&mut self, factors: &[Atom], target: Interval) {
        if let [atom] = factors {
            return self.narrow_atom(atom, target);
        }
        for (index, atom) in factors.iter().enumerate() {
            let range_of = |symbol: &_| self.range_of(symbol);
            let others =
                enclose_product(&factors[..index], &range_of) * enclose_product(&factors[index + 1..], &range_of);
            let Some(least @ 0..) = others.low().filter(|_| !others.is_bottom()) else { continue };
            let high = target.high().filter(|&high| high >= 0 && least > 0).map(|high| high / least);
            let low = target.low().filter(|&low| low > 0).map(|low| div_ceil(low, others.high().unwrap_or(low).max(1)));
            self.narrow_atom(atom, Interval::between(low, high));
        }
    }

    fn narrow_atom(&mut self, atom: &Atom, target: Interval) {
        if target.is_bottom() {
            self.contradictory = true;
            return;
        }
        let (above, below) = (Interval::between(target.low(), None), Interval::between(None, target.high()));
        let (a, b, both, one) = match atom {
            Atom::Symbol(symbol) => return self.meet_range(symbol, target),
            Atom::Floor(a, b) => {
                if let Some(by @ 1..) = b.as_constant() {
                    self.narrow(a, target * Interval::point(by) + Interval::new(0, by - 1));
                }
                return;
            }
            Atom::Min(a, b) => (a, b, above, below),
            Atom::Max(a, b) => (a, b, below, above),
        };
        for (operand, other) in [(a, b), (b, a)] {
            self.narrow(operand, if self.enclose(other).meet(&one).is_bottom() { target } else { both });
        }
    }
}

/// The integers whose product with a positive factor lies in the range.
fn exact_quotients(range: Interval, factor: i128) -> Interval {
    if factor == 1 || range.is_bottom() {
        return range;
    }
    Interval::between(range.low().map(|low| div_ceil(low, factor)), range.high().map(|high| div_floor(high, factor)))
}
