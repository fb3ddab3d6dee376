//! Evaluates a stage's expression on symbolic elements, exactly or not at all.

use std::collections::BTreeSet;

use tensorproof_domains::size::{Cond, Facts, Size, Symbol, Term};
use tensorproof_domains::{Budget, Interval, Lattice};
use tensorproof_interpreter::scalar;
use tensorproof_ir::stage::{Binary, CastMode, Expr, Fold, FoldOp, Kind, Lookup, LookupMode, Tensor, Unary};
use tensorproof_ir::{DType, Scalar};

use super::LARGEST_SIZE;

const TERMS: Budget = Budget::new(256, "terms of a sum over sizes");
/// Each nests the extreme one deeper, and every question on it has a case for each level.
const CONTENDERS: Budget = Budget::new(8, "sizes of which the greatest or the least is taken");

#[derive(Clone, Debug)]
pub enum Element {
    Int(Size),
    Bool(Cond),
    /// A finite float that is the same in every run.
    Float(f64),
    /// A float that is exactly the numerator over the denominator, a power of two.
    Dyadic(Size, i128),
    /// The rounded quotient of two integers that the float type holds exactly; the divisor is positive.
    /// Rounding cannot carry it across an integer, so its floor and ceiling are those of the exact quotient.
    Quotient(Size, Size),
}

impl Element {
    pub fn of(dtype: DType, value: Scalar) -> Option<Self> {
        match value {
            Scalar::Int(value) => dtype.limits().map(|_| Self::from_size(dtype, value.into())),
            Scalar::Float(value) => value.is_finite().then_some(Self::Float(value)),
        }
    }

    pub fn from_size(dtype: DType, size: Size) -> Self {
        if dtype == DType::Bool { Self::Bool(size.at_least(1)) } else { Self::Int(size) }
    }

    pub fn size(&self) -> Option<Size> {
        match self {
            Self::Int(size) => Some(size.clone()),
            Self::Bool(cond) => Some(cond.indicator()),
            _ => None,
        }
    }

    pub fn constant(&self) -> Option<Scalar> {
        match self {
            Self::Float(value) => Some(Scalar::Float(*value)),
            Self::Dyadic(numerator, by) => Some(Scalar::Float(numerator.as_constant()? as f64 / *by as f64)),
            Self::Quotient(..) => None,
            other => other.size()?.as_constant().map(Scalar::Int),
        }
    }

    /// A number as a numerator over a power of two.
    pub fn dyadic(&self) -> Option<(Size, i128)> {
        match self {
            Self::Float(value) => {
                let by = (0..100).map(|power| 1i128 << power).find(|by| (value * *by as f64).fract() == 0.0)?;
                (value.abs() < 1e18).then(|| (((value * by as f64) as i128).into(), by))
            }
            Self::Dyadic(numerator, by) => Some((numerator.clone(), *by)),
            other => Some((other.size()?, 1)),
        }
    }
}

pub struct Evaluator<'a> {
    pub facts: &'a Facts,
    /// Element counts that fit in the address space.
    pub counts: &'a BTreeSet<Size>,
    pub element_of: &'a dyn Fn(&Tensor, usize) -> Option<Element>,
    pub bound: Vec<(Symbol, Size)>,
    /// The condition for want of which the evaluation gave up.
    pub exact_if: Option<Cond>,
}

