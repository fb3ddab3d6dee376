//! Ranges of float operations and of products of reals, from the ranges of their operands.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::f64::consts::{LN_2, LN_10};
use std::rc::Rc;

use tensorproof_c_ir::{Arithmetic as Operator, FloatType, Math};
use tensorproof_domains::float::{Arithmetic, FloatRange, Function};
use tensorproof_domains::{Interval, Lattice};

use super::definitions::{deferred, format};
use super::folds::Fold;
use super::reasons::Reasons;
use super::search::{Search, inequality, is_float};
use super::simplex::{Bound, Value, product};
use crate::logic::float::{self, FloatOp};
use crate::logic::{Domain, Number, Op, Sort, Term, TermMap};

const MOST_PASSES: usize = 12;
/// How often a change may be passed on, for each relation that there is.
const SWEEPS: usize = 4;

#[derive(Default)]
struct Bounds {
    /// The lower and the upper bound of each atom.
    ends: TermMap<[Option<Bound>; 2]>,
    relations: Vec<Rc<Relation>>,
    /// The relations in which each atom stands.
    uses: TermMap<Vec<usize>>,
    /// Counts the work done. With it, when each atom's bounds last changed and when its range was last worked out.
    clock: usize,
    changed: TermMap<usize>,
    visited: TermMap<usize>,
    has_changed: bool,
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
        let units = polynomial.varying().iter().map(|(atoms, own)| (product(atoms), own.clone())).collect();
        Some(Self {
            units,
            constant: Value(polynomial.constant(), (-i128::from(is_strict)).into()),
            reasons: reasons.clone(),
        })
    }
}

