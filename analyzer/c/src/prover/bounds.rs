//! Ranges of float operations and of products of reals, from the ranges of their operands.

use std::f64::consts::{LN_2, LN_10};

use tensorproof_c_ir::{Arithmetic as Operator, FloatType, Math};
use tensorproof_domains::float::{Arithmetic, FloatRange, Function};
use tensorproof_domains::{Interval, Lattice};

use super::definitions::{deferred, format};
use super::folds::Fold;
use super::reasons::Reasons;
use super::search::{Search, inequality};
use super::simplex::{Bound, Value, product};
use crate::logic::float::{self, FloatOp};
use crate::logic::{Domain, Number, Op, Sort, Term, TermMap};

const SWEEPS: usize = 4;

/// The lower and the upper bound of each atom.
#[derive(Default)]
struct Bounds(TermMap<[Option<Bound>; 2]>);

impl Search<'_> {
    /// Adds the ranges that the solution leaves.
    pub fn add_ranges(&mut self) -> bool {
        let is_ranged = |atom: &Term| match atom.op() {
            Some(Op::Symbol(symbol)) => matches!(symbol.domain(), Domain::Float(_)),
            None | Some(Op::Float(..) | Op::Fold(_) | Op::Ratio) => atom.sort() == Sort::Real,
            _ => false,
        };
        let mut atoms: Vec<Term> = self.atoms.iter().copied().filter(is_ranged).collect();
        if atoms.is_empty() {
            return false;
        }
        atoms.sort_unstable();
        let (mut bounds, mut any) = (self.bounds(), false);
        for atom in atoms.iter().copied() {
            let mut reasons = Reasons::default();
            let Some((lemma, needed)) = self.range_lemma(atom, &bounds, &mut reasons) else { continue };
            let is_new = needed.iter().any(|term| term.polynomial().atoms().any(|atom| !self.atoms.contains(&atom)));
            if is_new {
                // Bringing fresh atoms into play contradicts nothing.
                any |= needed.into_iter().all(|term| self.notice(term).is_ok());
            } else {
                lemma.conjuncts().into_iter().for_each(|part| bounds.tighten(part, &reasons));
                any |= !self.holds_now(lemma) && self.add(lemma, reasons);
            }
        }
        if any {
            return true;
        }
        let parts = atoms.into_iter().flat_map(|atom| deferred(atom).conjuncts());
        let broken: Vec<Term> = parts.filter(|part| !self.holds_now(*part)).collect();
        broken.into_iter().fold(false, |any, part| self.add_lemma(part) | any)
    }

    fn bounds(&mut self) -> Bounds {
        let mut bounds = Bounds::default();
        for atom in &self.atoms {
            bounds.0.insert(*atom, [false, true].map(|is_upper| self.simplex.bound(*atom, is_upper).cloned()));
        }
        let is_relation =
            |literal: &Term| inequality(*literal).is_some_and(|(side, _)| side.polynomial().varying().len() > 1);
        let relations: Vec<_> = self.asserted.iter().filter(|(literal, _)| is_relation(literal)).collect();
        for _ in 0..SWEEPS {
            relations.iter().for_each(|(literal, reasons)| bounds.tighten(**literal, reasons));
        }
        self.steps += SWEEPS * relations.len();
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
                let ranges: Vec<FloatRange> = operands.iter().map(|term| bounds.float(*term, own, reasons)).collect();
                let is_square = operands.len() == 2 && operands[0] == operands[1];
                (apply(operation, ty, &ranges, is_square), ty)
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
                (Arithmetic::from(format(ty)).sum_of_groups(groups), ty)
            }
            _ => return Some((real_range(atom, &operands, bounds, reasons), needed)),
        };
        let finite = range.finite().map_or(Term::bool(false), |(low, high)| {
            atom.within(float::constant(low.max(-ty.largest())), float::constant(high.min(ty.largest())))
        });
        let special =
            [(range.minus_infinity, f64::NEG_INFINITY), (range.plus_infinity, f64::INFINITY), (range.nan, f64::NAN)];
        let special =
            special.into_iter().filter(|(held, _)| *held).map(|(_, value)| atom.equals(float::constant(value)));
        let ends = match (range.without_nan().is_bottom(), range.nan) {
            (true, _) => Term::bool(true),
            (false, nan) => {
                atom.within(float::constant(range.low()), float::constant(if nan { f64::NAN } else { range.high() }))
            }
        };
        Some((ends & (finite | Term::any(special)), needed))
    }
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
    /// Bounds each product in an inequality by the others.
    fn tighten(&mut self, literal: Term, reasons: &Reasons) {
        let Some((side, is_strict)) = inequality(literal) else { return };
        for (atoms, coefficient) in side.polynomial().varying() {
            let (unit, mut reasons) = (product(atoms), reasons.clone());
            let Some(rest) = self.end(side - unit.scaled(coefficient), true, &mut reasons) else { continue };
            let margin = Value(Number::ZERO, i128::from(is_strict).into()).plus(&rest, &(-1).into());
            let (value, is_upper) =
                (Value::ZERO.plus(&margin, &(&Number::ONE / coefficient)), coefficient.is_negative());
            let own = &mut self.0.entry(unit).or_default()[usize::from(is_upper)];
            if own.as_ref().is_none_or(|old| if is_upper { value.0 < old.value.0 } else { value.0 > old.value.0 })
                || own.as_ref().is_some_and(|old| old.value.0 == value.0 && old.value.1.is_zero() && !value.1.is_zero())
            {
                *own = Some(Bound { value, reasons });
            }
        }
    }

    fn end(&self, term: Term, is_upper: bool, reasons: &mut Reasons) -> Option<Value> {
        let polynomial = term.polynomial();
        polynomial.varying().iter().try_fold(Value::exactly(polynomial.constant()), |sum, (atoms, coefficient)| {
            let bound = self.0.get(&product(atoms))?[usize::from(is_upper != coefficient.is_negative())].as_ref()?;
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
        (FloatOp::Arithmetic(Operator::Multiply), &[a, _]) if is_square => a.square(),
        (FloatOp::Arithmetic(Operator::Multiply), &[a, b]) => a * b,
        (FloatOp::Arithmetic(Operator::Divide), &[a, b]) => a / b,
        (FloatOp::Math(Math::Fma), &[a, b, c]) => a * b + c,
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
