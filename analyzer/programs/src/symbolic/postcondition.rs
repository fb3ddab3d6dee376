//! Candidate invariants that are generalised from the postcondition.

use tensorproof_c_ir::{Scalar, VariableId};

use super::Executor;
use super::candidates::Candidate;
use super::logic::Use;
use super::loops::Head;
use super::summary::Summary;
use super::value::Value;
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
            let Some((end, sign)) = moving.filter(|(end, _)| end.mentions(&[summary.counter])).reduce(further) else {
                continue;
            };
            let is_passed = if sign > 0 { offset.below(end) } else { offset.at_least(end) };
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
            let read = |own: &mut Self| own.clause(clause, Role::Ensures, Use::Assume);
            formulas.extend(self.with_parameters(function, &arguments, read).conjuncts());
        }
        self.probes -= 1;
        (self.state.result, self.logic.before) = outer;
        formulas
    }

    /// The postcondition, with the loop's bound replaced by its counter and the result by one of its variables.
    pub fn like_postcondition(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let [function] = self.calls[..] else { return Vec::new() };
        let is_result = |id: VariableId| {
            self.context.unit[id].ty.scalar().is_some_and(|own| own != Scalar::Pointer)
                && self.context.unit[id].ty.is_integer() == function.result.is_integer()
        };
        let loose = summary.variables.iter().filter(|(id, change)| change.step.is_none() && is_result(**id));
        let mut results: Vec<_> = loose.map(|(id, _)| Some(head.state.registers[id].into())).collect();
        let has_gaps = summary.effects.iter().any(|effect| effect.value.or(effect.accumulated).is_none());
        results.extend((results.is_empty() && has_gaps && self.nest.len() == 1).then_some(None));
        let bound = summary.count.and_then(|count| {
            let atom = count.polynomial().atoms().max().filter(|atom| count.divide(*atom).0.as_int() == Some(1))?;
            Some([(atom, summary.counter - count + atom)])
        });
        let mut found = Vec::new();
        for result in results {
            let formulas = self.postcondition(result);
            for formula in formulas.into_iter().filter(|formula| !self.is_closed(*formula, summary.since(), &[])) {
                found.extend(bound.map(|bound| formula.substitute(&bound)));
                found.push(formula);
            }
        }
        found
    }
}
