//! Calls, and pointers to functions.

use std::sync::Arc;

use tensorproof_c_ir::{
    Builtin, Expr, ExprKind, Extent, FloatType, FunctionId, Loc, Prototype, Storage, Type, Variable,
};

use super::typing::understood;
use super::{Meaning, Parser, unsupported};
use crate::lexer::Token;
use crate::{Parsed, fail};

/// The arguments for a `...` are passed as a pointer to an array of these.
pub const SLOT: Type = Type::Opaque("a variadic argument", Some(SLOT_BYTES));
const SLOT_BYTES: u64 = 8;

impl<'a> Parser<'a> {
    pub fn call(&mut self, name: Token<'a>) -> Parsed<Expr> {
        let id = match self.meaning(name.text) {
            Some(Meaning::Function(id)) => *id,
            _ => self.declare_function(name, Vec::new(), Type::INT, true),
        };
        self.expect("(")?;
        let given = self.list(")", Self::assignment)?;
        let (prototype, loc) = (self.prototype_of(id), self.since(name.loc));
        if self.unit[id].builtin == Some(Builtin::Print) {
            let output = self.formatted(given, &mut Vec::new(), loc)?;
            let output = self.convert(output, &Type::Void)?;
            return Ok(Expr::new(ExprKind::Call(id, vec![output]), Type::INT, loc));
        }
        let arguments = self.arguments(&prototype, given, &format!("`{}`", name.text), loc)?;
        Ok(typed_call(ExprKind::Call(id, arguments), prototype.result, loc))
    }

    /// A call of one of the functions that the built-in headers are made of.
    pub fn call_library(&mut self, name: &str, given: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        let Some(&Meaning::Function(id)) = self.meaning(name) else {
            return fail(loc, format!("`{name}` is not declared"));
        };
        let prototype = self.prototype_of(id);
        let arguments = self.arguments(&prototype, given, name, loc)?;
        Ok(typed_call(ExprKind::Call(id, arguments), prototype.result, loc))
    }

    /// The `(` has been read.
    pub fn call_through(&mut self, pointer: Expr) -> Parsed<Expr> {
        let (given, pointer) = (self.list(")", Self::assignment)?, self.value(pointer));
        let loc = self.since(pointer.loc);
        understood!(pointer);
        let Some(Type::Function(prototype)) = pointer.ty.pointee().cloned() else {
            return fail(pointer.loc, "this is not a function");
        };
        let arguments = self.arguments(&prototype, given, "this function", loc)?;
        Ok(typed_call(ExprKind::CallThrough(pointer.into(), arguments), prototype.result.clone(), loc))
    }

    pub fn function_address(&mut self, id: FunctionId, loc: Loc) -> Expr {
        let code = self.unit[id].code.unwrap_or_else(|| {
            let variable = Variable::new(&self.unit[id].name, Type::BYTE, loc, Storage::Static(Some(Vec::new())));
            self.unit.add_variable(Variable { is_const: true, ..variable })
        });
        self.unit[id].code = Some(code);
        let ty = Type::Function(self.prototype_of(id).into()).pointer_to();
        Expr::new(ExprKind::Address(Expr::new(ExprKind::Variable(code), Type::BYTE, loc).into()), ty, loc)
    }

    fn prototype_of(&self, id: FunctionId) -> Prototype {
        let function = &self.unit[id];
        let parameters = function.parameters.iter().map(|parameter| self.unit[*parameter].ty.clone()).collect();
        Prototype { result: function.result.clone(), parameters, is_variadic: function.is_variadic }
    }

    fn arguments(&mut self, prototype: &Prototype, mut given: Vec<Expr>, name: &str, loc: Loc) -> Parsed<Vec<Expr>> {
        let has_slots = prototype.is_variadic && !prototype.parameters.is_empty();
        let wanted = &prototype.parameters[..prototype.parameters.len() - usize::from(has_slots)];
        if given.len() < wanted.len() || (given.len() > wanted.len() && !prototype.is_variadic) {
            return fail(loc, format!("{name} takes {} arguments, but is given {}", wanted.len(), given.len()));
        }
        let extra = given.split_off(wanted.len()).into_iter().map(|argument| self.by_default(argument));
        let extra = extra.collect::<Parsed<Vec<_>>>()?;
        let mut arguments = given
            .into_iter()
            .zip(wanted)
            .map(|(argument, ty)| self.convert(argument, ty))
            .collect::<Parsed<Vec<_>>>()?;
        arguments.extend(if has_slots { vec![self.slots(extra, loc)] } else { extra });
        Ok(arguments)
    }

    /// C's default promotions of an argument.
    pub fn by_default(&mut self, argument: Expr) -> Parsed<Expr> {
        let argument = self.value(argument);
        match argument.ty {
            Type::Float(_) => self.convert(argument, &Type::Float(FloatType::Double)),
            Type::Int(_) => self.promoted(argument),
            _ => Ok(argument),
        }
    }

    fn slots(&mut self, values: Vec<Expr>, loc: Loc) -> Expr {
        if values.iter().any(|value| matches!(value.ty, Type::Struct(_))) {
            return Expr { ty: SLOT.pointer_to(), ..unsupported("a struct as a variadic argument", loc) };
        }
        let ty = Type::Array(Arc::new(SLOT), Extent::Fixed(values.len() as u64));
        let id = self.unit.add_variable(Variable::new("the variadic arguments", ty.clone(), loc, Storage::Automatic));
        let parts: Vec<_> = (0..).map(|at| at * SLOT_BYTES).zip(values).collect();
        self.value(Expr::new(ExprKind::Compound(id, parts.into()), ty, loc))
    }
}

fn typed_call(call: ExprKind, result: Type, loc: Loc) -> Expr {
    if let Type::Opaque(what, _) = result { unsupported(what, loc) } else { Expr::new(call, result, loc) }
}
