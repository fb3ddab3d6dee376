//! Visiting and replacing the atoms of a size.

use std::collections::BTreeSet;

use super::{Atom, Size, Symbol};

impl Size {
    /// Replaces each outermost atom for which `replace` gives a size, and goes into the others.
    pub fn rewrite(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Self {
        self.rewritten(replace).unwrap_or_else(|| self.clone())
    }

    fn rewritten(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Option<Self> {
        self.with_factors(&mut |atom| {
            replace(atom).or_else(|| {
                let (a, b) = atom.operands()?;
                match (a.rewritten(replace), b.rewritten(replace)) {
                    (None, None) => None,
                    (x, y) => Some(atom.with_operands(x.as_ref().unwrap_or(a), y.as_ref().unwrap_or(b))),
                }
            })
        })
    }

    /// Replaces the factors of the terms, without going into them. `None` if none is replaced.
    pub(super) fn with_factors(&self, replace: &mut dyn FnMut(&Atom) -> Option<Size>) -> Option<Self> {
        let mut changed: Option<Self> = None;
        for (position, term) in self.terms().iter().enumerate() {
            let mut product: Option<Self> = None;
            for (index, atom) in term.factors.iter().enumerate() {
                product = match (product, replace(atom)) {
                    (None, None) => None,
                    (None, Some(new)) => Some(Self::monomial(&term.factors[..index], term.coefficient) * new),
                    (Some(product), new) => Some(product * new.unwrap_or_else(|| atom.clone().into())),
                };
            }
            changed = match (changed, product) {
                (None, None) => None,
                (None, Some(new)) => {
                    Some(Self::from_terms(self.terms()[..position].to_vec(), self.constant_term()) + new)
                }
                (Some(sum), new) => Some(sum + new.unwrap_or_else(|| Self::monomial(&term.factors, term.coefficient))),
            };
        }
        changed
    }

    /// With each minimum and maximum written through `max(a - b, 0)`, if that makes terms cancel: `n - min(n, 1)` is
    /// `max(n - 1, 0)`. A size that names its operand twice would double with each layer.
    pub(super) fn with_ramps(self) -> Self {
        let ramped = self.with_factors(&mut |atom| {
            let (Atom::Min(a, b) | Atom::Max(a, b)) = atom else { return None };
            let (a, b) = if (a - b).terms().first()?.coefficient > 0 { (a, b) } else { (b, a) };
            let ramp = (a - b).maximum(0);
            Some(if matches!(atom, Atom::Min(..)) { a - ramp } else { b + ramp })
        });
        ramped.filter(|ramped| !ramped.is_lost() && ramped.parts() < self.parts()).unwrap_or(self)
    }

    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>) -> Self {
        self.rewrite(&mut |atom| if let Atom::Symbol(symbol) = atom { value_of(symbol) } else { None })
    }

    /// Visits every atom, inner ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Atom)) {
        for atom in self.terms().iter().flat_map(|term| &term.factors) {
            if let Some((a, b)) = atom.operands() {
                a.visit(visitor);
                b.visit(visitor);
            }
            visitor(atom);
        }
    }

    pub fn symbols(&self) -> BTreeSet<Symbol> {
        let mut symbols = BTreeSet::new();
        self.visit(&mut |atom| {
            symbols.extend(if let Atom::Symbol(symbol) = atom { Some(symbol.clone()) } else { None })
        });
        symbols
    }

    pub fn mentions(&self, symbol: &Symbol) -> bool {
        self.terms().iter().flat_map(|term| &term.factors).any(|atom| atom.mentions(symbol))
    }
}
