//! Which kinds of cell each block holds.
//!
//! Memory keeps each kind apart, so a store of one kind leaves the cells of all others as they were. That is right only
//! while no bytes are seen as two kinds, and what may see them so is reported as unsupported.

use tensorproof_c_ir::{Loc, Scalar, Type, VariableId};

use super::Executor;
use super::state::Pointer;
use super::summary::Moment;
use crate::logic::{Op, Term};

#[derive(Default)]
pub struct Kinds {
    /// Those that its declaration has, or else those that it has been used for.
    scalars: Vec<Scalar>,
    /// The type of its elements, where a declaration says so.
    declared: Option<Type>,
}

impl Executor<'_> {
    /// An array of bytes may serve as an arena for any type, unless it is a constant.
    pub fn declare_object(&mut self, block: Term, id: VariableId) {
        let ty = &self.context.unit[id].ty;
        if !(ty.is_raw() && matches!(ty, Type::Array(..))) || self.context.is_constant(id) {
            self.declare_kinds(block, ty);
        }
    }

    pub fn declare_kinds(&mut self, block: Term, ty: &Type) {
        let kinds = || Kinds { scalars: self.context.unit.scalars(ty), declared: Some(ty.element().clone()) };
        self.memory.kinds.entry(block).or_insert_with(kinds);
    }

    /// Notes that the pointer is used for this type.
    pub fn check_kinds(&mut self, start: Pointer, ty: &Type, loc: Loc) {
        for block in blocks(start) {
            if !self.admits(block, ty) {
                self.report_unsupported(loc, "reading or writing an object as another type");
            }
        }
    }

    fn admits(&mut self, block: Term, ty: &Type) -> bool {
        let (context, used, is_lost) = (self.context, self.context.unit.scalars(ty), self.is_lost(block));
        let views = |ours: &[Scalar], theirs: &[Scalar]| {
            any_pair(ours, theirs, |own, other| own != other && context.viewed.contains(&own) && may_alias(own, other))
        };
        if is_lost && (views(&used, &context.scalars) || views(&context.scalars, &used)) {
            return false;
        }
        let Kinds { scalars: known, declared } = self.memory.kinds.entry(block).or_default();
        // A pointer to a scalar need not point to a member of its own kind.
        if ty.element().scalar().is_some() && views(&used, known) {
            return false;
        }
        let added: Vec<Scalar> = used.iter().copied().filter(|scalar| !known.contains(scalar)).collect();
        if added.is_empty() {
            return true;
        }
        let is_other_type = known.iter().any(|scalar| !used.contains(scalar));
        let overlaps = any_pair(&used, known, |own, other| may_alias(own, other) || may_alias(other, own));
        let is_admitted = declared.is_none() && !views(known, &used) && !(is_other_type && overlaps);
        known.extend(added.into_iter().filter(|_| is_admitted));
        is_admitted
    }

    /// Whether a loop or a call chose the block, so that it may be any other.
    fn is_lost(&self, block: Term) -> bool {
        !self.is_closed(block, Moment::START, &[])
    }

    /// The kinds of cell that an operation on bytes may reach through a pointer to this type.
    pub fn kinds_at(&mut self, start: Pointer, pointee: &Type, loc: Loc) -> Vec<Scalar> {
        if !pointee.is_raw() {
            self.check_kinds(start, pointee, loc);
        }
        let mut reached = self.context.unit.scalars(pointee);
        for block in blocks(start) {
            let kinds = self.memory.kinds.entry(block).or_default();
            let may_be_any = pointee.is_raw() && kinds.declared.is_none();
            reached.extend(if may_be_any { &self.context.scalars } else { &kinds.scalars });
        }
        reached.sort();
        reached.dedup();
        reached
    }

    /// The kinds whose cells keep their values when bytes are copied from the second pointer to the first.
    pub fn kept_by_copy(&self, starts: [Pointer; 2], pointees: [&Type; 2]) -> Vec<Scalar> {
        if let [Some(to), Some(from)] = [0, 1].map(|at| self.element_at(starts[at], pointees[at]))
            && to == from
        {
            return self.context.unit.scalars(&to);
        }
        let mut held = Vec::new();
        for block in blocks(starts[1]) {
            let known = self.memory.kinds.get(&block).map(|kinds| &kinds.scalars);
            held.extend(if self.is_lost(block) { Some(&self.context.scalars) } else { known }.into_iter().flatten());
        }
        if held.is_empty() {
            held = self.context.unit.scalars(pointees[1]);
        }
        let is_kept = |scalar: &Scalar| {
            let is_aligned = |at: usize| {
                pointees[at].element().scalar() == Some(*scalar) || self.is_aligned(starts[at], scalar.size())
            };
            held.iter().all(|own| own == scalar) && is_aligned(0) && is_aligned(1)
        };
        self.context.scalars.iter().copied().filter(is_kept).collect()
    }

    /// The type of the elements, where the pointer is known to be at the start of one.
    fn element_at(&self, start: Pointer, pointee: &Type) -> Option<Type> {
        if !pointee.is_raw() {
            return Some(pointee.element().clone());
        }
        let declared = self.memory.kinds.get(&start.dereferenced().block)?.declared.clone()?;
        self.is_aligned(start, self.context.unit.fixed_size(&declared)?).then_some(declared)
    }

    /// The cells of a block that the caller passed are counted from the caller's pointer.
    fn is_aligned(&self, start: Pointer, size: u64) -> bool {
        let block = start.dereferenced().block;
        let base = self.bases.get(&block).filter(|_| block.as_int().is_none());
        base.map_or(start.offset, |base| start.offset - base.offset).is_multiple_of(size.into())
    }
}

/// The blocks among which the pointer chooses, but for null.
fn blocks(start: Pointer) -> Vec<Term> {
    match start.block.operands_of(Op::Ite).as_deref() {
        Some(&[_, a, b]) => [a, b].into_iter().flat_map(|block| blocks(Pointer { block, ..start })).collect(),
        _ => Vec::from_iter((start.block.as_int() != Some(0)).then_some(start.block)),
    }
}

/// C lets bytes alias anything, and an integer any other of its width.
fn may_alias(own: Scalar, other: Scalar) -> bool {
    own.is_byte() || matches!((own, other), (Scalar::Int(a), Scalar::Int(b)) if a.bits == b.bits)
}

fn any_pair(ours: &[Scalar], theirs: &[Scalar], test: impl Fn(Scalar, Scalar) -> bool) -> bool {
    ours.iter().any(|own| theirs.iter().any(|other| test(*own, *other)))
}
