//! S-expressions in SMT-LIB's lexical syntax, each with its place.

use tensorproof_ir::Span;

use crate::ReadError;

/// Deeper lists are refused, so that the recursive passes that follow cannot exhaust the stack.
pub(crate) const MAX_DEPTH: usize = 400;

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Sexpr<'a> {
    pub(crate) shape: Shape<'a>,
    pub(crate) span: Span,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub(crate) enum Shape<'a> {
    /// A symbol, keyword or number.
    Word(&'a str),
    /// A symbol between bars, without them.
    Quoted(&'a str),
    /// A string as written, without its outer quotes.
    Text(&'a str),
    List(Vec<Sexpr<'a>>),
}

/// Every top-level expression of the text.
pub fn read(text: &str) -> Result<Vec<Sexpr<'_>>, ReadError> {
    let (mut open, mut items, mut start) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let error = |cause: &str| ReadError::invalid(Span { start, end: start + first.len_utf8() }, cause);
        let (length, shape) = match first {
            ';' => (rest.find(['\n', '\r']).unwrap_or(rest.len()), None),
            '(' if open.len() == MAX_DEPTH => return Err(error(&format!("lists nest more than {MAX_DEPTH} deep"))),
            '(' => {
                open.push((start, std::mem::take(&mut items)));
                (1, None)
            }
            ')' => {
                let (opened, outer) = open.pop().ok_or_else(|| error("this `)` closes nothing"))?;
                let shape = Shape::List(std::mem::replace(&mut items, outer));
                items.push(Sexpr { shape, span: Span { start: opened, end: start + 1 } });
                (1, None)
            }
            '|' => {
                let inner = rest[1..].find('|').ok_or_else(|| error("this `|` is never closed"))?;
                (inner + 2, Some(Shape::Quoted(&rest[1..=inner])))
            }
            '"' => {
                let length = string_length(rest).ok_or_else(|| error("this string is never closed"))?;
                (length, Some(Shape::Text(&rest[1..length - 1])))
            }
            _ if first.is_whitespace() => (first.len_utf8(), None),
            _ if first.is_control() => {
                return Err(error("a control character cannot stand here; is this a text file?"));
            }
            _ => {
                let ends = |c: char| c.is_whitespace() || c.is_control() || "();|\"".contains(c);
                let length = rest.find(ends).unwrap_or(rest.len());
                (length, Some(Shape::Word(&rest[..length])))
            }
        };
        items.extend(shape.map(|shape| Sexpr { shape, span: Span { start, end: start + length } }));
        start += length;
    }
    match open.first() {
        Some(&(start, _)) => Err(ReadError::invalid(Span { start, end: start + 1 }, "this `(` is never closed")),
        None => Ok(items),
    }
}

/// Inside a string, two quotes stand for one.
fn string_length(text: &str) -> Option<usize> {
    let mut length = 0;
    while text[length..].starts_with('"') {
        length += text[length + 1..].find('"')? + 2;
    }
    Some(length)
}

impl<'a> Sexpr<'a> {
    /// The text of a word, with or without bars.
    pub fn symbol(&self) -> Option<&'a str> {
        if let Shape::Word(name) | Shape::Quoted(name) = self.shape { Some(name) } else { None }
    }

    pub fn list(&self) -> Option<&[Sexpr<'a>]> {
        if let Shape::List(items) = &self.shape { Some(items) } else { None }
    }

    /// A list that starts with a symbol: that symbol and the rest.
    pub fn form(&self) -> Option<(&'a str, &[Sexpr<'a>])> {
        let (head, rest) = self.list()?.split_first()?;
        Some((head.symbol()?, rest))
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> ReadError {
        ReadError::invalid(self.span, cause)
    }

    pub(crate) fn lacking(&self, theory: &str) -> ReadError {
        ReadError::unsupported(self.span, format!("the theory of {theory} is not supported"))
    }

    pub(crate) fn expect_symbol(&self) -> Result<&'a str, ReadError> {
        self.symbol().ok_or_else(|| self.error("expected a name"))
    }

    pub(crate) fn expect_list(&self) -> Result<&[Sexpr<'a>], ReadError> {
        self.list().ok_or_else(|| self.error("expected a list in parentheses"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_words_bars_strings_and_comments() {
        let items = read("; (no\r\n(f |a (b| \"x\"\")\"\"\" -1) é").unwrap();
        let shapes: Vec<_> = items[0].list().unwrap().iter().map(|item| item.shape.clone()).collect();
        assert_eq!(shapes, [Shape::Word("f"), Shape::Quoted("a (b"), Shape::Text("x\"\")\"\""), Shape::Word("-1")]);
        assert_eq!((items[0].span.start, items[1].symbol()), (7, Some("é")));
    }

    #[test]
    fn points_at_what_is_unbalanced_or_too_deep() {
        let deep = "(".repeat(100_000);
        for (text, start) in
            [("(a) (b (c)", 4), ("(a))", 3), ("a |b", 2), ("\"a\"\"", 0), ("a\0", 1), (&deep, MAX_DEPTH)]
        {
            assert_eq!(read(text).unwrap_err().span.start, start);
        }
    }
}
