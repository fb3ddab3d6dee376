//! Operators that are built from the standard families, or that no family covers.

use crate::Operator;

pub const FAMILIES: &[(&str, &[Operator])] = &[];
