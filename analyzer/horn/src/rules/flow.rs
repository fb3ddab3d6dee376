//! How values flow between parameters: which can affect a query, how directly, and which change in a loop.

use std::collections::BTreeSet;

use tensorproof_horn_ir::{PredicateId, Term};

use super::{Program, Rule};

pub(crate) struct Flow {
    /// Two predicates have the same number if each leads to the other.
    components: Vec<usize>,
    parameters: Vec<Vec<Parameter>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Parameter {
    /// Whether any constraint depends on it. The others are sliced away.
    pub matters: bool,
    /// The fewest assignments and guards that link it to a query's last condition.
    pub distance: Option<usize>,
    /// Whether a loop through its predicate changes it.
    pub moves: bool,
}

impl Flow {
    pub fn new(program: &Program) -> Self {
        let parameters = program.parameters.iter().map(|all| vec![Parameter::default(); all.len()]).collect();
        let [mut sources, mut users] = [(); 2].map(|()| vec![Vec::new(); program.parameters.len()]);
        for (number, rule) in program.rules.iter().enumerate() {
            rule.head.iter().for_each(|head| sources[head.predicate.0].push(number));
            rule.body.iter().for_each(|premise| users[premise.predicate.0].push(number));
        }
        let mut flow = Self { components: components(program, &sources, &users), parameters };
        let mut pending: BTreeSet<_> = (0..program.rules.len()).collect();
        while let Some(rule) = pending.pop_last().map(|number| &program.rules[number]) {
            if flow.pass_backward(rule) {
                pending.extend(rule.body.iter().flat_map(|premise| &sources[premise.predicate.0]));
            }
        }
        pending.extend(0..program.rules.len());
        while let Some(rule) = pending.pop_first().map(|number| &program.rules[number]) {
            if flow.pass_forward(rule) {
                pending.extend(rule.head.iter().flat_map(|head| &users[head.predicate.0]));
            }
        }
        flow
    }

    pub fn parameters(&self, predicate: PredicateId) -> &[Parameter] {
        &self.parameters[predicate.0]
    }

    /// Whether the rule lies on a cycle.
    pub fn loops(&self, rule: &Rule) -> bool {
        let returns = |head: PredicateId| {
            rule.body.iter().any(|premise| self.components[head.0] == self.components[premise.predicate.0])
        };
        rule.head.as_ref().is_some_and(|head| returns(head.predicate))
    }

    /// What is known of the parameter that a variable of the rule receives.
    pub fn source(&self, rule: &Rule, variable: &Term) -> Option<Parameter> {
        rule.body.iter().flat_map(|premise| self.parameters(premise.predicate)).nth(variable.as_variable()?).copied()
    }

    fn pass_backward(&mut self, rule: &Rule) -> bool {
        let mut variables = vec![Parameter::default(); rule.variables.len()];
        let mark = |variables: &mut [Parameter], term: &Term, distance: Option<usize>| {
            for id in ids(term) {
                variables[id].matters = true;
                variables[id].distance = nearest(variables[id].distance, distance);
            }
        };
        for (argument, target) in
            rule.head.iter().flat_map(|head| head.arguments.iter().zip(self.parameters(head.predicate)))
        {
            if target.matters {
                mark(
                    &mut variables,
                    argument,
                    target.distance.map(|steps| steps + usize::from(ids(argument).count() > 1)),
                );
            }
        }
        if let (None, Some(last)) = (&rule.head, rule.constraint.conjuncts().last()) {
            mark(&mut variables, last, Some(0));
        }
        for guard in rule.constraint.conjuncts() {
            let linked =
                ids(guard).fold(rule.head.is_none().then_some(0), |best, id| nearest(best, variables[id].distance));
            mark(&mut variables, guard, linked.map(|steps| steps + 1));
        }
        let (mut changed, mut variables) = (false, variables.into_iter());
        for premise in &rule.body {
            for (old, new) in self.parameters[premise.predicate.0].iter_mut().zip(&mut variables) {
                let updated = (old.matters || new.matters, nearest(old.distance, new.distance));
                changed |= updated != (old.matters, old.distance);
                (old.matters, old.distance) = updated;
            }
        }
        changed
    }

    fn pass_forward(&mut self, rule: &Rule) -> bool {
        let Some(head) = rule.head.as_ref().filter(|_| self.loops(rule)) else { return false };
        let mut changed = false;
        for (position, argument) in head.arguments.iter().enumerate() {
            let shuffled = rule.body[0].predicate == head.predicate && argument.as_variable() != Some(position);
            let moves = shuffled || self.source(rule, argument).is_none_or(|source| source.moves);
            changed |= moves && !std::mem::replace(&mut self.parameters[head.predicate.0][position].moves, true);
        }
        changed
    }
}

fn ids(term: &Term) -> impl Iterator<Item = usize> + use<> {
    term.free_variables().into_iter().filter_map(|variable| variable.as_variable())
}

fn nearest(a: Option<usize>, b: Option<usize>) -> Option<usize> {
    a.into_iter().chain(b).min()
}

/// Kosaraju's algorithm, given the rules that derive each predicate and those that use it.
fn components(program: &Program, sources: &[Vec<usize>], users: &[Vec<usize>]) -> Vec<usize> {
    let (mut seen, mut finished) = (vec![false; users.len()], Vec::new());
    let mut pending: Vec<_> = (0..users.len()).map(|predicate| (predicate, true)).collect();
    while let Some((predicate, entering)) = pending.pop() {
        if !entering {
            finished.push(predicate);
        } else if !std::mem::replace(&mut seen[predicate], true) {
            pending.push((predicate, false));
            let heads = users[predicate].iter().flat_map(|&rule| &program.rules[rule].head);
            pending.extend(heads.map(|head| (head.predicate.0, true)));
        }
    }
    let mut components = vec![None; users.len()];
    for &root in finished.iter().rev() {
        let mut pending = vec![root];
        while let Some(predicate) = pending.pop() {
            if components[predicate].is_none() {
                components[predicate] = Some(root);
                let premises = sources[predicate].iter().flat_map(|&rule| &program.rules[rule].body);
                pending.extend(premises.map(|premise| premise.predicate.0));
            }
        }
    }
    components.into_iter().flatten().collect()
}
