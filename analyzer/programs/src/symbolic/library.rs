//! The functions whose meaning is built in.

use tensorproof_c_ir::{Builtin, Expr, IntType, Loc, Scalar, Type};
use tensorproof_domains::Interval;

use super::layers::{Kind, Range, Source, Written};
use super::value::{Cell, Pointer, Value};
use super::{Executor, Goal};
use crate::logic::{Domain, Symbol, Term};
use crate::site::{Check, Site};

/// How many of the latest writes to a block are looked at for the zero that ends a string.
const MOST_ENDS: usize = 4;

impl Executor<'_> {
    pub fn builtin(&mut self, builtin: Builtin, arguments: &[Expr], call: &Expr) -> Value {
        if let (Builtin::Assert | Builtin::Assume, [condition]) = (builtin, arguments) {
            let holds = self.truth(condition);
            if builtin == Builtin::Assert {
                self.require(call.loc, Check::Assertion, holds);
            }
            self.assume(holds);
            return Term::int(0).into();
        }
        let cells: Vec<Cell> = arguments.iter().map(|argument| self.evaluate(argument).cell()).collect();
        let span = |start: &Cell, bytes: &Cell| Range { start: start.pointer(), bytes: bytes.value };
        let pointee = |at: usize| arguments[at].original_pointee();
        match (builtin, &cells[..]) {
            (Builtin::Unknown, _) if arguments.iter().any(|argument| argument.ty.pointee().is_some()) => {
                return self.refuse_call(call, "passing a pointer to a function with neither a body nor a contract");
            }
            (Builtin::Unknown | Builtin::Print, _) => return self.any_value("unknown", &call.ty),
            (Builtin::Rand, _) => {
                return self.choice("rand", Domain::Int(Interval::new(0, IntType::INT.greatest()))).of(&[]).into();
            }
            (Builtin::Math(math), _) => {
                return self.math(math, &cells.iter().map(|cell| cell.value).collect::<Vec<_>>(), call).into();
            }
            (Builtin::Malloc, [bytes]) => return self.malloc(bytes.value).into(),
            (Builtin::Calloc, [count, size]) => return self.calloc(count.value * size.value).into(),
            (Builtin::Realloc, [old, bytes]) => {
                return self.realloc(old.pointer(), bytes.value, pointee(0), call).into();
            }
            (Builtin::Fail, _) => self.require(call.loc, Check::Unreachable, Term::bool(false)),
            (Builtin::Exit, _) => self.state.kill(),
            (Builtin::Free, [pointer]) => self.free(pointer.pointer(), call),
            (Builtin::Memset, [start, byte, bytes]) => {
                self.require_valid(span(start, bytes), true, call.loc);
                self.write_bytes(span(start, bytes), pointee(0), Source::Repeated(byte.value));
            }
            (Builtin::Memcpy | Builtin::Memmove, [to, from, bytes]) => {
                let (to, from) = (span(to, bytes), span(from, bytes));
                self.require_valid(from, false, call.loc);
                self.require_valid(to, true, call.loc);
                if builtin == Builtin::Memcpy {
                    let types = [(to, pointee(0).element()), (from, pointee(1).element())];
                    let apart = self.separation(to, from) | Term::bool(self.are_typed_apart(types[0], types[1]));
                    self.require(call.loc, Check::Overlap, apart);
                }
                self.copy_bytes(to, from.start, [pointee(0), pointee(1)]);
            }
            (Builtin::Receive | Builtin::Overwrite, [start, bytes]) => {
                self.require_valid(span(start, bytes), true, call.loc);
                let written = if builtin == Builtin::Receive { Written::All } else { Written::IfBefore };
                self.write_bytes(span(start, bytes), pointee(0), Source::Arbitrary(written));
            }
            (Builtin::Shuffle, [start, count, size]) => {
                let range = Range { start: start.pointer(), bytes: count.value * size.value };
                self.require_valid(range, true, call.loc);
                self.shuffle(range, size.value, pointee(0));
            }
            (Builtin::InProof, _) => return Term::int(1).into(),
            (Builtin::Unproved, _) => {
                let name = self.calls.last().map_or("", |function| &function.name);
                self.report_unsupported(call.loc, &format!("a proof through `{name}`"));
            }
            (Builtin::Send, [start, bytes]) => {
                let range = Range { start: start.pointer().dereferenced(), bytes: bytes.value };
                self.require_valid(span(start, bytes), false, call.loc);
                let is_written = self.is_initialized(range, &self.element_of(range, pointee(0)));
                self.require(call.loc, Check::Unset, is_written);
            }
            _ => return self.refuse_call(call, "this form of the call"),
        }
        cells.first().map_or(Value::VOID, |first| (*first).into())
    }

    /// The index of the first zero byte. Where there is none, it is beyond every block.
    pub fn length(&mut self, start: Pointer, loc: Loc) -> Term {
        if self.logic.is_active {
            return self.length_in_logic(start);
        }
        // One that code takes is a choice, so that no look at a loop takes it for the same in each iteration.
        let length = self.choice("strlen", Domain::Int(Interval::at_least(0))).of(&[]);
        let facts = self.ends_at(start, length);
        self.assume(Term::all(facts));
        let range = Range { start, bytes: length + 1 };
        let is_valid = self.valid(range, false, true);
        self.require_goal(Site::new(loc, Check::Text), Goal { text: Some(start), ..self.goal(is_valid) });
        let is_written = self.is_initialized(range, &Type::Int(self.context.unit.abi.char()));
        self.require(loc, Check::Unset, is_written);
        length
    }

    pub fn length_in_logic(&mut self, start: Pointer) -> Term {
        let (at, symbol) = (start.dereferenced(), || Symbol::new("strlen", Domain::Int(Interval::at_least(0))));
        let length = self.logic.lengths.entry(self.state.memory).or_insert_with(symbol).of(&[at.block, at.offset]);
        let facts = self.ends_at(start, length);
        self.logic.axioms.extend(facts);
        length
    }

    /// What defines the length of a string.
    fn ends_at(&mut self, start: Pointer, length: Term) -> Vec<Term> {
        let (at, kind) = (start.dereferenced(), Kind::Cells(Scalar::Int(self.context.unit.abi.char())));
        let (index, ends) = (Term::fresh("index", Domain::INTEGER), self.likely_ends(at));
        let mut is_zero = |index: Term| self.read(self.state.memory, kind, at.plus(index)).value.equals(0);
        let mut facts = vec![is_zero(length) | length.at_least(1 << 64)];
        facts.extend(ends.into_iter().map(|end| end.indexes(length).implies(!is_zero(end))));
        facts.push(Term::forall(&[index], index.indexes(length).implies(!is_zero(index))));
        facts
    }

    /// The indices of the last byte that the string's block has, and of those that were last written.
    fn likely_ends(&mut self, start: Pointer) -> Vec<Term> {
        let end = match self.memory.windows.get(&start.block) {
            Some(window) => window.range.end(),
            None => self.measures(start.block).0,
        };
        let writes = self.writes.iter().rev().filter(|write| write.at.block == start.block).take(MOST_ENDS);
        let last = writes.map(|write| {
            write
                .indices
                .iter()
                .fold(write.at.offset, |offset, (index, count)| offset.substitute(&[(*index, *count - 1)]))
        });
        last.chain([end - 1]).map(|offset| offset - start.offset).collect()
    }
}
