//! The unknowns of sizes.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Symbol {
    /// A dim of an input, a size that depends on data, or a variable of a program.
    Named(Arc<str>),
    /// A loop variable. It is numbered, so that equal loop nests compare equal.
    Loop(u32),
}

impl Symbol {
    pub fn named(name: &str) -> Self {
        Self::Named(name.into())
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Loop(_) => None,
        }
    }
}

/// In the syntax of contracts: a name that is no identifier goes in backticks.
impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Named(name) if is_identifier(name) => f.write_str(name),
            Self::Named(name) => write!(f, "`{name}`"),
            Self::Loop(number) => write!(f, "i{number}"),
        }
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !matches!(name, "min" | "max" | "and" | "or" | "not")
}
