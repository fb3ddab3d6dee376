//! The JSON report. `docs/schemas/report.schema.json` describes it.

use std::path::Path;

use serde::{Serialize, Serializer};
use tensorproof_domains::size::Size;
use tensorproof_ir::report::{self, ModelFacts, Report, TensorFacts};
use tensorproof_ir::{Place, Rule, Scalar};

use crate::fingerprint::fingerprints;
use crate::overview::{Index, check_command, rounding_ranking};
use crate::text::role_name;
use crate::{TOOL, VERSION, comparison};

pub(crate) const SCHEMA: u32 = 1;

/// One line, with its line end.
pub fn render(report: &Report) -> String {
    let mut line = serde_json::to_string(&Document::new(report)).expect("every key of the document is a string");
    line.push('\n');
    line
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    verdict: &'static str,
    file: String,
    timed_out: bool,
    summary: Map<'a, Counts>,
    findings: Vec<Finding<'a>>,
    waived: Vec<Finding<'a>>,
    harmless: Vec<Note<'a>>,
    notes: Vec<Note<'a>>,
    warnings: Vec<Note<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Baseline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<comparison::Json<'a>>,
    #[serde(flatten)]
    model: Option<Model<'a>>,
    #[serde(flatten)]
    program: Option<Program<'a>>,
    assumptions: &'a [String],
    audit: Audit<'a>,
}

impl<'a> Document<'a> {
    fn new(report: &'a Report) -> Self {
        let index = Index::new(report);
        let open = report.findings.iter().map(|finding| (finding, None));
        let waived = report.waived.iter().map(|waived| (&waived.finding, Some(waived.reason.as_str())));
        let mut findings: Vec<_> = (open.chain(waived).zip(fingerprints(report)))
            .map(|((finding, reason), fingerprint)| Finding::new(finding, &index, fingerprint, reason))
            .collect();
        let counts = |&report::Counts { proved, violated, unknown }| Counts { proved, violated, unknown };
        let harmless = |entry: &'a report::Harmless| Note::new(Some(entry.rule), &entry.site, &entry.message);
        Self {
            schema: SCHEMA,
            verdict: report.verdict().name(),
            file: path(&report.path),
            timed_out: report.timed_out,
            summary: Map(report.summary.iter().map(|(rule, of_rule)| (rule.name(), counts(of_rule))).collect()),
            waived: findings.split_off(report.findings.len()),
            findings,
            harmless: report.harmless.iter().map(harmless).collect(),
            notes: Note::all(&report.notes),
            warnings: Note::all(&report.warnings),
            baseline: report.baseline.as_ref().map(|baseline| Baseline {
                file: path(&baseline.path),
                outcome: report.outcome().name(),
                fixed: baseline.fixed,
            }),
            comparison: report.comparison.as_ref().map(comparison::Json::new),
            model: report.model.as_ref().map(Model::new),
            program: report.model.is_none().then(|| report.program.as_ref().map(Program::new).unwrap_or_default()),
            assumptions: &report.assumptions,
            audit: Audit::new(report),
        }
    }
}

#[derive(Serialize)]
struct Counts {
    proved: usize,
    violated: usize,
    unknown: usize,
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'static str,
    status: &'static str,
    #[serde(flatten)]
    site: Site<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_line: Option<&'a str>,
    message: &'a str,
    details: &'a [String],
    causes: Vec<Note<'a>>,
    safe_when: Option<&'a str>,
    restrictions: Vec<Restriction<'a>>,
    repair: Option<&'a str>,
    witness: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    other_witness: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fails_with: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    trace: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_huge_input: bool,
    fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl<'a> Finding<'a> {
    fn new(finding: &'a report::Finding, index: &Index<'a>, fingerprint: String, reason: Option<&'a str>) -> Self {
        let witness = finding.witness.as_ref();
        Self {
            rule: finding.rule.name(),
            status: finding.status.name(),
            site: Site::new(&finding.site),
            operator: index.layer(&finding.site).map(|layer| layer.operator.as_str()),
            module: finding.origin.as_ref().and_then(|origin| origin.module.as_deref()),
            source_line: finding.origin.as_ref().and_then(|origin| origin.line.as_deref()),
            message: &finding.message,
            details: &finding.details,
            causes: Note::all(&finding.causes),
            safe_when: finding.safe_when.as_deref(),
            restrictions: finding.restrictions.iter().map(Restriction::new).collect(),
            repair: finding.repair.as_deref(),
            witness: witness.and_then(|witness| witness.path.as_deref()).map(path),
            other_witness: witness.and_then(|witness| witness.other_path.as_deref()).map(path),
            fails_with: witness.map(|witness| witness.description.as_str()),
            trace: witness.map_or(&[], |witness| &witness.trace),
            needs_huge_input: finding.needs_huge_input,
            fingerprint,
            baseline: finding.change.map(report::Change::name),
            reason,
        }
    }
}

#[derive(Serialize)]
struct Site<'a> {
    node: Option<&'a str>,
    #[serde(flatten)]
    position: Option<Position>,
}

