//! The result file of VNN-COMP, in which a property describes the runs that must not exist.

use tensorproof_ir::report::{Report, Witness};
use tensorproof_ir::{Array, Rule, Status};

/// `unsat` if the model is proved, `sat` with the witness's inputs and outputs if a property is violated, and
/// otherwise `timeout` or `unknown`.
pub fn render(report: &Report) -> String {
    let violated = report.findings.iter().filter(|finding| finding.rule == Rule::Assert);
    match violated.filter_map(|finding| finding.witness.as_ref()).next() {
        Some(Witness { inputs, outputs, .. }) => {
            let pairs: Vec<_> = assignments('X', inputs).chain(assignments('Y', outputs)).collect();
            format!("sat\n({})\n", pairs.join("\n "))
        }
        None if report.verdict() == Status::Proved => "unsat\n".into(),
        None if report.timed_out => "timeout\n".into(),
        None => "unknown\n".into(),
    }
}

/// The digits are those of a `float64`, so that a reader of either precision gets the very number.
fn assignments(letter: char, arrays: &[(String, Array)]) -> impl Iterator<Item = String> {
    let elements = arrays.iter().flat_map(|(_, array)| array.iter());
    elements.enumerate().map(move |(at, value)| format!("({letter}_{at} {:?})", value.to_f64()))
}
