//! Texts as the editor holds them, and the protocol's ways to name files and positions.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tensorproof_ir::{Source, Span};

/// Both count from 0, and `character` counts UTF-16 code units.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

impl Range {
    pub fn shares_a_line_with(self, other: Self) -> bool {
        self.start.line <= other.end.line && other.start.line <= self.end.line
    }
}

#[derive(Clone, Debug)]
pub struct Document {
    pub source: Source,
    /// As the editor spells it.
    pub uri: String,
    /// `None` for a file that is not open.
    pub version: Option<i64>,
    line_starts: Vec<usize>,
}

impl Document {
    pub fn open(path: PathBuf, uri: String, version: Option<i64>, mut text: String) -> Self {
        if text.starts_with('\u{feff}') {
            // The parsers know no byte-order mark, and a space takes the same column.
            text.replace_range(..'\u{feff}'.len_utf8(), " ");
        }
        let line_ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let line_starts = [0].into_iter().chain(line_ends.map(|(at, _)| at + 1)).collect();
        Self { source: Source::new(path, text), uri, version, line_starts }
    }

    pub fn closed(source: Source) -> Self {
        let uri = tensorproof_render::text::uri(&source.path);
        Self::open(source.path, uri, None, source.text)
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// A line without its end. Past the last line it is empty.
    pub fn line(&self, line: usize) -> Span {
        let start_of = |line: usize| self.line_starts.get(line).copied().unwrap_or(self.text().len());
        let (start, next) = (start_of(line), start_of(line.saturating_add(1)));
        Span { start, end: start + self.text()[start..next].trim_end_matches(['\r', '\n']).len() }
    }

    /// The line end for text that is added.
    pub fn newline(&self) -> &'static str {
        if self.text()[self.line(0).end..].starts_with("\r\n") { "\r\n" } else { "\n" }
    }

    pub fn lines(&self) -> impl Iterator<Item = Span> {
        (0..self.line_starts.len()).map(|line| self.line(line))
    }

    pub fn slice(&self, span: Span) -> &str {
        &self.text()[span.start..span.end]
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text().floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|start| *start <= offset) - 1;
        Position { line, character: self.text()[self.line_starts[line]..offset].encode_utf16().count() }
    }

    pub fn range(&self, span: Span) -> Range {
        Range { start: self.position(span.start), end: self.position(span.end) }
    }

    /// A position past the end of its line is that end.
    pub fn offset(&self, position: Position) -> usize {
        let line = self.line(position.line);
        let mut units = 0;
        let is_past = |(_, c): &(usize, char)| {
            units += c.len_utf16();
            units > position.character
        };
        self.slice(line).char_indices().find(is_past).map_or(line.end, |(at, _)| line.start + at)
    }
}

/// `None` for what is not a file.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    let path = percent_decode_str(uri.strip_prefix("file://")?).decode_utf8().ok()?;
    let has_drive = cfg!(windows) && path.as_bytes().get(2) == Some(&b':');
    Some(match path.strip_prefix('/') {
        Some(rest) if has_drive => rest.into(),
        Some(_) => path.as_ref().into(),
        None => format!("//{path}").into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_utf16_units_after_every_kind_of_line_end() {
        let document = Document::closed(Source::new("/a", "a\r\nb\r😀é = x\n"));
        let (offset, position) = (document.text().find('x').unwrap(), Position { line: 2, character: 6 });
        assert_eq!((document.position(offset), document.offset(position)), (position, offset));
        assert_eq!(document.offset(Position { line: 0, character: 99 }), 1);
        assert_eq!(document.offset(Position { line: 2, character: 1 }), 5);
        assert_eq!(document.offset(Position { line: usize::MAX, character: 0 }), document.text().len());
    }

    #[cfg(unix)]
    #[test]
    fn uris_and_paths_convert_both_ways() {
        let document = Document::closed(Source::new("/my models/é#1.c", ""));
        assert_eq!(path_of(&document.uri).as_deref(), Some(document.path()));
        assert_eq!(path_of("untitled:1"), None);
    }
}
