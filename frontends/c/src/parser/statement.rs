//! Statements.

use tensorproof_c_ir::{Expr, ExprKind, Loc, Loop, Statement, Type};

use super::{Parser, unsupported};
use crate::lexer::{Kind, Token};
use crate::lowering::redirect;
use crate::{Parsed, fail};

/// A range of cases has no more values than this.
const MOST_CASES: i128 = 256;

/// What is known of the function being read.
#[derive(Default)]
pub struct Body<'a> {
    pub function: &'a str,
    result: Option<Type>,
    loops: usize,
    /// For each `switch` around the current point, the value and the label of each case so far.
    switches: Vec<Vec<(Option<i128>, String)>>,
    pub labels: Vec<Token<'a>>,
    jumps: Vec<Token<'a>>,
    /// How many labels the parser has made.
    made: usize,
}

impl Body<'_> {
    /// A name that no label of the source has.
    fn new_label(&mut self) -> String {
        self.made += 1;
        format!("case {}", self.made)
    }
}

impl<'a> Parser<'a> {
    pub fn function_body(&mut self, function: &'a str, result: Type) -> Parsed<Statement> {
        self.body = Body { function, result: Some(result), ..Body::default() };
        let body = self.statement()?;
        let Body { labels, jumps, .. } = std::mem::take(&mut self.body);
        match jumps.iter().find(|jump| labels.iter().all(|label| label.text != jump.text)) {
            Some(jump) => fail(jump.loc, format!("there is no label `{}`", jump.text)),
            None => Ok(Statement::Block(vec![body])),
        }
    }

    /// A statement where only one may stand, with the annotations before it.
    fn statement(&mut self) -> Parsed<Statement> {
        self.in_scope(|parser| {
            let mut statements = Vec::new();
            while !parser.item(&mut statements)? {}
            let is_plain = matches!(statements[..], [ref only] if !matches!(only, Statement::Declare(..)));
            Ok(if is_plain { statements.remove(0) } else { Statement::Block(statements) })
        })
    }

