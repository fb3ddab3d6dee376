//! The keys of a model's contract, for its reader and for editors.

pub(crate) const ROOT: [&str; 7] = ["require", "dims", "inputs", "outputs", "random", "target", "waive"];
pub(crate) const INPUT: [&str; 9] =
    ["range", "at_least", "at_most", "ranges", "axis", "nonzero_along", "one_of", "may_be_nan", "ascending"];
pub(crate) const OUTPUT: [&str; 8] =
    ["range", "max_error", "feeds", "assert", "independent_along", "causal_along", "ignores", "may_be_nan"];
pub(crate) const RANDOM: [&str; 1] = ["max_deviations"];
pub(crate) const TARGET: [&str; 6] = ["runtime", "int8", "index_bits", "memory", "accumulate", "flush_subnormals"];
pub(crate) const WAIVER: [&str; 3] = ["rule", "node", "reason"];

/// The keys that may be given a value under a table's header. The top of the file has the empty name.
pub fn keys_of(table: &str) -> &'static [&'static str] {
    match table {
        // The others there are tables.
        "" => &["require"],
        "inputs" => &INPUT,
        "outputs" => &OUTPUT,
        "random" => &RANDOM,
        "target" => &TARGET,
        "waive" => &WAIVER,
        _ => &[],
    }
}
