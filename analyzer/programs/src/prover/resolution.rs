//! Polynomial inequalities over the integers, by conflict resolution (Korovin, Tsiskaridze and Voronkov, CP 2009).
//!
//! Atoms get values from the oldest to the newest, so sizes come before the indices that they bound. Where the
//! inequalities leave an atom no value, two of them are added so that it cancels, and the sum corrects an older atom.
//! A multiplier may be a polynomial, such as a stride. Where its sign is not plain, each sign is a case.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::reasons::{Reason, Reasons};
use crate::logic::{Number, Polynomial, Term, TermMap, TermSet};

const MOST_STEPS: usize = 4000;
const MOST_REORDERINGS: usize = 3;
const MOST_GAPS: usize = 24;
const MOST_PARTS: usize = 80;

/// A polynomial that is not negative.
#[derive(Clone)]
pub struct Side {
    pub polynomial: Rc<Polynomial>,
    pub reasons: Reasons,
}

pub enum Outcome {
    Contradiction(Reasons),
    Solution(TermMap<Number>),
    Undecided,
}

/// Atoms keep the values given where they can. Also gives the steps taken.
pub fn solve(sides: Vec<Side>, values: TermMap<Number>) -> (Outcome, usize) {
    let parts = || sides.iter().flat_map(|side| side.polynomial.parts()).map(|(atoms, _)| atoms);
    let factors: TermSet = parts().filter(|atoms| atoms.len() > 1).flatten().copied().collect();
    let mut order: Vec<Term> = parts().flatten().copied().collect();
    // An atom that is in no product cancels without any multiplier, so it goes first.
    order.sort_unstable_by_key(|atom| (!factors.contains(atom), *atom));
    order.dedup();
    let mut solver = Solver { order, sides: vec![sides], values, ..Solver::default() };
    solver.arrange();
    (solver.run(), solver.steps)
}

#[derive(Default)]
struct Solver {
    order: Vec<Term>,
    levels: TermMap<usize>,
    /// For each atom, the sides in which it comes last.
    sides: Vec<Vec<Side>>,
    values: TermMap<Number>,
    /// The polynomials that the present case takes not to be negative.
    choices: Vec<Polynomial>,
    /// The sides that nothing could be done with. Without them, values may not be a solution.
    dropped: FxHashSet<Polynomial>,
    reorderings: usize,
    gaps: usize,
    steps: usize,
}

/// What a side leaves to its last atom: `slope * atom + rest` is not negative.
struct Limit {
    position: usize,
    slope: Number,
    rest: Number,
}

/// Sides times multipliers, whose sum lacks the atom.
struct Resolvent {
    sum: Polynomial,
    parts: [(usize, Polynomial); 2],
}

enum Step {
    Assigned,
    /// A side that the values break.
    Added(Side),
    /// Nothing could be derived from the side at this position.
    Stuck(usize),
}

impl Solver {
    fn arrange(&mut self) {
        self.levels = self.order.iter().copied().zip(0..).collect();
        for side in std::mem::replace(&mut self.sides, vec![Vec::new(); self.order.len()]).into_iter().flatten() {
            self.insert(side);
        }
    }

    /// Gives its level, or none for a constant.
    fn insert(&mut self, side: Side) -> Option<usize> {
        let level = side.polynomial.atoms().map(|atom| self.levels[&atom]).max()?;
        self.sides[level].push(side);
        Some(level)
    }

    fn run(&mut self) -> Outcome {
        let mut level = 0;
        while level < self.order.len() {
            match self.assign(level) {
                Step::Assigned => level += 1,
                _ if self.steps > MOST_STEPS => return Outcome::Undecided,
                Step::Added(side) => match self.insert(side.clone()).or_else(|| self.backtrack(&side.reasons)) {
                    Some(older) => level = older.min(level),
                    None => return Outcome::Contradiction(side.reasons),
                },
                // The atom is more likely a stride than an index.
                Step::Stuck(_) if self.may_reorder(level) => {
                    self.order[..=level].rotate_right(1);
                    (self.reorderings, level) = (self.reorderings + 1, 0);
                    self.arrange();
                }
                Step::Stuck(position) => {
                    _ = self.dropped.insert((*self.sides[level].remove(position).polynomial).clone())
                }
            }
        }
        if self.dropped.is_empty() { Outcome::Solution(std::mem::take(&mut self.values)) } else { Outcome::Undecided }
    }

    fn may_reorder(&self, level: usize) -> bool {
        self.reorderings < MOST_REORDERINGS && level > 0
    }

    fn choose(&mut self, polynomial: Polynomial) -> Side {
        self.choices.push(polynomial.clone());
        Side { polynomial: polynomial.into(), reasons: Reasons::from_iter([Reason::Sign(self.choices.len() - 1)]) }
    }

    /// Reverses the latest choice that a contradiction rests on, and gives the level to go on from.
    fn backtrack(&mut self, reasons: &Reasons) -> Option<usize> {
        let latest @ Reason::Sign(depth) = *reasons.all().last()? else { return None };
        let opposite = self.choices.drain(depth..).next()?.plus(&constant(Number::ONE)).scaled(&(-1).into());
        self.sides.iter_mut().for_each(|sides| sides.retain(|side| side.reasons.all().last() < Some(&latest)));
        self.insert(Side { polynomial: opposite.into(), reasons: reasons.without(latest) })
    }

