//! Which accesses can touch the same bytes, and how addresses are aligned.
//!
//! Memory is read as cells of one kind at a time, and a write changes the cells of every kind that it overlaps. Two
//! facts spare most reads that test. A block may have a *layout*, an array of one type, and an access is *native* where
//! it falls on a member of its own type there. Native accesses of different kinds cannot overlap in one block, whatever
//! layout was chosen. Nor can they between two of the caller's blocks, unless one is of bytes, since a precondition
//! speaks of objects of the types that it names. A call has to show that in turn.

use tensorproof_c_ir::{Loc, Scalar, Type};

use super::Executor;
use super::layers::Range;
use super::value::Pointer;
use crate::logic::{Address, Domain, Op, Term};
use crate::site::Check;

/// No scalar is larger.
pub const WIDEST: i128 = 8;

pub struct Layout {
    pub element: Type,
    /// The offset of one element.
    origin: Term,
}

/// A range that a formula calls valid.
#[derive(Clone)]
pub struct Valid {
    pub formula: Term,
    pub range: Range,
    pub is_writable: bool,
    pub element: Type,
    /// What its pointer is declared to point to, under any casts.
    pub declared: Type,
}

impl Executor<'_> {
    /// The first type stays. A block that a loop or a call chose may be any other, and gets none.
    pub fn lay_out(&mut self, start: Pointer, ty: &Type) {
        let (Pointer { block, offset }, element) = (start.dereferenced(), ty.element());
        let is_sized = self.context.unit.fixed_size(element).is_some_and(|size| size > 0);
        if is_sized && (block.as_int().is_some() || (is_given(block) && block.op() != Some(Op::Ite))) {
            let origin = if block.as_int().is_some() { Term::int(0) } else { offset };
            self.memory.layouts.entry(block).or_insert_with(|| Layout { element: element.clone(), origin });
        }
    }

    pub fn size_of_element(&self, element: &Type) -> i128 {
        self.context.unit.fixed_size(element).map_or(1, i128::from).max(1)
    }

    /// That elements of this type in this range are where the layout has such.
    pub fn is_native(&self, range: Range, element: &Type) -> Term {
        by_cases(range.start.block, &|block| {
            let Some(layout) = self.memory.layouts.get(&block) else { return Term::bool(false) };
            if layout.element.scalar().is_some() {
                return Term::bool(layout.element.is_like(element));
            }
            let stride = self.size_of_element(&layout.element);
            let within = reduced(range.start.offset - layout.origin, stride);
            if layout.element == *element {
                return Term::bool(within.as_int() == Some(0));
            }
            let members = self.context.unit.members_like(&layout.element, element);
            // An array of structs inside the struct is met only at the start of an element.
            let size = if element.scalar().is_some() { 1 } else { self.size_of_element(element) };
            let members = members.into_iter().map(|member| (i128::from(member.start), i128::from(member.end)));
            let members = members.filter(|(start, _)| (within - *start).is_multiple_of(size));
            Term::any(members.map(|(start, end)| within.at_least(start) & (within + range.bytes).at_most(end)))
        })
    }

    /// That, offsets aside, a write can reach a cell. `is_native` says so of the write, were it in a given block.
    pub fn may_reach(
        &self,
        block: Term,
        written: &Type,
        is_native: &dyn Fn(Term) -> Term,
        scalar: Scalar,
        at: Pointer,
    ) -> Term {
        let same = self.memory.same_block(block, at.block);
        let is_private = |block: Term| self.memory.block(block).is_some_and(|known| known.is_private);
        if same.is(false) || (block != at.block && (is_private(block) || is_private(at.block))) {
            return Term::bool(false);
        }
        let (kinds, read) = (self.context.unit.scalars(written), type_of(scalar));
        let bytes = self.size_of_element(&read).into();
        let are_apart = |ours: Term, theirs: Term| {
            let differ = match ours == theirs {
                true => !kinds.contains(&scalar),
                false => {
                    self.is_typed(ours) && self.is_typed(theirs) && !kinds.iter().any(|kind| kind.is_twin_of(scalar))
                }
            };
            let cell = Range { start: Pointer { block: theirs, ..at }, bytes };
            if differ { is_native(ours) & self.is_native(cell, &read) } else { Term::bool(false) }
        };
        same & !by_cases(block, &|ours| by_cases(at.block, &|theirs| are_apart(ours, theirs)))
    }

    /// Whether the block is the caller's, and the precondition says what objects it holds.
    fn is_typed(&self, block: Term) -> bool {
        is_given(block) && self.memory.layouts.get(&block).is_some_and(|layout| !layout.element.is_raw())
    }

    /// Whether the precondition's types alone show that two ranges do not overlap.
    pub fn are_typed_apart(&self, (a, ours): (Range, &Type), (b, theirs): (Range, &Type)) -> bool {
        let kinds = self.context.unit.scalars(ours);
        [(a, ours), (b, theirs)]
            .iter()
            .all(|(range, ty)| self.is_typed(range.start.block) && self.is_native(*range, ty).is(true))
            && self.context.unit.scalars(theirs).iter().all(|other| !kinds.iter().any(|kind| kind.is_twin_of(*other)))
    }

    /// What a callee takes for granted: that the memory which it is given holds objects of the types that it names.
    pub fn require_types(&mut self, given: &[Valid], call: Loc) {
        let typed: Vec<&Valid> = given.iter().filter(|valid| !valid.declared.is_raw()).collect();
        let mut parts = Vec::new();
        for (position, a) in typed.iter().enumerate() {
            // The callee may also know it by name.
            let is_misread = |block: Term| {
                let is_global = self.global(block).is_some() && self.is_typed(block);
                let range = Range { start: Pointer { block, ..a.range.start }, ..a.range };
                Term::bool(is_global) & !self.is_native(range, &a.declared)
            };
            parts.push(!by_cases(a.range.start.block, &is_misread) | !a.formula | a.range.is_empty());
            for b in typed[..position]
                .iter()
                .filter(|b| (a.is_writable || b.is_writable) && !are_twins(&a.declared, &b.declared))
            {
                let [ours, theirs] = [a, b].map(|valid| valid.range.start.dereferenced().block);
                let is_known = ours == theirs || (self.is_typed(ours) && self.is_typed(theirs));
                let are_native = self.is_native(a.range, &a.declared) & self.is_native(b.range, &b.declared);
                parts.push((are_native & Term::bool(is_known)) | a.range.separated(&b.range) | !a.formula | !b.formula);
            }
        }
        let holds = Term::all(parts);
        if !holds.is(true) {
            self.require(call, Check::Types, holds);
        }
    }

    /// That the address is a multiple of the alignment. Every access is aligned, since every conversion of a pointer is.
    pub fn is_aligned(&mut self, at: Pointer, alignment: i128) -> Term {
        if let Some(&[test, a, b]) = at.block.operands_of(Op::Ite).as_deref() {
            let [a, b] = [(a, true), (b, false)].map(|(block, truth)| {
                self.is_aligned(Pointer { block, offset: at.offset.given(test, truth) }, alignment)
            });
            return test.ite(a, b);
        }
        let (block, base) = (at.block, self.input_address("base", Domain::INTEGER, Address::Other));
        let address = match (self.base_alignment(block), self.memory.layouts.get(&block)) {
            _ if block.as_int() == Some(0) => return Term::bool(true),
            (Some(known), _) if known >= alignment => at.offset,
            (None, Some(layout)) if self.alignment_of(&layout.element) >= alignment => at.offset - layout.origin,
            _ => at.offset + base.of(&[block]),
        };
        let rest = reduced(address, alignment);
        block.equals(0) | rest.equals(rest.quotient(alignment) * alignment)
    }

    pub fn alignment_of(&self, ty: &Type) -> i128 {
        self.context.unit.alignment(ty).into()
    }

    fn base_alignment(&self, block: Term) -> Option<i128> {
        let global = self.global(block).map(|id| self.variable_alignment(id));
        self.memory.block(block).map(|known| known.alignment).or(global)
    }

    pub fn variable_alignment(&self, id: tensorproof_c_ir::VariableId) -> i128 {
        let variable = &self.context.unit[id];
        self.alignment_of(&variable.ty).max(variable.alignment.into())
    }

    /// The size of the largest cells of which none can straddle this place, as far as its form shows.
    pub fn grain(&self, at: Pointer, pointee: &Type) -> i128 {
        let at = at.dereferenced();
        let known = match self.memory.layouts.get(&at.block) {
            _ if at.block.as_int().is_some() => divisor(at.offset),
            Some(layout) => divisor(at.offset - layout.origin).min(self.alignment_of(&layout.element)),
            None => 1,
        };
        known.max(self.alignment_of(pointee))
    }

    /// The type of the elements that a range is made of, as far as its form shows.
    pub fn element_of(&self, range: Range, pointee: &Type) -> Type {
        let fills = |element: &Type| range.bytes.is_multiple_of(self.size_of_element(element));
        let declared = self
            .memory
            .layouts
            .get(&range.start.block)
            .map(|layout| (&layout.element, range.start.offset - layout.origin));
        match declared {
            _ if !pointee.is_raw() && fills(pointee.element()) => pointee.element().clone(),
            Some((element, offset)) if fills(element) && offset.is_multiple_of(self.size_of_element(element)) => {
                element.clone()
            }
            _ => Type::BYTE,
        }
    }
}

