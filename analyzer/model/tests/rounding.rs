//! Promises on rounding error, and what the report says of each node.

use tensorproof_ir::report::{LayerRounding, Report};
use tensorproof_ir::{DType, Rule, Source, Status};
use tensorproof_model::{Options, check};

const SHIFT: &str =
    "(float[4] x) => (float[4] y) <float big = {1000000.0}> { raised = Add(x, big) y = Sub(raised, big) }";
const DENSE: &str =
    "(float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {0.3, -0.7, 0.9, 0.1}, float[2] b = {0.1, 0.2}> {
    sum = Gemm(x, w, b)
    y = Relu(sum)
}";

fn report(graph: &str, promise: &str, options: &Options) -> Report {
    let source = |name: &str, text: &str| Source::new(name, text);
    let text = format!("<ir_version: 10, opset_import: [\"\" : 21]> main {graph}");
    let model = tensorproof_onnx::parse(&source("test.onnxtxt", &text)).unwrap();
    let contract = source("test.toml", &format!("inputs.x.range = [0, 1]\n{promise}"));
    check(&model, &tensorproof_contract::parse(&contract, &model).unwrap(), options).unwrap()
}

fn status(graph: &str, most: f64, precision: Option<DType>) -> Status {
    let report =
        report(graph, &format!("outputs.y.max_error = {most:e}"), &Options { precision, ..Options::default() });
    assert!(report.summary.contains_key(&Rule::Rounding));
    assert!(report.findings.iter().all(|finding| finding.rule == Rule::Rounding), "{:#?}", report.findings);
    assert!(report.findings.iter().all(|finding| finding.witness.is_some() == (finding.status == Status::Violated)));
    report.verdict()
}

/// The error of `y`, what each node does, and the notes.
fn explained(graph: &str) -> (f64, Vec<LayerRounding>, Vec<String>) {
    let report = report(graph, "", &Options { rounding: true, ..Options::default() });
    let model = report.model.unwrap();
    let error = model.tensors.iter().find(|tensor| tensor.name == "y").unwrap().error.unwrap();
    let layers = model.layers.iter().map(|layer| layer.rounding.unwrap()).collect();
    (error, layers, report.notes.into_iter().map(|note| note.message).collect())
}

#[test]
fn a_promise_is_proved_left_open_or_broken() {
    // The sum's spacing is 1/16, so its error reaches 1/32.
    let statuses = [0.04, 0.02, 1e-6].map(|most| status(SHIFT, most, None));
    assert_eq!(statuses, [Status::Proved, Status::Unknown, Status::Violated]);
}

#[test]
fn a_promise_is_judged_in_the_converted_type() {
    assert_eq!(status(DENSE, 1e-6, None), Status::Proved);
    assert_eq!(status(DENSE, 1e-6, Some(DType::F16)), Status::Violated);
    assert_eq!(status(DENSE, 1e-2, Some(DType::F16)), Status::Proved);
}

#[test]
fn the_node_that_rounds_is_blamed_and_the_one_that_cancels_is_named() {
    let (error, layers, notes) = explained(SHIFT);
    let [add, sub] = layers[..] else { panic!("{layers:?}") };
    assert!(add.local >= 1.0 / 32.0 && sub.local < 1e-6);
    assert!((add.contribution.unwrap() / error - 1.0).abs() < 1e-3);
    assert_eq!((add.cancels, sub.cancels, notes), (false, true, Vec::new()));
}

#[test]
fn an_index_that_rounding_may_change_gives_no_bound_and_a_note() {
    let (error, layers, notes) = explained(
        "(float[4] x) => (float[4] y) <float scale = {2.3}, float[3] table = {5, 1, 9}> {
            scaled = Mul(x, scale)
            index = Cast<to = 7>(scaled)
            y = Gather(table, index)
        }",
    );
    assert_eq!(error, f64::INFINITY);
    assert!(layers[0].local < 1e-6 && layers[0].contribution.is_none() && layers[2].local == 0.0);
    assert!(notes.iter().any(|note| note.contains("local error")), "{notes:?}");
}

#[test]
fn a_loop_of_unknown_length_gives_no_bound() {
    let graph = "(float[4] x, int64 n) => (float[4] y) <bool go = {1}> {
        y = Loop(n, go, x) <body = step (int64 i, bool again, float[4] s) => (bool more, float[4] t) {
            more = Identity(again)
            t = Sin(s)
        }>
    }";
    assert_eq!(explained(graph).0, f64::INFINITY);
}

#[test]
fn a_convolution_may_start_from_the_residual() {
    // Two dims are dynamic, so the bound is the forward one. Each of four additions may then lose 1/32.
    let graph = "(float[n, 4, m] x) => (float[n, 1, m] y)
        <float[1, 4, 1] w = {0.3, 0.7, 0.9, 0.1}, float[1] b = {0.1}, float big = {1000000.0}> {
        sum = Conv(x, w, b)
        y = Add(sum, big)
    }";
    let is_proved = |most: f64, runtime: &str| {
        let promise = format!("outputs.y.max_error = {most}\ntarget.runtime = '{runtime}'");
        report(graph, &promise, &Options::default()).verdict() == Status::Proved
    };
    assert!(is_proved(0.25, "standard") && !is_proved(0.125, "standard"));
    // The optimiser also adds the constant to the bias first, which rounds again.
    assert!(is_proved(1.5, "onnxruntime") && !is_proved(0.125, "onnxruntime"));
}
