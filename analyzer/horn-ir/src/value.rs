//! Concrete values, and the exact evaluation of terms.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Kind, Op, Sort, Term};

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Value {
    Bool(bool),
    Int(i128),
    /// In lowest terms, over a positive denominator.
    Real(i64, i64),
    Array(Arc<Cells>),
}

/// An array over the integers that holds one value at all but finitely many indices.
///
/// The others are in a persistent search tree that branches on the bits of the index, so a store copies one path.
#[derive(Debug)]
pub struct Cells {
    elsewhere: Value,
    root: Option<Arc<Cell>>,
}

#[derive(Clone, Debug)]
struct Cell {
    index: i128,
    value: Value,
    below: [Option<Arc<Cell>>; 2],
}

impl Term {
    /// The value when variable `n` holds `values[n]`. `None` where that does not settle it: a missing
    /// variable, overflow, division by zero, a quantifier or an uninterpreted function.
    pub fn evaluate(&self, values: &[Option<Value>]) -> Option<Value> {
        let (op, operands) = match self.kind() {
            Kind::Bool(value) => return Some(Value::Bool(*value)),
            Kind::Int(value) => return Some(Value::Int(*value)),
            Kind::Variable(id) => return values.get(*id)?.clone(),
            Kind::Quantified(..) => return None,
            Kind::Apply(op, operands) => (op, operands),
        };
        let value = |position: usize| operands[position].evaluate(values);
        let int = |position: usize| value(position)?.as_int();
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
            Op::Div => Value::Int(int(0)?.checked_div_euclid(int(1)?)?),
            Op::Mod => Value::Int(int(0)?.checked_rem_euclid(int(1)?)?),
            Op::RealDiv => value(0)?.combine(op, &value(1)?)?,
            Op::ToReal => Value::real(int(0)?, 1)?,
            Op::ToInt => value(0)?.fraction().map(|(above, below)| Value::Int(above.div_euclid(below)))?,
            Op::Select => value(0)?.as_array()?.get(int(1)?).clone(),
            Op::Store => Value::Array(Arc::new(value(0)?.as_array()?.with(int(1)?, value(2)?))),
            Op::Filled(Sort::Int) => Value::filled(value(0)?),
            Op::Filled(_) | Op::Call(_) => return None,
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

    pub fn filled(element: Self) -> Self {
        Self::Array(Arc::new(Cells { elsewhere: element, root: None }))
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
        let ((a, b), (c, d)) = (self.fraction()?, other.fraction()?);
        Some((a * d).cmp(&(c * b)))
    }

    fn combine(&self, op: &Op, other: &Self) -> Option<Self> {
        if let (Self::Int(a), Self::Int(b)) = (self, other) {
            return if *op == Op::Add { a.checked_add(*b) } else { a.checked_mul(*b) }.map(Self::Int);
        }
        let ((a, b), (c, d)) = (self.fraction()?, other.fraction()?);
        match op {
            Op::Add => Self::real((a * d).checked_add(c * b)?, b * d),
            Op::Mul => Self::real(a * c, b * d),
            _ => Self::real(a * d, b * c),
        }
    }
}

impl Cells {
    pub fn get(&self, index: i128) -> &Value {
        let (mut next, mut bits) = (&self.root, index);
        while let Some(cell) = next {
            if cell.index == index {
                return &cell.value;
            }
            (next, bits) = (&cell.below[usize::from(bits & 1 == 1)], bits >> 1);
        }
        &self.elsewhere
    }

    pub fn with(&self, index: i128, value: Value) -> Self {
        let mut root = self.root.clone();
        let (mut next, mut bits) = (&mut root, index);
        loop {
            let vacant = || Arc::new(Cell { index, value: value.clone(), below: [None, None] });
            let cell = Arc::make_mut(next.get_or_insert_with(vacant));
            if cell.index == index {
                cell.value = value;
                return Self { elsewhere: self.elsewhere.clone(), root };
            }
            (next, bits) = (&mut cell.below[usize::from(bits & 1 == 1)], bits >> 1);
        }
    }

    /// The cells that differ from the rest, by rising index.
    pub fn exceptions(&self) -> Vec<(i128, &Value)> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(&self.root));
        while let Some(cell) = pending.pop() {
            found.extend((cell.value != self.elsewhere).then_some((cell.index, &cell.value)));
            pending.extend(cell.below.iter().flatten());
        }
        found.sort_unstable_by_key(|&(index, _)| index);
        found
    }
}

impl PartialEq for Cells {
    fn eq(&self, other: &Self) -> bool {
        let shared = self.root.as_ref().map(Arc::as_ptr) == other.root.as_ref().map(Arc::as_ptr);
        self.elsewhere == other.elsewhere && (shared || self.exceptions() == other.exceptions())
    }
}

impl Eq for Cells {}

/// Leaves the tree out, so that hashing stays cheap however long the array is.
impl Hash for Cells {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.elsewhere.hash(state);
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHOWN: usize = 64;
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Real(above, 1) => write!(f, "{above}.0"),
            Self::Real(above, below) => write!(f, "{above}/{below}"),
            Self::Array(cells) => {
                let exceptions = cells.exceptions();
                f.write_str("{")?;
                exceptions.iter().take(SHOWN).try_for_each(|(index, value)| write!(f, "{index}: {value}, "))?;
                if exceptions.len() > SHOWN {
                    write!(f, "{} more, ", exceptions.len() - SHOWN)?;
                }
                write!(f, "else: {}}}", cells.elsewhere)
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
