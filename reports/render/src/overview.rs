//! The views of a report that several formats print.

use std::collections::HashMap;

use tensorproof_domains::float::Format;
use tensorproof_ir::report::{
    Counts, Finding, Layer, LayerRounding, Limit, ModelFacts, Report, Role, Site, TensorFacts, Witness,
};
use tensorproof_ir::{DType, Status};

use crate::TOOL;
use crate::text::{counted, grouped, located, shell_line, some_of};

/// Finds a model's nodes and tensors by name.
#[derive(Default)]
pub(crate) struct Index<'a> {
    layers: HashMap<&'a str, &'a Layer>,
    tensors: HashMap<&'a str, &'a TensorFacts>,
}

impl<'a> Index<'a> {
    pub fn new(report: &'a Report) -> Self {
        let Some(model) = &report.model else { return Self::default() };
        Self {
            layers: model.layers.iter().rev().map(|layer| (layer.node.as_str(), layer)).collect(),
            tensors: model.tensors.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect(),
        }
    }

    pub fn layer(&self, site: &Site) -> Option<&'a Layer> {
        self.layers.get(site.node.as_deref()?).copied()
    }

    pub fn tensor(&self, name: &str) -> Option<&'a TensorFacts> {
        self.tensors.get(name).copied()
    }
}

pub(crate) fn total(report: &Report) -> Counts {
    report.summary.values().fold(Counts::default(), |sum, counts| Counts {
        proved: sum.proved + counts.proved,
        violated: sum.violated + counts.violated,
        unknown: sum.unknown + counts.unknown,
    })
}

/// What stands behind the verdict, such as "of 2,318 obligations, 1 is violated and 2 are unknown".
pub(crate) fn tally(report: &Report) -> String {
    let Counts { proved, violated, unknown } = total(report);
    let all = counted(proved + violated + unknown, "obligation");
    let part = |count: usize, status: Status| {
        (count > 0).then(|| format!("{} {} {status}", grouped(count), if count == 1 { "is" } else { "are" }))
    };
    let open: Vec<_> =
        [part(violated, Status::Violated), part(unknown, Status::Unknown)].into_iter().flatten().collect();
    let tally = match proved {
        _ if !open.is_empty() => format!("of {all}, {}", open.join(" and ")),
        0 => "there is nothing to prove".to_owned(),
        1 => "its 1 obligation holds".to_owned(),
        _ => format!("all {all} hold"),
    };
    match report.waived.len() {
        0 => tally,
        waived => format!("{tally}, with {} waived", counted(waived, "finding")),
    }
}

/// How the findings compare with the baseline's.
pub(crate) fn baseline_tally(report: &Report) -> Option<String> {
    let baseline = report.baseline.as_ref()?;
    let known = report.findings.iter().filter(|finding| finding.is_known()).count();
    let fresh = match report.findings.len() - known {
        0 => "nothing is".to_owned(),
        1 => "1 finding is".to_owned(),
        count => format!("{} findings are", grouped(count)),
    };
    let (path, fixed) = (baseline.path.display(), grouped(baseline.fixed));
    Some(format!("{fresh} new or worse than in {path} ({} known, {fixed} fixed)", grouped(known)))
}

/// Where in the exported program the finding's node comes from, each part with the word that leads to it.
pub(crate) fn origin(finding: &Finding) -> impl Iterator<Item = (&'static str, String)> {
    let parts = finding.origin.iter().flat_map(|origin| [("in", &origin.module), ("at", &origin.line)]);
    parts.filter_map(|(label, text)| Some((label, text.clone()?)))
}

/// The sentences that follow a finding's message, each with its label.
fn remarks(finding: &Finding) -> Vec<(&'static str, String)> {
    let details = finding.details.iter().map(|detail| ("note", detail.clone()));
    let causes = finding.causes.iter().map(|cause| ("cause", located(&cause.site, &cause.message)));
    let witness = finding.witness.iter().map(|witness| ("fails with", witness_description(witness).to_owned()));
    let safe_when = finding.safe_when.iter().map(|condition| ("safe when", condition.clone()));
    let repair = finding.repair.iter().map(|repair| ("help", repair.clone()));
    origin(finding).chain(details).chain(causes).chain(witness).chain(safe_when).chain(repair).collect()
}

