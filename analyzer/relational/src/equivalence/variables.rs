//! The loop variables of normal forms, and the turning of free ones into parameters.
//!
//! Each kind of variable has its own range of numbers, so that no substitution captures one. Those below [`BINDER`]
//! are free: a stage's own, or a function's parameters.

use tensorproof_domains::size::{Atom, Size, Symbol, Term};

use crate::scope::{any_loop, any_loop_in};

/// Bound by a function, as the index of a lookup is.
pub const BINDER: u32 = 1 << 16;
/// Summed over by one term.
pub const SUMMED: u32 = 2 << 16;
/// Summed over inside a coefficient.
pub const CONTRACTED: u32 = 3 << 16;
/// In use only while others are being renumbered.
pub const SCRATCH: u32 = 4 << 16;

pub fn variable(first: u32, number: usize) -> Symbol {
    Symbol::Loop(first + number as u32)
}

/// Loops with these extents, numbered from `first`.
pub fn loops(first: u32, extents: &[Size]) -> Vec<(Symbol, Size)> {
    extents.iter().enumerate().map(|(number, extent)| (variable(first, number), extent.clone())).collect()
}

fn is_free(number: u32) -> bool {
    number < BINDER
}

/// The size with what `replace` makes of each free part: the sum of the terms that have free variables and no bound
/// ones. `replace` is also given the constants and dims that stand beside it, and its result stands for both.
pub fn map_free_parts(size: &Size, replace: &mut dyn FnMut(Size, Size) -> Size) -> Size {
    if !any_loop_in(size, &is_free) {
        return size.clone();
    }
    let has =
        |term: &Term, free: bool| term.factors.iter().any(|atom| any_loop(atom, &|number| is_free(number) == free));
    let part = |bound: bool, free: bool, constant: i128| {
        let terms = size.terms().iter().filter(|term| has(term, false) == bound && has(term, true) == free);
        Size::from_terms(terms.cloned().collect(), constant)
    };
    let mixed = part(true, true, 0).rewrite(&mut |atom| match atom.operands() {
        _ if !any_loop(atom, &is_free) => Some(atom.clone().into()),
        Some((a, b)) if any_loop(atom, &|number| !is_free(number)) => {
            Some(atom.with_operands(&map_free_parts(a, replace), &map_free_parts(b, replace)))
        }
        _ => Some(replace(atom.clone().into(), Size::ZERO)),
    });
    let (free, offset) = (part(false, true, 0), part(false, false, size.constant_term()));
    mixed + part(true, false, 0) + if free == Size::ZERO { offset } else { replace(free, offset) }
}

/// The arguments of a function that is being defined. Each distinct free part of an index becomes one, so that a
/// function is the same however its operands were transposed, reshaped or sliced on their way to it.
#[derive(Default)]
pub struct Parameters {
    /// Each free part, with the offset that it first came with.
    parts: Vec<(Size, Size)>,
}

impl Parameters {
    /// The size over parameters, which it adds to as needed.
    pub fn of(&mut self, size: &Size) -> Size {
        map_free_parts(size, &mut |part, offset| {
            let (number, sign) = self.find(&part).unwrap_or_else(|| {
                self.parts.push((part, offset.clone()));
                (self.parts.len() - 1, 1)
            });
            (Size::from(variable(0, number)) - &self.parts[number].1) * sign + offset
        })
    }

    /// The parameter of a free part, and the sign between them.
    pub fn find(&self, part: &Size) -> Option<(usize, i32)> {
        let position = |part: &Size| self.parts.iter().position(|(known, _)| known == part);
        position(part).map(|number| (number, 1)).or_else(|| Some((position(&-part)?, -1)))
    }

    pub fn arguments(self) -> Vec<Size> {
        self.parts.into_iter().map(|(part, offset)| part + offset).collect()
    }
}

/// The variables in the order in which the sizes first mention them, and then the rest.
pub fn by_first_use<'s>(variables: &[Symbol], sizes: impl Iterator<Item = &'s Size>) -> Vec<usize> {
    let mut order = Vec::new();
    for size in sizes {
        // Of two in one index, the one with the longer stride is the outer loop.
        let mut terms: Vec<_> = size.terms().iter().collect();
        terms.sort_by_key(|term| std::cmp::Reverse(term.coefficient.abs()));
        for atom in terms.into_iter().flat_map(|term| &term.factors) {
            let is_new = |number: &usize| !order.contains(number) && Atom::mentions(atom, &variables[*number]);
            order.extend((0..variables.len()).filter(is_new).collect::<Vec<_>>());
        }
    }
    order.extend((0..variables.len()).filter(|number| !order.contains(number)).collect::<Vec<_>>());
    order
}
