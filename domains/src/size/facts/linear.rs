//! Fourier-Motzkin elimination over the integers, with each monomial as an unknown of its own.
//!
//! Rows are divided by their content and rounded, as in Pugh's Omega test. A row that overflows,
//! exceeds the limit or is redundant by Chernikov's rule is dropped, which only weakens the result.

use super::meter::Meter;
use super::store::Store;
use crate::gcd;
use crate::size::evaluate::enclose_product;
use crate::size::{Atom, Size};
use crate::{Interval, Lattice, div_floor};

const MOST_ROWS: usize = 160;
/// The columns before the monomials': the constant, and the value that is asked for.
const CONSTANT: usize = 0;
const VALUE: usize = 1;
const MONOMIALS: usize = 2;

/// Its product with the columns' values is at least zero.
type Row = Vec<i128>;

/// Whether the facts, each at least zero, rule out that the size is at least zero too.
pub(super) fn refutes(store: &Store, facts: &[Size], size: &Size, budget: &mut Meter) -> bool {
    let mut system = System::new(store, facts, size);
    system.add(system.row(size));
    !size.is_lost() && system.project(budget).is_bottom()
}

/// Holds the values of the size where the facts are at least zero.
pub(super) fn range(store: &Store, facts: &[Size], size: &Size, budget: &mut Meter) -> Interval {
    if size.is_lost() {
        return Interval::ALL;
    }
    let mut system = System::new(store, facts, size);
    let mut row = system.row(size);
    row[VALUE] = -1;
    system.add(row.iter().map(|entry| -entry).collect());
    system.add(row);
    system.project(budget)
}

struct System<'a> {
    monomials: Vec<&'a [Atom]>,
    /// Each with a bit for each of the first rows that it was combined from.
    rows: Vec<(Row, u128)>,
    infeasible: bool,
}

impl<'a> System<'a> {
    fn new(store: &Store, facts: &'a [Size], size: &'a Size) -> Self {
        let mut system = Self { monomials: Vec::new(), rows: Vec::new(), infeasible: false };
        for term in facts.iter().chain([size]).flat_map(Size::terms) {
            if !system.monomials.contains(&&term.factors[..]) {
                system.monomials.push(&term.factors);
            }
        }
        facts.iter().for_each(|fact| system.add(system.row(fact)));
        let range_of = |symbol: &_| store.range_of(symbol);
        for (index, factors) in system.monomials.clone().into_iter().enumerate() {
            let (column, range) = (MONOMIALS + index, enclose_product(factors, &range_of));
            range.low().into_iter().for_each(|low| system.add_sparse(&[(column, 1), (CONSTANT, -low)]));
            range.high().into_iter().for_each(|high| system.add_sparse(&[(column, -1), (CONSTANT, high)]));
            // A product lies between its factor's multiples by the ends of the other factors.
            for (position, atom) in factors.iter().enumerate().filter(|_| factors.len() > 1) {
                let Some(of_factor) = system.column(std::slice::from_ref(atom)) else { continue };
                if atom.enclose(&range_of).low() >= Some(0) {
                    let rest = enclose_product(&factors[..position], &range_of)
                        * enclose_product(&factors[position + 1..], &range_of);
                    let small = |end: &i128| (1..1 << 20).contains(end);
                    rest.low()
                        .filter(small)
                        .into_iter()
                        .for_each(|low| system.add_sparse(&[(column, 1), (of_factor, -low)]));
                    rest.high()
                        .filter(small)
                        .into_iter()
                        .for_each(|high| system.add_sparse(&[(column, -1), (of_factor, high)]));
                }
            }
        }
        system
    }

    fn column(&self, factors: &[Atom]) -> Option<usize> {
        Some(MONOMIALS + self.monomials.iter().position(|monomial| *monomial == factors)?)
    }

    fn row(&self, size: &Size) -> Row {
        let mut row = vec![0; MONOMIALS + self.monomials.len()];
        row[CONSTANT] = size.constant_term();
        for term in size.terms() {
            row[self.column(&term.factors).expect("every monomial has a column")] = term.coefficient;
        }
        row
    }

