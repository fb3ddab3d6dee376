//! Bounded model checking: asks the solver for ever longer derivations that end in a query.

mod accelerate;

use std::collections::BTreeMap;
use std::time::Duration;

use accelerate::Leap;
use tensorproof_horn_ir::{Application, PredicateId, Sort, Term, Value};
use tensorproof_solver::{Answer, Solver};

use crate::rules::{Firing, Program, Rule, all_equal};

/// Leaps are looked for once this many levels have shown nothing.
const PLAIN_LEVELS: usize = 4;
/// The search ends when this many attempts in a row have come no deeper, or have found what does not replay.
const MAX_SETBACKS: usize = 3;

/// How far the search has come.
#[derive(Default)]
pub(crate) struct Deepening {
    /// No goal fires on a fact from fewer levels than this.
    depth: usize,
    leaps: Option<Vec<Leap>>,
    setbacks: usize,
}

impl Deepening {
    /// A derivation of at most `depth` levels whose last firing is one of the `goals`, which are rules.
    pub fn advance(
        &mut self,
        program: &Program,
        goals: &[usize],
        depth: usize,
        solver: &mut Solver,
        effort: Duration,
    ) -> Option<Vec<Firing>> {
        if self.setbacks >= MAX_SETBACKS || self.depth >= depth {
            return None;
        }
        self.setbacks += 1;
        if self.depth >= PLAIN_LEVELS && self.leaps.is_none() {
            let leaps = self.leaps.insert(accelerate::leaps(program, solver));
            self.depth = if leaps.is_empty() { self.depth } else { 0 };
        }
        let (leaps, limit) = (self.leaps.as_deref().unwrap_or_default(), solver.spent() + effort);
        let rules: Vec<_> = program.rules.iter().chain(leaps.iter().map(|leap| &leap.rule)).collect();
        let derivers: Vec<_> = (0..rules.len()).filter(|&rule| rules[rule].head.is_some()).collect();
        // In a linear program, a derivation can always start at the first level.
        let later: Vec<_> =
            derivers.iter().copied().filter(|&rule| !rules[rule].body.is_empty() || !program.is_linear()).collect();
        let mut unrolling = Unrolling { rules, levels: Vec::new(), assertions: Vec::new(), variables: Vec::new() };
        let mut session = solver.session();
        while unrolling.levels.len() < depth {
            if unrolling.levels.len() == self.depth {
                let left = limit.checked_sub(session.spent())?;
                unrolling.add_level(goals);
                let (last, reached) = (unrolling.levels.pop()?, unrolling.fresh(&Sort::Bool));
                unrolling
                    .assertions
                    .push(reached.implies(&Term::or(last.choices.iter().map(|choice| choice.taken.clone()))));
                session.assert(&std::mem::take(&mut unrolling.assertions));
                let reached = [reached];
                match session.check(&reached, &[], left.max(effort / 2)) {
                    Answer::Unsat(_) => (self.depth, self.setbacks) = (self.depth + 1, 0),
                    Answer::Unknown => return None,
                    Answer::Sat(_) => {
                        let Answer::Sat(model) = session.check(&reached, &unrolling.variables, 4 * effort) else {
                            return None;
                        };
                        let mut derivation = Vec::new();
                        unrolling.levels.push(last);
                        unrolling.extract(self.depth, None, &model, &mut derivation, &mut BTreeMap::new())?;
                        return accelerate::expand(derivation, leaps, program.rules.len());
                    }
                }
            }
            unrolling.add_level(if unrolling.levels.is_empty() { &derivers } else { &later });
            // Nothing is derived from here on.
            unrolling.levels.last().filter(|level| !level.facts.is_empty())?;
        }
        None
    }

    /// After a derivation that replayed, the other goals get attempts of their own.
    pub fn reward(&mut self) {
        self.setbacks = 0;
    }

    /// Passes over a derivation that did not replay. A leap is the likeliest cause, so they go first.
    pub fn skip(&mut self) {
        self.depth += usize::from(self.leaps.as_mut().is_none_or(|leaps| std::mem::take(leaps).is_empty()));
    }
}

struct Unrolling<'a> {
    rules: Vec<&'a Rule>,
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
        for &number in rules {
            let rule = self.rules[number];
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
        let head = |choice: &Choice| self.rules[choice.rule].head.as_ref().map(|head| head.predicate);
        let choice =
            self.levels[level].choices.iter().find(|c| head(c) == predicate && c.taken.holds(model) == Some(true))?;
        let mut premises = Vec::new();
        for (premise, suppliers) in self.rules[choice.rule].body.iter().zip(&choice.suppliers) {
            let (earlier, _) = suppliers.iter().find(|(_, supplies)| supplies.holds(model) != Some(false))?;
            premises.push(self.extract(*earlier, Some(premise.predicate), model, derivation, done)?);
        }
        let values = choice.variables.iter().map(|variable| variable.evaluate(model)).collect();
        derivation.push(Firing { rule: choice.rule, values, premises });
        done.insert((level, predicate), derivation.len() - 1);
        Some(derivation.len() - 1)
    }
}
