//! Constant scales and shifts that move across a product.
//!
//! There are two forms. Scalars on the factors or on the result are multiplied together and applied last. Scales and
//! shifts after a product with weights are folded into the weights and the bias, as `(x - mean) * gain` is multiplied out.

use tensorproof_domains::Budget;
use tensorproof_domains::float::{Arithmetic, FloatRange};
use tensorproof_domains::grid::{Grid, Table};
use tensorproof_ir::stage::{Binary, CastMode, Definition, Distribution, Expr, Fold, FoldOp, Kind, Step, Tensor};

use super::Drift;
use crate::Values;
use crate::evaluate::Evaluator;

const CHAIN: Budget = Budget::new(256, "scales and shifts in a row");

/// How a tensor comes from a sum of products, by nothing but copies and arithmetic with constants.
#[derive(Clone, Copy, Default)]
pub struct Affine {
    scales: u8,
    shifts: u8,
}

/// An expression as constant scales and shifts of its base.
struct Chain {
    base: Expr,
    /// From the base outward.
    links: Vec<(Binary, Expr)>,
}

/// The sizes of what folding a chain makes of its constants.
#[derive(Clone, Copy)]
struct Folded {
    gain: f64,
    shift: f64,
    /// The largest gain so far, which the weights must hold.
    peak: f64,
    /// The most by which the later scales magnify what underflowed.
    boost: f64,
}

/// Scalars that are multiplied together, in any order.
#[derive(Clone, Copy)]
struct Scalars {
    count: f64,
    /// No product of some of them is smaller or larger.
    least: f64,
    greatest: f64,
}

impl Affine {
    pub fn of(values: &Values, step: &Step) -> Option<Self> {
        match &step.definition {
            _ if !step.tensor.dtype.is_float() => None,
            Definition::Reshape(of) => values.entries[of.id.0].affine,
            Definition::Map(expr) => Self::of_part(values, expr),
            _ => None,
        }
    }

    fn of_part(values: &Values, expr: &Expr) -> Option<Self> {
        match expr.kind() {
            Kind::Load(of, _) => values.entries[of.id.0].affine,
            Kind::Fold(fold) => factors(fold).map(|_| Self::default()),
            Kind::Cast(CastMode::Plain, a) if a.dtype.is_float() => Self::of_part(values, a),
            _ => {
                let (op, inner, _) = values.link(expr)?;
                let (Self { scales, shifts }, scale) = (Self::of_part(values, inner)?, u8::from(is_scale(op)));
                Some(Self { scales: scales.saturating_add(scale), shifts: shifts.saturating_add(1 - scale) })
            }
        }
    }
}

impl Values {
    /// Reads an expression as an operation, its operand that varies, and a constant.
    fn link<'e>(&self, expr: &'e Expr) -> Option<(Binary, &'e Expr, &'e Expr)> {
        let Kind::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div), a, b) = expr.kind() else {
            return None;
        };
        match (self.varies(a), self.varies(b)) {
            (true, false) => Some((*op, a, b)),
            (false, true) if *op != Binary::Div => Some((*op, b, a)),
            _ => None,
        }
    }

    fn varies(&self, expr: &Expr) -> bool {
        expr.contains(|part| match part.kind() {
            Kind::Load(of, _) => !self.entries[of.id.0].constant,
            kind => matches!(kind, Kind::Random(_) | Kind::Size(_)),
        })
    }
}