impl Search<'_> {
    /// Adds the ranges that the solution leaves.
    pub fn add_ranges(&mut self) -> bool {
        let is_ranged = |atom: &Term| match atom.op() {
            None => true,
            Some(Op::Fold(_) | Op::Ratio | Op::Ite) => atom.sort() == Sort::Real,
            _ => is_float(*atom),
        };
        let mut atoms: Vec<Term> = self.atoms.iter().copied().filter(is_ranged).collect();
        if atoms.iter().all(|atom| atom.sort() == Sort::Int) {
            return false;
        }
        atoms.sort_unstable();
        let (mut bounds, mut any) = (self.bounds(), false);
        // An equation can carry the range of a new atom to an older one, so one pass is not enough.
        for _ in 0..MOST_PASSES {
            bounds.has_changed = false;
            for atom in atoms.iter().copied() {
                if !bounds.is_stale(atom) {
                    continue;
                }
                let mut reasons = Reasons::default();
                self.steps += 8;
                let Some((lemma, needed)) = self.range_lemma(atom, &bounds, &mut reasons) else { continue };
                let is_new =
                    needed.iter().any(|term| term.polynomial().atoms().any(|atom| !self.atoms.contains(&atom)));
                if is_new {
                    // Bringing fresh atoms into play contradicts nothing.
                    any |= needed.into_iter().all(|term| self.notice(term).is_ok());
                } else {
                    for part in lemma.conjuncts() {
                        bounds.assume(part, &reasons);
                        // A bound that is asserted now rests on fewer cases than one that is found again later.
                        let is_bound = atom.op().is_some() && inequality(part).is_some();
                        let is_news =
                            if is_bound { self.settled(part).is_none_or(|own| !own.0) } else { !self.holds_now(part) };
                        any |= is_news && self.add(part, reasons.clone());
                    }
                }
            }
            if !bounds.has_changed {
                break;
            }
        }
        self.steps += bounds.clock / 2;
        any
    }

    /// Adds what rounding keeps true of sums, differences and quotients.
    pub fn add_roundings(&mut self) -> bool {
        let parts = self.atoms.iter().flat_map(|atom| deferred(*atom).conjuncts());
        let broken: Vec<Term> = parts.filter(|part| !self.holds_now(*part)).collect();
        broken.into_iter().fold(false, |any, part| self.add_lemma(part) | any)
    }

    fn bounds(&mut self) -> Bounds {
        let mut bounds = Bounds::default();
        for atom in &self.atoms {
            bounds.ends.insert(*atom, [false, true].map(|is_upper| self.simplex.bound(*atom, is_upper).cloned()));
        }
        for (literal, reasons) in &self.asserted {
            let Some(relation) = Relation::of(*literal, reasons).filter(|own| own.units.len() > 1) else { continue };
            relation
                .units
                .iter()
                .for_each(|(unit, _)| bounds.uses.entry(*unit).or_default().push(bounds.relations.len()));
            bounds.relations.push(relation.into());
        }
        bounds.spread((0..bounds.relations.len()).collect());
        bounds
    }

    /// What the bounds say of an atom, and the terms that must be in play for them to say all they can.
    fn range_lemma(&mut self, atom: Term, bounds: &Bounds, reasons: &mut Reasons) -> Option<(Term, Vec<Term>)> {
        let operands = atom.children();
        let mut needed = Vec::new();
        let (range, ty) = match atom.op() {
            Some(Op::Symbol(symbol)) => {
                let Domain::Float(ty) = symbol.domain() else { return None };
                (bounds.float(atom, ty, reasons), ty)
            }
            Some(Op::Float(operation, ty)) => {
                let own = if operation == FloatOp::Round { FloatType::Double } else { ty };
                let operands = &operands[..operation.arity()];
                let mut ranges: Vec<FloatRange> =
                    operands.iter().map(|term| bounds.float(*term, own, reasons)).collect();
                let mut range = match operands.iter().any(|operand| float::may_be_unrounded(*operand)) {
                    true => fused_sum(operation, ty, operands, &mut ranges),
                    false => apply(operation, ty, &ranges, operands.len() == 2 && operands[0] == operands[1]),
                };
                // Rounding is monotone, so the order of the operands puts the result on one side of 0, or of 1.
                let pivot = match (operation, operands) {
                    _ if !ranges.iter().all(|own| own.is_finite()) => None,
                    (FloatOp::Arithmetic(Operator::Subtract), &[a, b]) => Some((a - b, 0.0)),
                    (FloatOp::Arithmetic(Operator::Divide), &[a, b]) if ranges[1].low() > 0.0 => Some((a - b, 1.0)),
                    _ => None,
                };
                for (gap, pivot) in pivot.into_iter().filter(|(gap, _)| gap.children().len() > 1) {
                    for (side, low, high) in [(gap, pivot, f64::INFINITY), (-gap, f64::NEG_INFINITY, pivot)] {
                        let narrower = range.restricted(low, high);
                        if let Some(own) = (narrower != range).then(|| self.implies(side.at_least(0))).flatten() {
                            (range, *reasons) = (narrower, reasons.union(&own));
                        }
                    }
                }
                (range, ty)
            }
            Some(Op::Fold(_)) => {
                let fold = Fold::of(atom)?;
                let addends = fold.addends(&mut self.prover.memory)?;
                let ty = addends.first().map(|first| first.ty).filter(|ty| addends.iter().all(|own| own.ty == *ty))?;
                let mut groups = vec![(bounds.float(fold.initial, ty, reasons), Interval::point(1))];
                for addend in addends {
                    let [low, high] = [(addend.least, false), (addend.greatest, true)]
                        .map(|(term, end)| bounds.end(term, end, reasons));
                    let mut count = Interval::point(1);
                    for own in &addend.counts {
                        let most = bounds.end(*own, true, reasons).and_then(|most| most.0.floor().as_int());
                        count = count * Interval::between(Some(0), most.map(|most| most.clamp(0, 1 << 100)));
                    }
                    groups.push((decode(low, high, ty).join(&FloatRange::ZERO), count));
                    needed.extend(addend.counts.into_iter().chain([addend.least, addend.greatest]));
                }
                let sum = Arithmetic::from(format(ty)).sum_of_groups(groups);
                // A product that is not rounded need not overflow.
                let lowest = if sum.minus_infinity { f64::MIN } else { sum.low() };
                let highest = if sum.plus_infinity { f64::MAX } else { sum.high() };
                (sum.join(&FloatRange::new(lowest, highest)), ty)
            }
            Some(Op::Ite) => {
                let mut hull = Term::bool(true);
                for is_upper in [false, true] {
                    let mut used = Reasons::default();
                    let [a, b] = [1, 2].map(|branch| bounds.end(operands[branch], is_upper, &mut used));
                    let Some((a, b)) = a.zip(b) else { continue };
                    *reasons = reasons.union(&used);
                    hull = hull
                        & if is_upper {
                            atom.at_most(Term::constant(a.0.max(b.0)))
                        } else {
                            atom.at_least(Term::constant(a.0.min(b.0)))
                        };
                }
                return Some((hull, needed));
            }
            None if atom.sort() == Sort::Int => {
                let mut range = Interval::point(1);
                for factor in operands {
                    let [low, high] = [false, true].map(|end| bounds.end(factor, end, reasons));
                    let [low, high] = [low.map(|low| low.0.ceil()), high.map(|high| high.0.floor())];
                    range = range
                        * Interval::between(low.and_then(|low| low.as_int()), high.and_then(|high| high.as_int()));
                }
                let ends = [range.low().map(|low| atom.at_least(low)), range.high().map(|high| atom.at_most(high))];
                return Some((Term::all(ends.into_iter().flatten()), needed));
            }
            _ => return Some((real_range(atom, &operands, bounds, reasons), needed)),
        };
        Some((in_range(atom, range, ty), needed))
    }
}