impl<'a> Site<'a> {
    fn new(site: &'a report::Site) -> Self {
        Self { node: site.node.as_deref(), position: site.place.as_ref().map(Position::new) }
    }
}

#[derive(Serialize)]
struct Position {
    file: String,
    line: usize,
    column: usize,
}

impl Position {
    fn new(place: &Place) -> Self {
        Self { file: path(&place.path), line: place.line, column: place.column }
    }
}

#[derive(Serialize)]
struct Note<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    rule: Option<&'static str>,
    #[serde(flatten)]
    site: Site<'a>,
    message: &'a str,
}

impl<'a> Note<'a> {
    fn new(rule: Option<Rule>, site: &'a report::Site, message: &'a str) -> Self {
        Self { rule: rule.map(Rule::name), site: Site::new(site), message }
    }

    fn all(notes: &'a [report::Note]) -> Vec<Self> {
        notes.iter().map(|note| Self::new(None, &note.site, &note.message)).collect()
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Restriction<'a> {
    Dim { dim: &'a str, range: [Option<i128>; 2] },
    Input { input: &'a str, range: [Number; 2] },
    OneOf { input: &'a str, one_of: Vec<Listed> },
    Require { require: String },
    Noise { max_deviations: u32 },
}

impl<'a> Restriction<'a> {
    fn new(restriction: &'a report::Restriction) -> Self {
        match restriction {
            report::Restriction::Dim { name, low, high } => Self::Dim { dim: name, range: [*low, *high] },
            report::Restriction::Input { name, low, high } => {
                Self::Input { input: name, range: [Number(*low), Number(*high)] }
            }
            report::Restriction::OneOf { name, values } => {
                let listed = |at: usize| match values.strings() {
                    Some(strings) => Listed::Text(String::from_utf8_lossy(&strings[at]).into_owned()),
                    None => Listed::Number(Number(values.get(at))),
                };
                Self::OneOf { input: name, one_of: (0..values.len()).map(listed).collect() }
            }
            report::Restriction::Require(condition) => Self::Require { require: condition.to_string() },
            report::Restriction::Noise { deviations } => Self::Noise { max_deviations: *deviations },
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Listed {
    Number(Number),
    Text(String),
}

#[derive(Serialize)]
struct Baseline {
    file: String,
    outcome: &'static str,
    fixed: usize,
}

#[derive(Serialize)]
struct Model<'a> {
    contract: Vec<Restriction<'a>>,
    envelope: Option<Envelope<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    precision: Option<&'static str>,
    tensors: Map<'a, Tensor>,
    memory: Option<Memory<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rounding: Vec<Rounding<'a>>,
}

impl<'a> Model<'a> {
    fn new(model: &'a ModelFacts) -> Self {
        let limit = |limit: &'a report::Limit| Limit {
            restriction: Restriction::new(&limit.restriction),
            nodes: &limit.nodes,
            exact: limit.exact,
        };
        let buffer = |&report::Buffer { ref tensor, offset, bytes, born, dies }: &'a report::Buffer| Buffer {
            tensor,
            offset,
            bytes,
            born,
            dies,
        };
        let rounding = |(layer, rounding): (&'a report::Layer, report::LayerRounding)| Rounding {
            node: &layer.node,
            local: Number::float(rounding.local),
            contribution: rounding.contribution.map(Number::float),
            cancels: rounding.cancels,
        };
        Self {
            contract: model.contract.iter().map(Restriction::new).collect(),
            envelope: model.envelope.as_ref().map(|envelope| Envelope {
                limits: envelope.limits.iter().map(limit).collect(),
                obstacles: Note::all(&envelope.obstacles),
            }),
            precision: model.precision.map(|dtype| dtype.name()),
            tensors: Map(model.tensors.iter().map(|tensor| (tensor.name.as_str(), Tensor::new(tensor))).collect()),
            memory: (model.memory.as_ref()).map(|plan| Memory {
                arena_bytes: plan.arena_bytes,
                buffers: plan.buffers.iter().map(buffer).collect(),
            }),
            rounding: rounding_ranking(model).into_iter().map(rounding).collect(),
        }
    }
}

#[derive(Serialize)]
struct Envelope<'a> {
    limits: Vec<Limit<'a>>,
    obstacles: Vec<Note<'a>>,
}

#[derive(Serialize)]
struct Limit<'a> {
    restriction: Restriction<'a>,
    nodes: &'a [String],
    exact: bool,
}

#[derive(Serialize)]
struct Tensor {
    role: &'static str,
    dtype: Option<&'static str>,
    shape: Option<Vec<Option<Dim>>>,
    range: Option<[Number; 2]>,
    may_be_nan: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Number>,
}

impl Tensor {
    fn new(tensor: &TensorFacts) -> Self {
        let dim = |size: &Size| match size.as_constant() {
            Some(size) => Some(Dim::Fixed(size)),
            None => (!size.is_lost()).then(|| Dim::Symbolic(size.to_string())),
        };
        Self {
            role: role_name(tensor.role),
            dtype: tensor.dtype.map(|dtype| dtype.name()),
            shape: tensor.shape.as_ref().map(|shape| shape.iter().map(dim).collect()),
            range: tensor.range.map(|(low, high)| [Number(low), Number(high)]),
            may_be_nan: tensor.may_be_nan,
            error: tensor.error.map(Number::float),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Dim {
    Fixed(i128),
    Symbolic(String),
}

#[derive(Serialize)]
struct Memory<'a> {
    arena_bytes: u64,
    buffers: Vec<Buffer<'a>>,
}

#[derive(Serialize)]
struct Buffer<'a> {
    tensor: &'a str,
    offset: u64,
    bytes: u64,
    born: usize,
    dies: usize,
}

#[derive(Serialize)]
struct Rounding<'a> {
    node: &'a str,
    local: Number,
    contribution: Option<Number>,
    cancels: bool,
}

#[derive(Serialize, Default)]
struct Program<'a> {
    invariants: Vec<Invariant<'a>>,
    solver_calls: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    file: String,
    line: usize,
    verdict: String,
}

impl<'a> Program<'a> {
    fn new(program: &'a report::ProgramFacts) -> Self {
        let invariant = |invariant: &'a report::Invariant| Invariant {
            position: invariant.place.as_ref().map(Position::new),
            predicate: invariant.predicate.as_deref(),
            formula: &invariant.formula,
        };
        let function = |function: &'a report::FunctionVerdict| Function {
            name: &function.name,
            file: function.place.path.to_string_lossy().into_owned(),
            line: function.place.line,
            verdict: function.verdict.to_string(),
        };
        Self {
            invariants: program.invariants.iter().map(invariant).collect(),
            solver_calls: program.solver_calls,
            functions: program.functions.iter().map(function).collect(),
        }
    }
}

