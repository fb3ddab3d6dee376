//! Compares a report with an earlier one in JSON, so that a release gate fails only on what is new or worse.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tensorproof_ir::report::{self, Change, Finding, Report, Restriction};
use tensorproof_ir::{InputError, Source, Status};

use crate::fingerprint::fingerprints;
use crate::json::SCHEMA;
use crate::overview::Index;

/// The earlier reports of one or more files.
#[derive(Debug)]
pub struct Baseline {
    path: PathBuf,
    reports: Vec<Earlier>,
}

#[derive(Deserialize, Debug)]
struct Earlier {
    schema: u32,
    #[serde(default)]
    file: PathBuf,
    findings: Vec<Known>,
}

#[derive(Deserialize, Debug)]
struct Known {
    rule: String,
    status: KnownStatus,
    node: Option<String>,
    operator: Option<String>,
    message: Option<String>,
    safe_when: Option<String>,
    fingerprint: Option<String>,
    #[serde(default)]
    restrictions: Vec<Value>,
}

#[derive(Deserialize, PartialEq, Eq, Debug)]
#[serde(rename_all = "lowercase")]
enum KnownStatus {
    Unknown,
    Violated,
}

struct Current<'a> {
    finding: &'a Finding,
    operator: Option<&'a str>,
    fingerprint: String,
}

/// The ways to recognise a finding of the same rule, surest first. Structure comes before names, because a re-export
/// may give an old name to another node.
const LIKENESSES: [fn(&Current, &Known) -> bool; 3] = [
    |now, known| known.fingerprint.as_ref() == Some(&now.fingerprint),
    |now, known| {
        known.node.is_some() && known.node == now.finding.site.node && known.operator.as_deref() == now.operator
    },
    |now, known| {
        (known.operator.is_some() && known.operator.as_deref() == now.operator)
            && known.message.as_ref() == Some(&now.finding.message)
            && (known.safe_when.is_some() && known.safe_when == now.finding.safe_when)
    },
];

impl Baseline {
    pub fn parse(source: &Source) -> Result<Self, InputError> {
        let error = |cause: String| {
            InputError::new(&source.path, cause).with_help("a baseline is the output of `check --format json`")
        };
        let reports: Result<Vec<Earlier>, _> = serde_json::Deserializer::from_str(&source.text).into_iter().collect();
        let reports = reports.map_err(|cause| error(format!("this is not a JSON report: {cause}")))?;
        if reports.is_empty() {
            return Err(error("the baseline is empty".to_owned()));
        }
        if let Some(other) = reports.iter().find(|report| report.schema != SCHEMA) {
            return Err(error(format!("the baseline has schema {}, and this version reads {SCHEMA}", other.schema)));
        }
        Ok(Self { path: source.path.clone(), reports })
    }

    /// Follows the files that have moved, given all that are checked now. An earlier report goes to the file at its
    /// path, or else to the only one left of its name, or else to the only one there is. It never goes to two.
    pub fn following(mut self, files: &[PathBuf]) -> Self {
        let is_known = |file: &&PathBuf| self.reports.iter().any(|report| is_same_path(&report.file, file));
        let moved: Vec<_> = files.iter().filter(|file| !is_known(file)).collect();
        let is_alone = files.len() == 1 && self.reports.len() == 1;
        let mut orphans: Vec<_> = self.reports.iter_mut().map(|report| &mut report.file).collect();
        orphans.retain(|old| !files.iter().any(|file| is_same_path(old, file)));
        for file in &moved {
            let is_namesake = |other: &Path| is_alone || other.file_name() == file.file_name();
            let rivals = moved.iter().filter(|other| is_namesake(other)).count();
            if let ([old], 1) = (&mut Vec::from_iter(orphans.iter_mut().filter(|old| is_namesake(old)))[..], rivals) {
                PathBuf::clone_from(old, file);
            }
        }
        self
    }

    /// Marks each finding as new, worse or known. An earlier finding accounts for at most one.
    pub fn compare(&self, report: &mut Report) {
        let earlier = self.reports.iter().find(|earlier| is_same_path(&earlier.file, &report.path));
        let mut unmatched: Vec<&Known> = earlier.iter().flat_map(|earlier| &earlier.findings).collect();
        let index = Index::new(report);
        let current: Vec<_> = (report.findings.iter().zip(fingerprints(report)))
            .map(|(finding, fingerprint)| {
                let operator = index.layer(&finding.site).map(|layer| layer.operator.as_str());
                Current { finding, operator, fingerprint }
            })
            .collect();
        let mut changes = vec![Change::New; current.len()];
        for is_like in LIKENESSES {
            for (now, change) in current.iter().zip(&mut changes).filter(|(_, change)| **change == Change::New) {
                let is_match = |known: &&Known| known.rule == now.finding.rule.name() && is_like(now, known);
                if let Some(position) = unmatched.iter().position(is_match) {
                    *change =
                        if is_worse(now.finding, unmatched.remove(position)) { Change::Worse } else { Change::Known };
                }
            }
        }
        report.baseline = Some(report::Baseline { path: self.path.clone(), fixed: unmatched.len() });
        report.findings.iter_mut().zip(changes).for_each(|(finding, change)| finding.change = Some(change));
    }
}

/// By their text, since an earlier file may be gone.
fn is_same_path(a: &Path, b: &Path) -> bool {
    a.strip_prefix(".").unwrap_or(a) == b.strip_prefix(".").unwrap_or(b)
}

