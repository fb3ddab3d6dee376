//! Checks the small models of `tests/cases` through the binary. `tests/cases/README.md` has their format.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    graph: String,
    #[serde(default)]
    functions: String,
    opset: Option<i64>,
    #[serde(rename = "loads")]
    _loads: Option<bool>,
    run: Vec<Run>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    #[serde(default)]
    contract: String,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    findings: Vec<String>,
    #[serde(default)]
    shapes: BTreeMap<String, String>,
    #[serde(default)]
    mentions: Vec<String>,
}

fn main() {
    let mut trials = Vec::new();
    for path in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")).unwrap() {
        let path = path.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let cases: BTreeMap<String, Case> = toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
            for (name, case) in cases {
                let name = format!("{}-{name}", path.file_stem().unwrap().display());
                trials.push(Trial::test(name.clone(), move || Ok(check(&name, &case)?)));
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn check(name: &str, case: &Case) -> Result<(), String> {
    let mut snapshot = String::new();
    for (number, run) in (1..).zip(&case.run) {
        let report = judge(case, run).map_err(|complaint| format!("run {number}: {complaint}"))?;
        snapshot += &format!("run {number}: {}\n", outline(&report));
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, snapshot);
    });
    Ok(())
}

/// The counts and the findings' messages. Witnesses are left out, since a search's sums depend on the processor.
fn outline(report: &Value) -> String {
    let count = |(rule, counts): (&String, &Value)| {
        format!("{rule} {}/{}/{}", counts["proved"], counts["unknown"], counts["violated"])
    };
    let counts: Vec<_> = report["summary"].as_object().unwrap().iter().map(count).collect();
    let findings = report["findings"].as_array().unwrap().iter();
    let lines = findings.map(|finding| format!("\n  {}: {}", summary(finding), finding["message"].as_str().unwrap()));
    counts.join(", ") + &lines.collect::<String>()
}

/// Gives the report, if it is as the run expects.
fn judge(case: &Case, run: &Run) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    let (model, contract) = (folder.path().join("model.onnxtxt"), folder.path().join("contract.toml"));
    let imports =
        format!(r#""" : {}, "com.example" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3"#, case.opset.unwrap_or(18));
    fs::write(&model, format!("<ir_version: 10, opset_import: [{imports}]>\nmain {}\n{}", case.graph, case.functions))
        .unwrap();
    fs::write(&contract, &run.contract).unwrap();
    let tensorproof = |command: &str, options: &[&str]| {
        let mut call = Command::new(env!("CARGO_BIN_EXE_tensorproof"));
        call.arg(command).arg(&model).arg("--contract").arg(&contract).args(options).output().unwrap()
    };
    let options: Vec<_> = run.options.iter().map(String::as_str).chain(["--format", "json"]).collect();
    let output = tensorproof("check", &options);
    let report: Value = serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr))?;
    let findings: Vec<_> = report["findings"].as_array().unwrap().iter().map(summary).collect();
    let agrees =
        |(found, expected): (&String, &String)| found == expected || found.starts_with(&format!("{expected} when"));
    if findings.len() != run.findings.len() || !findings.iter().zip(&run.findings).all(agrees) {
        return Err(format!("found {findings:?}, not {:?}", run.findings));
    }
    for (tensor, expected) in &run.shapes {
        let shape = report["tensors"][tensor]["shape"].to_string().replace('"', "");
        if shape.replace(' ', "") != expected.replace(' ', "") {
            return Err(format!("{tensor} has shape {shape}, not {expected}"));
        }
    }
    if let Some(missing) = run.mentions.iter().find(|text| !report.to_string().contains(*text)) {
        return Err(format!("the report does not say {missing:?}"));
    }
    if output.stdout != tensorproof("check", &[&options[..], &["--jobs", "1"]].concat()).stdout {
        return Err("the report depends on --jobs".into());
    }
    // Whatever `infer` calls safe must be proved.
    let inferred = tensorproof("infer", &[]);
    fs::write(&contract, &inferred.stdout).unwrap();
    if inferred.status.success() && !tensorproof("check", &[]).status.success() {
        return Err(format!("the inferred contract is not proved:\n{}", String::from_utf8_lossy(&inferred.stdout)));
    }
    Ok(report)
}

fn summary(finding: &Value) -> String {
    let text = |field: &str| finding[field].as_str().unwrap_or("-");
    let condition = finding["safe_when"].as_str().map_or(String::new(), |condition| format!(" when {condition}"));
    format!("{} {} at {}{condition}", text("status"), text("rule"), text("node"))
}
