//! The tokens of ONNX's text syntax.

use std::str::FromStr;

use tensorproof_ir::{InputError, Source, Span};

use crate::proto::TextSpan;

pub type Parsed<T> = Result<T, InputError>;

const MAX_NESTING: usize = 32;

/// Always rests at the start of a token.
#[derive(Clone)]
pub struct Scanner<'a> {
    source: &'a Source,
    pub position: usize,
    previous_end: usize,
    nesting: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a Source) -> Self {
        let mut scanner = Self { source, position: 0, previous_end: 0, nesting: 0 };
        scanner.advance(0);
        scanner
    }

    fn rest(&self) -> &'a str {
        &self.source.text[self.position..]
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (token, mut rest) = self.rest().split_at(length);
        self.previous_end = self.position + length;
        rest = rest.trim_start();
        while rest.starts_with('#') {
            rest = rest.trim_start_matches(|c| c != '\n').trim_start();
        }
        self.position = self.source.text.len() - rest.len();
        token
    }

    pub fn at_end(&self) -> bool {
        self.rest().is_empty()
    }

    pub fn at(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.at(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// The identifier that comes next, or the empty string.
    pub fn peek_word(&self) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        if rest.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &rest[..length] }
    }

    pub fn word(&mut self) -> &'a str {
        self.advance(self.peek_word().len())
    }

    pub fn at_name(&self) -> bool {
        self.at("\"") || !self.peek_word().is_empty()
    }

    /// An identifier, or any text in quotes.
    pub fn name(&mut self) -> Parsed<String> {
        match self.peek_word() {
            "" if self.at("\"") => self.string(),
            "" => Err(self.expected("a name")),
            _ => Ok(self.word().to_owned()),
        }
    }

    pub fn string(&mut self) -> Parsed<String> {
        if !self.at("\"") {
            return Err(self.expected("a string in double quotes"));
        }
        let (mut text, mut characters) = (String::new(), self.rest().char_indices().skip(1));
        while let Some((offset, character)) = characters.next() {
            match character {
                '"' => {
                    self.advance(offset + 1);
                    return Ok(text);
                }
                '\\' => text.extend(characters.next().map(|(_, escaped)| escaped)),
                _ => text.push(character),
            }
        }
        Err(self.error("this string is never closed"))
    }

    /// The longest text that could be one number.
    fn peek_number(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c)).unwrap_or(rest.len())]
    }

    pub fn at_integer(&self) -> bool {
        let number = self.peek_number();
        let digits = number.strip_prefix('-').unwrap_or(number);
        !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit())
    }

    pub fn at_number(&self) -> bool {
        self.peek_number().parse::<f64>().is_ok()
    }

    pub fn integer<T: FromStr>(&mut self) -> Parsed<T> {
        match self.peek_number().parse() {
            Ok(value) => {
                self.advance(self.peek_number().len());
                Ok(value)
            }
            Err(_) if self.at_integer() => Err(self.error("this integer is out of range")),
            Err(_) => Err(self.expected("an integer")),
        }
    }

    pub fn float<T: FromStr + Into<f64> + Copy>(&mut self) -> Parsed<T> {
        let text = self.peek_number();
        let value: T = text.parse().map_err(|_| self.expected("a number"))?;
        if value.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
            return Err(self.error("this number is too large for its type"));
        }
        self.advance(text.len());
        Ok(value)
    }

    /// Items with commas between them, in brackets.
    pub fn list<T>(&mut self, open: &str, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// A list in angle brackets, which may be left out.
    pub fn optional_list<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.at("<") { self.list("<", ">", item) } else { Ok(Vec::new()) }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!("subgraphs or types are nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// From `start` to the end of the last token.
    pub fn span_from(&self, start: usize) -> Option<TextSpan> {
        Some(TextSpan { start: start as u64, end: self.previous_end as u64 })
    }

    pub fn error_from(&self, start: usize, cause: impl Into<String>) -> InputError {
        self.source.error(Span { start, end: self.previous_end.max(start) }, cause)
    }

    pub fn error(&self, cause: impl Into<String>) -> InputError {
        self.source.error(Span { start: self.position, end: self.position + self.peek_token().len() }, cause)
    }

    pub fn expected(&self, what: &str) -> InputError {
        match self.peek_token() {
            "" => self.error(format!("expected {what}, but the file ends here")),
            found => self.error(format!("expected {what}, found `{found}`")),
        }
    }

    fn peek_token(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.ceil_char_boundary(self.peek_number().len().clamp(1, 40))]
    }
}
