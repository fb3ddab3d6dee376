//! Integer octagons: conjunctions of `±x ± y <= c` over the variables `0..n`.
//!
//! After Miné, "The octagon abstract domain", with the tight closure of Bagnara, Hill and Zaffanella.
//! The matrix is always tightly closed, so queries are look-ups and adding a constraint is quadratic.
//! A bound beyond `LIMIT` is weakened, which keeps every sum of bounds inside `i128`.
//! Known weakness: a linear form with other coefficients, or more variables, is only bounded pair by pair.

use std::fmt;
use std::ops::Neg;

use crate::{Interval, Lattice, div_floor};

const INF: i128 = i128::MAX;
const LIMIT: i128 = 1 << 120;

/// A sum of variables, each with its coefficient. A variable may occur more than once.
pub type Terms = [(usize, i128)];

/// Both operands of a lattice operation must have the same number of variables.
#[derive(Clone)]
pub struct Octagon {
    variables: usize,
    /// Row `a`, column `b` bounds `a - b`, for signed variables. `None` is the empty set.
    bounds: Option<Vec<i128>>,
    /// The result of a widening before its closure. The next widening starts from it, or it might never stop.
    widened: Option<Vec<i128>>,
}

/// A variable or its negation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Signed(usize);

/// `first + second <= bound`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Constraint {
    pub first: Signed,
    pub second: Option<Signed>,
    pub bound: i128,
}

impl Octagon {
    pub fn top(variables: usize) -> Self {
        let side = 2 * variables;
        let bounds = (0..side * side).map(|cell| if cell / side == cell % side { 0 } else { INF }).collect();
        Self { variables, bounds: Some(bounds), widened: None }
    }

    pub fn bottom(variables: usize) -> Self {
        Self { variables, bounds: None, widened: None }
    }

    pub fn variables(&self) -> usize {
        self.variables
    }

    pub fn interval(&self, variable: usize) -> Interval {
        self.range(&[(variable, 1)])
    }

    /// Holds every value of the sum. Exact for `±x` and `±x ± y`.
    pub fn range(&self, terms: &Terms) -> Interval {
        if self.is_bottom() {
            return Interval::EMPTY;
        }
        Interval::between(self.upper(&negated(terms)).map(Neg::neg), self.upper(terms))
    }

    pub fn contains(&self, point: &[i128]) -> bool {
        let value = |signed: Signed| Interval::point(point[signed.variable()]) * Interval::point(signed.sign());
        let holds = |Constraint { first, second, bound }| {
            (value(first) + second.map_or(Interval::point(0), value)).leq(&Interval::at_most(bound))
        };
        !self.is_bottom() && self.constraints().all(holds)
    }

