//! The grammar of expressions, which C and ACSL share.

use tensorproof_c_ir::{
    Arithmetic, Comparison, Expr, ExprKind, Extent, FloatType, IntType, Loc, Storage, Type, VariableId,
};

use super::initializer::text_type;
use super::records::enum_type;
use super::typing::{after, integer, truth};
use super::{Meaning, Parser, unsupported};
use crate::lexer::Kind;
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
        // In GNU C, `a ?: b` is `a ? a : b` with `a` evaluated once.
        if self.eat(":") {
            let (test, otherwise) = (self.value(test), self.nested(Self::conditional)?);
            let (id, loc) = (self.variable("", start, test.ty.clone().into(), Storage::Logic), self.since(start));
            let held = Expr::new(ExprKind::Variable(id), test.ty.clone(), test.loc);
            let choice = self.choice(held.clone(), held, otherwise, loc)?;
            let ty = choice.ty.clone();
            return Ok(Expr::new(ExprKind::Let(id, test.into(), choice.into()), ty, loc));
        }
        let then = self.expression()?;
        self.expect(":")?;
        let otherwise = self.nested(Self::conditional)?;
        self.choice(test, then, otherwise, self.since(start))
    }

    fn binary(&mut self, weakest: u8) -> Parsed<Expr> {
        self.level(|parser| {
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
            return self.level(|parser| parser.postfix(primary));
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
        let size_t = Type::Int(self.unit.abi.size_t());
        if keyword.text == "_Alignof" {
            return Ok(integer(self.unit.alignment(&ty).into(), size_t, loc));
        }
        // An operand is not evaluated, so a length in a cast inside it would never be worked out.
        let is_known = |(_, factors): &(u64, Vec<VariableId>)| is_type || factors.iter().all(|id| id.0 < known);
        let Some((bytes, factors)) = self.unit.size_factors(&ty).filter(is_known) else {
            return Ok(unsupported(format!("the size of {}", self.unit.type_name(&ty)), loc));
        };
        let size = factors.into_iter().try_fold(integer(bytes.into(), size_t, loc), |size, factor| {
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
                "(" => self.call_through(expr)?,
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

    pub fn primary(&mut self) -> Parsed<Expr> {
        let token = self.peek();
        match token.kind {
            Kind::Number => {
                self.next();
                let Some((kind, mut ty)) = literal::number(token.text, self.in_annotation, self.unit.abi) else {
                    return fail(token.loc, format!("`{}` is not a number of any type", token.text));
                };
                if let (ExprKind::Int(value), true) = (&kind, self.in_directive) {
                    let signed = IntType::WIDEST.holds(*value) && !token.text.contains(['u', 'U']);
                    ty = Type::Int(IntType::new(64, signed));
                }
                Ok(if let Type::Opaque(what, _) = ty {
                    unsupported(what, token.loc)
                } else {
                    Expr::new(kind, ty, token.loc)
                })
            }
            Kind::Character => Ok(match literal::unescape(self.next().text)[..] {
                [byte] => integer(self.unit.abi.char().wrap(byte.into()), Type::INT, token.loc),
                _ => unsupported("a character of several bytes", token.loc),
            }),
            Kind::String => Ok(self.text_object()),
            Kind::Word
                if matches!(token.text, "L" | "u" | "U" | "u8")
                    && matches!(self.ahead(1).kind, Kind::String | Kind::Character) =>
            {
                self.at += 2;
                Ok(unsupported("wide text", self.since(token.loc)))
            }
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
        let char = self.unit.abi.char();
        let ty = text_type(Extent::Fixed(self.text(&text_type(Extent::Unknown, char), 0, &mut parts)), char);
        let id = self.variable("a string literal", loc, ty.clone().into(), Storage::Static(Some(parts)));
        (self.unit[id].is_const, self.unit[id].is_literal) = (true, true);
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
                Type::Opaque(what, _) => unsupported(*what, name.loc),
                // Nothing outside the function can change a register.
                ty => self.volatile_if(
                    self.unit[id].is_volatile && !self.unit[id].is_register(),
                    Expr::new(ExprKind::Variable(id), ty.clone(), name.loc),
                ),
            }),
            (Some(Meaning::Constant(value)), _) => {
                let ty = if IntType::INT.holds(value) { IntType::INT } else { enum_type(&[value], 32) };
                Ok(integer(ty.wrap(value), Type::Int(ty), name.loc))
            }
            (None, "__builtin_infinity") => special(f64::INFINITY),
            (None, "__builtin_not_a_number") => special(f64::NAN),
            (None, "__builtin_unspecified") => {
                self.expect("(")?;
                let ty = self.type_name()?;
                self.expect(")").map(|()| Expr::new(ExprKind::Unspecified, ty, name.loc))
            }
            (None, "__builtin_offsetof") => self.offset_of(name.loc),
            (None, "_Generic") => self.generic_selection(name.loc),
            (None, "__builtin_strlen" | "__print_into" | "__scan") => {
                self.expect("(")?;
                let mut given = self.list(")", Self::assignment)?;
                let (size_t, loc) = (Type::Int(self.unit.abi.size_t()), self.since(name.loc));
                match given.len() {
                    1 if name.text == "__builtin_strlen" => self.length(given.remove(0), size_t, loc),
                    _ if name.text == "__scan" => self.scanned(given, loc),
                    _ => self.printed_into(given, loc),
                }
            }
            (Some(Meaning::Function(id)), _) if !self.sees("(") => Ok(self.function_address(id, name.loc)),
            (Some(Meaning::Function(_)), _) if self.in_annotation => {
                fail(name.loc, format!("an annotation cannot call the C function `{}`", name.text))
            }
            (None | Some(Meaning::Function(_)), _) if self.sees("(") && !self.in_annotation => self.call(name),
            _ => fail(name.loc, format!("`{}` is not declared", name.text)),
        }
    }

    fn offset_of(&mut self, start: Loc) -> Parsed<Expr> {
        self.expect("(")?;
        let whole = Expr::new(ExprKind::Null, self.type_name()?.pointer_to(), start);
        self.expect(",")?;
        let (whole, name) = (self.dereference(whole, start)?, self.word("the name of a field")?);
        let part = self.field(whole, name, name.loc).and_then(|part| self.postfix(part))?;
        self.expect(")")?;
        let (size_t, loc) = (Type::Int(self.unit.abi.size_t()), self.since(start));
        Ok(self
            .constant_address(&part)
            .map_or_else(|| unsupported("this offset", loc), |offset| integer(offset, size_t, loc)))
    }

    /// The address of a part of the object at null.
    fn constant_address(&self, part: &Expr) -> Option<i128> {
        match &part.kind {
            ExprKind::Null => Some(0),
            ExprKind::Deref(inner) | ExprKind::Address(inner) | ExprKind::Volatile(inner) => {
                self.constant_address(inner)
            }
            ExprKind::Member(whole, offset) => Some(self.constant_address(whole)? + i128::from(*offset)),
            ExprKind::Offset(base, index) => {
                let stride = self.unit.fixed_size(base.ty.pointee()?)?;
                self.constant_address(base)?.checked_add(index.constant()?.checked_mul(stride.into())?)
            }
            _ => None,
        }
    }

    fn generic_selection(&mut self, start: Loc) -> Parsed<Expr> {
        self.expect("(")?;
        let ty = self.assignment().map(|subject| self.value(subject).ty)?;
        self.expect(",")?;
        let mut options = self.list(")", |parser| {
            let listed = if parser.eat("default") { None } else { Some(parser.type_name()?) };
            parser.expect(":")?;
            Ok((listed, parser.assignment()?))
        })?;
        // Types that C tells apart, such as `long` and `long long` or two pointers, may be one here.
        let matching: Vec<usize> = (0..options.len()).filter(|at| options[*at].0.as_ref() == Some(&ty)).collect();
        let is_certain = ty.is_fractional() || matches!(ty, Type::Struct(_) | Type::Int(IntType { bits: 16 | 32, .. }));
        let chosen = match matching[..] {
            [] if !matches!(ty, Type::Opaque(..)) => options.iter().position(|(listed, _)| listed.is_none()),
            [only] if is_certain || options.iter().all(|(listed, _)| listed.is_some()) => Some(only),
            _ => None,
        };
        Ok(chosen.map_or_else(|| unsupported("this `_Generic`", self.since(start)), |at| options.swap_remove(at).1))
    }
}

fn size(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(size).sum::<usize>()
}
