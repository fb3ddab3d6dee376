//! The operators of the default domain that are a few stages each.

use crate::Operator;

pub const FAMILIES: &[(&str, &[Operator])] = &[];
