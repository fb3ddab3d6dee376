//! Linear arithmetic over the rationals, by the simplex method of Dutertre and de Moura (CAV 2006).
//! Each product of atoms counts as an unknown of its own.

use rustc_hash::FxHashMap;

use super::reasons::Reasons;
use crate::logic::{Number, Term, TermMap};

/// A number plus a multiple of an infinitesimal, with which strict bounds become weak ones.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub Number, pub Number);

impl Value {
    pub const ZERO: Self = Self(Number::ZERO, Number::ZERO);

    pub fn exactly(number: Number) -> Self {
        Self(number, Number::ZERO)
    }

    pub fn plus(&self, other: &Self, times: &Number) -> Self {
        let add = |old: &Number, added: &Number| match added {
            _ if added.is_zero() => old.clone(),
            _ if *times == Number::ONE => old + added,
            _ => old + &(added * times),
        };
        Self(add(&self.0, &other.0), add(&self.1, &other.1))
    }
}

#[derive(Clone)]
pub struct Bound {
    pub value: Value,
    pub reasons: Reasons,
}

struct Unknown {
    value: Value,
    /// The lower, then the upper.
    bounds: [Option<Bound>; 2],
    is_basic: bool,
    form: Term,
    /// The form as a sum of the unknowns that are atoms or products. For one of those, it is empty.
    parts: Row,
}

/// Sorted by unknown.
type Row = Vec<(usize, Number)>;

#[derive(Default)]
pub struct Simplex {
    positions: FxHashMap<Term, usize>,
    unknowns: Vec<Unknown>,
    /// Each basic unknown, as a sum of the others.
    rows: Vec<(usize, Row)>,
    trail: Vec<(usize, bool, Option<Bound>)>,
    pub steps: usize,
}

impl Simplex {
    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn restore(&mut self, mark: usize) {
        for (unknown, is_upper, bound) in self.trail.drain(mark..).rev() {
            self.unknowns[unknown].bounds[usize::from(is_upper)] = bound;
        }
    }

    /// The current value of a number. What was never mentioned is zero.
    pub fn value(&self, term: Term) -> Value {
        if let Some(known) = self.positions.get(&term) {
            return self.unknowns[*known].value.clone();
        }
        let polynomial = term.polynomial();
        polynomial.varying().iter().fold(Value::exactly(polynomial.constant()), |sum, (atoms, coefficient)| match self
            .positions
            .get(&product(atoms))
        {
            Some(known) => sum.plus(&self.unknowns[*known].value, coefficient),
            None => sum,
        })
    }

    pub fn bound(&self, form: Term, is_upper: bool) -> Option<&Bound> {
        self.unknowns[*self.positions.get(&form)?].bounds[usize::from(is_upper)].as_ref()
    }

    /// Bounds a polynomial without a constant. An error holds the reasons of a contradiction.
    pub fn restrict(&mut self, form: Term, is_upper: bool, bound: Bound) -> Result<(), Reasons> {
        let unknown = self.unknown(form);
        let beyond = |a: &Value, b: &Value| if is_upper { a > b } else { a < b };
        let variable = &mut self.unknowns[unknown];
        if variable.bounds[usize::from(is_upper)].as_ref().is_some_and(|old| !beyond(&old.value, &bound.value)) {
            return Ok(());
        }
        if let Some(other) =
            variable.bounds[usize::from(!is_upper)].as_ref().filter(|other| beyond(&other.value, &bound.value))
        {
            return Err(other.reasons.union(&bound.reasons));
        }
        let target = (!variable.is_basic && beyond(&variable.value, &bound.value)).then(|| bound.value.clone());
        self.trail.push((unknown, is_upper, variable.bounds[usize::from(is_upper)].replace(bound)));
        target.into_iter().for_each(|target| self.move_to(unknown, target));
        Ok(())
    }

    fn unknown(&mut self, form: Term) -> usize {
        if let Some(known) = self.positions.get(&form) {
            return *known;
        }
        let polynomial = form.polynomial();
        let is_basic = !matches!(polynomial.parts(), [(_, coefficient)] if *coefficient == Number::ONE);
        let (mut row, mut parts) = (Row::new(), Row::new());
        for (atoms, coefficient) in polynomial.parts().iter().filter(|_| is_basic) {
            let part = self.unknown(product(atoms));
            parts.push((part, coefficient.clone()));
            row = match self.rows.iter().find(|(basic, _)| *basic == part) {
                Some((_, definition)) => add(&row, definition, coefficient),
                None => add(&row, &[(part, Number::ONE)], coefficient),
            };
        }
        let (value, position) = (self.value(form), self.unknowns.len());
        self.unknowns.push(Unknown { value, bounds: [None, None], is_basic, form, parts });
        self.rows.extend(is_basic.then_some((position, row)));
        self.positions.insert(form, position);
        position
    }

