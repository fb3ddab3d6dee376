//! The scalar expressions of stages.
//!
//! Each primitive rounds to its own type, and integers wrap. Inside a fold that adds or multiplies,
//! floats narrower than 32 bits are carried in `float32` and rounded once, at the end of the fold,
//! unless the target accumulates natively. A runtime may keep more precision anywhere.

use std::hash::{Hash, Hasher};
use std::ops;
use std::sync::Arc;

use tensorproof_domains::size::{Cond, Size, Symbol};

use super::Tensor;
use crate::{DType, Scalar};

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Expr {
    pub dtype: DType,
    kind: Arc<Kind>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Kind {
    /// A value of the expression's type.
    Literal(Literal),
    /// A size over dims and loop variables, as an `int64`.
    Size(Size),
    Load(Tensor, Vec<Size>),
    Unary(Unary, Expr),
    /// Both operands have one type, except that a power's exponent may have any.
    Binary(Binary, Expr, Expr),
    Cast(CastMode, Expr),
    /// Chooses by a `bool`. Both sides are loaded, but a fault of arithmetic counts only on the chosen one.
    Select(Expr, Expr, Expr),
    /// Chooses by position. Only the chosen side is evaluated.
    Guard(Cond, Expr, Expr),
    Fold(Fold),
    /// Binds an index taken from data for the expression inside.
    Lookup(Lookup, Expr),
    Random(Distribution),
}

/// Compared by its bits.
#[derive(Clone, Copy, Debug)]
pub struct Literal(pub Scalar);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Unary {
    Neg,
    Abs,
    Sign,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Round,
    Sqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Sigmoid,
    /// `log(1 + exp(x))`, without overflow on the way.
    Softplus,
    /// Logical for `bool`, bitwise for integers.
    Not,
    IsNan,
}

impl Unary {
    /// Whether IEEE 754 leaves its last digits to the kernel.
    pub fn is_elementary(self) -> bool {
        use Unary::{Abs, Ceil, Floor, IsNan, Neg, Not, Round, Sign, Sqrt};
        !matches!(self, Neg | Abs | Sign | Floor | Ceil | Round | Sqrt | Not | IsNan)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate.
    Div,
    /// The remainder with the dividend's sign.
    Rem,
    /// The remainder with the divisor's sign.
    Mod,
    Pow,
    /// Execution gives NaN if either operand is; a runtime may give the other operand.
    Min,
    Max,
    /// Logical for `bool`, bitwise for integers.
    And,
    Or,
    Xor,
    /// Bits that are shifted out are dropped, which is no overflow.
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
    LessEqual,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum CastMode {
    /// To a float: rounds to nearest, and overflows. To an integer: truncates, and must fit. To `bool`: not zero.
    Plain,
    /// As `Plain`, but what does not fit becomes the nearest finite value. NaN becomes the integer 0.
    Saturate,
    /// Between integers: keeps the low bits, which is no overflow.
    Wrap,
    /// The same bits, read as another type of the same width.
    Bits,
}

/// Combines the body over each point of the loops, from 0 below each extent, at which the guard holds.
/// An extent may depend on the variables bound outside the fold.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Fold {
    pub op: FoldOp,
    pub loops: Vec<(Symbol, Size)>,
    pub guard: Cond,
    pub body: Expr,
    /// The operator's requirements ensure that there is a term. Execution checks this.
    pub inhabited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum FoldOp {
    Sum,
    /// The sum divided by the number of terms.
    Mean,
    Product,
    /// Of no terms: minus infinity, or the least integer.
    Max,
    Min,
    /// The row-major position, as an `int64`, of the first or last greatest term.
    ArgMax {
        last: bool,
    },
    ArgMin {
        last: bool,
    },
}

/// The variable takes the integer's value, brought into `0..extent` as the mode says.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Lookup {
    pub variable: Symbol,
    pub index: Expr,
    pub extent: Size,
    pub mode: LookupMode,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum LookupMode {
    /// An `index` obligation: it lies in `0..extent`.
    Strict,
    /// An `index` obligation: it lies in `-extent..extent`, and counts from the end if negative.
    FromEnd,
    /// The nearest valid index. The operator must require an extent of at least 1.
    Clamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Distribution {
    /// From 0 up to, but without, 1.
    Uniform,
    /// With mean 0 and deviation 1.
    Normal,
}

impl Expr {
    pub fn new(dtype: DType, kind: Kind) -> Self {
        Self { dtype, kind: Arc::new(kind) }
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The value as the type stores it.
    pub fn literal(dtype: DType, value: Scalar) -> Self {
        let stored = crate::encoding::decode(dtype, crate::encoding::encode(dtype, value));
        Self::new(dtype, Kind::Literal(Literal(stored)))
    }

    pub fn number(dtype: DType, value: f64) -> Self {
        Self::literal(dtype, Scalar::Float(value))
    }

    /// A number of this expression's type.
    pub fn like(&self, value: f64) -> Self {
        Self::number(self.dtype, value)
    }

    pub fn size(size: impl Into<Size>) -> Self {
        Self::new(DType::I64, Kind::Size(size.into()))
    }

    pub fn random(dtype: DType, distribution: Distribution) -> Self {
        Self::new(dtype, Kind::Random(distribution))
    }

    pub fn as_literal(&self) -> Option<Scalar> {
        if let Kind::Literal(Literal(value)) = self.kind() { Some(*value) } else { None }
    }

    pub fn unary(&self, op: Unary) -> Self {
        Self::new(if op == Unary::IsNan { DType::Bool } else { self.dtype }, Kind::Unary(op, self.clone()))
    }

    pub fn binary(&self, op: Binary, other: impl Operand) -> Self {
        let compares = matches!(op, Binary::Equal | Binary::Less | Binary::LessEqual);
        Self::new(if compares { DType::Bool } else { self.dtype }, Kind::Binary(op, self.clone(), other.beside(self)))
    }

    pub fn greater(&self, other: impl Operand) -> Self {
        other.beside(self).less(self)
    }

    pub fn greater_equal(&self, other: impl Operand) -> Self {
        other.beside(self).less_equal(self)
    }

    pub fn cast(&self, to: DType) -> Self {
        self.convert(to, CastMode::Plain)
    }

    pub fn convert(&self, to: DType, mode: CastMode) -> Self {
        if to == self.dtype { self.clone() } else { Self::new(to, Kind::Cast(mode, self.clone())) }
    }

    /// In `float32` if it is a narrower float.
    pub fn widened(&self) -> Self {
        self.cast(self.dtype.widened())
    }

    pub fn select(&self, then: Expr, otherwise: impl Operand) -> Self {
        let otherwise = otherwise.beside(&then);
        Self::new(then.dtype, Kind::Select(self.clone(), then, otherwise))
    }

    pub fn guard(cond: Cond, then: Expr, otherwise: impl Operand) -> Self {
        let otherwise = otherwise.beside(&then);
        match cond {
            Cond::Constant(true) if then.dtype == otherwise.dtype => then,
            Cond::Constant(false) if then.dtype == otherwise.dtype => otherwise,
            cond => Self::new(then.dtype, Kind::Guard(cond, then, otherwise)),
        }
    }

    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let children = match self.kind() {
            Kind::Literal(_) | Kind::Size(_) | Kind::Load(..) | Kind::Random(_) => [None; 3],
            Kind::Unary(_, a) | Kind::Cast(_, a) | Kind::Fold(Fold { body: a, .. }) => [Some(a), None, None],
            Kind::Binary(_, a, b) | Kind::Guard(_, a, b) | Kind::Lookup(Lookup { index: a, .. }, b) => {
                [Some(a), Some(b), None]
            }
            Kind::Select(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        children.into_iter().flatten()
    }

    /// Visits every part, outer ones first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Expr)) {
        visitor(self);
        self.children().for_each(|child| child.visit(visitor));
    }

    /// Whether the expression or any part of it is wanted.
    pub fn contains(&self, wanted: impl Fn(&Expr) -> bool + Copy) -> bool {
        wanted(self) || self.children().any(|child| child.contains(wanted))
    }

    /// The same operation on what `child` makes of its children, and `size` of its own sizes.
    pub fn rebuild(&self, child: &mut dyn FnMut(&Expr) -> Expr, size: &mut dyn FnMut(&Size) -> Size) -> Self {
        let kind = match self.kind() {
            Kind::Literal(_) | Kind::Random(_) => return self.clone(),
            Kind::Size(value) => Kind::Size(size(value)),
            Kind::Load(tensor, index) => Kind::Load(tensor.clone(), index.iter().map(size).collect()),
            Kind::Unary(op, a) => Kind::Unary(*op, child(a)),
            Kind::Binary(op, a, b) => Kind::Binary(*op, child(a), child(b)),
            Kind::Cast(mode, a) => Kind::Cast(*mode, child(a)),
            Kind::Select(cond, a, b) => Kind::Select(child(cond), child(a), child(b)),
            Kind::Guard(cond, a, b) => return Self::guard(cond.map_sizes(size), child(a), child(b)),
            Kind::Fold(fold) => Kind::Fold(Fold {
                loops: fold.loops.iter().map(|(variable, extent)| (variable.clone(), size(extent))).collect(),
                guard: fold.guard.map_sizes(size),
                body: child(&fold.body),
                ..*fold
            }),
            Kind::Lookup(lookup, body) => {
                let (index, extent) = (child(&lookup.index), size(&lookup.extent));
                Kind::Lookup(Lookup { index, extent, ..lookup.clone() }, child(body))
            }
        };
        Self::new(self.dtype, kind)
    }

    /// Replaces free symbols in every index, extent and guard.
    pub fn substitute(&self, value_of: &dyn Fn(&Symbol) -> Option<Size>) -> Self {
        self.rebuild(&mut |child| child.substitute(value_of), &mut |size| size.substitute(value_of))
    }
}

/// An expression, or a number that takes the type of the expression beside it.
pub trait Operand {
    fn beside(self, other: &Expr) -> Expr;
}

impl Operand for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl Operand for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl Operand for f64 {
    fn beside(self, other: &Expr) -> Expr {
        other.like(self)
    }
}

macro_rules! methods {
    (unary: $($name:ident $op:ident),*; binary: $($name2:ident $op2:ident),*) => {
        impl Expr {
            $(pub fn $name(&self) -> Self { self.unary(Unary::$op) })*
            $(pub fn $name2(&self, other: impl Operand) -> Self { self.binary(Binary::$op2, other) })*
        }
    };
}
methods! {
    unary: abs Abs, floor Floor, ceil Ceil, round Round, sqrt Sqrt, exp Exp, log Log, tanh Tanh, erf Erf, sigmoid Sigmoid;
    binary: pow Pow, min Min, max Max, and And, or Or, equal Equal, less Less, less_equal LessEqual
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Operand> ops::$trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$trait, other)
            }
        }

        impl<T: Operand> ops::$trait<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$trait, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.unary(Unary::Neg)
    }
}

impl Literal {
    fn bits(self) -> (bool, i128) {
        match self.0 {
            Scalar::Int(value) => (false, value),
            Scalar::Float(value) => (true, value.to_bits().into()),
        }
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}
