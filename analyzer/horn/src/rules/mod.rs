//! Horn clauses in the form that the searches work on, and the way back to the clauses as they were written.

mod flow;
mod inline;
mod reduce;
mod simplify;

pub(crate) use flow::{Flow, Parameter};
pub(crate) use reduce::Reduction;
use tensorproof_horn_ir::{Application, Clause, HornSystem, PredicateId, Sort, Term, Value};
use tensorproof_limits::Deadline;

/// Rules that say what a system of clauses says, about the same predicates.
#[derive(Clone)]
pub(crate) struct Program {
    /// The variables over which each predicate's invariant is written.
    pub parameters: Vec<Vec<Term>>,
    pub rules: Vec<Rule>,
}

/// One path through one or more clauses.
///
/// The arguments of the body are the first variables, in order, so a formula about the parameters of the first
/// premise is already a formula about the rule. The other variables are its locals.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub variables: Vec<Term>,
    pub body: Vec<Application>,
    pub constraint: Term,
    pub head: Option<Application>,
    /// The clauses that it stands for, premises first.
    pub path: Vec<Link>,
}

/// A clause on a rule's path, in terms of the rule's variables.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub clause: usize,
    /// When the rule goes this way.
    pub taken: Term,
    /// What the clause's variables hold.
    pub values: Vec<Term>,
}

/// One use of a rule in a derivation.
#[derive(Clone, Debug)]
pub(crate) struct Firing {
    pub rule: usize,
    /// Of the rule's variables, or at least of its locals, which are the last.
    pub values: Vec<Option<Value>>,
    /// For each premise, the earlier firing that derived it.
    pub premises: Vec<usize>,
}

impl Program {
    pub fn new(system: &HornSystem, deadline: &Deadline) -> Self {
        let rules = system.clauses.iter().enumerate().filter_map(|(number, clause)| {
            let rule = Rule::of(number, clause);
            if deadline.has_passed() { Some(rule) } else { rule.solved() }
        });
        Self {
            parameters: system.predicates.iter().map(|predicate| predicate.variables()).collect(),
            rules: rules.collect(),
        }
    }

    pub fn predicates(&self) -> impl Iterator<Item = PredicateId> + use<> {
        (0..self.parameters.len()).map(PredicateId)
    }

    pub fn uses(&self, predicate: PredicateId) -> bool {
        self.rules.iter().any(|rule| rule.uses(predicate))
    }

    /// The rules that derive the predicate.
    pub fn sources(&self, predicate: PredicateId) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(move |&rule| self.rules[rule].derives(predicate))
    }

    /// The rules that are no queries.
    pub fn derivers(&self) -> impl Iterator<Item = usize> {
        (0..self.rules.len()).filter(|&rule| self.rules[rule].head.is_some())
    }

    pub fn size(&self) -> usize {
        self.rules.iter().map(Rule::size).fold(0, usize::saturating_add)
    }

    /// Whether no rule has more than one premise.
    pub fn is_linear(&self) -> bool {
        self.rules.iter().all(|rule| rule.body.len() <= 1)
    }

    pub fn has_arrays(&self) -> bool {
        self.parameters.iter().flatten().any(|parameter| parameter.sort().is_array())
    }
}

impl Rule {
    fn of(number: usize, clause: &Clause) -> Self {
        let variables: Vec<_> =
            clause.variables.iter().enumerate().map(|(id, v)| Term::variable(id, v.sort.clone())).collect();
        let (body, constraint, head) = (clause.body.clone(), clause.constraint.clone(), clause.head.clone());
        let path = vec![Link { clause: number, taken: Term::bool(true), values: variables.clone() }];
        Self { path, variables, body, constraint, head }.renumbered()
    }

    /// The query that the rule ends in.
    pub fn query(&self) -> Option<usize> {
        self.path.last().filter(|_| self.head.is_none()).map(|last| last.clause)
    }

    pub fn derives(&self, predicate: PredicateId) -> bool {
        self.head.as_ref().is_some_and(|head| head.predicate == predicate)
    }

    pub fn uses(&self, predicate: PredicateId) -> bool {
        self.body.iter().any(|premise| premise.predicate == predicate)
    }

    pub fn size(&self) -> usize {
        self.terms().map(Term::size).fold(0, usize::saturating_add)
    }

    pub fn locals(&self) -> &[Term] {
        &self.variables[self.body.iter().map(|premise| premise.arguments.len()).sum()..]
    }

    pub fn is_local(&self, term: &Term) -> bool {
        self.locals().binary_search(term).is_ok()
    }

    pub fn head_arguments(&self) -> &[Term] {
        self.head.as_ref().map_or(&[], |head| &head.arguments)
    }

    /// The constraint and the head's arguments.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        [&self.constraint].into_iter().chain(self.head_arguments())
    }

    /// The values of the head's arguments.
    pub fn derived(&self, values: &[Option<Value>]) -> Vec<Option<Value>> {
        self.head_arguments().iter().map(|argument| argument.evaluate(values)).collect()
    }

    /// The constraint, and the invariants of the premises.
    pub fn premises(&self, invariants: &[Term]) -> Vec<Term> {
        let known = self.body.iter().map(|premise| invariants[premise.predicate.0].instantiate(&premise.arguments));
        known.chain([self.constraint.clone()]).collect()
    }

    pub fn map(&self, change: impl Fn(&Term) -> Term) -> Self {
        let link = |link: &Link| Link {
            taken: change(&link.taken),
            values: link.values.iter().map(&change).collect(),
            ..*link
        };
        Self {
            variables: self.variables.clone(),
            body: self.body.iter().map(|premise| premise.map(&change)).collect(),
            constraint: change(&self.constraint),
            head: self.head.as_ref().map(|head| head.map(&change)),
            path: self.path.iter().map(link).filter(|link| link.taken.as_bool() != Some(false)).collect(),
        }
    }

    /// Restores the order of the variables, and drops those that no longer matter.
    fn renumbered(&self) -> Self {
        let (mut variables, mut renamed) = (Vec::new(), vec![None; self.variables.len()]);
        let mut fresh = |sort: &Sort| {
            variables.push(Term::variable(variables.len(), sort.clone()));
            variables[variables.len() - 1].clone()
        };
        let body: Vec<_> = self.body.iter().map(|premise| premise.map(|argument| fresh(argument.sort()))).collect();
        let arguments = |body: &[Application]| body.iter().flat_map(|p| p.arguments.clone()).collect::<Vec<_>>();
        let (old, new) = (arguments(&self.body), arguments(&body));
        for (id, parameter) in old.iter().zip(&new).filter_map(|(old, new)| Some((old.as_variable()?, new))) {
            renamed[id].get_or_insert_with(|| parameter.clone());
        }
        for local in old.iter().chain(self.terms()).flat_map(Term::free_variables) {
            if let Some(id) = local.as_variable() {
                renamed[id].get_or_insert_with(|| fresh(local.sort()));
            }
        }
        let value = |id: usize| Some(renamed[id].clone().unwrap_or_else(|| Term::zero(self.variables[id].sort())));
        let rule = self.map(|term| term.substitute(&value));
        let links = arguments(&rule.body).into_iter().zip(&new).map(|(old, new)| new.equals(&old));
        Self { variables, body, constraint: Term::and(links.chain([rule.constraint.clone()])), ..rule }
    }
}

pub(crate) fn all_equal(left: &[Term], right: &[Term]) -> Term {
    Term::and(left.iter().zip(right).map(|(a, b)| a.equals(b)))
}