fn in_range(atom: Term, range: FloatRange, ty: FloatType) -> Term {
    let finite = range.finite().map_or(Term::bool(false), |(low, high)| {
        atom.within(float::constant(low.max(-ty.largest())), float::constant(high.min(ty.largest())))
    });
    let special =
        [(range.minus_infinity, f64::NEG_INFINITY), (range.plus_infinity, f64::INFINITY), (range.nan, f64::NAN)];
    let special = special.into_iter().filter(|(held, _)| *held).map(|(_, value)| atom.equals(float::constant(value)));
    let ends = match (range.without_nan().is_bottom(), range.nan) {
        (true, _) => Term::bool(true),
        (false, nan) => {
            atom.within(float::constant(range.low()), float::constant(if nan { f64::NAN } else { range.high() }))
        }
    };
    ends & (finite | Term::any(special))
}

/// Where a product overflows when it is rounded, a fused sum still sees a finite number, however large.
fn fused_sum(operation: FloatOp, ty: FloatType, operands: &[Term], ranges: &mut [FloatRange]) -> FloatRange {
    for (_, range) in operands.iter().zip(&mut *ranges).filter(|(operand, _)| float::may_be_unrounded(**operand)) {
        let beyond = FloatRange::new(ty.largest(), f64::MAX);
        for (overflows, exact) in [(range.minus_infinity, -beyond), (range.plus_infinity, beyond)] {
            *range = if overflows { range.join(&exact) } else { *range };
        }
    }
    let sum = apply(operation, ty, ranges, false);
    // No range holds a number beyond the doubles.
    if ty == FloatType::Double && sum.may_be_infinite() { sum.join(&FloatRange::FINITE) } else { sum }
}

