//! The manual's examples break the rules that they are meant to, and the profile tells twins apart.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tensorproof_ir::Rule;

const BINARY: &str = env!("CARGO_BIN_EXE_tensorproof");

fn findings(files: &[(&str, &str)], arguments: &[&str]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let output = Command::new(BINARY).args(arguments).args(["--format", "json"]).current_dir(&folder).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{files:?}: {}", String::from_utf8_lossy(&output.stderr)));
    report["findings"].as_array().unwrap().clone()
}

#[test]
fn each_example_of_the_manual_breaks_its_rule_and_no_other() {
    for rule in Rule::ALL {
        let blocks = tensorproof_render::rules::section(*rule).split("```").skip(1).step_by(2);
        let (mut files, mut arguments) = (Vec::new(), Vec::new());
        for (language, text) in blocks.map(|block| block.split_once('\n').unwrap()) {
            match language {
                "console" => arguments.extend(text.split_whitespace().skip(2)),
                "toml" => files.push(("example.contract.toml", text)),
                "c" => files.push(("example.c", text)),
                _ if files.iter().any(|(name, _)| *name == "example.onnxtxt") => files.push(("other.onnxtxt", text)),
                _ => files.push(("example.onnxtxt", text)),
            }
        }
        let found = findings(&files, &arguments);
        assert!(!found.is_empty() && found.iter().all(|finding| finding["rule"] == rule.name()), "{rule}: {found:#?}");
    }
}

/// `UPDATE=1` writes the lists again.
#[test]
fn the_schemas_list_every_rule() {
    for name in ["contract", "report"] {
        let path = format!("{}/docs/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
        let schema = fs::read_to_string(&path).unwrap();
        let start = schema.find(&format!("{:?},\n", Rule::ALL[0].name())).unwrap();
        let end = start + schema[start..].split(']').next().unwrap().trim_end().len();
        let separator = format!(",{}", &schema[schema[..start].rfind('\n').unwrap()..start]);
        let list = Vec::from_iter(Rule::ALL.iter().map(|rule| format!("{:?}", rule.name()))).join(&separator);
        match std::env::var_os("UPDATE") {
            Some(_) => fs::write(&path, [&schema[..start], &list, &schema[end..]].concat()).unwrap(),
            None => assert_eq!(schema[start..end], list),
        }
    }
}

#[test]
fn explain_prints_a_rule_and_suggests_one_for_a_typo() {
    let explain = |rule: &str| Command::new(BINARY).args(["explain", rule]).output().unwrap();
    assert!(explain("div-zero").stdout.starts_with(b"div-zero: No integer division"));
    let typo = explain("div-zer");
    assert_eq!(typo.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&typo.stderr).contains("a similar value exists: 'div-zero'"));
}

/// The status and message of each finding of the profile, for a graph of one line.
fn outside_sonnx(graph: &str) -> Vec<String> {
    let model = format!("<opset_import: [\"\": 21]> g {graph}");
    let found = findings(&[("m.onnxtxt", &model)], &["check", "m.onnxtxt", "--profile", "sonnx", "--range", "x=1..2"]);
    let of_profile = found.iter().filter(|finding| finding["rule"] == "profile");
    of_profile.map(|finding| format!("{} {}", finding["status"], finding["message"])).collect()
}

#[test]
fn each_restriction_of_sonnx_tells_a_conforming_graph_from_its_twin() {
    const CONV: &str = r#"(float[1,4,3,3] x, float[4,1,1,1] w, float[4] b) => (float y) { y = Conv<auto_pad="NOTSET",
        dilations=[1,1], group=4, kernel_shape=[1,1], pads=[0,0,0,0], strides=[1,1]>(x, w, b) }"#;
    const POOL: &str = r#"(float[1,1,4,4] x) => (float y) { y, at = MaxPool<auto_pad="NOTSET", ceil_mode=0,
        dilations=[1,1], kernel_shape=[2,2], pads=[1,0,0,0], storage_order=0, strides=[1,1]>(x) }"#;
    const SLICE: &str = "(float[4] x) => (float y) <int64[1] a={1}, int64[1] b={3}, int64[1] axes={0}, int64[1] by={1}>
        { y = Slice(x, a, b, axes, by) }";
    const GEMM: &str = "(float[2,2] x, float[2,2] c) => (float y) { y = Gemm(x, x, c) }";
    let twins = [
        ("(float[n] x, float[n] z) => (float y) { y = Add(x, z) }", "[n] z", "[1] z", "without broadcasting"),
        ("(float[2] x, float z) => (float y) { y = Max(x, z) }", "Max", "Min", "no such operator"),
        ("(float[2] x) => (float y) { y = Softmax<axis=0>(x) }", "=0", "=-1", "must not be negative"),
        ("(float[2] x) => (float y) { y = LeakyRelu<alpha=0.1>(x) }", "<alpha=0.1>", "", "`alpha` must be set"),
        ("(float[2] x) => (float y) { t = Neg(x) y = Abs(t) }", "Abs(t)", "Abs(x)", "must be used"),
        ("(float[2,2] x) => (float y) { y = MatMul(x, x) }", "[2,2]", "[2,2,2]", "rank 2"),
        ("(float[2] x) => (float y) <float[2] d={1,2}> { y = Div(x, d) }", "{1,2}", "{1,0}", "must not be 0"),
        ("(float[2] x) => (float y) <float e={1}> { y = Clip(x, e, e) }", "e, e)", "e)", "`max` must be given"),
        (CONV, "(x, w, b)", "(x, w)", "`B` must be given"),
        (CONV, "[1,4,3,3]", "[1,8,3,3]", "`group`"),
        (POOL, "ceil_mode=0", "ceil_mode=1", "`ceil_mode` must be 0"),
        (POOL, "pads=[1,", "pads=[2,", "larger than each pad"),
        (SLICE, "b={3}", "b={0}", "not beyond its end"),
        (GEMM, "Gemm", "Gemm<transB=1>", "transpose"),
        (GEMM, "[2,2] c", "[2] c", "without broadcasting"),
    ];
    for (graph, old, new, restriction) in twins {
        let graph = graph.replace("(float y)", "(float[] y)");
        assert_eq!(outside_sonnx(&graph), [""; 0], "{graph}");
        let found = outside_sonnx(&graph.replace(old, new));
        assert!(
            matches!(&found[..], [only] if only.contains("violated") && only.contains(restriction)),
            "{new}: {found:?}"
        );
    }
}

#[test]
fn a_range_that_includes_a_forbidden_value_leaves_the_profile_unknown() {
    let graph = "(float[2] x, float[2] z) => (float[2] y) { y = Log(x) }";
    assert_eq!(outside_sonnx(graph), [""; 0]);
    assert!(outside_sonnx(&graph.replace("Log(x)", "Log(z)"))[0].contains("unknown"));
}
