//! The operators of the default domain that are a few stages each, and the parts that all operators are built from.

pub mod broadcast;
pub mod build;
pub mod operands;

pub mod activation;
pub mod bespoke;
pub mod cast;
pub mod contract;
pub mod convolution;
mod einsum;
pub mod generate;
pub mod index;
mod map;
pub mod normalise;
pub mod pool;
pub mod reduce;
mod reshape;
pub mod resize;
pub mod slice;
pub mod text;
pub mod view;
pub mod window;

use crate::Operator;

pub const FAMILIES: &[(&str, &[Operator])] = &[
    ("map", map::OPERATORS),
    ("map", activation::OPERATORS),
    ("map", cast::OPERATORS),
    ("view", reshape::OPERATORS),
    ("view", slice::OPERATORS),
    ("view", view::OPERATORS),
    ("generate", generate::OPERATORS),
    ("reduce", reduce::OPERATORS),
    ("normalise", normalise::OPERATORS),
    ("window", convolution::OPERATORS),
    ("window", pool::OPERATORS),
    ("contract", contract::OPERATORS),
    ("contract", einsum::OPERATORS),
    ("index", index::OPERATORS),
    ("sample", resize::OPERATORS),
    ("bespoke", bespoke::OPERATORS),
    ("text", text::OPERATORS),
];

/// What nearly every file of operators needs.
pub mod prelude {
    pub use tensorproof_domains::size::{Cond, Size};
    pub use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Index, LookupMode, Tensor, Unary};
    pub use tensorproof_ir::{Array, DType, Rule, Scalar};

    pub(crate) use super::build::sizes;
    pub use super::build::{inserted, joined, number, removed, replaced};
    pub use super::operands::{axes_of, dims, floats_only, min_rank};
    pub use crate::context::{Cx, axis_of};
    pub use crate::machine::{ensure, invalid, unsupported};
    pub(crate) use crate::operator::table;
    pub use crate::{Operator, Remark, Result};
}
