//! Properties of small networks, through the binary.

use std::fs;
use std::process::Command;

use serde_json::Value;

/// With `a` and `b` the inputs less 1, `y` is `|a + b| - |a| - |b|`, which is at most 0, and the constant 0.25.
const TRIANGLE: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
triangle (float[batch, 2] x) => (float[batch, 2] y)
<float one = {1}, float[2, 2] same = {1, 0, 0, 1}, float[2, 6] w = {1, -1, 1, -1, 0, 0, 1, -1, 0, 0, 1, -1},
 float[2, 6] v = {1, 1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0}, float[2] b = {0, 0.25}> {
    centred = Sub (x, one)
    mixed = MatMul (centred, same)
    sums = MatMul (mixed, w)
    hidden = Relu (sums)
    y = Gemm <transB = 1> (hidden, v, b)
}"#;

/// `y` sums the falls along `0, x[0], x[1], 0`, which gives the greater input.
const EDGES: &str = r#"<ir_version: 10, opset_import: ["" : 21]>
edges (float[1, 1, 2] x) => (float[1, 1] y) <float[1, 1, 2] k = {1, -1}, float[3, 1] w = {1, 1, 1}> {
    steps = Conv <pads = [1, 1]> (x, k)
    falls = Relu (steps)
    flat = Flatten (falls)
    y = MatMul (flat, w)
}"#;

fn check(model: &str, name: &str, contract: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.onnxtxt"), model).unwrap();
    fs::write(folder.path().join(name), contract).unwrap();
    let arguments = ["check", "m.onnxtxt", "--contract", name, "--format", "json"];
    let output = Command::new(env!("CARGO_BIN_EXE_tensorproof")).args(arguments).current_dir(&folder).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn vnnlib(model: &str, assertions: &str) -> Value {
    let names = ["X_0", "X_1", "Y_0", "Y_1"].map(|name| format!("(declare-const {name} Real)\n")).concat();
    let square = "(assert (and (>= X_0 0) (<= X_0 2) (>= X_1 0) (<= X_1 2)))";
    check(model, "p.vnnlib", &format!("{names}{square}\n{assertions}"))
}

#[test]
fn a_property_is_proved_or_refuted() {
    assert_eq!(vnnlib(TRIANGLE, "(assert (>= Y_0 Y_1))")["verdict"], "proved");
    let report = vnnlib(TRIANGLE, "(assert (or (>= Y_0 Y_1) (<= Y_0 -1.9)))");
    assert_eq!([&report["verdict"], &report["findings"][0]["rule"]], ["violated", "assert"]);
}

#[test]
fn only_the_boxes_count_and_not_their_hull() {
    let corners =
        |first| format!("(assert (or (and (<= X_0 1) {first}) (and (>= X_0 1) (>= X_1 1)))) (assert (<= Y_0 -0.1))");
    assert_eq!(vnnlib(TRIANGLE, &corners("(<= X_1 1)"))["verdict"], "proved");
    assert_eq!(vnnlib(TRIANGLE, &corners("(<= X_1 1.1)"))["verdict"], "violated");
}

#[test]
fn networks_with_jumps_are_never_proved() {
    let model = TRIANGLE.replace("Relu", "Floor");
    assert_eq!(vnnlib(&model, "(assert (>= Y_0 100))")["verdict"], "unknown");
    assert_eq!(vnnlib(&model, "(assert (<= Y_0 100))")["verdict"], "violated");
}

#[test]
fn promises_in_toml_escalate() {
    for (model, promise, verdict) in [
        (TRIANGLE, "range = [-2.01, 0.26]", "proved"),
        (TRIANGLE, "range = [-1.99, 0.26]", "violated"),
        (TRIANGLE, r#"assert = ["y[0] < y[1]", "y[0] > 5 or y[0] >= -2.01"]"#, "proved"),
        (TRIANGLE, r#"assert = "y[0] > y[1] or y[0] >= -1.99""#, "violated"),
        (TRIANGLE, r#"assert = "y[2] > 0""#, "unknown"),
        (EDGES, "range = [-0.01, 2.01]", "proved"),
        (EDGES, "range = [-0.01, 1.99]", "violated"),
    ] {
        let dims = if model == TRIANGLE { "dims.batch = 1" } else { "" };
        let contract = format!("{dims}\ninputs.x.range = [0, 2]\n[outputs.y]\n{promise}");
        assert_eq!(check(model, "c.toml", &contract)["verdict"], verdict, "{promise}");
    }
}

#[test]
fn infer_says_why_it_cannot_start_from_a_property() {
    let arguments = ["infer", "m.onnxtxt", "--contract", "p.vnnlib"];
    let output = Command::new(env!("CARGO_BIN_EXE_tensorproof")).args(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot start from a VNN-LIB file"));
}
