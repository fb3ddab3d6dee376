//! A recursive-descent parser that resolves names and types as it reads.

mod annotation;
mod calls;
mod declaration;
mod expression;
mod formats;
mod initializer;
mod logic;
mod qualified;
mod records;
mod specification;
mod specifiers;
mod statement;
mod typing;

use rustc_hash::{FxHashMap, FxHashSet};
use tensorproof_c_ir::{
    Abi, DefinitionId, Expr, ExprKind, FunctionId, Loc, Origin, Storage, StructId, Type, Unit, Variable, VariableId,
};

use self::qualified::Qualified;
pub use self::records::CONSTRUCTOR;
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail};

/// How deep expressions, statements and types may nest. Those who walk the result rely on it.
/// It leaves room for the function and the statement around 1,000 levels.
const DEEPEST: usize = 1010;

/// The truth of the condition of an `#if`.
pub fn condition(tokens: &[Token]) -> Parsed<bool> {
    let mut parser = Parser { in_directive: true, ..Parser::new(tokens.to_vec(), Abi::default()) };
    let value = parser.constant()?;
    if parser.peek().kind == Kind::End { Ok(value != 0) } else { parser.unexpected("the end of the condition") }
}

#[derive(Default)]
pub struct Parser<'a> {
    /// They end with [`Kind::End`].
    tokens: Vec<Token<'a>>,
    at: usize,
    depth: usize,
    unit: Unit,
    scopes: Vec<Scope<'a>>,
    definitions: FxHashMap<&'a str, Vec<DefinitionId>>,
    in_annotation: bool,
    in_directive: bool,
    /// In `assumes`, which is read on entry wherever it is used.
    in_assumption: bool,
    /// The type of `\result`, in a postcondition.
    result: Option<Type>,
    body: statement::Body<'a>,
    /// The logic definition being read, and the names that it gives to states.
    body_of: Option<DefinitionId>,
    own_labels: Vec<&'a str>,
    file: File,
    /// The functions and variables that all files share.
    externals: FxHashMap<&'a str, Meaning>,
    /// By tag, or else by place.
    shared_structs: FxHashMap<Result<&'a str, Loc>, StructId>,
    /// The annotations outside functions that earlier files have included too.
    earlier_annotations: FxHashSet<Loc>,
    parameter_names: FxHashMap<FunctionId, Vec<(&'a str, VariableId)>>,
    /// The variables that only ghost code has.
    ghosts: FxHashSet<VariableId>,
    /// The variables that hold the lengths of the variable-length arrays just read, with their values.
    extents: Vec<(VariableId, Expr)>,
}

/// What the file being read has defined.
#[derive(Default)]
struct File {
    structs: FxHashSet<StructId>,
    annotations: Vec<Loc>,
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Meaning>,
    tags: FxHashMap<&'a str, Type>,
}

#[derive(Clone)]
enum Meaning {
    Variable(VariableId),
    Function(FunctionId),
    Type(Qualified),
    Constant(i128),
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Vec<Token<'a>>, abi: Abi) -> Self {
        Self { tokens, unit: Unit { abi, ..Unit::default() }, scopes: vec![Scope::default()], ..Self::default() }
    }

    /// Adds one file to the unit. The origins are those of all sources so far.
    pub fn read_file(&mut self, tokens: Vec<Token<'a>>, origins: &[Origin]) -> Parsed<()> {
        (self.tokens, self.at, self.unit.origins) = (tokens, 0, origins.to_vec());
        self.scopes = vec![Scope::default()];
        self.earlier_annotations.extend(std::mem::take(&mut self.file).annotations);
        while self.peek().kind != Kind::End {
            self.external_declaration()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Unit {
        self.finish_functions();
        self.specify_main();
        self.unit
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn ahead(&self, by: usize) -> Token<'a> {
        self.tokens[(self.at + by).min(self.tokens.len() - 1)]
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at += 1;
        token
    }

    fn sees(&self, text: &str) -> bool {
        self.peek().text == text
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    fn word(&mut self, what: &str) -> Parsed<Token<'a>> {
        if self.peek().kind == Kind::Word { Ok(self.next()) } else { self.unexpected(what) }
    }

    fn unexpected<T>(&self, wanted: &str) -> Parsed<T> {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the text".into(),
            Kind::AnnotationStart => "an annotation".into(),
            Kind::AnnotationEnd => "the end of the annotation".into(),
            _ => format!("`{}`", token.text.escape_debug().to_string().replace("\\\\", "\\")),
        };
        fail(token.loc, format!("expected {wanted}, but found {found}"))
    }

    /// From `start` to the last token read.
    fn since(&self, start: Loc) -> Loc {
        start.to(self.tokens[self.at.clamp(1, self.tokens.len()) - 1].loc)
    }

    /// Items with commas between them, up to and with the closing token.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return self.unexpected(&format!("`,` or `{close}`"));
            }
            if close == "}" && self.eat(close) {
                break;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Passes over a bracket and all up to its partner.
    fn skip_group(&mut self) -> Parsed<()> {
        let (open, mut depth) = (self.peek(), 0);
        loop {
            let token = self.next();
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ if token.kind == Kind::End => return fail(open.loc, format!("this `{}` is never closed", open.text)),
                _ => {}
            }
            if depth <= 0 {
                return Ok(());
            }
        }
    }

    fn deeper(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > DEEPEST { fail(self.peek().loc, "this is nested too deeply") } else { Ok(()) }
    }

    /// Calls of [`Self::deeper`] by `read` end with it.
    fn level<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let depth = self.depth;
        let result = read(self);
        self.depth = depth;
        result
    }

    /// Reads one level further in.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.level(|parser| parser.deeper().and_then(|()| read(parser)))
    }

    fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.nested(|parser| parser.in_scope(read))
    }

    fn in_scope<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.scopes.push(Scope::default());
        let result = read(self);
        self.scopes.pop();
        result
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the file's scope is never left")
    }

    fn meaning(&self, name: &str) -> Option<&Meaning> {
        self.scopes.iter().rev().find_map(|scope| scope.names.get(name))
    }

    fn variable(&mut self, name: &str, loc: Loc, declared: Qualified, storage: Storage) -> VariableId {
        let Qualified { ty, is_const, is_restrict, is_volatile, points_to_const, alignment, attributes } = declared;
        let (alignment, plain) =
            (alignment.max(attributes.alignment.unwrap_or(1)), Variable::new(name, ty, loc, storage));
        self.unit.add_variable(Variable { is_const, is_restrict, is_volatile, points_to_const, alignment, ..plain })
    }

    fn bind(&mut self, name: Token<'a>, declared: Qualified, storage: Storage) -> VariableId {
        let id = self.variable(name.text, name.loc, declared, storage);
        self.scope().names.insert(name.text, Meaning::Variable(id));
        id
    }

    fn constant(&mut self) -> Parsed<i128> {
        let expr = self.conditional()?;
        expr.constant().map_or_else(|| fail(expr.loc, "expected a constant integer"), Ok)
    }
}

/// It keeps no type, so that every operation on it is unsupported in turn, and none is a type error.
pub fn unsupported(what: impl Into<String>, loc: Loc) -> Expr {
    Expr::new(ExprKind::Unsupported(what.into()), Type::Opaque("an unsupported value", None), loc)
}
