//! Statements.

use tensorproof_c_ir::{Expr, ExprKind, Loc, Loop, Statement, Type};

use super::{Parser, unsupported};
use crate::lexer::{Kind, Token};
use crate::{Parsed, fail};

/// What is known of the function being read.
#[derive(Default)]
pub struct Body<'a> {
    pub function: &'a str,
    result: Option<Type>,
    loops: usize,
    switches: usize,
    labels: Vec<&'a str>,
    /// The jumps whose labels are still to come.
    jumps: Vec<Token<'a>>,
}

impl<'a> Parser<'a> {
    pub fn function_body(&mut self, function: &'a str, result: Type) -> Parsed<Statement> {
        self.body = Body { function, result: Some(result), ..Body::default() };
        let body = self.statement()?;
        let jumps = std::mem::take(&mut self.body.jumps);
        if let Some(jump) = jumps.iter().find(|jump| !self.body.labels.contains(&jump.text)) {
            return fail(jump.loc, format!("there is no label `{}`", jump.text));
        }
        let refusals = jumps.iter().map(|jump| Statement::Expr(unsupported("a `goto` into a block", jump.loc)));
        Ok(Statement::Block(refusals.chain([body]).collect()))
    }

    /// A statement where only one may stand, with the annotations before it.
    fn statement(&mut self) -> Parsed<Statement> {
        self.scoped(|parser| {
            let (mut statements, first_jump) = (Vec::new(), parser.body.jumps.len());
            while !parser.item(&mut statements, first_jump)? {}
            let is_plain = matches!(statements[..], [ref only] if !matches!(only, Statement::Declare(..)));
            Ok(if is_plain { statements.remove(0) } else { Statement::Block(statements) })
        })
    }

    /// Reads a statement or a declaration and gives true, or else a label or an annotation.
    /// A label takes the jumps from `first_jump` on, which are those inside its block.
    fn item(&mut self, statements: &mut Vec<Statement>, first_jump: usize) -> Parsed<bool> {
        let token = self.peek();
        if token.kind == Kind::AnnotationStart && self.ahead(1).text != "loop" {
            statements.extend(self.statement_annotation()?);
            return Ok(false);
        }
        if token.kind == Kind::Word && self.ahead(1).text == ":" && token.text != "default" {
            self.at += 2;
            let inside = self.body.jumps.split_off(first_jump.min(self.body.jumps.len()));
            self.body.jumps.extend(inside.into_iter().filter(|jump| jump.text != token.text));
            self.body.labels.push(token.text);
            statements.push(Statement::Label(token.text.to_owned()));
            return Ok(false);
        }
        if self.starts_type(token) || token.text == "_Static_assert" {
            statements.extend(self.declaration(None)?);
        } else {
            statements.push(self.nested(Self::plain_statement)?);
        }
        Ok(true)
    }

    fn plain_statement(&mut self) -> Parsed<Statement> {
        let token = self.peek();
        if token.kind == Kind::AnnotationStart || matches!(token.text, "for" | "while" | "do") {
            return self.scoped(Self::iteration);
        }
        self.next();
        let statement = match token.text {
            "{" => return self.scoped(Self::block),
            "if" => {
                let test = self.parenthesized_test()?;
                let then = self.statement()?;
                let otherwise = if self.eat("else") { self.statement()? } else { Statement::EMPTY };
                return Ok(Statement::If(test, then.into(), otherwise.into()));
            }
            "switch" => return self.scoped(Self::switch),
            "case" | "default" if self.body.switches > 0 => {
                if token.text == "case" {
                    self.constant()?;
                }
                self.expect(":")?;
                self.unit.unsupported.push((token.loc, "a `case` inside another statement".into()));
                return Ok(Statement::EMPTY);
            }
            ";" => return Ok(Statement::EMPTY),
            "break" if self.body.loops + self.body.switches > 0 => Statement::Break,
            "continue" if self.body.loops > 0 => Statement::Continue,
            "break" | "continue" | "case" | "default" | "else" => {
                return fail(token.loc, format!("`{}` cannot stand here", token.text));
            }
            "return" => self.return_value()?,
            "goto" => {
                let label = self.word("a label")?;
                if self.body.labels.contains(&label.text) {
                    Statement::Expr(unsupported("a `goto` that jumps back", self.since(token.loc)))
                } else {
                    self.body.jumps.push(label);
                    Statement::Goto(label.text.to_owned())
                }
            }
            "asm" | "__asm__" | "__asm" => {
                while self.peek().kind == Kind::Word {
                    self.next();
                }
                self.skip_group()?;
                Statement::Expr(unsupported("inline assembly", token.loc))
            }
            _ => {
                self.at -= 1;
                Statement::Expr(self.discarded()?)
            }
        };
        self.expect(";").map(|()| statement)
    }

