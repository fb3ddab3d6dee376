//! The constructors of terms. They fold constants and flatten connectives, and change nothing else.

use std::ops::{Add, Mul, Neg, Not, Sub};
use std::sync::Arc;

use num_bigint::BigInt;
use rustc_hash::FxHashSet;

use super::{BitOp, Bits, Constructor, Function, Kind, Op, Quantifier, Sort, Term};

impl Term {
    pub fn apply(op: Op, operands: Vec<Term>) -> Term {
        fold(&op, &operands).unwrap_or_else(|| match op {
            Op::And | Op::Or => connective(op, operands),
            _ => node(op, operands),
        })
    }

    pub fn bool(value: bool) -> Term {
        Term::new(Kind::Bool(value), Sort::Bool)
    }

    pub fn int(value: i128) -> Term {
        Term::new(Kind::Int(value), Sort::Int)
    }

    /// The integer with these decimal digits, of any size.
    pub fn numeral(digits: &str) -> Option<Term> {
        digits.parse().ok().map(Term::integer)
    }

    pub(super) fn integer(value: BigInt) -> Term {
        i128::try_from(&value).map_or_else(|_| node(Op::Numeral(Arc::new(value)), Vec::new()), Term::int)
    }

    pub fn real(numerator: i128, denominator: i128) -> Term {
        let [numerator, divisor] = [numerator, denominator].map(|part| Term::int(part).to_real());
        if denominator == 1 { numerator } else { Term::apply(Op::RealDiv, vec![numerator, divisor]) }
    }

    /// Among the free variables of a formula, a number must have one sort.
    pub fn variable(id: usize, sort: Sort) -> Term {
        Term::new(Kind::Variable(id), sort)
    }

    /// False, zero, or the simplest array or datum of those.
    pub fn zero(sort: &Sort) -> Term {
        match sort {
            Sort::Bool => Term::bool(false),
            Sort::Int => Term::int(0),
            Sort::Real => Term::real(0, 1),
            Sort::Array(parts) => Term::apply(Op::Filled(parts.0.clone()), vec![Term::zero(&parts.1)]),
            Sort::BitVector(width) => Bits::new(*width, 0).term(),
            Sort::Data(datatype) => datatype.base().apply(datatype.base().fields().iter().map(Term::zero).collect()),
        }
    }

    pub fn call(function: &Arc<Function>, arguments: Vec<Term>) -> Term {
        Term::apply(Op::Call(function.clone()), arguments)
    }

    pub fn quantified(quantifier: Quantifier, mut variables: Vec<Term>, body: Term) -> Term {
        let free = body.free_variables();
        variables.retain(|variable| free.binary_search(variable).is_ok());
        if variables.is_empty() { body } else { Term::new(Kind::Quantified(quantifier, variables, body), Sort::Bool) }
    }

    pub fn forall(variables: Vec<Term>, body: Term) -> Term {
        Term::quantified(Quantifier::Forall, variables, body)
    }

    pub fn exists(variables: Vec<Term>, body: Term) -> Term {
        Term::quantified(Quantifier::Exists, variables, body)
    }

    pub fn and(terms: impl IntoIterator<Item = Term>) -> Term {
        Term::apply(Op::And, terms.into_iter().collect())
    }

    pub fn or(terms: impl IntoIterator<Item = Term>) -> Term {
        Term::apply(Op::Or, terms.into_iter().collect())
    }

    pub fn implies(&self, conclusion: &Term) -> Term {
        Term::or([!self.clone(), conclusion.clone()])
    }

    pub fn ite(&self, then: &Term, otherwise: &Term) -> Term {
        Term::apply(Op::Ite, vec![self.clone(), then.clone(), otherwise.clone()])
    }

    pub fn equals(&self, other: &Term) -> Term {
        self.binary(Op::Eq, other)
    }

    pub fn at_most(&self, other: &Term) -> Term {
        self.binary(Op::Le, other)
    }

    pub fn below(&self, other: &Term) -> Term {
        self.binary(Op::Lt, other)
    }

    pub fn div_euclid(&self, divisor: &Term) -> Term {
        self.binary(Op::Div, divisor)
    }

    pub fn rem_euclid(&self, divisor: &Term) -> Term {
        self.binary(Op::Mod, divisor)
    }

    pub fn to_real(&self) -> Term {
        if *self.sort() == Sort::Real { self.clone() } else { node(Op::ToReal, vec![self.clone()]) }
    }

    pub fn select(&self, index: &Term) -> Term {
        self.binary(Op::Select, index)
    }

    pub fn store(&self, index: &Term, element: &Term) -> Term {
        Term::apply(Op::Store, vec![self.clone(), index.clone(), element.clone()])
    }

    fn binary(&self, op: Op, other: &Term) -> Term {
        Term::apply(op, vec![self.clone(), other.clone()])
    }
}

impl Constructor {
    pub fn apply(&self, fields: Vec<Term>) -> Term {
        Term::apply(Op::Construct(self.clone()), fields)
    }

