//! One rule, as seen by the search for atoms: how to restate a term about it over its cells, its premises or its head.

use tensorproof_horn_ir::{Kind, Op, PredicateId, Sort, Term};

use super::cell::{self, MAX_CELLS, cell, is_cell};
use crate::bounded;
use crate::polynomial::{Polynomial, normalize};
use crate::rules::{Flow, Program, Rule};

/// Variables, and what replaces each.
pub(super) type Substitution = Vec<(Term, Term)>;

pub(super) struct View<'a> {
    pub rule: &'a Rule,
    pub loops: bool,
    program: &'a Program,
    flow: &'a Flow,
    /// For each variable, the same quantity over the head's parameters. In a loop it is the parameter that it updates.
    in_head: Vec<Option<Term>>,
}

/// A read or write of one scalar.
pub(super) struct Access {
    pub array: Term,
    pub indices: Vec<Term>,
    pub written: Option<Term>,
}

impl<'a> View<'a> {
    pub fn new(rule: &'a Rule, program: &'a Program, flow: &'a Flow) -> Self {
        let mut view = Self { rule, loops: flow.loops(rule), program, flow, in_head: vec![None; rule.variables.len()] };
        let Some(head) = &rule.head else { return view };
        let mut passed: Vec<_> = head
            .arguments
            .iter()
            .zip(&program.parameters[head.predicate.0])
            .zip(flow.parameters(head.predicate))
            .collect();
        passed.sort_by_key(|((argument, _), role)| (root(argument).as_variable().is_none(), role.moves));
        for ((argument, parameter), _) in passed {
            let mut unknown = root(argument).free_variables();
            unknown.retain(|variable| view.restated_in_head(variable).is_none());
            let itself = unknown.iter().find(|variable| variable.as_variable() == parameter.as_variable());
            let Some(variable) = itself.filter(|_| view.loops).or(unknown.first().filter(|_| unknown.len() == 1))
            else {
                continue;
            };
            let value = if root(argument) == variable || view.loops {
                Some(parameter.clone()).filter(|_| parameter.sort() == variable.sort())
            } else {
                view.inverse(argument, variable, parameter)
            };
            if let Some(id) = variable.as_variable() {
                view.in_head[id] = value;
            }
        }
        view
    }

    /// The variable over the head's parameters, given that `argument` is passed to `parameter`.
    fn inverse(&self, argument: &Term, variable: &Term, parameter: &Term) -> Option<Term> {
        let equation = (*argument.sort() == Sort::Int).then(|| Polynomial::difference(argument, &cell(0)))?;
        let value = equation.solve(variable).filter(|_| matches!(equation.coefficient(variable), Some(1 | -1)))?;
        Some(cell::at(&self.restated_in_head(&value)?, std::slice::from_ref(parameter)))
    }

    pub fn restated_in_head(&self, term: &Term) -> Option<Term> {
        let known = |id: usize| self.in_head.get(id).cloned().flatten();
        let is_known = |variable: &Term| is_cell(variable) || variable.as_variable().and_then(known).is_some();
        term.free_variables().iter().all(is_known).then(|| term.substitute(&known))
    }

    /// A term over the head's parameters, restated over the variables that they update.
    pub fn restated_from_head(&self, term: &Term) -> Option<Term> {
        let source = |id| self.in_head.iter().position(|known| known.as_ref().and_then(Term::as_variable) == Some(id));
        let is_known = |variable: &Term| is_cell(variable) || variable.as_variable().and_then(source).is_some();
        term.free_variables()
            .iter()
            .all(is_known)
            .then(|| term.substitute(&|id| Some(self.rule.variables[source(id)?].clone())))
    }

    /// The term over the parameters of each premise that has all its variables.
    pub fn restated_in_body(&self, term: &Term) -> Vec<(PredicateId, Term)> {
        let variables = term.free_variables();
        let covers =
            |arguments: &[Term]| variables.iter().all(|variable| is_cell(variable) || arguments.contains(variable));
        let premises = self.rule.body.iter().filter(|premise| covers(&premise.arguments));
        let restate = |premise: &tensorproof_horn_ir::Application| {
            let position = |id| premise.arguments.iter().position(|argument| argument.as_variable() == Some(id));
            (
                premise.predicate,
                term.substitute(&|id| Some(self.program.parameters[premise.predicate.0][position(id)?].clone())),
            )
        };
        premises.map(restate).collect()
    }

    /// The term with each local that is no index at one of the bounds that the constraint gives it.
    pub fn at_bounds(&self, term: &Term) -> Vec<Term> {
        let indices = Term::and(cell::indices(term).iter().map(|index| index.below(&cell(0)))).free_variables();
        let is_loose = |variable: &Term| {
            self.rule.is_local(variable) && *variable.sort() == Sort::Int && !indices.contains(variable)
        };
        let mut terms = vec![term.clone()];
        for local in term.free_variables().into_iter().filter(is_loose).take(2) {
            let bound = |conjunct: &Term| Some(bounded::edge(conjunct, &local)?.1);
            let bounds: Vec<_> = self.rule.constraint.conjuncts().iter().filter_map(bound).take(3).collect();
            let choices =
                terms.iter().flat_map(|term| bounds.iter().map(|bound| apply(&[(local.clone(), bound.clone())], term)));
            terms = choices.collect();
        }
        terms
    }