/// For a product or a reciprocal of reals.
fn real_range(atom: Term, operands: &[Term], bounds: &Bounds, reasons: &mut Reasons) -> Term {
    let ends: Vec<[Option<Value>; 2]> =
        operands.iter().map(|term| [false, true].map(|end| bounds.end(*term, end, reasons))).collect();
    let at = |number: Number| Term::constant(number);
    if atom.op() == Some(Op::Ratio) {
        let [low, high] = ends[0].clone().map(|end| end.map(|end| end.0).filter(|end| *end > Number::ZERO));
        let Some(low) = low else { return Term::bool(true) };
        return atom.within(at(high.map_or(Number::ZERO, |high| &Number::ONE / &high)), at(&Number::ONE / &low));
    }
    // McCormick's envelope: a product of two factors that are not negative is not negative.
    let (first, rest) = (operands[0], product(&operands[1..]));
    let others = [false, true].map(|end| bounds.end(rest, end, reasons));
    let gaps = |term: Term, ends: &[Option<Value>; 2]| {
        let gap = |(end, sign): (&Option<Value>, i128)| {
            end.as_ref().map(|end| ((term - at(end.0.clone())) * sign, !end.1.is_zero()))
        };
        ends.iter().zip([1, -1]).filter_map(gap).collect::<Vec<_>>()
    };
    let (own, theirs) = (gaps(first, &ends[0]), gaps(rest, &others));
    let pairs = own.iter().flat_map(|a| theirs.iter().map(move |b| (a.0 * b.0, a.1 && b.1)));
    Term::all(pairs.map(|(product, is_strict)| if is_strict { product.above(0) } else { product.at_least(0) }))
}

