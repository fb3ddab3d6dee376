//! Replaces the atoms whose value some facts decide.

use crate::Interval;
use crate::gcd;
use crate::size::{Atom, Cond, Size, Symbol};

/// A source of facts, cheap or thorough.
pub(super) trait Oracle {
    fn holds(&mut self, cond: &Cond) -> bool;
    fn range(&mut self, size: &Size) -> Interval;
    fn value(&mut self, symbol: &Symbol) -> Option<i128>;

    /// `Some(true)` if `a <= b` is known, else `Some(false)` if `a >= b` is.
    fn order(&mut self, a: &Size, b: &Size) -> Option<bool> {
        if self.holds(&a.at_most(b)) { Some(true) } else { self.holds(&a.at_least(b)).then_some(false) }
    }
}

/// An equal size, resolved from the inside out.
pub(super) fn resolve(size: &Size, oracle: &mut dyn Oracle) -> Size {
    size.with_factors(&mut |atom| resolve_atom(atom, oracle)).unwrap_or_else(|| size.clone())
}

fn resolve_atom(atom: &Atom, oracle: &mut dyn Oracle) -> Option<Size> {
    if let Atom::Symbol(symbol) = atom {
        return oracle.value(symbol).map(Size::constant);
    }
    let (old_a, old_b) = atom.operands()?;
    let (a, b) = (resolve(old_a, oracle), resolve(old_b, oracle));
    let decided = match atom {
        Atom::Min(..) | Atom::Max(..) => {
            let (if_below, if_above) = if matches!(atom, Atom::Min(..)) { (&a, &b) } else { (&b, &a) };
            oracle.order(&a, &b).map(|below| if below { if_below } else { if_above }.clone())
        }
        _ if b.as_constant().is_none() => symbolic_quotient(&a, &b, oracle),
        _ => None,
    };
    decided.or_else(|| {
        let changed = (a != *old_a || b != *old_b).then(|| atom.with_operands(&a, &b));
        let whole = changed.clone().unwrap_or_else(|| atom.clone().into());
        oracle.range(&whole).as_point().map(Size::constant).or(changed)
    })
}

/// A plainer form of `a // b`. The divisor is not zero, so neither is any factor of it.
fn symbolic_quotient(a: &Size, b: &Size, oracle: &mut dyn Oracle) -> Option<Size> {
    if a.is_lost() || b.is_lost() {
        return None;
    }
    let leading = b.terms().iter().max_by_key(|term| term.factors.len())?;
    let scale = a.cofactor(&leading.factors);
    let quotient = scale.div_exact(&leading.coefficient.into()).unwrap_or(Size::ZERO);
    for quotient in [quotient.clone(), quotient - 1] {
        if oracle.holds(&(a - &quotient * b).indexes(b)) {
            return Some(quotient);
        }
    }
    let content = b.terms().iter().map(|term| term.coefficient).fold(b.constant_term(), gcd);
    let (mut a, mut b, mut cancelled) = (a.clone(), b.clone(), false);
    let mut cancel = |factor: &dyn Fn(&Size) -> Size| {
        let factor = factor(&b);
        let quotients = b.div_exact(&factor).and_then(|rest| Some((a.div_exact(&factor)?, rest)));
        if let Some(quotients) = quotients.filter(|_| factor.as_constant().is_none()) {
            ((a, b), cancelled) = (quotients, true);
        }
    };
    leading.factors.iter().for_each(|atom| cancel(&|_| atom.clone().into()));
    cancel(&|rest| rest.div_floor(content));
    cancelled.then(|| a.div_floor(b))
}
