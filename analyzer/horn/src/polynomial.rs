//! Integer terms in normal form: polynomials whose unknowns are variables, array cells, quotients and the like.

use std::collections::BTreeMap;

use tensorproof_domains::gcd;
use tensorproof_horn_ir::{Kind, Op, Sort, Term};

/// A term whose expansion is larger stays one unknown.
const MAX_MONOMIALS: usize = 64;
const MAX_DEGREE: usize = 8;
/// Leaves room to negate a coefficient and to add one to it.
const MAX_COEFFICIENT: u128 = 1 << 120;

/// From sorted products of unknowns to coefficients that are not zero. The empty product holds the constant.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub(crate) struct Polynomial(BTreeMap<Vec<Term>, i128>);

impl Polynomial {
    pub fn of(term: &Term) -> Self {
        let expanded = match term.kind() {
            Kind::Int(value) => Self::from_monomials([(Vec::new(), *value)]),
            Kind::Apply(Op::Add, parts) => Self::from_monomials(parts.iter().flat_map(|part| Self::of(part).0)),
            Kind::Apply(Op::Mul, parts) => {
                parts.iter().try_fold(Self::constant(1), |all, part| all.times(&Self::of(part)))
            }
            _ => Some(normalize_children(term))
                .map(|leaf| if leaf.as_int().is_some() { Self::of(&leaf) } else { Self::unknown(leaf) }),
        };
        expanded.unwrap_or_else(|| Self::unknown(term.clone()))
    }

    /// `left - right`.
    pub fn difference(left: &Term, right: &Term) -> Self {
        Self::of(&(left.clone() - right.clone()))
    }

    /// `None` when the result is too large.
    pub fn from_monomials(monomials: impl IntoIterator<Item = (Vec<Term>, i128)>) -> Option<Self> {
        let mut sums = BTreeMap::new();
        for (mut product, factor) in monomials {
            product.sort_unstable();
            let sum: &mut i128 = sums.entry(product).or_default();
            *sum = sum.checked_add(factor)?;
        }
        sums.retain(|_, factor| *factor != 0);
        let fits = |(product, factor): (&Vec<Term>, &i128)| {
            product.len() <= MAX_DEGREE && factor.unsigned_abs() <= MAX_COEFFICIENT
        };
        (sums.len() <= MAX_MONOMIALS && sums.iter().all(fits)).then_some(Self(sums))
    }

    fn constant(value: i128) -> Self {
        Self::default().with_constant(value)
    }

    pub fn unknown(term: Term) -> Self {
        Self(BTreeMap::from([(vec![term], 1)]))
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        let products = pairs.map(|((a, x), (b, y))| Some(([&a[..], b].concat(), x.checked_mul(*y)?)));
        Self::from_monomials(products.collect::<Option<Vec<_>>>()?)
    }

    /// The sum of the polynomials, each times its factor. `None` when that is too large.
    pub fn combination(parts: &[(i128, &Self)]) -> Option<Self> {
        let scaled = parts.iter().flat_map(|(scale, part)| {
            part.0.iter().map(|(product, factor)| Some((product.clone(), factor.checked_mul(*scale)?)))
        });
        Self::from_monomials(scaled.collect::<Option<Vec<_>>>()?)
    }

    pub fn negated(&self) -> Self {
        Self(self.0.iter().map(|(product, factor)| (product.clone(), -factor)).collect())
    }

    pub fn constant_term(&self) -> i128 {
        self.0.get(&[][..]).copied().unwrap_or(0)
    }

    pub fn with_constant(mut self, value: i128) -> Self {
        self.0.insert(Vec::new(), value);
        self.0.retain(|_, factor| *factor != 0);
        self
    }

    /// Without the constant.
    pub fn monomials(&self) -> impl Iterator<Item = (&[Term], i128)> {
        self.0.iter().filter(|(product, _)| !product.is_empty()).map(|(product, factor)| (&product[..], *factor))
    }

    /// The part without the constant, divided so that its coefficients are coprime and the first is positive,
    /// and what it was divided by. `None` for a constant.
    pub fn direction(&self) -> Option<(Self, i128)> {
        let sign = self.monomials().next()?.1.signum();
        let scale = sign * self.monomials().fold(0, |divisor, (_, factor)| gcd(divisor, factor));
        Some((Self(self.monomials().map(|(product, factor)| (product.to_vec(), factor / scale)).collect()), scale))
    }