    fn assign(&mut self, level: usize) -> Step {
        let atom = self.order[level];
        let (mut lower, mut upper, mut curved) = (Vec::new(), Vec::new(), Vec::new());
        self.steps += 1 + self.sides[level].len() / 4;
        for (position, side) in self.sides[level].iter().enumerate() {
            match self.limit(&side.polynomial, atom, position).filter(|limit| !limit.slope.is_zero()) {
                Some(limit) => if limit.slope.is_negative() { &mut upper } else { &mut lower }.push(limit),
                None => curved.push(position),
            }
        }
        let low = lower.iter().map(|limit| (-&limit.rest.quotient_down(&limit.slope), limit.position)).max();
        let high = upper.iter().map(|limit| (limit.rest.quotient_down(&-&limit.slope), limit.position)).min();
        if let Some((low, high)) = low.as_ref().zip(high.as_ref()).filter(|(low, high)| low.0 > high.0) {
            return self
                .resolve(level, &lower, &upper)
                .unwrap_or_else(|| self.split_gap(level, &low.0, [low.1, high.1]));
        }
        let clamp = |value: Number| {
            let value = high.iter().fold(value, |value, high| value.min(high.0.clone()));
            low.iter().fold(value, |value, low| value.max(low.0.clone()))
        };
        let wanted = clamp(self.values.get(&atom).cloned().unwrap_or(Number::ZERO));
        let others = (0..32).flat_map(|power| [1, -1].map(|sign| clamp(&wanted + &(sign << (2 * power)).into())));
        let mut broken = None;
        for value in std::iter::once(wanted.clone()).chain(others) {
            self.values.insert(atom, value);
            let breaks = |position: &&usize| self.value(&self.sides[level][**position].polynomial).is_negative();
            let Some(position) = curved.iter().find(breaks) else { return Step::Assigned };
            broken = broken.or(Some(*position));
            if self.limit(&self.sides[level][*position].polynomial, atom, 0).is_some() {
                broken = Some(*position);
                break;
            }
        }
        self.values.insert(atom, wanted);
        let broken = broken.unwrap_or_default();
        let ends = [high, low].into_iter().flatten().filter_map(|(_, end)| self.at_end(level, broken, end));
        let best = ends.min_by_key(|end| end.parts[1].1.parts().iter().any(|part| part.1.is_negative()));
        best.map_or(Step::Stuck(broken), |best| self.derive(level, best))
    }

    fn value(&self, polynomial: &Polynomial) -> Number {
        polynomial.parts().iter().fold(Number::ZERO, |sum, (atoms, coefficient)| {
            &sum + &atoms.iter().fold(coefficient.clone(), |product, atom| &product * &self.values[atom])
        })
    }

    /// `None` where the atom is multiplied by itself.
    fn limit(&self, polynomial: &Polynomial, atom: Term, position: usize) -> Option<Limit> {
        let mut by_power = [Number::ZERO, Number::ZERO];
        for (atoms, coefficient) in polynomial.parts() {
            let others = atoms.iter().filter(|factor| **factor != atom);
            let total = by_power.get_mut(atoms.len() - others.clone().count())?;
            *total = &*total + &others.fold(coefficient.clone(), |product, factor| &product * &self.values[factor]);
        }
        let [rest, slope] = by_power;
        Some(Limit { position, slope, rest })
    }

    /// Of the pairs of limits with no number between them, it takes the one with the simplest sum.
    fn resolve(&mut self, level: usize, lower: &[Limit], upper: &[Limit]) -> Option<Step> {
        let pairs = lower.iter().flat_map(|low| upper.iter().map(move |high| (low, high)));
        let crossed = pairs.filter(|(low, high)| &low.rest * &-&high.slope < &-&high.rest * &low.slope);
        let sums: Vec<_> = crossed.map(|(low, high)| self.cancel(level, [low.position, high.position])).collect();
        self.steps += 2 * sums.len();
        let size = |sum: &Polynomial| sum.parts().iter().map(|(atoms, _)| atoms.len()).sum::<usize>();
        let (is_crosswise, best) =
            sums.into_iter().min_by_key(|(is_crosswise, resolvent)| (*is_crosswise, size(&resolvent.sum)))?;
        Some(if is_crosswise && self.may_reorder(level) {
            Step::Stuck(best.parts[0].0)
        } else {
            self.derive(level, best)
        })
    }