    /// The bounds of each variable, then the pairs that those do not imply. Nothing for the empty set.
    pub fn constraints(&self) -> impl Iterator<Item = Constraint> + '_ {
        let side = if self.is_bottom() { 0 } else { 2 * self.variables };
        let singles = (0..side).map(Signed).map(|first| Constraint { first, second: None, bound: self.single(first) });
        let pairs = (0..side).flat_map(move |a| ((a | 1) + 1..side).map(move |b| (Signed(a), Signed(b))));
        let pairs = pairs
            .filter(|&(a, b)| self.pair(a, b) < add(self.single(a), self.single(b)))
            .map(|(first, second)| Constraint { first, second: Some(second), bound: self.pair(first, second) });
        singles.filter(|single| single.bound != INF).chain(pairs)
    }

    /// Keeps exactly the points that satisfy the constraint.
    pub fn constrain(&mut self, Constraint { first, second, bound }: Constraint) {
        let (a, b, bound) = match second {
            Some(second) => (first.0, (-second).0, weaken(bound)),
            None => (first.0, (-first).0, add(weaken(bound), weaken(bound))),
        };
        let side = 2 * self.variables;
        let Some(m) = self.bounds.as_mut().filter(|m| bound < m[a * side + b]) else { return };
        let (from_b, from_not_a) = (m[b * side..][..side].to_vec(), m[(a ^ 1) * side..][..side].to_vec());
        // A shortest path takes the new edge, its mirror image, or each of them once.
        for row in m.chunks_exact_mut(side) {
            let (to_b, to_not_a) = (add(row[a], bound), add(row[b ^ 1], bound));
            relax(row, to_b.min(add(to_not_a, add(from_not_a[a], bound))), &from_b);
            relax(row, to_not_a.min(add(to_b, add(from_b[b ^ 1], bound))), &from_not_a);
        }
        self.widened = None;
        self.tighten();
    }

    /// Keeps at least the points at which the sum lies in `range`.
    pub fn assume(&mut self, terms: &Terms, range: Interval) {
        if range.is_bottom() {
            *self = Self::bottom(self.variables);
            return;
        }
        if let Some(high) = range.high() {
            self.assume_at_most(terms, high);
        }
        if let Some(low) = range.low() {
            self.assume_at_most(&negated(terms), -low);
        }
    }

    /// `variable := terms + offset`, for any offset in the interval. The terms may mention the variable.
    pub fn assign(&mut self, variable: usize, terms: &Terms, offset: Interval) {
        match terms {
            [] => {
                self.forget(variable);
                return self.assume(&[(variable, 1)], offset);
            }
            [(source, 1)] if *source == variable && !offset.is_bottom() => return self.shift(variable, offset),
            _ => {}
        }
        let value = self.range(terms) + offset;
        let mut relations = Vec::new();
        for other in (0..self.variables).filter(|&other| other != variable) {
            for sign in [1, -1] {
                let sum = [terms, &[(other, sign)]].concat();
                relations.push((other, sign, self.range(&sum) + offset));
            }
        }
        self.forget(variable);
        let side = 2 * self.variables;
        let Some(m) = self.bounds.as_mut() else { return };
        let (plus, minus) = (Signed::plus(variable).0, Signed::minus(variable).0);
        for (other, sign, range) in relations {
            let other = Signed::new(other, sign).0;
            let (high, low) = (range.high().map_or(INF, weaken), (-range).high().map_or(INF, weaken));
            (m[plus * side + (other ^ 1)], m[other * side + minus]) = (high, high);
            (m[minus * side + other], m[(other ^ 1) * side + plus]) = (low, low);
        }
        let twice = |range: Interval| range.high().map_or(INF, |high| add(weaken(high), weaken(high)));
        (m[plus * side + minus], m[minus * side + plus]) = (twice(value), twice(-value));
        if value.is_bottom() { self.bounds = None } else { self.close_after_changing(variable) }
    }

    /// Every bound stays the least one, since the offset is independent of the variables. So the matrix stays closed.
    fn shift(&mut self, variable: usize, offset: Interval) {
        let side = 2 * self.variables;
        let Some(m) = &mut self.bounds else { return };
        for (signed, offset) in [(Signed::plus(variable), offset), (Signed::minus(variable), -offset)] {
            let (a, most) = (signed.0, offset.high().map_or(INF, weaken));
            for b in (0..side).filter(|&b| b != a) {
                m[a * side + b] = add(m[a * side + b], most);
                m[(b ^ 1) * side + (a ^ 1)] = add(m[(b ^ 1) * side + (a ^ 1)], most);
            }
        }
        self.widened = None;
    }

    /// Lets the variable hold any value.
    pub fn forget(&mut self, variable: usize) {
        let side = 2 * self.variables;
        let Some(m) = &mut self.bounds else { return };
        for a in [2 * variable, 2 * variable + 1] {
            for b in (0..side).filter(|&b| b != a) {
                (m[a * side + b], m[b * side + a]) = (INF, INF);
            }
        }
        self.widened = None;
    }

    /// Projects, renames and extends: variable `i` of the result is `sources[i]`, or unconstrained.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let Some(old) = &self.bounds else { return Self::bottom(sources.len()) };
        let source = |signed: usize| Some(2 * sources[signed / 2]? + signed % 2);
        let side = 2 * sources.len();
        let cell = |a: usize, b: usize| match (source(a), source(b)) {
            (Some(a), Some(b)) => old[a * 2 * self.variables + b],
            _ if a == b => 0,
            _ => INF,
        };
        let bounds = (0..side * side).map(|index| cell(index / side, index % side)).collect();
        Self { variables: sources.len(), bounds: Some(bounds), widened: None }
    }

    fn pair(&self, a: Signed, b: Signed) -> i128 {
        self.bounds.as_ref().map_or(INF, |m| m[a.0 * 2 * self.variables + (-b).0])
    }

    fn single(&self, a: Signed) -> i128 {
        half(self.pair(a, a))
    }

    /// Splits the sum greedily into the pairs whose relation gains most, and bounds what is left one by one.
    fn upper(&self, terms: &Terms) -> Option<i128> {
        let mut rest = weights(terms)?;
        let mut total = 0i128;
        loop {
            let gain = |&(i, j): &(usize, usize)| {
                let (a, b) = (rest[i].0, rest[j].0);
                let (together, apart) = (self.pair(a, b), add(self.single(a), self.single(b)));
                let unbounded = u8::from(self.single(a) == INF) + u8::from(self.single(b) == INF);
                (together < apart).then(|| (unbounded, apart.saturating_sub(together)))
            };
            let pairs = (0..rest.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
            let Some((_, (i, j))) = pairs.filter_map(|pair| Some((gain(&pair)?, pair))).max() else { break };
            let weight = rest[i].1.min(rest[j].1);
            total = total.checked_add(self.pair(rest[i].0, rest[j].0).checked_mul(weight)?)?;
            rest[i].1 -= weight;
            rest[j].1 -= weight;
            rest.retain(|&(_, weight)| weight != 0);
        }
        for (signed, weight) in rest {
            let bound = Some(self.single(signed)).filter(|&bound| bound != INF)?;
            total = total.checked_add(bound.checked_mul(weight)?)?;
        }
        Some(total.max(-INF))
    }

    /// Bounds each variable, and each pair of equal weight, by the least value of the other terms.
    fn assume_at_most(&mut self, terms: &Terms, bound: i128) {
        let Some(weights) = weights(terms) else { return };
        if self.range(terms).low().is_some_and(|low| low > bound) {
            *self = Self::bottom(self.variables);
        }
        for (i, &(first, weight)) in weights.iter().enumerate() {
            let partners = weights[..i].iter().filter(|partner| partner.1 == weight).map(|partner| Some(partner.0));
            for second in partners.chain([None]) {
                let others = weights.iter().filter(|&&(signed, _)| signed != first && Some(signed) != second);
                let others: Vec<_> = others.map(|&(signed, w)| (signed.variable(), -signed.sign() * w)).collect();
                if let Some(slack) = self.upper(&others).and_then(|most| most.checked_add(bound)) {
                    self.constrain(Constraint { first, second, bound: div_floor(slack, weight) });
                }
            }
        }
    }

    /// The other variables are closed among themselves, so a shortest path from or to this one has one hop through them.
    fn close_after_changing(&mut self, variable: usize) {
        let side = 2 * self.variables;
        let Some(m) = &mut self.bounds else { return };
        for a in [2 * variable, 2 * variable + 1] {
            let mut row = m[a * side..][..side].to_vec();
            for via in (0..side).filter(|via| via / 2 != variable) {
                let to_via = row[via];
                relax(&mut row, to_via, &m[via * side..][..side]);
            }
            for (b, bound) in row.into_iter().enumerate() {
                (m[a * side + b], m[(b ^ 1) * side + (a ^ 1)]) = (bound, bound);
            }
        }
        self.close_through(2 * variable..2 * variable + 2);
    }

    fn close_through(&mut self, pivots: std::ops::Range<usize>) {
        let side = 2 * self.variables;
        let Some(m) = &mut self.bounds else { return };
        for via in pivots {
            let from_via = m[via * side..][..side].to_vec();
            for row in m.chunks_exact_mut(side) {
                relax(row, row[via], &from_via);
            }
        }
        self.tighten();
    }

    /// Rounds the bounds of single variables to integers, detects emptiness, and passes them on to the pairs.
    fn tighten(&mut self) {
        let side = 2 * self.variables;
        let Some(m) = &mut self.bounds else { return };
        let of_negation: Vec<_> = (0..side).map(|a| half(m[(a ^ 1) * side + a])).collect();
        if (0..side).any(|a| m[a * side + a] < 0 || add(of_negation[a], of_negation[a ^ 1]) < 0) {
            self.bounds = None;
            return;
        }
        for a in 0..side {
            relax(&mut m[a * side..][..side], of_negation[a ^ 1], &of_negation);
        }
    }

    fn closure_of(variables: usize, bounds: Vec<i128>) -> Self {
        let mut octagon = Self { variables, bounds: Some(bounds), widened: None };
        octagon.close_through(0..2 * variables);
        octagon
    }
}

