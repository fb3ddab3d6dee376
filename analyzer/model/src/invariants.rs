//! Hands the obligations that hang on a loop's carried integers to the search for invariants, as Horn clauses.
//!
//! Each loop has two predicates: the states in which a trip starts, and those in which the loop ends.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Atom, Cond, Facts, Size, Symbol};
use tensorproof_horn::{self as invariant, Outcome, Solver};
use tensorproof_horn_ir::{Application, Clause, HornSystem, Predicate, PredicateId, Sort, Term, Variable};
use tensorproof_ir::{InputError, Rule, Span};
use tensorproof_ledger::Evidence;

use crate::graph::{self, Analysis, Headroom, Relation};
use crate::obligation::Judgement;

/// Walks the graph again with the loops' relations, and takes that walk if it leaves less open.
pub fn strengthen<'a>(mut cases: Vec<Analysis<'a>>) -> Result<Vec<Analysis<'a>>, InputError> {
    let is_of_integers = |rule| matches!(rule, Rule::Shape | Rule::Index | Rule::IntOverflow | Rule::DivZero);
    let in_doubt = |case: &Analysis| case.loops.are_vague && case.ledger.open().any(|open| is_of_integers(open.rule));
    if !cases.iter().any(in_doubt) || cases.iter().any(|case| case.timed_out) {
        return Ok(cases);
    }
    let Analysis { model, contract, options, .. } = cases[0];
    let walks = [Headroom::Sums, Headroom::Products]
        .map(|headroom| graph::analyse_loops(model, contract, options, cases[0].purpose, Some(headroom)));
    let [sums, products] = walks;
    let inexact = |cases: &[Analysis]| cases.iter().map(|case| case.log.inexact.len()).sum::<usize>();
    let mut again = std::cmp::min_by_key(sums?, products?, |cases| inexact(cases));
    let mut lacks_solver = false;
    let is_sound = again.iter_mut().all(|case| discharge(case, &mut lacks_solver));
    let open = |cases: &[Analysis]| cases.iter().map(|case| case.ledger.open().count()).sum::<usize>();
    if is_sound && open(&again) < open(&cases) {
        cases = again;
    }
    cases.iter_mut().for_each(|case| case.loops.lack_solver = lacks_solver);
    Ok(cases)
}

/// Proves what it can of the open obligations. Tells whether all that the walk supposed is true.
fn discharge(analysis: &mut Analysis, lacks_solver: &mut bool) -> bool {
    if analysis.timed_out || analysis.loops.was_abandoned {
        return false;
    }
    let mut clauses = Clauses { relations: &analysis.loops.relations, system: HornSystem::default() };
    let supposed = clauses.of_loops();
    let queries: Vec<_> = analysis
        .ledger
        .open_with_ids()
        .filter_map(|(id, open)| Some((id, clauses.query(&open.facts, &open.safe)?)))
        .collect();
    let Some(supposed) = supposed.filter(|_| !clauses.relations.is_empty()) else { return false };

    let options = invariant::Options { deadline: analysis.options.deadline.share(0.5), ranking: true, spacer: false };
    let mut outcomes = invariant::solve(&clauses.system, None, &options).queries;
    let is_refuted =
        |(clause, outcome): &(usize, Outcome)| matches!(outcome, Outcome::Violated(_)) && supposed.contains(clause);
    if outcomes.iter().any(|(_, outcome)| matches!(outcome, Outcome::Unknown)) && !outcomes.iter().any(is_refuted) {
        match Solver::start(analysis.options.solver.as_deref(), &options.deadline) {
            Ok(mut solver) => outcomes.extend(invariant::solve(&clauses.system, Some(&mut solver), &options).queries),
            Err(_) => *lacks_solver = true,
        }
    }
    let is_proved =
        |query: usize| outcomes.iter().any(|outcome| outcome.0 == query && matches!(outcome.1, Outcome::Proved));
    for (id, _) in queries.into_iter().filter(|(_, query)| is_proved(*query)) {
        analysis.ledger.record(id, Judgement::Proved(Evidence::Decided("invariants of Horn clauses")));
    }
    supposed.into_iter().all(is_proved)
}

struct Clauses<'a> {
    relations: &'a [Relation],
    system: HornSystem,
}

/// A predicate with a state, to which the parameters of its loop are added.
type Call<'a> = (PredicateId, &'a [Size]);

