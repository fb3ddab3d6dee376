//! A program and its lemmas as the assertions of one session, so that each question is a few assumptions.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{PredicateId, Sort, Term};
use tensorproof_solver::{Answer, Session};

use crate::rules::{Program, all_equal};
use crate::sample::State;

const EFFORT: Duration = Duration::from_secs(1);

pub(super) struct Encoding<'a> {
    program: &'a Program,
    pub session: Session<'a>,
    /// For each predicate, and last for the goals, the fact that a question is about.
    heads: Vec<Head>,
    /// For each predicate, one fact for each time that a rule can have it as a premise.
    premises: Vec<Vec<Fact>>,
    /// Each turns on the lemmas of its level and above. At level zero no premise holds.
    levels: Vec<Term>,
    variables: usize,
}

#[derive(Clone)]
struct Fact {
    holds: Term,
    arguments: Vec<Term>,
}

struct Head {
    fact: Fact,
    sources: Vec<Source>,
    /// The tags and variables of the sources, in order.
    wanted: Vec<Term>,
}

struct Source {
    rule: usize,
    fires: Term,
    variables: Vec<Term>,
}

pub(super) enum Reply {
    /// A rule, and the values of its variables.
    Fires(usize, State),
    /// The positions of the demands that suffice for it.
    Never(Vec<usize>),
}

/// Whether a predicate can be derived, within some demands, from premises that the lemmas of the level below allow.
#[derive(Clone, Copy)]
pub(super) struct Question<'q> {
    pub predicate: PredicateId,
    pub level: usize,
    /// Over the predicate's parameters.
    pub demands: &'q [Term],
    /// Whether premises of the same predicate may be taken not to meet the demands.
    pub is_inductive: bool,
    /// The one rule that may fire, and a formula over its variables.
    pub through: Option<(usize, &'q Term)>,
    pub wants_values: bool,
}

impl<'a> Encoding<'a> {
    /// The `goals` derive one further predicate, which has no parameters.
    pub fn new(program: &'a Program, goals: &[usize], known: &[Term], session: Session<'a>) -> Self {
        let premises = vec![Vec::new(); program.parameters.len()];
        let mut encoding = Self { program, session, heads: Vec::new(), premises, levels: Vec::new(), variables: 0 };
        // One rule fires at a time, so all share their locals.
        let mut locals = FxHashMap::default();
        for predicate in program.predicates() {
            encoding.add_head(&program.parameters[predicate.0], program.sources(predicate).collect(), &mut locals);
        }
        encoding.add_head(&[], goals.to_vec(), &mut locals);
        let lowest = encoding.level(0);
        for (facts, known) in encoding.premises.iter().zip(known) {
            let allowed =
                |fact: &Fact| fact.holds.implies(&Term::and([!lowest.clone(), known.instantiate(&fact.arguments)]));
            encoding.session.assert(&facts.iter().map(allowed).collect::<Vec<_>>());
        }
        encoding
    }

    pub fn add_lemma(&mut self, predicate: PredicateId, lemma: &Term, level: usize) {
        let level = self.level(level);
        let instance =
            |fact: &Fact| Term::or([!level.clone(), !fact.holds.clone(), lemma.instantiate(&fact.arguments)]);
        self.session.assert(&self.premises[predicate.0].iter().map(instance).collect::<Vec<_>>());
    }

