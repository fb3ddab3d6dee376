//! Comparisons of pointers, which machines make on addresses and this analysis on blocks and offsets.

use tensorproof_c_ir::{Comparison, Loc};

use super::Executor;
use super::aliasing::{alternatives, by_cases, is_given};
use super::value::Pointer;
use crate::logic::{Domain, Term};
use crate::site::Check;

impl Executor<'_> {
    pub fn is_null(&self, block: Term) -> Term {
        block.equals(0) & Term::bool(!self.memory.not_null.contains(&block))
    }

    pub fn compare_pointers(&mut self, a: Pointer, comparison: Comparison, b: Pointer, loc: Loc) -> Term {
        match comparison {
            Comparison::Equal => self.same_pointer(a, b),
            Comparison::Unequal => !self.same_pointer(a, b),
            _ => {
                self.require_comparable(a, b, loc);
                a.block.equals(b.block) & a.offset.compare(comparison, b.offset)
            }
        }
    }

    /// That their offsets are as far apart as their addresses.
    pub fn require_comparable(&mut self, a: Pointer, b: Pointer, loc: Loc) {
        let same = a.block.equals(b.block);
        if !same.is(true) {
            self.require(loc, Check::Unsupported("ordering pointers that may be into different objects".into()), same);
        }
        if self.context.options.ideal {
            return;
        }
        let farthest = self.context.unit.abi.ptrdiff_t().greatest();
        let is_near = (a.offset - b.offset).within(-farthest, farthest);
        let is_exact = is_near & self.has_not_wrapped(a) & self.has_not_wrapped(b);
        if !is_exact.is(true) {
            self.require(loc, Check::Wrap, is_exact);
        }
    }

    /// That the pointer is close to its block, or to the address that the caller gave.
    fn has_not_wrapped(&mut self, pointer: Pointer) -> Term {
        let (before, after) = self.context.unit.abi.room_around_objects();
        let (bytes, _) = self.measures(pointer.block);
        let has_moved = |is_within: &dyn Fn(Term) -> Term| {
            by_cases(pointer.block, &|block| {
                self.given_base(block).map_or(Term::bool(false), |base| is_within(pointer.offset - base.offset))
            })
        };
        (pointer.offset.at_least(-before) | has_moved(&|by| by.at_least(-before)))
            & ((pointer.offset - bytes).at_most(after) | has_moved(&|by| by.at_most(after)))
    }

    fn same_pointer(&mut self, a: Pointer, b: Pointer) -> Term {
        let same_block = match (a.block.as_int(), b.block.as_int()) {
            (Some(0), _) => return self.is_null(b.block),
            (_, Some(0)) => return self.is_null(a.block),
            _ => a.block.equals(b.block),
        };
        let same = same_block & (a.block.equals(0) | b.block.equals(0) | a.offset.equals(b.offset));
        if self.logic.is_active || same_block.is(true) {
            return same;
        }
        let may_meet = self.may_share_an_address(a, b) & !same_block & !a.block.equals(0) & !b.block.equals(0);
        if may_meet.is(false) { same } else { same | (may_meet & self.choice("meet", Domain::Bool).of(&[])) }
    }

    /// For pointers into different blocks: the room of one was used again, one follows the other, or both are literals.
    fn may_share_an_address(&mut self, a: Pointer, b: Pointer) -> Term {
        let [a_is_dead, b_is_dead] = [a, b]
            .map(|pointer| if is_given(pointer.block) { Term::bool(false) } else { !self.is_alive(pointer.block) });
        let adjoin = (self.is_past_the_end(a) & b.offset.equals(0)) | (self.is_past_the_end(b) & a.offset.equals(0));
        let is_literal = |block| Term::bool(self.global(block).is_some_and(|id| self.context.unit[id].is_literal));
        a_is_dead | b_is_dead | adjoin | (by_cases(a.block, &is_literal) & by_cases(b.block, &is_literal))
    }

    /// Objects of the caller that adjoin count as one block, so only blocks with a number are looked at.
    fn is_past_the_end(&mut self, Pointer { block, offset }: Pointer) -> Term {
        let known = alternatives(block).into_iter().filter(|choice| choice.as_int().is_some_and(|number| number != 0));
        offset.above(0) & Term::any(known.map(|choice| block.equals(choice) & offset.equals(self.measures(choice).0)))
    }
}
