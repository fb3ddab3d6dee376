//! Scalar expressions as C. None has undefined behaviour, whatever the data.

use tensorproof_domains::size::Size;
use tensorproof_ir::stage::{Binary, Expr, Kind, Literal, Tensor, Unary};
use tensorproof_ir::{Class, DType, Scalar};
use tensorproof_loops::nest::Nest;

use crate::conversion::{converted, wrapped};
use crate::helpers::Helpers;
use crate::sizes::Notation;
use crate::syntax::{c_type, float_suffix, grouped, is_half, literal};
use crate::{Refusal, Result};

pub struct Values<'a> {
    pub nest: &'a Nest,
    pub notation: &'a Notation,
    pub helpers: &'a mut Helpers,
}

/// The result is `y`, operands are `x0`, `x1` and so on, and locals `t0`, `t1`.
pub fn tensor_name(nest: &Nest, tensor: &Tensor) -> String {
    match nest.operands.iter().position(|operand| operand.id == tensor.id) {
        Some(position) => format!("x{position}"),
        None if tensor.id == nest.result.id => "y".into(),
        None => format!("t{}", tensor.id.0 - 1 - nest.operands.iter().filter(|operand| operand.id < tensor.id).count()),
    }
}

pub fn is_local(nest: &Nest, tensor: &Tensor) -> bool {
    nest.operands.iter().chain([&nest.result]).all(|buffer| buffer.id != tensor.id)
}

/// The positions and dims of the axes that have more than one element.
pub fn axes(notation: &Notation, tensor: &Tensor, at: &[Size]) -> Result<(Vec<String>, Vec<String>)> {
    let axes = at.iter().zip(tensor.shape.iter()).filter(|(_, dim)| **dim != Size::ONE);
    axes.map(|(position, dim)| Ok((notation.size(position)?, notation.size(dim)?))).collect()
}

