//! Styled lines of text. Everything passes through here, so no name reaches the terminal unescaped.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use tensorproof_ir::report::Note;
use tensorproof_ir::{Place, Status};
use unicode_width::UnicodeWidthStr;

use crate::text::{escaped, excerpt};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const FRAME: Style = AnsiColor::BrightBlue.on_default().bold();
pub const RED: Style = AnsiColor::BrightRed.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Proved => GREEN,
        Status::Unknown => YELLOW,
        Status::Violated => RED,
    }
}

pub struct Page {
    text: String,
    color: bool,
    /// The room for line numbers in the current diagnostic.
    gutter: usize,
}

impl Page {
    pub fn new(color: bool) -> Self {
        Self { text: String::new(), color, gutter: 0 }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts.iter().filter(|(_, text)| !text.is_empty()) {
            let style = if self.color { *style } else { PLAIN };
            _ = write!(self.text, "{style}{}{style:#}", escaped(text));
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, title: &str, rest: &str) {
        self.gap();
        self.line(&[(BOLD, title), (PLAIN, rest)]);
    }

    /// Starts a diagnostic that will show the given places.
    pub fn diagnostic(&mut self, style: Style, label: &str, message: &str, places: &[Option<&Place>]) {
        self.gutter = places.iter().flatten().map(|place| place.line.to_string().len()).max().unwrap_or(1);
        self.gap();
        self.line(&[(style, label), (BOLD, ": "), (BOLD, message)]);
    }

    /// A whole diagnostic, of a message and its site.
    pub fn note(&mut self, style: Style, label: &str, Note { site, message }: &Note) {
        self.diagnostic(style, label, message, &[site.place.as_ref()]);
        match (&site.place, &site.node) {
            (Some(place), _) => self.snippet("-->", place, style, ""),
            (None, Some(node)) => self.pointer("-->", &format!("node {node}")),
            (None, None) => {}
        }
    }

    /// Says where the diagnostic is.
    pub fn pointer(&mut self, arrow: &str, location: &str) {
        self.line(&[(PLAIN, &" ".repeat(self.gutter)), (FRAME, arrow), (PLAIN, " "), (PLAIN, location)]);
    }

    /// A line behind the bar.
    pub fn framed(&mut self, number: &str, style: Style, text: &str) {
        let bar = format!("{number:>width$} |", width = self.gutter);
        self.line(&[(FRAME, &bar), (PLAIN, " "), (style, text)]);
    }

    /// A source line with its span underlined.
    pub fn snippet(&mut self, arrow: &str, place: &Place, style: Style, label: &str) {
        self.pointer(arrow, &format!("{}:{}:{}", place.path.display(), place.line, place.column));
        let [before, marked, after] = excerpt(place);
        self.framed(&place.line.to_string(), PLAIN, &format!("{before}{marked}{after}"));
        let underline = format!("{}{} {label}", " ".repeat(before.width()), "^".repeat(marked.width().max(1)));
        self.framed("", style, underline.trim_end());
    }

    /// Such as `= help: …`. Further lines stand below the first.
    pub fn remark(&mut self, label: &str, lines: &[impl AsRef<str>]) {
        let (margin, label) = (" ".repeat(self.gutter + 1), format!("{label}: "));
        for (position, line) in lines.iter().enumerate() {
            let (sign, label) = if position == 0 { ("= ", label.clone()) } else { ("", " ".repeat(label.len() + 2)) };
            self.line(&[(PLAIN, &margin), (FRAME, sign), (BOLD, &label), (PLAIN, line.as_ref())]);
        }
    }

    /// Indented rows with aligned columns.
    pub fn table<const N: usize>(&mut self, styles: [Style; N], rows: &[[String; N]]) {
        let width = |cell: &str| escaped(cell).width();
        let widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
        for row in rows {
            let padding = |column: usize| if column == 0 { 0 } else { widths[column - 1] - width(&row[column - 1]) };
            let gaps: [String; N] = std::array::from_fn(|column| " ".repeat(padding(column) + 2));
            let cell = |column: usize| [(PLAIN, gaps[column].as_str()), (styles[column], row[column].as_str())];
            self.line(&(0..N).flat_map(cell).collect::<Vec<_>>());
        }
    }
}
