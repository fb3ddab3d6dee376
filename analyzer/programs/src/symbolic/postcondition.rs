//! Candidate invariants that are generalised from the postcondition.

use tensorproof_c_ir::{Type, VariableId};

use super::Executor;
use super::candidates::Candidate;
use super::logic::Use;
use super::loops::Head;
use super::summary::Summary;
use super::value::{Cell, Value};
use crate::logic::{Op, Term};
use crate::site::Role;

impl Executor<'_> {
    /// What the postcondition says of cells, for those that the loop's writes have passed. Each comes with its block.
    pub fn postcondition_so_far(&mut self, summary: &Summary) -> Vec<(Term, Candidate)> {
        let contents = self.nest[self.nest.len() - 1].contents;
        let formulas = if summary.effects.is_empty() { Vec::new() } else { self.postcondition(None) };
        let mut found = Vec::new();
        for formula in formulas {
            let Some((symbols, body)) = formula.opened() else { continue };
            let mut cells = Vec::new();
            body.walk(&mut |term| {
                if let Some(Op::Symbol(symbol)) = term.op().filter(|_| term.height() == 0 && term.mentions(&symbols)) {
                    cells.extend(
                        self.memory
                            .owners
                            .get(&symbol)
                            .filter(|owner| owner.0 == contents)
                            .map(|owner| (term, owner.1)),
                    );
                }
                true
            });
            let Some(&(cell, kind)) = cells.first() else { continue };
            let [block, offset] = cell.children()[..] else { continue };
            let Some(spans) = self.spans(summary, kind, block) else { continue };
            let moving = spans.iter().flat_map(|span| [(span.end(), 1), (span.start.offset, -1)]);
            let further = |a: (Term, i128), b: (Term, i128)| if ((b.0 - a.0) * a.1).as_int() > Some(0) { b } else { a };

            let is_behind = |(end, sign): (Term, i128)| if sign > 0 { offset.below(end) } else { offset.at_least(end) };
            // A loop may work inward from both ends.
            let furthest = |sign: i128| {
                moving.clone().filter(|end| end.1 == sign && end.0.mentions(&[summary.counter])).reduce(further)
            };
            let ends: Vec<Term> = [1, -1].into_iter().filter_map(furthest).map(is_behind).collect();
            if ends.is_empty() {
                continue;
            }
            let is_passed = Term::any(ends);
            let mut is_of_one_cell = symbols.len() == 1;
            body.walk(&mut |term| {
                is_of_one_cell &= term == cell
                    || !(matches!(term.op(), Some(Op::Symbol(_) | Op::Fold(_)))
                        && !symbols.contains(&term)
                        && term.mentions(&symbols));
                term != cell
            });
            let formula = Term::forall(&symbols, is_passed.implies(body));
            found.push((block, Candidate { is_speculative: !is_of_one_cell, ..formula.into() }));
        }
        found
    }

    /// Its conjuncts in the current state, for the function under check.
    fn postcondition(&mut self, result: Option<Value>) -> Vec<Term> {
        let (function, arguments) = (self.calls[0], self.logic.arguments.clone());
        let outer = (
            std::mem::replace(&mut self.state.result, result),
            std::mem::replace(&mut self.logic.before, self.logic.entry.clone()),
        );
        self.probes += 1;
        let mut formulas = Vec::new();
        for clause in function.contract.iter().flat_map(|contract| &contract.ensures) {
            let read = |this: &mut Self| this.clause(clause, Role::Ensures, Use::Assume);
            formulas.extend(self.with_parameters(function, &arguments, read).conjuncts());
        }
        self.probes -= 1;
        (self.state.result, self.logic.before) = outer;
        formulas
    }

    /// The postcondition, with the loop's bound replaced by its counter and the result by one of its variables.
    pub fn like_postcondition(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let [function] = self.calls[..] else { return Vec::new() };
        let unit = self.context.unit;
        // Each member of a struct takes the same variable.
        let cells = unit.cells(&function.result).filter(|_| matches!(function.result, Type::Struct(_)));
        let is_integer = cells
            .as_ref()
            .map_or(function.result.is_integer(), |members| members.iter().any(|(_, ty)| ty.is_integer()));
        let as_result =
            |cell: Cell| cells.as_ref().map_or(cell.into(), |members| Value::Struct(vec![cell; members.len()]));
        let fits = |id: &VariableId| unit[*id].ty.is_number() && unit[*id].ty.is_integer() == is_integer;
        // A search returns its index.
        let is_search = summary.conditions.len() > 1;
        let variables =
            summary.variables.iter().filter(|(id, change)| fits(id) && (change.step.is_none() || is_search));
        let mut results: Vec<_> =
            variables.map(|(id, change)| (Some(as_result(head.state.registers[id])), change.step.is_some())).collect();
        let has_gaps = summary.effects.iter().any(|effect| effect.value.or(effect.accumulated).is_none());
        results.extend((results.is_empty() && has_gaps && self.nest.len() == 1).then_some((None, false)));
        let bound = summary.count.and_then(|count| {
            let atom = count.polynomial().atoms().max().filter(|atom| count.divide(*atom).0.as_int() == Some(1))?;
            Some([(atom, summary.counter - count + atom)])
        });
        let mut found = Vec::new();
        for (result, is_index) in results {
            let formulas = self.postcondition(result);
            for formula in formulas.into_iter().filter(|formula| !self.is_closed(*formula, summary.since(), &[])) {
                found.extend(bound.filter(|_| !is_index).map(|bound| formula.substitute(&bound)));
                found.extend((!is_index || formula.height() > 0).then_some(formula));
            }
        }
        found
    }
}
