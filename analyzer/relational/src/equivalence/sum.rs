//! The normal form of an element: a sum of terms, each a guarded sum of a coefficient times calls of functions.
//!
//! Whatever is linear stays open in this form, so that scales, biases, slices and changes of layout pass into it.
//! Anything else becomes a function. A term that cancels keeps its place with a coefficient of 0, because what it
//! calls may be undefined.

use tensorproof_domains::Budget;
use tensorproof_domains::size::{Atom, Cond, Size, Symbol};

use super::coefficient::Coefficient;
use super::variables::{SCRATCH, SUMMED, by_first_use, loops, variable};
use crate::scope::Scope;
use crate::staged::each_size;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct FunctionId(pub usize);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Call {
    pub function: FunctionId,
    pub arguments: Vec<Size>,
}

/// A term without its coefficient.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Monomial {
    /// Sorted.
    pub factors: Vec<Call>,
    /// Where one of these is negative, the term is 0 and nothing in it is evaluated.
    pub guards: Vec<Size>,
    /// The extents of the variables from [`SUMMED`] on.
    pub loops: Vec<Size>,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Term {
    pub monomial: Monomial,
    pub coefficient: Coefficient,
}

/// Its terms are sorted by their monomials, which differ.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct Sum(Vec<Term>);

impl Sum {
    /// `roundoff` is that of adding the coefficients of like terms.
    pub fn new(terms: impl IntoIterator<Item = Term>, roundoff: f64) -> Self {
        let mut terms: Vec<_> = terms.into_iter().collect();
        terms.sort_by(|a, b| a.monomial.cmp(&b.monomial));
        terms.dedup_by(|term, kept| {
            let is_alike = term.monomial == kept.monomial;
            if is_alike {
                kept.coefficient = kept.coefficient.plus(&term.coefficient, roundoff);
            }
            is_alike
        });
        terms.retain(|term| !term.monomial.factors.is_empty() || term.coefficient.as_number() != Some(0.0));
        Self(terms)
    }

    pub fn constant(coefficient: Coefficient) -> Self {
        Self::new([Term { monomial: Monomial::default(), coefficient }], 0.0)
    }

    pub fn number(value: f64) -> Self {
        Self::constant(Coefficient::exact(value))
    }

    pub fn terms(&self) -> &[Term] {
        &self.0
    }

    pub fn as_constant(&self) -> Option<Coefficient> {
        match self.terms() {
            [] => Some(Coefficient::exact(0.0)),
            [term] if term.monomial == Monomial::default() => Some(term.coefficient.clone()),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        self.as_constant()?.as_number()
    }

    /// Its one term, if that has no loops.
    pub fn as_product(&self) -> Option<&Term> {
        if let [term] = self.terms() { term.monomial.loops.is_empty().then_some(term) } else { None }
    }

    pub fn plus(&self, other: &Self, roundoff: f64) -> Self {
        Self::new(self.0.iter().chain(&other.0).cloned(), roundoff)
    }

    pub fn scaled(&self, by: &Coefficient, roundoff: f64) -> Self {
        let scaled = |term: &Term| Term { coefficient: term.coefficient.times(by, roundoff), ..term.clone() };
        Self::new(self.0.iter().map(scaled), roundoff)
    }

    pub fn negated(&self) -> Self {
        self.scaled(&Coefficient::exact(-1.0), 0.0)
    }

    /// The sum where the condition holds, and 0 elsewhere. `None` if the condition has too many cases.
    pub fn guarded(&self, cond: &Cond, scope: &Scope) -> Option<Self> {
        let cases = cases(cond)?;
        let terms = cases.iter().flat_map(|guards| self.0.iter().filter_map(|term| term.guarded(guards, scope)));
        Some(Self::new(terms, 0.0))
    }

    /// With other sizes for its free variables. The scope is that of the new sizes.
    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>, scope: &Scope) -> Self {
        Self::new(self.0.iter().filter_map(|term| term.substitute(value_of, scope)), 0.0)
    }

