//! The truth of one predicate's atoms at the points that its invariant must allow.

use std::cell::Cell;

use fastrand::Rng;
use rustc_hash::FxHashSet;
use tensorproof_horn_ir::{Sort, Term, Value};

use super::atom::Atom;
use super::candidate::Candidate;
use super::cell::{self, MAX_CELLS, cell};
use super::row::{Cube, Row};
use super::separate::{Price, separate};
use crate::polynomial::Polynomial;
use crate::sample::{Shrink, State};

/// How many values of one cell, and of two, a sampled state is read at.
const POINTS: [usize; MAX_CELLS] = [14, 40];

const SURCHARGE: u32 = 4;

pub(super) struct Table {
    /// Cheapest first.
    pub candidates: Vec<Candidate>,
    /// For each atom, the cost of forbidding it to be false, and to be true.
    costs: Vec<[u32; 2]>,
    pub allowed: Vec<Row>,
    seen: FxHashSet<Row>,
    reader: Reader,
    /// For the states of the scale model.
    scaled: Reader,
    /// The cells and array indices that each atom mentions.
    indices: Vec<Vec<Term>>,
    /// The parameters that each atom mentions.
    parameters: Vec<Vec<Term>>,
    /// Whether each atom reads an array at a cell.
    reads_cell: Vec<bool>,
    cells: usize,
    /// How many points all searches for a cube have looked at.
    pub work: Cell<usize>,
}

/// The atoms, compiled so that each unknown and each polynomial is computed once for a row.
#[derive(Default)]
struct Reader {
    unknowns: Vec<Term>,
    polynomials: Vec<Vec<(i128, Vec<usize>)>>,
    /// The polynomial, and the range in which the atom holds.
    tests: Vec<(usize, i128, i128)>,
    /// The values of a cell at which some atom changes.
    boundaries: Vec<Term>,
}

impl Table {
    pub fn new(ranked: Vec<([u32; 2], Candidate)>, arity: usize, cells: usize, shrink: &Shrink) -> Self {
        let (costs, candidates): (_, Vec<Candidate>) = ranked.into_iter().unzip();
        let [reader, scaled] = [&Shrink::default(), shrink].map(|shrink| Reader::new(&candidates, arity, shrink));
        let indices: Vec<_> = candidates.iter().map(|candidate| cell::indices(&candidate.atom.term())).collect();
        let cells = if indices.iter().flatten().any(cell::is_cell) { cells } else { 0 };
        let terms = || candidates.iter().map(|candidate| candidate.atom.term());
        let parameters =
            terms().map(|term| term.free_variables().into_iter().filter(|v| !cell::is_cell(v)).collect()).collect();
        let reads_cell = terms().map(|term| cell::reads_cell(&term)).collect();
        Self {
            candidates,
            costs,
            allowed: Vec::new(),
            seen: FxHashSet::default(),
            reader,
            scaled,
            indices,
            parameters,
            reads_cell,
            cells,
            work: Cell::new(0),
        }
    }

    pub fn row(&self, state: &State, cells: [Option<i128>; MAX_CELLS]) -> Row {
        self.reader.row(state, cells)
    }

    /// A row for each choice of cells among the values.
    pub fn rows(&self, state: &State, values: &[i128]) -> Vec<Row> {
        let choices = |number: usize| {
            if number < self.cells && !values.is_empty() {
                values.iter().copied().map(Some).collect()
            } else {
                vec![None]
            }
        };
        let (first, second): (Vec<_>, Vec<_>) = (choices(0), choices(1));
        let mut pairs: Vec<_> = first.iter().flat_map(|&a| second.iter().map(move |&b| [a, b])).collect();
        // Distinct cells tend to give the cheapest lemma, which then cuts the other searches short.
        pairs.sort_by_key(|[a, b]| a == b);
        pairs.into_iter().map(|cells| self.row(state, cells)).collect()
    }

    pub fn allow(&mut self, row: Row) {
        if self.seen.insert(row.clone()) {
            self.allowed.push(row);
        }
    }

    /// Allows a state at the cells around each boundary, or at a random few of those.
    pub fn allow_state(&mut self, state: &State, is_scaled: bool, rng: &mut Rng) {
        let reader = if is_scaled { &self.scaled } else { &self.reader };
        let boundaries = reader.boundaries.iter().filter_map(|boundary| boundary.evaluate(state)?.as_int());
        let mut values: Vec<_> =
            boundaries.chain([0]).flat_map(|at| [at.saturating_sub(1), at, at.saturating_add(1)]).collect();
        values.sort_unstable();
        let (low, high) = (values[0], values[values.len() - 1]);
        values.extend((0..4).map(|_| rng.i128(low..=high)));
        values.sort_unstable();
        values.dedup();
        rng.shuffle(&mut values);
        let points: Vec<_> = match self.cells {
            0 => vec![[None, None]],
            1 => values.iter().take(POINTS[0]).map(|&value| [Some(value), None]).collect(),
            _ => (0..POINTS[1]).map(|_| [(); 2].map(|()| rng.choice(&values).copied())).collect(),
        };
        let rows: Vec<_> = points.into_iter().map(|cells| reader.row(state, cells)).collect();
        rows.into_iter().for_each(|row| self.allow(row));
    }

