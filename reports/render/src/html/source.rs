//! C and Horn clauses in full, with each finding, verdict and invariant at its line.

use std::collections::BTreeMap;
use std::ops::Range;

use maud::{Markup, html};
use tensorproof_ir::report::{ProgramFacts, Report};
use tensorproof_ir::{Place, Source, Span, Status};

use super::packed;
use super::view::{View, badge, prose};
use crate::comments::{Syntax, comments};
use crate::text::{counted, escaped};

/// A file of up to so many lines is shown whole. In a longer one, what lies far from every finding is folded.
const SHORT: usize = 300;
const AROUND: usize = 6;
/// The lines before and after a finding's own, where it is quoted.
const QUOTED: usize = 2;
const LONGEST_QUOTED_LINE: usize = 300;

pub fn section(view: &View) -> Option<Markup> {
    let program = view.report.program.as_ref().filter(|program| !program.sources.is_empty())?;
    Some(html! {
        @for (number, source) in program.sources.iter().enumerate() {
            h3.name { (escaped(&source.path.to_string_lossy())) }
            (Listing::new(view.report, source).whole(view, program, number))
        }
    })
}

/// The lines around a place, if the report holds its file and they are short.
pub fn quoted(view: &View, place: &Place, status: Status) -> Option<Markup> {
    let source = &view.report.program.as_ref()?.sources[view.source_number(place)?];
    let start = source.text.floor_char_boundary(place.span.start);
    let from = source.text[..start].rmatch_indices('\n').nth(QUOTED).map_or(0, |(at, _)| at + 1);
    let first = place.line.saturating_sub(QUOTED).max(1);
    let listing = Listing { source, comments: Vec::new(), marks: vec![(place.span, status)] };
    let lines: Vec<_> = (first..=place.line + QUOTED).zip(lines_from(&source.text, from)).collect();
    if lines.iter().any(|(_, line)| line.end - line.start > LONGEST_QUOTED_LINE) {
        return None;
    }
    Some(
        html! { div.listing { @for (number, line) in lines { div.line data-line=(number) { (listing.line(line)) } } } },
    )
}

/// Those that have no line to stand at.
pub fn invariants(view: &View) -> Option<Markup> {
    let all = view.report.program.as_ref()?.invariants.iter();
    let rest: Vec<_> =
        all.filter(|item| item.place.as_ref().and_then(|place| view.source_number(place)).is_none()).collect();
    (!rest.is_empty()).then(|| {
        html! {
            dl { @for invariant in rest {
                dt {
                    @if let Some(predicate) = &invariant.predicate { (escaped(predicate)) }
                    @else if let Some(place) = &invariant.place { "line " (place.line) }
                }
                dd { pre { @for line in invariant.formula.lines() { (escaped(line)) "\n" } } }
            } }
        }
    })
}

struct Listing<'a> {
    source: &'a Source,
    comments: Vec<Span>,
    marks: Vec<(Span, Status)>,
}

impl<'a> Listing<'a> {
    fn new(report: &Report, source: &'a Source) -> Self {
        let places = report.findings.iter().filter_map(|finding| Some((finding.site.place.as_ref()?, finding.status)));
        let marks = places.filter(|(place, _)| place.path == source.path).map(|(place, status)| (place.span, status));
        Self { source, comments: comments(&source.text, Syntax::of(&source.path)), marks: marks.collect() }
    }

