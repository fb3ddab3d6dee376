//! The grammar of expressions, which C and ACSL share.

use tensorproof_c_ir::{
    Arithmetic, Comparison, Expr, ExprKind, Extent, FloatType, IntType, Loc, Storage, Type, VariableId,
};

use super::initializer::text_type;
use super::specifiers::enum_type;
use super::typing::{integer, truth};
use super::{Meaning, Parser, unsupported};
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail, literal};

#[derive(Clone, Copy)]
enum Operator {
    Equivalent,
    Implies,
    Or,
    ExclusiveOr,
    And,
    Compare(Comparison),
    Arithmetic(Arithmetic),
}

/// The precedence of comparisons in an annotation, where they all chain.
const CHAIN: u8 = 10;

fn operator(text: &str, in_annotation: bool) -> Option<(u8, Operator)> {
    let equality = if in_annotation { CHAIN } else { CHAIN - 1 };
    Some(match text {
        "<==>" => (1, Operator::Equivalent),
        "==>" => (2, Operator::Implies),
        "||" => (3, Operator::Or),
        "^^" => (4, Operator::ExclusiveOr),
        "&&" => (5, Operator::And),
        "|" => (6, Operator::Arithmetic(Arithmetic::BitOr)),
        "^" => (7, Operator::Arithmetic(Arithmetic::BitXor)),
        "&" => (8, Operator::Arithmetic(Arithmetic::BitAnd)),
        "==" => (equality, Operator::Compare(Comparison::Equal)),
        "!=" => (equality, Operator::Compare(Comparison::Unequal)),
        "<" => (CHAIN, Operator::Compare(Comparison::Less)),
        "<=" => (CHAIN, Operator::Compare(Comparison::AtMost)),
        ">" => (CHAIN, Operator::Compare(Comparison::Greater)),
        ">=" => (CHAIN, Operator::Compare(Comparison::AtLeast)),
        "<<" => (11, Operator::Arithmetic(Arithmetic::ShiftLeft)),
        ">>" => (11, Operator::Arithmetic(Arithmetic::ShiftRight)),
        "+" => (12, Operator::Arithmetic(Arithmetic::Add)),
        "-" => (12, Operator::Arithmetic(Arithmetic::Subtract)),
        "*" => (13, Operator::Arithmetic(Arithmetic::Multiply)),
        "/" => (13, Operator::Arithmetic(Arithmetic::Divide)),
        "%" => (13, Operator::Arithmetic(Arithmetic::Remainder)),
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|parser| {
            let mut left = parser.assignment()?;
            if parser.in_annotation && parser.eat("..") {
                let high = parser.assignment()?;
                return parser.range(left, high);
            }
            while !parser.in_annotation && parser.eat(",") {
                parser.deeper()?;
                let right = parser.assignment().map(|right| parser.value(right))?;
                let (ty, loc) = (right.ty.clone(), left.loc.to(right.loc));
                left = Expr::new(ExprKind::Comma(parser.convert(left, &Type::Void)?.into(), right.into()), ty, loc);
            }
            Ok(left)
        })
    }

    pub fn assignment(&mut self) -> Parsed<Expr> {
        let target = self.conditional()?;
        let operation = match self.peek().text.strip_suffix('=').filter(|_| !self.in_annotation) {
            Some("") => None,
            Some(text) => match operator(text, false) {
                Some((_, Operator::Arithmetic(operation))) => Some(operation),
                _ => return Ok(target),
            },
            None => return Ok(target),
        };
        self.next();
        let value = self.nested(Self::assignment)?;
        let loc = self.since(target.loc);
        self.assign(target, operation, value, false, loc)
    }

    pub fn conditional(&mut self) -> Parsed<Expr> {
        let start = self.peek().loc;
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let then = self.expression()?;
        self.expect(":")?;
        let otherwise = self.nested(Self::conditional)?;
        self.choice(test, then, otherwise, self.since(start))
    }

    fn binary(&mut self, weakest: u8) -> Parsed<Expr> {
        self.nested(|parser| {
            let start = parser.peek().loc;
            let mut left = parser.unary()?;
            // The right operand of the last comparison, which the next link of a chain compares again.
            let mut link: Option<Expr> = None;
            while let Some((level, found)) = operator(parser.peek().text, parser.in_annotation)
                && level >= weakest
            {
                parser.next();
                parser.deeper()?;
                let right = parser.binary(level + u8::from(!matches!(found, Operator::Implies)))?;
                let loc = parser.since(start);
                let chains = parser.in_annotation && matches!(found, Operator::Compare(_));
                if chains && link.is_some() && link.iter().any(|link| size(link) > 1000) {
                    return fail(loc, "this chain of comparisons is too large");
                }
                left = match std::mem::replace(&mut link, chains.then(|| right.clone())).filter(|_| chains) {
                    Some(middle) => {
                        let next = parser.combine(found, middle.loc.to(right.loc), middle, right)?;
                        parser.combine(Operator::And, loc, left, next)?
                    }
                    None => parser.combine(found, loc, left, right)?,
                };
            }
            Ok(left)
        })
    }

    fn combine(&mut self, operator: Operator, loc: Loc, left: Expr, right: Expr) -> Parsed<Expr> {
        let not = |test: Expr| truth(ExprKind::Not(test.into()), loc);
        let connective: &dyn Fn(Expr, Expr) -> ExprKind = match operator {
            Operator::Arithmetic(operation) => return self.arithmetic(operation, left, right, loc),
            Operator::Compare(comparison) => return self.compare(comparison, left, right, loc),
            Operator::And => &|a, b| ExprKind::And(a.into(), b.into()),
            Operator::Or => &|a, b| ExprKind::Or(a.into(), b.into()),
            Operator::Implies => &|a, b| ExprKind::Or(not(a).into(), b.into()),
            Operator::Equivalent => &|a, b| ExprKind::Compare(Comparison::Equal, not(a).into(), not(b).into()),
            Operator::ExclusiveOr => &|a, b| ExprKind::Compare(Comparison::Unequal, not(a).into(), not(b).into()),
        };
        Ok(truth(connective(self.test(left)?, self.test(right)?), loc))
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let token = self.peek();
        if token.text == "(" && self.starts_type(self.ahead(1)) {
            return self.nested(Self::cast_or_compound);
        }
        if matches!(token.text, "sizeof" | "_Alignof") {
            return self.nested(Self::size_query);
        }
        if !matches!(token.text, "-" | "+" | "!" | "~" | "*" | "&" | "++" | "--") {
            let primary = self.primary()?;
            return self.nested(|parser| parser.postfix(primary));
        }
        self.next();
        let operand = self.nested(Self::unary)?;
        let loc = self.since(token.loc);
        match token.text {
            "-" => self.negate(operand, loc),
            "+" => self.promoted(operand),
            "!" => Ok(truth(ExprKind::Not(self.test(operand)?.into()), loc)),
            "~" => self.arithmetic(Arithmetic::BitXor, operand, integer(-1, Type::INT, loc), loc),
            "*" => self.dereference(operand, loc),
            "&" => self.address(operand, loc),
            step => self.increment(operand, step, false, loc),
        }
    }

    fn increment(&mut self, target: Expr, step: &str, yields_old: bool, loc: Loc) -> Parsed<Expr> {
        if self.in_annotation {
            return fail(loc, "an annotation cannot change a value");
        }
        let operation = if step == "++" { Arithmetic::Add } else { Arithmetic::Subtract };
        self.assign(target, Some(operation), integer(1, Type::INT, loc), yields_old, loc)
    }

    fn cast_or_compound(&mut self) -> Parsed<Expr> {
        let start = self.peek().loc;
        let (ty, lengths) = self.parenthesized_type()?;
        if self.sees("{") && !self.in_annotation {
            let is_global = self.scopes.len() == 1;
            let id = self.variable("a compound literal", start, ty.into(), Storage::Automatic);
            self.unit[id].address_taken = true;
            let parts = self.initializer_of(id)?;
            let kind = match is_global {
                true => {
                    self.unit[id].storage = Storage::Static(Some(parts));
                    ExprKind::Variable(id)
                }
                false => ExprKind::Compound(id, parts.into()),
            };
            return self.postfix(Expr::new(kind, self.unit[id].ty.clone(), self.since(start)));
        }
        let operand = self.unary()?;
        let loc = self.since(start);
        self.cast(operand, &ty, loc).map(|cast| after(lengths, cast))
    }

    /// Also gives the assignments that work out the lengths of its variable-length arrays.
    fn parenthesized_type(&mut self) -> Parsed<(Type, Vec<Expr>)> {
        let known = self.extents.len();
        self.expect("(")?;
        let ty = self.type_name()?;
        self.expect(")")?;
        let lengths = self.extents.split_off(known);
        let assign = |(holder, length): (VariableId, Expr)| {
            let (ty, loc) = (length.ty.clone(), length.loc);
            self.assign(Expr::new(ExprKind::Variable(holder), ty, loc), None, length, false, loc)
        };
        Ok((ty, lengths.into_iter().map(assign).collect::<Parsed<_>>()?))
    }

    fn size_query(&mut self) -> Parsed<Expr> {
        let keyword = self.next();
        let (is_type, known) = (self.sees("(") && self.starts_type(self.ahead(1)), self.unit.variables.len());
        let (ty, lengths) = if is_type { self.parenthesized_type()? } else { (self.unary()?.ty, Vec::new()) };
        let loc = self.since(keyword.loc);
        if keyword.text == "_Alignof" {
            return Ok(integer(self.unit.alignment(&ty).into(), Type::SIZE, loc));
        }
        // An operand is not evaluated, so a length in a cast inside it would never be worked out.
        let is_known = |(_, factors): &(u64, Vec<VariableId>)| is_type || factors.iter().all(|id| id.0 < known);
        let Some((bytes, factors)) = self.unit.size_factors(&ty).filter(is_known) else {
            return Ok(unsupported(format!("the size of {}", self.unit.type_name(&ty)), loc));
        };
        let size = factors.into_iter().try_fold(integer(bytes.into(), Type::SIZE, loc), |size, factor| {
            let factor = Expr::new(ExprKind::Variable(factor), self.unit[factor].ty.clone(), loc);
            self.arithmetic(Arithmetic::Multiply, size, factor, loc)
        })?;
        Ok(after(lengths, size))
    }

    fn postfix(&mut self, mut expr: Expr) -> Parsed<Expr> {
        let start = expr.loc;
        while matches!(self.peek().text, "[" | "." | "->" | "++" | "--" | "(") {
            self.deeper()?;
            expr = match self.next().text {
                "[" => {
                    let index = self.index(&expr)?;
                    self.expect("]")?;
                    let pointer = self.arithmetic(Arithmetic::Add, expr, index, self.since(start))?;
                    self.dereference(pointer, self.since(start))?
                }
                "(" => {
                    self.list(")", Self::assignment)?;
                    unsupported("a call through a pointer", self.since(start))
                }
                step @ ("++" | "--") => self.increment(expr, step, true, self.since(start))?,
                access => {
                    let name = self.word("the name of a field")?;
                    let whole = if access == "->" { self.dereference(expr, self.since(start))? } else { expr };
                    self.field(whole, name, self.since(start))?
                }
            };
        }
        Ok(expr)
    }

    /// In an annotation, `[..]` means every index of an array.
    fn index(&mut self, array: &Expr) -> Parsed<Expr> {
        let loc = self.peek().loc;
        if !(self.in_annotation && self.eat("..")) {
            return self.expression();
        }
        match array.ty {
            Type::Array(_, Extent::Fixed(count)) => {
                self.range(integer(0, Type::Integer, loc), integer(i128::from(count) - 1, Type::Integer, loc))
            }
            _ => Ok(unsupported("a range without ends", loc)),
        }
    }

    fn primary(&mut self) -> Parsed<Expr> {
        let token = self.peek();
        match token.kind {
            Kind::Number => {
                self.next();
                let Some((kind, mut ty)) = literal::number(token.text, self.in_annotation) else {
                    return fail(token.loc, format!("`{}` is not a number of any type", token.text));
                };
                if let (ExprKind::Int(value), true) = (&kind, self.in_directive) {
                    let signed = IntType::LONG.holds(*value) && !token.text.contains(['u', 'U']);
                    ty = Type::Int(IntType { bits: 64, signed });
                }
                Ok(if let Type::Opaque(what) = ty {
                    unsupported(what, token.loc)
                } else {
                    Expr::new(kind, ty, token.loc)
                })
            }
            Kind::Character => Ok(match literal::unescape(self.next().text)[..] {
                [byte] => integer(IntType::CHAR.wrap(byte.into()), Type::INT, token.loc),
                _ => unsupported("a character of several bytes", token.loc),
            }),
            Kind::String => Ok(self.text_object()),
            Kind::Word if token.text == "__func__" => Ok(self.text_object()),
            Kind::Word if token.text.starts_with('\\') => self.nested(Self::logic_primary),
            Kind::Word if !self.starts_type(token) => self.nested(Self::name),
            _ if token.text == "(" && self.ahead(1).text == "{" => {
                self.skip_group()?;
                Ok(unsupported("a statement inside an expression", token.loc))
            }
            _ if self.eat("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                Ok(Expr { loc: self.since(token.loc), ..inner })
            }
            _ => self.unexpected("an expression"),
        }
    }

    fn text_object(&mut self) -> Expr {
        let (loc, mut parts) = (self.peek().loc, Vec::new());
        let ty = text_type(Extent::Fixed(self.text(&text_type(Extent::Unknown), 0, &mut parts)));
        let id = self.variable("a string literal", loc, ty.clone().into(), Storage::Static(Some(parts)));
        self.unit[id].is_const = true;
        Expr::new(ExprKind::Variable(id), ty, self.since(loc))
    }

    fn name(&mut self) -> Parsed<Expr> {
        let name = self.next();
        let special = |value: f64| Ok(Expr::new(ExprKind::Float(value), Type::Float(FloatType::Single), name.loc));
        let meaning = self.meaning(name.text).cloned();
        let is_shadowed = matches!(meaning, Some(Meaning::Variable(_))) && !self.sees("(") && !self.sees("{");
        if self.in_annotation && !is_shadowed && self.definitions.contains_key(name.text) {
            return self.application(name);
        }
        match (meaning, name.text) {
            (Some(Meaning::Variable(id)), _) => Ok(match &self.unit[id].ty {
                Type::Opaque(what) => unsupported(*what, name.loc),
                ty => Expr::new(ExprKind::Variable(id), ty.clone(), name.loc),
            }),
            (Some(Meaning::Constant(value)), _) => {
                let ty = if IntType::INT.holds(value) { IntType::INT } else { enum_type(&[value]) };
                Ok(integer(ty.wrap(value), Type::Int(ty), name.loc))
            }
            (None, "__builtin_infinity") => special(f64::INFINITY),
            (None, "__builtin_not_a_number") => special(f64::NAN),
            (None, "_Generic" | "offsetof" | "va_arg") if self.sees("(") => {
                self.skip_group()?;
                Ok(unsupported(format!("`{}`", name.text), name.loc))
            }
            (Some(Meaning::Function(_)), _) if self.in_annotation => {
                fail(name.loc, format!("an annotation cannot call the C function `{}`", name.text))
            }
            (None | Some(Meaning::Function(_)), _) if self.sees("(") && !self.in_annotation => self.call(name),
            (Some(_), _) => Ok(unsupported("a function pointer", name.loc)),
            (None, _) => fail(name.loc, format!("`{}` is not declared", name.text)),
        }
    }

    fn call(&mut self, name: Token<'a>) -> Parsed<Expr> {
        let id = match self.meaning(name.text) {
            Some(Meaning::Function(id)) => *id,
            _ => self.declare_function(name, Vec::new(), Type::INT, true),
        };
        self.expect("(")?;
        let given = self.list(")", Self::assignment)?;
        let (function, loc) = (&self.unit[id], self.since(name.loc));
        let wanted: Vec<Type> = function.parameters.iter().map(|parameter| self.unit[*parameter].ty.clone()).collect();
        if given.len() < wanted.len() || (given.len() > wanted.len() && !function.is_variadic) {
            let (name, wanted, given) = (name.text, wanted.len(), given.len());
            return fail(loc, format!("`{name}` takes {wanted} arguments, but is given {given}"));
        }
        let (result, mut arguments) = (function.result.clone(), Vec::new());
        for (position, argument) in given.into_iter().enumerate() {
            arguments.push(match wanted.get(position) {
                Some(ty) => self.convert(argument, ty)?,
                None => self.value(argument),
            });
        }
        Ok(if let Type::Opaque(what) = result {
            unsupported(what, loc)
        } else {
            Expr::new(ExprKind::Call(id, arguments), result, loc)
        })
    }
}

fn after(effects: Vec<Expr>, value: Expr) -> Expr {
    effects.into_iter().rfold(value, |value, effect| {
        let (ty, loc) = (value.ty.clone(), value.loc);
        Expr::new(ExprKind::Comma(effect.into(), value.into()), ty, loc)
    })
}

fn size(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(size).sum::<usize>()
}
