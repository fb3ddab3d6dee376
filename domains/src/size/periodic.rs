//! Sizes in one symbol that are sums of nested floors, as padding for strides makes them.
//!
//! Such a size gains the same amount whenever its symbol gains a period, so two of them that agree
//! over one period agree on all integers.

use super::{Atom, Size};
use crate::interval::gcd;

const LONGEST_PERIOD: i128 = 1024;

impl Size {
    /// An equal size with at most one floor, if this one has several and there is one.
    pub fn merge_floors(&self) -> Option<Size> {
        let symbols = Some(self).filter(|size| size.parts() > 2)?.symbols();
        let (symbol, period) = (symbols.first().filter(|_| symbols.len() == 1)?, self.period()?);
        let values: Vec<_> = (0..=period).map(|x| self.evaluate(&|_| Some(x))).collect::<Option<_>>()?;
        if values.iter().any(|value| value.abs() > 1 << 80) {
            return None;
        }
        // The guess is `first + scale * ((slope * x + offset) // period)`.
        let first = values[0];
        let scale = values.iter().fold(0, |common, value| gcd(common, value - first)).max(1)
            * if values.last() < Some(&first) { -1 } else { 1 };
        let steps: Vec<_> = values.iter().map(|value| (value - first) / scale).collect();
        let slope = *steps.last()?;
        let offsets = || (0..).zip(&steps).map(|(x, step)| step * period - slope * x);
        let offset = offsets().max()?;
        let merged = (Size::from(symbol.clone()) * slope + offset).div_floor(period) * scale + first;
        (offset - offsets().min()? < period && merged.parts() < self.parts()).then_some(merged)
    }

    fn period(&self) -> Option<i128> {
        self.terms().iter().try_fold(1, |period, term| {
            let own = match &term.factors[..] {
                [Atom::Symbol(_)] => 1,
                [Atom::Floor(inner, by)] => inner.period()?.checked_mul(by.as_constant().filter(|by| *by > 0)?)?,
                _ => return None,
            };
            (period / gcd(period, own)).checked_mul(own).filter(|period| *period <= LONGEST_PERIOD)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_to_a_stride_leaves_one_floor() {
        let height = Size::named("height");
        let missing = height.div_ceil(2) * 2 + 1 - &height;
        let padded = &height + missing.div_floor(2) + (&missing - missing.div_floor(2));
        let strided = (&height + (Size::ONE - &height).div_floor(2) + height.div_ceil(2) - 2).div_floor(2) + 1;
        assert_eq!(padded.merge_floors().unwrap_or(padded).to_string(), "2 * ((height + 1) // 2) + 1");
        assert_eq!(strided.merge_floors().unwrap().to_string(), "(height + 1) // 2");
    }

    #[test]
    fn a_merged_size_has_the_same_values() {
        let (mut rng, x, mut merges) = (fastrand::Rng::with_seed(4), Size::named("x"), 0);
        for _ in 0..3000 {
            let mut size = x.clone();
            for _ in 0..3 {
                size = (size * rng.i32(-2..=2) + &x * rng.i32(-2..=2) + rng.i32(-3..=3)).div_floor(rng.i32(1..=4))
                    + &x * rng.i32(-1..=1);
            }
            let Some(merged) = size.merge_floors() else { continue };
            merges += 1;
            for value in (-70..70).chain([1 << 40]) {
                assert_eq!(
                    merged.evaluate(&|_| Some(value)),
                    size.evaluate(&|_| Some(value)),
                    "{size} is not {merged}"
                );
            }
        }
        assert!(merges > 50, "{merges}");
    }
}
