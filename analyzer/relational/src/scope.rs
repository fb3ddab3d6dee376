//! Arithmetic on positions, each of whose loop variables runs from 0 below its extent.
//!
//! The prover for sizes could answer most of this, but it would have to learn each stage's loops first. Here the
//! loop variables are replaced by their ends, so that only questions about dims reach it, and those repeat.

use tensorproof_domains::size::{Atom, Cond, Facts, Size, Symbol, Term};
use tensorproof_domains::{Interval, Lattice, gcd};
use tensorproof_ir::stage::axis_variable;

#[derive(Clone)]
pub struct Scope<'a> {
    pub facts: &'a Facts,
    loops: Vec<(Symbol, Size)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Least,
    Most,
}

impl End {
    fn flipped_if(self, flip: bool) -> Self {
        if (self == Self::Least) == flip { Self::Most } else { Self::Least }
    }
}

impl<'a> Scope<'a> {
    /// Of the elements of a tensor.
    pub fn of_shape(facts: &'a Facts, shape: &[Size]) -> Self {
        Self { facts, loops: Vec::new() }.with(&axes_of(shape))
    }

    /// Inside further loops, which hide earlier ones with the same variables.
    pub fn with(&self, loops: &[(Symbol, Size)]) -> Self {
        let mut inner = self.clone();
        for (variable, extent) in loops {
            let extent = inner.simplify(extent);
            inner.loops.retain(|(bound, _)| bound != variable);
            inner.loops.push((variable.clone(), extent));
        }
        inner
    }

    pub fn extent(&self, variable: &Symbol) -> Option<&Size> {
        self.loops.iter().find(|(bound, _)| bound == variable).map(|(_, extent)| extent)
    }

    /// The value of each variable, which is 0 for a loop of one trip.
    pub fn position(&self) -> Vec<Size> {
        self.loops.iter().map(|(variable, _)| self.simplify(&variable.clone().into())).collect()
    }

    /// `false` means unknown.
    pub fn is_natural(&self, size: &Size) -> bool {
        self.end(size, End::Least).is_some_and(|least| self.facts.proves(&least.at_least(0)))
    }

    pub fn indexes(&self, position: &Size, extent: &Size) -> bool {
        self.is_natural(position) && self.is_natural(&(extent - position - 1))
    }

    /// Holds every value of the size.
    pub fn range(&self, size: &Size) -> Interval {
        let bounds = |end| self.end(size, end).map_or(Interval::ALL, |end| self.facts.bounds(&end));
        let range = Interval::between(bounds(End::Least).low(), bounds(End::Most).high());
        if range.is_bottom() { Interval::ALL } else { range }
    }

    /// The truth of a condition, where it is the same at all positions.
    pub fn decide(&self, cond: &Cond) -> Option<bool> {
        match cond {
            Cond::Constant(truth) => Some(*truth),
            Cond::NonNegative(size) if self.is_natural(size) => Some(true),
            Cond::NonNegative(size) => self.is_natural(&(-size - 1)).then_some(false),
            Cond::Zero(size) | Cond::NonZero(size) => {
                let is_apart = self.is_natural(&(size - 1)) || self.is_natural(&(-size - 1));
                is_apart.then_some(matches!(cond, Cond::NonZero(_)))
            }
            Cond::All(_) | Cond::Any(_) => None,
        }
    }

    /// A size that is equal at all positions, without the quotients, minima and maxima that the loops decide.
    pub fn simplify(&self, size: &Size) -> Size {
        size.rewrite(&mut |atom| {
            let Some((a, b)) = atom.operands().filter(|_| has_loops(atom)) else {
                return match atom {
                    Atom::Symbol(variable @ Symbol::Loop(_)) => {
                        (self.extent(variable) == Some(&Size::ONE)).then_some(Size::ZERO)
                    }
                    _ => Some(self.facts.simplify(&atom.clone().into())),
                };
            };
            let (a, b) = (self.simplify(a), self.simplify(b));
            let (least, most) = match atom {
                Atom::Floor(..) => return Some(self.quotient(&a, &b)),
                _ if self.is_natural(&(&b - &a)) => (a, b),
                _ if self.is_natural(&(&a - &b)) => (b, a),
                _ => return Some(atom.with_operands(&a, &b)),
            };
            Some(if matches!(atom, Atom::Min(..)) { least } else { most })
        })
    }