#[derive(Serialize)]
struct Invariant<'a> {
    #[serde(flatten)]
    position: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    predicate: Option<&'a str>,
    formula: &'a str,
}

#[derive(Serialize)]
struct Audit<'a> {
    tool: &'static str,
    version: &'static str,
    command: String,
    files: Vec<Digest<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stated: Vec<Stated<'a>>,
}

#[derive(Serialize)]
struct Stated<'a> {
    restriction: Restriction<'a>,
    source: &'a str,
}

impl<'a> Audit<'a> {
    fn new(report: &'a Report) -> Self {
        let digest =
            |file: &'a report::Digest| Digest { kind: file.kind, file: path(&file.path), sha256: &file.sha256 };
        let files = report.audit.files.iter().map(digest).collect();
        let stated = report.audit.stated.iter();
        let stated =
            stated.map(|entry| Stated { restriction: Restriction::new(&entry.restriction), source: &entry.source });
        Self { tool: TOOL, version: VERSION, command: check_command(report), files, stated: stated.collect() }
    }
}

#[derive(Serialize)]
struct Digest<'a> {
    kind: &'static str,
    file: String,
    sha256: &'a str,
}

/// An object whose keys keep their order.
struct Map<'a, V>(Vec<(&'a str, V)>);

impl<V: Serialize> Serialize for Map<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// An integer keeps all its digits. JSON has no infinities, so they are strings.
struct Number(Scalar);

impl Number {
    fn float(value: f64) -> Self {
        Self(Scalar::Float(value))
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Scalar::Int(value) => serializer.serialize_i128(value),
            Scalar::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Scalar::Float(value) => serializer.collect_str(&value),
        }
    }
}

fn path(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures;

    fn parsed(report: &Report) -> Value {
        let line = render(report);
        assert_eq!(line.lines().count(), 1);
        serde_json::from_str(&line).unwrap()
    }

    #[test]
    fn a_model_has_its_findings_and_tensors() {
        let report = parsed(&fixtures::model());
        assert_eq!(report["verdict"], "violated");
        assert_eq!(report["summary"]["shape"], json!({"proved": 2, "violated": 1, "unknown": 0}));
        assert_eq!(report["findings"][0]["node"], "/embed/Add");
        assert_eq!(report["findings"][0]["safe_when"], "length <= 512");
        assert_eq!(report["tensors"]["sum"]["shape"], json!(["length", null, 4]));
        assert_eq!(report["tensors"]["sum"]["range"], json!([-6.5, "inf"]));
        assert_eq!(report["tensors"]["ids"]["range"], json!([0, i64::MAX]));
        assert_eq!(report["memory"]["buffers"][0]["tensor"], "rows");
        assert!(report.get("invariants").is_none());
    }

    #[test]
    fn a_program_has_lines_and_invariants() {
        let report = parsed(&fixtures::program());
        assert_eq!([&report["findings"][0]["line"], &report["findings"][0]["column"]], [2, 2]);
        assert_eq!(report["invariants"][0]["formula"], "0 <= i <= n + 1");
        assert_eq!(report["solver_calls"], 0);
        assert!(report.get("tensors").is_none());
    }
}
