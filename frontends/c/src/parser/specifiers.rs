//! Types as they are written: specifiers, declarators, structs and enums.

use std::sync::Arc;

use tensorproof_c_ir::{
    Expr, ExprKind, Extent, Field, FloatType, IntType, Loc, Storage, Struct, StructId, Type, VariableId,
};

use super::{Meaning, Parser};
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail};

#[derive(Clone)]
pub struct Qualified {
    pub ty: Type,
    pub is_const: bool,
    pub is_restrict: bool,
    pub points_to_const: bool,
}

impl From<Type> for Qualified {
    fn from(ty: Type) -> Self {
        Self { ty, is_const: false, is_restrict: false, points_to_const: false }
    }
}

pub struct Specifiers<'a> {
    pub base: Qualified,
    /// `typedef`, `static` or `extern`.
    pub class: Option<&'a str>,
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
const ATTRIBUTES: [&str; 3] = ["__attribute__", "_Alignas", "__declspec"];
const UNSUPPORTED_ATTRIBUTES: [&str; 6] = ["packed", "vector_size", "mode", "cleanup", "alias", "constructor"];
const TAGS: [&str; 3] = ["struct", "union", "enum"];
const DEEPEST_TYPE: usize = 64;

impl<'a> Parser<'a> {
    pub fn starts_type(&self, token: Token) -> bool {
        let keywords = [&BASIC[..], &QUALIFIERS, &CLASSES, &WITHOUT_EFFECT, &ATTRIBUTES, &TAGS];
        token.kind == Kind::Word
            && (keywords.iter().any(|words| words.contains(&token.text)) || self.named_type(token.text).is_some())
    }

    fn named_type(&self, name: &str) -> Option<Qualified> {
        match (self.meaning(name), name) {
            (Some(Meaning::Type(named)), _) => Some(named.clone()),
            (None, "integer") if self.in_annotation => Some(Type::Integer.into()),
            (None, "real") if self.in_annotation => Some(Type::Real.into()),
            (None, "boolean") if self.in_annotation => Some(Type::Int(IntType::BOOL).into()),
            _ => None,
        }
    }

    pub fn specifiers(&mut self) -> Parsed<Specifiers<'a>> {
        let start = self.peek().loc;
        let (mut words, mut qualifiers, mut class, mut named) = (Vec::new(), Vec::new(), None, None);
        loop {
            qualifiers.extend(self.qualifiers()?);
            let text = self.peek().text;
            if TAGS.contains(&text) && named.is_none() {
                named = Some(self.nested(Self::tagged)?.into());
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
            None => basic_type(&words).into(),
        };
        Ok(Specifiers { base: qualify(base, &qualifiers), class })
    }

