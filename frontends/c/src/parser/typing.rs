//! The typing of operations: conversions are made explicit, and what is not understood spreads outward.

use tensorproof_c_ir::{Arithmetic, Comparison, Expr, ExprKind, FloatType, IntType, Loc, Type};

use super::{Parser, unsupported};
use crate::lexer::Token;
use crate::{Parsed, fail};

pub fn integer(value: i128, ty: Type, loc: Loc) -> Expr {
    Expr::new(ExprKind::Int(value), ty, loc)
}

pub fn truth(kind: ExprKind, loc: Loc) -> Expr {
    Expr::new(kind, Type::INT, loc)
}

/// Evaluates the operands, and gives a value that compilers or machines decide.
fn unspecified(operands: Vec<Expr>, ty: Type, loc: Loc) -> Expr {
    after(operands, Expr::new(ExprKind::Unspecified, ty, loc))
}

/// The type of a pointer to the object, or to the part of it that has this type.
fn pointer_into(object: &Expr, part: &Type) -> Type {
    if matches!(object.kind, ExprKind::Volatile(_)) { Type::Volatile(part.clone().into()) } else { part.clone() }
        .pointer_to()
}

/// Returns from the caller with the first operand that is not understood.
macro_rules! understood {
    ($($operand:ident),*) => {$(
        if let Type::Opaque(what, _) = $operand.ty {
            let is_marked = matches!($operand.kind, ExprKind::Unsupported(_));
            return Ok(if is_marked { $operand } else { unsupported(what, $operand.loc) });
        }
    )*};
}
pub(super) use understood;

