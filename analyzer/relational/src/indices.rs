//! Integers and truths that follow from the position and the dims, such as a range of numbers or a causal mask.

use rustc_hash::FxHashMap;
use tensorproof_domains::size::{Cond, Size};
use tensorproof_domains::{Interval, Lattice};
use tensorproof_ir::stage::{
    Binary, CastMode, Definition, Expr, FoldOp, Kind, Lookup, LookupMode, Step, Tensor, TensorId, Unary, axis_variable,
};
use tensorproof_ir::{Array, DType, Scalar};

use crate::Staged;
use crate::scope::{Scope, identity_index, placed};

/// A longer formula is left to the stage that it stands for.
const MOST_PARTS: u32 = 48;

/// The elements of a tensor, over its axis variables.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Formula {
    Integer(Size),
    Truth(Cond),
}

pub struct Indices<'a> {
    staged: Staged<'a>,
    formulas: FxHashMap<TensorId, Formula>,
}

impl<'a> Indices<'a> {
    pub fn new(staged: Staged<'a>) -> Self {
        Self { staged, formulas: FxHashMap::default() }
    }

    /// Follows a step whose operands have been followed. The scope is that of its elements.
    pub fn derive(&mut self, step: &Step, scope: &Scope) -> Option<&Formula> {
        let tensor = &step.tensor;
        tensor.dtype.limits()?;
        let here = identity_index(tensor.rank());
        let formula = match &step.definition {
            _ if tensor.count() == Size::ONE && step.contents.is_some() && tensor.dtype != DType::Bool => {
                self.load(tensor, &vec![Size::ZERO; tensor.rank()], scope)
            }
            Definition::Constant(array) => return self.derive_from(tensor.id, array),
            Definition::Map(expr) => self.formula(expr, scope),
            Definition::Reshape(of) if self.formulas.contains_key(&of.id) => {
                self.load(of, &scope.reshaped(&here, &tensor.shape, &of.shape), scope)
            }
            Definition::Lemma { of, .. } => self.load(of, &here, scope),
            _ => None,
        };
        let formula = formula.filter(|formula| formula.parts() <= MOST_PARTS)?;
        Some(self.formulas.entry(tensor.id).or_insert(formula))
    }

    /// Follows integers that are known, if they go up or down in even steps along one axis.
    pub fn derive_from(&mut self, id: TensorId, array: &Array) -> Option<&Formula> {
        (array.dtype().is_integer() && !array.is_empty()).then_some(())?;
        let first = array.get(0).to_i128();
        let step = array.get(1.min(array.len() - 1)).to_i128() - first;
        let axis = array.shape().iter().position(|dim| *dim == array.len());
        let position = if step == 0 { Size::ZERO } else { axis_variable(axis?).into() };
        let is_even = array.iter().zip(0..).all(|(value, at)| value.to_i128() == first + step * at);
        is_even.then(|| &*self.formulas.entry(id).or_insert(Formula::Integer(position * step + first)))
    }

    pub fn formula(&self, expr: &Expr, scope: &Scope) -> Option<Formula> {
        let limits = expr.dtype.limits()?;
        let (size, cond) = (|part| self.size(part, scope), |part| self.cond(part, scope));
        let formula = match expr.kind() {
            Kind::Literal(literal) => Formula::Integer(literal.0.to_i128().into()),
            Kind::Size(size) => Formula::Integer(scope.simplify(size)),
            Kind::Load(tensor, index) => return self.load(tensor, index, scope),
            Kind::Cast(CastMode::Bits, _) => return None,
            Kind::Cast(_, a) => self.formula(a, scope)?,
            Kind::Unary(Unary::Not, a) if expr.dtype == DType::Bool => Formula::Truth(!cond(a)?),
            Kind::Unary(Unary::Neg, a) => Formula::Integer(-size(a)?),
            Kind::Binary(Binary::And, a, b) if expr.dtype == DType::Bool => Formula::Truth(cond(a)? & cond(b)?),
            Kind::Binary(Binary::Or, a, b) if expr.dtype == DType::Bool => Formula::Truth(cond(a)? | cond(b)?),
            Kind::Binary(op, a, b) => binary(*op, size(a)?, size(b)?, scope)?,
            Kind::Select(choice, a, b) => self.choice(&cond(choice)?, a, b, scope)?,
            Kind::Guard(choice, a, b) => self.choice(choice, a, b, scope)?,
            Kind::Lookup(lookup, body) => self.formula(&self.looked_up(lookup, body, scope)?, scope)?,
            _ => return None,
        };
        match formula {
            formula if expr.dtype == DType::Bool => Some(Formula::Truth(formula.cond())),
            formula => Some(formula.size()).filter(|size| scope.range(size).leq(&limits)).map(Formula::Integer),
        }
    }

    fn size(&self, expr: &Expr, scope: &Scope) -> Option<Size> {
        self.formula(expr, scope).map(Formula::size)
    }

    pub fn cond(&self, expr: &Expr, scope: &Scope) -> Option<Cond> {
        self.formula(expr, scope).map(Formula::cond)
    }

