//! From an asserted formula to Horn clauses.
//!
//! The formula's negation is spread into cases, but only as far as it holds predicates. In each case the predicates
//! that must hold are the body, and the one that must not is the head.

use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{Application, Clause, Kind, Op, PredicateId, Quantifier, Term};
use tensorproof_ir::Span;

use super::terms::Scope;
use crate::ReadError;

const MAX_CASES: usize = 1024;

pub(super) struct Splitter<'s, 'a> {
    pub scope: &'s mut Scope<'a>,
    pub predicates: &'s FxHashMap<String, PredicateId>,
    pub span: Span,
}

#[derive(Clone, Default)]
struct Case {
    body: Vec<Application>,
    constraints: Vec<Term>,
    heads: Vec<Application>,
}

impl Splitter<'_, '_> {
    pub fn clauses(&mut self, formula: &Term) -> Result<Vec<Clause>, ReadError> {
        self.cases(formula, false)?.into_iter().map(|case| self.clause(case)).collect()
    }

    /// The ways in which the formula can have the given truth value.
    fn cases(&mut self, formula: &Term, truth: bool) -> Result<Vec<Case>, ReadError> {
        let opens = if truth { Quantifier::Exists } else { Quantifier::Forall };
        let conjunction = if truth { Op::And } else { Op::Or };
        match formula.kind() {
            Kind::Apply(Op::Not, inner) => self.cases(&inner[0], !truth),
            Kind::Quantified(quantifier, bound, body) if *quantifier == opens => {
                // One binder may be opened twice, through a `let`, and each opening needs variables of its own.
                let mut fresh = FxHashMap::default();
                for (id, variable) in bound.iter().filter_map(|variable| Some((variable.as_variable()?, variable))) {
                    let name = self.scope.variables.get(id).map_or("x", |known| &known.name).to_owned();
                    fresh.insert(id, self.scope.fresh(&name, variable.sort().clone()));
                }
                self.cases(&body.substitute(&|id| fresh.get(&id).cloned()), truth)
            }
            Kind::Apply(op, parts) if *op == conjunction => {
                let mut all = vec![Case::default()];
                for part in parts {
                    let cases = self.cases(part, truth)?;
                    self.limit(all.len() * cases.len())?;
                    all = all.into_iter().flat_map(|case| case.with_each(&cases)).collect();
                }
                Ok(all)
            }
            _ if !holds_predicate(formula) => {
                let constraint = if truth { formula.clone() } else { !formula.clone() };
                Ok(vec![Case { constraints: vec![constraint], ..Case::default() }])
            }
            Kind::Apply(Op::And | Op::Or, parts) => {
                let mut all = Vec::new();
                for part in parts {
                    all.extend(self.cases(part, truth)?);
                    self.limit(all.len())?;
                }
                Ok(all)
            }
            Kind::Apply(Op::Ite, parts) if !holds_predicate(&parts[0]) => {
                let side = |term: &Term| if truth { term.clone() } else { !term.clone() };
                let branches = [(parts[0].clone(), &parts[1]), (!parts[0].clone(), &parts[2])];
                self.cases(&Term::or(branches.map(|(condition, branch)| Term::and([condition, side(branch)]))), true)
            }
            Kind::Apply(Op::Call(function), arguments) if !arguments.iter().any(holds_predicate) => {
                let call =
                    vec![Application { predicate: self.predicates[&function.name], arguments: arguments.clone() }];
                let (body, heads) = if truth { (call, Vec::new()) } else { (Vec::new(), call) };
                Ok(vec![Case { body, heads, constraints: Vec::new() }])
            }
            _ => Err(self.not_horn("a predicate stands inside a term, or under a quantifier that does not open")),
        }
    }

    fn clause(&self, mut case: Case) -> Result<Clause, ReadError> {
        if case.heads.len() > 1 {
            return Err(self.not_horn("it concludes more than one predicate, or negates one in its body"));
        }
        let arguments = case.body.iter().chain(&case.heads).flat_map(|call| &call.arguments);
        let mut used: Vec<_> = arguments.chain(&case.constraints).flat_map(Term::free_variables).collect();
        used.sort_unstable();
        used.dedup();
        let ids: Vec<_> = used.iter().filter_map(Term::as_variable).collect();
        let renumbered = |id| ids.binary_search(&id).ok().map(|new| Term::variable(new, used[new].sort().clone()));
        let renumber = |term: &Term| term.substitute(&renumbered);
        Ok(Clause {
            variables: ids.iter().map(|&id| self.scope.variables[id].clone()).collect(),
            body: case.body.iter().map(|call| call.map(renumber)).collect(),
            constraint: renumber(&Term::and(case.constraints)),
            head: case.heads.pop().map(|call| call.map(renumber)),
            span: self.span,
        })
    }

    fn limit(&self, cases: usize) -> Result<(), ReadError> {
        if cases > MAX_CASES {
            return Err(ReadError::unsupported(self.span, format!("this stands for more than {MAX_CASES} clauses")));
        }
        Ok(())
    }

    fn not_horn(&self, why: &str) -> ReadError {
        ReadError::invalid(self.span, format!("this is not a Horn clause: {why}"))
    }
}

impl Case {
    fn with_each(self, others: &[Case]) -> Vec<Case> {
        let mut all = vec![self; others.len()];
        for (case, other) in all.iter_mut().zip(others) {
            case.body.extend_from_slice(&other.body);
            case.constraints.extend_from_slice(&other.constraints);
            case.heads.extend_from_slice(&other.heads);
        }
        all
    }
}

fn holds_predicate(term: &Term) -> bool {
    term.any(|part| matches!(part.kind(), Kind::Apply(Op::Call(_), _)))
}
