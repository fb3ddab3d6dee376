//! Places in input files, and the error that bad input gives.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A range of bytes in a decoded text.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// A span with what is needed to show it without the file. Lines and columns count from 1, columns in characters.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Place {
    pub path: PathBuf,
    pub line: usize,
    pub column: usize,
    pub span: Span,
    /// The whole line on which the span starts.
    pub line_text: String,
}

/// Where something is. A model in text has both a node and a place.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Site {
    /// The node's name, or its first output's when it has none.
    pub node: Option<String>,
    pub place: Option<Place>,
}

/// A text file, decoded: no byte-order mark, and lines that end in `\n` or `\r\n`.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn place(&self, span: Span) -> Place {
        let start = self.text.floor_char_boundary(span.start);
        let before = &self.text[..start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Place {
            path: self.path.clone(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            span,
            line_text: self.text[line_start..].lines().next().unwrap_or_default().to_owned(),
        }
    }

    pub fn error(&self, span: Span, cause: impl Into<String>) -> InputError {
        InputError::at(self.place(span), cause)
    }
}

/// Input that cannot be read or makes no sense. It ends the check of that file with exit status 2.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct InputError {
    pub path: PathBuf,
    pub place: Option<Box<Place>>,
    pub cause: String,
    pub help: Option<String>,
}

impl InputError {
    pub fn new(path: &Path, cause: impl Into<String>) -> Self {
        Self { path: path.to_owned(), place: None, cause: cause.into(), help: None }
    }

    pub fn at(place: Place, cause: impl Into<String>) -> Self {
        Self { path: place.path.clone(), place: Some(Box::new(place)), cause: cause.into(), help: None }
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new(path, "there is no such file"),
            io::ErrorKind::IsADirectory => Self::new(path, "this is a folder, not a file"),
            _ => Self::new(path, format!("cannot read the file: {error}")),
        }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        if let Some(place) = &self.place {
            write!(f, ":{}:{}", place.line, place.column)?;
        }
        write!(f, ": {}", self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for InputError {}