    /// Also passes over attributes, and notes those that change what the code means.
    fn qualifiers(&mut self) -> Parsed<Vec<&'a str>> {
        let mut found = Vec::new();
        loop {
            if QUALIFIERS.contains(&self.peek().text) {
                found.push(self.next().text);
            } else if ATTRIBUTES.contains(&self.peek().text) {
                let start = self.at;
                self.next();
                self.skip_group()?;
                let attribute = &self.tokens[start..self.at];
                let find =
                    |names: &[&str]| attribute.iter().find(|token| names.contains(&token.text.trim_matches('_')));
                self.alignment = find(&["Alignas", "aligned", "align"]).map(|token| token.loc).or(self.alignment);
                if let Some(token) = find(&UNSUPPORTED_ATTRIBUTES) {
                    self.unit.unsupported.push((token.loc, format!("the attribute `{}`", token.text)));
                }
            } else {
                return Ok(found);
            }
        }
    }

    fn tagged(&mut self) -> Parsed<Type> {
        let keyword = self.next().text;
        self.qualifiers()?;
        let tag = (self.peek().kind == Kind::Word).then(|| self.next().text);
        if tag.is_none() && !self.sees("{") {
            return self.unexpected("a name or `{`");
        }
        if keyword == "enum" {
            return self.enumeration(tag);
        }
        if keyword == "union" {
            if self.sees("{") {
                self.skip_group()?;
            }
            return Ok(Type::Opaque("a union"));
        }
        let visible = if self.sees("{") { 1 } else { self.scopes.len() };
        let known = tag.and_then(|tag| self.scopes.iter().rev().take(visible).find_map(|scope| scope.tags.get(tag)));
        let id = match known {
            Some(Type::Struct(id)) => *id,
            _ => {
                self.unit.structs.push(Struct { name: tag.unwrap_or("(unnamed)").to_owned(), ..Struct::default() });
                StructId(self.unit.structs.len() - 1)
            }
        };
        self.scope().tags.extend(tag.map(|tag| (tag, Type::Struct(id))));
        if self.eat("{") {
            self.fields(id)?;
        }
        Ok(Type::Struct(id))
    }

    fn enumeration(&mut self, tag: Option<&'a str>) -> Parsed<Type> {
        if !self.eat("{") {
            let known = tag.and_then(|tag| self.scopes.iter().rev().find_map(|scope| scope.tags.get(tag)));
            return Ok(known.cloned().unwrap_or(Type::INT));
        }
        let mut next = 0;
        let values = self.list("}", |parser| {
            let name = parser.word("the name of a constant")?;
            let value = if parser.eat("=") { parser.constant()? } else { next };
            parser.scope().names.insert(name.text, Meaning::Constant(value));
            next = value + 1;
            Ok(value)
        })?;
        let ty = Type::Int(enum_type(&values));
        self.scope().tags.extend(tag.map(|tag| (tag, ty.clone())));
        Ok(ty)
    }

    fn fields(&mut self, id: StructId) -> Parsed<()> {
        let start = self.peek().loc;
        let (mut fields, mut size, mut alignment) = (Vec::new(), 0u64, 1);
        while !self.eat("}") {
            let base = self.specifiers()?.base;
            let declared = self.list(";", |parser| {
                let declarator = parser.declarator(base.clone())?;
                let is_bit_field = parser.eat(":") && parser.constant().map(|_| true)?;
                let ty = if is_bit_field { Type::Opaque("a bit-field") } else { declarator.declared.ty };
                Ok((declarator.name.map_or("", |name| name.text), ty))
            })?;
            let unnamed = declared.is_empty().then_some(("", base.ty));
            for (name, mut ty) in declared.into_iter().chain(unnamed) {
                let bytes = self.unit.fixed_size(&ty).unwrap_or_else(|| {
                    self.unit.unsupported.push((self.since(start), format!("the layout of a struct with `{name}`")));
                    ty = Type::Opaque("a field of unsupported size");
                    8
                });
                alignment = alignment.max(self.unit.alignment(&ty));
                let offset = size.next_multiple_of(self.unit.alignment(&ty));
                size = offset + bytes;
                if size >= 1 << 60 || self.type_depth(&ty) > DEEPEST_TYPE {
                    return fail(self.since(start), "this struct is too large");
                }
                fields.push(Field { name: name.to_owned(), ty, offset });
            }
        }
        if !self.unit[id].fields.is_empty() {
            return fail(start, format!("`struct {}` is defined twice", self.unit[id].name));
        }
        let name = std::mem::take(&mut self.unit[id].name);
        self.unit[id] = Struct { name, fields, size: size.next_multiple_of(alignment), alignment };
        Ok(())
    }

    /// How many types are nested in a value of this one, or more than [`DEEPEST_TYPE`] when too many.
    fn type_depth(&self, ty: &Type) -> usize {
        let (mut level, mut depth) = (vec![ty], 0);
        while !level.is_empty() && depth <= DEEPEST_TYPE {
            let inner = |ty: &'_ Type| if let Type::Struct(id) = ty.element() { Some(*id) } else { None };
            let structs: Vec<StructId> = level.iter().filter_map(|ty| inner(ty)).collect();
            level = structs.iter().flat_map(|id| &self.unit[*id].fields).map(|field| &field.ty).collect();
            depth += 1 + level.len() / 1000;
        }
        depth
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
        let name = self.derivations(&mut steps)?;
        let (mut declared, mut signature) = (base, None);
        for step in steps.into_iter().rev() {
            if signature.take().is_some() {
                declared = Type::Opaque("a function").into();
            }
            declared = match step {
                Derivation::Pointer(_) if declared.ty == Type::Opaque("a function") => {
                    Type::Opaque("a function pointer").into()
                }
                Derivation::Pointer(qualifiers) => {
                    let pointer = declared.ty.pointer_to().into();
                    qualify(Qualified { points_to_const: declared.is_const, ..pointer }, &qualifiers)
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
                Type::Pointer(inner) | Type::Array(inner, _) => Some(inner),
                _ => None,
            });
            if layers.filter(inner).count() > DEEPEST_TYPE {
                return fail(start, "this type is nested too deeply");
            }
        }
        Ok(Declarator { name, declared, signature })
    }

    fn derivations(&mut self, steps: &mut Vec<Derivation<'a>>) -> Parsed<Option<Token<'a>>> {
        let mut pointers = Vec::new();
        while self.eat("*") {
            pointers.push(Derivation::Pointer(self.qualifiers()?));
        }
        let mut name = None;
        if self.sees("(") && self.ahead(1).text != ")" && !self.starts_type(self.ahead(1)) {
            self.next();
            name = self.nested(|parser| parser.derivations(steps))?;
            self.expect(")")?;
        } else if self.peek().kind == Kind::Word {
            name = Some(self.next());
        }
        loop {
            if self.eat("[") {
                self.eat("static");
                let qualifiers = self.qualifiers()?;
                self.eat("static");
                steps.push(Derivation::Array(self.extent()?, qualifiers));
                self.expect("]")?;
            } else if self.eat("(") {
                steps.push(Derivation::Function(self.scoped(Self::signature)?));
            } else {
                break;
            }
        }
        self.qualifiers()?;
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
        let length: Expr = self.convert(length, &Type::Int(IntType::LONG))?;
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
        if signature.is_some() {
            declared = Type::Opaque("a function pointer").into();
        } else if let Type::Array(element, extent) = &declared.ty {
            declared_array = (*extent != Extent::Unknown).then(|| declared.ty.clone());
            let ty = Type::Pointer(element.clone());
            declared = Qualified { ty, points_to_const: declared.is_const, is_const: false, ..declared };
        }
        let name = name.unwrap_or(Token::new(Kind::Word, "", start));
        let id = self.bind(name, declared, if self.in_annotation { Storage::Logic } else { Storage::Automatic });
        self.unit[id].declared_array = declared_array;
        Ok((name.text, id))
    }
}

