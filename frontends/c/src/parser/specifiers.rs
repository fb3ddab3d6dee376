//! Types as they are written: specifiers and declarators.

use std::sync::Arc;

use tensorproof_c_ir::{Abi, Expr, ExprKind, Extent, FloatType, IntType, Loc, Prototype, Storage, Type, VariableId};

use super::calls::SLOT;
use super::qualified::{Attributes, DEEPEST_TYPE, Qualified};
use super::records::ATTRIBUTES;
use super::{Meaning, Parser};
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail};

pub struct Specifiers<'a> {
    pub base: Qualified,
    /// `typedef`, `static` or `extern`.
    pub class: Option<&'a str>,
    pub is_inline: bool,
}

pub struct Declarator<'a> {
    pub name: Option<Token<'a>>,
    /// For a function, its result.
    pub declared: Qualified,
    pub signature: Option<Signature<'a>>,
}

pub struct Signature<'a> {
    pub parameters: Vec<(&'a str, VariableId)>,
    pub is_variadic: bool,
    pub lengths: Vec<(VariableId, Expr)>,
}

/// One step from a name out to its base type.
enum Derivation<'a> {
    Pointer(Vec<&'a str>),
    Array(Extent, Vec<&'a str>),
    Function(Signature<'a>),
}

const BASIC: [&str; 14] = [
    "void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "_Bool", "_Float16", "__bf16",
    "__int128", "_Complex",
];
const QUALIFIERS: [&str; 4] = ["const", "volatile", "restrict", "_Atomic"];
const CLASSES: [&str; 3] = ["typedef", "static", "extern"];
const WITHOUT_EFFECT: [&str; 5] = ["inline", "register", "auto", "_Noreturn", "_Thread_local"];
const TYPEOF: [&str; 2] = ["typeof", "__typeof__"];
const TAGS: [&str; 3] = ["struct", "union", "enum"];

impl<'a> Parser<'a> {
    pub fn starts_type(&self, token: Token) -> bool {
        let keywords = [&BASIC[..], &QUALIFIERS, &CLASSES, &WITHOUT_EFFECT, &ATTRIBUTES, &TAGS, &TYPEOF];
        token.kind == Kind::Word
            && (keywords.iter().any(|words| words.contains(&token.text)) || self.named_type(token.text).is_some())
    }

    fn named_type(&self, name: &str) -> Option<Qualified> {
        match (self.meaning(name), name) {
            (Some(Meaning::Type(named)), _) => Some(named.clone()),
            (None, "__builtin_va_list") => Some(SLOT.pointer_to().into()),
            (None, "integer") if self.in_annotation => Some(Type::Integer.into()),
            (None, "real") if self.in_annotation => Some(Type::Real.into()),
            (None, "boolean") if self.in_annotation => Some(Type::Int(IntType::BOOL).into()),
            _ => None,
        }
    }

    pub fn specifiers(&mut self) -> Parsed<Specifiers<'a>> {
        let start = self.peek().loc;
        let (mut words, mut qualifiers, mut class, mut named) = (Vec::new(), Vec::new(), None, None);
        let (mut attributes, mut is_inline) = (Attributes::default(), false);
        loop {
            qualifiers.extend(self.qualifiers(&mut attributes)?);
            let text = self.peek().text;
            is_inline |= text == "inline";
            if TAGS.contains(&text) && named.is_none() {
                named = Some(self.nested(Self::tagged)?.into());
                continue;
            } else if TYPEOF.contains(&text) && named.is_none() {
                named = Some(self.nested(Self::type_of)?);
                continue;
            } else if BASIC.contains(&text) {
                words.push(text);
            } else if CLASSES.contains(&text) {
                class = Some(text);
            } else if let Some(found) = self.named_type(text).filter(|_| named.is_none() && words.is_empty()) {
                named = Some(found);
            } else if !WITHOUT_EFFECT.contains(&text) {
                break;
            }
            self.next();
        }
        let base = match named {
            Some(named) if words.is_empty() => named,
            Some(_) => return fail(self.since(start), "this names two types: is a `;` missing?"),
            None if words.is_empty() && self.peek().kind == Kind::Word => {
                let name = self.peek();
                return fail(name.loc, format!("`{}` is not a known type: is an `#include` missing?", name.text));
            }
            None if words.is_empty() => return self.unexpected("a type"),
            None => basic_type(&words, self.unit.abi).into(),
        };
        Ok(Specifiers { base: Qualified { attributes, ..qualify(base, &qualifiers) }, class, is_inline })
    }

    fn type_of(&mut self) -> Parsed<Qualified> {
        self.next();
        self.expect("(")?;
        let named = match self.starts_type(self.peek()) {
            true => self.type_name()?.into(),
            false => self
                .expression()
                .map(|expr| Qualified { is_volatile: matches!(expr.kind, ExprKind::Volatile(_)), ..expr.ty.into() })?,
        };
        self.expect(")").map(|()| named)
    }

    /// Also adds the attributes among them.
    fn qualifiers(&mut self, attributes: &mut Attributes) -> Parsed<Vec<&'a str>> {
        let mut found = Vec::new();
        loop {
            *attributes = attributes.and(self.attributes()?);
            if !QUALIFIERS.contains(&self.peek().text) {
                return Ok(found);
            }
            found.push(self.next().text);
        }
    }

    pub fn type_name(&mut self) -> Parsed<Type> {
        let base = self.specifiers()?.base;
        let declarator = self.declarator(base)?;
        match declarator.name {
            Some(name) => fail(name.loc, format!("expected the end of the type, but found `{}`", name.text)),
            None => Ok(declarator.declared.ty),
        }
    }

    pub fn declarator(&mut self, base: Qualified) -> Parsed<Declarator<'a>> {
        let start = self.peek().loc;
        let mut steps = Vec::new();
        let mut attributes = base.attributes;
        let name = self.derivations(&mut steps, &mut attributes)?;
        let (mut declared, mut signature) = (base, None);
        if let Some(what) = attributes.opaque {
            declared.ty = Type::Opaque(what, None);
        }
        for step in steps.into_iter().rev() {
            if let Some(signature) = signature.take() {
                declared = self.function_type(declared.ty, &signature).into();
            }
            declared = match step {
                Derivation::Pointer(qualifiers) => {
                    qualify(Qualified { points_to_const: declared.is_const, ..declared.pointer().into() }, &qualifiers)
                }
                Derivation::Array(extent, qualifiers) => {
                    let is_restrict = qualifiers.contains(&"restrict");
                    Qualified { ty: Type::Array(Arc::new(declared.ty), extent), is_restrict, ..declared }
                }
                Derivation::Function(found) => {
                    signature = Some(found);
                    declared
                }
            };
            let inner = |ty: &&'_ Type| matches!(ty, Type::Pointer(_) | Type::Array(..));
            let layers = std::iter::successors(Some(&declared.ty), |ty| match ty {
                Type::Pointer(inner) | Type::Array(inner, _) | Type::Volatile(inner) => Some(inner),
                Type::Function(prototype) => Some(&prototype.result),
                _ => None,
            });
            if layers.filter(inner).count() > DEEPEST_TYPE {
                return fail(start, "this type is nested too deeply");
            }
        }
        Ok(Declarator { name, declared: Qualified { attributes, ..declared }, signature })
    }

    pub fn function_type(&self, result: Type, signature: &Signature) -> Type {
        let parameters = signature.parameters.iter().map(|(_, id)| self.unit[*id].ty.clone()).collect();
        Type::Function(Prototype { result, parameters, is_variadic: signature.is_variadic }.into())
    }

    fn derivations(
        &mut self,
        steps: &mut Vec<Derivation<'a>>,
        attributes: &mut Attributes,
    ) -> Parsed<Option<Token<'a>>> {
        let mut pointers = Vec::new();
        while self.eat("*") {
            pointers.push(Derivation::Pointer(self.qualifiers(attributes)?));
        }
        let mut name = None;
        if self.sees("(") && self.ahead(1).text != ")" && !self.starts_type(self.ahead(1)) {
            self.next();
            name = self.nested(|parser| parser.derivations(steps, attributes))?;
            self.expect(")")?;
        } else if self.peek().kind == Kind::Word {
            name = Some(self.next());
        }
        loop {
            if self.eat("[") {
                self.eat("static");
                let qualifiers = self.qualifiers(attributes)?;
                self.eat("static");
                steps.push(Derivation::Array(self.extent()?, qualifiers));
                self.expect("]")?;
            } else if self.eat("(") {
                steps.push(Derivation::Function(self.scoped(Self::signature)?));
            } else {
                break;
            }
        }
        // The name that the linker sees.
        if self.eat("__asm__") || self.eat("asm") {
            self.skip_group()?;
        }
        self.qualifiers(attributes)?;
        steps.extend(pointers.into_iter().rev());
        Ok(name)
    }

    fn extent(&mut self) -> Parsed<Extent> {
        if self.sees("]") || (self.ahead(1).text == "]" && self.eat("*")) {
            return Ok(Extent::Unknown);
        }
        let length = self.assignment()?;
        if let Some(count) = length.constant() {
            let count = u64::try_from(count).ok().filter(|count| *count < 1 << 60);
            return count.map_or_else(|| fail(length.loc, "no array can have this length"), |n| Ok(Extent::Fixed(n)));
        }
        if self.scopes.len() == 1 || self.in_annotation {
            return fail(length.loc, "the length of this array must be a constant");
        }
        let loc = length.loc;
        let name = if let ExprKind::Variable(id) = length.kind { self.unit[id].name.clone() } else { String::new() };
        let length: Expr = self.convert(length, &Type::Int(IntType::WIDEST))?;
        let holder = self.variable(&name, loc, length.ty.clone().into(), Storage::Automatic);
        self.extents.push((holder, length));
        Ok(Extent::Variable(holder))
    }

    pub fn signature(&mut self) -> Parsed<Signature<'a>> {
        let outer = std::mem::take(&mut self.extents);
        let (mut parameters, mut is_variadic) = (Vec::new(), self.sees(")"));
        if self.sees("void") && self.ahead(1).text == ")" {
            self.next();
        }
        self.list(")", |parser| {
            if parser.eat("...") {
                is_variadic = true;
                let name = Token { text: "__variadic_arguments", ..parser.peek() };
                parameters.push((name.text, parser.bind(name, SLOT.pointer_to().into(), Storage::Automatic)));
            } else {
                parameters.push(parser.parameter()?);
            }
            Ok(())
        })?;
        Ok(Signature { parameters, is_variadic, lengths: std::mem::replace(&mut self.extents, outer) })
    }

    fn parameter(&mut self) -> Parsed<(&'a str, VariableId)> {
        let start: Loc = self.peek().loc;
        let base = self.specifiers()?.base;
        let Declarator { name, mut declared, signature } = self.declarator(base)?;
        let mut declared_array = None;
        if let Some(signature) = signature {
            declared = self.function_type(declared.ty, &signature).pointer_to().into();
        } else if let Type::Function(_) = declared.ty {
            declared = declared.ty.pointer_to().into();
        } else if let Type::Array(element, extent) = &declared.ty {
            declared_array = (*extent != Extent::Unknown).then(|| declared.ty.clone());
            let ty = Qualified { ty: Type::clone(element), ..declared }.pointer();
            declared =
                Qualified { ty, points_to_const: declared.is_const, is_const: false, is_volatile: false, ..declared };
        }
        let name = name.unwrap_or(Token::new(Kind::Word, "", start));
        let id = self.bind(name, declared, if self.in_annotation { Storage::Logic } else { Storage::Automatic });
        self.unit[id].declared_array = declared_array;
        Ok((name.text, id))
    }
}