    /// The indices and guards of its monomials, in their order.
    pub fn positions(&self) -> impl Iterator<Item = &Size> {
        self.0.iter().flat_map(|term| term.monomial.positions())
    }

    /// The sum over some of the scope's loops, which `scope` itself must not have yet.
    pub fn summed(&self, over: &[(Symbol, Size)], scope: &Scope, roundoff: f64) -> Self {
        Self::new(self.0.iter().filter_map(|term| term.summed(over, scope, roundoff)), roundoff)
    }
}

impl From<Term> for Sum {
    fn from(term: Term) -> Self {
        Self::new([term], 0.0)
    }
}

impl From<Call> for Term {
    fn from(call: Call) -> Self {
        Self { monomial: Monomial { factors: vec![call], ..Monomial::default() }, coefficient: Coefficient::ONE }
    }
}

impl Monomial {
    pub fn positions(&self) -> impl Iterator<Item = &Size> {
        self.factors.iter().flat_map(|call| &call.arguments).chain(&self.guards).chain(&self.loops)
    }

    /// Keeps the order of everything.
    pub fn map_sizes(&self, f: &mut dyn FnMut(&Size) -> Size) -> Self {
        let mut all = |sizes: &[Size]| sizes.iter().map(&mut *f).collect::<Vec<_>>();
        let factors = self.factors.iter().map(|call| Call { function: call.function, arguments: all(&call.arguments) });
        Self { factors: factors.collect(), guards: all(&self.guards), loops: all(&self.loops) }
    }
}

impl Term {
    /// Of two terms, at most one of which has loops.
    pub fn times(&self, other: &Self, roundoff: f64, scope: &Scope) -> Option<Self> {
        let (a, b) = (&self.monomial, &other.monomial);
        let factors = [&a.factors[..], &b.factors].concat();
        let monomial = Monomial { factors, guards: a.guards.clone(), loops: [&a.loops[..], &b.loops].concat() };
        Self { monomial, coefficient: self.coefficient.times(&other.coefficient, roundoff) }.guarded(&b.guards, scope)
    }

    fn guarded(&self, guards: &[Size], scope: &Scope) -> Option<Self> {
        let mut term = self.clone();
        term.monomial.guards.extend_from_slice(guards);
        term.tidy(&scope.with(&loops(SUMMED, &self.monomial.loops)))
    }

    fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>, scope: &Scope) -> Option<Self> {
        let extents: Vec<_> = self.monomial.loops.iter().map(|extent| extent.substitute(value_of)).collect();
        let inner = scope.with(&loops(SUMMED, &extents));
        let at = |size: &Size| inner.simplify(&size.substitute(value_of));
        let monomial = self.monomial.map_sizes(&mut |size| at(size));
        Self { monomial, coefficient: self.coefficient.map_sizes(&at) }.tidy(&inner)
    }

    /// Sorted, and without the guards that always hold. `None` if one never does.
    fn tidy(mut self, scope: &Scope) -> Option<Self> {
        self.monomial.factors.sort();
        let mut guards: Vec<Size> = Vec::new();
        for guard in std::mem::take(&mut self.monomial.guards) {
            let cond = scope.simplify(&guard).at_least(0);
            match (scope.decide(&cond), cond) {
                (Some(false), _) => return None,
                (None, Cond::NonNegative(guard)) => {
                    if guards.iter().any(|kept| (kept + &guard).as_constant().is_some_and(|room| room < 0)) {
                        return None;
                    }
                    let implies = |a: &Size, b: &Size| (b - a).as_constant().is_some_and(|room| room >= 0);
                    if !guards.iter().any(|kept| implies(kept, &guard)) {
                        guards.retain(|kept| !implies(&guard, kept));
                        guards.push(guard);
                    }
                }
                _ => {}
            }
        }
        guards.sort();
        self.monomial.guards = guards;
        Some(self)
    }

    /// Numbers the loops by their first use, so that their order in the stage does not matter.
    fn summed(&self, over: &[(Symbol, Size)], scope: &Scope, roundoff: f64) -> Option<Self> {
        let mut all = [over, &loops(SUMMED, &self.monomial.loops)].concat();
        let mut term = Self { monomial: Monomial { loops: Vec::new(), ..self.monomial.clone() }, ..self.clone() };
        // A loop that reads heads and features alike from one index becomes a loop over each.
        while let Some((position, unit)) = term.divided_loop(&all) {
            let ((old, extent), inner) = (all[position].clone(), variable(SCRATCH, all.len()));
            all[position].1 = extent.div_floor(unit);
            all.push((inner.clone(), unit.into()));
            let both = Size::from(old.clone()) * unit + inner;
            term = term.substitute(&|symbol| (*symbol == old).then(|| both.clone()), &scope.with(&all))?;
        }
        for position in (0..all.len()).rev() {
            let (counter, extent) = all[position].clone();
            let mut others = term.monomial.positions().chain(all.iter().map(|(_, extent)| extent));
            if extent.as_constant().is_some() && !others.any(|size| size.mentions(&counter)) {
                drop(others);
                term.coefficient = term.coefficient.summed(&counter, &extent, roundoff);
                all.remove(position);
            }
        }
        let variables: Vec<_> = all.iter().map(|(variable, _)| variable.clone()).collect();
        let mut order = by_first_use(&variables, term.monomial.positions());
        if all.iter().any(|(_, extent)| variables.iter().any(|variable| extent.mentions(variable))) {
            order.sort_unstable();
        }
        let renamed = |symbol: &Symbol| {
            order.iter().position(|old| variables[*old] == *symbol).map(|new| variable(SUMMED, new).into())
        };
        term.monomial.loops = order.iter().map(|old| all[*old].1.clone()).collect();
        term.substitute(&renamed, scope)
    }

    /// A loop whose variable is divided by a number that divides its extent, and that number.
    fn divided_loop(&self, all: &[(Symbol, Size)]) -> Option<(usize, i128)> {
        let mut found = None;
        let mut look = |size: &Size| {
            size.visit(&mut |atom| {
                if let Atom::Floor(dividend, divisor) = atom
                    && let Some((divided, unit)) = dividend.as_symbol().zip(divisor.as_constant())
                    && let Some(position) = all.iter().position(|(variable, _)| variable == divided)
                    && all[position].1.as_constant().is_some_and(|extent| extent > unit && extent % unit == 0)
                {
                    found.get_or_insert((position, unit));
                }
            });
        };
        self.monomial.positions().for_each(&mut look);
        self.coefficient.table.iter().for_each(|table| each_size(table, &mut look));
        found.filter(|_| all.iter().all(|(_, extent)| !crate::scope::mentions_loops(extent)))
    }
}

const CASES: Budget = Budget::new(16, "cases of one condition on positions");

/// Lists of guards, of which exactly one holds where the condition does, and none elsewhere.
fn cases(cond: &Cond) -> Option<Vec<Vec<Size>>> {
    let both = |a: Vec<Vec<Size>>, b: Vec<Vec<Size>>| {
        let pairs = a.iter().flat_map(|a| b.iter().map(move |b| [&a[..], b].concat()));
        (CASES.covers(a.len() * b.len())).then(|| pairs.collect::<Vec<_>>())
    };
    Some(match cond {
        Cond::Constant(truth) => vec![Vec::new(); usize::from(*truth)],
        Cond::NonNegative(size) => vec![vec![size.clone()]],
        Cond::Zero(size) => vec![vec![size.clone(), -size]],
        Cond::NonZero(size) => vec![vec![size - 1], vec![-size - 1]],
        Cond::All(parts) => parts.iter().try_fold(vec![Vec::new()], |all, part| both(all, cases(part)?))?,
        Cond::Any(parts) => {
            let (mut any, mut none) = (Vec::new(), vec![Vec::new()]);
            for part in parts {
                any.extend(both(none.clone(), cases(part)?)?);
                none = both(none, cases(&!part.clone())?)?;
            }
            any
        }
    })
}
