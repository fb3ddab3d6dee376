//! Declarations of variables, types and functions.

use tensorproof_c_ir::{
    Builtin, Expr, ExprKind, Extent, Function, FunctionId, Initializer, Origin, Statement, Storage, Type, VariableId,
};

use super::qualified::Qualified;
use super::specifiers::{Declarator, Signature, Specifiers};
use super::{Meaning, Parser, unsupported};
use crate::lexer::{Kind, Token};
use crate::{Failure, Parsed, fail};

impl<'a> Parser<'a> {
    pub fn external_declaration(&mut self) -> Parsed<()> {
        // A contract names the parameters, so it is read after the declarator that follows it.
        let mut contract = None;
        while self.peek().kind == Kind::AnnotationStart {
            self.file.annotations.push(self.peek().loc);
            if self.earlier_annotations.contains(&self.peek().loc)
                && !self.starts_contract()
                && self.ahead(1).text != "ghost"
            {
                self.skip_annotation();
            } else if self.starts_contract() {
                contract.get_or_insert(self.at);
                self.skip_annotation();
            } else if contract.is_some() {
                return fail(self.peek().loc, "a contract must stand right before its function");
            } else {
                self.global_annotation()?;
            }
        }
        if contract.is_none() && (self.peek().kind == Kind::End || self.eat(";")) {
            return Ok(());
        }
        self.declaration(contract).map(drop)
    }

    /// Gives what must run where the declaration stands.
    pub fn declaration(&mut self, mut contract: Option<usize>) -> Parsed<Vec<Statement>> {
        if self.sees("_Static_assert") {
            return self.static_assertion().map(|()| Vec::new());
        }
        // Old code leaves out the `int` before a function.
        let is_untyped = self.scopes.len() == 1 && self.sees("main") && self.ahead(1).text == "(";
        let Specifiers { base, class, is_inline } = match is_untyped {
            true => Specifiers { base: Type::INT.into(), class: None, is_inline: false },
            false => self.specifiers()?,
        };
        let mut statements = Vec::new();
        let mut more = !self.eat(";");
        while more {
            let Declarator { name, declared, signature } = self.declarator(base.clone())?;
            let Some(name) = name else { return self.unexpected("a name") };
            statements.extend(self.declare_extents());
            match (class, signature) {
                (Some("typedef"), signature) => {
                    let named = self.named(declared, signature);
                    if let Type::Struct(id) = named.ty {
                        self.unit[id].spelling.get_or_insert_with(|| name.text.to_owned());
                    }
                    self.scope().names.insert(name.text, Meaning::Type(named));
                }
                (_, Some(signature)) => {
                    let is_static = class == Some("static") || (is_inline && class.is_none());
                    if self.function(name, declared.ty, signature, is_static, contract.take())? {
                        return Ok(statements);
                    }
                }
                (_, None) if let Type::Function(prototype) = &declared.ty => {
                    let unnamed = |ty: &Type| ("", self.variable("", name.loc, ty.clone().into(), Storage::Automatic));
                    let parameters = prototype.parameters.iter().map(unnamed).collect();
                    let signature = Signature { parameters, is_variadic: prototype.is_variadic, lengths: Vec::new() };
                    self.function(name, prototype.result.clone(), signature, class == Some("static"), None)?;
                }
                (None, None) if self.scopes.len() > 1 => statements.push(self.local(name, declared)?),
                (_, None) => self.static_variable(name, declared, class)?,
            }
            more = self.eat(",");
            if !more {
                self.expect(";")?;
            }
        }
        match contract {
            Some(at) => fail(self.tokens[at].loc, "a contract must stand right before its function"),
            None => Ok(statements),
        }
    }

