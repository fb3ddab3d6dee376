//! Rejects stages whose operands have the wrong types or ranks, so that no machine meets one.

use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Binary, CastMode, Definition, Expr, FoldOp, Kind, Lookup, Unary};
use tensorproof_ir::{Class, DType};

use crate::Result;
use crate::machine::ensure;

pub fn check(dtype: DType, shape: &[Size], definition: &Definition) -> Result<()> {
    match definition {
        Definition::Scatter(scatter) => {
            same(dtype, scatter.base.dtype)?;
            same(dtype, scatter.value.dtype)?;
            ranks(shape.len(), scatter.at.len())?;
            scatter.combine.iter().try_for_each(|op| binary(*op, &scatter.value, &scatter.value))?;
            scatter.lookups.iter().try_for_each(lookup)?;
        }
        Definition::Drawn(sources) => sources.iter().try_for_each(|source| same(dtype, source.dtype))?,
        Definition::Between(low, high) | Definition::Lemma { low, high, .. } => {
            same(dtype, low.dtype)?;
            same(dtype, high.dtype)?;
        }
        _ => {}
    }
    definition.expressions().into_iter().try_for_each(expression)
}

fn expression(expr: &Expr) -> Result<()> {
    expr.children().try_for_each(expression)?;
    match expr.kind() {
        Kind::Literal(_) | Kind::Size(_) => Ok(()),
        Kind::Load(tensor, index) => ranks(tensor.rank(), index.len()),
        Kind::Unary(Unary::Not, a) => takes(is_discrete(a.dtype), a.dtype),
        Kind::Unary(Unary::Neg | Unary::Abs | Unary::Sign, a) => takes(is_number(a.dtype), a.dtype),
        Kind::Unary(_, a) => takes(a.dtype.is_float(), a.dtype),
        Kind::Binary(op, a, b) => binary(*op, a, b),
        Kind::Cast(mode, a) => {
            let allowed = match mode {
                CastMode::Plain | CastMode::Saturate => ![a.dtype, expr.dtype].into_iter().any(is_opaque),
                CastMode::Wrap => a.dtype.is_integer() && expr.dtype.is_integer(),
                CastMode::Bits => a.dtype.bits() == expr.dtype.bits(),
            };
            ensure(allowed, || format!("{} cannot be converted to {}", a.dtype, expr.dtype))
        }
        Kind::Select(cond, a, b) => takes(cond.dtype == DType::Bool, cond.dtype).and(same(a.dtype, b.dtype)),
        Kind::Guard(_, a, b) => same(a.dtype, b.dtype),
        Kind::Fold(fold) => match fold.op {
            FoldOp::Sum | FoldOp::Mean | FoldOp::Product => takes(is_number(fold.body.dtype), fold.body.dtype),
            _ => takes(!is_opaque(fold.body.dtype), fold.body.dtype),
        },
        Kind::Lookup(bound, _) => lookup(bound),
        Kind::Random(_) => takes(expr.dtype.is_float(), expr.dtype),
    }
}

fn binary(op: Binary, a: &Expr, b: &Expr) -> Result<()> {
    match op {
        Binary::Pow => return takes(is_number(a.dtype), a.dtype).and(takes(is_number(b.dtype), b.dtype)),
        Binary::And | Binary::Or | Binary::Xor => takes(is_discrete(a.dtype), a.dtype),
        Binary::ShiftLeft | Binary::ShiftRight => takes(a.dtype.is_integer(), a.dtype),
        Binary::Equal | Binary::Less | Binary::LessEqual | Binary::Min | Binary::Max => {
            takes(!is_opaque(a.dtype), a.dtype)
        }
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Rem | Binary::Mod => {
            takes(is_number(a.dtype), a.dtype)
        }
    }?;
    same(a.dtype, b.dtype)
}

fn lookup(lookup: &Lookup) -> Result<()> {
    ensure(lookup.index.dtype.is_integer(), || format!("indices must be integers, not {}", lookup.index.dtype))
}

fn is_number(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_integer()
}

fn is_discrete(dtype: DType) -> bool {
    dtype.limits().is_some()
}

fn is_opaque(dtype: DType) -> bool {
    dtype.class() == Class::Opaque
}

fn takes(allowed: bool, dtype: DType) -> Result<()> {
    ensure(allowed, || format!("the operator does not take {dtype} here"))
}

fn same(a: DType, b: DType) -> Result<()> {
    ensure(a == b, || format!("the operands must have one type, but they are {a} and {b}"))
}

fn ranks(found: usize, needed: usize) -> Result<()> {
    ensure(found == needed, || format!("an operand has rank {found} where rank {needed} is needed"))
}
