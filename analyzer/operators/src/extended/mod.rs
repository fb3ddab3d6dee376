//! Operators that are built from the standard families, or that no family covers.

mod attention;
mod container;
mod decoder;
mod loss;
mod microsoft;
mod ml;
mod pack;
mod quantise;
mod recurrent;
mod rotary;
mod sample;
mod search;
mod signal;

use crate::Operator;

pub const FAMILIES: &[(&str, &[Operator])] = &[
    ("quantise", quantise::OPERATORS),
    ("recurrent", recurrent::OPERATORS),
    ("attention", attention::OPERATORS),
    ("attention", rotary::OPERATORS),
    ("decoder", decoder::OPERATORS),
    ("quantise", pack::OPERATORS),
    ("sample", sample::OPERATORS),
    ("loss", loss::OPERATORS),
    ("bespoke", search::OPERATORS),
    ("container", container::OPERATORS),
    ("features", ml::features::OPERATORS),
    ("linear", ml::linear::OPERATORS),
    ("trees", ml::trees::OPERATORS),
    ("signal", signal::OPERATORS),
    ("attention", microsoft::attention::OPERATORS),
    ("attention", microsoft::grouped::OPERATORS),
    ("fused", microsoft::fused::OPERATORS),
    ("quantise", microsoft::quantised::OPERATORS),
];
