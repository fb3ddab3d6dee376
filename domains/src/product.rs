//! The reduced product of octagons, linear equalities and congruences (Cousot and Cousot, 1979). Intervals are the
//! octagon's single bounds.

use crate::octagon::{Constraint, Octagon, Terms};
use crate::{Congruence, Equalities, Interval, Lattice};

/// Both operands of a lattice operation must have the same number of dimensions.
#[derive(Clone, Debug)]
pub struct Product {
    octagon: Octagon,
    equalities: Equalities,
    congruences: Vec<Congruence>,
}

impl Product {
    pub fn top(dimensions: usize) -> Self {
        Self {
            octagon: Octagon::top(dimensions),
            equalities: Equalities::top(dimensions),
            congruences: vec![Congruence::ALL; dimensions],
        }
    }

    pub fn bottom(dimensions: usize) -> Self {
        Self { octagon: Octagon::bottom(dimensions), ..Self::top(dimensions) }
    }

    /// Keeps the first dimensions.
    pub fn truncate(&self, count: usize) -> Self {
        let octagon = self.octagon.select(&(0..count).map(Some).collect::<Vec<_>>());
        Self { octagon, equalities: self.equalities.truncate(count), congruences: self.congruences[..count].to_vec() }
    }

    pub fn range(&self, terms: &Terms, constant: i128) -> Interval {
        self.octagon.range(terms) + Interval::point(constant)
    }

    fn congruence(&self, terms: &Terms, constant: i128) -> Congruence {
        let scaled = terms.iter().map(|&(dimension, factor)| self.congruences[dimension] * Congruence::point(factor));
        scaled.fold(Congruence::point(constant), |sum, term| sum + term)
    }

    /// `terms + constant` lies in the range.
    pub fn assume_range(&mut self, terms: &Terms, constant: i128, range: Interval) {
        self.octagon.assume(terms, range - Interval::point(constant));
    }

    /// `terms + constant <= 0`.
    pub fn assume_at_most_zero(&mut self, terms: &Terms, constant: i128) {
        self.assume_range(terms, constant, Interval::at_most(0));
        if let Some((terms, constant)) = self.equalities.reduce(terms, constant) {
            self.assume_range(&terms, constant, Interval::at_most(0));
        }
        if self.range(terms, constant).as_point() == Some(0) {
            self.equalities.assume(terms, constant);
        }
    }

    /// `terms + constant = 0`.
    pub fn assume_zero(&mut self, terms: &Terms, constant: i128) {
        self.equalities.assume(terms, constant);
        self.assume_range(terms, constant, Interval::point(0));
        self.assume_congruence(terms, constant, Congruence::point(0));
    }

    /// `terms + constant` lies in the class.
    pub fn assume_congruence(&mut self, terms: &Terms, constant: i128, class: Congruence) {
        if self.congruence(terms, constant).meet(&class).is_bottom() {
            *self = Self::bottom(self.congruences.len());
        }
        for (position, &(dimension, factor)) in terms.iter().enumerate().filter(|(_, term)| term.1.abs() == 1) {
            let rest = self.congruence(&[&terms[..position], &terms[position + 1..]].concat(), constant);
            let implied = (class + rest * Congruence::point(-1)) * Congruence::point(factor);
            self.congruences[dimension] = self.congruences[dimension].meet(&implied);
        }
    }

    /// Lets each domain learn from the others.
    pub fn exchange(&mut self) {
        for dimension in 0..self.congruences.len() {
            let (range, single) = (self.octagon.interval(dimension), [(dimension, 1)]);
            if let Some((modulus @ 2.., residue)) = self.congruences[dimension].parts() {
                let above = |low: i128| low.checked_add(residue.checked_sub(low)?.rem_euclid(modulus));
                let below = |high: i128| high.checked_sub(high.checked_sub(residue)?.rem_euclid(modulus));
                self.octagon
                    .assume(&single, Interval::between(range.low().and_then(above), range.high().and_then(below)));
            }
            if let Some(value) = self.octagon.interval(dimension).as_point() {
                self.assume_zero(&single, -value);
            }
        }
        for (terms, constant) in self.equalities.equations().collect::<Vec<_>>() {
            self.assume_range(&terms, constant, Interval::point(0));
            self.assume_congruence(&terms, constant, Congruence::point(0));
        }
    }

    pub fn equations(&self) -> impl Iterator<Item = (Vec<(usize, i128)>, i128)> {
        self.equalities.equations()
    }

