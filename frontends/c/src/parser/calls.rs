//! Calls, pointers to functions, and the formats of `printf`.

use std::sync::Arc;

use tensorproof_c_ir::{
    Arithmetic, Builtin, Expr, ExprKind, Extent, FloatType, FunctionId, Loc, Prototype, Storage, Type, Variable,
};

use super::typing::{after, integer, understood};
use super::{Meaning, Parser, unsupported};
use crate::lexer::Token;
use crate::{Parsed, fail};

/// The arguments for a `...` are passed as a pointer to an array of these.
pub const SLOT: Type = Type::Opaque("a variadic argument", Some(SLOT_BYTES));
const SLOT_BYTES: u64 = 8;

/// The most characters that a number takes beside its precision: those of the largest double, with sign and point.
const LONGEST_FLOAT: i128 = 317;
const LONGEST_INTEGER: i128 = 24;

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
            let output = self.formatted(given, loc)?;
            let output = self.convert(output, &Type::Void)?;
            return Ok(Expr::new(ExprKind::Call(id, vec![output]), Type::INT, loc));
        }
        let arguments = self.arguments(&prototype, given, &format!("`{}`", name.text), loc)?;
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
    fn by_default(&mut self, argument: Expr) -> Parsed<Expr> {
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

    /// How many bytes come before the zero of a string.
    pub fn length(&mut self, text: Expr, ty: Type, loc: Loc) -> Parsed<Expr> {
        let text = self.convert(text, &Type::Int(self.unit.abi.char()).pointer_to())?;
        Ok(match self.literal_text(&text) {
            Some(bytes) => integer(bytes.len() as i128, ty, loc),
            None => Expr::new(ExprKind::Length(text.into()), ty, loc),
        })
    }

    fn literal_text(&self, pointer: &Expr) -> Option<Vec<u8>> {
        let ExprKind::Address(array) = &pointer.without_casts().kind else { return None };
        let ExprKind::Variable(id) = array.kind else { return None };
        let Storage::Static(Some(parts)) = &self.unit[id].storage else { return None };
        let is_in_order = parts.iter().zip(0..).all(|((offset, _), at)| *offset == at);
        let is_ended = self.unit.fixed_size(&array.ty) > Some(parts.len() as u64);
        (self.unit[id].is_const && array.ty.is_raw() && is_in_order && is_ended).then_some(())?;
        let bytes: Option<Vec<u8>> = parts.iter().map(|(_, part)| Some(part.constant()? as u8)).collect();
        Some(bytes?.into_iter().take_while(|byte| *byte != 0).collect())
    }

    /// Evaluates the arguments of a format and reads its strings. The value is the most characters that it can give.
    pub fn formatted(&mut self, given: Vec<Expr>, loc: Loc) -> Parsed<Expr> {
        let mut given =
            given.into_iter().map(|argument| self.by_default(argument)).collect::<Parsed<Vec<_>>>()?.into_iter();
        let Some(format) = given.next().and_then(|format| self.literal_text(&format)) else {
            return Ok(unsupported("a format that is not a literal", loc));
        };
        let number = |value: i128| integer(value, Type::Integer, loc);
        let used = |value: Expr, most: i128| after(vec![value], number(most));
        let (mut rest, mut fixed, mut lengths) = (&format[..], 0, Vec::new());
        while let Some(at) = rest.iter().position(|byte| *byte == b'%') {
            let tail = &rest[at + 1..];
            let (flags, tail) =
                tail.split_at(tail.iter().take_while(|byte| b"-+ #'.*0123456789".contains(byte)).count());
            let (size, tail) = tail.split_at(tail.iter().take_while(|byte| b"hlqjzt".contains(byte)).count());
            let widths = String::from_utf8_lossy(flags);
            fixed += at as i128
                + widths
                    .split(|c: char| !c.is_ascii_digit())
                    .filter_map(|own| own.parse::<u32>().ok())
                    .map(i128::from)
                    .sum::<i128>();
            for width in given.by_ref().take(widths.matches('*').count()) {
                lengths.push(used(width, 1 << 31));
            }
            let bits = match size {
                b"" | b"h" | b"hh" => 32,
                b"l" => self.unit.abi.long_bits,
                b"z" | b"t" => self.unit.abi.pointer_bits,
                _ => 64,
            };
            let letter = tail.first().copied();
            let argument = (letter != Some(b'%')).then(|| given.next()).flatten();
            lengths.push(match (letter, argument.as_ref().map(|argument| argument.ty.clone()), argument) {
                (Some(b'%'), ..) => number(1),
                (Some(b'c'), Some(Type::Int(_)), Some(value)) if size.is_empty() => used(value, 1),
                (Some(b'd' | b'i' | b'u' | b'o' | b'x' | b'X'), Some(Type::Int(int)), Some(value))
                    if int.bits == bits =>
                {
                    used(value, if bits == 32 && letter != Some(b'o') { 11 } else { LONGEST_INTEGER })
                }
                (Some(b'f' | b'F'), Some(Type::Float(_)), Some(value)) => used(value, LONGEST_FLOAT),
                (Some(b'e' | b'E' | b'g' | b'G' | b'a' | b'A'), Some(Type::Float(_)), Some(value))
                | (Some(b'p'), Some(Type::Pointer(_)), Some(value)) => used(value, LONGEST_INTEGER),
                (Some(b's'), Some(Type::Pointer(_)), Some(text)) if size.is_empty() && !flags.contains(&b'.') => {
                    let loc = text.loc;
                    self.length(text, Type::Integer, loc)?
                }
                _ => return Ok(unsupported("this format with these arguments", loc)),
            });
            rest = &tail[1..];
        }
        lengths.extend(given.map(|spare| used(spare, 0)));
        let most = lengths.into_iter().fold(number(fixed + rest.len() as i128), |sum, length| {
            Expr::new(ExprKind::Arithmetic(Arithmetic::Add, sum.into(), length.into()), Type::Integer, loc)
        });
        Ok(most)
    }
}

fn typed_call(call: ExprKind, result: Type, loc: Loc) -> Expr {
    if let Type::Opaque(what, _) = result { unsupported(what, loc) } else { Expr::new(call, result, loc) }
}
