//! Concrete values, and the exact evaluation of terms.

mod bits;
mod cells;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

pub use cells::Cells;
use num_bigint::BigInt;
use num_traits::Euclid;

use super::{Bits, Constructor, Kind, Op, Sort, Term};

/// Larger integers and data have no value here, which bounds the time and the stack that each takes.
const MAX_BITS: u64 = 4096;
const MAX_NODES: usize = 2000;
/// An array with at most this many indices is stored cell by cell.
const MAX_LISTED: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Value {
    Bool(bool),
    Int(i128),
    /// In lowest terms, over a positive denominator.
    Real(i64, i64),
    Array(Arc<Cells>),
    /// An integer that is too large for `Int`.
    Large(Arc<BigInt>),
    Bits(Bits),
    Data(Arc<Datum>),
}

#[derive(PartialEq, Eq, Hash, Debug)]
pub struct Datum {
    constructor: Constructor,
    fields: Vec<Value>,
    nodes: usize,
}

impl Term {
    /// The value when variable `n` holds `values[n]`. `None` where that does not settle it: a missing
    /// variable, overflow, division by zero, a field that is not there, a quantifier or an uninterpreted function.
    pub fn evaluate(&self, values: &[Option<Value>]) -> Option<Value> {
        let (op, operands) = match self.kind() {
            Kind::Bool(value) => return Some(Value::Bool(*value)),
            Kind::Int(value) => return Some(Value::Int(*value)),
            Kind::Variable(id) => return values.get(*id)?.clone(),
            Kind::Quantified(..) => return None,
            Kind::Apply(op, operands) => (op, operands),
        };
        let value = |position: usize| operands[position].evaluate(values);
        let all = || (0..operands.len()).map(value).collect::<Option<Vec<_>>>();
        Some(match op {
            Op::Not => Value::Bool(!operands[0].holds(values)?),
            Op::And | Op::Or => {
                let (decisive, mut open) = (*op == Op::Or, false);
                for operand in operands {
                    match operand.holds(values) {
                        Some(truth) if truth == decisive => return Some(Value::Bool(decisive)),
                        truth => open |= truth.is_none(),
                    }
                }
                (!open).then_some(Value::Bool(!decisive))?
            }
            Op::Ite => value(if operands[0].holds(values)? { 1 } else { 2 })?,
            Op::Eq => Value::Bool(value(0)? == value(1)?),
            Op::Le => Value::Bool(value(0)?.compare(&value(1)?)?.is_le()),
            Op::Lt => Value::Bool(value(0)?.compare(&value(1)?)?.is_lt()),
            Op::Add | Op::Mul => (1..operands.len()).try_fold(value(0)?, |all, next| all.combine(op, &value(next)?))?,
            Op::Div | Op::Mod | Op::RealDiv => value(0)?.combine(op, &value(1)?)?,
            Op::ToReal => Value::real(value(0)?.as_int()?, 1)?,
            Op::ToInt => value(0)?.fraction().map(|(above, below)| Value::Int(above.div_euclid(below)))?,
            Op::Select => value(0)?.as_array()?.get(&value(1)?).clone(),
            Op::Store => value(0)?.stored(operands[1].sort(), value(1)?, value(2)?)?,
            Op::Filled(index) => Value::constant_array(index, operands[0].sort(), value(0)?)?,
            Op::Numeral(number) => Value::Large(number.clone()),
            Op::Bits(op) => op.evaluate(&all()?)?,
            Op::Construct(constructor) => Value::datum(constructor, all()?)?,
            Op::Is(constructor) => Value::Bool(value(0)?.as_datum()?.0 == constructor),
            Op::Field(constructor, field) => {
                value(0)?.as_datum().filter(|(maker, _)| *maker == constructor)?.1[*field].clone()
            }
            Op::Call(_) => return None,
        })
    }

    pub fn holds(&self, values: &[Option<Value>]) -> Option<bool> {
        self.evaluate(values)?.as_bool()
    }
}

impl Value {
    /// `None` for a denominator of zero, or parts that are too large.
    pub fn real(numerator: i128, denominator: i128) -> Option<Self> {
        let (mut divisor, mut rest) = (denominator.checked_abs().filter(|size| *size != 0)?, numerator.checked_abs()?);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let reduced = |part: i128| i64::try_from(part / divisor * denominator.signum()).ok();
        Some(Self::Real(reduced(numerator)?, reduced(denominator)?))
    }

    pub(super) fn integer(value: BigInt) -> Self {
        i128::try_from(&value).map_or_else(|_| Self::Large(Arc::new(value)), Self::Int)
    }

