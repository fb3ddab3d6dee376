//! Which nodes `convert` keeps in float32, and the Casts that it writes.

use tensorproof_ir::{DType, Source, Status};
use tensorproof_model::{Options, check, contract_in, convert};

/// The nodes that stay in float32, and the number of Casts. The result must be proved.
#[track_caller]
fn converted(graph: &str, contract: &str, to: DType) -> (Vec<String>, usize) {
    let source = |name: &str, text: &str| Source::new(name, text);
    let text = format!("<ir_version: 10, opset_import: [\"\" : 18]> main {graph}");
    let model = tensorproof_onnx::parse(&source("test.onnxtxt", &text)).unwrap();
    let contract = tensorproof_contract::parse(&source("test.toml", contract), &model).unwrap();
    let conversion = convert(&model, &contract, &Options::default(), to).unwrap().unwrap();
    assert_eq!(
        check(&conversion.model, &contract_in(&contract, Some(to)), &Options::default()).unwrap().verdict(),
        Status::Proved
    );
    let casts = conversion.model.graph.nodes.iter().filter(|node| node.op_type == "Cast").count();
    (conversion.choices.into_iter().filter(|choice| choice.kept.is_some()).map(|choice| choice.node).collect(), casts)
}

#[test]
fn only_what_may_overflow_stays_wide() {
    let graph =
        "(float[4] x) => (float[4] y) { half = Add(x, x) square = Mul(half, half) root = Sqrt(square) y = Tanh(root) }";
    assert_eq!(converted(graph, "inputs.x.range = [-100, 100]", DType::F16), (vec![], 2));
    assert_eq!(converted(graph, "inputs.x.range = [-200, 200]", DType::F16), (vec!["square".into(), "root".into()], 4));
    assert_eq!(converted(graph, "inputs.x.range = [-200, 200]", DType::BF16), (vec![], 2));
}

#[test]
fn a_node_that_only_moves_elements_between_wide_ones_needs_no_casts() {
    let graph =
        "(float[2, 2] x) => (float[2, 2] y) <float gain = {1e6}> { turned = Transpose(x) y = Mul(turned, gain) }";
    assert_eq!(converted(graph, "inputs.x.range = [-1, 1]", DType::F16), (vec!["turned".into(), "y".into()], 0));
}

#[test]
fn a_copy_of_a_constant_for_a_wide_node_is_not_rounded() {
    let graph = "(float[2] x) => (float[2] y) <float[2] bias = {0.1, 0.2}> { copy = Identity(bias) y = Add(x, copy) }";
    assert_eq!(converted(graph, "inputs.x.range = [-1e6, 1e6]", DType::F16), (vec!["copy".into(), "y".into()], 0));
}

#[test]
fn arithmetic_on_positions_stays_wide() {
    let graph = "(int64[4] at, float[4] x) => (float[4] y) <float rate = {0.37}> {
        real = Cast<to = 1>(at)
        angle = Mul(real, rate)
        wave = Sin(angle)
        own = Cos(x)
        y = Mul(wave, own)
    }";
    let kept = converted(graph, "inputs.at.range = [0, 8191]\ninputs.x.range = [-1, 1]", DType::F16).0;
    assert_eq!(kept, ["real", "angle", "wave"]);
}

#[test]
fn an_operator_stays_wide_in_an_opset_that_lacks_the_type() {
    let graph = "(float[1, 1, 2] x) => (float[1, 1, 4] y) <float[3] scales = {1, 1, 2}> { a = Elu(x) y = Resize(a, \"\", scales) }";
    assert_eq!(converted(graph, "inputs.x.range = [-1, 1]", DType::F16), (vec![], 2));
    assert_eq!(converted(graph, "inputs.x.range = [-1, 1]", DType::BF16).0, ["a"]);
}