    fn add_sparse(&mut self, entries: &[(usize, i128)]) {
        let mut row = vec![0; MONOMIALS + self.monomials.len()];
        entries.iter().for_each(|&(column, entry)| row[column] = entry);
        self.add(row);
    }

    fn add(&mut self, row: Row) {
        self.add_derived(row, 1 << (self.rows.len() % 128));
    }

    fn add_derived(&mut self, mut row: Row, origins: u128) {
        let content = row[VALUE..].iter().fold(0, |common, &entry| match (common, entry) {
            (1, _) | (_, 1 | -1) => 1,
            (_, 0) => common,
            _ => gcd(common, entry),
        });
        if content == 0 {
            self.infeasible |= row[CONSTANT] < 0;
            return;
        }
        if content > 1 {
            row.iter_mut().filter(|entry| **entry != 0).for_each(|entry| *entry = div_floor(*entry, content));
        }
        let room = self.rows.len() < MOST_ROWS;
        match self.rows.iter_mut().find(|(old, _)| old[VALUE..] == row[VALUE..]) {
            Some((old, shared)) => (old[CONSTANT], *shared) = (old[CONSTANT].min(row[CONSTANT]), *shared & origins),
            None if room => self.rows.push((row, origins)),
            None => {}
        }
    }

    /// The range of the value, which is empty if the rows have no solution.
    fn project(mut self, budget: &mut Meter) -> Interval {
        budget.spend(self.rows.len());
        let mut eliminated = 0;
        while let Some(column) = self.cheapest_column().filter(|_| !self.infeasible) {
            eliminated += 1;
            let involved: Vec<_> = self.rows.extract_if(.., |(row, _)| row[column] != 0).collect();
            for (lower, below) in involved.iter().filter(|(row, _)| row[column] > 0) {
                for (upper, above) in involved.iter().filter(|(row, _)| row[column] < 0) {
                    if (below | above).count_ones() > eliminated + 1 {
                        continue;
                    }
                    if !budget.spend(1 + self.rows.len() / 16) {
                        return Interval::ALL;
                    }
                    combine(lower, upper, column).into_iter().for_each(|row| self.add_derived(row, below | above));
                }
            }
        }
        let start = if self.infeasible { Interval::EMPTY } else { Interval::ALL };
        self.rows.iter().fold(start, |range, (row, _)| match row[VALUE] {
            1 => range.meet(&Interval::at_least(-row[CONSTANT])),
            -1 => range.meet(&Interval::at_most(row[CONSTANT])),
            _ => range,
        })
    }

    /// Prefers columns whose elimination is exact over the integers, then those that add the fewest rows.
    fn cheapest_column(&self) -> Option<usize> {
        let cost = |column: usize| {
            let (mut counts, mut scaled) = ([0_i32; 2], [false; 2]);
            for entry in self.rows.iter().map(|(row, _)| row[column]).filter(|&entry| entry != 0) {
                counts[usize::from(entry > 0)] += 1;
                scaled[usize::from(entry > 0)] |= entry.abs() > 1;
            }
            (counts != [0, 0]).then(|| (scaled == [true; 2], counts[0] * counts[1] - counts[0] - counts[1], column))
        };
        (MONOMIALS..MONOMIALS + self.monomials.len()).filter_map(cost).min().map(|(_, _, column)| column)
    }
}

fn combine(lower: &Row, upper: &Row, column: usize) -> Option<Row> {
    let (of_lower, of_upper) = (-upper[column], lower[column]);
    let scaled = |entry: i128, by: i128| if entry == 0 || by == 1 { Some(entry) } else { entry.checked_mul(by) };
    let mut row = Vec::with_capacity(lower.len());
    for (&a, &b) in lower.iter().zip(upper) {
        row.push(scaled(a, of_lower)?.checked_add(scaled(b, of_upper)?).filter(|sum| sum.unsigned_abs() < 1 << 126)?);
    }
    Some(row)
}