    /// Whether this constructor made the value.
    pub fn made(&self, value: &Term) -> Term {
        Term::apply(Op::Is(self.clone()), vec![value.clone()])
    }

    /// The value's fields. They are unspecified if another constructor made it.
    pub fn parts_of(&self, value: &Term) -> Vec<Term> {
        let field = |field| Term::apply(Op::Field(self.clone(), field), vec![value.clone()]);
        (0..self.fields().len()).map(field).collect()
    }
}

impl Bits {
    pub fn term(self) -> Term {
        BitOp::Constant(self).apply(&[])
    }
}

impl BitOp {
    pub fn apply(self, operands: &[&Term]) -> Term {
        Term::apply(Op::Bits(self), operands.iter().copied().cloned().collect())
    }

    fn sort(self, operands: &[Term]) -> Sort {
        let width = |position: usize| operands[position].sort().width().expect("the operand is a bit-vector");
        match self {
            Self::Ult | Self::Slt => Sort::Bool,
            Self::ToNat => Sort::Int,
            Self::Constant(Bits { width, .. }) | Self::FromInt(width) => Sort::BitVector(width),
            Self::Concat => Sort::BitVector(width(0) + width(1)),
            Self::Extract(high, low) => Sort::BitVector(high - low + 1),
            Self::SignExtend(more) => Sort::BitVector(width(0) + more),
            _ => Sort::BitVector(width(0)),
        }
    }
}

fn node(op: Op, operands: Vec<Term>) -> Term {
    let sort = match &op {
        Op::Not | Op::And | Op::Or | Op::Eq | Op::Le | Op::Lt | Op::Is(_) => Sort::Bool,
        Op::Div | Op::Mod | Op::ToInt | Op::Numeral(_) => Sort::Int,
        Op::RealDiv | Op::ToReal => Sort::Real,
        Op::Add | Op::Mul | Op::Store => operands[0].sort().clone(),
        Op::Ite => operands[1].sort().clone(),
        Op::Select => operands[0].sort().parts().expect("only an array is indexed").1.clone(),
        Op::Filled(index) => Sort::array(index.clone(), operands[0].sort().clone()),
        Op::Call(function) => function.result.clone(),
        Op::Bits(op) => op.sort(&operands),
        Op::Construct(constructor) => Sort::Data(constructor.datatype.clone()),
        Op::Field(constructor, field) => constructor.fields().swap_remove(*field),
    };
    Term::new(Kind::Apply(op, operands), sort)
}

fn connective(op: Op, operands: Vec<Term>) -> Term {
    let neutral = op == Op::And;
    let mut seen = FxHashSet::default();
    let flat = operands.iter().flat_map(|operand| operand.operands_of(&op).unwrap_or(std::slice::from_ref(operand)));
    let mut kept: Vec<_> = flat.filter(|term| term.as_bool() != Some(neutral) && seen.insert(*term)).cloned().collect();
    let contradicts = |term: &Term| term.operands_of(&Op::Not).is_some_and(|inner| seen.contains(&inner[0]));
    if kept.iter().any(|term| term.as_bool().is_some() || contradicts(term)) {
        return Term::bool(!neutral);
    }
    if kept.len() > 1 { node(op, kept) } else { kept.pop().unwrap_or(Term::bool(neutral)) }
}

fn fold(op: &Op, operands: &[Term]) -> Option<Term> {
    let ints = || Some((operands[0].as_int()?, operands[1].as_int()?));
    Some(match (op, operands) {
        (Op::Not, [a]) => match a.kind() {
            Kind::Bool(value) => Term::bool(!value),
            Kind::Apply(Op::Not, inner) => inner[0].clone(),
            Kind::Apply(Op::Le, sides) => sides[1].below(&sides[0]),
            Kind::Apply(Op::Lt, sides) => sides[1].at_most(&sides[0]),
            _ => return None,
        },
        (Op::Ite, [_, a, b]) if a == b => a.clone(),
        (Op::Ite, [condition, a, b]) => if condition.as_bool()? { a } else { b }.clone(),
        (Op::Eq | Op::Le | Op::Lt, [a, b]) if a == b => Term::bool(*op != Op::Lt),
        (Op::Eq, [a, b]) if *a.sort() == Sort::Bool => {
            let (value, other) = a.as_bool().map(|value| (value, b)).or_else(|| Some((b.as_bool()?, a)))?;
            if value { other.clone() } else { !other.clone() }
        }
        (Op::Eq, [a, b]) if a.sort().as_datatype().is_some() => match (a.kind(), b.kind()) {
            (Kind::Apply(Op::Construct(one), left), Kind::Apply(Op::Construct(other), right)) if one == other => {
                Term::and(left.iter().zip(right).map(|(a, b)| a.equals(b)))
            }
            (Kind::Apply(Op::Construct(_), _), Kind::Apply(Op::Construct(_), _)) => Term::bool(false),
            _ => return None,
        },
        (Op::Is(constructor), [value]) => match value.kind() {
            Kind::Apply(Op::Construct(maker), _) => Term::bool(maker == constructor),
            _ => (constructor.datatype.constructors().count() == 1).then(|| Term::bool(true))?,
        },
        (Op::Field(constructor, field), [value]) => {
            value.operands_of(&Op::Construct(constructor.clone()))?[*field].clone()
        }
        (Op::Eq, _) => ints().map(|(a, b)| Term::bool(a == b))?,
        (Op::Le, _) => ints().map(|(a, b)| Term::bool(a <= b))?,
        (Op::Lt, _) => ints().map(|(a, b)| Term::bool(a < b))?,
        (Op::Add | Op::Mul, [a]) => a.clone(),
        (Op::Add, [a, b] | [b, a]) if a.as_int() == Some(0) => b.clone(),
        (Op::Mul, [a, b] | [b, a]) if a.as_int() == Some(1) => b.clone(),
        (Op::Add, _) => Term::int(operands.iter().try_fold(0i128, |sum, term| sum.checked_add(term.as_int()?))?),
        (Op::Mul, _) => Term::int(operands.iter().try_fold(1i128, |all, term| all.checked_mul(term.as_int()?))?),
        (Op::Div, _) => Term::int(ints().and_then(|(a, b)| a.checked_div_euclid(b))?),
        (Op::Mod, _) => Term::int(ints().and_then(|(a, b)| a.checked_rem_euclid(b))?),
        (Op::Select, [array, index]) => match array.kind() {
            Kind::Apply(Op::Filled(_), element) => element[0].clone(),
            Kind::Apply(Op::Store, parts) if parts[1] == *index => parts[2].clone(),
            _ => return None,
        },
        _ => return None,
    })
}