impl Lattice for Octagon {
    fn is_bottom(&self) -> bool {
        self.bounds.is_none()
    }

    fn leq(&self, other: &Self) -> bool {
        match (&self.bounds, &other.bounds) {
            (Some(a), Some(b)) => a.iter().zip(b).all(|(a, b)| a <= b),
            (a, _) => a.is_none(),
        }
    }

    fn join(&self, other: &Self) -> Self {
        let (Some(a), Some(b)) = (&self.bounds, &other.bounds) else {
            return if self.is_bottom() { other.clone() } else { self.clone() };
        };
        Self { variables: self.variables, bounds: Some(combine(a, b, i128::max)), widened: None }
    }

    fn meet(&self, other: &Self) -> Self {
        let (Some(a), Some(b)) = (&self.bounds, &other.bounds) else { return Self::bottom(self.variables) };
        Self::closure_of(self.variables, combine(a, b, i128::min))
    }

    /// Stops only if the result is passed to the next widening unchanged.
    fn widen(&self, next: &Self) -> Self {
        let (Some(a), Some(b)) = (&self.bounds, &next.bounds) else { return self.join(next) };
        let stable = combine(self.widened.as_ref().unwrap_or(a), b, |a, b| if b <= a { a } else { INF });
        Self { widened: Some(stable.clone()), ..Self::closure_of(self.variables, stable) }
    }

