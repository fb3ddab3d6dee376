//! A report on Horn clauses, as the solvers of CHC-COMP answer.

use tensorproof_ir::report::Report;
use tensorproof_ir::{Rule, Status};

use crate::text::escaped;

/// `sat` if the clauses have a model, which is when every query is proved. With `explains`, the model follows, and
/// the findings with their derivations as comments.
pub fn render(report: &Report, explains: bool) -> String {
    let answer = match report.verdict() {
        Status::Proved => "sat",
        Status::Violated => "unsat",
        Status::Unknown => "unknown",
    };
    let mut lines = vec![answer.to_owned()];
    if explains && report.verdict() == Status::Proved {
        let invariants = report.program.iter().flat_map(|program| &program.invariants);
        lines.push("(".to_owned());
        lines.extend(invariants.map(|invariant| format!("  {}", escaped(&invariant.formula))));
        lines.push(")".to_owned());
    }
    for finding in report.findings.iter().filter(|finding| explains || finding.rule == Rule::Unsupported) {
        let steps = finding.witness.iter().flat_map(|witness| &witness.trace);
        lines.extend([&finding.message].into_iter().chain(steps).map(|line| format!("; {}", escaped(line))));
    }
    lines.join("\n") + "\n"
}
