//! Constant bounds of a size, tighter than interval arithmetic where symbols repeat or are related.

use super::linear;
use super::meter::Meter;
use super::products::facts_with_definitions;
use super::store::{Store, each_symbol};
use crate::size::{Atom, Size};
use crate::{Interval, Lattice};

/// How many atoms deep a size is taken apart.
const DEPTH: u32 = 4;

pub(super) fn bounds(store: &Store, size: &Size) -> Interval {
    let size = store.normal(size);
    // An empty range would be true as well, but callers read its ends.
    let tight = (!store.contradictory).then(|| tighten(store, &size, DEPTH, &mut Meter::small()));
    tight.into_iter().chain([store.enclose(&size)]).find(|range| !range.is_bottom()).unwrap_or(Interval::ALL)
}

fn tighten(store: &Store, size: &Size, depth: u32, budget: &mut Meter) -> Interval {
    if let Some(range) = store.periodic_range(size) {
        return range;
    }
    let mut range = store.enclose(size);
    let (mut symbols, mut repeats) = (Vec::new(), false);
    each_symbol(size, &mut |symbol| {
        repeats |= symbols.contains(symbol);
        symbols.push(symbol.clone());
    });
    // Ranges already hold what the relations say of one symbol.
    let related =
        symbols.len() > 1 && store.relations.iter().any(|fact| symbols.iter().any(|symbol| fact.mentions(symbol)));
    if !(repeats || related) || !budget.spend_on(size) {
        return range;
    }
    let near = store.around(&[size]);
    let facts = facts_with_definitions(&near, &[size], budget);
    if !facts.is_empty() {
        range = range.meet(&linear::range(&near, &facts, size, budget));
    }
    if depth == 0 || range.as_point().is_some() {
        return range;
    }
    let mut inner = |size: &Size| tighten(&near, size, depth - 1, budget);
    let varying = size - size.constant_term();
    let common = size.terms().first().into_iter().flat_map(|term| &term.factors).find_map(|atom| {
        let factor = Size::from(atom.clone());
        let rest = varying.cofactor(std::slice::from_ref(atom));
        (rest.as_constant().is_none() && &rest * &factor == varying).then_some((factor, rest))
    });
    if let Some((factor, rest)) = common {
        return range.meet(&(inner(&factor) * inner(&rest) + Interval::point(size.constant_term())));
    }
    let opened = size.terms().iter().find_map(|term| {
        let [atom] = &term.factors[..] else { return None };
        let rest = size - Size::monomial(&term.factors, term.coefficient);
        let with = |operand: &Size| &rest + operand * term.coefficient;
        Some(match (atom, term.coefficient > 0) {
            (Atom::Min(a, b), true) | (Atom::Max(a, b), false) => inner(&with(a)).min(inner(&with(b))),
            (Atom::Min(a, b), false) | (Atom::Max(a, b), true) => inner(&with(a)).max(inner(&with(b))),
            (Atom::Floor(a, b), _) if size.terms().len() == 1 && !near.enclose(b).contains(0) => {
                inner(a).div_floor(inner(b)) * Interval::point(term.coefficient) + near.enclose(&rest)
            }
            _ => return None,
        })
    });
    opened.map_or(range, |opened| range.meet(&opened))
}