impl Clauses<'_> {
    /// Adds the clauses of the loops, and gives the queries for what was supposed of them.
    fn of_loops(&mut self) -> Option<Vec<usize>> {
        let mut supposed = Vec::new();
        for (number, relation) in self.relations.iter().enumerate() {
            let parameters = vec![Sort::Int; relation.in_body.state.len() + relation.parameters.len()];
            let predicate = |name| Predicate { name: format!("{name}{number}"), parameters: parameters.clone() };
            self.system.predicates.extend(["trip", "end"].map(predicate));
        }
        for (number, relation) in self.relations.iter().enumerate() {
            for step in &relation.steps {
                for (offset, cond) in [step.goes_on.clone(), !step.goes_on.clone()].iter().enumerate() {
                    self.add(&step.facts, cond, Some((PredicateId(2 * number + offset), &step.state)))?;
                }
                for part in step.supposed.conjuncts().iter().filter(|part| !step.facts.proves(part)) {
                    supposed.push(self.add(&step.facts, &!part.clone(), None)?);
                }
            }
        }
        Some(supposed)
    }

    /// Asks whether the condition holds, if a loop has a say in that.
    fn query(&mut self, facts: &Facts, safe: &Cond) -> Option<usize> {
        let is_open = *safe != Cond::FALSE && !self.known(facts).is_empty();
        is_open.then(|| self.add(facts, &!safe.clone(), None))?
    }

    /// The loops' states that are known where the facts hold.
    fn known<'a>(&'a self, facts: &Facts) -> Vec<Call<'a>> {
        let instances = self.relations.iter().flat_map(|relation| [&relation.in_body, &relation.after_loop]);
        let known = instances.enumerate().filter(|(_, instance)| facts.proves(&instance.mark));
        known.map(|(number, instance)| (PredicateId(number), &instance.state[..])).collect()
    }

    /// Adds a clause, and gives its position. `None` if a size in it was lost.
    fn add(&mut self, facts: &Facts, cond: &Cond, head: Option<Call>) -> Option<usize> {
        let mut terms = Terms::default();
        let mut apply = |(predicate, state): Call| {
            let arguments = state.iter().chain(&self.relations[predicate.0 / 2].parameters);
            Some(Application { predicate, arguments: arguments.map(|size| terms.size(size)).collect::<Option<_>>()? })
        };
        let body = self.known(facts).into_iter().map(&mut apply).collect::<Option<_>>()?;
        let head = head.map_or(Some(None), |head| apply(head).map(Some))?;
        let cond = terms.cond(cond)?;
        let given = facts.conditions_on(&terms.symbols.iter().cloned().collect::<BTreeSet<_>>());
        let constraint = Term::and(given.iter().filter_map(|fact| terms.cond(fact)).chain([cond]));
        let variables = (0..terms.symbols.len()).map(|number| Variable { name: format!("v{number}"), sort: Sort::Int });
        self.system.clauses.push(Clause {
            variables: variables.collect(),
            body,
            constraint,
            head,
            span: Span::default(),
        });
        Some(self.system.clauses.len() - 1)
    }
}

/// Writes sizes as terms, with a variable for each symbol.
#[derive(Default)]
struct Terms {
    symbols: Vec<Symbol>,
}

impl Terms {
    fn cond(&mut self, cond: &Cond) -> Option<Term> {
        let zero = Term::int(0);
        let mut parts = |parts: &[Cond]| parts.iter().map(|part| self.cond(part)).collect::<Option<Vec<_>>>();
        Some(match cond {
            Cond::Constant(truth) => Term::bool(*truth),
            Cond::All(all) => Term::and(parts(all)?),
            Cond::Any(any) => Term::or(parts(any)?),
            Cond::NonNegative(size) => zero.at_most(&self.size(size)?),
            Cond::Zero(size) => self.size(size)?.equals(&zero),
            Cond::NonZero(size) => !self.size(size)?.equals(&zero),
        })
    }

    fn size(&mut self, size: &Size) -> Option<Term> {
        let mut sum = (!size.is_lost()).then(|| Term::int(size.constant_term()))?;
        for term in size.terms() {
            let mut factors = term.factors.iter().map(|atom| self.atom(atom));
            sum = sum + factors.try_fold(Term::int(term.coefficient), |product, factor| Some(product * factor?))?;
        }
        Some(sum)
    }

    fn atom(&mut self, atom: &Atom) -> Option<Term> {
        Some(match atom {
            Atom::Symbol(symbol) => {
                let number = self.symbols.iter().position(|known| known == symbol).unwrap_or(self.symbols.len());
                self.symbols.extend((number == self.symbols.len()).then(|| symbol.clone()));
                Term::variable(number, Sort::Int)
            }
            Atom::Floor(a, b) => {
                // A Euclidean quotient is rounded down only where the divisor is positive.
                let (a, b) = (self.size(a)?, self.size(b)?);
                b.below(&Term::int(0)).ite(&(-a.clone()).div_euclid(&-b.clone()), &a.div_euclid(&b))
            }
            Atom::Min(a, b) | Atom::Max(a, b) => {
                let (a, b) = (self.size(a)?, self.size(b)?);
                if let Atom::Min(..) = atom { a.at_most(&b).ite(&a, &b) } else { a.at_most(&b).ite(&b, &a) }
            }
        })
    }
}