    fn narrow(&self, next: &Self) -> Self {
        let (Some(a), Some(b)) = (&self.bounds, &next.bounds) else { return Self::bottom(self.variables) };
        Self::closure_of(self.variables, combine(a, b, |a, b| if a == INF { b } else { a }))
    }
}

impl Signed {
    pub fn plus(variable: usize) -> Self {
        Self(2 * variable)
    }

    pub fn minus(variable: usize) -> Self {
        Self(2 * variable + 1)
    }

    fn new(variable: usize, sign: i128) -> Self {
        if sign < 0 { Self::minus(variable) } else { Self::plus(variable) }
    }

    pub fn variable(self) -> usize {
        self.0 / 2
    }

    /// 1 or -1.
    pub fn sign(self) -> i128 {
        if self.0.is_multiple_of(2) { 1 } else { -1 }
    }
}

impl Neg for Signed {
    type Output = Self;
    fn neg(self) -> Self {
        Self(self.0 ^ 1)
    }
}

impl Constraint {
    /// The left side.
    pub fn terms(&self) -> Vec<(usize, i128)> {
        [self.first].into_iter().chain(self.second).map(|signed| (signed.variable(), signed.sign())).collect()
    }
}

impl fmt::Debug for Octagon {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_bottom() {
            return f.write_str("empty");
        }
        f.debug_set().entries(self.constraints().map(|c| format!("{:?} <= {}", c.terms(), c.bound))).finish()
    }
}

fn weaken(bound: i128) -> i128 {
    if bound > LIMIT { INF } else { bound.max(-LIMIT) }
}

fn add(a: i128, b: i128) -> i128 {
    if a == INF || b == INF { INF } else { weaken(a + b) }
}

fn half(bound: i128) -> i128 {
    if bound == INF { INF } else { bound >> 1 }
}

/// Shortens each path of `row` by going `first` and then along `onward`.
fn relax(row: &mut [i128], first: i128, onward: &[i128]) {
    if first != INF {
        row.iter_mut().zip(onward).for_each(|(bound, &rest)| *bound = add(first, rest).min(*bound));
    }
}

fn combine(a: &[i128], b: &[i128], pick: impl Fn(i128, i128) -> i128) -> Vec<i128> {
    a.iter().zip(b).map(|(&a, &b)| pick(a, b)).collect()
}

/// `i128::MIN` has no negation, so it is split in two terms.
fn negated(terms: &Terms) -> Vec<(usize, i128)> {
    let extra = terms.iter().filter(|term| term.1 == i128::MIN).map(|term| (term.0, 1));
    terms.iter().map(|&(variable, factor)| (variable, factor.saturating_neg())).chain(extra).collect()
}

/// Each variable once, with its sign and a positive weight. `None` on overflow.
fn weights(terms: &Terms) -> Option<Vec<(Signed, i128)>> {
    let mut sums: Vec<(usize, i128)> = Vec::with_capacity(terms.len());
    for &(variable, factor) in terms {
        match sums.iter_mut().find(|sum| sum.0 == variable) {
            Some(sum) => sum.1 = sum.1.checked_add(factor)?,
            None => sums.push((variable, factor)),
        }
    }
    let nonzero = sums.into_iter().filter(|sum| sum.1 != 0);
    nonzero.map(|(variable, sum)| Some((Signed::new(variable, sum), sum.checked_abs()?))).collect()
}

#[cfg(test)]
mod tests;
