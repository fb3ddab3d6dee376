//! The commands of a Horn file, in both dialects: `assert` with `forall`, and `declare-rel`, `rule` and `query`.

mod bits;
mod clauses;
mod operators;
mod replies;
mod sorts;
mod terms;

use rustc_hash::FxHashMap;
use tensorproof_horn_ir::{Function, HornSystem, Predicate, PredicateId, Sort, Term};
use tensorproof_ir::Span;

use self::clauses::Splitter;
pub use self::replies::Replies;
use self::terms::{Macro, Scope, expect_sort};
use crate::ReadError;
use crate::sexpr::{self, Sexpr};

pub fn read_horn(text: &str) -> Result<HornSystem, ReadError> {
    let commands = sexpr::read(text)?;
    let mut reader = Reader::default();
    for command in commands.iter().take_while(|command| !matches!(command.form(), Some(("exit", _)))) {
        reader.command(command)?;
    }
    if !reader.states_anything {
        return Err(ReadError::invalid(Span::default(), "there is no `assert`, `rule` or `query` to check"));
    }
    Ok(reader.finish())
}

#[derive(Default)]
struct Reader<'a> {
    scope: Scope<'a>,
    system: HornSystem,
    predicates: FxHashMap<String, PredicateId>,
    /// The clauses that come from a `query` of a bare predicate, by position.
    queries: Vec<usize>,
    states_anything: bool,
}

impl<'a> Reader<'a> {
    fn command(&mut self, command: &Sexpr<'a>) -> Result<(), ReadError> {
        let (name, operands) =
            command.form().ok_or_else(|| command.error("expected a command, such as `(assert …)`"))?;
        match (name, operands) {
            ("declare-rel", [name, parameters, ..]) => self.declare_predicate(name, parameters),
            ("declare-fun", [name, parameters, result]) if self.scope.sort(result)? == Sort::Bool => {
                self.declare_predicate(name, parameters)
            }
            ("declare-fun", [_, _, _]) | ("declare-const", [_, _]) => Err(ReadError::unsupported(
                command.span,
                "uninterpreted functions and constants are not supported; bind a variable by `forall` or `declare-var`",
            )),
            ("declare-var", [name, sort]) => {
                let body = self.scope.fresh(name.expect_symbol()?, self.scope.sort(sort)?);
                self.scope.define(name, Macro { parameters: Vec::new(), body })
            }
            ("declare-datatype", [name, constructors]) => {
                self.scope.declare_datatypes(&[(name, constructors.expect_list()?)])
            }
            ("declare-datatypes", [names, types]) => self.scope.declare_family(names, types),
            ("define-sort", [name, parameters, sort]) => self.scope.define_sort(name, parameters, sort),
            ("define-const", [name, sort, value]) => {
                let body = expect_sort(value, &self.scope.term(value)?, &self.scope.sort(sort)?)?;
                self.scope.define(name, Macro { parameters: Vec::new(), body })
            }
            ("define-fun", [name, parameters, result, body]) => {
                let meaning = self.scope.abstraction(parameters, body)?;
                self.scope.define(
                    name,
                    Macro { body: expect_sort(body, &meaning.body, &self.scope.sort(result)?)?, ..meaning },
                )
            }
            ("assert", [formula]) | ("rule", [formula] | [formula, _]) => {
                let formula = self.scope.formula(formula)?;
                self.add(&formula, command.span)
            }
            ("query", [goal, ..]) => self.query(goal, command.span),
            ("declare-rel" | "declare-fun" | "declare-const" | "declare-var" | "define-fun", _)
            | ("declare-datatype" | "declare-datatypes" | "define-sort" | "define-const", _)
            | ("assert" | "rule" | "query", _) => {
                Err(command.error(format!("`{name}` has the wrong number of operands")))
            }
            ("set-logic" | "set-info" | "set-option" | "check-sat" | "check-sat-using" | "echo", _) => Ok(()),
            _ if name.starts_with("get-") => Ok(()),
            ("push" | "pop" | "reset" | "reset-assertions" | "check-sat-assuming", _)
            | ("declare-sort" | "define-fun-rec" | "define-funs-rec", _) => {
                Err(ReadError::unsupported(command.span, format!("`{name}` is not supported")))
            }
            _ => Err(command.error(format!("`{name}` is not a command"))),
        }
    }

    fn declare_predicate(&mut self, name: &Sexpr<'a>, parameters: &Sexpr) -> Result<(), ReadError> {
        let parameters =
            parameters.expect_list()?.iter().map(|sort| self.scope.sort(sort)).collect::<Result<Vec<_>, _>>()?;
        let text = name.expect_symbol()?.to_owned();
        self.scope
            .declare(name, Function { name: text.clone(), parameters: parameters.clone(), result: Sort::Bool })?;
        self.predicates.insert(text.clone(), PredicateId(self.system.predicates.len()));
        self.system.predicates.push(Predicate { name: text, parameters });
        Ok(())
    }

    fn query(&mut self, goal: &Sexpr<'a>, span: Span) -> Result<(), ReadError> {
        let predicate = goal.symbol().filter(|name| self.predicates.contains_key(*name));
        let reached = match predicate.and_then(|name| self.scope.global(name)) {
            Some(call) => {
                self.queries.push(self.system.clauses.len());
                call.body.clone()
            }
            None => self.scope.formula(goal)?,
        };
        self.add(&!reached, span)
    }

    fn add(&mut self, formula: &Term, span: Span) -> Result<(), ReadError> {
        self.states_anything = true;
        let clauses = Splitter { scope: &mut self.scope, predicates: &self.predicates, span }.clauses(formula)?;
        self.system.clauses.extend(clauses);
        Ok(())
    }

    /// Where a queried predicate only marks failure, each rule that concludes it becomes a query with its own place.
    fn finish(mut self) -> HornSystem {
        let clauses = &mut self.system.clauses;
        for &query in self.queries.iter().rev() {
            let marker = clauses[query].body[0].predicate;
            if clauses.iter().flat_map(|clause| &clause.body).filter(|call| call.predicate == marker).count() == 1 {
                clauses.remove(query);
                clauses.iter_mut().for_each(|clause| drop(clause.head.take_if(|head| head.predicate == marker)));
            }
        }
        self.system
    }
}

#[cfg(test)]
mod tests;