    /// `None` when it is too large.
    pub fn datum(constructor: &Constructor, fields: Vec<Self>) -> Option<Self> {
        let nodes =
            1 + fields.iter().map(|field| if let Self::Data(inner) = field { inner.nodes } else { 0 }).sum::<usize>();
        (nodes <= MAX_NODES).then(|| Self::Data(Arc::new(Datum { constructor: constructor.clone(), fields, nodes })))
    }

    /// An array over the integers.
    pub fn filled(element: Self) -> Self {
        Self::Array(Arc::new(Cells::filled(element)))
    }

    /// Over few indices, every array holds zero elsewhere, so that equal arrays compare equal.
    fn constant_array(index: &Sort, sort: &Sort, element: Self) -> Option<Self> {
        let Some(indices) = listed(index) else { return Some(Self::filled(element)) };
        let zeros = Cells::filled(Term::zero(sort).evaluate(&[])?);
        Some(Self::Array(Arc::new(indices.into_iter().fold(zeros, |cells, at| cells.with(at, element.clone())))))
    }

    /// Over many indices, fewer than half may be written, so that any two arrays show what they hold elsewhere.
    fn stored(&self, sort: &Sort, index: Self, element: Self) -> Option<Self> {
        let cells = self.as_array()?.with(index, element);
        (2 * cells.written() < fewest_values(sort) || listed(sort).is_some()).then(|| Self::Array(Arc::new(cells)))
    }

    /// The constant with this value.
    pub fn term(&self, sort: &Sort) -> Term {
        match self {
            Self::Bool(value) => Term::bool(*value),
            Self::Int(value) => Term::int(*value),
            Self::Large(value) => Term::integer((**value).clone()),
            Self::Real(above, below) => Term::real((*above).into(), (*below).into()),
            Self::Bits(bits) => bits.term(),
            Self::Data(datum) => {
                let fields = datum.fields.iter().zip(datum.constructor.fields());
                datum.constructor.apply(fields.map(|(field, sort)| field.term(&sort)).collect())
            }
            Self::Array(cells) => {
                let (index, element) = sort.parts().expect("an array has an array's sort");
                let filled = Term::apply(Op::Filled(index.clone()), vec![cells.elsewhere().term(element)]);
                let store =
                    |array: Term, (at, value): (&Self, &Self)| array.store(&at.term(index), &value.term(element));
                cells.exceptions().into_iter().fold(filled, store)
            }
        }
    }

    pub fn as_datum(&self) -> Option<(&Constructor, &[Self])> {
        if let Self::Data(datum) = self { Some((&datum.constructor, &datum.fields)) } else { None }
    }

