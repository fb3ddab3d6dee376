//! Splits text into tokens. An ACSL comment becomes tokens too, between two marks.

use tensorproof_c_ir::Loc;

use crate::{Parsed, fail};

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub loc: Loc,
    pub starts_line: bool,
    pub follows_space: bool,
    /// A macro's name that was met inside its own expansion, and so stays a name.
    pub is_painted: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Word,
    Number,
    Character,
    String,
    Punctuation,
    AnnotationStart,
    AnnotationEnd,
    /// An error, unless a conditional skips it.
    Stray,
    End,
}

impl<'a> Token<'a> {
    pub fn new(kind: Kind, text: &'a str, loc: Loc) -> Self {
        Self { kind, text, loc, starts_line: false, follows_space: false, is_painted: false }
    }
}

const ACSL_PUNCTUATION: [&str; 4] = ["<==>", "==>", "^^", ".."];
const LONG_PUNCTUATION: [&str; 23] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=", "##",
];
const ACSL_SYMBOLS: [(char, Kind, &str); 13] = [
    ('∀', Kind::Word, "\\forall"),
    ('∃', Kind::Word, "\\exists"),
    ('ℤ', Kind::Word, "integer"),
    ('ℝ', Kind::Word, "real"),
    ('≤', Kind::Punctuation, "<="),
    ('≥', Kind::Punctuation, ">="),
    ('≡', Kind::Punctuation, "=="),
    ('≢', Kind::Punctuation, "!="),
    ('∧', Kind::Punctuation, "&&"),
    ('∨', Kind::Punctuation, "||"),
    ('¬', Kind::Punctuation, "!"),
    ('⇒', Kind::Punctuation, "==>"),
    ('⇔', Kind::Punctuation, "<==>"),
];

/// What an annotation can start with.
const ACSL_KEYWORDS: &str = "admit allocates assert assigns axiom axiomatic behavior check decreases ensures exits frees \
    ghost global inductive lemma logic loop predicate requires terminates type";

pub fn tokenize(text: &str, source: u32) -> Parsed<Vec<Token<'_>>> {
    scan(text, source, false)
}

/// Reads text that is all ACSL.
pub fn tokenize_acsl(text: &str, source: u32) -> Parsed<Vec<Token<'_>>> {
    scan(text, source, true)
}

fn scan(text: &str, source: u32, in_annotation: bool) -> Parsed<Vec<Token<'_>>> {
    if u32::try_from(text.len()).is_err() {
        return fail(Loc { source, ..Loc::default() }, "the file is larger than 4 GiB");
    }
    let mut lexer = Lexer { text, source, at: 0, tokens: Vec::new(), starts_line: true, follows_space: false };
    lexer.scan(text.len(), in_annotation)?;
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    text: &'a str,
    source: u32,
    at: usize,
    tokens: Vec<Token<'a>>,
    starts_line: bool,
    follows_space: bool,
}

impl<'a> Lexer<'a> {
    fn scan(&mut self, end: usize, in_annotation: bool) -> Parsed<()> {
        while let Some(first) = self.text[self.at..end].chars().next() {
            let rest = &self.text[self.at..end];
            if let Some(length) = line_splice(rest) {
                if self.continues_token(&rest[length..], in_annotation) {
                    return fail(self.loc(1), "this `\\` splits a token over two lines; put it between tokens");
                }
                self.at += length;
            } else if first.is_whitespace() || first == '\u{1a}' || (in_annotation && first == '@') {
                self.starts_line |= first == '\n' && !in_annotation;
                self.follows_space = true;
                self.at += first.len_utf8();
            } else if rest.starts_with("//") {
                self.comment(line_length(rest), 0, in_annotation)?;
            } else if let Some(inside) = rest.strip_prefix("/*").filter(|_| !in_annotation) {
                let Some(length) = inside.find("*/") else { return fail(self.loc(2), "this comment is never closed") };
                self.comment(length + 2, 2, false)?;
            } else if let Some((_, kind, text)) = ACSL_SYMBOLS.iter().find(|entry| in_annotation && entry.0 == first) {
                self.push(*kind, text, first.len_utf8());
            } else {
                let (kind, length) = measure(rest, first, in_annotation);
                self.push(kind, &rest[..length], length);
            }
        }
        Ok(())
    }

