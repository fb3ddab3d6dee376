//! Property-directed reachability, for rules with any number of premises.
//!
//! A lemma of level `n` holds for every fact with a derivation of height `n` or less. A summary is a set of facts that
//! are all derivable. The search works backward from the goals, and answers each question "can a fact in this cube be
//! derived?" with a lemma or a summary. When all lemmas of some level hold at the next, they are inductive.
//! See Bradley, "SAT-based model checking without unrolling", and for summaries the paper named in `project`.

mod encoding;
mod generalize;
mod literal;
mod project;

use std::time::Duration;

use encoding::{Encoding, Question, Reply};
use literal::{Literal, conjunction};
use project::project;
use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{Application, PredicateId, Term, Value};
use tensorproof_solver::Solver;

use crate::rules::{Firing, Program, Rule, all_equal};
use crate::sample::State;

/// After this many setbacks, further attempts would only repeat them.
const MAX_SETBACKS: usize = 2;

/// What the search has learned. It can be taken up again with fewer goals and more known invariants.
#[derive(Default)]
pub(crate) struct Frames {
    lemmas: Vec<Lemma>,
    summaries: Vec<Summary>,
    /// No goal fires on what the lemmas below this level allow.
    depth: usize,
    /// How often the solver gave up, or a model could not be evaluated.
    setbacks: usize,
}

pub(crate) enum Conclusion {
    /// Lemmas that are inductive, given what was known, and under which no goal fires.
    Safe(Vec<(PredicateId, Term)>),
    Reached(Vec<Firing>),
}

struct Lemma {
    predicate: PredicateId,
    /// What it rules out.
    cube: Vec<Literal>,
    formula: Term,
    level: usize,
    /// The premises from which the cube was last derived at the next level.
    obstacle: Option<Vec<(PredicateId, State)>>,
}

struct Summary {
    predicate: PredicateId,
    formula: Term,
    rule: usize,
    /// The summary that supplies each premise.
    premises: Vec<usize>,
}

struct Obligation {
    predicate: PredicateId,
    cube: Vec<Literal>,
    level: usize,
    /// The rule that is being tried, with the summaries that supply its premises so far.
    attempt: Option<(usize, Vec<Option<usize>>)>,
}

struct Run<'a> {
    program: &'a Program,
    known: &'a [Term],
    frames: &'a mut Frames,
    encoding: Encoding<'a>,
    /// The solver's count of effort at which to stop.
    limit: Duration,
    is_spent: bool,
}

impl Frames {
    /// Goes on with the `goals`, which are query rules, for about this much effort.
    pub fn advance(
        &mut self,
        program: &Program,
        known: &[Term],
        goals: &[usize],
        solver: &mut Solver,
        effort: Duration,
    ) -> Option<Conclusion> {
        let limit = (self.setbacks < MAX_SETBACKS).then(|| solver.spent() + effort)?;
        let mut encoding = Encoding::new(program, goals, known, solver.session());
        for lemma in &mut self.lemmas {
            encoding.add_lemma(lemma.predicate, &lemma.formula, lemma.level);
            lemma.obstacle = None;
        }
        let mut run = Run { program, known, frames: self, encoding, limit, is_spent: false };
        let conclusion = run.conclude();
        run.frames.setbacks += usize::from(conclusion.is_none() && !run.is_spent);
        conclusion
    }
}