/// Whether the block is a global or comes from the caller.
pub fn is_given(block: Term) -> bool {
    block.range().low().is_some_and(|low| low >= 0)
}

/// The greatest power of two, up to the size of the widest scalar, of which the term's form shows it to be a multiple.
pub fn divisor(term: Term) -> i128 {
    [WIDEST, 4, 2].into_iter().find(|factor| term.is_multiple_of(*factor)).unwrap_or(1)
}

pub fn type_of(scalar: Scalar) -> Type {
    match scalar {
        Scalar::Int(int) => Type::Int(int),
        Scalar::Float(float) => Type::Float(float),
        Scalar::Pointer => Type::Void.pointer_to(),
    }
}

fn are_twins(a: &Type, b: &Type) -> bool {
    a == b || a.scalar().zip(b.scalar()).is_some_and(|(a, b)| a.is_twin_of(b))
}

/// The term without the multiples of the modulus that its form shows.
fn reduced(term: Term, modulus: i128) -> Term {
    let constant = term.polynomial().constant().as_int().unwrap_or(0);
    let varying = (term - constant).divide(modulus.into()).1;
    // A small negative constant belongs to an index, as in `a[i - 1]`.
    varying + if varying.as_int().is_some() { constant.rem_euclid(modulus) } else { constant % modulus }
}

/// A term about a block, for each of those among which the block's own term chooses.
pub fn by_cases(block: Term, formula: &dyn Fn(Term) -> Term) -> Term {
    match block.operands_of(Op::Ite).as_deref() {
        Some(&[test, a, b]) => match [a, b].map(|side| by_cases(side, formula)) {
            [a, b] if a == b => a,
            [a, b] => test.ite(a, b),
        },
        _ => formula(block),
    }
}

/// The blocks among which the term chooses.
pub fn alternatives(block: Term) -> Vec<Term> {
    match block.operands_of(Op::Ite).as_deref() {
        Some(&[_, then, otherwise]) => [alternatives(then), alternatives(otherwise)].concat(),
        _ => vec![block],
    }
}
