//! Sets of positions, as disjunctions of conjunctions. They may speak of a mask, which is the same in both runs.

use tensorproof_domains::budget::Budget;
use tensorproof_domains::size::{Cond, Size, Symbol};

use crate::scope::{Scope, mentions_loops};

const CLAUSES: Budget = Budget::new(24, "cases of a region in which two runs may differ");

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Literal {
    /// One comparison.
    Holds(Cond),
    /// Whether the mask's element at that index is other than 0.
    Kept(Vec<Size>, bool),
}

/// Each operation is exact, or says that it gives more. The clauses and their literals are sorted.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Region(Vec<Vec<Literal>>);

impl Literal {
    fn opposite(&self) -> Self {
        match self {
            Self::Holds(cond) => Self::Holds(!cond.clone()),
            Self::Kept(index, kept) => Self::Kept(index.clone(), !kept),
        }
    }

    fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Holds(Cond::NonNegative(a)), Self::Holds(Cond::NonNegative(b))) if a.terms() == b.terms() => {
                !a.is_lost() && !b.is_lost() && a.constant_term() <= b.constant_term()
            }
            _ => self == other && !self.sizes().into_iter().any(Size::is_lost),
        }
    }

    fn sizes(&self) -> Vec<&Size> {
        match self {
            Self::Holds(cond) => cond.sizes(),
            Self::Kept(index, _) => index.iter().collect(),
        }
    }
}

impl Region {
    pub const NOWHERE: Self = Self(Vec::new());

    pub fn everywhere() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn kept(index: Vec<Size>, kept: bool) -> Self {
        Self(vec![vec![Literal::Kept(index, kept)]])
    }

    /// `None` if the condition has too many cases.
    pub fn of(cond: &Cond, scope: &Scope) -> Option<Self> {
        match cond {
            Cond::All(parts) => {
                parts.iter().try_fold(Self::everywhere(), |all, part| all.and(&Self::of(part, scope)?).small())
            }
            Cond::Any(parts) => {
                parts.iter().try_fold(Self::NOWHERE, |any, part| any.or(&Self::of(part, scope)?).small())
            }
            _ => Some(Self(vec![vec![Literal::Holds(cond.clone())]]).substitute(&|_| None, scope)),
        }
    }

    fn new(clauses: impl IntoIterator<Item = Vec<Literal>>) -> Self {
        let mut kept: Vec<Vec<Literal>> = Vec::new();
        let covers = |wide: &[Literal], narrow: &[Literal]| wide.iter().all(|b| narrow.iter().any(|a| a.implies(b)));
        for mut clause in clauses.into_iter().filter_map(consistent) {
            // `a and b or not a` is `b or not a`.
            while let Some(idle) = clause.iter().position(|chosen| {
                let mut flipped = clause.clone();
                flipped
                    .iter_mut()
                    .filter(|literal| *literal == chosen)
                    .for_each(|literal| *literal = chosen.opposite());
                kept.iter().any(|other| covers(other, &flipped))
            }) {
                clause.remove(idle);
            }
            if !kept.iter().any(|other| covers(other, &clause)) {
                kept.retain(|other| !covers(&clause, other));
                kept.push(clause);
            }
        }
        kept.sort();
        Self(kept)
    }

    /// Itself, unless it has grown too long to follow.
    pub fn small(self) -> Option<Self> {
        CLAUSES.covers(self.0.len()).then_some(self)
    }

    /// Itself or more.
    pub fn bounded(self) -> Self {
        self.small().unwrap_or_else(Self::everywhere)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, variable: &Symbol) -> bool {
        self.0.iter().flatten().flat_map(Literal::sizes).any(|size| size.mentions(variable))
    }

    /// Whether in some runs it holds every position.
    pub fn may_be_whole(&self) -> bool {
        self.0.iter().any(|clause| !clause.iter().flat_map(Literal::sizes).any(mentions_loops))
    }

    pub fn or(&self, other: &Self) -> Self {
        match () {
            () if other.is_empty() || self == other => self.clone(),
            () if self.is_empty() => other.clone(),
            () => {
                let mut clauses: Vec<_> = self.0.iter().chain(&other.0).cloned().collect();
                clauses.sort_by_key(Vec::len);
                Self::new(clauses)
            }
        }
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::new(self.0.iter().flat_map(|a| other.0.iter().map(move |b| [&a[..], b].concat())))
    }

    pub fn complement(&self) -> Option<Self> {
        let outside = |clause: &Vec<Literal>| Self::new(clause.iter().map(|literal| vec![literal.opposite()]));
        self.0.iter().try_fold(Self::everywhere(), |all, clause| all.and(&outside(clause)).small())
    }

    /// With other sizes for its variables. The scope is that of the new sizes.
    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>, scope: &Scope) -> Self {
        let at = |size: &Size| scope.simplify(&size.substitute(value_of));
        let clause = |clause: &Vec<Literal>| {
            let mut literals = Vec::new();
            for literal in clause {
                match literal {
                    Literal::Kept(index, kept) => literals.push(Literal::Kept(index.iter().map(at).collect(), *kept)),
                    Literal::Holds(cond) => {
                        let cond = cond.map_sizes(&mut |size| at(size));
                        match scope.decide(&cond) {
                            Some(truth) => truth.then_some(())?,
                            None => literals.push(Literal::Holds(cond)),
                        }
                    }
                }
            }
            Some(literals)
        };
        Self::new(self.0.iter().filter_map(clause))
    }

    /// At least the positions at which it holds for some trip of the loops, which the scope does not have.
    pub fn for_some(&self, loops: &[(Symbol, Size)], scope: &Scope) -> Self {
        if !loops.iter().any(|(variable, _)| self.mentions(variable)) {
            return self.clone();
        }
        let without = |clause: &Vec<Literal>| {
            loops.iter().rfold(clause.clone(), |clause, (variable, extent)| eliminate(clause, variable, extent))
        };
        Self(self.0.iter().map(without).collect()).substitute(&|_| None, scope)
    }
}