    /// Gives these atoms and products these values, if all bounds then hold.
    pub fn adopt(&mut self, units: &TermMap<Number>) {
        let mut new: Vec<Term> = units.keys().copied().filter(|unit| !self.positions.contains_key(unit)).collect();
        new.sort_unstable();
        new.into_iter().for_each(|unit| _ = self.unknown(unit));
        let mut values: Vec<Value> = Vec::with_capacity(self.unknowns.len());
        for Unknown { value, bounds: [low, high], form, parts, .. } in &self.unknowns {
            let value = match parts.is_empty() {
                true => units.get(form).map_or(value.clone(), |number| Value::exactly(number.clone())),
                false => parts.iter().fold(Value::ZERO, |sum, (part, times)| sum.plus(&values[*part], times)),
            };
            if low.as_ref().is_some_and(|low| value < low.value) || high.as_ref().is_some_and(|high| value > high.value)
            {
                return;
            }
            values.push(value);
        }
        self.steps += values.len() / 8;
        self.unknowns.iter_mut().zip(values).for_each(|(unknown, value)| unknown.value = value);
    }

    fn move_to(&mut self, unknown: usize, target: Value) {
        let change = target.plus(&self.unknowns[unknown].value, &(-1).into());
        for (basic, row) in &self.rows {
            if let Some(coefficient) = coefficient(row, unknown) {
                self.unknowns[*basic].value = self.unknowns[*basic].value.plus(&change, coefficient);
            }
        }
        self.unknowns[unknown].value = target;
    }

    /// Finds values inside all bounds. It ends by Bland's rule: the choices are the least that will do.
    pub fn solve(&mut self) -> Result<(), Reasons> {
        loop {
            let broken = |(position, (basic, _)): (usize, &(usize, Row))| {
                let Unknown { value, bounds: [low, high], .. } = &self.unknowns[*basic];
                let low = low.as_ref().filter(|low| *value < low.value).map(|low| (false, low));
                let (is_upper, bound) =
                    low.or(high.as_ref().filter(|high| *value > high.value).map(|high| (true, high)))?;
                Some((*basic, position, is_upper, bound))
            };
            let Some((basic, position, too_high, bound)) =
                self.rows.iter().enumerate().filter_map(broken).min_by_key(|b| b.0)
            else {
                return Ok(());
            };
            let blocker = |(unknown, coefficient): &(usize, Number)| {
                let variable = &self.unknowns[*unknown];
                variable.bounds[usize::from(too_high == coefficient.is_negative())]
                    .as_ref()
                    .filter(|b| b.value == variable.value)
            };
            let row = &self.rows[position].1;
            let Some((entering, slope)) = row.iter().find(|entry| blocker(entry).is_none()).cloned() else {
                let blockers = row.iter().filter_map(blocker);
                return Err(blockers.fold(bound.reasons.clone(), |all, blocker| all.union(&blocker.reasons)));
            };
            let gap = bound.value.plus(&self.unknowns[basic].value, &(-1).into());
            let inverse = &Number::ONE / &slope;
            self.move_to(entering, self.unknowns[entering].value.plus(&gap, &inverse));
            self.pivot(position, entering, &inverse);
        }
    }

    fn pivot(&mut self, position: usize, entering: usize, inverse: &Number) {
        let (basic, row) = self.rows.swap_remove(position);
        // A sum that is zero, and in which the entering unknown has the coefficient -1.
        let zero = add(&[], &add(&row, &[(basic, Number::ONE)], &(-1).into()), &-inverse);
        for (_, other) in &mut self.rows {
            if let Some(times) = coefficient(other, entering) {
                self.steps += 1 + zero.len() / 4;
                *other = add(other, &zero, times);
            }
        }
        self.steps += 1;
        self.rows.push((entering, add(&zero, &[(entering, Number::ONE)], &Number::ONE)));
        self.unknowns[basic].is_basic = false;
        self.unknowns[entering].is_basic = true;
    }
}

pub fn product(atoms: &[Term]) -> Term {
    if let [atom] = atoms { *atom } else { Term::monomial(atoms, Number::ONE) }
}

fn coefficient(row: &Row, unknown: usize) -> Option<&Number> {
    row.binary_search_by_key(&unknown, |(column, _)| *column).ok().map(|at| &row[at].1)
}

fn add(row: &[(usize, Number)], other: &[(usize, Number)], times: &Number) -> Row {
    let mut sum = Row::with_capacity(row.len() + other.len());
    let mut left = row.iter().peekable();
    for (unknown, coefficient) in other {
        sum.extend(std::iter::from_fn(|| left.next_if(|(column, _)| column < unknown)).cloned());
        let added = coefficient * times;
        let total = left.next_if(|(entry, _)| entry == unknown).map_or(added.clone(), |(_, entry)| entry + &added);
        sum.extend((!total.is_zero()).then_some((*unknown, total)));
    }
    sum.extend(left.cloned());
    sum
}