    /// `(g * u + v) // (g * n)` is `u // n` where `0 <= v < g`.
    fn quotient(&self, dividend: &Size, divisor: &Size) -> Size {
        if mentions_loops(divisor) || dividend.is_lost() {
            return dividend.div_floor(divisor);
        }
        let parts = by_loops(dividend);
        let common = |(_, factor): &(Size, Size)| match (factor.as_constant(), divisor.as_constant()) {
            (Some(factor), Some(divisor)) => gcd(factor, divisor).into(),
            _ => factor.clone(),
        };
        for unit in [divisor.clone()].into_iter().chain(parts.iter().map(common)).filter(|unit| *unit != Size::ONE) {
            let Some(units) = divisor.div_exact(&unit) else { continue };
            let whole = parts.iter().fold(Size::ZERO, |whole, (position, factor)| {
                let times = match unit.as_constant() {
                    Some(_) if *position == Size::ONE => Some(factor.div_floor(&unit)),
                    _ => factor.div_exact(&unit),
                };
                whole + position * times.unwrap_or(Size::ZERO)
            });
            if self.indexes(&(dividend - &whole * &unit), &unit) {
                return if units == Size::ONE { whole } else { self.quotient(&whole, &units) };
            }
        }
        dividend.div_floor(divisor)
    }

    /// The index into `old` of the element that row-major order puts at `index` of `new`. Axes that the two shapes
    /// divide alike stay apart.
    pub fn reshaped(&self, index: &[Size], new: &[Size], old: &[Size]) -> Vec<Size> {
        let [new, old] = [new, old].map(|shape| shape.iter().map(|dim| self.simplify(dim)).collect::<Vec<_>>());
        let (mut result, mut next) = (Vec::new(), 0);
        while result.len() < old.len() {
            let first = result.len();
            let (mut end, mut count) = (first + 1, old[first].clone());
            let (mut flat, mut covered) = (Size::ZERO, Size::ONE);
            while count != covered && (next < new.len() || end < old.len()) {
                if next == new.len() || end < old.len() && covered.div_exact(&count).is_some() {
                    (count, end) = (count * &old[end], end + 1);
                } else {
                    (flat, covered, next) = (flat * &new[next] + &index[next], covered * &new[next], next + 1);
                }
            }
            let (flat, mut before) = (self.simplify(&flat), Size::ZERO);
            for axis in first..end {
                let stride = Size::product(&old[axis + 1..end]);
                // An empty tensor has no element to ask for.
                let upto = if stride == Size::ZERO { Size::ZERO } else { self.quotient(&flat, &stride) };
                result.push(&upto - before * &old[axis]);
                before = upto;
            }
        }
        result
    }

    /// A bound over the dims alone.
    fn end(&self, size: &Size, end: End) -> Option<Size> {
        if !mentions_loops(size) {
            return (!size.is_lost()).then(|| size.clone());
        }
        if let Some((times, divisor, rest)) = self.remainder_in(size) {
            let is_at_top = end.flipped_if(!self.is_natural(&times)) == End::Most;
            return Some(self.end(&rest, end)? + if is_at_top { times * (divisor - 1) } else { Size::ZERO });
        }
        by_loops(size).into_iter().try_fold(Size::ZERO, |total, (position, factor)| {
            let is_negative = !self.is_natural(&factor);
            if is_negative && position != Size::ONE && !self.is_natural(&-&factor) {
                return None;
            }
            let atoms = position.terms().first().map_or(&[][..], |term| &term.factors);
            let is_natural = |atom| self.atom_end(atom, End::Least).is_some_and(|least| self.is_natural(&least));
            if atoms.len() > 1 && !atoms.iter().all(is_natural) {
                return None;
            }
            let ends = atoms.iter().map(|atom| self.atom_end(atom, end.flipped_if(is_negative)));
            Some(total + ends.into_iter().try_fold(factor, |product, end| Some(product * end?))?)
        })
    }

    fn atom_end(&self, atom: &Atom, end: End) -> Option<Size> {
        match atom {
            Atom::Symbol(variable) if end == End::Least => self.extent(variable).map(|_| Size::ZERO),
            Atom::Symbol(variable) => self.end(&(self.extent(variable)? - 1), end),
            Atom::Floor(_, divisor) if mentions_loops(divisor) || !self.is_natural(&(divisor - 1)) => None,
            Atom::Floor(dividend, divisor) => Some(self.end(dividend, end)?.div_floor(divisor)),
            Atom::Min(a, b) | Atom::Max(a, b) => Some(atom.with_operands(&self.end(a, end)?, &self.end(b, end)?)),
        }
    }

