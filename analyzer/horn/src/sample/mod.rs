//! Random runs of the rules. They show states that every invariant must allow, and they find most violations.

mod guess;
mod shrink;

use std::collections::BTreeMap;

use guess::Guesser;
pub(crate) use shrink::{Shrink, constants};
use tensorproof_horn_ir::{PredicateId, Value};
use tensorproof_limits::Deadline;

use crate::rules::{Firing, Program};

/// The arguments of a predicate. One that could not be computed is missing.
pub(crate) type State = Vec<Option<Value>>;

/// How many states at the start of a run, and after each change of predicate, are always kept.
const KEPT_PREFIX: usize = 8;
/// How many facts are remembered for rules with several premises.
const MAX_SHARED_FACTS: usize = 20_000;
const RECENT_FACTS: usize = 6;
/// How many choices of several premises may be tried, for each step of the budget.
const DRAWS_PER_STEP: usize = 4;

pub(crate) struct Sampler<'a> {
    program: &'a Program,
    guesser: Guesser,
    /// The rules that use each predicate, with the position of that premise.
    uses: Vec<Vec<(usize, usize)>>,
    /// The facts of this run, and of earlier ones if a rule may need them as further premises.
    facts: Vec<(Firing, State)>,
    by_predicate: Vec<Vec<usize>>,
    /// How many more choices of several premises may be tried.
    draws: usize,
    pub states: Vec<Vec<State>>,
    /// For each query rule that fired, the shortest derivation seen.
    pub violations: BTreeMap<usize, Vec<Firing>>,
}

impl<'a> Sampler<'a> {
    pub fn new(program: &'a Program, seed: u64) -> Self {
        let count = program.parameters.len();
        let mut uses = vec![Vec::new(); count];
        for (number, rule) in program.rules.iter().enumerate() {
            rule.body
                .iter()
                .enumerate()
                .for_each(|(position, premise)| uses[premise.predicate.0].push((number, position)));
        }
        let (guesser, by_predicate, states) =
            (Guesser::new(constants(program), seed), vec![Vec::new(); count], vec![Vec::new(); count]);
        Self { program, guesser, uses, facts: Vec::new(), by_predicate, draws: 0, states, violations: BTreeMap::new() }
    }

    /// Makes runs, small ones first, until there have been `runs` of them or `steps` firings.
    pub fn explore(&mut self, runs: usize, mut steps: usize, longest: usize, deadline: &Deadline) {
        let budget = steps;
        self.draws = DRAWS_PER_STEP * steps;
        let starts: Vec<_> =
            (0..self.program.rules.len()).filter(|&rule| self.program.rules[rule].body.is_empty()).collect();
        // Long enough to count past the program's constants a few times.
        let far = self.guesser.largest_constant().saturating_mul(8).saturating_add(120);
        let shares = self.program.rules.iter().any(|rule| rule.body.len() > 1);
        for (run, &start) in starts.iter().cycle().take(runs).enumerate() {
            if steps == 0 || self.draws == 0 || deadline.has_passed() {
                break;
            }
            if !shares || self.facts.len() > MAX_SHARED_FACTS {
                self.facts.clear();
                self.by_predicate.iter_mut().for_each(Vec::clear);
            }
            self.guesser.start_run(run, (100 * run / runs).max(100 - 100 * steps / budget));
            if let Some(first) = self.fire(start, None, 20) {
                let patience = if run % 4 == 3 { longest.min(far) } else { self.guesser.rng.usize(4..120) };
                steps -= self.walk(first, patience.min(steps), deadline);
            }
        }
    }

    /// Runs on from a state that was not reached here, so what it meets on the way is no violation.
    pub fn continue_from(&mut self, predicate: PredicateId, state: State, steps: usize) {
        let (violations, known) = (std::mem::take(&mut self.violations), self.facts.len());
        self.draws = DRAWS_PER_STEP * steps;
        if let Some(rule) = self.program.sources(predicate).next() {
            self.walk((Firing { rule, values: Vec::new(), premises: Vec::new() }, state), steps, &Deadline::default());
        }
        self.facts.truncate(known);
        self.by_predicate.iter_mut().for_each(|facts| facts.retain(|&fact| fact < known));
        self.violations = violations;
    }

