//! Bounded model checking: asks the solver for a short derivation that ends in a query.

use std::collections::BTreeMap;
use std::time::Duration;

use tensorproof_horn_ir::{Application, PredicateId, Sort, Term, Value};

use crate::rules::{Firing, Program};
use crate::solver::{Answer, Solver};

/// A derivation of at most `depth` levels whose last firing is one of the `goals`, which are rules.
pub(crate) fn search(
    program: &Program,
    goals: &[usize],
    depth: usize,
    solver: &mut Solver,
    effort: Duration,
) -> Option<Vec<Firing>> {
    let mut unrolling = Unrolling { program, levels: Vec::new(), assertions: Vec::new(), variables: Vec::new() };
    let derivers: Vec<_> = (0..program.rules.len()).filter(|&rule| program.rules[rule].head.is_some()).collect();
    (1..depth).for_each(|_| unrolling.add_level(&derivers));
    unrolling.add_level(goals);
    let last = &unrolling.levels[depth - 1].choices;
    unrolling.assertions.push(Term::or(last.iter().map(|choice| choice.taken.clone())));
    let Answer::Sat(model) = solver.check(&unrolling.assertions, &unrolling.variables, effort) else { return None };
    let mut derivation = Vec::new();
    unrolling.extract(depth - 1, None, &model, &mut derivation, &mut BTreeMap::new())?;
    Some(derivation)
}

struct Unrolling<'a> {
    program: &'a Program,
    levels: Vec<Level>,
    assertions: Vec<Term>,
    variables: Vec<Term>,
}

/// Each level may derive one fact of each predicate.
#[derive(Default)]
struct Level {
    choices: Vec<Choice>,
    /// Whether the fact is derived, and its arguments.
    facts: BTreeMap<PredicateId, (Term, Vec<Term>)>,
}

struct Choice {
    rule: usize,
    taken: Term,
    variables: Vec<Term>,
    /// For each premise, the levels that may supply it, each with the condition that it does.
    suppliers: Vec<Vec<(usize, Term)>>,
}

impl Unrolling<'_> {
    fn fresh(&mut self, sort: &Sort) -> Term {
        self.variables.push(Term::variable(self.variables.len(), sort.clone()));
        self.variables[self.variables.len() - 1].clone()
    }

    fn add_level(&mut self, rules: &[usize]) {
        let mut level = Level::default();
        for (number, rule) in rules.iter().map(|&number| (number, &self.program.rules[number])) {
            // A lone premise can always be derived just before it is used, and is then named and not copied.
            let (first, previous) =
                (if rule.body.len() == 1 { self.levels.len().saturating_sub(1) } else { 0 }, self.levels.last());
            let mut variables = match (&rule.body[..], previous) {
                ([only], Some(previous)) => {
                    previous.facts.get(&only.predicate).map(|fact| fact.1.clone()).unwrap_or_default()
                }
                _ => Vec::new(),
            };
            let named = variables.len();
            variables.extend(rule.variables[named..].iter().map(|variable| self.fresh(variable.sort())));
            let suppliers = |premise: &Application| {
                let arguments = premise.map(|argument| argument.instantiate(&variables)).arguments;
                let facts =
                    (first..self.levels.len()).filter_map(|n| Some((n, self.levels[n].facts.get(&premise.predicate)?)));
                facts
                    .map(|(n, (derived, fact))| (n, Term::and([derived.clone(), all_equal(fact, &arguments)])))
                    .collect()
            };
            let suppliers: Vec<Vec<_>> = rule.body.iter().map(suppliers).collect();
            if suppliers.iter().any(Vec::is_empty) {
                continue;
            }
            let taken = self.fresh(&Sort::Bool);
            let mut demands: Vec<_> =
                suppliers.iter().map(|all| Term::or(all.iter().map(|one| one.1.clone()))).collect();
            demands.push(rule.constraint.instantiate(&variables));
            if let Some(head) = rule.head.as_ref().map(|head| head.map(|argument| argument.instantiate(&variables))) {
                let underived = || (Term::bool(false), head.map(|argument| self.fresh(argument.sort())).arguments);
                let (derived, fact) = level.facts.entry(head.predicate).or_insert_with(underived);
                *derived = Term::or([derived.clone(), taken.clone()]);
                demands.push(all_equal(fact, &head.arguments));
            }
            self.assertions.push(taken.implies(&Term::and(demands)));
            level.choices.push(Choice { rule: number, taken, variables, suppliers });
        }
        self.levels.push(level);
    }

    /// Appends the firing that derives `predicate` at a level, after its premises, and gives its position.
    fn extract(
        &self,
        level: usize,
        predicate: Option<PredicateId>,
        model: &[Option<Value>],
        derivation: &mut Vec<Firing>,
        done: &mut BTreeMap<(usize, Option<PredicateId>), usize>,
    ) -> Option<usize> {
        if let Some(&position) = done.get(&(level, predicate)) {
            return Some(position);
        }
        let head = |choice: &Choice| self.program.rules[choice.rule].head.as_ref().map(|head| head.predicate);
        let choice =
            self.levels[level].choices.iter().find(|c| head(c) == predicate && c.taken.holds(model) == Some(true))?;
        let mut premises = Vec::new();
        for (premise, suppliers) in self.program.rules[choice.rule].body.iter().zip(&choice.suppliers) {
            let (earlier, _) = suppliers.iter().find(|(_, supplies)| supplies.holds(model) != Some(false))?;
            premises.push(self.extract(*earlier, Some(premise.predicate), model, derivation, done)?);
        }
        let values = choice.variables.iter().map(|variable| variable.evaluate(model)).collect();
        derivation.push(Firing { rule: choice.rule, values, premises });
        done.insert((level, predicate), derivation.len() - 1);
        Some(derivation.len() - 1)
    }
}

fn all_equal(left: &[Term], right: &[Term]) -> Term {
    Term::and(left.iter().zip(right).map(|(a, b)| a.equals(b)))
}
