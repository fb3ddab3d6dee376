//! The functions whose meaning is built in.

use tensorproof_c_ir::{Builtin, Expr, IntType, Loc, Scalar, Type};
use tensorproof_domains::Interval;

use super::Executor;
use super::memory::{Block, Kind, Layer, Range, Version, Written};
use super::state::{Cell, Pointer, Value};
use crate::logic::{Domain, Op, Term};
use crate::site::Check;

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
        let span = |start: &Cell, bytes: Term| Range { start: start.pointer(), bytes };
        match (builtin, &cells[..]) {
            (Builtin::Unknown, _) if arguments.iter().any(|argument| argument.ty.pointee().is_some()) => {
                return self.refuse(call, "passing a pointer to a function with neither a body nor a contract");
            }
            (Builtin::Unknown | Builtin::Stream | Builtin::Print, _) => return self.any_value("unknown", &call.ty),
            (Builtin::Rand, _) => {
                return self.choice("rand", Domain::Int(Interval::new(0, IntType::INT.greatest()))).of(&[]).into();
            }
            (Builtin::Math(math), _) => {
                return self.math(math, &cells.iter().map(|cell| cell.value).collect::<Vec<_>>(), call).into();
            }
            (Builtin::Malloc, [bytes]) => return self.malloc(bytes.value).into(),
            (Builtin::Calloc, [count, size]) => {
                let start = self.malloc(count.value * size.value);
                self.fill(Range { start, bytes: count.value * size.value }, Term::int(0), &Type::Void, call.loc);
                return start.into();
            }
            (Builtin::Fail, _) => self.require(call.loc, Check::Unreachable, Term::bool(false)),
            (Builtin::Exit, _) => self.state.kill(),
            (Builtin::Free, [pointer]) => self.free(pointer.pointer(), call),
            (Builtin::Memset, [start, byte, bytes]) => {
                self.require_valid(span(start, bytes.value), true, call.loc);
                self.fill(span(start, bytes.value), byte.value, arguments[0].original_pointee(), call.loc);
            }
            (Builtin::Memcpy | Builtin::Memmove, [to, from, bytes]) => {
                let (to, from) = (span(to, bytes.value), span(from, bytes.value));
                self.require_valid(from, false, call.loc);
                self.require_valid(to, true, call.loc);
                if builtin == Builtin::Memcpy {
                    let apart = self.separation(to, from);
                    self.require(call.loc, Check::Overlap, apart);
                }
                self.copy(to, from.start, [0, 1].map(|at| arguments[at].original_pointee()), call.loc);
            }
            (Builtin::Fread | Builtin::Fwrite, [start, size, count, _]) => {
                self.require_valid(span(start, size.value * count.value), builtin == Builtin::Fread, call.loc);
                let done = self.any_cell("done", &call.ty);
                self.assume(done.value.within(0, count.value));
                let scalars = self.kinds_at(start.pointer(), arguments[0].original_pointee(), call.loc);
                for scalar in scalars.into_iter().filter(|_| builtin == Builtin::Fread) {
                    self.forget_edges(scalar, span(start, size.value * count.value), arguments[0].original_pointee());
                    self.forget_range(scalar, span(start, size.value * count.value), Written::IfBefore);
                    self.forget_range(scalar, span(start, size.value * done.value), Written::All);
                }
                return done.into();
            }
            _ => return self.refuse(call, "this form of the call"),
        }
        cells.first().map_or(Value::VOID, |first| (*first).into())
    }

    fn malloc(&mut self, bytes: Term) -> Pointer {
        let start =
            self.allocate(Block { bytes, is_writable: true, is_allocated: true, is_private: false, frozen: None });
        let succeeds = self.choice("allocated", Domain::Bool).of(&[]);
        if !self.context.options.ideal {
            self.assume(succeeds.implies(bytes.at_most(IntType::LONG.greatest())));
        }
        Pointer { block: succeeds.ite(start.block, 0.into()), ..start }
    }

    fn free(&mut self, pointer: Pointer, call: &Expr) {
        let block = pointer.dereferenced().block;
        let is_live = self.is_allocated(block) & pointer.offset.equals(0) & self.is_alive(block);
        self.require(call.loc, Check::Free, pointer.block.equals(0) | is_live);
        let at = Pointer { block, offset: Term::int(0) };
        let old = self.read(self.state.memory, Kind::Life, at);
        self.write(Kind::Life, at, Cell::select(pointer.block.equals(0), old, Term::int(1).into()));
    }

    /// Nothing says of a block that the caller passed where it came from.
    fn is_allocated(&self, block: Term) -> Term {
        match block.operands_of(Op::Ite).as_deref() {
            Some(&[test, a, b]) => test.ite(self.is_allocated(a), self.is_allocated(b)),
            _ if block.as_int().is_some() => Term::bool(self.memory.block(block).is_some_and(|own| own.is_allocated)),
            _ => {
                let own = (1..).zip(&self.memory.blocks).filter(|(_, own)| own.is_allocated);
                Term::any(own.map(|(number, _)| block.equals(-number)))
            }
        }
    }

    /// Forgets the cells that a write through a pointer to this type may cover only in part.
    pub fn forget_edges(&mut self, scalar: Scalar, range: Range, pointee: &Type) {
        let size = i128::from(scalar.size());
        let is_aligned = !pointee.is_raw() || range.start.offset.is_multiple_of(size);
        let start = (!is_aligned).then_some(range.start);
        let end = (!is_aligned || !range.bytes.is_multiple_of(size)).then(|| range.start.plus(range.bytes));
        for edge in start.into_iter().chain(end) {
            let around = Range { start: edge.plus(1 - size), bytes: Term::int(2 * (size - 1)) };
            self.forget_range(scalar, around, Written::IfBefore);
        }
    }

    fn fill(&mut self, range: Range, byte: Term, pointee: &Type, loc: Loc) {
        for scalar in self.kinds_at(range.start, pointee, loc) {
            self.forget_edges(scalar, range, pointee);
            let value = match (scalar, byte.as_int().map(|byte| byte & 0xff)) {
                (_, Some(0)) => Some(0),
                (Scalar::Int(int), Some(byte)) if int.bits > 1 => Some(int.wrap(byte * 0x0101_0101_0101_0101)),
                _ => None,
            };
            match value {
                Some(value) => {
                    self.write_range(scalar, range, |kind, range| Layer::Fill(kind, range, Term::int(value).into()))
                }
                None => self.forget_range(scalar, range, Written::All),
            }
        }
    }

    fn is_written(&mut self, scalar: Scalar, range: Range, version: Version) -> Term {
        let (kind, index) = (Kind::Cells(scalar), Term::fresh("index", Domain::INTEGER));
        let cell = self.read(version, kind, range.start.plus(index * kind.size()));
        Term::forall(&[index], (index.at_least(0) & (index * kind.size()).below(range.bytes)).implies(cell.written))
    }

    fn copy(&mut self, to: Range, from: Pointer, pointees: [&Type; 2], loc: Loc) {
        let (source, target) = (self.kinds_at(from, pointees[1], loc), self.kinds_at(to.start, pointees[0], loc));
        let (kept, before) = (self.kept_by_copy([to.start, from], pointees), self.state.memory);
        for scalar in target {
            self.forget_edges(scalar, to, pointees[0]);
            if kept.contains(&scalar) {
                self.write_range(scalar, to, |kind, range| Layer::Copy(kind, range, from, before));
            } else {
                // The bytes keep no meaning, and count as written only if all that they come from is.
                let whole = Range { start: from, ..to };
                let is_set = Term::any(source.iter().map(|kind| self.is_written(*kind, whole, before)));
                let contents = self.memory.new_contents();
                self.write_range(scalar, to, |kind, range| Layer::Recast(kind, range, contents, is_set));
            }
        }
    }
}
