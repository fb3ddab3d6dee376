//! Entries that come from the command line.

use std::fmt;
use std::str::FromStr;

use toml_edit::Value;

/// They take the place of the file's entries for the same names.
#[derive(Clone, Default, Debug)]
pub struct Overrides {
    pub dims: Vec<Override>,
    pub ranges: Vec<Override>,
}

/// `name=low..high` or `name=value`. An end that is left out is open.
#[derive(Clone, Debug)]
pub struct Override {
    text: String,
    pub(crate) name: String,
    low: String,
    high: String,
}

impl Override {
    /// The entry as it would stand in a file, with `least` for an open low end.
    pub(crate) fn value(&self, least: &str) -> Value {
        let or = |end: &str, open: &str| if end.is_empty() { open.to_owned() } else { end.to_owned() };
        Value::from_iter([or(&self.low, least), or(&self.high, "inf")])
    }
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once('=').map(|(name, range)| (name.trim().trim_matches('`'), range.trim()));
        let parts = parts.filter(|(name, range)| !name.is_empty() && !range.is_empty());
        let (name, range) = parts.ok_or("expected NAME=LOW..HIGH or NAME=VALUE, such as batch=1..8")?;
        let (low, high) = range.split_once("..").unwrap_or((range, range));
        if high.starts_with('.') && range.contains("...") {
            return Err("three dots are ambiguous: write each end in full, such as 0.0..0.5".into());
        }
        Ok(Self { text: text.to_owned(), name: name.to_owned(), low: low.trim().into(), high: high.trim().into() })
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
