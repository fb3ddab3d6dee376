//! What was inferred of C and Horn clauses. Each fact is a hint behind its line, and a fix writes it into the text.

use std::collections::HashMap;

use serde_json::{Value, json};
use tensorproof_ir::report::{Finding, ProgramFacts, Report};
use tensorproof_ir::{Place, Span, Status};
use tensorproof_render::comments::{Syntax, comments};

use crate::annotation::Annotator;
use crate::document::Document;

pub struct Inferred<'a> {
    /// Counts from 0.
    pub line: usize,
    pub hint: String,
    pub fix: Option<Fix<'a>>,
}

pub struct Fix<'a> {
    pub title: String,
    /// A text edit of the protocol.
    pub edit: Value,
    /// The findings that are proved once it is applied.
    pub closes: Vec<&'a Finding>,
}

pub fn in_document<'a>(report: &'a Report, document: &Document) -> Vec<Inferred<'a>> {
    let Some(program) = &report.program else { return Vec::new() };
    match Syntax::of(document.path()) {
        Syntax::C => {
            let annotator = Annotator::new(document);
            let functions = functions(report, program, document, &annotator);
            functions.into_iter().chain(loops(program, document, &annotator)).collect()
        }
        Syntax::SmtLib => predicates(program, document),
        Syntax::Other => Vec::new(),
    }
}

fn functions<'a>(
    report: &'a Report,
    program: &ProgramFacts,
    document: &Document,
    annotator: &Annotator,
) -> Vec<Inferred<'a>> {
    let here = program.functions.iter().filter(|function| function.place.path == document.path());
    here.filter_map(|function| {
        let line = document.position(function.place.span.start).line;
        let closes: Vec<_> =
            report.findings.iter().filter(|finding| finding.safe_when_of.as_ref() == Some(&function.place)).collect();
        let Some(condition) = closes.first().and_then(|finding| finding.safe_when.as_ref()) else {
            return (function.verdict == Status::Proved).then(|| Inferred { line, hint: "proved".into(), fix: None });
        };
        let fix = annotator.requires(function.place.span, condition).map(|insertion| Fix {
            title: format!("Give {} the precondition {condition}", function.name),
            edit: edit(document, insertion),
            closes,
        });
        Some(Inferred { line, hint: format!("requires {condition}"), fix })
    })
    .collect()
}

fn loops<'a>(program: &ProgramFacts, document: &Document, annotator: &Annotator) -> Vec<Inferred<'a>> {
    let placed =
        program.invariants.iter().filter_map(|invariant| Some((invariant.place.as_ref()?, invariant.formula.as_str())));
    let is_news = |(place, formula): &(&Place, &str)| {
        place.path == document.path() && !annotator.states(place.span.start, formula)
    };
    let news: Vec<_> = placed.filter(is_news).collect();
    let of_loop = |group: &[(&Place, &str)]| {
        let (start, formulas) = (group[0].0.span.start, group.iter().map(|(_, formula)| *formula).collect::<Vec<_>>());
        let fix = annotator.invariants(start, &formulas).map(|insertion| Fix {
            title: "Write the inferred invariants before this loop".into(),
            edit: edit(document, insertion),
            closes: Vec::new(),
        });
        Inferred { line: document.position(start).line, hint: format!("invariant {}", formulas.join("; ")), fix }
    };
    news.chunk_by(|a, b| a.0 == b.0).map(of_loop).collect()
}

/// A definition in the place of a declaration would no longer be Horn clauses, so the fix writes a comment.
fn predicates<'a>(program: &ProgramFacts, document: &Document) -> Vec<Inferred<'a>> {
    let declarations = declarations(document);
    let inferred = program.invariants.iter().filter_map(|invariant| {
        let start = declarations.get(invariant.predicate.as_deref()?)?.start;
        let (line, definition) = (document.position(start).line, one_line(&invariant.formula));
        let comment = format!("; {definition}{}", document.newline());
        let at = document.line(line).start;
        let fix = Fix {
            title: "Write the inferred invariant in a comment".into(),
            edit: edit(document, (at, comment.clone())),
            closes: Vec::new(),
        };
        (!document.text()[..at].ends_with(&comment)).then_some(Inferred { line, hint: definition, fix: Some(fix) })
    });
    inferred.collect()
}

/// Where each symbol of SMT-LIB is declared.
pub fn declarations(document: &Document) -> HashMap<&str, Span> {
    let (text, comments) = (document.text(), comments(document.text(), Syntax::SmtLib));
    let is_comment = |at: usize| {
        comments.get(comments.partition_point(|comment| comment.end <= at)).is_some_and(|comment| comment.start <= at)
    };
    let keywords = ["declare-fun", "declare-rel"].into_iter().flat_map(|keyword| text.match_indices(keyword));
    let declared = keywords.filter(|(at, _)| !is_comment(*at)).filter_map(|(at, keyword)| {
        let rest = text[at + keyword.len()..].trim_start();
        let (rest, length) = match rest.strip_prefix('|') {
            Some(quoted) => (quoted, quoted.find('|')?),
            None => (rest, rest.find(|c: char| c.is_whitespace() || c == '(')?),
        };
        let start = text.len() - rest.len();
        Some((&rest[..length], Span { start, end: start + length }))
    });
    declared.collect()
}

/// Of a function or a predicate.
pub fn describe(program: &ProgramFacts, name: &str) -> Option<String> {
    let function =
        program.functions.iter().find(|known| known.name == name).map(|known| format!("{name}: {}", known.verdict));
    let invariant = program.invariants.iter().find(|known| known.predicate.as_deref() == Some(name));
    function.or_else(|| Some(one_line(&invariant?.formula)))
}

fn one_line(formula: &str) -> String {
    formula.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn edit(document: &Document, (offset, text): (usize, String)) -> Value {
    json!({"range": document.range(Span { start: offset, end: offset }), "newText": text})
}