    /// What a `typedef` gives a name to.
    fn named(&self, declared: Qualified, signature: Option<Signature>) -> Qualified {
        match (signature, declared.attributes.alignment) {
            (Some(signature), _) => self.function_type(declared.ty, &signature).into(),
            (_, Some(alignment)) if alignment < self.unit.alignment(&declared.ty) => {
                Type::Opaque("a type with a lowered alignment", None).into()
            }
            (_, alignment) => Qualified { alignment: alignment.unwrap_or(declared.alignment), ..declared },
        }
    }

    fn declare_extents(&mut self) -> Vec<Statement> {
        self.extents.drain(..).map(|(holder, length)| Statement::Declare(holder, Some(vec![(0, length)]))).collect()
    }

    pub fn static_assertion(&mut self) -> Parsed<()> {
        let start = self.next().loc;
        self.expect("(")?;
        let holds = self.constant()? != 0;
        if self.eat(",") {
            self.assignment()?;
        }
        self.expect(")")?;
        if holds { self.expect(";") } else { fail(self.since(start), "this static assertion fails") }
    }

    fn local(&mut self, name: Token<'a>, declared: Qualified) -> Parsed<Statement> {
        if self.scope().names.contains_key(name.text) {
            return fail(name.loc, format!("`{}` is declared twice", name.text));
        }
        let has_cleanup = declared.attributes.has_cleanup;
        let id = self.bind(name, declared, Storage::Automatic);
        let initializer = self.eat("=").then(|| self.initializer_of(id)).transpose()?;
        Ok(match self.unit[id].ty.element() {
            _ if has_cleanup => Statement::Expr(unsupported("a variable with a cleanup function", name.loc)),
            Type::Opaque(what, _) => Statement::Expr(unsupported(*what, name.loc)),
            ty if self.lacks_layout(ty) => Statement::Expr(unsupported("the layout of this type", name.loc)),
            _ if self.unit.size_factors(&self.unit[id].ty).is_none() => {
                return fail(name.loc, format!("the size of `{}` is not known", name.text));
            }
            _ => Statement::Declare(id, initializer),
        })
    }

    fn static_variable(&mut self, name: Token<'a>, declared: Qualified, class: Option<&str>) -> Parsed<()> {
        let is_extern = class == Some("extern");
        // The library's own variables are one for all files.
        let is_shared = class != Some("static") || self.unit.origin(name.loc) == Origin::Library;
        let known =
            if is_extern { self.scopes[0].names.get(name.text) } else { self.scope().names.get(name.text) }.cloned();
        let known = known.or_else(|| self.externals.get(name.text).filter(|_| is_shared).cloned());
        let known = known.filter(
            |known| !matches!(known, Meaning::Function(id) if self.unit.origin(self.unit[*id].loc) == Origin::Library),
        );
        let is_new = known.is_none();
        let id = match known {
            Some(Meaning::Variable(id)) if matches!(self.unit[id].storage, Storage::Static(_)) => {
                if self.conflicts(&self.unit[id].ty, &declared.ty) {
                    let cause = format!("`{}` conflicts with its earlier declaration", name.text);
                    return Err(Failure::Twice(name.loc, self.unit[id].loc, cause));
                } else if !matches!(declared.ty, Type::Array(_, Extent::Unknown)) {
                    self.unit[id].ty = declared.ty;
                }
                if !is_extern {
                    self.unit[id].is_const = declared.is_const;
                }
                self.scope().names.insert(name.text, Meaning::Variable(id));
                id
            }
            Some(_) => return fail(name.loc, format!("`{}` is declared twice", name.text)),
            None => self.bind(name, declared, Storage::Static(None)),
        };
        self.externals.extend((is_new && is_shared).then_some((name.text, Meaning::Variable(id))));
        if self.eat("=") {
            if matches!(&self.unit[id].storage, Storage::Static(Some(parts)) if !parts.is_empty()) {
                return Err(Failure::Twice(name.loc, self.unit[id].loc, format!("`{}` is defined twice", name.text)));
            }
            self.unit[id].loc = name.loc;
            let initializer: Initializer = self.initializer_of(id)?;
            if let Some((_, part)) = initializer.iter().find(|(_, part)| !self.is_static(part)) {
                return fail(part.loc, format!("the initial value of `{}` must be a constant", name.text));
            }
            self.unit[id].storage = Storage::Static(Some(initializer));
        } else if !is_extern && matches!(self.unit[id].storage, Storage::Static(None)) {
            self.unit[id].storage = Storage::Static(Some(Vec::new()));
        }
        Ok(())
    }