    /// Also gives whether neither slope divides the other, so that each side is multiplied by the other's.
    fn cancel(&self, level: usize, positions: [usize; 2]) -> (bool, Resolvent) {
        let (atom, sides) = (self.order[level], positions.map(|position| &*self.sides[level][position].polynomial));
        let slopes = [sides[0].cofactor(atom), sides[1].cofactor(atom).scaled(&(-1).into())];
        let exact = |small: usize| {
            let content = slopes[small].content();
            let (quotient, rest) = slopes[1 - small].divide(&slopes[small].scaled(&(&Number::ONE / &content)));
            let mut multipliers = [quotient, constant(content)];
            multipliers.rotate_left(small);
            rest.parts().is_empty().then_some(multipliers)
        };
        let multipliers = exact(0).or_else(|| exact(1));
        let is_crosswise = multipliers.is_none();
        let [first, second] = multipliers.unwrap_or_else(|| [slopes[1].clone(), slopes[0].clone()]);
        let sum = sides[0].times(&first).plus(&sides[1].times(&second));
        (is_crosswise, Resolvent { sum, parts: [(positions[0], first), (positions[1], second)] })
    }

    /// A side that is not linear in the atom, at one end of the atom's range, if it is broken and greatest there.
    fn at_end(&self, level: usize, position: usize, end: usize) -> Option<Resolvent> {
        let (atom, limit) = (self.order[level], &self.sides[level][end].polynomial);
        let slope = Some(limit.cofactor(atom)).filter(|slope| slope.degree() == 0)?.constant();
        let mut sum = (*self.sides[level][position].polynomial).clone();
        let (mut scale, mut multiplier) = (Number::ONE, Polynomial::default());
        while sum.atoms().any(|other| other == atom) {
            let part = sum.cofactor(atom).scaled(&if slope.is_negative() { 1 } else { -1 }.into());
            sum = sum.scaled(&slope.abs()).plus(&part.times(limit));
            (scale, multiplier) = (&scale * &slope.abs(), multiplier.scaled(&slope.abs()).plus(&part));
        }
        let applies = self.value(&sum).is_negative() && !self.value(&multiplier).is_negative();
        applies.then(|| Resolvent { sum, parts: [(position, constant(scale)), (end, multiplier)] })
    }

    fn derive(&mut self, level: usize, Resolvent { sum, parts }: Resolvent) -> Step {
        self.steps += 2 + sum.parts().len() / 2;
        let sum = rounded(&sum);
        let size = |position: &usize| self.sides[level][*position].polynomial.parts().len();
        if sum.parts().len() > MOST_PARTS || self.dropped.contains(&sum) {
            return Step::Stuck(std::cmp::max_by_key(parts[0].0, parts[1].0, size));
        }
        let mut reasons = Reasons::default();
        for (position, multiplier) in parts {
            let sign = self.plain_sign(&multiplier).unwrap_or_else(|| {
                let choice = self.choose(rounded(&multiplier));
                self.insert(choice.clone());
                choice.reasons
            });
            reasons = reasons.union(&self.sides[level][position].reasons).union(&sign);
        }
        Step::Added(Side { polynomial: sum.into(), reasons })
    }

    /// Numbers lie between the limits, but no integer does. For `stride * (atom + more) + rest`, the cases are
    /// whether the sum in parentheses reaches what the lower limit gives it.
    fn split_gap(&mut self, level: usize, low: &Number, positions: [usize; 2]) -> Step {
        let atom = self.order[level];
        let size = |position: &usize| self.sides[level][*position].polynomial.cofactor(atom).degree();
        let position = std::cmp::max_by_key(positions[0], positions[1], size);
        self.gaps += 1;
        if self.gaps > MOST_GAPS {
            self.reorderings = MOST_REORDERINGS;
            return Step::Stuck(position);
        }
        let side = &self.sides[level][position].polynomial;
        let digit = side.divide(&side.cofactor(atom)).0;
        self.values.insert(atom, low.clone());
        let choice = digit.plus(&constant(-&self.value(&digit)));
        if choice.cofactor(atom) == constant(Number::ONE) {
            Step::Added(self.choose(choice))
        } else {
            Step::Stuck(position)
        }
    }

    /// Why the polynomial is not negative, where one side says so of it, or of each of its atoms.
    fn plain_sign(&self, polynomial: &Polynomial) -> Option<Reasons> {
        let said = |wanted: &Polynomial| {
            let level = wanted.atoms().map(|atom| self.levels[&atom]).max()?;
            let says_so = |side: &&Side| {
                side.polynomial.varying() == wanted.varying() && side.polynomial.constant() <= wanted.constant()
            };
            self.sides[level].iter().find(says_so).map(|side| side.reasons.clone())
        };
        let by_atoms = || {
            polynomial.parts().iter().all(|(_, coefficient)| !coefficient.is_negative()).then_some(())?;
            polynomial.atoms().try_fold(Reasons::default(), |all, atom| Some(all.union(&said(&atom.polynomial())?)))
        };
        by_atoms().or_else(|| said(&rounded(polynomial)))
    }
}

fn constant(value: Number) -> Polynomial {
    Polynomial::new(vec![(Vec::new(), value)])
}

/// Divided by what its varying parts have in common. Over the integers, it is negative exactly where it was.
fn rounded(polynomial: &Polynomial) -> Polynomial {
    let common = Polynomial::new(polynomial.varying().to_vec()).content().max(Number::ONE);
    Polynomial::new(
        polynomial
            .parts()
            .iter()
            .map(|(atoms, coefficient)| (atoms.clone(), coefficient.quotient_down(&common)))
            .collect(),
    )
}