impl Values<'_> {
    pub fn element(&mut self, tensor: &Tensor, at: &[Size]) -> Result<String> {
        let (name, (positions, dims)) = (tensor_name(self.nest, tensor), axes(self.notation, tensor, at)?);
        Ok(match &positions[..] {
            _ if is_local(self.nest, tensor) => name,
            [] => format!("{name}[0]"),
            [position] => format!("{name}[{position}]"),
            _ => format!(
                "{name}[{}({})]",
                self.helpers.position(dims.len(), self.notation),
                [positions, dims].concat().join(", ")
            ),
        })
    }

    pub fn value(&mut self, expr: &Expr) -> Result<String> {
        c_type(expr.dtype)?;
        match expr.kind() {
            Kind::Literal(Literal(value)) => Ok(literal(expr.dtype, *value, true)),
            Kind::Size(size) => match size.as_constant() {
                Some(value) => Ok(literal(expr.dtype, Scalar::Int(value), true)),
                None => self.notation.size(size),
            },
            Kind::Load(tensor, at) => self.element(tensor, at),
            // Rounding to `float` on the way changes no sum, product, quotient or root.
            Kind::Unary(op, a) if is_half(a.dtype) => self.value(&a.widened().unary(*op).cast(expr.dtype)),
            Kind::Binary(op, a, b) if is_half(a.dtype) => {
                self.value(&a.widened().binary(*op, b.widened()).cast(expr.dtype))
            }
            Kind::Unary(op, a) => self.unary(*op, a),
            Kind::Binary(op, a, b) => self.binary(*op, a, b),
            Kind::Select(cond, a, b) => {
                Ok(format!("{} ? {} : {}", self.operand(cond)?, self.operand(a)?, self.operand(b)?))
            }
            Kind::Cast(mode, a) => match a.as_literal().filter(|_| is_half(a.dtype) && expr.dtype == DType::F32) {
                Some(value) => Ok(literal(expr.dtype, value, true)),
                None => {
                    let value = self.value(a)?;
                    converted(self.helpers, &value, a.dtype, expr.dtype, *mode)
                }
            },
            Kind::Random(_) => Err(Refusal::new("it draws random numbers")),
            Kind::Guard(..) | Kind::Fold(_) | Kind::Lookup(..) => {
                unreachable!("a nest has loops and branches for these")
            }
        }
    }

    fn operand(&mut self, expr: &Expr) -> Result<String> {
        Ok(grouped(&self.value(expr)?))
    }

    fn unary(&mut self, op: Unary, a: &Expr) -> Result<String> {
        let (dtype, zero) = (a.dtype, a.like(0.0));
        let suffix = float_suffix(dtype);
        let function = match (op, dtype.class()) {
            (Unary::Not, Class::Bool) => return Ok(format!("!{}", self.operand(a)?)),
            (Unary::Not, Class::Signed) => return self.value(&(a.like(-1.0) - a)),
            (Unary::Not, _) => return Ok(format!("({})~{}", c_type(dtype)?, self.operand(a)?)),
            (Unary::Neg, Class::Float(_)) => return Ok(format!("-{}", self.operand(a)?)),
            (Unary::Neg, _) => return self.value(&(zero - a)),
            (Unary::IsNan, Class::Float(_)) => return Ok(format!("isnan({}) != 0", self.value(a)?)),
            (Unary::IsNan, _) => return Ok(format!("((void){}, 0)", self.operand(a)?)),
            (Unary::Abs, Class::Float(_)) => format!("fabs{suffix}"),
            (Unary::Abs, Class::Signed) => return self.value(&a.max(zero - a)),
            (Unary::Sign, Class::Unsigned) => self.helpers.pure("sign", dtype, "a > 0 ? 1 : 0")?,
            (Unary::Sign, _) => self.helpers.pure("sign", dtype, "a > 0 ? 1 : a < 0 ? -1 : a")?,
            (Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Round, _) if !dtype.is_float() => return self.value(a),
            _ if !dtype.is_float() => return self.value(&a.cast(DType::F64).unary(op).cast(dtype)),
            (Unary::Round, _) => format!("nearbyint{suffix}"),
            (Unary::Sigmoid, _) => {
                let formula = format!("1 / (1 + exp{suffix}(-a))");
                self.helpers.meaning("sigmoid", dtype, &formula, "1.0 / (1.0 + \\exp(-a))")?
            }
            (Unary::Softplus, _) => {
                let formula = format!("(a > 0 ? a : 0) + log1p{suffix}(exp{suffix}(-fabs{suffix}(a)))");
                self.helpers.opaque("softplus", dtype, &formula)?
            }
            // The others have libm's names.
            _ => format!("{op:?}{suffix}").to_lowercase(),
        };
        Ok(format!("{function}({})", self.value(a)?))
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr) -> Result<String> {
        let (dtype, spelled) = (a.dtype, c_type(a.dtype)?);
        let (float, signed, suffix) = (dtype.is_float(), dtype.class() == Class::Signed, float_suffix(dtype));
        // The analysis has shown that what these formulas give for a bad operand reaches no output.
        let unless_bad = |sign: &str, by_minus_one: &str| match signed {
            true => format!("b == 0 ? 0 : b == -1 ? {by_minus_one} : a {sign} b"),
            false => format!("b == 0 ? 0 : a {sign} b"),
        };
        let name = format!("{op:?}").to_lowercase();
        let (name, formula) = match (op, infix(op)) {
            (Binary::Min | Binary::Max, _) => {
                let (name, sign) = if op == Binary::Min { ("min", '<') } else { ("max", '>') };
                let function = self.helpers.pure(name, dtype, &format!("a {sign} b ? a : b"))?;
                return Ok(format!("{function}({}, {})", self.value(a)?, self.value(b)?));
            }
            (Binary::Pow, _) if !float || b.dtype != dtype => {
                return self.value(&a.cast(DType::F64).pow(b.cast(DType::F64)).cast(dtype));
            }
            (Binary::Pow, _) => return Ok(format!("pow{suffix}({}, {})", self.value(a)?, self.value(b)?)),
            (Binary::Rem, _) if float => return Ok(format!("fmod{suffix}({}, {})", self.value(a)?, self.value(b)?)),
            (Binary::Mod, _) if float => {
                let rest = format!("fmod{suffix}(a, b)");
                ("mod", format!("{rest} != 0 && ({rest} < 0) != (b < 0) ? {rest} + b : {rest}"))
            }
            (Binary::Mod, _) if signed => {
                ("mod", "b == 0 || b == -1 ? 0 : a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b".into())
            }
            (Binary::Rem | Binary::Mod, _) => ("rem", unless_bad("%", "0")),
            (Binary::Div, _) if !float => ("div", {
                let negated = format!("a == INT{}_MIN ? a : -a", dtype.bits());
                unless_bad("/", &grouped(&negated))
            }),
            (Binary::Add | Binary::Sub | Binary::Mul, Some(sign)) if !float => (&*name, self.wrapping(dtype, sign)?),
            (Binary::And | Binary::Or | Binary::Xor, Some(sign)) if signed => (&*name, self.wrapping(dtype, sign)?),
            (Binary::And | Binary::Or, Some(sign)) if dtype == DType::Bool => {
                return Ok(format!("{} {sign}{sign} {}", self.operand(a)?, self.operand(b)?));
            }
            (_, Some(sign)) => return Ok(format!("{} {sign} {}", self.operand(a)?, self.operand(b)?)),
            (Binary::ShiftLeft, _) => {
                ("shl", format!("(uint64_t)b < {} ? ({spelled})((uint64_t)a << b) : 0", dtype.bits()))
            }
            _ => {
                ("shr", format!("(uint64_t)b < {} ? a >> b : {}", dtype.bits(), if signed { "-(a < 0)" } else { "0" }))
            }
        };
        Ok(format!("{}({}, {})", self.helpers.opaque(name, dtype, &formula)?, self.value(a)?, self.value(b)?))
    }

    /// An operation on the integers `a` and `b`, in unsigned arithmetic that is no wider than it must be.
    fn wrapping(&mut self, dtype: DType, sign: &str) -> Result<String> {
        let bits = dtype.bits().max(32);
        wrapped(self.helpers, &format!("(uint{bits}_t)a {sign} (uint{bits}_t)b"), dtype)
    }
}

/// The operator that C and ACSL both have for it.
pub fn infix(op: Binary) -> Option<&'static str> {
    Some(match op {
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::And => "&",
        Binary::Or => "|",
        Binary::Xor => "^",
        Binary::Equal => "==",
        Binary::Less => "<",
        Binary::LessEqual => "<=",
        _ => return None,
    })
}
