//! Stages: the one definition from which an operator's shape, obligations, loop nest, execution and
//! value range all follow.
//!
//! A stage defines one tensor. In its expression, `Symbol::Loop(k)` for `k` below the rank is the
//! position along axis `k`; folds and lookups bind the numbers above that, each number once.

mod expr;
mod index;
mod plan;

use std::sync::Arc;

pub use expr::{Binary, CastMode, Distribution, Expr, Fold, FoldOp, Kind, Literal, Lookup, LookupMode, Operand, Unary};
pub use index::Index;
pub use plan::{Plan, PlanNode, Step};
use rustc_hash::FxHashSet;
use tensorproof_domains::size::{Cond, Size, Symbol};

use crate::{Array, DType};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct TensorId(pub usize);

/// A handle to a tensor that a machine has defined.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Tensor {
    pub id: TensorId,
    pub dtype: DType,
    pub shape: Arc<[Size]>,
}

impl Tensor {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> Size {
        Size::product(&*self.shape)
    }

    /// The element at one index for each axis.
    pub fn at(&self, index: &[Size]) -> Expr {
        Expr::new(self.dtype, Kind::Load(self.clone(), index.to_vec()))
    }

    /// The shape, if every dim is a constant.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(Size::as_usize).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Definition {
    Constant(Array),
    /// Each element is the expression at its position.
    Map(Expr),
    /// The same elements in row-major order, under another shape with as many.
    Reshape(Tensor),
    Scatter(Box<Scatter>),
    /// The same tensor, with a lemma: each element that is not NaN lies between the two expressions
    /// at its position. Whoever states one answers for it; execution ignores it.
    Lemma {
        of: Tensor,
        low: Expr,
        high: Expr,
    },

    // The rest describe tensors without computing them, so only the analysis meets them.
    /// An input of the model, by name.
    Input(String),
    /// Each element is some element of one of these.
    Drawn(Vec<Tensor>),
    /// Each element lies between the two expressions at its position, or is NaN where one may be.
    Between(Expr, Expr),
    /// Any values of the type, NaN and the infinities included.
    Unknown,
}

/// A copy of `base` in which, for each point of the loops in row-major order, the lookups are bound
/// and, where the guard holds, the element `at` is replaced by the value or combined with it.
///
/// Its loop variables are `Symbol::Loop(0..extents.len())`; the result's own axes have none.
#[derive(Clone, Debug)]
pub struct Scatter {
    pub base: Tensor,
    pub extents: Vec<Size>,
    pub lookups: Vec<Lookup>,
    pub guard: Cond,
    pub at: Vec<Size>,
    pub value: Expr,
    pub combine: Option<Binary>,
    /// Whether the operator leaves the order of the writes open, so that two to one element are a fault.
    pub unordered: bool,
}

impl Definition {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Map(expr) => vec![expr],
            Self::Scatter(scatter) => {
                scatter.lookups.iter().map(|lookup| &lookup.index).chain([&scatter.value]).collect()
            }
            Self::Lemma { low, high, .. } | Self::Between(low, high) => vec![low, high],
            Self::Constant(_) | Self::Reshape(_) | Self::Input(_) | Self::Drawn(_) | Self::Unknown => Vec::new(),
        }
    }

    /// The tensors that it reads, each once.
    pub fn operands(&self) -> Vec<&Tensor> {
        let mut operands = match self {
            Self::Reshape(of) | Self::Lemma { of, .. } => vec![of],
            Self::Scatter(scatter) => vec![&scatter.base],
            Self::Drawn(sources) => sources.iter().collect(),
            _ => Vec::new(),
        };
        for expr in self.expressions() {
            expr.visit(&mut |part| {
                if let Kind::Load(tensor, _) = part.kind() {
                    operands.push(tensor);
                }
            });
        }
        let mut seen = FxHashSet::default();
        operands.retain(|operand| seen.insert(operand.id));
        operands
    }
}

/// The loop variable of an axis.
pub fn axis_variable(axis: usize) -> Symbol {
    Symbol::Loop(axis as u32)
}
