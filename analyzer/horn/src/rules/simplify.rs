//! Turns a rule into guarded assignments: locals that an equation defines are replaced, and encoded branches are split.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_horn_ir::{Kind, Op, Sort, Term};
use tensorproof_limits::Deadline;

use super::{Program, Rule};
use crate::polynomial::{Polynomial, normalize};

/// A rule with more branches is left whole.
const MAX_BRANCHES: usize = 48;
/// So is one whose branches are this much larger together, or take this much work to find.
const MAX_SPREAD: usize = 2500;
const MAX_SPLIT_WORK: usize = 25_000;
/// Substitution stops before terms grow beyond these.
const MAX_SIZE: usize = 4000;
const MAX_DEPTH: usize = 200;

impl Program {
    pub(super) fn split(&mut self, deadline: &Deadline) {
        let split = |rule: Rule| (!deadline.has_passed()).then(|| rule.cases()).flatten().unwrap_or_else(|| vec![rule]);
        self.rules = std::mem::take(&mut self.rules).into_iter().flat_map(split).collect();
    }
}

impl Rule {
    /// A few rules that together derive exactly what this one does.
    fn cases(&self) -> Option<Vec<Rule>> {
        let (mut pending, mut done) = (vec![self.clone()], Vec::<Rule>::new());
        let (mut work, mut room) = (MAX_SPLIT_WORK, self.size().saturating_add(MAX_SPREAD));
        while let Some(rule) = pending.pop() {
            work = work
                .checked_sub(rule.path.iter().map(|link| link.values.len()).fold(rule.size(), usize::saturating_add))?;
            match rule.branches() {
                Some(branches) => pending.extend(branches.into_iter().rev().filter_map(Rule::solved)),
                None if done.iter().any(|other| other.terms().eq(rule.terms())) => {}
                None => {
                    room = room.checked_sub(rule.size()).filter(|_| done.len() < MAX_BRANCHES)?;
                    done.push(rule);
                }
            }
        }
        Some(done)
    }

    fn is_small(&self) -> bool {
        self.terms().chain(self.path.iter().flat_map(|link| &link.values)).all(is_small)
    }

    /// The rule without the locals that equations define. `None` if it plainly never fires.
    pub(super) fn solved(self) -> Option<Rule> {
        let mut rule = self.renumbered();
        // Replacing a local by a variable or a constant never makes a term larger.
        while let Some(next) = rule
            .without_defined(|_| true)
            .filter(Rule::is_small)
            .or_else(|| rule.without_defined(|value| value.size() == 1))
        {
            rule = next;
        }
        let mut rule = rule.renumbered();
        if rule.is_small() {
            rule.constraint = propagate_flags(&normalize(&rule.constraint));
            rule.head = rule.head.map(|head| head.map(normalize));
        }
        Some(rule).filter(|rule| rule.constraint.as_bool() != Some(false))
    }

    /// Replaces at once some locals whose definitions are acceptable and do not depend on each other.
    fn without_defined(&self, accept: impl Fn(&Term) -> bool) -> Option<Rule> {
        let (mut values, mut mentioned, mut rest) = (FxHashMap::default(), FxHashSet::default(), Vec::new());
        for part in self.constraint.conjuncts() {
            let is_independent = |(local, value): &(Term, Term)| {
                let is_replaced = |term: &Term| term.as_variable().is_some_and(|id| values.contains_key(&id));
                accept(value) && !mentioned.contains(local) && !is_replaced(local) && !value.any(is_replaced)
            };
            match self.definition(part).filter(is_independent) {
                Some((local, value)) => {
                    mentioned.extend(value.free_variables());
                    values.insert(local.as_variable()?, value);
                }
                None => rest.push(part.clone()),
            }
        }
        let rule = (!values.is_empty()).then(|| Rule { constraint: Term::and(rest), ..self.clone() })?;
        Some(rule.map(|term| term.substitute(&|id| values.get(&id).cloned())))
    }

    /// A local, and the only value of it at which the conjunct holds.
    fn definition(&self, conjunct: &Term) -> Option<(Term, Term)> {
        if let Some((flag, value)) = as_flag(conjunct) {
            return self.is_local(flag).then(|| (flag.clone(), Term::bool(value)));
        }
        let [a, b] = conjunct.operands_of(&Op::Eq).filter(|_| is_small(conjunct))? else { return None };
        let defines = |(local, value): &(&Term, &Term)| self.is_local(local) && !value.any(|part| part == *local);
        if let Some((local, value)) = [(a, b), (b, a)].into_iter().find(defines) {
            return Some((local.clone(), value.clone()));
        }
        let difference = (*a.sort() == Sort::Int).then(|| Polynomial::difference(a, b))?;
        let alone = |local: &Term| self.is_local(local) && matches!(difference.coefficient(local), Some(1 | -1));
        let local = conjunct.free_variables().into_iter().rfind(alone)?;
        Some((local.clone(), difference.solve(&local)?))
    }

    /// The cases of a Boolean local, or else of a disjunction that defines locals.
    fn branches(&self) -> Option<Vec<Rule>> {
        let conjuncts = self.constraint.conjuncts();
        let under = |rest: &[Term], case: &Term| Rule {
            constraint: Term::and([rest, std::slice::from_ref(case)].concat()),
            ..self.clone()
        };
        let is_flag = |variable: &Term| *variable.sort() == Sort::Bool && self.is_local(variable);
        if !self.is_small() {
            return None;
        }
        if let Some(flag) = self.constraint.free_variables().into_iter().find(is_flag) {
            return Some(vec![under(conjuncts, &flag), under(conjuncts, &!flag.clone())]);
        }
        let assigns = |case: &Term| case.conjuncts().iter().any(|part| self.definition(part).is_some());
        conjuncts.iter().enumerate().filter(|_| self.head.is_some()).find_map(|(position, conjunct)| {
            let cases = match conjunct.kind() {
                Kind::Apply(Op::Or, cases) => cases.clone(),
                Kind::Apply(Op::Ite, parts) => {
                    vec![
                        Term::and([parts[0].clone(), parts[1].clone()]),
                        Term::and([!parts[0].clone(), parts[2].clone()]),
                    ]
                }
                _ => return None,
            };
            let rest = [&conjuncts[..position], &conjuncts[position + 1..]].concat();
            cases.iter().any(assigns).then(|| cases.iter().map(|case| under(&rest, case)).collect())
        })
    }
}

fn is_small(term: &Term) -> bool {
    term.size() <= MAX_SIZE && term.depth() <= MAX_DEPTH
}

/// A Boolean variable or its negation.
fn as_flag(term: &Term) -> Option<(&Term, bool)> {
    let (flag, value) = term.operands_of(&Op::Not).map_or((term, true), |inner| (&inner[0], false));
    flag.as_variable().map(|_| (flag, value))
}

/// Uses the conjuncts that fix a Boolean parameter to simplify the others.
fn propagate_flags(constraint: &Term) -> Term {
    let fixed: Vec<_> = constraint.conjuncts().iter().filter_map(as_flag).collect();
    let value = |id| fixed.iter().find(|(flag, _)| flag.as_variable() == Some(id)).map(|&(_, value)| Term::bool(value));
    Term::and(
        constraint
            .conjuncts()
            .iter()
            .map(|part| if as_flag(part).is_some() { part.clone() } else { part.substitute(&value) }),
    )
}