impl Parser<'_> {
    /// The expression where its value is wanted: an array gives the address of its first element.
    pub fn value(&mut self, expr: Expr) -> Expr {
        match &expr.ty {
            Type::Array(element, _) if expr.is_lvalue() => {
                let (ty, loc) = (pointer_into(&expr, element), expr.loc);
                Expr::new(ExprKind::Address(expr.into()), ty, loc)
            }
            Type::Array(..) => unsupported("an array inside a temporary struct", expr.loc),
            _ => expr,
        }
    }

    pub fn test(&mut self, expr: Expr) -> Parsed<Expr> {
        let expr = self.value(expr);
        match expr.ty {
            Type::Void | Type::Struct(_) => self.mismatch(expr.loc, "a condition cannot be", &[&expr.ty]),
            Type::Opaque(_, _) => self.convert(expr, &Type::INT),
            _ => Ok(expr),
        }
    }

    fn mismatch<T>(&self, loc: Loc, what: &str, types: &[&Type]) -> Parsed<T> {
        let names: Vec<String> = types.iter().map(|ty| format!("`{}`", self.unit.type_name(ty))).collect();
        fail(loc, format!("{what} {}", names.join(" and ")))
    }

    pub fn convert(&mut self, expr: Expr, to: &Type) -> Parsed<Expr> {
        let loc = expr.loc;
        self.cast(expr, to, loc)
    }

    pub fn cast(&mut self, expr: Expr, to: &Type, loc: Loc) -> Parsed<Expr> {
        let expr = self.value(expr);
        let refuse = |what: &str| Ok(Expr::new(ExprKind::Unsupported(what.into()), to.clone(), loc));
        let kind = match (&expr.ty, to, &expr.kind) {
            (Type::Opaque(_, _), _, ExprKind::Unsupported(_)) => return Ok(Expr { ty: to.clone(), ..expr }),
            (Type::Opaque(what, _), _, _) | (_, Type::Opaque(what, _), _) => return refuse(what),
            (from, _, _) if from == to => return Ok(expr),
            (_, Type::Void, _) => ExprKind::Cast(expr.into()),
            (_, _, ExprKind::Unspecified) => ExprKind::Unspecified,
            (_, Type::Int(int), ExprKind::Int(value)) if int.holds(*value) => ExprKind::Int(*value),
            (_, Type::Integer, ExprKind::Int(value)) => ExprKind::Int(*value),
            (_, Type::Float(_) | Type::Real, ExprKind::Int(value)) if value.abs() < 1 << 53 => {
                ExprKind::Float(*value as f64)
            }
            (Type::Float(FloatType::Double), Type::Float(FloatType::Single), ExprKind::Float(value)) => {
                ExprKind::Float(*value)
            }
            (from, _, _) if from.is_number() && to.is_number() => ExprKind::Cast(expr.into()),
            (_, Type::Pointer(_), ExprKind::Null) => ExprKind::Null,
            (from, Type::Pointer(_), _) if from.is_integer() => match expr.constant() {
                Some(0) => ExprKind::Null,
                _ => return Ok(unspecified(vec![expr], to.clone(), loc)),
            },
            (Type::Pointer(_), Type::Pointer(_), _) => ExprKind::Cast(expr.into()),
            (Type::Pointer(_), _, _) if to.is_bool() => ExprKind::Cast(expr.into()),
            (Type::Pointer(_), Type::Int(_), _) if !self.in_annotation => {
                return Ok(unspecified(vec![expr], to.clone(), loc));
            }
            (Type::Pointer(_), _, _) if to.is_integer() => return refuse("a pointer as an integer in an annotation"),
            (from, _, _) => return self.mismatch(loc, "there is no conversion between", &[from, to]),
        };
        Ok(Expr::new(kind, to.clone(), loc))
    }

    fn promotion(&self, ty: &Type) -> Type {
        match ty {
            Type::Int(_) if self.in_annotation => Type::Integer,
            Type::Float(_) if self.in_annotation => Type::Real,
            Type::Int(int) if int.bits < 32 => Type::INT,
            Type::Int(int) => Type::Int(IntType::new(int.bits.next_power_of_two(), int.signed)),
            _ => ty.clone(),
        }
    }

    pub fn promoted(&mut self, expr: Expr) -> Parsed<Expr> {
        understood!(expr);
        if !expr.ty.is_number() {
            return self.mismatch(expr.loc, "expected a number, but this is", &[&expr.ty]);
        }
        let ty = self.promotion(&expr.ty);
        self.convert(expr, &ty)
    }

    /// C's usual arithmetic conversions.
    fn common_type(&self, a: &Type, b: &Type) -> Type {
        match (self.promotion(a), self.promotion(b)) {
            (Type::Real, _) | (_, Type::Real) => Type::Real,
            (Type::Float(a), Type::Float(b)) => Type::Float(a.max(b)),
            (float @ Type::Float(_), _) | (_, float @ Type::Float(_)) => float,
            (Type::Int(a), Type::Int(b)) => Type::Int(std::cmp::max_by_key(a, b, |int| (int.bits, !int.signed))),
            _ => Type::Integer,
        }
    }

    pub fn arithmetic(&mut self, operation: Arithmetic, a: Expr, b: Expr, loc: Loc) -> Parsed<Expr> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        let (a, b) = (self.value(a), self.value(b));
        understood!(a, b);
        match (operation, &a.ty, &b.ty) {
            (Add | Subtract, Type::Pointer(_), index) if index.is_integer() => {
                return self.offset(a, operation, b, loc);
            }
            (Add, index, Type::Pointer(_)) if index.is_integer() => return self.offset(b, operation, a, loc),
            (Subtract, Type::Pointer(pointee), Type::Pointer(_)) if *pointee.unqualified() == Type::Void => {
                let (a, b) = (self.convert(a, &Type::BYTE.pointer_to())?, self.convert(b, &Type::BYTE.pointer_to())?);
                return self.arithmetic(operation, a, b, loc);
            }
            (Subtract, Type::Pointer(pointee), Type::Pointer(_)) => {
                if self.unit.fixed_size(pointee).is_none_or(|size| size == 0) {
                    return Ok(unsupported("the distance between these pointers", loc));
                }
                return Ok(Expr::new(
                    ExprKind::Distance(a.into(), b.into()),
                    Type::Int(self.unit.abi.ptrdiff_t()),
                    loc,
                ));
            }
            (Add | Subtract | Multiply | Divide, a, b) if a.is_number() && b.is_number() => {}
            (_, a, b) if a.is_integer() && b.is_integer() => {}
            (_, a, b) => return self.mismatch(loc, "this operator does not apply to", &[a, b]),
        }
        let (a, b) = if operation.is_shift() {
            (self.promoted(a)?, self.promoted(b)?)
        } else {
            let ty = self.common_type(&a.ty, &b.ty);
            (self.convert(a, &ty)?, self.convert(b, &ty)?)
        };
        let ty = a.ty.clone();
        if ty == Type::Float(FloatType::Half) {
            // Some compilers round each such operation, and others keep a `float` until it is assigned.
            return Ok(unspecified(vec![a, b], Type::Float(FloatType::Single), loc));
        }
        Ok(Expr::new(ExprKind::Arithmetic(operation, a.into(), b.into()), ty, loc))
    }

    fn offset(&mut self, pointer: Expr, direction: Arithmetic, index: Expr, loc: Loc) -> Parsed<Expr> {
        if pointer.ty.pointee() == Some(&Type::Void) {
            // GNU C counts bytes.
            let (ty, bytes) = (pointer.ty.clone(), self.convert(pointer, &Type::BYTE.pointer_to())?);
            return self.offset(bytes, direction, index, loc).and_then(|moved| self.convert(moved, &ty));
        } else if pointer.ty.pointee().and_then(|pointee| self.unit.size_factors(pointee)).is_none() {
            return Ok(unsupported(format!("arithmetic on `{}`", self.unit.type_name(&pointer.ty)), loc));
        }
        let mut index = self.convert(index, &Type::Integer)?;
        if direction == Arithmetic::Subtract {
            let zero = integer(0, Type::Integer, loc);
            index = Expr::new(ExprKind::Arithmetic(direction, zero.into(), index.into()), Type::Integer, loc);
        }
        let ty = pointer.ty.clone();
        Ok(Expr::new(ExprKind::Offset(pointer.into(), index.into()), ty, loc))
    }

    pub fn negate(&mut self, operand: Expr, loc: Loc) -> Parsed<Expr> {
        let operand = self.promoted(operand)?;
        let zero = match (&operand.kind, &operand.ty) {
            (ExprKind::Float(value), _) => return Ok(Expr { kind: ExprKind::Float(-value), loc, ..operand }),
            (ExprKind::Int(value @ 0..), Type::Integer | Type::Int(IntType { signed: true, .. })) => {
                return Ok(integer(-value, operand.ty, loc));
            }
            // Subtracting from a negative zero negates every float, zeros too.
            (_, Type::Float(_) | Type::Real) => ExprKind::Float(-0.0),
            _ => ExprKind::Int(0),
        };
        understood!(operand);
        self.arithmetic(Arithmetic::Subtract, Expr::new(zero, operand.ty.clone(), loc), operand, loc)
    }

    /// Gives two values one type, as a comparison or a conditional does.
    fn unify(&mut self, a: Expr, b: Expr, loc: Loc) -> Parsed<(Expr, Expr)> {
        let ty = match (&a.ty, &b.ty) {
            (_, Type::Pointer(pointee)) if a.ty.pointee().is_some() && matches!(**pointee, Type::Volatile(_)) => {
                b.ty.clone()
            }
            (x, y) if x.is_number() && y.is_number() => self.common_type(x, y),
            (Type::Pointer(_), Type::Pointer(pointee)) if matches!(a.kind, ExprKind::Null) || pointee.is_raw() => {
                if matches!(b.kind, ExprKind::Null) { a.ty.clone() } else { b.ty.clone() }
            }
            (pointer @ Type::Pointer(_), _) | (_, pointer @ Type::Pointer(_)) => pointer.clone(),
            (Type::Void, _) | (_, Type::Void) => Type::Void,
            (x, y) if x == y => x.clone(),
            (x, y) => return self.mismatch(loc, "there is no common type of", &[x, y]),
        };
        Ok((self.convert(a, &ty)?, self.convert(b, &ty)?))
    }

    pub fn compare(&mut self, comparison: Comparison, a: Expr, b: Expr, loc: Loc) -> Parsed<Expr> {
        let (a, b) = (self.value(a), self.value(b));
        understood!(a, b);
        match self.unify(a, b, loc)? {
            (a, _) if self.in_annotation && matches!(a.ty, Type::Struct(_)) => {
                Ok(unsupported("comparing structs", loc))
            }
            (a, _) if matches!(a.ty, Type::Struct(_) | Type::Void) => self.mismatch(loc, "cannot compare", &[&a.ty]),
            (a, b) => Ok(truth(ExprKind::Compare(comparison, a.into(), b.into()), loc)),
        }
    }

    pub fn choice(&mut self, test: Expr, a: Expr, b: Expr, loc: Loc) -> Parsed<Expr> {
        let (test, a, b) = (self.test(test)?, self.value(a), self.value(b));
        understood!(a, b);
        let (a, b) = self.unify(a, b, loc)?;
        let ty = a.ty.clone();
        Ok(Expr::new(ExprKind::Conditional(test.into(), a.into(), b.into()), ty, loc))
    }

    pub fn assign(
        &mut self,
        target: Expr,
        operation: Option<Arithmetic>,
        mut value: Expr,
        yields_old: bool,
        loc: Loc,
    ) -> Parsed<Expr> {
        understood!(target);
        let is_const = matches!(target.kind, ExprKind::Variable(id) if self.unit[id].is_const);
        if !target.is_lvalue() || is_const || matches!(target.ty, Type::Array(..) | Type::Void) {
            return fail(target.loc, "this cannot be assigned to");
        }
        let ty = target.ty.clone();
        if let Some(operation) = operation {
            value = self.arithmetic(operation, Expr::new(ExprKind::Current, ty.clone(), target.loc), value, loc)?;
        }
        let (target, value) = (target.into(), self.convert(value, &ty)?.into());
        Ok(Expr::new(ExprKind::Assign { target, value, updates: operation.is_some(), yields_old }, ty, loc))
    }

    pub fn dereference(&mut self, pointer: Expr, loc: Loc) -> Parsed<Expr> {
        let pointer = self.value(pointer);
        understood!(pointer);
        match pointer.ty.pointee().cloned() {
            Some(Type::Opaque(what, _)) => Ok(unsupported(what, loc)),
            Some(Type::Function(_)) => Ok(pointer),
            Some(ty) if self.lacks_layout(&ty) => Ok(unsupported("the layout of this type", loc)),
            Some(ty) if ty != Type::Void => {
                let is_volatile =
                    matches!(&pointer.ty, Type::Pointer(pointee) if matches!(**pointee, Type::Volatile(_)));
                Ok(self.volatile_if(is_volatile, Expr::new(ExprKind::Deref(pointer.into()), ty, loc)))
            }
            _ => self.mismatch(loc, "expected a pointer to an object, but this is", &[&pointer.ty]),
        }
    }

    /// An annotation reads memory as it is.
    pub fn volatile_if(&self, is_volatile: bool, object: Expr) -> Expr {
        let (ty, loc) = (object.ty.clone(), object.loc);
        if is_volatile && !self.in_annotation { Expr::new(ExprKind::Volatile(object.into()), ty, loc) } else { object }
    }

    pub fn address(&mut self, object: Expr, loc: Loc) -> Parsed<Expr> {
        understood!(object);
        match object.kind {
            ExprKind::Deref(pointer) => return Ok(Expr { loc, ..*pointer }),
            ExprKind::Address(_) if matches!(object.ty.pointee(), Some(Type::Function(_))) => return Ok(object),
            _ if object.is_lvalue() => {}
            _ => return fail(loc, "this has no address"),
        }
        if let Some(id) = object.root_variable() {
            self.unit[id].address_taken = true;
        }
        let ty = pointer_into(&object, &object.ty);
        Ok(Expr::new(ExprKind::Address(object.into()), ty, loc))
    }

    pub fn field(&mut self, whole: Expr, name: Token, loc: Loc) -> Parsed<Expr> {
        understood!(whole);
        if self.lacks_layout(&whole.ty) {
            return Ok(unsupported("the layout of this type", loc));
        }
        let Some(route) = self.route_to(&whole.ty, name.text) else {
            return self.mismatch(name.loc, &format!("there is no field `{}` in", name.text), &[&whole.ty]);
        };
        let (mut is_volatile, mut part) = match whole.kind {
            ExprKind::Volatile(inner) => (true, *inner),
            _ => (false, whole),
        };
        for position in route {
            if let Type::Struct(id) = part.ty {
                let field = &self.unit[id].fields[position];
                is_volatile |= field.is_volatile;
                part = Expr::new(ExprKind::Member(part.into(), field.offset), field.ty.clone(), loc);
            }
        }
        Ok(if let Type::Opaque(what, _) = part.ty {
            unsupported(what, loc)
        } else {
            self.volatile_if(is_volatile, part)
        })
    }
}

/// The value, once the others have been evaluated.
pub fn after(effects: Vec<Expr>, value: Expr) -> Expr {
    effects.into_iter().rfold(value, |value, effect| {
        let (ty, loc) = (value.ty.clone(), value.loc);
        Expr::new(ExprKind::Comma(effect.into(), value.into()), ty, loc)
    })
}
