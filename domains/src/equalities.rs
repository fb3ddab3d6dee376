//! Conjunctions of linear equalities over the variables `0..n`.
//! After Karr, "Affine relationships among variables of a program".
//!
//! Known weakness: the solutions are rational, so `2x = 1` is not seen to be empty. An equality whose
//! coefficients overflow is dropped, which only enlarges the set.

use crate::octagon::Terms;
use crate::{Lattice, gcd};

/// Both operands of a lattice operation must have the same number of variables.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Equalities {
    variables: usize,
    /// In echelon form. A row holds a constant and then a coefficient for each variable, and sums to zero.
    rows: Rows,
}

/// The last entry of a row that is not zero is its pivot, and every other row is zero there.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
struct Rows(Vec<Vec<i128>>);

impl Equalities {
    pub fn top(variables: usize) -> Self {
        Self { variables, rows: Rows::default() }
    }

    pub fn bottom(variables: usize) -> Self {
        let mut empty = Self::top(variables);
        empty.assume(&[], 1);
        empty
    }

    /// Keeps the points at which `terms + constant` is zero.
    pub fn assume(&mut self, terms: &Terms, constant: i128) {
        if let Some(row) = self.row(terms, constant) {
            self.rows.insert(row);
        }
    }

    /// A positive multiple of `terms + constant`, rewritten over the variables that no equality determines.
    pub fn reduce(&self, terms: &Terms, constant: i128) -> Option<(Vec<(usize, i128)>, i128)> {
        Some(sparse(&self.rows.reduce(self.row(terms, constant)?)?))
    }

    /// Each as terms and a constant that sum to zero.
    pub fn equations(&self) -> impl Iterator<Item = (Vec<(usize, i128)>, i128)> + '_ {
        self.rows.0.iter().map(|row| sparse(row))
    }

    /// What the equalities say about the first `count` variables alone.
    pub fn truncate(&self, count: usize) -> Self {
        Self { variables: count, rows: self.rows.within(count + 1) }
    }

    fn row(&self, terms: &Terms, constant: i128) -> Option<Vec<i128>> {
        let mut row = vec![0i128; self.variables + 1];
        row[0] = constant;
        for &(variable, factor) in terms {
            row[variable + 1] = row[variable + 1].checked_add(factor)?;
        }
        (!row.contains(&i128::MIN)).then_some(row)
    }
}

impl Lattice for Equalities {
    fn is_bottom(&self) -> bool {
        self.rows.0.iter().any(|row| pivot(row) == Some(0))
    }

    fn leq(&self, other: &Self) -> bool {
        let implied = |row: &Vec<i128>| self.rows.reduce(row.clone()).is_some_and(|rest| pivot(&rest).is_none());
        self.is_bottom() || other.rows.0.iter().all(implied)
    }

    /// The equalities that both imply, by Zassenhaus's intersection of row spaces.
    fn join(&self, other: &Self) -> Self {
        if self.is_bottom() || other.is_bottom() {
            return if self.is_bottom() { other.clone() } else { self.clone() };
        }
        let (mut doubled, zeros) = (Rows::default(), vec![0; self.variables + 1]);
        self.rows.0.iter().for_each(|row| doubled.insert([&row[..], row].concat()));
        other.rows.0.iter().for_each(|row| doubled.insert([&zeros[..], row].concat()));
        Self { variables: self.variables, rows: doubled.within(self.variables + 1) }
    }

    fn meet(&self, other: &Self) -> Self {
        let mut both = self.clone();
        other.rows.0.iter().for_each(|row| both.rows.insert(row.clone()));
        both
    }

    /// Each growth loses an equality, so joins alone stop growing.
    fn widen(&self, next: &Self) -> Self {
        self.join(next)
    }
}