impl Evaluator<'_> {
    pub(super) fn of_scales(&mut self, step: &Step, expr: &Expr, written: &Table) -> Option<Grid<Drift>> {
        let computes = expr.contains(|part| matches!(part.kind(), Kind::Binary(..)));
        let affine = Affine::of(self.values, step).filter(|_| computes && self.is_optimised());
        // A product and its bias are already bounded in any order.
        let is_reordered = affine.is_some_and(|affine| affine.scales > 0 || affine.shifts > 1);
        let Some(chain) = self.chain_of(expr, is_reordered) else { return Some(Grid::uniform(Drift::UNBOUNDED)) };
        let Kind::Fold(fold) = chain.base.kind() else {
            let is_multiplied_out = chain.links.windows(2).any(|pair| pair[0].0 == Binary::Sub && is_scale(pair[1].0));
            let is_stored = matches!(chain.base.kind(), Kind::Load(..));
            return (is_multiplied_out && is_stored).then(|| self.multiplied_out(&chain));
        };
        let factors = factors(fold).filter(|_| affine.is_some())?;
        let scaled = self.scaled_last(&chain, fold, factors, written);
        let weighted =
            [factors, [factors[1], factors[0]]].into_iter().find(|[_, weights]| !self.values.varies(weights));
        match (scaled, weighted.filter(|_| is_reordered).map(|factors| self.folded_in(&chain, fold, factors))) {
            (Some(scaled), Some(folded)) => Some(scaled.zip(&folded, Drift::or)),
            (scaled, folded) => scaled.or(folded),
        }
    }

    /// `None` if it is too long.
    fn chain_of(&self, expr: &Expr, across_steps: bool) -> Option<Chain> {
        let (mut base, mut links) = (expr.clone(), Vec::new());
        let mut fuel = CHAIN.fuel();
        while fuel.step() {
            let inner = match base.kind() {
                Kind::Cast(CastMode::Plain, a) if a.dtype.is_float() => Some(a.clone()),
                Kind::Load(..) if across_steps => self.open(&base),
                _ => self.values.link(&base).map(|(op, inner, constant)| {
                    links.insert(0, (op, constant.clone()));
                    inner.clone()
                }),
            };
            let Some(inner) = inner else { return Some(Chain { base, links }) };
            base = inner;
        }
        None
    }

    /// `x * gain + (bias - mean * gain)`.
    fn multiplied_out(&mut self, chain: &Chain) -> Grid<Drift> {
        let arithmetic = self.storage(chain.base.dtype.widened());
        let sizes = self.table(&chain.base).map(size);
        sizes.zip(&self.folded(chain, arithmetic), |size, Folded { gain, shift, .. }| {
            let reach = size * gain + shift;
            let distance = arithmetic.sum_error(chain.links.len() as f64) * reach;
            Drift::unless(reach > arithmetic.format.largest, distance, false)
        })
    }

    /// `Σ x * (w * gain) + shift`, with the new weights and the shift stored in the product's type.
    fn folded_in(&mut self, chain: &Chain, fold: &Fold, [x, weights]: [&Expr; 2]) -> Grid<Drift> {
        let (storage, sums) = (self.storage(x.dtype), self.storage(x.dtype.widened()));
        let ([x_hull, weights_hull], count) = (self.hulls(fold, [x, weights]), self.most_terms(fold));
        let either_sign = Expr::random(x.dtype, Distribution::Uniform) * 2.0 - 1.0;
        let unsigned = Fold { body: x * either_sign * weights, ..fold.clone() };
        let masses = self.table(&Expr::new(x.dtype, Kind::Fold(unsigned))).map(size);
        // A BatchNormalization's gain takes a few roundings of its own.
        let roundings = 4.0 * chain.links.len() as f64;
        let terms = x_hull * weights_hull;
        let has_one_sign = terms.low() >= 0.0 || terms.high() <= 0.0;
        masses.zip(&self.folded(chain, storage), |mass, Folded { gain, shift, peak, boost }| {
            let reach = mass * gain + shift;
            let lost = roundings * (count * (size(x_hull) + 1.0) + 1.0) * storage.underflow_error() * boost;
            let distance = storage.sum_error(roundings) * reach + sums.sum_error(count) * shift + lost;
            let overflows = size(weights_hull) * peak > storage.format.largest || reach > sums.format.largest;
            Drift { lost, ..Drift::unless(overflows, distance, shift == 0.0 && has_one_sign) }
        })
    }

    fn folded(&mut self, chain: &Chain, storage: Arithmetic) -> Grid<Folded> {
        let mut all = Grid::uniform(Folded { gain: 1.0, shift: 0.0, peak: 1.0, boost: 1.0 });
        for (op, constant) in &chain.links {
            all = all.zip(&self.table(constant), |Folded { gain, shift, peak, boost }, constant| {
                let (scale, added) = if is_scale(*op) { (factor(*op, constant), 0.0) } else { (1.0, size(constant)) };
                let (gain, shift) = (gain * scale, shift * scale + added);
                let shift = if shift <= storage.format.largest { shift } else { f64::INFINITY };
                Folded { gain, shift, peak: peak.max(gain), boost: (boost * scale).max(1.0) }
            });
        }
        all
    }

    /// `α * Σ a * b`, where `α` takes the scalars off both factors and off the result.
    fn scaled_last(&mut self, chain: &Chain, fold: &Fold, factors: [&Expr; 2], written: &Table) -> Option<Grid<Drift>> {
        let mut scalars = Scalars { count: 0.0, least: 1.0, greatest: 1.0 };
        let [a, b] = factors.map(|factor| self.unscaled(factor, &mut scalars));
        let is_unscaled = scalars.count > 0.0;
        scalars = chain.links.iter().fold(scalars, |scalars, (op, constant)| scalars.and(*op, self.range_of(constant)));
        // A shift is no part of this form: it reads a range that holds both already.
        if scalars.count == 0.0 || chain.links.iter().any(|(op, _)| !is_scale(*op)) {
            return None;
        }
        let (arithmetic, count) = (self.storage(fold.body.dtype.widened()), self.most_terms(fold));
        let sum = count * size(self.hull_of(&a?)) * size(self.hull_of(&b?)) * (1.0 + arithmetic.sum_error(count));
        let largest = arithmetic.format.largest;
        let overflows = scalars.greatest > largest || is_unscaled && sum > largest;
        let is_subnormal = scalars.least < arithmetic.format.smallest_normal();
        let underflows = 2.0 * count + if is_subnormal { scalars.count * sum } else { 0.0 };
        let lost = underflows * arithmetic.underflow_error() * scalars.greatest;
        // A scalar is rounded once as a reciprocal, and once into the product.
        let share = arithmetic.sum_error(2.0 * scalars.count);
        Some(written.map(|cell| Drift { lost, ..Drift::unless(overflows, share * size(cell) + lost, true) }))
    }

    /// The tensor that a factor is a copy of, but for the scalars that it was scaled by.
    fn unscaled(&self, factor: &Expr, scalars: &mut Scalars) -> Option<Tensor> {
        let (plan, mut part) = (self.plan, factor);
        let mut source: Option<&Tensor> = None;
        loop {
            part = match part.kind() {
                Kind::Cast(CastMode::Plain, a) if a.dtype.is_float() => a,
                Kind::Load(tensor, _) => {
                    source = Some(tensor);
                    match &plan[tensor.id].definition {
                        Definition::Map(expr) if !self.values.entries[tensor.id.0].constant => expr,
                        _ => break,
                    }
                }
                _ => {
                    let Some((op, inner, constant)) = self.values.link(part).filter(|link| is_scale(link.0)) else {
                        break;
                    };
                    let (Kind::Load(scalar, _), Kind::Load(..)) = (constant.kind(), inner.kind()) else { break };
                    if scalar.count() != 1.into() {
                        break;
                    }
                    *scalars = scalars.and(op, self.hull_of(scalar));
                    inner
                }
            };
        }
        source.cloned()
    }

    fn hulls(&mut self, fold: &Fold, factors: [&Expr; 2]) -> [FloatRange; 2] {
        self.within_tracking(&fold.loops, &[], |this| {
            this.untracked(|this| factors.map(|factor| this.range_of(factor)))
        })
    }
}

