//! Finds the comments of C and SMT-LIB without parsing, so that it serves any text.

use std::path::Path;

use tensorproof_ir::Span;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    C,
    SmtLib,
    Other,
}

impl Syntax {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "c" | "h" => Self::C,
            "smt2" => Self::SmtLib,
            _ => Self::Other,
        }
    }
}

/// In order, with their delimiters but without a line's end. Annotations of ACSL are among them.
pub fn comments(text: &str, syntax: Syntax) -> Vec<Span> {
    let (bytes, mut found, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        let line_end = || text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length);
        let past = |from: usize, closer: &str| {
            text[from..].find(closer).map_or(text.len(), |offset| from + offset + closer.len())
        };
        let (end, is_comment) = match (syntax, &bytes[at..]) {
            (Syntax::C, [b'/', b'/', ..]) | (Syntax::SmtLib, [b';', ..]) => (line_end(), true),
            (Syntax::C, [b'/', b'*', ..]) => (past(at + 2, "*/"), true),
            (Syntax::C, [quote @ (b'"' | b'\''), rest @ ..]) => (at + 2 + literal_length(rest, *quote), false),
            (Syntax::SmtLib, [b'"' | b'|', ..]) => (past(at + 1, &text[at..=at]), false),
            _ => (at + 1, false),
        };
        found.extend(is_comment.then_some(Span { start: at, end }));
        at = end;
    }
    found
}

/// Up to the closing quote, or else the end of the line.
fn literal_length(rest: &[u8], quote: u8) -> usize {
    let mut at = 0;
    while rest.get(at).is_some_and(|byte| *byte != quote && *byte != b'\n') {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, syntax: Syntax) -> Vec<&str> {
        comments(text, syntax).iter().map(|span| &text[span.start..span.end]).collect()
    }

    #[test]
    fn literals_hide_what_looks_like_a_comment() {
        assert_eq!(
            found("é = \"\\\"/*\" + '\"'; // a\r\n/*/ é */ x /* open", Syntax::C),
            ["// a", "/*/ é */", "/* open"]
        );
        assert_eq!(found("(|a;b| \";\") ; c\n", Syntax::SmtLib), ["; c"]);
    }
}
