//! Sums of constant floors of one symbol, such as the sides and pads along a stack of convolutions.
//!
//! Such a size grows by the same amount over each period, so the values in one period tell all about it.

use super::{Atom, Size, Symbol, Term};
use crate::interval::gcd;
use crate::{Interval, Lattice};

const LONGEST_PERIOD: i128 = 512;

pub(super) struct Periodic<'a> {
    size: &'a Size,
    pub symbol: &'a Symbol,
    period: i128,
    growth: i128,
}

impl<'a> Periodic<'a> {
    /// `None` too for a size in which the symbol occurs once, since that is as plain as it gets.
    pub fn of(size: &'a Size) -> Option<Self> {
        let (mut symbol, mut occurrences) = (None, 0);
        let (period, growth) = cycle(size, &mut |met| {
            occurrences += 1;
            *symbol.get_or_insert(met) == met
        })?;
        (occurrences > 1).then_some(Self { size, symbol: symbol?, period, growth })
    }

    /// Exactly the hull of its values, for the symbol in the range.
    pub fn range(&self, of_symbol: Interval) -> Option<Interval> {
        let one_period = |first: i128| Interval::new(first, first.saturating_add(self.period - 1)).meet(&of_symbol);
        let hull = |part: Interval| {
            (part.low()?..=part.high()?)
                .try_fold(Interval::EMPTY, |hull, x| Some(hull.join(&Interval::point(self.at(x)?))))
        };
        let firsts = [of_symbol.low(), of_symbol.high().map(|high| high.saturating_sub(self.period - 1))];
        let mut range = Interval::EMPTY;
        for (first, outward) in firsts.into_iter().zip([-self.growth, self.growth]) {
            let seen = hull(one_period(first.or(firsts[0]).or(firsts[1]).unwrap_or(0)))?;
            let beyond = if first.is_some() { 0 } else { outward.signum() };
            range = range.join(&(seen + Interval::point(beyond) * Interval::at_least(0)));
        }
        Some(range)
    }

    /// An equal size with fewer parts: a multiple of the symbol, and a floor for each step that differs from the usual one.
    pub fn plainer(&self) -> Option<Size> {
        let values: Vec<_> = (0..=self.period).map(|x| self.at(x)).collect::<Option<_>>()?;
        let steps: Vec<_> = values.windows(2).map(|pair| pair[1].checked_sub(pair[0])).collect::<Option<_>>()?;
        let repeats = |length: &usize| steps.len() % length == 0 && steps[*length..] == steps[..steps.len() - length];
        let steps = &steps[..(1..=steps.len()).find(repeats)?];
        let unusual = |usual: i128| steps.iter().filter(|&&step| step != usual).count();
        let usual = [0, steps[0], steps[steps.len() - 1]]
            .into_iter()
            .min_by_key(|&usual| 2 * unusual(usual) + usize::from(usual != 0))?;
        let (x, period) = (Size::from(self.symbol.clone()), Size::from(steps.len()));
        let mut terms = vec![Term { factors: vec![Atom::Symbol(self.symbol.clone())], coefficient: usual }];
        if steps.len() == 1 {
            return Some(x * steps[0] + values[0]);
        }
        for (residue, step) in steps.iter().enumerate().filter(|(_, step)| **step != usual) {
            // This floor is 0 at 0, and rises just after the residue.
            let floor = Atom::Floor(&x + (steps.len() - 1 - residue), period.clone());
            terms.push(Term { factors: vec![floor], coefficient: step.checked_sub(usual)? });
        }
        Some(Size::from_terms(terms, values[0])).filter(|plain| !plain.is_lost() && plain.parts() < self.size.parts())
    }

    fn at(&self, x: i128) -> Option<i128> {
        self.size.evaluate(&|_| Some(x))
    }
}

/// A period, and the growth over it. `accept` sees each occurrence of a symbol.
fn cycle<'a>(size: &'a Size, accept: &mut dyn FnMut(&'a Symbol) -> bool) -> Option<(i128, i128)> {
    size.terms().iter().try_fold((1_i128, 0_i128), |(period, growth), term| {
        let (own_period, own_growth) = match &term.factors[..] {
            [Atom::Symbol(symbol)] => accept(symbol).then_some((1, 1))?,
            [Atom::Floor(a, b)] => {
                let (by, (period, growth)) = (b.as_constant().filter(|&by| by > 0)?, cycle(a, accept)?);
                let common = gcd(by, growth);
                (period.checked_mul(by / common)?, growth / common)
            }
            _ => return None,
        };
        let joint =
            own_period.checked_mul(period / gcd(period, own_period)).filter(|&joint| joint <= LONGEST_PERIOD)?;
        let added = own_growth.checked_mul(term.coefficient)?.checked_mul(joint / own_period)?;
        Some((joint, growth.checked_mul(joint / period)?.checked_add(added).filter(|&sum| sum != i128::MIN)?))
    })
}