    /// Where a guard of the rule has just turned, a fixed limit equals the counter that ran up to it.
    pub fn limits_as_counters(&self) -> Vec<Substitution> {
        let moves = |variable: &Term| self.flow.source(self.rule, variable).map(|source| source.moves);
        let mut found = Vec::new();
        for guard in self.rule.constraint.conjuncts() {
            let [a, b] = &guard.free_variables()[..] else { continue };
            for (limit, counter) in [(a, b), (b, a)] {
                let edge =
                    bounded::edge(guard, limit).filter(|_| (moves(limit), moves(counter)) == (Some(false), Some(true)));
                found.extend(edge.map(|(_, edge)| vec![(limit.clone(), edge)]));
            }
        }
        found
    }

    /// Each way to turn the indices of an access into cells, by solving for a counter or a local in each.
    pub fn lifts(&self, indices: &[Term]) -> Vec<Substitution> {
        self.solutions(
            &indices.iter().enumerate().take(MAX_CELLS).map(|(n, index)| (cell(n), index.clone())).collect::<Vec<_>>(),
        )
    }

    /// Each way to make the pairs equal by replacing, in each, a counter or a local of the second term.
    pub fn solutions(&self, pairs: &[(Term, Term)]) -> Vec<Substitution> {
        let mut all = vec![Substitution::new()];
        for (target, index) in pairs.iter().filter(|pair| *pair.1.sort() == Sort::Int) {
            let extend = |known: &Substitution| {
                let index = apply(known, index);
                let equation = Polynomial::difference(&index, &apply(known, target));
                let solved = self
                    .counters(&index)
                    .into_iter()
                    .filter_map(|counter| Some((counter.clone(), equation.solve(&counter)?)));
                let extended: Vec<_> = solved.map(|solution| [&known[..], &[solution]].concat()).collect();
                if extended.is_empty() { vec![known.clone()] } else { extended }
            };
            all = all.iter().flat_map(extend).take(8).collect();
        }
        all
    }

    /// The integer locals of an index, or else its variables that a loop changes.
    pub fn counters(&self, index: &Term) -> Vec<Term> {
        let integers =
            index.free_variables().into_iter().filter(|variable| *variable.sort() == Sort::Int && !is_cell(variable));
        let (locals, mut others): (Vec<_>, Vec<_>) = integers.partition(|variable| self.rule.is_local(variable));
        others.retain(|variable| self.flow.source(self.rule, variable).is_some_and(|source| source.moves));
        if locals.is_empty() { others } else { locals }
    }

    pub fn accesses(&self) -> Vec<Access> {
        let mut found = Vec::new();
        for term in self.rule.terms() {
            term.walk(&mut |part| {
                match part.kind() {
                    Kind::Apply(Op::Select, _) if !part.sort().is_array() => found.push(Access::of(part, None)),
                    Kind::Apply(Op::Store, parts) if !parts[2].sort().is_array() => {
                        found.push(Access::of(&root(&parts[0]).select(&parts[1]), Some(parts[2].clone())));
                    }
                    _ => {}
                }
                !matches!(part.kind(), Kind::Quantified(..))
            });
        }
        let mut seen = rustc_hash::FxHashSet::default();
        found.retain(|access| {
            access.indices.iter().all(|index| *index.sort() == Sort::Int)
                && seen.insert((access.cell(), access.written.clone()))
        });
        found
    }
}

impl Access {
    fn of(mut read: &Term, written: Option<Term>) -> Self {
        let mut indices = Vec::new();
        while let Some([array, index]) = read.operands_of(&Op::Select) {
            indices.insert(0, index.clone());
            read = root(array);
        }
        Self { array: read.clone(), indices, written }
    }

    pub fn cell(&self) -> Term {
        self.indices.iter().fold(self.array.clone(), |array, index| array.select(index))
    }
}

/// Applies the replacements one after the other.
pub(super) fn apply(substitution: &[(Term, Term)], term: &Term) -> Term {
    let replace = |term: Term, (variable, value): &(Term, Term)| {
        term.substitute(&|id| (Some(id) == variable.as_variable()).then(|| value.clone()))
    };
    normalize(&substitution.iter().fold(term.clone(), replace))
}

/// The array that a chain of stores starts from. Any other term is its own root.
fn root(term: &Term) -> &Term {
    match term.kind() {
        Kind::Apply(Op::Store, parts) => root(&parts[0]),
        Kind::Apply(Op::Ite, parts) if term.sort().is_array() => root(&parts[1]),
        _ => term,
    }
}