    /// Whether the text would be part of the last token, were it written right here.
    fn continues_token(&self, text: &str, in_annotation: bool) -> bool {
        let last = self.tokens.last().filter(|_| !self.follows_space);
        let Some((last, next)) = last.zip(text.chars().next()) else { return false };
        let joined = format!("{}{next}", last.text);
        joined.chars().next().is_some_and(|first| measure(&joined, first, in_annotation).1 > last.text.len())
    }

    fn comment(&mut self, length: usize, closer: usize, in_annotation: bool) -> Parsed<()> {
        let end = self.at + length;
        if is_annotation(&self.text[self.at + 2..end]) && !in_annotation {
            self.push(Kind::AnnotationStart, "/*@", 3);
            self.scan(end, true)?;
            self.push(Kind::AnnotationEnd, "*/", closer);
        }
        self.at = end + closer;
        self.follows_space = true;
        Ok(())
    }

    fn push(&mut self, kind: Kind, text: &'a str, length: usize) {
        let (starts_line, follows_space) = (self.starts_line, self.follows_space);
        self.tokens.push(Token { starts_line, follows_space, ..Token::new(kind, text, self.loc(length)) });
        (self.starts_line, self.follows_space) = (false, false);
        self.at += length;
    }

    fn loc(&self, length: usize) -> Loc {
        Loc { source: self.source, start: self.at as u32, end: (self.at + length) as u32 }
    }
}

/// Doxygen and Splint also start comments with `@`, as in `@{`, `@param` and `@null@`, but put no space after it.
fn is_annotation(comment: &str) -> bool {
    let Some(rest) = comment.strip_prefix('@') else { return false };
    let word = rest.split(|c: char| !c.is_alphanumeric()).next();
    rest.starts_with(char::is_whitespace) || ACSL_KEYWORDS.split_whitespace().any(|known| Some(known) == word)
}

/// The length of a backslash that ends its line, with the line's end.
pub fn line_splice(text: &str) -> Option<usize> {
    let rest = text.strip_prefix('\\')?.trim_start_matches([' ', '\t', '\r']).strip_prefix('\n')?;
    Some(text.len() - rest.len())
}

fn line_length(text: &str) -> usize {
    let mut ends = text.match_indices('\n').map(|(at, _)| at);
    ends.find(|at| !text[..*at].trim_end_matches([' ', '\t', '\r']).ends_with('\\')).unwrap_or(text.len())
}

fn measure(text: &str, first: char, in_annotation: bool) -> (Kind, usize) {
    // An accent may be a character of its own.
    let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '\u{300}'..='\u{36f}');
    let bytes = text.as_bytes();
    if first.is_ascii_digit() || (first == '.' && bytes.get(1).is_some_and(u8::is_ascii_digit)) {
        let continues = |at: usize| match bytes[at] {
            b'.' => !(in_annotation && bytes.get(at + 1) == Some(&b'.')),
            b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P'),
            other => other.is_ascii_alphanumeric() || other == b'_',
        };
        (Kind::Number, (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len()))
    } else if in_word(first) || (in_annotation && first == '\\') {
        let mut rest = text.char_indices().skip(1);
        (Kind::Word, rest.find(|(_, c)| !in_word(*c)).map_or(text.len(), |(at, _)| at))
    } else if first == '"' || first == '\'' {
        let mut at = 1;
        while at < bytes.len() && bytes[at] != b'\n' && bytes[at] != bytes[0] {
            at += if bytes[at] == b'\\' { line_splice(&text[at..]).unwrap_or(2) } else { 1 };
        }
        match bytes.get(at) {
            Some(b'"') => (Kind::String, at + 1),
            Some(b'\'') => (Kind::Character, at + 1),
            _ => (Kind::Stray, 1),
        }
    } else if first.is_ascii_punctuation() && !matches!(first, '@' | '`' | '\\') {
        let mut known = ACSL_PUNCTUATION.iter().filter(|_| in_annotation).chain(&LONG_PUNCTUATION);
        let long = (first != ',').then(|| known.find(|punctuation| text.starts_with(**punctuation))).flatten();
        (Kind::Punctuation, long.map_or(1, |punctuation| punctuation.len()))
    } else {
        (Kind::Stray, first.len_utf8())
    }
}