    /// `times`, `divisor` and `rest` with `size == times * (something % divisor) + rest`, where `times` has one sign.
    fn remainder_in(&self, size: &Size) -> Option<(Size, Size, Size)> {
        let parts = size.terms().iter().any(|term| term.as_symbol().is_none()).then(|| by_loops(size))?;
        let floors = || {
            parts.iter().filter_map(|(position, factor)| match position.as_atom()? {
                Atom::Floor(dividend, divisor) if !mentions_loops(divisor) => {
                    Some((position, factor, dividend, divisor))
                }
                _ => None,
            })
        };
        floors().find_map(|(quotient, factor, dividend, divisor)| {
            // `a // (m * n)` is also `(a // m) // n`.
            let finer = floors().filter(|(other, _, same, _)| *other != quotient && *same == dividend);
            let finer = finer.filter_map(|(other, _, _, unit)| {
                divisor.div_exact(unit).filter(|_| self.is_natural(&(unit - 1))).map(|units| (other, units))
            });
            [(dividend, divisor.clone())].into_iter().chain(finer).find_map(|(dividend, divisor)| {
                let times = (-factor).div_exact(&divisor)?;
                let rest = size - &times * (dividend - quotient * &divisor);
                let is_signed = || self.is_natural(&times) || self.is_natural(&-&times);
                let is_simpler = rest.parts() + quotient.parts() < size.parts();
                (is_simpler && self.is_natural(&(&divisor - 1)) && is_signed()).then_some((times, divisor, rest))
            })
        })
    }
}

/// The loops over a shape.
pub fn axes_of(shape: &[Size]) -> Vec<(Symbol, Size)> {
    shape.iter().enumerate().map(|(axis, dim)| (axis_variable(axis), dim.clone())).collect()
}

/// The position of the element being defined.
pub fn identity_index(rank: usize) -> Vec<Size> {
    (0..rank).map(|axis| axis_variable(axis).into()).collect()
}

/// What takes the axis variables of a tensor to an index into it.
pub fn placed(index: &[Size]) -> impl Fn(&Symbol) -> Option<Size> {
    move |symbol| if let Symbol::Loop(axis) = symbol { index.get(*axis as usize).cloned() } else { None }
}

/// Whether some loop variable of the atom passes the test.
pub fn any_loop(atom: &Atom, test: &dyn Fn(u32) -> bool) -> bool {
    match atom {
        Atom::Symbol(Symbol::Loop(number)) => test(*number),
        _ => atom.operands().is_some_and(|(a, b)| any_loop_in(a, test) || any_loop_in(b, test)),
    }
}

pub fn any_loop_in(size: &Size, test: &dyn Fn(u32) -> bool) -> bool {
    size.terms().iter().flat_map(|term| &term.factors).any(|atom| any_loop(atom, test))
}

fn has_loops(atom: &Atom) -> bool {
    any_loop(atom, &|_| true)
}

pub fn mentions_loops(size: &Size) -> bool {
    any_loop_in(size, &|_| true)
}

