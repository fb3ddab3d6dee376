//! Properties of networks, through the binary.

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

fn printed(model: &str, name: &str, contract: &str, format: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.onnxtxt"), model).unwrap();
    fs::write(folder.path().join(name), contract).unwrap();
    let arguments = ["check", "m.onnxtxt", "--contract", name, "--format", format];
    let output = Command::new(env!("CARGO_BIN_EXE_tensorproof")).args(arguments).current_dir(&folder).output().unwrap();
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn check(model: &str, name: &str, contract: &str) -> Value {
    serde_json::from_str(&printed(model, name, contract, "json")).unwrap()
}

fn on_the_square(assertions: &str) -> String {
    let names = ["X_0", "X_1", "Y_0", "Y_1"].map(|name| format!("(declare-const {name} Real)\n")).concat();
    let square = "(assert (and (>= X_0 0) (<= X_0 2) (>= X_1 0) (<= X_1 2)))";
    format!("{names}{square}\n{assertions}")
}

fn vnnlib(model: &str, assertions: &str) -> Value {
    check(model, "p.vnnlib", &on_the_square(assertions))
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
fn the_competitions_result_gives_the_run() {
    let result = |model: &str, assertions| printed(model, "p.vnnlib", &on_the_square(assertions), "vnncomp");
    assert_eq!(result(TRIANGLE, "(assert (>= Y_0 Y_1))"), "unsat\n");
    let corner = "(assert (and (<= X_0 0) (>= X_1 2) (<= Y_0 -1)))";
    assert_eq!(result(TRIANGLE, corner), "sat\n((X_0 0.0)\n (X_1 2.0)\n (Y_0 -2.0)\n (Y_1 0.25))\n");
    assert_eq!(result(&TRIANGLE.replace("Relu", "Asinh"), "(assert (>= Y_0 100))"), "unknown\n");
}

#[test]
fn jumps_are_bounded() {
    for jump in ["Floor", "Ceil", "Round", "Sign"] {
        let model = TRIANGLE.replace("Relu", jump);
        assert_eq!(vnnlib(&model, "(assert (>= Y_0 6.5))")["verdict"], "proved", "{jump}");
        assert_eq!(vnnlib(&model, "(assert (and (>= X_0 1.5) (<= Y_0 100)))")["verdict"], "violated", "{jump}");
    }
}

#[test]
fn a_network_that_is_not_covered_is_never_proved() {
    let model = TRIANGLE.replace("Relu", "Asinh");
    let report = vnnlib(&model, "(assert (>= Y_0 100))");
    assert!(report["findings"][0]["message"].as_str().unwrap().ends_with("(Asinh)"), "{report}");
    assert_eq!(vnnlib(&model, "(assert (<= Y_0 100))")["verdict"], "violated");
}

#[test]
fn two_copies_of_a_computation_cancel() {
    let twice = |second: &str| {
        let model = format!(
            r#"<ir_version: 10, opset_import: ["" : 21]>
            twice (float[4] x) => (float[4] y)
            <float[4, 4] w = {{-0.2, 1.5, 0.5, -0.2, -0.7, 0.1, -1.4, 0.6, -1.5, -0.8, -1.6, 1.1, -2.8, -1.9, -0.1, 0.2}}> {{
                a = MatMul (x, w)  b = Relu (a)  c = MatMul (b, w)  d = Tanh (c)
                p = MatMul (x, w)  q = {second} (p)  r = MatMul (q, w)  s = Tanh (r)
                y = Sub (d, s)
            }}"#
        );
        check(&model, "c.toml", "inputs.x.range = [-9, 9]\noutputs.y.range = [-0.01, 0.01]")["verdict"].clone()
    };
    assert_eq!(["Relu", "Abs"].map(twice), ["proved", "violated"]);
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
