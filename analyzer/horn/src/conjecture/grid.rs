//! The linear equations and congruences that a set of integer points satisfies, after Granger, "Static analysis of
//! linear congruence equalities among variables of a program". A row that overflows is dropped.

use tensorproof_domains::gcd;

/// Each row says that its coefficients times a point, plus its last entry, are a multiple of its modulus.
#[derive(Clone, Debug)]
pub(super) struct Grid(Vec<Row>);

#[derive(Clone, PartialEq, Eq, Debug)]
pub(super) struct Row {
    pub entries: Vec<i128>,
    /// Zero for an equation.
    pub modulus: i128,
}

const MAX_ENTRY: i128 = 1 << 40;

impl Grid {
    /// A coordinate that is not known may have any value.
    pub fn at(point: &[Option<i128>]) -> Self {
        let row = |(coordinate, value): (usize, &Option<i128>)| {
            let mut entries = vec![0; point.len() + 1];
            (entries[coordinate], entries[point.len()]) = (1, value.and_then(i128::checked_neg)?);
            Row { entries, modulus: 0 }.reduced()
        };
        Self(point.iter().enumerate().filter_map(row).collect())
    }

    pub fn rows(&self) -> &[Row] {
        &self.0
    }

    pub fn include(&mut self, point: &[Option<i128>]) {
        if self.0.iter().all(|row| row.value(point) == Some(0)) {
            return;
        }
        let valued = std::mem::take(&mut self.0).into_iter().filter_map(|row| Some((row.value(point)?, row)));
        let (kept, mut broken): (Vec<_>, Vec<_>) = valued.partition(|(value, _)| *value == 0);
        self.0 = kept.into_iter().map(|(_, row)| row).collect();
        let simplest = |&n: &usize| (broken[n].1.modulus != 0, broken[n].1.terms(), broken[n].0.abs());
        let Some((mut value, mut pivot)) = (0..broken.len()).min_by_key(simplest).map(|n| broken.remove(n)) else {
            return;
        };
        for (of_row, row) in broken {
            if pivot.modulus == 0 {
                let modulus = row.modulus.checked_mul(value.abs());
                self.0.extend(modulus.and_then(|modulus| row.combined(value, -of_row, &pivot, modulus)?.reduced()));
            } else if let Some((rest, mended)) = euclid((value, &pivot), (of_row, &row)) {
                (value, pivot) = rest;
                self.0.extend(mended.reduced());
            }
        }
        self.0.extend(Row { modulus: gcd(pivot.modulus, value), ..pivot }.reduced());
    }
}

/// Two congruences that say what these two do, of which the point satisfies the second. Each comes with its value.
fn euclid((a, first): (i128, &Row), (b, second): (i128, &Row)) -> Option<((i128, Row), Row)> {
    let modulus = first.modulus.checked_mul(second.modulus / gcd(first.modulus, second.modulus))?;
    let lifted = |value: i128, row: &Row| {
        Some((value * (modulus / row.modulus), row.combined(modulus / row.modulus, 0, row, modulus)?))
    };
    let (mut larger, mut smaller) = (lifted(a, first)?, lifted(b, second)?);
    while smaller.0 != 0 {
        let rest = (larger.0 % smaller.0, larger.1.combined(1, -(larger.0 / smaller.0), &smaller.1, modulus)?);
        larger = std::mem::replace(&mut smaller, rest);
    }
    Some((larger, smaller.1))
}

impl Row {
    /// How many coordinates it speaks of.
    pub fn terms(&self) -> usize {
        self.entries[..self.entries.len() - 1].iter().filter(|entry| **entry != 0).count()
    }

    /// How far the point is from satisfying it.
    fn value(&self, point: &[Option<i128>]) -> Option<i128> {
        let mut terms = self.entries.iter().zip(point).filter(|(factor, _)| **factor != 0);
        let sum = terms.try_fold(self.entries[point.len()], |sum, (factor, value)| {
            sum.checked_add(factor.checked_mul((*value)?)?)
        })?;
        Some(sum.checked_rem_euclid(self.modulus).unwrap_or(sum)).filter(|value| value.unsigned_abs() < 1 << 100)
    }

    fn combined(&self, scale: i128, factor: i128, other: &Self, modulus: i128) -> Option<Self> {
        let entry = |(a, b): (&i128, &i128)| {
            let sum = a.checked_mul(scale)?.checked_add(b.checked_mul(factor)?)?;
            Some(sum.checked_rem_euclid(modulus).unwrap_or(sum))
        };
        Some(Self { entries: self.entries.iter().zip(&other.entries).map(entry).collect::<Option<_>>()?, modulus })
    }

    /// `None` when it says nothing, or is too large.
    fn reduced(self) -> Option<Self> {
        let mut row = self
            .combined(1, 0, &self, self.modulus)
            .filter(|row| row.terms() > 0 && !row.entries.contains(&i128::MIN))?;
        let divisor = row.entries.iter().fold(row.modulus, |all, entry| gcd(all, *entry));
        row.entries.iter_mut().chain([&mut row.modulus]).for_each(|entry| *entry /= divisor);
        Some(row).filter(|row| row.modulus <= MAX_ENTRY && row.entries.iter().all(|entry| entry.abs() <= MAX_ENTRY))
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn holds_exactly_the_integer_combinations_of_its_points() {
        let rng = &mut Rng::with_seed(1);
        let contains = |grid: &Grid, point: [i128; 2]| grid.0.iter().all(|row| row.value(&point.map(Some)) == Some(0));
        for _ in 0..100 {
            let [origin, u, v, w] = [(); 4].map(|()| [(); 2].map(|()| rng.i128(-4..=4)));
            let at = |[a, b, c]: [i128; 3]| [0, 1].map(|n| origin[n] + a * u[n] + b * v[n] + c * w[n]);
            let mut grid = Grid::at(&origin.map(Some));
            [[1, 0, 0], [0, 1, 0], [0, 0, 1]].into_iter().for_each(|step| grid.include(&at(step).map(Some)));
            assert!((0..50).all(|_| contains(&grid, at([(); 3].map(|()| rng.i128(-5..=5))))), "{grid:?}");
            // A lattice in the plane has one point for each so many, by the divisor of its determinants.
            let index = [(u, v), (u, w), (v, w)].iter().fold(0, |all, (a, b)| gcd(all, a[0] * b[1] - a[1] * b[0]));
            let square = (0..index).flat_map(|x| (0..index).map(move |y| [x, y]));
            assert_eq!(square.filter(|point| contains(&grid, *point)).count(), usize::try_from(index).unwrap());
        }
    }
}