    fn whole(&self, view: &View, program: &ProgramFacts, number: usize) -> Markup {
        let lines: Vec<_> = lines_from(&self.source.text, 0).collect();
        let (remarks, found) = self.remarks(view, program);
        let rows = |range: Range<usize>| {
            html! { @for line in range {
                div.line id=(view.line_id(number, line)) data-line=(line) { (self.line(lines[line - 1])) }
                @for remark in remarks.get(&line).into_iter().flatten() { div.remark { (remark) } }
            } }
        };
        let is_short = lines.len() <= SHORT && (number == 0 || !found.is_empty());
        let is_shown = |line: usize| {
            is_short || found.get(found.partition_point(|at| at + AROUND < line)).is_some_and(|at| *at <= line + AROUND)
        };
        let numbers: Vec<_> = (1..=lines.len()).map(|line| (line, is_shown(line))).collect();
        html! {
            div.listing { @for stretch in numbers.chunk_by(|a, b| a.1 == b.1) {
                @let range = stretch[0].0..stretch[0].0 + stretch.len();
                @if stretch[0].1 || stretch.len() < AROUND { (rows(range)) }
                @else { details.fold { summary { (counted(range.len(), "line")) } (packed::markup(rows(range))) } }
            } }
        }
    }

    /// What stands below each line, and the lines that have a finding, in order.
    fn remarks(&self, view: &View, program: &ProgramFacts) -> (BTreeMap<usize, Vec<Markup>>, Vec<usize>) {
        let line_of = |place: Option<&Place>| place.filter(|here| here.path == self.source.path).map(|here| here.line);
        let (mut remarks, mut found) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for function in &program.functions {
            if let Some(line) = line_of(Some(&function.place)) {
                let remark =
                    html! { (badge(function.verdict, function.verdict.name())) " " code { (escaped(&function.name)) } };
                remarks.entry(line).or_default().push(remark);
            }
        }
        for (number, finding) in view.report.findings.iter().enumerate() {
            if let Some(line) = line_of(finding.site.place.as_ref()) {
                found.push(line);
                remarks.entry(line).or_default().push(html! {
                    (badge(finding.status, &format!("{} · {}", finding.status, finding.rule))) " "
                    a href={ "#" (view.finding_id(number)) } { (prose(&finding.message)) }
                });
            }
        }
        for invariant in &program.invariants {
            if let Some(line) = line_of(invariant.place.as_ref()) {
                let remark = html! { span.muted { "invariant " } code { (escaped(&invariant.formula)) } };
                remarks.entry(line).or_default().push(remark);
            }
        }
        found.sort_unstable();
        (remarks, found)
    }

    /// A line, cut where a comment or a mark starts or ends.
    fn line(&self, line: Span) -> Markup {
        let text = &self.source.text;
        let touches = |span: &Span| span.start < line.end && line.start < span.end;
        let later = &self.comments[self.comments.partition_point(|comment| comment.end <= line.start)..];
        let comments: Vec<_> = later.iter().copied().take_while(touches).collect();
        let marks: Vec<_> = self.marks.iter().filter(|(span, _)| touches(span)).collect();
        let ends = comments.iter().chain(marks.iter().map(|(span, _)| span)).chain([&line]);
        let mut cuts: Vec<_> = ends.flat_map(|span| [span.start, span.end]).collect();
        cuts.iter_mut().for_each(|cut| *cut = text.floor_char_boundary((*cut).clamp(line.start, line.end)));
        cuts.sort_unstable();
        cuts.dedup();
        html! { @for pair in cuts.windows(2) {
            @let holds = |span: &Span| (span.start..span.end).contains(&pair[0]);
            @let piece = escaped(&text[pair[0]..pair[1]].replace('\t', "    ")).into_owned();
            @if let Some(status) = marks.iter().filter(|(span, _)| holds(span)).map(|(_, status)| status).max() {
                mark class=(status) { (piece) }
            } @else if let Some(comment) = comments.iter().find(|candidate| holds(candidate)) {
                span class=(if text.as_bytes().get(comment.start + 2) == Some(&b'@') { "annotation" } else { "muted" }) { (piece) }
            } @else { (piece) }
        } }
    }
}

/// Each line from an offset on, without its end.
fn lines_from(text: &str, mut start: usize) -> impl Iterator<Item = Span> {
    text[start..].split_inclusive('\n').map(move |line| {
        let span = Span { start, end: start + line.trim_end_matches(['\r', '\n']).len() };
        start += line.len();
        span
    })
}