    /// What each atom costs extra for speaking of things that a counterexample does not turn on.
    pub fn surcharges(&self, arguments: &[Term], involved: &[Term]) -> Vec<u32> {
        let variables: Vec<_> = involved.iter().flat_map(Term::free_variables).collect();
        let read: Vec<_> = involved.iter().flat_map(cell::indices).collect();
        let surcharge = |(parameters, indices): (&Vec<Term>, &Vec<Term>)| {
            let other_variable =
                parameters.iter().any(|parameter| !variables.contains(&parameter.instantiate(arguments)));
            let other_index = indices
                .iter()
                .any(|index| cell::cells_of(index).is_empty() && !read.contains(&index.instantiate(arguments)));
            SURCHARGE * (u32::from(other_variable) + 2 * u32::from(other_index))
        };
        self.parameters.iter().zip(&self.indices).map(surcharge).collect()
    }

    /// The cheapest cube below `limit` that holds in the row and at no allowed point, and its cost.
    pub fn separate(&self, row: &Row, surcharges: &[u32], length: usize, limit: u32) -> Option<(Cube, u32)> {
        let price = |(atom, costs): (usize, &[u32; 2])| Price {
            floor: costs[0].min(costs[1]),
            actual: costs[usize::from(row.get(atom) == Some(true))] + surcharges[atom],
        };
        let prices: Vec<_> = self.costs.iter().enumerate().map(price).collect();
        // A cell at which nothing is read only restates a fact about scalars.
        let is_sensible = |atoms: &[usize]| {
            atoms.iter().any(|&atom| self.reads_cell[atom])
                || !atoms.iter().flat_map(|&atom| &self.indices[atom]).any(cell::is_cell)
        };
        separate(row, &self.allowed, &prices, &is_sensible, length, limit, &self.work)
    }

    /// Forgets what the row says about the cells and indices that the cube does not mention.
    pub fn focus(&self, row: &Row, cube: &Cube) -> Row {
        let mentioned: Vec<_> = cube.iter().flat_map(|&(atom, _)| &self.indices[atom]).collect();
        row.only(|atom| self.indices[atom].iter().all(|index| mentioned.contains(&index)))
    }

    /// The lemma that the cube never holds.
    pub fn lemma(&self, cube: &Cube) -> Term {
        let denied = |&(atom, truth): &(usize, bool)| Term::bool(!truth).equals(&self.candidates[atom].atom.term());
        Term::or(cube.iter().map(denied))
    }

    /// A row in which the cube holds, and nothing else is known.
    pub fn witness(&self, cube: &Cube) -> Row {
        let mut row = Row::blank(self.candidates.len());
        cube.iter().for_each(|&(atom, truth)| row.set(atom, truth));
        row
    }
}

impl Reader {
    fn new(candidates: &[Candidate], arity: usize, shrink: &Shrink) -> Self {
        let mut reader = Self::default();
        for Candidate { atom, .. } in candidates {
            let mut unknown =
                |term: &Term| intern(&mut reader.unknowns, cell::numbered_from(&shrink.term(term), arity));
            let (polynomial, low, high) = match atom {
                Atom::Other(term) => (vec![(1, vec![unknown(term)])], 1, 1),
                Atom::AtMost(direction, bound) | Atom::Equal(direction, bound) => {
                    let monomials = direction
                        .monomials()
                        .map(|(product, factor)| (factor, product.iter().map(&mut unknown).collect()));
                    let bound = shrink.constant(*bound);
                    (monomials.collect(), if matches!(atom, Atom::Equal(..)) { bound } else { i128::MIN }, bound)
                }
            };
            reader.tests.push((intern(&mut reader.polynomials, polynomial), low, high));
            let edge = atom
                .parts()
                .filter(|_| !cell::reads_array(&atom.term()))
                .map(|(direction, bound)| direction.clone().with_constant(-bound));
            if let Some(boundary) =
                edge.as_ref().and_then(|edge: &Polynomial| edge.solve(&cell(0))).filter(|at| *at.sort() == Sort::Int)
            {
                intern(&mut reader.boundaries, shrink.term(&boundary));
            }
        }
        reader
    }

    fn row(&self, state: &State, cells: [Option<i128>; MAX_CELLS]) -> Row {
        let values: State = state.iter().cloned().chain(cells.map(|cell| cell.map(Value::Int))).collect();
        let number = |value: Value| value.as_int().or(value.as_bool().map(i128::from));
        let unknowns: Vec<_> = self.unknowns.iter().map(|unknown| number(unknown.evaluate(&values)?)).collect();
        let add = |sum: i128, (factor, product): &(i128, Vec<usize>)| {
            sum.checked_add(product.iter().try_fold(*factor, |all, &unknown| all.checked_mul(unknowns[unknown]?))?)
        };
        let sums: Vec<_> = self.polynomials.iter().map(|monomials| monomials.iter().try_fold(0, add)).collect();
        let mut row = Row::blank(self.tests.len());
        for (atom, &(polynomial, low, high)) in self.tests.iter().enumerate() {
            if let Some(sum) = sums[polynomial] {
                row.set(atom, low <= sum && sum <= high);
            }
        }
        row
    }
}

fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}
