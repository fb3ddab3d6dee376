//! Calls: by the callee's contract where it has one, and else through its body.

use tensorproof_c_ir::{Comparison, Contract, Expr, ExprKind, Function, FunctionId, Type};

use super::logic::Use;
use super::memory::Written;
use super::state::{Jump, Value};
use super::{Executor, Floats};
use crate::site::{Check, Role};

const DEEPEST_CALL: usize = 48;

impl<'a> Executor<'a> {
    pub fn call(&mut self, id: FunctionId, arguments: &[Expr], expr: &Expr) -> Value {
        let function = &self.context.unit[id];
        if let Some(builtin) = function.builtin {
            return self.builtin(builtin, arguments, expr);
        }
        let values: Vec<Value> = arguments.iter().map(|argument| self.evaluate(argument)).collect();
        let name = &function.name;
        if !self.context.matches_declaration(function, arguments, expr) {
            return self.refuse(expr, &format!("calling `{name}` before its declaration"));
        }
        let outer = std::mem::replace(&mut self.logic.before, self.state.clone());
        self.logic.mentions.clear();
        self.with_parameters(function, &values, |own| {
            for clause in function.contract.iter().flat_map(|contract| &contract.requires) {
                own.require_clause(clause, Role::Requires, Some(expr.loc));
            }
            if function.parameters.iter().any(|id| own.context.unit[*id].is_restrict) {
                let apart = own.restrictions(function, &values);
                own.require(expr.loc, Check::Restrict, apart);
            }
        });
        let is_recursive =
            self.calls.len() > DEEPEST_CALL || self.calls.iter().any(|caller| std::ptr::eq(*caller, function));
        let result = match (&function.contract, &function.body) {
            (Some(contract), _) => self.with_parameters(function, &values, |own| own.rely_on(function, contract, expr)),
            (None, Some(_)) if is_recursive => {
                self.refuse(expr, &format!("recursion through `{name}`, which has no contract,"))
            }
            (None, Some(_)) => self.inline(function, &values, expr),
            (None, None) => self.refuse(expr, &format!("a call of `{name}`, which has neither a body nor a contract,")),
        };
        self.logic.before = outer;
        result
    }

    fn inline(&mut self, function: &'a Function, arguments: &[Value], call: &Expr) -> Value {
        let (mark, outer) = (self.jumps.len(), self.state.result.take());
        self.calls.push(function);
        self.occasions.calls.push(call);
        self.enter(function, arguments);
        self.run_body(function);
        self.land(mark, Jump::Return);
        self.occasions.calls.pop();
        self.calls.pop();
        self.state.registers.retain(|id, _| self.context.owner(*id).is_none_or(|owner| !std::ptr::eq(owner, function)));
        let result = std::mem::replace(&mut self.state.result, outer);
        result.unwrap_or_else(|| self.any_value("result", &function.result))
    }

    fn rely_on(&mut self, function: &Function, contract: &Contract, call: &Expr) -> Value {
        match &contract.assigns {
            Some(assigns) => {
                let ranges = self.ranges(assigns);
                for (range, region) in ranges.into_iter().zip(&assigns.regions) {
                    self.require_in_frame(Some(range), call.loc);
                    for scalar in self.kinds_at(range.start, region.element(), call.loc) {
                        self.forget_edges(scalar, range, region.element());
                        self.forget_range(scalar, range, Written::All);
                    }
                }
            }
            None if self.context.writes_nothing(function) => {}
            None => {
                self.require_in_frame(None, call.loc);
                self.forget_memory(true);
            }
        }
        let result = self.defined_result(contract).unwrap_or_else(|| self.any_value(&function.name, &function.result));
        let outer = self.state.result.replace(result.clone());
        if self.is_recording() {
            if let Type::Int(int) = function.result
                && !self.context.options.ideal
            {
                self.assume(result.cell().value.within(int.least(), int.greatest()));
            }
            for clause in &contract.ensures {
                let formula = self.clause(clause, Role::Ensures, Use::Assume);
                self.assume(formula);
            }
        }
        self.state.result = outer;
        result
    }

    /// The other side of a postcondition `\result == ...`.
    fn defined_result(&mut self, contract: &Contract) -> Option<Value> {
        let is_result = |side: &Expr| match &side.kind {
            ExprKind::Cast(inner) => {
                let is_exact = side.ty == if inner.ty.is_integer() { Type::Integer } else { Type::Real };
                matches!(inner.kind, ExprKind::Result) && is_exact
            }
            kind => matches!(kind, ExprKind::Result),
        };
        let value = contract.ensures.iter().flat_map(|clause| clause.condition.conjuncts()).find_map(|part| {
            let ExprKind::Compare(Comparison::Equal, a, b) = &part.kind else { return None };
            let value = if is_result(a) { b } else { is_result(b).then_some(a)? };
            let (mut is_circular, traits) = (false, self.context.reader.traits(part));
            value.visit(&mut |inner| is_circular |= matches!(inner.kind, ExprKind::Result));
            (!is_circular && (!traits.has_floats || self.plan.floats == Floats::Real)).then_some(value)
        })?;
        Some(self.in_logic(|own| own.evaluate(value)))
    }
}