/// A whole finding in plain lines, for the formats that have one message and place it themselves.
pub fn finding_text(finding: &Finding) -> String {
    let node = finding.site.node.as_ref().map(|node| format!(" at {node}")).unwrap_or_default();
    let remarks: String = remarks(finding).iter().map(|(label, text)| format!("\n{label}: {text}")).collect();
    format!("{}{node}: {}{remarks}", finding.status, finding.message)
}

pub(crate) fn witness_description(witness: &Witness) -> &str {
    if witness.description.is_empty() { "any input" } else { &witness.description }
}

/// Why a limit is there, such as "fails beyond this at /Add".
pub(crate) fn limit_reason(limit: &Limit) -> String {
    match (some_of(&limit.nodes, 1), limit.exact) {
        (nodes, _) if nodes.is_empty() => nodes,
        (nodes, true) => format!("fails beyond this at {nodes}"),
        (nodes, false) => format!("needed by {nodes}"),
    }
}

/// The command that gives the same result.
pub(crate) fn check_command(report: &Report) -> String {
    let name = if report.comparison.is_some() { "compare" } else { "check" };
    command(report, name, &report.audit.analysis_options)
}

/// The command that saves the envelope where `check` finds it.
pub(crate) fn infer_command(report: &Report) -> String {
    let mut options = Vec::new();
    if let Some(precision) = report.model.as_ref().and_then(|model| model.precision) {
        options.extend(["--precision", if precision == DType::BF16 { "bf16" } else { "f16" }].map(String::from));
    }
    options.extend(["--output".to_owned(), report.path.with_extension("contract.toml").display().to_string()]);
    command(report, "infer", &options)
}

fn command(report: &Report, name: &str, options: &[String]) -> String {
    let files = report.comparison.iter().map(|compared| &compared.original).chain([&report.path]);
    let files = files.map(|path| path.display().to_string());
    let start: Vec<_> = [TOOL.to_owned(), name.to_owned()].into_iter().chain(files).collect();
    shell_line(&[&start, &report.audit.contract_options[..], options].concat())
}

/// The largest absolute value that a tensor may hold.
pub(crate) fn magnitude(tensor: &TensorFacts) -> f64 {
    tensor.range.map_or(f64::INFINITY, |(low, high)| low.to_f64().abs().max(high.to_f64().abs()))
}

/// Whether values up to the bound stay finite in the format.
pub(crate) fn fits(bound: f64, format: Format) -> bool {
    format.round(bound).is_finite()
}

/// The float tensors that the model computes from its inputs.
pub(crate) fn activations(model: &ModelFacts) -> impl Iterator<Item = &TensorFacts> {
    let is_computed = |tensor: &TensorFacts| matches!(tensor.role, Role::Intermediate | Role::Output);
    let tensors = model.tensors.iter().filter(move |tensor| is_computed(tensor) && tensor.depth.is_some());
    tensors.filter(|tensor| tensor.dtype.is_some_and(DType::is_float))
}

/// The nodes that round, the one that matters most first.
pub(crate) fn rounding_ranking(model: &ModelFacts) -> Vec<(&Layer, LayerRounding)> {
    let mut ranking: Vec<_> = model.layers.iter().filter_map(|layer| Some((layer, layer.rounding?))).collect();
    ranking.retain(|(_, rounding)| rounding.local > 0.0 || rounding.cancels);
    let share = |rounding: &LayerRounding| rounding.contribution.unwrap_or(0.0);
    ranking.sort_by(|(_, a), (_, b)| share(b).total_cmp(&share(a)).then(b.local.total_cmp(&a.local)));
    ranking
}
