//! The smallest program that decides the same queries, and the ways back from it.

use tensorproof_horn_ir::{Application, HornSystem, PredicateId, Term};
use tensorproof_limits::Deadline;

use super::{Firing, Flow, Link, Program, Rule};
use crate::{Step, Trace};

pub(crate) struct Reduction {
    /// It has the rules of `whole`, in the same order and with the same locals, but only the parameters that matter.
    pub program: Program,
    whole: Program,
    fates: Vec<Fate>,
}

enum Fate {
    /// The parameters that are left.
    Searched(Vec<Term>),
    Inlined,
    /// Nothing derives it, or it leads to no query.
    Constant(bool),
}

impl Reduction {
    pub fn new(system: &HornSystem, inlines: bool, deadline: &Deadline) -> Self {
        let mut whole = Program::new(system, deadline);
        let mut fates: Vec<_> = whole.predicates().map(|_| None).collect();
        if inlines {
            whole.inline(system, deadline).into_iter().for_each(|predicate| fates[predicate.0] = Some(Fate::Inlined));
        }
        whole.split(deadline);
        whole
            .prune()
            .into_iter()
            .for_each(|(predicate, truth)| _ = fates[predicate.0].get_or_insert(Fate::Constant(truth)));
        let flow = Flow::new(&whole);
        let kept = |predicate: PredicateId, terms: &[Term]| {
            terms
                .iter()
                .zip(flow.parameters(predicate))
                .filter(|entry| entry.1.matters)
                .map(|entry| entry.0.clone())
                .collect::<Vec<_>>()
        };
        let parameters: Vec<_> = whole.predicates().map(|id| kept(id, &whole.parameters[id.0])).collect();
        let sliced = |call: &Application| Application { arguments: kept(call.predicate, &call.arguments), ..*call };
        let program = Program {
            parameters: parameters.iter().map(|of_predicate| in_order(of_predicate)).collect(),
            rules: whole.rules.iter().map(|rule| rule.with_calls(sliced)).collect(),
        };
        let fates =
            fates.into_iter().zip(parameters).map(|(fate, kept)| fate.unwrap_or(Fate::Searched(kept))).collect();
        Self { program, whole, fates }
    }

    /// The program's invariants as those of the clauses. An inlined predicate has none but what its clauses derive.
    pub fn invariants(&self, found: &[Term]) -> Vec<Option<Term>> {
        let invariant = |(fate, found): (&Fate, &Term)| match fate {
            Fate::Searched(parameters) => Some(found.instantiate(parameters)),
            Fate::Inlined => None,
            Fate::Constant(truth) => Some(Term::bool(*truth)),
        };
        self.fates.iter().zip(found).map(invariant).collect()
    }

    /// A derivation of the program in terms of the clauses. Only the values of the locals are taken from it.
    pub fn trace(&self, derivation: &[Firing]) -> Option<Trace> {
        let (mut steps, mut facts) = (Vec::new(), Vec::<Vec<_>>::new());
        for firing in derivation {
            let rule = &self.whole.rules[firing.rule];
            let mut values: Vec<_> = firing.premises.iter().flat_map(|&premise| facts[premise].clone()).collect();
            let locals = firing.values[firing.values.len() - rule.locals().len()..].iter().zip(rule.locals());
            values
                .extend(locals.map(|(value, local)| value.clone().or_else(|| Term::zero(local.sort()).evaluate(&[]))));
            for link in rule.path.iter().filter(|link| link.taken.holds(&values) == Some(true)) {
                let values = link.values.iter().map(|term| term.evaluate(&values)).collect::<Option<_>>()?;
                steps.push(Step { clause: link.clause, values });
            }
            facts.push(rule.derived(&values));
        }
        Some(Trace { steps })
    }
}

impl Program {
    /// Drops the rules that no derivation of a query uses. Gives the invariants that then suffice.
    fn prune(&mut self) -> Vec<(PredicateId, bool)> {
        let [mut derivable, mut useful] = [(); 2].map(|()| vec![false; self.parameters.len()]);
        let mark = |marks: &mut [bool], call: &Application| !std::mem::replace(&mut marks[call.predicate.0], true);
        let all = |marks: &[bool], calls: &[Application]| calls.iter().all(|call| marks[call.predicate.0]);
        while self.rules.iter().fold(false, |changed, rule| {
            rule.head.as_ref().is_some_and(|head| all(&derivable, &rule.body) && mark(&mut derivable, head)) | changed
        }) {}
        self.rules.retain(|rule| all(&derivable, &rule.body));
        while self.rules.iter().rfold(false, |changed, rule| {
            let body = if all(&useful, rule.head.as_slice()) { &rule.body[..] } else { &[] };
            body.iter().fold(changed, |changed, premise| mark(&mut useful, premise) | changed)
        }) {}
        self.rules.retain(|rule| all(&useful, rule.head.as_slice()));
        self.predicates().filter(|id| !useful[id.0]).map(|id| (id, derivable[id.0])).collect()
    }
}

impl Rule {
    /// The rule with fewer arguments. Its path says no more than which query it ends in.
    fn with_calls(&self, sliced: impl Fn(&Application) -> Application) -> Rule {
        let body: Vec<_> = self.body.iter().map(&sliced).collect();
        let old: Vec<_> = body.iter().flat_map(|premise| &premise.arguments).chain(self.locals()).cloned().collect();
        let variables = in_order(&old);
        let renamed = |id| Some(variables[old.binary_search_by_key(&Some(id), Term::as_variable).ok()?].clone());
        let path = self.query().map(|clause| Link { clause, taken: Term::bool(true), values: Vec::new() });
        let (constraint, head) = (self.constraint.clone(), self.head.as_ref().map(&sliced));
        Rule { variables: variables.clone(), body, constraint, head, path: Vec::from_iter(path) }
            .map(|term| term.substitute(&renamed))
    }
}

/// Variables of the same sorts, numbered from zero.
fn in_order(terms: &[Term]) -> Vec<Term> {
    terms.iter().enumerate().map(|(id, term)| Term::variable(id, term.sort().clone())).collect()
}