    /// Reads a statement or a declaration and gives true, or else a label or an annotation.
    pub fn item(&mut self, statements: &mut Vec<Statement>) -> Parsed<bool> {
        let token = self.peek();
        if token.kind == Kind::AnnotationStart && self.ahead(1).text != "loop" {
            statements.extend(self.statement_annotation()?);
            return Ok(false);
        }
        if matches!(token.text, "case" | "default") && !self.body.switches.is_empty() {
            statements.push(self.case()?);
            return Ok(false);
        } else if token.kind == Kind::Word && self.ahead(1).text == ":" && token.text != "default" {
            if self.body.labels.iter().any(|label| label.text == token.text) {
                return fail(token.loc, format!("the label `{}` is defined twice", token.text));
            }
            self.at += 2;
            self.body.labels.push(token);
            statements.push(Statement::Label(token.text.to_owned(), token.loc));
            return Ok(false);
        }
        // Such as `__attribute__((fallthrough));`.
        let start = self.at;
        self.attributes()?;
        self.at = if self.sees(";") { self.at } else { start };
        let token = self.peek();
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
            return self.in_scope(Self::iteration);
        }
        self.next();
        let statement = match token.text {
            "{" => return self.in_scope(Self::block),
            "if" => {
                let test = self.parenthesized_test()?;
                let then = self.statement()?;
                let otherwise = if self.eat("else") { self.statement()? } else { Statement::EMPTY };
                return Ok(Statement::If(test, then.into(), otherwise.into()));
            }
            "switch" => return self.in_scope(Self::switch),
            ";" => return Ok(Statement::EMPTY),
            "break" if self.body.loops + self.body.switches.len() > 0 => Statement::Break,
            "continue" if self.body.loops > 0 => Statement::Continue,
            "break" | "continue" | "case" | "default" | "else" => {
                return fail(token.loc, format!("`{}` cannot stand here", token.text));
            }
            "return" => self.return_value()?,
            "goto" => {
                let label = self.word("a label")?;
                self.body.jumps.push(label);
                Statement::Goto(label.text.to_owned())
            }
            "asm" | "__asm__" => {
                while self.peek().kind == Kind::Word {
                    self.next();
                }
                // With no text and no outputs, it only keeps the compiler from moving code.
                let is_barrier =
                    self.ahead(1).text == "\"\"" && (self.ahead(2).text == ")" || self.ahead(3).text == ":");
                self.skip_group()?;
                if is_barrier { Statement::EMPTY } else { Statement::Expr(unsupported("inline assembly", token.loc)) }
            }
            _ => {
                self.at -= 1;
                Statement::Expr(self.discarded()?)
            }
        };
        self.expect(";").map(|()| statement)
    }

    fn block(&mut self) -> Parsed<Statement> {
        let mut statements = Vec::new();
        while !self.eat("}") {
            if self.peek().kind == Kind::End {
                return self.unexpected("`}`");
            }
            self.item(&mut statements)?;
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
            Type::Opaque(_, _) => None,
            _ => return fail(value.loc, "a `switch` needs an integer"),
        };
        self.body.switches.push(Vec::new());
        let mut body = self.statement()?;
        let cases = self.body.switches.pop().unwrap_or_default();
        let cases: Vec<_> = cases
            .into_iter()
            .map(|(value, label)| (value.map(|value| int.map_or(value, |int| int.wrap(value))), label))
            .collect();

        let is_case = |item: &Statement, wanted: &str| matches!(item, Statement::Label(label, _) if label == wanted);
        let mut has_other_labels = false;
        body.visit(&mut |inner| {
            has_other_labels |=
                matches!(inner, Statement::Label(..)) && !cases.iter().any(|(_, label)| is_case(inner, label))
        });
        let items = if let Statement::Block(items) = &mut body { &mut items[..] } else { &mut [] };
        let starts: Option<Vec<_>> = cases
            .iter()
            .map(|(value, label)| Some((*value, items.iter().position(|item| is_case(item, label))?)))
            .collect();
        if let Some(cases) = starts.filter(|starts| !has_other_labels && !starts.is_empty()) {
            cases.iter().for_each(|(_, start)| items[*start] = Statement::EMPTY);
            let body = items.iter_mut().map(|item| std::mem::replace(item, Statement::EMPTY)).collect();
            return Ok(Statement::Switch { value, cases, body });
        }

        // Cases inside other statements, and labels among the cases, are reached by jumps.
        let (end, loc) = (self.body.new_label(), value.loc);
        redirect(&mut body, &Statement::Break, &end);
        let (cases, jumps) =
            cases.into_iter().enumerate().map(|(at, (value, label))| ((value, at), Statement::Goto(label))).unzip();
        let mut items = vec![Statement::Switch { value, cases, body: jumps }, Statement::Goto(end.clone())];
        items.extend(if let Statement::Block(inner) = body { inner } else { vec![body] });
        items.push(Statement::Label(end, loc));
        Ok(Statement::Block(items))
    }

    fn case(&mut self) -> Parsed<Statement> {
        let (keyword, label) = (self.next(), self.body.new_label());
        let mut values = vec![None];
        if keyword.text == "case" {
            let low = self.constant()?;
            let high = if self.eat("...") { self.constant()? } else { low };
            if high.saturating_sub(low) >= MOST_CASES {
                return fail(
                    self.since(keyword.loc),
                    format!("a range of more than {MOST_CASES} cases is not supported"),
                );
            }
            values = (low..=high).map(Some).collect();
        }
        let loc = self.since(keyword.loc);
        let Some(cases) =
            self.body.switches.last_mut().filter(|cases| cases.iter().all(|(known, _)| !values.contains(known)))
        else {
            return fail(loc, "this case is given twice");
        };
        cases.extend(values.into_iter().map(|value| (value, label.clone())));
        self.expect(":").map(|()| Statement::Label(label, loc))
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
        let mut found = Loop::new(loc, test, Statement::EMPTY, step);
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