    /// The coefficient of a variable that occurs in no product and inside no other unknown.
    pub fn coefficient(&self, variable: &Term) -> Option<i128> {
        let mut mentions =
            self.monomials().filter(|(product, _)| product.iter().any(|part| part.any(|t| t == variable)));
        let (product, factor) = mentions.next()?;
        (product == std::slice::from_ref(variable) && mentions.next().is_none()).then_some(factor)
    }

    /// The value of the variable at which the polynomial is zero, if it has such a value.
    /// There always is one when the variable's coefficient is 1 or -1.
    pub fn solve(&self, variable: &Term) -> Option<Term> {
        let factor = self.coefficient(variable)?;
        let mut rest = if factor > 0 { self.negated() } else { self.clone() };
        rest.0.remove(std::slice::from_ref(variable));
        Some(if factor.abs() == 1 { rest.to_term() } else { rest.to_term().div_euclid(&Term::int(factor.abs())) })
    }

    pub fn to_term(&self) -> Term {
        let product = |(product, factor): (&[Term], i128)| {
            Term::apply(Op::Mul, (factor != 1).then(|| Term::int(factor)).into_iter().chain(product.to_vec()).collect())
        };
        let constant = Some(self.constant_term()).filter(|&value| value != 0).map(Term::int);
        Term::apply(Op::Add, self.monomials().map(product).chain(constant).collect())
    }

    /// Two sums without negative coefficients, whose difference is the polynomial.
    pub fn sides(&self) -> (Term, Term) {
        let positive =
            |all: &Self| Self(all.0.clone().into_iter().filter(|monomial| monomial.1 > 0).collect()).to_term();
        (positive(self), positive(&self.negated()))
    }
}

/// The same term with every integer subterm in normal form.
pub(crate) fn normalize(term: &Term) -> Term {
    if *term.sort() == Sort::Int { Polynomial::of(term).to_term() } else { normalize_children(term) }
}

fn normalize_children(term: &Term) -> Term {
    let rebuilt = term.with_children(term.children().iter().map(normalize).collect());
    match rebuilt.kind() {
        // A store at a constant distance from the index cannot be the cell that is read.
        Kind::Apply(Op::Select, parts) => match parts[0].operands_of(&Op::Store) {
            Some([older, index, _]) if are_apart(index, &parts[1]) => normalize(&older.select(&parts[1])),
            _ => rebuilt,
        },
        _ => rebuilt,
    }
}

fn are_apart(a: &Term, b: &Term) -> bool {
    *a.sort() == Sort::Int && Polynomial::difference(a, b).to_term().as_int().is_some_and(|distance| distance != 0)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensorproof_horn_ir::Value;

    use super::*;

    fn any(rng: &mut Rng, depth: u32) -> Term {
        if depth == 0 {
            return if rng.bool() { Term::int(rng.i128(-3..=3)) } else { Term::variable(rng.usize(..2), Sort::Int) };
        }
        let [a, b, c] = [(); 3].map(|()| {
            let depth = rng.u32(..depth);
            any(rng, depth)
        });
        match rng.u8(..6) {
            0 => a + b,
            1 => a - b,
            2 => a * b,
            3 => a.rem_euclid(&b),
            4 => a.below(&b).ite(&b, &c),
            _ => Term::zero(&Sort::array(Sort::Int, Sort::Int)).store(&a, &b).select(&c),
        }
    }

    #[test]
    fn the_normal_form_keeps_the_value() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..5000 {
            let (term, values) = (any(rng, 4), [(); 2].map(|()| Some(Value::Int(rng.i128(-3..=3)))));
            if let Some(value) = term.evaluate(&values) {
                let (left, right) = Polynomial::of(&term).sides();
                assert_eq!(normalize(&term).evaluate(&values), Some(value.clone()), "{term}");
                assert_eq!((left - right).evaluate(&values), Some(value), "{term}");
            }
        }
    }

    #[test]
    fn solves_only_for_a_variable_that_stands_alone() {
        let [x, y] = [0, 1].map(|id| Term::variable(id, Sort::Int));
        let equation = Polynomial::difference(&(y.clone() * y.clone() + y.clone()), &x);
        assert_eq!(equation.solve(&x).unwrap().to_string(), "(+ x1 (* x1 x1))");
        assert_eq!(equation.solve(&y), None);
    }
}
