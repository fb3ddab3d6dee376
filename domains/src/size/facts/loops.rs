//! Symbolic bounds of a size over the iterations of a loop nest.

use super::Facts;
use crate::size::{Atom, Size, Symbol};

impl Facts {
    /// A lower and an upper bound without the loops' variables, each of which runs from 0 to below its extent.
    /// An extent may mention the loops before it. The bounds mean nothing where a loop is empty.
    pub fn symbolic_bounds(&self, size: &Size, loops: &[(Symbol, Size)]) -> Option<(Size, Size)> {
        let mut inside = self.clone();
        if loops.iter().any(|(variable, _)| size.mentions(variable)) {
            loops.iter().for_each(|(variable, extent)| inside.assume(&Size::from(variable.clone()).indexes(extent)));
        }
        let (mut low, mut high) = (size.clone(), size.clone());
        for (variable, extent) in loops.iter().rev() {
            let sweep = Sweep { facts: &inside, variable, last: extent - 1 };
            (low, high) = if low == high { sweep.ends(&low)? } else { (sweep.ends(&low)?.0, sweep.ends(&high)?.1) };
        }
        let closed = |end: &Size| !end.is_lost() && loops.iter().all(|(variable, _)| !end.mentions(variable));
        (closed(&low) && closed(&high)).then(|| (self.simplify(&low), self.simplify(&high)))
    }
}

struct Sweep<'a> {
    facts: &'a Facts,
    variable: &'a Symbol,
    last: Size,
}

type Ends = (Size, Size);

impl Sweep<'_> {
    fn ends(&self, size: &Size) -> Option<Ends> {
        if !size.mentions(self.variable) {
            return Some((size.clone(), size.clone()));
        }
        self.with_remainder(size).or_else(|| self.if_monotone(size)).or_else(|| self.by_parts(size))
    }

    fn varying<'a>(&self, size: &'a Size) -> impl Iterator<Item = &'a Atom> {
        size.terms().iter().flat_map(|term| &term.factors).filter(|atom| atom.mentions(self.variable))
    }

    /// For `scale * (a % b) + rest`, whose terms would each be bounded far too widely.
    fn with_remainder(&self, size: &Size) -> Option<Ends> {
        self.varying(size).find_map(|atom| {
            let Atom::Floor(a, b) = atom else { return None };
            let scale = (-size.cofactor(std::slice::from_ref(atom))).div_exact(b)?;
            let rest = size - &scale * (a - b * Size::from(atom.clone()));
            let fixed = !scale.mentions(self.variable) && !b.mentions(self.variable);
            if !fixed
                || self.varying(&rest).count() + 1 >= self.varying(size).count()
                || !self.facts.proves(&b.above(0))
            {
                return None;
            }
            let most = if self.facts.proves(&a.at_least(0)) { (b - 1).minimum(self.ends(a)?.1) } else { b - 1 };
            Some(sum(self.scaled((Size::ZERO, most), &scale), self.ends(&rest)?))
        })
    }

    fn if_monotone(&self, size: &Size) -> Option<Ends> {
        // One occurrence is bounded exactly by parts. A divisor that varies could be zero at an end.
        let mut divides = false;
        size.visit(&mut |atom| divides |= matches!(atom, Atom::Floor(_, b) if b.mentions(self.variable)));
        if divides || self.varying(size).count() < 2 {
            return None;
        }
        let at = |value: &Size| size.substitute(&|symbol| (symbol == self.variable).then(|| value.clone()));
        let next = Size::from(self.variable.clone()) + 1;
        let (step, goes_on) = (at(&next) - size, next.at_most(&self.last));
        let (first, last) = (at(&Size::ZERO), at(&self.last));
        // The facts must hold at every step, so those that tie this loop to inner ones are left out.
        let outer =
            self.facts.conditions().iter().filter(|cond| !cond.sizes().iter().any(|s| s.mentions(self.variable)));
        let facts = outer.collect::<Facts>().with(&(next.above(0) & goes_on));
        match () {
            () if facts.proves(&step.at_least(0)) => Some((first, last)),
            () => facts.proves(&step.at_most(0)).then_some((last, first)),
        }
    }

    fn by_parts(&self, size: &Size) -> Option<Ends> {
        let atom = self.varying(size).next()?;
        let scale = size.cofactor(std::slice::from_ref(atom));
        let rest = size - &scale * Size::from(atom.clone());
        let (own, (least, most)) = (self.of_atom(atom)?, self.ends(&scale)?);
        let product = if least == most {
            self.scaled(own, &scale)
        } else {
            let (a, b) = (self.scaled(own.clone(), &least), self.scaled(own, &most));
            (self.facts.simplify(&a.0.minimum(b.0)), self.facts.simplify(&a.1.maximum(b.1)))
        };
        Some(sum(product, self.ends(&rest)?))
            .filter(|(low, high)| !low.mentions(self.variable) && !high.mentions(self.variable))
    }

    fn of_atom(&self, atom: &Atom) -> Option<Ends> {
        let Some((a, b)) = atom.operands() else { return Some((Size::ZERO, self.last.clone())) };
        let (a_ends, b_ends) = (self.ends(a)?, self.ends(b)?);
        let (low, high) = (atom.with_operands(&a_ends.0, &b_ends.0), atom.with_operands(&a_ends.1, &b_ends.1));
        match atom {
            Atom::Floor(..) if b.mentions(self.variable) => None,
            Atom::Floor(..) if self.facts.proves(&b.above(0)) => Some((low, high)),
            Atom::Floor(..) => self.facts.proves(&b.below(0)).then_some((high, low)),
            _ => Some((low, high)),
        }
    }

    fn scaled(&self, (low, high): Ends, scale: &Size) -> Ends {
        let (low, high) = (low * scale, high * scale);
        if self.facts.proves(&scale.at_least(0)) {
            (low, high)
        } else if self.facts.proves(&scale.at_most(0)) {
            (high, low)
        } else {
            (low.minimum(&high), low.maximum(high))
        }
    }
}

fn sum(a: Ends, b: Ends) -> Ends {
    (a.0 + b.0, a.1 + b.1)
}