impl Scalars {
    fn and(self, op: Binary, constant: FloatRange) -> Self {
        let Some(scalar) = constant.as_point().map(|_| factor(op, constant)) else { return self };
        let least = if scalar == 0.0 { self.least } else { self.least * scalar.min(1.0) };
        Self { count: self.count + 1.0, least, greatest: self.greatest * scalar.max(1.0) }
    }
}

impl Drift {
    const UNBOUNDED: Self = Self { distance: f64::INFINITY, lost: 0.0, largest: f64::INFINITY, keeps_sign: false };

    fn unless(overflows: bool, distance: f64, keeps_sign: bool) -> Self {
        if overflows || distance.is_nan() { Self::UNBOUNDED } else { Self { distance, keeps_sign, ..Self::UNBOUNDED } }
    }

    /// One rewrite may follow the other.
    fn or(self, other: Self) -> Self {
        let both = Self::unless(false, self.distance + other.distance, self.keeps_sign && other.keeps_sign);
        Self { lost: self.lost + other.lost, ..both }
    }
}

fn factors(fold: &Fold) -> Option<[&Expr; 2]> {
    match (fold.op, fold.body.kind()) {
        (FoldOp::Sum, Kind::Binary(Binary::Mul, a, b)) if a != b => Some([a, b]),
        _ => None,
    }
}

fn is_scale(op: Binary) -> bool {
    matches!(op, Binary::Mul | Binary::Div)
}

/// What is not finite already is no matter of rounding.
fn size(range: FloatRange) -> f64 {
    range.finite_part().magnitude()
}

/// The most by which the operation with that constant magnifies.
fn factor(op: Binary, constant: FloatRange) -> f64 {
    if op == Binary::Div { 1.0 / constant.finite_part().abs().low() } else { size(constant) }
}
