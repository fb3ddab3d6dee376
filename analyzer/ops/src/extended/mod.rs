//! Operators that are built from the standard families, or that no family covers.

mod attention;
mod microsoft;
mod quantise;
mod recurrent;
mod rotary;
mod signal;

use crate::Operator;

pub const FAMILIES: &[(&str, &[Operator])] = &[
    ("quantise", quantise::OPERATORS),
    ("recurrent", recurrent::OPERATORS),
    ("attention", attention::OPERATORS),
    ("attention", rotary::OPERATORS),
    ("signal", signal::OPERATORS),
    ("attention", microsoft::attention::OPERATORS),
    ("attention", microsoft::grouped::OPERATORS),
    ("fused", microsoft::fused::OPERATORS),
    ("quantise", microsoft::quantised::OPERATORS),
];
