//! Turns a rule into guarded assignments: locals that an equation defines are replaced, and encoded branches are split.

use tensorproof_horn_ir::{Kind, Op, Sort, Term};

use super::Rule;
use crate::polynomial::{Polynomial, normalize};

/// A rule with more branches is left whole.
const MAX_BRANCHES: usize = 48;
const MAX_SPLITS: usize = 400;
/// Substitution stops before terms grow beyond these.
const MAX_SIZE: usize = 4000;
const MAX_DEPTH: usize = 200;

impl Rule {
    /// Rules that together derive exactly what this one does.
    pub(super) fn simplified(self) -> Vec<Rule> {
        let whole = self.solved();
        let (mut pending, mut done) = (vec![whole.clone()], Vec::<Rule>::new());
        for _ in 0..MAX_SPLITS {
            let Some(rule) = pending.pop() else { return done };
            match rule.branches() {
                Some(branches) => pending.extend(branches.into_iter().rev().map(Rule::solved)),
                None if rule.constraint.as_bool() == Some(false) => {}
                None if done.iter().any(|other| other.terms().eq(rule.terms())) => {}
                None if done.len() == MAX_BRANCHES => break,
                None => done.push(rule),
            }
        }
        vec![whole]
    }

    pub(super) fn is_small(&self) -> bool {
        self.terms().chain(self.path.iter().flat_map(|step| &step.1)).all(is_small)
    }

    fn solved(mut self) -> Rule {
        while let Some((local, value)) = self.constraint.conjuncts().iter().find_map(|part| self.definition(part)) {
            let next = self.map(|term| term.substitute(&|id| (Some(id) == local.as_variable()).then(|| value.clone())));
            if !next.is_small() {
                break;
            }
            // The equation itself now holds trivially, though only its normal form may show that.
            let is_trivial = |part: &Term| match part.operands_of(&Op::Eq) {
                Some([a, b]) if *a.sort() == Sort::Int => Polynomial::difference(a, b) == Polynomial::default(),
                _ => false,
            };
            self = Rule {
                constraint: Term::and(next.constraint.conjuncts().iter().filter(|p| !is_trivial(p)).cloned()),
                ..next
            };
        }
        let rule = self.renumbered();
        if !rule.is_small() {
            return rule;
        }
        Rule {
            constraint: propagate_flags(&normalize(&rule.constraint)),
            head: rule.head.map(|head| head.map(normalize)),
            ..rule
        }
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