/// The clause without repeats, unless two of its literals plainly exclude each other.
fn consistent(clause: Vec<Literal>) -> Option<Vec<Literal>> {
    let mut kept: Vec<Literal> = Vec::new();
    for literal in clause {
        if !kept.is_empty() && kept.iter().any(|other| other.implies(&literal.opposite())) {
            return None;
        }
        if !kept.iter().any(|other| other.implies(&literal)) {
            kept.retain(|other| !literal.implies(other));
            kept.push(literal);
        }
    }
    kept.sort();
    Some(kept)
}

/// What follows from the clause for the other variables, by Fourier-Motzkin elimination.
fn eliminate(clause: Vec<Literal>, variable: &Symbol, extent: &Size) -> Vec<Literal> {
    let mentions = |literal: &Literal| literal.sizes().iter().any(|size| size.mentions(variable));
    let (with, mut rest): (Vec<_>, Vec<_>) = clause.into_iter().partition(mentions);
    if with.is_empty() {
        return rest;
    }
    let counter = Size::from(variable.clone());
    let mut naturals = vec![counter.clone(), extent - &counter - 1];
    for literal in with {
        match literal {
            Literal::Holds(Cond::NonNegative(size)) => naturals.push(size),
            Literal::Holds(Cond::Zero(size)) => naturals.extend([-&size, size]),
            _ => {}
        }
    }
    let linear = |size: Size| {
        let slope = size.terms().iter().find(|term| term.as_symbol() == Some(variable))?.coefficient;
        Some((slope, size - &counter * slope)).filter(|(_, rest)| !rest.mentions(variable))
    };
    let (lower, upper): (Vec<_>, Vec<_>) = naturals.into_iter().filter_map(linear).partition(|(slope, _)| *slope > 0);
    for (up, a) in &lower {
        rest.extend(upper.iter().map(|(down, b)| Literal::Holds((a * -down + b * *up).at_least(0))));
    }
    rest
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tensorproof_domains::size::Facts;
    use tensorproof_ir::stage::axis_variable;

    use super::*;

    const EXTENT: i128 = 4;

    fn random(depth: u32, scope: &Scope, rng: &mut Rng) -> Region {
        let mut size = || {
            Size::from(axis_variable(rng.usize(..3))) * rng.i32(1..3) - Size::from(axis_variable(rng.usize(..3)))
                + rng.i32(-2..3)
        };
        let (a, b) = (size(), size());
        match (depth, rng.u8(..5)) {
            (0, 0) => Region::kept(vec![a], rng.bool()),
            (0, 1) => Region::of(&a.differs(0), scope).unwrap(),
            (0, 2) => Region::of(&a.equals(0), scope).unwrap(),
            (0, _) => Region::of(&(a.at_least(0) | b.div_floor(2).at_least(1)), scope).unwrap(),
            (_, 0 | 1) => random(depth - 1, scope, rng).or(&random(depth - 1, scope, rng)),
            _ => random(depth - 1, scope, rng).and(&random(depth - 1, scope, rng)),
        }
    }

    fn contains(region: &Region, at: [i128; 3]) -> bool {
        let value_of = |symbol: &Symbol| if let Symbol::Loop(axis) = symbol { Some(at[*axis as usize]) } else { None };
        let holds = |literal: &Literal| match literal {
            Literal::Holds(cond) => cond.evaluate(&value_of).unwrap(),
            Literal::Kept(index, kept) => (index[0].evaluate(&value_of).unwrap() % 3 == 0) == *kept,
        };
        region.0.iter().any(|clause| clause.iter().all(holds))
    }

    #[test]
    fn the_operations_are_those_of_sets() {
        let (facts, mut rng) = (Facts::default(), Rng::with_seed(3));
        let (scope, outer) =
            (Scope::of_shape(&facts, &vec![EXTENT.into(); 3]), Scope::of_shape(&facts, &vec![EXTENT.into(); 2]));
        for _ in 0..200 {
            let (a, b) = (random(2, &scope, &mut rng), random(1, &scope, &mut rng));
            let (both, either, outside) = (a.and(&b), a.or(&b), a.complement());
            let shadow = a.for_some(&[(axis_variable(2), EXTENT.into())], &outer);
            for at in (0..EXTENT.pow(3)).map(|flat| [flat / EXTENT / EXTENT, flat / EXTENT % EXTENT, flat % EXTENT]) {
                let (in_a, in_b) = (contains(&a, at), contains(&b, at));
                assert_eq!((contains(&both, at), contains(&either, at)), (in_a && in_b, in_a || in_b), "{a:?} {b:?}");
                assert!(outside.iter().all(|outside| contains(outside, at) != in_a), "{a:?}");
                assert!(!in_a || contains(&shadow, [at[0], at[1], -99]), "{a:?} {shadow:?}");
            }
        }
    }
}
