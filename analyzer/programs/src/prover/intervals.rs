//! The bounds of each atom, as the asserted inequalities pass them on.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::rc::Rc;

use tensorproof_c_ir::FloatType;
use tensorproof_domains::float::FloatRange;

use super::literal::inequality;
use super::reasons::Reasons;
use super::search::Search;
use super::simplex::{Bound, Value, product};
use crate::logic::{Number, Op, Sort, Term, TermMap, float};

/// How often a change may be passed on, for each relation that there is.
const SWEEPS: usize = 4;

#[derive(Default)]
pub struct Bounds {
    /// No bound beyond this size is kept.
    widest: Number,
    /// The lower and the upper bound of each atom.
    ends: TermMap<[Option<Bound>; 2]>,
    relations: Vec<Rc<Relation>>,
    /// The relations in which each atom stands.
    uses: TermMap<Vec<usize>>,
    /// Counts the work done. With it, when each atom's bounds last changed and when its range was last worked out.
    pub clock: usize,
    changed: TermMap<usize>,
    visited: TermMap<usize>,
    pub has_changed: bool,
}

/// A sum that is not negative, or is positive.
struct Relation {
    units: Vec<(Term, Number)>,
    constant: Value,
    reasons: Reasons,
}

impl Relation {
    fn of(literal: Term, reasons: &Reasons) -> Option<Self> {
        let (side, is_strict) = inequality(literal)?;
        let polynomial = side.polynomial();
        let units =
            polynomial.varying().iter().map(|(atoms, coefficient)| (product(atoms), coefficient.clone())).collect();
        Some(Self {
            units,
            constant: Value(polynomial.constant(), (-i128::from(is_strict)).into()),
            reasons: reasons.clone(),
        })
    }
}

impl Search<'_> {
    pub fn bounds(&mut self) -> Bounds {
        let mut bounds = Bounds { widest: float::encode(f64::NAN), ..Bounds::default() };
        for atom in &self.atoms {
            bounds.ends.insert(*atom, [false, true].map(|is_upper| self.simplex.bound(*atom, is_upper).cloned()));
        }
        for (literal, reasons) in &self.asserted {
            let Some(relation) = Relation::of(*literal, reasons).filter(|relation| relation.units.len() > 1) else {
                continue;
            };
            relation
                .units
                .iter()
                .for_each(|(unit, _)| bounds.uses.entry(*unit).or_default().push(bounds.relations.len()));
            bounds.relations.push(relation.into());
        }
        bounds.spread((0..bounds.relations.len()).collect());
        bounds
    }
}

impl Bounds {
    /// Whether anything that the atom's range comes from has changed since this was last asked.
    pub fn is_stale(&mut self, atom: Term) -> bool {
        self.clock += 1;
        let Some(last) = self.visited.insert(atom, self.clock) else { return true };
        let sources = match atom.op() {
            Some(Op::Fold(_)) => return true,
            Some(Op::Symbol(_)) => vec![atom],
            Some(Op::Ite) => atom.children().split_off(1),
            _ => atom.children(),
        };
        let has_changed = |unit: Term| self.changed.get(&unit).is_some_and(|when| *when > last);
        sources.into_iter().any(|source| source.polynomial().atoms().any(has_changed))
    }

    pub fn assume(&mut self, literal: Term, reasons: &Reasons) {
        let pending = Relation::of(literal, reasons).map(|relation| self.tighten(&relation));
        self.spread(pending.unwrap_or_default().into());
    }

    fn spread(&mut self, mut pending: VecDeque<usize>) {
        for _ in 0..SWEEPS * self.relations.len() {
            let Some(position) = pending.pop_front() else { return };
            let affected = self.tighten(&self.relations[position].clone());
            let fresh: Vec<usize> =
                affected.into_iter().filter(|other| *other != position && !pending.contains(other)).collect();
            pending.extend(fresh);
        }
    }

