//! Intervals whose ends are sizes. Their order depends on facts, so each operation of the lattice takes those.

use std::fmt;

use super::{Cond, Facts, Size};
use crate::{Interval, Lattice};

/// An end with more atoms than this is replaced by a number.
const MOST_PARTS: u32 = 16;

/// An end that is lost bounds nothing.
#[derive(Clone, PartialEq, Debug)]
pub struct Bounds {
    pub low: Size,
    pub high: Size,
}

impl Bounds {
    pub const ANY: Self = Self { low: Size::LOST, high: Size::LOST };

    pub fn new(low: impl Into<Size>, high: impl Into<Size>) -> Self {
        Self { low: low.into(), high: high.into() }
    }

    pub fn interval(&self, facts: &Facts) -> Interval {
        let (low, high) = (facts.bounds(&self.low), facts.bounds(&self.high));
        if low.is_bottom() || high.is_bottom() { Interval::ALL } else { Interval::between(low.low(), high.high()) }
    }

    /// The condition under which every value lies inside the other bounds, less what the facts prove of it.
    pub fn inside(&self, other: &Self, facts: &Facts) -> Cond {
        ordered(&other.low, &self.low, facts) & ordered(&self.high, &other.high, facts)
    }

    pub fn join(&self, other: &Self, facts: &Facts) -> Self {
        Self { low: least(&self.low, &other.low, facts), high: greatest(&self.high, &other.high, facts) }
    }

    pub fn meet(&self, other: &Self, facts: &Facts) -> Self {
        let sharper = |a: &Size, b: &Size, pick: fn(&Size, &Size, &Facts) -> Size| match (a.is_lost(), b.is_lost()) {
            (false, false) => pick(a, b, facts),
            (true, _) => b.clone(),
            (_, true) => a.clone(),
        };
        Self { low: sharper(&self.low, &other.low, greatest), high: sharper(&self.high, &other.high, least) }
    }

    /// Meets with constant bounds. A symbolic end stays alone unless they cut into its values.
    pub fn tightened(self, numeric: Self, facts: &Facts) -> Self {
        let end = |symbolic: Size, number: Size, upper: bool| {
            let Some(limit) = number.as_constant() else { return symbolic };
            let allowed = if upper { Interval::at_most(limit) } else { Interval::at_least(limit) };
            match () {
                () if symbolic.is_lost() || symbolic.parts() > MOST_PARTS => number,
                // A type's limit would only clutter a bound over open dims.
                () if !symbolic.terms().is_empty() && limit.unsigned_abs() >= 1 << 62
                    || facts.bounds(&symbolic).leq(&allowed) =>
                {
                    symbolic
                }
                () if upper => least(&symbolic, &number, facts),
                () => greatest(&symbolic, &number, facts),
            }
        };
        Self { low: end(self.low, numeric.low, false), high: end(self.high, numeric.high, true) }
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::new(&self.low + &other.low, &self.high + &other.high)
    }

    pub fn negated(&self) -> Self {
        Self::new(-&self.high, -&self.low)
    }

    pub fn is_natural(&self, facts: &Facts) -> bool {
        ordered(&Size::ZERO, &self.low, facts) == Cond::TRUE
    }

    pub fn times(&self, other: &Self, facts: &Facts) -> Self {
        // With a natural factor, each end of the other is taken furthest by an end of that factor.
        let by_natural = |a: &Self, by: &Self| {
            let natural = |end: Size| ordered(&Size::ZERO, &end, facts) == Cond::TRUE;
            let upper = |end: &Size| match () {
                () if natural(end.clone()) => end * &by.high,
                () if natural(-end) => end * &by.low,
                () => (end * &by.low).maximum(end * &by.high),
            };
            Self::new(-upper(&-&a.low), upper(&a.high))
        };
        match () {
            () if other.is_natural(facts) => by_natural(self, other),
            () if self.is_natural(facts) => by_natural(other, self),
            () if other.negated().is_natural(facts) => by_natural(self, &other.negated()).negated(),
            () if self.negated().is_natural(facts) => by_natural(other, &self.negated()).negated(),
            () => (self.interval(facts) * other.interval(facts)).into(),
        }
    }

    pub fn min(&self, other: &Self, facts: &Facts) -> Self {
        Self::new(least(&self.low, &other.low, facts), self.meet(other, facts).high)
    }

    pub fn max(&self, other: &Self, facts: &Facts) -> Self {
        self.negated().min(&other.negated(), facts).negated()
    }
}

impl From<Interval> for Bounds {
    /// Where there is no value, any bounds hold.
    fn from(interval: Interval) -> Self {
        let end = |end: Option<i128>| end.map_or(Size::LOST, Size::constant);
        if interval.is_bottom() { Self::new(0, 0) } else { Self::new(end(interval.low()), end(interval.high())) }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let end = |end: &Size, open: &str| if end.is_lost() { open.to_owned() } else { end.to_string() };
        write!(f, "[{}, {}]", end(&self.low, "-inf"), end(&self.high, "inf"))
    }
}

/// `a <= b`, as true where the facts prove it, and as false where nothing could.
pub fn ordered(a: &Size, b: &Size, facts: &Facts) -> Cond {
    if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
        return (a <= b).into();
    }
    match a.at_most(b) {
        _ if (b - a).is_lost() => Cond::FALSE,
        cond if facts.proves(&cond) => Cond::TRUE,
        cond => cond,
    }
}

fn least(a: &Size, b: &Size, facts: &Facts) -> Size {
    match () {
        () if a == b || ordered(a, b, facts) == Cond::TRUE => a.clone(),
        () if ordered(b, a, facts) == Cond::TRUE => b.clone(),
        () => a.minimum(b),
    }
}

fn greatest(a: &Size, b: &Size, facts: &Facts) -> Size {
    match () {
        () if a == b || ordered(b, a, facts) == Cond::TRUE => a.clone(),
        () if ordered(a, b, facts) == Cond::TRUE => b.clone(),
        () => a.maximum(b),
    }
}