/// The size as a sum of products, each of a monomial over the loops, which may be 1, and a size over the dims.
fn by_loops(size: &Size) -> Vec<(Size, Size)> {
    let mut parts = vec![(Size::ONE, Size::constant(size.constant_term()))];
    for term in size.terms() {
        let (moving, still) = term.factors.iter().cloned().partition(has_loops);
        let monomial = |factors, coefficient| Size::from_terms(vec![Term { factors, coefficient }], 0);
        let (position, factor) = (monomial(moving, 1), monomial(still, term.coefficient));
        match parts.iter_mut().find(|(known, _)| *known == position) {
            Some((_, total)) => *total = &*total + factor,
            None => parts.push((position, factor)),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn facts() -> Facts {
        let mut facts = Facts::default();
        ["m", "n"].iter().for_each(|dim| facts.restrict(&Symbol::named(dim), Interval::new(1, 9)));
        facts
    }

    /// The same factors in the same order, grouped into axes at random.
    fn grouped(factors: &[Size], rng: &mut Rng) -> Vec<Size> {
        factors.chunk_by(|_, _| rng.u8(..3) == 0).map(Size::product).collect()
    }

    fn random_size(rank: usize, depth: u32, rng: &mut Rng) -> Size {
        let mut inner = || random_size(rank, depth.saturating_sub(1), &mut rng.fork());
        let (a, b) = if depth == 0 { (Size::ZERO, Size::ZERO) } else { (inner(), inner()) };
        let unit = if rng.bool() { Size::from(rng.i32(1..7)) } else { Size::named("n") * rng.i32(1..3) };
        match if depth == 0 { rng.u8(..2) } else { rng.u8(2..9) } {
            0 => Size::from(axis_variable(rng.usize(..rank))) + rng.i32(-1..2),
            1 => axis_variable(rng.usize(..rank)).into(),
            2 => a * unit + b,
            3 => a - b,
            4 => a.div_floor(unit),
            5 => a.rem_floor(unit),
            6 => a.minimum(b),
            7 => a.maximum(unit),
            _ => a * b,
        }
    }

    /// Random values of the dims and of a position in the shape.
    fn point(shape: &[Size], rng: &mut Rng) -> impl Fn(&Size) -> i128 + use<> {
        let (m, n) = (rng.i128(1..10), rng.i128(1..10));
        let dim = move |symbol: &Symbol| symbol.name().map(|name| if name == "m" { m } else { n });
        let at: Vec<_> = shape.iter().map(|extent| rng.i128(0..extent.evaluate(&dim).unwrap())).collect();
        move |size| {
            size.evaluate(&|symbol| {
                if let Symbol::Loop(axis) = symbol { Some(at[*axis as usize]) } else { dim(symbol) }
            })
            .unwrap()
        }
    }

    #[test]
    fn simplified_sizes_and_their_ranges_agree_with_every_position() {
        let (facts, mut rng) = (facts(), Rng::with_seed(1));
        for _ in 0..400 {
            let shape = [Size::named("m"), Size::named("n"), rng.i32(1..7).into()];
            let (scope, size) = (Scope::of_shape(&facts, &shape), random_size(3, rng.u32(1..4), &mut rng));
            let (simple, range) = (scope.simplify(&size), scope.range(&size));
            for _ in 0..20 {
                let value = point(&shape, &mut rng);
                assert_eq!(value(&simple), value(&size), "{size} as {simple}");
                assert!(range.contains(value(&size)), "{size} in {range}");
            }
        }
    }

    #[test]
    fn a_reshape_keeps_the_row_major_position_and_is_undone_by_its_inverse() {
        let (facts, mut rng) = (facts(), Rng::with_seed(2));
        let mut unsimplified = 0;
        for _ in 0..200 {
            let mut factors = [Size::named("m"), Size::named("n"), 1.into(), 2.into(), 3.into(), 4.into()];
            rng.shuffle(&mut factors);
            let (new, keeps_order) = (grouped(&factors, &mut rng), rng.bool());
            if !keeps_order {
                rng.shuffle(&mut factors);
            }
            let old = grouped(&factors, &mut rng);
            let (scope, here) = (Scope::of_shape(&facts, &new), identity_index(new.len()));
            let index = scope.reshaped(&here, &new, &old);
            let value = point(&new, &mut rng);
            let flat = |at: &[Size], shape: &[Size]| {
                assert!(at.iter().zip(shape).all(|(at, dim)| (0..value(dim)).contains(&value(at))));
                at.iter().zip(shape).fold(0, |flat, (at, dim)| flat * value(dim) + value(at))
            };
            assert_eq!(flat(&index, &old), flat(&here, &new), "{new:?} from {old:?}");
            if keeps_order {
                let back = Scope::of_shape(&facts, &old).reshaped(&identity_index(old.len()), &old, &new);
                let back: Vec<_> = back.iter().map(|at| scope.simplify(&at.substitute(&placed(&index)))).collect();
                let here: Vec<_> = here.iter().map(|at| scope.simplify(at)).collect();
                assert!(back.iter().map(&value).eq(here.iter().map(&value)), "{new:?} through {old:?}");
                unsimplified += usize::from(back != here);
            }
        }
        // Quotients by two symbolic sizes in a row are not always merged, which costs a proof and no soundness.
        assert!(unsimplified <= 10, "{unsimplified} inverses were not seen through");
    }
}
