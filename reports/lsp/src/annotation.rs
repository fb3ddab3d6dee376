//! Writes clauses of ACSL into C, in the annotation that is there or else in a new one.

use tensorproof_ir::Span;
use tensorproof_render::comments::{Syntax, comments};

use crate::document::Document;

/// The words with which an annotation starts, if it is the contract of a function, or of a loop.
const CONTRACT: &[&str] = &["requires", "ensures", "assigns", "behavior", "terminates", "decreases", "allocates"];
const LOOP: &[&str] = &["loop"];

pub struct Annotator<'a> {
    document: &'a Document,
    comments: Vec<Span>,
}

impl<'a> Annotator<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, comments: comments(document.text(), Syntax::C) }
    }

    /// The offset and text that give a function a precondition. `None` if a macro defines it.
    pub fn requires(&self, name: Span, condition: &str) -> Option<(usize, String)> {
        self.document.text().get(name.end..)?.trim_start().starts_with('(').then_some(())?;
        Some(self.insert(self.declaration_start(name.start), CONTRACT, &[format!("requires {condition};")]))
    }

    /// Likewise for a loop's invariants. `None` for a loop that is made of a macro or of `goto`.
    pub fn invariants(&self, start: usize, formulas: &[&str]) -> Option<(usize, String)> {
        let clauses: Vec<_> = formulas.iter().map(|formula| format!("loop invariant {formula};")).collect();
        let is_written_out = ["for", "while", "do"].contains(&first_word(self.document.text().get(start..)?));
        is_written_out.then(|| self.insert(start, LOOP, &clauses))
    }

    /// Whether the loop's annotation has this invariant already.
    pub fn states(&self, start: usize, formula: &str) -> bool {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let clause = squeezed(&format!("invariant {formula};"));
        self.comments_before(start).any(|comment| squeezed(self.document.slice(comment)).contains(&clause))
    }

    fn insert(&self, start: usize, openers: &[&str], clauses: &[String]) -> (usize, String) {
        let first_clause = |comment: Span| {
            let inside =
                self.document.slice(comment)[2..].strip_prefix('@')?.trim_start_matches([' ', '\t', '\r', '\n', '@']);
            openers.contains(&first_word(inside)).then_some((comment, comment.end - inside.len()))
        };
        let newline = self.document.newline();
        match self.comments_before(start).filter_map(first_clause).last() {
            Some((comment, at)) => {
                let gap = match self.document.slice(comment).starts_with("//") {
                    true => " ".to_owned(),
                    false => format!("{newline}{}", blanked(self.line_before(at))),
                };
                (at, clauses.iter().map(|clause| format!("{clause}{gap}")).collect())
            }
            None => match self.line_before(start) {
                indent if indent.trim().is_empty() => {
                    (start, format!("/*@ {} */{newline}{indent}", clauses.join(&format!("{newline}{indent}    "))))
                }
                _ => (start, format!("/*@ {} */ ", clauses.join(" "))),
            },
        }
    }

    /// The comments that only space parts from the offset, the nearest first.
    fn comments_before(&self, mut offset: usize) -> impl Iterator<Item = Span> {
        let earlier = &self.comments[..self.comments.partition_point(|comment| comment.end <= offset)];
        earlier.iter().rev().copied().take_while(move |comment| {
            let between = self.document.text().get(comment.end..std::mem::replace(&mut offset, comment.start));
            between.is_some_and(|between| between.trim().is_empty())
        })
    }

    /// The first word after the declaration or the directive that comes before the name.
    fn declaration_start(&self, name: usize) -> usize {
        let mut code = self.document.text().as_bytes()[..name].to_vec();
        for comment in self.comments.iter().take_while(|comment| comment.end <= name) {
            code[comment.start..comment.end].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        let (mut offset, mut end, mut is_continued) = (0, 0, false);
        for line in code.split_inclusive(|byte| *byte == b'\n') {
            let is_directive = is_continued || line.trim_ascii_start().starts_with(b"#");
            is_continued = is_directive && line.trim_ascii_end().ends_with(b"\\");
            let last = line.iter().rposition(|byte| is_directive || b";{}".contains(byte));
            end = last.map_or(end, |last| offset + last + 1);
            offset += line.len();
        }
        name - code[end..].trim_ascii_start().len()
    }

    fn line_before(&self, offset: usize) -> &str {
        &self.document.text()[self.document.line(self.document.position(offset).line).start..offset]
    }
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// Space of the same width.
fn blanked(text: &str) -> String {
    text.chars().map(|c| if c == '\t' { c } else { ' ' }).collect()
}

#[cfg(test)]
mod tests {
    use tensorproof_ir::Source;

    use super::*;

    /// `$` marks the function `f`, or else a loop.
    fn annotated(marked: &str) -> Option<String> {
        let (start, mut text) = (marked.find('$').unwrap(), marked.replace('$', ""));
        let document = Document::closed(Source::new("/a.c", &text));
        let (at, new) = match text[start..].starts_with("f(") {
            true => Annotator::new(&document).requires(Span { start, end: start + 1 }, "P"),
            false => Annotator::new(&document).invariants(start, &["A", "B"]),
        }?;
        text.insert_str(at, &new);
        Some(text)
    }

    #[test]
    fn a_precondition_joins_the_contract_or_starts_one() {
        for (before, after) in [
            ("/*@ ensures Q; */\r\n// é;\r\nint $f(", "/*@ requires P;\r\n    ensures Q; */\r\n// é;\r\nint f("),
            ("//@ assigns x;\n//@ behavior b:\nint $f(", "//@ requires P; assigns x;\n//@ behavior b:\nint f("),
            ("/*@ lemma l: Q; */\nstatic\nint $f(", "/*@ lemma l: Q; */\n/*@ requires P; */\nstatic\nint f("),
            ("#define A \\\n 1\nint *$f(", "#define A \\\n 1\n/*@ requires P; */\nint *f("),
            ("int x; int $f(", "int x; /*@ requires P; */ int f("),
        ] {
            assert_eq!(annotated(before).unwrap(), after);
        }
    }

    #[test]
    fn invariants_go_before_a_loop_that_is_written_out() {
        assert_eq!(annotated("\t$do").unwrap(), "\t/*@ loop invariant A;\n\t    loop invariant B; */\n\tdo");
        assert_eq!(
            annotated("//@ loop variant n;\n$do").unwrap(),
            "//@ loop invariant A; loop invariant B; loop variant n;\ndo"
        );
        assert_eq!(annotated("$forever {"), None);
    }
}