impl Bounds {
    /// Whether anything that the atom's range comes from has changed since this was last asked.
    fn is_stale(&mut self, atom: Term) -> bool {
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

    fn assume(&mut self, literal: Term, reasons: &Reasons) {
        let pending = Relation::of(literal, reasons).map(|relation| self.tighten(&relation));
        self.spread(pending.unwrap_or_default().into());
    }

    fn spread(&mut self, mut pending: VecDeque<usize>) {
        for _ in 0..SWEEPS * self.relations.len() {
            let Some(position) = pending.pop_front() else { return };
            let affected = self.tighten(&self.relations[position].clone());
            let fresh: Vec<usize> =
                affected.into_iter().filter(|own| *own != position && !pending.contains(own)).collect();
            pending.extend(fresh);
        }
    }

    /// Bounds each product in the relation by the others, and gives the relations that this affects.
    fn tighten(&mut self, relation: &Relation) -> Vec<usize> {
        let mut affected = Vec::new();
        self.clock += 1;
        for (unit, coefficient) in &relation.units {
            let others = relation.units.iter().filter(|(own, _)| own != unit);
            let greatest =
                |(own, times): &(Term, Number)| self.ends.get(own)?[usize::from(!times.is_negative())].as_ref();
            let add = |sum: Value, other: &(Term, Number)| Some(sum.plus(&greatest(other)?.value, &other.1));
            let Some(rest) = others.clone().try_fold(relation.constant.clone(), add) else { continue };
            let (value, is_upper) =
                (Value::ZERO.plus(&rest, &-&(&Number::ONE / coefficient)), coefficient.is_negative());
            let is_better = |old: &Bound| match value.0.cmp(&old.value.0) {
                Ordering::Equal => old.value.1.is_zero() && !value.1.is_zero(),
                order => (order == Ordering::Less) == is_upper,
            };
            if self.ends.get(unit).and_then(|ends| ends[usize::from(is_upper)].as_ref()).is_none_or(is_better) {
                let reasons =
                    others.filter_map(greatest).fold(relation.reasons.clone(), |all, own| all.union(&own.reasons));
                self.ends.entry(*unit).or_default()[usize::from(is_upper)] = Some(Bound { value, reasons });
                self.changed.insert(*unit, self.clock);
                self.has_changed = true;
                affected.extend(self.uses.get(unit).into_iter().flatten());
            }
        }
        affected
    }

    fn end(&self, term: Term, is_upper: bool, reasons: &mut Reasons) -> Option<Value> {
        let polynomial = term.polynomial();
        polynomial.varying().iter().try_fold(Value::exactly(polynomial.constant()), |sum, (atoms, coefficient)| {
            let bound = self.ends.get(&product(atoms))?[usize::from(is_upper != coefficient.is_negative())].as_ref()?;
            *reasons = reasons.union(&bound.reasons);
            Some(sum.plus(&bound.value, coefficient))
        })
    }

    fn float(&self, term: Term, ty: FloatType, reasons: &mut Reasons) -> FloatRange {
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
fn decode(low: Option<Value>, high: Option<Value>, ty: FloatType) -> FloatRange {
    let admits = |value: f64| {
        let value = Value::exactly(float::encode(value));
        low.as_ref().is_none_or(|low| *low <= value) && high.as_ref().is_none_or(|high| value <= *high)
    };
    let least = format(ty).spacing_at(0.0);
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

fn apply(operation: FloatOp, ty: FloatType, operands: &[FloatRange], is_square: bool) -> FloatRange {
    let arithmetic = Arithmetic::from(format(ty));
    let function = |function: Function, argument: FloatRange| arithmetic.apply(function, argument);
    let near = |value: f64| FloatRange::new(value * (1.0 - 1e-6), value * (1.0 + 1e-6));
    arithmetic.round(match (operation, operands) {
        (FloatOp::Round, &[a]) => a,
        (FloatOp::Arithmetic(Operator::Add), &[a, b]) => a + b,
        (FloatOp::Arithmetic(Operator::Subtract), &[a, b]) => a - b,
        (FloatOp::Arithmetic(Operator::Multiply) | FloatOp::Fusable, &[a, _]) if is_square => a.square(),
        (FloatOp::Arithmetic(Operator::Multiply) | FloatOp::Fusable, &[a, b]) => a * b,
        (FloatOp::Arithmetic(Operator::Divide), &[a, b]) => a / b,
        (FloatOp::Math(Math::Fma), &[a, b, c]) if (a * b).is_finite() => a * b + c,
        (FloatOp::Math(Math::Pow), &[a, b]) => arithmetic.pow(a, b, false),
        (FloatOp::Math(Math::Mod), &[a, b]) => a.rem_trunc(b),
        (FloatOp::Math(Math::CopySign), &[a, _]) => a.join(&-a),
        (FloatOp::Math(math), &[a]) => match math {
            Math::Floor => a.map_monotone(f64::floor),
            Math::Ceil => a.map_monotone(f64::ceil),
            Math::Trunc => a.map_monotone(f64::trunc),
            Math::Round => a.map_monotone(f64::round),
            Math::Rint => a.map_monotone(f64::round_ties_even),
            Math::Sqrt => function(Function::Sqrt, a),
            Math::Exp => function(Function::Exp, a),
            Math::Exp2 => function(Function::Exp, a * near(LN_2)),
            Math::Expm1 => function(Function::Expm1, a),
            Math::Log => function(Function::Log, a),
            Math::Log2 => function(Function::Log, a) / near(LN_2),
            Math::Log10 => function(Function::Log, a) / near(LN_10),
            Math::Log1p => function(Function::Log1p, a),
            Math::Sin => function(Function::Sin, a),
            Math::Cos => function(Function::Cos, a),
            Math::Tan => function(Function::Tan, a),
            Math::Asin => function(Function::Asin, a),
            Math::Acos => function(Function::Acos, a),
            Math::Atan => function(Function::Atan, a),
            Math::Sinh => function(Function::Sinh, a),
            Math::Cosh => function(Function::Cosh, a),
            Math::Tanh => function(Function::Tanh, a),
            Math::Asinh => function(Function::Asinh, a),
            Math::Acosh => function(Function::Acosh, a),
            Math::Atanh => function(Function::Atanh, a),
            Math::Erf => function(Function::Erf, a),
            _ => FloatRange::ALL,
        },
        _ => FloatRange::ALL,
    })
}
