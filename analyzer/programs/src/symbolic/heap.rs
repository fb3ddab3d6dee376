//! Blocks from `malloc`.
//!
//! One symbolic iteration of a loop stands for all, so its block has one number. Those of earlier iterations are taken
//! to have lower numbers that nothing else has, and are known only through what invariants say of pointers to them.

use tensorproof_c_ir::{Expr, Type};

use super::Executor;
use super::layers::{Kind, Range, Source};
use super::loops::Head;
use super::memory::Block;
use super::summary::Summary;
use super::value::{Cell, Pointer};
use crate::logic::{Address, Domain, Op, Term};
use crate::site::Check;

impl Executor<'_> {
    pub fn malloc(&mut self, bytes: Term) -> Pointer {
        let abi = self.context.unit.abi;
        let start = self.allocate(Block { is_allocated: true, ..Block::new(bytes, abi.heap_alignment().into()) });
        let succeeds = self.choice("allocated", Domain::Bool).of(&[]);
        if !self.context.options.ideal {
            self.assume(succeeds.implies(bytes.at_most(abi.ptrdiff_t().greatest())));
        }
        if !self.nest.is_empty() {
            self.write(Kind::Life, start, Term::int(0).into());
            let older = self
                .state
                .registers
                .values()
                .map(|cell| cell.block)
                .filter(|block| matches!(block.op(), Some(Op::Symbol(_))));
            let is_new = Term::all(older.map(|block| !block.equals(start.block)));
            self.assume(is_new);
        }
        let described = self.describe(start.block);
        self.assume(succeeds.implies(described));
        Pointer { block: succeeds.ite(start.block, 0.into()), ..start }
    }

    /// That the functions which describe any block say what is known of this one.
    pub fn describe(&mut self, block: Term) -> Term {
        let (known, general) = (self.measures(block), self.symbolic_measures(block));
        let is_allocated = self.input_address("allocated", Domain::Bool, Address::Other).of(&[block]);
        known.0.equals(general.0) & known.1.equals(general.1) & self.is_allocated(block).equals(is_allocated)
    }

    pub fn calloc(&mut self, bytes: Term) -> Pointer {
        let start = self.malloc(bytes);
        self.write_bytes(Range { start, bytes }, &Type::Void, Source::Repeated(Term::int(0)));
        start
    }

    /// For no bytes, it may free the block and still give null.
    pub fn realloc(&mut self, old: Pointer, bytes: Term, pointee: &Type, call: &Expr) -> Pointer {
        self.require_freeable(old, call);
        let (new, size) = (self.malloc(bytes), self.measures(old.dereferenced().block).0);
        let kept = Range { start: new, bytes: old.block.equals(0).ite(Term::int(0), size.minimum(bytes)) };
        self.copy_bytes(kept, old, [pointee; 2]);
        self.release(old, !new.block.equals(0) | bytes.equals(0));
        new
    }

    pub fn free(&mut self, pointer: Pointer, call: &Expr) {
        self.require_freeable(pointer, call);
        self.release(pointer, Term::bool(true));
    }

    fn require_freeable(&mut self, pointer: Pointer, call: &Expr) {
        let is_live = self.is_freeable(pointer.dereferenced());
        self.require(call.loc, Check::Free, pointer.block.equals(0) | is_live);
    }

    fn is_freeable(&mut self, pointer: Pointer) -> Term {
        self.is_allocated(pointer.block) & pointer.offset.equals(0) & self.is_alive(pointer.block)
    }

    fn release(&mut self, pointer: Pointer, condition: Term) {
        let at = Pointer { offset: Term::int(0), ..pointer.dereferenced() };
        let old = self.read(self.state.memory, Kind::Life, at);
        self.write(Kind::Life, at, Cell::select(pointer.block.equals(0) | !condition, old, Term::int(1).into()));
    }

    /// Nothing says of a block that the caller passed where it came from.
    fn is_allocated(&mut self, block: Term) -> Term {
        match block.operands_of(Op::Ite).as_deref() {
            Some(&[test, a, b]) => test.ite(self.is_allocated(a), self.is_allocated(b)),
            _ if block.as_int().is_some() => {
                Term::bool(self.memory.block(block).is_some_and(|known| known.is_allocated))
            }
            _ => {
                let is_allocated = self.input_address("allocated", Domain::Bool, Address::Other).of(&[block]);
                let allocated = (1..).zip(&self.memory.blocks).filter(|(_, allocated)| allocated.is_allocated);
                (is_allocated & block.below(0)) | Term::any(allocated.map(|(number, _)| block.equals(-number)))
            }
        }
    }

    /// Candidates for a buffer that a loop replaces as it grows: it can be freed, and holds as many elements as some
    /// variable says, which is at most twice another.
    pub fn about_growth(&mut self, summary: &Summary, head: &Head) -> Vec<Term> {
        let unit = self.context.unit;
        let numbers = summary.variables.iter().filter(|(id, _)| unit[**id].ty.is_integer());
        let numbers: Vec<(Term, Term)> =
            numbers.map(|(id, change)| (head.state.registers[id].value, change.entry.value)).collect();
        let mut found = Vec::new();
        for (id, change) in
            summary.variables.iter().filter(|(id, change)| head.state.registers[id].block != change.entry.block)
        {
            let (start, Some(pointee)) = (head.state.registers[id].pointer(), unit[*id].ty.pointee()) else { continue };
            let (size, is_null) = (self.size_of(pointee), start.block.equals(0));
            let is_allocated = self.input_address("allocated", Domain::Bool, Address::Other).of(&[start.block]);
            let (bytes, is_writable) = self.symbolic_measures(start.block);
            let is_own =
                is_allocated & is_writable & start.block.below(0) & start.offset.equals(0) & self.is_alive(start.block);
            found.extend(is_own.conjuncts().into_iter().map(|part| part | is_null));
            found.extend([
                !is_null,
                start.block.equals(change.entry.block) | start.block.below(summary.since().lowest_block()),
            ]);
            for used in numbers.iter().map(|(count, _)| *count * size) {
                found.extend([is_null | used.at_most(bytes), !is_null | used.at_most(0)]);
            }
        }
        for (room, first) in numbers.iter().filter(|_| !found.is_empty()).collect::<Vec<_>>() {
            found.extend(
                numbers.iter().filter(|(used, _)| used != room).map(|(used, _)| room.at_most(*used * 2 + *first + 16)),
            );
        }
        found
    }
}