    /// Follows rules from a fact for at most `limit` firings, and gives their number.
    fn walk(&mut self, mut fact: (Firing, State), limit: usize, deadline: &Deadline) -> usize {
        let (mut stay, mut previous_rule) = (0, None);
        let loyalty = [50, 85, 97, 100][self.guesser.rng.usize(..4)];
        for step in 1..=limit {
            let rule = fact.0.rule;
            let Some(predicate) = self.program.rules[rule].head.as_ref().map(|head| head.predicate) else {
                self.record_violation(fact.0);
                return step;
            };
            self.by_predicate[predicate.0].push(self.facts.len());
            self.facts.push(fact);
            let preferred = (self.guesser.rng.u8(..100) < loyalty).then_some(rule);
            let next = self.successor(predicate, preferred);
            let leaves = next
                .as_ref()
                .and_then(|next| self.program.rules[next.0.rule].head.as_ref())
                .is_none_or(|head| head.predicate != predicate);
            let state = &self.facts[self.facts.len() - 1].1;
            let turns = previous_rule.replace(rule) != Some(rule) && self.guesser.rng.usize(..step) < 64;
            if stay < KEPT_PREFIX
                || leaves
                || turns
                || self.guesser.is_notable(state)
                || self.guesser.rng.usize(..stay) < 4
            {
                self.states[predicate.0].push(state.clone());
            }
            stay = if leaves { 0 } else { stay + 1 };
            match next {
                Some(next) if step % 1024 != 0 || !deadline.has_passed() => fact = next,
                _ => return step,
            }
        }
        limit
    }

    /// Tries the queries on the newest fact, then fires some rule on it, if possible the preferred one.
    fn successor(&mut self, predicate: PredicateId, preferred: Option<usize>) -> Option<(Firing, State)> {
        let newest = self.facts.len() - 1;
        let mut uses = self.uses[predicate.0].clone();
        self.guesser.rng.shuffle(&mut uses);
        uses.sort_by_key(|&(rule, _)| (self.program.rules[rule].head.is_some(), Some(rule) != preferred));
        for (rule, position) in uses {
            match self.fire(rule, Some((position, newest)), 4) {
                Some((firing, _)) if self.program.rules[rule].head.is_none() => self.record_violation(firing),
                None => {}
                fact => return fact,
            }
        }
        None
    }

    /// Fires a rule, with one premise given and the others drawn from the known facts.
    fn fire(&mut self, number: usize, given: Option<(usize, usize)>, tries: usize) -> Option<(Firing, State)> {
        let rule = &self.program.rules[number];
        for _ in 0..if rule.body.len() > 1 { 16 * tries } else { tries } {
            self.draws = self.draws.checked_sub(usize::from(rule.body.len() > 1))?;
            let mut premise = |(position, predicate): (usize, PredicateId)| match given {
                Some((fixed, fact)) if fixed == position => Some(fact),
                _ => {
                    // Premises that fit together tend to have been derived together.
                    let (all, rng) = (&self.by_predicate[predicate.0], &mut self.guesser.rng);
                    let first = if rng.bool() { all.len().saturating_sub(RECENT_FACTS) } else { 0 };
                    rng.choice(&all[first..]).copied()
                }
            };
            let premises: Vec<_> =
                rule.body.iter().map(|call| call.predicate).enumerate().map(&mut premise).collect::<Option<_>>()?;
            let mut values: State = premises.iter().flat_map(|&fact| self.facts[fact].1.iter().cloned()).collect();
            values.resize(rule.variables.len(), None);
            match rule.constraint.holds(&values) {
                Some(false) if rule.body.len() <= 1 => return None,
                Some(false) => {}
                known => {
                    if self.guesser.complete(rule, &mut values, known.is_some()) {
                        let state = rule.derived(&values);
                        return state
                            .iter()
                            .all(Option::is_some)
                            .then_some((Firing { rule: number, values, premises }, state));
                    }
                }
            }
        }
        None
    }

    fn record_violation(&mut self, last: Firing) {
        let shortest = self.violations.get(&last.rule).map_or(usize::MAX, Vec::len);
        let (mut needed, mut pending) = (BTreeMap::new(), last.premises.clone());
        while let Some(fact) = pending.pop().filter(|_| needed.len() + 1 < shortest) {
            if needed.insert(fact, 0).is_none() {
                pending.extend(&self.facts[fact].0.premises);
            }
        }
        if needed.len() + 1 < shortest {
            needed.values_mut().enumerate().for_each(|(position, slot)| *slot = position);
            let firings = needed.keys().map(|&fact| &self.facts[fact].0).chain([&last]);
            let renumber = |firing: &Firing| Firing {
                premises: firing.premises.iter().map(|fact| needed[fact]).collect(),
                ..firing.clone()
            };
            self.violations.insert(last.rule, firings.map(renumber).collect());
        }
    }
}
