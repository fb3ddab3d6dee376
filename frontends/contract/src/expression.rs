//! Sizes and conditions in Python's syntax.

use std::ops::Range;

use tensorproof_domains::size::{Cond, Size};
use tensorproof_ir::InputError;

use crate::field::{Field, Resolved};
use crate::names::Names;

const MAX_LENGTH: usize = 10_000;
const MAX_NESTING: usize = 64;

pub fn condition(field: &Field, dims: &Names) -> Resolved<Cond> {
    Parser::whole(field, dims, Parser::condition)
}

pub fn size(field: &Field, dims: &Names) -> Resolved<Size> {
    Parser::whole(field, dims, Parser::size)
}

/// A parenthesis may open either kind, so both go through one grammar.
enum Term {
    Size(Size),
    Cond(Cond),
}

type Level<'a> = fn(&mut Parser<'a>) -> Resolved<Term>;
type Comparison = fn(&Size, Size) -> Cond;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("<=", Size::at_most),
    (">=", Size::at_least),
    ("==", Size::equals),
    ("!=", Size::differs),
    ("<", Size::below),
    (">", Size::above),
];

struct Parser<'a> {
    field: &'a Field<'a>,
    dims: &'a Names,
    text: &'a str,
    position: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(field: &'a Field, dims: &'a Names, parse: fn(&mut Self, Level<'a>) -> Resolved<T>) -> Resolved<T> {
        let text = field.text()?;
        if text.len() > MAX_LENGTH {
            return Err(field.error(format!("the expression is longer than {MAX_LENGTH} bytes")));
        }
        let mut parser = Self { field, dims, text, position: 0, nesting: 0 };
        parser.advance(0);
        let parsed = parse(&mut parser, Self::disjunction)?;
        if parser.rest().is_empty() { Ok(parsed) } else { Err(parser.expected("an operator")) }
    }

    fn condition(&mut self, level: Level<'a>) -> Resolved<Cond> {
        let start = self.position;
        let term = level(self)?;
        self.to_condition(term, start)
    }

    fn size(&mut self, level: Level<'a>) -> Resolved<Size> {
        let start = self.position;
        let term = level(self)?;
        self.to_size(term, start)
    }

    fn to_condition(&self, term: Term, start: usize) -> Resolved<Cond> {
        match term {
            Term::Cond(cond) if cond.sizes().into_iter().any(Size::is_lost) => Err(self.too_large(start)),
            Term::Cond(cond) => Ok(cond),
            Term::Size(_) if !self.rest().is_empty() && !self.rest().starts_with([')', 'a', 'o']) => {
                Err(self.expected("a comparison"))
            }
            Term::Size(_) => Err(self.error(start..self.position, "expected a condition, such as `height % 32 == 0`")),
        }
    }

    fn to_size(&self, term: Term, start: usize) -> Resolved<Size> {
        match term {
            Term::Size(size) if size.is_lost() => Err(self.too_large(start)),
            Term::Size(size) => Ok(size),
            Term::Cond(_) => Err(self.error(start..self.position, "expected a size, found a condition")),
        }
    }

    fn disjunction(&mut self) -> Resolved<Term> {
        self.connected("or", Self::conjunction, Cond::any)
    }

    fn conjunction(&mut self) -> Resolved<Term> {
        self.connected("and", Self::negation, Cond::all)
    }

    fn connected(&mut self, word: &str, level: Level<'a>, connect: fn(Vec<Cond>) -> Cond) -> Resolved<Term> {
        let start = self.position;
        let first = level(self)?;
        if self.word() != word {
            return Ok(first);
        }
        let mut parts = vec![self.to_condition(first, start)?];
        while self.word() == word && self.eat(word) {
            parts.push(self.condition(level)?);
        }
        Ok(Term::Cond(connect(parts)))
    }

    fn negation(&mut self) -> Resolved<Term> {
        if self.word() == "not" && self.eat("not") {
            return Ok(Term::Cond(!self.nested(|parser| parser.condition(Self::negation))?));
        }
        self.comparison()
    }

    /// Comparisons chain, as in `1 <= n <= 8`.
    fn comparison(&mut self) -> Resolved<Term> {
        let start = self.position;
        let (mut left, mut links) = (self.sum()?, Vec::new());
        while let Some((_, compare)) = COMPARISONS.iter().find(|(sign, _)| self.eat(sign)) {
            let (size, right) = (self.to_size(left, start)?, self.size(Self::sum)?);
            links.push(compare(&size, right.clone()));
            left = Term::Size(right);
        }
        Ok(if links.is_empty() { left } else { Term::Cond(Cond::all(links)) })
    }

    fn sum(&mut self) -> Resolved<Term> {
        self.arithmetic(&["+", "-"], Self::product)
    }

    fn product(&mut self) -> Resolved<Term> {
        self.arithmetic(&["*", "//", "%"], Self::factor)
    }

    fn arithmetic(&mut self, signs: &[&str], level: Level<'a>) -> Resolved<Term> {
        let start = self.position;
        let mut term = level(self)?;
        while let Some(&sign) = signs.iter().find(|sign| self.eat(sign)) {
            let (left, right) = (self.to_size(term, start)?, self.size(level)?);
            term = Term::Size(match sign {
                "+" => left + right,
                "-" => left - right,
                "*" => left * right,
                _ if right == Size::ZERO => return Err(self.error(start..self.position, "this divides by zero")),
                "//" => left.div_floor(right),
                _ => left.rem_floor(right),
            });
        }
        Ok(term)
    }

    fn factor(&mut self) -> Resolved<Term> {
        let (start, word) = (self.position, self.word());
        if self.eat("-") {
            return Ok(Term::Size(-self.nested(|parser| parser.size(Self::factor))?));
        }
        if self.eat("(") {
            let inner = self.nested(Self::disjunction)?;
            return self.expect(")").map(|()| inner);
        }
        let size = match word {
            "min" | "max" => self.nested(|parser| parser.extremum(word))?,
            "" if self.rest().starts_with('`') => {
                let name = self.rest()[1..].split_once('`').map(|(name, _)| name);
                let name = name.ok_or_else(|| self.error(start..start + 1, "this backtick is never closed"))?;
                self.dim(name, name.len() + 2)?
            }
            "" | "and" | "or" | "not" => return Err(self.expected("a number or a dim")),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let value = word.replace('_', "").parse().map_err(|_| self.expected("an integer below 2^127"))?;
                self.advance(word.len());
                Size::constant(value)
            }
            _ => self.dim(word, word.len())?,
        };
        Ok(Term::Size(size))
    }

    fn extremum(&mut self, word: &str) -> Resolved<Size> {
        self.advance(word.len());
        self.expect("(")?;
        let mut result = self.size(Self::sum)?;
        while self.eat(",") {
            let next = self.size(Self::sum)?;
            result = if word == "min" { result.minimum(next) } else { result.maximum(next) };
        }
        self.expect(")").map(|()| result)
    }

    fn dim(&mut self, name: &str, length: usize) -> Resolved<Size> {
        if !self.dims.contains(name) {
            let error = self.dims.unknown(name, &self.field.within(self.position..self.position + length));
            let is_cut = self.rest()[length..].starts_with(['[', '.']);
            return Err(if is_cut { error.with_help("a name that is no identifier goes in backticks") } else { error });
        }
        self.advance(length);
        Ok(Size::named(name))
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Resolved<T>) -> Resolved<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.field.error(format!("the expression is nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn word(&self) -> &'a str {
        self.rest().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
    }

    fn advance(&mut self, length: usize) {
        self.position = self.text.len() - self.rest()[length..].trim_start().len();
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    fn expect(&mut self, token: &str) -> Resolved<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> InputError {
        let found = &self.rest()[..self.rest().ceil_char_boundary(self.word().len().max(1))];
        let place = self.position..self.position + found.len();
        if found.is_empty() {
            return self.error(place, format!("expected {what}, but the expression ends here"));
        }
        let help = match found {
            "/" => Some("division of sizes is `//`"),
            "=" => Some("equality is `==`"),
            "&" | "|" | "!" => Some("conditions combine with `and`, `or` and `not`"),
            "." => Some("sizes are whole numbers"),
            _ => None,
        };
        InputError { help: help.map(str::to_owned), ..self.error(place, format!("expected {what}, found `{found}`")) }
    }

    fn too_large(&self, start: usize) -> InputError {
        self.error(start..self.position, "this expression is too large to work with")
    }

    fn error(&self, part: Range<usize>, cause: impl Into<String>) -> InputError {
        self.field.within(part).error(cause)
    }
}