    /// `None` when the solver gives up.
    pub fn ask(&mut self, question: Question) -> Option<Reply> {
        let Question { predicate, level, demands, .. } = question;
        let level = self.level(level - 1);
        let head = &self.heads[predicate.0];
        let mut assumptions = vec![head.fact.holds.clone(), level];
        if question.is_inductive {
            let outside =
                |fact: &Fact| fact.holds.implies(&!Term::and(demands.iter().cloned()).instantiate(&fact.arguments));
            assumptions.extend(self.premises.get(predicate.0).into_iter().flatten().map(outside));
        }
        let mut sources: Vec<_> = head.sources.iter().collect();
        if let Some((rule, formula)) = question.through {
            sources.retain(|source| source.rule == rule);
            assumptions.extend([sources[0].fires.clone(), formula.instantiate(&sources[0].variables)]);
        }
        let first = assumptions.len();
        assumptions.extend(demands.iter().map(|demand| demand.instantiate(&head.fact.arguments)));
        let wanted = if question.wants_values { &head.wanted[..] } else { &[] };
        match self.session.check(&assumptions, wanted, EFFORT) {
            Answer::Unsat(core) => Some(Reply::Never(core.into_iter().filter_map(|n| n.checked_sub(first)).collect())),
            Answer::Sat(_) if !question.wants_values => Some(Reply::Fires(sources.first()?.rule, State::new())),
            Answer::Sat(values) => {
                let value = |variable: &Term| values[wanted.binary_search(variable).ok()?].clone();
                let source = sources
                    .iter()
                    .find(|source| value(&source.fires).and_then(|truth| truth.as_bool()) == Some(true))?;
                Some(Reply::Fires(source.rule, source.variables.iter().map(value).collect()))
            }
            Answer::Unknown => None,
        }
    }

    fn fresh(&mut self, sort: &Sort) -> Term {
        self.variables += 1;
        Term::variable(self.variables - 1, sort.clone())
    }

    fn fact(&mut self, parameters: &[Term]) -> Fact {
        Fact {
            holds: self.fresh(&Sort::Bool),
            arguments: parameters.iter().map(|parameter| self.fresh(parameter.sort())).collect(),
        }
    }

    fn level(&mut self, level: usize) -> Term {
        while self.levels.len() <= level {
            let next = self.fresh(&Sort::Bool);
            self.session.assert(self.levels.last().map(|lower| lower.implies(&next)).as_slice());
            self.levels.push(next);
        }
        self.levels[level].clone()
    }

    fn add_head(&mut self, parameters: &[Term], mut rules: Vec<usize>, locals: &mut FxHashMap<(usize, Sort), Term>) {
        let (program, fact, mut sources) = (self.program, self.fact(parameters), Vec::new());
        rules.sort_by_key(|&rule| program.rules[rule].body.len());
        for (number, rule) in rules.into_iter().map(|number| (number, &program.rules[number])) {
            let (mut variables, mut demands) = (Vec::new(), Vec::new());
            for (position, premise) in rule.body.iter().enumerate() {
                let earlier = rule.body[..position].iter().filter(|other| other.predicate == premise.predicate).count();
                if earlier == self.premises[premise.predicate.0].len() {
                    let fact = self.fact(&premise.arguments);
                    self.premises[premise.predicate.0].push(fact);
                }
                let fact = &self.premises[premise.predicate.0][earlier];
                variables.extend_from_slice(&fact.arguments);
                demands.push(fact.holds.clone());
            }
            for (position, sort) in rule.locals().iter().map(Term::sort).enumerate() {
                variables.push(locals.entry((position, sort.clone())).or_insert_with(|| self.fresh(sort)).clone());
            }
            let arguments: Vec<_> =
                rule.head_arguments().iter().map(|argument| argument.instantiate(&variables)).collect();
            demands.extend([rule.constraint.instantiate(&variables), all_equal(&fact.arguments, &arguments)]);
            let fires = self.fresh(&Sort::Bool);
            self.session.assert(&[fires.implies(&Term::and(demands))]);
            sources.push(Source { rule: number, fires, variables });
        }
        self.session.assert(&[fact.holds.implies(&Term::or(sources.iter().map(|source| source.fires.clone())))]);
        let mut wanted: Vec<_> =
            sources.iter().flat_map(|source| source.variables.iter().chain([&source.fires])).cloned().collect();
        wanted.sort_unstable();
        wanted.dedup();
        self.heads.push(Head { fact, sources, wanted });
    }
}

impl<'q> Question<'q> {
    pub fn new(predicate: PredicateId, level: usize, demands: &'q [Term]) -> Self {
        Self { predicate, level, demands, is_inductive: true, through: None, wants_values: true }
    }
}