    fn choice(&self, cond: &Cond, then: &Expr, otherwise: &Expr, scope: &Scope) -> Option<Formula> {
        let cond = cond.map_sizes(&mut |size| scope.simplify(size));
        if let Some(truth) = scope.decide(&cond) {
            return self.formula(if truth { then } else { otherwise }, scope);
        }
        Some(if then.dtype == DType::Bool {
            Formula::Truth(cond.clone() & self.cond(then, scope)? | !cond & self.cond(otherwise, scope)?)
        } else {
            Formula::Integer(cond.select(&self.size(then, scope)?, &self.size(otherwise, scope)?))
        })
    }

    fn load(&self, tensor: &Tensor, index: &[Size], scope: &Scope) -> Option<Formula> {
        let at = |size: &Size| scope.simplify(&size.substitute(&placed(index)));
        match self.formulas.get(&tensor.id) {
            Some(Formula::Integer(size)) => Some(Formula::Integer(at(size))),
            Some(Formula::Truth(cond)) => Some(Formula::Truth(cond.map_sizes(&mut |size| at(size)))),
            None => {
                let contents = self.staged.plan[tensor.id].contents.as_ref()?;
                let flat = index.iter().zip(&*tensor.shape).fold(Size::ZERO, |flat, (at, dim)| flat * dim + at);
                let element = contents.get(scope.simplify(&flat).as_usize()?)?;
                self.staged.is_over_dims(element).then(|| Formula::Integer(scope.simplify(element)))
            }
        }
    }

    /// The body of a lookup whose index follows from the position, with that index in place.
    pub fn looked_up(&self, lookup: &Lookup, body: &Expr, scope: &Scope) -> Option<Expr> {
        let index = self.size(&lookup.index, scope)?;
        let position = match lookup.mode {
            LookupMode::Clamp => scope.simplify(&index.maximum(0).minimum(&lookup.extent - 1)),
            // A run whose index is out of range ends here, so the rest may take it to be inside.
            _ if scope.is_natural(&index) => index,
            LookupMode::FromEnd if scope.is_natural(&(-&index - 1)) => index + &lookup.extent,
            _ => return None,
        };
        Some(body.substitute(&|symbol| (*symbol == lookup.variable).then(|| position.clone())))
    }

    /// Holds the values of an integer expression.
    pub fn range(&self, expr: &Expr, scope: &Scope) -> Interval {
        let limits = expr.dtype.limits().unwrap_or(Interval::ALL);
        self.exact_range(expr, scope).filter(|range| range.leq(&limits)).unwrap_or(limits)
    }

    /// Holds what the outermost operation gives before it wraps, if that is a sum, a product or a copy.
    pub fn exact_range(&self, expr: &Expr, scope: &Scope) -> Option<Interval> {
        let range = |part| self.range(part, scope);
        Some(match expr.kind() {
            Kind::Literal(literal) => {
                if let Scalar::Int(value) = literal.0 {
                    Interval::point(value)
                } else {
                    Interval::ALL
                }
            }
            Kind::Size(size) => scope.range(size),
            // Eight bits are few enough, and this spares a pass over quantised weights.
            Kind::Load(tensor, _) if tensor.dtype.bits() <= 8 && self.staged.values.is_fixed(tensor.id) => {
                tensor.dtype.limits()?
            }
            Kind::Load(tensor, _) => self.staged.values.range(tensor.id).integers().meet(&tensor.dtype.limits()?),
            Kind::Cast(mode, a) if *mode != CastMode::Bits && a.dtype.limits().is_some() => range(a),
            Kind::Unary(Unary::Neg, a) => -range(a),
            Kind::Binary(Binary::Add, a, b) => range(a) + range(b),
            Kind::Binary(Binary::Sub, a, b) => range(a) - range(b),
            Kind::Binary(Binary::Mul, a, b) => range(a) * range(b),
            Kind::Fold(fold) if fold.op == FoldOp::Sum => {
                let inner = scope.with(&fold.loops);
                let count = inner.range(&Size::product(fold.loops.iter().map(|(_, extent)| extent)));
                self.range(&fold.body, &inner) * count.join(&Interval::point(0))
            }
            _ => return None,
        })
    }
}

fn binary(op: Binary, a: Size, b: Size, scope: &Scope) -> Option<Formula> {
    let is_division = || scope.is_natural(&a) && scope.is_natural(&(&b - 1));
    let size = match op {
        Binary::Equal => return Some(Formula::Truth(a.equals(b))),
        Binary::Less => return Some(Formula::Truth(a.below(b))),
        Binary::LessEqual => return Some(Formula::Truth(a.at_most(b))),
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Min => a.minimum(b),
        Binary::Max => a.maximum(b),
        Binary::Div if is_division() => a.div_floor(b),
        Binary::Rem | Binary::Mod if is_division() => a.rem_floor(b),
        _ => return None,
    };
    Some(Formula::Integer(scope.simplify(&size)))
}

impl Formula {
    fn size(self) -> Size {
        match self {
            Self::Integer(size) => size,
            Self::Truth(cond) => cond.indicator(),
        }
    }

    fn cond(self) -> Cond {
        match self {
            Self::Integer(size) => size.differs(0),
            Self::Truth(cond) => cond,
        }
    }

    fn parts(&self) -> u32 {
        let parts = |size: &Size| if size.is_lost() { MOST_PARTS + 1 } else { size.parts() };
        match self {
            Self::Integer(size) => parts(size),
            Self::Truth(cond) => cond.sizes().into_iter().map(parts).sum(),
        }
    }
}
