//! Calls: by the callee's contract where it has one, and else through its body.
//!
//! A precondition that calls memory valid takes it to hold values, which is how a callee is proved. Where a caller's
//! memory may not, the body is followed too, to see that nothing is read before it is written.

use tensorproof_c_ir::{Comparison, Contract, Expr, ExprKind, Function, FunctionId, Type};

use super::aliasing::Valid;
use super::layers::{Source, Written};
use super::logic::{Mention, Use};
use super::state::Jump;
use super::value::Value;
use super::{Executor, Floats, Guess};
use crate::logic::Term;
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
            return self.refuse_call(expr, &format!("calling `{name}` before its declaration"));
        }
        let outer = std::mem::replace(&mut self.logic.before, self.state.clone());
        let given = self.require_precondition(function, &values, expr);
        let is_recursive =
            self.calls.len() > DEEPEST_CALL || self.calls.iter().any(|caller| std::ptr::eq(*caller, function));
        let result = match (&function.contract, &function.body) {
            (Some(contract), Some(_)) if !is_recursive && self.needs_body(id, contract, &values, &given) => {
                self.follow(function, contract, &values, expr)
            }
            (Some(contract), body) => self.with_parameters(function, &values, |this| {
                let is_unseen = body.is_none() || is_recursive;
                let written = if is_unseen {
                    this.require_inputs(function, contract, &values, &given, expr)
                } else {
                    Term::bool(true)
                };
                this.rely_on(function, contract, written, expr)
            }),
            (None, Some(_)) if is_recursive => {
                self.refuse_call(expr, &format!("recursion through `{name}`, which has no contract,"))
            }
            (None, Some(_)) => self.inline(function, &values, expr),
            (None, None) => {
                self.refuse_call(expr, &format!("a call of `{name}`, which has neither a body nor a contract,"))
            }
        };
        self.logic.before = outer;
        result
    }

    /// A call through a pointer that is to none of the program's functions. Mostly there is no such path.
    pub fn call_unknown(&mut self, pointer: &Expr, expr: &Expr) -> Value {
        let is_null = self.pointer(pointer).block.equals(0);
        self.require(expr.loc, Check::Callee, !is_null);
        if !self.may_guess(Guess::Unreached(expr.loc)) {
            return self.refuse_call(expr, "a call through a pointer that may be to a function outside the program");
        }
        self.guess(Guess::Unreached(expr.loc), Term::bool(false));
        self.state.kill();
        self.any_value("result", &expr.ty)
    }

    /// Goes on as if the callee could write whatever it can reach.
    pub fn refuse_call(&mut self, expr: &Expr, what: &str) -> Value {
        self.report_unsupported(expr.loc, what);
        self.forget_memory(true);
        self.any_value("unsupported", &expr.ty)
    }

    /// Gives the memory that it calls valid.
    fn require_precondition(&mut self, function: &Function, arguments: &[Value], call: &Expr) -> Vec<Valid> {
        self.logic.mentions.clear();
        self.with_parameters(function, arguments, |this| {
            for clause in function.contract.iter().flat_map(|contract| &contract.requires) {
                this.require_clause(clause, Role::Requires, Some(call.loc));
            }
            if function.parameters.iter().any(|id| this.context.unit[*id].is_restrict) {
                let apart = this.restrictions(function, arguments);
                this.require(call.loc, Check::Restrict, apart);
            }
        });
        let valid = |mention| if let Mention::Valid(valid) = mention { Some(valid) } else { None };
        let given: Vec<Valid> = self.logic.mentions.drain(..).filter_map(valid).collect();
        self.require_types(&given, call.loc);
        given
    }

    /// Whether the contract promises nothing, or it may matter which cells are written.
    fn needs_body(&mut self, id: FunctionId, contract: &Contract, arguments: &[Value], given: &[Valid]) -> bool {
        let is_checked = self.is_recording() && self.plan.floats == Floats::Machine && !self.context.options.ideal;
        let is_passed_unset = self.memory.has_unset_globals || !all_written(arguments).is(true);
        let mut may_be_unset = |valid: &Valid| !self.is_initialized(valid.range, &valid.element).is(true);
        (contract.ensures.is_empty() && contract.assigns.is_none())
            || (is_checked
                && (is_passed_unset || given.iter().any(&mut may_be_unset) || self.context.may_hand_out_unset(id)))
    }

    /// For a callee whose body is not followed. Gives the condition under which its inputs are then written.
    fn require_inputs(
        &mut self,
        function: &Function,
        contract: &Contract,
        arguments: &[Value],
        given: &[Valid],
        call: &Expr,
    ) -> Term {
        let written = self.inputs_written(function, contract, given) & all_written(arguments);
        if written.is(true) {
            return written;
        }
        let when = if self.has_presumed && function.body.is_none() { self.presumption } else { Term::bool(true) };
        self.require(call.loc, Check::UnsetInput, when.implies(written));
        when
    }

    /// Runs the body, of which the callee's own check has shown all but what depends on the caller.
    fn follow(&mut self, function: &'a Function, contract: &Contract, arguments: &[Value], call: &Expr) -> Value {
        let before = self.logic.before.clone();
        self.proved_elsewhere += 1;
        let result = self.inline(function, arguments, call);
        self.proved_elsewhere -= 1;
        self.logic.before = before;
        self.with_parameters(function, arguments, |this| {
            let outer = this.state.result.replace(result.clone());
            for clause in &contract.ensures {
                if this.speaks_of_writing(clause) {
                    this.require_clause(clause, Role::Ensures, None);
                }
            }
            this.state.result = outer;
            this.assume_postcondition(contract, &result);
        });
        result
    }

    fn inline(&mut self, function: &'a Function, arguments: &[Value], call: &Expr) -> Value {
        let (mark, outer) = (self.jumps.len(), self.state.result.take());
        let (accesses, bound) = (self.accesses.take(), std::mem::take(&mut self.logic.bound));
        self.calls.push(function);
        self.call_places.push(call.loc);
        self.occasions.calls.push(call);
        self.enter(function, arguments);
        self.run_body(function);
        self.land(mark, Jump::Return);
        self.occasions.calls.pop();
        self.call_places.pop();
        self.calls.pop();
        (self.accesses, self.logic.bound) = (accesses, bound);
        self.state.registers.retain(|id, _| self.context.owner(*id).is_none_or(|owner| !std::ptr::eq(owner, function)));
        let result = std::mem::replace(&mut self.state.result, outer);
        result.unwrap_or_else(|| self.any_value("result", &function.result))
    }

    /// What it computes is written only when its inputs are.
    fn rely_on(&mut self, function: &Function, contract: &Contract, inputs_written: Term, call: &Expr) -> Value {
        let ranges = contract.assigns.as_ref().map(|assigns| self.ranges(assigns)).unwrap_or_default();
        match &contract.assigns {
            Some(assigns) => {
                let written: Vec<Written> =
                    ranges.iter().map(|range| self.written_by(function, contract, *range)).collect();
                for ((range, written), region) in ranges.iter().copied().zip(written).zip(&assigns.regions) {
                    self.require_in_frame(Some(range), call.loc);
                    self.write_bytes(range, region.element(), Source::Arbitrary(written));
                }
            }
            None if self.context.writes_nothing(function) => {}
            None => {
                self.require_in_frame(None, call.loc);
                self.forget_memory(true);
            }
        }
        let result = self.defined_result(contract).unwrap_or_else(|| self.any_value(&function.name, &function.result));
        if let Type::Int(int) = function.result
            && !self.context.options.ideal
        {
            self.assume(result.cell().value.within(int.least(), int.greatest()));
        }
        if function.body.is_none() && !function.clauses().any(|clause| self.speaks_of_writing(clause)) {
            self.logic.implies_writing = (!ranges.is_empty()).then_some((ranges, inputs_written));
        }
        self.assume_postcondition(contract, &result);
        self.logic.implies_writing = None;
        result
    }

    fn assume_postcondition(&mut self, contract: &Contract, result: &Value) {
        if self.is_recording() {
            let outer = self.state.result.replace(result.clone());
            for clause in &contract.ensures {
                let formula = self.clause(clause, Role::Ensures, Use::Assume);
                self.assume(formula);
            }
            self.state.result = outer;
        }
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
        Some(self.in_logic(|this| this.evaluate(value)))
    }
}

/// A struct can be passed with members that are unset.
fn all_written(arguments: &[Value]) -> Term {
    Term::all(arguments.iter().flat_map(Value::cells).map(|cell| cell.written))
}
