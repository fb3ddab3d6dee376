//! What every format says of a comparison of two models.

use serde::Serialize;
use tensorproof_ir::Status;
use tensorproof_ir::report::{AddedError, ComparedOutput, Comparison, Report};

use crate::text::counted;

/// What follows the file's name in a title.
pub(crate) fn against(report: &Report) -> String {
    report.comparison.as_ref().map(|compared| format!(" against {}", compared.original.display())).unwrap_or_default()
}

/// How far the proved outputs are from being the same function, if any is proved.
pub(crate) fn rounding(compared: &Comparison) -> Option<String> {
    compared.outputs.iter().any(|output| output.status == Status::Proved).then(|| match compared.rounded_constants {
        0 => "Equal means the same function over the reals, with the same constants.".to_owned(),
        count => format!(
            "Equal means the same function over the reals, up to the rounding of folded constants: at most {:.1e} of \
             their size, in {}.",
            compared.rounding * 1.05,
            counted(count, "place")
        ),
    })
}

/// Such as "differs: by up to 0.31 in the runs tried, and by at most 12.1 in any run".
pub(crate) fn outcome(output: &ComparedOutput) -> String {
    let figure =
        |value: f64| if (0.01..100.0).contains(&value) { format!("{value:.3}") } else { format!("{value:.2e}") };
    let seen = output.largest_seen.map(|seen| match seen {
        0.0 => "not in the runs tried".to_owned(),
        _ => format!("by up to {} in the runs tried", figure(seen)),
    });
    // The figure is rounded to nearest, and must still be a bound.
    let bound = output.bound.map(|bound| {
        format!("by at most {} in any run", figure(bound * 1.005 + if bound < 0.01 { 0.0 } else { 5e-4 }))
    });
    let figures: Vec<_> = seen.into_iter().chain(bound).collect();
    let verb = match output.status {
        Status::Proved => "equal",
        Status::Unknown => "may differ",
        Status::Violated => "differs",
    };
    if figures.is_empty() { verb.to_owned() } else { format!("{verb}: {}", figures.join(", and ")) }
}

pub(crate) fn percent(share: f64) -> String {
    if share < 1e-3 { format!("{:.4} %", share * 100.0) } else { format!("{:.2} %", share * 100.0) }
}

#[derive(Serialize)]
pub(crate) struct Json<'a> {
    original: String,
    rtol: f64,
    atol: f64,
    outputs: Vec<JsonOutput<'a>>,
    rounded_constants: usize,
    constant_rounding: f64,
    added_errors: Vec<JsonError<'a>>,
}

#[derive(Serialize)]
struct JsonOutput<'a> {
    name: &'a str,
    status: &'static str,
    largest_seen: Option<f64>,
    bound: Option<f64>,
}

#[derive(Serialize)]
struct JsonError<'a> {
    node: &'a str,
    operator: &'a str,
    tensor: &'a str,
    added: f64,
    total: f64,
}

impl<'a> Json<'a> {
    pub fn new(compared: &'a Comparison) -> Self {
        let output = |&ComparedOutput { ref name, status, largest_seen, bound }: &'a ComparedOutput| JsonOutput {
            name,
            status: status.name(),
            largest_seen,
            bound,
        };
        let error = |&AddedError { ref node, ref operator, ref tensor, added, total }: &'a AddedError| JsonError {
            node,
            operator,
            tensor,
            added,
            total,
        };
        Self {
            original: compared.original.to_string_lossy().into_owned(),
            rtol: compared.tolerance.0,
            atol: compared.tolerance.1,
            outputs: compared.outputs.iter().map(output).collect(),
            rounded_constants: compared.rounded_constants,
            constant_rounding: compared.rounding,
            added_errors: compared.added_errors.iter().map(error).collect(),
        }
    }
}
