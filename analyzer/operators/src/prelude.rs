//! What nearly every file of operators needs.

pub use tensorproof_domains::size::{Cond, Size};
pub use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Index, LookupMode, Tensor, Unary};
pub use tensorproof_ir::{Array, DType, Rule, Scalar};

pub use crate::context::{Cx, axis_of};
pub use crate::machine::{ensure, invalid, unsupported};
pub use crate::onnxruntime::differences::{filled, is_empty};
pub(crate) use crate::operator::table;
pub(crate) use crate::parts::build::sizes;
pub use crate::parts::build::{ROOM, inserted, joined, number, removed, replaced};
pub use crate::parts::operands::{axes_of, dims, floats_only, min_rank};
pub use crate::{Operator, Remark, Result};
