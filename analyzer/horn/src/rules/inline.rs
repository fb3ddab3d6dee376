//! Removes the predicates that are not loop heads or shared summaries, and later gives them invariants.

use tensorproof_horn_ir::{PredicateId, Term};
use tensorproof_ir::Deadline;

use super::{Program, Rule};

/// How many rules the removal of one predicate may add.
const MAX_GROWTH: usize = 4;
const MAX_PATH: usize = 300;

/// The predicates that were removed, in order.
#[derive(Default)]
pub(crate) struct Inlined(Vec<(PredicateId, Meaning)>);

enum Meaning {
    /// Exactly what its rules derive. This is how a function without loops is summarised, once for all its calls.
    Exact(Term),
    /// Whatever is safe to pass on to these rules, which have no other premise.
    Before(Vec<Rule>),
}

impl Program {
    pub fn inline(&mut self, deadline: &Deadline) -> Inlined {
        let mut inlined = Inlined::default();
        let heads = self.loop_heads();
        let mut remaining: Vec<_> = self.predicates().filter(|predicate| !heads[predicate.0]).collect();
        // Straight lines go first, because removing them never adds rules.
        for growth in [None, Some(0), Some(MAX_GROWTH)] {
            let mut before = usize::MAX;
            while remaining.len() < before {
                before = remaining.len();
                remaining.retain(|&predicate| {
                    let meaning = if deadline.has_passed() { None } else { self.remove(predicate, growth) };
                    meaning.map(|meaning| inlined.0.push((predicate, meaning))).is_none()
                });
            }
        }
        inlined
    }

    /// The predicates that a depth-first search from the facts returns to.
    fn loop_heads(&self) -> Vec<bool> {
        let successors = self.successors();
        let [mut heads, mut seen, mut open] = [(); 3].map(|()| vec![false; successors.len()]);
        let facts = self.rules.iter().filter(|rule| rule.body.is_empty()).flat_map(|rule| &rule.head);
        let mut pending: Vec<_> = facts.map(|head| (head.predicate.0, true)).collect();
        while let Some((predicate, entering)) = pending.pop() {
            if !entering {
                open[predicate] = false;
            } else if std::mem::replace(&mut seen[predicate], true) {
                heads[predicate] |= open[predicate];
            } else {
                open[predicate] = true;
                pending.push((predicate, false));
                pending.extend(successors[predicate].iter().map(|&next| (next, true)));
            }
        }
        heads
    }

    fn remove(&mut self, predicate: PredicateId, growth: Option<usize>) -> Option<Meaning> {
        let derives = |rule: &Rule| rule.head.as_ref().is_some_and(|head| head.predicate == predicate);
        let position = |rule: &Rule| rule.body.iter().position(|premise| premise.predicate == predicate);
        let sources: Vec<_> = self.rules.iter().filter(|rule| derives(rule)).collect();
        let uses: Vec<_> = self.rules.iter().filter(|rule| position(rule).is_some()).collect();
        if sources.iter().any(|source| position(source).is_some()) || growth.is_none() && sources.len() > 1 {
            return None;
        }
        let meaning = if uses.iter().all(|rule| rule.body.len() == 1) && !sources.is_empty() {
            Meaning::Before(uses.iter().copied().cloned().collect())
        } else {
            Meaning::Exact(Term::or(sources.iter().map(|source| self.summary(source)).collect::<Option<Vec<_>>>()?))
        };
        let limit = sources.len() + uses.len() + growth.unwrap_or(0);
        let (mut pending, mut merged): (Vec<_>, _) = (uses.into_iter().rev().cloned().collect(), Vec::new());
        while let Some(rule) = pending.pop() {
            match position(&rule) {
                Some(premise) => {
                    pending.extend(sources.iter().rev().flat_map(|source| rule.after(source, premise).simplified()))
                }
                None if rule.is_small() && rule.path.len() <= MAX_PATH => merged.push(rule),
                None => return None,
            }
            if merged.len() + pending.len() > limit {
                return None;
            }
        }
        self.rules.retain(|rule| !derives(rule) && position(rule).is_none());
        self.rules.extend(merged);
        Some(meaning)
    }

    /// What a rule without premises derives, if that can be said without a quantifier.
    fn summary(&self, rule: &Rule) -> Option<Term> {
        let head = rule.head.as_ref().filter(|_| rule.body.is_empty())?;
        let parameters = &self.parameters[head.predicate.0];
        let source = |variable: &Term| Some(parameters[head.arguments.iter().position(|a| a == variable)?].clone());
        let renamed = rule.variables.iter().map(source).collect::<Option<Vec<_>>>()?;
        let results =
            parameters.iter().zip(&head.arguments).map(|(p, argument)| p.equals(&argument.instantiate(&renamed)));
        Some(Term::and(results.chain([rule.constraint.instantiate(&renamed)])))
    }
}

impl Rule {
    /// This rule, with one premise replaced by a rule that derives it.
    fn after(&self, source: &Rule, premise: usize) -> Rule {
        let shifted = |(id, own): (usize, &Term)| Term::variable(source.variables.len() + id, own.sort().clone());
        let own: Vec<_> = self.variables.iter().enumerate().map(shifted).collect();
        let mut values = own.clone();
        for (parameter, argument) in self.body[premise].arguments.iter().zip(source.head_arguments()) {
            if let Some(id) = parameter.as_variable() {
                values[id] = argument.clone();
            }
        }
        let mut rule = self.map(|term| term.instantiate(&values));
        rule.body.splice(premise..=premise, source.body.iter().cloned());
        rule.path.splice(..0, source.path.iter().cloned());
        rule.constraint = Term::and([source.constraint.clone(), rule.constraint]);
        rule.variables = [&source.variables[..], &own].concat();
        rule.renumbered()
    }
}

impl Inlined {
    /// Adds the invariants of the removed predicates, strong enough for the queries that are `proved`.
    pub fn restore(&self, invariants: &mut [Term], proved: impl Fn(usize) -> bool) {
        for (predicate, meaning) in self.0.iter().rev() {
            let precondition = |rule: &Rule| {
                let conclusion = match &rule.head {
                    Some(head) => invariants[head.predicate.0].instantiate(&head.arguments),
                    None => Term::bool(!rule.query().is_some_and(&proved)),
                };
                Term::forall(rule.locals().to_vec(), rule.constraint.implies(&conclusion))
            };
            invariants[predicate.0] = match meaning {
                Meaning::Exact(summary) => summary.clone(),
                Meaning::Before(rules) => Term::and(rules.iter().map(precondition)),
            };
        }
    }
}
