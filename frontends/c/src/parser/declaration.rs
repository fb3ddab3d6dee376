//! Declarations of variables, types and functions.

use tensorproof_c_ir::{
    Builtin, Expr, ExprKind, Extent, Function, FunctionId, Initializer, Statement, Storage, Type, VariableId,
};

use super::specifiers::{Declarator, Qualified, Signature};
use super::{Meaning, Parser, unsupported};
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail};

impl<'a> Parser<'a> {
    pub fn external_declaration(&mut self) -> Parsed<()> {
        // A contract names the parameters, so it is read after the declarator that follows it.
        let mut contract = None;
        while self.peek().kind == Kind::AnnotationStart {
            if self.starts_contract() {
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
        self.alignment = None;
        let start = self.at;
        let is_old_main = self.sees("main") && self.ahead(1).text == "(";
        let (base, class) = match is_old_main {
            true => (Type::INT.into(), None),
            false => self.specifiers().map(|specifiers| (specifiers.base, specifiers.class))?,
        };
        if self.tokens[start..self.at].iter().any(|token| token.text == "{") {
            self.refuse_alignment();
        }
        let mut statements = Vec::new();
        let mut more = !self.eat(";");
        while more {
            let Declarator { name, declared, signature } = self.declarator(base.clone())?;
            let Some(name) = name else { return self.unexpected("a name") };
            statements.extend(self.declare_extents());
            match (class, signature) {
                (Some("typedef"), signature) => {
                    self.refuse_alignment();
                    let named = if signature.is_some() { Type::Opaque("a function").into() } else { declared };
                    self.scope().names.insert(name.text, Meaning::Type(named));
                }
                (_, Some(signature)) => {
                    if self.function(name, declared.ty, signature, contract.take())? {
                        return Ok(statements);
                    }
                }
                (None, None) if self.scopes.len() > 1 => statements.push(self.local(name, declared)?),
                (_, None) => self.static_variable(name, declared, class == Some("extern"))?,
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

    /// The alignment of a type, unlike that of a variable, changes the layout of structs.
    fn refuse_alignment(&mut self) {
        self.unit.unsupported.extend(self.alignment.take().map(|loc| (loc, "an alignment in a type".into())));
    }

    fn declare_extents(&mut self) -> Vec<Statement> {
        self.extents.drain(..).map(|(holder, length)| Statement::Declare(holder, Some(vec![(0, length)]))).collect()
    }

    fn static_assertion(&mut self) -> Parsed<()> {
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
        let id = self.bind(name, declared, Storage::Automatic);
        let initializer = self.eat("=").then(|| self.initializer_of(id)).transpose()?;
        Ok(match self.unit[id].ty.element() {
            Type::Opaque(what) => Statement::Expr(unsupported(*what, name.loc)),
            _ if self.unit.size_factors(&self.unit[id].ty).is_none() => {
                return fail(name.loc, format!("the size of `{}` is not known", name.text));
            }
            _ => Statement::Declare(id, initializer),
        })
    }

    fn static_variable(&mut self, name: Token<'a>, declared: Qualified, is_extern: bool) -> Parsed<()> {
        let is_linked = is_extern || self.scopes.len() == 1;
        let known = match is_linked {
            true => self.scopes[0].names.get(name.text).or(self.externals.get(name.text)),
            false => self.scope().names.get(name.text),
        };
        let id = match known.cloned() {
            Some(Meaning::Variable(id)) if matches!(self.unit[id].storage, Storage::Static(_)) => {
                if !matches!(declared.ty, Type::Array(_, Extent::Unknown)) {
                    self.unit[id].ty = declared.ty;
                }
                self.scope().names.insert(name.text, Meaning::Variable(id));
                id
            }
            Some(_) => return fail(name.loc, format!("`{}` is declared twice", name.text)),
            None => self.bind(name, declared, Storage::Static(None)),
        };
        self.externals.extend(is_extern.then_some((name.text, Meaning::Variable(id))));
        if self.eat("=") {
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

    /// Whether the value is known before the program runs.
    fn is_static(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Variable(id) => matches!(self.unit[*id].storage, Storage::Static(_)),
            ExprKind::Call(..) | ExprKind::Assign { .. } => false,
            _ => expr.children().into_iter().all(|child| self.is_static(child)),
        }
    }

    /// Whether it was a definition. All declarations of a function share the variables of its parameters.
    fn function(
        &mut self,
        name: Token<'a>,
        result: Type,
        signature: Signature<'a>,
        contract: Option<usize>,
    ) -> Parsed<bool> {
        let is_definition = self.sees("{") && self.scopes.len() == 1;
        let Signature { parameters, is_variadic, lengths } = signature;
        let own: Vec<VariableId> = parameters.iter().map(|(_, id)| *id).collect();
        let id = match self.scopes[0].names.get(name.text) {
            Some(Meaning::Function(id)) => *id,
            Some(_) => return fail(name.loc, format!("`{}` is declared twice", name.text)),
            None => self.declare_function(name, own.clone(), result.clone(), is_variadic),
        };
        let known = &self.unit[id];
        if known.is_variadic && known.parameters.is_empty() && known.body.is_none() && known.contract.is_none() {
            let known = &mut self.unit[id];
            (known.parameters, known.result, known.is_variadic) = (own.clone(), result.clone(), is_variadic);
        }
        let shared = self.unit[id].parameters.clone();
        let types_agree = |(a, b): (&VariableId, &VariableId)| self.unit[*a].ty.scalar() == self.unit[*b].ty.scalar();
        let agrees = shared.len() == own.len() && shared.iter().zip(&own).all(types_agree);
        if is_variadic && own.is_empty() && !is_definition && contract.is_none() {
            return Ok(false);
        }
        if !agrees || self.unit[id].result != result || (is_definition && self.unit[id].body.is_some()) {
            return fail(name.loc, format!("`{}` conflicts with its earlier declaration", name.text));
        }
        if shared != own {
            self.adopt_parameters(id, &own, is_definition, !lengths.is_empty());
        }
        self.unit[id].lengths.extend(lengths);
        self.scoped(|parser| {
            let names = parameters.iter().zip(&shared).map(|((name, _), id)| (*name, Meaning::Variable(*id)));
            parser.scope().names.extend(names);
            if let Some(at) = contract {
                let resume = std::mem::replace(&mut parser.at, at);
                parser.contract(id)?;
                parser.at = resume;
            }
            if is_definition {
                parser.unit[id].loc = name.loc;
                parser.unit[id].body = Some(parser.function_body(name.text, result)?);
            }
            Ok(is_definition)
        })
    }

    /// Ties a later declaration's own parameters to the shared ones, which take a definition's names and types.
    fn adopt_parameters(&mut self, id: FunctionId, own: &[VariableId], is_definition: bool, has_lengths: bool) {
        for (own, shared) in own.iter().copied().zip(self.unit[id].parameters.clone()) {
            if is_definition {
                let address_taken = self.unit[shared].address_taken;
                self.unit.variables.swap(own.0, shared.0);
                self.unit[shared].address_taken |= address_taken;
            }
            if has_lengths && self.unit[own].ty.is_integer() {
                let value = Expr::new(ExprKind::Variable(shared), self.unit[own].ty.clone(), self.unit[shared].loc);
                self.unit[id].lengths.push((own, value));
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
        let is_standard = self.builtin.get(name.loc.source as usize) == Some(&true);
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
            builtin,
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
