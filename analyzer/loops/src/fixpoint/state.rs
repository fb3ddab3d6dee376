//! What is known at one point of a loop program.

use std::collections::BTreeSet;

use tensorproof_domains::octagon::{Constraint, Octagon};
use tensorproof_domains::size::{Cond, Size, Symbol};
use tensorproof_domains::{Interval, Lattice};

use super::space::{Linear, Space};

#[derive(Clone)]
pub(super) struct State<'a> {
    space: &'a Space,
    pub octagon: Octagon,
    /// Conditions that an octagon cannot hold. Each lasts until one of its variables is assigned.
    guards: Vec<Cond>,
}

impl<'a> State<'a> {
    pub fn start(space: &'a Space) -> Self {
        let mut octagon = Octagon::top(space.axes.len());
        (space.variables.len()..space.axes.len()).for_each(|axis| octagon.assume(&[(axis, 1)], space.range(axis)));
        Self { space, octagon, guards: Vec::new() }
    }

    pub fn unreachable(space: &'a Space) -> Self {
        Self { space, octagon: Octagon::bottom(space.axes.len()), guards: Vec::new() }
    }

    pub fn join(mut self, other: Self) -> Self {
        if self.octagon.is_bottom() || other.octagon.is_bottom() {
            return if self.octagon.is_bottom() { other } else { self };
        }
        self.octagon = self.octagon.join(&other.octagon);
        self.guards.retain(|guard| other.guards.contains(guard));
        self
    }

    pub fn assign(&mut self, variable: &Symbol, value: &Size) {
        let (linear, Some(axis)) = (self.space.linear(value), self.space.axis(variable)) else { return };
        self.octagon.assign(axis, &linear.terms, self.range(&linear.rest));
        self.drop_guards_on(variable);
        if !value.mentions(variable) && !is_octagonal(&linear, 1) {
            self.guards.push(value.equals(variable.clone()));
        }
    }

    /// The invariant of a loop that adds 1 to the counter for as long as the slack, which then falls by 1, is not negative.
    pub fn counted(mut self, counter: &Symbol, slack: &Size, assigned: &BTreeSet<Symbol>) -> Self {
        let starts_in_time = self.shows(&Cond::NonNegative(slack + 1));
        assigned.iter().filter(|variable| *variable != counter).for_each(|variable| self.forget(variable));
        if let Some(axis) = self.space.axis(counter) {
            self.octagon.assign(axis, &[(axis, 1)], Interval::at_least(0));
        }
        if starts_in_time {
            self.constrain(slack, Interval::at_least(-1));
        }
        self
    }

    pub fn forget(&mut self, variable: &Symbol) {
        self.space.axis(variable).into_iter().for_each(|axis| self.octagon.forget(axis));
        self.drop_guards_on(variable);
    }

    pub fn drop_guards_on(&mut self, variable: &Symbol) {
        self.guards.retain(|guard| !guard.sizes().iter().any(|size| size.mentions(variable)));
    }

    pub fn given(mut self, cond: &Cond) -> Self {
        self.assume(cond);
        self
    }

    pub fn assume(&mut self, cond: &Cond) {
        for part in cond.conjuncts() {
            let exact = match part {
                Cond::NonNegative(size) => self.constrain(size, Interval::at_least(0)),
                Cond::Zero(size) => self.constrain(size, Interval::point(0)),
                Cond::Constant(false) => {
                    self.octagon = Octagon::bottom(self.space.axes.len());
                    true
                }
                _ => false,
            };
            if !exact && !self.guards.contains(part) {
                self.guards.push(part.clone());
            }
        }
    }

    /// Whether the octagon alone shows that the condition holds.
    pub fn shows(&self, cond: &Cond) -> bool {
        let within = |size: &Size, range: Interval| {
            let linear = self.space.linear(size);
            (self.octagon.range(&linear.terms) + self.range(&linear.rest)).leq(&range)
        };
        match cond {
            Cond::NonNegative(size) => within(size, Interval::at_least(0)),
            Cond::Zero(size) => within(size, Interval::point(0)),
            _ => false,
        }
    }

    /// Everything known beyond the facts on the parameters.
    pub fn conditions(&self) -> Vec<Cond> {
        self.constraints().chain(self.guards.iter().cloned()).collect()
    }

    /// The octagon's constraints, without those that its ranges and the facts imply.
    pub fn constraints(&self) -> impl Iterator<Item = Cond> {
        let is_news = |constraint: &Constraint| {
            let range = |&(axis, sign): &(usize, i128)| self.space.range(axis) * Interval::point(sign);
            let sum = constraint.terms().iter().map(range).fold(Interval::point(0), |sum, term| sum + term);
            !sum.leq(&Interval::at_most(constraint.bound))
        };
        self.octagon.constraints().filter(is_news).map(|constraint| {
            let terms = constraint.terms().into_iter().map(|(axis, sign)| &self.space.axes[axis] * sign);
            terms.fold(Size::ZERO, |sum, term| sum + term).at_most(constraint.bound)
        })
    }

    /// Whether nothing was lost.
    fn constrain(&mut self, size: &Size, range: Interval) -> bool {
        let linear = self.space.linear(size);
        self.octagon.assume(&linear.terms, range - self.range(&linear.rest));
        is_octagonal(&linear, 2)
    }

    fn range(&self, size: &Size) -> Interval {
        size.enclose(&|symbol| match self.space.axis(symbol) {
            Some(axis) => self.octagon.interval(axis),
            None => self.space.facts.bounds(&symbol.clone().into()),
        })
    }
}

fn is_octagonal(linear: &Linear, most_terms: usize) -> bool {
    let units = linear.terms.iter().all(|term| term.1.abs() == 1);
    units && linear.terms.len() <= most_terms && linear.rest.as_constant().is_some()
}
