//! Spacer, Z3's own engine for Horn clauses. Nothing that it answers is to be trusted unchecked.

use std::fmt::Write;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_horn_ir::{Application, Clause, HornSystem, Kind, Names, Op, PredicateId, Term, Value};
use tensorproof_smtlib::Replies;
use tensorproof_smtlib::sexpr::{self, Sexpr};

use crate::Solver;
use crate::script::{declare_datatypes, sorts};

/// Terms are written out as trees here.
const MAX_SIZE: usize = 100_000;

/// Its answers must speak of the predicates as they were given.
const UNTRANSFORMED: &str = "(set-option :fp.xform.inline_linear false)(set-option :fp.xform.inline_eager false)\
    (set-option :fp.xform.slice false)(set-option :fp.xform.compress_unbound false)\
    (set-option :fp.xform.subsumption_checker false)";

/// How Spacer generalises its lemmas.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Generalization {
    Local,
    /// From clusters of similar lemmas.
    Global,
    /// To all indices of an array.
    Quantified,
}

pub enum HornAnswer {
    /// An invariant for each predicate.
    Safe(Vec<Term>),
    /// The facts that lead to a query, each after its premises.
    Unsafe(Vec<(PredicateId, Vec<Value>)>),
}

impl Solver {
    pub fn spacer(&mut self, system: &HornSystem, how: Generalization, effort: Duration) -> Option<HornAnswer> {
        let is_uninterpreted = |part: &Term| matches!(part.kind(), Kind::Apply(Op::Call(_), _));
        let terms = || system.clauses.iter().flat_map(Clause::terms);
        if terms().any(|term| term.size() > MAX_SIZE || term.any(is_uninterpreted)) {
            return None;
        }
        let settings = match how {
            Generalization::Local => "",
            Generalization::Global => "(set-option :fp.spacer.global true)",
            Generalization::Quantified => {
                "(set-option :fp.spacer.q3.use_qgen true)(set-option :fp.spacer.ground_pobs false)\
                (set-option :fp.spacer.mbqi false)"
            }
        };
        let datatypes = system.datatypes();
        let mut script = format!("(set-option :produce-proofs true){UNTRANSFORMED}{settings}(set-logic HORN)");
        script += &declare_datatypes(&datatypes);
        for (number, predicate) in system.predicates.iter().enumerate() {
            let _ = writeln!(script, "(declare-fun p{number} ({}) Bool)", sorts(&predicate.parameters));
        }
        script.extend(system.clauses.iter().map(assertion));
        // Its settings would outlast a `reset`, so it gets a process of its own.
        self.process = None;
        let reply = self.run(&script, "(check-sat)", "(get-model)(get-proof)", effort);
        self.process = None;
        let (verdict, rest) = reply.as_deref()?.split_once('\n')?;
        let (expressions, mut replies) = (sexpr::read(rest).ok()?, Replies::new(&datatypes));
        match verdict {
            "sat" => {
                let definitions = expressions.first()?.list()?.iter().map(|one| replies.definition(one).ok());
                let mut invariants = vec![Term::bool(false); system.predicates.len()];
                for (name, body) in definitions.collect::<Option<Vec<_>>>()? {
                    predicate(name)
                        .and_then(|id| invariants.get_mut(id.0))
                        .into_iter()
                        .for_each(|slot| *slot = body.clone());
                }
                Some(HornAnswer::Safe(invariants))
            }
            "unsat" => {
                let mut proof =
                    Proof { replies, names: FxHashMap::default(), seen: FxHashSet::default(), facts: Vec::new() };
                proof.visit(expressions.get(1)?.list()?.last()?.list()?.last()?)?;
                Some(HornAnswer::Unsafe(proof.facts))
            }
            _ => None,
        }
    }
}

fn assertion(clause: &Clause) -> String {
    let print = |term: &Term| term.printed(&|_| None).with(Names::Numbered).to_string();
    let call = |call: &Application| match &call.arguments[..] {
        [] => format!("p{}", call.predicate.0),
        arguments => format!("(p{} {})", call.predicate.0, arguments.iter().map(print).collect::<Vec<_>>().join(" ")),
    };
    let body: Vec<_> = clause.body.iter().map(call).chain([print(&clause.constraint)]).collect();
    let head = clause.head.as_ref().map_or("false".to_owned(), call);
    let variables = clause.variables.iter().enumerate();
    let binders: String =
        variables.map(|(id, variable)| format!("(x{id} {})", Names::Numbered.sort(&variable.sort))).collect();
    format!("(assert (forall ((unused Bool){binders}) (=> (and {}) {head})))\n", body.join(" "))
}

fn predicate(name: &str) -> Option<PredicateId> {
    name.strip_prefix('p')?.parse().ok().map(PredicateId)
}

/// A refutation by hyper-resolution. Each step lists its clause, the steps for its premises, and last its conclusion.
struct Proof<'s, 'a> {
    replies: Replies<'a>,
    /// Each `let` of a proof binds a name of its own.
    names: FxHashMap<&'a str, &'s Sexpr<'a>>,
    seen: FxHashSet<&'a str>,
    facts: Vec<(PredicateId, Vec<Value>)>,
}

impl<'s, 'a> Proof<'s, 'a> {
    fn visit(&mut self, step: &'s Sexpr<'a>) -> Option<()> {
        if step.symbol().is_some_and(|name| !self.seen.insert(name)) {
            return Some(());
        }
        let (conclusion, premises) = self.resolve(step)?.list()?.get(1..)?.split_last()?;
        premises.iter().try_for_each(|premise| self.visit(premise))?;
        let conclusion = self.resolve(conclusion)?;
        let (name, arguments) = conclusion.form().or_else(|| Some((conclusion.symbol()?, &[])))?;
        if let Some(predicate) = predicate(name) {
            let values = arguments.iter().map(|argument| self.replies.term(argument).ok()?.evaluate(&[]));
            self.facts.push((predicate, values.collect::<Option<_>>()?));
        }
        Some(())
    }

    fn resolve(&mut self, mut expression: &'s Sexpr<'a>) -> Option<&'s Sexpr<'a>> {
        while let Some(("let", [bindings, body])) = expression.form() {
            for binding in bindings.list()? {
                let (name, [value]) = binding.form()? else { return None };
                self.names.insert(name, value);
                if let Ok(term) = self.replies.term(value) {
                    self.replies.bind(name, term);
                }
            }
            expression = body;
        }
        Some(expression.symbol().and_then(|name| self.names.get(name).copied()).unwrap_or(expression))
    }
}