    fn block(&mut self) -> Parsed<Statement> {
        let (mut statements, first_jump) = (Vec::new(), self.body.jumps.len());
        while !self.eat("}") {
            if self.peek().kind == Kind::End {
                return self.unexpected("`}`");
            }
            self.item(&mut statements, first_jump)?;
        }
        Ok(Statement::Block(statements))
    }

    fn return_value(&mut self) -> Parsed<Statement> {
        if self.sees(";") {
            return Ok(Statement::Return(None));
        }
        let value = self.expression()?;
        let result = self.body.result.clone().unwrap_or(Type::Void);
        Ok(Statement::Return(Some(self.convert(value, &result)?)))
    }

    fn discarded(&mut self) -> Parsed<Expr> {
        let expr = self.expression()?;
        self.convert(expr, &Type::Void)
    }

    fn parenthesized_test(&mut self) -> Parsed<Expr> {
        self.expect("(")?;
        let test = self.expression()?;
        self.expect(")")?;
        self.test(test)
    }

    fn switch(&mut self) -> Parsed<Statement> {
        let value = self.parenthesized_test()?;
        let value = self.promoted(value)?;
        let int = match value.ty {
            Type::Int(int) => Some(int),
            Type::Opaque(_) => None,
            _ => return fail(value.loc, "a `switch` needs an integer"),
        };
        self.expect("{")?;
        let (mut cases, mut body, first_jump) = (Vec::new(), Vec::new(), self.body.jumps.len());
        self.body.switches += 1;
        while !self.eat("}") {
            let start = self.peek();
            if self.eat("case") || self.eat("default") {
                let label = (start.text == "case").then(|| self.constant()).transpose()?;
                let label = label.map(|label| int.map_or(label, |int| int.wrap(label)));
                if cases.iter().any(|(known, _)| *known == label) {
                    return fail(self.since(start.loc), "this case is given twice");
                }
                cases.push((label, body.len()));
                self.expect(":")?;
            } else {
                self.item(&mut body, first_jump)?;
            }
        }
        self.body.switches -= 1;
        Ok(Statement::Switch { value, cases, body })
    }

    fn iteration(&mut self) -> Parsed<Statement> {
        // Annotations may name the variable that a `for` declares, so they are read after it.
        let annotations = self.at;
        while self.peek().kind == Kind::AnnotationStart {
            self.skip_annotation();
        }
        let keyword = self.peek();
        if !matches!(keyword.text, "for" | "while" | "do") {
            return self.unexpected("a loop after its annotation");
        }
        self.next();
        let (mut statements, mut test, mut step) = (Vec::new(), None, Statement::EMPTY);
        if keyword.text == "for" {
            self.expect("(")?;
            if self.starts_type(self.peek()) {
                statements = self.declaration(None)?;
            } else if !self.eat(";") {
                statements.push(Statement::Expr(self.discarded()?));
                self.expect(";")?;
            }
            if !self.sees(";") {
                test = Some(self.expression().and_then(|test| self.test(test))?);
            }
            self.expect(";")?;
            if !self.sees(")") {
                step = Statement::Expr(self.discarded()?);
            }
            self.expect(")")?;
        } else if keyword.text == "while" {
            test = Some(self.parenthesized_test()?);
        }
        let loc: Loc = self.since(keyword.loc);
        let mut found =
            Loop { loc, test, body: Statement::EMPTY, step, invariants: Vec::new(), variant: None, assigns: None };
        let resume = std::mem::replace(&mut self.at, annotations);
        while self.peek().kind == Kind::AnnotationStart {
            self.loop_annotation(&mut found)?;
        }
        self.at = resume;
        self.body.loops += 1;
        found.body = self.statement()?;
        self.body.loops -= 1;
        if keyword.text == "do" {
            self.expect("while")?;
            let test = self.parenthesized_test()?;
            self.expect(";")?;
            found.step = match test.kind {
                ExprKind::Int(0) => Statement::Break,
                _ => Statement::If(test, Statement::EMPTY.into(), Statement::Break.into()),
            };
        }
        statements.push(Statement::Loop(found.into()));
        Ok(Statement::Block(statements))
    }
}