impl Rows {
    fn insert(&mut self, row: Vec<i128>) {
        let Some(mut row) = self.reduce(row) else { return };
        let Some(column) = pivot(&row) else { return };
        let sign = row[column].signum();
        row.iter_mut().for_each(|entry| *entry *= sign);
        self.0 = std::mem::take(&mut self.0).into_iter().filter_map(|other| eliminate(other, &row)).collect();
        self.0.insert(self.0.partition_point(|other| pivot(other) < Some(column)), row);
    }

    fn reduce(&self, row: Vec<i128>) -> Option<Vec<i128>> {
        self.0.iter().try_fold(primitive(row), |row, other| eliminate(row, other))
    }

    fn within(&self, columns: usize) -> Self {
        Self(self.0.iter().filter(|row| pivot(row) < Some(columns)).map(|row| row[..columns].to_vec()).collect())
    }
}

fn pivot(row: &[i128]) -> Option<usize> {
    row.iter().rposition(|&entry| entry != 0)
}

/// A positive multiple of `row`, plus a multiple of `by`, that is zero at the pivot of `by`.
fn eliminate(row: Vec<i128>, by: &[i128]) -> Option<Vec<i128>> {
    let column = pivot(by)?;
    if row[column] == 0 {
        return Some(row);
    }
    let combine = |(a, b): (&i128, &i128)| {
        a.checked_mul(by[column])?.checked_sub(b.checked_mul(row[column])?).filter(|&entry| entry != i128::MIN)
    };
    row.iter().zip(by).map(combine).collect::<Option<_>>().map(primitive)
}

fn primitive(mut row: Vec<i128>) -> Vec<i128> {
    let divisor = row.iter().fold(0, |divisor, &entry| gcd(divisor, entry));
    if divisor > 1 {
        row.iter_mut().for_each(|entry| *entry /= divisor);
    }
    row
}

fn sparse(row: &[i128]) -> (Vec<(usize, i128)>, i128) {
    (row[1..].iter().copied().enumerate().filter(|term| term.1 != 0).collect(), row[0])
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn terms(rng: &mut Rng) -> Vec<(usize, i128)> {
        (0..rng.usize(1..4)).map(|_| (rng.usize(..3), rng.i128(-2..=2))).collect()
    }

    fn any(rng: &mut Rng) -> Equalities {
        let mut set = Equalities::top(3);
        (0..rng.usize(..4)).for_each(|_| set.assume(&terms(rng), rng.i128(-1..=1)));
        set
    }

    fn point(rng: &mut Rng) -> [i128; 3] {
        [(); 3].map(|()| rng.i128(-1..=1))
    }

    fn value(terms: &Terms, constant: i128, point: &[i128]) -> i128 {
        terms.iter().map(|&(variable, factor)| factor * point[variable]).sum::<i128>() + constant
    }

    fn holds(set: &Equalities, point: &[i128; 3]) -> bool {
        set.equations().all(|(terms, constant)| value(&terms, constant, point) == 0)
    }

    #[test]
    fn keeps_the_lattice_laws() {
        crate::lattice::laws::check(any, point, holds);
    }

    #[test]
    fn operations_hold_every_concrete_point() {
        let rng = &mut Rng::with_seed(2);
        for _ in 0..20_000 {
            let (mut set, point, terms) = (any(rng), point(rng), terms(rng));
            if holds(&set, &point) {
                let (reduced, constant) = set.reduce(&terms, 1).unwrap();
                assert_eq!(value(&reduced, constant, &point).signum(), value(&terms, 1, &point).signum());
                set.assume(&terms, -value(&terms, 0, &point));
                assert!(holds(&set, &point) && holds(&set.truncate(2), &point));
            }
        }
    }

    #[test]
    fn two_points_join_to_their_line() {
        let at = |x: i128, y: i128| {
            let mut set = Equalities::top(2);
            set.assume(&[(0, 1)], -x);
            set.assume(&[(1, 1)], -y);
            set
        };
        assert_eq!(at(0, 1).join(&at(1, 4)).equations().collect::<Vec<_>>(), [(vec![(0, -3), (1, 1)], -1)]);
    }
}
