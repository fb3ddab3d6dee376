//! Calls: of the function under check, of functions with a body, of those with only a contract, and of the library.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tensorproof_c_ir::{Builtin, Contract, Expr, Function, FunctionId, IntType, Loc, Type};

use super::block::{Block, Datum, Fill, Origin};
use super::memory::{Span, Watch};
use super::repair::Pass;
use super::scalar::{Float, Pointer};
use super::statement::Flow;
use super::{Machine, Ran, Slot, Stop, Variables};
use crate::site::{Check, Role};

/// `malloc` fails for more than this, as it would on any machine.
const LARGEST_BLOCK: i128 = 1 << 47;

impl Machine<'_> {
    /// Chooses arguments that satisfy the precondition, and runs the function on them.
    pub fn check(&mut self, function: &Function) -> Ran<()> {
        let (unit, no_contract) = (self.context.unit, Contract::default());
        let contract = function.contract.as_ref().unwrap_or(&no_contract);
        if function.parameters.iter().any(|id| unit[*id].is_restrict) || function.name == "main" {
            self.inputs.odd_pointers = 0;
        }
        for id in &function.parameters {
            let start = self.arbitrary(&unit[*id].ty)?;
            self.arguments.push(start);
            self.state.variables.insert(*id, Slot::Object(start));
            for (_, offset, value) in self.inputs.hints.into_iter().flatten().filter(|hint| hint.0 == *id) {
                self.hint(start.plus((*offset).into())?, &unit[*id].ty, *offset, *value);
            }
        }
        let prepare = |this: &mut Self| {
            this.bind_lengths(function)?;
            for id in function.parameters.iter().filter(|_| function.contract.is_none()) {
                if let (Some(array), Some(Slot::Object(holder))) =
                    (&unit[*id].declared_array, this.state.variables.get(id).cloned())
                {
                    let start = this.read(holder, &unit[*id].ty)?.ok_or(Stop::Abandoned)?.pointer()?;
                    let span = Span { start, bytes: this.size_of(array)? };
                    (span.bytes > 0 && this.make_valid(span, !unit[*id].points_to_const, 1))
                        .then_some(())
                        .ok_or(Stop::Abandoned)?;
                }
            }
            Ok(())
        };
        self.logic.has_exact_inputs = self.context.needs_exact_inputs(function);
        self.satisfy(
            &contract.requires,
            Role::Requires,
            Pass { first_source: 0, first_block: 1, has_revised: false },
            &prepare,
        )?;
        self.has_started = true;
        self.entry = Rc::new(self.state.clone());
        self.before = self.entry.clone();
        contract
            .consequences
            .iter()
            .try_for_each(|clause| self.check_clause(clause, Role::Assertion, None).map(drop))?;
        if let Some(assigns) = &contract.assigns {
            let spans: Ran<Vec<Span>> =
                assigns.regions.iter().map(|region| self.in_logic(|this| this.span(region))).collect();
            self.frame = spans.ok().map(|spans| (spans, assigns.loc));
        }
        let holders = function.parameters.iter().zip(self.arguments.clone());
        let arguments =
            holders.map(|(id, start)| self.take(start, &unit[*id].ty)?.ok_or(Stop::Abandoned)).collect::<Ran<_>>()?;
        let result = self.run_body(function, arguments, None)?;
        self.result = Some(Slot::Value(Some(result), None));
        contract.ensures.iter().try_for_each(|clause| self.check_clause(clause, Role::Ensures, None).map(drop))
    }

    fn arbitrary(&mut self, ty: &Type) -> Ran<Pointer> {
        let block = Block::arbitrary(Origin::Local, self.inputs.new_source());
        let start = self.allocate(block);
        self.block_mut(start).extent = 0..self.size_of(ty)?;
        Ok(start)
    }

    fn hint(&mut self, at: Pointer, whole: &Type, offset: u64, value: f64) {
        let ty = self.context.unit.cells(whole).into_iter().flatten().find(|(at, _)| *at == offset).map(|(_, ty)| ty);
        let datum = match ty {
            Some(Type::Int(int)) => Datum::Int((value as i128).clamp(int.least(), int.greatest())),
            Some(Type::Float(float)) => Datum::Float(Float::exactly(float.round(value))),
            _ => return,
        };
        self.inputs.values.extend(self.key_at(at).zip(ty.map(|ty| (datum, ty))));
    }

    fn bind_lengths(&mut self, function: &Function) -> Ran<()> {
        for (id, length) in &function.lengths {
            let value = self.in_logic(|this| this.evaluate(length)).map_err(|_| Stop::Abandoned)?;
            self.state.variables.insert(*id, Slot::Value(Some(value), None));
        }
        Ok(())
    }

    /// Runs with only the parameters as variables, and with `\old` meaning now.
    fn with_parameters<T>(
        &mut self,
        function: &Function,
        arguments: Vec<Datum>,
        run: impl FnOnce(&mut Self) -> Ran<T>,
    ) -> Ran<T> {
        let mut variables = Variables::default();
        for (id, value) in function.parameters.iter().zip(arguments) {
            let variable = &self.context.unit[*id];
            variables.insert(
                *id,
                if variable.is_register() {
                    Slot::Value(Some(value), None)
                } else {
                    Slot::Object(self.spill(value, &variable.ty)?)
                },
            );
        }
        let outer = (std::mem::replace(&mut self.state.variables, variables), self.before.clone());
        self.bind_lengths(function)?;
        if self.context.has_labels {
            self.spend(self.state.blocks.len() / 8 + 1)?;
            self.before = Rc::new(self.state.clone());
        }
        let result = run(self)?;
        for id in &function.parameters {
            if let Some(Slot::Object(start)) = self.state.variables.get(id) {
                *self.block_mut(*start) = Block::dead(Origin::Local);
            }
        }
        (self.state.variables, self.before) = outer;
        Ok(result)
    }

    fn run_body(&mut self, function: &Function, mut arguments: Vec<Datum>, call: Option<Loc>) -> Ran<Datum> {
        let (first_tag, watches) = (self.tags.len(), self.watches.len());
        for (id, argument) in function.parameters.iter().zip(&mut arguments) {
            if let (Datum::Pointer(pointer), true) = (argument, self.context.unit[*id].is_restrict) {
                self.tags.push(std::mem::replace(&mut pointer.tag, self.tags.len()));
            }
        }
        if let Some(call) = call.filter(|_| self.tags.len() > first_tag) {
            self.watches.push(Watch { call, tags: first_tag..self.tags.len(), accesses: FxHashMap::default() });
        }
        let body = function.body.as_ref().ok_or(Stop::Abandoned)?;
        self.calls.extend(call);
        let flow = self.with_parameters(function, arguments, |this| this.execute(body))?;
        self.calls.pop();
        self.watches.truncate(watches);
        match flow {
            Flow::Return(Some(value)) => Ok(value),
            Flow::Goto(_) => Err(Stop::Abandoned),
            _ if function.result == Type::Void || function.name == "main" => Ok(Datum::Int(0)),
            _ if self.context.options.ideal => self.draw(&function.result),
            _ => Err(self.fault(function.loc, Check::NoResult, None)),
        }
    }

    pub fn call(&mut self, id: FunctionId, arguments: &[Expr], expr: &Expr) -> Ran<Datum> {
        let function = &self.context.unit[id];
        if let Some(builtin) = function.builtin {
            return self.builtin(builtin, arguments, expr);
        } else if !self.context.matches_declaration(function, arguments, expr) {
            return Err(Stop::Abandoned);
        }
        let values = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Ran<Vec<_>>>()?;
        let Some(contract) = &function.contract else { return self.run_body(function, values, Some(expr.loc)) };
        let result = self.with_parameters(function, values.clone(), |this| {
            this.logic.has_exact_inputs = this.context.needs_exact_inputs(function);
            for clause in &contract.requires {
                this.check_clause(clause, Role::Requires, Some(this.outside_library(expr.loc)))?
                    .then_some(())
                    .ok_or(Stop::Abandoned)?;
            }
            let regions = contract.assigns.iter().flat_map(|assigns| &assigns.regions);
            let spans: Vec<Span> = regions
                .map(|region| this.in_logic(|this| this.span(region)).map_err(|_| Stop::Abandoned))
                .collect::<Ran<_>>()?;
            function.body.is_none().then(|| this.imagine(function, contract, &spans, expr)).transpose()
        })?;
        result.map_or_else(|| self.run_body(function, values, Some(expr.loc)), Ok)
    }

    /// Does something that the contract allows.
    fn imagine(&mut self, function: &Function, contract: &Contract, spans: &[Span], call: &Expr) -> Ran<Datum> {
        let pass =
            Pass { first_source: self.inputs.sources + 1, first_block: self.state.blocks.len(), has_revised: false };
        for span in spans {
            self.is_valid(*span, true).then_some(()).ok_or(Stop::Abandoned)?;
            self.check_frame(*span, call.loc)?;
            let source = self.inputs.new_source();
            self.fill(*span, Fill::Arbitrary(source, 0));
        }
        let holder = (function.result != Type::Void).then(|| self.arbitrary(&function.result)).transpose()?;
        let outer = std::mem::replace(&mut self.result, holder.map(Slot::Object));
        self.satisfy(&contract.ensures, Role::Ensures, pass, &|_| Ok(()))?;
        self.result = outer;
        let Some(holder) = holder else { return Ok(Datum::Int(0)) };
        let result = self.take(holder, &function.result)?.ok_or(Stop::Abandoned)?;
        self.note(call.loc, |this| format!("`{}` returns {}", function.name, this.show(&result)));
        Ok(result)
    }

    fn builtin(&mut self, builtin: Builtin, arguments: &[Expr], call: &Expr) -> Ran<Datum> {
        match (builtin, arguments) {
            (Builtin::Assert | Builtin::Assume, [condition]) if self.truth(condition)? => return Ok(Datum::Int(0)),
            (Builtin::Assert, [_]) => {
                return Err(self.fault(call.loc, Check::Assertion, self.describe_variables(call)));
            }
            (Builtin::Math(math), _) => return self.math(math, arguments, call),
            (Builtin::Assume, _) => return Err(Stop::Abandoned),
            _ => {}
        }
        let values = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Ran<Vec<_>>>()?;
        let span = |start: &Datum, bytes: i128| Ok(Span { start: start.pointer()?, bytes });
        let product = |a: &Datum, b: &Datum| Ok(a.int()?.saturating_mul(b.int()?));
        match (builtin, &values[..]) {
            (Builtin::Fail, _) => return Err(self.fault(call.loc, Check::Unreachable, None)),
            (Builtin::Unknown, _) if values.iter().any(|value| value.pointer().is_ok()) => return Err(Stop::Abandoned),
            (Builtin::Unknown | Builtin::Rand, _) => return self.unknown(builtin, call),
            // Failure is the one result that any output may have.
            (Builtin::Print, _) => return Ok(Datum::Int(-1)),
            (Builtin::Malloc, [bytes]) => return self.malloc(bytes.int()?, call).map(Datum::Pointer),
            (Builtin::Calloc, [count, size]) => {
                let bytes = product(count, size)?;
                let start = self.malloc(bytes, call)?;
                self.fill(Span { start, bytes: if start.block == 0 { 0 } else { bytes } }, Fill::Byte(0));
                return Ok(Datum::Pointer(start));
            }
            (Builtin::Realloc, [old, bytes]) => {
                return self.realloc(old.pointer()?, bytes.int()?, call).map(Datum::Pointer);
            }
            (Builtin::Free, [pointer]) => self.free(pointer.pointer()?, call)?,
            (Builtin::Memset, [start, byte, bytes]) => {
                let span = span(start, bytes.int()?)?;
                self.access(span, true, call)?;
                self.fill(span, Fill::Byte(byte.int()? as u8));
            }
            (Builtin::Memcpy | Builtin::Memmove, [to, from, bytes]) => {
                let (to, from) = (span(to, bytes.int()?)?, span(from, bytes.int()?)?);
                self.access(from, false, call)?;
                self.access(to, true, call)?;
                if builtin == Builtin::Memcpy && to.overlaps(&from) {
                    return Err(self.fault(call.loc, Check::Overlap, None));
                }
                let bytes = self.excerpt(from)?;
                self.block_mut(to.start).paste(to.start.offset, &bytes);
            }
            (Builtin::Receive | Builtin::Overwrite, [start, bytes]) => {
                let span = span(start, bytes.int()?)?;
                self.access(span, true, call)?;
                if builtin == Builtin::Receive {
                    let source = self.inputs.new_source();
                    self.fill(span, Fill::Arbitrary(source, 0));
                }
            }
            (Builtin::Shuffle, [start, count, size]) => self.access(span(start, product(count, size)?)?, true, call)?,
            (Builtin::InProof | Builtin::Unproved, _) => {}
            (Builtin::Send, [start, bytes]) => self.access(span(start, bytes.int()?)?, false, call)?,
            _ => return Err(Stop::Abandoned),
        }
        Ok(values.first().cloned().unwrap_or(Datum::Int(0)))
    }

    fn unknown(&mut self, builtin: Builtin, call: &Expr) -> Ran<Datum> {
        let value = match self.draw(&call.ty)? {
            Datum::Int(_) if !self.inputs.chance(self.inputs.persistence) => Datum::Int(0),
            Datum::Int(value) if builtin == Builtin::Rand => Datum::Int(value.abs().min(IntType::INT.greatest())),
            Datum::Int(0) => Datum::Int(1),
            other => other,
        };
        if self.outside_library(call.loc) == call.loc {
            self.note(call.loc, |this| {
                format!("`{}` gives {}", this.context.unit.excerpt(call.loc), this.show(&value))
            });
        } else if value.int().is_ok_and(|value| value < 0) {
            self.note(call.loc, |this| {
                format!("`{}` may have failed", this.context.unit.excerpt(this.outside_library(call.loc)))
            });
        }
        Ok(value)
    }

    fn malloc(&mut self, bytes: i128, call: &Expr) -> Ran<Pointer> {
        let largest = LARGEST_BLOCK.min(self.context.unit.abi.ptrdiff_t().greatest());
        if self.inputs.malloc_fails() || !(0..largest).contains(&bytes) {
            self.note(call.loc, |this| {
                format!("`{}` gives null", this.context.unit.excerpt(this.outside_library(call.loc)))
            });
            return Ok(Pointer::default());
        }
        Ok(self.allocate(Block::sized(Origin::Heap, bytes)))
    }

    fn free(&mut self, pointer: Pointer, call: &Expr) -> Ran<()> {
        let block = self.block(pointer);
        let detail = match block.origin {
            _ if pointer.block == 0 => return Ok(()),
            Origin::Input => return Err(Stop::Abandoned),
            Origin::Heap if block.is_dead => "the block was freed before",
            Origin::Heap if pointer.offset != 0 => "the pointer is not to the start of its block",
            Origin::Heap => {
                *self.block_mut(pointer) = Block::dead(Origin::Heap);
                return Ok(());
            }
            Origin::Local | Origin::Global => "the pointer is to a variable",
        };
        Err(self.fault(call.loc, Check::Free, Some(detail.into())))
    }

    /// As glibc does, it frees the block and gives null for no bytes.
    fn realloc(&mut self, old: Pointer, bytes: i128, call: &Expr) -> Ran<Pointer> {
        let before = self.state.blocks[old.block].clone();
        self.free(old, call)?;
        if bytes == 0 && old.block != 0 {
            return Ok(Pointer::default());
        }
        let new = self.malloc(bytes, call)?;
        if new.block == 0 {
            self.state.blocks[old.block] = before;
        } else {
            self.spend(before.weight() + 1)?;
            self.block_mut(new).paste(0, &before.excerpt(0..bytes.min(before.extent.end)));
        }
        Ok(new)
    }
}