impl Not for Term {
    type Output = Term;
    fn not(self) -> Term {
        Term::apply(Op::Not, vec![self])
    }
}

impl Add for Term {
    type Output = Term;
    fn add(self, other: Term) -> Term {
        Term::apply(Op::Add, vec![self, other])
    }
}

impl Mul for Term {
    type Output = Term;
    fn mul(self, other: Term) -> Term {
        Term::apply(Op::Mul, vec![self, other])
    }
}

impl Neg for Term {
    type Output = Term;
    fn neg(self) -> Term {
        (if *self.sort() == Sort::Real { Term::real(-1, 1) } else { Term::int(-1) }) * self
    }
}

impl Sub for Term {
    type Output = Term;
    fn sub(self, other: Term) -> Term {
        self + -other
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::Value;

    /// The same random term with and without folding.
    fn twins(rng: &mut Rng, sort: Sort, depth: u32) -> (Term, Term) {
        use Sort::{Bool, Int};
        let array = Sort::array(Int, Int);
        let (op, sorts) = match (&sort, rng.u8(..7)) {
            (_, choice) if depth == 0 => {
                let leaf = match (sort, choice) {
                    (Bool, 0..3) => Term::bool(rng.bool()),
                    (Bool, _) => Term::variable(2, Bool),
                    (Int, 0..4) => Term::int(rng.i128(-2..=2)),
                    (Int, _) => Term::variable(rng.usize(..2), Int),
                    _ => Term::zero(&array),
                };
                return (leaf.clone(), leaf);
            }
            (_, 0) => (Op::Ite, vec![Bool, sort.clone(), sort]),
            (Bool, 1) => (Op::Not, vec![Bool]),
            (Bool, 2..5) => ([Op::And, Op::Or, Op::Eq][rng.usize(..3)].clone(), vec![Bool, Bool]),
            (Bool, _) => ([Op::Le, Op::Lt, Op::Eq][rng.usize(..3)].clone(), vec![Int, Int]),
            (Int, 1) => (Op::Select, vec![array, Int]),
            (Int, _) => ([Op::Add, Op::Mul, Op::Div, Op::Mod][rng.usize(..4)].clone(), vec![Int, Int]),
            _ => (Op::Store, vec![array, Int, Int]),
        };
        let mut operand = |sort| {
            let depth = rng.u32(..depth);
            twins(rng, sort, depth)
        };
        let (folded, plain) = sorts.into_iter().map(&mut operand).unzip();
        (Term::apply(op.clone(), folded), node(op, plain))
    }

    #[test]
    fn folding_keeps_the_value() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..20_000 {
            let (folded, plain) = twins(rng, Sort::Bool, 5);
            let values =
                [Value::Int(rng.i128(-2..=2)), Value::Int(rng.i128(-2..=2)), Value::Bool(rng.bool())].map(Some);
            if let Some(value) = plain.evaluate(&values) {
                assert_eq!(folded.evaluate(&values), Some(value), "{plain:?} became {folded:?}");
            }
        }
    }

    #[test]
    fn substitution_neither_captures_nor_touches_bound_variables() {
        let [x, y, z] = [0, 1, 2].map(|id| Term::variable(id, Sort::Int));
        let formula = Term::forall(vec![y.clone()], x.below(&y));
        assert_eq!(formula.instantiate(&[y.clone(), Term::int(7)]), Term::forall(vec![z.clone()], y.below(&z)));
    }
}
