//! Ranges of float operations and of products of reals, from the ranges of their operands.

use std::f64::consts::{LN_2, LN_10};

use tensorproof_c_ir::{Arithmetic as Operator, FloatType, Math};
use tensorproof_domains::float::{Arithmetic, FloatRange, Function};
use tensorproof_domains::{Interval, Lattice};

use super::definitions::deferred;
use super::folds::Fold;
use super::intervals::{Bounds, decode};
use super::literal::{inequality, is_float};
use super::reasons::Reasons;
use super::search::Search;
use super::simplex::{Value, product};
use crate::logic::float::{self, FloatOp};
use crate::logic::{Domain, Number, Op, Sort, Term};

const MOST_PASSES: usize = 12;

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
                        if inequality(part).is_some_and(|(side, _)| side.polynomial().varying().len() == 1) {
                            bounds.assume(part, &reasons);
                        }
                        // A bound that is asserted now rests on fewer cases than one that is found again later.
                        let is_bound = !matches!(atom.op(), None | Some(Op::Ratio)) && inequality(part).is_some();
                        let is_news = if is_bound {
                            self.settled(part).is_none_or(|truth| !truth.0)
                        } else {
                            !self.holds_now(part)
                        };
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

    /// Multiplies each inequality that has a quotient of reals by the divisor.
    pub fn add_cleared_ratios(&mut self) -> bool {
        let cleared = |literal: &Term| {
            let (side, is_strict) = inequality(*literal)?;
            let ratio = side.children().into_iter().find(|atom| atom.op() == Some(Op::Ratio))?;
            let (dividend, rest) = (Term::from_polynomial(side.polynomial().cofactor(ratio)), ratio.children()[0]);
            let product = dividend + (side - dividend * ratio) * rest;
            let holds = if is_strict { product.above(0) } else { product.at_least(0) };
            (!dividend.mentions(&[ratio]) && dividend.as_number().is_none())
                .then(|| (*literal & rest.above(0)).implies(holds))
        };
        let lemmas: Vec<Term> =
            self.asserted.keys().filter_map(cleared).filter(|lemma| !self.holds_now(*lemma)).collect();
        lemmas.into_iter().fold(false, |any, lemma| self.add_lemma(lemma) | any)
    }

    /// The powers of two between which the linear part keeps an integer, such as some bits of a byte.
    fn bit_range(&mut self, integer: Term, reasons: &mut Reasons) -> FloatRange {
        let [low, high] = [-1, 1].map(|sign| {
            let (mut bits, mut found) = (0..=24, None);
            while !bits.is_empty() {
                let middle = (bits.start() + bits.end()) / 2;
                let limit = (1 << middle) - i128::from(sign > 0);
                match self.implies((integer * sign).at_most(limit)) {
                    Some(found_by) => (found, bits) = (Some((limit, found_by)), *bits.start()..=middle - 1),
                    None => bits = middle + 1..=*bits.end(),
                }
            }
            let (limit, found_by) = found?;
            *reasons = reasons.union(&found_by);
            Some(limit * sign)
        });
        Interval::between(low, high).into()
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
                let read_as = if operation == FloatOp::Round { FloatType::Double } else { ty };
                let operands = &operands[..operation.arity()];
                let mut ranges: Vec<FloatRange> =
                    operands.iter().map(|term| bounds.float(*term, read_as, reasons)).collect();
                if let (FloatOp::Round, &[integer]) = (operation, operands)
                    && integer.sort() == Sort::Int
                    && integer.polynomial().varying().len() > 1
                {
                    ranges[0] = ranges[0].meet(&self.bit_range(integer, reasons));
                }
                let mut range = match operands.iter().any(|operand| float::may_be_unrounded(*operand)) {
                    true => fused_sum(operation, ty, operands, &mut ranges),
                    false => apply(operation, ty, &ranges, operands.len() == 2 && operands[0] == operands[1]),
                };
                // Rounding is monotone, so the order of the operands puts the result on one side of 0, or of 1.
                let pivot = match (operation, operands) {
                    _ if !ranges.iter().all(|operand| operand.is_finite()) => None,
                    (FloatOp::Arithmetic(Operator::Subtract), &[a, b]) => Some((a - b, 0.0)),
                    (FloatOp::Arithmetic(Operator::Divide), &[a, b]) if ranges[1].low() > 0.0 => Some((a - b, 1.0)),
                    _ => None,
                };
                for (gap, pivot) in pivot.into_iter().filter(|(gap, _)| gap.children().len() > 1) {
                    for (side, low, high) in [(gap, pivot, f64::INFINITY), (-gap, f64::NEG_INFINITY, pivot)] {
                        let narrower = range.restricted(low, high);
                        if let Some(implied_by) = (narrower != range).then(|| self.implies(side.at_least(0))).flatten()
                        {
                            (range, *reasons) = (narrower, reasons.union(&implied_by));
                        }
                    }
                }
                (range, ty)
            }
            Some(Op::Fold(_)) => {
                let fold = Fold::of(atom)?;
                let addends = fold.addends(&mut self.prover.cache)?;
                let ty =
                    addends.first().map(|first| first.ty).filter(|ty| addends.iter().all(|addend| addend.ty == *ty))?;
                let mut groups = vec![(bounds.float(fold.initial, ty, reasons), Interval::point(1))];
                for addend in addends {
                    let [low, high] = [(addend.least, false), (addend.greatest, true)]
                        .map(|(term, end)| bounds.end(term, end, reasons));
                    let mut count = Interval::point(1);
                    for factor in &addend.counts {
                        let most = bounds.end(*factor, true, reasons).and_then(|most| most.0.floor().as_int());
                        count = count * Interval::between(Some(0), most.map(|most| most.clamp(0, 1 << 100)));
                    }
                    groups.push((decode(low, high, ty).join(&FloatRange::ZERO), count));
                    needed.extend(addend.counts.into_iter().chain([addend.least, addend.greatest]));
                }
                let sum = Arithmetic::from(ty.format()).sum_of_groups(groups);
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
    let (ours, theirs) = (gaps(first, &ends[0]), gaps(rest, &others));
    let pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (a.0 * b.0, a.1 && b.1)));
    let envelope = pairs.map(|(product, is_strict)| if is_strict { product.above(0) } else { product.at_least(0) });
    // Its own range is what a longer product needs.
    let corners: Option<Vec<Number>> =
        ends[0].iter().flat_map(|a| others.iter().map(move |b| Some(&a.as_ref()?.0 * &b.as_ref()?.0))).collect();
    let range = corners
        .and_then(|corners| Some(atom.within(at(corners.iter().min()?.clone()), at(corners.iter().max()?.clone()))));
    Term::all(range.into_iter().chain(envelope))
}

fn apply(operation: FloatOp, ty: FloatType, operands: &[FloatRange], is_square: bool) -> FloatRange {
    let arithmetic = Arithmetic::from(ty.format());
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