    /// Bounds each product in the relation by the others, and gives the relations that this affects.
    fn tighten(&mut self, relation: &Relation) -> Vec<usize> {
        let mut affected = Vec::new();
        self.clock += 1;
        for (unit, coefficient) in &relation.units {
            let others = relation.units.iter().filter(|(other, _)| other != unit);
            let greatest =
                |(other, times): &(Term, Number)| self.ends.get(other)?[usize::from(!times.is_negative())].as_ref();
            let add = |sum: Value, other: &(Term, Number)| Some(sum.plus(&greatest(other)?.value, &other.1));
            let Some(rest) = others.clone().try_fold(relation.constant.clone(), add) else { continue };
            let (value, is_upper) =
                (Value::ZERO.plus(&rest, &-&(&Number::ONE / coefficient)), coefficient.is_negative());
            // Bounds that feed on each other through products would grow without end.
            if value.0.abs() > self.widest {
                continue;
            }
            let value = Value(value.0.shortened(is_upper), value.1);
            let is_better = |old: &Bound| match value.0.cmp(&old.value.0) {
                Ordering::Equal => old.value.1.is_zero() && !value.1.is_zero(),
                order => (order == Ordering::Less) == is_upper,
            };
            if self.ends.get(unit).and_then(|ends| ends[usize::from(is_upper)].as_ref()).is_none_or(is_better) {
                let reasons =
                    others.filter_map(greatest).fold(relation.reasons.clone(), |all, end| all.union(&end.reasons));
                self.ends.entry(*unit).or_default()[usize::from(is_upper)] = Some(Bound { value, reasons });
                self.changed.insert(*unit, self.clock);
                self.has_changed = true;
                affected.extend(self.uses.get(unit).into_iter().flatten());
            }
        }
        affected
    }

    pub fn end(&self, term: Term, is_upper: bool, reasons: &mut Reasons) -> Option<Value> {
        let polynomial = term.polynomial();
        polynomial.varying().iter().try_fold(Value::exactly(polynomial.constant()), |sum, (atoms, coefficient)| {
            let bound = self.ends.get(&product(atoms))?[usize::from(is_upper != coefficient.is_negative())].as_ref()?;
            *reasons = reasons.union(&bound.reasons);
            Some(sum.plus(&bound.value, coefficient))
        })
    }

    pub fn float(&self, term: Term, ty: FloatType, reasons: &mut Reasons) -> FloatRange {
        let (low, high) = (self.end(term, false, reasons), self.end(term, true, reasons));
        if term.sort() == Sort::Int && term.as_number().is_none() {
            return FloatRange::new(
                low.map_or(f64::MIN, |low| low.0.float_below()),
                high.map_or(f64::MAX, |high| high.0.float_above()),
            );
        }
        decode(low, high, ty)
    }
}

/// The floats whose encodings lie between the bounds.
pub fn decode(low: Option<Value>, high: Option<Value>, ty: FloatType) -> FloatRange {
    let admits = |value: f64| {
        let value = Value::exactly(float::encode(value));
        low.as_ref().is_none_or(|low| *low <= value) && high.as_ref().is_none_or(|high| value <= *high)
    };
    let least = ty.format().spacing_at(0.0);
    let bottom = low
        .as_ref()
        .map_or(f64::MIN, |low| if low.0.is_zero() && *low > Value::ZERO { least } else { low.0.float_below() });
    let top = high
        .as_ref()
        .map_or(f64::MAX, |high| if high.0.is_zero() && *high < Value::ZERO { -least } else { high.0.float_above() });
    let largest = |sign: f64| Value::exactly(float::encode(sign * ty.largest()));
    let has_finite =
        low.as_ref().is_none_or(|low| *low <= largest(1.0)) && high.as_ref().is_none_or(|high| *high >= largest(-1.0));
    let mut range =
        if has_finite { FloatRange::new(bottom.max(-ty.largest()), top.min(ty.largest())) } else { FloatRange::EMPTY };
    (range.minus_infinity, range.plus_infinity, range.nan) =
        (admits(f64::NEG_INFINITY), admits(f64::INFINITY), admits(f64::NAN));
    range
}