/// Whether it was unknown and is now violated, or is safe for fewer inputs than it was.
fn is_worse(finding: &Finding, known: &Known) -> bool {
    let is_narrower = |restriction: &Restriction| {
        let (kind, name, low, high) = match restriction {
            Restriction::Dim { name, low, high } => {
                ("dim", name, low.map(|end| end as f64), high.map(|end| end as f64))
            }
            Restriction::Input { name, low, high } => ("input", name, Some(low.to_f64()), Some(high.to_f64())),
            Restriction::OneOf { name, values } => {
                let earlier = known.restrictions.iter().filter(|earlier| earlier["input"] == **name);
                return earlier
                    .filter_map(|earlier| earlier["one_of"].as_array())
                    .any(|listed| listed.len() > values.len());
            }
            Restriction::Require(_) | Restriction::Noise { .. } => return false,
        };
        known.restrictions.iter().filter(|earlier| earlier[kind] == **name).any(|earlier| {
            let end = |side: usize, open: f64| earlier["range"][side].as_f64().unwrap_or(open);
            low.is_some_and(|low| low > end(0, f64::NEG_INFINITY))
                || high.is_some_and(|high| high < end(1, f64::INFINITY))
        })
    };
    (finding.status == Status::Violated && known.status == KnownStatus::Unknown)
        || finding.restrictions.iter().any(is_narrower)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures, json};

    fn changes(earlier: &Report, mut now: Report) -> Vec<Change> {
        Baseline::parse(&Source::new("base.json", json::render(earlier))).unwrap().compare(&mut now);
        assert_eq!(now.outcome() == Status::Proved, now.findings.iter().all(Finding::is_known));
        now.findings.iter().filter_map(|finding| finding.change).collect()
    }

    #[test]
    fn a_finding_is_known_after_every_node_and_tensor_is_renamed() {
        let mut renamed = fixtures::model();
        let facts = renamed.model.as_mut().unwrap();
        facts.layers = vec![fixtures::layer("n0", "Gather", "ids", "t0"), fixtures::layer("n1", "Add", "t0", "t1")];
        renamed.findings[0].site = fixtures::node("n1");
        renamed.findings[0].message = "other words".into();
        assert_eq!(changes(&fixtures::model(), renamed), [Change::Known]);
    }

    #[test]
    fn a_finding_is_known_by_name_after_the_graph_before_it_changes() {
        let mut changed = fixtures::model();
        changed.model.as_mut().unwrap().layers[0].operator = "GatherND".into();
        assert_eq!(changes(&fixtures::model(), changed), [Change::Known]);
    }

    #[test]
    fn a_second_finding_is_new() {
        let mut more = fixtures::model();
        more.add(Finding { site: fixtures::node("/embed/Gather"), ..more.findings[0].clone() });
        assert_eq!(changes(&fixtures::model(), more), [Change::Known, Change::New]);
    }

    #[test]
    fn a_witness_or_a_narrower_limit_is_worse() {
        let mut unknown = fixtures::model();
        unknown.findings[0].status = Status::Unknown;
        assert_eq!(changes(&unknown, fixtures::model()), [Change::Worse]);
        assert_eq!(changes(&fixtures::model(), unknown), [Change::Known]);

        let mut narrower = fixtures::model();
        narrower.findings[0].restrictions =
            vec![Restriction::Dim { name: "length".into(), low: None, high: Some(256) }];
        assert_eq!(changes(&narrower, fixtures::model()), [Change::Known]);
        assert_eq!(changes(&fixtures::model(), narrower), [Change::Worse]);
    }

    #[test]
    fn a_source_line_is_known_after_it_moves() {
        let mut moved = fixtures::program();
        moved.findings[0].site.place = Some(fixtures::place("fill.c", "\n\n\n  y[i] = 0;", "y[i]"));
        assert_eq!(changes(&fixtures::program(), moved), [Change::Known]);
    }

    #[test]
    fn an_earlier_report_excuses_only_the_file_that_it_was_of() {
        let at = |path: &str| Report { path: path.into(), ..fixtures::model() };
        let known = |earlier: &[&str], now: &[&'static str]| {
            let text = String::from_iter(earlier.iter().map(|path| json::render(&at(path))));
            let files = Vec::from_iter(now.iter().map(PathBuf::from));
            let baseline = Baseline::parse(&Source::new("base.json", text)).unwrap().following(&files);
            let is_known = |path: &&str| {
                let mut report = at(path);
                baseline.compare(&mut report);
                report.findings[0].is_known()
            };
            Vec::from_iter(now.iter().copied().filter(is_known))
        };
        assert_eq!(known(&["a.onnx"], &["renamed.onnx"]), ["renamed.onnx"]);
        assert_eq!(known(&["a.onnx"], &["./a.onnx", "new.onnx"]), ["./a.onnx"]);
        assert_eq!(known(&["v1/m.onnx"], &["v1/m.onnx", "v2/m.onnx"]), ["v1/m.onnx"]);
        assert_eq!(known(&["old/a.onnx", "old/b.onnx"], &["new/b.onnx", "new/c.onnx"]), ["new/b.onnx"]);
        assert_eq!(known(&["v1/m.onnx", "v2/m.onnx"], &["v3/m.onnx"]), [""; 0]);
        assert_eq!(known(&["m.onnx"], &["v1/m.onnx", "v2/m.onnx"]), [""; 0]);
    }

    #[test]
    fn what_is_no_report_is_refused() {
        let misspelt = json::render(&fixtures::model()).replace(r#""status":"violated""#, r#""status":"Violated""#);
        for text in ["", "{", "[]", r#"{"schema": 2, "findings": []}"#, &misspelt] {
            assert!(Baseline::parse(&Source::new("base.json", text)).is_err(), "{text}");
        }
    }
}