/// Each method gives `None` when the effort is spent, the solver gives up, or a model cannot be evaluated.
impl Run<'_> {
    fn conclude(&mut self) -> Option<Conclusion> {
        loop {
            if let Some(summary) = self.block_goals()? {
                let mut derivation = Vec::new();
                self.derive(summary, &[], &mut derivation, &mut FxHashMap::default())?;
                return Some(Conclusion::Reached(derivation));
            }
            if let Some(level) = self.push_lemmas()? {
                let inductive = self.frames.lemmas.iter().filter(|lemma| lemma.level > level);
                return Some(Conclusion::Safe(
                    inductive.map(|lemma| (lemma.predicate, lemma.formula.clone())).collect(),
                ));
            }
            self.frames.depth += 1;
        }
    }

    /// Learns lemmas until no goal fires at the current depth, or else gives the summary of one that does.
    fn block_goals(&mut self) -> Option<Option<usize>> {
        let goals = PredicateId(self.program.parameters.len());
        let mut stack =
            vec![Obligation { predicate: goals, cube: Vec::new(), level: self.frames.depth + 1, attempt: None }];
        while let Some(mut top) = stack.pop() {
            self.is_spent = self.encoding.session.spent() >= self.limit;
            if self.is_spent {
                return None;
            }
            let demands: Vec<_> = top.cube.iter().map(Literal::term).collect();
            let attempt = top.attempt.take().filter(|(_, supplied)| supplied.iter().any(Option::is_some));
            let attempt = attempt.map(|(rule, supplied)| (rule, self.supplied(rule, &supplied)));
            let through = attempt.as_ref().map(|(rule, formula)| (*rule, formula));
            match self.encoding.ask(Question { through, ..Question::new(top.predicate, top.level, &demands) })? {
                Reply::Never(_) if through.is_some() => stack.push(top),
                Reply::Never(_) if top.predicate == goals => {}
                Reply::Never(core) => {
                    let blocked = core.into_iter().map(|position| top.cube[position].clone()).collect();
                    let cube = self.generalize(top.predicate, top.level, blocked)?;
                    self.learn(top.predicate, cube, top.level)?;
                }
                Reply::Fires(number, values) => {
                    let rule = &self.program.rules[number];
                    let supplied: Vec<_> = rule.body.iter().map(|premise| self.supplier(premise, &values)).collect();
                    if let Some(open) = supplied.iter().position(Option::is_none) {
                        let next = self.predecessor(&top, number, &supplied, open, values)?;
                        stack.extend([Obligation { attempt: Some((number, supplied)), ..top }, next]);
                        continue;
                    }
                    let summary = self.summarize(top.predicate, number, &supplied, values)?;
                    let Some(parent) = stack.last_mut() else { return Some(Some(summary)) };
                    *parent.attempt.as_mut()?.1.iter_mut().find(|slot| slot.is_none())? = Some(summary);
                }
            }
        }
        Some(None)
    }

    /// That the premises of a rule lie in their summaries, over the rule's variables.
    fn supplied(&self, rule: usize, summaries: &[Option<usize>]) -> Term {
        let inside = |(premise, summary): (&Application, &Option<usize>)| {
            Some(self.frames.summaries[(*summary)?].formula.instantiate(&premise.arguments))
        };
        Term::and(self.program.rules[rule].body.iter().zip(summaries).filter_map(inside))
    }

    fn supplier(&self, premise: &Application, values: &State) -> Option<usize> {
        let state = arguments(premise, values);
        let supplies =
            |summary: &Summary| summary.predicate == premise.predicate && summary.formula.holds(&state) == Some(true);
        self.frames.summaries.iter().position(supplies)
    }

    fn lemmas(&self, predicate: PredicateId, level: usize) -> impl Iterator<Item = &Term> {
        let holds = move |lemma: &&Lemma| lemma.predicate == predicate && lemma.level >= level;
        self.frames.lemmas.iter().filter(holds).map(|lemma| &lemma.formula)
    }

    /// The facts for the `open` premise from which the rule can meet the obligation, as far as is known of the others.
    fn predecessor(
        &self,
        obligation: &Obligation,
        number: usize,
        supplied: &[Option<usize>],
        open: usize,
        values: State,
    ) -> Option<Obligation> {
        let (rule, level) = (&self.program.rules[number], obligation.level - 1);
        let wanted = conjunction(&obligation.cube).instantiate(rule.head_arguments());
        let mut parts = vec![rule.constraint.clone(), wanted, self.supplied(number, supplied)];
        for (premise, _) in rule.body.iter().zip(supplied).skip(open + 1).filter(|(_, summary)| summary.is_none()) {
            let lemmas = self.lemmas(premise.predicate, level).chain([&self.known[premise.predicate.0]]);
            parts.extend(lemmas.map(|lemma| lemma.instantiate(&premise.arguments)));
        }
        let cube = project(&Term::and(parts), values, &rule.body[open].arguments)?;
        Some(Obligation { predicate: rule.body[open].predicate, cube, level, attempt: None })
    }

    /// Records what a rule derives from summaries. In a linear program, one fact is enough: it leads to a goal.
    fn summarize(
        &mut self,
        predicate: PredicateId,
        number: usize,
        supplied: &[Option<usize>],
        mut values: State,
    ) -> Option<usize> {
        let rule = &self.program.rules[number];
        let derived = rule.derived(&values);
        let formula = if self.program.is_linear() {
            let parameters = self.program.parameters.get(predicate.0).map_or(&[][..], Vec::as_slice);
            is_at(parameters, &derived)?
        } else {
            let result =
                |(offset, argument): (usize, &Term)| Term::variable(values.len() + offset, argument.sort().clone());
            let results: Vec<_> = rule.head_arguments().iter().enumerate().map(result).collect();
            let parts =
                [all_equal(&results, rule.head_arguments()), rule.constraint.clone(), self.supplied(number, supplied)];
            values.extend(derived);
            conjunction(&project(&Term::and(parts), values, &results)?)
        };
        self.frames.summaries.push(Summary {
            predicate,
            formula,
            rule: number,
            premises: supplied.iter().flatten().copied().collect(),
        });
        Some(self.frames.summaries.len() - 1)
    }

    /// Adds the lemma against a cube at the highest level at which it holds, in place of those that it implies.
    fn learn(&mut self, predicate: PredicateId, cube: Vec<Literal>, level: usize) -> Option<()> {
        let mut lemma = Lemma {
            predicate,
            formula: Term::or(cube.iter().map(|literal| !literal.term())),
            cube,
            level,
            obstacle: None,
        };
        while lemma.level < self.frames.depth {
            lemma.obstacle = self.obstacle(&lemma.cube, predicate, lemma.level + 1)?;
            if lemma.obstacle.is_some() {
                break;
            }
            lemma.level += 1;
        }
        self.frames.lemmas.retain(|other| !lemma.subsumes(other));
        self.encoding.add_lemma(predicate, &lemma.formula, lemma.level);
        self.frames.lemmas.push(lemma);
        Some(())
    }

    /// Premises from which a fact in the cube is derived at the level, if there are any.
    fn obstacle(
        &mut self,
        cube: &[Literal],
        predicate: PredicateId,
        level: usize,
    ) -> Option<Option<Vec<(PredicateId, State)>>> {
        let demands: Vec<_> = cube.iter().map(Literal::term).collect();
        let Reply::Fires(rule, values) = self.encoding.ask(Question::new(predicate, level, &demands))? else {
            return Some(None);
        };
        Some(Some(
            self.program.rules[rule]
                .body
                .iter()
                .map(|premise| (premise.predicate, arguments(premise, &values)))
                .collect(),
        ))
    }

    /// Raises each lemma as far as it goes. Gives a level that is left without any.
    fn push_lemmas(&mut self) -> Option<Option<usize>> {
        for level in 1..=self.frames.depth {
            for number in 0..self.frames.lemmas.len() {
                let Lemma { predicate, cube, obstacle, level: reached, .. } = &self.frames.lemmas[number];
                let is_allowed = |(predicate, state): &(PredicateId, State)| {
                    self.lemmas(*predicate, level).all(|lemma| lemma.holds(state) == Some(true))
                };
                if *reached != level || obstacle.as_ref().is_some_and(|premises| premises.iter().all(is_allowed)) {
                    continue;
                }
                let (predicate, cube) = (*predicate, cube.clone());
                let obstacle = self.obstacle(&cube, predicate, level + 1)?;
                let lemma = &mut self.frames.lemmas[number];
                lemma.obstacle = obstacle;
                if lemma.obstacle.is_none() {
                    lemma.level += 1;
                    self.encoding.add_lemma(predicate, &lemma.formula, lemma.level);
                }
            }
            if self.frames.lemmas.iter().all(|lemma| lemma.level != level) {
                return Some(Some(level));
            }
        }
        Some(None)
    }

    /// Appends the firings that derive one fact of a summary, and gives the position of the last.
    fn derive(
        &mut self,
        summary: usize,
        fact: &[Option<Value>],
        derivation: &mut Vec<Firing>,
        done: &mut FxHashMap<(PredicateId, State), usize>,
    ) -> Option<usize> {
        let Summary { predicate, rule: number, ref premises, .. } = self.frames.summaries[summary];
        if let Some(&position) = done.get(&(predicate, fact.to_vec())) {
            return Some(position);
        }
        let (rule, suppliers): (&Rule, _) = (&self.program.rules[number], premises.clone());
        let supplied = self.supplied(number, &suppliers.iter().copied().map(Some).collect::<Vec<_>>());
        let formula = Term::and([supplied, is_at(rule.head_arguments(), fact)?]);
        // No lemma reaches this level.
        let unbounded = Question { is_inductive: false, ..Question::new(predicate, self.frames.depth + 3, &[]) };
        let Reply::Fires(_, values) = self.encoding.ask(Question { through: Some((number, &formula)), ..unbounded })?
        else {
            return None;
        };
        let premise = |(premise, supplier)| self.derive(supplier, &arguments(premise, &values), derivation, done);
        let premises = rule.body.iter().zip(suppliers).map(premise).collect::<Option<_>>()?;
        derivation.push(Firing { rule: number, values, premises });
        done.insert((predicate, fact.to_vec()), derivation.len() - 1);
        Some(derivation.len() - 1)
    }
}

impl Lemma {
    fn subsumes(&self, other: &Self) -> bool {
        let is_implied = |literal: &Literal| other.cube.iter().any(|stronger| stronger.implies(literal));
        self.predicate == other.predicate && self.level >= other.level && self.cube.iter().all(is_implied)
    }
}

fn arguments(call: &Application, values: &State) -> State {
    call.arguments.iter().map(|argument| argument.evaluate(values)).collect()
}

/// That the terms have these values.
fn is_at(terms: &[Term], values: &[Option<Value>]) -> Option<Term> {
    let equation = |(term, value): (&Term, &Option<Value>)| Some(term.equals(&value.as_ref()?.term(term.sort())));
    terms.iter().zip(values).map(equation).collect::<Option<Vec<_>>>().map(Term::and)
}