fn qualify(mut declared: Qualified, qualifiers: &[&str]) -> Qualified {
    declared.is_const |= qualifiers.contains(&"const");
    declared.is_restrict |= qualifiers.contains(&"restrict");
    declared.is_volatile |= qualifiers.contains(&"volatile") || qualifiers.contains(&"_Atomic");
    declared
}

fn basic_type(words: &[&str], abi: Abi) -> Type {
    let has = |word: &str| words.contains(&word);
    match () {
        () if has("_Complex") => Type::Opaque("a complex number", None),
        () if has("__bf16") => Type::Opaque("`__bf16`", Some(2)),
        () if has("__int128") => Type::Opaque("a 128-bit integer", Some(16)),
        () if has("double") && has("long") => Type::Opaque("`long double`", (abi == Abi::LP64).then_some(16)),
        () if has("_Float16") => Type::Float(FloatType::Half),
        () if has("void") => Type::Void,
        () if has("float") => Type::Float(FloatType::Single),
        () if has("double") => Type::Float(FloatType::Double),
        () if has("_Bool") => Type::Int(IntType::BOOL),
        () if words == ["char"] => Type::Int(abi.char()),
        () => {
            let long = if words.iter().filter(|word| **word == "long").count() > 1 { 64 } else { abi.long_bits };
            let width = [("char", 8), ("short", 16), ("long", long)].into_iter().find(|(word, _)| has(word));
            Type::Int(IntType::new(width.map_or(32, |(_, bits)| bits), !has("unsigned")))
        }
    }
}