/// As GCC and Clang choose.
pub fn enum_type(values: &[i128]) -> IntType {
    let narrow = IntType { bits: 32, signed: values.iter().any(|value| *value < 0) };
    if values.iter().all(|value| narrow.holds(*value)) { narrow } else { IntType { bits: 64, ..narrow } }
}

fn qualify(mut declared: Qualified, qualifiers: &[&str]) -> Qualified {
    declared.is_const |= qualifiers.contains(&"const");
    declared.is_restrict |= qualifiers.contains(&"restrict");
    if qualifiers.contains(&"volatile") || qualifiers.contains(&"_Atomic") {
        declared.ty = Type::Opaque("a volatile or atomic object");
    }
    declared
}

fn basic_type(words: &[&str]) -> Type {
    let has = |word: &str| words.contains(&word);
    match () {
        () if has("_Complex") => Type::Opaque("a complex number"),
        () if has("_Float16") || has("__bf16") => Type::Opaque("a 16-bit float"),
        () if has("__int128") => Type::Opaque("a 128-bit integer"),
        () if has("double") && has("long") => Type::Opaque("`long double`"),
        () if has("void") => Type::Void,
        () if has("float") => Type::Float(FloatType::Single),
        () if has("double") => Type::Float(FloatType::Double),
        () if has("_Bool") => Type::Int(IntType::BOOL),
        () => {
            let width = [("char", 8), ("short", 16), ("long", 64)].into_iter().find(|(word, _)| has(word));
            Type::Int(IntType { bits: width.map_or(32, |(_, bits)| bits), signed: !has("unsigned") })
        }
    }
}
