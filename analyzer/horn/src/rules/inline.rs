//! Removes the predicates that are not loop heads. Each then means exactly what its clauses derive.

use tensorproof_horn_ir::{Application, HornSystem, PredicateId, Sort, Term};
use tensorproof_limits::Deadline;

use super::{Link, Program, Rule, all_equal};

/// How many rules the removal of one predicate may add.
const MAX_GROWTH: usize = 4;
const MAX_PATH: usize = 600;
const MAX_SIZE: usize = 20_000;
/// How large the checker's unfolding of a removed predicate may become.
const MAX_UNFOLDED: usize = 100_000;

/// How a predicate's rules are put in its place.
#[derive(Clone, Copy)]
enum Way {
    /// Only if it has one, which never adds rules.
    Straight,
    /// One by one, if that adds at most so many rules.
    Apart(usize),
    /// As one disjunction, if all have the same premises.
    Merged,
}

impl Program {
    /// Gives the predicates that it removed.
    pub fn inline(&mut self, system: &HornSystem, deadline: &Deadline) -> Vec<PredicateId> {
        let (mut remaining, mut removed) = (removable(system), Vec::new());
        for way in [Way::Straight, Way::Apart(0), Way::Apart(MAX_GROWTH), Way::Merged] {
            let mut before = usize::MAX;
            while remaining.len() < before {
                before = remaining.len();
                let is_removed = |predicate: &mut _| !deadline.has_passed() && self.remove(*predicate, way).is_some();
                removed.extend(remaining.extract_if(.., is_removed));
            }
        }
        removed
    }

    fn remove(&mut self, predicate: PredicateId, way: Way) -> Option<()> {
        let position = |rule: &Rule| rule.body.iter().position(|premise| premise.predicate == predicate);
        let mut sources: Vec<_> = self.sources(predicate).map(|number| &self.rules[number]).collect();
        let merged;
        let growth = match way {
            _ if sources.len() <= 1 => 0,
            Way::Straight => return None,
            Way::Apart(growth) => growth,
            Way::Merged => {
                merged = Rule::either(&sources)?;
                sources = vec![&merged];
                0
            }
        };
        let uses: Vec<_> = self.rules.iter().filter(|rule| position(rule).is_some()).collect();
        let limit = sources.len() + uses.len() + growth;
        let (mut pending, mut inlined): (Vec<_>, _) = (uses.into_iter().rev().cloned().collect(), Vec::new());
        while let Some(rule) = pending.pop() {
            match position(&rule) {
                _ if rule.size() > MAX_SIZE || rule.path.len() > MAX_PATH => return None,
                Some(premise) => {
                    pending.extend(sources.iter().rev().filter_map(|source| rule.after(source, premise).solved()))
                }
                None => inlined.push(rule),
            }
            if inlined.len() + pending.len() > limit {
                return None;
            }
        }
        self.rules.retain(|rule| !rule.derives(predicate) && position(rule).is_none());
        self.rules.extend(inlined);
        Some(())
    }
}

/// Predicates on no cycle of their own, each after its premises. The others are those that a depth-first search from
/// the facts returns to or never reaches, and those that would unfold too far.
fn removable(system: &HornSystem) -> Vec<PredicateId> {
    let count = system.predicates.len();
    let (mut successors, mut sources, mut pending) = (vec![Vec::new(); count], vec![Vec::new(); count], Vec::new());
    for (clause, head) in system.clauses.iter().filter_map(|clause| Some((clause, clause.head.as_ref()?.predicate.0))) {
        clause.body.iter().for_each(|premise| successors[premise.predicate.0].push(head));
        sources[head].push(clause);
        pending.extend(clause.body.is_empty().then_some((head, true)));
    }
    let ([mut heads, mut seen, mut open], mut finished) = ([(); 3].map(|()| vec![false; count]), Vec::new());
    while let Some((predicate, entering)) = pending.pop() {
        if !entering {
            open[predicate] = false;
            finished.push(predicate);
        } else if std::mem::replace(&mut seen[predicate], true) {
            heads[predicate] |= open[predicate];
        } else {
            open[predicate] = true;
            pending.push((predicate, false));
            pending.extend(successors[predicate].iter().map(|&next| (next, true)));
        }
    }
    // The size and the depth of each unfolding.
    let mut unfolded = vec![(0, 0); count];
    let is_removable = |&predicate: &usize| {
        let (mut size, mut depth) = (0usize, 0);
        for clause in &sources[predicate] {
            let inner = || clause.body.iter().map(|premise| unfolded[premise.predicate.0]);
            size = clause
                .terms()
                .map(Term::size)
                .chain(inner().map(|measure| measure.0))
                .fold(size, usize::saturating_add);
            depth = inner().map(|measure| measure.1 + 1).fold(depth, usize::max);
        }
        let fits = !heads[predicate] && size <= MAX_UNFOLDED && depth <= MAX_PATH;
        unfolded[predicate] = if fits { (size, depth) } else { (0, 0) };
        fits
    };
    finished.into_iter().rev().filter(is_removable).map(PredicateId).collect()
}

impl Rule {
    /// This rule, with one premise replaced by a rule that derives it.
    fn after(&self, source: &Rule, premise: usize) -> Rule {
        let shifted =
            |(id, variable): (usize, &Term)| Term::variable(source.variables.len() + id, variable.sort().clone());
        let renumbered: Vec<_> = self.variables.iter().enumerate().map(shifted).collect();
        let mut values = renumbered.clone();
        for (parameter, argument) in self.body[premise].arguments.iter().zip(source.head_arguments()) {
            if let Some(id) = parameter.as_variable() {
                values[id] = argument.clone();
            }
        }
        let mut rule = self.map(|term| term.instantiate(&values));
        rule.body.splice(premise..=premise, source.body.iter().cloned());
        rule.path.splice(..0, source.path.iter().cloned());
        rule.constraint = Term::and([source.constraint.clone(), rule.constraint]);
        rule.variables = [&source.variables[..], &renumbered].concat();
        rule
    }

    /// One rule for several with the same body and the same head predicate. A new local says which of them fires.
    fn either(rules: &[&Rule]) -> Option<Rule> {
        let first = rules.first().filter(|first| rules.iter().all(|rule| rule.body == first.body))?;
        let shared = &first.variables[..first.variables.len() - first.locals().len()];
        let mut variables = shared.to_vec();
        let mut fresh = |sort: &Sort| {
            variables.push(Term::variable(variables.len(), sort.clone()));
            variables[variables.len() - 1].clone()
        };
        let (choice, head): (_, Application) =
            (fresh(&Sort::Int), first.head.as_ref()?.map(|argument| fresh(argument.sort())));
        let (mut cases, mut path) = (Vec::new(), Vec::new());
        for (number, rule) in (0..).zip(rules) {
            let renamed: Vec<_> =
                shared.iter().cloned().chain(rule.locals().iter().map(|local| fresh(local.sort()))).collect();
            let (rule, chosen) = (rule.map(|term| term.instantiate(&renamed)), choice.equals(&Term::int(number)));
            cases.push(Term::and([chosen.clone(), all_equal(&head.arguments, rule.head_arguments()), rule.constraint]));
            path.extend(
                rule.path.into_iter().map(|link| Link { taken: Term::and([chosen.clone(), link.taken]), ..link }),
            );
        }
        Some(Rule { variables, body: first.body.clone(), constraint: Term::or(cases), head: Some(head), path })
    }
}