    pub fn congruences(&self) -> &[Congruence] {
        &self.congruences
    }

    /// The octagon's constraints, less those that follow from what is known, the equations and the earlier ones.
    pub fn constraints_beyond(&self, mut known: Self) -> Vec<Constraint> {
        self.equations().for_each(|(terms, constant)| known.assume_zero(&terms, constant));
        let is_news = |constraint: &Constraint| {
            let is_news = !known.range(&constraint.terms(), 0).leq(&Interval::at_most(constraint.bound));
            if is_news {
                known.octagon.constrain(*constraint);
            }
            is_news
        };
        self.octagon.constraints().filter(is_news).collect()
    }

    fn pairwise(
        &self,
        other: &Self,
        octagon: fn(&Octagon, &Octagon) -> Octagon,
        equalities: fn(&Equalities, &Equalities) -> Equalities,
        congruence: fn(&Congruence, &Congruence) -> Congruence,
    ) -> Self {
        Self {
            octagon: octagon(&self.octagon, &other.octagon),
            equalities: equalities(&self.equalities, &other.equalities),
            congruences: self.congruences.iter().zip(&other.congruences).map(|(a, b)| congruence(a, b)).collect(),
        }
    }
}

impl Lattice for Product {
    fn is_bottom(&self) -> bool {
        self.octagon.is_bottom() || self.equalities.is_bottom() || self.congruences.iter().any(Lattice::is_bottom)
    }

    fn leq(&self, other: &Self) -> bool {
        let classes = || self.congruences.iter().zip(&other.congruences).all(|(a, b)| a.leq(b));
        self.is_bottom() || self.octagon.leq(&other.octagon) && self.equalities.leq(&other.equalities) && classes()
    }

    fn join(&self, other: &Self) -> Self {
        match (self.is_bottom(), other.is_bottom()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => self.pairwise(other, Lattice::join, Lattice::join, Lattice::join),
        }
    }

    fn meet(&self, other: &Self) -> Self {
        self.pairwise(other, Lattice::meet, Lattice::meet, Lattice::meet)
    }

    fn widen(&self, next: &Self) -> Self {
        if self.is_bottom() || next.is_bottom() {
            return self.join(next);
        }
        self.pairwise(next, Lattice::widen, Lattice::widen, Lattice::widen)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::lattice::laws;

    const DIMENSIONS: usize = 3;
    type Point = [i128; DIMENSIONS];

    fn point(rng: &mut Rng) -> Point {
        std::array::from_fn(|_| rng.i128(-4..=4))
    }

    fn value(terms: &Terms, point: &Point) -> i128 {
        terms.iter().map(|(dimension, factor)| factor * point[*dimension]).sum()
    }

    fn holds(product: &Product, point: &Point) -> bool {
        !product.is_bottom()
            && product.octagon.constraints().all(|bound| value(&bound.terms(), point) <= bound.bound)
            && product.equations().all(|(terms, constant)| value(&terms, point) + constant == 0)
            && product.congruences.iter().zip(point).all(|(class, coordinate)| class.contains(*coordinate))
    }

    /// Assumes random facts that hold of the point.
    fn around(rng: &mut Rng, point: &Point) -> Product {
        let mut product = Product::top(DIMENSIONS);
        for _ in 0..rng.usize(..5) {
            let mut terms: Vec<_> = (0..DIMENSIONS).map(|dimension| (dimension, rng.i128(-2..=2))).collect();
            terms.retain(|(_, factor)| *factor != 0);
            let sum = value(&terms, point);
            match rng.u8(..4) {
                0 => product.assume_zero(&terms, -sum),
                1 => product.assume_at_most_zero(&terms, -sum - rng.i128(0..3)),
                2 => product.assume_congruence(&terms, 1, Congruence::new(rng.i128(2..5), sum + 1)),
                _ => product.assume_range(&terms, 1, Interval::new(sum - rng.i128(-1..3), sum + rng.i128(1..4))),
            }
        }
        product
    }

    #[test]
    fn products_keep_the_laws() {
        let element = |rng: &mut Rng| {
            let centre = point(rng);
            around(rng, &centre)
        };
        laws::check(element, point, holds);
    }

    #[test]
    fn no_fact_and_no_exchange_loses_a_point_that_satisfies_them() {
        let rng = &mut Rng::with_seed(2);
        for _ in 0..3000 {
            let point = point(rng);
            let mut product = around(rng, &point);
            product.exchange();
            assert!(holds(&product, &point), "{point:?} is not in {product:?}");
        }
    }
}