impl Evaluator<'_> {
    pub fn element(&mut self, expr: &Expr) -> Option<Element> {
        match expr.kind() {
            Kind::Literal(value) => Element::of(expr.dtype, value.0),
            Kind::Size(size) => self.integer(expr.dtype, self.size(size)),
            Kind::Load(tensor, index) => (self.element_of)(tensor, self.flat(&tensor.shape, index)?),
            Kind::Unary(op, a) => {
                let value = self.element(a)?;
                self.unary(*op, a.dtype, &value)
            }
            Kind::Binary(op, a, b) => {
                let (x, y) = (self.element(a)?, self.element(b)?);
                self.binary(*op, a.dtype, &x, &y)
            }
            Kind::Cast(mode, a) => {
                let value = self.element(a)?;
                self.cast(*mode, a.dtype, expr.dtype, &value)
            }
            Kind::Select(cond, a, b) => {
                let Element::Bool(cond) = self.element(cond)? else { return None };
                self.choose(&cond, a, b)
            }
            Kind::Guard(cond, a, b) => self.choose(&self.cond(cond), a, b),
            Kind::Fold(fold) => self.fold(fold, expr.dtype),
            Kind::Lookup(lookup, body) => {
                self.bind(lookup)?;
                let element = self.element(body);
                self.bound.pop();
                element
            }
            Kind::Random(_) => None,
        }
    }

    pub fn bind(&mut self, lookup: &Lookup) -> Option<()> {
        let (index, extent) = (self.element(&lookup.index)?.size()?, self.size(&lookup.extent));
        let position = match lookup.mode {
            LookupMode::FromEnd if self.facts.proves(&index.below(0)) => index + &extent,
            LookupMode::Clamp => index.maximum(0).minimum(&extent - 1),
            _ => index,
        };
        self.facts.proves(&position.indexes(extent)).then(|| self.bound.push((lookup.variable.clone(), position)))
    }

    /// The row-major position of an element, if it is a constant and in range.
    pub fn flat(&self, shape: &[Size], index: &[Size]) -> Option<usize> {
        shape.iter().zip(index).try_fold(0usize, |flat, (extent, index)| {
            let (extent, index) = (extent.as_usize()?, self.size(index).as_usize()?);
            flat.checked_mul(extent)?.checked_add(index).filter(|_| index < extent)
        })
    }

    /// Binds the loops to the point at a row-major position.
    pub fn bind_point(&mut self, variables: impl DoubleEndedIterator<Item = (Symbol, usize)>, mut position: usize) {
        for (variable, extent) in variables.rev() {
            self.bound.push((variable, (position % extent).into()));
            position /= extent;
        }
    }

    pub fn cond(&self, cond: &Cond) -> Cond {
        self.decided(cond.map_sizes(&mut |size| self.size(size)))
    }

    fn size(&self, size: &Size) -> Size {
        let value_of = |symbol: &Symbol| {
            self.bound.iter().rfind(|(variable, _)| variable == symbol).map(|(_, value)| value.clone())
        };
        self.plain(size.substitute(&value_of))
    }

    fn plain(&self, size: Size) -> Size {
        if size.as_constant().is_some() { size } else { self.facts.simplify(&size) }
    }

    fn decided(&self, cond: Cond) -> Cond {
        match cond {
            Cond::Constant(_) => cond,
            _ if self.facts.proves(&cond) => Cond::TRUE,
            _ if self.facts.proves(&!cond.clone()) => Cond::FALSE,
            _ => cond,
        }
    }

    fn choose(&mut self, cond: &Cond, then: &Expr, otherwise: &Expr) -> Option<Element> {
        if let Cond::Constant(taken) = self.decided(cond.clone()) {
            return self.element(if taken { then } else { otherwise });
        }
        let (a, b) = (self.element(then)?, self.element(otherwise)?);
        if let (Element::Bool(a), Element::Bool(b)) = (&a, &b) {
            return Some(Element::Bool(cond.clone() & a.clone() | !cond.clone() & b.clone()));
        }
        let (a, b, by) = common(&a, &b)?;
        self.number(then.dtype, cond.select(&a, &b), by)
    }

    fn fold(&mut self, fold: &Fold, dtype: DType) -> Option<Element> {
        let op = match fold.op {
            // The order of a float sum or product is the runtime's choice.
            FoldOp::Sum if !dtype.is_float() => Binary::Add,
            FoldOp::Product if !dtype.is_float() => Binary::Mul,
            FoldOp::Max => Binary::Max,
            FoldOp::Min => Binary::Min,
            _ => return None,
        };
        let loops = fold.loops.iter().map(|(variable, extent)| Some((variable.clone(), self.size(extent).as_usize()?)));
        let loops: Vec<_> = loops.collect::<Option<_>>()?;
        let count = loops.iter().try_fold(1usize, |count, (_, extent)| count.checked_mul(*extent))?;
        let mut total =
            matches!(op, Binary::Add | Binary::Mul).then(|| Element::Int(i32::from(op == Binary::Mul).into()));
        let (depth, mut contenders) = (self.bound.len(), CONTENDERS.fuel());
        for position in 0..(TERMS.covers(count)).then_some(count)? {
            self.bind_point(loops.iter().cloned(), position);
            let Cond::Constant(included) = self.cond(&fold.guard) else { return None };
            if included {
                let term = self.element(&fold.body)?;
                let contends = matches!(op, Binary::Max | Binary::Min) && term.constant().is_none();
                (!contends || contenders.step()).then_some(())?;
                total = Some(match total {
                    Some(total) => self.binary(op, dtype, &total, &term)?,
                    None => term,
                });
            }
            self.bound.truncate(depth);
        }
        total
    }

    fn unary(&mut self, op: Unary, dtype: DType, a: &Element) -> Option<Element> {
        match (op, a) {
            (Unary::Not, Element::Bool(cond)) => return Some(Element::Bool(!cond.clone())),
            (Unary::IsNan, _) => return Some(Element::Bool(Cond::FALSE)),
            (Unary::Round | Unary::Sqrt, Element::Float(value)) if op == Unary::Round || dtype.bits() >= 32 => {
                return Element::of(dtype, scalar::unary(op, dtype, Scalar::Float(*value)).value);
            }
            _ => {}
        }
        if matches!(op, Unary::Floor | Unary::Ceil) {
            let (numerator, by) = fraction(a)?;
            return self.number(
                dtype,
                if op == Unary::Floor { numerator.div_floor(by) } else { numerator.div_ceil(by) },
                1,
            );
        }
        let (numerator, by) = a.dyadic()?;
        match op {
            Unary::Neg if !dtype.is_float() || self.facts.proves(&numerator.differs(0)) => {
                self.number(dtype, -numerator, by)
            }
            Unary::Abs => self.number(dtype, numerator.maximum(-&numerator), by),
            Unary::Sign => self.number(dtype, numerator.maximum(-1).minimum(1), 1),
            _ => None,
        }
    }

    fn binary(&mut self, op: Binary, dtype: DType, a: &Element, b: &Element) -> Option<Element> {
        let compares = matches!(op, Binary::Equal | Binary::Less | Binary::LessEqual);
        if let (Some(x), Some(y)) = (a.constant(), b.constant()) {
            let result = scalar::binary(op, dtype, x, y);
            // A runtime may keep 16-bit floats wider, and may round a power either way, unless it is a whole root.
            let root = result.value.to_f64();
            let is_whole_root = y.to_f64() == 0.5 && root.fract() == 0.0 && root < 4096.0 && root * root == x.to_f64();
            let exact = !dtype.is_float() || (op != Binary::Pow || is_whole_root) && dtype.bits() >= 32;
            return Element::of(if compares { DType::Bool } else { dtype }, result.value)
                .filter(|_| exact && !result.overflowed && !result.divided_by_zero);
        }
        match (op, a, b) {
            (Binary::And | Binary::Min, Element::Bool(a), Element::Bool(b)) => {
                return Some(Element::Bool(a.clone() & b.clone()));
            }
            (Binary::Or | Binary::Max, Element::Bool(a), Element::Bool(b)) => {
                return Some(Element::Bool(a.clone() | b.clone()));
            }
            _ => {}
        }
        let (x, y, by) = common(a, b)?;
        let cond = match op {
            Binary::Equal => x.equals(y),
            Binary::Less => x.below(y),
            Binary::LessEqual => x.at_most(y),
            Binary::Add => return self.number(dtype, x + y, by),
            Binary::Sub => return self.number(dtype, x - y, by),
            Binary::Mul => return self.number(dtype, x * y, by.checked_mul(by)?),
            Binary::Min => return self.number(dtype, x.minimum(y), by),
            Binary::Max => return self.number(dtype, x.maximum(y), by),
            Binary::Div if dtype.is_float() => return self.quotient(dtype, x, y),
            Binary::Div => return self.truncated(&x, &y).and_then(|quotient| self.integer(dtype, quotient)),
            Binary::Rem => return self.truncated(&x, &y).and_then(|quotient| self.number(dtype, x - y * quotient, by)),
            Binary::Mod => return self.need(y.differs(0)).and_then(|()| self.number(dtype, x.rem_floor(y), by)),
            Binary::Pow if !dtype.is_float() && by == 1 => {
                return self.integer(dtype, Size::product(&vec![x; y.as_usize().filter(|power| *power <= 8)?]));
            }
            _ => return None,
        };
        Some(Element::Bool(self.decided(cond)))
    }

    fn cast(&mut self, mode: CastMode, from: DType, to: DType, a: &Element) -> Option<Element> {
        if let Some(value) = a.constant() {
            let result = scalar::cast(mode, from, to, value);
            let rounded_narrowly = to.is_float() && to.bits() < 32 && result.value.to_f64() != value.to_f64();
            return Element::of(to, result.value).filter(|_| !result.overflowed && !rounded_narrowly);
        }
        let (numerator, by) = fraction(a).filter(|_| mode != CastMode::Bits)?;
        match a {
            _ if to == DType::Bool => Some(Element::Bool(self.decided(numerator.differs(0)))),
            _ if to.is_integer() => self.truncated(&numerator, &by).and_then(|whole| self.integer(to, whole)),
            Element::Quotient(..) => (to.bits() > from.bits()).then(|| a.clone()),
            _ => self.number(to, numerator, by.as_constant()?),
        }
    }

    fn truncated(&mut self, a: &Size, b: &Size) -> Option<Size> {
        if *b == Size::ONE {
            return Some(a.clone());
        }
        self.need(b.differs(0))?;
        let same_sign = a.at_least(0) & b.above(0) | a.at_most(0) & b.below(0);
        Some(self.decided(same_sign).select(&a.div_floor(b), &a.div_ceil(b)))
    }

    fn quotient(&mut self, dtype: DType, a: Size, b: Size) -> Option<Element> {
        self.need(b.above(0))?;
        match b.as_constant() {
            Some(by) if by.count_ones() == 1 => self.number(dtype, a, by),
            _ => {
                self.number(dtype, a.clone(), 1).and(self.number(dtype, b.clone(), 1))?;
                Some(Element::Quotient(a, b))
            }
        }
    }

    /// The number as an element of the type, if the type surely holds it exactly.
    fn number(&mut self, dtype: DType, mut numerator: Size, mut by: i128) -> Option<Element> {
        let Some(format) = dtype.format() else { return self.integer(dtype, numerator).filter(|_| by == 1) };
        while let Some(half) = numerator.div_exact(&2.into()).filter(|_| by > 1) {
            (numerator, by) = (half, by / 2);
        }
        let limit = (1i128 << (format.fraction_bits + 1)).min(format.largest as i128);
        let numerator = self.within(numerator, Interval::new(1 - limit, limit - 1))?;
        (dtype.bits() >= 16 && by.ilog2() <= format.least_exponent.unsigned_abs())
            .then_some(Element::Dyadic(numerator, by))
    }

    fn integer(&mut self, dtype: DType, size: Size) -> Option<Element> {
        Some(Element::from_size(dtype, self.within(size, dtype.limits()?)?))
    }

    fn within(&mut self, size: Size, limits: Interval) -> Option<Size> {
        let size = self.plain(size);
        if !self.facts.bounds(&size).leq(&limits) && !self.addressable(&size).leq(&limits) {
            self.need(size.at_least(limits.low()?) & size.at_most(limits.high()?))?;
        }
        Some(size)
    }

    /// Bounds that use that a product of dims which divides a tensor's element count fits in the address space.
    fn addressable(&self, size: &Size) -> Interval {
        let start = if size.is_lost() { Interval::ALL } else { Interval::point(size.constant_term()) };
        size.terms().iter().fold(start, |sum, term| {
            let product = Size::from_terms(vec![Term { coefficient: 1, ..term.clone() }], 0);
            let divides = |count: &Size| {
                count
                    .div_exact(&product)
                    .is_some_and(|rest| self.facts.proves(&(rest.at_least(1) & product.at_least(0))))
                    || self.facts.proves(&(product.at_most(count) & product.at_least(0)))
            };
            let range = self.facts.bounds(&product);
            let fits = !range.leq(&Interval::new(0, LARGEST_SIZE)) && self.counts.iter().any(divides);
            sum + Interval::point(term.coefficient) * if fits { Interval::new(0, LARGEST_SIZE) } else { range }
        })
    }

    fn need(&mut self, cond: Cond) -> Option<()> {
        let holds = self.facts.proves(&cond);
        if !holds {
            self.exact_if = Some(cond);
        }
        holds.then_some(())
    }
}

fn fraction(element: &Element) -> Option<(Size, Size)> {
    match element {
        Element::Quotient(a, b) => Some((a.clone(), b.clone())),
        other => other.dyadic().map(|(numerator, by)| (numerator, by.into())),
    }
}

/// Both numerators over one power of two.
fn common(a: &Element, b: &Element) -> Option<(Size, Size, i128)> {
    let ((x, p), (y, q)) = (a.dyadic()?, b.dyadic()?);
    let by = p.max(q);
    Some((x * (by / p), y * (by / q), by))
}