    /// Whether one variable cannot have both types. A linker does not notice.
    fn conflicts(&self, a: &Type, b: &Type) -> bool {
        let sizes = self.unit.fixed_size(a).zip(self.unit.fixed_size(b));
        sizes.is_some_and(|(first, second)| first != second || a.element().scalar() != b.element().scalar())
    }

    /// Whether the value is known before the program runs.
    fn is_static(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Variable(id) => matches!(self.unit[*id].storage, Storage::Static(_)),
            ExprKind::Call(..) | ExprKind::CallThrough(..) | ExprKind::Assign { .. } => false,
            _ => expr.children().into_iter().all(|child| self.is_static(child)),
        }
    }

    /// Whether it was a definition. All declarations of a function share the variables of its parameters.
    fn function(
        &mut self,
        name: Token<'a>,
        result: Type,
        signature: Signature<'a>,
        is_static: bool,
        contract: Option<usize>,
    ) -> Parsed<bool> {
        let is_definition = self.sees("{") && self.scopes.len() == 1;
        let Signature { parameters, is_variadic, lengths } = signature;
        let declared: Vec<VariableId> = parameters.iter().map(|(_, id)| *id).collect();
        let (id, is_new) = match self.earlier_function(name, is_static, is_definition, &declared, &result)? {
            Some(id) => (id, false),
            None => (self.declare_function(name, declared.clone(), result.clone(), is_variadic), true),
        };
        self.unit[id].is_static |= is_static && is_new;
        self.scopes[0].names.insert(name.text, Meaning::Function(id));
        if !self.unit[id].is_static || self.unit.origin(name.loc) == Origin::Library {
            self.externals.insert(name.text, Meaning::Function(id));
        }
        let is_repeated = contract.is_some_and(|at| self.earlier_annotations.contains(&self.tokens[at].loc));
        let contract = contract.filter(|_| !is_repeated || self.unit[id].contract.is_none());
        if is_definition && self.unit[id].body.is_some() {
            // Each file may include the same `inline` function.
            if is_static && self.unit[id].loc == name.loc {
                return self.skip_group().map(|()| true);
            }
            return Err(Failure::Twice(name.loc, self.unit[id].loc, format!("`{}` is defined twice", name.text)));
        }
        let known = &self.unit[id];
        if known.is_variadic && known.parameters.is_empty() && known.body.is_none() && known.contract.is_none() {
            let known = &mut self.unit[id];
            (known.parameters, known.result, known.is_variadic) = (declared.clone(), result.clone(), is_variadic);
        }
        let shared = self.unit[id].parameters.clone();
        if is_variadic && declared.is_empty() && !is_definition && contract.is_none() {
            return Ok(false);
        }
        if !self.agrees(id, &declared, &result) {
            let cause = format!("`{}` conflicts with its earlier declaration", name.text);
            return Err(Failure::Twice(name.loc, self.unit[id].loc, cause));
        }
        if shared != declared {
            self.adopt_parameters(id, &declared, is_definition, !lengths.is_empty());
        }
        self.unit[id].lengths.extend(lengths);
        let names: Vec<_> = parameters.iter().zip(&shared).map(|((name, _), id)| (*name, *id)).collect();
        if is_definition || is_new {
            self.parameter_names.insert(id, names.clone());
        }
        self.scoped(|parser| {
            parser.scope().names.extend(names.iter().map(|(name, id)| (*name, Meaning::Variable(*id))));
            if let Some(at) = contract {
                let resume = std::mem::replace(&mut parser.at, at);
                parser.contract(id)?;
                parser.at = resume;
            }
            if is_definition {
                parser.unit[id].loc = name.loc;
                parser.unit[id].body = Some(parser.function_body(name.text, result)?);
                parser.unit[id].extent = parser.since(name.loc);
            }
            Ok(is_definition)
        })
    }

    /// The function that a declaration declares again. The program's own takes the place of the library's.
    fn earlier_function(
        &self,
        name: Token,
        is_static: bool,
        is_definition: bool,
        parameters: &[VariableId],
        result: &Type,
    ) -> Parsed<Option<FunctionId>> {
        let is_library = |loc| self.unit.origin(loc) == Origin::Library;
        let shared = self.externals.get(name.text).filter(|_| !is_static || is_library(name.loc));
        match self.scopes[0].names.get(name.text).or(shared) {
            Some(Meaning::Function(id)) if is_library(self.unit[*id].loc) != is_library(name.loc) => {
                let is_same = !is_definition && self.agrees(*id, parameters, result);
                Ok(is_same.then_some(*id))
            }
            Some(Meaning::Function(id)) => Ok(Some(*id)),
            Some(_) if !is_library(name.loc) => fail(name.loc, format!("`{}` is declared twice", name.text)),
            _ => Ok(None),
        }
    }

    fn agrees(&self, id: FunctionId, parameters: &[VariableId], result: &Type) -> bool {
        let known = &self.unit[id];
        let is_like = |(a, b): (&VariableId, &VariableId)| self.unit[*a].ty.scalar() == self.unit[*b].ty.scalar();
        known.parameters.len() == parameters.len()
            && known.parameters.iter().zip(parameters).all(is_like)
            && known.result.is_like(result)
    }

    /// Ties a later declaration's own parameters to the shared ones, which take a definition's names and types.
    fn adopt_parameters(&mut self, id: FunctionId, declared: &[VariableId], is_definition: bool, has_lengths: bool) {
        for (declared, shared) in declared.iter().copied().zip(self.unit[id].parameters.clone()) {
            if is_definition {
                let address_taken = self.unit[shared].address_taken;
                self.unit.variables.swap(declared.0, shared.0);
                self.unit[shared].address_taken |= address_taken;
            }
            if has_lengths && self.unit[declared].ty.is_integer() {
                let value =
                    Expr::new(ExprKind::Variable(shared), self.unit[declared].ty.clone(), self.unit[shared].loc);
                self.unit[id].lengths.push((declared, value));
            }
        }
    }

    pub fn declare_function(
        &mut self,
        name: Token<'a>,
        parameters: Vec<VariableId>,
        result: Type,
        is_variadic: bool,
    ) -> FunctionId {
        let is_standard = self.unit.origin(name.loc) == Origin::Library;
        let builtin = if is_standard { Builtin::of_library(name.text) } else { Builtin::of_verifier(name.text) };
        let builtin = builtin.or(Builtin::of_library(name.text).filter(|found| *found == Builtin::Exit));
        let (loc, id) = (name.loc, FunctionId(self.unit.functions.len()));
        self.scopes[0].names.insert(name.text, Meaning::Function(id));
        let (name, contract, body) = (name.text.to_owned(), None, None);
        self.unit.functions.push(Function {
            name,
            loc,
            parameters,
            lengths: Vec::new(),
            result,
            is_variadic,
            contract,
            body,
            extent: loc,
            builtin,
            is_static: false,
            code: None,
        });
        id
    }

    /// What the user defines or specifies is not built in, but for the function whose call marks a failure.
    pub fn finish_functions(&mut self) {
        for function in &mut self.unit.functions {
            if function.builtin == Some(Builtin::Fail) {
                function.body = None;
            } else if function.body.is_some() || function.contract.is_some() {
                function.builtin = None;
            }
        }
    }
}