    fn widened(&self) -> Option<BigInt> {
        if let Self::Large(value) = self { Some((**value).clone()) } else { self.as_int().map(BigInt::from) }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    pub fn as_int(&self) -> Option<i128> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    pub fn as_array(&self) -> Option<&Cells> {
        if let Self::Array(cells) = self { Some(cells) } else { None }
    }

    fn fraction(&self) -> Option<(i128, i128)> {
        if let Self::Real(above, below) = *self { Some((above.into(), below.into())) } else { None }
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        if let (Self::Int(a), Self::Int(b)) = (self, other) {
            return Some(a.cmp(b));
        }
        if let (Some(a), Some(b)) = (self.widened(), other.widened()) {
            return Some(a.cmp(&b));
        }
        let ((a, b), (c, d)) = (self.fraction()?, other.fraction()?);
        Some((a * d).cmp(&(c * b)))
    }

    /// Only an operand that is already large gives a large result, so a run that explodes ends early.
    fn combine(&self, op: &Op, other: &Self) -> Option<Self> {
        if let (Self::Int(a), Self::Int(b)) = (self, other) {
            let result = match op {
                Op::Add => a.checked_add(*b),
                Op::Mul => a.checked_mul(*b),
                Op::Div => a.checked_div_euclid(*b),
                _ => a.checked_rem_euclid(*b),
            };
            return result.map(Self::Int);
        }
        if let (Some(a), Some(b)) = (self.widened(), other.widened()) {
            let result = match op {
                Op::Add => a + b,
                Op::Mul => a * b,
                _ if b == BigInt::ZERO => return None,
                Op::Div => a.div_euclid(&b),
                _ => a.rem_euclid(&b),
            };
            return (result.bits() <= MAX_BITS).then(|| Self::integer(result));
        }
        let ((a, b), (c, d)) = (self.fraction()?, other.fraction()?);
        match op {
            Op::Add => Self::real((a * d).checked_add(c * b)?, b * d),
            Op::Mul => Self::real(a * c, b * d),
            _ => Self::real(a * d, b * c),
        }
    }
}

/// Every value of a sort that has few.
fn listed(sort: &Sort) -> Option<Vec<Value>> {
    match sort {
        Sort::Bool => Some(vec![Value::Bool(false), Value::Bool(true)]),
        Sort::BitVector(width) if fewest_values(sort) <= MAX_LISTED => {
            Some((0..1 << width).map(|value| Value::Bits(Bits::new(*width, value))).collect())
        }
        Sort::Data(datatype) => {
            let constant = |made: Constructor| Value::datum(&made, Vec::new()).filter(|_| made.fields().is_empty());
            datatype.constructors().map(constant).collect()
        }
        _ => None,
    }
}

/// The sort has at least this many values.
fn fewest_values(sort: &Sort) -> usize {
    match sort {
        Sort::Bool => 2,
        Sort::BitVector(width) => 2usize.saturating_pow(*width),
        Sort::Array(parts) => fewest_values(&parts.1),
        Sort::Data(datatype) if !datatype.is_recursive() => {
            let count = |made: Constructor| made.fields().iter().map(fewest_values).fold(1, usize::saturating_mul);
            datatype.constructors().map(count).fold(0, usize::saturating_add)
        }
        Sort::Int | Sort::Real | Sort::Data(_) => usize::MAX,
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 64;
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Large(value) => write!(f, "{value}"),
            Self::Bits(bits) => write!(f, "{bits}"),
            Self::Data(datum) if datum.fields.is_empty() => f.write_str(datum.constructor.name()),
            Self::Data(datum) => {
                let fields: Vec<_> = datum.fields.iter().map(Self::to_string).collect();
                write!(f, "{}({})", datum.constructor.name(), fields.join(", "))
            }
            Self::Real(above, 1) => write!(f, "{above}.0"),
            Self::Real(above, below) => write!(f, "{above}/{below}"),
            Self::Array(cells) => {
                let exceptions = cells.exceptions();
                f.write_str("{")?;
                exceptions.iter().take(SHOWN).try_for_each(|(index, value)| write!(f, "{index}: {value}, "))?;
                if exceptions.len() > SHOWN {
                    write!(f, "{} more, ", exceptions.len() - SHOWN)?;
                }
                write!(f, "else: {}}}", cells.elsewhere())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_equal_when_their_cells_are() {
        let zeros = Term::zero(&Sort::array(Sort::Int, Sort::Int));
        let write = |cells: &[(i128, i128)]| {
            let store = |array: Term, &(index, value)| array.store(&Term::int(index), &Term::int(value));
            cells.iter().fold(zeros.clone(), store).evaluate(&[]).unwrap()
        };
        assert_eq!(write(&[(1, 5), (-3, 6), (9, 1), (9, 0)]), write(&[(-3, 6), (1, 4), (1, 5)]));
        assert_ne!(write(&[(1, 5)]), write(&[(3, 5)]));
        assert_eq!(write(&[(1, 5), (-3, 6)]).to_string(), "{-3: 6, 1: 5, else: 0}");
    }

    #[test]
    fn arrays_over_few_indices_are_equal_whatever_they_started_from() {
        let filled = |index: &Sort, value| Term::apply(Op::Filled(index.clone()), vec![Term::int(value)]);
        let set = |array: Term, index| array.store(&Term::bool(index), &Term::int(1));
        let (ones, half) = (filled(&Sort::Bool, 1), set(filled(&Sort::Bool, 0), true));
        assert_eq!(
            [half.clone(), set(half, false)].map(|array| array.equals(&ones).holds(&[])),
            [Some(false), Some(true)]
        );
        let wide = Sort::BitVector(9);
        let overwritten = (0..512).fold(filled(&wide, 0), |all, at| all.store(&Bits::new(9, at).term(), &Term::int(1)));
        // The term is deeper than a test's stack allows in a debug build.
        let evaluate = move || overwritten.equals(&filled(&wide, 1)).holds(&[]);
        assert_ne!(
            std::thread::Builder::new().stack_size(64 << 20).spawn(evaluate).unwrap().join().unwrap(),
            Some(false)
        );
    }

    #[test]
    fn what_is_unspecified_or_too_large_has_no_value() {
        let x = Term::variable(0, Sort::Int);
        let at = |value| [Some(Value::Int(value))];
        assert_eq!(Term::int(-7).div_euclid(&x).evaluate(&at(2)), Some(Value::Int(-4)));
        assert_eq!(Term::int(-7).rem_euclid(&x).evaluate(&at(-2)), Some(Value::Int(1)));
        assert_eq!(Term::int(-7).div_euclid(&x).evaluate(&at(0)), None);
        assert_eq!((x.clone() * x).evaluate(&at(1 << 100)), None);
        assert_eq!((Term::real(1, 6) - Term::real(2, 3)).evaluate(&[]), Some(Value::Real(-1, 2)));
    }
}
