//! How values flow between parameters: which can affect a query, how directly, and which change in a loop.

use tensorproof_horn_ir::{PredicateId, Term};

use super::{Program, Rule};

pub(crate) struct Flow {
    /// For each predicate, the ones that it leads to in one or more rules.
    reaches: Vec<Vec<bool>>,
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
        let mut flow = Self { reaches: reachability(program), parameters };
        while program.rules.iter().fold(false, |changed, rule| flow.pass_backward(rule) | changed) {}
        while program.rules.iter().fold(false, |changed, rule| flow.pass_forward(rule) | changed) {}
        flow
    }

    pub fn parameters(&self, predicate: PredicateId) -> &[Parameter] {
        &self.parameters[predicate.0]
    }

    /// Whether the rule lies on a cycle.
    pub fn loops(&self, rule: &Rule) -> bool {
        let returns = |head: PredicateId| {
            rule.body.iter().any(|premise| self.reaches[head.0].get(premise.predicate.0) == Some(&true))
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

/// A predicate that leads nowhere has an empty row.
fn reachability(program: &Program) -> Vec<Vec<bool>> {
    let successors = program.successors();
    let search = |first: &Vec<usize>| {
        let (mut reached, mut pending) =
            (vec![false; if first.is_empty() { 0 } else { successors.len() }], first.clone());
        while let Some(next) = pending.pop() {
            if !std::mem::replace(&mut reached[next], true) {
                pending.extend(&successors[next]);
            }
        }
        reached
    };
    successors.iter().map(search).collect()
}
